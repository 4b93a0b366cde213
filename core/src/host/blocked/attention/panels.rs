//! Attention of many rows, as two GEMMs on transposes.
//!
//! ```text
//! scores [keys × nr]  = K  [keys × depth] · queries [depth × nr]
//! sums   [width × nr] += Vᵀ [width × keys] · weights [keys × nr]
//! ```
//! A query is a column of a panel, and so a lane of a vector: the softmax needs no sums across lanes. The scores
//! become the weights where they lie, and are then a panel already.
//!
//! Takes: any strides and float types.
//! Scratch, for each worker: up to [`MOST_ROWS`] queries and their sums, a block of keys and one of values, and two
//! panels of scores; 0.3 MiB for heads of 64 elements.

use super::{mask_terms, multiply_adds};
use crate::DType;
use crate::host::attention::{Matrix, Problem};
use crate::host::blocked::gemm::{Next, crowds_cache};
use crate::host::blocked::microkernel::{Addressing, BlockA, BlockC, Microkernel};
use crate::host::blocked::scratch::{Buffers, LINE_WORDS};
use crate::host::blocked::tiling::{Span, Tiling, balance, unravel, volume};
use crate::host::evaluator::Evaluator;
use crate::host::grid::Grid;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::simd::{Level, Vector, math::exp_normal, with_widest_vector};

/// The most queries of a task. They share the packing of each block of values.
const MOST_ROWS: usize = 256;
/// The most floats in a panel of scores, which stays in the first cache.
const PANEL_FLOATS: usize = 4096;
/// About the most floats in a block of keys and one of values, or in a task's queries and sums.
const BLOCK_FLOATS: usize = 32 << 10;
/// Chains of operations that run side by side, and hide each other's latency.
const CHAINS: usize = 4;

pub(super) struct Panels {
    problem: Problem,
    batch: Grid,
    microkernel: &'static Microkernel,
    rows: Tiling,
    keys: Tiling,
}

/// What a panel of queries keeps from one block of keys to the next. Each is rows of `nr` floats.
#[derive(Clone, Copy)]
struct State {
    /// `depth` rows, which include the scale.
    queries: *mut f32,
    /// `width` rows.
    sums: *mut f32,
    /// One row each.
    max: *mut f32,
    total: *mut f32,
}

/// A panel of scores, and the mask's lanes in the same form.
#[derive(Clone, Copy)]
struct Scores {
    values: *mut f32,
    mask: *mut f32,
    keys: usize,
    /// The columns that are queries, and all of them.
    cols: usize,
    nr: usize,
}

impl Panels {
    pub fn new(problem: Problem, batch: Grid, microkernel: &'static Microkernel, workers: usize) -> Self {
        let (nr, fitting) = (microkernel.nr, BLOCK_FLOATS / (problem.depth + problem.width));
        let mut rows = Tiling::new(problem.rows, fitting.min(MOST_ROWS), nr);
        if multiply_adds(&problem, batch.len()) > 1 << 19 {
            balance(&mut rows, 1, &mut Tiling::exact(1, 1), batch.len(), workers);
        }
        let keys = Tiling::new(problem.keys, fitting.min(PANEL_FLOATS / nr).max(64), LINE_WORDS);
        Self { problem, batch, microkernel, rows, keys }
    }

    /// The floats of a [`State`], for each query.
    fn state_floats(&self) -> usize {
        self.problem.depth + self.problem.width + 2
    }

    /// The distance between the rows of a transposed block of values. The extra line spreads them over the cache.
    fn values_pitch(&self) -> usize {
        self.keys.size + LINE_WORDS
    }

    /// The states, a block of keys, one of values, the scores and their mask.
    pub fn buffers(&self) -> Buffers<5> {
        let (Problem { depth, width, .. }, scores) = (self.problem, self.keys.size * self.microkernel.nr);
        let states = self.rows.size * self.state_floats();
        Buffers([states, self.keys.size * depth, width * self.values_pitch(), scores, scores])
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let counts = [self.rows.count(), self.batch.len()];
        job.split(volume(counts), multiply_adds(&self.problem, counts[1]) / 8, &|tasks, worker| {
            let buffers = self.buffers().of(job, worker);
            job.with_evaluator(|evaluator| {
                for [tile, number] in tasks.map(|task| unravel(task, counts)) {
                    // Later queries see more keys, and the longest tasks had better not come last.
                    let rows = self.rows.tile(counts[0] - 1 - tile);
                    self.attend(evaluator, &self.problem.matrix(job, &self.batch, number), rows, buffers);
                }
            });
        });
    }

    /// Computes some rows of a matrix, and stores them.
    unsafe fn attend(
        &self,
        evaluator: &mut Evaluator<'_>,
        matrix: &Matrix,
        rows: Span,
        buffers: [*mut f32; 5],
    ) {
        let (Problem { depth, width, .. }, &Microkernel { nr, level, .. }) = (self.problem, self.microkernel);
        let [states, key_buffer, value_buffer, values, mask] = buffers;
        let panels = || {
            Tiling::exact(rows.len, nr).iter().map(|part| {
                let queries = states.add(part.start * self.state_floats());
                let [sums, max, total] = [0, width, width + 1].map(|row| queries.add((depth + row) * nr));
                (part.shifted(rows.start), State { queries, sums, max, total })
            })
        };
        panels().for_each(|(rows, state)| self.begin(matrix, rows, state));
        // How many keys of a block the last of some rows sees.
        let seen = |rows: Span, block: Span| {
            self.problem.visible(rows.end() - 1).saturating_sub(block.start).min(block.len)
        };
        for block in self.keys.iter().take_while(|&block| seen(rows, block) > 0) {
            let count = seen(rows, block);
            let (key_rows, key_pitch) =
                float_rows(&matrix.keys.at(block.start, 0), level, [count, depth], key_buffer);
            let transposed = matrix.values.at(block.start, 0).transposed();
            self.microkernel.pack_a(&transposed, 0, [width, count], value_buffer.cast(), self.values_pitch());
            for (rows, state) in panels().filter(|&(rows, _)| seen(rows, block) > 0) {
                let keys = seen(rows, block);
                self.multiply((key_rows, key_pitch), [keys, depth], state.queries, values, false);
                let scores = Scores { values, mask, keys, cols: rows.len, nr };
                self.hide(matrix, rows.start, block.start, scores);
                let summed_rows = if block.start > 0 { width } else { 0 };
                with_widest_vector!(level, softmax::<V>(scores, state, summed_rows));
                let value_rows = (value_buffer.cast_const(), self.values_pitch() as isize);
                self.multiply(value_rows, [width, keys], values, state.sums, block.start > 0);
            }
        }
        for (rows, state) in panels() {
            with_widest_vector!(level, normalize::<V>(state, width, nr));
            let tile = matrix.destination.part(rows.start, 0, rows.len, width);
            evaluator.finish(&tile, View2d::of_lanes(state.sums, nr).transposed());
        }
    }

    /// Sets the state of a panel that has seen no keys.
    unsafe fn begin(&self, matrix: &Matrix, rows: Span, state: State) {
        let (Problem { depth, width, options, .. }, &Microkernel { nr, level, .. }) =
            (self.problem, self.microkernel);
        let queries = matrix.queries.at(rows.start, 0).transposed();
        self.microkernel.pack_b(&queries, depth, rows.len, state.queries.cast());
        with_widest_vector!(level, {
            for vector in 0..depth * nr / V::LANES {
                let at = state.queries.add(vector * V::LANES);
                (V::load(at) * V::splat(options.scale)).store(at);
            }
        });
        for col in 0..nr {
            (*state.max.add(col), *state.total.add(col)) = (f32::MIN, 0.0);
        }
        // The first block of keys sets the sums, if there is one.
        if self.problem.visible(rows.end() - 1) == 0 {
            state.sums.write_bytes(0, width * nr);
        }
    }

    /// Multiplies `rows` by `k` floats, given by their start and pitch, by a panel.
    unsafe fn multiply(
        &self,
        (a, pitch): (*const f32, isize),
        [rows, k]: [usize; 2],
        panel: *const f32,
        out: *mut f32,
        accumulate: bool,
    ) {
        let a = BlockA { values: a.cast(), rows, words: k, addressing: Addressing::Pitch(pitch) };
        let c =
            BlockC { values: out.cast(), cols: self.microkernel.nr, pitch: self.microkernel.nr, accumulate };
        self.microkernel.multiply_panel(a, panel.cast(), c, Next::Panel(panel.cast()));
    }

    /// Applies the mask and the causal rule to the scores that start at this row and key.
    unsafe fn hide(&self, matrix: &Matrix, row: usize, key: usize, scores: Scores) {
        let Scores { keys, cols, nr, .. } = scores;
        if let Some(mask) = matrix.mask {
            let (level, is_bool) = (self.microkernel.level, mask.dtype == DType::Bool);
            self.microkernel.pack_b(&mask.at(row, key).transposed(), keys, cols, scores.mask.cast());
            with_widest_vector!(level, {
                for at in (0..keys * nr / V::LANES).map(|vector| vector * V::LANES) {
                    let terms = mask_terms(V::load(scores.mask.add(at)), is_bool);
                    (V::load(scores.values.add(at)) + terms).store(scores.values.add(at));
                }
            });
        }
        for col in 0..cols {
            for hidden in self.problem.visible(row + col).saturating_sub(key)..keys {
                *scores.values.add(hidden * nr + col) = f32::NEG_INFINITY;
            }
        }
    }
}

/// The start and the pitch of a view's first rows as f32: its own memory if that suits, else `buffer`.
unsafe fn float_rows(
    view: &View2d,
    level: Level,
    [rows, cols]: [usize; 2],
    buffer: *mut f32,
) -> (*const f32, isize) {
    if view.has_lane_rows(cols) && !crowds_cache(view) {
        return (view.address().cast(), view.strides[0]);
    }
    view.load(level, rows, cols, buffer.cast(), cols);
    (buffer, cols as isize)
}

/// One step of the online softmax: the scores become weights, and the first `summed_rows` of the sums shrink.
#[inline(always)]
unsafe fn softmax<V: Vector>(scores: Scores, state: State, summed_rows: usize) {
    let Scores { keys, nr, .. } = scores;
    let whole = keys - keys % CHAINS;
    for col in (0..scores.cols).step_by(V::LANES) {
        let (column, old_max) = (scores.values.add(col), V::load(state.max.add(col)));
        let mut maxima = [old_max; CHAINS];
        for key in (0..whole).step_by(CHAINS) {
            for i in 0..CHAINS {
                maxima[i] = V::load(column.add((key + i) * nr)).max(maxima[i]);
            }
        }
        let mut max = maxima[0].max(maxima[1]).max(maxima[2].max(maxima[3]));
        for key in whole..keys {
            max = V::load(column.add(key * nr)).max(max);
        }

        let mut total = V::zero();
        for key in (0..whole).step_by(CHAINS) {
            let mut weights = [V::zero(); CHAINS];
            for i in 0..CHAINS {
                weights[i] = exp_normal(V::load(column.add((key + i) * nr)) - max);
            }
            for i in 0..CHAINS {
                weights[i].store(column.add((key + i) * nr));
            }
            total = total + (weights[0] + weights[1] + (weights[2] + weights[3]));
        }
        for key in whole..keys {
            let weight = exp_normal(V::load(column.add(key * nr)) - max);
            weight.store(column.add(key * nr));
            total = total + weight;
        }

        let shrink = exp_normal(old_max - max);
        max.store(state.max.add(col));
        V::load(state.total.add(col)).fma(shrink, total).store(state.total.add(col));
        for row in 0..summed_rows {
            let sums = state.sums.add(row * nr + col);
            (V::load(sums) * shrink).store(sums);
        }
    }
}

/// Divides the sums by the total weight. A query that has none gets zeros.
#[inline(always)]
unsafe fn normalize<V: Vector>(state: State, width: usize, nr: usize) {
    for col in (0..nr).step_by(V::LANES) {
        let total = V::load(state.total.add(col));
        let (is_empty, inverse) = (total.is_equal(V::zero()), V::splat(1.0) / total);
        for row in 0..width {
            let sums = state.sums.add(row * nr + col);
            V::select(is_empty, V::zero(), V::load(sums) * inverse).store(sums);
        }
    }
}
