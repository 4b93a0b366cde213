// Packs PANELS panels of `b`, from FIRST_PANEL on: PANEL columns side by side, term after
// term, in 32 bits. Slot 0 is the column and slot 1 the term. Past the last column, it repeats.
//
// A work-item moves a square of WIDTH vectors, which run along the terms if `b` does.
kernel void pack(PARAMS) {
    const uint across = PANELS * PANEL / WIDTH, along = CEIL_DIV(SIZE1, WIDTH);
    const bool along_k = b_s1 == 1 && b_s0 != 1;
    const uint plane = ITEM / (across * along), square = ITEM - plane * across * along;
    if (plane >= SIZE2 * SIZE3 * SIZE4 * SIZE5) return;
    At at = unravel(args, plane, 2);
    const int column = (along_k ? square / along : square % across) * WIDTH;
    at.c1 = (along_k ? square % along : square / across) * WIDTH;
    const int to = panels_index(at) + column / PANEL * PANEL_STRIDE + column % PANEL, terms = SIZE1 - at.c1;
    at.c0 = min(FIRST_PANEL * PANEL + column, SIZE0 - 1);
    const int from = b_index(at), columns = SIZE0 - at.c0;
    for (int e = 0; e < (along_k ? WIDTH : min(terms, WIDTH)); e++) {
        int skip = along_k ? min(e, columns - 1) * b_s0 : e * b_s1;
        VEC(TERM) vector =
            VEC(CAT(as_, TERM))(LOAD(b, WIDTH, from + skip, along_k ? 1 : b_s0, along_k ? terms : columns));
        int place = to + (along_k ? e : e * PANEL);
        STORE(panels, WIDTH, place, along_k ? PANEL : 1, along_k ? terms : WIDTH, vector);
    }
}
