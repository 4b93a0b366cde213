// Pad. In each slot the input has LENGTH<slot> elements and starts at BEFORE<slot>.

#define CONSTANT 0
#define EDGE 1
#define REFLECT 2

// The input coordinate that stands for `c`, in a scalar or a vector.
#define MIRROR(c, last) ((c) > (last) ? (last) - ((c) - (last)) : max(c, -(c)))
#define SOURCE(type, c, length) max(min(BORDER == REFLECT ? MIRROR(c, length - 1) : (c), (type)(length - 1)), (type)0)

INLINE void visit(PARAMS, At at, int count) {
    At from = make_at(0, 0, 0, 0);
    bool outside = LENGTH0 == 0;
#define PLACE(slot)                                                     \
    outside |= (uint)(at.c##slot - BEFORE##slot) >= (uint)LENGTH##slot; \
    from.c##slot = SOURCE(int, at.c##slot - BEFORE##slot, LENGTH##slot);
    PLACE(1) PLACE(2) PLACE(3) PLACE(4) PLACE(5)
    X border = (X)CAT(as_, LANE_OF(x))((int)FILL), value = border;
    int first = at.c0 - BEFORE0;
    if (BORDER != CONSTANT || !outside) {
        if (first >= 0 && first + min(count, WIDTH) <= LENGTH0) {
            value = LOAD(x, WIDTH, x_index(from) + first * x_s0, x_s0, count);
        } else {
            I c = first + IOTA;
            value = pick(ARGS, x_index(from) + SOURCE(I, c, LENGTH0) * x_s0);
            if (BORDER == CONSTANT) value = AS_U(c) < (uint)LENGTH0 ? value : border;
        }
    }
    VEC(finish)(ARGS, at, count, value);
}
