//! A convolution of one image, or a product of two matrices, as sizes and steps.
//!
//! A matmul is a 1×1 convolution: the rows of `a` are pixels, and the columns of `b` are filters.

use crate::DType;
use crate::command::Window;
use crate::host::grid::{NO_AXIS, PerAxis, div_rem, div_up, size, stride};
use crate::host::job::Job;
use core::ptr::{null, null_mut};

/// The type and the zero point of an input.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub is_signed: bool,
    pub zero: i32,
}

impl Encoding {
    /// A level less the zero point.
    #[inline(always)]
    pub fn centred(self, byte: u8) -> i32 {
        let flip = u8::from(self.is_signed) << 7;
        i32::from(byte ^ flip) - (self.zero + i32::from(flip))
    }
}

/// The taps from `start` up to `end`, along one axis of a window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Taps {
    pub start: usize,
    pub end: usize,
}

/// The height or the width.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    /// Which of the destination's axes it is.
    pub number: usize,
    pub outputs: usize,
    pub taps: usize,
    inputs: usize,
    stride: usize,
    dilation: usize,
    padding: usize,
    /// The first output whose window has no padding, and how many there are.
    inner: [usize; 2],
    /// The input's steps from one window to the next, and from one tap to the next.
    pub window_step: isize,
    pub tap_step: isize,
    pub weight_step: isize,
    pub out_step: isize,
}

impl Axis {
    /// An axis whose window is one pixel.
    fn pointwise(job: &Job<'_>, number: usize) -> Self {
        let (outputs, step) = (size(job.layout(0).shape(), number), stride(job.layout(1), number));
        Self {
            number,
            outputs,
            taps: 1,
            inputs: outputs,
            stride: 1,
            dilation: 1,
            padding: 0,
            inner: [0, outputs],
            window_step: step,
            tap_step: step,
            weight_step: 0,
            out_step: stride(job.layout(0), number),
        }
    }

    /// Gives it a window, and returns the offset of the first tap of the first output.
    fn set_window(&mut self, job: &Job<'_>, window: &Window) -> isize {
        let (side, step) = (self.number & 1, self.tap_step);
        (self.taps, self.padding) = (window.size[side] as usize, window.padding[side] as usize);
        (self.stride, self.dilation) = (window.stride[side] as usize, window.dilation[side] as usize);
        self.inputs = size(job.layout(1).shape(), self.number);
        self.window_step = step.wrapping_mul(self.stride as isize);
        self.tap_step = step.wrapping_mul(self.dilation as isize);
        self.weight_step = stride(job.layout(2), self.number);
        let last_tap = self.taps.saturating_sub(1) * self.dilation;
        let end = div_up(self.inputs.saturating_add(self.padding).saturating_sub(last_tap), self.stride);
        let first = div_up(self.padding, self.stride);
        self.inner = [first, end.saturating_sub(first)];
        step.wrapping_mul(self.padding as isize).wrapping_neg()
    }

    /// Whether all of an output's window lies inside the input.
    #[inline(always)]
    pub fn is_inner(&self, at: usize) -> bool {
        at.wrapping_sub(self.inner[0]) < self.inner[1]
    }

    /// The taps of an output's window that lie inside the input.
    #[inline(always)]
    pub fn taps_inside(&self, at: usize) -> Taps {
        if self.is_inner(at) { Taps { start: 0, end: self.taps } } else { self.taps_at_border(at) }
    }

    fn taps_at_border(&self, at: usize) -> Taps {
        let origin = at * self.stride;
        let end = div_up(self.inputs.saturating_add(self.padding).saturating_sub(origin), self.dilation);
        let end = end.min(self.taps);
        Taps { start: div_up(self.padding.saturating_sub(origin), self.dilation).min(end), end }
    }
}

pub(super) struct Layer {
    /// The first tap of the first window, which may lie in the padding.
    pub x: *const u8,
    pub weights: *const u8,
    pub out: *mut u8,
    /// From the input's first element to `x`.
    x_offset: isize,
    /// A filter's taps are numbered with the second axis innermost.
    pub axes: [Axis; 2],
    /// Whether the pixels of a tile lie along the first of those.
    pub tiles_run_down: bool,
    pub groups: usize,
    /// The input channels and the filters of one group.
    pub channels: usize,
    pub filters: usize,
    /// The destination's axis of channels.
    pub channel_axis: usize,
    pub x_channel_step: isize,
    pub weight_channel_step: isize,
    pub filter_step: isize,
    pub x_encoding: Encoding,
    pub weight_encoding: Encoding,
}

impl Layer {
    /// A 1×1 convolution of one group. It takes the axes of the pixels and of the channels, and the weights' of
    /// the input channels and of the filters.
    fn pointwise(
        job: &Job<'_>,
        pixels: [usize; 2],
        channel_axis: usize,
        [depth, filters]: [usize; 2],
    ) -> Self {
        let (weights, [x_zero, weight_zero]) = (job.layout(2), job.command.zero_points());
        Self {
            x: null(),
            weights: null(),
            out: null_mut(),
            x_offset: 0,
            axes: [Axis::pointwise(job, pixels[0]), Axis::pointwise(job, pixels[1])],
            tiles_run_down: false,
            groups: 1,
            channels: size(weights.shape(), depth),
            filters: size(weights.shape(), filters),
            channel_axis,
            x_channel_step: stride(job.layout(1), channel_axis),
            weight_channel_step: stride(weights, depth),
            filter_step: stride(weights, filters),
            x_encoding: Encoding { is_signed: job.layout(1).dtype == DType::I8, zero: x_zero },
            weight_encoding: Encoding { is_signed: weights.dtype == DType::I8, zero: weight_zero },
        }
    }

    #[inline(always)]
    pub fn of_matmul(job: &Job<'_>) -> Self {
        let rank = job.layout(0).rank();
        let (rows, columns) = (rank.wrapping_sub(2), rank.wrapping_sub(1));
        Self::pointwise(job, [NO_AXIS, rows], columns, [rows, columns])
    }

    #[inline(never)]
    pub fn of_conv2d(job: &Job<'_>, window: &Window, groups: usize) -> Self {
        // The taps of an upright window of one column count as a row, which may be one run of the input.
        let is_upright = window.size[1] == 1 && window.size[0] > 1;
        let mut layer = Self::pointwise(job, if is_upright { [3, 2] } else { [2, 3] }, 1, [1, 0]);
        (layer.groups, layer.filters) = (groups, div_rem(layer.filters, groups).0);
        let [down, across] = &mut layer.axes;
        layer.x_offset = down.set_window(job, window).wrapping_add(across.set_window(job, window));
        // Without padding, the lines of pixels may go on from each other in every operand.
        let width = across.outputs as isize;
        let mut are_one_line = down.window_step == across.window_step.wrapping_mul(width)
            && [&*down, &*across].iter().all(|axis| axis.is_inner(0) && axis.is_inner(axis.outputs - 1));
        for operand in 0..job.operands.len() {
            let layout = job.layout(operand);
            are_one_line &= matches!(operand, 1 | 2)
                || stride(layout, down.number) == stride(layout, across.number).wrapping_mul(width);
        }
        if are_one_line {
            (across.outputs, down.outputs) = (across.outputs * down.outputs, 1);
            across.inner = [0, across.outputs];
        }
        layer.tiles_run_down = down.outputs > across.outputs;
        layer
    }

    /// Moves to the image or the matrix at an index, and to the weights at another.
    #[inline(never)]
    pub fn locate(&mut self, job: &Job<'_>, index: &PerAxis, weight_index: &PerAxis) {
        let address = |operand, index| job.view_at(operand, index, [NO_AXIS; 2]).address();
        (self.out, self.weights) = (address(0, index), address(2, weight_index));
        self.x = address(1, index).wrapping_offset(self.x_offset);
    }

    /// The axis that counts the lines of pixels, and the one along them.
    #[inline(always)]
    pub fn lines(&self) -> [&Axis; 2] {
        let [down, across] = &self.axes;
        if self.tiles_run_down { [across, down] } else { [down, across] }
    }

    /// The taps of a line and of a pixel in it, in the order of [`axes`](Self::axes).
    #[inline(always)]
    pub fn window(&self, of_line: Taps, of_pixel: Taps) -> [Taps; 2] {
        if self.tiles_run_down { [of_pixel, of_line] } else { [of_line, of_pixel] }
    }

    #[inline(always)]
    pub fn tap_count(&self) -> usize {
        self.axes[0].taps.saturating_mul(self.axes[1].taps)
    }
}

/// The offset of `count` steps. Like a tap in the padding, it need not lie inside an operand.
#[inline(always)]
pub(super) fn steps(count: usize, step: isize) -> isize {
    step.wrapping_mul(count as isize)
}
