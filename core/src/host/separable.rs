//! `Resize`, one axis after the other.
//!
//! The result is cut into strips of columns, each with a table of its taps. A *line* is a strip's part of a row:
//! some pixels, each with a block of channels. An input row is resampled across once, and kept while
//! the rows of results that blend it follow. All of it lies on the stack, so wide filters make short lines.
//! A tall and thin image is taken as its transpose.

use super::blend::{self, Table};
use super::evaluator::Evaluator;
use super::grid::{Grid, NO_AXIS, PerAxis, Tile, div_rem, div_up, size, stride};
use super::job::{Job, TASK_COST};
use super::rearrange;
use super::resize::Axis;
use super::view::View2d;
use crate::DType;
use crate::expr::{Node, Step};
use crate::simd::with_vector;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::{null_mut, slice_from_raw_parts_mut};

/// The room for a strip, in 32-bit words.
const ROOM: usize = 3584;
/// The most taps on an axis.
const MAX_TAPS: usize = 64;
/// The most channels of a block.
const CHANNELS: usize = 64;
/// A task makes its tables anew, so it should have this many lines.
const TASK_LINES: usize = 64;

struct Resize<'a> {
    job: &'a Job<'a>,
    vertical: &'a Axis<'a>,
    horizontal: &'a Axis<'a>,
    /// The numbers of those two axes.
    axes: [usize; 2],
    /// The other axes. A tile's columns are a block of channels.
    planes: Grid,
    /// The most pixels of a line.
    pixels: usize,
    /// The taps down.
    taps: usize,
    /// Whether a [`Table`]'s entries are pixels.
    by_pixel: bool,
}

/// A side below this makes lines that cost more than their work.
const SHORT: usize = 32;

/// Whether a result of this height and width is taken as its transpose.
#[inline]
pub(super) fn swaps([height, width]: [usize; 2]) -> bool {
    width < SHORT && height >= 4 * SHORT
}

/// The axis whose elements are resampled together: the one that interleaves, or any beside short lines.
fn channel_axis(job: &Job<'_>, across: usize) -> usize {
    let shape = job.layout(0).shape();
    let others = (0..shape.len().saturating_sub(2)).filter(|&axis| size(shape, axis) > 1);
    let interleaved = [job.layout(1), job.layout(0)].into_iter().find_map(|layout| {
        let distance = |axis: &usize| stride(layout, *axis).unsigned_abs();
        others.clone().min_by_key(distance).filter(|axis| distance(axis) < distance(&across))
    });
    let longest = others.max_by_key(|&axis| size(shape, axis)).filter(|_| size(shape, across) < SHORT);
    interleaved.or(longest).unwrap_or(NO_AXIS)
}

/// Runs the command, unless its filter is too wide, or it crops without blending.
#[inline(never)]
pub(super) unsafe fn run(job: &Job<'_>, sides: &[Axis<'_>; 2]) -> bool {
    let (shape, blends) = (job.layout(0).shape(), sides[0].resampling.method.blends());
    let (first, swaps) = (shape.len().saturating_sub(2), swaps([sides[0].to, sides[1].to]));
    let order = if swaps { [1, 0] } else { [0, 1] };
    let ([vertical, horizontal], axes) = (order.map(|side| &sides[side]), order.map(|side| first + side));
    let (down, across) = (vertical.count(), horizontal.count());
    if down.max(across) > MAX_TAPS || (vertical.resampling.crops() && !blends) {
        return false;
    }
    let axis = channel_axis(job, axes[1]);
    let by_pixel = !blends || (size(shape, axis) > 1 && stride(job.layout(1), axis) == 1);
    // An entry has an offset and a weight for each tap across. An element has a line for each tap down, and results.
    let (entry_words, element_words) = (3 * across, if blends { down } else { 0 } + 1);
    let (pixel_words, element_words) =
        if by_pixel { (entry_words, element_words) } else { (0, entry_words + element_words) };
    let room = ROOM.saturating_sub(job.level.lanes() * (entry_words + down));
    let channels = size(shape, axis).min(CHANNELS).min(room / 2 / element_words).max(1);
    // The few rows of a transposed image are stored together.
    let more_results = if swaps && channels == 1 { vertical.to } else { 0 };
    let most = room / (channels * element_words + pixel_words + more_results);
    let pixels = if most >= 16 { most & !7 } else { most };
    if pixels == 0 {
        return false;
    }
    let mut planes = Grid::new(shape, 0..first);
    planes.place(axis, size(shape, axis), 0);
    planes.limit_tiles(channels, 1);
    let resize = Resize { job, vertical, horizontal, axes, planes, pixels, taps: down, by_pixel };
    let lines = div_up(horizontal.to, pixels) * planes.tiles() * vertical.to;
    let most_tasks = (lines / TASK_LINES).max(2 * job.worker_count());
    let cost = job.layout(0).len().saturating_mul(across).min(most_tasks.saturating_mul(TASK_COST));
    job.split(lines, cost, &|lines, _| {
        job.with_evaluator(|evaluator| resize.run(evaluator, lines));
    });
    true
}

/// The tables and buffers of some columns.
struct Strip {
    left: usize,
    pixels: usize,
    channels: usize,
    table: Table,
    /// The input rows that were resampled across. Each has the line of its number modulo the taps down.
    kept: *mut f32,
    /// The rest of the room, which holds a line or more.
    results: *mut [u32],
}

/// What passes from one line of a plane to the next.
struct Lines {
    /// The input rows that a line reads, and their weights.
    sources: [usize; MAX_TAPS],
    weights: [f32; MAX_TAPS],
    /// The input row of each kept line; or without blending, of the `last` line of results.
    held: [usize; MAX_TAPS],
    last: *mut u8,
}

impl Resize<'_> {
    /// Lines are numbered by strip, then by plane, and then by row.
    unsafe fn run(&self, evaluator: &mut Evaluator<'_>, mut lines: Range<usize>) {
        let mut room = MaybeUninit::<[u64; ROOM / 2]>::uninit();
        let mut last: Option<Strip> = None;
        while !lines.is_empty() {
            let (rest, top) = div_rem(lines.start, self.vertical.to);
            let (strip, plane) = div_rem(rest, self.planes.tiles());
            let (left, rows) = (strip * self.pixels, lines.len().min(self.vertical.to - top));
            self.planes.visit(&PerAxis::default(), plane..plane + 1, &mut |plane| {
                last.take_if(|strip| (strip.left, strip.channels) != (left, plane.cols));
                let strip = last.get_or_insert_with(|| self.strip(room.as_mut_ptr().cast(), left, plane));
                self.rows(evaluator, strip, plane, top..top + rows);
            });
            lines.start += rows;
        }
    }

    unsafe fn strip(&self, offsets: *mut isize, left: usize, plane: &Tile) -> Strip {
        let (channels, channel_stride) = (plane.cols, stride(self.job.layout(1), plane.col_axis()));
        let (axis, pixels) = (self.horizontal, self.pixels.min(self.horizontal.to - left));
        let (taps, blends) = (axis.count(), axis.resampling.method.blends());
        let (run, each) = if self.by_pixel { (channels, 1) } else { (1, channels) };
        let lanes = if blends && run == 1 { self.job.level.lanes() } else { 1 };
        let entries = (pixels * each).next_multiple_of(lanes);
        let weights = offsets.add(taps * entries).cast::<f32>();
        // Spare entries read the row's first element.
        offsets.cast::<u8>().write_bytes(0, taps * entries * (size_of::<isize>() + size_of::<f32>()));
        let (mut sources, mut shares) = ([0; MAX_TAPS], [0.0; MAX_TAPS]);
        for pixel in 0..pixels {
            axis.write_taps(left + pixel, &mut sources, &mut shares);
            for tap in 0..taps.min(MAX_TAPS) {
                for channel in 0..each {
                    let at = tap * entries + pixel * each + channel;
                    *offsets.add(at) =
                        sources[tap] as isize * axis.stride + channel as isize * channel_stride;
                    *weights.add(at) = shares[tap];
                }
            }
        }
        let end = ((axis.from as isize - 1) * axis.stride).max(0) + run as isize;
        let (table, kept) =
            (Table { offsets, weights, taps, entries, run, end }, weights.add(taps * entries));
        let results = kept
            .add(if blends { self.taps * (pixels * channels + self.job.level.lanes()) } else { 0 })
            .cast::<u32>();
        let results = slice_from_raw_parts_mut(results, ROOM - results.offset_from_unsigned(offsets.cast()));
        Strip { left, pixels, channels, table, kept, results }
    }

    unsafe fn rows(&self, evaluator: &mut Evaluator<'_>, strip: &Strip, plane: &Tile, rows: Range<usize>) {
        let (job, [down, across], len) = (self.job, self.axes, strip.pixels * strip.channels);
        let x = job.view_at(1, &plane.index, [down, plane.col_axis()]);
        let dtype = if self.vertical.resampling.method.blends() { DType::F32 } else { x.dtype };
        let mut line = Tile { axes: [across as u8, plane.axes[1]], rows: strip.pixels, ..*plane };
        (line.index[across], line.index[down]) = (strip.left, rows.start);
        // With no epilogue to run, lines go straight to the destination.
        let to = job.view(0, &line);
        let is_direct = matches!(*job.command.epilogue, [Node { step: Step::Result, .. }])
            && (to.dtype == dtype && dtype != DType::Bool)
            && to.is_packed(line.rows, line.cols);
        let (results, batch) = if is_direct {
            (View2d { strides: [stride(job.layout(0), down), 1], ..to }, rows.len())
        } else {
            let batch = if strip.channels == 1 { strip.results.len() / len.max(1) } else { 1 };
            (View2d::packed(dtype, strip.results.cast::<u32>(), len), batch)
        };
        let mut lines = Lines { sources: [0; _], weights: [0.0; _], held: [usize::MAX; _], last: null_mut() };
        for top in rows.clone().step_by(batch.max(1)) {
            let count = batch.min(rows.end - top);
            for row in 0..count {
                self.line(strip, &mut lines, &x, top + row, results.at(row, 0).address());
            }
            line.index[down] = top;
            match strip.channels {
                _ if is_direct => {}
                1 => evaluator.finish(
                    &Tile { axes: [down as u8, across as u8], rows: count, cols: len, ..line },
                    results,
                ),
                channels => evaluator.finish(&line, View2d { strides: [channels as isize, 1], ..results }),
            }
        }
    }

    /// Writes a line of results.
    #[inline(always)]
    unsafe fn line(&self, strip: &Strip, lines: &mut Lines, x: &View2d, row: usize, out: *mut u8) {
        let (&Strip { pixels, channels, table, kept, .. }, Lines { sources, weights, held, last }) =
            (strip, lines);
        let (resampling, len) = (self.vertical.resampling, pixels * channels);
        self.vertical.write_taps(row, sources, weights);
        if !resampling.method.blends() {
            if core::mem::replace(&mut held[0], sources[0]) != sources[0] {
                let offsets = core::slice::from_raw_parts(table.offsets, pixels);
                let to = View2d::packed(x.dtype, out, channels);
                rearrange::pick(self.job.level, x.at(sources[0], 0), offsets, to, channels);
            } else if *last != out {
                out.copy_from_nonoverlapping(*last, len * x.dtype.size_bytes());
            }
            return *last = out;
        }
        // From here on, `sources` are the places of the kept lines.
        let (taps, pitch) = (self.taps.min(MAX_TAPS), len + self.job.level.lanes());
        for source in &mut sources[..taps] {
            let place = if taps.is_power_of_two() { *source & (taps - 1) } else { div_rem(*source, taps).1 };
            if core::mem::replace(&mut held[place % MAX_TAPS], *source) != *source {
                let (row, line) = (x.at(*source, 0), kept.add(place * pitch));
                with_vector!(self.job.level, table.across::<V>(row, line));
            }
            *source = place * pitch;
        }
        let (sources, weights, out) = (&sources[..taps], &weights[..taps], out.cast::<f32>());
        with_vector!(self.job.level, blend::down::<V>(kept, sources, weights, out, len));
        for pixel in 0..if resampling.crops() { pixels } else { 0 } {
            if self.vertical.is_outside(row) || self.horizontal.is_outside(strip.left + pixel) {
                (0..channels)
                    .for_each(|channel| *out.add(pixel * channels + channel) = resampling.options.outside);
            }
        }
    }
}
