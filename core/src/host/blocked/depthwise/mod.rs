//! Depthwise convolution, where each channel's windows stand alone: picks a method.

mod clamp;
mod nhwc;
mod nhwc_kernels;
mod padded;
mod padded_kernels;

use super::arithmetic::Arithmetic;
use super::tiling::{Span, volume};
use super::windows::{Windows, nchw};
use crate::backend::Plan;
use crate::command::Command;
use crate::host::grid::{NO_AXIS, stride};
use crate::host::job::{Job, Target, layout};
use crate::simd::{CACHE_LINE_BYTES, prefetch};
pub(super) use nhwc::Nhwc;
use padded::{LEAST_PLANAR_COLS, Padded};
use padded_kernels::SIDE_BY_SIDE;

/// How a window's taps make its output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Combine {
    Weighted,
    Max,
}

pub(super) enum Depthwise {
    Nhwc(Nhwc),
    Padded(Padded),
}

impl Depthwise {
    pub fn new(command: &Command, windows: Windows, target: Target) -> Self {
        match Nhwc::new(command, windows, Combine::Weighted, target) {
            Some(nhwc) => Self::Nhwc(nhwc),
            None => Self::Padded(Padded::new(command, windows, target)),
        }
    }

    /// Whether the planes of an NCHW image are thin: their rows are too short for vectors, or too few to go side by side.
    pub fn leaves_to_planar(command: &Command, Windows { y, x, .. }: &Windows) -> bool {
        let is_tall =
            (x.extent(1) - 1..LEAST_PLANAR_COLS).contains(&x.outputs) && y.outputs >= 8 * LEAST_PLANAR_COLS;
        let is_flat = y.outputs < SIDE_BY_SIDE && x.outputs >= (4 * LEAST_PLANAR_COLS).max(x.extent(1));
        is_nchw(command) && (y.stride, x.stride) == (1, 1) && (is_tall || is_flat)
    }

    /// With `packs`, the weights may be packed ahead of time.
    pub fn plan(&self, workers: usize, packs: bool) -> Plan {
        match self {
            Self::Nhwc(nhwc) => nhwc.plan(workers, packs),
            Self::Padded(padded) => padded.buffers().plan(workers, 0),
        }
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        match self {
            Self::Nhwc(nhwc) => nhwc.run(job),
            Self::Padded(padded) => padded.run(job),
        }
    }
}

/// Whether the input's pixels are nearer than its channels.
pub(super) fn is_nchw(command: &Command) -> bool {
    stride(layout(command, 1), 3).unsigned_abs() < stride(layout(command, 1), 1).unsigned_abs()
}

fn arithmetic(command: &Command, windows: &Windows) -> Arithmetic {
    Arithmetic::of([1, 2].map(|operand| layout(command, operand).dtype), windows.taps())
}

/// About a job's work, in elements touched.
pub(super) fn cost(job: &Job<'_>, windows: &Windows) -> usize {
    volume([job.layout(0).len(), windows.taps().div_ceil(4)])
}

/// Widens the weights of some channels into a run of `pitch` for each tap. Zeros fill each run, or a
/// lone channel's weight does.
unsafe fn load_weights(job: &Job<'_>, windows: &Windows, channels: Span, pitch: usize, out: *mut f32) {
    let (axis, cols) = if channels.len == 1 { (NO_AXIS, pitch) } else { (0, channels.len) };
    if cols < pitch {
        out.write_bytes(0, windows.taps() * pitch);
    }
    for row in 0..windows.y.taps {
        let from = job.view_at(2, &nchw(channels.start, 0, row, 0), [3, axis]);
        from.load(job.level, windows.x.taps, cols, out.add(row * windows.x.taps * pitch).cast(), pitch);
    }
    arithmetic(job.command, windows).prepare(
        job.level,
        out,
        windows.taps() * pitch,
        job.command.zero_points()[1],
    );
}

/// A place in memory that moves on as a kernel computes, prefetching what it passes.
///
/// Windows visit an image in an order that the processor cannot foresee. Prefetched in the order of
/// its addresses, and a little at a time, it arrives at the memory's full speed.
#[derive(Clone, Copy)]
struct Prefetcher {
    /// Any address, valid or not.
    next: *const u8,
    step_bytes: usize,
}

impl Prefetcher {
    #[inline(always)]
    fn step(&mut self) {
        prefetch(self.next);
        let mut at = CACHE_LINE_BYTES;
        while at < self.step_bytes {
            prefetch(self.next.wrapping_add(at));
            at += CACHE_LINE_BYTES;
        }
        self.next = self.next.wrapping_add(self.step_bytes);
    }
}
