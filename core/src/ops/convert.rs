//! Casts and copies, between any two types that the library stores.

use super::{Name, block_axis, named, same_type, stretch, swap_with_last};
use crate::command::{Operand, Skeleton};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Lane, Result, Shape, ensure, host};

impl Engine<'_> {
    /// Converts `x` to `dtype`; it broadcasts to a given `dst`. Floats round to nearest even. To an
    /// integer type, values are truncated toward zero and saturate, and NaN is 0. To bool, all but
    /// zero is true. A cast from f32, f16 or bf16 to a block type quantizes, and the reverse
    /// dequantizes.
    pub fn cast(&mut self, dst: Option<TensorId>, x: TensorId, dtype: DType) -> Result<TensorId> {
        named(&"cast", || self.convert(&"cast", dst, x, dtype))
    }

    /// Copies `x`, on the current device, to a new contiguous tensor or broadcast into `dst`.
    pub fn copy(&mut self, dst: Option<TensorId>, x: TensorId) -> Result<TensorId> {
        named(&"copy", || {
            let dtype = self.layout(x)?.dtype;
            same_type(self.layout(dst.unwrap_or(x))?.dtype, dtype)?;
            self.convert(&"copy", dst, x, dtype)
        })
    }

    fn convert(&mut self, name: Name, dst: Option<TensorId>, x: TensorId, dtype: DType) -> Result<TensorId> {
        let mut input = self.input(x)?;
        let shape = Shape::new(self.layout(dst.unwrap_or(x))?.shape())?;
        stretch(&mut input, &shape)?;
        self.produce(dst, dtype, &shape, &mut |engine, mut out| {
            align_blocks(&mut out, &mut input)?;
            engine.emit_conversion(name, &out, &input)
        })
    }

    /// Submits a cast or copy between operands of one shape, whose blocks run along the last axis.
    pub(super) fn emit_conversion(&mut self, name: Name, out: &Operand, input: &Operand) -> Result<()> {
        let (to, from) = (out.layout.dtype, input.layout.dtype);
        let in_lanes = to.lane().is_some() && from.lane().is_some();
        let (skeleton, kernel) =
            if in_lanes { (Skeleton::Map, &host::MAP) } else { (Skeleton::Convert, &host::CONVERT) };
        self.emit(name, skeleton, kernel, out, |_, command| {
            let operand = command.push(*input)?;
            if in_lanes {
                let value = command.epilogue.push(from, Step::Load(operand))?;
                if to != from {
                    command.epilogue.push(to, Step::Cast(value))?;
                }
            }
            Ok(())
        })
    }
}

/// Checks a conversion that has a block type on a side, and turns both so that blocks run last.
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
