//! Firmware's `quantize` and `dequantize` between f32 and 8-bit levels, each one loop along runs of any stride.
//!
//! They take their op's own expression, `quantize` also after a fused one, and leave any other to the evaluator. They need no scratch.

use super::job::Job;
use super::run_evaluator;
use super::runs::{Byte, Run, Runs, repeat};
use crate::DType;
use crate::elementwise::{ADD, EXACT_DIV, Elementwise, MUL, ROUND, ROUND_HALF_AWAY, SUB};
use crate::expr::{Node, Step};
use core::ops::Range;

fn is_level(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::U8)
}

/// Whether a node is a load or a constant of this type.
#[inline(always)]
fn is_leaf(node: &Node, dtype: DType) -> bool {
    node.dtype == dtype && matches!(node.step, Step::Load(_) | Step::Constant(_))
}

/// The run of such a node, from `start`.
unsafe fn leaf(node: &Node, runs: &Runs, start: usize) -> Run {
    match node.step {
        Step::Constant(ref bits) => Run::repeating(bits),
        Step::Load(operand) => runs.of(operand).at(start),
        _ => runs.of(0),
    }
}

/// Whether a node applies an op to these nodes, with a result of this type.
#[inline(always)]
fn applies(node: &Node, dtype: DType, op: &Elementwise, args: [u8; 3]) -> bool {
    matches!(node.step, Step::Apply(own, [a, b, c]) if core::ptr::eq(own, op) && a == args[0] && b == args[1] && c == args[2])
        && node.dtype == dtype
}

#[inline(always)]
fn casts(node: &Node, dtype: DType, from: u8) -> bool {
    matches!(node.step, Step::Cast(own) if own == from) && node.dtype == dtype
}

/// A loop along the runs of a destination and three leaves.
type Loop = unsafe fn([Run; 4], usize);

/// Runs a loop on the destination and three leaves.
#[inline(always)]
unsafe fn map_leaves(job: &Job<'_>, [a, b, c]: [&Node; 3], body: Loop) {
    job.each_run(4, &|runs, Range { start, end }| {
        body(
            [runs.of(0).at(start), leaf(a, runs, start), leaf(b, runs, start), leaf(c, runs, start)],
            end - start,
        );
    });
}

/// From f32.
pub(super) unsafe fn quantize(job: &Job<'_>) {
    unsafe fn each<T: Byte>([mut out, mut x, mut scale, mut zero]: [Run; 4], len: usize) {
        /// From here floats are 1 apart, so adding it rounds. What it would not round saturates.
        const ROUNDER: f32 = (3 << 22) as f32;
        repeat!(len, {
            let rounded = *x.next().cast::<f32>() / *scale.next().cast::<f32>() + ROUNDER;
            let origin = f32::from_bits(ROUNDER.to_bits().wrapping_sub(zero.next_level::<T>() as u32));
            *out.next() = saturated::<T>((rounded - origin) as i32);
        });
    }
    round_to_levels(job, &ROUND, [each::<i8>, each::<u8>]);
}

pub(super) unsafe fn quantize_half_away(job: &Job<'_>) {
    unsafe fn each<T: Byte>([mut out, mut x, mut scale, mut zero]: [Run; 4], len: usize) {
        repeat!(len, {
            let (quotient, zero) =
                (*x.next().cast::<f32>() / *scale.next().cast::<f32>(), zero.next_level::<T>());
            let steps = (quotient + 0.5f32.next_down().copysign(quotient)) as i32;
            *out.next() = if quotient.is_nan() { 0 } else { saturated::<T>(steps.saturating_add(zero)) };
        });
    }
    round_to_levels(job, &ROUND_HALF_AWAY, [each::<i8>, each::<u8>]);
}

#[inline(always)]
fn saturated<T: Byte>(level: i32) -> u8 {
    let level = if level < T::RANGE[0] { T::RANGE[0] } else { level };
    (if level > T::RANGE[1] { T::RANGE[1] } else { level }) as u8
}

/// Runs the loop for i8 or for u8, if the expression quantizes f32 with this rounding.
#[inline(always)]
unsafe fn round_to_levels(job: &Job<'_>, round: &Elementwise, [signed, unsigned]: [Loop; 2]) {
    let nodes: &[Node] = &job.command.epilogue;
    let Some((x @ [.., last_of_x], scale, zero)) = quantizes(nodes, round) else {
        return run_evaluator::map(job);
    };
    let body = if zero.dtype == DType::I8 { signed } else { unsigned };
    if is_leaf(last_of_x, DType::F32) {
        return map_leaves(job, [last_of_x, scale, zero], body);
    }
    job.each_run(nodes.len(), &|runs, part| {
        run_evaluator::evaluate_in_pieces(job, x, runs, part, |start, values, len| {
            let x = Run::packed(values.cast_mut());
            body([runs.of(0).at(start), x, leaf(scale, runs, start), leaf(zero, runs, start)], len);
        });
    });
}

/// The nodes that make x, and the leaves of the scale and the zero point, if an expression ends by quantizing f32.
#[inline(never)]
fn quantizes<'a>(nodes: &'a [Node], round: &Elementwise) -> Option<(&'a [Node], &'a Node, &'a Node)> {
    let [.., real_zero, quotient, steps, sum, last] = nodes else { return None };
    let (Step::Cast(zero), Step::Apply(_, [x, scale, _])) = (real_zero.step, quotient.step) else {
        return None;
    };
    let at = nodes.len() as u8 - 5;
    let found =
        (nodes.get(..usize::from(x) + 1)?, nodes.get(usize::from(scale))?, nodes.get(usize::from(zero))?);
    (is_level(last.dtype)
        && found.0.last()?.dtype == DType::F32
        && is_leaf(found.1, DType::F32)
        && is_leaf(found.2, last.dtype)
        && real_zero.dtype == DType::F32
        && applies(quotient, DType::F32, &EXACT_DIV, [x, scale, scale])
        && applies(steps, DType::F32, round, [at + 1; 3])
        && applies(sum, DType::F32, &ADD, [at + 2, at, at])
        && casts(last, last.dtype, at + 3))
    .then_some(found)
}

/// To f32.
pub(super) unsafe fn dequantize(job: &Job<'_>) {
    unsafe fn each<T: Byte>([mut out, mut x, mut scale, mut zero]: [Run; 4], len: usize) {
        repeat!(len, {
            let steps = x.next_level::<T>() - zero.next_level::<T>();
            *out.next().cast() = steps as f32 * *scale.next().cast::<f32>();
        });
    }
    match &job.command.epilogue[..] {
        [x, real_x, scale, zero, real_zero, steps, last]
            if is_level(x.dtype)
                && is_leaf(x, x.dtype)
                && casts(real_x, DType::F32, 0)
                && is_leaf(scale, DType::F32)
                && is_leaf(zero, x.dtype)
                && casts(real_zero, DType::F32, 3)
                && applies(steps, DType::F32, &SUB, [1, 4, 4])
                && applies(last, DType::F32, &MUL, [5, 2, 2]) =>
        {
            map_leaves(job, [x, scale, zero], if x.dtype == DType::I8 { each::<i8> } else { each::<u8> })
        }
        _ => run_evaluator::map(job),
    }
}
