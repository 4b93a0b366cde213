//! Products of a few rows with a matrix, which is read once, in its own type and order.

use super::long_sums::carry;
use super::matmul::Product;
use super::{Cut, cost, digits};
use crate::host::element::{BF16, Element, F16, Q4, Q8, Word};
use crate::host::job::Job;
use crate::host::plane::Plane;
use crate::host::simd::{Level, Vector, prefetch, with_vector};
use crate::{BLOCK_LEN, DType};
use core::mem::MaybeUninit;

/// With more rows, packing the matrix pays.
pub(super) const MAX_ROWS: usize = 4;
/// Floats for the widened rows, and as many for the results.
const BUFFER: usize = 4096;
/// How many of the matrix's runs are read side by side.
const RUNS: usize = 4;

/// `out[row][col] += x[row] . matrix[.., col]`, where `x` and `out` are packed.
#[derive(Clone, Copy)]
struct Work {
    x: *const f32,
    matrix: Plane,
    out: *mut f32,
    rows: usize,
    cols: usize,
    depth: usize,
}

/// The matrix runs along the depth: each result is a dot product.
#[inline(always)]
unsafe fn dots<V: Vector, E: Element>(work: Work) {
    let Work { matrix, rows, cols, depth, .. } = work;
    let bytes =
        |elements: isize| Plane { base: core::ptr::null(), start: elements, ..matrix }.address() as isize;
    let (first, pitch) = (matrix.address().cast_const(), bytes(matrix.strides[1]));
    // Each run goes on through its own share of the matrix, since memory delivers long runs fastest.
    // The processor then fetches ahead by itself, and prefetching would only disturb that.
    let share = cols.div_ceil(RUNS);
    for col in 0..share {
        let mut runs = [first; RUNS];
        for j in 0..RUNS {
            runs[j] = first.offset((col + j * share).min(cols - 1) as isize * pitch);
        }
        for row in 0..rows {
            let (x, mut sums) = (work.x.add(row * depth), [V::zero(); RUNS]);
            let (whole, mut blocks) = (depth - depth % BLOCK_LEN, runs);
            for block in 0..depth / BLOCK_LEN {
                E::dot_blocks(blocks, x.add(block * BLOCK_LEN), &mut sums);
                for j in 0..RUNS {
                    blocks[j] = blocks[j].add(E::BLOCK_BYTES);
                }
            }
            let mut totals = [0.0; RUNS];
            for j in 0..RUNS {
                totals[j] = sums[j].total();
            }
            for k in whole..depth {
                for j in 0..RUNS {
                    totals[j] += *x.add(k) * f32::from_bits(E::get(runs[j], k as isize));
                }
            }
            for j in 0..RUNS {
                if col + j * share < cols {
                    *work.out.add(row * cols + col + j * share) += totals[j];
                }
            }
        }
    }
}

/// Adds `N` of the matrix's rows, from row `k`, to the results.
#[inline(always)]
unsafe fn add_rows<V: Vector, E: Element, const N: usize>(work: Work, k: usize) {
    let Work { matrix, cols, .. } = work;
    let ahead = matrix.strides[0].wrapping_mul((N * E::BLOCK_BYTES / BLOCK_LEN) as isize);
    for row in 0..work.rows {
        let (x, out) = (work.x.add(row * work.depth + k), work.out.add(row * cols));
        let (mut factors, mut runs) = ([V::zero(); N], [matrix.base; N]);
        for i in 0..N {
            (factors[i], runs[i]) = (V::splat(*x.add(i)), matrix.at(k + i, 0).address());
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
                *out.add(col) += *x.add(i) * f32::from_bits(E::get(runs[i], col as isize));
            }
        }
    }
}

/// The matrix runs along the columns: the results are a weighted sum of its rows.
#[inline(always)]
unsafe fn weighted_rows<V: Vector, E: Element>(work: Work) {
    let whole = work.depth - work.depth % RUNS;
    for k in (0..whole).step_by(RUNS) {
        add_rows::<V, E, RUNS>(work, k);
    }
    for k in whole..work.depth {
        add_rows::<V, E, 1>(work, k);
    }
}

unsafe fn multiply(level: Level, work: Work, along_depth: bool) {
    match (work.matrix.dtype, along_depth) {
        (DType::Q8_0, _) => with_vector!(level, dots::<V, Q8>(work)),
        (DType::Q4_0, _) => with_vector!(level, dots::<V, Q4>(work)),
        (DType::F16, true) => with_vector!(level, dots::<V, F16>(work)),
        (DType::BF16, true) => with_vector!(level, dots::<V, BF16>(work)),
        (_, true) => with_vector!(level, dots::<V, Word>(work)),
        (DType::F16, false) => with_vector!(level, weighted_rows::<V, F16>(work)),
        (DType::BF16, false) => with_vector!(level, weighted_rows::<V, BF16>(work)),
        (_, false) => with_vector!(level, weighted_rows::<V, Word>(work)),
    }
}

pub(super) unsafe fn run(job: &Job<'_>, product: &Product) {
    let Product { rows, cols, depth, .. } = *product;
    let [down, across] = product.runs(job.command, 1);
    let (along_depth, most) = (down && (depth > 1 || !across), BUFFER / rows.next_power_of_two());
    let work = cost([product.batch.len(), cols, depth]) / 2;
    // Dot products divide finely at no cost; sums of rows want long runs.
    let shares = if work < 1 << 15 { 1 } else { job.worker_count() * if along_depth { 2 } else { 1 } };
    // Partial sums have half a buffer.
    let most_cols = if depth > most { most / 2 } else { most };
    let col_cut = Cut::new(cols, cols.div_ceil(shares.div_ceil(product.batch.len())).min(most_cols), 16);
    let (depth_cut, counts) = (Cut::new(depth, most, BLOCK_LEN), [col_cut.parts(), product.batch.len()]);
    job.split(cost(counts), work, &|tasks, _| {
        let mut results = MaybeUninit::<[f32; BUFFER]>::uninit();
        let results = results.as_mut_ptr().cast::<f32>();
        job.with_evaluator(|evaluator| {
            for [part, number] in tasks.map(|task| digits(task, counts)) {
                const { assert!(BUFFER + BUFFER / 2 <= crate::host::evaluator::WORDS) };
                let widened = evaluator.lend().cast::<f32>();
                let partial = widened.add(BUFFER);
                let ((col, cols), (a, b, whole)) = (col_cut.part(part), product.matrices(job, number));
                for (k, depth) in depth_cut.iter() {
                    let x = a.at(0, k).as_lanes(rows, depth).unwrap_or_else(|| {
                        a.at(0, k).load(job.level, rows, depth, widened.cast(), depth);
                        widened.cast()
                    });
                    // Each part of a long sum starts from the rounding error of those before it.
                    let out = if k == 0 { results } else { partial };
                    if k <= depth_cut.step {
                        out.write_bytes(0, rows * cols);
                    }
                    multiply(
                        job.level,
                        Work { x: x.cast(), matrix: b.at(k, col), out, rows, cols, depth },
                        along_depth,
                    );
                    if k > 0 {
                        for i in 0..rows * cols {
                            (*results.add(i), *partial.add(i)) = carry(*results.add(i), *partial.add(i));
                        }
                    }
                }
                evaluator.finish(&whole.part(0, col, rows, cols), Plane::of_lanes(results, cols));
            }
        });
    });
}
