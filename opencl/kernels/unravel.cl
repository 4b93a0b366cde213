// Coordinates from a flat index, for a program with SIZE0 to SIZE5.

// Returns `*index % size` and leaves the quotient. A division by a constant is cheap; one by an
// argument is skipped where it can be.
INLINE int split(uint *index, uint size) {
    uint whole = *index;
    if (size <= 1) return 0;
    if (EXACT || whole >= size) *index = whole / size;
    else *index = 0;
    return whole - *index * size;
}

// PEEL(&index, NAME) is the same, for an index below 2^31 and a parameter that the lowering calls a
// divisor. Where a shared program has that as an argument, it multiplies by the reciprocal.
INLINE int peel(uint *index, uint size) { return split(index, size); }
INLINE int peel_by(uint *index, uint size, uint multiplier, uint shift) {
    uint whole = *index;
#if VECTOR_CPU
    *index = (ulong)whole * multiplier >> (31 + shift);
#else
    *index = mul_hi(2 * whole, multiplier) >> shift;
#endif
    return whole - *index * size;
}
#if RECORDED && !EXACT
#define PEEL(index, name) name##_peel(index)
#else
#define PEEL(index, name) peel(index, name)
#endif

// `at`, with the slots in [from, to) set to the coordinates of `index`; `from` runs fastest.
INLINE At unravel_into(const Args args, At at, uint index, int from, int to) {
    if (from <= 0 && to > 0) at.c0 = PEEL(&index, SIZE0);
    if (from <= 1 && to > 1) at.c1 = PEEL(&index, SIZE1);
    if (from <= 2 && to > 2) at.c2 = PEEL(&index, SIZE2);
    if (from <= 3 && to > 3) at.c3 = PEEL(&index, SIZE3);
    if (from <= 4 && to > 4) at.c4 = PEEL(&index, SIZE4);
    if (from <= 5 && to > 5) at.c5 = PEEL(&index, SIZE5);
    return at;
}

// The coordinates of `index` among the slots from `from` on; the others are 0.
INLINE At unravel(const Args args, uint index, int from) {
    return unravel_into(args, make_at(0, 0, 0, 0), index, from, 6);
}

// The coordinate in a slot that is a parameter; 0 past the last.
INLINE int coordinate(At at, int slot) {
    if (slot < 3) return slot == 0 ? at.c0 : slot == 1 ? at.c1 : at.c2;
    return slot == 3 ? at.c3 : slot == 4 ? at.c4 : slot == 5 ? at.c5 : 0;
}

// The `count` for a vector at `c0`. It is a constant wherever rows are known to be whole vectors.
#define LEFT(c0) ((SIZE0 & (WIDTH - 1)) == 0 ? WIDTH : SIZE0 - (c0))
