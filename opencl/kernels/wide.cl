// Casts to and from the 64-bit types, in 32-bit words, since a device may lack long and double.
// A uint2 is the low word and then the high one. Each side has BITS in all, and FRACTION of them
// after the point if it is a float.

// The value (-1)^negative * digits * 2^exponent, unless it is infinite or NaN.
typedef struct {
    uint2 digits;
    int exponent;
    bool negative, infinite, nan;
} Number;

INLINE uint2 shift_left(uint2 v, int n) {
    if (n >= 32) return (uint2)(0, n >= 64 ? 0 : v.x << (n - 32));
    return n == 0 ? v : (uint2)(v.x << n, v.y << n | v.x >> (32 - n));
}
INLINE uint2 shift_right(uint2 v, int n) {
    if (n >= 32) return (uint2)(n >= 64 ? 0 : v.y >> (n - 32), 0);
    return n == 0 ? v : (uint2)(v.x >> n | v.y << (32 - n), v.y >> n);
}
INLINE uint2 word(uint low) { return (uint2)(low, 0); }
INLINE uint2 add(uint2 a, uint2 b) { return (uint2)(a.x + b.x, a.y + b.y + (a.x + b.x < a.x)); }
INLINE uint2 negate(uint2 v) { return add(~v, word(1)); }
INLINE uint2 ones(int n) { return ~shift_left((uint2)(~0u), n); }
INLINE bool is_zero(uint2 v) { return (v.x | v.y) == 0; }
INLINE int bit_length(uint2 v) { return v.y != 0 ? 64 - clz(v.y) : 32 - clz(v.x); }

#define TOP_EXPONENT(bits, fraction) ((1 << (bits - 1 - fraction)) - 1)

INLINE Number decode(uint2 bits) {
    Number n;
    n.digits = bits, n.exponent = 0, n.infinite = n.nan = false;
    n.negative = X_SIGNED && shift_right(bits, X_BITS - 1).x != 0;
#if X_FRACTION
    int top = TOP_EXPONENT(X_BITS, X_FRACTION), field = shift_right(bits, X_FRACTION).x & top;
    n.digits = bits & ones(X_FRACTION);
    n.nan = field == top && !is_zero(n.digits);
    n.infinite = field == top && !n.nan;
    n.digits |= shift_left(word(field != 0), X_FRACTION);
    n.exponent = max(field, 1) - top / 2 - X_FRACTION;
#else
    if (n.negative) n.digits = negate(bits) & ones(X_BITS);
    if (X_IS_BOOL) n.digits = word(!is_zero(bits));
#endif
    return n;
}

#if DST_FRACTION
// Rounds to nearest even.
INLINE uint2 encode(Number n) {
    int top = TOP_EXPONENT(DST_BITS, DST_FRACTION);
    int field = max(bit_length(n.digits) - 1 + n.exponent + top / 2, 1);
    int dropped = field - top / 2 - DST_FRACTION - n.exponent;
    uint2 bits = dropped > 0 ? shift_right(n.digits, dropped) : shift_left(n.digits, -dropped);
    if (dropped > 0 && (shift_right(n.digits, dropped - 1).x & 1) != 0)
        bits = add(bits, word((bits.x & 1) != 0 || !is_zero(n.digits & ones(dropped - 1))));
    // The leading digit, and any carry out of the rounding, count toward the exponent.
    bits = is_zero(n.digits) ? word(0) : add(bits, shift_left(word(field - 1), DST_FRACTION));
    if (n.infinite || n.nan || field >= top) bits = shift_left(word(2 * top + n.nan), DST_FRACTION - 1);
    return bits | shift_left(word(n.negative), DST_BITS - 1);
}
#else
// Truncates and saturates.
INLINE uint2 encode(Number n) {
    if (DST_IS_BOOL) return word(!is_zero(n.digits));
    if (n.nan || is_zero(n.digits) || (n.negative && !DST_SIGNED)) return word(0);
    int room = DST_BITS - DST_SIGNED;
    if (n.infinite || bit_length(n.digits) + n.exponent > room) return n.negative ? ~ones(room) : ones(room);
    uint2 size = n.exponent < 0 ? shift_right(n.digits, -n.exponent) : shift_left(n.digits, n.exponent);
    return n.negative ? negate(size) : size;
}
#endif

#define BITS_8 uchar
#define BITS_16 ushort
#define BITS_32 uint
#define BITS_64 uint2

SMALL_KERNEL(convert) {
    if (ITEM >= ELEMENTS) return;
    At at = unravel(args, ITEM, 0);
    CAT(BITS_, X_BITS) from = ((global const CAT(BITS_, X_BITS) *)x_data)[x_index(at)];
#if X_BITS == 64
    uint2 bits = from;
#else
    uint2 bits = word(from);
#endif
    if (x_code != dst_code) bits = encode(decode(bits));
#if DST_BITS == 64
    dst_data[dst_index(at)] = bits;
#else
    ((global CAT(BITS_, DST_BITS) *)dst_data)[dst_index(at)] = bits.x;
#endif
}
