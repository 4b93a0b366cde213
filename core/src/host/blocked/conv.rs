//! `Conv2d`: picks a method, and runs the general one, a product of pixels by filters.
//!
//! The depth runs over channels, then taps. The left side is a patch, read in place.

use super::in_place::InPlace;
use super::long_sums::LongSums;
use super::panel::{self, Addressing, DEPTH, Left, Right, WIDTH};
use super::patch::{Direction, Patch, Region, directions};
use super::staged::Staged;
use super::winograd::Winograd;
use super::{Buffers, Cut, balance, cost, digits, packed};
use crate::backend::Plan;
use crate::command::{Algorithms, Command, OpKind};
use crate::host::direct;
use crate::host::grid::{NO_AXIS, PerAxis, div_rem, size, stride};
use crate::host::job::{Job, layout};

/// The most pixels and filters of one task's results.
const BLOCK: [usize; 2] = [256, 128];
/// The floats that a patch should stay within.
const PATCH_FLOATS: usize = 48 * 1024;

/// The sizes of a convolution; `channels` and `filters` are those of one group.
#[derive(Clone, Copy)]
pub(super) struct Conv {
    pub directions: [Direction; 2],
    pub images: usize,
    pub groups: usize,
    pub channels: usize,
    pub filters: usize,
}

enum Method {
    Direct,
    InPlace(InPlace),
    Staged(Staged),
    Winograd(Winograd),
    Product(Conv),
}

fn method(command: &Command, workers: usize, packs: bool) -> Method {
    let OpKind::Conv2d(ref window, groups, algorithms) = command.kind else { return Method::Direct };
    let (weights, groups) = (layout(command, 2).shape(), groups as usize);
    let (images, channels) = (size(layout(command, 0).shape(), 0), size(weights, 1));
    let Some(directions) = directions(command, window).filter(|_| channels > 0) else {
        return Method::Direct;
    };
    let conv = Conv { directions, images, groups, channels, filters: div_rem(size(weights, 0), groups).0 };
    if (conv.channels, conv.filters) == (1, 1) {
        let staged = || Method::Staged(Staged::new(command, directions, workers));
        return InPlace::new(command, *window, directions).map_or_else(staged, Method::InPlace);
    }
    let allowed = packs && algorithms == Algorithms::Any;
    Winograd::new(conv, workers).filter(|_| allowed).map_or(Method::Product(conv), Method::Winograd)
}

pub(in crate::host) fn plan(command: &Command, workers: usize, recorded: bool) -> Plan {
    let packs = recorded && command.operands.get(2).is_some_and(|weights| weights.constant);
    match method(command, workers, packs) {
        Method::Direct => Plan::default(),
        Method::InPlace(windows) => windows.plan(workers),
        Method::Staged(windows) => windows.plan(workers),
        Method::Winograd(winograd) => winograd.plan(workers),
        Method::Product(conv) => {
            let floats = if packs { cost([conv.groups, conv.group_floats()]) } else { 0 };
            Blocks::new(&conv, workers).buffers.plan(0, workers, floats)
        }
    }
}

pub(in crate::host) unsafe fn pack(job: &Job<'_>) {
    let Some(panels) = packed(job) else { return };
    match method(job.command, job.worker_count(), true) {
        Method::Winograd(winograd) => winograd.pack(job, panels),
        Method::Product(conv) => {
            let cut = Cut::new(conv.filters, WIDTH, WIDTH);
            job.split(conv.groups * cut.parts(), conv.groups * conv.group_floats(), &|numbers, _| {
                for number in numbers {
                    let [part, group] = digits(number, [cut.parts(), conv.groups]);
                    let ((filter, filters), panel) =
                        (cut.part(part), panels.add(number * conv.depth() * WIDTH));
                    conv.fill_panel(job, (0, conv.channels), (group * conv.filters + filter, filters), panel);
                }
            });
        }
        Method::Direct | Method::InPlace(_) | Method::Staged(_) => {}
    }
}

pub(in crate::host) unsafe fn run(job: &Job<'_>) {
    match (method(job.command, job.worker_count(), packed(job).is_some()), packed(job)) {
        (Method::InPlace(windows), _) => windows.convolve(job),
        (Method::Staged(windows), _) => windows.convolve(job),
        (Method::Winograd(winograd), Some(panels)) => winograd.run(job, panels),
        (Method::Product(conv), _) => conv.run(job),
        _ => direct::conv2d(job),
    }
}

/// How the general method cuts its work.
struct Blocks {
    rows: Cut,
    cols: Cut,
    filters: Cut,
    channels: Cut,
    /// The patch, a panel, the results and their totals, and the tables of pixels and of taps.
    buffers: Buffers<6>,
}

impl Blocks {
    fn new(conv: &Conv, workers: usize) -> Self {
        let [y, x] = conv.directions;
        let most = (DEPTH * 9 / 8 / conv.taps()).min(PATCH_FLOATS / (y.extent(1) * x.extent(1))).max(1);
        let channels = Cut::new(conv.channels, most, if most >= 16 && conv.channels > most { 16 } else { 1 });
        let pixels = PATCH_FLOATS / channels.step;
        let cols = x.cut(BLOCK[0], pixels / y.extent(1));
        let mut rows = y.cut((BLOCK[0] / cols.step).max(1), pixels / x.extent(cols.step));
        let mut filters = Cut::new(conv.filters, BLOCK[1], WIDTH);
        balance(&mut rows, cols.step, &mut filters, cost([conv.images, conv.groups, cols.parts()]), workers);
        let (depth, results) = (channels.step * conv.taps(), rows.step * cols.step);
        let patch = y.extent(rows.step) * x.extent(cols.step) * channels.step;
        let totals = LongSums::floats(results * filters.step, channels.parts());
        let buffers = Buffers([patch, depth * WIDTH, results * filters.step, totals, results, depth]);
        Self { rows, cols, filters, channels, buffers }
    }
}

impl Conv {
    fn taps(&self) -> usize {
        self.directions[0].taps * self.directions[1].taps
    }

    fn depth(&self) -> usize {
        self.channels.saturating_mul(self.taps())
    }

    /// The floats in the panels of one group.
    fn group_floats(&self) -> usize {
        cost([self.filters.next_multiple_of(WIDTH), self.depth()])
    }

    /// About the work of the general method, in elements touched.
    pub fn cost(&self) -> usize {
        let [y, x] = self.directions;
        cost([self.images, self.groups, y.outputs, x.outputs, self.group_floats()]) / 8
    }

    /// Fills a panel with every tap of some channels of some filters.
    pub unsafe fn fill_panel(
        &self,
        job: &Job<'_>,
        channels: (usize, usize),
        filters: (usize, usize),
        panel: *mut f32,
    ) {
        let ([y, x], weights) = (self.directions, job.layout(2));
        let at = |channel, row| PerAxis([filters.0, channels.0 + channel, row, 0, 0, 0, 0]);
        let axes = [(3, x.taps), (2, y.taps), (1, channels.1)];
        let inner = axes.iter().find(|(_, len)| *len > 1).map_or(NO_AXIS, |(axis, _)| *axis);
        let mut reach = stride(weights, inner);
        let one_run = axes.iter().all(|&(axis, len)| {
            let follows = len == 1 || stride(weights, axis) == reach;
            reach = reach.wrapping_mul(len as isize);
            follows
        });
        if one_run {
            let from = job.plane_at(2, &at(0, 0), [inner, 0]);
            return panel::fill(job.level, &from, channels.1 * self.taps(), filters.1, panel);
        }
        for line in 0..channels.1 * y.taps {
            let (channel, row) = div_rem(line, y.taps);
            let from = job.plane_at(2, &at(channel, row), [3, 0]);
            panel::fill(job.level, &from, x.taps, filters.1, panel.add(line * x.taps * WIDTH));
        }
    }

    /// Writes where each window of a region starts in its patch, and each step of the depth from there.
    unsafe fn fill_tables(&self, patch: &Patch, region: &Region, rows: *mut u32, taps: *mut u32) {
        let [y, x] = self.directions;
        for row in 0..region.rows.1 {
            for col in 0..region.cols.1 {
                let pixel = row * y.stride * patch.width + col * x.stride;
                *rows.add(row * region.cols.1 + col) = (pixel * patch.pitch) as u32;
            }
        }
        patch.tap_offsets(&self.directions, taps);
        (self.taps()..self.taps() * patch.pitch).for_each(|k| *taps.add(k) = *taps.add(k - self.taps()) + 1);
    }

    unsafe fn run(&self, job: &Job<'_>) {
        let blocks = Blocks::new(self, job.worker_count());
        let counts =
            [blocks.filters.parts(), self.groups, blocks.cols.parts(), blocks.rows.parts(), self.images];
        job.split(cost(counts), self.cost(), &|tasks, worker| {
            let [values, panel, results, totals, rows, taps] = blocks.buffers.of(job, worker);
            let addressing = Addressing::Tables { rows: rows.cast(), taps: taps.cast() };
            job.with_evaluator(|evaluator| {
                for [filter_part, group, col_part, row_part, image] in tasks.map(|task| digits(task, counts))
                {
                    let region =
                        Region { image, rows: blocks.rows.part(row_part), cols: blocks.cols.part(col_part) };
                    let (filters, first_filter) = (blocks.filters.part(filter_part), group * self.filters);
                    let fill = |k, depth, filter, filters, panel| {
                        let channels = (div_rem(k, self.taps()).0, div_rem(depth, self.taps()).0);
                        self.fill_panel(job, channels, (first_filter + filter, filters), panel);
                    };
                    let panels = packed(job).map(|panels| panels.add(group * self.group_floats()));
                    let right =
                        panels.map_or(Right::Filled(&fill, panel), |at| Right::Packed(at, self.depth()));
                    let patch = Patch::new(values, &self.directions, &region, blocks.channels.step);
                    self.fill_tables(&patch, &region, rows.cast(), taps.cast());
                    let pitch = filters.1.next_multiple_of(WIDTH);
                    let len = region.rows.1 * region.cols.1 * pitch;
                    let sums = LongSums { results, totals, len, blocks: blocks.channels.parts() };
                    for (block, (channel, channels)) in blocks.channels.iter().enumerate() {
                        patch.load(
                            job,
                            &self.directions,
                            &region,
                            (group * self.channels + channel, channels),
                            0.0,
                        );
                        let (rows, depth) = (region.rows.1 * region.cols.1, channels * self.taps());
                        let left = Left { values, rows, depth, addressing };
                        right.multiply(job.level, left, channel * self.taps(), filters, results);
                        sums.after(block);
                    }
                    region.finish(job, evaluator, (first_filter + filters.0, filters.1), results, pitch);
                }
            });
        });
    }
}
