// Stands for accumulate.cl where the factors are words of four bytes, which an 8-bit dot product multiplies.
//
//   KHRONOS_DOT, ARM_DOT, NVIDIA_DOT  whose instruction that is; one is defined
//   A_SIGNED, B_SIGNED                whether each input's bytes are signed
//
// Zero points are taken from the finished sums: see ZERO_POINT_TERMS.

#if defined KHRONOS_DOT
INLINE uint add_dot(uint sum, uint a, uint b) {
    if (A_SIGNED) return sum + (B_SIGNED ? dot_4x8packed_ss_int(a, b) : dot_4x8packed_su_int(a, b));
    return sum + (B_SIGNED ? (uint)dot_4x8packed_us_int(a, b) : dot_4x8packed_uu_uint(a, b));
}
#elif defined ARM_DOT
// The extension has no mixed signs.
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#ifdef cl_arm_integer_dot_product_accumulate_int8
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
INLINE uint add_dot(uint sum, uint a, uint b) {
    return A_SIGNED ? (uint)arm_dot_acc(as_char4(a), as_char4(b), (int)sum) : arm_dot_acc(as_uchar4(a), as_uchar4(b), sum);
}
#else
INLINE uint add_dot(uint sum, uint a, uint b) {
    return sum + (A_SIGNED ? (uint)arm_dot(as_char4(a), as_char4(b)) : arm_dot(as_uchar4(a), as_uchar4(b)));
}
#endif
#else
// NVIDIA has no extension for it, but takes PTX.
#define DP4A(types) __asm__("dp4a." types " %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b))
INLINE uint add_dot(uint sum, uint a, uint b) {
    if (A_SIGNED && B_SIGNED) DP4A("s32.s32");
    else if (A_SIGNED) DP4A("s32.u32");
    else if (B_SIGNED) DP4A("u32.s32");
    else DP4A("u32.u32");
    return sum;
}
#endif

INLINE uint4 add_dots(uint4 sum, uint4 a, uint4 b) {
    return (uint4)(add_dot(sum.x, a.x, b.x), add_dot(sum.y, a.y, b.y), add_dot(sum.z, a.z, b.z), add_dot(sum.w, a.w, b.w));
}

#define FACTOR(view, width, value) (value)
#define ACC uint
#define ACCUMULATE(sum, a, b) sum = add_dots(sum, a, b)
#define CARRY_SUMS(total, rest)

// sum((a - a_zero) * (b - b_zero)) = sum(a * b) - a_zero * sum(b - b_zero) - b_zero * sum(a). The view `column_sums`
// has the second sum unless a_zero is 0, and `row_sums` the third unless b_zero is 0.
#define ZERO_POINT_TERMS(at)                                                                                         \
    ((a_zero == 0 ? (uint4)0 : (uint)a_zero * *(global const uint4 *)(column_sums_data + column_sums_index(at))) + \
     (b_zero == 0 ? 0u : (uint)b_zero * row_sums_data[row_sums_index(at)]))
