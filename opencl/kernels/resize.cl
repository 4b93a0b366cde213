// Resize. `x` has no strides in Y_SLOT and X_SLOT; they are ROW_STRIDE and COLUMN_STRIDE.
//
//   BILINEAR          bilinear if set, else nearest
//   Y_RATIO, X_RATIO  for bilinear, the bits of the input's size over the output's
//   NARROW            for nearest, whether the two sizes' product fits 32 bits

#if BILINEAR
// The two neighbours of each output along one axis, and the weight of the second. The position is
// computed in f32, as PyTorch does.
INLINE F neighbours(I i, int ratio_bits, int length, I *low, I *high) {
    F position = fmax(as_float(ratio_bits) * (VEC(convert_float)(i) + 0.5f) - 0.5f, (F)0);
    *low = min(VEC(convert_int)(position), (I)(length - 1));
    *high = min(*low + 1, (I)(length - 1));
    return clamp(position - VEC(convert_float)(*low), (F)0, (F)1);
}
#else
// i * length / out_length. Unless NARROW, the product needs two words and a long division.
INLINE I nearest(const Args args, I i, uint length, uint out_length) {
    U low = AS_U(i) * length;
    if (NARROW) return AS_I(low / out_length);
    U rest = mul_hi(AS_U(i), (U)length), quotient = 0;
    for (int bit = 31; bit >= 0; bit--) {
        rest = rest << 1 | (low >> bit & 1);
        quotient = quotient << 1 | (rest >= out_length ? (U)1 : (U)0);
        rest = rest >= out_length ? rest - out_length : rest;
    }
    return AS_I(quotient);
}
#endif

// The input at these rows and columns, which are the same in all lanes if vectors run elsewhere.
INLINE X sample(PARAMS, At at, int count, I row, I column) {
    I shift = row * ROW_STRIDE + column * COLUMN_STRIDE;
    if (X_SLOT != 0 && Y_SLOT != 0) return LOAD(x, WIDTH, x_index(at) + LANE(shift, 0), x_s0, count);
    return pick(ARGS, x_index(at) + shift);
}

INLINE void visit(PARAMS, At at, int count) {
    I y = lane_coordinates(at, count, Y_SLOT), x = lane_coordinates(at, count, X_SLOT);
#if BILINEAR
    I top, bottom, left, right;
    F down = neighbours(y, Y_RATIO, ROWS, &top, &bottom);
    F across = neighbours(x, X_RATIO, COLUMNS, &left, &right);
#define TAP(row, column) VEC(convert_float)(sample(ARGS, at, count, row, column))
    F upper = (1.0f - across) * TAP(top, left) + across * TAP(top, right);
    F lower = (1.0f - across) * TAP(bottom, left) + across * TAP(bottom, right);
    VEC(finish)(ARGS, at, count, (1.0f - down) * upper + down * lower);
#else
    I row = nearest(args, y, ROWS, OUT_ROWS), column = nearest(args, x, COLUMNS, OUT_COLUMNS);
    VEC(finish)(ARGS, at, count, sample(ARGS, at, count, row, column));
#endif
}
