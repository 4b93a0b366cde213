//! Windows that stay within one channel: depthwise convolution, and pooling of floats.

use super::clamp::{self, Clamp};
use super::fetch::Fetch;
use super::in_place::InPlace;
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
/// Likewise for one channel, which should stay in the first cache.
const PLANE_FLOATS: usize = 4096;
/// The most channels of one task.
const MAX_CHANNELS: usize = 256;
/// The floats in one row of a strip of the patch.
const STRIP_FLOATS: usize = 1280;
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
    /// Later input to fetch meanwhile, and its bytes.
    ahead: (*const u8, usize),
}

impl Work {
    /// Spreads the fetching of later input over a number of steps.
    #[inline(always)]
    fn fetch(&self, steps: usize) -> Fetch {
        Fetch { next: self.ahead.0, step_bytes: self.ahead.1.div_ceil(steps.max(1)).min(4096) }
    }
}

/// The results of a weighted window of nine taps, whose weights stay in registers.
#[inline(always)]
unsafe fn nine_taps<V: Vector>(from: *const f32, offsets: &[u32; 9], weights: &[V; 9]) -> V {
    let mut sums = [V::load(from) * weights[0], V::load(from.add(offsets[1] as usize)) * weights[1]];
    for tap in 2..9 {
        sums[tap % 2] = V::load(from.add(offsets[tap] as usize)).fma(weights[tap], sums[tap % 2]);
    }
    sums[0] + sums[1]
}

#[inline(always)]
unsafe fn nine_weights<V: Vector>(first: *const f32, pitch: usize) -> [V; 9] {
    let mut weights = [V::zero(); 9];
    for tap in 0..9 {
        weights[tap] = V::load(first.add(tap * pitch));
    }
    weights
}

/// Nine taps, with vectors that run across channels.
#[inline(always)]
unsafe fn nine_by_pixel<V: Vector>(work: Work) {
    let (offsets, mut fetch) = (*work.offsets.cast(), work.fetch(work.len / V::LANES));
    for at in (0..work.len).step_by(V::LANES) {
        fetch.step();
        let weights = nine_weights::<V>(work.weights.add(at), work.len);
        for line in 0..work.lines {
            nine_taps(work.patch.add(line * work.step + at), &offsets, &weights)
                .store(work.out.add(line * work.len + at));
        }
    }
}

/// Nine taps, with vectors that run along the rows of one channel. `cols` results of each are
/// clamped and stored in `to`.
#[inline(always)]
unsafe fn nine_by_row<V: Vector>(
    work: Work,
    cols: usize,
    ([scale, bias], bounds): ([f32; 2], [f32; 2]),
    to: Plane,
    streams: bool,
) {
    let (offsets, mut fetch) = (*work.offsets.cast(), work.fetch(work.lines));
    let (weights, terms) = (nine_weights::<V>(work.weights, MAX_LANES), [V::splat(scale), V::splat(bias)]);
    let (first, whole) = (to.address().cast::<f32>(), cols - cols % V::LANES);
    for line in 0..work.lines {
        fetch.step();
        let (from, out) = (work.patch.add(line * work.step), first.offset(line as isize * to.strides[0]));
        for at in (0..whole / V::LANES).map(|vector| vector * V::LANES) {
            clamp::store(nine_taps(from.add(at), &offsets, &weights), terms, bounds, out.add(at), streams);
        }
        if whole < cols {
            let mut rest = [0.0; MAX_LANES];
            clamp::store(
                nine_taps(from.add(whole), &offsets, &weights),
                terms,
                bounds,
                rest.as_mut_ptr(),
                false,
            );
            V::load(rest.as_ptr()).store_first(out.add(whole), cols - whole);
        }
    }
}

#[inline(always)]
unsafe fn combine<V: Vector>(work: Work, start: f32, take: impl Fn(V, V, *const f32) -> V) {
    let (weight_pitch, weight_step) = if work.weights_vary { (work.len, 1) } else { (MAX_LANES, 0) };
    let mut fetch = work.fetch(work.lines.div_ceil(LINES) * work.len / V::LANES);
    for first in (0..work.lines).step_by(LINES) {
        // Spare lines repeat the last.
        let mut lines = [0; LINES];
        for i in 0..LINES {
            lines[i] = (first + i).min(work.lines - 1);
        }
        for vector in 0..work.len / V::LANES {
            let at = vector * V::LANES;
            fetch.step();
            let mut results = [V::splat(start); LINES];
            for tap in 0..work.taps {
                let from = work.patch.add(at + *work.offsets.add(tap) as usize);
                let weights = work.weights.wrapping_add(tap * weight_pitch + at * weight_step);
                for i in 0..LINES {
                    results[i] = take(results[i], V::load(from.add(lines[i] * work.step)), weights);
                }
            }
            for i in 0..LINES {
                results[i].store(work.out.add(lines[i] * work.len + at));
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
                Self::Weighted if work.taps == 9 && work.weights_vary => nine_by_pixel::<V>(work),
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
    /// The epilogue, if rows of results can go straight to the destination.
    clamp: Option<Clamp>,
    channels: Cut,
    rows: Cut,
    cols: Cut,
}

impl Windows {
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
                        self.load_weights(job, channels, len, weights);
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

fn max_in_place(command: &Command) -> Option<InPlace> {
    let Skeleton::Pool(window, Pooling::Max) = command.skeleton else { return None };
    InPlace::new(command, window, directions(command, &window)?)
}

fn of_pool(command: &Command, workers: usize) -> Option<Windows> {
    let Skeleton::Pool(ref window, _) = command.skeleton else { return None };
    let directions =
        directions(command, window).filter(|_| layout(command, 1).dtype.lane() == Some(Lane::Float))?;
    Some(Windows::new(command, directions, workers))
}

pub(in crate::host) fn plan_pool(command: &Command, workers: usize, _: bool) -> Plan {
    let staged = || of_pool(command, workers).map_or(Plan::default(), |windows| windows.plan(workers));
    max_in_place(command).map_or_else(staged, |windows| windows.plan(workers))
}

pub(in crate::host) unsafe fn pool(job: &Job<'_>) {
    let Skeleton::Pool(ref window, pooling) = job.command.skeleton else { return };
    if let Some(windows) = max_in_place(job.command) {
        return windows.max_pool(job);
    }
    match (of_pool(job.command, job.worker_count()), pooling) {
        (None, Pooling::Max) => direct::max_pool(job),
        (None, _) => direct::average_pool(job),
        (Some(windows), Pooling::Max) => windows.run(job, Taps::Max, &|_, _, _| ()),
        (Some(windows), Pooling::Average { count_padding }) => {
            windows.run(job, Taps::Sum, &|region, sums, pitch| {
                windows.divide(window, count_padding, region, sums, pitch)
            });
        }
    }
}
