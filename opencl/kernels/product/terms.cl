// The type in which a product accumulates. Signed integers wrap as unsigned ones do.
#if INTEGERS
#define TERM uint
#define ACCUMULATE(sum, a, b) sum += (a) * (b)
#define CARRY_SUMS(total, rest)
#else
#define TERM float
#define ACCUMULATE(sum, a, b) sum = MAD(a, b, sum)
#define CARRY_SUMS(total, rest) CARRY(F, total, rest)
#endif
