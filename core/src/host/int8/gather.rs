//! Copies parts of windows, or of filters, into rows of bytes: the im2col of a tile.

use super::Rows;
use super::layer::{Layer, Taps, steps};
use super::microkernel::{DEPTH, copy_run};
use crate::host::grid::div_rem;

type Gather = unsafe fn(&Source, Rows<u8>, usize, &[Taps; 2], [usize; 2], *mut u8);

/// How the elements of a window or of a filter lie. They are numbered by plane, row, column and channel. Either there
/// is one plane, or each channel is one.
pub(super) struct Source {
    channels: usize,
    /// The taps in a row of the window.
    width: usize,
    plane_len: usize,
    plane_step: isize,
    tap_steps: [isize; 2],
    /// From one element of a run to the next.
    step: isize,
    /// Whether all the taps of a row are one such run.
    has_even_rows: bool,
    /// Whether all the elements lie side by side.
    pub is_run: bool,
    /// Only a convolution names the code for windows, so that a matmul does not link it.
    gather: Gather,
}

impl Source {
    /// The rows of a matrix.
    #[inline(always)]
    pub fn of_rows(step: isize) -> Self {
        Self {
            channels: 0,
            width: 0,
            plane_len: 0,
            plane_step: 0,
            tap_steps: [0; 2],
            step,
            has_even_rows: true,
            is_run: step == 1,
            gather: Self::gather_rows,
        }
    }

    /// The windows of a layer's input, or its filters. Both are numbered as the filters lie: OHWI or OIHW.
    #[inline(never)]
    pub fn of_windows(layer: &Layer, channel_step: isize, tap_steps: [isize; 2]) -> Self {
        let (height, width) = (layer.axes[0].taps, layer.axes[1].taps);
        let has_planes = height * width > 1 && layer.weight_channel_step == (height * width) as isize;
        let channels = if has_planes { 1 } else { layer.channels };
        let step = match (channels, width) {
            (1, 1) => 1,
            (1, _) => tap_steps[1],
            _ => channel_step,
        };
        let has_even_rows = width == 1 || tap_steps[1] == steps(channels, step);
        let plane_len = height * width * channels;
        let is_run = step == 1
            && has_even_rows
            && (height == 1 || tap_steps[0] == (width * channels) as isize)
            && (channels == layer.channels || channel_step == plane_len as isize);
        let (plane_step, gather) = (channel_step, Self::gather_planes);
        Self { channels, width, plane_len, plane_step, tap_steps, step, has_even_rows, is_run, gather }
    }

    /// Copies a range of the elements of `count` windows, as far as they are among these taps.
    /// The rows of `to` are [`DEPTH`] apart.
    #[inline(always)]
    pub unsafe fn gather(
        &self,
        windows: Rows<u8>,
        count: usize,
        taps: &[Taps; 2],
        range: [usize; 2],
        to: *mut u8,
    ) {
        (self.gather)(self, windows, count, taps, range, to);
    }

    unsafe fn gather_rows(
        &self,
        mut rows: Rows<u8>,
        count: usize,
        taps: &[Taps; 2],
        range: [usize; 2],
        to: *mut u8,
    ) {
        if taps[0].end > 0 {
            rows.first = rows.first.offset(steps(range[0], self.step));
            self.copy(rows, count, to, range[1] - range[0]);
        }
    }

    unsafe fn gather_planes(
        &self,
        mut windows: Rows<u8>,
        count: usize,
        taps: &[Taps; 2],
        [start, end]: [usize; 2],
        mut to: *mut u8,
    ) {
        let ((plane, mut from), mut left) = (div_rem(start, self.plane_len), end - start);
        windows.first = windows.first.wrapping_offset(steps(plane, self.plane_step));
        while left > 0 {
            let len = left.min(self.plane_len - from);
            self.gather_plane(windows, count, taps, [from, from + len], to);
            windows.first = windows.first.wrapping_offset(self.plane_step);
            (to, left, from) = (to.add(len), left - len, 0);
        }
    }

    #[inline(always)]
    unsafe fn gather_plane(
        &self,
        windows: Rows<u8>,
        count: usize,
        [rows, cols]: &[Taps; 2],
        [start, end]: [usize; 2],
        to: *mut u8,
    ) {
        let (mut row, mut col) = (0, 0);
        if start > 0 {
            (row, col) = div_rem(div_rem(start, self.channels).0, self.width);
        }
        if row < rows.start || col < cols.start {
            (row, col) = (row.max(rows.start), cols.start);
        }
        while row < rows.end {
            while col < cols.end {
                let first = (row * self.width + col) * self.channels;
                if first >= end {
                    return;
                }
                let taps = if self.has_even_rows { cols.end - col } else { 1 };
                let from = first.max(start);
                let offset = steps(row, self.tap_steps[0])
                    .wrapping_add(steps(col, self.tap_steps[1]))
                    .wrapping_add(steps(from - first, self.step));
                let runs = Rows { first: windows.first.wrapping_offset(offset), ..windows };
                self.copy(runs, count, to.add(from - start), (first + taps * self.channels).min(end) - from);
                col += taps;
            }
            (row, col) = (row + 1, cols.start);
        }
    }

    #[inline(never)]
    unsafe fn copy(&self, runs: Rows<u8>, count: usize, mut to: *mut u8, len: usize) {
        let (mut from, last, step) = (runs.first, to.add((count - 1) * DEPTH), self.step);
        loop {
            if step == 1 {
                copy_run(from, to, len);
            } else {
                super::microkernel::portable::copy_strided(from, step, to, len);
            }
            if to == last {
                return;
            }
            (from, to) = (from.wrapping_offset(runs.pitch), to.add(DEPTH));
        }
    }
}
