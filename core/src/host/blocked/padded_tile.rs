//! Padded input tiles: the part of an image under a tile of outputs, with its padding, in words of 32 bits.

use super::microkernel::Microkernel;
use super::tiling::Span;
use super::windows::{OutputTile, WindowAxis, Windows, nchw};
use super::zero_points::ZeroPoints;
use crate::host::grid::stride;
use crate::host::job::Job;
use crate::host::view::View2d;

/// Rows of pixels in memory, each pixel of `pitch` words.
#[derive(Clone, Copy)]
pub(super) struct PaddedTile<'a> {
    windows: &'a Windows,
    outputs: &'a OutputTile,
    pub values: *mut f32,
    pub height: usize,
    pub width: usize,
    pub pitch: usize,
}

/// Writes some rows and columns of a view as rows of words, this far apart.
type Convert<'a> = &'a dyn Fn(&View2d, [usize; 2], *mut u32, usize);

/// Of `extent` pixels for the outputs from `first`, those inside the input, and the first one's coordinate there.
fn inside(axis: &WindowAxis, first: usize, extent: usize) -> (Span, usize) {
    let (origin, step) = (first * axis.stride * axis.subsampling, axis.subsampling.max(1));
    let end = axis.inputs.saturating_add(axis.padding).saturating_sub(origin).div_ceil(step).min(extent);
    let start = axis.padding.saturating_sub(origin).div_ceil(step).min(end);
    (Span { start, len: end - start }, (origin + start * step).wrapping_sub(axis.padding))
}

/// The rows and columns of a padded tile that lie inside the input; no rows, if there are no columns.
#[derive(Clone, Copy)]
pub(super) struct Interior {
    pub rows: Span,
    pub cols: Span,
    /// The first row in the input, as pixels by channels, and the distance to the next.
    first: View2d,
    down: isize,
}

impl Interior {
    /// That of the tile under some outputs, from a channel on.
    pub fn new(job: &Job<'_>, Windows { y, x, .. }: &Windows, outputs: &OutputTile, channel: usize) -> Self {
        let (rows, input_row) = inside(y, outputs.rows.start, y.extent(outputs.rows.len));
        let (cols, input_col) = inside(x, outputs.cols.start, x.extent(outputs.cols.len));
        let mut first = job.view_at(1, &nchw(outputs.image, channel, input_row, input_col), [3, 1]);
        first.strides[0] = first.strides[0].wrapping_mul(x.subsampling as isize);
        let down = stride(job.layout(1), 2).wrapping_mul(y.subsampling as isize);
        Self { rows: if rows.len * cols.len == 0 { Span::all(0) } else { rows }, cols, first, down }
    }

    /// One row, as pixels by channels.
    pub fn row(&self, row: usize) -> View2d {
        View2d { start: self.plane(0).offset(row, 0), ..self.first }
    }

    /// One channel, as rows by columns.
    pub fn plane(&self, channel: usize) -> View2d {
        View2d { strides: [self.down, self.first.strides[0]], ..self.first.at(0, channel) }
    }
}

impl<'a> PaddedTile<'a> {
    pub fn new(windows: &'a Windows, outputs: &'a OutputTile, values: *mut f32, pitch: usize) -> Self {
        let (height, width) = (windows.y.extent(outputs.rows.len), windows.x.extent(outputs.cols.len));
        Self { windows, outputs, values, height, width, pitch }
    }

    /// Writes the offset of each output's window, in row-major order.
    pub unsafe fn window_offsets(&self, out: *mut u32) {
        let Windows { y, x, .. } = self.windows;
        self.write_offsets([self.outputs.rows.len, self.outputs.cols.len], [y.stride, x.stride], out);
    }

    /// Writes the offset of each tap from its window's first, in row-major order.
    pub unsafe fn tap_offsets(&self, out: *mut u32) {
        let Windows { y, x, .. } = self.windows;
        self.write_offsets([y.taps, x.taps], [y.dilation, x.dilation], out);
    }

    unsafe fn write_offsets(&self, [rows, cols]: [usize; 2], [down, across]: [usize; 2], out: *mut u32) {
        for row in 0..rows {
            for col in 0..cols {
                *out.add(row * cols + col) = ((row * down * self.width + col * across) * self.pitch) as u32;
            }
        }
    }

    unsafe fn pixel(&self, number: usize) -> *mut f32 {
        self.values.add(number * self.pitch)
    }

    /// Sets the pixels from `start` to `end`.
    unsafe fn fill(&self, start: usize, end: usize, word: u32) {
        let (first, len) = (self.pixel(start).cast::<u32>(), (end - start) * self.pitch);
        if word == word.rotate_left(8) {
            first.write_bytes(word as u8, len);
        } else {
            (0..len).for_each(|i| *first.add(i) = word);
        }
    }

    /// Puts one more window below the tile, of this word alone, and returns its offset.
    pub unsafe fn add_window(&self, word: u32) -> u32 {
        let Windows { y, x, .. } = self.windows;
        let start = self.height * self.width;
        self.fill(start, start + (y.extent(1) - 1) * self.width + x.extent(1), word);
        (start * self.pitch) as u32
    }

    /// Fills the tile with the lanes of some channels of the input, and with `border` in all the rest.
    pub unsafe fn load(&self, job: &Job<'_>, channels: Span, border: u32) {
        self.fill_with(job, channels, border, 1, &|from, [rows, cols], to, pitch| {
            from.load(job.level, rows, cols, to, pitch);
        });
    }

    /// Fills it with some channels as a microkernel takes them.
    pub unsafe fn pack(
        &self,
        job: &Job<'_>,
        channels: Span,
        microkernel: &Microkernel,
        zero_points: &ZeroPoints,
    ) {
        self.fill_with(
            job,
            channels,
            zero_points.a_word,
            microkernel.format.kr(),
            &|from, sizes, to, pitch| {
                microkernel.pack_a(from, zero_points.of_a, sizes, to, pitch);
            },
        );
    }

    /// Fills the tile from an input whose pixels repeat.
    unsafe fn fill_upsampled(&self, job: &Job<'_>, channels: Span, border: u32, convert: Convert<'_>) {
        let (Windows { window, y, x }, outputs) = (self.windows, self.outputs);
        let (rows, first_row) = inside(y, outputs.rows.start, self.height);
        let (cols, first_col) = inside(x, outputs.cols.start, self.width);
        let [down, across] = window.upsampling.factors();
        let source = |row: usize| (first_row + row * y.subsampling) / down;
        self.fill(0, self.height * self.width, border);
        for row in 0..if cols.len > 0 { rows.len } else { 0 } {
            let first = (rows.start + row) * self.width + cols.start;
            if row > 0 && source(row) == source(row - 1) {
                self.pixel(first)
                    .copy_from_nonoverlapping(self.pixel(first - self.width), cols.len * self.pitch);
                continue;
            }
            // Every `across` columns of the tile, the input's move on evenly.
            for phase in 0..across.min(cols.len) {
                let col = (first_col + phase * x.subsampling) / across;
                let mut from = job.view_at(1, &nchw(outputs.image, channels.start, source(row), col), [3, 1]);
                from.strides[0] = from.strides[0].wrapping_mul(x.subsampling as isize);
                let sizes = [(cols.len - phase).div_ceil(across), channels.len];
                convert(&from, sizes, self.pixel(first + phase).cast(), across * self.pitch);
            }
        }
    }

    /// `convert` puts `kr` columns of a view into each word.
    unsafe fn fill_with(&self, job: &Job<'_>, channels: Span, border: u32, kr: usize, convert: Convert<'_>) {
        if self.windows.upsamples() {
            return self.fill_upsampled(job, channels, border, convert);
        }
        let Interior { rows, cols, first: mut from, down } =
            Interior::new(job, self.windows, self.outputs, channels.start);
        let (mut end, is_empty) = (self.height * self.width, rows.len == 0 || cols.len == 0);
        let is_planar = self.pitch == 1 && kr == 1;
        if channels.len.div_ceil(kr) < self.pitch || is_planar || is_empty {
            self.fill(0, end, border);
        }
        if is_empty {
            return;
        }
        let row_start = |row: usize| (rows.start + row) * self.width + cols.start;
        if is_planar {
            let channel = View2d { strides: [down, from.strides[0]], ..from };
            return convert(&channel, [rows.len, cols.len], self.pixel(row_start(0)).cast(), self.width);
        }
        // Short rows are converted better as one long one, and then moved apart.
        let is_short =
            from.strides[0] == 1 || cols.len == self.width || (kr > 1 && cols.len * self.pitch <= 128);
        let joined = is_short && down == from.strides[0].wrapping_mul(cols.len as isize);
        if joined {
            convert(&from, [rows.len * cols.len, channels.len], self.pixel(row_start(0)).cast(), self.pitch);
        } else {
            for row in 0..rows.len {
                convert(&from, [cols.len, channels.len], self.pixel(row_start(row)).cast(), self.pitch);
                from.start = from.start.wrapping_add(down);
            }
        }
        if cols.len == self.width {
            self.fill(0, row_start(0), border);
            return self.fill(row_start(rows.len), end, border);
        }
        for row in (0..rows.len).rev() {
            if joined {
                let converted = self.pixel(row_start(0) + row * cols.len);
                self.pixel(row_start(row)).copy_from(converted, cols.len * self.pitch);
            }
            self.fill(row_start(row) + cols.len, end, border);
            end = row_start(row);
        }
        self.fill(0, end, border);
    }
}
