//! What the table's host columns call, beside `simd::math`.

use crate::capacities::FAST_PATHS;
use crate::simd::Vector;
use crate::simd::integers::Integers;

/// The bits `bit` (0 or 1) where the mask holds, and the other bit elsewhere.
#[inline(always)]
pub fn bit_if<V: Vector>(mask: V::Mask, bit: u32) -> V {
    V::select(mask, V::splat_bits(bit), V::splat_bits(bit ^ 1))
}

/// Whether integers are divided as f64s, which is exact and which vectors can do.
const DIVIDES_AS_FLOATS: bool = FAST_PATHS && cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// `a / b` toward zero, and the remainder. Both are 0 if `b` is.
#[inline]
pub fn divide_unsigned(a: u32, b: u32) -> (u32, u32) {
    /// Adding this rounds to an integer, and leaves that in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    if !DIVIDES_AS_FLOATS {
        return (a.checked_div(b).unwrap_or(0), a.checked_rem(b).unwrap_or(0));
    }
    // The quotient of a + 1/2 is never whole, so a half less rounds to its floor.
    let quotient = ((f64::from(a) + 0.5) / f64::from(b) - 0.5 + ROUNDER).to_bits() as u32;
    if b == 0 { (0, 0) } else { (quotient, a.wrapping_sub(quotient.wrapping_mul(b))) }
}

/// `b` is not 0. Around a Cortex-M's one instruction, the compiler would put a dozen that narrow bytes and test for -1.
#[allow(unsafe_code)]
#[inline(always)]
fn wrapping_quotient(a: i32, b: i32) -> i32 {
    cfg_select! {
        has_dsp => {
            let quotient;
            // SAFETY: it only computes.
            unsafe {
                core::arch::asm!(
                    "sdiv {}, {}, {}",
                    lateout(reg) quotient, in(reg) a, in(reg) b,
                    options(nomem, nostack, preserves_flags),
                );
            }
            quotient
        }
        _ => if b == -1 { a.wrapping_neg() } else { a.checked_div(b).unwrap_or(0) },
    }
}

/// As [`divide_unsigned`]; `i32::MIN / -1` wraps.
#[inline(always)]
pub fn divide_signed(a: i32, b: i32) -> (i32, i32) {
    if !FAST_PATHS {
        if b == 0 {
            return (0, 0);
        }
        let quotient = wrapping_quotient(a, b);
        return (quotient, a.wrapping_sub(quotient.wrapping_mul(b)));
    }
    let (quotient, rest) = divide_unsigned(a.unsigned_abs(), b.unsigned_abs());
    let signed = |size: u32, sign: i32| if sign < 0 { size.wrapping_neg() } else { size } as i32;
    (signed(quotient, a ^ b), signed(rest, a))
}

#[inline(always)]
pub fn floor_div(a: i32, b: i32) -> i32 {
    let (quotient, rest) = divide_signed(a, b);
    if rest != 0 { quotient + ((a ^ b) >> 31) } else { quotient }
}

#[inline(always)]
pub fn floor_mod(a: i32, b: i32) -> i32 {
    let (_, rest) = divide_signed(a, b);
    if (rest != 0) & ((a ^ b) < 0) { rest + b } else { rest }
}

pub fn float_mod(a: f32, b: f32) -> f32 {
    let rest = libm::fmodf(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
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

/// `a * b / 2^(bits + 1)`, for 0 to 61 bits, with halves rounded away from zero. It saturates.
#[inline(always)]
pub fn rounded_product(a: i32, b: i32, bits: u32) -> i32 {
    let product = u64::from(a.unsigned_abs()) * u64::from(b.unsigned_abs());
    let size = ((product.wrapping_shr(bits) + 1) >> 1).min(i32::MAX as u64) as i32;
    if (a < 0) == (b < 0) { size } else { -size }
}

#[inline]
pub fn requantize_once(x: i32, multiplier: i32, shift: i32) -> i32 {
    rounded_product(x, multiplier, (30 - shift.clamp(-31, 30)) as u32)
}

/// `2^-y`, where both have 19 bits after the point. A cubic gives the power of the fraction to 1e-4.
#[inline(always)]
pub fn halved(y: u32) -> u32 {
    let fraction = y >> 4 & 0x7fff;
    let times = |factor: u32| (factor * fraction) >> 15;
    let power = 32768 - times(22658 - times(7571 - times(1298)));
    (((power << 5) >> (y >> 19).min(31)) + 1) >> 1
}

/// `part / whole` in 256ths, rounded, and at most 255.
#[inline(always)]
pub fn share(part: u32, whole: u32) -> u32 {
    divide_unsigned((part << 8).wrapping_add(whole >> 1), whole.max(1)).0.min(255)
}

#[inline(always)]
pub fn philox(mut low: u32, mut high: u32, mut key: u32) -> u32 {
    for _ in 0..10 {
        let product = u64::from(low) * 0xD256_D193;
        (low, high) = ((product >> 32) as u32 ^ key ^ high, product as u32);
        key = key.wrapping_add(0x9E37_79B9);
    }
    low
}

/// A colour space, in units of 2^-16.
#[derive(Clone, Copy)]
pub struct YuvMatrix {
    /// The luma's gain, then red from V, green from U and V, and blue from U.
    pub gains: [i32; 5],
    /// The Y of black.
    pub black: i32,
}

impl YuvMatrix {
    /// It picks with masks, which vectors can do, and not from a table.
    #[inline(always)]
    pub fn of(space: u32) -> Self {
        let (is_709, is_full) = (-(space as i32 & 1), -(space as i32 >> 1 & 1));
        let pick = |[a, b, c, d]: [i32; 4]| {
            let (limited, full) = (a ^ ((a ^ b) & is_709), c ^ ((c ^ d) & is_709));
            limited ^ ((limited ^ full) & is_full)
        };
        let gains = [
            pick([76309, 76309, 65536, 65536]),
            pick([104597, 117489, 91881, 103206]),
            pick([25675, 13975, 22553, 12276]),
            pick([53279, 34925, 46802, 30679]),
            pick([132201, 138438, 116130, 121609]),
        ];
        Self { gains, black: 16 & !is_full }
    }

    /// All that red, green and blue take from other than Y.
    #[inline(always)]
    pub fn chroma(self, u: u8, v: u8) -> [i32; 3] {
        let ([gain, rv, gu, gv, bu], u, v) = (self.gains, i32::from(u) - 128, i32::from(v) - 128);
        let offset = 32768 - gain * self.black;
        [offset + rv * v, offset - gu * u - gv * v, offset + bu * u]
    }

    /// What each takes from Y.
    #[inline(always)]
    pub fn luma(self, y: u8) -> i32 {
        self.gains[0] * i32::from(y)
    }

    /// [`chroma`](Self::chroma), for bytes in i32 lanes.
    #[inline(always)]
    pub(crate) fn chroma_lanes<V: Integers>(self, u: V, v: V) -> [V; 3] {
        let ([_, rv, gu, gv, bu], [red, green, blue]) = (self.gains, self.chroma(0, 0));
        [
            V::splat_i32(red).add_i32(v.mul_i32(V::splat_i32(rv))),
            V::splat_i32(green).sub_i32(u.mul_i32(V::splat_i32(gu))).sub_i32(v.mul_i32(V::splat_i32(gv))),
            V::splat_i32(blue).add_i32(u.mul_i32(V::splat_i32(bu))),
        ]
    }

    /// Red, green and blue as whole floats from 0 to 255, for bytes in i32 lanes.
    #[inline(always)]
    pub(crate) fn rgb<V: Integers>(self, y: V, u: V, v: V) -> [V; 3] {
        self.rgb_with(y, self.chroma_lanes(u, v))
    }

    /// The same from the [`chroma_lanes`](Self::chroma_lanes).
    #[inline(always)]
    pub(crate) fn rgb_with<V: Integers>(self, y: V, [red, green, blue]: [V; 3]) -> [V; 3] {
        let luma = y.mul_i32(V::splat_i32(self.gains[0]));
        [level_of(luma.add_i32(red)), level_of(luma.add_i32(green)), level_of(luma.add_i32(blue))]
    }
}

/// A colour in units of 2^-16, as the float of a byte.
#[inline(always)]
fn level_of<V: Integers>(colour: V) -> V {
    colour.shift_right(V::splat_i32(16)).clamp_i32(V::splat_i32(0), V::splat_i32(255)).int_to_float()
}

#[inline(always)]
pub fn yuv_to_rgb(pixel: u32, channel: u32, space: u32) -> u32 {
    let matrix = YuvMatrix::of(space);
    let [red, green, blue] = matrix.chroma((pixel >> 8) as u8, (pixel >> 16) as u8);
    let other = if channel == 1 { green } else { blue };
    ((matrix.luma(pixel as u8) + if channel == 0 { red } else { other }) >> 16).clamp(0, 255) as u32
}
