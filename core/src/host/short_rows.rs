//! `Row` for many short rows. A tile is transposed, so that each lane of a vector works on its own row.

use super::evaluator::{Evaluator, capacity, value_lane};
use super::grid::{Grid, Tile};
use super::job::Job;
use super::view::View2d;
use crate::Lane;
use crate::command::{OpKind, RowOp};
use crate::expr::{Node, Step};
use crate::simd::{MAX_LANES, Vector, math, with_vector};
use core::mem::MaybeUninit;

/// The longest row. So few terms need no carried error.
const LONGEST: usize = 96;
/// The room for a tile.
const TILE_LANES: usize = 32 * LONGEST;

/// Runs the command over a grid whose innermost axis is the rows', unless they are long or few.
#[inline(never)]
pub(super) unsafe fn run(job: &Job<'_>, mut grid: Grid) -> bool {
    let (OpKind::Row(op), len) = (&job.command.kind, grid.sizes[0]) else { return false };
    if !(1..=LONGEST).contains(&len) || grid.len() < 8 * len || !job.level.has_vectors() {
        return false;
    }
    let most = (TILE_LANES / len).min(capacity(job.command)).min(512) / MAX_LANES * MAX_LANES;
    grid.lengthen_rows();
    grid.limit_tiles(len, most * len);
    let is_float = value_lane(&job.command.prologue) == Lane::Float;
    job.for_tiles(&grid, 4, &|evaluator, tile| {
        let mut buffer = MaybeUninit::<[u32; TILE_LANES]>::uninit();
        let (tile, values) = (tile.transposed(), buffer.as_mut_ptr().cast::<u32>());
        let pitch = tile.cols.next_multiple_of(job.level.lanes());
        load(job, evaluator, &tile, values, pitch);
        with_vector!(
            job.level,
            if is_float {
                for col in 0..pitch / V::LANES {
                    compute::<V>(op, values.add(col * V::LANES).cast(), pitch, len);
                }
            } else {
                // Only a running sum takes integers.
                for at in pitch..len * pitch {
                    *values.add(at) = (*values.add(at)).wrapping_add(*values.add(at - pitch));
                }
            }
        );
        evaluator.finish(&tile, View2d::of_lanes(values, pitch));
    });
    true
}

/// Writes the prologue's values, with zeros up to the pitch.
unsafe fn load(job: &Job<'_>, evaluator: &mut Evaluator<'_>, tile: &Tile, out: *mut u32, pitch: usize) {
    if pitch > tile.cols {
        out.write_bytes(0, tile.rows * pitch);
    }
    if let [Node { step: Step::Load(operand), .. }] = *job.command.prologue {
        return job.view(operand.into(), tile).load(job.level, tile.rows, tile.cols, out, pitch);
    }
    // Values are computed in the rows' own order, in which operands are most often packed.
    let step = (capacity(job.command) / tile.cols.max(1)).max(1);
    for row in (0..tile.rows).step_by(step) {
        let part = tile.part(row, 0, step.min(tile.rows - row), tile.cols);
        let values = View2d::of_lanes(evaluator.prologue(&part.transposed()), part.rows).transposed();
        values.load(job.level, part.rows, part.cols, out.add(row * pitch), pitch);
    }
}

/// Replaces `len` vectors, which lie `pitch` floats apart, with their results.
#[inline(always)]
unsafe fn compute<V: Vector>(op: &RowOp, values: *mut f32, pitch: usize, len: usize) {
    /// Runs the body for each vector; with `=`, what it comes to replaces the vector.
    macro_rules! each {
        ($x:ident = $body:expr) => {
            for i in 0..len {
                let $x = V::load(values.add(i * pitch));
                V::store($body, values.add(i * pitch));
            }
        };
        ($x:ident: $body:expr) => {
            for i in 0..len {
                let $x = V::load(values.add(i * pitch));
                $body;
            }
        };
    }
    let (one, count) = (V::splat(1.0), V::splat(len as f32));
    let (mut sum, mut squares, mut max) = (V::zero(), V::zero(), V::splat(f32::NEG_INFINITY));
    match *op {
        // A NaN reaches the sum by itself.
        RowOp::Softmax => {
            each!(x: max = x.max(max));
            each!(
                x = {
                    let term = math::exp_normal(x - max);
                    sum = sum + term;
                    term
                }
            );
            let scale = one / sum;
            each!(x = x * scale);
        }
        RowOp::LogSoftmax => {
            each!(x: max = x.max(max));
            each!(x: sum = sum + math::exp_normal(x - max));
            let shift = math::log(sum);
            each!(x = x - max - shift);
        }
        RowOp::LayerNorm(epsilon) => {
            each!(x: sum = sum + x);
            // The drift holds the digits of the mean that a float lacks.
            let (centre, mut drift) = (sum / count, V::zero());
            each!(x: drift = drift + (x - centre));
            drift = drift / count;
            each!(
                x = {
                    let deviation = x - centre - drift;
                    squares = deviation.fma(deviation, squares);
                    deviation
                }
            );
            let scale = one / (squares / count + V::splat(epsilon)).sqrt();
            each!(x = x * scale);
        }
        RowOp::RmsNorm(epsilon) => {
            each!(x: squares = x.fma(x, squares));
            let scale = one / (squares / count + V::splat(epsilon)).sqrt();
            each!(x = x * scale);
        }
        RowOp::SoftmaxOfLevels(_) => {}
        RowOp::CumSum => each!(
            x = {
                sum = sum + x;
                sum
            }
        ),
    }
}
