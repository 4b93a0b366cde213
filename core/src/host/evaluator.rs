//! Runs a command's expressions, one node at a time over as many elements as stay in the cache.

use super::grid::Tile;
use super::job::Job;
use super::plane::Plane;
use super::{BARE_METAL, lanes};
use crate::command::Command;
use crate::expr::{MAX_NODES, Node, Step};
use crate::{DType, Lane};
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};

/// Lanes for the values of all nodes together.
const WORDS: usize = if BARE_METAL { 3 * MAX_NODES } else { 6144 };
/// How many nodes can keep a broadcast value from one tile to the next.
const REMEMBERED: usize = if BARE_METAL { 0 } else { u64::BITS as usize };

/// An evaluator's working memory.
#[cfg_attr(not(target_os = "none"), repr(align(64)))]
#[repr(C)]
pub(super) struct Memory {
    words: [u32; WORDS],
    /// What a node's slot was last filled from, and with how many rows and columns.
    contents: [(Plane, usize, usize); REMEMBERED],
}

/// Gives each node of the prologue and the epilogue a slot of [`capacity`](Self::capacity) lanes.
pub(super) struct Evaluator<'a> {
    job: &'a Job<'a>,
    memory: *mut Memory,
    capacity: usize,
    /// One bit for each slot whose `contents` are set.
    remembered: u64,
}

/// The most elements for which a command's expressions are evaluated at once.
pub(super) fn capacity(command: &Command) -> usize {
    let lanes = WORDS / (command.prologue.len() + command.epilogue.len()).max(2);
    if BARE_METAL { lanes.max(1) } else { lanes.min(2048) & !31 }
}

/// The lane of an expression's value.
pub(super) fn value_lane(nodes: &[Node]) -> Lane {
    nodes.last().and_then(|node| node.dtype.lane()).unwrap_or(Lane::Float)
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub fn new(job: &'a Job<'a>, memory: &'a mut MaybeUninit<Memory>) -> Self {
        Self { job, memory: memory.as_mut_ptr(), capacity: capacity(job.command), remembered: 0 }
    }

    /// The prologue's packed values in a tile within the capacity. They last until the next call.
    pub unsafe fn prologue(&mut self, tile: &Tile) -> *const u32 {
        self.evaluate(&self.job.command.prologue, 0, tile, &Plane::of_lanes(null::<u32>(), 0), None)
    }

    /// Runs the epilogue on the results of a tile of any size, and stores its values.
    pub unsafe fn finish(&mut self, tile: &Tile, mut results: Plane) {
        let (job, mut part) = (self.job, *tile);
        let mut destination = job.plane(0, tile);
        let [down, across] = destination.strides.map(isize::unsigned_abs);
        if !BARE_METAL && tile.rows > 1 && (down < across || tile.cols == 1) {
            (part, results, destination) =
                (tile.transposed(), results.transposed(), destination.transposed());
        }
        let Tile { rows, cols, .. } = part;
        let (row_axis, col_axis) = (part.row_axis(), part.col_axis());
        let (first_row, first_col) = (part.index[row_axis], part.index[col_axis]);
        let (row_step, col_step) = self.steps(rows, cols, results.strides[0] == 1);
        let mut row = 0;
        while row < rows {
            let mut col = 0;
            while col < cols {
                (part.index[row_axis], part.rows) = (first_row + row, row_step.min(rows - row));
                (part.index[col_axis], part.cols) = (first_col + col, col_step.min(cols - col));
                let to = destination.at(row, col);
                let direct = to.as_lanes(part.rows, part.cols).unwrap_or(null_mut());
                let (nodes, first_slot) = (&job.command.epilogue, job.command.prologue.len());
                let values = self.evaluate(nodes, first_slot, &part, &results.at(row, col), Some(direct));
                if values != direct {
                    to.store(job.level, part.rows, part.cols, values);
                }
                col += col_step;
            }
            row += row_step;
        }
    }

    /// How many rows and columns to evaluate at once. Transposing takes rows in eights.
    #[inline]
    fn steps(&self, rows: usize, cols: usize, transposes: bool) -> (usize, usize) {
        if rows * cols <= self.capacity {
            return (rows, cols);
        }
        let widest = if !BARE_METAL && transposes && rows >= 8 { self.capacity / 8 } else { self.capacity };
        let cols = cols.min(widest).max(1);
        let rows = (self.capacity / cols).max(1);
        (if rows >= 8 { rows & !7 } else { rows }, cols)
    }

    /// With `stored`, the value need not be narrowed, and is best put there unless that is null.
    unsafe fn evaluate(
        &mut self,
        nodes: &[Node],
        first_slot: usize,
        tile: &Tile,
        results: &Plane,
        stored: Option<*mut u32>,
    ) -> *const u32 {
        let (level, len) = (self.job.level, tile.len());
        let mut values = MaybeUninit::<[*const u32; MAX_NODES]>::uninit();
        let values = values.as_mut_ptr().cast::<*const u32>();
        let lane_of = |node: u8| nodes.get(usize::from(node)).and_then(|node| node.dtype.lane());
        let mut value = null();
        for (i, node) in nodes.iter().enumerate() {
            let (slot, stored) = (first_slot + i, stored.filter(|_| i + 1 == nodes.len()));
            let own = self.memory.cast::<u32>().add(slot * self.capacity);
            let out = stored.filter(|direct| !direct.is_null()).unwrap_or(own);
            let kept = if out == own { slot } else { usize::MAX };
            let mut exact = node.dtype.size_bytes() == 4 || stored.is_some();
            value = out;
            match node.step {
                Step::Load(operand) => {
                    (value, exact) =
                        (self.load(&self.job.plane(operand.into(), tile), tile, out, kept), true);
                }
                Step::Constant(ref bits) => {
                    let plane = Plane { strides: [0, 0], ..Plane::of_lanes(bits, 0) };
                    (value, exact) = (self.load(&plane, tile, out, kept), true);
                }
                Step::Result => value = self.load(results, tile, out, usize::MAX),
                Step::Position(operand) => self.positions(operand.into(), tile, out),
                Step::Cast(from) => match lane_of(from).unwrap_or(Lane::Float) {
                    Lane::Float if node.dtype.is_float() => value = *values.add(from.into()),
                    lane => {
                        lanes::cast(level, lane, node.dtype, *values.add(from.into()), out, len);
                        exact |= !node.dtype.is_float();
                    }
                },
                Step::Apply(row, args) => {
                    if let Some(form) = lane_of(args[2]).and_then(|lane| row.form(lane)) {
                        (form.host)(level, out, &args.map(|arg| *values.add(arg.into())), len);
                    }
                }
            }
            if !exact {
                lanes::narrow(level, node.dtype, value, own, len);
                value = own;
            }
            *values.add(i) = value;
        }
        value
    }

    /// A plane's packed lanes: its own memory if possible, else `out`, which may be a `slot`.
    #[inline]
    unsafe fn load(&mut self, plane: &Plane, tile: &Tile, out: *mut u32, slot: usize) -> *const u32 {
        if let Some(lanes) = plane.as_lanes(tile.rows, tile.cols) {
            return lanes;
        }
        // The destination is never broadcast, so what is broadcast cannot have changed.
        if let Some(bit) = 1u64.checked_shl(slot.min(64) as u32).filter(|_| !BARE_METAL) {
            let contents = (&raw mut (*self.memory).contents).cast::<(Plane, usize, usize)>().add(slot);
            let known = self.remembered & bit != 0;
            self.remembered &= !bit;
            if (plane.strides[0] == 0 && tile.rows > 1) || (plane.strides[1] == 0 && tile.cols > 1) {
                self.remembered |= bit;
                if known
                    && (*contents).0 == *plane
                    && (*contents).1 >= tile.rows
                    && (*contents).2 == tile.cols
                {
                    return out;
                }
                contents.write((*plane, tile.rows, tile.cols));
            }
        }
        plane.load(self.job.level, tile.rows, tile.cols, out, tile.cols);
        out
    }

    unsafe fn positions(&self, operand: usize, tile: &Tile, out: *mut u32) {
        let plane = self.job.plane(operand, tile);
        debug_assert_eq!(plane.dtype, DType::U8);
        let first = self.job.layout(operand).offset_bytes as u32;
        for row in 0..tile.rows {
            for col in 0..tile.cols {
                *out.add(row * tile.cols + col) = first.wrapping_add(plane.offset(row, col) as u32);
            }
        }
    }
}
