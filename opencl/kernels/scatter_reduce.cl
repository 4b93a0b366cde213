// A scatter that combines. Slot 0 is the axis, and the other slots number the lines along it. One work-item
// takes a line's values in order, so nothing races. Meanwhile each element of `dst` has two words of `states`:
// its value in 32 bits, and a float sum's rounding error.
//
//   ADDS, MULTIPLIES, TAKES_LEAST  how values combine; if none is set, the greatest is taken
//   FLOATS, SIGNED                 whether the values are floats, and whether the indices have a sign
//   AXIS_SIZE                      the size of `dst` in slot 0, where SIZE0 is that of the indices
//   FIRST, RUN                     the first value of this launch in each line, and the most that it takes

#define LINES ((uint)SIZE1 * SIZE2 * SIZE3 * SIZE4 * SIZE5)
#define VALUE LANE_OF(dst)
#define AS_VALUE CAT(as_, VALUE)

// The index in `dst` of the element that has this state.
INLINE int element_of(const Args args, uint state) {
    At at = unravel(args, state % LINES, 1);
    at.c0 = state / LINES;
    return dst_index(at);
}

SMALL_KERNEL(load_states) {
    if (ITEM >= AXIS_SIZE * LINES) return;
    states_data[2 * ITEM] = as_uint(LOAD(dst, 1, element_of(args, ITEM), 0, 1));
    states_data[2 * ITEM + 1] = 0;
}

INLINE void absorb(global uint *state, VALUE value) {
    VALUE old = AS_VALUE(state[0]);
#if ADDS && FLOATS
    // Kahan's summation, which an infinity would turn into NaN.
    float term = value - as_float(state[1]), sum = old + term, error = sum - old - term;
    state[0] = as_uint(sum);
    state[1] = fabs(error) < INFINITY ? as_uint(error) : 0;
#elif ADDS
    state[0] += as_uint(value);
#elif MULTIPLIES && FLOATS
    state[0] = as_uint(old * value);
#elif MULTIPLIES
    state[0] *= as_uint(value);
#else
    if ((TAKES_LEAST ? value < old : value > old) || value != value) state[0] = as_uint(value);
#endif
}

KERNEL(combine) {
    if (ITEM >= LINES) return;
    At at = unravel(args, ITEM, 1);
    for (at.c0 = FIRST; at.c0 < min(FIRST + RUN, SIZE0); at.c0++) {
        int place = as_int(LOAD_AT(indices, 1, at, 1));
        if (SIGNED && place < 0) place += AXIS_SIZE;
        if ((uint)place < (uint)AXIS_SIZE) absorb(states_data + 2 * (place * LINES + ITEM), prologue1(ARGS, at, 1));
    }
}

SMALL_KERNEL(store_states) {
    if (ITEM >= AXIS_SIZE * LINES) return;
    STORE(dst, 1, element_of(args, ITEM), 0, 1, AS_VALUE(states_data[2 * ITEM]));
}
