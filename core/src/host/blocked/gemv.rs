//! GEMV: a few rows of A by a matrix B that is read once, in its own type and order.
//!
//! Takes: up to [`MAX_ROWS`] rows of floats; B of floats or blocks, contiguous along K or N.
//! Scratch: none. It has [`BUFFER`] floats on the stack, and borrows the evaluator's.

use super::long_sums::carry;
use super::matmul::Gemm;
use super::scratch::LINE_WORDS;
use super::tiling::{Span, Tiling, unravel, volume};
use crate::capacities::{EVALUATOR_LANES, FAST_PATHS};
use crate::host::element::{BF16, Element, F16, Q4, Q8, Word};
use crate::host::evaluator::Evaluator;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::simd::{Level, Vector, prefetch, with_vector};
use crate::{BLOCK_LEN, DType};
use core::mem::MaybeUninit;

/// With more rows, packing B pays.
pub(super) const MAX_ROWS: usize = 4;
/// Floats for the widened rows, and as many for the results.
const BUFFER: usize = 4096;
/// How many of B's runs are read side by side.
const RUNS: usize = 4;

/// `out[row][col] += a[row] . b[.., col]`, where `a` and `out` are packed.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub a: *const f32,
    pub b: View2d,
    pub out: *mut f32,
    pub rows: usize,
    pub cols: usize,
    pub k: usize,
}

/// B is contiguous along K: each result is a dot product.
#[inline(always)]
unsafe fn dots<V: Vector, E: Element>(block: Block) {
    let Block { b, rows, cols, k, .. } = block;
    let bytes = |elements: isize| View2d { base: core::ptr::null(), start: elements, ..b }.address() as isize;
    let (first, pitch) = (b.address().cast_const(), bytes(b.strides[1]));
    // Each run goes on through its own share of B, since memory delivers long runs fastest.
    // The processor then fetches ahead by itself, and prefetching would only disturb that.
    let share = cols.div_ceil(RUNS);
    for col in 0..share {
        let mut runs = [first; RUNS];
        for j in 0..RUNS {
            runs[j] = first.offset((col + j * share).min(cols - 1) as isize * pitch);
        }
        for row in 0..rows {
            let (a, mut sums) = (block.a.add(row * k), [V::zero(); RUNS]);
            let (whole, mut blocks) = (k - k % BLOCK_LEN, runs);
            for number in 0..k / BLOCK_LEN {
                E::dot_blocks(blocks, a.add(number * BLOCK_LEN), &mut sums);
                for j in 0..RUNS {
                    blocks[j] = blocks[j].add(E::BLOCK_BYTES);
                }
            }
            let mut totals = [0.0; RUNS];
            for j in 0..RUNS {
                totals[j] = sums[j].sum_lanes();
            }
            for step in whole..k {
                for j in 0..RUNS {
                    totals[j] += *a.add(step) * f32::from_bits(E::get(runs[j], step as isize));
                }
            }
            for j in 0..RUNS {
                if col + j * share < cols {
                    *block.out.add(row * cols + col + j * share) += totals[j];
                }
            }
        }
    }
}

/// Adds `N` of B's rows, from row `step`, to the results.
#[inline(always)]
unsafe fn add_rows<V: Vector, E: Element, const N: usize>(block: Block, step: usize) {
    let Block { b, cols, .. } = block;
    let ahead = b.strides[0].wrapping_mul((N * E::BLOCK_BYTES / BLOCK_LEN) as isize);
    for row in 0..block.rows {
        let (a, out) = (block.a.add(row * block.k + step), block.out.add(row * cols));
        let (mut factors, mut runs) = ([V::zero(); N], [b.base; N]);
        for i in 0..N {
            (factors[i], runs[i]) = (V::splat(*a.add(i)), b.at(step + i, 0).address());
        }
        let mut col = 0;
        while col + 2 * V::LANES <= cols {
            let mut sums = [V::load(out.add(col)), V::load(out.add(col + V::LANES))];
            for i in 0..N {
                prefetch(runs[i].wrapping_offset(ahead).wrapping_add(col * (E::BLOCK_BYTES / BLOCK_LEN)));
                for j in 0..2 {
                    sums[j] = factors[i].fma(E::load(runs[i], (col + j * V::LANES) as isize), sums[j]);
                }
            }
            sums[0].store(out.add(col));
            sums[1].store(out.add(col + V::LANES));
            col += 2 * V::LANES;
        }
        for col in col..cols {
            for i in 0..N {
                *out.add(col) += *a.add(i) * f32::from_bits(E::get(runs[i], col as isize));
            }
        }
    }
}

/// B is contiguous along N: the results are a weighted sum of its rows.
#[inline(always)]
unsafe fn weighted_rows<V: Vector, E: Element>(block: Block) {
    let whole = block.k - block.k % RUNS;
    for step in (0..whole).step_by(RUNS) {
        add_rows::<V, E, RUNS>(block, step);
    }
    for step in whole..block.k {
        add_rows::<V, E, 1>(block, step);
    }
}

pub(super) unsafe fn multiply(level: Level, block: Block, along_k: bool) {
    match (block.b.dtype, along_k) {
        (DType::Q8_0, _) => with_vector!(level, dots::<V, Q8>(block)),
        (DType::Q4_0, _) => with_vector!(level, dots::<V, Q4>(block)),
        (DType::F16, true) => with_vector!(level, dots::<V, F16>(block)),
        (DType::BF16, true) => with_vector!(level, dots::<V, BF16>(block)),
        (_, true) => with_vector!(level, dots::<V, Word>(block)),
        (DType::F16, false) => with_vector!(level, weighted_rows::<V, F16>(block)),
        (DType::BF16, false) => with_vector!(level, weighted_rows::<V, BF16>(block)),
        (_, false) => with_vector!(level, weighted_rows::<V, Word>(block)),
    }
}

pub(super) unsafe fn run(job: &Job<'_>, gemm: &Gemm) {
    let [k_is_contiguous, n_is_contiguous] = gemm.b_is_contiguous(job.command);
    let along_k = k_is_contiguous && (gemm.k > 1 || !n_is_contiguous);
    let cost = volume([gemm.batch.len(), gemm.n, gemm.k]) / 2;
    // Dot products divide finely at no cost; sums of rows want long runs.
    let shares = if cost < 1 << 15 { 1 } else { job.worker_count() * if along_k { 2 } else { 1 } };
    let most_k = BUFFER / gemm.m.next_power_of_two();
    // Partial sums have half a buffer.
    let most_cols = if gemm.k > most_k { most_k / 2 } else { most_k };
    let share_cols = gemm.n.div_ceil(shares.div_ceil(gemm.batch.len()));
    let (n, k) =
        (Tiling::new(gemm.n, share_cols.min(most_cols), LINE_WORDS), Tiling::new(gemm.k, most_k, BLOCK_LEN));
    let counts = [n.count(), gemm.batch.len()];
    job.split(volume(counts), cost, &|tasks, _| {
        let mut results = MaybeUninit::<[f32; BUFFER]>::uninit();
        let results = results.as_mut_ptr().cast::<f32>();
        job.with_evaluator(|evaluator| {
            for [n_tile, number] in tasks.map(|task| unravel(task, counts)) {
                let (Span { start: col, len: cols }, (a, b, c)) =
                    (n.tile(n_tile), gemm.matrices(job, number));
                let whole = Block {
                    a: core::ptr::null(),
                    b: b.at(0, col),
                    out: results,
                    rows: gemm.m,
                    cols,
                    k: gemm.k,
                };
                sum_blocks(job.level, evaluator, a, whole, k, along_k);
                evaluator.finish(&c.part(0, col, gemm.m, cols), View2d::of_lanes(results, cols));
            }
        });
    });
}

/// Sets the results of `whole` from `a`, a block of K at a time.
#[inline]
unsafe fn sum_blocks(
    level: Level,
    evaluator: &mut Evaluator<'_>,
    a: View2d,
    whole: Block,
    blocks: Tiling,
    along_k: bool,
) {
    const { assert!(!FAST_PATHS || BUFFER + BUFFER / 2 <= EVALUATOR_LANES) };
    let widened = evaluator.borrow_slots().cast::<u32>();
    let (results, partial, len) = (whole.out, widened.add(BUFFER).cast::<f32>(), whole.rows * whole.cols);
    for (number, k) in blocks.iter().enumerate() {
        let a = a.at(0, k.start);
        let lanes = a.as_lanes(whole.rows, k.len).unwrap_or_else(|| {
            a.load(level, whole.rows, k.len, widened, k.len);
            widened
        });
        // Each later block starts from the rounding error of those before it.
        let out = if number == 0 { results } else { partial };
        if number < 2 {
            out.write_bytes(0, len);
        }
        multiply(
            level,
            Block { a: lanes.cast(), b: whole.b.at(k.start, 0), out, k: k.len, ..whole },
            along_k,
        );
        if number > 0 {
            (0..len)
                .for_each(|i| (*results.add(i), *partial.add(i)) = carry(*results.add(i), *partial.add(i)));
        }
    }
}
