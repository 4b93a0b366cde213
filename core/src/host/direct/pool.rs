//! Pools of any types and strides, with no scratch memory. Four windows are folded side by side.

use super::nest::{Axis, address, hot, moved, pitch, pointer, step};
use super::parts::{Output, Part, for_parts};
use super::window::{for_regions, part_axes, tap_count};
use crate::command::{OpKind, Pooling, Window};
use crate::elementwise::repeat;
use crate::expr::{Node, Step};
use crate::host::element::read;
use crate::host::fold::{Fold, Max, State, Sum};
use crate::host::grid::{Tile, size};
use crate::host::job::Job;
use crate::host::run_evaluator::store_results;
use crate::host::view::View2d;
use crate::simd::{Vector, unrolled};
use crate::{DType, Lane};

/// The operands, as they are ordered in addresses and strides.
const IN: usize = 0;
const OUT: usize = 1;

/// The most floats that are added without carrying their rounding error.
const MOST_PLAIN_TAPS: usize = 256;

/// A line of windows that have the same taps inside the input.
struct Line {
    dtype: DType,
    results: Axis<2>,
    /// The loops over the taps, the innermost first. Only the last may be empty.
    taps: [Axis<1>; 2],
    /// What an average is divided by.
    count: usize,
}

type Kernel = unsafe fn(&Line, &[usize; 2]);

pub(in crate::host) unsafe fn max_pool(job: &Job<'_>) {
    let kernel: Option<Kernel> = match job.layout(1).dtype {
        DType::I8 => Some(max_of_i8),
        DType::U8 => Some(max_of_u8),
        DType::F32 => Some(max_of_f32),
        _ => None,
    };
    pool(job, kernel, max_of_lanes);
}

pub(in crate::host) unsafe fn average_pool(job: &Job<'_>) {
    let OpKind::Pool(ref window, _) = job.command.kind else { return };
    let kernel: Option<Kernel> = match job.layout(1).dtype {
        DType::I8 => Some(average_of_i8),
        DType::U8 => Some(average_of_u8),
        DType::F32 if tap_count(window) <= MOST_PLAIN_TAPS => Some(average_of_f32),
        _ => None,
    };
    pool(job, kernel, average_of_lanes);
}

macro_rules! kernels {
    ($($name:ident = |$line:ident, $start:ident| $body:expr;)*) => {$(
        hot! { $name, unsafe fn $name($line: &Line, $start: &[usize; 2]) { $body } }
    )*};
}

kernels! {
    max_of_i8 = |line, start| fold(line, start, i8::MIN.into(), greater::<i8>, |max| max as i8);
    max_of_u8 = |line, start| fold(line, start, 0, greater::<u8>, |max| max as u8);
    max_of_f32 = |line, start| {
        // One addition for each tap finds out whether any is NaN.
        let mut probe = 0.0f32;
        fold(line, start, f32::NEG_INFINITY, |max, x: f32| { probe += x; Vector::max(x, max) }, |max| max);
        if probe.is_nan() {
            max_of_lanes(line, start);
        }
    };
    max_of_lanes = |line, start| fold_lanes::<Max>(line, start, |max| max);
    average_of_i8 = |line, start| {
        let count = line.count.max(1) as i32;
        let half = count / 2;
        fold(line, start, 0, add::<i8>, #[inline(always)] |sum| (sum + (half ^ sum >> 31) - (sum >> 31)).wrapping_div(count.max(1)) as i8);
    };
    average_of_u8 = |line, start| {
        let count = (line.count as u32).max(1);
        fold(line, start, (count / 2) as i32, add::<u8>, #[inline(always)] |sum| (sum as u32 / count) as u8);
    };
    average_of_f32 = |line, start| {
        let count = line.count as f32;
        fold(line, start, 0.0, |sum, x: f32| sum + x, |sum| sum / count);
    };
    average_of_lanes = |line, start| fold_lanes::<Sum>(line, start, |sum| (f32::from_bits(sum) / line.count as f32).to_bits());
}

#[inline(always)]
fn greater<T: Into<i32>>(max: i32, x: T) -> i32 {
    let x = x.into();
    if x > max { x } else { max }
}

#[inline(always)]
fn add<T: Into<i32>>(sum: i32, x: T) -> i32 {
    sum + x.into()
}

/// Runs a block with `$at` at each tap of the window at `$start`.
macro_rules! for_taps {
    ($line:ident, $start:expr, |$at:ident| $body:block) => {{
        let ([inner, outer], mut row) = (&$line.taps, $start);
        if outer.len > 0 {
            repeat!(outer.len, {
                let mut $at = row;
                repeat!(inner.len, {
                    $body
                    $at = step($at, inner.strides[IN]);
                });
                row = step(row, outer.strides[IN]);
            });
        }
    }};
}

/// Folds elements `T` into totals `S`, and stores results `R`. The last four windows overlap those before them, and
/// a line of fewer has each folded four times over.
#[inline(always)]
unsafe fn fold<T: Copy, S: Copy, R>(
    line: &Line,
    start: &[usize; 2],
    initial: S,
    mut take: impl FnMut(S, T) -> S,
    finish: impl Fn(S) -> R,
) {
    let Axis { len, strides } = line.results;
    let (side, apart) = if len < 4 { (1, [0; 2]) } else { (4, strides) };
    let mut first = 0;
    loop {
        let mut totals = [initial, initial, initial, initial];
        for_taps!(line, moved(start[IN], strides[IN], first), |tap| {
            let mut at = tap;
            unrolled!(i < 4 => { (totals[i], at) = (take(totals[i], *pointer(at)), step(at, apart[IN])) });
        });
        let mut out = moved(start[OUT], strides[OUT], first);
        unrolled!(i < 4 => { (*pointer(out), out) = (finish(totals[i]), step(out, apart[OUT])) });
        if first == len - side {
            return;
        }
        first = (first + side).min(len - side);
    }
}

/// Folds elements of any type, a window at a time, and stores lanes.
#[inline(always)]
unsafe fn fold_lanes<F: Fold>(line: &Line, start: &[usize; 2], finish: impl Fn(u32) -> u32) {
    let (dtype, mut at) = (line.dtype, *start);
    let lane = if F::ADDS { Lane::Float } else { dtype.lane().unwrap_or(Lane::Float) };
    repeat!(line.results.len, {
        let mut state: State = F::start(lane);
        for_taps!(line, at[IN], |tap| { F::absorb(lane, &mut state, read(dtype, pointer(tap), 0)) });
        *pointer(at[OUT]) = finish(state.value);
        line.results.advance(&mut at, 1);
    });
}

/// Runs a pool with the kernel for its type, which stores that type, or else with one that stores lanes.
#[inline(never)]
unsafe fn pool(job: &Job<'_>, kernel: Option<Kernel>, of_lanes: Kernel) {
    let OpKind::Pool(ref window, pooling) = job.command.kind else { return };
    let dtype = job.layout(1).dtype;
    let is_plain =
        matches!(*job.command.epilogue, [Node { step: Step::Result, .. }]) && job.layout(0).dtype == dtype;
    let keeps_type = kernel.is_some() || dtype.size_bytes() == 4;
    let in_place = job
        .fused
        .filter(|fused| keeps_type && !is_plain && (fused.cut)(job, dtype.size_bytes(), 1).is_some());
    let output = match kernel {
        _ if is_plain && keeps_type || in_place.is_some() => Output::Stored,
        Some(_) => Output::Buffered(dtype),
        None => Output::Buffered(DType::F32),
    };
    let overhangs = match pooling {
        Pooling::Average { count_padding: true } => Some(&[0; 2]),
        Pooling::OverhangingAverage(ref taps) => Some(taps),
        _ => None,
    };
    let kernel = kernel.unwrap_or(of_lanes);
    for_parts(job, part_axes(job), output, finish, tap_count(window), &|part| {
        compute(job, window, overhangs, kernel, part)
    });
    if let Some(fused) = in_place {
        (fused.finish_in_place)(job, 0);
    }
}

/// Only a recording gives a pool an epilogue, so a firmware that makes none needs no evaluator for it.
unsafe fn finish(job: &Job<'_>, tile: &Tile, results: &View2d) {
    if !store_results(job, tile, results)
        && let Some(fused) = job.fused
    {
        (fused.finish_tile)(job, tile, results);
    }
}

/// With `overhangs`, an average counts its padding.
#[inline(never)]
unsafe fn compute(
    job: &Job<'_>,
    window: &Window,
    overhangs: Option<&[u32; 2]>,
    kernel: Kernel,
    part: &Part<'_>,
) {
    let x = job.layout(1);
    let (origin, pitches) = (part.offset(address(job, 1), x, 2), [pitch(x, 2), pitch(x, 3)]);
    let channels = Axis { len: part.len(1), strides: [pitch(x, 1), part.pitch(1)] };
    let out_pitches = [part.pitch(2), part.pitch(3)];
    for_regions(window, part, |spans| {
        let mut corner = [origin, part.out];
        let mut line =
            Line { dtype: x.dtype, results: channels, taps: [Axis { len: 0, strides: [0] }; 2], count: 1 };
        let (mut others, mut counted) = ([channels; 2], 1usize);
        for k in 0..2 {
            let span = &spans[k];
            corner =
                [moved(corner[IN], pitches[k], span.coordinate), moved(corner[OUT], out_pitches[k], span.at)];
            line.taps[1 - k] =
                Axis { len: span.taps, strides: [moved(0, pitches[k], window.dilation[k] as usize)] };
            line.count *= span.taps;
            if let Some(overhangs) = overhangs {
                let is_last = part.first[2 + k] + span.at + 1 == size(job.layout(0).shape(), 2 + k);
                counted = counted
                    .saturating_mul((window.size[k] - if is_last { overhangs[k] } else { 0 }) as usize);
            }
            others[k] = Axis {
                len: span.len,
                strides: [moved(0, pitches[k], window.stride[k] as usize), out_pitches[k]],
            };
            // Lines lie along the longest axis.
            if span.len > line.results.len {
                (line.results, others[k]) = (others[k], line.results);
            }
        }
        if line.count == 0 {
            line.taps[1].len = 0;
        } else if line.taps[0].len == 1 {
            line.taps.swap(0, 1);
        }
        line.count = overhangs.map_or(line.count, |_| counted);
        for _ in 0..others[0].len {
            let mut start = corner;
            for _ in 0..others[1].len {
                kernel(&line, &start);
                start = [step(start[IN], others[1].strides[IN]), step(start[OUT], others[1].strides[OUT])];
            }
            others[0].advance(&mut corner, 1);
        }
    });
}
