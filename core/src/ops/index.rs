//! Gathers and scatters.
//!
//! A negative index counts from the end. One out of range reads as 0 and writes nothing, since a
//! device cannot report it without a wait.

use super::types::{INDICES, LANES, NUMBERS};
use super::{Destination, Draft, Indices, block_axis, input_and_result, size_of_axis, stretch, with_size};
use crate::command::{Access, Combine, OpKind, Operand};
use crate::engine::{Arg, Engine, TensorId};
use crate::layout::check_rank;
use crate::{DType, Layout, Result, Shape, ensure, error, host};

impl Engine<'_> {
    /// NumPy's `take`: the slices of `x` at `indices` along `axis`, which the shape of `indices` replaces.
    ///
    /// Indices are integers of up to 32 bits. A negative one counts from the end, and one out of range reads
    /// as 0. Rows of a block type come out as f32. Types: bools, integers, floats and blocks.
    pub fn gather(
        &mut self,
        dst: Destination,
        x: TensorId,
        indices: Indices,
        axis: isize,
    ) -> Result<TensorId> {
        self.op("gather", dst, &mut |engine, draft| {
            let (mut x, mut indices) = (engine.input(x)?, engine.indices(indices)?);
            let (first, single) = (x.layout.axis(axis)?, indices.layout.rank() == 0);
            let axis = spread(&mut x.layout, &mut indices.layout, first)?;
            let shape = shape_of_values(&indices.layout, axis, single)?;
            let mut out = engine.destination(draft, gathered_type(&x.layout)?, &shape)?;
            if single {
                out.layout = out.layout.unsqueeze(axis as isize)?;
            }
            write_gather(draft, [&mut out, &mut x, &mut indices], axis)
        })
    }

    /// NumPy's `take_along_axis`: `indices` has the rank of `x`, and the two broadcast on the other axes.
    /// Indices are as in [`gather`](Self::gather). Types: bools, integers and floats.
    pub fn gather_along(
        &mut self,
        dst: Destination,
        x: TensorId,
        indices: Indices,
        axis: isize,
    ) -> Result<TensorId> {
        self.op("gather_along", dst, &mut |engine, draft| {
            let (mut x, mut indices) = (engine.input(x)?, engine.indices(indices)?);
            let axis = x.layout.axis(axis)?;
            let shape = shape_along(&x.layout, &indices.layout, axis)?;
            let whole = with_size(&shape, axis, size_of_axis(&x.layout, axis))?;
            stretch(&mut x, &whole)?;
            stretch(&mut indices, &shape)?;
            let mut out = engine.destination(draft, gathered_type(&x.layout)?, &shape)?;
            write_gather(draft, [&mut out, &mut x, &mut indices], axis)
        })
    }

    /// The reverse of [`gather`](Self::gather), in place: stores the slices of `values` at `indices` along
    /// `axis` of `dst`.
    ///
    /// `indices` has at most one axis, and `values` broadcasts to the shape that a gather would give. An
    /// index out of range stores nothing. Where indices repeat, each element gets any one of its values, so a
    /// slice may mix several. The rest of `dst` stays, so it must have been written. Types: bools, integers
    /// and floats.
    pub fn scatter(&mut self, dst: TensorId, indices: Indices, values: Arg, axis: isize) -> Result<TensorId> {
        self.op("scatter", Some(dst), &mut |engine, draft| {
            let (mut indices, mut target) = (engine.indices(indices)?, *engine.layout(dst)?);
            let (axis, rank) = (target.axis(axis)?, indices.layout.rank());
            ensure!(rank <= 1, Shape, "indices are {}; reshape them to one axis", indices.layout.shape());
            spread(&mut target, &mut indices.layout, axis)?;
            engine.write_scatter(draft, dst, &indices, values, axis, rank == 0)
        })
    }

    /// NumPy's `put_along_axis`, in place.
    ///
    /// `indices` has the rank of `dst` and broadcasts to it on the other axes, and `values` broadcasts to the
    /// indices. The rest is as in [`scatter`](Self::scatter): unlike in NumPy, the last of repeated indices
    /// need not win. Types: bools, integers and floats.
    pub fn scatter_along(
        &mut self,
        dst: TensorId,
        indices: Indices,
        values: Arg,
        axis: isize,
    ) -> Result<TensorId> {
        self.op("scatter_along", Some(dst), &mut |engine, draft| {
            engine.write_scatter_along(draft, dst, indices, values, axis)
        })
    }

    /// [`scatter_along`](Self::scatter_along), but each value is combined with what is in its place, and every
    /// one of repeated indices counts.
    ///
    /// An element takes its values in their order along `axis`, on every device. Floats are combined in f32
    /// and rounded once. The work along `axis` is serial, and needs 8 bytes of scratch memory for each
    /// element of `dst`. Types: integers and floats.
    pub fn scatter_reduce(
        &mut self,
        dst: TensorId,
        indices: Indices,
        values: Arg,
        axis: isize,
        combine: Combine,
    ) -> Result<TensorId> {
        self.op("scatter_reduce", Some(dst), &mut |engine, draft| {
            NUMBERS.check(engine.layout(dst)?.dtype)?;
            engine.write_scatter_along(draft, dst, indices, values, axis)?;
            if let OpKind::Scatter(_, combining) = &mut draft.command.kind {
                (*combining, draft.command.host) = (Some(combine), &host::SCATTER_REDUCE);
            }
            Ok(())
        })
    }

    fn write_scatter_along(
        &self,
        draft: &mut Draft,
        dst: TensorId,
        indices: TensorId,
        values: Arg,
        axis: isize,
    ) -> Result<()> {
        let (mut indices, target) = (self.indices(indices)?, self.layout(dst)?);
        let axis = target.axis(axis)?;
        let count = shape_along(target, &indices.layout, axis)?.get(axis).copied().unwrap_or(0);
        stretch(&mut indices, &with_size(target.shape(), axis, count)?)?;
        check_count(&indices.layout)?;
        self.write_scatter(draft, dst, &indices, values, axis, false)
    }

    /// Drafts a scatter at indices of the domain's shape. Those of a `single` index have an axis that
    /// the values lack.
    fn write_scatter(
        &self,
        draft: &mut Draft,
        dst: TensorId,
        indices: &Operand,
        values: Arg,
        axis: usize,
        single: bool,
    ) -> Result<()> {
        let out = Operand { access: Access::ReadWrite, ..self.output(dst)? };
        let dtype = LANES.check(out.layout.dtype)?;
        let command = draft.begin(OpKind::Scatter(axis as u8, None), &host::SCATTER, &out)?;
        command.domain = indices.layout.owned_shape();
        command.push(*indices)?;
        let step = self.step(command, values, dtype, &shape_of_values(&indices.layout, axis, single)?)?;
        if let (Some(values), true) = (command.operands.get_mut(2), single) {
            values.layout = values.layout.unsqueeze(axis as isize)?;
        }
        command.prologue.push(dtype, step).map(drop)
    }

    fn indices(&self, indices: TensorId) -> Result<Operand> {
        INDICES.check(self.layout(indices)?.dtype)?;
        self.input(indices)
    }
}

fn write_gather(draft: &mut Draft, mut operands: [&mut Operand; 3], mut axis: usize) -> Result<()> {
    let x = &operands[1].layout;
    if x.dtype.is_block() {
        let blocks = block_axis(x);
        ensure!(blocks != axis, Shape, "indices along that axis would cut a {} block", x.dtype);
        axis = if axis + 1 == x.rank() { blocks } else { axis };
        operands.iter_mut().for_each(|operand| operand.layout.swap_with_last(blocks));
    }
    let [out, x, indices] = operands;
    let command = draft.begin(OpKind::Gather(axis as u8), &host::GATHER, out)?;
    command.push(*x)?;
    input_and_result(command, indices, out.layout.dtype)
}

/// The shape of what spread indices select: theirs, less the axis that a `single` index was given.
#[inline(never)]
fn shape_of_values(indices: &Layout, axis: usize, single: bool) -> Result<Shape> {
    if single { Shape::new(indices.squeeze(axis as isize)?.shape()) } else { Shape::new(indices.shape()) }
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
    check_rank(x.rank() + indices.rank() - 1)?;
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
