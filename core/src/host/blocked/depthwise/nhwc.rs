//! Depthwise convolution and max pooling that read a channels-last image where it lies.
//!
//! Vectors run across channels. Windows at the border leave out the taps in the padding.
//!
//! Takes: f32 input whose channels are neighbours, whole vectors, and at most [`TILE_FLOATS`].
//! Scratch, for each worker: the weights, a [`Clamp`]'s terms, and without a clamp a tile of results.

use super::clamp::{self, Clamp};
use super::{Combine, Prefetcher, cost, load_weights};
use crate::DType;
use crate::command::Command;
use crate::host::blocked::scratch::{Buffers, LINE_WORDS};
use crate::host::blocked::tiling::{Span, Tiling, unravel, volume};
use crate::host::blocked::windows::{OutputTile, Windows, nchw};
use crate::host::grid::{size, stride};
use crate::host::job::{Job, layout};
use crate::host::view::View2d;
use crate::simd::{Level, Vector, with_vector};

/// About the floats of one task's results.
const TILE_FLOATS: usize = 4096;
/// How many neighbouring windows share each weight that is loaded.
const PIXELS: usize = 4;

/// Such a command and its tiling. A task computes all channels of a tile of outputs.
pub(in crate::host::blocked) struct Nhwc {
    windows: Windows,
    is_max: bool,
    channels: usize,
    /// The epilogue, if results go straight to the destination.
    clamp: Option<Clamp>,
    rows: Tiling,
    cols: Tiling,
}

/// Where a row of outputs goes, as pixels by channels.
#[derive(Clone, Copy)]
struct Output {
    view: View2d,
    non_temporal: bool,
}

impl Nhwc {
    pub fn new(command: &Command, windows: Windows, combine: Combine, level: Level) -> Option<Self> {
        let input = layout(command, 1);
        let channels = size(input.shape(), 1);
        let suits = matches!(combine, Combine::Weighted | Combine::Max)
            && input.dtype == DType::F32
            && stride(input, 1) == 1
            && channels.is_multiple_of(level.lanes())
            && (1..=TILE_FLOATS).contains(&channels);
        suits.then(|| {
            let clamp = Clamp::of(command).filter(|_| stride(layout(command, 0), 1) == 1);
            let pixels = if clamp.is_some() { 4 * TILE_FLOATS } else { TILE_FLOATS } / channels;
            let cols = Tiling::new(windows.x.outputs, pixels.max(4 * PIXELS), PIXELS);
            let rows = Tiling::new(windows.y.outputs, (pixels / windows.x.outputs.max(1)).max(1), 1);
            Self { windows, is_max: combine == Combine::Max, channels, clamp, rows, cols }
        })
    }

    /// The weights and the clamp's terms, of which all workers share the first's; and the results.
    pub fn buffers(&self) -> Buffers<3> {
        let result_pixels = if self.clamp.is_some() { 0 } else { self.rows.size * self.cols.size };
        Buffers([self.windows.taps(), 2, result_pixels].map(|runs| runs * self.channels))
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let (buffers, channels) = (self.buffers(), Span::all(self.channels));
        let [weights, terms, _] = buffers.of(job, 0);
        if !self.is_max {
            load_weights(job, &self.windows, channels, channels.len, weights);
        }
        self.clamp.unwrap_or(Clamp::NONE).load_terms(job, channels, terms);
        let counts = [self.cols.count(), self.rows.count(), size(job.layout(0).shape(), 0)];
        job.split(volume(counts), cost(job, &self.windows), &|tasks, worker| {
            let [.., results] = buffers.of::<f32>(job, worker);
            job.with_evaluator(|evaluator| {
                for [col_tile, row_tile, image] in tasks.map(|task| unravel(task, counts)) {
                    let outputs =
                        OutputTile { image, rows: self.rows.tile(row_tile), cols: self.cols.tile(col_tile) };
                    for row in 0..outputs.rows.len {
                        let output = if self.clamp.is_some() {
                            let view = job.view(0, &outputs.row(row, channels));
                            let non_temporal = evaluator.non_temporal()
                                && clamp::is_aligned(&view, channels.len, LINE_WORDS);
                            Output { view, non_temporal }
                        } else {
                            let first = results.add(row * outputs.cols.len * channels.len);
                            Output { view: View2d::of_lanes(first, channels.len), non_temporal: false }
                        };
                        self.compute_row(job, &outputs, outputs.rows.start + row, weights, terms, output);
                    }
                    if self.clamp.is_none() {
                        outputs.finish(job, evaluator, channels, results, channels.len);
                    }
                }
            });
        });
    }

    /// Computes the part of one row of the image that lies in a tile.
    unsafe fn compute_row(
        &self,
        job: &Job<'_>,
        outputs: &OutputTile,
        row: usize,
        weights: *const f32,
        terms: *const f32,
        output: Output,
    ) {
        let (Windows { window, y, x }, channels) = (&self.windows, self.channels);
        let (tap_rows, input_row) = self.windows.rows_inside(row);
        let input = job.view_at(1, &nchw(outputs.image, 0, input_row, 0), [2, 3]);
        let [down, across] = input.strides;
        // Prefetching starts a few pixels into the last row that these windows read.
        let last_row = ((row * y.stride + y.extent(1) - 1) * y.subsampling).wrapping_sub(y.padding);
        let ahead = input.at(last_row.wrapping_sub(input_row), 4 * PIXELS);
        let prefetched_pixels = volume(window.stride.map(|stride| stride as usize)).min(4);
        let has_thin_padding = x.padding <= 1 && x.outputs < x.inputs + x.padding;
        let slides = !self.is_max && x.is_dense_three() && has_thin_padding && outputs.cols.len >= PIXELS;
        let (mut col, end) = (outputs.cols.start, outputs.cols.end());
        while col < end {
            let (tap_cols, input_col, count) = match slides {
                true => (Span::all(x.taps), col.wrapping_sub(x.padding), end - col),
                false => self.windows_alike(col, end),
            };
            let first_tap = tap_rows.start.min(y.taps) * x.taps + tap_cols.start.min(x.taps);
            let strip = Strip {
                input: input.at(0, input_col).address().cast_const().cast(),
                window_step: across.wrapping_mul(window.stride[1] as isize),
                tap_steps: [
                    down.wrapping_mul(window.dilation[0] as isize),
                    across.wrapping_mul(window.dilation[1] as isize),
                ],
                taps: [tap_rows.len, tap_cols.len],
                sliding: slides.then(|| Padding { before: col < x.padding, after: !x.is_inside(end - 1) }),
                weights: weights.wrapping_add(first_tap * channels),
                weight_row_pitch: x.taps * channels,
                channels,
                terms,
                bounds: self.clamp.unwrap_or(Clamp::NONE).bounds,
                out: output.view.at(col - outputs.cols.start, 0).address().cast(),
                out_pitch: output.view.strides[0],
                non_temporal: output.non_temporal,
                already_stored: 0,
                ahead: ahead.at(0, col.wrapping_mul(prefetched_pixels)).address(),
                prefetched_pixels,
            };
            if self.is_max {
                with_vector!(job.level, compute_strip::<V, true>(strip, count));
            } else {
                with_vector!(job.level, compute_strip::<V, false>(strip, count));
            }
            col += count;
        }
    }

    /// The columns of taps inside the input for the window at `col`, the first one's column there,
    /// and how many windows before `end` have the same.
    fn windows_alike(&self, col: usize, end: usize) -> (Span, usize, usize) {
        let (x, (taps, input_col)) = (&self.windows.x, self.windows.cols_inside(col));
        let last = if taps.len == x.taps { (col..end).rev().find(|&last| x.is_inside(last)) } else { None };
        (taps, input_col, last.unwrap_or(col) + 1 - col)
    }
}

/// Whether the first of some windows starts in the padding, and whether the last ends there.
#[derive(Clone, Copy)]
struct Padding {
    before: bool,
    after: bool,
}

/// Neighbouring windows that have the same taps inside the image. Distances are in floats.
#[derive(Clone, Copy)]
struct Strip {
    /// The first window's first such tap.
    input: *const f32,
    window_step: isize,
    /// The distances between rows of taps and between columns, and how many there are of each.
    tap_steps: [isize; 2],
    taps: [usize; 2],
    /// Set for windows that are three pixels wide and one apart, which share the pixels that they load.
    sliding: Option<Padding>,
    /// The first tap's weight for each channel. A maximum reads none.
    weights: *const f32,
    weight_row_pitch: usize,
    channels: usize,
    /// Those of a [`Clamp`].
    terms: *const f32,
    bounds: [f32; 2],
    out: *mut f32,
    out_pitch: isize,
    non_temporal: bool,
    /// How many of the first windows not to store.
    already_stored: usize,
    /// Input that later windows will read, and how many of its pixels go by for each window.
    ahead: *const u8,
    prefetched_pixels: usize,
}

impl Strip {
    /// Where prefetching has got to after this many results.
    #[inline(always)]
    fn ahead_after(&self, results: usize) -> *const u8 {
        self.ahead.wrapping_add(results * size_of::<f32>() * self.prefetched_pixels)
    }

    /// Leaves out the first windows.
    #[inline(always)]
    fn skip(&mut self, windows: usize) {
        self.input = self.input.wrapping_offset(self.window_step.wrapping_mul(windows as isize));
        self.out = self.out.wrapping_offset(self.out_pitch.wrapping_mul(windows as isize));
        self.ahead = self.ahead_after(windows * self.channels);
    }
}

#[inline(always)]
unsafe fn compute_strip<V: Vector, const MAX: bool>(mut strip: Strip, count: usize) {
    if count < PIXELS {
        for _ in 0..count {
            let channel = compute_channels::<V, MAX, 1, 4>(&strip, 0);
            compute_channels::<V, MAX, 1, 1>(&strip, channel);
            strip.skip(1);
        }
        return;
    }
    let (sliding, mut done) = (strip.sliding, 0);
    loop {
        let rest = count - done - PIXELS;
        strip.sliding =
            sliding.map(|ends| Padding { before: ends.before && done == 0, after: ends.after && rest == 0 });
        let channel = compute_channels::<V, MAX, PIXELS, 2>(&strip, 0);
        compute_channels::<V, MAX, PIXELS, 1>(&strip, channel);
        if rest == 0 {
            return;
        }
        // The last group may repeat some windows.
        let step = rest.min(PIXELS);
        strip.skip(step);
        (done, strip.already_stored) = (done + step, PIXELS - step);
    }
}

/// Computes and stores some windows, `VECTORS` at a time from a channel. Returns the channel after them.
#[inline(always)]
unsafe fn compute_channels<V: Vector, const MAX: bool, const WINDOWS: usize, const VECTORS: usize>(
    strip: &Strip,
    mut channel: usize,
) -> usize {
    let step_bytes = WINDOWS * VECTORS * size_of::<V>();
    let mut prefetcher = Prefetcher { next: strip.ahead_after(WINDOWS * channel), step_bytes };
    while channel + VECTORS * V::LANES <= strip.channels {
        for _ in 0..strip.prefetched_pixels {
            prefetcher.step();
        }
        let results = match strip.sliding {
            Some(padding) if WINDOWS > 1 && !MAX => {
                sliding_windows::<V, WINDOWS, VECTORS>(strip, channel, padding)
            }
            _ => separate_windows::<V, MAX, WINDOWS, VECTORS>(strip, channel),
        };
        // Two calls keep the choice out of the unrolled loops.
        if strip.non_temporal {
            store(strip, channel, &results, true)
        } else {
            store(strip, channel, &results, false)
        }
        channel += VECTORS * V::LANES;
    }
    channel
}

#[inline(always)]
unsafe fn store<V: Vector, const WINDOWS: usize, const VECTORS: usize>(
    strip: &Strip,
    channel: usize,
    results: &[[V; VECTORS]; WINDOWS],
    non_temporal: bool,
) {
    let Strip { channels, terms, bounds, out, out_pitch, already_stored, .. } = *strip;
    for i in 0..WINDOWS {
        if i >= already_stored {
            for j in 0..VECTORS {
                let at = channel + j * V::LANES;
                let terms = [V::load(terms.add(at)), V::load(terms.add(channels + at))];
                clamp::store(
                    results[i][j],
                    terms,
                    bounds,
                    out.offset(i as isize * out_pitch).add(at),
                    non_temporal,
                );
            }
        }
    }
}

/// The results of windows that each load their own taps.
#[inline(always)]
unsafe fn separate_windows<V: Vector, const MAX: bool, const WINDOWS: usize, const VECTORS: usize>(
    strip: &Strip,
    channel: usize,
) -> [[V; VECTORS]; WINDOWS] {
    let Strip { window_step, tap_steps: [down, across], taps: [rows, cols], channels, .. } = *strip;
    let mut results = [[V::splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); VECTORS]; WINDOWS];
    for row in 0..rows {
        for col in 0..cols {
            let input = strip.input.offset(row as isize * down + col as isize * across).add(channel);
            let weights = strip.weights.wrapping_add(row * strip.weight_row_pitch + col * channels + channel);
            for j in 0..VECTORS {
                let weight = if MAX { V::zero() } else { V::load(weights.add(j * V::LANES)) };
                for i in 0..WINDOWS {
                    let x = V::load(input.offset(i as isize * window_step).add(j * V::LANES));
                    results[i][j] =
                        if MAX { x.max_or_nan(results[i][j]) } else { x.fma(weight, results[i][j]) };
                }
            }
        }
    }
    results
}

/// The results of [sliding](Strip::sliding) windows: each pixel serves up to three of them.
#[inline(always)]
unsafe fn sliding_windows<V: Vector, const WINDOWS: usize, const VECTORS: usize>(
    strip: &Strip,
    channel: usize,
    padding: Padding,
) -> [[V; VECTORS]; WINDOWS] {
    let Strip { window_step, tap_steps: [down, _], taps: [rows, _], channels, .. } = *strip;
    let (mut input, mut weights) = (strip.input.wrapping_add(channel), strip.weights.wrapping_add(channel));
    let mut results = [[V::zero(); VECTORS]; WINDOWS];
    for _ in 0..rows {
        for j in 0..VECTORS {
            let mut row_weights = [V::zero(); 3];
            for col in 0..3 {
                row_weights[col] = V::load(weights.add(col * channels + j * V::LANES));
            }
            for pixel in 0..WINDOWS + 2 {
                if (pixel == 0 && padding.before) || (pixel == WINDOWS + 1 && padding.after) {
                    continue;
                }
                let x = V::load(input.wrapping_offset(pixel as isize * window_step).add(j * V::LANES));
                for col in 0..3 {
                    if let Some(sums) = results.get_mut(pixel.wrapping_sub(col)) {
                        sums[j] = x.fma(row_weights[col], sums[j]);
                    }
                }
            }
        }
        (input, weights) = (input.wrapping_offset(down), weights.add(3 * channels));
    }
    results
}
