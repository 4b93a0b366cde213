//! From a tile's results, which are lines of floats, to the destination.

use crate::DType;
use crate::capacities::{FAST_PATHS, RESULT_TILE_LANES};
use crate::elementwise::ROUND;
use crate::expr::{Node, Step};
use crate::host::evaluator::Evaluator;
use crate::host::grid::Tile;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::host::{cast, rearrange};
use core::mem::MaybeUninit;

/// Runs the epilogue on results whose rows are runs, and stores its values.
#[inline(always)]
pub(super) unsafe fn finish(job: &Job<'_>, evaluator: &mut Evaluator<'_>, tile: &Tile, results: View2d) {
    let epilogue: &[Node] = &job.command.epilogue;
    if FAST_PATHS && only_rounds(epilogue) {
        narrow_and_store(job, tile, results);
    } else if FAST_PATHS && epilogue.len() > 1 && lies_across(job, tile) {
        finish_transposed(job, evaluator, &tile.transposed(), results.transposed());
    } else {
        evaluator.finish(tile, results);
    }
}

/// Whether an element of the image would be stored as it is.
#[inline]
pub(super) fn keeps_elements(job: &Job<'_>) -> bool {
    let (epilogue, dtype): (&[Node], _) = (&job.command.epilogue, job.layout(1).dtype);
    job.layout(0).dtype == dtype && (epilogue.len() == 1 || only_rounds(epilogue) && !dtype.is_float())
}

/// Whether an epilogue is that of an image of narrow integers, with nothing fused into it.
#[inline]
fn only_rounds(epilogue: &[Node]) -> bool {
    let [Node { step: Step::Result, dtype: DType::F32 }, whole, Node { step: Step::Cast(1), dtype }] =
        epilogue
    else {
        return false;
    };
    matches!(whole.step, Step::Apply(op, _) if *op == ROUND) && cast::is_narrow_integer(*dtype)
}

/// Narrows the results first, so that fewer bytes are rearranged.
#[inline(never)]
unsafe fn narrow_and_store(job: &Job<'_>, tile: &Tile, results: View2d) {
    let (to, mut room) = (job.view(0, tile), MaybeUninit::<[u16; RESULT_TILE_LANES]>::uninit());
    let narrow = View2d::packed(to.dtype, room.as_mut_ptr(), tile.cols);
    let (runs, len) =
        if results.is_packed(tile.rows, tile.cols) { (1, tile.len()) } else { (tile.rows, tile.cols) };
    for run in 0..runs {
        let floats = results.at(run, 0).address().cast();
        cast::store_rounded(job.level, to.dtype, floats, narrow.at(run, 0).address(), len);
    }
    rearrange::copy(job.level, narrow, to, tile.rows, tile.cols);
}

/// Whether the destination's memory runs along a tile's rows, rather than its columns.
#[inline]
fn lies_across(job: &Job<'_>, tile: &Tile) -> bool {
    let [down, across] = job.view(0, tile).strides.map(isize::unsigned_abs);
    tile.rows > 1 && tile.cols > 1 && down < across
}

/// Packs results in the destination's order first, since only then can their epilogue run as a chain.
#[inline(never)]
unsafe fn finish_transposed(job: &Job<'_>, evaluator: &mut Evaluator<'_>, tile: &Tile, results: View2d) {
    let mut packed = MaybeUninit::<[u32; RESULT_TILE_LANES]>::uninit();
    results.load(job.level, tile.rows, tile.cols, packed.as_mut_ptr().cast(), tile.cols);
    evaluator.finish(tile, View2d::of_lanes(packed.as_ptr(), tile.cols));
}
