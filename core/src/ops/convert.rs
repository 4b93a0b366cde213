//! Casts and copies, between any two types that the library stores.

use super::{Chosen, Destination, block_axis, same_type, stretch};
use crate::command::{Command, OpKind, Operand};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Lane, Result, ensure, host};

impl Engine<'_> {
    /// Converts `x` to `dtype`. `x` broadcasts to a given `dst`.
    ///
    /// Floats round to nearest even. To an integer type, values are truncated toward zero and saturate, and
    /// NaN is 0. To bool, all but zero is true. A cast from f32, f16 or bf16 to a block type quantizes the
    /// last axis, which must hold whole blocks; the reverse dequantizes. Types: any.
    pub fn cast(&mut self, dst: Destination, x: TensorId, dtype: DType) -> Result<Chosen> {
        self.convert(crate::short_text!("cast"), dst, x, dtype)
    }

    /// Copies `x` on the current device. A new result is contiguous, and `x` broadcasts to a given `dst`.
    /// Types: any.
    pub fn copy(&mut self, dst: Destination, x: TensorId) -> Result<TensorId> {
        let dtype = self.layout(x)?.dtype;
        same_type(self.layout(dst.unwrap_or(x))?.dtype, dtype)?;
        self.convert(crate::short_text!("copy"), dst, x, dtype)
    }

    fn convert(
        &mut self,
        name: &'static str,
        dst: Destination,
        x: TensorId,
        dtype: DType,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let mut inputs = engine.elementwise(draft, &host::MAP, &[Arg::Tensor(x)])?;
            if let [out, input] = &mut inputs.draft.command.operands[..]
                && out.has_storage()
            {
                stretch(input, out.layout.shape())?;
            }
            inputs.give(engine, dtype)?;
            write_conversion(&mut draft.command)
        })
    }
}

/// Makes a cast or copy of a command that has only its two operands, of one shape.
pub(super) fn write_conversion(command: &mut Command) -> Result<()> {
    let [out, input] = &mut command.operands[..] else { return Ok(()) };
    let (to, from) = (out.layout.dtype, input.layout.dtype);
    if to.lane().is_none() || from.lane().is_none() {
        (command.kind, command.host) = (OpKind::Convert, &host::CONVERT);
        return align_blocks(out, input);
    }
    let value = command.epilogue.push(from, Step::Load(1))?;
    if to != from {
        command.epilogue.push(to, Step::Cast(value))?;
    }
    Ok(())
}

/// Checks a conversion that has a block type on a side, and transposes both so that blocks run last.
fn align_blocks(out: &mut Operand, input: &mut Operand) -> Result<()> {
    let (to, from) = (out.layout.dtype, input.layout.dtype);
    let (blocks, other) =
        if from.is_block() { (&input.layout, &out.layout) } else { (&out.layout, &input.layout) };
    if !blocks.dtype.is_block() {
        return Ok(());
    }
    let direct = to == from || other.dtype.lane() == Some(Lane::Float);
    ensure!(direct, DType, "{} does not convert to {} directly; go through f32", from, to);
    let axis = block_axis(blocks);
    let agree = to != from || block_axis(other) == axis;
    ensure!(agree, Shape, "the {} blocks of the two tensors run along different axes", to);
    out.layout.swap_with_last(axis);
    input.layout.swap_with_last(axis);
    Ok(())
}
