//! Runs a command's expressions, one node at a time over as many elements as stay in the cache.

use super::chain::Chain;
use super::grid::{NO_AXIS, Tile};
use super::job::Job;
use super::plane::Plane;
use super::simd::{end_streaming, prefetch};
use super::{BARE_METAL, lanes};
use crate::command::Command;
use crate::expr::{MAX_NODES, Node, Step};
use crate::{DType, Lane};
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut, slice_from_raw_parts_mut};

/// Lanes for the values of all nodes together.
pub(super) const WORDS: usize = if BARE_METAL { 3 * MAX_NODES } else { 6144 };
/// How many nodes can keep a broadcast value from one tile to the next.
const REMEMBERED: usize = if BARE_METAL { 0 } else { u64::BITS as usize };

/// A destination of this size would only flush the caches, so it is stored past them.
/// Tests reach that path with small tensors.
const STREAMED_BYTES: usize = if cfg!(any(test, fuzzing)) { 4 << 10 } else { 16 << 20 };

/// The memory that follows the runs which one evaluation reads or writes. A little is fetched after
/// each node, so that the next evaluation's memory arrives while this one computes.
#[derive(Default)]
struct Ahead {
    /// The start and the end of what is left of each run.
    runs: [(usize, usize); if BARE_METAL { 0 } else { 4 }],
    count: usize,
}

impl Ahead {
    #[inline(always)]
    fn note(&mut self, plane: &Plane, tile: &Tile) {
        let packed = plane.strides[1] == 1 && (tile.rows == 1 || plane.strides[0] == tile.cols as isize);
        let repeats = plane.strides[0] == 0 && tile.row_axis() != NO_AXIS;
        if let Some(run) = self.runs.get_mut(self.count).filter(|_| packed && !repeats) {
            let (start, bytes) = (plane.address().addr(), tile.len() * plane.dtype.size_bytes());
            (*run, self.count) = ((start.wrapping_add(bytes), start.wrapping_add(2 * bytes)), self.count + 1);
        }
    }

    #[inline(always)]
    fn fetch(&mut self, bytes: usize) {
        for i in 0..self.count.min(self.runs.len()) {
            let (start, end) = &mut self.runs[i];
            let stop = start.saturating_add(bytes).min(*end);
            while *start < stop {
                prefetch(core::ptr::without_provenance::<u8>(*start));
                *start = start.saturating_add(64);
            }
        }
    }
}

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
    /// Whether lanes are stored past the caches.
    pub streams: bool,
    /// The epilogue, if it is a chain.
    chain: [Option<Chain>; !BARE_METAL as usize],
    /// How many bytes of each run to fetch ahead after a node; 0 for a small command.
    fetched_bytes: usize,
}

impl Drop for Evaluator<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.streams {
            end_streaming();
        }
    }
}

/// The most elements for which a command's expressions are evaluated at once.
pub(super) fn capacity(command: &Command) -> usize {
    let nodes = command.prologue.len() + command.epilogue.len();
    // A lone node is a copy, which transposes best in squares of 64.
    if BARE_METAL {
        (WORDS / nodes.max(2)).max(1)
    } else if nodes < 2 {
        64 * 64
    } else {
        (WORDS / nodes.max(3)) & !31
    }
}

/// Whether a destination of `len` elements is stored past the caches. One that is read is in them already.
#[inline]
pub(super) fn streams(job: &Job<'_>, len: usize) -> bool {
    cfg!(target_arch = "x86_64")
        && len * job.layout(0).dtype.size_bytes() >= STREAMED_BYTES
        && (1..job.operands.len()).all(|operand| job.base(operand) != job.base(0))
}

/// The lane of an expression's value.
pub(super) fn value_lane(nodes: &[Node]) -> Lane {
    nodes.last().and_then(|node| node.dtype.lane()).unwrap_or(Lane::Float)
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub fn new(job: &'a Job<'a>, memory: &'a mut MaybeUninit<Memory>) -> Self {
        let (command, capacity) = (job.command, capacity(job.command));
        let len = if BARE_METAL || job.layout(0).dtype.lane().is_none() { 0 } else { job.layout(0).len() };
        let streams = streams(job, len);
        let mut fetched_bytes = 0;
        if !BARE_METAL && (len > 2 * capacity || !command.prologue.is_empty()) {
            let computes = |node: &&Node| matches!(node.step, Step::Apply(..) | Step::Cast(_));
            let passes = |nodes: &[Node]| nodes.iter().filter(computes).count();
            fetched_bytes =
                (4 * capacity).div_ceil(passes(&command.prologue).max(passes(&command.epilogue)).max(1));
        }
        let chain = [if BARE_METAL { None } else { Chain::of(&command.epilogue) }; _];
        Self { job, memory: memory.as_mut_ptr(), capacity, remembered: 0, streams, chain, fetched_bytes }
    }

    /// The prologue's packed values in a tile within the capacity. They last until the next call.
    pub unsafe fn prologue(&mut self, tile: &Tile) -> *const u32 {
        self.evaluate(
            &self.job.command.prologue,
            0,
            tile,
            &Plane::of_lanes(null::<u32>(), 0),
            None,
            &mut Ahead::default(),
        )
    }

    /// Runs the epilogue on the results of a tile of any size, and stores its values.
    pub unsafe fn finish(&mut self, tile: &Tile, mut results: Plane) {
        let (job, mut part) = (self.job, *tile);
        let mut destination = job.plane(0, tile);
        let (down, across) = (destination.strides[0].unsigned_abs(), destination.strides[1].unsigned_abs());
        if !BARE_METAL && tile.rows > 1 && (down < across || tile.cols == 1) {
            (part, results, destination) =
                (tile.transposed(), results.transposed(), destination.transposed());
        }
        if self.finish_chain(&part, &results, None) {
            return;
        }
        let Tile { rows, cols, .. } = part;
        let (row_axis, col_axis) = (part.row_axis(), part.col_axis());
        let (first_row, first_col) = (part.index[row_axis], part.index[col_axis]);
        let (row_step, col_step) = self.steps(rows, cols, results.strides[0] == 1);
        let streams = !BARE_METAL && self.streams && destination.strides[1] == 1;
        let (nodes, first_slot): (&[Node], _) = (&job.command.epilogue, job.command.prologue.len());
        let mut row = 0;
        while row < rows {
            let mut col = 0;
            while col < cols {
                (part.index[row_axis], part.rows) = (first_row + row, row_step.min(rows - row));
                (part.index[col_axis], part.cols) = (first_col + col, col_step.min(cols - col));
                let to = destination.at(row, col);
                let direct = to.as_lanes(part.rows, part.cols).filter(|_| !streams).unwrap_or(null_mut());
                let mut ahead = Ahead::default();
                if !streams {
                    ahead.note(&to, &part);
                }
                let values =
                    self.evaluate(nodes, first_slot, &part, &results.at(row, col), Some(direct), &mut ahead);
                if streams {
                    to.stream(job.level, part.rows, part.cols, values);
                } else if values != direct {
                    to.store(job.level, part.rows, part.cols, values);
                }
                col += col_step;
            }
            row += row_step;
        }
    }

    /// Like [`finish`](Self::finish), if the epilogue can [run as a chain](Chain::run) on this tile.
    #[inline]
    pub unsafe fn finish_chain(&mut self, tile: &Tile, results: &Plane, affine: Option<&[f32; 3]>) -> bool {
        let [Some(chain)] = &self.chain[..] else { return false };
        // A chain keeps its values in registers, so it may work in the epilogue's slots.
        let first_slot = self.job.command.prologue.len();
        let used = first_slot * self.capacity;
        let room = slice_from_raw_parts_mut(self.memory.cast::<f32>().add(used), WORDS - used);
        let ran = chain.run(self.job, tile, results, affine, self.streams, room);
        if ran {
            self.remembered &= (1 << first_slot) - 1;
        }
        ran
    }

    /// Lends the memory of all slots, until the next evaluation.
    #[cfg(not(target_os = "none"))]
    pub fn lend(&mut self) -> *mut [f32; WORDS] {
        self.remembered = 0;
        self.memory.cast()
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
        ahead: &mut Ahead,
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
                    let plane = self.job.plane(operand.into(), tile);
                    ahead.note(&plane, tile);
                    (value, exact) = (self.load(&plane, tile, out, kept), true);
                }
                Step::Constant(ref bits) => {
                    self.fill(bits, len, out, kept);
                    exact = true;
                }
                Step::Result => value = self.load(results, tile, out, usize::MAX),
                Step::Position(operand) => self.positions(operand.into(), tile, out),
                Step::Cast(from) => match lane_of(from).unwrap_or(Lane::Float) {
                    Lane::Float if node.dtype.is_float() => value = *values.add(from.into()),
                    lane => {
                        lanes::cast(level, lane, node.dtype, *values.add(from.into()), out, len);
                        exact |= !node.dtype.is_float();
                        ahead.fetch(self.fetched_bytes);
                    }
                },
                Step::Apply(row, args) => {
                    if let Some(form) = lane_of(args[2]).and_then(|lane| row.form(lane)) {
                        let [a, b, c] = args;
                        let args = [*values.add(a.into()), *values.add(b.into()), *values.add(c.into())];
                        (form.host)(level, out, &args, len);
                        ahead.fetch(self.fetched_bytes);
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

    /// Whether a slot's contents are set, and where they are. From now on they count as set if `keep`.
    #[inline(always)]
    unsafe fn contents(&mut self, slot: usize, keep: bool) -> Option<(bool, *mut (Plane, usize, usize))> {
        if BARE_METAL || slot >= u64::BITS as usize {
            return None;
        }
        let known = self.remembered >> slot & 1 != 0;
        self.remembered = self.remembered & !(1 << slot) | u64::from(keep) << slot;
        Some((known, (&raw mut (*self.memory).contents).cast::<(Plane, usize, usize)>().add(slot)))
    }

    /// Fills `out`, which may be a `slot`, with a constant.
    #[inline]
    unsafe fn fill(&mut self, bits: &u32, len: usize, out: *mut u32, slot: usize) {
        if let Some((known, contents)) = self.contents(slot, true) {
            if known && (*contents).2 >= len {
                return;
            }
            (*contents).2 = len;
        }
        Plane::repeating(bits).load(self.job.level, 1, len, out, len);
    }

    /// A plane's packed lanes: its own memory if possible, else `out`, which may be a `slot`.
    #[inline]
    unsafe fn load(&mut self, plane: &Plane, tile: &Tile, out: *mut u32, slot: usize) -> *const u32 {
        if let Some(lanes) = plane.as_lanes(tile.rows, tile.cols) {
            return lanes;
        }
        // The destination is never broadcast, so what is broadcast cannot have changed.
        let broadcast = (plane.strides[0] == 0 && tile.rows > 1) || (plane.strides[1] == 0 && tile.cols > 1);
        if let Some((known, contents)) = self.contents(slot, broadcast) {
            if known && (*contents).0 == *plane && (*contents).1 >= tile.rows && (*contents).2 == tile.cols {
                return out;
            }
            contents.write((*plane, tile.rows, tile.cols));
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
