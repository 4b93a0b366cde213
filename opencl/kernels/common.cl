// What every program starts with. The generator adds, from the lowering's description:
//
//   RECORDED, EXACT       whether the program is a recording's, and whether it is for one shape alone
//   NAME                  each named value: a constant, or a field of `args`
//   PARAMS, ARGS          to declare a kernel's or a helper's arguments, and to pass them on
//   x_s0 ... x_s5         the strides of the view `x`, in elements, for each slot
//   x_index(at)           the distance of a coordinate from element [0, 0, ...]
//   x_data                the address of that element, as raw_<type>
//   x_aligned             1 if that address, and every stride but that of adjacent elements, is known
//                         to keep vectors aligned
//   x_code                its type's number, to compare with TYPE_<type> in #if
//   prologue<width>(ARGS, at, count)          the prologue's value, in the lane PROLOGUE
//   epilogue<width>(ARGS, at, count, result)  the epilogue's value for a result in the lane RESULT
//   finish<width>(ARGS, at, count, result)    the same, stored in the view `dst`
//   PREFETCH_PROLOGUE(at), PREFETCH_EPILOGUE(at)  PREFETCH for each view that they load
//   NON_TEMPORAL          whether results are stored past the cache; 0 unless the lowering says so
//   STARTS_ANYWHERE       whether a GPU's vectors may start at other than multiples of their width; likewise
//   SPECIALISED_ARGS      ARGS for an entry point's specialised variant, if the program has one
//
// Vectors run along slot 0. `count` is how many elements are left there, at least 1: lanes past it
// are never stored, and load the last element again. WIDTH is the greatest width in use.

// PoCL 5 miscompiles a barrier in a loop that may not run at all, so such loops are do-whiles.
// Oclgrind misreads min, max and clamp of a vector and a scalar, so kernels give them only vectors.

// Fusing must change no result, so nothing is contracted unless it says MAD.
#pragma OPENCL FP_CONTRACT OFF
#if HAS_FMA
#define MAD(a, b, c) fma(a, b, c)
#else
#define MAD(a, b, c) mad(a, b, c)
#endif

// Hints go only to compilers built on Clang, which pass over those that they do not know. Vivante's has
// refused valid uses of `inline`, and wants `kernel` before an attribute.
#if defined __clang__ || defined __NV_CL_C_VERSION
// For a GPU, Mesa inlines every function itself. Where Clang has done so first, each struct stays in
// scratch memory. So does an array with an initialiser, and one that vload or vstore reaches. llvmpipe
// makes real calls, and can crash in one that reduces or takes an image.
#if MESA && !LLVMPIPE
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define KEEP_ROLLED _Pragma("unroll 1")
#else
#define INLINE static
#define UNROLL
#define UNROLL_BY_4
#define KEEP_ROLLED
#endif

// Mesa 22 aborts on a hint before a `do`.
#if MESA
#define DO_ROLLED do
#else
#define DO_ROLLED KEEP_ROLLED do
#endif

// Unrolling a loop of unknown length adds much to a build, and little to its speed.
#if EXACT
#define UNROLL_IF_EXACT UNROLL
#define ROLLED_UNLESS_EXACT
#else
#define UNROLL_IF_EXACT KEEP_ROLLED
#define ROLLED_UNLESS_EXACT KEEP_ROLLED
#endif

// A loop over a private array. Mesa ignores UNROLL if the body is large, and then keeps the array in scratch memory,
// unless the loop is as long as the array and its index as wide as an address.
#define FOR_ARRAY(i, length) UNROLL for (ptrdiff_t i = 0; i < (length); i++)
#define PASTE(a, b) a##b
#define CAT(a, b) PASTE(a, b)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// KERNEL(name) { ... } defines an entry point, and so does SMALL_KERNEL, for a work-item that makes
// one vector or less. A large launch is cut into pieces, so GROUP, ITEM and LOCAL_ID stand for
// get_group_id, get_global_id and get_local_id.
#if VECTOR_CPU
// PoCL compiles three copies of an entry point, but one of a function that it calls. And it waits
// for the first launch to do so: one whose first group is -1 does nothing else.
#define ENTRY_POINT(name, inlining)                           \
    static __attribute__((inlining)) void name##_item(PARAMS); \
    kernel void name(PARAMS) {                                \
        if (args.first_group == -1) return;                   \
        Args placed = args;                                   \
        placed.first_group += get_group_id(0);                \
        placed.local_id = get_local_id(0);                    \
        placed.local_size = get_local_size(0);                \
        name##_item(BUFFERS placed);                          \
    }                                                         \
    static __attribute__((inlining)) void name##_item(PARAMS)
#define KERNEL(name) ENTRY_POINT(name, noinline)
#define SMALL_KERNEL(name) ENTRY_POINT(name, always_inline)
#define GROUP ((uint)args.first_group)
#define LOCAL_ID ((uint)args.local_id)
#define ITEM (GROUP * args.local_size + LOCAL_ID)
#else
#define KERNEL(name) kernel void name(PARAMS)
#define SMALL_KERNEL KERNEL
#define GROUP ((uint)get_group_id(0) + args.first_group)
#define LOCAL_ID ((uint)get_local_id(0))
#define ITEM (GROUP * (uint)get_local_size(0) + LOCAL_ID)
#endif

// A coordinate for each slot. GPUs' compilers leave a struct in memory, where a vector stays in registers.
#if VECTOR_CPU
typedef struct {
    int c0, c1, c2, c3, c4, c5;
} At;
#else
typedef int8 At;
#define c0 s0
#define c1 s1
#define c2 s2
#define c3 s3
#define c4 s4
#define c5 s5
#endif

// These coordinates, and 0 in the other slots.
INLINE At make_at(int first, int second, int third, int fourth) {
    At at;
    at.c0 = first, at.c1 = second, at.c2 = third, at.c3 = fourth, at.c4 = 0, at.c5 = 0;
    return at;
}

// Types and functions of the current width; a width of 1 is the scalar.
#define VEC(name) CAT(name, WIDTH)
#define F VEC(float)
#define I VEC(int)
#define U VEC(uint)
#define AS_F VEC(as_float)
#define AS_I VEC(as_int)
#define AS_U VEC(as_uint)
#define float1 float
#define int1 int
#define uint1 uint
#define short1 short
#define ushort1 ushort
#define char1 char
#define uchar1 uchar
#define as_float1(x) as_float(x)
#define as_int1(x) as_int(x)
#define as_uint1(x) as_uint(x)
#define convert_float1(x) ((float)(x))
#define convert_int1(x) ((int)(x))
#define convert_uint1(x) ((uint)(x))
#define convert_short1(x) ((short)(x))
#define convert_ushort1(x) ((ushort)(x))
#define convert_char1(x) ((char)(x))
#define convert_uchar1(x) ((uchar)(x))
#define vload1(i, p) (p)[i]
#define vstore1(x, i, p) ((p)[i] = (x))
#define vload_half1 vload_half
#define vstore_half1 vstore_half
// PoCL renames built-in functions with macros, which VEC expands before it adds the width.
#define _cl_convert_float1 convert_float1
#define _cl_convert_int1 convert_int1
#define _cl_convert_uint1 convert_uint1
#define _cl_convert_short1 convert_short1
#define _cl_convert_ushort1 convert_ushort1
#define _cl_convert_char1 convert_char1
#define _cl_convert_uchar1 convert_uchar1
#define _cl_vload1 vload1
#define _cl_vstore1 vstore1
#define _cl_vload_half1 vload_half1
#define _cl_vstore_half1 vstore_half1

// EACH(m) is m(0), m(1), ... for every lane, in hexadecimal digits; LANE(v, j) takes such a digit.
#define EACH(m) VEC(EACH)(m)
#define EACH1(m) m(0)
#define EACH2(m) m(0), m(1)
#define EACH4(m) EACH2(m), m(2), m(3)
#define EACH8(m) EACH4(m), m(4), m(5), m(6), m(7)
#define EACH16(m) EACH8(m), m(8), m(9), m(a), m(b), m(c), m(d), m(e), m(f)
#define LANE(v, j) VEC(LANE)(v, j)
#define LANE1(v, j) (v)
#define LANE2(v, j) (v).s##j
#define LANE4 LANE2
#define LANE8 LANE2
#define LANE16 LANE2
#define DIGIT(j) 0x##j
#define IOTA ((I)(EACH(DIGIT)))

// FOLD(op, v) combines the lanes of a vector with a macro that takes any width.
#define FOLD(op, v) VEC(FOLD)(op, v)
#define FOLD1(op, v) (v)
#define FOLD2(op, v) op((v).lo, (v).hi)
#define FOLD4(op, v) FOLD2(op, op((v).lo, (v).hi))
#define FOLD8(op, v) FOLD4(op, op((v).lo, (v).hi))
#define FOLD16(op, v) FOLD8(op, op((v).lo, (v).hi))
#define PLUS(a, b) ((a) + (b))

// A long sum of floats is a `total` and a `rest`. Terms are added to the rest, and after PLAIN_TERMS
// of them CARRY moves all of it to the total but the rounding error, as in Kahan's summation.
#define PLAIN_TERMS 64
#define CARRY(type, total, rest)                                 \
    do {                                                         \
        type carried = (total) + (rest);                         \
        (rest) += (total) - carried;                             \
        (total) = carried;                                       \
        (rest) = fabs(rest) < (type)INFINITY ? (rest) : (type)0; \
    } while (0)

// Each element type: its number, how memory holds it, and its lane.
#define TYPE_f16 10
#define TYPE_bf16 11
#define TYPE_f32 12
#define TYPE_q8_0 14
#define TYPE_q4_0 15
typedef uchar raw_bool, raw_u8;
typedef char raw_i8;
typedef ushort raw_u16, raw_f16, raw_bf16, raw_q8_0, raw_q4_0;
typedef short raw_i16;
typedef uint raw_u32;
typedef int raw_i32;
typedef float raw_f32;
typedef uint2 raw_u64, raw_i64, raw_f64;
#define RAW_OF(x) CAT(raw_, x##_type)
#define LANE_OF(x) CAT(lane_, x##_type)
#define lane_bool uint
#define lane_u8 uint
#define lane_u16 uint
#define lane_u32 uint
#define lane_i8 int
#define lane_i16 int
#define lane_i32 int
#define lane_f16 float
#define lane_bf16 float
#define lane_f32 float
#define lane_q8_0 float
#define lane_q4_0 float
#define LOWEST_float (-INFINITY)
#define LOWEST_int INT_MIN
#define LOWEST_uint 0u
#define HIGHEST_float INFINITY
#define HIGHEST_int INT_MAX
#define HIGHEST_uint UINT_MAX

// The name of one of vector.cl's functions, such as load_f32_4. The second macro sees its arguments expanded.
#define ACCESSOR(verb, type, width) PASTE_ACCESSOR(verb, type, width)
#define PASTE_ACCESSOR(verb, type, width) verb##type##_##width

// `width` elements of a view in its lane, `stride` apart from element `index` on. Block types load too.
#define LOAD(x, width, index, stride, count) \
    ACCESSOR(load_, x##_type, width)(x##_buffer, x##_offset, index, stride, count)
#define STORE(x, width, index, stride, count, value) \
    ACCESSOR(store_, x##_type, width)(x##_buffer, x##_offset, index, stride, count, NON_TEMPORAL, value)
// Adjacent elements from an aligned address; not for block types.
#define LOAD_FROM(x, width, address) ACCESSOR(load_, x##_type, width)(address, 0, 0, 1, width)

// Loads and stores without a check of the address if the vector is `known` to be aligned. Mesa cannot
// work that out, and would compile every access twice. A CPU makes no such check.
#define IS_KNOWN(x, known) (!VECTOR_CPU && x##_aligned && x##_code < TYPE_q8_0 && (known))
// Nor does it add an offset to a buffer just once, and a sum of 32 bits costs less than one of 64.
#define ADDRESS_OF(x, index) (MESA ? x##_buffer + (uint)(x##_offset + (index)) : x##_data + (index))
#define PLACE_OF(x, is_known, index) \
    (is_known ? ADDRESS_OF(x, index) : x##_buffer), (is_known ? 0 : x##_offset), (is_known ? 0 : (index))
#define LOAD_ALIGNED_IF(x, known, width, index, stride, count) \
    ACCESSOR(load_, x##_type, width)(PLACE_OF(x, IS_KNOWN(x, known), index), stride, count)
#define LOAD_AT(x, width, at, count) LOAD_ALIGNED_IF(x, !STARTS_ANYWHERE, width, x##_index(at), x##_s0, count)
#define STORE_AT(x, width, at, count, value)                                                            \
    ACCESSOR(store_, x##_type, width)(PLACE_OF(x, IS_KNOWN(x, !STARTS_ANYWHERE), x##_index(at)), x##_s0, \
                                      count, NON_TEMPORAL, value)

// Starts bytes on their way to a CPU's cache. They may lie outside every buffer.
#if VECTOR_CPU && defined __clang__ && (defined __x86_64__ || defined __aarch64__ || defined __arm__)
#define PREFETCH_AFTER(p, units) __builtin_prefetch((const void *)((size_t)(p) + (ptrdiff_t)(units) * sizeof *(p)))
#else
#define PREFETCH_AFTER(p, units)
#endif
#define PREFETCH(x, index) PREFETCH_AFTER(x##_data, index)

// An ordinary store first reads its cache line from memory. A non-temporal one does not.
#if VECTOR_CPU && defined __clang__ && defined __x86_64__
#define HAS_NON_TEMPORAL 1
#else
#define HAS_NON_TEMPORAL 0
#endif
#define PREFETCH_DST(index) do { if (!(HAS_NON_TEMPORAL && NON_TEMPORAL)) PREFETCH(dst, index); } while (0)

// No variable may be a half, and a ushort may not be read as one. So the bits of halves pass through
// a union with bytes, which may alias any type.
#define HALF_BITS(type) union { type bits; uchar bytes[sizeof(type)]; }

// Mesa would keep that union in scratch memory, and its conversions of halves are the same instructions.
#if MESA && defined cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define CONVERTS_HALVES 1
#define as_half1(x) as_half(x)
#define as_ushort1(x) as_ushort(x)
#define convert_half1(x) convert_half(x)
#else
#define CONVERTS_HALVES 0
#endif

// PoCL converts halves in hardware only in vectors of four or more.
INLINE float4 decode_halves(ushort4 bits) {
    HALF_BITS(ushort4) halves = {bits};
    return vload_half4(0, (const half *)halves.bytes);
}
INLINE float decode_half(ushort bits) {
#if CONVERTS_HALVES
    return convert_float(as_half(bits));
#else
    HALF_BITS(ushort) halves = {bits};
    return VECTOR_CPU ? decode_halves((ushort4)bits).x : vload_half(0, (const half *)halves.bytes);
#endif
}

#if defined USES_q8_0 || defined USES_q4_0
// A block is an f16 scale and then its quants: 17 or 9 pairs of bytes.
INLINE float block_scale(global const ushort *block) { return decode_half(*block); }

INLINE float element_q8_0(global const ushort *blocks, int index) {
    global const ushort *block = blocks + (index >> 5) * 17;
    return block_scale(block) * ((global const char *)block)[2 + (index & 31)];
}

INLINE float element_q4_0(global const ushort *blocks, int index) {
    global const ushort *block = blocks + (index >> 5) * 9;
    int pair = ((global const uchar *)block)[2 + (index & 15)];
    return block_scale(block) * ((pair >> (index >> 2 & 4) & 15) - 8);
}
#endif
