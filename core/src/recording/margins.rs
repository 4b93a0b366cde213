//! Folding a constant pad into the resize that makes its input, as in a letterbox.
//!
//! It runs after fusion, so a window has had the first claim on the pad, and each of the two has its epilogue.

use super::graph::Graph;
use super::splice::Splice;
use crate::command::{Border, Command, OpKind};
use crate::elementwise::ROUND;
use crate::expr::{Node, Step};
use crate::memory::IfHosted;
use crate::ops::nearest_element;
use crate::resampling::Margins;
use crate::{DType, Lane, Layout, MAX_RANK, Result};

impl Graph<'_, '_> {
    pub fn fold_pads_into_resizes(&mut self, buffer: &mut Command) -> Result<()> {
        let mut splice = Splice::new(buffer);
        self.follow_writes(&mut |graph, at| match graph.with_margins(at, &mut splice) {
            Some(from) => graph.take_over(from, at, &splice, true),
            None => Ok(()),
        })
    }

    /// Splices the pad at `at` with the resize in front of it, and returns that resize.
    fn with_margins(&self, at: usize, splice: &mut Splice<'_>) -> Option<usize> {
        let OpKind::Pad(before, Border::Constant(bits)) = self.command(at).kind else { return None };
        let from = self.movable_writer(at, 1)?;
        let OpKind::Resize(mut resampling) = self.command(from).kind else { return None };
        let (resized, padded) = (self.operand(from, 0).layout, self.operand(at, 0).layout);
        let order = axes_in(&resized, &self.operand(at, 1).layout)?;
        let (order, mut sides) = (&order[..resized.rank()], [[0; 2]; 2]);
        for (side, k) in sides.iter_mut().zip(resized.rank() - 2..) {
            if let Some(axis) = order[k] {
                *side = [before[axis], padded.shape()[axis] - before[axis] - resized.shape()[k]];
            }
        }
        // No other axis may grow.
        let &[height, width] = resized.shape().last_chunk()?;
        let pixels = (height + sides[0][0] + sides[0][1]) * (width + sides[1][0] + sides[1][1]);
        if padded.len() != resized.len() / (height * width) * pixels {
            return None;
        }
        let result = result_for(self.command(from).epilogue(), bits);
        if resampling.margins.get().is_some() || (result.is_none() && self.constant_pad(at).is_none()) {
            return None;
        }
        let margins = Margins { sides, bits: result.unwrap_or(bits), is_stored: result.is_none() };
        resampling.margins = IfHosted::new(Some(margins));
        splice.surround(self.part(from), self.part(at), order)?;
        splice.command.kind = OpKind::Resize(resampling);
        self.is_accepted(at, splice.command).then_some(from)
    }
}

/// For each axis of `dense`, the axis of `view` that is the same, if `view` is all of it in some order. Axes of size
/// 1 have none.
fn axes_in(dense: &Layout, view: &Layout) -> Option<[Option<usize>; MAX_RANK]> {
    let mut order = [None; _];
    for (k, axis) in dense.axes().enumerate().filter(|(_, axis)| axis.0 > 1) {
        order[k] = Some(view.axes().position(|other| other == axis)?);
    }
    (view.offset_bytes == dense.offset_bytes && view.len() == dense.len()).then_some(order)
}

/// The result from which an epilogue makes the value with these bits, if it only rounds and casts, and none of its
/// steps changes that value.
fn result_for(epilogue: &[Node], bits: u32) -> Option<u32> {
    let [first, steps @ ..] = epilogue else { return None };
    let Some(last) = steps.last() else { return (first.step == Step::Result).then_some(bits) };
    let value = match last.dtype.lane()? {
        Lane::Float => f32::from_bits(bits),
        Lane::Signed => bits as i32 as f32,
        Lane::Unsigned => bits as f32,
    };
    let bits_in = |dtype: DType| match dtype.lane() {
        Some(Lane::Float) => value.to_bits(),
        _ => value as i64 as u32,
    };
    let passes = |(at, node): (usize, &Node)| {
        let is_next = |from: u8| usize::from(from) + 1 == at;
        let keeps = match node.step {
            Step::Result => at == 0,
            Step::Cast(from) => is_next(from),
            Step::Apply(op, [from, ..]) => *op == ROUND && is_next(from) && libm::rintf(value) == value,
            _ => false,
        };
        keeps && nearest_element(value, node.dtype).to_bits() == value.to_bits()
    };
    // Below this, f32 holds every integer.
    let is_exact = value.abs() < (1 << f32::MANTISSA_DIGITS) as f32;
    (is_exact && epilogue.iter().enumerate().all(passes)).then(|| bits_in(first.dtype))
}
