// What both GEMM kernels share: coordinates, split-K, and where a sum goes.
//
//   ROW_END      slot 0 is the column, and slots 1 to ROW_END - 1 make up the row: one for a matrix,
//                three for an image. The rest are the batch, which for a convolution is its group
//   K            the length of each sum
//   SPLIT_K      how much of it one split takes
//   SPLITS       the splits of one launch. With more than one, each has its partial sums in `sums`,
//                SPLIT_STRIDE apart, and `sum_splits` adds them up
//   FIRST_SPLIT  the splits of earlier launches, to whose partial sums this one adds
//   DOT_PRODUCTS whether the program has dot.cl
//   FINISHES     whether sums go through the epilogue; Winograd's stay in `sums`

#define IS_CONVOLUTION (ROW_END > 2)
#define COLUMNS SIZE0
#if IS_CONVOLUTION
#define ROWS (SIZE1 * SIZE2 * SIZE3)
#else
#define ROWS SIZE1
#endif

INLINE At with_row(const Args args, At at, int row) {
    if (IS_CONVOLUTION) return unravel_into(args, at, row, 1, ROW_END);
    at.c1 = row;
    return at;
}

#if FINISHES
INLINE void finish_sums(PARAMS, At at, VEC(ACC) sum) {
    int count = LEFT(at.c0);
#if DOT_PRODUCTS
    sum -= ZERO_POINT_TERMS(at);
#endif
    if (IS_CONVOLUTION) at.c0 += at.c4 * COLUMNS;
    VEC(finish)(ARGS, at, count, VEC(CAT(as_, RESULT))(sum));
}
#endif

#if FINISHES && MAY_SPLIT
SMALL_KERNEL(sum_splits) {
    uint vectors = CEIL_DIV(COLUMNS, WIDTH), line = ITEM / vectors;
    if (line >= SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At at = unravel(args, line, 1);
    at.c0 = (ITEM - line * vectors) * WIDTH;
    VEC(ACC) total = 0, rest = 0;
    for (int split = 0; split < SPLITS; split++) {
        rest += *(global const VEC(ACC) *)(sums_data + sums_index(at) + split * SPLIT_STRIDE);
        CARRY_SUMS(total, rest);
    }
    finish_sums(ARGS, at, total + rest);
}
#endif

// Takes a vector of sums that starts inside the result. The rows of `sums` are whole vectors.
INLINE void store_sums(PARAMS, At at, int split, VEC(ACC) sum) {
#if FINISHES
    if (SPLITS == 1) {
        finish_sums(ARGS, at, sum);
        return;
    }
#endif
    global VEC(ACC) *to = (global VEC(ACC) *)(sums_data + sums_index(at) + split * SPLIT_STRIDE);
    if (FIRST_SPLIT > 0) sum += *to;
    *to = sum;
}
