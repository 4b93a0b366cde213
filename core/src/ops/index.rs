//! Gathers and scatters.
//!
//! A negative index counts from the end. One out of range reads as 0 and writes nothing, since a
//! device cannot report it without a wait.

use super::types::{INDICES, LANES};
use super::{Name, block_axis, input_and_result, named, size_of_axis, stretch, swap_with_last, with_size};
use crate::command::{Access, Operand, Skeleton};
use crate::engine::{Arg, Engine, TensorId};
use crate::{DType, Layout, MAX_RANK, Result, Shape, ensure, error, host};

impl Engine<'_> {
    /// NumPy's `take`: the slices of `x` at `indices` along `axis`, which the shape of `indices`
    /// replaces. Rows of a block type come out as f32.
    pub fn gather(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        indices: TensorId,
        axis: isize,
    ) -> Result<TensorId> {
        named(&"gather", || {
            let (mut x, mut indices) = (self.input(x)?, self.indices(indices)?);
            let (first, scalar) = (x.layout.axis(axis)?, indices.layout.rank() == 0);
            let axis = spread(&mut x.layout, &mut indices.layout, first)?;
            let mut shape = Shape::new(indices.layout.shape())?;
            if scalar {
                shape = Shape::new(indices.layout.squeeze(axis as isize)?.shape())?;
            }
            self.produce(dst, gathered_type(&x.layout)?, &shape, &mut |engine, mut out| {
                if scalar {
                    out.layout = out.layout.unsqueeze(axis as isize)?;
                }
                engine.emit_gather(&"gather", [&mut out, &mut x, &mut indices], axis)
            })
        })
    }

    /// NumPy's `take_along_axis`: `indices` has `x`'s rank, and the two broadcast on the other axes.
    pub fn gather_along(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        indices: TensorId,
        axis: isize,
    ) -> Result<TensorId> {
        named(&"gather_along", || self.take_along(&"gather_along", dst, x, indices, axis))
    }

    pub(super) fn take_along(
        &mut self,
        name: Name,
        dst: Option<TensorId>,
        x: TensorId,
        indices: TensorId,
        axis: isize,
    ) -> Result<TensorId> {
        let (mut x, mut indices) = (self.input(x)?, self.indices(indices)?);
        let axis = x.layout.axis(axis)?;
        let shape = shape_along(&x.layout, &indices.layout, axis)?;
        let whole = with_size(&shape, axis, size_of_axis(&x.layout, axis))?;
        stretch(&mut x, &whole)?;
        stretch(&mut indices, &shape)?;
        self.produce(dst, gathered_type(&x.layout)?, &shape, &mut |engine, mut out| {
            engine.emit_gather(name, [&mut out, &mut x, &mut indices], axis)
        })
    }

    fn emit_gather(&mut self, name: Name, mut operands: [&mut Operand; 3], mut axis: usize) -> Result<()> {
        let x = &operands[1].layout;
        if x.dtype.is_block() {
            let blocks = block_axis(x);
            ensure!(blocks != axis, Shape, "indices along that axis would cut a {} block", x.dtype);
            axis = if axis + 1 == x.rank() { blocks } else { axis };
            operands.iter_mut().try_for_each(|operand| swap_with_last(operand, blocks))?;
        }
        let [out, x, indices] = operands;
        self.emit(name, Skeleton::Gather(axis as u8), &host::GATHER, out, |_, command| {
            command.push(*x)?;
            input_and_result(command, indices, out.layout.dtype)
        })
    }

    /// The reverse of [`gather`](Self::gather), in place: stores the slices of `values` at
    /// `indices` along `axis` of `dst`. `values` broadcasts to the shape that a gather would give.
    /// Of repeated indices, any one wins.
    pub fn scatter(
        &mut self,
        dst: TensorId,
        indices: TensorId,
        values: Arg,
        axis: isize,
    ) -> Result<TensorId> {
        named(&"scatter", || {
            let mut indices = self.indices(indices)?;
            let rank = indices.layout.rank();
            ensure!(rank <= 1, Shape, "indices are {}; reshape them to one axis", indices.layout.shape());
            let mut target = *self.layout(dst)?;
            let axis = target.axis(axis)?;
            spread(&mut target, &mut indices.layout, axis)?;
            self.store(&"scatter", dst, &indices, values, axis, rank == 0)
        })
    }

    /// NumPy's `put_along_axis`: `indices` has `dst`'s rank and broadcasts to it on the other axes,
    /// and `values` broadcasts to the indices. Of repeated indices, any one wins.
    pub fn scatter_along(
        &mut self,
        dst: TensorId,
        indices: TensorId,
        values: Arg,
        axis: isize,
    ) -> Result<TensorId> {
        named(&"scatter_along", || {
            let (mut indices, target) = (self.indices(indices)?, self.layout(dst)?);
            let axis = target.axis(axis)?;
            let count = shape_along(target, &indices.layout, axis)?.get(axis).copied().unwrap_or(0);
            stretch(&mut indices, &with_size(target.shape(), axis, count)?)?;
            self.store(&"scatter_along", dst, &indices, values, axis, false)
        })
    }

    /// Scatters at indices of the domain's shape. With `lacks_axis`, the values do not have `axis`.
    fn store(
        &mut self,
        name: Name,
        dst: TensorId,
        indices: &Operand,
        values: Arg,
        axis: usize,
        lacks_axis: bool,
    ) -> Result<TensorId> {
        let target = self.layout(dst)?;
        let (dtype, shape) = (LANES.check(target.dtype)?, Shape::new(target.shape())?);
        let mut value_shape = Shape::new(indices.layout.shape())?;
        if lacks_axis {
            value_shape = Shape::new(indices.layout.squeeze(axis as isize)?.shape())?;
        }
        self.produce(Some(dst), dtype, &shape, &mut |engine, mut out| {
            out.access = Access::ReadWrite;
            engine.emit(name, Skeleton::Scatter(axis as u8), &host::SCATTER, &out, |engine, command| {
                command.domain = Shape::new(indices.layout.shape())?;
                command.push(*indices)?;
                let step = engine.step(command, values, dtype, &value_shape)?;
                if let (Some(values), true) = (command.operands.get_mut(2), lacks_axis) {
                    values.layout = values.layout.unsqueeze(axis as isize)?;
                }
                command.prologue.push(dtype, step).map(drop)
            })
        })
    }

    fn indices(&self, indices: TensorId) -> Result<Operand> {
        INDICES.check(self.layout(indices)?.dtype)?;
        self.input(indices)
    }
}

fn gathered_type(x: &Layout) -> Result<DType> {
    if x.dtype.is_block() { Ok(DType::F32) } else { LANES.check(x.dtype) }
}

/// Gives `x` and `indices` the axes of a `take` along `axis`. Returns the axis that the indices
/// then select on: the last of their own, which a single index is given.
#[inline(never)]
fn spread(x: &mut Layout, indices: &mut Layout, axis: usize) -> Result<usize> {
    if indices.rank() == 0 {
        indices.push(1, 0);
    }
    let rank = x.rank() + indices.rank() - 1;
    ensure!(rank <= MAX_RANK, Shape, "rank {} is above the limit of 6", rank);
    let (mut source, mut picks) = (x.sub_axes(0..axis), indices.sub_axes(0..0));
    source.axes().for_each(|(size, _)| picks.push(size, 0));
    indices.axes().for_each(|(size, stride)| picks.push(size, stride));
    indices.axes().take(indices.rank() - 1).for_each(|(size, _)| source.push(size, 0));
    x.axes().skip(axis).for_each(|(size, stride)| source.push(size, stride));
    x.axes().skip(axis + 1).for_each(|(size, _)| picks.push(size, 0));
    let selected = axis + indices.rank() - 1;
    (*x, *indices) = (source, picks);
    check_count(indices).map(|()| selected)
}

/// Checks that the elements of a layout that was stretched can still be counted.
fn check_count(layout: &Layout) -> Result<()> {
    Layout::contiguous(DType::U8, layout.shape()).map(drop)
}

/// The shape of `indices`, broadcast with `x` on every axis but `axis`.
fn shape_along(x: &Layout, indices: &Layout, axis: usize) -> Result<Shape> {
    let others = with_size(x.shape(), axis, 1)?;
    let shape = Shape::broadcast(&others, indices.shape()).ok().filter(|_| x.rank() == indices.rank());
    shape.ok_or_else(|| {
        error!(
            Shape,
            "the tensor is {} but the indices are {}; they may differ only on axis {}",
            x.shape(),
            indices.shape(),
            axis
        )
    })
}
