// The direct GEMM on a CPU.
//
//   BLOCKS  the blocks of one work-item, each below the last. Where K is short, finding a block would
//           cost as much as computing it

typedef global const RAW_OF(a) *Row;

// Vector `v` of the panel's columns, at the current k.
#if INTEGERS || b_code == TYPE_f16
#define COLUMN_FACTORS(v) FACTOR(b, WIDTH, LOAD_FROM(b, WIDTH, panel + (v) * WIDTH))
#else
#define COLUMN_FACTORS(v) ((global const SUM *)panel)[v]
#endif

// The blocks of a band each prefetch a share of the next panel, while they compute on this one: so many
// bytes for each k, by one prefetch for every PREFETCH_K.
#define SHARE_BYTES CEIL_DIV((uint)(sizeof(RAW_OF(b)) * PANEL), BAND * BLOCKS)
#define PREFETCH_K (WIDTH == 16 ? 1 : 2)

// Only a loop of constant length leaves the sums in registers.
#define FOR_VECTORS(v) UNROLL for (int v = 0; v < VECTORS; v++) if (v < vectors)

// The microkernel: adds one k to every sum, and moves on in the panel. `factor` is that of row `r`.
// It is a macro so that each factor is loaded just before its use.
#define ADD_OUTER_PRODUCT(factor)                                                                   \
    UNROLL for (int r = 0; r < ITEM_M; r++) {                                                       \
        SUM spread = (SUM)FACTOR(a, 1, factor);                                                     \
        FOR_VECTORS(v) ACCUMULATE(sums[r][v], spread, COLUMN_FACTORS(v));                           \
    }                                                                                               \
    panel += PANEL;

// Points at the rows of `a` for the block whose first row is `row`, at `at`.
INLINE void find_rows(PARAMS, Row *rows, At at, int row) {
    if (at.c1 + ITEM_M <= SIZE1) {
        UNROLL for (int r = 0; r < ITEM_M; r++) rows[r] = a_data + a_index(at) + r * a_s1;
        return;
    }
    UNROLL_IF_EXACT for (int r = 0; r < ITEM_M; r++) {
        at = with_row(args, at, min(row + r, ROWS - 1));
        rows[r] = a_data + a_index(at);
    }
}

// Sums the first `vectors` of each row of a block, over the K of a split.
INLINE void sum_block(PARAMS, SUM done[ITEM_M][VECTORS], const int vectors, Row *rows, At at, int row,
                      global const RAW_OF(b) *panel, int split, size_t ahead) {
    const int k_begin = (FIRST_SPLIT + split) * SPLIT_K, k_end = k_begin + min(K - k_begin, SPLIT_K);
    panel += k_begin * PANEL, ahead += sizeof *panel * k_begin * PANEL;
    SUM sums[ITEM_M][VECTORS];
    UNROLL for (int r = 0; r < ITEM_M; r++) FOR_VECTORS(v) sums[r][v] = 0;
    for (int k = k_begin; k < k_end;) {
        // A split may begin or end inside a run.
        uint run_y = k;
        const int into_run = PEEL(&run_y, RUN), run_x = PEEL(&run_y, RUNS_X), skipped = SPLITS == 1 ? 0 : into_run;
        int count = SPLITS == 1 ? RUN : min(RUN - skipped, k_end - k);
        ptrdiff_t place = (int)(run_y * STEP_Y + (uint)run_x * STEP_X + (uint)skipped * a_s0);
        k += count;
#if IS_CONVOLUTION
        if (FINDS_TAPS) {
            UNROLL for (int r = 0; r < ITEM_M; r++) rows[r] = a_data + tap_index(args, at, row + r, run_x, run_y);
        }
#endif
        // With a constant step, one register indexes every row.
        ROLLED_UNLESS_EXACT for (; vectors == VECTORS && a_s0 == 1 && count >= 4; count -= 4, place += 4) {
            UNROLL for (int d = 0; d < 4; d++) {
                if (d % PREFETCH_K == 0) {
                    PREFETCH_AFTER((global const char *)ahead, 0);
                    ahead += PREFETCH_K * SHARE_BYTES;
                }
                ADD_OUTER_PRODUCT(LOAD_FROM(a, 1, rows[r] + place + d))
            }
        }
        ROLLED_UNLESS_EXACT for (int d = 0; d < count; d++, place += a_s0) {
            ADD_OUTER_PRODUCT(LOAD_FROM(a, 1, rows[r] + place))
        }
    }
    // A copy that is indexed by a variable leaves the sums in registers, and the epilogue in a loop.
    UNROLL for (int r = 0; r < ITEM_M; r++) FOR_VECTORS(v) done[r][v] = sums[r][v];
}

// Stores the first `count` rows of a block, and returns the coordinates of the row after them.
INLINE At store_block(PARAMS, SUM done[ITEM_M][VECTORS], At at, int count, int column, int split) {
    ROLLED_UNLESS_EXACT for (int r = 0; r < count; r++) {
        ROLLED_UNLESS_EXACT for (int v = 0; v < VECTORS; v++) {
            at.c0 = column + v * WIDTH;
            if (at.c0 < COLUMNS) store_sums(ARGS, at, split, done[r][v]);
        }
        if (++at.c1 == SIZE1 && IS_CONVOLUTION) {
            at.c1 = 0;
            if (++at.c2 == SIZE2) at.c2 = 0, at.c3++;
        }
    }
    at.c0 = 0;
    return at;
}

KERNEL(gemm) {
    int row, panel_number, split;
    At at;
    if (!find_block(args, ITEM_M * BLOCKS, &row, &panel_number, &split, &at)) return;
    const int column = (FIRST_PANEL + panel_number) * PANEL;
    global const RAW_OF(b) *panel = b_data + b_index(at) + panel_number * PANEL_STRIDE;

    size_t ahead = (size_t)panel + sizeof *panel * PANEL_STRIDE;
    ahead += (size_t)(ITEM % BAND * BLOCKS) * SPLIT_K * SHARE_BYTES;
    at = with_row(args, at, row);
    KEEP_ROLLED for (int block = 0; block < BLOCKS && row < ROWS; block++, row += ITEM_M) {
        Row rows[ITEM_M];
        SUM done[ITEM_M][VECTORS];
        find_rows(ARGS, rows, at, row);
        // A shared program has one width of panel for all layers, so it skips the empty half of the last.
        if (RECORDED && !EXACT && VECTORS == 2 && COLUMNS - column <= WIDTH) {
            sum_block(ARGS, done, 1, rows, at, row, panel, split, ahead);
        } else {
            sum_block(ARGS, done, VECTORS, rows, at, row, panel, split, ahead);
        }
        ahead += SPLIT_K * SHARE_BYTES;
        at = store_block(ARGS, done, at, min(ITEM_M, ROWS - row), column, split);
    }
}
