// Winograd's F(SPAN x SPAN, 3 x 3), for SPAN 2 or 4. Squares of the image and the filters are
// transformed to SIDE x SIDE points, each point is one GEMM over the channels, and the
// results are transformed back to SPAN x SPAN outputs. A program holds the one transform whose
// views it has. Slot 0 is the channel, and slots 1 to 3 the square's x, y and image.
//
//   VECTORS              those along slot 0
//   POINT_STRIDE         the distance in `points` from one point of a square to the next
//   IMAGE_X, IMAGE_Y     the size of the image that is read or written
//   PANEL, PANEL_STRIDE  how the transformed filters are packed, as in pack.cl

// This form tells the compiler which elements exist where SPAN is an argument.
#define SIDE (SPAN == 2 ? 4 : 6)

// Each transform works in place on one line of a square.
INLINE void transform_input(const Args args, F *v) {
    if (SPAN == 2) {
        F a = v[0] - v[2], b = v[1] + v[2], c = v[2] - v[1], d = v[1] - v[3];
        v[0] = a, v[1] = b, v[2] = c, v[3] = d;
    } else {
        F even4 = MAD((F)-4, v[2], v[4]), odd4 = MAD((F)-4, v[1], v[3]), even = v[4] - v[2], odd = v[3] - v[1];
        v[0] = MAD((F)4, v[0] - v[2], even);
        v[5] = MAD((F)-4, odd, v[5] - v[3]);
        v[1] = even4 + odd4, v[2] = even4 - odd4;
        v[3] = MAD((F)2, odd, even), v[4] = MAD((F)-2, odd, even);
    }
}

INLINE void transform_filter(const Args args, F *v) {
    F a = v[0], b = v[1], c = v[2];
    if (SPAN == 2) {
        v[1] = (a + c + b) * 0.5f, v[2] = (a + c - b) * 0.5f, v[3] = c;
    } else {
        v[0] = a * 0.25f, v[1] = (a + c + b) / -6.0f, v[2] = (a + c - b) / -6.0f;
        v[3] = (a + 4.0f * c + 2.0f * b) / 24.0f, v[4] = (a + 4.0f * c - 2.0f * b) / 24.0f, v[5] = c;
    }
}

INLINE void transform_output(const Args args, F *v) {
    F sum = v[1] + v[2], difference = v[1] - v[2];
    if (SPAN == 2) {
        v[0] += sum, v[1] = difference - v[3];
    } else {
        F far_sum = v[3] + v[4], far_difference = v[3] - v[4];
        v[0] += sum + far_sum;
        v[1] = MAD((F)2, far_difference, difference);
        v[2] = MAD((F)4, far_sum, sum);
        v[3] = MAD((F)8, far_difference, difference) + v[5];
    }
}

// The program's transform takes a square of IN_SIDE to one of OUT_SIDE.
#define POINT_INDEX(x, y) (((y) * SIDE + (x)) * POINT_STRIDE)
#if defined a_type
#define TRANSFORM transform_input
#define IN_SIDE SIDE
#define OUT_SIDE SIDE
INLINE F load_element(PARAMS, At at, int x, int y) {
    At from = make_at(at.c0, at.c1 * SPAN + x - PAD_X, at.c2 * SPAN + y - PAD_Y, at.c3);
    bool inside = (uint)from.c1 < IMAGE_X && (uint)from.c2 < IMAGE_Y;
    from.c1 = (uint)from.c1 / UPSAMPLING_X, from.c2 = (uint)from.c2 / UPSAMPLING_Y;
    return inside ? LOAD_AT(a, WIDTH, from, LEFT(at.c0)) : (F)0;
}
INLINE void store_element(PARAMS, At at, int x, int y, F value) {
    *(global F *)(points_data + points_index(at) + POINT_INDEX(x, y)) = value;
}
#elif defined b_type
// Here slot 0 is the filter, rounded up to whole panels, and slot 1 its channel.
#define TRANSFORM transform_filter
#define IN_SIDE 3
#define OUT_SIDE SIDE
INLINE F load_element(PARAMS, At at, int x, int y) {
    At from = make_at(min(at.c0, FILTERS - 1), at.c1, x, y);
    return LOAD(b, WIDTH, b_index(from), b_s0, FILTERS - from.c0);
}
INLINE void store_element(PARAMS, At at, int x, int y, F value) {
    int to = at.c0 / PANEL * PANEL_STRIDE + at.c1 * PANEL + at.c0 % PANEL;
    STORE(points, WIDTH, to + POINT_INDEX(x, y), 1, WIDTH, value);
}
#else
#define TRANSFORM transform_output
#define IN_SIDE SIDE
#define OUT_SIDE (SIDE - 2)
INLINE F load_element(PARAMS, At at, int x, int y) {
    return *(global F *)(points_data + points_index(at) + POINT_INDEX(x, y));
}
INLINE void store_element(PARAMS, At at, int x, int y, F value) {
    At to = make_at(at.c0, at.c1 * SPAN + x, at.c2 * SPAN + y, at.c3);
    if (to.c1 < IMAGE_X && to.c2 < IMAGE_Y) VEC(finish)(ARGS, to, LEFT(at.c0), value);
}
#endif

// On a CPU one line at a time is in registers, so the code is short, and one program serves both spans.
#define FOR_LINE(i, length) FOR_ARRAY(i, ROOM) if (i < (length))
#if VECTOR_CPU
#define ROOM 6
#define FOR_LINES(i, length) UNROLL_IF_EXACT for (int i = 0; i < (length); i++)
#else
#define ROOM SIDE
#define FOR_LINES FOR_LINE
#endif

// A small GPU has one channel in a work-item, and one copy of the epilogue.
#if defined dst_type && WIDTH == 1
#define STORES_IN_A_LOOP 1
#else
#define STORES_IN_A_LOOP 0
#endif

INLINE void transform_square(PARAMS, At at) {
    F square[ROOM][ROOM], line[ROOM];
    FOR_LINES(x, IN_SIDE) {
        FOR_LINE(y, IN_SIDE) line[y] = load_element(ARGS, at, x, y);
        TRANSFORM(args, line);
        FOR_LINE(y, OUT_SIDE) square[y][x] = line[y];
    }
    FOR_LINES(y, OUT_SIDE) {
        FOR_LINE(x, IN_SIDE) line[x] = square[y][x];
        TRANSFORM(args, line);
        FOR_LINE(x, OUT_SIDE) {
            if (STORES_IN_A_LOOP) square[y][x] = line[x];
            else store_element(ARGS, at, x, y, line[x]);
        }
    }
#if STORES_IN_A_LOOP
    // The outputs move up as they are stored, so the square is indexed by constants.
    KEEP_ROLLED for (int y = 0; y < SPAN; y++) {
        KEEP_ROLLED for (int x = 0; x < SPAN; x++) {
            store_element(ARGS, at, x, y, square[0][0]);
            FOR_LINE(j, SPAN - 1) square[0][j] = square[0][j + 1];
        }
        FOR_LINE(i, SPAN - 1) FOR_LINE(j, SPAN) square[i][j] = square[i + 1][j];
    }
#endif
}

// A work-item takes one vector of a square's channels, or on a CPU all of them.
KERNEL(transform) {
#if VECTOR_CPU
    KEEP_ROLLED for (At at = unravel(args, ITEM, 1); at.c0 < SIZE0; at.c0 += WIDTH) transform_square(ARGS, at);
#else
    uint line = ITEM;
    const int vector = PEEL(&line, VECTORS);
    if (line >= SIZE1 * SIZE2 * SIZE3) return;
    At at = unravel(args, line, 1);
    at.c0 = vector * WIDTH;
    transform_square(ARGS, at);
#endif
}
