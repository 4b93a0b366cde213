//! Ops that copy into another shape: pad, concatenate and resize.

use super::convert::{align_blocks, write_conversion};
use super::types::{self, LANES, NUMBERS};
use super::{input_and_result, same_type, size_of_axis, with_size};
use crate::command::{Access, Border, Interpolation, Operand, Skeleton};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::machine::Cause;
use crate::{DType, MAX_RANK, Result, Shape, elementwise as row, ensure, error, host};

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
    /// Adds `before[k]` and `after[k]` elements to each axis. Lists shorter than the rank apply to
    /// the last axes.
    pub fn pad(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        before: &[usize],
        after: &[usize],
        padding: Padding,
    ) -> Result<TensorId> {
        self.op("pad", dst, &mut |engine, draft| {
            let input = engine.input(x)?;
            let (dtype, own) = (LANES.check(input.layout.dtype)?, input.layout.shape());
            let listed = before.len() == after.len() && before.len() <= own.len();
            ensure!(
                listed,
                Shape,
                "x is {} but the padding has {} and {} sizes",
                own,
                before.len(),
                after.len()
            );
            let border = match padding {
                Padding::Constant(value) => Border::Constant(types::constant(value, dtype)?),
                Padding::Edge => Border::Edge,
                Padding::Reflect => Border::Reflect,
            };
            let (mut shape, mut offsets) = (Shape::new(own)?, [0; MAX_RANK]);
            let axes = shape.iter_mut().zip(&mut offsets).skip(own.len() - before.len());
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
            input_and_result(draft.begin(Skeleton::Pad(offsets, border), &host::PAD, &out)?, &input, dtype)
        })
    }

    /// Joins tensors of one type along `axis`, the only one on which their shapes may differ.
    pub fn concatenate(
        &mut self,
        dst: Option<TensorId>,
        parts: &[TensorId],
        axis: isize,
    ) -> Result<TensorId> {
        let (dtype, shape, axis) = self.joined(parts, axis)?;
        let result = match dst {
            Some(dst) => self.check_parts(&self.output_of(dst, dtype, &shape)?, parts, axis).map(|()| dst)?,
            None => self.empty(dtype, &shape)?,
        };
        self.finish_result(dst, result, |engine| {
            let mut start = 0;
            for &part in parts {
                engine.op("concatenate", Some(result), &mut |engine, draft| {
                    let (out, mut input) = (engine.destination(draft, dtype, &shape)?, engine.input(part)?);
                    write_conversion(draft, &slot_for(&out, &mut input, axis, &mut start)?, &input)
                })?;
            }
            Ok(())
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

    /// Finds out whether every part can be copied, by fetching it, so that a refusal of a later one
    /// leaves the destination as it was.
    #[inline(never)]
    fn check_parts(&mut self, out: &Operand, parts: &[TensorId], axis: usize) -> Result<()> {
        let (device, mut start) = (self.device_number(self.current_device())?, 0);
        for &part in parts {
            let mut input = self.input(part)?;
            slot_for(out, &mut input, axis, &mut start)?;
            let apart = out.storage != input.storage || out.layout.is_apart_from(&input.layout);
            ensure!(apart, Overlap, "the destination overlaps an input; use another tensor for the result");
            if self.capture.is_none() && !input.layout.is_empty() {
                self.machine.check_operand(&input)?;
                self.machine.copies(input.storage).acquire(
                    device,
                    &input.layout,
                    Access::Read,
                    Cause::Implied,
                )?;
            }
        }
        Ok(())
    }

    /// Resamples the last two axes of `x` to `[height, width]`, as PyTorch's `interpolate` does
    /// without antialiasing or aligned corners. Integers are rounded to the nearest.
    pub fn resize2d(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        size: [usize; 2],
        interpolation: Interpolation,
    ) -> Result<TensorId> {
        self.op("resize2d", dst, &mut |engine, draft| {
            let input = engine.input(x)?;
            let blends = interpolation != Interpolation::Nearest;
            let dtype = if blends { &NUMBERS } else { &LANES }.check(input.layout.dtype)?;
            let mut shape = Shape::new(input.layout.shape())?;
            let Some(image) = shape.last_chunk_mut::<2>().filter(|image| !image.contains(&0)) else {
                return Err(error!(Shape, "x is {}, not [...,H,W] with pixels in it", input.layout.shape()));
            };
            let largest = image.iter().chain(&size).fold(0, |largest, &side| side.max(largest));
            ensure!(largest < 1 << 24, Limit, "a side of {} is above the limit of 2^24 - 1", largest);
            *image = size;
            let out = engine.destination(draft, dtype, &shape)?;
            let command = draft.begin(Skeleton::Resize(interpolation), &host::RESIZE, &out)?;
            if !blends || dtype.is_float() {
                return input_and_result(command, &input, dtype);
            }
            input_and_result(command, &input, DType::F32)?;
            let whole = command.epilogue.apply(DType::F32, &row::ROUND, &[0])?;
            command.epilogue.push(dtype, Step::Cast(whole)).map(drop)
        })
    }
}

/// The part of `out` that takes `input`, from `start` on `axis`; moves `start` past it.
fn slot_for(out: &Operand, input: &mut Operand, axis: usize, start: &mut isize) -> Result<Operand> {
    let stop = start.saturating_add_unsigned(size_of_axis(&input.layout, axis));
    let mut slot = out.with(out.layout.slice(axis as isize, *start, stop, 1)?);
    *start = stop;
    align_blocks(&mut slot, input)?;
    Ok(slot)
}
