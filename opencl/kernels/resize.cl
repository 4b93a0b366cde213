// Resize. `x` has no strides in Y_SLOT and X_SLOT; they are ROW_STRIDE and COLUMN_STRIDE.
// Parameters that are floats come as their bits, and each that starts with Y_ has a twin with X_.
//
//   METHOD                   one of the four below; core's `Method` explains them
//   NARROW                   for QUOTIENT, whether the two sizes' product fits 32 bits
//   Y_SHIFT ... Y_DIVISOR    core's `Sampler`. The factor and the divisor count only if DIVIDES
//   CROPS, OUTSIDE           whether a position outside the image gives a constant, and its bits
//   THRESHOLD                for NEAREST, the fraction above which the next pixel is taken
//   CUBIC, COEFFICIENT       for FILTERED, whether the filter is Keys' cubic rather than a triangle, and which
//   Y_REACH, Y_TAPS          how far it reaches to each side, and the pixels within that
//   Y_NARROWING, EXCLUDES    what it multiplies distances by, and whether it leaves out taps outside the image
//   CHANNEL_SLOT             if IS_YUV, the slot of the channels
//   OUT_ROWS, OUT_COLUMNS    the size of the resampled image
//   HAS_MARGINS              whether the destination is larger, with ROWS_ABOVE and COLUMNS_BEFORE that image
//   FILL, STORES_FILL        the bits of the result in the margins, and whether they bypass the epilogue

#define QUOTIENT 0
#define NEAREST 1
#define BILINEAR 2
#define FILTERED 3

// The input at these rows and columns, which are the same in all lanes if vectors run elsewhere.
INLINE X sample(PARAMS, At at, int count, I row, I column) {
    I shift = row * ROW_STRIDE + column * COLUMN_STRIDE;
#if IS_YUV
    return yuv_pixel(ARGS, shift, row, column, lane_coordinates(at, count, CHANNEL_SLOT));
#else
    if (X_SLOT != 0 && Y_SLOT != 0) return LOAD_PIXEL(at, LANE(shift, 0), count);
    return pick(ARGS, x_index(at) + shift);
#endif
}

#define TAP(row, column) VEC(convert_float)(sample(ARGS, at, count, row, column))

#if METHOD == QUOTIENT
// i * length / out_length. Unless NARROW, the product needs two words and a long division.
INLINE I quotient_of(const Args args, I i, uint length, uint out_length) {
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

INLINE VEC(RESULT) resampled(PARAMS, At at, int count, I out_row, I out_column) {
    I row = quotient_of(args, out_row, ROWS, OUT_ROWS), column = quotient_of(args, out_column, COLUMNS, OUT_COLUMNS);
    return sample(ARGS, at, count, row, column);
}
#else

INLINE F position_of(I i, int shift, int gain, int factor, int divisor, int offset) {
    F position = (VEC(convert_float)(i) + as_float(shift)) * as_float(gain);
    if (DIVIDES) position = divide(position * as_float(factor), (F)as_float(divisor));
    return position + as_float(offset);
}

// The two pixels around a position, and the weight of the second.
INLINE F neighbours(F position, int length, I *low, I *high) {
    position = clamp(position, (F)0, (F)length);
    *low = min(VEC(convert_int)(position), (I)(length - 1));
    *high = min(*low + 1, (I)(length - 1));
    return position - VEC(convert_float)(*low);
}

#if METHOD == FILTERED
// The first pixel that the filter reaches. A position beyond the filter's reach is brought nearer.
INLINE I first_tap(F *position, float reach, int length) {
    *position = clamp(*position, (F)(-reach), (F)((length - 1) + reach));
    return VEC(convert_int)(floor(*position - reach)) + 1;
}

INLINE F weight_of(const Args args, I pixel, F position, int narrowing, int length) {
    F d = fabs((VEC(convert_float)(pixel) - position) * as_float(narrowing)), weight = fmax(1.0f - d, (F)0);
    float a = as_float(COEFFICIENT);
    if (CUBIC) {
        F far = d < 2.0f ? a * (d - 1.0f) * (d - 2.0f) * (d - 2.0f) : (F)0;
        weight = d <= 1.0f ? ((a + 2.0f) * d - (a + 3.0f)) * d * d + 1.0f : far;
    }
    return AS_U(pixel) <= (EXCLUDES ? (uint)length - 1 : UINT_MAX) ? weight : (F)0;
}

INLINE F value_at(PARAMS, At at, int count, F y, F x) {
    I top = first_tap(&y, as_float(Y_REACH), ROWS), left = first_tap(&x, as_float(X_REACH), COLUMNS);
    F sum = 0, weights = 0;
    for (int down = 0; down < Y_TAPS; down++) {
        I row = clamp(top + down, (I)0, (I)(ROWS - 1));
        F line = 0, line_weights = 0;
        for (int across = 0; across < X_TAPS; across++) {
            F weight = weight_of(args, left + across, x, X_NARROWING, COLUMNS);
            line += weight * TAP(row, clamp(left + across, (I)0, (I)(COLUMNS - 1)));
            line_weights += weight;
        }
        F weight = weight_of(args, top + down, y, Y_NARROWING, ROWS);
        sum += weight * (line / line_weights);
        weights += weight;
    }
    return sum / weights;
}
#else
INLINE VEC(RESULT) value_at(PARAMS, At at, int count, F y, F x) {
    I top, bottom, left, right;
    F down = neighbours(y, ROWS, &top, &bottom), across = neighbours(x, COLUMNS, &left, &right);
#if METHOD == NEAREST
    float threshold = as_float(THRESHOLD);
    return sample(ARGS, at, count, down > threshold ? bottom : top, across > threshold ? right : left);
#else
    F upper = (1.0f - across) * TAP(top, left) + across * TAP(top, right);
    F lower = (1.0f - across) * TAP(bottom, left) + across * TAP(bottom, right);
    return (1.0f - down) * upper + down * lower;
#endif
}
#endif

INLINE VEC(RESULT) resampled(PARAMS, At at, int count, I out_row, I out_column) {
    F y = position_of(out_row, Y_SHIFT, Y_GAIN, Y_FACTOR, Y_DIVISOR, Y_OFFSET);
    F x = position_of(out_column, X_SHIFT, X_GAIN, X_FACTOR, X_DIVISOR, X_OFFSET);
    VEC(RESULT) value = value_at(ARGS, at, count, y, x);
    I outside = (y < 0.0f) | (y > (float)(ROWS - 1)) | (x < 0.0f) | (x > (float)(COLUMNS - 1));
    if (CROPS) value = outside ? (VEC(RESULT))CAT(as_, RESULT)((int)OUTSIDE) : value;
    return value;
}
#endif

INLINE void visit(PARAMS, At at, int count) {
    I row = lane_coordinates(at, count, Y_SLOT), column = lane_coordinates(at, count, X_SLOT);
#if HAS_MARGINS
    row -= ROWS_ABOVE, column -= COLUMNS_BEFORE;
    I nearest_row = clamp(row, (I)0, (I)(OUT_ROWS - 1)), nearest_column = clamp(column, (I)0, (I)(OUT_COLUMNS - 1));
    I inside = (row == nearest_row) & (column == nearest_column);
    VEC(RESULT) value = 0;
    if (FOLD(PLUS, inside) != 0) value = resampled(ARGS, at, count, nearest_row, nearest_column);
#if STORES_FILL
    VEC(LANE_OF(dst)) fill = CAT(as_, LANE_OF(dst))((int)FILL);
    STORE_AT(dst, WIDTH, at, count, inside ? VEC(epilogue)(ARGS, at, count, value) : fill);
#else
    VEC(finish)(ARGS, at, count, inside ? value : (VEC(RESULT))CAT(as_, RESULT)((int)FILL));
#endif
#else
    VEC(finish)(ARGS, at, count, resampled(ARGS, at, count, row, column));
#endif
}
