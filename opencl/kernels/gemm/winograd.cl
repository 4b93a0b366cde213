// Winograd's F(SPAN x SPAN, 3 x 3), for SPAN 2 or 4. Squares of the image and the filters are
// transformed to SIDE x SIDE points, each point is one GEMM over the channels, and the
// results are transformed back to SPAN x SPAN outputs. A program holds the one transform whose
// views it has. Slot 0 is the channel, and slots 1 to 3 the square's x, y and image.
//
//   POINT_STRIDE         the distance in `points` from one point of a square to the next
//   IMAGE_X, IMAGE_Y     the size of the image that is read or written
//   PANEL, PANEL_STRIDE  how the transformed filters are packed, as in pack.cl

#define SIDE (SPAN + 2)

// Each transform works in place on the elements 0, step, 2 * step, ... of `v`.
#define V(i) v[(i) * step]

INLINE void transform_input(F *v, int step) {
#if SPAN == 2
    F a = V(0) - V(2), b = V(1) + V(2), c = V(2) - V(1), d = V(1) - V(3);
    V(0) = a, V(1) = b, V(2) = c, V(3) = d;
#else
    F even4 = MAD((F)-4, V(2), V(4)), odd4 = MAD((F)-4, V(1), V(3)), even = V(4) - V(2), odd = V(3) - V(1);
    V(0) = MAD((F)4, V(0) - V(2), even);
    V(5) = MAD((F)-4, odd, V(5) - V(3));
    V(1) = even4 + odd4, V(2) = even4 - odd4;
    V(3) = MAD((F)2, odd, even), V(4) = MAD((F)-2, odd, even);
#endif
}

INLINE void transform_filter(F *v, int step) {
    F a = V(0), b = V(1), c = V(2);
#if SPAN == 2
    V(1) = (a + c + b) * 0.5f, V(2) = (a + c - b) * 0.5f;
#else
    V(0) = a * 0.25f, V(1) = (a + c + b) / -6.0f, V(2) = (a + c - b) / -6.0f;
    V(3) = (a + 4.0f * c + 2.0f * b) / 24.0f, V(4) = (a + 4.0f * c - 2.0f * b) / 24.0f;
#endif
    V(SIDE - 1) = c;
}

INLINE void transform_output(F *v, int step) {
    F sum = V(1) + V(2), difference = V(1) - V(2);
#if SPAN == 2
    V(0) += sum, V(1) = difference - V(3);
#else
    F far_sum = V(3) + V(4), far_difference = V(3) - V(4);
    V(0) += sum + far_sum;
    V(1) = MAD((F)2, far_difference, difference);
    V(2) = MAD((F)4, far_sum, sum);
    V(3) = MAD((F)8, far_difference, difference) + V(5);
#endif
}

#define SQUARE(side) UNROLL for (int y = 0; y < (side); y++) UNROLL for (int x = 0; x < (side); x++)

// A small GPU has one channel in a work-item, and one copy of the epilogue.
#if WIDTH == 1
#define FOR_OUTPUTS(i) KEEP_ROLLED for (int i = 0; i < SPAN; i++)
#else
#define FOR_OUTPUTS(i) UNROLL for (int i = 0; i < SPAN; i++)
#endif

// Transforms the first `columns` columns of the square, and then its first `rows` rows.
#define BOTH_WAYS(transform, columns, rows)                                  \
    UNROLL for (int x = 0; x < (columns); x++) transform(square + x, SIDE);  \
    UNROLL for (int y = 0; y < (rows); y++) transform(square + y * SIDE, 1);
#define POINT(at) *(global F *)(points_data + (at) + (y * SIDE + x) * POINT_STRIDE)

KERNEL(transform) {
    uint vectors = CEIL_DIV(SIZE0, WIDTH), line = ITEM / vectors;
    if (line >= SIZE1 * SIZE2 * SIZE3) return;
    At at = unravel(args, line, 1);
    at.c0 = (ITEM - line * vectors) * WIDTH;
    F square[SIDE * SIDE];
#if defined a_type
    SQUARE(SIDE) {
        At from = make_at(at.c0, at.c1 * SPAN + x - PAD_X, at.c2 * SPAN + y - PAD_Y, at.c3);
        bool inside = (uint)from.c1 < IMAGE_X && (uint)from.c2 < IMAGE_Y;
        from.c1 = (uint)from.c1 / UPSAMPLING_X, from.c2 = (uint)from.c2 / UPSAMPLING_Y;
        square[y * SIDE + x] = inside ? LOAD_AT(a, WIDTH, from, SIZE0 - at.c0) : (F)0;
    }
    BOTH_WAYS(transform_input, SIDE, SIDE)
    SQUARE(SIDE) POINT(points_index(at)) = square[y * SIDE + x];
#elif defined b_type
    // Here slot 0 is the filter, rounded up to whole panels, and slot 1 its channel.
    int to = at.c0 / PANEL * PANEL_STRIDE + at.c1 * PANEL + at.c0 % PANEL, first = min(at.c0, FILTERS - 1);
    SQUARE(3) {
        At from = make_at(first, at.c1, x, y);
        square[y * SIDE + x] = LOAD_AT(b, WIDTH, from, FILTERS - first);
    }
    BOTH_WAYS(transform_filter, 3, SIDE)
    SQUARE(SIDE) STORE(points, WIDTH, to + (y * SIDE + x) * POINT_STRIDE, 1, WIDTH, square[y * SIDE + x]);
#else
    SQUARE(SIDE) square[y * SIDE + x] = POINT(points_index(at));
    BOTH_WAYS(transform_output, SIDE, SPAN)
    // The outputs move up as they are stored. So the square is indexed by constants, even if the loops stay.
    FOR_OUTPUTS(y) {
        FOR_OUTPUTS(x) {
            At to = make_at(at.c0, at.c1 * SPAN + x, at.c2 * SPAN + y, at.c3);
            if (to.c1 < IMAGE_X && to.c2 < IMAGE_Y) VEC(finish)(ARGS, to, SIZE0 - at.c0, square[0]);
            UNROLL for (int i = 1; i < SPAN; i++) square[i - 1] = square[i];
        }
        UNROLL for (int i = SIDE; i < SPAN * SIDE; i++) square[i - SIDE] = square[i];
    }
#endif
}
