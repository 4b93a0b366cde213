// Conversions to and from Q8_0 and Q4_0, byte for byte as GGML does them.

#if dst_code != TYPE_q8_0 && dst_code != TYPE_q4_0
INLINE void visit(PARAMS, At at, int count) {
    STORE(dst, WIDTH, dst_index(at), dst_s0, count, LOAD_AT(x, WIDTH, at, count));
}
#else
#define BLOCK_PAIRS (dst_code == TYPE_q8_0 ? 17 : 9)
#define BLOCK_AT(view, at) (view##_data + (view##_index(at) >> 5) * BLOCK_PAIRS)

#if x_code == dst_code
INLINE void visit(PARAMS, At at, int count) {
    for (int pair = 0; pair < BLOCK_PAIRS; pair++) BLOCK_AT(dst, at)[pair] = BLOCK_AT(x, at)[pair];
}
#else
// a / b, correctly rounded wherever all three are normal numbers. OpenCL's own may be 2.5 ulp off.
INLINE float divide(float a, float b) {
    uint rest = as_uint(a) & 0x7fffff | 0x800000, divisor = as_uint(b) & 0x7fffff | 0x800000, quotient = 0;
    int field = (int)(as_uint(a) >> 23 & 255) - (int)(as_uint(b) >> 23 & 255) + 127 - (rest < divisor);
    if (!isnormal(a) || !isnormal(b) || field < 1 || field > 254) return a / b;
    rest <<= rest < divisor;
    for (int bit = 0; bit < 25; bit++) {
        quotient = quotient << 1 | (rest >= divisor);
        rest = (rest >= divisor ? rest - divisor : rest) << 1;
    }
    // A quotient of two floats never lies half way between two others.
    uint size = ((uint)(field - 1) << 23) + ((quotient + 1) >> 1);
    return as_float(size | (as_uint(a) ^ as_uint(b)) & 0x80000000u);
}

INLINE void visit(PARAMS, At at, int count) {
    // The first value of the greatest size, or the first NaN.
    float extreme = LOAD(x, 1, x_index(at), 0, 1);
    for (int i = 1; i < 32; i++) {
        float value = LOAD(x, 1, x_index(at) + i * x_s0, 0, 1);
        if (extreme == extreme && !(fabs(value) <= fabs(extreme))) extreme = value;
    }
    float scale = dst_code == TYPE_q8_0 ? divide(fabs(extreme), 127.0f) : extreme * -0.125f;
    float inverse = scale == 0.0f ? 0.0f : divide(1.0f, scale);
    global ushort *block = BLOCK_AT(dst, at);
    vstore_half(scale, 0, (global half *)block);
#define SCALED(i) (LOAD(x, WIDTH, x_index(at) + (i) * x_s0, x_s0, WIDTH) * inverse)
#if dst_code == TYPE_q8_0
    for (int i = 0; i < 32; i += WIDTH) {
        I quants = VEC(saturate_narrow)(round(SCALED(i)), -128.0f, 127.0f);
        VEC(vstore)(VEC(convert_char)(quants), 0, (global char *)block + 2 + i);
    }
#else
#define NIBBLES(i) VEC(saturate_narrow)(SCALED(i) + 8.5f, 0.0f, 15.0f)
    for (int i = 0; i < 16; i += WIDTH)
        VEC(vstore)(VEC(convert_uchar)(NIBBLES(i) | NIBBLES(i + 16) << 4), 0, (global uchar *)block + 2 + i);
#endif
}
#endif
#endif
