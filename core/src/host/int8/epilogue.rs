//! Recognises the epilogues that the ops themselves write: a bias, then a factor, then a clamp.

use super::layer::steps;
use crate::DType;
use crate::elementwise::{ADD, CLAMP, Elementwise, MUL, REQUANTIZE, REQUANTIZE_ONCE, ROUNDED_PRODUCT};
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
    /// A recording has fused more, so it is all left to the evaluator.
    Other,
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
        let zeros = PerChannel::ZEROS;
        let mut epilogue =
            Self { kind: Kind::Sum, bias: zeros, multipliers: zeros, shifts: zeros, bounds: [0; 3] };
        if (Reader { job, nodes: &job.command.epilogue, channel_axis }).read(&mut epilogue).is_none() {
            (epilogue.kind, epilogue.bias) = (Kind::Other, zeros);
        }
        epilogue
    }
}

struct Reader<'a> {
    job: &'a Job<'a>,
    nodes: &'a [Node],
    channel_axis: usize,
}

impl<'a> Reader<'a> {
    fn step(&self, node: u8, dtype: DType) -> Option<&'a Step> {
        let node = self.nodes.get(usize::from(node))?;
        (node.dtype == dtype).then_some(&node.step)
    }

    fn applied(&self, node: u8, dtype: DType, wanted: &Elementwise) -> Option<&'a [u8; 3]> {
        match self.step(node, dtype)? {
            Step::Apply(op, args) if core::ptr::eq(*op, wanted) => Some(args),
            _ => None,
        }
    }

    /// A constant as near to 0 as a level's steps are.
    fn bound(&self, node: u8) -> Option<i32> {
        let Step::Constant(bits) = *self.step(node, DType::I32)? else { return None };
        (bits.wrapping_add(255) <= 2 * 255).then_some(bits as i32)
    }

    fn per_channel(&self, node: u8, dtype: DType) -> Option<PerChannel> {
        let operand = match self.step(node, dtype)? {
            Step::Constant(bits) => return Some(PerChannel { first: (&raw const *bits).cast(), step: 0 }),
            Step::Load(operand) => usize::from(*operand),
            _ => return None,
        };
        let layout = self.job.layout(operand);
        let (shape, mut axis) = (layout.shape(), 0);
        while axis < shape.len() {
            if shape[axis] > 1 && axis != self.channel_axis && stride(layout, axis) != 0 {
                return None;
            }
            axis += 1;
        }
        let first = self.job.base(operand).cast();
        (layout.dtype == dtype).then_some(PerChannel { first, step: stride(layout, self.channel_axis) })
    }

    /// Reads the factors of a product of floats, and returns the node of its sums.
    fn float_product(&self, &[floats, scales, _]: &[u8; 3], epilogue: &mut Epilogue) -> Option<u8> {
        epilogue.multipliers = self.per_channel(scales, DType::F32)?;
        if let Step::Cast(sums) = *self.step(floats, DType::F32)? { Some(sums) } else { None }
    }

    /// Likewise for the steps that end with levels.
    fn levels(&self, &[clamped, zero, _]: &[u8; 3], epilogue: &mut Epilogue) -> Option<u8> {
        let &[scaled, low, high] = self.applied(clamped, DType::I32, &CLAMP)?;
        let (low, high) = (self.bound(low)?, self.bound(high)?);
        epilogue.bounds = [low, high, self.bound(zero)?];
        u8::try_from(high - low).ok()?;
        let args = match self.step(scaled, DType::I32)? {
            &Step::Cast(rounded) => {
                epilogue.kind = Kind::RoundFloat;
                return self.float_product(self.applied(rounded, DType::F32, &ROUNDED_PRODUCT)?, epilogue);
            }
            Step::Apply(op, args) if core::ptr::eq(*op, &REQUANTIZE) => {
                epilogue.kind = Kind::RoundTwice;
                args
            }
            _ => {
                epilogue.kind = Kind::RoundOnce;
                self.applied(scaled, DType::I32, &REQUANTIZE_ONCE)?
            }
        };
        epilogue.multipliers = self.per_channel(args[1], DType::I32)?;
        epilogue.shifts = self.per_channel(args[2], DType::I32)?;
        Some(args[0])
    }

    /// Reads the nodes from the last one back.
    #[inline(never)]
    fn read(&self, epilogue: &mut Epilogue) -> Option<()> {
        let (last, dtype) = ((self.nodes.len() as u8).wrapping_sub(1), self.job.layout(0).dtype);
        let mut sums = match dtype {
            DType::I8 | DType::U8 => self.levels(self.applied(last, dtype, &ADD)?, epilogue)?,
            DType::I32 => last,
            _ if dtype.is_float() => {
                epilogue.kind = Kind::Float;
                self.float_product(self.applied(last, dtype, &MUL)?, epilogue)?
            }
            _ => return None,
        };
        if let Some(terms) = self.applied(sums, DType::I32, &ADD) {
            (sums, epilogue.bias) = (terms[0], self.per_channel(terms[1], DType::I32)?);
        }
        matches!(self.step(sums, DType::I32)?, Step::Result).then_some(())
    }
}
