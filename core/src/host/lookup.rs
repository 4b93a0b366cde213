//! `Gather` and `Scatter` in batches: indices become offsets, and then elements move in their own type.
//!
//! An *item* is what one index names: a row of a tile if its columns share their index, or else an element.

use super::element::{Element, with_element, write};
use super::evaluator::capacity;
use super::fold::State;
use super::grid::{Grid, PerAxis, Tile, size, stride};
use super::indexed::{absorb, view_without};
use super::job::Job;
use super::view::View2d;
use super::{narrow, rearrange};
use crate::command::Combine;
use crate::expr::{Node, Step};
use crate::simd::with_vector;
use crate::{DType, Lane};
use core::mem::MaybeUninit;

const TILE_BYTES: usize = 8192;
/// The most items whose offsets are worked out at once.
const BATCH: usize = 256;
/// The offset of an item whose index is out of range.
const NOWHERE: isize = isize::MIN;

/// Takes the number of a run's first item, their count, and their offsets unless they are out of range.
type Visitor<'a> = dyn FnMut(usize, usize, Option<&[isize]>) + 'a;

/// The indexed operand and the indices, in a tile.
struct Lookup {
    tile: Tile,
    indexed: View2d,
    indices: View2d,
    /// The size and the stride of the indexed axis.
    len: usize,
    step: isize,
}

impl Lookup {
    fn new(job: &Job<'_>, [indexed, indices]: [usize; 2], axis: usize, tile: &Tile) -> Self {
        // Long columns that share their index are better items than the elements of short rows.
        let [down, across] = job.view(indices, tile).strides;
        let tile =
            if down == 0 && across != 0 && tile.cols < 16.min(tile.rows) { tile.transposed() } else { *tile };
        let layout = job.layout(indexed);
        Self {
            tile,
            indexed: view_without(job, indexed, &tile, axis),
            indices: job.view(indices, &tile),
            len: size(layout.shape(), axis),
            step: stride(layout, axis),
        }
    }

    /// The elements of an item.
    fn item_len(&self) -> usize {
        if self.indices.strides[1] == 0 { self.tile.cols } else { 1 }
    }

    /// Visits runs of items, in their order.
    unsafe fn visit(&self, job: &Job<'_>, visitor: &mut Visitor<'_>) {
        let (mut indexed, mut indices) = (View2d { start: 0, ..self.indexed }, self.indices);
        let (mut rows, mut cols) = (self.tile.rows, self.tile.cols);
        if indices.strides[1] == 0 {
            (indexed, indices, rows, cols) = (indexed.transposed(), indices.transposed(), 1, rows);
        }
        let mut lanes = MaybeUninit::<[u32; BATCH]>::uninit();
        let mut offsets = MaybeUninit::<[isize; BATCH]>::uninit();
        let (lanes, offsets) = (lanes.as_mut_ptr().cast::<u32>(), offsets.as_mut_ptr().cast::<isize>());
        let row_step = (BATCH / cols.max(1)).max(1);
        for row in (0..rows).step_by(row_step) {
            for col in (0..cols).step_by(BATCH) {
                let (first, sizes) = (row * cols + col, [row_step.min(rows - row), BATCH.min(cols - col)]);
                indices.at(row, col).load(job.level, sizes[0], sizes[1], lanes, sizes[1]);
                let from = indexed.at(row, col);
                let all_inside = with_vector!(job.level, self.offsets::<V>(from, lanes, offsets, sizes));
                let offsets = core::slice::from_raw_parts(offsets, sizes[0] * sizes[1]);
                if all_inside {
                    visitor(first, offsets.len(), Some(offsets));
                    continue;
                }
                let mut at = first;
                for run in offsets.chunk_by(|a, b| (*a == NOWHERE) == (*b == NOWHERE)) {
                    visitor(at, run.len(), Some(run).filter(|run| run.first() != Some(&NOWHERE)));
                    at += run.len();
                }
            }
        }
    }

    /// Turns packed indices into offsets, and says whether all are in range.
    #[inline(always)]
    #[allow(clippy::extra_unused_type_parameters, reason = "each level has its own copy")]
    unsafe fn offsets<V>(
        &self,
        from: View2d,
        indices: *const u32,
        out: *mut isize,
        [rows, cols]: [usize; 2],
    ) -> bool {
        let (len, step, mut outside) = (self.len, self.step, 0usize);
        let sign = if self.indices.dtype.lane() == Some(Lane::Signed) { 1 << 31 } else { 0 };
        for row in 0..rows {
            let mut offset = from.offset(row, 0);
            for i in row * cols..(row + 1) * cols {
                let bits = *indices.add(i);
                let at = if bits & sign != 0 {
                    len.wrapping_add_signed(bits as i32 as isize)
                } else {
                    bits as usize
                };
                *out.add(i) =
                    if at < len { offset.wrapping_add(step.wrapping_mul(at as isize)) } else { NOWHERE };
                (outside, offset) = (outside | usize::from(at >= len), offset.wrapping_add(from.strides[1]));
            }
        }
        outside == 0
    }
}

/// Tiles of up to `elements` that follow the destination's memory.
fn grid(job: &Job<'_>, shape: &[usize], axis: usize, elements: usize) -> Grid {
    let mut grid = Grid::new(shape, 0..shape.len());
    grid.sort_by(job.layout(0));
    grid.merge_among(&job.command.operands, |other| other != axis);
    grid.lengthen_rows();
    grid.limit_tiles(elements, elements);
    grid
}

/// A gather from any type but a block type.
#[inline(never)]
pub(super) unsafe fn gather(job: &Job<'_>, axis: usize) {
    let (dtype, level) = (job.layout(1).dtype, job.level);
    let (table, has_byte_indices) = (job.layout(1), job.layout(2).dtype.size_bytes() == 1);
    let has_every_byte = table.size_and_stride(axis) == (256, 1) && job.command.kind.looks_up(table);
    let translates = has_every_byte && has_byte_indices && matches!(dtype, DType::I8 | DType::U8);
    let grid = grid(job, job.layout(0).shape(), axis, TILE_BYTES / dtype.size_bytes().max(1));
    job.for_tiles(&grid, 1, &|evaluator, tile| {
        let mut buffer = MaybeUninit::<[u32; TILE_BYTES / 4]>::uninit();
        let lookup = Lookup::new(job, [1, 2], axis, tile);
        let (tile, len, to) = (&lookup.tile, lookup.item_len(), job.view(0, &lookup.tile));
        let is_bare = matches!(*job.command.epilogue, [Node { step: Step::Result, .. }]) && to.dtype == dtype;
        let is_direct = is_bare
            && dtype != DType::Bool
            && (translates || len == tile.cols || to.is_packed(tile.rows, tile.cols));
        let results = if is_direct { to } else { View2d::packed(dtype, buffer.as_mut_ptr(), tile.cols) };
        let items = if len == tile.cols { results } else { View2d { strides: [1, 1], ..results } };
        if translates {
            translate(job.base(1), lookup.indices, results, tile);
        } else {
            lookup.visit(job, &mut |first, count, offsets| match offsets {
                Some(offsets) => rearrange::pick(level, lookup.indexed, offsets, items.at(first, 0), len),
                None => rearrange::copy(
                    level,
                    View2d { dtype, ..View2d::repeating(&0) },
                    items.at(first, 0),
                    count,
                    len,
                ),
            });
        }
        if !is_direct {
            evaluator.finish(tile, results);
        }
    });
}

/// Looks bytes up in a table of 256, which is how any function of levels runs. No index is out of range, and a
/// negative one counts from the end as its bits do.
unsafe fn translate(table: *const u8, indices: View2d, to: View2d, tile: &Tile) {
    let is_one_run = [indices, to].iter().all(|view| view.is_packed(tile.rows, tile.cols));
    let (rows, cols) = if is_one_run { (1, tile.len()) } else { (tile.rows, tile.cols) };
    let (table, has_runs) =
        (&*table.cast::<[u8; 256]>(), is_one_run || (indices.strides[1], to.strides[1]) == (1, 1));
    let whole = if has_runs { cols - cols % 8 } else { 0 };
    let steps = if has_runs { [1, 1] } else { [indices.strides[1], to.strides[1]] };
    for row in 0..rows {
        let (from, to) = (indices.at(row, 0).address(), to.at(row, 0).address());
        for col in (0..whole).step_by(8) {
            for i in col..col + 8 {
                *to.add(i) = table[usize::from(*from.add(i))];
            }
        }
        for col in (whole..cols).map(|col| col as isize) {
            *to.offset(col * steps[1]) = table[usize::from(*from.offset(col * steps[0]))];
        }
    }
}

/// A scatter that does not combine.
#[inline(never)]
pub(super) unsafe fn scatter(job: &Job<'_>, axis: usize) {
    let (dtype, level) = (job.layout(0).dtype, job.level);
    // The operand whose elements are stored as they are.
    let plain = match *job.command.prologue {
        [Node { step: Step::Load(operand), dtype: loaded }] if loaded == dtype => Some(operand),
        _ => None,
    };
    let most = if plain.is_some() { usize::MAX } else { capacity(job.command) };
    let grid = grid(job, &job.command.domain, axis, most.min(TILE_BYTES / dtype.size_bytes().max(1)));
    job.with_evaluator(|evaluator| {
        grid.visit(&PerAxis::default(), 0..grid.tiles(), &mut |tile| {
            let mut buffer = MaybeUninit::<[u32; TILE_BYTES / 4]>::uninit();
            let lookup = Lookup::new(job, [0, 1], axis, tile);
            let (tile @ &Tile { rows, cols, .. }, len) = (&lookup.tile, lookup.item_len());
            let mut values = View2d::packed(dtype, buffer.as_mut_ptr(), cols);
            match plain.map(|operand| job.view(operand.into(), tile)) {
                Some(view) if dtype == DType::Bool => {
                    if !narrow::copy_bools(level, view, values, rows, cols) {
                        rearrange::copy(level, view, values, rows, cols);
                        let bytes = core::slice::from_raw_parts_mut(values.address(), tile.len());
                        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                    }
                }
                Some(view) if len == cols || view.is_packed(rows, cols) => values = view,
                Some(view) => rearrange::copy(level, view, values, rows, cols),
                None => values.store(level, rows, cols, evaluator.prologue(tile)),
            }
            let items = if len == cols { values } else { View2d { strides: [1, 1], ..values } };
            lookup.visit(job, &mut |first, _, offsets| {
                rearrange::put(level, items.at(first, 0), lookup.indexed, offsets.unwrap_or(&[]), len);
            });
        });
    });
}

/// Runs a scatter that combines in one pass, unless its floats need a [`State`] each and have no cheap place for it.
#[inline(never)]
pub(super) unsafe fn scatter_reduce(job: &Job<'_>, axis: usize, combine: Combine) -> bool {
    let (destination, lane) = (job.layout(0), job.layout(0).dtype.lane().unwrap_or(Lane::Float));
    let (dtype, count) = (destination.dtype, destination.len());
    let grid = grid(job, &job.command.domain, axis, capacity(job.command));
    // A sum carries its rounding error, and a narrow float is rounded once. Their states lie as the destination's
    // elements do, with the values and the errors apart.
    let rounds = lane == Lane::Float && matches!(combine, Combine::Add | Combine::Multiply);
    let is_narrow = rounds && dtype != DType::F32;
    let has_states = is_narrow || (rounds && combine == Combine::Add);
    let is_dense =
        destination.span() == (destination.offset_bytes..destination.offset_bytes + destination.size_bytes());
    if has_states && (!is_dense || count / 16 > grid.len()) {
        return false;
    }
    let whole = View2d::packed(dtype, job.base(0), count);
    let errors = job.scratch::<u32>();
    let totals = if is_narrow { errors.add(count) } else { job.base(0).cast() };
    errors.write_bytes(0, if has_states { count } else { 0 });
    if is_narrow {
        whole.load(job.level, 1, count, totals, count);
        // A NaN that no index names must keep its bits.
        if core::slice::from_raw_parts(totals.cast::<f32>(), count)
            .iter()
            .fold(false, |any, x| any | x.is_nan())
        {
            return false;
        }
    }
    job.with_evaluator(|evaluator| {
        grid.visit(&PerAxis::default(), 0..grid.tiles(), &mut |tile| {
            let lookup = Lookup::new(job, [0, 1], axis, tile);
            let (values, len, to) = (evaluator.prologue(&lookup.tile), lookup.item_len(), lookup.indexed);
            lookup.visit(job, &mut |first, _, offsets| {
                let items =
                    Items { to, offsets: offsets.unwrap_or(&[]), len, values: values.add(first * len) };
                if !has_states {
                    return with_element!(
                        dtype,
                        items.each(|at, value| {
                            let mut state = State { value: E::get(to.base, at), extra: 0 };
                            absorb(combine, lane, &mut state, value);
                            write(dtype, to.base.cast_mut(), at, state.value);
                        })
                    );
                }
                items.each(|at, value| {
                    let mut state = State { value: *totals.offset(at), extra: *errors.offset(at) };
                    absorb(combine, Lane::Float, &mut state, value);
                    (*totals.offset(at), *errors.offset(at)) = (state.value, state.extra);
                });
            });
        });
    });
    if is_narrow {
        whole.store(job.level, 1, count, totals);
    }
    true
}

/// A run of items of `len` elements, and the packed values for them.
struct Items<'a> {
    to: View2d,
    offsets: &'a [isize],
    len: usize,
    values: *const u32,
}

impl Items<'_> {
    /// Visits each element's place and its value.
    #[inline(always)]
    unsafe fn each(&self, visitor: impl Fn(isize, u32)) {
        for (item, &offset) in self.offsets.iter().enumerate() {
            for col in 0..self.len {
                visitor(self.to.offset(0, col) + offset, *self.values.add(item * self.len + col));
            }
        }
    }
}
