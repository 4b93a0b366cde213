//! Depthwise convolution and max pooling that read a channels-last f32 image where it lies.
//!
//! Windows at the border leave out the taps in the padding, so nothing is copied.

use super::clamp::{self, Clamp};
use super::fetch::Fetch;
use super::patch::{Direction, Region, load_taps};
use super::{Buffers, Cut, LINE, cost, digits};
use crate::DType;
use crate::backend::Plan;
use crate::command::{Command, Window};
use crate::host::direct::taps_inside;
use crate::host::grid::{PerAxis, size, stride};
use crate::host::job::{Job, layout};
use crate::host::plane::Plane;
use crate::host::simd::{MAX_LANES, Vector, with_vector};

/// About the floats of one region's results.
const REGION_FLOATS: usize = 4096;
/// How many neighbouring windows share each weight that is loaded.
const PIXELS: usize = 4;

/// Neighbouring windows that have the same taps inside the image.
#[derive(Clone, Copy)]
struct Work {
    /// The first window's first such tap.
    from: *const f32,
    /// The distances to the next window, the next row of taps, and the next tap in a row.
    steps: [isize; 3],
    taps: [usize; 2],
    /// Set for windows that are three pixels wide and one apart, which share the pixels that they
    /// load. It tells whether the first window starts in the padding, and whether the last ends there.
    overlap: Option<[bool; 2]>,
    /// That tap's run of weights, and the floats to the next row of taps. A maximum reads none.
    weights: (*const f32, usize),
    channels: usize,
    /// The terms and the bounds of a [`Clamp`].
    clamp: (*const f32, [f32; 2]),
    /// The first window's results, and the distance to the next one's.
    out: (*mut f32, isize),
    streams: bool,
    /// How many of the first windows are stored already.
    stored: usize,
    /// Input that later windows will read, and how many of its pixels go by for each window.
    ahead: (*const u8, usize),
}

impl Work {
    /// The bytes of input that go by while this many results are computed.
    #[inline(always)]
    fn passed_bytes(&self, results: usize) -> usize {
        results * size_of::<f32>() * self.ahead.1
    }

    /// Leaves out the first windows.
    #[inline(always)]
    fn skip(&mut self, windows: usize) {
        self.from = self.from.wrapping_offset(self.steps[0].wrapping_mul(windows as isize));
        self.out.0 = self.out.0.wrapping_offset(self.out.1.wrapping_mul(windows as isize));
        self.ahead.0 = self.ahead.0.wrapping_add(self.passed_bytes(windows * self.channels));
    }
}

/// The results of `P` windows, in `N` vectors from a channel.
#[inline(always)]
unsafe fn apart<V: Vector, const MAX: bool, const P: usize, const N: usize>(
    work: &Work,
    at: usize,
) -> [[V; N]; P] {
    let Work { from, steps: [next, down, across], taps: [rows, cols], weights, channels, .. } = *work;
    let mut results = [[V::splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); N]; P];
    for row in 0..rows {
        for col in 0..cols {
            let from = from.offset(row as isize * down + col as isize * across).add(at);
            let weights = weights.0.wrapping_add(row * weights.1 + col * channels + at);
            for j in 0..N {
                let weight = if MAX { V::zero() } else { V::load(weights.add(j * V::LANES)) };
                for i in 0..P {
                    let x = V::load(from.offset(i as isize * next).add(j * V::LANES));
                    results[i][j] =
                        if MAX { x.max_or_nan(results[i][j]) } else { x.fma(weight, results[i][j]) };
                }
            }
        }
    }
    results
}

/// Likewise for weighted windows that [overlap](Work::overlap).
#[inline(always)]
unsafe fn overlapping<V: Vector, const P: usize, const N: usize>(
    work: &Work,
    at: usize,
    padded: [bool; 2],
) -> [[V; N]; P] {
    let Work { steps: [next, down, _], channels, .. } = *work;
    let (mut from, mut weights) = (work.from.wrapping_add(at), work.weights.0.wrapping_add(at));
    let mut results = [[V::zero(); N]; P];
    for _ in 0..work.taps[0] {
        for j in 0..N {
            let mut three = [V::zero(); 3];
            for col in 0..3 {
                three[col] = V::load(weights.add(col * channels + j * V::LANES));
            }
            for pixel in 0..P + 2 {
                if (pixel == 0 && padded[0]) || (pixel == P + 1 && padded[1]) {
                    continue;
                }
                let x = V::load(from.wrapping_offset(pixel as isize * next).add(j * V::LANES));
                for col in 0..3 {
                    if let Some(sums) = results.get_mut(pixel.wrapping_sub(col)) {
                        sums[j] = x.fma(three[col], sums[j]);
                    }
                }
            }
        }
        (from, weights) = (from.wrapping_offset(down), weights.add(3 * channels));
    }
    results
}

/// Stores `P` windows in groups of `N` vectors from a channel, and returns the channel after them.
#[inline(always)]
unsafe fn groups<V: Vector, const MAX: bool, const P: usize, const N: usize>(
    work: &Work,
    mut at: usize,
) -> usize {
    let Work { channels, clamp: (terms, bounds), out: (out, pitch), streams, .. } = *work;
    let next = work.ahead.0.wrapping_add(work.passed_bytes(P * at));
    let mut fetch = Fetch { next, step_bytes: P * N * size_of::<V>() };
    while at + N * V::LANES <= channels {
        for _ in 0..work.ahead.1 {
            fetch.step();
        }
        let results = match work.overlap {
            Some(padded) if P > 1 && !MAX => overlapping::<V, P, N>(work, at, padded),
            _ => apart::<V, MAX, P, N>(work, at),
        };
        macro_rules! store {
            ($streams:expr) => {
                for i in 0..P {
                    for j in 0..if i < work.stored { 0 } else { N } {
                        let at = at + j * V::LANES;
                        let terms = [V::load(terms.add(at)), V::load(terms.add(channels + at))];
                        clamp::store(
                            results[i][j],
                            terms,
                            bounds,
                            out.offset(i as isize * pitch).add(at),
                            $streams,
                        );
                    }
                }
            };
        }
        if streams {
            store!(true)
        } else {
            store!(false)
        }
        at += N * V::LANES;
    }
    at
}

#[inline(always)]
unsafe fn windows<V: Vector, const MAX: bool>(mut work: Work, count: usize) {
    let (overlap, mut done) = (work.overlap, 0);
    if count < PIXELS {
        for _ in 0..count {
            groups::<V, MAX, 1, 1>(&work, groups::<V, MAX, 1, 4>(&work, 0));
            work.skip(1);
        }
        return;
    }
    loop {
        let rest = count - done - PIXELS;
        work.overlap = overlap.map(|[first, last]| [first && done == 0, last && rest == 0]);
        groups::<V, MAX, PIXELS, 1>(&work, groups::<V, MAX, PIXELS, 2>(&work, 0));
        if rest == 0 {
            return;
        }
        // The last group may repeat some windows.
        work.skip(rest.min(PIXELS));
        (done, work.stored) = (done + rest.min(PIXELS), PIXELS.saturating_sub(rest));
    }
}

/// Such a command, and how its work is cut.
pub(super) struct InPlace {
    window: Window,
    directions: [Direction; 2],
    channels: usize,
    /// The epilogue, if results go straight to the destination.
    clamp: Option<Clamp>,
    rows: Cut,
    cols: Cut,
}

impl InPlace {
    pub fn new(command: &Command, window: Window, directions: [Direction; 2]) -> Option<Self> {
        let ([y, x], input) = (directions, layout(command, 1));
        let channels = size(input.shape(), 1);
        let suits = channels.is_multiple_of(MAX_LANES) && (1..=REGION_FLOATS).contains(&channels);
        (suits && input.dtype == DType::F32 && stride(input, 1) == 1).then(|| {
            let clamp = Clamp::of(command).filter(|_| stride(layout(command, 0), 1) == 1);
            let pixels = REGION_FLOATS * if clamp.is_some() { 4 } else { 1 } / channels;
            let cols = Cut::new(x.outputs, pixels.max(4 * PIXELS), PIXELS);
            let rows = Cut::new(y.outputs, (pixels / x.outputs.max(1)).max(1), 1);
            Self { window, directions, channels, clamp, rows, cols }
        })
    }

    /// The weights and the clamp's terms, of which all workers share the first's; and the results.
    fn buffers(&self) -> Buffers<3> {
        let [y, x] = self.directions;
        let results = if self.clamp.is_some() { 0 } else { self.rows.step * self.cols.step };
        Buffers([y.taps * x.taps, 2, results].map(|runs| runs * self.channels))
    }

    pub fn plan(&self, workers: usize) -> Plan {
        self.buffers().plan(0, workers, 0)
    }

    /// Computes one row of a region into `out`, which is pixels by channels.
    unsafe fn line<const MAX: bool>(
        &self,
        job: &Job<'_>,
        region: &Region,
        row: usize,
        shared: [*const f32; 2],
        out: Plane,
        streams: bool,
    ) {
        let ([y, x], channels, [weights, terms]) = (self.directions, self.channels, shared);
        let (top, first_row, rows) = taps_inside(&self.window, 0, region.rows.0 + row, y.inputs);
        let line = job.plane_at(1, &PerAxis([region.image, 0, first_row, 0, 0, 0, 0]), [2, 3]);
        let step = |k: usize, pair: [u32; 2]| line.strides[k].wrapping_mul(pair[k] as isize);
        let steps =
            [step(1, self.window.stride), step(0, self.window.dilation), step(1, self.window.dilation)];
        // What is fetched starts a few pixels into the last row that these windows read.
        let last_row = ((region.rows.0 + row) * y.stride + y.extent(1) - 1) * y.unit;
        let lead = line.at(last_row.wrapping_sub(y.padding).wrapping_sub(first_row), 4 * PIXELS);
        let pace = cost(self.window.stride.map(|stride| stride as usize)).min(4);
        let (mut col, end) = (region.cols.0, region.cols.0 + region.cols.1);
        let overlaps = !MAX && x.slides() && region.cols.1 >= PIXELS;
        while col < end {
            let (left, first_col, cols, count) = if overlaps {
                (0, col.wrapping_sub(x.padding), x.taps, end - col)
            } else {
                let (left, first_col, cols) = taps_inside(&self.window, 1, col, x.inputs);
                let alike =
                    if cols == x.taps { (col..end).rev().find(|&last| x.is_inside(last)) } else { None };
                (left, first_col, cols, alike.unwrap_or(col) + 1 - col)
            };
            let pitch = x.taps * channels;
            let work = Work {
                from: line.at(0, first_col).address().cast_const().cast(),
                steps,
                taps: [rows, cols],
                overlap: overlaps.then(|| [col < x.padding, !x.is_inside(end - 1)]),
                weights: (weights.wrapping_add(top.min(y.taps) * pitch + left.min(x.taps) * channels), pitch),
                channels,
                clamp: (terms, self.clamp.unwrap_or(Clamp::NONE).bounds),
                out: (out.at(col - region.cols.0, 0).address().cast(), out.strides[0]),
                streams,
                stored: 0,
                ahead: (lead.at(0, col.wrapping_mul(pace)).address().cast_const(), pace),
            };
            with_vector!(job.level, windows::<V, MAX>(work, count));
            col += count;
        }
    }

    pub unsafe fn convolve(&self, job: &Job<'_>) {
        load_taps(job, &self.directions, (0, self.channels), self.channels, self.buffers().of(job, 0)[0]);
        self.run::<false>(job);
    }

    pub unsafe fn max_pool(&self, job: &Job<'_>) {
        self.run::<true>(job);
    }

    unsafe fn run<const MAX: bool>(&self, job: &Job<'_>) {
        let ([y, x], buffers, channels) = (self.directions, self.buffers(), self.channels);
        let [weights, terms, _] = buffers.of(job, 0);
        self.clamp.unwrap_or(Clamp::NONE).load(job, 0, channels, terms);
        let counts = [self.cols.parts(), self.rows.parts(), size(job.layout(0).shape(), 0)];
        job.split(
            cost(counts),
            cost([job.layout(0).len(), (y.taps * x.taps).div_ceil(4)]),
            &|tasks, worker| {
                let [.., results] = buffers.of(job, worker);
                job.with_evaluator(|evaluator| {
                    for [col_part, row_part, image] in tasks.map(|task| digits(task, counts)) {
                        let region =
                            Region { image, rows: self.rows.part(row_part), cols: self.cols.part(col_part) };
                        for row in 0..region.rows.1 {
                            let out = match self.clamp {
                                Some(_) => job.plane(0, &region.line(row, (0, channels))),
                                None => {
                                    Plane::of_lanes(results.add(row * region.cols.1 * channels), channels)
                                }
                            };
                            let streams = evaluator.streams
                                && self.clamp.is_some()
                                && clamp::is_aligned(&out, channels, LINE);
                            self.line::<MAX>(job, &region, row, [weights, terms], out, streams);
                        }
                        if self.clamp.is_none() {
                            region.finish(job, evaluator, (0, channels), results, channels);
                        }
                    }
                });
            },
        );
    }
}
