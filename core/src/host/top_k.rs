//! `TopK`: keeps each row's best values in a heap, then sorts them. If they are many, see `sort`.

use super::evaluator::{capacity, value_lane};
use super::fold::order_key;
use super::grid::{Grid, PerAxis, Tile, div_up};
use super::job::{Job, Target, layout};
use super::row::rows_grid;
use super::sort::{Entry, Sorting, entry, finish_indices, index_of};
use super::view::View2d;
use crate::Lane;
use crate::backend::Plan;
use crate::capacities::{FAST_PATHS, RESULT_TILE_LANES};
use crate::command::{Command, OpKind};
use crate::sort::Order;

/// The results of a row.
pub(super) fn kept(command: &Command) -> usize {
    layout(command, 0).shape().last().copied().unwrap_or(0)
}

/// What turns a value's key into one that is greater where the value is better.
pub(super) fn flip(command: &Command) -> u32 {
    if matches!(command.kind, OpKind::TopK(true)) { 0 } else { u32::MAX }
}

/// Whether so much of a row would pass through its results that holding all of it is quicker.
fn holds_whole_rows(command: &Command) -> bool {
    let (k, len) = (kept(command), command.domain.last().copied().unwrap_or(0));
    FAST_PATHS && if k > FEW { len / 64 <= k } else { k > 4 && len <= 4 * k }
}

pub(super) fn plan(command: &Command, target: Target, _: bool) -> Plan {
    let entries = match holds_whole_rows(command) {
        true => Sorting::of(command, target.workers).scratch_entries(),
        false => kept(command).saturating_mul(target.workers),
    };
    Plan { scratch_bytes: entries.saturating_add(1).saturating_mul(size_of::<Entry>()), ..Plan::default() }
}

/// Entries in the order of the results, so that a heap of them has the worst at its root.
struct Best<'a>(&'a mut [Entry]);

impl Order for Best<'_> {
    #[inline]
    fn less(&self, a: usize, b: usize) -> bool {
        self.0.get(a) > self.0.get(b)
    }

    #[inline]
    fn swap(&mut self, a: usize, b: usize) {
        if let Ok([a, b]) = self.0.get_disjoint_mut([a, b]) {
            core::mem::swap(a, b);
        }
    }
}

/// The numbers below `count`, with their bits reversed. A sorted row that is read in this order
/// soon fills the heap with good values, and does not pass every one through it.
fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let all = count.next_power_of_two();
    let reversed = move |number: usize| number.reverse_bits().rotate_left(all.trailing_zeros());
    (0..all).map(reversed).filter(move |&number| number < count)
}

/// The most results of a row that are kept in order, and not in a heap.
const FEW: usize = 16;

/// Takes few results from each of the many rows of a tile.
#[inline(never)]
unsafe fn run_short_rows(job: &Job<'_>, mut grid: Grid, lane: Lane, flip: u32) {
    let (k, len) = (kept(job.command), grid.sizes[0]);
    grid.limit_tiles(len, capacity(job.command).min(RESULT_TILE_LANES / k.max(1) * len));
    job.for_tiles(&grid, 4, &|evaluator, tile| {
        let mut results = core::mem::MaybeUninit::<[u32; RESULT_TILE_LANES]>::uninit();
        let (results, values) = (results.as_mut_ptr().cast::<u32>(), evaluator.prologue(tile));
        for row in 0..tile.rows {
            let mut best = [0; FEW];
            let best = &mut best[..k.min(FEW)];
            for at in 0..len {
                let mut entry = entry(order_key(lane, *values.add(row * len + at)) ^ flip, at);
                // Early entries mostly get in, and for them a branch would cost more than it saves.
                if at < 8 * k || best.last().is_some_and(|&worst| entry > worst) {
                    for kept in best.iter_mut() {
                        (*kept, entry) = (entry.max(*kept), entry.min(*kept));
                    }
                }
            }
            best.iter().enumerate().for_each(|(i, entry)| *results.add(row * k + i) = index_of(*entry));
        }
        evaluator.finish(&Tile { cols: k, ..*tile }, View2d::of_lanes(results, k));
    });
}

pub(super) unsafe fn run(job: &Job<'_>) {
    if holds_whole_rows(job.command) {
        return Sorting::of(job.command, job.worker_count()).run(job);
    }
    let (k, lane, capacity) = (kept(job.command), value_lane(&job.command.prologue), capacity(job.command));
    let (flip, mut grid) = (flip(job.command), rows_grid(job));
    let len = grid.sizes[0];
    if FAST_PATHS && k <= FEW && len <= capacity / 2 {
        return run_short_rows(job, grid, lane, flip);
    }
    grid.limit_tiles(len, 1);
    job.split(grid.tiles(), grid.len(), &|rows, worker| {
        let entries = job.scratch::<Entry>().add(worker * k);
        job.with_evaluator(|evaluator| {
            grid.visit(&PerAxis::default(), rows, &mut |row| {
                // Zeros are worse than any entry, since no index is `u32::MAX`.
                entries.write_bytes(0, k);
                let (mut heap, mut part) = (Best(core::slice::from_raw_parts_mut(entries, k)), *row);
                for start in scattered(div_up(len, capacity)).map(|chunk| chunk * capacity) {
                    (part.index[row.col_axis()], part.cols) = (start, capacity.min(len - start));
                    let values = evaluator.prologue(&part);
                    for at in 0..part.cols {
                        let entry = entry(order_key(lane, *values.add(at)) ^ flip, start + at);
                        if let Some(worst) = heap.0.first_mut().filter(|worst| entry > **worst) {
                            *worst = entry;
                            heap.sift_down(0, k);
                        }
                    }
                }
                heap.sort(k);
                finish_indices(evaluator, &Tile { cols: k, ..*row }, entries, 0);
            });
        });
    });
}
