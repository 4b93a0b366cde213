//! Copies parts of windows, or of filters, into rows of bytes: the im2col of a tile.

use super::Rows;
use super::layer::{Layer, Taps, steps};
use super::microkernel::{DEPTH, copy_run};
use crate::host::grid::div_rem;

/// How the elements of a window or of a filter lie. They are numbered with the channels innermost.
pub(super) struct Source {
    channels: usize,
    /// The taps in a row of the window.
    width: usize,
    step: isize,
    tap_steps: [isize; 2],
    /// Whether `step` leads through all the taps of a row.
    has_even_rows: bool,
    /// Whether all the elements are one run of bytes.
    pub is_run: bool,
}

impl Source {
    pub fn new(layer: &Layer, channel_step: isize, tap_steps: [isize; 2]) -> Self {
        let (channels, [height, width]) = (layer.channels, [layer.axes[0].taps, layer.axes[1].taps]);
        let step = match (channels, width) {
            (1, 1) => 1,
            (1, _) => tap_steps[1],
            _ => channel_step,
        };
        let has_even_rows = width == 1 || tap_steps[1] == steps(channels, step);
        let is_run =
            step == 1 && has_even_rows && (height == 1 || tap_steps[0] == (width * channels) as isize);
        Self { channels, width, step, tap_steps, has_even_rows, is_run }
    }

    /// Copies the elements from `start` up to `end` of `count` windows, as far as they are among these taps.
    /// The rows of `to` are [`DEPTH`] apart.
    pub unsafe fn gather(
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
