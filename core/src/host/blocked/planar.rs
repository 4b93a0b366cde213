//! Convolution with few filters in a group, which would leave most of a GEMM's panel empty.
//!
//! Each channel of a padded input tile is a plane, and vectors run along its pixels. Its rows count as one
//! long row, so short ones cost no more; the results that straddle two are not stored.
//!
//! Takes: any types and strides; windows that are one apart, and narrow beside the image.
//! Scratch: the weights; and for each worker, a tile of about [`TILE_WORDS`], its results and a table.

use super::arithmetic::Arithmetic;
use super::implicit_gemm::Conv;
use super::long_sums::LongSums;
use super::padded_tile::Interior;
use super::planes::Planes;
use super::scratch::{Buffers, LINE_WORDS, WORD_BYTES};
use super::tiling::{Span, Tiling, balance, unravel, volume};
use super::windows::{OutputTile, Windows, nchw};
use crate::backend::Plan;
use crate::command::Command;
use crate::host::evaluator::Evaluator;
use crate::host::grid::{Tile, div_rem};
use crate::host::job::{Job, Target, layout};
use crate::host::view::View2d;

/// The words that a tile should stay within, and that one plane of it should.
const TILE_WORDS: usize = 8192;
const PLANE_WORDS: usize = 2048;
/// The most filters of a group. A GEMM of many bytes multiplies so quickly that it takes over at half of this.
const MAX_FILTERS: usize = 8;
/// The fewest outputs of an image.
const LEAST_PIXELS: usize = 48;
/// The most weights of all groups.
const MAX_WEIGHTS: usize = 1 << 18;

/// Such a convolution and its tiling. A task computes all filters of a group in a tile of outputs.
pub(super) struct Planar {
    conv: Conv,
    arithmetic: Arithmetic,
    rows: Tiling,
    cols: Tiling,
    /// The blocks of a group's channels.
    channels: Tiling,
    /// The words from one filter's results to the next one's, and those that are read past the tile.
    pitch: usize,
    overrun: usize,
}

impl Planar {
    pub fn new(command: &Command, conv: Conv, target: Target) -> Option<Self> {
        let (windows @ Windows { y, x, .. }, dtypes) =
            (conv.windows, [1, 2].map(|k| layout(command, k).dtype));
        let has_many_bytes = dtypes[0].size_bytes() == 1 && conv.channels >= 8;
        let terms = volume([conv.channels, windows.taps()]);
        let suits = conv.filters <= if has_many_bytes { MAX_FILTERS / 2 } else { MAX_FILTERS }
            && (y.stride, x.stride) == (1, 1)
            && windows.area(1, 1) <= PLANE_WORDS / 2
            && volume([y.outputs, x.outputs]) >= LEAST_PIXELS
            && volume([terms, conv.groups, conv.filters]) <= MAX_WEIGHTS;
        if !suits {
            return None;
        }
        let channels = Tiling::exact(conv.channels, conv.channels.min(LINE_WORDS));
        let pixels = (TILE_WORDS / channels.size).min(PLANE_WORDS).max(4 * windows.area(1, 1));
        let cols = x.tiling(usize::MAX, pixels / y.extent(y.outputs.min(2 * y.extent(1) - 1)));
        let mut rows = y.tiling(usize::MAX, pixels / x.extent(cols.size));
        let others = volume([conv.images, conv.groups, cols.count()]);
        balance(&mut rows, 1, &mut Tiling::exact(1, 1), others, target.workers);
        let (arithmetic, overrun) = (Arithmetic::of(dtypes, terms), Planes::step(target.level));
        let pitch = (rows.size * x.extent(cols.size)).next_multiple_of(overrun);
        (x.extent(cols.size) <= 2 * cols.size).then_some(Self {
            conv,
            arithmetic,
            rows,
            cols,
            channels,
            pitch,
            overrun,
        })
    }

    /// The tile, the results, their totals, and where each tap of each channel starts in the tile.
    fn buffers(&self) -> Buffers<4> {
        let (windows, results) = (&self.conv.windows, self.conv.filters * self.pitch);
        let tile = windows.area(self.rows.size, self.cols.size) * self.channels.size + self.overrun;
        let totals = LongSums::words(results, self.channels.count());
        Buffers([tile, results, totals, self.channels.size * windows.taps()])
    }

    fn all_filters(&self) -> usize {
        self.conv.groups * self.conv.filters
    }

    fn weight_words(&self) -> usize {
        self.conv.channels * self.conv.windows.taps() * self.all_filters()
    }

    pub fn plan(&self, workers: usize) -> Plan {
        let mut plan = self.buffers().plan(workers, 0);
        plan.scratch_bytes += (self.weight_words() + self.overrun) * WORD_BYTES;
        plan
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let (conv, buffers, taps) = (&self.conv, self.buffers(), self.conv.windows.taps());
        // The weights follow the last worker's buffers, with a row of all filters for each tap of each channel.
        let ([weights, ..], filters) = (buffers.of::<f32>(job, job.worker_count()), self.all_filters());
        for tap in 0..taps {
            let (row, col) = div_rem(tap, conv.windows.x.taps);
            let from = job.view_at(2, &nchw(0, 0, row, col), [1, 0]);
            from.load(job.level, conv.channels, filters, weights.add(tap * filters).cast(), taps * filters);
        }
        self.arithmetic.prepare(job.level, weights, self.weight_words(), job.command.zero_points()[1]);
        let counts = [conv.groups, self.cols.count(), self.rows.count(), conv.images];
        let cost = volume([job.layout(0).len(), (conv.channels * taps).div_ceil(4)]);
        job.split(volume(counts), cost, &|tasks, worker| {
            let buffers = buffers.of(job, worker);
            job.with_evaluator(|evaluator| {
                for [group, col_tile, row_tile, image] in tasks.map(|task| unravel(task, counts)) {
                    let outputs =
                        OutputTile { image, rows: self.rows.tile(row_tile), cols: self.cols.tile(col_tile) };
                    self.multiply(job, buffers, weights.add(group * conv.filters), &outputs, group);
                    self.finish(job, evaluator, &outputs, group, buffers[1]);
                }
            });
        });
    }

    /// Leaves a task's results in its buffer.
    unsafe fn multiply(
        &self,
        job: &Job<'_>,
        [tile, results, totals, offsets]: [*mut u32; 4],
        weights: *const f32,
        outputs: &OutputTile,
        group: usize,
    ) {
        let (conv @ Conv { windows: Windows { y, x, .. }, .. }, level) = (&self.conv, job.level);
        let (width, taps) = (x.extent(outputs.cols.len), conv.windows.taps());
        let (area, [zero_point, _]) = (y.extent(outputs.rows.len) * width, job.command.zero_points());
        for k in 0..self.channels.size * taps {
            *offsets.add(k) = match k.checked_sub(taps) {
                Some(before) => *offsets.add(before) + area as u32,
                None => (k / x.taps * y.dilation * width + k % x.taps * x.dilation) as u32,
            };
        }
        let blocks = if self.arithmetic == Arithmetic::Floats { self.channels.count() } else { 0 };
        let sums = LongSums { results, totals, len: conv.filters * self.pitch, blocks };
        for (block, channels) in self.channels.iter().enumerate() {
            let (len, first) = (channels.len * area, group * conv.channels + channels.start);
            let interior = Interior::new(job, &conv.windows, outputs, first);
            let border = if interior.rows.len * interior.cols.len < area { 0 } else { len };
            core::slice::from_raw_parts_mut(tile, len + self.overrun)[border..].fill(zero_point as u32);
            load_planes(job, &interior, channels.len, tile, [area, width]);
            self.arithmetic.prepare(level, tile.cast(), len, zero_point);
            let planes = Planes {
                values: tile.cast(),
                offsets: core::slice::from_raw_parts(offsets, channels.len * taps),
                weights: weights.add(channels.start * taps * self.all_filters()),
                weight_pitch: self.all_filters(),
                rows: conv.filters,
                len: (outputs.rows.len - 1) * width + outputs.cols.len,
                out: results.cast(),
                out_pitch: self.pitch,
                accumulate: block > 0,
            };
            planes.sum(level, self.arithmetic);
            sums.after(block);
        }
        self.arithmetic.restore(level, results.cast(), sums.len);
    }

    /// Runs the epilogue a row at a time if the destination's channels interleave, and else a filter at a time.
    unsafe fn finish(
        &self,
        job: &Job<'_>,
        evaluator: &mut Evaluator<'_>,
        outputs: &OutputTile,
        group: usize,
        results: *const u32,
    ) {
        let (&OutputTile { rows, cols, .. }, count) = (outputs, self.conv.filters);
        let (width, filters) =
            (self.conv.windows.x.extent(cols.len), Span::all(count).shifted(group * count));
        if count > 1 && interleaves(&job.view(0, &outputs.row(0, filters))) {
            for row in 0..rows.len {
                let planes = View2d::of_lanes(results.add(row * width), self.pitch);
                evaluator.finish(&outputs.row(row, filters), planes.transposed());
            }
            return;
        }
        for filter in 0..count {
            let tile = Tile {
                axes: [2, 3],
                rows: rows.len,
                cols: cols.len,
                ..outputs.row(0, filters.shifted(filter))
            };
            evaluator.finish(&tile, View2d::of_lanes(results.add(filter * self.pitch), width));
        }
    }
}

/// Whether the channels of a view of pixels by channels are nearer than its pixels.
fn interleaves(pixels: &View2d) -> bool {
    pixels.strides[1].unsigned_abs() < pixels.strides[0].unsigned_abs()
}

/// Widens some channels of the input into their places in a tile.
unsafe fn load_planes(
    job: &Job<'_>,
    from: &Interior,
    channels: usize,
    tile: *mut u32,
    [area, width]: [usize; 2],
) {
    let (Interior { rows, cols, .. }, level) = (*from, job.level);
    let first = tile.add(rows.start * width + cols.start);
    if channels > 1 && interleaves(&from.row(0)) {
        for row in 0..rows.len {
            from.row(row).transposed().load(level, channels, cols.len, first.add(row * width), area);
        }
    } else if rows.len > 0 {
        for channel in 0..channels {
            from.plane(channel).load(level, rows.len, cols.len, first.add(channel * area), width);
        }
    }
}
