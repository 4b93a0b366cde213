//! What the ops on 8-bit levels share: their parameters, and the epilogue that makes levels of i32 sums.

use crate::command::Command;
use crate::elementwise::{ADD, CLAMP, REQUANTIZE, REQUANTIZE_ONCE};
use crate::expr::Step;
use crate::{DType, Result, ensure};

/// What the integers of a tensor stand for: `q` is `(q - zero_point) * scale`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Levels {
    /// The step from one level to the next; 0 stands for 1.
    pub scale: f32,
    /// The level that stands for 0.
    pub zero_point: i32,
}

/// The levels of an op's tensors. Start from `default()` and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Quantization {
    /// Those of the first input.
    pub input: Levels,
    /// Those of the weights, or of the second input.
    pub second: Levels,
    /// Those of an 8-bit result.
    pub output: Levels,
    /// The least and the greatest level of an 8-bit result, as for a fused ReLU; `[0, 0]` allows all.
    pub clamp: [i32; 2],
    /// Whether a product in fixed point is rounded once, with halves away from zero, and not as in `requantize`.
    pub round_once: bool,
}

/// A factor as `requantize` takes it: a multiplier from 2^30 up to 2^31, and a shift. What is not finite, or
/// nearer to 0 than 2^-32, becomes 0.
pub fn fixed_point(factor: f64) -> [i32; 2] {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let bits = factor.abs().to_bits();
    let significand = bits & ((1 << FRACTION_BITS) - 1) | 1 << FRACTION_BITS;
    let rounded = ((significand >> (FRACTION_BITS - 31)) + 1) >> 1;
    let carry = rounded >> 31;
    let (size, shift) = ((rounded >> carry) as i32, (bits >> FRACTION_BITS) as i32 - 1022 + carry as i32);
    if shift < -31 || bits >= f64::INFINITY.to_bits() {
        return [0, 0];
    }
    [if factor.is_sign_negative() { -size } else { size }, shift]
}

/// [`fixed_point`] of `a * b / c` as f64 computes it, for positive numbers. It takes integers alone, since
/// f64 in software would cost firmware 2 KB.
pub(super) fn fixed_quotient(a: f32, b: f32, c: f32) -> [i32; 2] {
    let (Some(a), Some(b), Some(c)) = (split(a), split(b), split(c)) else { return [0, 0] };
    // Long division, a byte at a time, of the product followed by 32 zeros. The quotient has from 55 to 57 bits.
    let (product, divisor) = (u64::from(a.0) * u64::from(b.0), c.0.max(1));
    let (mut rest, mut digits, mut quotient) = ((product >> 16) as u32, (product as u32) << 16, 0u64);
    for _ in 0..7 {
        quotient = quotient << 8 | u64::from(rest / divisor);
        (rest, digits) = ((rest % divisor) << 8 | digits >> 24, digits << 8);
    }
    // Of its first 54 bits, an f64 rounds the last off, and the multiplier 22 more.
    let spare_bits = 10 - ((quotient >> 32) as u32).leading_zeros();
    let rounded = (((quotient >> spare_bits) + 1 + (1 << 22)) >> 23) as u32;
    let carry = rounded >> 31;
    let shift = a.1 + b.1 - c.1 + 22 + (spare_bits + carry) as i32;
    if shift < -31 { [0, 0] } else { [(rounded >> carry) as i32, shift] }
}

/// An integer of exactly 24 bits, and the power of two that makes it `value`; `None` for 0 and infinity.
fn split(value: f32) -> Option<(u32, i32)> {
    let (exponent, fraction) = ((value.to_bits() >> 23) as i32, value.to_bits() & 0x7f_ffff);
    match exponent {
        1..255 => Some((fraction | 1 << 23, exponent - 150)),
        0 if fraction > 0 => {
            Some((fraction << (fraction.leading_zeros() - 8), -141 - fraction.leading_zeros() as i32))
        }
        _ => None,
    }
}

impl Levels {
    /// It looks at the bits, since comparing floats takes firmware far more flash.
    pub(super) fn step(&self) -> Result<f32> {
        let bits = self.scale.to_bits();
        if bits << 1 == 0 {
            return Ok(1.0);
        }
        ensure!(bits < f32::INFINITY.to_bits(), Argument, "a scale is negative or not finite");
        Ok(self.scale)
    }

    /// The zero point, which `dtype`, i8 or u8, must hold.
    pub(super) fn zero(&self, dtype: DType) -> Result<i32> {
        let ([least, greatest], zero) = (range_of(dtype), self.zero_point);
        ensure!((least..=greatest).contains(&zero), Argument, "{} does not fit in {}", zero as isize, dtype);
        Ok(zero)
    }
}

/// The least and the greatest level of i8 or u8.
#[inline(always)]
fn range_of(dtype: DType) -> [i32; 2] {
    if dtype == DType::U8 { [0, 255] } else { [-128, 127] }
}

/// Appends an i32 constant to the epilogue.
#[inline(always)]
pub(super) fn integer(command: &mut Command, value: i32) -> Result<u8> {
    command.epilogue.push(DType::I32, Step::Constant(value as u32))
}

impl Quantization {
    /// Ends the epilogue with the levels of `sums` times a constant in fixed point.
    pub(super) fn rescale(
        &self,
        command: &mut Command,
        sums: u8,
        [multiplier, shift]: [i32; 2],
    ) -> Result<()> {
        let factor = [integer(command, multiplier)?, integer(command, shift)?];
        self.rescale_by(command, sums, factor)
    }

    /// Likewise with the nodes of a multiplier and a shift.
    pub(super) fn rescale_by(
        &self,
        command: &mut Command,
        sums: u8,
        [multiplier, shift]: [u8; 2],
    ) -> Result<()> {
        let op = if self.round_once { &REQUANTIZE_ONCE } else { &REQUANTIZE };
        let steps = command.epilogue.apply(DType::I32, op, &[sums, multiplier, shift])?;
        self.store(command, steps)
    }

    /// Ends the epilogue with the levels that lie `steps` from the zero point. Clamping first, it cannot overflow.
    pub(super) fn store(&self, command: &mut Command, steps: u8) -> Result<()> {
        let dtype = command.operands.first().map_or(DType::I8, |destination| destination.layout.dtype);
        let whole = range_of(dtype);
        let ([low, high], zero) =
            (if self.clamp == [0, 0] { whole } else { self.clamp }, self.output.zero(dtype)?);
        ensure!(
            whole[0] <= low && low <= high && high <= whole[1],
            Argument,
            "the clamp's bounds are not two levels of {} in order",
            dtype
        );
        let bounded = [steps, integer(command, low - zero)?, integer(command, high - zero)?];
        let terms = [command.epilogue.apply(DType::I32, &CLAMP, &bounded)?, integer(command, zero)?];
        command.epilogue.apply(dtype, &ADD, &terms).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_is_that_of_f64() {
        let mut random = fastrand::Rng::with_seed(1);
        let check = |a: f32, b: f32, c: f32| {
            let expected = fixed_point(f64::from(a) * f64::from(b) / f64::from(c));
            assert_eq!(fixed_quotient(a, b, c), expected, "{a:e} * {b:e} / {c:e}");
        };
        let edges = [
            f32::from_bits(1),
            1e-40,
            f32::MIN_POSITIVE,
            0.5,
            1f32.next_down(),
            1.0,
            1f32.next_up(),
            3.0,
            f32::MAX,
        ];
        for (a, b) in edges.iter().flat_map(|&a| edges.map(|b| (a, b))) {
            edges.iter().for_each(|&c| check(a, b, c));
            check(0.0, a, b);
            check(f32::INFINITY, a, b);
        }
        for _ in 0..200_000 {
            let [a, b, c] = [(); 3].map(|()| f32::from_bits(random.u32(0x3800_0000..0x4200_0000)));
            check(a, b, c);
        }
    }
}
