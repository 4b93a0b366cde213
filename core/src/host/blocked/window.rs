//! Windows that stay within one channel: depthwise convolution, and pooling of floats.

use super::patch::{Direction, Patch, Region, directions};
use super::{Buffers, Cut, balance, cost, digits};
use crate::Lane;
use crate::backend::Plan;
use crate::command::{Command, Pooling, Skeleton, Window};
use crate::host::direct::{self, taps_inside};
use crate::host::evaluator::Evaluator;
use crate::host::grid::{PerAxis, Tile, size, stride};
use crate::host::job::{Job, layout};
use crate::host::plane::Plane;
use crate::host::simd::{Level, MAX_LANES, Vector, with_vector};

/// The floats that a patch should stay within.
const PATCH_FLOATS: usize = 32 * 1024;
/// The most channels of one task.
const MAX_CHANNELS: usize = 256;
/// How many lines are computed side by side.
const LINES: usize = 4;

/// How a window's taps combine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Taps {
    Weighted,
    Sum,
    Max,
}

/// `lines` runs of `len` results, where each run's windows begin at neighbouring floats of a patch.
#[derive(Clone, Copy)]
struct Work {
    patch: *const f32,
    lines: usize,
    /// The distance between lines in the patch.
    step: usize,
    /// A multiple of [`MAX_LANES`].
    len: usize,
    offsets: *const u32,
    taps: usize,
    /// For each tap, `len` weights, or else one vector that serves the whole run.
    weights: *const f32,
    weights_vary: bool,
    out: *mut f32,
}

#[inline(always)]
unsafe fn combine<V: Vector>(work: Work, start: f32, take: impl Fn(V, V, *const f32) -> V) {
    let (weight_pitch, weight_step) = if work.weights_vary { (work.len, 1) } else { (MAX_LANES, 0) };
    for first in (0..work.lines).step_by(LINES) {
        // Spare lines repeat the last.
        let lines = [0, 1, 2, 3].map(|i| (first + i).min(work.lines - 1));
        for at in (0..work.len).step_by(V::LANES) {
            let mut results = [V::splat(start); LINES];
            for tap in 0..work.taps {
                let from = work.patch.add(at + *work.offsets.add(tap) as usize);
                let weights = work.weights.wrapping_add(tap * weight_pitch + at * weight_step);
                for (result, line) in results.iter_mut().zip(lines) {
                    *result = take(*result, V::load(from.add(line * work.step)), weights);
                }
            }
            for (result, line) in results.into_iter().zip(lines) {
                result.store(work.out.add(line * work.len + at));
            }
        }
    }
}

impl Taps {
    /// What padding holds, which is also where each result starts.
    fn neutral(self) -> f32 {
        if self == Self::Max { f32::NEG_INFINITY } else { 0.0 }
    }

    unsafe fn combine(self, level: Level, work: Work) {
        let start = self.neutral();
        with_vector!(
            level,
            match self {
                Self::Weighted => combine::<V>(
                    work,
                    start,
                    #[inline(always)]
                    |sum, x, w| x.fma(V::load(w), sum)
                ),
                Self::Sum => combine::<V>(
                    work,
                    start,
                    #[inline(always)]
                    |sum, x, _| sum + x
                ),
                Self::Max => combine::<V>(
                    work,
                    start,
                    #[inline(always)]
                    |max, x, _| x.max_or_nan(max)
                ),
            }
        );
    }
}

/// How such a command's work is cut.
pub(super) struct Windows {
    directions: [Direction; 2],
    images: usize,
    /// Vectors run along a row of one channel, and not across channels.
    planar: bool,
    channels: Cut,
    rows: Cut,
    cols: Cut,
}

impl Windows {
    pub fn new(command: &Command, directions: [Direction; 2], workers: usize) -> Self {
        let ([y, x], input) = (directions, layout(command, 1));
        let (images, channels) = (size(input.shape(), 0), size(input.shape(), 1));
        let rows_run = stride(input, 3).unsigned_abs() < stride(input, 1).unsigned_abs();
        let planar = x.stride == 1 && (channels < 4 || (rows_run && x.outputs >= MAX_LANES));
        let most =
            if rows_run { 16 } else { MAX_CHANNELS.min(PATCH_FLOATS / (y.extent(4) * x.extent(4))).max(1) };
        let mut channels =
            if planar { Cut::new(channels, 1, 1) } else { Cut::new(channels, most, MAX_LANES) };
        let pixels = PATCH_FLOATS / channels.step;
        let cols = x.cut(usize::MAX, pixels / y.extent(4));
        let mut rows = y.cut(usize::MAX, pixels / x.extent(cols.step));
        balance(&mut rows, MAX_CHANNELS, &mut channels, images * cols.parts(), workers);
        Self { directions, images, planar, channels, rows, cols }
    }

    fn taps(&self) -> usize {
        self.directions[0].taps * self.directions[1].taps
    }

    /// The patch and a vector to overrun into, the results, the weights, and the taps' offsets.
    fn buffers(&self) -> Buffers<4> {
        let ([y, x], channels) = (self.directions, self.channels.step);
        let patch = y.extent(self.rows.step) * x.extent(self.cols.step) * channels + MAX_LANES;
        let results =
            self.cols.step.next_multiple_of(MAX_LANES) * if self.planar { self.rows.step } else { channels };
        Buffers([patch, results, self.taps() * channels.max(MAX_LANES), self.taps()])
    }

    pub fn plan(&self, workers: usize) -> Plan {
        self.buffers().plan(0, workers, 0)
    }

    pub unsafe fn convolve(&self, job: &Job<'_>) {
        self.run(job, Taps::Weighted, &|evaluator, tile, results| evaluator.finish(tile, results));
    }

    /// Widens the weights of some channels, as a run of `pitch` for each tap.
    unsafe fn load_weights(
        &self,
        job: &Job<'_>,
        (first, channels): (usize, usize),
        pitch: usize,
        out: *mut f32,
    ) {
        let [y, x] = self.directions;
        out.write_bytes(0, self.taps() * pitch);
        for row in 0..y.taps {
            let mut from = job.plane_at(2, &PerAxis([first, 0, row, 0, 0, 0, 0]), [3, 0]);
            if self.planar {
                from.strides[1] = 0;
            }
            let cols = if self.planar { pitch } else { channels };
            from.load(job.level, x.taps, cols, out.add(row * x.taps * pitch).cast(), pitch);
        }
    }

    /// Computes every result, and hands each tile of them to `finish`.
    unsafe fn run(&self, job: &Job<'_>, how: Taps, finish: &dyn Fn(&mut Evaluator<'_>, &Tile, Plane)) {
        let ([y, x], buffers, taps) = (self.directions, self.buffers(), self.taps());
        let counts = [self.cols.parts(), self.rows.parts(), self.channels.parts(), self.images];
        job.split(cost(counts), cost([job.layout(0).len(), taps.div_ceil(4)]), &|tasks, worker| {
            let ([values, out, weights, offsets], mut loaded) = (buffers.of(job, worker), None);
            job.with_evaluator(|evaluator| {
                for [col_part, row_part, channel_part, image] in tasks.map(|task| digits(task, counts)) {
                    let region =
                        Region { image, rows: self.rows.part(row_part), cols: self.cols.part(col_part) };
                    let channels = self.channels.part(channel_part);
                    let len = channels.1.next_multiple_of(MAX_LANES);
                    if how == Taps::Weighted && loaded.replace(channel_part) != Some(channel_part) {
                        self.load_weights(job, channels, len, weights);
                    }
                    let patch =
                        Patch::new(values, &self.directions, &region, if self.planar { 1 } else { len });
                    patch.load(job, &self.directions, &region, channels, how.neutral());
                    patch.tap_offsets(&self.directions, offsets.cast());
                    let (lines, step, offsets) = (region.cols.1, x.stride * len, offsets.cast_const().cast());
                    let work = Work {
                        patch: values,
                        lines,
                        step,
                        len,
                        offsets,
                        taps,
                        weights,
                        weights_vary: true,
                        out,
                    };
                    if self.planar {
                        values.add(patch.height * patch.width).write_bytes(0, MAX_LANES);
                        let (lines, len) = (region.rows.1, region.cols.1.next_multiple_of(MAX_LANES));
                        how.combine(
                            job.level,
                            Work { lines, step: y.stride * patch.width, len, weights_vary: false, ..work },
                        );
                        let tile = Tile {
                            axes: [2, 3],
                            rows: lines,
                            cols: region.cols.1,
                            ..region.line(0, channels)
                        };
                        finish(evaluator, &tile, Plane::of_lanes(out, len));
                        continue;
                    }
                    for row in 0..region.rows.1 {
                        how.combine(
                            job.level,
                            Work { patch: values.add(row * y.stride * patch.width * len), ..work },
                        );
                        finish(evaluator, &region.line(row, channels), Plane::of_lanes(out, len));
                    }
                }
            });
        });
    }

    /// Divides a tile's sums by their number of taps: all, or only those inside the input.
    unsafe fn divide(&self, window: &Window, count_padding: bool, tile: &Tile, sums: Plane) {
        let count = |k: usize, at: usize| match count_padding {
            true => self.directions[k].taps,
            false => taps_inside(window, k, at, self.directions[k].inputs).2,
        };
        for row in 0..tile.rows {
            let sums = sums.at(row, 0).address().cast::<f32>();
            if self.planar {
                let down = count(0, tile.index[2] + row);
                (0..tile.cols)
                    .for_each(|col| *sums.add(col) /= (down * count(1, tile.index[3] + col)) as f32);
            } else {
                let taps = (count(0, tile.index[2]) * count(1, tile.index[3] + row)) as f32;
                (0..tile.cols).for_each(|col| *sums.add(col) /= taps);
            }
        }
    }
}

fn of_pool(command: &Command, workers: usize) -> Option<Windows> {
    let Skeleton::Pool(ref window, _) = command.skeleton else { return None };
    let directions =
        directions(command, window).filter(|_| layout(command, 1).dtype.lane() == Some(Lane::Float))?;
    Some(Windows::new(command, directions, workers))
}

pub(in crate::host) fn plan_pool(command: &Command, workers: usize, _: bool) -> Plan {
    of_pool(command, workers).map_or(Plan::default(), |windows| windows.plan(workers))
}

pub(in crate::host) unsafe fn pool(job: &Job<'_>) {
    let Skeleton::Pool(ref window, pooling) = job.command.skeleton else { return };
    match (of_pool(job.command, job.worker_count()), pooling) {
        (None, Pooling::Max) => direct::max_pool(job),
        (None, _) => direct::average_pool(job),
        (Some(windows), Pooling::Max) => {
            windows.run(job, Taps::Max, &|evaluator, tile, results| evaluator.finish(tile, results));
        }
        (Some(windows), Pooling::Average { count_padding }) => {
            windows.run(job, Taps::Sum, &|evaluator, tile, sums| {
                windows.divide(window, count_padding, tile, sums);
                evaluator.finish(tile, sums);
            })
        }
    }
}
