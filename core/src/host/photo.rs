//! `Resize` of an image with a few channels of bytes: a photo, or a camera's frame in its planes.
//!
//! It has the strips and the kept lines of `separable`, and gives the same bits. But its vectors run across pixels, whose
//! samples `fetch` brings together, and a line has a run for each channel.

use super::blend;
use super::evaluator::{Evaluator, SPARE_BYTES};
use super::fetch::{Fetches, PLANES, Windows};
use super::grid::{NO_AXIS, PerAxis, Tile, div_rem, div_up, size, stride};
use super::job::{Job, TASK_COST};
use super::rearrange;
use super::resize::Axis;
use super::view::View2d;
use crate::DType;
use crate::elementwise::YuvMatrix;
use crate::resampling::Method;
use crate::simd::integers::Integers;
use crate::simd::{MAX_LANES, Vector, VectorAlignment, prefetch, with_widest_vector};
use crate::yuv::Yuv;
use core::mem::MaybeUninit;
use core::ops::Range;

/// The stack for a strip's tables. Its buffers lie in the evaluator's spare memory.
const TABLE_BYTES: usize = 10 << 10;
/// A task makes its tables anew, so it should have this many lines.
const TASK_LINES: usize = 128;
/// A plain image with a narrower result is left to `separable`.
const LEAST_WIDTH: usize = 32;

struct Resize<'a> {
    job: &'a Job<'a>,
    vertical: &'a Axis<'a>,
    horizontal: &'a Axis<'a>,
    yuv: Option<Yuv>,
    fetches: Fetches,
    /// The axis of the channels, and its size.
    channel_axis: usize,
    channels: usize,
    blends: bool,
    /// Whether the destination has each pixel's channels side by side.
    interleaves: bool,
}

/// Runs the command, if its input is a frame or suits.
#[inline(never)]
pub(super) unsafe fn run(job: &Job<'_>, [vertical, horizontal]: &[Axis<'_>; 2]) -> bool {
    let (resampling, to) = (vertical.resampling, job.layout(0));
    let (yuv, channel_axis) = (resampling.yuv.get(), to.rank().checked_sub(3).unwrap_or(NO_AXIS));
    let (channels, blends) = (size(to.shape(), channel_axis), resampling.method == Method::Bilinear);
    let suits = job.layout(1).dtype == DType::U8
        && (2..=PLANES).contains(&channels)
        && horizontal.to >= LEAST_WIDTH
        && blends
        && !resampling.crops();
    if yuv.is_none() && !suits {
        return false;
    }
    let distance = |axis| stride(to, axis).unsigned_abs();
    let interleaves = channels > 1 && distance(channel_axis) < distance(to.rank() - 1);
    let fetches = Fetches::new(job, channel_axis, horizontal.count());
    let resize =
        Resize { job, vertical, horizontal, yuv, fetches, channel_axis, channels, blends, interleaves };
    let (tables, buffers) = resize.pixel_bytes();
    let fitting = |room_bytes: usize, parts: &[usize]| room_bytes / parts.iter().sum::<usize>();
    let most_pixels = fitting(TABLE_BYTES, &tables).min(fitting(SPARE_BYTES, &buffers)) & !(MAX_LANES - 1);
    let pixels = div_up(horizontal.to, div_up(horizontal.to, most_pixels)).next_multiple_of(MAX_LANES);
    let lines = to.len() / (channels * horizontal.to) * div_up(horizontal.to, pixels);
    let most_tasks = (lines / TASK_LINES).max(2 * job.worker_count());
    let cost = to.len().saturating_mul(4).min(most_tasks.saturating_mul(TASK_COST));
    job.split(lines, cost, &|lines, _| job.with_evaluator(|evaluator| resize.run(evaluator, pixels, lines)));
    true
}

/// The tables and buffers of some columns. Each has runs as long as the `windows`, which are whole vectors.
struct Strip {
    left: usize,
    pixels: usize,
    windows: Windows,
    /// Whether each pixel's two taps have the same U and V, as when a frame is halved.
    shares_chroma: bool,
    /// Those of the second tap.
    weights: *mut f32,
    /// The two input rows that were last resampled across. Each has the line of its number modulo 2.
    kept: *mut f32,
    /// A line of results, which takes the place of the windows; and the same with its channels interleaved.
    results: *mut f32,
    interleaved: *mut f32,
}

impl Resize<'_> {
    /// What a pixel takes of a strip's weights and indices; and of its offsets, kept lines, results and interleaved results.
    fn pixel_bytes(&self) -> ([usize; 2], [usize; 4]) {
        let ([offsets, indices, windows], lane) = (self.fetches.pixel_bytes(), size_of::<f32>());
        let line = self.fetches.planes * lane;
        ([lane, indices], [offsets, 2 * line, line.max(windows), if self.interleaves { line } else { 0 }])
    }

    /// Lines are numbered by strip, then by image, and then by row.
    unsafe fn run(&self, evaluator: &mut Evaluator<'_>, pixels: usize, mut lines: Range<usize>) {
        let mut tables = MaybeUninit::<(VectorAlignment, [u8; TABLE_BYTES])>::uninit();
        let rooms = [tables.as_mut_ptr().cast(), evaluator.give_up_lanes()];
        let (shape, mut last) = (self.job.layout(0).shape(), None::<Strip>);
        while !lines.is_empty() {
            let ((mut rest, top), mut index) = (div_rem(lines.start, self.vertical.to), PerAxis::default());
            for axis in (0..shape.len().saturating_sub(3)).rev() {
                (rest, index[axis]) = div_rem(rest, shape[axis]);
            }
            let (left, rows) = (rest * pixels, lines.len().min(self.vertical.to - top));
            last.take_if(|strip| strip.left != left);
            let strip = last.get_or_insert_with(|| self.strip(rooms, left, pixels));
            self.rows(evaluator, strip, index, top..top + rows);
            lines.start += rows;
        }
    }

    unsafe fn strip(&self, rooms: [*mut u8; 2], left: usize, most_pixels: usize) -> Strip {
        let pixels = most_pixels.min(self.horizontal.to - left);
        let pitch = pixels.next_multiple_of(MAX_LANES);
        let (tables, buffers) = self.pixel_bytes();
        let [weights, indices] = divide(rooms[0], tables, pitch);
        let [offsets, kept, results, interleaved] = divide(rooms[1], buffers, pitch);
        let (weights, columns) = (weights.cast::<f32>(), kept.cast::<[u32; 2]>());
        for pixel in 0..pitch {
            // Spare entries repeat the last.
            let ([first, second], weight) = self.horizontal.neighbours(left + pixel.min(pixels - 1));
            (*columns.add(pixel), *weights.add(pixel)) = ([first as u32, second as u32], weight);
        }
        let (offsets, indices, columns) =
            (offsets.cast(), indices.cast(), core::slice::from_raw_parts(columns, pitch));
        let mut windows = Windows { pixels: pitch, offsets, indices, bytes: results, served: [0; _] };
        self.fetches.aim(&mut windows, columns);
        let shares_chroma = self.yuv.is_some_and(|yuv| {
            let cell = |column: u32| yuv.chroma_index(1, column as usize);
            columns.iter().all(|&[first, second]| cell(first) == cell(second))
        });
        let (kept, results, interleaved) = (kept.cast(), results.cast(), interleaved.cast());
        Strip { left, pixels, windows, shares_chroma, weights, kept, results, interleaved }
    }

    /// The two input rows that a row of results blends, and the weight of the second. If that is 0, it is not read.
    #[inline(always)]
    fn taps_down(&self, row: usize) -> ([usize; 2], f32) {
        match self.vertical.neighbours(row.min(self.vertical.to - 1)) {
            ([first, _], weight) if !self.blends || weight == 0.0 => ([first; 2], 0.0),
            taps => taps,
        }
    }

    unsafe fn rows(&self, evaluator: &mut Evaluator<'_>, strip: &Strip, index: PerAxis, rows: Range<usize>) {
        let (job, rank, pitch) = (self.job, self.job.layout(0).rank(), strip.windows.pixels);
        let (image, len) = (job.view_at(1, &index, [NO_AXIS; 2]).start, self.fetches.planes * pitch);
        let axes = [self.channel_axis as u8, rank as u8 - 1];
        let mut line = Tile { index, axes, rows: self.channels, cols: strip.pixels };
        line.index[rank - 1] = strip.left;
        let (first, step) = self.yuv.map_or((0, 1), |yuv| (yuv.colour(0), yuv.colour_step.into()));
        let (mut held, mut next) = ([usize::MAX; 2], self.taps_down(rows.start));
        for row in rows {
            let (sources, weight) = core::mem::replace(&mut next, self.taps_down(row + 1));
            let starts = &[sources[0] % 2 * len, sources[1] % 2 * len];
            line.index[rank - 2] = row;
            for tap in 0..2 {
                if core::mem::replace(&mut held[sources[tap] % 2], sources[tap]) != sources[tap] {
                    self.fetches.run(&strip.windows, image, sources[tap], next.0[tap]);
                    let (kept, ahead) = (strip.kept.add(starts[tap]), self.destination_runs(&line));
                    with_widest_vector!(job.level, self.across::<V>(strip, kept, ahead));
                }
            }
            let mut lanes = strip.kept.add(starts[0]);
            if weight != 0.0 {
                let weights = &[1.0 - weight, weight];
                lanes = strip.results;
                with_widest_vector!(job.level, blend::down::<V>(strip.kept, starts, weights, lanes, len));
            }
            let results = View2d {
                strides: [step * pitch as isize, 1],
                ..View2d::of_lanes(lanes.add(first * pitch), 0)
            };
            if self.interleaves {
                let interleaved = View2d::of_lanes(strip.interleaved, self.channels);
                rearrange::copy(job.level, results.transposed(), interleaved, strip.pixels, self.channels);
                evaluator.finish(&line.transposed(), interleaved);
            } else {
                evaluator.finish(&line, results);
            }
        }
    }

    /// The memory of a line of the destination, as a run for each channel.
    #[inline(always)]
    fn destination_runs(&self, line: &Tile) -> Ahead {
        let to = self.job.view(0, line);
        let element_bytes = to.dtype.size_bytes();
        let pitch_bytes =
            if self.interleaves { (line.cols * element_bytes) as isize } else { to.pitch_bytes() };
        Ahead { first: to.address(), pitch_bytes, element_bytes }
    }

    /// Makes a line of the samples that were fetched: floats if it blends, and else integers.
    #[inline(always)]
    unsafe fn across<V: Integers>(&self, strip: &Strip, line: *mut f32, ahead: Ahead) {
        match (self.yuv, strip.windows.are_single()) {
            (None, true) => self.across_planes::<V, 1>(strip, line, ahead),
            (None, false) => self.across_planes::<V, 2>(strip, line, ahead),
            (Some(yuv), true) => self.across_frame::<V, 1>(yuv, strip, line, ahead),
            (Some(yuv), false) => self.across_frame::<V, 2>(yuv, strip, line, ahead),
        }
    }

    #[inline(always)]
    unsafe fn across_planes<V: Integers, const RUNS: usize>(
        &self,
        strip: &Strip,
        line: *mut f32,
        ahead: Ahead,
    ) {
        let (pitch, weights) = (strip.windows.pixels, strip.weights);
        for plane in 0..self.fetches.planes {
            let left = self.fetches.samples(&strip.windows, 0, plane);
            let right = self.fetches.samples(&strip.windows, 1, plane);
            for at in (0..pitch / V::LANES).map(|vector| vector * V::LANES) {
                ahead.fetch(plane, at);
                let taps =
                    [left.load::<V, RUNS>(at).int_to_float(), right.load::<V, RUNS>(at).int_to_float()];
                mix(taps, V::load(weights.add(at))).store(line.add(plane * pitch + at));
            }
        }
    }

    #[inline(always)]
    unsafe fn across_frame<V: Integers, const RUNS: usize>(
        &self,
        yuv: Yuv,
        strip: &Strip,
        line: *mut f32,
        ahead: Ahead,
    ) {
        let Strip { windows: Windows { pixels: pitch, .. }, shares_chroma, weights, .. } = *strip;
        let (matrix, blends) = (YuvMatrix::of(yuv.space as u32), self.blends);
        let samples = |tap: usize, plane: usize| self.fetches.samples(&strip.windows, tap, plane);
        let left = [samples(0, 0), samples(0, 1), samples(0, 2)];
        let right = [samples(1, 0), samples(1, 1), samples(1, 2)];
        for at in (0..pitch / V::LANES).map(|vector| vector * V::LANES) {
            let mut chroma = matrix.chroma_lanes(left[1].load::<V, RUNS>(at), left[2].load::<V, RUNS>(at));
            let mut rgb = matrix.rgb_with(left[0].load::<V, RUNS>(at), chroma);
            if blends {
                if !shares_chroma {
                    chroma = matrix.chroma_lanes(right[1].load::<V, RUNS>(at), right[2].load::<V, RUNS>(at));
                }
                let next = matrix.rgb_with(right[0].load::<V, RUNS>(at), chroma);
                for colour in 0..3 {
                    rgb[colour] = mix([rgb[colour], next[colour]], V::load(weights.add(at)));
                }
            } else {
                rgb = [rgb[0].truncated_i32(), rgb[1].truncated_i32(), rgb[2].truncated_i32()];
            }
            for colour in 0..3 {
                ahead.fetch(colour, at);
                rgb[colour].store(line.add(colour * pitch + at));
            }
        }
    }
}

/// Where runs of some `pixels` start in a room, given what a pixel takes of each.
unsafe fn divide<const N: usize>(mut room: *mut u8, pixel_bytes: [usize; N], pixels: usize) -> [*mut u8; N] {
    pixel_bytes.map(|size_bytes| {
        let rest = room.add(size_bytes * pixels);
        core::mem::replace(&mut room, rest)
    })
}

/// Runs of memory that are asked for while a line is computed. A processor does not foresee such short ones.
#[derive(Clone, Copy)]
struct Ahead {
    first: *const u8,
    pitch_bytes: isize,
    element_bytes: usize,
}

impl Ahead {
    #[inline(always)]
    fn fetch(self, run: usize, element: usize) {
        let run = self.first.wrapping_offset(self.pitch_bytes.wrapping_mul(run as isize));
        prefetch(run.wrapping_add(element * self.element_bytes));
    }
}

#[inline(always)]
fn mix<V: Vector>([left, right]: [V; 2], weight: V) -> V {
    left * (V::splat(1.0) - weight) + right * weight
}
