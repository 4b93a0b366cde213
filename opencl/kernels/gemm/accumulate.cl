// ACC is the type in which a GEMM or a depthwise convolution accumulates. Signed integers wrap as unsigned ones do.
#if INTEGERS
#define ACC uint
#define ACCUMULATE(sum, a, b) sum += (a) * (b)
#define CARRY_SUMS(total, rest)
#else
#define ACC float
#define ACCUMULATE(sum, a, b) sum = MAD(a, b, sum)
#define CARRY_SUMS(total, rest) CARRY(F, total, rest)
#endif
#define AS_ACC CAT(as_, ACC)
