// What both product kernels share: coordinates, and where a finished sum goes.
//
// Slot 0 is the column. Slots 1 to ROW_END - 1 make up the row: one for a matrix, three for an
// image. The rest are the batch, which for a convolution is its group. The DEPTH terms of each sum
// are cut into SPLITS parts of SPLIT_DEPTH; with more than one, `combine` adds the parts up.

#define COLUMNS SIZE0
#if ROW_END == 2
#define ROWS SIZE1
#else
#define ROWS (SIZE1 * SIZE2 * SIZE3)
#endif

INLINE At with_row(const Args args, At at, int row) {
    if (ROW_END > 2) return unravel_into(args, at, row, 1, ROW_END);
    at.c1 = row;
    return at;
}

#if FINISHES
INLINE void conclude(PARAMS, At at, VEC(TERM) sum) {
    int count = COLUMNS - at.c0;
    if (ROW_END > 2) at.c0 += at.c4 * COLUMNS;
    VEC(finish)(ARGS, at, count, VEC(CAT(as_, RESULT))(sum));
}
#endif

#if FINISHES && MAY_SPLIT
kernel void combine(PARAMS) {
    uint vectors = CEIL_DIV(COLUMNS, WIDTH), line = ITEM / vectors;
    if (line >= SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At at = unravel(args, line, 1);
    at.c0 = (ITEM - line * vectors) * WIDTH;
    VEC(TERM) total = 0, rest = 0;
    for (int split = 0; split < SPLITS; split++) {
        rest += *(global const VEC(TERM) *)(sums_data + sums_index(at) + split * SPLIT_STRIDE);
        CARRY_SUMS(total, rest);
    }
    conclude(ARGS, at, total + rest);
}
#endif

// Takes a vector of sums that starts inside the result. The rows of `sums` are whole vectors.
INLINE void deliver(PARAMS, At at, int split, VEC(TERM) sum) {
#if FINISHES
    if (SPLITS == 1) {
        conclude(ARGS, at, sum);
        return;
    }
#endif
    *(global VEC(TERM) *)(sums_data + sums_index(at) + split * SPLIT_STRIDE) = sum;
}
