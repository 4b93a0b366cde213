// Map: the epilogue alone.

INLINE void visit(PARAMS, At at, int count) { VEC(finish)(ARGS, at, count, 0); }

#if VECTOR_CPU && MAY_TRANSPOSE
#if RECORDED
#define UNROLL_RECORDED UNROLL
#else
#define UNROLL_RECORDED KEEP_ROLLED
#endif

// Computes a square with vectors along slot 0, transposes it in registers, and stores it along slot 1.
INLINE void transpose_square(PARAMS, At at) {
    int left = at.c1, columns = (SIZE1 & (WIDTH - 1)) == 0 ? WIDTH : SIZE1 - left, rows = LEFT(at.c0);
    VEC(LANE_OF(dst)) square[WIDTH], next[WIDTH];
    UNROLL_RECORDED for (int i = 0; i < WIDTH; i++) {
        at.c1 = left + min(i, columns - 1);
        square[i] = VEC(epilogue)(ARGS, at, rows, 0);
        // Two squares of 8 share each cache line. With non-temporal stores, a band is too long to
        // stay in the cache, so inputs are fetched along their rows.
        At input = at, output = at;
        if (NON_TEMPORAL) input.c0 += 2 * WIDTH;
        else input.c1 += 2 * WIDTH;
        output.c0 += i, output.c1 = left + 4 * WIDTH;
        if (at.c0 / WIDTH % 2 == 0 || WIDTH == 16) PREFETCH_EPILOGUE(input);
        if (left / WIDTH % 2 == 0 || WIDTH == 16) PREFETCH_DST(dst_index(output));
    }
    UNROLL for (int reach = 1; reach < WIDTH; reach *= 2) {
        UNROLL for (int i = 0; i < WIDTH / 2; i++) {
            next[i] = (VEC(LANE_OF(dst)))(square[2 * i].even, square[2 * i + 1].even);
            next[i + WIDTH / 2] = (VEC(LANE_OF(dst)))(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < WIDTH; i++) square[i] = next[i];
    }
    at.c1 = left;
    UNROLL_RECORDED for (int i = 0; i < WIDTH; i++)
        if (i < rows) STORE(dst, WIDTH, dst_index(at) + i * dst_s0, dst_s1, columns, square[i]);
}

// For inputs that run along slot 0 and a destination that runs along slot 1. A work-item takes one
// of the BANDS of slot 0, for RUN columns.
KERNEL(transpose) {
    uint index = ITEM;
    int left = split(&index, CEIL_DIV(SIZE1, RUN)) * RUN, top = split(&index, BANDS) * BAND;
    At at = unravel(args, index, 2);
    for (at.c1 = left; at.c1 < min(left + RUN, SIZE1); at.c1 += WIDTH)
        for (at.c0 = top; at.c0 < min(top + BAND, SIZE0); at.c0 += WIDTH) transpose_square(ARGS, at);
}
#endif
