//! `Sample`: warps, grid samples and ROI aligns.
//!
//! A tile is some pixels of one result, with some channels. Its pixels pass in blocks through three steps:
//!
//! ```text
//! places    a matrix, a grid or a box gives each pixel's position
//! taps      a position gives rows and columns inside the image, and their weights, once for all channels
//! blend     each square of 2×2 taps is fetched, and added to the results
//! ```
//!
//! A cubic has four squares, and a box has one for each sample of its bins. A block in the image's interior takes a
//! shorter way.

mod blend;
mod frame;
mod interior;
mod places;
mod store;
mod taps;
mod windows;

use super::evaluator::Evaluator;
use super::grid::{Grid, Tile, size, stride};
use super::job::Job;
use super::view::View2d;
use crate::capacities::{EVALUATOR_LANES, FAST_PATHS, RESULT_TILE_LANES, SAMPLED_PIXELS};
use crate::command::{Command, OpKind};
use crate::sampling::{Places, SampleFilter, Sampling};
use crate::simd::{Level, MAX_LANES};
use blend::{Fold, Results, Source, Square};
use core::mem::MaybeUninit;
use interior::Interior;
use places::{Block, Map};
use taps::Taps;

/// A 32-bit lane for each pixel of a block.
type Lanes = [f32; SAMPLED_PIXELS];

/// A block's pixels are worked out in whole vectors, of up to this many lanes.
const WHOLE: usize = if FAST_PATHS { MAX_LANES } else { 1 };

/// The instruction set for a block's pixels. Firmware's block is shorter than a vector, even where there are some.
#[inline(always)]
fn block_level(job: &Job<'_>) -> Level {
    if FAST_PATHS { job.level } else { Level::Portable }
}

/// Whether the kernel's offsets reach all of a sampling's inputs, which a recording may have replaced.
#[inline]
pub(super) fn supports(command: &Command) -> bool {
    let OpKind::Sample(_) = command.kind else { return true };
    let planes = if command.kind.yuv().is_some() { command.kind.inputs() } else { 1 };
    command.operands.iter().skip(1).take(planes).all(|input| Sampling::can_address(&input.layout))
}

struct Sampler<'a> {
    job: &'a Job<'a>,
    sampling: &'a Sampling,
}

pub(super) unsafe fn run(job: &Job<'_>) {
    let (OpKind::Sample(sampling), &[batch, channels, height, width]) =
        (&job.command.kind, job.layout(0).shape())
    else {
        return;
    };
    let by_channels = |count| FAST_PATHS && blend::takes_channels(job, count);
    let sampler = Sampler { job, sampling };
    let shape = if joins_rows(job, sampling) {
        [batch, channels, 1, height * width]
    } else {
        [batch, channels, height, width]
    };
    let (tile_pixels, tile_channels) = tile_size(shape[3], channels, by_channels(channels));
    let mut grid = Grid::new(&shape, 0..4);
    grid.place(3, shape[3], 0);
    grid.place(1, channels, 1);
    grid.limit_tiles(tile_pixels, tile_pixels * tile_channels);
    let samples = if matches!(sampling.places, Places::Boxes(..)) { 4 } else { 1 };
    job.for_tiles(&grid, samples * sampling.taps() * sampling.taps(), &|evaluator, tile| {
        if FAST_PATHS && sampler.copy_nearest(tile) {
            return;
        }
        let mut lanes = MaybeUninit::<[f32; RESULT_TILE_LANES]>::uninit();
        let by_channels = by_channels(tile.rows);
        let pitch = if by_channels { tile.rows } else { tile.cols.next_multiple_of(WHOLE) };
        let results = Results { first: lanes.as_mut_ptr().cast(), channels: tile.rows, pitch, by_channels };
        debug_assert!(pitch * if by_channels { tile.cols } else { tile.rows } <= RESULT_TILE_LANES);
        sampler.fill(evaluator, tile, results);
        let lines = if by_channels { tile.transposed() } else { *tile };
        store::finish(job, evaluator, &lines, View2d::of_lanes(results.first, pitch));
    });
}

/// The most pixels and channels of a tile. It has as many channels as leave it a block, or some pixels `by_channels`.
fn tile_size(pixels: usize, channels: usize, by_channels: bool) -> (usize, usize) {
    let least = if by_channels { WHOLE } else { pixels.next_multiple_of(WHOLE).clamp(1, SAMPLED_PIXELS) };
    let channels = channels.min(RESULT_TILE_LANES / least).max(1);
    (pixels.min(RESULT_TILE_LANES / channels / least * least), channels)
}

/// Whether the rows of every operand that has the result's pixels follow one another.
fn joins_rows(job: &Job<'_>, sampling: &Sampling) -> bool {
    let (width, inputs) = (size(job.layout(0).shape(), 3), job.command.kind.inputs());
    let has_pixels = |&operand: &usize| {
        !(1..=inputs).contains(&operand) || (operand, true) == (2, matches!(sampling.places, Places::Grid(_)))
    };
    let joins = |operand| {
        stride(job.layout(operand), 2) == stride(job.layout(operand), 3).wrapping_mul(width as isize)
    };
    FAST_PATHS && (0..job.operands.len()).filter(has_pixels).all(joins)
}

impl Sampler<'_> {
    /// Stores a tile and returns true, if it is only copies of pixels in the image's interior. Else it may have stored a part.
    #[inline(never)]
    unsafe fn copy_nearest(&self, tile: &Tile) -> bool {
        let (job, sampling) = (self.job, self.sampling);
        if sampling.filter != SampleFilter::Nearest || !store::keeps_elements(job) {
            return false;
        }
        let (Some(image), Some(interior)) =
            (places::image(job, sampling, tile), Interior::new(job, sampling))
        else {
            return false;
        };
        let from =
            View2d { dtype: image.dtype, base: image.first, start: 0, strides: [image.channel_stride, 1] };
        let (map, to) = (Map::new(job, sampling, tile.index[0]), job.view(0, tile));
        let (mut block, steps) = (Block::first(job, tile), blend::steps(job.layout(1)));
        let (mut across, mut down) = ([0.0; _], [0.0; _]);
        while block.len > 0 {
            map.write_positions(job, &block, 0, [&mut across, &mut down]);
            let (size, views) = ([tile.rows, block.len], [from, to.at(0, block.first)]);
            if !interior.copy_nearest(job.level, [&mut across, &mut down], size, steps, views) {
                return false;
            }
            block.advance();
        }
        true
    }

    #[inline(never)]
    unsafe fn fill(&self, evaluator: &mut Evaluator<'_>, tile: &Tile, results: Results) {
        let (job, sampling) = (self.job, self.sampling);
        let (map, image) = (Map::new(job, sampling, tile.index[0]), places::image(job, sampling, tile));
        let fold = match sampling.places {
            Places::Boxes(options, _) if options.maximum => Fold::Maximum,
            _ if sampling.filter == SampleFilter::Nearest => Fold::Pick,
            _ => Fold::Sum,
        };
        let (Some(image), samples @ 1..) = (image, map.samples()) else {
            return results.fill(block_level(job), 0.0, tile.cols);
        };
        // A result starts as the constant border, or as its share of that.
        let value = f32::from_bits(sampling.value_bits(image.dtype));
        let has_shares = fold == Fold::Sum && value != 0.0;
        if !has_shares {
            results.fill(
                block_level(job),
                if fold == Fold::Maximum { f32::NEG_INFINITY } else { value },
                tile.cols,
            );
        }
        let source = Source::new(job, sampling, image, results.by_channels);
        // The taps would take too much stack, so each axis has half of the evaluator's slots.
        const { assert!(size_of::<Taps>() <= EVALUATOR_LANES / 2 * size_of::<f32>()) };
        let room = evaluator.borrow_slots().cast::<f32>();
        let down = Taps::new_in(room.cast(), job, 2);
        let across = Taps::new_in(room.add(EVALUATOR_LANES / 2).cast(), job, 3);
        let (mut block, sample_weight) = (Block::first(job, tile), map.sample_weight(fold));
        let interior = source.windows().zip(Interior::new(job, sampling));
        while block.len > 0 {
            let (len, results) = (block.len, results.from(block.first));
            for sample in 0..samples {
                map.write_positions(job, &block, sample, [&mut across.positions, &mut down.positions]);
                if let Some((windows, interior)) = &interior
                    && interior.blend(
                        job.level,
                        [&mut across.positions, &mut down.positions],
                        len,
                        windows,
                        &results,
                    )
                {
                    continue;
                }
                let near_rows = down.find(block_level(job), sampling, sample_weight, len);
                let near_columns = across.find(block_level(job), sampling, 1.0, len);
                if has_shares {
                    results.fill_shares(block_level(job), value, [&down.inside, &across.inside], len);
                }
                for (start, end) in near_rows.runs_in_both(near_columns, len) {
                    for rows in down.pairs(sampling) {
                        for columns in across.pairs(sampling) {
                            source.blend(job, &Square { rows, columns, start, end, fold }, &results);
                        }
                    }
                }
            }
            block.advance();
        }
    }
}
