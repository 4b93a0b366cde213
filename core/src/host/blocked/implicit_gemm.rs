//! Convolution as a GEMM of output pixels (M) by filters (N), where K runs over words of channels, then taps.
//!
//! The im2col matrix is never written: the microkernel reads a padded input tile through two tables.
//! It reads a channels-last image where it lies if the windows are single pixels.
//!
//! Takes: any types, strides and groups.
//! Scratch, for each worker: a padded tile of about [`TILE_WORDS`], a panel, a block of results and the tables.
//! Packed: a recording's constant weights, with each group's filters rounded up to whole panels.

use super::gemm::{BLOCK_K, MatrixB, Product, crowds_cache};
use super::long_sums::LongSums;
use super::microkernel::{Addressing, BlockA, Microkernel};
use super::padded_tile::PaddedTile;
use super::scratch::{Buffers, LINE_WORDS};
use super::tiling::{Span, Tiling, balance, unravel, volume};
use super::windows::{OutputTile, WindowAxis, Windows, nchw};
use super::zero_points::ZeroPoints;
use crate::backend::Plan;
use crate::host::evaluator::Evaluator;
use crate::host::grid::{NO_AXIS, div_rem, stride};
use crate::host::job::{Job, useful_workers};
use crate::host::view::View2d;

/// The most pixels and filters of one task's results.
const BLOCK_PIXELS: usize = 256;
const BLOCK_FILTERS: usize = 128;
/// The words that a padded tile should stay within.
const TILE_WORDS: usize = 48 * 1024;

/// A convolution; `channels` and `filters` are those of one group.
#[derive(Clone, Copy)]
pub(super) struct Conv {
    pub windows: Windows,
    pub images: usize,
    pub groups: usize,
    pub channels: usize,
    pub filters: usize,
    pub microkernel: &'static Microkernel,
    pub zero_points: ZeroPoints,
}

impl Conv {
    /// The elements of K for this many channels, which are padded to whole words.
    fn k_of(&self, channels: usize) -> usize {
        volume([self.microkernel.words(channels), self.microkernel.format.kr(), self.windows.taps()])
    }

    fn k(&self) -> usize {
        self.k_of(self.channels)
    }

    /// The words in the panels of one group.
    fn group_words(&self) -> usize {
        self.microkernel.panel_words(self.k(), self.microkernel.padded(self.filters))
    }

    /// About the work of the GEMM and its epilogue, in elements touched.
    pub fn cost(&self) -> usize {
        let Windows { y, x, .. } = self.windows;
        volume([self.images, self.groups, y.outputs, x.outputs, self.group_words() / 8 + 2 * self.filters])
    }

    /// Packs a panel with every tap of some channels of some filters.
    pub unsafe fn pack_weights(&self, job: &Job<'_>, channels: Span, filters: Span, panel: *mut u32) {
        let (Windows { y, x, .. }, weights) = (self.windows, job.layout(2));
        let (microkernel, nr) = (self.microkernel, self.microkernel.nr);
        if microkernel.format.kr() > 1 {
            for tap in 0..self.windows.taps() {
                let (row, col) = div_rem(tap, x.taps);
                let from = job.view_at(2, &nchw(filters.start, channels.start, row, col), [1, 0]);
                let first = panel.add(tap * microkernel.panel_words(1, nr));
                microkernel.pack_b_spaced(&from, [channels.len, filters.len], first, self.windows.taps());
            }
            return;
        }
        let k_axes = [(3, x.taps), (2, y.taps), (1, channels.len)];
        let innermost = k_axes.iter().find(|(_, len)| *len > 1).map_or(NO_AXIS, |(axis, _)| *axis);
        let mut reach = stride(weights, innermost);
        let k_has_one_stride = k_axes.iter().all(|&(axis, len)| {
            let follows = len == 1 || stride(weights, axis) == reach;
            reach = reach.wrapping_mul(len as isize);
            follows
        });
        if k_has_one_stride {
            let from = job.view_at(2, &nchw(filters.start, channels.start, 0, 0), [innermost, 0]);
            return microkernel.pack_b(&from, channels.len * self.windows.taps(), filters.len, panel);
        }
        for number in 0..channels.len * y.taps {
            let (channel, row) = div_rem(number, y.taps);
            let from = job.view_at(2, &nchw(filters.start, channels.start + channel, row, 0), [3, 0]);
            microkernel.pack_b(&from, x.taps, filters.len, panel.add(number * x.taps * nr));
        }
    }
}

/// A convolution and its tiling. A task computes a tile of outputs for a tile of filters.
pub(super) struct ImplicitGemm {
    pub conv: Conv,
    rows: Tiling,
    cols: Tiling,
    filters: Tiling,
    /// The blocks of K, in words of channels.
    words: Tiling,
}

/// Some filters of one group, on a tile of outputs.
struct Task {
    outputs: OutputTile,
    group: usize,
    filters: Span,
    /// Whether the worker's last task left the same padded tile.
    has_tile: bool,
}

/// One worker's buffers.
struct Scratch {
    tile: *mut u32,
    panel: *mut u32,
    results: *mut u32,
    /// Or the extra column of bytes.
    totals: *mut u32,
    /// Where each pixel's window starts in the tile, and each step along K from there.
    window_offsets: *mut u32,
    k_offsets: *mut u32,
}

impl ImplicitGemm {
    pub fn new(conv: Conv, workers: usize) -> Self {
        let (windows @ Windows { y, x, .. }, nr) = (conv.windows, conv.microkernel.nr);
        // Nine eighths of a block is 32 channels of 3x3 taps.
        let most_words = (BLOCK_K * 9 / 8 / windows.taps()).min(TILE_WORDS / windows.area(1, 1)).max(1);
        let all_words = conv.microkernel.words(conv.channels);
        let in_whole_lines = most_words >= LINE_WORDS && all_words > most_words;
        let multiple = if in_whole_lines { LINE_WORDS } else { conv.microkernel.format.step_words() };
        let words = Tiling::new(all_words, most_words, multiple);
        let tile_pixels = TILE_WORDS / words.size;
        let cols = x.tiling(BLOCK_PIXELS, tile_pixels / y.extent(1));
        let mut rows = y.tiling((BLOCK_PIXELS / cols.size).max(1), tile_pixels / x.extent(cols.size));
        let mut filters = Tiling::new(conv.filters, BLOCK_FILTERS, nr);
        balance(
            &mut rows,
            cols.size,
            &mut filters,
            volume([conv.images, conv.groups, cols.count()]),
            useful_workers(workers, conv.cost()),
        );
        Self { conv, rows, cols, filters, words }
    }

    /// In the order of [`Scratch`].
    fn buffers(&self) -> Buffers<6> {
        let (Conv { windows, zero_points, .. }, extra) = (&self.conv, self.conv.zero_points.extra_rows());
        let (k, pixels) = (self.words.size * windows.taps(), self.rows.size * self.cols.size + extra);
        // The extra row's window lies below the others.
        let below = extra * windows.area(1, self.cols.size);
        let tile = (windows.area(self.rows.size, self.cols.size) + below) * self.words.size;
        let results = pixels * self.filters.size;
        let totals = LongSums::words(results, self.words.count()).max(zero_points.column_words(pixels));
        Buffers([tile, k * self.conv.microkernel.nr, results, totals, pixels, k])
    }

    pub fn plan(&self, workers: usize, packs: bool) -> Plan {
        self.buffers()
            .plan(workers, if packs { volume([self.conv.groups, self.conv.group_words()]) } else { 0 })
    }

    pub unsafe fn pack(&self, job: &Job<'_>, panels: *mut u32) {
        let (conv, nr) = (&self.conv, self.conv.microkernel.nr);
        let tiling = Tiling::exact(conv.filters, nr);
        job.split(conv.groups * tiling.count(), conv.groups * conv.group_words(), &|numbers, _| {
            for number in numbers {
                let [tile, group] = unravel(number, [tiling.count(), conv.groups]);
                let filters = tiling.tile(tile).shifted(group * conv.filters);
                let panel = panels.add(number * conv.microkernel.panel_words(conv.k(), nr));
                conv.pack_weights(job, Span::all(conv.channels), filters, panel);
            }
        });
    }

    pub unsafe fn run(&self, job: &Job<'_>, panels: Option<*mut u32>) {
        let (conv, buffers) = (&self.conv, self.buffers());
        let counts = [self.filters.count(), conv.groups, self.cols.count(), self.rows.count(), conv.images];
        job.split(volume(counts), conv.cost(), &|tasks, worker| {
            let [tile, panel, results, totals, window_offsets, k_offsets] = buffers.of(job, worker);
            let scratch = Scratch { tile, panel, results, totals, window_offsets, k_offsets };
            job.with_evaluator(|evaluator| {
                let (first_task, mut tabled) = (tasks.start, None);
                for task in tasks {
                    let [filter_tile, group, col_tile, row_tile, image] = unravel(task, counts);
                    let (rows, cols) = (self.rows.tile(row_tile), self.cols.tile(col_tile));
                    let task = Task {
                        outputs: OutputTile { image, rows, cols },
                        group,
                        filters: self.filters.tile(filter_tile),
                        has_tile: task > first_task && filter_tile > 0 && self.words.count() == 1,
                    };
                    self.compute(job, evaluator, &scratch, panels, &task, &mut tabled);
                }
            });
        });
    }

    /// `tabled` is the rows and columns of outputs that the worker's tables are for.
    unsafe fn compute(
        &self,
        job: &Job<'_>,
        evaluator: &mut Evaluator<'_>,
        scratch: &Scratch,
        panels: Option<*mut u32>,
        task: &Task,
        tabled: &mut Option<[usize; 2]>,
    ) {
        let (conv, &Task { ref outputs, group, filters, .. }) = (&self.conv, task);
        let (Conv { microkernel, zero_points, .. }, taps) = (*conv, conv.windows.taps());
        let channels_of = |k: Span| {
            let start = div_rem(k.start, taps).0;
            Span { start, len: div_rem(k.len, taps).0.min(conv.channels - start) }
        };
        let pack = |k: Span, filters: Span, panel| {
            conv.pack_weights(job, channels_of(k), filters.shifted(group * conv.filters), panel);
        };
        let b = match panels {
            Some(panels) => MatrixB::Packed { panels: panels.add(group * conv.group_words()), k: conv.k() },
            None => MatrixB::Gathered { pack: &pack, panel: scratch.panel },
        };
        let tile = PaddedTile::new(&conv.windows, outputs, scratch.tile.cast(), self.words.size);
        let (in_place, rows) = (self.in_place(job, task), outputs.pixels() + zero_points.extra_rows());
        let packs_tile = in_place.is_none() && !task.has_tile;
        let sizes = [outputs.rows.len, outputs.cols.len];
        if packs_tile && tabled.replace(sizes) != Some(sizes) {
            self.write_tables(&tile, scratch);
        }
        let block_a = |block| {
            let (words, per_word) = (self.words.tile(block), microkernel.format.kr() * taps);
            let k = Span { start: words.start * per_word, len: words.len * per_word };
            if packs_tile {
                tile.pack(job, channels_of(k).shifted(group * conv.channels), microkernel, &zero_points);
            }
            let (values, addressing) = match in_place {
                Some(pixels) => {
                    (pixels.at(0, k.start).address().cast(), Addressing::Pitch(pixels.strides[0]))
                }
                None => (
                    scratch.tile,
                    Addressing::Indirect { rows: scratch.window_offsets, offsets: scratch.k_offsets },
                ),
            };
            (BlockA { values, rows, words: words.len * taps, addressing }, k)
        };
        let (buffers, blocks) = ([scratch.panel, scratch.results, scratch.totals], self.words.count());
        let product =
            Product { microkernel, zero_points, b, rows: outputs.pixels(), cols: filters, blocks, buffers };
        let (lines, channels) = (outputs.lines(job), filters.shifted(group * conv.filters));
        product.run(block_a, |pixels, results| lines.finish(evaluator, pixels, channels, results));
    }

    /// A task's input as pixels by channels, if the microkernel can read that as A.
    fn in_place(&self, job: &Job<'_>, task: &Task) -> Option<View2d> {
        let (Windows { y, x, .. }, OutputTile { image, rows, cols }) = (self.conv.windows, task.outputs);
        let is_inside = |axis: &WindowAxis, outputs: Span| {
            axis.is_inside(outputs.start) && axis.is_inside(outputs.end() - 1)
        };
        if self.conv.windows.taps() > 1
            || self.conv.windows.upsamples()
            || !is_inside(&y, rows)
            || !is_inside(&x, cols)
        {
            return None;
        }
        let (row, col) = (rows.start * y.subsampling - y.padding, cols.start * x.subsampling - x.padding);
        let mut pixels = job.view_at(1, &nchw(image, task.group * self.conv.channels, row, col), [3, 1]);
        pixels.strides[0] = pixels.strides[0].wrapping_mul(x.subsampling as isize);
        let down = stride(job.layout(1), 2).wrapping_mul(y.subsampling as isize);
        let rows_join = rows.len == 1 || down == pixels.strides[0].wrapping_mul(cols.len as isize);
        (rows_join && pixels.has_lane_rows(self.conv.channels) && !crowds_cache(&pixels)).then_some(pixels)
    }

    unsafe fn write_tables(&self, tile: &PaddedTile<'_>, scratch: &Scratch) {
        let (zero_points, taps) = (&self.conv.zero_points, self.conv.windows.taps());
        if zero_points.extra_rows() > 0 {
            *scratch.window_offsets = tile.add_window(zero_points.a_word);
        }
        tile.window_offsets(scratch.window_offsets.add(zero_points.extra_rows()));
        tile.tap_offsets(scratch.k_offsets);
        // Each step's taps lie one step after the last one's.
        let step_words = self.conv.microkernel.format.step_words();
        for step in 1..tile.pitch / step_words {
            for tap in 0..taps {
                *scratch.k_offsets.add(step * taps + tap) =
                    *scratch.k_offsets.add(tap) + (step * step_words) as u32;
            }
        }
    }
}
