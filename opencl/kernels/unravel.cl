// Coordinates from a flat index, for a program with SIZE0 to SIZE5.

// A division by a constant is cheap. One by an argument is skipped where the index is used up.
#define PEEL(slot)                                          \
    if (slot >= from && slot < to) {                        \
        uint size = SIZE##slot, rest = 0;                   \
        if (RECORDED || index >= size) rest = index / max(size, 1u); \
        at.c##slot = index - rest * size;                   \
        index = rest;                                       \
    }

// `at`, with the slots in [from, to) set to the coordinates of `index`; `from` runs fastest.
INLINE At unravel_into(const Args args, At at, uint index, int from, int to) {
    PEEL(0) PEEL(1) PEEL(2) PEEL(3) PEEL(4) PEEL(5)
    return at;
}

// The coordinates of `index` among the slots from `from` on; the others are 0.
INLINE At unravel(const Args args, uint index, int from) {
    At origin = {0, 0, 0, 0, 0, 0};
    return unravel_into(args, origin, index, from, 6);
}
