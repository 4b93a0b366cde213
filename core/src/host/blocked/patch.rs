//! Patches: the part of an image under a tile of windows, padded and widened to f32.

use super::{Cut, cost};
use crate::command::{Command, Window};
use crate::host::evaluator::Evaluator;
use crate::host::grid::{NO_AXIS, PerAxis, Tile, size, stride};
use crate::host::job::{Job, layout};
use crate::host::plane::Plane;

/// The most taps of a window that the blocked kernels take.
const MAX_TAPS: usize = 1024;
/// The most pixels that one window of theirs may span.
const MAX_SPAN: usize = 1 << 15;
/// Their greatest stride. With these limits, no size of a patch overflows 32 bits.
const MAX_STRIDE: usize = 1024;

/// A window's geometry in one direction. A patch holds every `unit`-th pixel of the input, which
/// are all that windows touch; `stride` and `dilation` count those.
#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub inputs: usize,
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub unit: usize,
    pub padding: usize,
}

impl Direction {
    /// The pixels of a patch for this many results.
    pub fn extent(&self, outputs: usize) -> usize {
        let terms = [
            cost([outputs.saturating_sub(1), self.stride]),
            cost([self.taps.saturating_sub(1), self.dilation]),
        ];
        terms.into_iter().fold(1, usize::saturating_add)
    }

    /// Whether the window of this result has no tap in the padding.
    pub fn is_inside(&self, at: usize) -> bool {
        let first = (at * self.stride * self.unit).checked_sub(self.padding);
        first.is_some_and(|first| first + (self.extent(1) - 1) * self.unit < self.inputs)
    }

    /// Whether windows are three pixels wide and one apart, and none has more than one tap in the padding on a side.
    pub fn slides(&self) -> bool {
        let fits = self.padding <= 1 && self.outputs < self.inputs + self.padding;
        (self.taps, self.stride, self.dilation, self.unit) == (3, 1, 1, 1) && fits
    }

    /// Cuts the results into parts of up to `most`, whose patches have up to `pixels` if they can.
    pub fn cut(&self, most: usize, pixels: usize) -> Cut {
        Cut::new(self.outputs, most.min(pixels.saturating_sub(self.extent(1)) / self.stride.max(1) + 1), 1)
    }

    /// The pixels of a patch for the results from `first` that lie inside the input: the first
    /// one, its coordinate there, and their number.
    fn inside(&self, first: usize, extent: usize) -> (usize, usize, usize) {
        let (origin, unit) = (first * self.stride * self.unit, self.unit.max(1));
        let end = self.inputs.saturating_add(self.padding).saturating_sub(origin).div_ceil(unit).min(extent);
        let start = self.padding.saturating_sub(origin).div_ceil(unit).min(end);
        (start, (origin + start * unit).wrapping_sub(self.padding), end - start)
    }
}

/// The vertical and horizontal geometry, unless the window is too large for patches.
pub(super) fn directions(command: &Command, window: &Window) -> Option<[Direction; 2]> {
    let [y, x] = [0, 1].map(|k| {
        let (taps, stride) = (window.size[k] as usize, window.stride[k] as usize);
        let dilation = if taps > 1 { window.dilation[k] as usize } else { 0 };
        let (mut unit, mut rest) = (stride.max(1), dilation);
        while rest > 0 {
            (unit, rest) = (rest, unit % rest);
        }
        let [outputs, inputs] = [0, 1].map(|operand| size(layout(command, operand).shape(), 2 + k));
        let padding = window.padding[k] as usize;
        Direction { inputs, outputs, taps, stride: stride / unit, dilation: dilation / unit, unit, padding }
    });
    let fits = (1..=MAX_TAPS).contains(&cost([y.taps, x.taps]))
        && cost([y.extent(1), x.extent(1)]) <= MAX_SPAN
        && y.stride.max(x.stride) <= MAX_STRIDE;
    fits.then_some([y, x])
}

/// Widens the depthwise weights of some channels into a run of `pitch` for each tap. Zeros fill
/// each run, or a lone channel's weight does.
pub(super) unsafe fn load_taps(
    job: &Job<'_>,
    [y, x]: &[Direction; 2],
    (first, channels): (usize, usize),
    pitch: usize,
    out: *mut f32,
) {
    let (axis, cols) = if channels == 1 { (NO_AXIS, pitch) } else { (0, channels) };
    if cols < pitch {
        out.write_bytes(0, y.taps * x.taps * pitch);
    }
    for row in 0..y.taps {
        let from = job.plane_at(2, &PerAxis([first, 0, row, 0, 0, 0, 0]), [3, axis]);
        from.load(job.level, x.taps, cols, out.add(row * x.taps * pitch).cast(), pitch);
    }
}

/// A rectangle of results in one image: the first row and column, and how many of each.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub image: usize,
    pub rows: (usize, usize),
    pub cols: (usize, usize),
}

impl Region {
    /// Stores the region's results, whose pixels are `pitch` apart in row-major order.
    pub unsafe fn finish(
        &self,
        job: &Job<'_>,
        evaluator: &mut Evaluator<'_>,
        channels: (usize, usize),
        results: *const f32,
        pitch: usize,
    ) {
        let joins = |operand| {
            stride(job.layout(operand), 2)
                == stride(job.layout(operand), 3).wrapping_mul(self.cols.1 as isize)
        };
        let one_line = joins(0) && (1 + job.command.kind.inputs()..job.operands.len()).all(joins);
        let (lines, rows) =
            if one_line { (1, self.rows.1 * self.cols.1) } else { (self.rows.1, self.cols.1) };
        for line in 0..lines {
            evaluator.finish(
                &Tile { rows, ..self.line(line, channels) },
                Plane::of_lanes(results.add(line * rows * pitch), pitch),
            );
        }
    }

    /// One row of the region, as pixels by channels.
    pub fn line(&self, row: usize, (channel, channels): (usize, usize)) -> Tile {
        let index = PerAxis([self.image, channel, self.rows.0 + row, self.cols.0, 0, 0, 0]);
        Tile { index, axes: [3, 1], rows: self.cols.1, cols: channels }
    }
}

/// A patch in memory: rows of pixels, each of `pitch` floats.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub values: *mut f32,
    pub height: usize,
    pub width: usize,
    pub pitch: usize,
}

impl Patch {
    /// The shape of the patch for a region.
    pub fn new(values: *mut f32, [y, x]: &[Direction; 2], region: &Region, pitch: usize) -> Self {
        Self { values, height: y.extent(region.rows.1), width: x.extent(region.cols.1), pitch }
    }

    /// Writes the offset of each tap from its window's first, in row-major order.
    pub unsafe fn tap_offsets(&self, [y, x]: &[Direction; 2], out: *mut u32) {
        for row in 0..y.taps {
            for col in 0..x.taps {
                *out.add(row * x.taps + col) =
                    ((row * y.dilation * self.width + col * x.dilation) * self.pitch) as u32;
            }
        }
    }

    /// Fills the patch from some channels of the input, with `border` in all the rest.
    pub unsafe fn load(
        &self,
        job: &Job<'_>,
        [y, x]: &[Direction; 2],
        region: &Region,
        channels: (usize, usize),
        border: f32,
    ) {
        let (top, first_row, rows) = y.inside(region.rows.0, self.height);
        let (left, first_col, cols) = x.inside(region.cols.0, self.width);
        let at = |pixel: usize| self.values.add(pixel * self.pitch);
        let fill = |from: usize, to: usize| match border == 0.0 {
            true => at(from).write_bytes(0, (to - from) * self.pitch),
            false => (0..(to - from) * self.pitch).for_each(|i| *at(from).add(i) = border),
        };
        let (mut end, rows) = (self.height * self.width, if cols == 0 { 0 } else { rows });
        if channels.1 < self.pitch || self.pitch == 1 {
            fill(0, end);
        }
        let first =
            job.plane_at(1, &PerAxis([region.image, channels.0, first_row, first_col, 0, 0, 0]), [3, 1]);
        let down = stride(job.layout(1), 2).wrapping_mul(y.unit as isize);
        let mut line =
            Plane { strides: [first.strides[0].wrapping_mul(x.unit as isize), first.strides[1]], ..first };
        let start = |row: usize| (top + row) * self.width + left;
        if self.pitch == 1 {
            let plane = Plane { strides: [down, line.strides[0]], ..line };
            if rows > 0 {
                plane.load(job.level, rows, cols, at(start(0)).cast(), self.width);
            }
            return;
        }
        // Short rows are transposed better as one long one, and then moved apart.
        let joined = line.strides[0] == 1 && down == cols as isize && rows > 0;
        if joined {
            line.load(job.level, rows * cols, channels.1, self.values.cast(), self.pitch);
        }
        for row in (0..rows).filter(|_| !joined) {
            line.load(job.level, cols, channels.1, at(start(row)).cast(), self.pitch);
            line.start = line.start.wrapping_add(down);
        }
        for row in (0..rows).rev() {
            if joined {
                at(start(row)).copy_from(at(row * cols), cols * self.pitch);
            }
            fill(start(row) + cols, end);
            end = start(row);
        }
        fill(0, end);
    }
}
