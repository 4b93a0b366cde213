//! Depthwise convolution through padded input tiles.
//!
//! Vectors run along the rows of one channel where those are long and windows one apart, and else
//! across channels.
//!
//! Takes: any types and strides.
//! Scratch, for each worker: a padded tile of about [`TILE_FLOATS`], its results, and its weights.

use super::clamp::{self, Clamp};
use super::padded_kernels::{Runs, SIDE_BY_SIDE, nine_taps_along_rows};
use super::{arithmetic, cost, is_nchw, load_weights};
use crate::command::Command;
use crate::host::blocked::arithmetic::Arithmetic;
use crate::host::blocked::padded_tile::PaddedTile;
use crate::host::blocked::scratch::{Buffers, LINE_WORDS};
use crate::host::blocked::tiling::{Span, Tiling, balance, unravel, volume};
use crate::host::blocked::windows::{OutputTile, Windows};
use crate::host::evaluator::Evaluator;
use crate::host::grid::{Tile, size, stride};
use crate::host::job::{Job, Target, layout};
use crate::host::view::View2d;
use crate::simd::with_vector;

/// The floats that a padded tile should stay within.
const TILE_FLOATS: usize = 32 * 1024;
/// Likewise for one of a single channel, which should stay in the first cache.
const PLANAR_TILE_FLOATS: usize = 4096;
/// The shortest row of outputs that vectors run along.
pub(super) const LEAST_PLANAR_COLS: usize = 24;
/// The most channels of one task.
const MAX_CHANNELS: usize = 256;
/// The floats in one row of a vertical strip of the tile.
const STRIP_FLOATS: usize = 1280;

/// Such a command and its tiling. A task computes some channels of a tile of outputs.
pub(in crate::host::blocked) struct Padded {
    windows: Windows,
    arithmetic: Arithmetic,
    images: usize,
    lanes: usize,
    /// Vectors run along a row of one channel.
    planar: bool,
    /// The epilogue, if rows of results can go straight to the destination.
    clamp: Option<Clamp>,
    channels: Tiling,
    rows: Tiling,
    cols: Tiling,
}

/// One task, and its worker's buffers.
struct Task {
    outputs: OutputTile,
    channels: Span,
    tile: *mut f32,
    results: *mut f32,
    weights: *mut f32,
    tap_offsets: *mut u32,
    /// A later task's input.
    ahead: *const u8,
    ahead_bytes: usize,
}

impl Padded {
    pub fn new(command: &Command, windows: Windows, target: Target) -> Self {
        let (Windows { y, x, .. }, input, lanes) = (windows, layout(command, 1), target.level.lanes());
        let (images, channels) = (size(input.shape(), 0), size(input.shape(), 1));
        let (is_nchw, arithmetic) = (is_nchw(command), arithmetic(command, &windows));
        let planar = x.stride == 1 && (channels < 4 || (is_nchw && x.outputs >= LEAST_PLANAR_COLS));
        let (mut channels, tile_pixels) = if planar {
            (Tiling::exact(channels, 1), PLANAR_TILE_FLOATS.max(2 * windows.area(1, 1)))
        } else {
            let most =
                if is_nchw { LINE_WORDS } else { (TILE_FLOATS / windows.area(4, 4)).clamp(1, MAX_CHANNELS) };
            let channels = Tiling::new(channels, most, lanes);
            (channels, TILE_FLOATS / channels.size)
        };
        let cols = x.tiling(usize::MAX, tile_pixels / y.extent(4));
        let mut rows = y.tiling(usize::MAX, tile_pixels / x.extent(cols.size));
        balance(&mut rows, MAX_CHANNELS, &mut channels, images * cols.count(), target.workers);
        let clamp = Clamp::of(command).filter(|_| stride(layout(command, 0), 3) == 1);
        Self { windows, arithmetic, images, lanes, planar, clamp, channels, rows, cols }
    }

    /// The tile and a vector to overrun into, the results, the weights, and the taps' offsets.
    pub fn buffers(&self) -> Buffers<4> {
        let (channels, taps) = (self.channels.size, self.windows.taps());
        let tile = self.windows.area(self.rows.size, self.cols.size) * channels + self.lanes;
        let results = self.rows.size * self.cols.size.next_multiple_of(self.lanes) * channels;
        Buffers([tile, results, taps * channels.max(self.lanes), taps])
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let (buffers, input) = (self.buffers(), job.layout(1));
        let counts = [self.cols.count(), self.rows.count(), self.channels.count(), self.images];
        // Tasks pass through a packed input in order, or image by image if they divide its pixels' channels.
        let is_packed = input.span().len() == input.size_bytes();
        let ahead_bytes = if is_packed { input.size_bytes() / volume(counts).max(1) } else { 0 };
        let divides_pixels = stride(input, 1) == 1 && self.channels.count() > 1;
        let tasks_ahead = if divides_pixels { counts[0] * counts[1] * counts[2] } else { 1 };
        job.split(volume(counts), cost(job, &self.windows), &|tasks, worker| {
            let [tile, results, weights, offsets] = buffers.of::<f32>(job, worker);
            let (tap_offsets, mut loaded) = (offsets.cast(), None);
            job.with_evaluator(|evaluator| {
                for number in tasks {
                    let [col_tile, row_tile, channel_tile, image] = unravel(number, counts);
                    let outputs =
                        OutputTile { image, rows: self.rows.tile(row_tile), cols: self.cols.tile(col_tile) };
                    let channels = self.channels.tile(channel_tile);
                    if loaded.replace(channel_tile) != Some(channel_tile) {
                        load_weights(
                            job,
                            &self.windows,
                            channels,
                            channels.len.next_multiple_of(self.lanes),
                            weights,
                        );
                    }
                    let ahead = job.base(1).cast_const().wrapping_add((number + tasks_ahead) * ahead_bytes);
                    let task =
                        Task { outputs, channels, tile, results, weights, tap_offsets, ahead, ahead_bytes };
                    if self.planar {
                        self.along_rows(job, evaluator, &task)
                    } else {
                        self.across_channels(job, evaluator, &task)
                    }
                }
            });
        });
    }

    /// Fills a task's padded tile, with `pitch` floats to a pixel, and its table of taps.
    unsafe fn load<'a>(&'a self, job: &Job<'_>, task: &'a Task, pitch: usize) -> PaddedTile<'a> {
        let tile = PaddedTile::new(&self.windows, &task.outputs, task.tile, pitch);
        let [zero_point, _] = job.command.zero_points();
        tile.load(job, task.channels, zero_point as u32);
        self.arithmetic.prepare(job.level, task.tile, tile.height * tile.width * pitch, zero_point);
        tile.tap_offsets(task.tap_offsets);
        tile
    }

    /// A task's `count` runs of `len` results, from the start of its tile.
    fn runs(&self, task: &Task, count: usize, len: usize, input_pitch: usize) -> Runs {
        Runs {
            input: task.tile,
            input_pitch,
            count,
            len,
            tap_offsets: task.tap_offsets,
            taps: self.windows.taps(),
            weights: task.weights,
            weights_vary: !self.planar,
            out: task.results,
            ahead: task.ahead,
            ahead_bytes: task.ahead_bytes,
        }
    }

    /// A run is the channels of a pixel. Strips are so narrow that their rows stay in the first cache.
    unsafe fn across_channels(&self, job: &Job<'_>, evaluator: &mut Evaluator<'_>, task: &Task) {
        let (Windows { y, x, .. }, OutputTile { rows, cols, .. }) = (&self.windows, task.outputs);
        let pitch = task.channels.len.next_multiple_of(self.lanes);
        let tile = self.load(job, task, pitch);
        let mut runs = self.runs(task, 0, pitch, x.stride * pitch);
        let strips = Tiling::new(cols.len, (STRIP_FLOATS / runs.input_pitch.max(1)).max(2 * SIDE_BY_SIDE), 1);
        runs.ahead_bytes /= (strips.count() * rows.len).max(1);
        for strip in strips.iter() {
            for row in 0..rows.len {
                runs.input = tile.values.add((row * y.stride * tile.width + strip.start * x.stride) * pitch);
                runs.out = task.results.add((row * cols.len + strip.start) * pitch);
                runs.count = strip.len;
                runs.compute(job.level, self.arithmetic);
                runs.ahead = runs.ahead.wrapping_add(runs.ahead_bytes);
            }
        }
        self.arithmetic.restore(job.level, task.results, rows.len * cols.len * pitch);
        task.outputs.finish(job, evaluator, task.channels, task.results, pitch);
    }

    /// A run is a row of one channel.
    unsafe fn along_rows(&self, job: &Job<'_>, evaluator: &mut Evaluator<'_>, task: &Task) {
        let (tile, OutputTile { rows, cols, .. }) = (self.load(job, task, 1), task.outputs);
        tile.values.add(tile.height * tile.width).write_bytes(0, self.lanes);
        let pitch = cols.len.next_multiple_of(self.lanes);
        let runs = self.runs(task, rows.len, pitch, self.windows.y.stride * tile.width);
        let outputs =
            Tile { axes: [2, 3], rows: rows.len, cols: cols.len, ..task.outputs.row(0, task.channels) };
        let results = View2d::of_lanes(task.results, pitch);
        if self.arithmetic != Arithmetic::Integers && runs.taps == 9 {
            let (clamp, mut terms) = (self.clamp.unwrap_or(Clamp::NONE), [0.0; 2]);
            clamp.load_terms(job, task.channels, terms.as_mut_ptr());
            let to = if self.clamp.is_some() { job.view(0, &outputs) } else { results };
            let is_packed =
                to.strides[0] == cols.len as isize && clamp::is_aligned(&to, cols.len, self.lanes);
            let non_temporal = self.clamp.is_some() && evaluator.non_temporal() && is_packed;
            with_vector!(
                job.level,
                nine_taps_along_rows::<V>(runs, cols.len, terms, clamp.bounds, to, non_temporal)
            );
            if self.clamp.is_some() {
                return;
            }
        } else {
            runs.compute(job.level, self.arithmetic);
        }
        self.arithmetic.restore(job.level, task.results, rows.len * pitch);
        evaluator.finish(&outputs, results);
    }
}
