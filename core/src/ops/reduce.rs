//! Reductions over any axes.

use super::types::{FLOATS, LANES, Types, total_type};
use super::{Axes, Destination, Positions, Totals, consume, float};
use crate::command::{Command, OpKind, Reduction};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::host::{self, HostKernel};
use crate::{DType, Layout, Result, Shape, elementwise, ensure};

/// What tells one reduction from another.
struct Recipe {
    reduction: Reduction,
    host: &'static HostKernel,
    types: &'static Types,
    /// Writes the epilogue, given the destination's type and the divisor of a mean.
    finish: fn(&mut Command, DType, usize) -> Result<u8>,
}

impl Recipe {
    /// A reduction of any type with a lane, whose result is stored as it is.
    const fn plain(reduction: Reduction, host: &'static HostKernel) -> Self {
        Self { reduction, host, types: &LANES, finish: as_it_is }
    }

    /// A reduction of floats, whose result is divided by their count.
    const fn averaged(reduction: Reduction, host: &'static HostKernel) -> Self {
        Self { reduction, host, types: &FLOATS, finish: divided }
    }
}

impl Engine<'_> {
    /// The sum over `axes`; 0 of no values. Floats add up in f32. Bools and integers give u32 or i32, which
    /// wraps. Types: bools, integers and floats.
    pub fn sum(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<Totals> {
        self.reduce("sum", &const { Recipe::plain(Reduction::Sum, &host::SUM) }, dst, x, axes, 0)
    }

    /// The product over `axes`; 1 of no values. Its type is as in [`sum`](Self::sum). Types: bools, integers
    /// and floats.
    pub fn product(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<Totals> {
        self.reduce("product", &const { Recipe::plain(Reduction::Product, &host::PRODUCT) }, dst, x, axes, 0)
    }

    /// The mean over `axes`; NaN of no values. Types: floats.
    pub fn mean(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<TensorId> {
        self.reduce(
            crate::short_text!("mean"),
            &const { Recipe::averaged(Reduction::Sum, &host::SUM) },
            dst,
            x,
            axes,
            0,
        )
    }

    /// The squared deviations from the mean over `axes`, divided by their count less `correction` (NumPy's
    /// `ddof`). Types: floats.
    pub fn variance(
        &mut self,
        dst: Destination,
        x: TensorId,
        axes: Axes<'_>,
        correction: u32,
    ) -> Result<TensorId> {
        self.reduce(
            crate::short_text!("variance"),
            &const { Recipe::averaged(Reduction::SquaredDeviations, &host::SQUARED_DEVIATIONS) },
            dst,
            x,
            axes,
            correction,
        )
    }

    /// The least value over `axes`, or NaN if there is one. An empty axis is an error. Types: bools, integers
    /// and floats.
    pub fn min(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<TensorId> {
        self.reduce("min", &const { Recipe::plain(Reduction::Min, &host::MIN) }, dst, x, axes, 0)
    }

    /// The greatest value over `axes`, or NaN if there is one. An empty axis is an error. Types: bools,
    /// integers and floats.
    pub fn max(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<TensorId> {
        self.reduce("max", &const { Recipe::plain(Reduction::Max, &host::MAX) }, dst, x, axes, 0)
    }

    /// The i32 index of the first NaN, else of the first least value, counted in row-major order among
    /// `axes`. Types: bools, integers and floats.
    pub fn argmin(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<Positions> {
        self.reduce("argmin", &const { Recipe::plain(Reduction::ArgMin, &host::ARG_MIN) }, dst, x, axes, 0)
    }

    /// The i32 index of the first NaN, else of the first greatest value, counted in row-major order among
    /// `axes`. Types: bools, integers and floats.
    pub fn argmax(&mut self, dst: Destination, x: TensorId, axes: Axes<'_>) -> Result<Positions> {
        self.reduce("argmax", &const { Recipe::plain(Reduction::ArgMax, &host::ARG_MAX) }, dst, x, axes, 0)
    }

    fn reduce(
        &mut self,
        name: &'static str,
        recipe: &Recipe,
        dst: Destination,
        x: TensorId,
        axes: Axes<'_>,
        correction: u32,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let mut input = engine.input(x)?;
            let reduced = axis_mask(&input.layout, axes.list)?;
            let (shape, count) = split(&mut input.layout, reduced, axes.keepdims)?;
            let dtype = result_type(recipe.reduction, recipe.types.check(input.layout.dtype)?, count)?;
            let mut out = engine.destination(draft, dtype, &shape)?;
            if axes.keepdims {
                out.layout = only(&out.layout, !reduced);
            }
            let command = draft.begin(OpKind::Reduce(recipe.reduction), recipe.host, &out)?;
            consume(command, &input)?;
            (recipe.finish)(command, dtype, count.saturating_sub(correction as usize)).map(drop)
        })
    }
}

/// One bit for each axis that `axes` names.
pub(super) fn axis_mask(layout: &Layout, axes: &[isize]) -> Result<u32> {
    let mut mask = if axes.is_empty() { u32::MAX } else { 0 };
    for &axis in axes {
        let bit = 1 << layout.axis(axis)?;
        ensure!(mask & bit == 0, Argument, "axis {} is named twice", axis);
        mask |= bit;
    }
    Ok(mask)
}

/// The layout of the axes whose bit is set.
pub(super) fn only(layout: &Layout, mask: u32) -> Layout {
    let mut kept = Layout::scalar(layout.dtype, layout.offset_bytes);
    for axis in 0..layout.rank() {
        if mask >> axis & 1 == 1 {
            let (size, stride) = layout.size_and_stride(axis);
            kept.push(size, stride);
        }
    }
    kept
}

/// Moves the reduced axes last. Returns the result's shape, and how many values make each element.
#[inline(never)]
pub(super) fn split(layout: &mut Layout, reduced: u32, keepdims: bool) -> Result<(Shape, usize)> {
    let (mut outer, inner) = (only(layout, !reduced), only(layout, reduced));
    let mut shape = Shape::new(if keepdims { layout.shape() } else { outer.shape() })?;
    for (axis, size) in shape.iter_mut().enumerate() {
        if keepdims && reduced >> axis & 1 == 1 {
            *size = 1;
        }
    }
    inner.axes().for_each(|(size, stride)| outer.push(size, stride));
    *layout = outer;
    Ok((shape, inner.len()))
}

fn result_type(reduction: Reduction, dtype: DType, count: usize) -> Result<DType> {
    if let Reduction::Sum | Reduction::Product | Reduction::SquaredDeviations = reduction {
        return Ok(total_type(dtype));
    }
    ensure!(count > 0, Shape, "there are no values to choose from; a reduced axis is empty");
    if let Reduction::Min | Reduction::Max = reduction {
        return Ok(dtype);
    }
    check_indexable(count).map(|()| DType::I32)
}

/// Checks that i32 indices can count `count` values.
pub(super) fn check_indexable(count: usize) -> Result<()> {
    ensure!(count <= i32::MAX as usize, Limit, "{} values are too many for i32 indices", count);
    Ok(())
}

fn as_it_is(command: &mut Command, dtype: DType, _: usize) -> Result<u8> {
    command.epilogue.push(dtype, Step::Result)
}

fn divided(command: &mut Command, dtype: DType, count: usize) -> Result<u8> {
    let total = command.epilogue.push(DType::F32, Step::Result)?;
    let count = float(command, count as f32)?;
    command.epilogue.apply(dtype, &elementwise::DIV, &[total, count])
}
