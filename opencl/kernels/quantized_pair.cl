// The sum, the difference or the product of two tensors of levels.
//
//   ADDS, SUBTRACTS                 neither is set for a product, whose terms are not scaled
//   a_zero, a_multiplier, a_shift   of the term `a`, and likewise for `b`

#define CENTRED(x) (AS_I(LOAD_AT(x, WIDTH, at, count)) - (int)x##_zero)
#define SCALED(x) requantize(CENTRED(x) * (1 << SPARE_BITS), (I)(int)x##_multiplier, (I)(int)x##_shift)

INLINE void visit(PARAMS, At at, int count) {
    I result = ADDS ? SCALED(a) + SCALED(b) : SUBTRACTS ? SCALED(a) - SCALED(b) : CENTRED(a) * CENTRED(b);
    VEC(finish)(ARGS, at, count, result);
}
