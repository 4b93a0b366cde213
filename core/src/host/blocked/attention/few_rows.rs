//! Attention of a few rows, as in decoding: two GEMVs, which read keys and values once, in their own type and order.
//!
//! A task takes all rows of one matrix. If there are few matrices, it takes only a *part* of the keys, and the
//! parts are merged afterwards. The number of workers has no say in that, and so none in the result.
//!
//! Takes: keys and values that are each contiguous along an axis.
//! Scratch, for each worker: the queries, their sums, and two blocks of scores. With parts, the sums of each task.

use super::{mask_terms, multiply_adds};
use crate::DType;
use crate::backend::Plan;
use crate::host::attention::{Matrix, Problem};
use crate::host::blocked::gemv;
use crate::host::blocked::scratch::{Buffers, LINE_WORDS, WORD_BYTES};
use crate::host::blocked::tiling::{Span, Tiling, unravel, volume};
use crate::host::evaluator::Evaluator;
use crate::host::grid::Grid;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::simd::{Level, Vector, math::exp_normal, with_vector};

/// The most keys of a block. Memory delivers long runs fastest.
const BLOCK: usize = 1024;
/// The keys are cut until there are this many tasks, or parts of this many keys.
const ENOUGH_TASKS: usize = 16;
const SHORTEST_PART: usize = 256;

pub(super) struct FewRows {
    problem: Problem,
    batch: Grid,
    parts: Tiling,
}

/// What a task has summed: `width` floats for each row, and then one of each of the others.
#[derive(Clone, Copy)]
struct State {
    sums: *mut f32,
    max: *mut f32,
    total: *mut f32,
}

impl FewRows {
    pub fn new(problem: Problem, batch: Grid) -> Self {
        let part = problem.keys.div_ceil(ENOUGH_TASKS.div_ceil(batch.len())).max(SHORTEST_PART);
        Self { problem, batch, parts: Tiling::new(problem.keys, part, LINE_WORDS) }
    }

    /// The floats of a [`State`], in whole cache lines.
    fn state_floats(&self) -> usize {
        (self.problem.rows * (self.problem.width + 2)).next_multiple_of(LINE_WORDS)
    }

    unsafe fn state(&self, sums: *mut f32) -> State {
        let max = sums.add(self.problem.rows * self.problem.width);
        State { sums, max, total: max.add(self.problem.rows) }
    }

    /// The keys of a block, which are whole vectors of any level.
    fn block_len(&self) -> usize {
        self.parts.size.min(BLOCK)
    }

    /// The queries, the scores, the dot products that then become weights, and a state.
    fn buffers(&self) -> Buffers<4> {
        let (rows, scores) = (self.problem.rows, self.problem.rows * self.block_len());
        Buffers([rows * self.problem.depth, scores, scores, self.state_floats()])
    }

    /// The parts' states follow the last worker's buffers.
    pub fn plan(&self, workers: usize) -> Plan {
        let mut plan = self.buffers().plan(workers, 0);
        if self.parts.count() > 1 {
            let states_bytes =
                volume([self.parts.count(), self.batch.len(), self.state_floats(), WORD_BYTES]);
            plan.scratch_bytes = plan.scratch_bytes.saturating_add(states_bytes);
        }
        plan
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let counts @ [parts, matrices] = [self.parts.count(), self.batch.len()];
        let [states, ..] = self.buffers().of::<f32>(job, job.worker_count());
        let state_of = |task: usize| self.state(states.add(task * self.state_floats()));
        job.split(volume(counts), multiply_adds(&self.problem, matrices) / 2, &|tasks, worker| {
            let [queries, scores, weights, own] = self.buffers().of(job, worker);
            job.with_evaluator(|evaluator| {
                for task in tasks {
                    let [part, number] = unravel(task, counts);
                    let matrix = &self.problem.matrix(job, &self.batch, number);
                    let state = if parts > 1 { state_of(task) } else { self.state(own) };
                    self.attend(job.level, matrix, self.parts.tile(part), state, [queries, scores, weights]);
                    if parts == 1 {
                        self.finish(job.level, evaluator, matrix, state);
                    }
                }
            });
        });
        if parts == 1 {
            return;
        }
        job.split(matrices, volume(counts) * self.state_floats(), &|numbers, _| {
            job.with_evaluator(|evaluator| {
                for number in numbers {
                    let state = state_of(number * parts);
                    (1..parts).for_each(|part| self.merge(job.level, state, state_of(number * parts + part)));
                    self.finish(job.level, evaluator, &self.problem.matrix(job, &self.batch, number), state);
                }
            });
        });
    }

    /// Sets a state from some keys.
    unsafe fn attend(&self, level: Level, matrix: &Matrix, part: Span, state: State, buffers: [*mut f32; 3]) {
        let (Problem { rows, depth, width, options, .. }, [queries, scores, weights]) =
            (self.problem, buffers);
        let pitch = self.block_len();
        let multiply = |a: *mut f32, b: View2d, out, [k, cols]: [usize; 2]| {
            gemv::multiply(level, gemv::Block { a, b, out, rows, cols, k }, b.strides[1] != 1);
        };
        matrix.queries.load(level, rows, depth, queries.cast(), depth);
        state.sums.write_bytes(0, self.state_floats());
        (0..rows).for_each(|row| *state.max.add(row) = f32::MIN);
        for block in Tiling::exact(part.len, pitch).iter().map(|block| block.shifted(part.start)) {
            // The unused end of a cache is never read.
            let keys = self.start_scores(level, matrix, block, scores);
            if keys == 0 {
                continue;
            }
            weights.write_bytes(0, rows * keys);
            multiply(queries, matrix.keys.at(block.start, 0).transposed(), weights, [depth, keys]);
            with_vector!(level, {
                for row in 0..rows {
                    let (scores, weights, sums) =
                        (scores.add(row * pitch), weights.add(row * keys), state.sums.add(row * width));
                    blend::<V>(scores, 1.0, weights, options.scale, keys);
                    let shrink =
                        softmax::<V>(scores, weights, keys, state.max.add(row), state.total.add(row));
                    scale::<V>(sums, shrink, width);
                }
            });
            multiply(weights, matrix.values.at(block.start, 0), state.sums, [keys, width]);
        }
    }

    /// Sets a block's scores to what the mask and the causal rule add to them, with minus infinity past the
    /// block's end. It returns how many keys there are up to the last that any row sees.
    unsafe fn start_scores(&self, level: Level, matrix: &Matrix, block: Span, scores: *mut f32) -> usize {
        let (rows, pitch, mut keys) = (self.problem.rows, self.block_len(), 0);
        scores.write_bytes(0, rows * pitch);
        if let Some(mask) = matrix.mask {
            mask.at(0, block.start).load(level, rows, block.len, scores.cast(), pitch);
            let is_bool = mask.dtype == DType::Bool;
            with_vector!(level, {
                for at in (0..rows * pitch / V::LANES).map(|vector| scores.add(vector * V::LANES)) {
                    mask_terms(V::load(at), is_bool).store(at);
                }
            });
        }
        for row in 0..rows {
            let scores = core::slice::from_raw_parts_mut(scores.add(row * pitch), pitch);
            let seen = self.problem.visible(row).saturating_sub(block.start).min(block.len);
            scores[seen..].fill(f32::NEG_INFINITY);
            let last = scores[keys..seen.max(keys)].iter().rposition(|&score| score != f32::NEG_INFINITY);
            keys += last.map_or(0, |last| last + 1);
        }
        keys
    }

    /// Adds a later part's state to `state`.
    unsafe fn merge(&self, level: Level, state: State, later: State) {
        let width = self.problem.width;
        with_vector!(level, {
            for row in 0..self.problem.rows {
                let (ours, theirs) = (*state.max.add(row), *later.max.add(row));
                let max = Vector::max(ours, theirs);
                let (ours, theirs) = (exp_normal(ours - max), exp_normal(theirs - max));
                *state.max.add(row) = max;
                *state.total.add(row) = *state.total.add(row) * ours + *later.total.add(row) * theirs;
                blend::<V>(state.sums.add(row * width), ours, later.sums.add(row * width), theirs, width);
            }
        });
    }

    /// Divides the sums by the total weight, and stores them. A query that has none gets zeros.
    unsafe fn finish(&self, level: Level, evaluator: &mut Evaluator<'_>, matrix: &Matrix, state: State) {
        let width = self.problem.width;
        for row in 0..self.problem.rows {
            match (state.sums.add(row * width), *state.total.add(row)) {
                (sums, 0.0) => sums.write_bytes(0, width),
                (sums, total) => with_vector!(level, scale::<V>(sums, 1.0 / total, width)),
            }
        }
        evaluator.finish(&matrix.destination, View2d::of_lanes(state.sums, width));
    }
}

/// `values *= factor`.
#[inline(always)]
unsafe fn scale<V: Vector>(values: *mut f32, factor: f32, len: usize) {
    for at in (0..len / V::LANES).map(|vector| values.add(vector * V::LANES)) {
        (V::load(at) * V::splat(factor)).store(at);
    }
    for at in len - len % V::LANES..len {
        *values.add(at) *= factor;
    }
}

/// `values = values * factor + others * other_factor`.
#[inline(always)]
unsafe fn blend<V: Vector>(values: *mut f32, factor: f32, others: *const f32, other_factor: f32, len: usize) {
    for at in (0..len / V::LANES).map(|vector| vector * V::LANES) {
        let added = V::load(others.add(at)) * V::splat(other_factor);
        V::load(values.add(at)).fma(V::splat(factor), added).store(values.add(at));
    }
    for at in len - len % V::LANES..len {
        *values.add(at) = *values.add(at) * factor + *others.add(at) * other_factor;
    }
}

/// One step of a row's online softmax, on scores that minus infinity fills up to whole vectors. It returns what the
/// sums must shrink by.
#[inline(always)]
unsafe fn softmax<V: Vector>(
    scores: *mut f32,
    weights: *mut f32,
    len: usize,
    max: *mut f32,
    total: *mut f32,
) -> f32 {
    let (old_max, mut maxima, mut totals) = (*max, V::splat(*max), V::zero());
    let starts = (0..len.div_ceil(V::LANES)).map(|vector| vector * V::LANES);
    for at in starts.clone() {
        maxima = V::load(scores.add(at)).max(maxima);
    }
    let new_max = maxima.lanes()[..V::LANES].iter().copied().fold(old_max, Vector::max);
    for at in starts {
        let terms = exp_normal(V::load(scores.add(at)) - V::splat(new_max));
        terms.store(scores.add(at));
        totals = totals + terms;
    }
    weights.copy_from_nonoverlapping(scores, len);
    let shrink = exp_normal(V::splat(old_max - new_max)).lanes()[0];
    (*max, *total) = (new_max, *total * shrink + totals.sum_lanes());
    shrink
}
