//! `Gather`, `Scatter` and `Pad`: elements that move to or from a computed index.
//!
//! These are the plain forms, which firmware runs where `moving_runs` declines; see also `lookup` and `borders`.

use super::element::{read, write};
use super::evaluator::capacity;
use super::fold::{Fold, Max, Min, Product, State, Sum};
use super::grid::{Grid, NO_AXIS, PerAxis, size, stride};
use super::job::{Job, Target, layout};
use super::view::View2d;
use super::{borders, lookup, moving_runs};
use crate::Lane;
use crate::backend::Plan;
use crate::capacities::FAST_PATHS;
use crate::command::{Border, Combine, Command, OpKind};

/// The coordinate that an element of `indices` names on an axis of `len`, if it is in range.
#[inline(always)]
unsafe fn coordinate(indices: &View2d, row: usize, col: usize, len: usize) -> Option<isize> {
    let bits = indices.get(row, col);
    let negative = indices.dtype.lane() == Some(Lane::Signed) && (bits as i32) < 0;
    let at = if negative { len.wrapping_add_signed(bits as i32 as isize) } else { bits as usize };
    (at < len).then_some(at as isize)
}

/// An operand's view in a tile, with the coordinate on `axis` held at 0.
pub(super) fn view_without(job: &Job<'_>, operand: usize, tile: &super::grid::Tile, axis: usize) -> View2d {
    let mut index = tile.index;
    index[axis] = 0;
    job.view_at(
        operand,
        &index,
        [tile.row_axis(), tile.col_axis()].map(|along| if along == axis { NO_AXIS } else { along }),
    )
}

pub(super) unsafe fn gather(job: &Job<'_>) {
    let OpKind::Gather(axis) = job.command.kind else { return };
    let axis = usize::from(axis);
    if FAST_PATHS && !job.layout(1).dtype.is_block() {
        return lookup::gather(job, axis);
    }
    if !FAST_PATHS && moving_runs::gather(job, axis) {
        return;
    }
    let (len, step) = (size(job.layout(1).shape(), axis), stride(job.layout(1), axis));
    job.produce(job.destination_grid(), 1, &|tile, out| {
        let (x, indices) = (view_without(job, 1, tile, axis), job.view(2, tile));
        for row in 0..tile.rows {
            let out = out.add(row * tile.cols);
            if indices.strides[1] == 0
                && let Some(at) = coordinate(&indices, row, 0, len)
            {
                View2d { start: x.offset(row, 0) + at * step, ..x }.load(job.level, 1, tile.cols, out, 0);
                continue;
            }
            for col in 0..tile.cols {
                let at = coordinate(&indices, row, col, len);
                *out.add(col) = at.map_or(0, |at| read(x.dtype, x.base, x.offset(row, col) + at * step));
            }
        }
    });
}

/// The tiles of a scatter's domain. They reach each place's values in their order along the axis.
fn scatter_grid(job: &Job<'_>) -> Grid {
    let domain = &job.command.domain;
    let mut grid = Grid::new(domain, 0..domain.len());
    if FAST_PATHS {
        grid.sort_by(job.layout(0));
    }
    grid.lengthen_rows();
    grid.limit_tiles(capacity(job.command), capacity(job.command));
    grid
}

/// Among values for one place, the last along the axis wins.
pub(super) unsafe fn scatter(job: &Job<'_>) {
    let OpKind::Scatter(axis, _) = job.command.kind else { return };
    if FAST_PATHS {
        return lookup::scatter(job, axis.into());
    }
    let (axis, grid) = (usize::from(axis), scatter_grid(job));
    let (len, step) = (size(job.layout(0).shape(), axis), stride(job.layout(0), axis));
    job.with_evaluator(|evaluator| {
        grid.visit(&PerAxis::default(), 0..grid.tiles(), &mut |tile| {
            let (to, indices) = (view_without(job, 0, tile, axis), job.view(1, tile));
            let values = evaluator.prologue(tile);
            for row in 0..tile.rows {
                let values = values.add(row * tile.cols);
                if indices.strides[1] == 0
                    && let Some(at) = coordinate(&indices, row, 0, len)
                {
                    View2d { start: to.offset(row, 0) + at * step, ..to }
                        .store(job.level, 1, tile.cols, values);
                    continue;
                }
                for col in 0..tile.cols {
                    if let Some(at) = coordinate(&indices, row, col, len) {
                        write(
                            to.dtype,
                            to.base.cast_mut(),
                            to.offset(row, col) + at * step,
                            *values.add(col),
                        );
                    }
                }
            }
        });
    });
}

/// Scratch memory for a [`State`] of each element of the destination.
pub(super) fn plan_states(command: &Command, _: Target, _: bool) -> Plan {
    let states = layout(command, 0).len().saturating_add(1);
    Plan { scratch_bytes: states.saturating_mul(size_of::<State>()), ..Plan::default() }
}

/// Each element that an index names is loaded into its state, takes its values there, and is stored. So
/// a narrow float is rounded once, and a sum carries its rounding error.
pub(super) unsafe fn scatter_reduce(job: &Job<'_>) {
    #[derive(Clone, Copy, PartialEq)]
    enum Pass {
        Load,
        Combine,
        Store,
    }
    let OpKind::Scatter(axis, Some(combine)) = job.command.kind else { return };
    if FAST_PATHS && lookup::scatter_reduce(job, axis.into(), combine) {
        return;
    }
    let (axis, grid, destination) = (usize::from(axis), scatter_grid(job), job.layout(0));
    let (len, step) = (size(destination.shape(), axis), stride(destination, axis));
    let lane = destination.dtype.lane().unwrap_or(Lane::Float);
    // States lie in row-major order.
    let pitch = |along: usize| destination.shape().iter().skip(along + 1).product::<usize>();
    let mut pitches = PerAxis(core::array::from_fn(pitch));
    let state_step = core::mem::take(&mut pitches[axis]);
    job.with_evaluator(|evaluator| {
        for &pass in &[Pass::Load, Pass::Combine, Pass::Store] {
            grid.visit(&PerAxis::default(), 0..grid.tiles(), &mut |tile| {
                let (to, indices) = (view_without(job, 0, tile, axis), job.view(1, tile));
                let values = if pass == Pass::Combine { evaluator.prologue(tile) } else { core::ptr::null() };
                let first: usize = (0..destination.rank()).map(|k| tile.index[k] * pitches[k]).sum();
                for row in 0..tile.rows {
                    for col in 0..tile.cols {
                        let Some(at) = coordinate(&indices, row, col, len) else { continue };
                        let line = first + row * pitches[tile.row_axis()] + col * pitches[tile.col_axis()];
                        let state = job.scratch::<State>().add(line + at as usize * state_step);
                        let place = to.offset(row, col) + at * step;
                        match pass {
                            Pass::Load => {
                                state.write(State { value: read(to.dtype, to.base, place), extra: 0 })
                            }
                            Pass::Combine => {
                                absorb(combine, lane, &mut *state, *values.add(row * tile.cols + col))
                            }
                            Pass::Store => write(to.dtype, to.base.cast_mut(), place, (*state).value),
                        }
                    }
                }
            });
        }
    });
}

#[inline(always)]
pub(super) fn absorb(combine: Combine, lane: Lane, state: &mut State, value: u32) {
    match combine {
        Combine::Add => Sum::absorb(lane, state, value),
        Combine::Multiply => Product::absorb(lane, state, value),
        Combine::Minimum => Min::absorb(lane, state, value),
        Combine::Maximum => Max::absorb(lane, state, value),
    }
}

/// Where coordinate `at` of a padded axis comes from; `None` for the constant.
#[inline]
pub(super) fn source(at: usize, before: usize, len: usize, border: Border) -> Option<usize> {
    let (inside, last) = (at.wrapping_sub(before), len.checked_sub(1)?);
    match border {
        _ if inside < len => Some(inside),
        Border::Constant(_) => None,
        Border::Edge => Some(if at < before { 0 } else { last }),
        Border::Reflect => Some(if at < before { before - at } else { last - (inside - last) }),
    }
}

pub(super) unsafe fn pad(job: &Job<'_>) {
    let OpKind::Pad(ref before, border) = job.command.kind else { return };
    if FAST_PATHS {
        return borders::pad(job, before, border);
    }
    if let Border::Constant(bits) = border
        && moving_runs::pad(job, before, bits)
    {
        return;
    }
    let (shape, before) = (job.layout(1).shape(), |axis: usize| before.get(axis).copied().unwrap_or(0));
    let constant = if let Border::Constant(bits) = border { bits } else { 0 };
    let source = |at, axis| source(at, before(axis), size(shape, axis), border);
    job.produce(job.destination_grid(), 1, &|tile, out| {
        let (along, first) = (tile.col_axis(), tile.index[tile.col_axis()]);
        // The columns that lie inside the input.
        let end = (before(along) + size(shape, along)).saturating_sub(first).min(tile.cols);
        let start = before(along).saturating_sub(first).min(end);
        for row in 0..tile.rows {
            let (out, mut index, mut inside) = (out.add(row * tile.cols), PerAxis::default(), true);
            for axis in (0..shape.len()).filter(|&axis| axis != along) {
                let at = source(tile.index[axis] + if axis == tile.row_axis() { row } else { 0 }, axis);
                (index[axis], inside) = (at.unwrap_or(0), inside && at.is_some());
            }
            if !inside {
                (0..tile.cols).for_each(|col| *out.add(col) = constant);
                continue;
            }
            let x = job.view_at(1, &index, [NO_AXIS, along]);
            if start < end {
                x.at(0, first + start - before(along)).load(job.level, 1, end - start, out.add(start), 0);
            }
            for col in (0..start).chain(end..tile.cols) {
                *out.add(col) = source(first + col, along).map_or(constant, |at| x.get(0, at));
            }
        }
    });
}
