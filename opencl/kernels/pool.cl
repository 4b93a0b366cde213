// Pooling. `x` has no strides in Y_SLOT and X_SLOT; they are ROW_STRIDE and COLUMN_STRIDE.
//
//   AVERAGE               the mean if set, else the greatest value
//   INTEGERS              whether `x` holds them; their mean is rounded, with halves away from zero
//   COUNT_PADDING         whether taps in the padding count toward a mean
//   FIRST_TAP, PASS_TAPS  the taps of this launch. A huge window takes several, which hand on their `state`

#define TAPS (WINDOW_ROWS * WINDOW_COLUMNS)

#if AVERAGE
#define NOTHING 0
#define COMBINE(a, b) ((a) + (b))
#else
#define NOTHING CAT(LOWEST_, LANE_OF(x))
#define COMBINE(a, b) (((b) > (a)) | ((b) != (b)) ? (b) : (a))
#endif

INLINE void visit(PARAMS, At at, int count) {
    I top = lane_coordinates(at, count, Y_SLOT) * STRIDE_Y - PAD_Y;
    I left = lane_coordinates(at, count, X_SLOT) * STRIDE_X - PAD_X;
    bool lanes_agree = Y_SLOT != 0 && X_SLOT != 0, one_pass = TAPS <= PASS_TAPS;
    int first = one_pass ? 0 : FIRST_TAP, end = min(first + PASS_TAPS, TAPS);
    int place = ((at.c3 * SIZE2 + at.c2) * SIZE1 + at.c1) * SPANS + at.c0 / WIDTH;
    X result = NOTHING;
    F total = 0;
    I taken = 0;
    if (first > 0) {
        result = VEC(CAT(as_, LANE_OF(x)))(VEC(vload)(3 * (size_t)place, state_data));
        total = AS_F(VEC(vload)(3 * (size_t)place + 1, state_data));
        taken = AS_I(VEC(vload)(3 * (size_t)place + 2, state_data));
    }
    int tap_y = first / WINDOW_COLUMNS, tap_x = first % WINDOW_COLUMNS;
    UNROLL_TAPS for (int tap = first; tap < end; tap++) {
        I row = top + tap_y * DILATION_Y, column = left + tap_x * DILATION_X;
        // Neighbours in a row are loaded together, unless some are in the padding.
        // A GPU's work-items would diverge there.
        bool is_run = VECTOR_CPU && X_SLOT == 0 && Y_SLOT != 0 && STRIDE_X == 1 && COLUMN_STRIDE == 1 &&
                      LANE(column, 0) >= 0 && LANE(column, 0) + count <= COLUMNS;
        if (lanes_agree || is_run) {
            if ((uint)LANE(row, 0) < (uint)ROWS && (uint)LANE(column, 0) < (uint)COLUMNS) {
                int shift = LANE(row, 0) * ROW_STRIDE + LANE(column, 0) * COLUMN_STRIDE;
                X value = VECTOR_CPU ? LOAD(x, WIDTH, x_index(at) + shift, is_run ? 1 : x_s0, count)
                                     : LOAD_PIXEL(at, shift, count);
                result = COMBINE(result, value);
                taken += 1;
            }
        } else if (ROWS > 0 && COLUMNS > 0) {
            I inside = (AS_U(row) < (uint)ROWS) & (AS_U(column) < (uint)COLUMNS);
            X value = pick(ARGS, x_index(at) + (inside ? row * ROW_STRIDE + column * COLUMN_STRIDE : (I)0));
            result = inside ? COMBINE(result, value) : result;
            taken += AS_I(abs(inside));
        }
        if (++tap_x == WINDOW_COLUMNS) tap_x = 0, tap_y++;
#if AVERAGE && !INTEGERS
        if (tap % PLAIN_TERMS == PLAIN_TERMS - 1) CARRY(F, total, result);
#endif
    }
    if (end < TAPS) {
        VEC(vstore)(AS_U(result), 3 * (size_t)place, state_data);
        VEC(vstore)(AS_U(total), 3 * (size_t)place + 1, state_data);
        VEC(vstore)(AS_U(taken), 3 * (size_t)place + 2, state_data);
        return;
    }
#if AVERAGE && INTEGERS
    I sum = AS_I(result), taps = max(COUNT_PADDING ? (I)TAPS : taken, (I)1);
    result = VEC(CAT(as_, LANE_OF(x)))((sum + (sum < 0 ? -(taps >> 1) : taps >> 1)) / taps);
#elif AVERAGE
    result = (total + result) / (COUNT_PADDING ? (F)TAPS : VEC(convert_float)(taken));
#endif
    VEC(finish)(ARGS, at, count, result);
}
