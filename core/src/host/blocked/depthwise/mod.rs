//! Depthwise convolution and pooling, where each channel's windows stand alone: picks a method.

mod clamp;
mod integers;
mod nhwc;
mod padded;
mod padded_kernels;

use super::tiling::{Span, volume};
use super::windows::{Windows, nchw};
use crate::backend::Plan;
use crate::command::{Command, OpKind, Pooling};
use crate::host::direct;
use crate::host::grid::NO_AXIS;
use crate::host::job::{Job, Target, layout};
use crate::simd::{CACHE_LINE_BYTES, prefetch};
pub(super) use integers::is_exact_in_floats;
use nhwc::Nhwc;
use padded::Padded;

/// How a window's taps make its output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Combine {
    Weighted,
    Max,
    Average { count_padding: bool },
}

impl Combine {
    /// What padding holds, which is also where each result starts.
    fn neutral(self) -> f32 {
        if self == Self::Max { f32::NEG_INFINITY } else { 0.0 }
    }
}

pub(super) enum Depthwise {
    Nhwc(Nhwc),
    Padded(Padded),
}

impl Depthwise {
    pub fn new(command: &Command, windows: Windows, combine: Combine, target: Target) -> Self {
        match Nhwc::new(command, windows, combine, target.level) {
            Some(nhwc) => Self::Nhwc(nhwc),
            None => Self::Padded(Padded::new(command, windows, combine, target)),
        }
    }

    /// `None` stands for the direct kernel.
    fn of_pool(command: &Command, target: Target) -> Option<Self> {
        let OpKind::Pool(window, pooling) = command.kind else { return None };
        let combine = match pooling {
            Pooling::Max => Combine::Max,
            Pooling::Average { count_padding } => Combine::Average { count_padding },
        };
        let windows = Windows::new(command, window)?;
        is_exact_in_floats(layout(command, 1).dtype, combine, &windows)
            .then(|| Self::new(command, windows, combine, target))
    }

    pub fn plan(&self, workers: usize) -> Plan {
        match self {
            Self::Nhwc(nhwc) => nhwc.buffers().plan(workers, 0),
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

pub(super) fn plan_pool(command: &Command, target: Target, _: bool) -> Plan {
    Depthwise::of_pool(command, target).map_or(Plan::default(), |depthwise| depthwise.plan(target.workers))
}

pub(super) unsafe fn run_pool(job: &Job<'_>) {
    match (&Depthwise::of_pool(job.command, job.target()), &job.command.kind) {
        (Some(depthwise), _) => depthwise.run(job),
        (None, OpKind::Pool(_, Pooling::Max)) => direct::max_pool(job),
        (None, _) => direct::average_pool(job),
    }
}

/// About a job's work, in elements touched.
fn cost(job: &Job<'_>, windows: &Windows) -> usize {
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
    if !job.layout(2).dtype.is_float() {
        integers::to_floats(job.level, out, windows.taps() * pitch, job.command.zero_points()[1]);
    }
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
