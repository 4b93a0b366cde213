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

pub fn requantize(x: i32, multiplier: i32, shift: i32) -> i32 {
    let shift = shift.clamp(-31, 30);
    let product = i64::from(x << shift.max(0)) * i64::from(multiplier);
    let high = ((product + (1 << 30)) >> 31).min(i32::MAX.into()) as i32;
    let right = shift.min(0).unsigned_abs();
    let size = (high.unsigned_abs() + (1 << right >> 1)) >> right;
    (if high < 0 { size.wrapping_neg() } else { size }) as i32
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
