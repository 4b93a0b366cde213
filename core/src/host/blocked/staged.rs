//! Depthwise convolution and pooling of floats in any layout, which are first copied into patches.

use super::clamp::{self, Clamp};
use super::patch::{Direction, Patch, Region, load_taps};
use super::taps::{LINES, Taps, Work, nine_by_row};
use super::{Buffers, Cut, balance, cost, digits};
use crate::backend::Plan;
use crate::command::{Command, Window};
use crate::host::direct::taps_inside;
use crate::host::evaluator::Evaluator;
use crate::host::grid::{Tile, size, stride};
use crate::host::job::{Job, layout};
use crate::host::plane::Plane;
use crate::host::simd::{Level, MAX_LANES, with_vector};

/// The floats that a patch should stay within.
const PATCH_FLOATS: usize = 32 * 1024;
/// Likewise for one channel, which should stay in the first cache.
const PLANE_FLOATS: usize = 4096;
/// The most channels of one task.
const MAX_CHANNELS: usize = 256;
/// The floats in one row of a strip of the patch.
const STRIP_FLOATS: usize = 1280;

/// How such a command's work is cut.
pub(super) struct Staged {
    directions: [Direction; 2],
    images: usize,
    /// Vectors run along a row of one channel, and not across channels.
    planar: bool,
    /// The epilogue, if rows of results can go straight to the destination.
    clamp: Option<Clamp>,
    channels: Cut,
    rows: Cut,
    cols: Cut,
}

impl Staged {
    pub fn new(command: &Command, directions: [Direction; 2], workers: usize) -> Self {
        let ([y, x], input) = (directions, layout(command, 1));
        let (images, channels) = (size(input.shape(), 0), size(input.shape(), 1));
        let rows_run = stride(input, 3).unsigned_abs() < stride(input, 1).unsigned_abs();
        let planar = x.stride == 1 && (channels < 4 || (rows_run && x.outputs >= 3 * MAX_LANES));
        let most =
            if rows_run { 16 } else { MAX_CHANNELS.min(PATCH_FLOATS / (y.extent(4) * x.extent(4))).max(1) };
        let mut channels =
            if planar { Cut::new(channels, 1, 1) } else { Cut::new(channels, most, MAX_LANES) };
        let pixels = if planar {
            PLANE_FLOATS.max(2 * y.extent(1) * x.extent(1))
        } else {
            PATCH_FLOATS / channels.step
        };
        let cols = x.cut(usize::MAX, pixels / y.extent(4));
        let mut rows = y.cut(usize::MAX, pixels / x.extent(cols.step));
        balance(&mut rows, MAX_CHANNELS, &mut channels, images * cols.parts(), workers);
        let clamp = Clamp::of(command).filter(|_| stride(layout(command, 0), 3) == 1);
        Self { directions, images, planar, clamp, channels, rows, cols }
    }

    fn taps(&self) -> usize {
        self.directions[0].taps * self.directions[1].taps
    }

    /// The patch and a vector to overrun into, the results, the weights, and the taps' offsets.
    fn buffers(&self) -> Buffers<4> {
        let ([y, x], channels) = (self.directions, self.channels.step);
        let patch = y.extent(self.rows.step) * x.extent(self.cols.step) * channels + MAX_LANES;
        let results = self.rows.step * self.cols.step.next_multiple_of(MAX_LANES) * channels;
        Buffers([patch, results, self.taps() * channels.max(MAX_LANES), self.taps()])
    }

    pub fn plan(&self, workers: usize) -> Plan {
        self.buffers().plan(0, workers, 0)
    }

    pub unsafe fn convolve(&self, job: &Job<'_>) {
        self.run(job, Taps::Weighted, &|_, _, _| ());
    }

    pub unsafe fn max_pool(&self, job: &Job<'_>) {
        self.run(job, Taps::Max, &|_, _, _| ());
    }

    pub unsafe fn average_pool(&self, job: &Job<'_>, window: &Window, count_padding: bool) {
        self.run(job, Taps::Sum, &|region, sums, pitch| {
            self.divide(window, count_padding, region, sums, pitch)
        });
    }

    /// Computes `rows` of `work.lines` pixels, in strips so narrow that their rows stay in the first cache.
    unsafe fn combine_pixels(&self, level: Level, how: Taps, work: Work, patch_width: usize, rows: usize) {
        let strips = Cut::new(work.lines, (STRIP_FLOATS / work.step.max(1)).max(2 * LINES), 1);
        let mut ahead = (work.ahead.0, work.ahead.1 / (strips.parts() * rows).max(1));
        for (col, lines) in strips.iter() {
            for row in 0..rows {
                let patch = work
                    .patch
                    .add(row * self.directions[0].stride * patch_width * work.len + col * work.step);
                how.combine(
                    level,
                    Work {
                        patch,
                        lines,
                        out: work.out.add((row * work.lines + col) * work.len),
                        ahead,
                        ..work
                    },
                );
                ahead.0 = ahead.0.wrapping_add(ahead.1);
            }
        }
    }

    /// Computes and stores a tile of one channel, for nine weighted taps.
    unsafe fn finish_nine(&self, job: &Job<'_>, evaluator: &mut Evaluator<'_>, work: Work, tile: &Tile) {
        let (to, buffer) = (job.plane(0, tile), Plane::of_lanes(work.out, work.len));
        let (clamp, mut terms) = (self.clamp.unwrap_or(Clamp::NONE), [0.0; 2]);
        clamp.load(job, tile.index[1], 1, terms.as_mut_ptr());
        let packed = to.strides[0] == tile.cols as isize && clamp::is_aligned(&to, tile.cols, MAX_LANES);
        let (to, streams) =
            if self.clamp.is_some() { (to, evaluator.streams && packed) } else { (buffer, false) };
        with_vector!(job.level, nine_by_row::<V>(work, tile.cols, (terms, clamp.bounds), to, streams));
        if self.clamp.is_none() {
            evaluator.finish(tile, buffer);
        }
    }

    /// Computes and stores every result. `adjust` gets each region's, and the pitch of a row or pixel.
    unsafe fn run(&self, job: &Job<'_>, how: Taps, adjust: &dyn Fn(&Region, *mut f32, usize)) {
        let ([y, x], buffers, taps) = (self.directions, self.buffers(), self.taps());
        let counts = [self.cols.parts(), self.rows.parts(), self.channels.parts(), self.images];
        // Tasks pass through a packed input in order, or image by image if they divide its pixels' channels.
        let (input, interleaved) = (job.layout(1), stride(job.layout(1), 1) == 1 && counts[2] > 1);
        let share = if input.span().len() == input.size_bytes() {
            input.size_bytes() / cost(counts).max(1)
        } else {
            0
        };
        let lead = if interleaved { counts[0] * counts[1] * counts[2] } else { 1 };
        job.split(cost(counts), cost([job.layout(0).len(), taps.div_ceil(4)]), &|tasks, worker| {
            let ([values, out, weights, offsets], mut loaded) = (buffers.of(job, worker), None);
            job.with_evaluator(|evaluator| {
                for task in tasks {
                    let [col_part, row_part, channel_part, image] = digits(task, counts);
                    let region =
                        Region { image, rows: self.rows.part(row_part), cols: self.cols.part(col_part) };
                    let channels = self.channels.part(channel_part);
                    let len = channels.1.next_multiple_of(MAX_LANES);
                    if how == Taps::Weighted && loaded.replace(channel_part) != Some(channel_part) {
                        load_taps(job, &self.directions, channels, len, weights);
                    }
                    let patch =
                        Patch::new(values, &self.directions, &region, if self.planar { 1 } else { len });
                    patch.load(job, &self.directions, &region, channels, how.neutral());
                    patch.tap_offsets(&self.directions, offsets.cast());
                    let ahead = (job.base(1).cast_const().wrapping_add((task + lead) * share), share);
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
                        ahead,
                    };
                    if !self.planar {
                        self.combine_pixels(job.level, how, work, patch.width, region.rows.1);
                        adjust(&region, out, len);
                        region.finish(job, evaluator, channels, out, len);
                        continue;
                    }
                    values.add(patch.height * patch.width).write_bytes(0, MAX_LANES);
                    let (lines, len) = (region.rows.1, region.cols.1.next_multiple_of(MAX_LANES));
                    let work = Work { lines, step: y.stride * patch.width, len, weights_vary: false, ..work };
                    let tile =
                        Tile { axes: [2, 3], rows: lines, cols: region.cols.1, ..region.line(0, channels) };
                    if how == Taps::Weighted && taps == 9 {
                        self.finish_nine(job, evaluator, work, &tile);
                    } else {
                        how.combine(job.level, work);
                        adjust(&region, out, len);
                        evaluator.finish(&tile, Plane::of_lanes(out, len));
                    }
                }
            });
        });
    }

    /// Divides a region's sums by their number of taps: all, or only those inside the input.
    unsafe fn divide(
        &self,
        window: &Window,
        count_padding: bool,
        region: &Region,
        sums: *mut f32,
        pitch: usize,
    ) {
        let count = |k: usize, at: usize| match count_padding || self.directions[k].is_inside(at) {
            true => self.directions[k].taps,
            false => taps_inside(window, k, at, self.directions[k].inputs).2,
        };
        let (row_pitch, len) = if self.planar { (pitch, 1) } else { (region.cols.1 * pitch, pitch) };
        for row in 0..region.rows.1 {
            let down = count(0, region.rows.0 + row);
            for col in 0..region.cols.1 {
                let (sums, taps) =
                    (sums.add(row * row_pitch + col * len), down * count(1, region.cols.0 + col));
                (0..len).for_each(|at| *sums.add(at) /= taps as f32);
            }
        }
    }
}
