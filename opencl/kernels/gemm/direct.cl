// What the direct GEMMs share. They use no local memory: a work-item keeps a block of sums in registers,
// and runs down one packed panel of `b`.
//
//   ITEM_M, VECTORS      the rows of a work-item's block, and its columns in vectors
//   BAND, BANDS          the work-items in a row that share one panel, and how many such bands cover the rows
//   FIRST_PANEL, PANELS  the panels of this launch, which lie PANEL_STRIDE apart
//   RUN                  how much of K lies evenly spaced in a row of `a`: all of it in a matrix
//   RUNS_X               in an image, the runs that are STEP_X apart, before a step of STEP_Y
//   FINDS_TAPS           0 if the image is padded already. If 1, it has one more row and column, of
//                        zeros, which stand for all the padding

#define PANEL (VECTORS * WIDTH)
#define SUM VEC(ACC)

// Finds the first of this work-item's `height` rows, its panel, its split and its batch, and says whether it has any.
// From the fastest on, ITEM counts through a band, the panels, the bands, the splits and the batch.
INLINE bool find_block(const Args args, int height, int *top, int *panel_number, int *split, At *batch) {
    uint index = ITEM;
    const int block = PEEL(&index, BAND);
    *panel_number = PEEL(&index, PANELS);
    *top = (PEEL(&index, BANDS) * BAND + block) * height;
    *split = PEEL(&index, SPLITS);
    *batch = unravel(args, index, ROW_END);
    return *top < ROWS && index < BATCHES;
}

#if IS_CONVOLUTION
// With FINDS_TAPS, the index of a row's pixel for one tap, or of the zeros.
INLINE int tap_index(const Args args, At batch, int row, uint tap_x, uint tap_y) {
    At at = with_row(args, batch, min(row, ROWS - 1));
    at.c1 = min(at.c1 * STRIDE_X - PAD_X + tap_x * DILATION_X, (uint)IMAGE_X);
    at.c2 = min(at.c2 * STRIDE_Y - PAD_Y + tap_y * DILATION_Y, (uint)IMAGE_Y);
    return a_index(at);
}
#endif
