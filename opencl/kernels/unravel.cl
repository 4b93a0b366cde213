// Coordinates from a flat index, for a program with SIZE0 to SIZE5.

// Returns `*index % size` and leaves the quotient. A division by a constant is cheap; one by an
// argument is skipped where it can be.
INLINE int split(uint *index, uint size) {
    uint whole = *index;
    if (size <= 1) return 0;
    if (RECORDED || whole >= size) *index = whole / size;
    else *index = 0;
    return whole - *index * size;
}

// `at`, with the slots in [from, to) set to the coordinates of `index`; `from` runs fastest.
INLINE At unravel_into(const Args args, At at, uint index, int from, int to) {
#define PEEL(slot) if (slot >= from && slot < to) at.c##slot = split(&index, SIZE##slot);
    PEEL(0) PEEL(1) PEEL(2) PEEL(3) PEEL(4) PEEL(5)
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
