// ACC is the type in which a GEMM or a depthwise convolution accumulates. Signed integers wrap as unsigned ones do.
// FACTOR is what was loaded from a view as that type, and for integers less the zero point `<view>_zero`.
// ELEMENTS undoes that, for a store.
#if INTEGERS
#define FACTOR(view, width, value) (CAT(as_uint, width)(value) - (uint)view##_zero)
#define ELEMENTS(view, factors) VEC(CAT(as_, LANE_OF(view)))((factors) + (uint)view##_zero)
#define ACC uint
#define ACCUMULATE(sum, a, b) sum += (a) * (b)
#define CARRY_SUMS(total, rest)
#else
#define FACTOR(view, width, value) (value)
#define ELEMENTS(view, factors) (factors)
#define ACC float
#define ACCUMULATE(sum, a, b) sum = MAD(a, b, sum)
#define CARRY_SUMS(total, rest) CARRY(F, total, rest)
#endif
