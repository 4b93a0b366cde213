//! Firmware's softmax of 8-bit levels: three passes along each row, at any stride.
//!
//! It takes nothing fused, so that a model need not link the evaluator. It needs no scratch.

use super::HostKernel;
use super::job::Job;
use super::runs::{Run, repeat};
use crate::DType;
use crate::command::{OpKind, RowOp};
use crate::elementwise::functions::{halved, share};

pub(super) const SOFTMAX: HostKernel = HostKernel::unfused(run);

unsafe fn run(job: &Job<'_>) {
    let (&OpKind::Row(RowOp::SoftmaxOfLevels(rate)), &[out, x]) = (&job.command.kind, job.operands) else {
        return;
    };
    let (mut operands, last) = ([out, x], x.layout.rank().wrapping_sub(1));
    let ((len, x_step), (_, out_step)) = (x.layout.size_and_stride(last), out.layout.size_and_stride(last));
    let flip = if x.layout.dtype == DType::I8 { 0x80 } else { 0 };
    operands[0].layout.select_last(0);
    operands[1].layout.select_last(0);
    Job { operands: &operands, ..*job }.each_run(16 * len, &|runs, rows| {
        for at in rows {
            let out = Run { first: runs.of(0).at(at).first, step_bytes: out_step };
            row(out, Run { first: runs.of(1).at(at).first, step_bytes: x_step }, len, flip, rate);
        }
    });
}

/// `flip` makes a level unsigned.
#[inline(always)]
unsafe fn row(mut out: Run, x: Run, len: usize, flip: u8, rate: u32) {
    let (mut levels, mut greatest) = (x, 0);
    repeat!(len, greatest = greatest.max(*levels.next() ^ flip));
    let exponential = |level: *mut u8| halved(u32::from(greatest - (*level ^ flip)).wrapping_mul(rate));
    let (mut levels, mut sum) = (x, 0);
    repeat!(len, sum += exponential(levels.next()));
    let mut levels = x;
    repeat!(len, *out.next() = share(exponential(levels.next()), sum) as u8 ^ flip);
}
