//! Firmware's mean of 8-bit levels: the sums of some results at a time, along the longest runs of the reduced axes.
//!
//! It takes only the op's own expressions, so that a model need not link the evaluator. It needs no scratch.

use super::HostKernel;
use super::job::Job;
use super::level_runs::{Rescale, constant};
use super::runs::{Byte, Run, in_pieces, repeat};
use crate::backend::{Bindings, Buffer};
use crate::capacities::MAP_LANES;
use crate::{DType, MAX_RANK};

/// Its prologue loads and widens, and its epilogue first takes the zero points from the sum.
pub(super) const MEAN: HostKernel = HostKernel::unfused(run);

unsafe fn run(job: &Job<'_>) {
    let (&[out, x], nodes @ [_, zero_points, ..]) = (job.operands, &job.command.epilogue[..]) else { return };
    let kept = [out, x.with(x.layout.sub_axes(0..out.layout.rank()))];
    let mut reduced = [x.with(x.layout.sub_axes(out.layout.rank()..MAX_RANK))];
    reduced[0].layout.offset_bytes = 0;
    let (count, is_signed) = (reduced[0].layout.len(), x.layout.dtype == DType::I8);
    let value_bits = 8 + (usize::BITS - count.saturating_sub(1).leading_zeros()) as i32;
    let Some(rescale) = &Rescale::new(nodes, value_bits, 1, constant(zero_points)) else { return };
    let add = if is_signed { add::<i8> } else { add::<u8> };
    Job { operands: &kept, ..*job }.each_run(count, &|results, part| {
        in_pieces::<{ MAP_LANES / 8 }>(part, |start, sums, len| {
            let firsts = results.of(1).at(start);
            let bindings =
                &Bindings { operands: &[Buffer(firsts.first.expose_provenance())], ..*job.bindings };
            sums.write_bytes(0, len);
            Job { operands: &reduced, bindings, workers: None, ..*job }.each_run(1, &|values, part| {
                add(values.of(0).at(part.start), part.end - part.start, firsts.step_bytes, sums, len);
            });
            rescale.store(results.of(0).at(start), sums, len);
        });
    });
}

/// Adds a run of `count` levels to each of `len` sums, whose runs lie `pitch_bytes` apart.
unsafe fn add<T: Byte>(mut first: Run, count: usize, pitch_bytes: isize, mut sums: *mut i32, len: usize) {
    repeat!(len, {
        let (mut run, mut sum) = (first, *sums);
        repeat!(count, sum += run.next_level::<T>());
        (*sums, sums, first.first) = (sum, sums.add(1), first.first.wrapping_offset(pitch_bytes));
    });
}
