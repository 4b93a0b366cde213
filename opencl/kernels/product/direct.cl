// A product without local memory. A work-item keeps ITEM_M rows of VECTORS vectors in registers,
// and runs down one packed panel of `b`. BAND work-items in a row share that panel.
//
// A row of `a` is runs of RUN terms: one for a matrix, and for an image, which is padded already,
// one for each tap. There are RUNS_X runs at STEP_X from each other, and then a step of STEP_Y.
//
// If it FINDS_TAPS, the image has only one more row and column, of zeros, for all taps in the padding.

#define PANEL (VECTORS * WIDTH)
#define SUM VEC(TERM)

// Adds one term to every sum; `factor` is that of row `r`.
#define ADD_TERM(factor)                                                                           \
    UNROLL for (int r = 0; r < ITEM_M; r++) {                                                      \
        SUM spread = (SUM)CAT(as_, TERM)(factor);                                                  \
        UNROLL for (int v = 0; v < VECTORS; v++) ACCUMULATE(sum[r][v], spread, panel[v]);          \
    }                                                                                              \
    panel += VECTORS;
#define FROM_ROW(place) CAT3(load_, a_type, _1)(rows[r] + place, 0, 0, 1, 1)

kernel void product(PARAMS) {
    const uint bands = CEIL_DIV(CEIL_DIV(ROWS, ITEM_M), BAND), cell = ITEM / BAND;
    const uint line = cell / PANELS, plane = line / bands, split = plane % SPLITS;
    const int row = ((line - plane * bands) * BAND + ITEM - cell * BAND) * ITEM_M;
    const int own_panel = cell - line * PANELS;
    if (row >= ROWS || plane / SPLITS >= BATCHES) return;
    const At batch = unravel(args, plane / SPLITS, ROW_END);
    const int begin = split * SPLIT_DEPTH, end = begin + min(DEPTH - begin, SPLIT_DEPTH);
    global const SUM *panel =
        (global const SUM *)(b_data + b_index(batch) + own_panel * PANEL_STRIDE + begin * PANEL);

    // The work-items of a band each fetch a share of the next panel, while they compute on this one.
    const uint share = (ITEM - cell * BAND) * (SPLIT_DEPTH * PANEL / BAND);
    size_t ahead = (size_t)panel + sizeof(TERM) * (PANEL_STRIDE + share);

    SUM sum[ITEM_M][VECTORS];
    global const CAT(raw_, a_type) *rows[ITEM_M];
    UNROLL for (int r = 0; r < ITEM_M; r++) {
        At at = with_row(args, batch, min(row + r, ROWS - 1));
        rows[r] = a_data + a_index(at);
        UNROLL for (int v = 0; v < VECTORS; v++) sum[r][v] = 0;
    }

    for (int k = begin; k < end;) {
        uint run = (uint)k / RUN, run_y = run / RUNS_X, skipped = SPLITS == 1 ? 0 : k - run * RUN;
        int count = SPLITS == 1 ? RUN : min(RUN - (int)skipped, end - k);
        ptrdiff_t place = (int)(run_y * STEP_Y + (run - run_y * RUNS_X) * STEP_X + skipped * a_s0);
        k += count;
#if ROW_END > 2
        UNROLL for (int r = 0; r < ITEM_M; r++) {
            if (!FINDS_TAPS) break;
            At at = with_row(args, batch, min(row + r, ROWS - 1));
            at.c1 = min(at.c1 * STRIDE_X - PAD_X + (run - run_y * RUNS_X) * DILATION_X, (uint)IMAGE_X);
            at.c2 = min(at.c2 * STRIDE_Y - PAD_Y + run_y * DILATION_Y, (uint)IMAGE_Y);
            rows[r] = a_data + a_index(at);
        }
#endif
#if VECTOR_CPU
        // With a constant step, one register indexes every row.
        for (; a_s0 == 1 && count >= 4; count -= 4, place += 4, ahead += 4 * sizeof(SUM) * VECTORS / BAND) {
            PREFETCH_AFTER((global const char *)ahead, 0);
            UNROLL for (int d = 0; d < 4; d++) { ADD_TERM(FROM_ROW(place + d)) }
        }
#else
        for (; count >= 4; count -= 4, place += 4 * a_s0) {
            CAT(LANE_OF(a), 4) quads[ITEM_M];
            UNROLL for (int r = 0; r < ITEM_M; r++) quads[r] = LOAD(a, 4, rows[r] + place - a_data, a_s0, 4);
            ADD_TERM(quads[r].x) ADD_TERM(quads[r].y) ADD_TERM(quads[r].z) ADD_TERM(quads[r].w)
        }
#endif
        for (int d = 0; d < count; d++, place += a_s0) { ADD_TERM(FROM_ROW(place)) }
    }

    // A copy that is indexed by a variable leaves the sums in registers, and the epilogue in a loop.
    SUM done[ITEM_M][VECTORS];
    UNROLL for (int r = 0; r < ITEM_M; r++) UNROLL for (int v = 0; v < VECTORS; v++) done[r][v] = sum[r][v];
    for (int r = 0; r < min(ITEM_M, ROWS - row); r++) {
        At at = with_row(args, batch, row + r);
        for (int v = 0; v < VECTORS; v++) {
            at.c0 = (FIRST_PANEL + own_panel) * PANEL + v * WIDTH;
            if (at.c0 < COLUMNS) deliver(ARGS, at, split, done[r][v]);
        }
    }
}
