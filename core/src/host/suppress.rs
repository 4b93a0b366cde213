//! `Suppress`: takes a row's candidates from the best down, and holds each against the boxes that were kept.
//!
//! A worker's scratch memory has an entry for each box, and then the boxes that it has kept.

use super::evaluator::{Evaluator, capacity};
use super::fold::order_key;
use super::grid::{Grid, NO_AXIS, PerAxis, Tile, div_rem};
use super::job::{Job, Target};
use super::sort::{Entry, entry, finish_indices, index_of, sort_best};
use super::top_k::kept as results;
use super::view::View2d;
use crate::Lane;
use crate::backend::Plan;
use crate::capacities::FAST_PATHS;
use crate::command::{BoxFormat, Command, OpKind, Suppression};
use crate::simd::with_vector;

/// The scores or the kept boxes that are tested at once. The compiler makes vectors of them.
const LANES: usize = if FAST_PATHS { 16 } else { 1 };

/// `N` boxes, side by side. One of zeros overlaps nothing.
#[derive(Clone, Copy)]
struct Boxes<const N: usize> {
    low: [[f32; N]; 2],
    high: [[f32; N]; 2],
    area: [f32; N],
    class: [u32; N],
}

impl Boxes<1> {
    /// A NaN among the numbers makes the area one.
    #[inline(always)]
    fn new(numbers: [f32; 4], class: u32, format: BoxFormat) -> Self {
        let ends = |a: f32, b: f32| match format {
            BoxFormat::Corners if a < b => (a, b),
            BoxFormat::Corners => (b, a),
            BoxFormat::CenterSize => (a - b * 0.5, a + b * 0.5),
        };
        let ((left, right), (top, bottom)) = (ends(numbers[0], numbers[2]), ends(numbers[1], numbers[3]));
        let area = [(right - left) * (bottom - top)];
        Self { low: [[left], [top]], high: [[right], [bottom]], area, class: [class] }
    }
}

impl Boxes<LANES> {
    #[inline(always)]
    fn set(&mut self, lane: usize, new: &Boxes<1>) {
        for axis in 0..2 {
            (self.low[axis][lane], self.high[axis][lane]) = (new.low[axis][0], new.high[axis][0]);
        }
        (self.area[lane], self.class[lane]) = (new.area[0], new.class[0]);
    }

    /// Whether any of them drops `other`. Each step rounds as in ONNX Runtime.
    #[inline(always)]
    fn suppress(&self, other: &Boxes<1>, threshold: f32) -> bool {
        let max = |a: f32, b: f32| if a > b { a } else { b };
        let min = |a: f32, b: f32| if a < b { a } else { b };
        let mut found = 0;
        for lane in 0..LANES {
            let shared = |axis: usize| {
                let low = max(self.low[axis][lane], other.low[axis][0]);
                max(min(self.high[axis][lane], other.high[axis][0]) - low, 0.0)
            };
            let intersection = shared(0) * shared(1);
            let iou = intersection / (self.area[lane] + other.area[0] - intersection);
            found |= u32::from(iou > threshold) & u32::from(self.class[lane] == other.class[0]);
        }
        found != 0
    }
}

fn box_count(command: &Command) -> usize {
    command.domain.last().copied().unwrap_or(0)
}

/// A worker's scratch memory, in entries.
fn room(command: &Command) -> usize {
    let groups = results(command).min(box_count(command)).div_ceil(LANES);
    groups.saturating_mul(size_of::<Boxes<LANES>>() / size_of::<Entry>()).saturating_add(box_count(command))
}

fn batch(command: &Command) -> Grid {
    Grid::new(&command.domain, 0..command.domain.len().saturating_sub(1))
}

pub(super) fn plan(command: &Command, target: Target, _: bool) -> Plan {
    let entries = room(command).saturating_mul(if batch(command).len() > 1 { target.workers } else { 1 });
    Plan { scratch_bytes: entries.saturating_add(1).saturating_mul(size_of::<Entry>()), ..Plan::default() }
}

/// Makes an entry of each score in `row` that is above the threshold, and counts them.
#[inline(always)]
unsafe fn find_candidates(
    job: &Job<'_>,
    evaluator: &mut Evaluator<'_>,
    row: &Tile,
    threshold: f32,
    entries: *mut Entry,
) -> usize {
    let (mut count, step) = (0, capacity(job.command).max(1));
    for start in (0..row.cols).step_by(step) {
        let part = row.part(0, start, 1, step.min(row.cols - start));
        let scores = core::slice::from_raw_parts(evaluator.prologue(&part).cast::<f32>(), part.cols);
        let mut take = |first: usize, scores: &[f32]| {
            for (at, score) in scores.iter().enumerate() {
                *entries.add(count) = entry(order_key(Lane::Float, score.to_bits()), start + first + at);
                count += usize::from(*score > threshold);
            }
        };
        let (groups, rest) = scores.as_chunks::<LANES>();
        for (number, group) in groups.iter().enumerate() {
            if group.iter().fold(false, |any, &score| any | (score > threshold)) {
                take(number * LANES, group);
            }
        }
        take(groups.len() * LANES, rest);
    }
    count
}

/// Moves the candidates that are kept to the front, in order, and counts them.
#[inline(always)]
unsafe fn choose(
    job: &Job<'_>,
    options: &Suppression,
    row: &Tile,
    candidates: &mut [Entry],
    kept: *mut Boxes<LANES>,
) -> usize {
    let (most, axis) = (results(job.command), row.col_axis());
    let boxes = job.view_at(1, &row.index, [axis, axis + 1]);
    let classes = if options.by_class { job.view(2, row) } else { View2d::repeating(&0) };
    let (mut count, mut sorted) = (0, 0);
    for at in 0..candidates.len() {
        // The results are usually found among the first few candidates, and then the rest need no order.
        if at == sorted {
            let wanted = most.saturating_mul(2).max(at.saturating_mul(4));
            sorted += sort_best(candidates.get_unchecked_mut(at..), wanted);
        }
        let candidate = *candidates.get_unchecked(at);
        let index = index_of(candidate) as usize;
        let number = |column| f32::from_bits(boxes.get(index, column));
        let numbers = [number(0), number(1), number(2), number(3)];
        let new = Boxes::new(numbers, classes.get(0, index), options.format);
        let (mut group, groups) = (0, usize::div_ceil(count, LANES));
        while group < groups && !(*kept.add(group)).suppress(&new, options.iou_threshold) {
            group += 1;
        }
        if group < groups {
            continue;
        }
        let (last, lane) = div_rem(count, LANES);
        if lane == 0 {
            kept.add(last).write_bytes(0, 1);
        }
        (*kept.add(last)).set(lane, &new);
        *candidates.get_unchecked_mut(count) = candidate;
        count += 1;
        if count == most {
            break;
        }
    }
    count
}

#[inline(never)]
unsafe fn search(job: &Job<'_>, evaluator: &mut Evaluator<'_>, row: &Tile, entries: *mut Entry) -> usize {
    let OpKind::Suppress(options) = &job.command.kind else { return 0 };
    with_vector!(@enter job.level, {
        let count = find_candidates(job, evaluator, row, options.score_threshold, entries);
        choose(job, options, row, core::slice::from_raw_parts_mut(entries, count), entries.add(row.cols).cast())
    })
}

pub(super) unsafe fn run(job: &Job<'_>) {
    let (batch, len, most) = (&batch(job.command), box_count(job.command), results(job.command));
    let axes = [NO_AXIS as u8, job.command.domain.len().wrapping_sub(1) as u8];
    job.split(batch.len(), batch.len().saturating_mul(len.saturating_add(most)), &|rows, worker| {
        let entries = job.scratch::<Entry>().add(worker * room(job.command));
        job.with_evaluator(|evaluator| {
            batch.visit(&PerAxis::default(), rows, &mut |place| {
                let row = Tile { index: place.index, axes, rows: 1, cols: len };
                let count = search(job, evaluator, &row, entries);
                if count > 0 {
                    finish_indices(evaluator, &Tile { cols: count, ..row }, entries, 0);
                }
                if count < most {
                    evaluator.finish(&row.part(0, count, 1, most - count), View2d::repeating(&u32::MAX));
                }
            });
        });
    });
}
