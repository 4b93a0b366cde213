// The first `count` of 16 adjacent elements, moved by one masked instruction where Clang compiles for
// AVX-512. That is far less code than a move for each lane, so a program may leave its sizes open.

#if defined __clang__ && defined __AVX512BW__ && defined __AVX512VL__
#define HAS_MASKS 1
// `lane` and `suffix` are those of the built-in functions for elements of the size of `raw`.
#define MASKED_MOVES(raw, lane, suffix)                                                              \
    typedef lane Masked_##raw __attribute__((vector_size(16 * sizeof(raw))));                        \
    INLINE raw##16 load_first_##raw(global const raw *p, int count) {                                \
        Masked_##raw last = __builtin_astype((raw##16)p[count - 1], Masked_##raw);                   \
        last = __builtin_ia32_loaddqu##suffix##_mask((const void *)(size_t)p, last, (1 << count) - 1); \
        return __builtin_astype(last, raw##16);                                                      \
    }                                                                                                \
    INLINE void store_first_##raw(global raw *p, int count, raw##16 bits) {                          \
        Masked_##raw lanes = __builtin_astype(bits, Masked_##raw);                                   \
        __builtin_ia32_storedqu##suffix##_mask((void *)(size_t)p, lanes, (1 << count) - 1);          \
    }
MASKED_MOVES(char, char, qi128)
MASKED_MOVES(uchar, char, qi128)
MASKED_MOVES(short, short, hi256)
MASKED_MOVES(ushort, short, hi256)
MASKED_MOVES(int, int, si512)
MASKED_MOVES(uint, int, si512)
MASKED_MOVES(float, int, si512)
#endif
