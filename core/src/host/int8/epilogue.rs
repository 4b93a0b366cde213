//! Reads the epilogue that a quantized layer's op has written: a bias, then a factor, then a clamp.
//!
//! No recording fuses anything into these kernels, so each node is known by its position.

use super::layer::steps;
use crate::elementwise::{ADD, REQUANTIZE};
use crate::expr::{Node, Step};
use crate::host::grid::stride;
use crate::host::job::Job;

/// A word for each channel.
#[derive(Clone, Copy)]
pub(super) struct PerChannel {
    pub first: *const i32,
    pub step: isize,
}

impl PerChannel {
    pub const ZEROS: Self = Self { first: &0, step: 0 };

    /// Those of the channels from `first` on that are `step` apart.
    #[inline(always)]
    pub fn part(self, first: usize, step: usize) -> Self {
        Self { first: self.first.wrapping_offset(steps(first, self.step)), step: steps(step, self.step) }
    }

    #[inline(always)]
    pub unsafe fn next(&mut self) -> i32 {
        let word = *self.first;
        self.first = self.first.wrapping_offset(self.step);
        word
    }
}

/// What becomes of a sum with its bias.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A level, by a factor in fixed point.
    RoundTwice,
    RoundOnce,
    /// A level, by an f32.
    RoundFloat,
    /// A float, by an f32.
    Float,
    Sum,
}

pub(super) struct Epilogue {
    pub kind: Kind,
    pub bias: PerChannel,
    /// In fixed point, or the bits of f32.
    pub multipliers: PerChannel,
    pub shifts: PerChannel,
    /// The least and the greatest step from the zero point, and that.
    pub bounds: [i32; 3],
}

impl Epilogue {
    #[inline(always)]
    pub fn of(job: &Job<'_>, channel_axis: usize) -> Self {
        let words = |node| per_channel(job, node, channel_axis);
        let applies = |node: &Node, op| matches!(node.step, Step::Apply(own, _) if core::ptr::eq(own, op));
        let zeros = PerChannel::ZEROS;
        let mut epilogue =
            Self { kind: Kind::Sum, bias: zeros, multipliers: zeros, shifts: zeros, bounds: [0; 3] };
        let scaling = match &job.command.epilogue[..] {
            [_sums, bias, add, rest @ ..] if applies(add, &ADD) => {
                epilogue.bias = words(bias);
                rest
            }
            [_sums, rest @ ..] => rest,
            [] => &[],
        };
        if let [.., low, high, _clamp, zero, _add] = scaling {
            epilogue.bounds = [constant(low), constant(high), constant(zero)];
        }
        if let [factor, ..] = scaling {
            epilogue.multipliers = words(factor);
        }
        epilogue.kind = match scaling {
            [] => Kind::Sum,
            [_scale, _cast, _mul] => Kind::Float,
            [_multiplier, shift, requantize, _, _, _, _, _] => {
                epilogue.shifts = words(shift);
                if applies(requantize, &REQUANTIZE) { Kind::RoundTwice } else { Kind::RoundOnce }
            }
            _ => Kind::RoundFloat,
        };
        epilogue
    }
}

fn constant(node: &Node) -> i32 {
    if let Step::Constant(bits) = node.step { bits as i32 } else { 0 }
}

/// The words of a constant, or of an operand that runs along the channels.
#[inline(never)]
fn per_channel(job: &Job<'_>, node: &Node, channel_axis: usize) -> PerChannel {
    match node.step {
        Step::Constant(ref bits) => PerChannel { first: (&raw const *bits).cast(), step: 0 },
        Step::Load(operand) => {
            let operand = usize::from(operand);
            PerChannel { first: job.base(operand).cast(), step: stride(job.layout(operand), channel_axis) }
        }
        _ => PerChannel::ZEROS,
    }
}
