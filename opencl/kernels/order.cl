// Keys that sort as a lane's values do, for the searches: NaN is above all, and -0 is 0.

INLINE U key_float(F value) {
    U bits = AS_U(value), size = bits & 0x7fffffffu;
    return size > 0x7f800000u ? (U)UINT_MAX : bits > 0x80000000u ? ~bits : size | 0x80000000u;
}
INLINE U key_int(I value) { return AS_U(value) ^ 0x80000000u; }
INLINE U key_uint(U value) { return value; }

#define KEY CAT(key_, PROLOGUE)
