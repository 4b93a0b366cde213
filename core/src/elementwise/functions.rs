//! What the table's host columns call, beside `simd::math`.

use crate::simd::Vector;

/// The bits `bit` (0 or 1) where the mask holds, and the other bit elsewhere.
#[inline(always)]
pub fn bit_if<V: Vector>(mask: V::Mask, bit: u32) -> V {
    V::select(mask, V::splat_bits(bit), V::splat_bits(bit ^ 1))
}

pub fn floor_div(a: i32, b: i32) -> i32 {
    if b == 0 {
        return 0;
    }
    a.wrapping_div(b) - i32::from(a.wrapping_rem(b) != 0 && (a ^ b) < 0)
}

pub fn float_mod(a: f32, b: f32) -> f32 {
    let rest = libm::fmodf(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

/// libm's own leaves the arguments below 1 to its caller.
pub fn acosh(x: f32) -> f32 {
    if x >= 1.0 { libm::acoshf(x) } else { f32::NAN }
}

/// The product over 2^31, with halves rounded up. It saturates.
#[inline(always)]
pub fn high_product(a: i32, b: i32) -> i32 {
    let high = ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32;
    // Only the least integer's square gives the least integer.
    if high == i32::MIN { i32::MAX } else { high }
}

/// By 0 to 31 bits, with halves rounded away from zero.
#[inline(always)]
pub fn shift_right_rounding(x: i32, bits: u32) -> i32 {
    let size = (x.unsigned_abs() + (1u32.wrapping_shl(bits) >> 1)).wrapping_shr(bits);
    (if x < 0 { size.wrapping_neg() } else { size }) as i32
}

#[inline(always)]
pub fn requantize(x: i32, multiplier: i32, shift: i32) -> i32 {
    let shift = shift.clamp(-31, 30);
    shift_right_rounding(high_product(x << shift.max(0), multiplier), shift.min(0).unsigned_abs())
}

pub fn requantize_once(x: i32, multiplier: i32, shift: i32) -> i32 {
    let product = u64::from(x.unsigned_abs()) * u64::from(multiplier.unsigned_abs());
    let size = (((product >> (30 - shift.clamp(-31, 30))) + 1) >> 1).min(i32::MAX as u64) as i32;
    if (x < 0) == (multiplier < 0) { size } else { -size }
}

/// `2^-y`, where both have 19 bits after the point. A cubic gives the power of the fraction to 1e-4.
#[inline(always)]
pub fn halved(y: u32) -> u32 {
    let fraction = y >> 4 & 0x7fff;
    let times = |factor: u32| (factor * fraction) >> 15;
    let power = 32768 - times(22658 - times(7571 - times(1298)));
    (((power << 5) >> (y >> 19).min(31)) + 1) >> 1
}

pub fn philox(mut low: u32, mut high: u32, mut key: u32) -> u32 {
    for _ in 0..10 {
        let product = u64::from(low) * 0xD256_D193;
        (low, high) = ((product >> 32) as u32 ^ key ^ high, product as u32);
        key = key.wrapping_add(0x9E37_79B9);
    }
    low
}

/// For each colour space, in units of 2^-16: luma gain, then red from V, green from U and V, and blue from U.
static YUV_MATRICES: [[i32; 5]; 4] = [
    [76309, 104597, 25675, 53279, 132201],
    [76309, 117489, 13975, 34925, 138438],
    [65536, 91881, 22553, 46802, 116130],
    [65536, 103206, 12276, 30679, 121609],
];

pub fn yuv_to_rgb(pixel: u32, channel: u32, matrix: u32) -> u32 {
    let [gain, rv, gu, gv, bu] = YUV_MATRICES[matrix as usize & 3];
    let [y, u, v, _] = pixel.to_le_bytes().map(i32::from);
    let (y, u, v) = (y - if matrix & 2 == 0 { 16 } else { 0 }, u - 128, v - 128);
    let chroma = match channel {
        0 => rv * v,
        1 => -gu * u - gv * v,
        _ => bu * u,
    };
    ((gain * y + chroma + 32768) >> 16).clamp(0, 255) as u32
}
