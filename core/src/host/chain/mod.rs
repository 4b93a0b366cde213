//! Chains: epilogues of cheap steps on one running value, which stays in registers for a single pass.
//!
//! A bias, a residual and an activation are of this kind, and so is the way from i32 sums to 8-bit levels.
//! Results equal the evaluator's, bit for bit.
//!
//! This file turns an expression into *links*. `binding` finds their operands in a tile, and `loops` runs them,
//! or `levels` does.

mod binding;
mod levels;
mod loops;

pub(super) use binding::Staging;

use super::cast;
use crate::elementwise::{self as ops, Elementwise, Loop};
use crate::expr::{Node, Step};
use crate::{DType, Lane};

/// The most links of a chain.
const MAX_LINKS: usize = 20;

/// What a link does to the running value, with its operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Op {
    Take,
    /// Sign-extends bytes.
    TakeBytes,
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    Min,
    Max,
    Relu,
    LeakyRelu,
    HardSwish,
    Abs,
    Neg,
    Round,
    ToFloat,
    /// Toward zero. It saturates, and NaN is 0.
    ToI32,
    AddI32,
    SubI32,
    WrapToI8,
    WrapToU8,
    /// This and the next two hold the value between two constants. These two then make it an i32; NaN is 0.
    Truncate,
    Nearest,
    ClampI32,
    /// By a multiplier and a shift, as is the next.
    Requantize,
    RequantizeOnce,
    /// No op, but the second operand of the link before it.
    Second,
}

/// An elementwise op, with its link when the running value is its first argument, and when it is the second.
type Entry = (&'static Elementwise, Op, Option<Op>);

static FLOAT_OPS: [Entry; 14] = [
    (&ops::ADD, Op::Add, Some(Op::Add)),
    (&ops::MUL, Op::Mul, Some(Op::Mul)),
    (&ops::RELU, Op::Relu, None),
    (&ops::SUB, Op::Sub, Some(Op::SubFrom)),
    (&ops::DIV, Op::Div, None),
    (&ops::EXACT_DIV, Op::Div, None),
    (&ops::MINIMUM, Op::Min, None),
    (&ops::MAXIMUM, Op::Max, None),
    (&ops::LEAKY_RELU, Op::LeakyRelu, None),
    (&ops::HARD_SWISH, Op::HardSwish, None),
    (&ops::ABS, Op::Abs, None),
    (&ops::NEG, Op::Neg, None),
    (&ops::ROUND, Op::Round, None),
    // A rounding follows.
    (&ops::ROUNDED_PRODUCT, Op::Mul, Some(Op::Mul)),
];

static INTEGER_OPS: [Entry; 7] = [
    (&ops::ADD, Op::AddI32, Some(Op::AddI32)),
    (&ops::SUB, Op::SubI32, None),
    (&ops::CLAMP, Op::ClampI32, None),
    (&ops::MINIMUM, Op::ClampI32, None),
    (&ops::MAXIMUM, Op::ClampI32, None),
    (&ops::REQUANTIZE, Op::Requantize, None),
    (&ops::REQUANTIZE_ONCE, Op::RequantizeOnce, None),
];

/// Where a link's operand comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    None,
    Result,
    Operand(u8),
    /// An operand of integers, as floats.
    Converted(u8),
    Constant(u32),
}

impl Source {
    /// That of a node which computes nothing, or only makes floats of one.
    fn of(nodes: &[Node], number: u8) -> Option<Self> {
        let node = nodes.get(usize::from(number))?;
        match node.step {
            Step::Load(operand) => Some(Self::Operand(operand)),
            Step::Constant(bits) => Some(Self::Constant(bits)),
            Step::Result => Some(Self::Result),
            Step::Cast(from) if node.dtype == DType::F32 => match *nodes.get(usize::from(from))? {
                Node { step: Step::Load(operand), dtype } if dtype.is_float() => Some(Self::Operand(operand)),
                Node { step: Step::Load(operand), .. } => Some(Self::Converted(operand)),
                Node { step: Step::Constant(bits), dtype } => Some(Self::Constant(match dtype.lane()? {
                    Lane::Float => bits,
                    Lane::Signed => (bits as i32 as f32).to_bits(),
                    Lane::Unsigned => (bits as f32).to_bits(),
                })),
                _ => None,
            },
            _ => None,
        }
    }
}

/// An epilogue as ops on a running value, which is always an f32, an i32 or a byte in an i32.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    links: [(Op, Source); MAX_LINKS],
    len: usize,
    /// A costly function that ends the epilogue, such as a GELU. It runs on the stored values, while they are in the cache.
    pub last: Option<Loop>,
}

impl Chain {
    pub fn of(nodes: &[Node]) -> Option<Self> {
        // The nodes of the running value, from the last back to the first.
        let mut path = heapless::Vec::<u8, MAX_LINKS>::new();
        let mut next = u8::try_from(nodes.len()).ok()?.checked_sub(1);
        while let Some(number) = next {
            path.push(number).ok()?;
            next = match nodes.get(usize::from(number))?.step {
                Step::Apply(_, [_, from, _]) if Source::of(nodes, from).is_none() => Some(from),
                Step::Apply(_, [from, ..]) | Step::Cast(from) => Some(from),
                _ => None,
            };
        }
        let (mut chain, mut value) =
            (Self { links: [(Op::Take, Source::None); _], len: 0, last: None }, path.pop()?);
        let dtype_of = |number: u8| nodes.get(usize::from(number)).map(|node| node.dtype);
        chain.take(Source::of(nodes, value)?, dtype_of(value)?)?;
        while let Some(number) = path.pop() {
            match nodes.get(usize::from(number))? {
                // With nothing before it, the evaluator has one pass too.
                Node { step: Step::Apply(op, _), dtype: DType::F32 }
                    if path.is_empty()
                        && op.arity == 1
                        && chain.len > 1
                        && !FLOAT_OPS.iter().any(|entry| entry.0 == *op) =>
                {
                    chain.last = Some(op.form(Lane::Float)?.host);
                }
                Node { step: Step::Apply(op, args), dtype } => {
                    chain.apply(nodes, op, *args, value, *dtype)?
                }
                Node { dtype, .. } => chain.cast(dtype_of(value)?, *dtype)?,
            }
            value = number;
        }
        // A store of bytes wraps.
        let ends_wrapping = matches!(chain.links().last(), Some((Op::WrapToI8 | Op::WrapToU8, _)));
        chain.len -= usize::from(ends_wrapping && dtype_of(value)?.size_bytes() == 1);
        Some(chain)
    }

    #[inline]
    pub fn links(&self) -> &[(Op, Source)] {
        self.links.get(..self.len).unwrap_or_default()
    }

    fn push(&mut self, op: Op, source: Source) -> Option<()> {
        *self.links.get_mut(self.len)? = (op, source);
        self.len += 1;
        Some(())
    }

    fn push_bounds(&mut self, op: Op, [low, high]: [u32; 2]) -> Option<()> {
        self.push(op, Source::Constant(low))?;
        self.push(Op::Second, Source::Constant(high))
    }

    /// Keeps the running value within a type.
    fn wrap(&mut self, dtype: DType) -> Option<()> {
        match dtype {
            DType::F32 | DType::I32 => Some(()),
            DType::I8 => self.push(Op::WrapToI8, Source::None),
            DType::U8 => self.push(Op::WrapToU8, Source::None),
            _ => None,
        }
    }

    fn take(&mut self, source: Source, dtype: DType) -> Option<()> {
        let is_bytes = matches!((source, dtype), (Source::Operand(_), DType::I8 | DType::U8));
        self.push(if is_bytes { Op::TakeBytes } else { Op::Take }, source)?;
        if is_bytes && dtype == DType::I8 { Some(()) } else { self.wrap(dtype) }
    }

    /// `value` is the node that is the running value.
    fn apply(
        &mut self,
        nodes: &[Node],
        op: &Elementwise,
        args: [u8; 3],
        value: u8,
        dtype: DType,
    ) -> Option<()> {
        // Results of a narrow type would have to be rounded first.
        let is_lane =
            |number: u8| nodes.get(usize::from(number)).is_some_and(|node| node.dtype.size_bytes() == 4);
        let leaf =
            |number| Source::of(nodes, number).filter(|&source| source != Source::Result || is_lane(number));
        let is_signed =
            |number: u8| nodes.get(usize::from(number)).is_some_and(|node| node.dtype == DType::I32);
        let [least, greatest] = [i32::MIN, i32::MAX].map(|bound| Source::Constant(bound as u32));
        let table: &[Entry] = if dtype.is_float() { &FLOAT_OPS } else { &INTEGER_OPS };
        let (&(_, first, second), [a, b, c]) = (table.iter().find(|entry| entry.0 == op)?, args);
        match op.arity {
            2 if a != value && b == value => self.push(second?, leaf(a)?)?,
            _ if a != value => return None,
            1 => self.push(first, Source::None)?,
            2 if first == Op::ClampI32 && !is_signed(b) => return None,
            2 if first == Op::ClampI32 && *op == ops::MINIMUM => self.clamp(least, leaf(b)?)?,
            2 if first == Op::ClampI32 => self.clamp(leaf(b)?, greatest)?,
            2 => self.push(first, leaf(b)?)?,
            _ if first == Op::ClampI32 => self.clamp(leaf(b)?, leaf(c)?)?,
            _ => self.push(first, leaf(b)?).and_then(|()| self.push(Op::Second, leaf(c)?))?,
        }
        if *op == ops::ROUNDED_PRODUCT {
            self.push(Op::Round, Source::None)?;
        }
        self.wrap(dtype)
    }

    /// Casts floats to the integers between two bounds, with any rounding that comes just before.
    fn cast_between(&mut self, bounds: [i32; 2]) -> Option<()> {
        let is_rounded = matches!(self.links().last(), Some((Op::Round, _)));
        self.len -= usize::from(is_rounded);
        let op = if is_rounded { Op::Nearest } else { Op::Truncate };
        self.push_bounds(op, bounds.map(|bound| (bound as f32).to_bits()))
    }

    /// A cast or a clamp that comes just before takes the bounds instead, if it can.
    fn clamp(&mut self, low: Source, high: Source) -> Option<()> {
        let (Source::Constant(low), Source::Constant(high)) = (low, high) else { return None };
        let [low, high] = [low as i32, high as i32];
        match *self.links() {
            [.., (Op::ToI32, _)]
                if low.unsigned_abs().max(high.unsigned_abs()) <= 1 << f32::MANTISSA_DIGITS =>
            {
                self.len -= 1;
                self.cast_between([low, high])
            }
            [.., (Op::ClampI32, Source::Constant(before)), (_, Source::Constant(after))] => {
                self.len -= 2;
                self.push_bounds(
                    Op::ClampI32,
                    [before, after].map(|bound| (bound as i32).max(low).min(high) as u32),
                )
            }
            _ => self.push_bounds(Op::ClampI32, [low as u32, high as u32]),
        }
    }

    fn cast(&mut self, from: DType, to: DType) -> Option<()> {
        let (low, high) = cast::bounds(to);
        match (from == DType::F32, to) {
            (true, DType::F32) | (false, DType::I32) => Some(()),
            (false, DType::F32) => self.push(Op::ToFloat, Source::None),
            (false, DType::I8 | DType::U8) => {
                self.clamp(Source::Constant(low as u32), Source::Constant(high))
            }
            (true, DType::I8 | DType::U8) => self.cast_between([low, high as i32]),
            (true, DType::I32) => self.push(Op::ToI32, Source::None),
            _ => None,
        }
    }
}
