// The functions that the table of elementwise ops names, at the current WIDTH.

#define floor_div VEC(floor_div_)
INLINE I floor_div(I a, I b) {
    // Dividing by 0, or the least integer by -1, traps on some devices.
    I divisor = (b == 0) | (b == -1) ? (I)1 : b, quotient = a / divisor;
    quotient -= (quotient * divisor != a) & ((a ^ b) < 0) ? (I)1 : (I)0;
    return b == 0 ? (I)0 : b == -1 ? AS_I(-AS_U(a)) : quotient;
}

#define truncated_mod VEC(truncated_mod_)
INLINE I truncated_mod(I a, I b) {
    // A division of the magnitudes cannot trap.
    U rest = (a < 0 ? -AS_U(a) : AS_U(a)) % max(b < 0 ? -AS_U(b) : AS_U(b), (U)1);
    return AS_I(a < 0 ? -rest : rest);
}

#define float_mod VEC(float_mod_)
INLINE F float_mod(F a, F b) {
    F rest = fmod(a, b);
    return (rest != 0.0f) & ((rest < 0.0f) != (b < 0.0f)) ? rest + b : copysign(rest, b);
}

#define requantize VEC(requantize_)
INLINE I requantize(I x, I multiplier, I shift) {
    U left = AS_U(clamp(shift, (I)0, (I)30)), right = AS_U(-clamp(shift, (I)(-31), (I)0));
    U scaled = AS_U(x) << left, low = scaled * AS_U(multiplier);
    // (product + 2^30) >> 31, from the product's two words. Only the least integer's square overflows it.
    I upper = mul_hi(AS_I(scaled), multiplier);
    I high = upper == 0x40000000 ? (I)INT_MAX : AS_I((AS_U(upper) << 1) + (((low >> 30) + 1) >> 1));
    U size = ((high < 0 ? -AS_U(high) : AS_U(high)) + ((U)1 << right >> 1)) >> right;
    return AS_I(high < 0 ? -size : size);
}

#define requantize_once VEC(requantize_once_)
INLINE I requantize_once(I x, I multiplier, I shift) {
    U a = x < 0 ? -AS_U(x) : AS_U(x), b = multiplier < 0 ? -AS_U(multiplier) : AS_U(multiplier);
    U high = mul_hi(a, b), bits = AS_U(30 - clamp(shift, (I)(-31), (I)30)), within = bits & 31;
    // The product's two words, shifted until one bit is left to round by.
    U low = (high >> within) != 0 ? (U)UINT_MAX : a * b >> within | high << 1 << (31 - within);
    U twice = bits >= 32 ? high >> within : low;
    U size = min((twice >> 1) + (twice & 1), (U)INT_MAX);
    return AS_I((x ^ multiplier) < 0 ? -size : size);
}

#define halved VEC(halved_)
INLINE U halved(U y) {
    U fraction = y >> 4 & 0x7fff;
    U power = 32768 - (fraction * (22658 - (fraction * (7571 - (fraction * 1298 >> 15)) >> 15)) >> 15);
    return ((power << 5 >> min(y >> 19, (U)31)) + 1) >> 1;
}

#define philox VEC(philox_)
INLINE U philox(U low, U high, U key) {
    UNROLL for (int step = 0; step < 10; step++, key += 0x9E3779B9u) {
        U mixed = mul_hi(low, (U)0xD256D193u) ^ key ^ high;
        high = low * 0xD256D193u;
        low = mixed;
    }
    return low;
}

// A coefficient in units of 2^-16, for BT.601 and BT.709 in the limited range, then in the full one.
#define BY_MATRIX(limited601, limited709, full601, full709)                \
    ((matrix & 2) == 0 ? (matrix & 1) == 0 ? (I)limited601 : (I)limited709 \
                       : (matrix & 1) == 0 ? (I)full601 : (I)full709)
#define yuv_to_rgb VEC(yuv_to_rgb_)
INLINE U yuv_to_rgb(U pixel, U channel, U matrix) {
    I y = AS_I(pixel & 255) - BY_MATRIX(16, 16, 0, 0);
    I u = AS_I(pixel >> 8 & 255) - 128, v = AS_I(pixel >> 16 & 255) - 128;
    I red = v * BY_MATRIX(104597, 117489, 91881, 103206);
    I green = -u * BY_MATRIX(25675, 13975, 22553, 12276) - v * BY_MATRIX(53279, 34925, 46802, 30679);
    I blue = u * BY_MATRIX(132201, 138438, 116130, 121609);
    I chroma = channel == 0 ? red : channel == 1 ? green : blue;
    return AS_U(clamp((y * BY_MATRIX(76309, 76309, 65536, 65536) + chroma + 32768) >> 16, (I)0, (I)255));
}
