kernel void map(PARAMS) {
    uint vectors = (SIZE0 + WIDTH - 1) / WIDTH, line = ITEM(0) / vectors;
    if (line >= SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At at = unravel(args, line, 1);
    at.c0 = (ITEM(0) - line * vectors) * WIDTH;
    VEC(finish)(ARGS, at, SIZE0 - at.c0, 0);
}
