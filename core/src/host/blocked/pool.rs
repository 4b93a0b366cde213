//! `Pool`: a padded input tile is folded down its columns, and then along its rows. One with no padding may stay in the input.
//!
//! Each fold is a few passes of an elementwise loop over runs of the tile, so it serves every lane, and a maximum of
//! narrow integers stays in their own width. Along a row, it also folds the places between windows.
//!
//! Takes: any types and strides. `depthwise/nhwc.rs` has most max pools of channels-last f32.
//! Scratch, for each worker: a padded tile of up to about [`TILE_BYTES`], and up to four times as much for folds.

use super::arithmetic::Arithmetic;
use super::depthwise::{Combine, Nhwc, cost, is_nchw};
use super::padded_tile::{Interior, PaddedTile};
use super::scratch::{Buffers, LINE_WORDS, WORD_BYTES};
use super::tiling::{Span, Tiling, balance, unravel, volume};
use super::windows::{OutputTile, WindowAxis, Windows};
use crate::backend::Plan;
use crate::command::{Command, OpKind, Pooling};
use crate::elementwise::{ADD, Loop, MAXIMUM};
use crate::host::evaluator::Evaluator;
use crate::host::grid::{Tile, size};
use crate::host::job::{Job, Target, layout};
use crate::host::view::View2d;
use crate::host::{direct, rearrange};
use crate::simd::integers::Integers;
use crate::simd::{Level, MAX_LANES, with_vector};
use crate::{DType, Lane};

/// The bytes that a tile should stay within, and that one of a single channel should.
const TILE_BYTES: usize = 64 << 10;
const PLANE_BYTES: usize = 14 << 10;
/// The fewest outputs for which a plane of an NCHW image is a task. Smaller ones are transposed together.
const LEAST_PLANAR_PIXELS: usize = 256;
/// The most channels of one task.
const MAX_CHANNELS: usize = 256;
/// Rows of fewer elements are folded as one run.
const SHORT_ROW: usize = 64;
/// The taps that are added before their sum is set aside.
const PLAIN_TAPS: usize = 32;
/// No mean of 1,024 bytes is so near a half that this moves it across, and it takes halves away from zero.
const NUDGE: f32 = 1.0 + 1.0 / (1 << 20) as f32;

enum Method {
    Nhwc(Nhwc),
    Pool(Pool),
}

/// `None` stands for the direct kernel.
fn method(command: &Command, target: Target) -> Option<Method> {
    let OpKind::Pool(window, pooling) = command.kind else { return None };
    let windows = Windows::new(command, window)?;
    match Nhwc::new(command, windows, Combine::Max, target).filter(|_| pooling == Pooling::Max) {
        Some(nhwc) => Some(Method::Nhwc(nhwc)),
        None => Pool::new(command, windows, pooling, target).map(Method::Pool),
    }
}

pub(super) fn plan(command: &Command, target: Target, _: bool) -> Plan {
    match method(command, target) {
        Some(Method::Nhwc(nhwc)) => nhwc.plan(target.workers, false),
        Some(Method::Pool(pool)) => pool.buffers().plan(target.workers, 0),
        None => Plan::default(),
    }
}

pub(super) unsafe fn run(job: &Job<'_>) {
    match (&method(job.command, job.target()), &job.command.kind) {
        (Some(Method::Nhwc(nhwc)), _) => nhwc.run(job),
        (Some(Method::Pool(pool)), _) => pool.run(job),
        (None, OpKind::Pool(_, Pooling::Max)) => direct::max_pool(job),
        (None, _) => direct::average_pool(job),
    }
}

/// A pool and its tiling. A task computes some channels of a tile of outputs.
struct Pool {
    windows: Windows,
    pooling: Pooling,
    /// The type of a tile's elements: a narrow integer, or f32 for any lane.
    dtype: DType,
    combine: Loop,
    channels: Tiling,
    rows: Tiling,
    cols: Tiling,
}

/// One worker's buffers.
struct Scratch {
    tile: *mut u8,
    /// A band's folds down, and then across.
    columns: *mut u8,
    sums: *mut u8,
    partial: *mut u8,
    results: *mut u8,
    /// For each of a band's sums, the taps that its mean counts.
    counts: *mut f32,
    /// What decided them: the band's size, and its place if it reaches into the padding.
    counted: Option<[usize; 5]>,
}

/// Some rows of outputs that are folded as one run. Distances are in elements.
#[derive(Clone, Copy)]
struct Band {
    rows: Span,
    cols: Span,
    channels: usize,
    row_pitch: usize,
}

impl Pool {
    fn new(command: &Command, windows: Windows, pooling: Pooling, target: Target) -> Option<Self> {
        let (Windows { window, y, x }, input) = (windows, layout(command, 1));
        let (images, channels) = (size(input.shape(), 0), size(input.shape(), 1));
        let is_nchw = is_nchw(command);
        let is_planar = channels == 1
            || (is_nchw && (channels < 4 || volume([y.outputs, x.outputs]) >= LEAST_PLANAR_PIXELS));
        let form =
            if pooling == Pooling::Max { MAXIMUM.form(input.dtype.lane()?) } else { ADD.form(Lane::Float) }?;
        // Only lanes transpose quickly. A dilated window may miss the image, and gives the lowest lane then.
        let may_be_narrow =
            target.level.has_vectors() && (is_planar || !is_nchw) && window.dilation == [1; 2];
        let narrow = form.narrow(input.dtype.size_bytes()).filter(|_| may_be_narrow);
        let (dtype, combine) = narrow.map_or((DType::F32, form.host), |narrow| (input.dtype, narrow));

        let elements = if is_planar { PLANE_BYTES } else { TILE_BYTES } / dtype.size_bytes().max(1);
        let most = if is_nchw { LINE_WORDS } else { MAX_CHANNELS };
        let mut channels = match (elements / windows.area(y.outputs.min(4), x.outputs.min(4))).min(most) {
            _ if is_planar => Tiling::exact(channels, 1),
            most if channels <= most.max(MAX_LANES) => Tiling::exact(channels, channels),
            most => Tiling::new(channels, most.max(1), MAX_LANES),
        };
        let pixels = (elements / channels.size).max(2 * windows.area(1, 1));
        let cols = x.tiling(usize::MAX, pixels / y.extent(y.outputs.min(6)));
        let mut rows = y.tiling(usize::MAX, pixels / x.extent(cols.size));
        balance(&mut rows, MAX_CHANNELS, &mut channels, images * cols.count(), target.workers);
        Some(Self { windows, pooling, dtype, combine, channels, rows, cols })
    }

    /// In the order of [`Scratch`]. A vector may overrun each.
    fn buffers(&self) -> Buffers<6> {
        let Windows { y, x, .. } = self.windows;
        let pixel_bytes = self.channels.size * self.dtype.size_bytes();
        let words = |pixels: usize| (pixels * pixel_bytes).div_ceil(WORD_BYTES) + MAX_LANES;
        let (width, height) = (x.extent(self.cols.size), y.extent(self.rows.size));
        let band = words(if self.channels.size == 1 { height * width } else { width });
        let results = words(self.rows.size * self.cols.size * x.stride).max(band);
        Buffers([words(height * width), band, band, band, results, band])
    }

    unsafe fn run(&self, job: &Job<'_>) {
        let (buffers, images) = (self.buffers(), size(job.layout(0).shape(), 0));
        let counts = [self.channels.count(), self.cols.count(), self.rows.count(), images];
        job.split(volume(counts), cost(job, &self.windows).max(job.layout(1).len()), &|tasks, worker| {
            let [tile, columns, sums, partial, results, counts_of_taps] = buffers.of(job, worker);
            let mut scratch = Scratch {
                tile,
                columns,
                sums,
                partial,
                results,
                counts: counts_of_taps.cast(),
                counted: None,
            };
            job.with_evaluator(|evaluator| {
                for [channel_tile, col_tile, row_tile, image] in tasks.map(|task| unravel(task, counts)) {
                    let outputs =
                        OutputTile { image, rows: self.rows.tile(row_tile), cols: self.cols.tile(col_tile) };
                    let channels = self.channels.tile(channel_tile);
                    let row_pitch = self.compute(job, &outputs, channels, &mut scratch);
                    self.finish(job, evaluator, &outputs, channels, results, row_pitch);
                }
            });
        });
    }

    /// A task's padded tile, and the elements from one row to the next: the input's own memory if that suits, else
    /// `values`.
    unsafe fn load(
        &self,
        job: &Job<'_>,
        outputs: &OutputTile,
        channels: Span,
        values: *mut u8,
        is_one_band: bool,
    ) -> (*const u8, usize) {
        let (tile, input) =
            (PaddedTile::new(&self.windows, outputs, values.cast(), channels.len), job.layout(1).dtype);
        let (area, width, size) =
            (tile.height * tile.width, tile.width * channels.len, self.dtype.size_bytes());
        let from @ Interior { rows, cols, .. } = Interior::new(job, &self.windows, outputs, channels.start);
        let (has_border, down) = (rows.len * cols.len < area, from.plane(0).strides[0]);
        if !has_border
            && input.size_bytes() == size
            && from.row(0).is_packed(cols.len, channels.len)
            && if is_one_band { down == width as isize } else { down > 0 }
        {
            return (from.row(0).address(), down as usize);
        }
        let border = match (self.pooling, input.lane()) {
            (Pooling::Max, Some(Lane::Float)) => f32::NEG_INFINITY.to_bits(),
            (Pooling::Max, Some(Lane::Signed)) if size == 1 => 0x8080_8080,
            (Pooling::Max, Some(Lane::Signed)) if size == 2 => 0x8000_8000,
            (Pooling::Max, Some(Lane::Signed)) => 0x8000_0000,
            _ => 0,
        };
        if size == WORD_BYTES {
            tile.load(job, channels, border);
            if self.pooling != Pooling::Max && !input.is_float() {
                Arithmetic::ExactFloats.prepare(job.level, tile.values, area * channels.len, 0);
            }
            return (values, width);
        }
        if has_border {
            let words = (area * channels.len * size).div_ceil(WORD_BYTES);
            core::slice::from_raw_parts_mut(values.cast(), words).fill(border);
        }
        let pixels = View2d::packed(input, values, channels.len).at(rows.start * tile.width + cols.start, 0);
        if channels.len == 1 {
            let plane = View2d { strides: [tile.width as isize, 1], ..pixels };
            rearrange::copy(job.level, from.plane(0), plane, rows.len, cols.len);
        } else {
            for row in 0..rows.len {
                rearrange::copy(
                    job.level,
                    from.row(row),
                    pixels.at(row * tile.width, 0),
                    cols.len,
                    channels.len,
                );
            }
        }
        (values, width)
    }

    /// Makes a task's results, and returns the elements from one row of them to the next.
    unsafe fn compute(
        &self,
        job: &Job<'_>,
        outputs: &OutputTile,
        channels: Span,
        scratch: &mut Scratch,
    ) -> usize {
        let (Windows { y, x, .. }, size) = (&self.windows, self.dtype.size_bytes());
        let Scratch { columns, sums, partial, results, counts, .. } = *scratch;
        let OutputTile { rows, cols, .. } = *outputs;
        let (width, pixel_pitch) = (x.extent(cols.len) * channels.len, x.stride * channels.len);
        // A plane is one band, unless it pays to skip the rows between windows.
        let is_one_band = self.channels.size == 1 && (y.stride == 1 || width < SHORT_ROW);
        let (tile, tile_pitch) = self.load(job, outputs, channels, scratch.tile, is_one_band);
        let (height, row_pitch) =
            if is_one_band { (rows.len, y.stride * width) } else { (1, cols.len * pixel_pitch) };
        let last_row = (height - 1) * row_pitch;
        let len = last_row + (cols.len - 1) * pixel_pitch + channels.len;
        for row in (0..rows.len).step_by(height) {
            let (first, out) =
                (tile.add(row * y.stride * tile_pitch * size), results.add(row * row_pitch * size));
            let folded = if self.pooling == Pooling::Max { out } else { sums };
            self.fold(job.level, y, first, tile_pitch, last_row + width, [columns, partial]);
            self.fold(job.level, x, columns, channels.len, len, [folded, partial]);
            if self.pooling != Pooling::Max {
                let rows = Span { start: rows.start + row, len: height };
                self.count_taps(Band { rows, cols, channels: channels.len, row_pitch }, len, scratch);
                let rounds = !job.layout(1).dtype.is_float();
                with_vector!(job.level, divide::<V>(sums.cast(), counts, rounds, out.cast(), len));
            }
        }
        row_pitch
    }

    /// Combines a run of `len` elements for each tap of an axis, on which pixels are `pitch` apart.
    unsafe fn fold(
        &self,
        level: Level,
        axis: &WindowAxis,
        first: *const u8,
        pitch: usize,
        len: usize,
        [out, partial]: [*mut u8; 2],
    ) {
        let size = self.dtype.size_bytes();
        let run = |tap: usize| first.add(tap * axis.dilation * pitch * size);
        let combine = |a: *const u8, b: *const u8, to: *mut u8| {
            (self.combine)(level, to.cast(), &[a.cast(), b.cast(), b.cast()], len);
            to.cast_const()
        };
        if axis.taps == 1 {
            return out.copy_from_nonoverlapping(first, len * size);
        }
        if self.pooling == Pooling::Max {
            // The two buffers alternate, since integers are slower in place.
            let to = |tap: usize| if (axis.taps - tap) % 2 == 1 { out } else { partial };
            (1..axis.taps).fold(first, |max, tap| combine(max, run(tap), to(tap)));
            return;
        }
        for start in (0..axis.taps).step_by(PLAIN_TAPS) {
            let (rest, to) =
                (start + 1..axis.taps.min(start + PLAIN_TAPS), if start == 0 { out } else { partial });
            let sum = rest.fold(run(start), |sum, tap| combine(sum, run(tap), to));
            if start > 0 {
                combine(out, sum, out);
            }
        }
    }

    /// The taps along the height (0) or the width (1) that an output's mean counts.
    #[inline]
    fn taps_along(&self, axis: usize, output: usize) -> usize {
        let along = if axis == 0 { &self.windows.y } else { &self.windows.x };
        if self.pooling == (Pooling::Average { count_padding: true }) || along.is_inside(output) {
            along.taps
        } else {
            direct::taps_inside(&self.windows.window, axis, output, along.inputs).2
        }
    }

    /// Writes the counts for a band of `len` sums, unless the last one's serve.
    #[inline]
    unsafe fn count_taps(
        &self,
        Band { rows, cols, channels, row_pitch }: Band,
        len: usize,
        scratch: &mut Scratch,
    ) {
        let place = |axis: &WindowAxis, outputs: Span| {
            if axis.is_inside(outputs.start) && axis.is_inside(outputs.end() - 1) {
                usize::MAX
            } else {
                outputs.start
            }
        };
        let key = [channels, rows.len, cols.len, place(&self.windows.y, rows), place(&self.windows.x, cols)];
        if scratch.counted.replace(key) == Some(key) {
            return;
        }
        let counts = core::slice::from_raw_parts_mut(scratch.counts, len + MAX_LANES);
        let write_row = |line: &mut [f32], down: usize| {
            for (col, pixel) in line.chunks_mut(self.windows.x.stride * channels).take(cols.len).enumerate() {
                pixel.fill((down * self.taps_along(1, cols.start + col)) as f32);
            }
        };
        // All rows begin as copies of one that is far from the padding.
        let mut filled = row_pitch.min(counts.len());
        counts[..filled].fill(1.0);
        write_row(&mut counts[..filled], self.windows.y.taps);
        while filled < counts.len() {
            let more = filled.min(counts.len() - filled);
            counts.copy_within(..more, filled);
            filled += more;
        }
        let is_border = |row: &usize| !self.windows.y.is_inside(rows.start + row);
        let top = (0..rows.len).take_while(is_border).count();
        for row in (0..top).chain((top..rows.len).rev().take_while(is_border)) {
            let end = counts.len().min((row + 1) * row_pitch);
            write_row(&mut counts[row * row_pitch..end], self.taps_along(0, rows.start + row));
        }
    }

    unsafe fn finish(
        &self,
        job: &Job<'_>,
        evaluator: &mut Evaluator<'_>,
        outputs @ &OutputTile { rows, cols, .. }: &OutputTile,
        channels: Span,
        results: *const u8,
        row_pitch: usize,
    ) {
        let pixel_pitch = self.windows.x.stride * channels.len;
        let pixels = View2d::packed(self.dtype, results, pixel_pitch);
        if channels.len == 1 {
            let tile = Tile { axes: [2, 3], rows: rows.len, cols: cols.len, ..outputs.row(0, channels) };
            evaluator.finish(&tile, View2d { strides: [row_pitch as isize, pixel_pitch as isize], ..pixels });
        } else if self.dtype == DType::F32 {
            outputs.finish(job, evaluator, channels, results.cast(), pixel_pitch);
        } else {
            (0..rows.len)
                .for_each(|row| evaluator.finish(&outputs.row(row, channels), pixels.at(row * cols.len, 0)));
        }
    }
}

/// Makes means of sums, and integers of those if it `rounds`. It goes on to a whole vector.
#[inline(always)]
unsafe fn divide<V: Integers>(sums: *const f32, counts: *const f32, rounds: bool, out: *mut f32, len: usize) {
    for at in (0..len).step_by(V::LANES) {
        let mean = V::load(sums.add(at)) / V::load(counts.add(at));
        if rounds { (mean * V::splat(NUDGE)).nearest_i32() } else { mean }.store(out.add(at));
    }
}
