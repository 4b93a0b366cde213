// The direct GEMM on a CPU.

typedef global const RAW_OF(a) *Row;

// Vector `v` of the panel's columns, at the current k.
#if INTEGERS || b_code == TYPE_f16
#define COLUMN_FACTORS(v) FACTOR(b, WIDTH, LOAD_FROM(b, WIDTH, panel + (v) * WIDTH))
#else
#define COLUMN_FACTORS(v) ((global const SUM *)panel)[v]
#endif

// The microkernel: adds one k to every sum, and moves on in the panel. `factor` is that of row `r`.
// It is a macro so that each factor is loaded just before its use.
#define ADD_OUTER_PRODUCT(factor)                                                                   \
    UNROLL for (int r = 0; r < ITEM_M; r++) {                                                       \
        SUM spread = (SUM)FACTOR(a, 1, factor);                                                     \
        UNROLL for (int v = 0; v < VECTORS; v++) ACCUMULATE(sums[r][v], spread, COLUMN_FACTORS(v)); \
    }                                                                                               \
    panel += PANEL;

INLINE void store_block(PARAMS, SUM sums[ITEM_M][VECTORS], At batch, int row, int panel_number, uint split) {
    // A copy that is indexed by a variable leaves the sums in registers, and the epilogue in a loop.
    SUM done[ITEM_M][VECTORS];
    UNROLL for (int r = 0; r < ITEM_M; r++)
        UNROLL for (int v = 0; v < VECTORS; v++) done[r][v] = sums[r][v];
    for (int r = 0; r < min(ITEM_M, ROWS - row); r++) {
        At at = with_row(args, batch, row + r);
        for (int v = 0; v < VECTORS; v++) {
            at.c0 = (FIRST_PANEL + panel_number) * PANEL + v * WIDTH;
            if (at.c0 < COLUMNS) store_sums(ARGS, at, split, done[r][v]);
        }
    }
}

KERNEL(gemm) {
    int row, panel_number, split;
    At batch;
    if (!find_block(args, &row, &panel_number, &split, &batch)) return;
    const int k_begin = (FIRST_SPLIT + split) * SPLIT_K, k_end = k_begin + min(K - k_begin, SPLIT_K);
    global const RAW_OF(b) *panel = b_data + b_index(batch) + panel_number * PANEL_STRIDE + k_begin * PANEL;

    // The work-items of a band each prefetch a share of the next panel, while they compute on this one.
    const uint share = ITEM % BAND * (SPLIT_K * PANEL / BAND);
    size_t ahead = (size_t)panel + sizeof *panel * (PANEL_STRIDE + share);

    SUM sums[ITEM_M][VECTORS];
    Row rows[ITEM_M];
    UNROLL for (int r = 0; r < ITEM_M; r++) {
        At at = with_row(args, batch, min(row + r, ROWS - 1));
        rows[r] = a_data + a_index(at);
        UNROLL for (int v = 0; v < VECTORS; v++) sums[r][v] = 0;
    }

    for (int k = k_begin; k < k_end;) {
        // A split may begin or end inside a run.
        uint run = (uint)k / RUN, run_y = run / RUNS_X, skipped = SPLITS == 1 ? 0 : k - run * RUN;
        int count = SPLITS == 1 ? RUN : min(RUN - (int)skipped, k_end - k);
        ptrdiff_t place = (int)(run_y * STEP_Y + (run - run_y * RUNS_X) * STEP_X + skipped * a_s0);
        k += count;
#if IS_CONVOLUTION
        if (FINDS_TAPS) {
            UNROLL for (int r = 0; r < ITEM_M; r++)
                rows[r] = a_data + tap_index(args, batch, row + r, run - run_y * RUNS_X, run_y);
        }
#endif
        // With a constant step, one register indexes every row.
        for (; a_s0 == 1 && count >= 4; count -= 4, place += 4) {
            PREFETCH_AFTER((global const char *)ahead, 0);
            UNROLL for (int d = 0; d < 4; d++) { ADD_OUTER_PRODUCT(LOAD_FROM(a, 1, rows[r] + place + d)) }
            ahead += 4 * sizeof *panel * PANEL / BAND;
        }
        for (int d = 0; d < count; d++, place += a_s0) { ADD_OUTER_PRODUCT(LOAD_FROM(a, 1, rows[r] + place)) }
    }
    store_block(ARGS, sums, batch, row, panel_number, split);
}
