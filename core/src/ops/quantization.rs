//! What the ops on 8-bit levels share: their parameters, and the epilogue that makes levels of i32 sums.

use super::types::check_fits;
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
    if shift < -31 || !factor.is_finite() {
        return [0, 0];
    }
    [if factor < 0.0 { -size } else { size }, shift]
}

impl Levels {
    pub(super) fn step(&self) -> Result<f32> {
        ensure!(self.scale >= 0.0 && self.scale.is_finite(), Argument, "a scale is negative or not finite");
        Ok(if self.scale == 0.0 { 1.0 } else { self.scale })
    }

    /// The zero point, which `dtype` must hold.
    pub(super) fn zero(&self, dtype: DType) -> Result<i32> {
        check_fits(self.zero_point.into(), dtype).map(|()| self.zero_point)
    }
}

/// Appends an i32 constant to the epilogue.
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
        let whole = if dtype == DType::U8 { [0, 255] } else { [-128, 127] };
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
