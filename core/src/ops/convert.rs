//! Casts and copies, between any two types that the library stores.

use super::{Chosen, Destination, Draft, block_axis, same_type, stretch, swap_with_last};
use crate::command::{OpKind, Operand};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Lane, Result, Shape, ensure, host};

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
            let mut input = engine.input(x)?;
            let shape = Shape::new(engine.layout(dst.unwrap_or(x))?.shape())?;
            stretch(&mut input, &shape)?;
            let mut out = engine.destination(draft, dtype, &shape)?;
            align_blocks(&mut out, &mut input)?;
            write_conversion(draft, &out, &input)
        })
    }
}

/// Drafts a cast or copy between operands of one shape, whose blocks run along the last axis.
pub(super) fn write_conversion(draft: &mut Draft, out: &Operand, input: &Operand) -> Result<()> {
    let (to, from) = (out.layout.dtype, input.layout.dtype);
    if to.lane().is_none() || from.lane().is_none() {
        return draft.begin(OpKind::Convert, &host::CONVERT, out)?.push(*input).map(drop);
    }
    let command = draft.begin(OpKind::Map, &host::MAP, out)?;
    let operand = command.push(*input)?;
    let value = command.epilogue.push(from, Step::Load(operand))?;
    if to != from {
        command.epilogue.push(to, Step::Cast(value))?;
    }
    Ok(())
}

/// Checks a conversion that has a block type on a side, and transposes both so that blocks run last.
pub(super) fn align_blocks(out: &mut Operand, input: &mut Operand) -> Result<()> {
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
    swap_with_last(out, axis)?;
    swap_with_last(input, axis)
}
