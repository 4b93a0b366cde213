// Conversions, loads and stores of the current WIDTH. A program holds this once for each width.

// decode_<type>_<width> takes bits from memory to the lane; encode rounds or wraps them back.
#define INTEGER_CODEC(type, raw, lane)                                                          \
    INLINE VEC(lane) VEC(decode_##type##_)(VEC(raw) bits) { return VEC(convert_##lane)(bits); } \
    INLINE VEC(raw) VEC(encode_##type##_)(VEC(lane) value) { return VEC(convert_##raw)(value); }

// A whole vector moves at once if its elements are adjacent and, where that matters, aligned.
// Buffers are aligned to 16 bytes, and no access asks for more.
#define ALIGNMENT(raw) (WIDTH * sizeof(raw) < 16 ? WIDTH * sizeof(raw) : 16)
#define IS_ALIGNED(raw) (((offset + index) & (int)(ALIGNMENT(raw) / sizeof(raw) - 1)) == 0)
#define IS_WHOLE(raw) (stride == 1 && count >= WIDTH && (ANY_ALIGNMENT || IS_ALIGNED(raw)))
#undef LOAD_ALIGNED
#undef STORE_ALIGNED
#if WIDTH < 8
#define LOAD_ALIGNED(raw) *(global const VEC(raw) *)p
#define STORE_ALIGNED(raw) *(global VEC(raw) *)p = bits
#else
// Only a CPU has more than 8 lanes. Eight of 32 bits would ask for 32 bytes, so they move as two fours.
#define LOAD_ALIGNED(raw)                                                                        \
    (sizeof(raw) == 4 ? (VEC(raw))(((global const raw##4 *)p)[0], ((global const raw##4 *)p)[1]) \
                      : *(global const VEC(raw) *)p)
#define STORE_ALIGNED(raw)                                                                      \
    if (sizeof(raw) == 4) ((global raw##4 *)p)[0] = bits.lo, ((global raw##4 *)p)[1] = bits.hi; \
    else *(global VEC(raw) *)p = bits
#endif
#if VECTOR_CPU && defined __clang__
// PoCL writes vload and vstore as scalar moves, and its compiler is slow to join them again.
#define LOAD_WHOLE(raw) ((global const VEC(Unaligned_##raw) *)p)->vector
#define STORE_WHOLE(raw) ((global VEC(Unaligned_##raw) *)p)->vector = bits
#define UNALIGNED(raw) typedef struct __attribute__((packed, may_alias)) { VEC(raw) vector; } VEC(Unaligned_##raw);
UNALIGNED(char) UNALIGNED(uchar) UNALIGNED(short) UNALIGNED(ushort) UNALIGNED(int) UNALIGNED(uint) UNALIGNED(float)
#elif VECTOR_CPU
#define LOAD_WHOLE(raw) VEC(vload)(0, p)
#define STORE_WHOLE(raw) VEC(vstore)(bits, 0, p)
#else
// Mesa takes vload and vstore apart into scalars, so they are only for what is not aligned.
#define LOAD_WHOLE(raw) (IS_ALIGNED(raw) ? LOAD_ALIGNED(raw) : VEC(vload)(0, p))
#define STORE_WHOLE(raw) if (!IS_ALIGNED(raw)) VEC(vstore)(bits, 0, p); else STORE_ALIGNED(raw)
#endif
#if HAS_NON_TEMPORAL
#define STORE_NON_TEMPORAL(raw) \
    if (non_temporal && (size_t)p % sizeof bits == 0) __builtin_nontemporal_store(bits, (global VEC(raw) *)p); else
#else
#define STORE_NON_TEMPORAL(raw)
#endif
#undef LOAD_PART
#undef STORE_PART
#undef LANES_OF
#if defined HAS_MASKS && WIDTH == 16
#define LOAD_PART(raw) if (stride == 1) bits = load_first_##raw(p, count); else
#define STORE_PART(raw) if (stride == 1) store_first_##raw(p, count, bits); else
// Else Clang joins the lanes' loads into a gather instruction, which is several times slower on many processors.
#define LANES_OF(p) ((volatile __typeof__(*p) *)p)
#else
#define LOAD_PART(raw)
#define STORE_PART(raw)
#define LANES_OF(p) p
#endif
#define GATHER_LANE(j) LANES_OF(p)[min(0x##j, count - 1) * stride]
#define SCATTER_LANE(j) (0x##j == 0 || 0x##j < count ? p[0x##j * stride] = LANE(bits, j) : 0)

#define ACCESSORS(type, raw, lane)                                                                                 \
    INLINE VEC(lane) VEC(load_##type##_)(global const raw *buffer, int offset, int index, int stride, int count) { \
        global const raw *p = buffer + offset + index;                                                             \
        VEC(raw) bits;                                                                                             \
        if (WIDTH == 1 || stride == 0) bits = (VEC(raw))(*p);                                                      \
        else if (IS_WHOLE(raw)) bits = LOAD_WHOLE(raw);                                                            \
        else LOAD_PART(raw) bits = (VEC(raw))(EACH(GATHER_LANE));                                                  \
        return VEC(decode_##type##_)(bits);                                                                        \
    }                                                                                                              \
    INLINE void VEC(store_##type##_)(global raw *buffer, int offset, int index, int stride, int count,             \
                                     bool non_temporal, VEC(lane) value) {                                         \
        global raw *p = buffer + offset + index;                                                                   \
        VEC(raw) bits = VEC(encode_##type##_)(value);                                                              \
        if (WIDTH > 1 && IS_WHOLE(raw)) { STORE_NON_TEMPORAL(raw) STORE_WHOLE(raw); }                              \
        else STORE_PART(raw) EACH(SCATTER_LANE);                                                                   \
    }
#define INTEGER(type, raw, lane) INTEGER_CODEC(type, raw, lane) ACCESSORS(type, raw, lane)

#ifdef USES_bool
INLINE U VEC(decode_bool_)(VEC(uchar) bits) { return min(VEC(convert_uint)(bits), (U)1); }
INLINE VEC(uchar) VEC(encode_bool_)(U value) { return VEC(convert_uchar)(min(value, (U)1)); }
ACCESSORS(bool, uchar, uint)
#endif
#ifdef USES_u8
INTEGER(u8, uchar, uint)
#endif
#ifdef USES_i8
INTEGER(i8, char, int)
#endif
#ifdef USES_u16
INTEGER(u16, ushort, uint)
#endif
#ifdef USES_i16
INTEGER(i16, short, int)
#endif
#ifdef USES_u32
INTEGER(u32, uint, uint)
#endif
#ifdef USES_i32
INTEGER(i32, int, int)
#endif

#ifdef USES_f32
INLINE F VEC(decode_f32_)(F bits) { return bits; }
INLINE F VEC(encode_f32_)(F value) { return value; }
ACCESSORS(f32, float, float)
#endif

#ifdef USES_f16
#if CONVERTS_HALVES
INLINE F VEC(decode_f16_)(VEC(ushort) bits) { return VEC(convert_float)(VEC(as_half)(bits)); }
INLINE VEC(ushort) VEC(encode_f16_)(F value) { return VEC(as_ushort)(VEC(convert_half)(value)); }
#else
#if WIDTH == 1
INLINE float decode_f16_1(ushort bits) { return decode_half(bits); }
#else
INLINE F VEC(decode_f16_)(VEC(ushort) bits) {
    HALF_BITS(VEC(ushort)) halves = {bits};
    return VEC(vload_half)(0, (const half *)halves.bytes);
}
#endif
INLINE VEC(ushort) VEC(encode_f16_)(F value) {
    HALF_BITS(VEC(ushort)) halves;
    VEC(vstore_half)(value, 0, (half *)halves.bytes);
    return halves.bits;
}
#endif
ACCESSORS(f16, ushort, float)
#endif

#ifdef USES_bf16
INLINE F VEC(decode_bf16_)(VEC(ushort) bits) { return AS_F(VEC(convert_uint)(bits) << 16); }
INLINE VEC(ushort) VEC(encode_bf16_)(F value) {
    U bits = AS_U(value), rounded = bits + 0x7fff + (bits >> 16 & 1);
    return VEC(convert_ushort)((value != value ? bits | 0x400000 : rounded) >> 16);
}
ACCESSORS(bf16, ushort, float)
#endif

#ifdef USES_q8_0
#define Q8_LANE(j) element_q8_0(buffer + offset, index + min(0x##j, count - 1) * stride)
INLINE F VEC(load_q8_0_)(global const ushort *buffer, int offset, int index, int stride, int count) {
    if (stride != 1 || (index & (WIDTH - 1)) != 0) return (F)(EACH(Q8_LANE));
    global const ushort *block = buffer + offset + (index >> 5) * 17;
    return block_scale(block) * VEC(convert_float)(VEC(vload)(0, (global const char *)block + 2 + (index & 31)));
}
#endif

#ifdef USES_q4_0
#define Q4_LANE(j) element_q4_0(buffer + offset, index + min(0x##j, count - 1) * stride)
INLINE F VEC(load_q4_0_)(global const ushort *buffer, int offset, int index, int stride, int count) {
    if (stride != 1 || (index & (WIDTH - 1)) != 0) return (F)(EACH(Q4_LANE));
    global const ushort *block = buffer + offset + (index >> 5) * 9;
    I pairs = VEC(convert_int)(VEC(vload)(0, (global const uchar *)block + 2 + (index & 15)));
    return block_scale(block) * VEC(convert_float)((pairs >> (index >> 2 & 4) & 15) - 8);
}
#endif

// Floats to integers: toward zero, saturating, and NaN is 0. Drivers' own `_sat` forms disagree.
INLINE I VEC(saturate_narrow)(F x, float low, float high) {
    return VEC(convert_int)(x != x ? (F)0 : x < low ? (F)low : x > high ? (F)high : x);
}
INLINE I VEC(saturate_int)(F x) {
    return x >= 0x1p31f ? (I)INT_MAX : VEC(saturate_narrow)(x, -0x1p31f, 0x1.fffffep30f);
}
INLINE U VEC(saturate_uint)(F x) {
    return x >= 0x1p32f ? (U)UINT_MAX : VEC(convert_uint)((x > 0.0f) & (x < 0x1p32f) ? x : (F)0);
}

// a / b, correctly rounded wherever all three are normal numbers. OpenCL's own may be 3 ulp off.
#define divide VEC(divide_)
#if EXACT_DIVISION
INLINE F divide(F a, F b) { return a / b; }
#else
INLINE F divide(F a, F b) {
    U dividend = AS_U(a) & 0x7fffff | 0x800000, divisor = AS_U(b) & 0x7fffff | 0x800000;
    U shift = dividend < divisor ? (U)1 : (U)0, a_field = AS_U(a) >> 23 & 255, b_field = AS_U(b) >> 23 & 255;
    U field = a_field - b_field + 127 - shift;
    dividend <<= shift;
    // An estimate from below of the quotient's 25 bits, whose remainder is small enough to survive wrapping.
    U quotient = VEC(convert_uint)(VEC(convert_float)(dividend) / VEC(convert_float)(divisor) * 0x1p24f) - 16;
    quotient += ((dividend << 24) - quotient * divisor) / divisor;
    // A quotient of two floats never lies half way between two others.
    U size = ((field - 1) << 23) + ((quotient + 1) >> 1), sign_bit = (AS_U(a) ^ AS_U(b)) & 0x80000000u;
    return (a_field - 1 < 254) & (b_field - 1 < 254) & (field - 1 < 254) ? AS_F(size | sign_bit) : a / b;
}
#endif
