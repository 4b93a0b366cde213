// Copies `a` to `padded`, moved by PAD_X along slot 1 and PAD_Y along slot 2, with zeros around it and after its CHANNELS.
// Its pixels repeat UPSAMPLING_X and UPSAMPLING_Y times, which IMAGE_X and IMAGE_Y count.
//
//   RUN  on a CPU, the pixels along slot 1 that a work-item copies. Elsewhere it copies one vector

#define IS_INSIDE(to) ((uint)((to).c1 - PAD_X) < IMAGE_X && (uint)((to).c2 - PAD_Y) < IMAGE_Y)

// The coordinates in `a` of an element of `padded` that is inside the image.
INLINE At source_of(const Args args, At at) {
    at.c1 = (uint)(at.c1 - PAD_X) / UPSAMPLING_X, at.c2 = (uint)(at.c2 - PAD_Y) / UPSAMPLING_Y;
    return at;
}

INLINE void copy_vector(PARAMS, At to) {
    const At from = source_of(args, to);
    VEC(ACC) vector = 0;
    // A CPU adds no channels.
    const int count = VECTOR_CPU ? LEFT(to.c0) : CHANNELS - to.c0;
    if (IS_INSIDE(to) && count > 0) {
        vector = FACTOR(a, WIDTH, LOAD_AT(a, WIDTH, from, count));
        if (!VECTOR_CPU) vector = IOTA < count ? vector : (VEC(ACC))0;
    }
    STORE(padded, WIDTH, padded_index(to), 1, LEFT(to.c0), ELEMENTS(padded, vector));
}

#if VECTOR_CPU
KERNEL(pad_input) {
    uint line = ITEM;
    const int first = split(&line, CEIL_DIV(SIZE1, RUN)) * RUN, end = min(first + RUN, SIZE1);
    At to = unravel(args, line, 2);
    if (SIZE0 > 4) {
        for (to.c1 = first; to.c1 < end; to.c1++)
            KEEP_ROLLED for (to.c0 = 0; to.c0 < SIZE0; to.c0 += WIDTH) copy_vector(ARGS, to);
        return;
    }
    // A few channels would leave most lanes empty.
    for (to.c0 = 0; to.c0 < SIZE0; to.c0++)
        KEEP_ROLLED for (to.c1 = first; to.c1 < end; to.c1++) {
            const At from = source_of(args, to);
            padded_data[padded_index(to)] = IS_INSIDE(to) ? FACTOR(a, 1, LOAD_AT(a, 1, from, 1)) : 0;
        }
}
#else
KERNEL(pad_input) {
    uint vectors = CEIL_DIV(SIZE0, WIDTH), line = ITEM / vectors;
    if (line >= SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At to = unravel(args, line, 1);
    to.c0 = (ITEM - line * vectors) * WIDTH;
    copy_vector(ARGS, to);
}
#endif
