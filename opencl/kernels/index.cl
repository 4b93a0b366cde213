// Gather and scatter. The indexed view has no stride in the slot of the axis; AXIS_STRIDE is that.

// The places along the axis that the indices name, or -1.
INLINE I places(PARAMS, At at, int count) {
    I place = AS_I(LOAD_AT(indices, WIDTH, at, count));
    if (SIGNED) place = place < 0 ? place + AXIS_SIZE : place;
    return AS_U(place) < (uint)AXIS_SIZE ? place : (I)(-1);
}

#if SCATTER
INLINE void visit(PARAMS, At at, int count) {
    I place = places(ARGS, at, count);
    VEC(PROLOGUE) value = VEC(prologue)(ARGS, at, count);
    int base = dst_index(at);
    if (indices_s0 == 0 && dst_s0 != 0) {
        if (LANE(place, 0) >= 0) STORE(dst, WIDTH, base + LANE(place, 0) * AXIS_STRIDE, dst_s0, count, value);
        return;
    }
#define PUT_LANE(j)                                                                                  \
    (0x##j < count && LANE(place, j) >= 0                                                            \
         ? STORE(dst, 1, base + 0x##j * dst_s0 + LANE(place, j) * AXIS_STRIDE, 0, 1, LANE(value, j)) \
         : (void)0)
    EACH(PUT_LANE);
}
#else
INLINE void visit(PARAMS, At at, int count) {
    I place = places(ARGS, at, count);
    X value = 0;
    if (indices_s0 == 0) {
        int index = x_index(at) + LANE(place, 0) * AXIS_STRIDE;
        if (LANE(place, 0) >= 0) value = LOAD_ALIGNED_IF(x, KEEPS_ALIGNED(AXIS_STRIDE), WIDTH, index, x_s0, count);
    } else if (AXIS_SIZE > 0) {
        value = pick(ARGS, lane_indices(args, at, count) + max(place, (I)0) * AXIS_STRIDE);
        value = place < 0 ? (X)0 : value;
    }
    VEC(finish)(ARGS, at, count, value);
}
#endif
