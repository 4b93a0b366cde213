// Packs `b` into panels: some columns side by side, k after k. Slot 0 is the column and slot 1 is k.
// Past the last column, it repeats.
//
//   DEPTH                the k that are stored. Zeros follow those of `b`, but not on a CPU
//   IN_WORDS             whether each four k of a column lie together, for dot products
//   PANEL                the columns of a panel
//   FIRST_PANEL, PANELS  the panels of this launch, which lie PANEL_STRIDE apart
//
// A work-item moves a square of WIDTH vectors, which run along K if `b` does.
KERNEL(pack) {
    const uint across = PANELS * PANEL / WIDTH, along = CEIL_DIV(DEPTH, WIDTH);
    const bool along_k = b_s1 == 1 && b_s0 != 1;
    const uint plane = ITEM / (across * along), square = ITEM - plane * across * along;
    if (plane >= SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At at = unravel(args, plane, 2);
    const int column = (along_k ? square / along : square % across) * WIDTH;
    at.c1 = (along_k ? square % along : square / across) * WIDTH;
    const int column_step = IN_WORDS ? 4 : 1, k_step = IN_WORDS ? 1 : PANEL;
    const int to = panels_index(at) + column / PANEL * PANEL_STRIDE + column % PANEL * column_step;
    const int k_left = SIZE1 - at.c1, depth_left = DEPTH - at.c1;
    at.c0 = min(FIRST_PANEL * PANEL + column, SIZE0 - 1);
    const int from = b_index(at), columns = SIZE0 - at.c0;
    for (int e = 0; e < (along_k ? WIDTH : min(depth_left, WIDTH)); e++) {
        int skip = along_k ? min(e, columns - 1) * b_s0 : e * b_s1;
        VEC(ACC) vector = 0;
        if (VECTOR_CPU || (along_k ? 0 : e) < k_left)
            vector = FACTOR(b, WIDTH, LOAD(b, WIDTH, from + skip, along_k ? 1 : b_s0, along_k ? k_left : columns));
        if (!VECTOR_CPU && along_k) vector = IOTA < k_left ? vector : (VEC(ACC))0;
        STORE(panels, WIDTH, to + e * (along_k ? column_step : k_step), along_k ? k_step : column_step,
              along_k ? depth_left : WIDTH, ELEMENTS(panels, vector));
    }
}
