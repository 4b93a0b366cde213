//! The usual epilogue of a depthwise layer, which its kernel applies to results still in registers.
//!
//! It is a [`Chain`] of a fixed form, which needs no walk down the links.

use crate::DType;
use crate::command::Command;
use crate::host::blocked::tiling::Span;
use crate::host::blocked::windows::nchw;
use crate::host::chain::{Chain, Op, Source};
use crate::host::grid::NO_AXIS;
use crate::host::job::{Job, layout};
use crate::host::view::View2d;
use crate::simd::Vector;

/// `result * scale + bias`, held within bounds. The two terms vary only from channel to channel.
#[derive(Clone, Copy)]
pub(super) struct Clamp {
    terms: [Source; 2],
    pub bounds: [f32; 2],
}

impl Clamp {
    /// Changes no value.
    pub const NONE: Self = Self {
        terms: [Source::Constant(1f32.to_bits()), Source::Constant((-0f32).to_bits())],
        bounds: [f32::NEG_INFINITY, f32::INFINITY],
    };

    /// The command's epilogue, if it is some of these steps in this order.
    pub fn of(command: &Command) -> Option<Self> {
        let by_channel = |source: Source| match source {
            Source::Operand(operand) => {
                let mut axes = layout(command, operand.into()).axes().enumerate();
                axes.all(|(axis, (size, stride))| axis == 1 || size == 1 || stride == 0)
            }
            _ => matches!(source, Source::Constant(_)),
        };
        let (mut clamp, mut stage) = (Self::NONE, 0);
        for &(op, source) in Chain::of(&command.epilogue)
            .filter(|chain| chain.last.is_none() && layout(command, 0).dtype == DType::F32)?
            .links()
        {
            let bound = if let Source::Constant(bits) = source { f32::from_bits(bits) } else { f32::NAN };
            match (op, stage) {
                (Op::Take, _) if source == Source::Result => {}
                (Op::Mul, 0) if by_channel(source) => (clamp.terms[0], stage) = (source, 1),
                (Op::Add, ..2) if by_channel(source) => (clamp.terms[1], stage) = (source, 2),
                (Op::Relu, ..3) => (clamp.bounds[0], stage) = (0.0, 3),
                (Op::Max, ..3) if !bound.is_nan() => (clamp.bounds[0], stage) = (bound, 3),
                (Op::Min, ..4) if !bound.is_nan() => (clamp.bounds[1], stage) = (bound, 4),
                _ => return None,
            }
        }
        Some(clamp)
    }

    /// Writes the scales of some channels, and then their biases.
    pub unsafe fn load_terms(&self, job: &Job<'_>, channels: Span, out: *mut f32) {
        for (k, term) in self.terms.iter().enumerate() {
            let from = match term {
                Source::Operand(operand) => {
                    job.view_at((*operand).into(), &nchw(0, channels.start, 0, 0), [NO_AXIS, 1])
                }
                Source::Constant(bits) => View2d::repeating(bits),
                _ => continue,
            };
            from.load(job.level, 1, channels.len, out.add(k * channels.len).cast(), 0);
        }
    }
}

/// Whether each row of `cols` floats begins and ends at a multiple of `unit` floats in memory.
pub(super) fn is_aligned(to: &View2d, cols: usize, unit: usize) -> bool {
    let first = to.address().addr() / size_of::<f32>();
    [first, to.strides[0].unsigned_abs(), cols].iter().all(|floats| floats.is_multiple_of(unit))
}

/// Clamps results and stores them. A NaN stays one.
#[inline(always)]
pub(super) unsafe fn store<V: Vector>(
    results: V,
    [scale, bias]: [V; 2],
    [low, high]: [f32; 2],
    to: *mut f32,
    non_temporal: bool,
) {
    let value = V::splat(high).min(V::splat(low).max(results * scale + bias));
    if non_temporal { value.store_non_temporal(to) } else { value.store(to) }
}
