//! `Attention`: picks a method.
//!
//! Each takes the keys a block at a time, with an *online softmax*: a query keeps its greatest score so far, and
//! the sums of `exp(score - greatest)` and of the values so weighted. When the greatest rises, both sums shrink.
//! It starts as the lowest finite float, so a hidden key's minus infinity has no weight and makes no NaN.

mod few_rows;
mod panels;

use super::microkernel::Microkernel;
use super::tiling::volume;
use crate::DType;
use crate::backend::Plan;
use crate::command::Command;
use crate::host::attention::{Problem, direct};
use crate::host::job::{Job, Target, layout};
use crate::simd::Vector;
use few_rows::FewRows;
use panels::Panels;

/// The most elements of a key or a value for which blocks of them are kept in scratch memory.
const MOST_ELEMENTS: usize = 1 << 14;
/// With more rows, the GEMM microkernel beats GEMV whatever the width of its panels.
const MOST_FEW_ROWS: usize = 8;

enum Method {
    Direct,
    FewRows(FewRows),
    Panels(Panels),
}

fn method(command: &Command, Target { level, workers, .. }: Target) -> Method {
    let suits = |problem: &Problem| {
        problem.keys > 0
            && [problem.depth, problem.width].iter().all(|size| (1..=MOST_ELEMENTS).contains(size))
    };
    let Some(problem) = Problem::of(command).filter(suits) else { return Method::Direct };
    let batch = problem.batch(command);
    let is_contiguous =
        |operand| layout(command, operand).strides().iter().rev().take(2).any(|&stride| stride == 1);
    // A panel takes as long however few of its columns are queries.
    let is_few = |microkernel: &Microkernel| problem.rows <= MOST_FEW_ROWS.min(microkernel.nr / 3);
    match Microkernel::select(DType::F32, level) {
        Some(microkernel) if is_few(microkernel) && is_contiguous(2) && is_contiguous(3) => {
            Method::FewRows(FewRows::new(problem, batch))
        }
        Some(microkernel) => Method::Panels(Panels::new(problem, batch, microkernel, workers)),
        None => Method::Direct,
    }
}

pub(super) fn plan(command: &Command, target: Target, _recorded: bool) -> Plan {
    match method(command, target) {
        Method::Direct => Plan::default(),
        Method::FewRows(method) => method.plan(target.workers),
        Method::Panels(method) => method.buffers().plan(target.workers, 0),
    }
}

pub(super) unsafe fn run(job: &Job<'_>) {
    match method(job.command, job.target()) {
        Method::Direct => direct(job),
        Method::FewRows(method) => method.run(job),
        Method::Panels(method) => method.run(job),
    }
}

/// The multiply-adds of a batch of matrices.
fn multiply_adds(problem: &Problem, matrices: usize) -> usize {
    volume([matrices, problem.rows, problem.keys, problem.depth + problem.width])
}

/// What lanes of a mask add to their scores.
#[inline(always)]
fn mask_terms<V: Vector>(lanes: V, is_bool: bool) -> V {
    if !is_bool {
        return lanes;
    }
    V::select(lanes.int_to_float().is_equal(V::zero()), V::splat(f32::NEG_INFINITY), V::zero())
}
