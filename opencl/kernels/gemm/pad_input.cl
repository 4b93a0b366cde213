// Copies `a` to `padded`, moved by PAD_X along slot 1 and PAD_Y along slot 2, with zeros around it and after its CHANNELS.
// Its pixels repeat UPSAMPLING_X and UPSAMPLING_Y times, which IMAGE_X and IMAGE_Y count.
KERNEL(pad_input) {
    uint vectors = CEIL_DIV(SIZE0, WIDTH), line = ITEM / vectors;
    if (line >= SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At to = unravel(args, line, 1);
    to.c0 = (ITEM - line * vectors) * WIDTH;
    At from = to;
    from.c1 -= PAD_X, from.c2 -= PAD_Y;
    VEC(ACC) vector = 0;
    // A CPU adds no channels.
    const int count = (VECTOR_CPU ? SIZE0 : CHANNELS) - to.c0;
    if ((uint)from.c1 < IMAGE_X && (uint)from.c2 < IMAGE_Y && count > 0) {
        from.c1 = (uint)from.c1 / UPSAMPLING_X, from.c2 = (uint)from.c2 / UPSAMPLING_Y;
        vector = FACTOR(a, WIDTH, LOAD_AT(a, WIDTH, from, count));
        if (!VECTOR_CPU) vector = IOTA < count ? vector : (VEC(ACC))0;
    }
    STORE(padded, WIDTH, padded_index(to), 1, SIZE0 - to.c0, ELEMENTS(padded, vector));
}
