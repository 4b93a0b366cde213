//! Firmware's epilogues that a recording has fused into a kernel which does not know them.
//!
//! Where the destination can hold the kernel's own results, they are stored there, and the rest of the epilogue follows
//! in place, as a map along long runs. Else the evaluator takes a few results at a time. Neither needs scratch.

use super::job::{FinishFused, Job, finish_fused};
use super::run_evaluator;
use crate::capacities::FAST_PATHS;
use crate::expr::{MAX_NODES, Node, Step};
use core::mem::MaybeUninit;

/// The `id` of a recorded command's plan. Only those finish in place: an op's frames, or those of folding, leave too
/// little of the stack.
pub(super) const REPLAYED: usize = 1;

/// Kernels reach these through their job, so that a firmware which records nothing links none of them.
pub(super) struct Fused {
    pub finish_tile: FinishFused,
    pub cut: fn(&Job<'_>, usize, usize) -> Option<usize>,
    pub finish_in_place: unsafe fn(&Job<'_>, usize),
}

pub(super) const FUSED: &Fused = &Fused { finish_tile: finish_fused, cut, finish_in_place };

/// The most leading nodes, fewer than `limit`, whose value a kernel may store in place of the whole epilogue's. With
/// none, it stores its results. Those have `size_bytes`.
fn cut(job: &Job<'_>, size_bytes: usize, limit: usize) -> Option<usize> {
    if FAST_PATHS || job.plan.id != REPLAYED || job.layout(0).dtype.size_bytes() != size_bytes {
        return None;
    }
    let mut count = limit.checked_sub(1)?;
    for (at, node) in job.command.epilogue.iter().enumerate().rev() {
        // Of the leading nodes, only the last is left for the others to read.
        let most = match node.step {
            Step::Load(operand) if job.base(operand.into()) == job.base(0) => return None,
            Step::Result if node.dtype.size_bytes() != size_bytes => return None,
            Step::Result => 0,
            Step::Cast(from) => from + 1,
            Step::Apply(_, [a, b, c]) => a.min(b).min(c) + 1,
            _ => continue,
        };
        if at >= count {
            count = count.min(most.into());
        }
    }
    Some(count)
}

/// Runs the nodes after a [`cut`] on what the destination holds.
unsafe fn finish_in_place(job: &Job<'_>, done: usize) {
    let mut rest = [const { MaybeUninit::<Node>::uninit() }; MAX_NODES];
    let (dropped, mut len, mut read) = (done.saturating_sub(1) as u8, 0, 1);
    for (node, place) in job.command.epilogue.iter().skip(dropped.into()).zip(&mut rest) {
        let step = match node.step {
            _ if len == 0 && done > 0 => Step::Load(0),
            Step::Result => Step::Load(0),
            Step::Cast(from) => Step::Cast(from - dropped),
            Step::Apply(op, [a, b, c]) => Step::Apply(op, [a - dropped, b - dropped, c - dropped]),
            Step::Load(operand) | Step::Position(operand) => {
                read |= 1 << operand;
                node.step
            }
            Step::Constant(_) => node.step,
        };
        place.write(Node { step, ..*node });
        len += 1;
    }
    run_evaluator::map_nodes(job, core::slice::from_raw_parts(rest.as_ptr().cast(), len), read);
}
