//! Maps and extremes of 8-bit or 16-bit integers and bools, in lanes of that width: a vector holds four or two
//! times as many, and packed operands are used where they lie. Results equal the evaluator's.

use super::evaluator::{Evaluator, capacity};
use super::fold::Rows;
use super::grid::{Grid, Tile};
use super::job::Job;
use super::rearrange;
use super::view::View2d;
use crate::DType;
use crate::elementwise::Loop;
use crate::expr::{MAX_NODES, Node, Step};
use crate::simd::{Level, with_vector};
use core::mem::MaybeUninit;

/// The room for a tile of bools.
const TILE_ELEMENTS: usize = 8192;

/// The unsigned type of the narrow lanes that hold every node of a map, if there is one.
pub(super) fn lane_type(job: &Job<'_>) -> Option<DType> {
    let nodes: &[Node] = &job.command.epilogue;
    let size = nodes.iter().map(|node| node.dtype.size_bytes()).max()?;
    let fits = |node: &Node| {
        let runs = match node.step {
            Step::Load(operand) => job.layout(operand.into()).dtype == node.dtype,
            Step::Constant(_) => true,
            Step::Apply(..) => narrow_loop(nodes, node, size).is_some(),
            _ => false,
        };
        runs && !node.dtype.is_float() && (node.dtype == DType::Bool || node.dtype.size_bytes() == size)
    };
    let stored = nodes.last()?.dtype == job.layout(0).dtype;
    (size <= 2 && stored && job.level.has_vectors() && nodes.iter().all(fits)).then_some(if size == 1 {
        DType::U8
    } else {
        DType::U16
    })
}

fn narrow_loop(nodes: &[Node], node: &Node, size_bytes: usize) -> Option<Loop> {
    let Step::Apply(op, [.., last]) = node.step else { return None };
    op.form(nodes.get(usize::from(last))?.dtype.lane()?)?.narrow(size_bytes)
}

/// The most elements of a tile.
pub(super) fn tile_elements(job: &Job<'_>, lane: DType) -> usize {
    TILE_ELEMENTS.min(capacity(job.command) * 4 / lane.size_bytes().max(1))
}

#[inline(never)]
pub(super) unsafe fn run(job: &Job<'_>, grid: &Grid, lane: DType) {
    job.for_tiles(grid, 1, &|evaluator, tile| {
        let [down, across] = job.view(0, tile).strides.map(isize::unsigned_abs);
        evaluate(
            job,
            evaluator,
            &if tile.rows > 1 && down < across { tile.transposed() } else { *tile },
            lane,
        );
    });
}

unsafe fn evaluate(job: &Job<'_>, evaluator: &mut Evaluator<'_>, tile: &Tile, lane: DType) {
    let (nodes, level, size): (&[Node], _, _) = (&job.command.epilogue, job.level, lane.size_bytes());
    let (&Tile { rows, cols, .. }, to) = (tile, job.view(0, tile));
    let mut bools = MaybeUninit::<[u8; TILE_ELEMENTS]>::uninit();
    let bools = View2d::packed(DType::Bool, bools.as_mut_ptr(), cols);
    let mut values = MaybeUninit::<[*const u32; MAX_NODES]>::uninit();
    let values = values.as_mut_ptr().cast::<*const u32>();
    let mut value = to;
    for (i, node) in nodes.iter().enumerate() {
        let is_direct = i + 1 == nodes.len() && to.dtype.size_bytes() == size && to.is_packed(rows, cols);
        value = View2d::packed(lane, if is_direct { to.address() } else { evaluator.slot(i).cast() }, cols);
        let from = match node.step {
            Step::Load(operand) => job.view(operand.into(), tile),
            Step::Constant(ref bits) => {
                let start = if cfg!(target_endian = "big") { 4 / size as isize - 1 } else { 0 };
                View2d { dtype: lane, start, ..View2d::repeating(bits) }
            }
            Step::Apply(_, [a, b, c]) => {
                if let Some(run) = narrow_loop(nodes, node, size) {
                    run(
                        level,
                        value.address().cast(),
                        &[*values.add(a.into()), *values.add(b.into()), *values.add(c.into())],
                        tile.len(),
                    );
                }
                value
            }
            _ => value,
        };
        let is_packed = from.is_packed(rows, cols);
        if is_packed && from.dtype != DType::Bool {
            value = from;
        } else if is_direct || !evaluator.holds(i, &from, tile) {
            if from.dtype != DType::Bool {
                rearrange::copy(level, from, value, rows, cols);
            } else {
                if !is_packed {
                    rearrange::copy(level, from, bools, rows, cols);
                }
                convert_bools(level, if is_packed { from } else { bools }, value, tile.len());
            }
        }
        *values.add(i) = value.address().cast();
    }
    if to.dtype.size_bytes() != size {
        let bytes = if to.is_packed(rows, cols) { to } else { bools };
        convert_bools(level, value, bytes, tile.len());
        value = bytes;
    }
    if value.address() != to.address() {
        rearrange::copy(level, value, to, rows, cols);
    }
}

/// Copies bools as 0 or 1, unless their rows are not long runs.
pub(super) unsafe fn copy_bools(level: Level, from: View2d, to: View2d, rows: usize, cols: usize) -> bool {
    let is_one_run = from.is_packed(rows, cols) && to.is_packed(rows, cols);
    let (rows, cols) = if is_one_run { (1, rows * cols) } else { (rows, cols) };
    let has_runs =
        level.has_vectors() && (is_one_run || (from.strides[1], to.strides[1]) == (1, 1) && cols >= 32);
    for row in 0..if has_runs { rows } else { 0 } {
        convert_bools(level, from.at(row, 0), to.at(row, 0), cols);
    }
    has_runs
}

/// Writes 1 for each element of a run that is not 0. One side has bytes, and the level has vectors.
unsafe fn convert_bools(level: Level, from: View2d, to: View2d, len: usize) {
    #[inline(always)]
    #[allow(dead_code, reason = "a target may have no vectors")]
    unsafe fn each<A: Copy + Default + Eq, B: From<bool>>(from: View2d, to: View2d, len: usize) {
        let (from, to) = (from.address().cast::<A>(), to.address().cast::<B>());
        for i in 0..len {
            *to.add(i) = B::from(*from.add(i) != A::default());
        }
    }
    with_vector!(
        level,
        match [from.dtype.size_bytes(), to.dtype.size_bytes()] {
            [1, 1] => each::<u8, u8>(from, to, len),
            [1, _] => each::<u8, u16>(from, to, len),
            _ => each::<u16, u8>(from, to, len),
        },
        _ = (from, to, len)
    );
}

/// The most columns of a [`fold`] across. Two buffers of half as many take two thirds of the slots.
pub(super) const LONGEST_RUN: usize = crate::capacities::EVALUATOR_LANES / 3 * 4;

/// Shortens rows that are runs with `op`, a minimum or a maximum, and widens what is left: `down` to
/// one row, or else the only row to a few columns. The lanes last until the next evaluation.
#[inline(never)]
pub(super) unsafe fn fold(
    level: Level,
    op: Loop,
    from: View2d,
    [mut rows, mut cols]: [usize; 2],
    down: bool,
    evaluator: &mut Evaluator<'_>,
) -> Rows {
    let lanes = evaluator.borrow_slots().cast::<u32>();
    let buffer = |third: usize| View2d::packed(from.dtype, lanes.add(third * LONGEST_RUN / 4), 0);
    let (mut next, mut spare) = (buffer(1), buffer(2));
    let mut folded = from;
    let mut step = |a: View2d, b: View2d, len| {
        let (a, b) = (a.address().cast_const().cast(), b.address().cast_const().cast());
        op(level, next.address().cast(), &[a, b, b], len);
        core::mem::swap(&mut next, &mut spare);
        spare
    };
    while rows > 1 && folded.is_packed(rows, cols) && rows.div_ceil(2) * cols <= LONGEST_RUN / 2 {
        let half = rows.div_ceil(2);
        folded = step(folded, folded.at(rows - half, 0), half * cols);
        (folded.strides[0], rows) = (cols as isize, half);
    }
    for row in 1..rows {
        folded = step(folded, from.at(row, 0), cols);
    }
    while !down && cols > 128 {
        // The halves overlap, and are whole vectors.
        let half = cols.div_ceil(2).next_multiple_of(128);
        (folded, cols) = (step(folded, folded.at(0, cols - half), half), half);
    }
    folded.load(level, 1, cols, lanes, cols);
    Rows { values: lanes, pitch: cols as isize, rows: 1, cols }
}

/// Likewise for a sum of bytes, which gives one row of sums, or else one sum.
pub(super) unsafe fn sum(
    level: Level,
    from: View2d,
    sizes: [usize; 2],
    down: bool,
    evaluator: &mut Evaluator<'_>,
) -> Rows {
    #[inline(always)]
    unsafe fn add_up<T: Copy + Into<i32>>(
        from: View2d,
        [rows, cols]: [usize; 2],
        down: bool,
        sums: &mut [i32],
    ) {
        for row in 0..rows {
            let bytes = core::slice::from_raw_parts(from.at(row, 0).address().cast::<T>(), cols);
            if down {
                for (sum, &byte) in sums.iter_mut().zip(bytes) {
                    *sum += byte.into();
                }
            } else {
                for &byte in bytes {
                    sums[0] += byte.into();
                }
            }
        }
    }
    let (values, cols) = (evaluator.borrow_slots().cast::<i32>(), if down { sizes[1] } else { 1 });
    values.write_bytes(0, cols);
    let sums = core::slice::from_raw_parts_mut(values, cols);
    match from.dtype {
        DType::I8 => with_vector!(@enter level, add_up::<i8>(from, sizes, down, sums)),
        _ => with_vector!(@enter level, add_up::<u8>(from, sizes, down, sums)),
    }
    Rows { values: values.cast(), pitch: cols as isize, rows: 1, cols }
}
