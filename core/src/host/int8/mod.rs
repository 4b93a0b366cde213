//! Firmware's convolution and matmul of 8-bit levels.
//!
//! Both are a [`Layer`], of any shapes, strides and zero points. A driver, `gemm` or `depthwise`, takes a block of
//! output channels at a time. For each few pixels its microkernels make a tile of i32 sums, which `output` turns into results.
//!
//! Scratch: [`QUANTIZED_SCRATCH_BYTES`] whatever the shapes, so a layer runs as one task.

mod depthwise;
mod epilogue;
mod gather;
mod gemm;
mod layer;
mod microkernel;
mod output;

use super::HostKernel;
use super::grid::{PerAxis, div_rem, size};
use super::job::{Job, Target};
use crate::backend::Plan;
use crate::capacities::QUANTIZED_SCRATCH_BYTES;
use crate::command::{Command, OpKind};
use gather::Source;
use layer::Layer;
use output::Output;

pub(super) const MATMUL: HostKernel = HostKernel { plan: Some(plan), ..HostKernel::unfused(matmul) };
pub(super) const CONV2D: HostKernel = HostKernel { plan: Some(plan), ..HostKernel::unfused(conv2d) };

/// The most pixels of a tile.
const PIXELS: usize = 4;
/// The most output channels of a block.
const CHANNELS: usize = 32;
/// What is left of the scratch memory for a driver.
const ROOM_BYTES: usize = 1248;

#[repr(C)]
struct Scratch {
    room: [u8; ROOM_BYTES],
    sums: [[i32; CHANNELS]; PIXELS],
    /// Unless it is read where it lies.
    bias: [i32; CHANNELS],
    /// With `shifts`, each channel's factor, in the form that `output` chose for the block.
    multipliers: [i32; CHANNELS],
    shifts: [u8; CHANNELS],
}

// The pool aligns it.
const _: () = assert!(size_of::<Scratch>() == QUANTIZED_SCRATCH_BYTES);

/// A row for each pixel of a tile, `pitch` elements apart.
#[derive(Clone, Copy)]
struct Rows<T> {
    first: *const T,
    pitch: isize,
}

impl<T> Rows<T> {
    #[inline(always)]
    fn row(&self, pixel: usize) -> *const T {
        self.first.wrapping_offset(self.pitch.wrapping_mul(pixel as isize))
    }
}

fn plan(_: &Command, _: Target, _: bool) -> Plan {
    Plan { scratch_bytes: QUANTIZED_SCRATCH_BYTES, ..Plan::default() }
}

unsafe fn matmul(job: &Job<'_>) {
    let (mut layer, shape) = (Layer::of_matmul(job), job.layout(0).shape());
    let mut output = Output::new(job, layer.channel_axis);
    let sources = [Source::of_rows(layer.x_channel_step), Source::of_rows(layer.weight_channel_step)];
    for matrix in 0.. {
        let mut rest = matrix;
        for axis in 0..shape.len().saturating_sub(2) {
            (rest, output.index[axis]) = div_rem(rest, size(shape, axis));
        }
        if rest > 0 {
            break;
        }
        layer.locate(job, &output.index, &output.index);
        gemm::run(&layer, &sources, &mut output);
    }
}

unsafe fn conv2d(job: &Job<'_>) {
    let OpKind::Conv2d(ref window, groups, ..) = job.command.kind else { return };
    let mut layer = Layer::of_conv2d(job, window, groups as usize);
    let mut output = Output::new(job, layer.channel_axis);
    let [down, across] = &layer.axes;
    let sources = [
        Source::of_windows(&layer, layer.x_channel_step, [down.tap_step, across.tap_step]),
        Source::of_windows(&layer, layer.weight_channel_step, [down.weight_step, across.weight_step]),
    ];
    for image in 0..size(job.layout(0).shape(), 0) {
        output.index[0] = image;
        layer.locate(job, &output.index, &const { PerAxis([0; _]) });
        if depthwise::takes(&layer) {
            depthwise::run(&layer, &mut output);
        } else {
            gemm::run(&layer, &sources, &mut output);
        }
    }
}
