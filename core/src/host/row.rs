//! `Row`: softmax, the norms and running sums, along the last axis.

use super::evaluator::{Evaluator, capacity, value_lane};
use super::fold::{self, Deviations, Fold, Max, SCALAR_RUN, Squares, State, Sum};
use super::grid::{Grid, Tile, size};
use super::job::Job;
use super::view::View2d;
use crate::Lane;
use crate::capacities::{FAST_PATHS, ROW_BUFFER_LANES};
use crate::command::{OpKind, RowOp};
use crate::expr::{Node, Step};
use crate::simd::{Level, Vector, math, prefetch, with_widest_vector};
use core::mem::MaybeUninit;

/// A row of this length is a tile of its own.
const LONG: usize = 256;

/// One row of the prologue's values, in segments.
pub(super) struct Row<'a, 'e> {
    job: &'a Job<'a>,
    evaluator: &'a mut Evaluator<'e>,
    /// The row's first segment.
    tile: &'a Tile,
    len: usize,
    /// The whole row, if it is one segment; else null.
    values: *const u32,
    out: *mut u32,
    /// The op has stored the row itself.
    stored: bool,
}

impl Row<'_, '_> {
    /// Calls `pass(values, out, len)` on each segment; `out` may be `values`. If the pass `is_last`,
    /// what it leaves in `out` is the result. Any other writes there only if the row is one segment.
    unsafe fn pass(&mut self, is_last: bool, pass: &mut dyn FnMut(*const u32, *mut u32, usize)) {
        if !self.values.is_null() {
            return pass(self.values, self.out, self.len);
        }
        if !is_last && let Some(values) = in_place(self.job, self.tile) {
            return pass(values, self.out, self.len);
        }
        let mut segment = *self.tile;
        for start in (0..self.len).step_by(ROW_BUFFER_LANES) {
            (segment.index[self.tile.col_axis()], segment.cols) =
                (start, ROW_BUFFER_LANES.min(self.len - start));
            pass(gather(self.job, self.evaluator, &segment, self.out), self.out, segment.cols);
            if is_last {
                self.evaluator.finish(&segment, View2d::of_lanes(self.out, 0));
            }
        }
    }

    unsafe fn fold<F: Fold>(&mut self, centre: f32) -> f32 {
        let (level, mut state) = (self.job.level, F::start(Lane::Float));
        self.pass(false, &mut |values, _, len| {
            let partial = with_widest_vector!(level, fold::floats_across::<V, F>(values.cast(), len, centre));
            F::absorb(Lane::Float, &mut state, partial.to_bits());
        });
        f32::from_bits(state.value)
    }

    /// The result is `(x - centre) * scale + shift`.
    unsafe fn finish_affine(&mut self, terms: [f32; 3]) {
        let (level, whole) = (self.job.level, !self.values.is_null() && self.tile.rows == 1);
        self.stored =
            whole && self.evaluator.finish_chain(self.tile, &View2d::of_lanes(self.values, 0), Some(&terms));
        if !self.stored {
            self.pass(true, &mut |values, out, len| affine(level, values, out, len, terms));
        }
    }

    /// The greatest value, and the sum of `exp(x - greatest)`. The terms are left in `out`, if kept.
    unsafe fn exponentials(&mut self, keep: bool) -> (f32, f32) {
        let (level, max, mut sum) = (self.job.level, self.fold::<Max>(0.0), State::default());
        self.pass(false, &mut |values, out, len| {
            let mut add = |start: usize, len: usize| {
                let run = exponentials(level, values.add(start), keep.then_some(out.add(start)), len, max);
                Sum::absorb(Lane::Float, &mut sum, run.to_bits());
            };
            if ROW_BUFFER_LANES <= SCALAR_RUN || level.has_vectors() {
                add(0, len);
            } else {
                (0..len).step_by(SCALAR_RUN).for_each(|start| add(start, SCALAR_RUN.min(len - start)));
            }
        });
        (max, f32::from_bits(sum.value))
    }

    /// A centre near the mean, and the sums of the distances from it and of their squares.
    unsafe fn moments(&mut self) -> [f32; 3] {
        let (level, values, len) = (self.job.level, self.values.cast(), self.len);
        if level.has_vectors() && len >= LONG && !self.values.is_null() {
            let guess = with_widest_vector!(level, fold::floats_across::<V, Sum>(values, 32, 0.0)) / 32.0;
            let (sum, squares) = with_widest_vector!(level, moments_about::<V>(values, len, guess));
            // One pass is enough unless the correction would cancel much of the sum.
            if sum * (sum / len as f32) <= 0.5 * squares {
                return [guess, sum, squares];
            }
        }
        let centre = self.fold::<Sum>(0.0) / len as f32;
        [centre, self.fold::<Deviations>(centre), self.fold::<Squares>(centre)]
    }

    /// `1 / sqrt(squares / len + epsilon)`.
    fn inverse_deviation(&self, squares: f32) -> f32 {
        let epsilon = match self.job.command.kind {
            OpKind::Row(RowOp::LayerNorm(epsilon) | RowOp::RmsNorm(epsilon)) => epsilon,
            _ => 0.0,
        };
        1.0 / Vector::sqrt(squares / self.len as f32 + epsilon)
    }
}

/// The sums of `x - centre` and of its square.
#[inline(always)]
unsafe fn moments_about<V: Vector>(values: *const f32, len: usize, centre: f32) -> (f32, f32) {
    let (mut sums, mut squares, whole) = ([V::zero(); 4], [V::zero(); 4], len / (4 * V::LANES));
    for group in 0..whole {
        // The memory would be idle meanwhile, so the first quarter of the next row arrives.
        prefetch(values.wrapping_add(len + group * V::LANES));
        for i in 0..4 {
            let x = V::load(values.add((4 * group + i) * V::LANES)) - V::splat(centre);
            (sums[i], squares[i]) = (sums[i] + x, x.fma(x, squares[i]));
        }
    }
    let mut sum = (sums[0] + sums[1] + (sums[2] + sums[3])).sum_lanes();
    let mut square = (squares[0] + squares[1] + (squares[2] + squares[3])).sum_lanes();
    for at in whole * 4 * V::LANES..len {
        let x = *values.add(at) - centre;
        (sum, square) = (sum + x, square + x * x);
    }
    (sum, square)
}

unsafe fn affine(level: Level, values: *const u32, out: *mut u32, len: usize, terms: [f32; 3]) {
    #[inline(always)]
    unsafe fn run<V: Vector>(
        values: *const f32,
        out: *mut f32,
        len: usize,
        [centre, scale, shift]: [f32; 3],
    ) {
        let mut at = 0;
        while at + V::LANES <= len {
            (V::load(values.add(at)) - V::splat(centre))
                .fma(V::splat(scale), V::splat(shift))
                .store(out.add(at));
            at += V::LANES;
        }
        if at < len {
            let rest = V::load_first(values.add(at), len - at) - V::splat(centre);
            rest.fma(V::splat(scale), V::splat(shift)).store_first(out.add(at), len - at);
        }
    }
    with_widest_vector!(level, run::<V>(values.cast(), out.cast(), len, terms));
}

/// Sums `exp(x - max)`, and stores the terms if there is somewhere to.
unsafe fn exponentials(level: Level, values: *const u32, out: Option<*mut u32>, len: usize, max: f32) -> f32 {
    #[inline(always)]
    unsafe fn run<V: Vector>(values: *const f32, out: Option<*mut u32>, len: usize, max: f32) -> f32 {
        let (mut at, mut sum) = (0, V::zero());
        // Four at a time hide each other's latency.
        while V::LANES > 1 && at + 4 * V::LANES <= len {
            // The next row arrives while this one is computed.
            prefetch(values.wrapping_add(at + len));
            prefetch(values.wrapping_add(at + len + 2 * V::LANES));
            let mut terms = [V::zero(); 4];
            for i in 0..4 {
                terms[i] = math::exp_normal(V::load(values.add(at + i * V::LANES)) - V::splat(max));
            }
            if let Some(out) = out {
                for i in 0..4 {
                    terms[i].store(out.add(at + i * V::LANES).cast());
                }
            }
            (at, sum) = (at + 4 * V::LANES, sum + (terms[0] + terms[1] + (terms[2] + terms[3])));
        }
        while at + V::LANES <= len {
            let term = math::exp_normal(V::load(values.add(at)) - V::splat(max));
            if let Some(out) = out {
                term.store(out.add(at).cast());
            }
            (at, sum) = (at + V::LANES, sum + term);
        }
        let mut sum = sum.sum_lanes();
        if at < len {
            let terms = math::exp_normal(V::load_first(values.add(at), len - at) - V::splat(max));
            if let Some(out) = out {
                terms.store_first(out.add(at).cast(), len - at);
            }
            let lanes = terms.lanes();
            for i in 0..V::LANES {
                sum += if at + i < len { lanes[i] } else { 0.0 };
            }
        }
        sum
    }
    with_widest_vector!(level, run::<V>(values.cast(), out, len, max))
}

pub(super) unsafe fn softmax(row: &mut Row<'_, '_>) {
    let (level, whole) = (row.job.level, !row.values.is_null());
    let (max, sum) = row.exponentials(whole);
    if whole {
        row.values = row.out;
        return row.finish_affine([0.0, 1.0 / sum, 0.0]);
    }
    row.pass(true, &mut |values, out, len| {
        exponentials(level, values, Some(out), len, max);
        affine(level, out, out, len, [0.0, 1.0 / sum, 0.0]);
    });
}

pub(super) unsafe fn log_softmax(row: &mut Row<'_, '_>) {
    let (max, sum) = row.exponentials(false);
    row.finish_affine([max, 1.0, -math::log(sum)]);
}

pub(super) unsafe fn layer_norm(row: &mut Row<'_, '_>) {
    let [centre, sum, squares] = row.moments();
    let drift = sum / row.len as f32;
    // Squares that overflow leave NaN here, which `max` would turn into a variance of 0.
    let spread = squares - sum * drift;
    let (mean, scale) = (centre + drift, row.inverse_deviation(if spread < 0.0 { 0.0 } else { spread }));
    // The shift holds the digits of the mean that a float lacks.
    row.finish_affine([mean, scale, (mean - centre - drift) * scale]);
}

pub(super) unsafe fn rms_norm(row: &mut Row<'_, '_>) {
    let squares = row.fold::<Squares>(0.0);
    row.finish_affine([0.0, row.inverse_deviation(squares), -0.0]);
}

pub(super) unsafe fn cum_sum(row: &mut Row<'_, '_>) {
    /// Floats add up plainly in groups of this many, and the groups with their error carried.
    const GROUP: usize = 16;
    let (lane, mut state) = (value_lane(&row.job.command.prologue), State::default());
    row.pass(true, &mut |values, out, len| {
        if FAST_PATHS && lane != Lane::Float {
            let mut sum = state.value;
            for at in 0..len {
                sum = sum.wrapping_add(*values.add(at));
                *out.add(at) = sum;
            }
            return state.value = sum;
        }
        for start in (0..len).step_by(GROUP) {
            let mut partial = 0.0;
            for at in start..len.min(start + GROUP) {
                if lane == Lane::Float {
                    partial += f32::from_bits(*values.add(at));
                    *out.add(at) = (f32::from_bits(state.value) + partial).to_bits();
                } else {
                    state.value = state.value.wrapping_add(*values.add(at));
                    *out.add(at) = state.value;
                }
            }
            Sum::absorb(lane, &mut state, partial.to_bits());
        }
    });
}

/// The rows of a tile where they lie, if firmware need not cut them up: they are loaded as they are, and are not long.
#[inline]
fn in_place(job: &Job<'_>, tile: &Tile) -> Option<*mut u32> {
    match *job.command.prologue {
        [Node { step: Step::Load(operand), .. }] if !FAST_PATHS && tile.cols <= SCALAR_RUN => {
            job.view(operand.into(), tile).as_lanes(tile.rows, tile.cols)
        }
        _ => None,
    }
}

/// The prologue's packed values in a tile that is one row, or within the evaluator's capacity.
/// They are in `buffer` unless they already lie somewhere that the epilogue leaves alone.
pub(super) unsafe fn gather(
    job: &Job<'_>,
    evaluator: &mut Evaluator<'_>,
    tile: &Tile,
    buffer: *mut u32,
) -> *const u32 {
    if let [Node { step: Step::Load(operand), .. }] = *job.command.prologue {
        let view = job.view(operand.into(), tile);
        return view.as_lanes(tile.rows, tile.cols).unwrap_or_else(|| {
            view.load(job.level, tile.rows, tile.cols, buffer, tile.cols);
            buffer
        });
    }
    let (mut part, capacity) = (*tile, capacity(job.command).max(1));
    for start in (0..tile.cols).step_by(capacity) {
        part.index[tile.col_axis()] = tile.index[tile.col_axis()] + start;
        part.cols = capacity.min(tile.cols - start);
        buffer.add(start).copy_from_nonoverlapping(evaluator.prologue(&part), part.len());
    }
    buffer
}

/// All the axes of the domain, with the last one innermost.
pub(super) fn rows_grid(job: &Job<'_>) -> Grid {
    let domain = &job.command.domain;
    let last = domain.len().wrapping_sub(1);
    let mut grid = Grid::new(domain, 0..last);
    if FAST_PATHS {
        grid.sort_by(job.layout(0));
        grid.merge(&job.command.operands);
    }
    grid.place(last, size(domain, last), 0);
    grid
}

pub(super) unsafe fn run(job: &Job<'_>, op: unsafe fn(&mut Row<'_, '_>)) {
    let mut grid = rows_grid(job);
    if FAST_PATHS && super::short_rows::run(job, grid) {
        return;
    }
    let len = grid.sizes[0];
    grid.limit_tiles(len, if len >= LONG { 1 } else { capacity(job.command).min(ROW_BUFFER_LANES) });
    job.for_tiles(&grid, 4, &|evaluator, tile| {
        let mut buffer = MaybeUninit::<[u32; ROW_BUFFER_LANES]>::uninit();
        let out = buffer.as_mut_ptr().cast::<u32>();
        // With no epilogue to run, results go straight to the destination.
        let direct = job
            .view(0, tile)
            .as_lanes(tile.rows, len)
            .filter(|_| job.command.epilogue.len() == 1 && !evaluator.non_temporal());
        let needs_no_buffer = direct.is_some() && in_place(job, tile).is_some();
        if len > ROW_BUFFER_LANES && !needs_no_buffer {
            return op(&mut Row { job, evaluator, tile, len, values: core::ptr::null(), out, stored: false });
        }
        let values = gather(job, evaluator, tile, out);
        let mut row = Row { job, evaluator, tile, len, values, out, stored: false };
        for start in (0..tile.rows).map(|row| row * len) {
            (row.values, row.out) = (values.add(start), direct.unwrap_or(out).add(start));
            op(&mut row);
        }
        if direct.is_none() && !row.stored {
            evaluator.finish(tile, View2d::of_lanes(out, len));
        }
    });
}
