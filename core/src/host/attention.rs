//! `Attention`: its sizes and views, and the direct kernel, which has no working memory and serves firmware.

use super::grid::{Grid, PerAxis, Tile, div_rem};
use super::job::{Job, layout};
use super::view::View2d;
use crate::DType;
use crate::command::{Attention, Command, OpKind};
use crate::simd::math::exp_normal;

/// The results of a query that are summed at once. Each further run of them computes the scores again.
const COLUMNS: usize = 32;

/// A command as a batch of matrices, each of which has one head of keys and values.
///
/// A matrix's rows are the queries of one head. If a head has only one, they are the heads of a group instead.
#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub options: Attention,
    pub rows: usize,
    pub keys: usize,
    /// The elements of a query or a key, and of a value.
    pub depth: usize,
    pub width: usize,
    /// The heads of queries that share one of keys and values.
    group: usize,
    head_axis: usize,
    row_axis: usize,
}

/// One matrix of the batch.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    /// `[rows, depth]`, `[keys, depth]`, `[keys, width]` and `[rows, keys]`.
    pub queries: View2d,
    pub keys: View2d,
    pub values: View2d,
    pub mask: Option<View2d>,
    pub destination: Tile,
}

impl Problem {
    pub fn of(command: &Command) -> Option<Self> {
        let OpKind::Attention(mut options) = command.kind else { return None };
        let (_, &[heads, queries, width]) = layout(command, 0).shape().split_last_chunk()?;
        let (batch, &[shared_heads, keys, depth]) = layout(command, 2).shape().split_last_chunk()?;
        let (group, head_axis) = (div_rem(heads, shared_heads).0, batch.len());
        let (rows, row_axis) = if queries == 1 { (group, head_axis) } else { (queries, head_axis + 1) };
        // An only query is the last, which sees every key.
        options.causal &= queries > 1;
        Some(Self { options, rows, keys, depth, width, group, head_axis, row_axis })
    }

    /// The axes of the batch.
    pub fn batch(&self, command: &Command) -> Grid {
        let heads_from = if self.row_axis == self.head_axis { 2 } else { 0 };
        Grid::new(layout(command, heads_from).shape(), 0..self.head_axis + 1)
    }

    pub fn matrix(&self, job: &Job<'_>, batch: &Grid, number: usize) -> Matrix {
        let mut index = PerAxis::default();
        batch.visit(&PerAxis::default(), number..number + 1, &mut |tile| index = tile.index);
        let (mut shared, last) = (index, self.head_axis + 2);
        if self.row_axis == self.head_axis {
            index[self.head_axis] *= self.group;
        } else {
            shared[self.head_axis] = div_rem(index[self.head_axis], self.group).0;
        }
        let axes = [self.row_axis, last];
        Matrix {
            queries: job.view_at(1, &index, axes),
            keys: job.view_at(2, &shared, [last - 1, last]),
            values: job.view_at(3, &shared, [last - 1, last]),
            mask: self.options.masked.then(|| job.view_at(4, &index, axes)),
            destination: Tile { index, axes: axes.map(|axis| axis as u8), rows: self.rows, cols: self.width },
        }
    }

    /// How many keys, from the first on, the causal rule lets a row see.
    pub fn visible(&self, row: usize) -> usize {
        if self.options.causal { self.keys.saturating_sub(self.rows - 1 - row) } else { self.keys }
    }

    /// Sets `sums` to a row's results from column `col` on, by an online softmax.
    #[inline(never)]
    unsafe fn attend(&self, matrix: &Matrix, row: usize, col: usize, sums: &mut [f32]) {
        let element = |view: &View2d, row, col| f32::from_bits(view.get(row, col));
        let (mut max, mut total) = (f32::MIN, 0.0);
        sums.fill(0.0);
        for key in 0..self.visible(row) {
            let term = match &matrix.mask {
                Some(mask) if mask.dtype != DType::Bool => element(mask, row, key),
                Some(mask) if mask.get(row, key) == 0 => continue,
                _ => 0.0,
            };
            let products =
                (0..self.depth).map(|at| element(&matrix.queries, row, at) * element(&matrix.keys, key, at));
            let score = products.sum::<f32>() * self.options.scale + term;
            if score > max {
                let shrink = exp_normal(max - score);
                sums.iter_mut().for_each(|sum| *sum *= shrink);
                (max, total) = (score, total * shrink);
            }
            let weight = exp_normal(score - max);
            total += weight;
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum += weight * element(&matrix.values, key, col + at);
            }
        }
        sums.iter_mut().for_each(|sum| *sum = if total == 0.0 { 0.0 } else { *sum / total });
    }
}

pub(super) unsafe fn direct(job: &Job<'_>) {
    let Some(problem) = &Problem::of(job.command) else { return };
    let batch = &problem.batch(job.command);
    let count = batch.len() * problem.rows;
    let cost = count.saturating_mul(problem.keys).saturating_mul(problem.depth.saturating_add(problem.width));
    job.split(count, cost, &|tasks, _| {
        job.with_evaluator(|evaluator| {
            for (number, row) in tasks.map(|task| div_rem(task, problem.rows)) {
                let matrix = problem.matrix(job, batch, number);
                for col in (0..problem.width).step_by(COLUMNS) {
                    let (mut sums, cols) = ([0.0; COLUMNS], COLUMNS.min(problem.width - col));
                    problem.attend(&matrix, row, col, &mut sums[..cols]);
                    evaluator.finish(
                        &matrix.destination.part(row, col, 1, cols),
                        View2d::of_lanes(sums.as_ptr(), cols),
                    );
                }
            }
        });
    });
}
