// Depthwise convolution. `x` has no strides for rows and columns; they are ROW_STRIDE and COLUMN_STRIDE.
//
//   ALONG_X         the slots are columns, rows and channels if set, else channels, columns and rows; then images
//   STRIP_ROWS      the rows of output that one visit makes; they share most of their taps
//   REACH           on a CPU, the index of `x`'s last element, or 0 if whole vectors may not be loaded
//   OVERLAPS        on a CPU, whether slot 0 holds a whole vector, so that its last may start early
//   UNCACHED        whether `x` is larger than a CPU's cache, so that prefetching pays
//   ROLLED_COLUMNS  WINDOW_COLUMNS again, if the columns are to take turns so that fewer loads are under way
//   IN_FLOATS       whether bytes are summed as floats, which is exact for a small window

#if IN_FLOATS
#define SUM F
#define TERM(view, value) (VEC(convert_float)(value) - (float)(int)view##_zero)
#define ADD_PRODUCT(sum, a, b) sum = MAD(a, b, sum)
#define RESULT_OF(sum) VEC(CAT(as_, RESULT))(VEC(convert_int)(sum))
#else
#define SUM VEC(ACC)
#define TERM(view, value) FACTOR(view, WIDTH, value)
#define ADD_PRODUCT ACCUMULATE
#define RESULT_OF(sum) VEC(CAT(as_, RESULT))(sum)
#endif
#define LOAD_SUM(view, index, stride, count) TERM(view, LOAD(view, WIDTH, index, stride, count))

// Mesa unrolls a short loop whatever it is told, unless the count is an argument.
#ifdef ROLLED_COLUMNS
#define UNROLL_COLUMNS KEEP_ROLLED
#define TAP_COLUMNS ROLLED_COLUMNS
#else
#define UNROLL_COLUMNS UNROLL_TAPS
#define TAP_COLUMNS WINDOW_COLUMNS
#endif

// `weights` has its own slots: channels, rows and columns.
INLINE SUM tap_weights(PARAMS, int channel, int count, int tap_y, int tap_x) {
#ifdef by_tap_type
    int index = (tap_y * WINDOW_COLUMNS + tap_x) * SIZE0 + channel;
    return TERM(weights, LOAD_ALIGNED_IF(by_tap, KEEPS_ALIGNED(SIZE0), WIDTH, index, 1, count));
#else
    int index = channel * weights_s0 + tap_y * weights_s1 + tap_x * weights_s2;
    return LOAD_SUM(weights, index, ALONG_X ? 0 : weights_s0, count);
#endif
}

#ifdef by_tap_type
// Lays the weights out with their channels side by side.
SMALL_KERNEL(order_by_tap) {
    uint tap = ITEM;
    int channel = split(&tap, SIZE0), tap_y = tap / WINDOW_COLUMNS, tap_x = tap % WINDOW_COLUMNS;
    if (tap_y >= WINDOW_ROWS) return;
    int index = channel * weights_s0 + tap_y * weights_s1 + tap_x * weights_s2;
    STORE(by_tap, 1, ITEM, 1, 1, LOAD(weights, 1, index, 0, 1));
}
#endif

// Elements that are STRIDE_X apart, which is 1 or 2, from whole vectors.
INLINE SUM loose_row(PARAMS, int index) {
    SUM first = LOAD_SUM(x, index, 1, WIDTH);
#if WIDTH > 1
    if (STRIDE_X == 2) return (SUM)(first.even, LOAD_SUM(x, index + WIDTH, 1, WIDTH).even);
#endif
    return first;
}

// One tap of each lane, with zeros in the padding. It lies `down` rows below `top`. If `loose`, lanes in
// the padding may read what lies beside their row.
INLINE SUM tap_values(PARAMS, At at, int count, int top, int down, int column, bool loose) {
    int row = top + down, row_shift = clamp(row, 0, ROWS - 1) * ROW_STRIDE, base = x_index(at) + row_shift;
    bool inside = (uint)row < (uint)ROWS;
    if (!ALONG_X) {
        inside &= (uint)column < (uint)COLUMNS;
        // A GPU multiplies integers slowly, so in a shared program its taps share these products. They may wrap in the padding.
        uint shift = (uint)top * ROW_STRIDE + (uint)column * COLUMN_STRIDE + (uint)down * ROW_STRIDE;
        int pixel = inside ? (int)shift : 0;
        if (VECTOR_CPU || EXACT) pixel = row_shift + clamp(column, 0, COLUMNS - 1) * COLUMN_STRIDE;
        SUM value = TERM(x, LOAD_PIXEL(at, pixel, count));
        return inside ? value : (SUM)0;
    }
    I columns = column + IOTA * STRIDE_X;
    SUM value = loose ? loose_row(ARGS, base + column)
                      : TERM(x, pick(ARGS, base + clamp(columns, (I)0, (I)(COLUMNS - 1)) * COLUMN_STRIDE));
    return AS_U(columns) < (inside ? (uint)COLUMNS : 0u) ? value : (SUM)0;
}

INLINE void visit(PARAMS, At at, int count) {
    // On a CPU, the last vector overlaps the one before, so that no tap needs code for a partial one.
    if (VECTOR_CPU && OVERLAPS) at.c0 = min(at.c0, SIZE0 - WIDTH), count = WIDTH;
    int y = (ALONG_X ? at.c1 : at.c2) * STRIP_ROWS, channel = ALONG_X ? at.c2 : at.c0, base = x_index(at);
    int top = y * STRIDE_Y - PAD_Y, left = (ALONG_X ? at.c0 : at.c1) * STRIDE_X - PAD_X;
    SUM sums[STRIP_ROWS];
    UNROLL for (int t = 0; t < STRIP_ROWS; t++) sums[t] = 0;
#define TAKE_TAPS(unroll_columns, unroll_rows, loose)                                                    \
    unroll_columns for (int tap_x = 0; tap_x < TAP_COLUMNS; tap_x++)                                     \
        unroll_rows for (int tap_y = 0; tap_y < WINDOW_ROWS; tap_y++) {                                  \
            SUM weight = tap_weights(ARGS, channel, count, tap_y, tap_x);                                \
            UNROLL for (int t = 0; t < STRIP_ROWS; t++) {                                                \
                int down = t * STRIDE_Y + tap_y * DILATION_Y, column = left + tap_x * DILATION_X;        \
                ADD_PRODUCT(sums[t], tap_values(ARGS, at, count, top, down, column, loose), weight);     \
            }                                                                                            \
        }
#if VECTOR_CPU
    // Loose loads stay between the view's first element and its last, which is at REACH.
    int farthest = (ROWS - 1) * ROW_STRIDE + left + (WINDOW_COLUMNS - 1) * DILATION_X + WIDTH * STRIDE_X;
    if (ALONG_X && !(REACH > 0 && base + left >= 0 && base + farthest <= REACH)) {
        TAKE_TAPS(KEEP_ROLLED, KEEP_ROLLED, false)
    } else
#endif
    {
        TAKE_TAPS(UNROLL_COLUMNS, UNROLL_TAPS, VECTOR_CPU)
    }
    for (int row = 0; VECTOR_CPU && ALONG_X && row < STRIP_ROWS * STRIDE_Y; row++)
        PREFETCH(x, base + (top + STRIP_ROWS * STRIDE_Y + WINDOW_ROWS + row) * ROW_STRIDE + left);
    // Along channels, each row's newest column is a stream of its own, and so is each row of output.
    bool fetches = VECTOR_CPU && UNCACHED && !ALONG_X && at.c0 % 16 == 0;
    for (int row = 0; fetches && row < (STRIP_ROWS - 1) * STRIDE_Y + WINDOW_ROWS; row++)
        PREFETCH(x, base + (top + row) * ROW_STRIDE + (left + WINDOW_COLUMNS - 1) * COLUMN_STRIDE + 128);
    UNROLL for (int t = 0; t < STRIP_ROWS; t++) {
        if (ALONG_X) at.c1 = y + t;
        else at.c2 = y + t;
        if (ALONG_X) PREFETCH(dst, dst_index(at) + STRIP_ROWS * dst_s1);
        if (fetches) PREFETCH(dst, dst_index(at) + 128);
        if (y + t < OUT_ROWS) VEC(finish)(ARGS, at, count, RESULT_OF(sums[t]));
    }
}
