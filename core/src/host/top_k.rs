//! `TopK`: keeps each row's best values in a heap, then sorts them.

use super::evaluator::{capacity, value_lane};
use super::fold::order_key;
use super::grid::{PerAxis, Tile};
use super::job::{Job, layout};
use super::plane::Plane;
use super::row::rows_grid;
use crate::backend::Plan;
use crate::command::{Command, Skeleton};

/// A value's key above its inverted index, so that the better entry is the greater.
type Entry = u64;

fn kept(command: &Command) -> usize {
    layout(command, 0).shape().last().copied().unwrap_or(0)
}

pub(super) fn plan(command: &Command, workers: usize, _: bool) -> Plan {
    let heaps = kept(command).saturating_mul(workers);
    Plan { scratch_bytes: heaps.saturating_add(1).saturating_mul(size_of::<Entry>()), ..Plan::default() }
}

/// Puts `entry` in place of the heap's root, which is its worst.
fn replace_root(heap: &mut [Entry], entry: Entry) {
    let mut at = 0;
    loop {
        let child = |k: usize| heap.get(2 * at + k).map(|&child| (child, 2 * at + k));
        let worse = child(1).into_iter().chain(child(2)).min().filter(|(child, _)| *child < entry);
        let Some(slot) = heap.get_mut(at) else { return };
        match worse {
            Some((child, next)) => (*slot, at) = (child, next),
            None => return *slot = entry,
        }
    }
}

/// Sorts a heap, best first, and leaves only the indices.
fn sort(mut heap: &mut [Entry]) {
    while let Some(&worst) = heap.first() {
        let Some((last, rest)) = heap.split_last_mut() else { return };
        replace_root(rest, *last);
        // Both halves get the index, whichever comes first in memory.
        (*last, heap) = (Entry::from(!worst as u32) * (1 << 32 | 1), rest);
    }
}

pub(super) unsafe fn run(job: &Job<'_>) {
    let (k, lane, capacity) = (kept(job.command), value_lane(&job.command.prologue), capacity(job.command));
    let flip = if matches!(job.command.skeleton, Skeleton::TopK(true)) { 0 } else { u32::MAX };
    let mut grid = rows_grid(job);
    let len = grid.sizes[0];
    grid.cut(len, 1);
    job.split(grid.tiles(), grid.len(), &|rows, worker| {
        let entries = job.scratch::<Entry>().add(worker * k);
        job.with_evaluator(|evaluator| {
            grid.visit(&PerAxis::default(), rows, &mut |row| {
                // Zeros are worse than any entry, since no index is `u32::MAX`.
                entries.write_bytes(0, k);
                let (heap, mut part) = (core::slice::from_raw_parts_mut(entries, k), *row);
                for start in (0..len).step_by(capacity.max(1)) {
                    (part.index[row.col_axis()], part.cols) = (start, capacity.min(len - start));
                    let values = evaluator.prologue(&part);
                    for at in 0..part.cols {
                        let key = order_key(lane, *values.add(at)) ^ flip;
                        let entry = Entry::from(key) << 32 | Entry::from(!(start + at) as u32);
                        if heap.first().is_some_and(|&worst| entry > worst) {
                            replace_root(heap, entry);
                        }
                    }
                }
                sort(heap);
                evaluator.finish(
                    &Tile { cols: k, ..*row },
                    Plane { strides: [0, 2], ..Plane::of_lanes(entries, 0) },
                );
            });
        });
    });
}
