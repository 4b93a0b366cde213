// GEMM in registers, without local memory, for CPUs and small GPUs. A work-item keeps a block of sums
// and runs down one packed panel of `b`.
//
//   ITEM_M, VECTORS      the rows of a work-item's block, and its columns in vectors
//   BAND                 the work-items in a row that share one panel
//   FIRST_PANEL, PANELS  the panels of this launch, which lie PANEL_STRIDE apart
//   RUN                  how much of K lies evenly spaced in a row of `a`: all of it in a matrix
//   RUNS_X               in an image, the runs that are STEP_X apart, before a step of STEP_Y
//   FINDS_TAPS           0 if the image is padded already. If 1, it has one more row and column, of
//                        zeros, which stand for all the padding

#define PANEL (VECTORS * WIDTH)
#define SUM VEC(ACC)
typedef global const RAW_OF(a) *Row;

// Vector `v` of the panel's columns, at the current k.
#if INTEGERS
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

#if IS_CONVOLUTION
// Points each row at its pixel for one tap, or at the zeros.
INLINE void find_taps(PARAMS, Row *rows, At batch, int row, uint tap_x, uint tap_y) {
    UNROLL for (int r = 0; r < ITEM_M; r++) {
        if (!FINDS_TAPS) break;
        At at = with_row(args, batch, min(row + r, ROWS - 1));
        at.c1 = min(at.c1 * STRIDE_X - PAD_X + tap_x * DILATION_X, (uint)IMAGE_X);
        at.c2 = min(at.c2 * STRIDE_Y - PAD_Y + tap_y * DILATION_Y, (uint)IMAGE_Y);
        rows[r] = a_data + a_index(at);
    }
}
#endif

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
    // From the fastest on, ITEM counts through a band, the panels, the bands, the splits and the batch.
    const uint bands = CEIL_DIV(CEIL_DIV(ROWS, ITEM_M), BAND), cell = ITEM / BAND;
    const uint line = cell / PANELS, plane = line / bands, split = plane % SPLITS;
    const int row = ((line - plane * bands) * BAND + ITEM - cell * BAND) * ITEM_M;
    const int panel_number = cell - line * PANELS;
    if (row >= ROWS || plane / SPLITS >= BATCHES) return;
    const At batch = unravel(args, plane / SPLITS, ROW_END);
    const int k_begin = (FIRST_SPLIT + split) * SPLIT_K, k_end = k_begin + min(K - k_begin, SPLIT_K);
    global const RAW_OF(b) *panel = b_data + b_index(batch) + panel_number * PANEL_STRIDE + k_begin * PANEL;

    // The work-items of a band each prefetch a share of the next panel, while they compute on this one.
    const uint share = (ITEM - cell * BAND) * (SPLIT_K * PANEL / BAND);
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
        find_taps(ARGS, rows, batch, row, run - run_y * RUNS_X, run_y);
#endif
#if VECTOR_CPU
        // With a constant step, one register indexes every row.
        for (; a_s0 == 1 && count >= 4; count -= 4, place += 4) {
            PREFETCH_AFTER((global const char *)ahead, 0);
            UNROLL for (int d = 0; d < 4; d++) { ADD_OUTER_PRODUCT(LOAD_FROM(a, 1, rows[r] + place + d)) }
            ahead += 4 * sizeof *panel * PANEL / BAND;
        }
#else
        for (; count >= 4; count -= 4, place += 4 * a_s0) {
            CAT(LANE_OF(a), 4) vec4s[ITEM_M];
            UNROLL for (int r = 0; r < ITEM_M; r++) vec4s[r] = LOAD(a, 4, rows[r] + place - a_data, a_s0, 4);
            ADD_OUTER_PRODUCT(vec4s[r].x)
            ADD_OUTER_PRODUCT(vec4s[r].y)
            ADD_OUTER_PRODUCT(vec4s[r].z)
            ADD_OUTER_PRODUCT(vec4s[r].w)
        }
#endif
        for (int d = 0; d < count; d++, place += a_s0) { ADD_OUTER_PRODUCT(LOAD_FROM(a, 1, rows[r] + place)) }
    }
    store_block(ARGS, sums, batch, row, panel_number, split);
}
