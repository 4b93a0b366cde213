//! Depthwise convolution and max pooling that read a channels-last image where it lies.
//!
//! Vectors run across channels, and bytes become floats as they are loaded. Windows at the border leave out the taps
//! in the padding.
//!
//! Takes: f32, or for a convolution bytes, whose channels are neighbours, fill a vector, and are at most [`TILE_FLOATS`].
//! Scratch, for each worker: the weights, a [`Clamp`]'s terms, and without a clamp a tile of results.
//! Packed: a recording's constant weights, as a run for each tap: of bytes if they are bytes, else of f32.

use super::clamp::{self, Clamp};
use super::nhwc_kernels::{self, Block, Form, Output, Values, WINDOWS};
use super::{Combine, arithmetic, load_weights};
use crate::DType;
use crate::backend::Plan;
use crate::command::Command;
use crate::host::blocked::arithmetic::Arithmetic;
use crate::host::blocked::scratch::{Buffers, LINE_WORDS, WORD_BYTES, packed};
use crate::host::blocked::tiling::{Span, Tiling, balance, unravel, volume};
use crate::host::blocked::windows::{OutputTile, Windows, nchw};
use crate::host::grid::{size, stride};
use crate::host::job::{Job, Target, layout, useful_workers};
use crate::host::rearrange;
use crate::host::view::View2d;
use crate::simd::Level;

/// About the floats of one task's results.
const TILE_FLOATS: usize = 4096;
/// A smaller input is likely to be in the cache, and is not prefetched.
const PREFETCHED_BYTES: usize = 1 << 20;

/// Such a command and its tiling. A task computes all channels of a tile of outputs.
pub(in crate::host::blocked) struct Nhwc {
    windows: Windows,
    form: Form,
    /// The level whose vectors suit the channels.
    level: Level,
    channels: usize,
    has_bytes: bool,
    /// The epilogue, if results go straight to the destination.
    clamp: Option<Clamp>,
    rows: Tiling,
    cols: Tiling,
    /// About its work, in elements touched.
    cost: usize,
}

impl Nhwc {
    pub fn new(command: &Command, windows: Windows, combine: Combine, target: Target) -> Option<Self> {
        let input = layout(command, 1);
        let (images, channels) = (size(input.shape(), 0), size(input.shape(), 1));
        let form = match (combine, input.dtype) {
            (Combine::Max, DType::F32) => Form::Max,
            (Combine::Weighted, DType::F32 | DType::I8 | DType::U8)
                if arithmetic(command, &windows) != Arithmetic::Integers =>
            {
                Form::weighted(&windows.x, target.level)
            }
            _ => return None,
        };
        // A few channels are better in narrow vectors that they fill than in wide ones that overlap.
        let fills = |level: &Level| {
            let lanes = level.widest_lanes();
            channels.is_multiple_of(lanes)
                || channels >= if lanes > level.lanes() { 3 * lanes } else { lanes }
        };
        let level = target
            .level
            .lineage()
            .find(fills)
            .filter(|_| stride(input, 1) == 1 && (1..=TILE_FLOATS).contains(&channels))?;
        let clamp = Clamp::of(command).filter(|_| stride(layout(command, 0), 1) == 1);
        let pixels = if clamp.is_some() { 4 * TILE_FLOATS } else { TILE_FLOATS } / channels;
        let cols = Tiling::new(windows.x.outputs, pixels.max(4 * WINDOWS), WINDOWS);
        let mut rows = Tiling::new(windows.y.outputs, (pixels / windows.x.outputs.max(1)).max(1), 1);
        let has_bytes = input.dtype != DType::F32;
        // Bytes take longer to load, and to become levels again.
        let cost = volume([layout(command, 0).len(), windows.taps().div_ceil(4) + usize::from(has_bytes)]);
        balance(
            &mut rows,
            1,
            &mut Tiling::exact(1, 1),
            volume([images, cols.count()]),
            useful_workers(target.workers, cost),
        );
        Some(Self { windows, form, level, channels, has_bytes, clamp, rows, cols, cost })
    }

    /// The weights and the clamp's terms, of which all workers share the first's; and the results.
    fn buffers(&self) -> Buffers<3> {
        let result_pixels = if self.clamp.is_some() { 0 } else { self.rows.size * self.cols.size };
        Buffers([self.windows.taps(), 2, result_pixels].map(|runs| runs * self.channels))
    }

    pub fn plan(&self, workers: usize, packs: bool) -> Plan {
        let weights = self.windows.taps() * self.channels;
        let words = if self.has_bytes { weights.div_ceil(WORD_BYTES) } else { weights };
        self.buffers().plan(workers, if packs { words } else { 0 })
    }

    pub unsafe fn pack(&self, job: &Job<'_>, packed: *mut u32) {
        let Windows { y, x, .. } = self.windows;
        if !self.has_bytes {
            return load_weights(job, &self.windows, Span::all(self.channels), self.channels, packed.cast());
        }
        let to = View2d::packed(job.layout(2).dtype, packed, self.channels);
        for row in 0..y.taps {
            let from = job.view_at(2, &nchw(0, 0, row, 0), [3, 0]);
            rearrange::copy(job.level, from, to.at(row * x.taps, 0), x.taps, self.channels);
        }
    }

    /// A run of f32 for each tap, which is in `room` unless it is packed so.
    unsafe fn weights(&self, job: &Job<'_>, room: *mut f32) -> *const f32 {
        let len = self.windows.taps() * self.channels;
        match packed(job) {
            Some(packed) if self.has_bytes => {
                View2d::packed(job.layout(2).dtype, packed, len).load(job.level, 1, len, room.cast(), len);
                Arithmetic::ExactFloats.prepare(job.level, room, len, job.command.zero_points()[1]);
            }
            Some(packed) => return packed.cast(),
            None if self.form == Form::Max => {}
            None => load_weights(job, &self.windows, Span::all(self.channels), self.channels, room),
        }
        room
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let (buffers, channels) = (self.buffers(), Span::all(self.channels));
        let [weights, terms, _] = buffers.of(job, 0);
        let weights = self.weights(job, weights);
        if let Some(clamp) = &self.clamp {
            clamp.load_terms(job, channels, terms);
        }
        let counts = [self.cols.count(), self.rows.count(), size(job.layout(0).shape(), 0)];
        job.split(volume(counts), self.cost, &|tasks, worker| {
            let [.., results] = buffers.of::<f32>(job, worker);
            job.with_evaluator(|evaluator| {
                for [col_tile, row_tile, image] in tasks.map(|task| unravel(task, counts)) {
                    let outputs =
                        OutputTile { image, rows: self.rows.tile(row_tile), cols: self.cols.tile(col_tile) };
                    let output = match self.clamp {
                        Some(Clamp { bounds, .. }) => {
                            let (to, row_pitch) =
                                (job.view(0, &outputs.row(0, channels)), stride(job.layout(0), 2));
                            let non_temporal = evaluator.non_temporal()
                                && clamp::is_aligned(&to, channels.len, LINE_WORDS)
                                && row_pitch % LINE_WORDS as isize == 0;
                            let values = Values::Clamped { terms, bounds, non_temporal };
                            Output { first: to.address().cast(), pitches: [row_pitch, to.strides[0]], values }
                        }
                        None => {
                            let pitches =
                                [outputs.cols.len * channels.len, channels.len].map(|pitch| pitch as isize);
                            Output { first: results, pitches, values: Values::Results }
                        }
                    };
                    self.compute(job, &outputs, weights, output);
                    if self.clamp.is_none() {
                        outputs.finish(job, evaluator, channels, results, channels.len);
                    }
                }
            });
        });
    }

    /// Computes a tile, in blocks of windows that have the same taps inside the image.
    unsafe fn compute(&self, job: &Job<'_>, outputs: &OutputTile, weights: *const f32, output: Output) {
        let (Windows { window, y, x }, channels) = (&self.windows, self.channels);
        let image = job.view_at(1, &nchw(outputs.image, 0, 0, 0), [2, 3]);
        let steps =
            |pixels: [u32; 2]| [0, 1].map(|axis| image.strides[axis].wrapping_mul(pixels[axis] as isize));
        let (window_steps, tap_steps) = (steps(window.stride), steps(window.dilation));
        let prefetches = job.layout(1).size_bytes() >= PREFETCHED_BYTES;
        let prefetched_pixels =
            volume(window.stride.map(|stride| stride as usize)).min(4) * usize::from(prefetches);
        let mut row = outputs.rows.start;
        while row < outputs.rows.end() {
            let (tap_rows, input_row) = self.windows.rows_inside(row);
            let (rows, mut col) = (y.alike(row, outputs.rows.end()), outputs.cols.start);
            while col < outputs.cols.end() {
                let ((tap_cols, input_col), cols) = match self.form {
                    Form::Sliding { .. } => (
                        (Span::all(x.taps), (col * x.stride).wrapping_sub(x.padding)),
                        outputs.cols.end() - col,
                    ),
                    _ => (self.windows.cols_inside(col), x.alike(col, outputs.cols.end())),
                };
                let first_tap = tap_rows.start.min(y.taps) * x.taps + tap_cols.start.min(x.taps);
                // Prefetching starts a few pixels into the last row that these windows read.
                let last_row = ((row * y.stride + y.extent(1) - 1) * y.subsampling).wrapping_sub(y.padding);
                let block = Block {
                    windows: [rows, cols],
                    channels,
                    input: image.at(input_row, input_col).address(),
                    zero_point: job.command.zero_points()[0],
                    window_steps,
                    tap_steps,
                    taps: [tap_rows.len, tap_cols.len],
                    input_col,
                    input_cols: x.inputs,
                    weights: weights.wrapping_add(first_tap * channels),
                    weight_row_pitch: x.taps * channels,
                    output: output.at(row - outputs.rows.start, col - outputs.cols.start),
                    ahead: image.at(last_row, 4 * WINDOWS + col * prefetched_pixels).address(),
                    prefetched_pixels,
                };
                nhwc_kernels::compute(self.level, image.dtype, self.form, &block);
                col += cols;
            }
            row += rows;
        }
    }
}
