//! `TopK`: keeps each row's best values in a heap, then sorts them.

use super::evaluator::{capacity, value_lane};
use super::fold::order_key;
use super::grid::{Grid, PerAxis, Tile, div_up};
use super::job::{Job, Target, layout};
use super::row::rows_grid;
use super::view::View2d;
use crate::Lane;
use crate::backend::Plan;
use crate::capacities::{FAST_PATHS, RESULT_TILE_LANES};
use crate::command::{Command, OpKind};
use crate::sort::Order;

/// A value's key above its inverted index, so that the better entry is the greater.
type Entry = u64;

fn kept(command: &Command) -> usize {
    layout(command, 0).shape().last().copied().unwrap_or(0)
}

pub(super) fn plan(command: &Command, target: Target, _: bool) -> Plan {
    let heaps = kept(command).saturating_mul(target.workers);
    Plan { scratch_bytes: heaps.saturating_add(1).saturating_mul(size_of::<Entry>()), ..Plan::default() }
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

#[inline(always)]
fn entry(key: u32, index: usize) -> Entry {
    Entry::from(key) << 32 | Entry::from(!index as u32)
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
            best.iter().enumerate().for_each(|(i, entry)| *results.add(row * k + i) = !*entry as u32);
        }
        evaluator.finish(&Tile { cols: k, ..*tile }, View2d::of_lanes(results, k));
    });
}

pub(super) unsafe fn run(job: &Job<'_>) {
    let (k, lane, capacity) = (kept(job.command), value_lane(&job.command.prologue), capacity(job.command));
    let flip = if matches!(job.command.kind, OpKind::TopK(true)) { 0 } else { u32::MAX };
    let mut grid = rows_grid(job);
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
                // Both halves get the index, whichever comes first in memory.
                heap.0.iter_mut().for_each(|entry| *entry = Entry::from(!*entry as u32) * (1 << 32 | 1));
                evaluator.finish(
                    &Tile { cols: k, ..*row },
                    View2d { strides: [0, 2], ..View2d::of_lanes(entries, 0) },
                );
            });
        });
    });
}
