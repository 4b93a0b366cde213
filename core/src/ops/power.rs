//! Powers with a scalar exponent, as multiplications or a square root.

use super::float;
use crate::capacities::FAST_PATHS;
use crate::command::Command;
use crate::elementwise::{ABS, DIV, EQUAL, MUL, POW, RSQRT, SQRT, WHERE};
use crate::engine::Engine;
use crate::expr::{Node, Step};
use crate::{DType, Result};

/// Each factor adds a rounding error. With this many, the sum is still within what `pow` may err by.
const MOST_FACTORS: f32 = 8.0;

impl Engine<'_> {
    /// Gives a map that is one `pow` quicker steps, if its exponent has some and the device takes them.
    #[inline(always)]
    pub(super) fn simplify_power(&self, command: &mut Command) -> Result<()> {
        if FAST_PATHS
            && let [base, power @ Node { step: Step::Constant(bits), .. }, last] = command.epilogue[..]
            && matches!(last.step, Step::Apply(op, _) if *op == POW)
        {
            command.epilogue.assign(&[base]);
            if !write_power(command, f32::from_bits(bits))?
                || !self.storages.devices.supports(self.current, command)
            {
                command.epilogue.assign(&[base, power, last]);
            }
        }
        Ok(())
    }
}

/// Appends the steps that raise node 0 to `exponent`, and says whether there are any. Only the last rounds to the
/// node's type.
fn write_power(command: &mut Command, exponent: f32) -> Result<bool> {
    let (dtype, size) = (command.epilogue[0].dtype, exponent.abs());
    let value = match size {
        0.5 => write_root(command, exponent < 0.0)?,
        1.0..=MOST_FACTORS if size == f32::from(size as u8) => {
            write_product(command, exponent < 0.0, size as u8)?
        }
        _ => return Ok(false),
    };
    if command.epilogue[usize::from(value)].dtype != dtype {
        command.epilogue.push(dtype, Step::Cast(value))?;
    }
    Ok(true)
}

/// Unlike a square root, a power of -0 has no sign, and that of minus infinity is that of infinity.
fn write_root(command: &mut Command, inverts: bool) -> Result<u8> {
    let root = command.epilogue.apply(DType::F32, if inverts { &RSQRT } else { &SQRT }, &[0])?;
    let root = command.epilogue.apply(DType::F32, &ABS, &[root])?;
    let lowest = float(command, f32::NEG_INFINITY)?;
    let is_lowest = command.epilogue.apply(DType::Bool, &EQUAL, &[0, lowest])?;
    let limit = float(command, if inverts { 0.0 } else { f32::INFINITY })?;
    command.epilogue.apply(DType::F32, &WHERE, &[is_lowest, limit, root])
}

/// By squaring. The reciprocal comes first, so that no step overflows unless the result does.
fn write_product(command: &mut Command, inverts: bool, factors: u8) -> Result<u8> {
    let mut base = 0;
    if inverts {
        let one = float(command, 1.0)?;
        base = command.epilogue.apply(DType::F32, &DIV, &[one, 0])?;
    }
    let mut value = base;
    for bit in (0..factors.ilog2()).rev() {
        value = command.epilogue.apply(DType::F32, &MUL, &[value, value])?;
        if factors >> bit & 1 == 1 {
            value = command.epilogue.apply(DType::F32, &MUL, &[value, base])?;
        }
    }
    Ok(value)
}
