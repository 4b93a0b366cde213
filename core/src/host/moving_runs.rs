//! Firmware's gather and constant pad, which move elements along runs of any stride.
//!
//! They decline an epilogue, bools and blocks. They need no scratch.

use super::grid::{size, stride};
use super::job::Job;
use super::runs::{Run, in_pieces, repeat};
use crate::capacities::MAP_LANES;
use crate::command::Operand;
use crate::expr::{Node, Step};
use crate::{DType, Lane, Layout, MAX_RANK};

/// Whether the elements of the first input are stored as they are.
pub(super) fn only_moves(job: &Job<'_>) -> bool {
    matches!(*job.command.epilogue, [Node { step: Step::Result, dtype }] if dtype == job.layout(1).dtype && dtype != DType::Bool)
}

/// A layout's strides under another shape, with none along `held`.
fn reshaped(layout: &Layout, shape: &[usize], held: usize) -> Layout {
    let mut result = Layout::scalar(layout.dtype, layout.offset_bytes);
    for axis in 0..shape.len() {
        result.push(shape[axis], if axis == held { 0 } else { stride(layout, axis) });
    }
    result
}

/// The axis that a gather's indices run along.
#[derive(Clone, Copy)]
struct Table {
    len: usize,
    step_bytes: usize,
    /// What a negative index gains: the length, unless indices are unsigned.
    wrap: usize,
}

impl Table {
    unsafe fn look_up<T: Copy + Default>(
        &self,
        [mut out, mut x]: [Run; 2],
        mut indices: *const i32,
        count: usize,
    ) {
        let Self { len, step_bytes, wrap } = *self;
        repeat!(count, {
            let (at, first) = ((*indices as usize).wrapping_add(wrap & (*indices >> 31) as usize), x.next());
            *out.next().cast() = if at < len {
                *first.wrapping_add(at.wrapping_mul(step_bytes)).cast::<T>()
            } else {
                T::default()
            };
            indices = indices.add(1);
        });
    }
}

#[inline(never)]
pub(super) unsafe fn gather(job: &Job<'_>, axis: usize) -> bool {
    let (true, [out, x, indices]) = (only_moves(job), job.operands) else { return false };
    let (size_bytes, len) = (x.layout.dtype.size_bytes(), size(x.layout.shape(), axis));
    let wrap = if indices.layout.dtype.lane() == Some(Lane::Signed) { len } else { 0 };
    let table = Table { len, wrap, step_bytes: (stride(&x.layout, axis) as usize).wrapping_mul(size_bytes) };
    let look_up = match size_bytes {
        1 => Table::look_up::<u8>,
        2 => Table::look_up::<u16>,
        _ => Table::look_up::<u32>,
    };
    let operands = &[*out, x.with(reshaped(&x.layout, out.layout.shape(), axis)), *indices];
    Job { operands, ..*job }.each_run(1, &|runs, part| {
        in_pieces::<{ MAP_LANES * 3 / 4 }>(part, |start, lanes, count| {
            runs.of(2).at(start).load(indices.layout.dtype, lanes.cast(), count);
            look_up(&table, [runs.of(0).at(start), runs.of(1).at(start)], lanes, count);
        });
    });
    true
}

/// Fills the whole destination, and then copies the input into it.
#[inline(never)]
pub(super) unsafe fn pad(job: &Job<'_>, before: &[usize; MAX_RANK], bits: u32) -> bool {
    let (true, [out, x]) = (only_moves(job), job.operands) else { return false };
    let dtype = x.layout.dtype;
    Job { operands: core::slice::from_ref(out), ..*job }.each_run(1, &|runs, part| {
        runs.of(0).at(part.start).fill(dtype, bits, part.end - part.start);
    });
    let mut inside = reshaped(&out.layout, x.layout.shape(), MAX_RANK);
    for axis in 0..MAX_RANK {
        let skipped =
            out.layout.distance_bytes(stride(&out.layout, axis).wrapping_mul(before[axis] as isize));
        inside.offset_bytes = inside.offset_bytes.wrapping_add_signed(skipped);
    }
    if !inside.is_empty() {
        let operands: &[Operand] = &[out.with(inside), *x];
        Job { operands, ..*job }.each_run(1, &|runs, part| {
            runs.of(0).at(part.start).copy_from(
                runs.of(1).at(part.start),
                dtype.size_bytes(),
                part.end - part.start,
            );
        });
    }
    true
}
