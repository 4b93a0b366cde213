//! Ops that copy into another shape: reshape, pad and concatenate.

use super::convert::write_conversion;
use super::types::{self, LANES};
use super::{Destination, input_and_result, same_type, size_of_axis, with_size};
use crate::command::{Border, OpKind};
use crate::engine::{Arg, Engine, TensorId};
use crate::{DType, Layout, MAX_RANK, Result, Shape, ensure, error, host};

/// What [`Engine::pad`] puts around a tensor.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Padding {
    /// A scalar.
    Constant(Arg),
    /// The nearest element.
    Edge,
    /// The mirror image, without repeating the edge; less padding than the axis is long.
    Reflect,
}

impl Engine<'_> {
    /// Whether [`reshape`](Self::reshape) can give a view of these sizes. It fails only if no copy could have them either.
    pub fn can_reshape(&self, x: TensorId, sizes: &[isize]) -> Result<bool> {
        let layout = self.layout(x)?;
        Layout::contiguous(DType::U8, layout.shape())?.reshape_inferring(sizes)?;
        Ok(layout.reshape_inferring(sizes).and_then(|view| view.check_blocks()).is_ok())
    }

    /// NumPy's `reshape`: a view of `x` where strides can express it, and else of a copy.
    pub fn reshape_or_copy(&mut self, x: TensorId, sizes: &[isize]) -> Result<TensorId> {
        if self.can_reshape(x, sizes)? {
            return self.reshape(x, sizes);
        }
        let packed = self.copy(None, x)?;
        self.releasing(packed, |engine| engine.reshape(packed, sizes))
    }

    /// Adds `before[k]` and `after[k]` elements to each axis. Lists shorter than the rank apply to the last
    /// axes. Types: bools, integers and floats.
    pub fn pad(
        &mut self,
        dst: Destination,
        x: TensorId,
        before: &[usize],
        after: &[usize],
        padding: Padding,
    ) -> Result<TensorId> {
        self.op("pad", dst, &mut |engine, draft| {
            let input = engine.input(x)?;
            let (dtype, input_shape) = (LANES.check(input.layout.dtype)?, input.layout.shape());
            let listed = before.len() == after.len() && before.len() <= input_shape.len();
            ensure!(
                listed,
                Shape,
                "x is {} but the padding has {} and {} sizes",
                input_shape,
                before.len(),
                after.len()
            );
            let border = match padding {
                Padding::Constant(value) => Border::Constant(types::constant(value, dtype)?),
                Padding::Edge => Border::Edge,
                Padding::Reflect => Border::Reflect,
            };
            let (mut shape, mut offsets) = (Shape::new(input_shape)?, [0; MAX_RANK]);
            let axes = shape.iter_mut().zip(&mut offsets).skip(input_shape.len() - before.len());
            for ((size, offset), (&before, &after)) in axes.zip(before.iter().zip(after)) {
                let most = before.max(after);
                let enough = match border {
                    Border::Constant(_) => true,
                    Border::Edge => *size > 0,
                    Border::Reflect => *size > most,
                };
                ensure!(
                    enough || most == 0,
                    Shape,
                    "an axis of size {} is too short to be padded by {}",
                    *size,
                    most
                );
                (*size, *offset) = (size.saturating_add(before).saturating_add(after), before);
            }
            let out = engine.destination(draft, dtype, &shape)?;
            input_and_result(draft.begin(OpKind::Pad(offsets, border), &host::PAD, &out)?, &input, dtype)
        })
    }

    /// Joins tensors of one type along `axis`, the only one on which their shapes may differ. Types: any.
    pub fn concatenate(&mut self, dst: Destination, parts: &[TensorId], axis: isize) -> Result<TensorId> {
        let (dtype, shape, axis) = self.joined(parts, axis)?;
        let mut start = 0;
        self.op_in_parts("concatenate", dst, parts.len(), &mut |engine, draft, part| {
            let command = engine.begin_map(draft, dtype, &shape)?;
            engine.push_input(command, parts[part])?;
            let [out, input] = &mut command.operands[..] else { return Ok(()) };
            let first = if part == 0 { 0 } else { start };
            start = first + size_of_axis(&input.layout, axis) as isize;
            out.layout = out.layout.slice(axis as isize, first, start, 1)?;
            write_conversion(command)
        })
    }

    /// The type and shape of the parts when joined, and the axis.
    #[inline(never)]
    fn joined(&self, parts: &[TensorId], axis: isize) -> Result<(DType, Shape, usize)> {
        let first = self.layout(*parts.first().ok_or_else(|| error!(Argument, "there are no tensors"))?)?;
        let (axis, mut total) = (first.axis(axis)?, 0usize);
        for &part in parts {
            let part = self.layout(part)?;
            same_type(first.dtype, part.dtype)?;
            let fits = with_size(first.shape(), axis, 0)? == with_size(part.shape(), axis, 0)?;
            ensure!(fits, Shape, "{} and {} may differ only on axis {}", first.shape(), part.shape(), axis);
            total = total.saturating_add(size_of_axis(part, axis));
        }
        Ok((first.dtype, with_size(first.shape(), axis, total)?, axis))
    }
}
