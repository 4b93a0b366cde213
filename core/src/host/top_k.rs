//! `TopK`: keeps each row's best values in a heap, then sorts them.

use super::evaluator::{capacity, value_lane};
use super::fold::order_key;
use super::grid::{PerAxis, Tile, div_up};
use super::job::{Job, Target, layout};
use super::row::rows_grid;
use super::view::View2d;
use crate::backend::Plan;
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

pub(super) unsafe fn run(job: &Job<'_>) {
    let (k, lane, capacity) = (kept(job.command), value_lane(&job.command.prologue), capacity(job.command));
    let flip = if matches!(job.command.kind, OpKind::TopK(true)) { 0 } else { u32::MAX };
    let mut grid = rows_grid(job);
    let len = grid.sizes[0];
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
                        let key = order_key(lane, *values.add(at)) ^ flip;
                        let entry = Entry::from(key) << 32 | Entry::from(!(start + at) as u32);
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
