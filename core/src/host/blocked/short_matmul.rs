//! A few short rows of A by a long B, such as a colour matrix by pixels. Each row of B is widened to a plane.
//!
//! Takes: any types and strides; up to [`MAX_ROWS`] rows, and a K below a block's length.
//! Scratch: none. It has [`BUFFER`] words on the stack, and borrows the evaluator's.

use super::arithmetic::Arithmetic;
use super::matmul::Gemm;
use super::planes::Planes;
use super::tiling::{Tiling, unravel, volume};
use crate::BLOCK_LEN;
use crate::capacities::{EVALUATOR_LANES, FAST_PATHS};
use crate::host::job::Job;
use crate::host::view::View2d;
use core::mem::MaybeUninit;

const MAX_ROWS: usize = 8;
/// The fewest columns of B.
const LEAST_COLS: usize = 256;
/// Words for the planes, which lie in the evaluator's slots, and for the results, which are on the stack.
const BUFFER: usize = 4096;
const RESULTS: usize = 2048;

pub(super) fn takes(gemm: &Gemm) -> bool {
    gemm.m <= MAX_ROWS && (1..BLOCK_LEN).contains(&gemm.k) && gemm.n >= LEAST_COLS
}

pub(super) unsafe fn run(job: &Job<'_>, gemm: &Gemm) {
    const { assert!(!FAST_PATHS || BUFFER + MAX_ROWS * BLOCK_LEN <= EVALUATOR_LANES) };
    let (&Gemm { m, k, .. }, level, step) = (gemm, job.level, Planes::step(job.level));
    let arithmetic = Arithmetic::of([gemm.a, gemm.b].map(|operand| job.layout(operand).dtype), k);
    let [a_zero, b_zero] =
        [gemm.a, gemm.b].map(|operand| job.command.zero_points()[usize::from(operand == 2)]);
    let n = Tiling::new(gemm.n, (BUFFER / k).min(RESULTS / m) / step * step, step);
    debug_assert!(k * n.size <= BUFFER && m * n.size <= RESULTS);
    let offsets: [u32; BLOCK_LEN] = core::array::from_fn(|row| (row * n.size) as u32);
    let counts = [n.count(), gemm.batch.len()];
    job.split(volume(counts), volume([gemm.batch.len(), gemm.n, m + k]), &|tasks, _| {
        let mut results = MaybeUninit::<[f32; RESULTS]>::uninit();
        let results = results.as_mut_ptr().cast::<f32>();
        job.with_evaluator(|evaluator| {
            for [n_tile, number] in tasks.map(|task| unravel(task, counts)) {
                let (cols, (a, b, c)) = (n.tile(n_tile), gemm.matrices(job, number));
                let values = evaluator.borrow_slots().cast::<f32>();
                let weights = values.add(BUFFER);
                weights.write_bytes(0, MAX_ROWS * BLOCK_LEN);
                a.transposed().load(level, k, m, weights.cast(), m);
                arithmetic.prepare(level, weights, k * m, a_zero);
                values.write_bytes(0, if cols.len < n.size { k * n.size } else { 0 });
                b.at(0, cols.start).load(level, k, cols.len, values.cast(), n.size);
                arithmetic.prepare(level, values, k * n.size, b_zero);
                let planes = Planes {
                    values,
                    offsets: &offsets[..k.min(BLOCK_LEN)],
                    weights,
                    weight_pitch: m,
                    rows: m,
                    len: n.size,
                    out: results,
                    out_pitch: n.size,
                    accumulate: false,
                };
                planes.sum(level, arithmetic);
                arithmetic.restore(level, results, m * n.size);
                evaluator.finish(&c.part(0, cols.start, m, cols.len), View2d::of_lanes(results, n.size));
            }
        });
    });
}
