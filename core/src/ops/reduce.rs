//! Reductions over any axes.

use super::types::{FLOATS, LANES, Types, total_type};
use super::{consume, float};
use crate::command::{Command, Reduction, Skeleton};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::host::{self, HostKernel};
use crate::{DType, Layout, Result, Shape, elementwise as row, ensure};

/// What tells one reduction from another.
struct Kind {
    name: &'static str,
    reduction: Reduction,
    host: &'static HostKernel,
    types: &'static Types,
    /// Writes the epilogue, given the destination's type and the divisor of a mean.
    finish: fn(&mut Command, DType, usize) -> Result<u8>,
}

macro_rules! kind {
    ($op:ident $reduction:ident $host:ident $types:ident $finish:ident) => {
        &Kind {
            name: stringify!($op),
            reduction: Reduction::$reduction,
            host: &host::$host,
            types: &$types,
            finish: $finish,
        }
    };
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $op:ident $($kind:ident)*;)*) => {$(
        $(#[$doc])*
        ///
        /// No `axes` means all of them. With `keep_axes` they stay in the result, with size 1.
        pub fn $op(&mut self, dst: Option<TensorId>, x: TensorId, axes: &[isize], keep_axes: bool) -> Result<TensorId> {
            static KIND: &Kind = kind!($op $($kind)*);
            self.reduce(KIND, dst, x, axes, keep_axes, 0)
        }
    )*};
}

impl Engine<'_> {
    reductions! {
        /// The sum; 0 of no values. Bools and narrow integers give u32 or i32, which wraps.
        sum Sum SUM LANES as_it_is;
        /// The product; 1 of no values. Bools and narrow integers give u32 or i32, which wraps.
        product Product PRODUCT LANES as_it_is;
        /// The mean of floats; NaN of no values.
        mean Sum SUM FLOATS divided;
        /// The least value, or NaN if there is one.
        min Min MIN LANES as_it_is;
        /// The greatest value, or NaN if there is one.
        max Max MAX LANES as_it_is;
        /// The i32 index of the first NaN, else the first least value, row-major among `axes`.
        argmin ArgMin ARG_MIN LANES as_it_is;
        /// The i32 index of the first NaN, else the first greatest value, row-major among `axes`.
        argmax ArgMax ARG_MAX LANES as_it_is;
    }

    /// The squared deviations from the mean, divided by their count less `correction` (NumPy's
    /// `ddof`). The axes are as in [`sum`](Self::sum).
    pub fn variance(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        axes: &[isize],
        keep_axes: bool,
        correction: u32,
    ) -> Result<TensorId> {
        static KIND: &Kind = kind!(variance SquaredDeviations SQUARED_DEVIATIONS FLOATS divided);
        self.reduce(KIND, dst, x, axes, keep_axes, correction)
    }

    fn reduce(
        &mut self,
        kind: &Kind,
        dst: Option<TensorId>,
        x: TensorId,
        axes: &[isize],
        keep_axes: bool,
        correction: u32,
    ) -> Result<TensorId> {
        self.op(kind.name, dst, &mut |engine, draft| {
            let mut input = engine.input(x)?;
            let reduced = axis_mask(&input.layout, axes)?;
            let (shape, count) = split(&mut input.layout, reduced, keep_axes)?;
            let dtype = result_type(kind.reduction, kind.types.check(input.layout.dtype)?, count)?;
            let mut out = engine.destination(draft, dtype, &shape)?;
            if keep_axes {
                out.layout = only(&out.layout, !reduced);
            }
            let command = draft.begin(Skeleton::Reduce(kind.reduction), kind.host, &out)?;
            consume(command, &input)?;
            (kind.finish)(command, dtype, count.saturating_sub(correction as usize)).map(drop)
        })
    }
}

/// One bit for each axis that `axes` names.
fn axis_mask(layout: &Layout, axes: &[isize]) -> Result<u32> {
    let mut mask = if axes.is_empty() { u32::MAX } else { 0 };
    for &axis in axes {
        let bit = 1 << layout.axis(axis)?;
        ensure!(mask & bit == 0, Argument, "axis {} is named twice", axis);
        mask |= bit;
    }
    Ok(mask)
}

/// The layout of the axes whose bit is set.
fn only(layout: &Layout, mask: u32) -> Layout {
    let mut kept = Layout::scalar(layout.dtype, layout.offset_bytes);
    for (axis, (size, stride)) in layout.axes().enumerate() {
        if mask >> axis & 1 == 1 {
            kept.push(size, stride);
        }
    }
    kept
}

/// Moves the reduced axes last. Returns the result's shape, and how many values make each element.
#[inline(never)]
fn split(layout: &mut Layout, reduced: u32, keep_axes: bool) -> Result<(Shape, usize)> {
    let (mut outer, inner) = (only(layout, !reduced), only(layout, reduced));
    let mut shape = Shape::new(if keep_axes { layout.shape() } else { outer.shape() })?;
    for (axis, size) in shape.iter_mut().enumerate() {
        if keep_axes && reduced >> axis & 1 == 1 {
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
    command.epilogue.apply(dtype, &row::DIV, &[total, count])
}
