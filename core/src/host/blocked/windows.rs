//! The geometry of a convolution's or a pooling's windows, and tiles of their outputs.

use super::tiling::{Span, Tiling, volume};
use crate::command::{Command, Window};
use crate::host::direct::taps_inside;
use crate::host::evaluator::Evaluator;
use crate::host::grid::{PerAxis, Tile, div_rem, size, stride};
use crate::host::job::{Job, layout};
use crate::host::view::View2d;

/// The most taps of a window that the blocked kernels take.
const MAX_TAPS: usize = 1024;
/// The most pixels that one window of theirs may span.
const MAX_EXTENT: usize = 1 << 15;
/// Their greatest stride. With these limits, no size of a padded tile overflows 32 bits.
const MAX_STRIDE: usize = 1024;

/// The windows along the height or the width.
#[derive(Clone, Copy)]
pub(super) struct WindowAxis {
    /// After any upsampling.
    pub inputs: usize,
    pub outputs: usize,
    pub taps: usize,
    /// Windows touch only one input in this many. `stride` and `dilation` count only those.
    pub subsampling: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

impl WindowAxis {
    /// The height is axis 0, and the width axis 1.
    fn new(command: &Command, window: &Window, axis: usize) -> Self {
        let (taps, stride) = (window.size[axis] as usize, window.stride[axis] as usize);
        let dilation = if taps > 1 { window.dilation[axis] as usize } else { 0 };
        let subsampling = greatest_common_divisor(stride.max(1), dilation);
        Self {
            inputs: size(layout(command, 1).shape(), 2 + axis) * window.upsampling.factors()[axis],
            outputs: size(layout(command, 0).shape(), 2 + axis),
            taps,
            subsampling,
            stride: stride / subsampling,
            dilation: dilation / subsampling,
            padding: window.padding[axis] as usize,
        }
    }

    /// The pixels of a padded tile for this many outputs.
    #[inline]
    pub fn extent(&self, outputs: usize) -> usize {
        let to_last_window = volume([outputs.saturating_sub(1), self.stride]);
        let to_last_tap = volume([self.taps.saturating_sub(1), self.dilation]);
        to_last_window.saturating_add(to_last_tap).saturating_add(1)
    }

    /// Whether the window of this output has no tap in the padding.
    #[inline]
    pub fn is_inside(&self, output: usize) -> bool {
        let first = (output * self.stride * self.subsampling).checked_sub(self.padding);
        first.is_some_and(|first| first + (self.extent(1) - 1) * self.subsampling < self.inputs)
    }

    /// How many windows from this output, and before `end`, have the same taps inside the input.
    pub fn alike(&self, output: usize, end: usize) -> usize {
        let last =
            if self.is_inside(output) { (output..end).rfind(|&last| self.is_inside(last)) } else { None };
        last.unwrap_or(output) + 1 - output
    }

    /// Whether windows are three neighbouring pixels, and one apart.
    pub fn is_dense_three(&self) -> bool {
        (self.taps, self.stride, self.dilation, self.subsampling) == (3, 1, 1, 1)
    }

    /// Tiles of up to `most` outputs, whose padded tiles have up to `pixels` if they can.
    pub fn tiling(&self, most: usize, pixels: usize) -> Tiling {
        let fitting = pixels.saturating_sub(self.extent(1)) / self.stride.max(1) + 1;
        Tiling::new(self.outputs, most.min(fitting), 1)
    }
}

fn greatest_common_divisor(mut a: usize, mut b: usize) -> usize {
    while b > 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// A command's windows.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub window: Window,
    pub y: WindowAxis,
    pub x: WindowAxis,
}

impl Windows {
    /// `None` if they are too large for the blocked kernels.
    pub fn new(command: &Command, window: Window) -> Option<Self> {
        let [y, x] = [0, 1].map(|axis| WindowAxis::new(command, &window, axis));
        let fits = (1..=MAX_TAPS).contains(&volume([y.taps, x.taps]))
            && volume([y.extent(1), x.extent(1)]) <= MAX_EXTENT
            && y.stride.max(x.stride) <= MAX_STRIDE;
        fits.then_some(Self { window, y, x })
    }

    /// Whether the input's pixels repeat, which only a [`PaddedTile`](super::padded_tile::PaddedTile) allows for.
    pub fn upsamples(&self) -> bool {
        self.window.upsampling.repeats()
    }

    pub fn taps(&self) -> usize {
        self.y.taps * self.x.taps
    }

    /// The pixels of a padded tile for this many rows and columns of outputs.
    pub fn area(&self, rows: usize, cols: usize) -> usize {
        self.y.extent(rows) * self.x.extent(cols)
    }

    /// The rows of taps that lie inside the input for a row of outputs, and the first one's row there.
    pub fn rows_inside(&self, row: usize) -> (Span, usize) {
        let (start, input_row, len) = taps_inside(&self.window, 0, row, self.y.inputs);
        (Span { start, len }, input_row)
    }

    /// Likewise for a column.
    pub fn cols_inside(&self, col: usize) -> (Span, usize) {
        let (start, input_col, len) = taps_inside(&self.window, 1, col, self.x.inputs);
        (Span { start, len }, input_col)
    }
}

/// An index of an image or of weights.
pub(super) fn nchw(image: usize, channel: usize, row: usize, col: usize) -> PerAxis {
    PerAxis([image, channel, row, col, 0, 0, 0])
}

/// A rectangle of output pixels in one image.
#[derive(Clone, Copy)]
pub(super) struct OutputTile {
    pub image: usize,
    pub rows: Span,
    pub cols: Span,
}

impl OutputTile {
    pub fn pixels(&self) -> usize {
        self.rows.len * self.cols.len
    }

    /// One of its rows, as pixels by channels.
    pub fn row(&self, row: usize, channels: Span) -> Tile {
        let index = nchw(self.image, channels.start, self.rows.start + row, self.cols.start);
        Tile { index, axes: [3, 1], rows: self.cols.len, cols: channels.len }
    }

    /// Runs the epilogue on its results, whose pixels are `pitch` apart in row-major order, and stores them.
    pub unsafe fn finish(
        &self,
        job: &Job<'_>,
        evaluator: &mut Evaluator<'_>,
        channels: Span,
        results: *const f32,
        pitch: usize,
    ) {
        self.lines(job).finish(
            evaluator,
            Span::all(self.pixels()),
            channels,
            View2d::of_lanes(results, pitch),
        );
    }

    pub fn lines(&self, job: &Job<'_>) -> Lines {
        let rows_join = |operand| {
            let layout = job.layout(operand);
            stride(layout, 2) == stride(layout, 3).wrapping_mul(self.cols.len as isize)
        };
        let mut epilogue_operands = 1 + job.command.kind.inputs()..job.operands.len();
        let as_one_row = rows_join(0) && epilogue_operands.all(rows_join);
        Lines { outputs: *self, len: if as_one_row { self.pixels() } else { self.cols.len } }
    }
}

/// A tile's pixels in lines that each have one stride in every operand of the epilogue: its rows, or all of it.
pub(super) struct Lines {
    outputs: OutputTile,
    len: usize,
}

impl Lines {
    /// Runs the epilogue on the results of some pixels, which are numbered in row-major order, and stores them.
    pub unsafe fn finish(
        &self,
        evaluator: &mut Evaluator<'_>,
        pixels: Span,
        channels: Span,
        results: View2d,
    ) {
        let ((mut line, mut first), mut done) = (div_rem(pixels.start, self.len), 0);
        while done < pixels.len {
            let len = (self.len - first).min(pixels.len - done);
            evaluator.finish(
                &self.outputs.row(line, channels).part(first, 0, len, channels.len),
                results.at(done, 0),
            );
            (line, first, done) = (line + 1, 0, done + len);
        }
    }
}
