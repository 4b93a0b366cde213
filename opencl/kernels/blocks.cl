// Conversions to and from Q8_0 and Q4_0, byte for byte as GGML does them.

#if dst_code != TYPE_q8_0 && dst_code != TYPE_q4_0
INLINE void visit(PARAMS, At at, int count) {
    STORE_AT(dst, WIDTH, at, count, LOAD_AT(x, WIDTH, at, count));
}
#else
#define BLOCK_PAIRS (dst_code == TYPE_q8_0 ? 17 : 9)
#define BLOCK_AT(view, at) (view##_data + (view##_index(at) >> 5) * BLOCK_PAIRS)

#if x_code == dst_code
INLINE void visit(PARAMS, At at, int count) {
    for (int pair = 0; pair < BLOCK_PAIRS; pair++) BLOCK_AT(dst, at)[pair] = BLOCK_AT(x, at)[pair];
}
#else
INLINE void put_bytes(global ushort *pairs, I bytes) {
#if VECTOR_CPU
    VEC(vstore)(VEC(convert_uchar)(bytes), 0, (global uchar *)pairs);
#else
    vstore2(convert_ushort2(bytes.even & 255 | bytes.odd << 8), 0, pairs);
#endif
}

#define MAX_OF(a, b) max(a, b)
#define MIN_OF(a, b) min(a, b)

INLINE void visit(PARAMS, At at, int count) {
    F values[32 / WIDTH];
    // As bits, sizes keep their order, and NaN is the greatest.
    U sizes = 0, places = UINT_MAX;
    UNROLL for (int i = 0; i < 32; i += WIDTH) {
        values[i / WIDTH] = LOAD_ALIGNED_IF(x, true, WIDTH, x_index(at) + i * x_s0, x_s0, WIDTH);
        sizes = max(sizes, AS_U(fabs(values[i / WIDTH])));
    }
    uint size = FOLD(MAX_OF, sizes);
    // Q4_0 takes the sign of the first value of that size, unless that is 0.
    UNROLL for (int i = 0; i < 32; i += WIDTH) {
        U bits = AS_U(values[i / WIDTH]);
        places = min(places, (bits & 0x7fffffffu) == size ? AS_U(i + IOTA) << 1 | bits >> 31 : (U)UINT_MAX);
    }
    float extreme = size == 0 ? 0.0f : as_float(size | FOLD(MIN_OF, places) << 31);
    float scale = dst_code == TYPE_q8_0 ? divide_1(as_float(size), 127.0f) : extreme * -0.125f;
    float inverse = scale == 0.0f ? 0.0f : divide_1(1.0f, scale);
    global ushort *block = BLOCK_AT(dst, at);
    vstore_half(scale, 0, (global half *)block);
#define SCALED(i) (values[(i) / WIDTH] * inverse)
#if dst_code == TYPE_q8_0
    UNROLL for (int i = 0; i < 32; i += WIDTH) {
        // The float just below a half makes truncation round halves away from zero.
        I quants = VEC(saturate_narrow)(SCALED(i) + copysign((F)0x1.fffffep-2f, SCALED(i)), -128.0f, 127.0f);
        put_bytes(block + 1 + i / 2, quants);
    }
#else
#define NIBBLES(i) VEC(saturate_narrow)(SCALED(i) + 8.5f, 0.0f, 15.0f)
    UNROLL for (int i = 0; i < 16; i += WIDTH)
        put_bytes(block + 1 + i / 2, NIBBLES(i) | NIBBLES(i + 16) << 4);
#endif
}
#endif
#endif
