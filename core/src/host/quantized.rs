//! Ops on 8-bit levels, computed straight from their operands.
//!
//! Matmul and convolution here serve the shapes that the blocked kernels decline.

use super::direct::{tap_count, taps};
use super::grid::{PerAxis, div_rem, size, stride};
use super::job::{Job, each_index};
use super::view::View2d;
use crate::DType;
use crate::capacities::RESULT_TILE_LANES;
use crate::command::{OpKind, Pairing, Term};
use crate::simd::integers::{Integers, Rounding, Widened};
use crate::simd::{MAX_LANES, Vector, with_widest_vector};
use core::mem::MaybeUninit;

/// A run of levels, `step` apart.
#[derive(Clone, Copy)]
struct Run {
    first: *const u8,
    step: isize,
    /// What makes a byte unsigned, and the zero point in those terms.
    flip: u8,
    zero: i32,
}

impl Run {
    fn new(view: &View2d, step: isize, zero_point: i32) -> Self {
        let flip = if view.dtype == DType::I8 { 0x80 } else { 0 };
        Self { first: view.address(), step, flip, zero: zero_point + i32::from(flip) }
    }

    #[inline(always)]
    unsafe fn centred(&self, at: usize) -> i32 {
        i32::from(*self.first.offset(at as isize * self.step) ^ self.flip) - self.zero
    }

    unsafe fn dot(&self, other: &Self, len: usize) -> u32 {
        (0..len).fold(0u32, |sum, at| sum.wrapping_add_signed(self.centred(at) * other.centred(at)))
    }
}

pub(super) unsafe fn matmul(job: &Job<'_>) {
    let (rank, [a_zero, b_zero]) = (job.layout(0).rank(), job.command.zero_points());
    let (m, n) = (rank.wrapping_sub(2), rank.wrapping_sub(1));
    let k = size(job.layout(1).shape(), n);
    job.produce(job.destination_grid(), k.max(1), &|tile, out| {
        each_index(tile, out, |index| {
            let mut matrix = *index;
            (matrix[m], matrix[n]) = (0, 0);
            let a = job.view_at(1, &matrix, [m, n]).at(index[m], 0);
            let b = job.view_at(2, &matrix, [m, n]).at(0, index[n]);
            Run::new(&a, a.strides[1], a_zero).dot(&Run::new(&b, b.strides[0], b_zero), k)
        });
    });
}

pub(super) unsafe fn conv2d(job: &Job<'_>) {
    let OpKind::Conv2d(ref window, ref groups, ..) = job.command.kind else { return };
    let channels = size(job.layout(2).shape(), 1);
    job.produce(job.destination_grid(), channels.saturating_mul(tap_count(window)).max(1), &|tile, out| {
        // In here, these are off firmware's stack while the epilogue runs.
        let (channels, [x_zero, weight_zero]) = (size(job.layout(2).shape(), 1), job.command.zero_points());
        let (outputs, _) = div_rem(size(job.layout(2).shape(), 0), *groups as usize);
        let steps = [stride(job.layout(1), 1), stride(job.layout(2), 1)];
        each_index(tile, out, |index| {
            let (x, [top, left], [rows, cols]) =
                taps(job, window, index, div_rem(index[1], outputs).0 * channels);
            let weights = job.view_at(2, &PerAxis([index[1], 0, top, left, 0, 0, 0]), [2, 3]);
            let mut sum = 0u32;
            for row in 0..rows {
                for col in 0..cols {
                    let filter = Run::new(&weights.at(row, col), steps[1], weight_zero);
                    sum =
                        sum.wrapping_add(Run::new(&x.at(row, col), steps[0], x_zero).dot(&filter, channels));
                }
            }
            sum
        });
    });
}

pub(super) unsafe fn pair(job: &Job<'_>) {
    let OpKind::QuantizedPair(pairing, ref terms) = job.command.kind else { return };
    let mut grid = job.destination_grid();
    grid.merge(&job.command.operands);
    job.produce(grid, 3, &|tile, out| {
        let (views, len) = ([1, 2].map(|operand| job.view(operand, tile)), tile.len());
        let is_run = |view: &View2d| view.is_packed(tile.rows, tile.cols);
        if views.iter().all(is_run) && len.is_multiple_of(MAX_LANES) {
            let runs = views.map(|view| view.address().cast_const());
            return match views[0].dtype {
                DType::I8 => {
                    with_widest_vector!(job.level, combine::<V, i8>(pairing, *terms, runs, out, len))
                }
                _ => with_widest_vector!(job.level, combine::<V, u8>(pairing, *terms, runs, out, len)),
            };
        }
        let mut second = MaybeUninit::<[u32; RESULT_TILE_LANES]>::uninit();
        let runs = [out, second.as_mut_ptr().cast()];
        for (view, run) in views.iter().zip(runs) {
            view.load(job.level, tile.rows, tile.cols, run, tile.cols);
        }
        with_widest_vector!(job.level, {
            let done = len / V::LANES * V::LANES;
            let from = |at: usize| runs.map(|run| run.add(at).cast_const().cast());
            combine::<V, i32>(pairing, *terms, from(0), out, done);
            combine::<f32, i32>(pairing, *terms, from(done), out.add(done), len - done);
        });
    });
}

/// Writes the results of two runs of levels, in whole vectors.
#[inline(always)]
unsafe fn combine<V: Integers, T: Widened>(
    pairing: Pairing,
    terms: [Term; 2],
    [a, b]: [*const u8; 2],
    out: *mut u32,
    len: usize,
) {
    for at in (0..len / V::LANES).map(|vector| vector * V::LANES) {
        let first = T::load::<V>(a.cast::<T>().add(at)).sub_i32(V::splat_i32(terms[0].zero_point.into()));
        let second = T::load::<V>(b.cast::<T>().add(at)).sub_i32(V::splat_i32(terms[1].zero_point.into()));
        let result = match pairing {
            Pairing::Mul => first.mul_i32(second),
            Pairing::Add => scaled(first, &terms[0]).add_i32(scaled(second, &terms[1])),
            Pairing::Sub => scaled(first, &terms[0]).sub_i32(scaled(second, &terms[1])),
        };
        result.store(out.add(at).cast());
    }
}

#[inline(always)]
fn scaled<V: Integers>(steps: V, term: &Term) -> V {
    let (multiplier, bits) = (V::splat_i32(term.multiplier), V::splat_i32(-i32::from(term.shift)));
    let fine = steps.shift_left(V::splat_i32(Term::SPARE_BITS));
    match (term.multiplier, term.shift) {
        // The term of the greater scale is halved.
        (0x4000_0000, 0) if V::LANES > 1 => steps.shift_left(V::splat_i32(Term::SPARE_BITS - 1)),
        (_, ..0) if V::LANES > 1 => fine.scale_down::<true>(multiplier, bits, Rounding::Twice),
        _ => fine.high_product(multiplier).shift_right_rounding(bits),
    }
}
