// The functions that a driver computes slowly or wrongly, at the current WIDTH.

#define EXP VEC(exp_)
#define EXP_NEGATIVE VEC(exp_negative_)
#define TANH VEC(tanh_)
#define ERF VEC(erf_)
#define SIN VEC(sin_)
#define COS VEC(cos_)
#define TAN VEC(tan_)

// One lane of 2^23 or more spoils the others in PoCL's sin, cos and tan, so such lanes are computed apart.
#define EITHER(a, b) ((a) | (b))
#define LARGE_LANES_APART(name, function)                                       \
    INLINE F name(F x) {                                                        \
        I is_large = fabs(x) >= 0x1p23f;                                        \
        F result = function(is_large ? (F)0 : x);                               \
        if (FOLD(EITHER, is_large)) result = is_large ? function(x) : result;   \
        return result;                                                          \
    }
LARGE_LANES_APART(SIN, sin)
LARGE_LANES_APART(COS, cos)
LARGE_LANES_APART(TAN, tan)

// A CPU driver's exp, tanh and erf take a call or a loop over the lanes, so there they are minimax
// polynomials, within 3 ulp.
#if VECTOR_CPU
#define HORNER3(x, a, b, c) MAD(MAD(x, (F)(a), (F)(b)), x, (F)(c))
#define HORNER5(x, a, b, c, d, e) MAD(MAD(HORNER3(x, a, b, c), x, (F)(d)), x, (F)(e))
#define HORNER7(x, a, b, c, d, e, f, g) MAD(MAD(HORNER5(x, a, b, c, d, e), x, (F)(f)), x, (F)(g))

// e^x is the result times 2 to the `power`.
INLINE F VEC(exp_parts_)(F x, I *power) {
    F shifted = MAD(x, (F)M_LOG2E_F, (F)0x1.8p23f), n = shifted - 0x1.8p23f;
    F r = MAD(n, (F)(-1.42860682e-6f), MAD(n, (F)(-0x1.62e4p-1f), x));
    *power = AS_I(AS_U(shifted) - 0x4b400000u);
    return HORNER7(r, 1.38145577e-3f, 8.36873577e-3f, 4.16683899e-2f, 1.66665205e-1f, 4.99999934e-1f, 1.0f, 1.0f);
}
#define TWO_TO(power) AS_F((AS_U(power) + 127) << 23)

INLINE F EXP(F x) {
    I power;
    x = x < -105.0f ? (F)(-105.0f) : x;
    F digits = VEC(exp_parts_)(x > 89.0f ? (F)89.0f : x, &power);
    return digits * TWO_TO(power >> 1) * TWO_TO(power - (power >> 1));
}

// For x <= 0; it is 0 where e^x is subnormal.
INLINE F EXP_NEGATIVE(F x) {
    I power;
    F digits = VEC(exp_parts_)(x, &power);
    return x < -87.3f ? (F)0 : digits * TWO_TO(power);
}

INLINE F TANH(F x) {
    F size = fabs(x), square = x * x, e = EXP_NEGATIVE(-2.0f * size);
    F series = HORNER5(square, -5.72081233e-3f, 2.06537986e-2f, -5.37444289e-2f, 1.33315017e-1f, -3.33332843e-1f);
    return copysign(size < 0.624f ? MAD(series * square, size, size) : (1.0f - e) / (1.0f + e), x);
}

INLINE F ERF(F x) {
    F size = fabs(x) > 4.0f ? (F)4.0f : fabs(x);
    F near = HORNER7(size * size, 7.88911952e-5f, -8.02084128e-4f, 5.18953534e-3f, -2.68544446e-2f,
                     1.12836002e-1f, -3.76126271e-1f, 1.28379166e-1f);
    F log_rest = HORNER7(size, 1.85574893e-4f, -2.93961574e-3f, 2.18053512e-2f, -1.03037436e-1f,
                         -6.38225602e-1f, -1.12704008f, -3.53708929e-4f);
    return copysign(size < 1.0f ? MAD(near, size, size) : 1.0f - EXP_NEGATIVE(log_rest), x);
}
#else
INLINE F EXP(F x) { return exp(x); }
INLINE F EXP_NEGATIVE(F x) { return exp(x); }
// A driver's may end an ulp short of 1, and GELU multiplies that by x, however large.
INLINE F TANH(F x) { return fabs(x) > 10.0f ? copysign((F)1, x) : tanh(x); }
INLINE F ERF(F x) { return fabs(x) > 4.0f ? copysign((F)1, x) : erf(x); }
#endif
