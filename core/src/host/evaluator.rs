//! Runs a command's expressions, one node at a time over as many elements as stay in the cache.
//!
//! In firmware it hands each tile to `run_evaluator`.

use super::cast;
use super::chain::{Chain, Staging};
use super::grid::{NO_AXIS, Tile};
use super::if_fast::IfFast;
use super::job::Job;
use super::view::View2d;
use super::{narrow, rearrange, run_evaluator};
use crate::capacities::{EVALUATOR_LANES, FAST_PATHS, PREFETCHED_RUNS, REMEMBERED_NODES};
use crate::command::Command;
use crate::expr::{MAX_NODES, Node, Step};
use crate::simd::{CACHE_LINE_BYTES, VectorAlignment, fence_non_temporal, prefetch, with_vector};
use crate::{DType, Lane};
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut, slice_from_raw_parts_mut};

/// A destination of this size would only flush the caches, so it is stored past them.
/// Tests reach that path with small tensors.
const NON_TEMPORAL_BYTES: usize = if cfg!(any(test, fuzzing)) { 4 << 10 } else { 16 << 20 };

/// The lanes that any epilogue can do with, and the bytes of the others. See [`Evaluator::give_up_lanes`].
const FEWEST_LANES: usize = 32 * MAX_NODES;
pub(super) const SPARE_BYTES: usize = EVALUATOR_LANES.saturating_sub(FEWEST_LANES) * size_of::<u32>();

/// The memory that follows the runs which one evaluation reads or writes. A little is fetched after
/// each node, so that the next evaluation's memory arrives while this one computes.
#[derive(Default)]
struct Ahead {
    /// The start and the end of what is left of each run.
    runs: [(usize, usize); PREFETCHED_RUNS],
    count: usize,
}

impl Ahead {
    #[inline(always)]
    fn note(&mut self, view: &View2d, tile: &Tile) {
        let packed = view.strides[1] == 1 && (tile.rows == 1 || view.strides[0] == tile.cols as isize);
        let repeats = view.strides[0] == 0 && tile.row_axis() != NO_AXIS;
        if let Some(run) = self.runs.get_mut(self.count).filter(|_| packed && !repeats) {
            let (start, bytes) = (view.address().addr(), tile.len() * view.dtype.size_bytes());
            (*run, self.count) = ((start.wrapping_add(bytes), start.wrapping_add(2 * bytes)), self.count + 1);
        }
    }

    #[inline(always)]
    fn fetch(&mut self, bytes: usize) {
        for i in 0..self.count.min(self.runs.len()) {
            let (start, end) = &mut self.runs[i];
            let lines = bytes.min(end.saturating_sub(*start)).div_ceil(CACHE_LINE_BYTES);
            let first = core::ptr::without_provenance::<u8>(*start);
            for line in 0..lines {
                prefetch(first.wrapping_add(line * CACHE_LINE_BYTES));
            }
            *start = start.wrapping_add(lines * CACHE_LINE_BYTES);
        }
    }
}

/// An evaluator's working memory.
#[repr(C)]
pub(super) struct Memory {
    alignment: VectorAlignment,
    lanes: [u32; EVALUATOR_LANES],
    contents: [Contents; REMEMBERED_NODES],
}

/// What a node's slot was last filled from, and with how many rows and columns.
struct Contents {
    view: View2d,
    rows: u32,
    cols: u32,
}

/// Gives each node of the prologue and the epilogue a slot of [`capacity`](Self::capacity) lanes.
pub(super) struct Evaluator<'a> {
    job: &'a Job<'a>,
    memory: *mut Memory,
    capacity: usize,
    /// One bit for each slot whose `contents` are set.
    remembered: u64,
    shortcuts: IfFast<Shortcuts>,
}

/// What only saves time.
struct Shortcuts {
    /// Whether results are stored past the caches.
    non_temporal: bool,
    /// The epilogue, if it is a chain.
    chain: Option<Chain>,
    staging: Staging,
    /// How many of the memory's lanes it may use.
    lanes: u16,
    /// One bit for each node of the epilogue that loads narrow integers only for the next to cast them to f32.
    loads_as_floats: u64,
    /// Whether the epilogue ends by casting its last float to a narrow integer.
    stores_floats: bool,
    /// How many bytes of each run to prefetch after a node; 0 for a small command.
    prefetch_bytes: usize,
}

impl Shortcuts {
    #[inline]
    fn new(job: &Job<'_>, capacity: usize) -> Self {
        let (command, destination) = (job.command, job.layout(0));
        let len = if destination.dtype.lane().is_some() { destination.len() } else { 0 };
        let mut prefetch_bytes = 0;
        if len > 2 * capacity || !command.prologue.is_empty() {
            let computes = |node: &&Node| matches!(node.step, Step::Apply(..) | Step::Cast(_));
            let passes = |nodes: &[Node]| nodes.iter().filter(computes).count();
            let most_passes = passes(&command.prologue).max(passes(&command.epilogue));
            prefetch_bytes = (4 * capacity).div_ceil(most_passes.max(1));
        }
        let (nodes, non_temporal): (&[Node], _) = (&command.epilogue, is_non_temporal(job, len));
        let stores_floats = matches!(nodes, [.., value, Node { step: Step::Cast(from), dtype }]
            if usize::from(*from) + 2 == nodes.len() && value.dtype.is_float() && cast::is_narrow_integer(*dtype));
        Self {
            non_temporal,
            chain: Chain::of(nodes),
            staging: Staging::default(),
            lanes: EVALUATOR_LANES as u16,
            loads_as_floats: loads_as_floats(nodes),
            stores_floats: stores_floats && !non_temporal,
            prefetch_bytes,
        }
    }
}

/// See [`Shortcuts::loads_as_floats`].
#[inline]
fn loads_as_floats(nodes: &[Node]) -> u64 {
    let (mut loads, mut shared) = (0u64, 0u64);
    for (i, node) in nodes.iter().enumerate() {
        match node.step {
            Step::Load(_) => loads |= u64::from(cast::is_narrow_integer(node.dtype)) << i,
            Step::Cast(from) if usize::from(from) + 1 != i || node.dtype != DType::F32 => shared |= 1 << from,
            Step::Apply(_, [a, b, c]) => shared |= 1 << a | 1 << b | 1 << c,
            _ => {}
        }
    }
    let has_next = |i: &usize| nodes.get(i + 1).is_some_and(|next| next.step == Step::Cast(*i as u8));
    if loads & !shared == 0 {
        0
    } else {
        (0..nodes.len()).filter(has_next).map(|i| loads & !shared & 1 << i).sum()
    }
}

impl Drop for Evaluator<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.non_temporal() {
            fence_non_temporal();
        }
    }
}

/// The most elements for which a command's expressions are evaluated at once.
pub(super) fn capacity(command: &Command) -> usize {
    let nodes = command.prologue.len() + command.epilogue.len();
    match nodes {
        // Firmware's prologue has all the slots to itself.
        _ if !FAST_PATHS => EVALUATOR_LANES / command.prologue.len().clamp(1, MAX_NODES),
        // A lone node is a copy, which transposes best in squares of 64.
        ..2 => 64 * 64,
        _ => (EVALUATOR_LANES / nodes.max(3)) & !31,
    }
}

/// Whether a destination of `len` elements is stored past the caches. One that is read is in them already.
#[inline]
pub(super) fn is_non_temporal(job: &Job<'_>, len: usize) -> bool {
    FAST_PATHS
        && cfg!(target_arch = "x86_64")
        && len * job.layout(0).dtype.size_bytes() >= NON_TEMPORAL_BYTES
        && (1..job.operands.len()).all(|operand| job.base(operand) != job.base(0))
}

/// The lane of an expression's value.
pub(super) fn value_lane(nodes: &[Node]) -> Lane {
    nodes.last().and_then(|node| node.dtype.lane()).unwrap_or(Lane::Float)
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub fn new(job: &'a Job<'a>, memory: &'a mut MaybeUninit<Memory>) -> Self {
        let capacity = capacity(job.command);
        let shortcuts = IfFast::with(|| Shortcuts::new(job, capacity));
        Self { job, memory: memory.as_mut_ptr(), capacity, remembered: 0, shortcuts }
    }

    /// Whether results are stored past the caches.
    #[inline(always)]
    pub fn non_temporal(&self) -> bool {
        self.shortcuts.get().is_some_and(|shortcuts| shortcuts.non_temporal)
    }

    /// The prologue's packed values in a tile within the capacity. They last until the next call.
    pub unsafe fn prologue(&mut self, tile: &Tile) -> *const u32 {
        if !FAST_PATHS {
            return run_evaluator::prologue(self.job, tile, &raw mut (*self.memory).lanes);
        }
        self.evaluate(
            &self.job.command.prologue,
            0,
            tile,
            &View2d::of_lanes(null::<u32>(), 0),
            None,
            &mut Ahead::default(),
        )
    }

    /// Runs the epilogue on the results of a tile of any size, and stores its values.
    #[cfg_attr(target_os = "none", inline(always))]
    pub unsafe fn finish(&mut self, tile: &Tile, mut results: View2d) {
        if !FAST_PATHS {
            return run_evaluator::finish(self.job, tile, &results, &raw mut (*self.memory).lanes);
        }
        let (job, mut part) = (self.job, *tile);
        let mut destination = job.view(0, tile);
        let (down, across) = (destination.strides[0].unsigned_abs(), destination.strides[1].unsigned_abs());
        if tile.rows > 1 && (down < across || tile.cols == 1) {
            (part, results, destination) =
                (tile.transposed(), results.transposed(), destination.transposed());
        }
        if self.finish_copy(&part, &results, &destination) || self.finish_chain(&part, &results, None) {
            return;
        }
        self.forget_staged();
        let Tile { rows, cols, .. } = part;
        let (row_axis, col_axis) = (part.row_axis(), part.col_axis());
        let (first_row, first_col) = (part.index[row_axis], part.index[col_axis]);
        let (row_step, col_step) = self.steps(rows, cols, results.strides[0] == 1);
        let non_temporal = self.non_temporal()
            && destination.strides[1] == 1
            && (cols >= 64 || destination.is_one_line(rows, cols));
        let (nodes, first_slot): (&[Node], _) = (&job.command.epilogue, job.command.prologue.len());
        let mut row = 0;
        while row < rows {
            let mut col = 0;
            while col < cols {
                (part.index[row_axis], part.rows) = (first_row + row, row_step.min(rows - row));
                (part.index[col_axis], part.cols) = (first_col + col, col_step.min(cols - col));
                let to = destination.at(row, col);
                let direct =
                    to.as_lanes(part.rows, part.cols).filter(|_| !non_temporal).unwrap_or(null_mut());
                let mut ahead = Ahead::default();
                if !non_temporal {
                    ahead.note(&to, &part);
                }
                let results = &results.at(row, col);
                if let (true, [floats @ .., _]) =
                    (self.shortcuts.get().is_some_and(|all| all.stores_floats), nodes)
                {
                    let values = self.evaluate(floats, first_slot, &part, results, None, &mut ahead);
                    self.store_floats(&part, values, &to, first_slot + floats.len());
                } else {
                    let values = self.evaluate(nodes, first_slot, &part, results, Some(direct), &mut ahead);
                    if non_temporal {
                        to.store_non_temporal(job.level, part.rows, part.cols, values);
                    } else if values != direct {
                        to.store(job.level, part.rows, part.cols, values);
                    }
                }
                col += col_step;
            }
            row += row_step;
        }
    }

    /// Casts floats to the narrow integers of a view, and stores them. It may use a slot.
    #[inline]
    unsafe fn store_floats(&mut self, tile: &Tile, values: *const u32, to: &View2d, slot: usize) {
        let (level, is_packed) = (self.job.level, to.is_packed(tile.rows, tile.cols));
        let run = if is_packed { *to } else { View2d::packed(to.dtype, self.slot(slot), tile.cols) };
        cast::store_floats::<false>(level, to.dtype, values, run.address(), tile.len());
        if !is_packed {
            rearrange::copy(level, run, *to, tile.rows, tile.cols);
        }
    }

    /// Like [`finish`](Self::finish), if the epilogue only passes elements on, and lanes would not help.
    #[inline]
    unsafe fn finish_copy(&mut self, tile: &Tile, results: &View2d, to: &View2d) -> bool {
        let mut element = 0u32;
        let from = match *self.job.command.epilogue {
            [Node { step: Step::Constant(bits), .. }] => {
                super::element::write(to.dtype, (&raw mut element).cast(), 0, bits);
                View2d { dtype: to.dtype, ..View2d::repeating(&element) }
            }
            [Node { step: Step::Load(operand), .. }] => self.job.view(operand.into(), tile),
            [Node { step: Step::Result, .. }] => *results,
            _ => return false,
        };
        let is_same = from.dtype == to.dtype || (from.dtype.size_bytes(), to.dtype.size_bytes()) == (4, 4);
        if is_same && to.dtype == DType::Bool {
            return narrow::copy_bools(self.job.level, from, *to, tile.rows, tile.cols);
        }
        let moves =
            is_same && !self.non_temporal() && !from.transposes(self.job.level.lanes(), tile.rows, tile.cols);
        if moves {
            rearrange::copy(self.job.level, from, *to, tile.rows, tile.cols);
        }
        moves
    }

    /// Like [`finish`](Self::finish), if the epilogue can [run as a chain](Chain::run) on this tile.
    #[inline]
    pub unsafe fn finish_chain(&mut self, tile: &Tile, results: &View2d, affine: Option<&[f32; 3]>) -> bool {
        let Some(Shortcuts { chain: Some(chain), staging, lanes, non_temporal, .. }) =
            self.shortcuts.get_mut()
        else {
            return false;
        };
        // A chain keeps its values in registers, so it may stage operands in the epilogue's slots.
        let first_slot = self.job.command.prologue.len();
        let used = first_slot * self.capacity;
        let room = slice_from_raw_parts_mut(self.memory.cast::<u32>().add(used), usize::from(*lanes) - used);
        let ran = results.dtype.size_bytes() == 4
            && chain.run(self.job, tile, results, affine, *non_temporal, (staging, room));
        if ran {
            self.remembered &= (1 << first_slot) - 1;
        }
        ran
    }

    /// Notes that the epilogue's slots are about to be written.
    #[inline(always)]
    fn forget_staged(&mut self) {
        if let Some(shortcuts) = self.shortcuts.get_mut() {
            shortcuts.staging.forget();
        }
    }

    /// A node's slot.
    #[inline(always)]
    pub unsafe fn slot(&self, slot: usize) -> *mut u32 {
        self.memory.cast::<u32>().add(slot * self.capacity)
    }

    /// The memory of all slots, as a buffer until the next evaluation.
    pub fn borrow_slots(&mut self) -> *mut [f32; EVALUATOR_LANES] {
        self.remembered = 0;
        self.forget_staged();
        self.memory.cast()
    }

    /// Gives a kernel [`SPARE_BYTES`] of aligned memory for good, and then evaluates fewer elements at once. The
    /// command has no prologue, and nothing has been evaluated yet.
    pub unsafe fn give_up_lanes(&mut self) -> *mut u8 {
        self.capacity = (FEWEST_LANES / self.job.command.epilogue.len().max(3)) & !31;
        if let Some(shortcuts) = self.shortcuts.get_mut() {
            shortcuts.lanes = FEWEST_LANES as u16;
        }
        self.memory.cast::<u32>().add(FEWEST_LANES).cast()
    }

    /// How many rows and columns to evaluate at once. Transposing takes a vector's worth of rows.
    #[inline]
    fn steps(&self, rows: usize, cols: usize, transposes: bool) -> (usize, usize) {
        const SQUARE: usize = 8;
        if rows * cols <= self.capacity {
            return (rows, cols);
        }
        let widest = if transposes && rows >= SQUARE { self.capacity / SQUARE } else { self.capacity };
        let cols = cols.min(widest).max(1);
        let rows = (self.capacity / cols).max(1);
        (if rows >= SQUARE { rows - rows % SQUARE } else { rows }, cols)
    }

    /// With `stored`, the value need not be narrowed, and is best put there unless that is null.
    unsafe fn evaluate(
        &mut self,
        nodes: &[Node],
        first_slot: usize,
        tile: &Tile,
        results: &View2d,
        stored: Option<*mut u32>,
        ahead: &mut Ahead,
    ) -> *const u32 {
        let (level, len) = (self.job.level, tile.len());
        let mut values = MaybeUninit::<[*const u32; MAX_NODES]>::uninit();
        let values = values.as_mut_ptr().cast::<*const u32>();
        let lane_of = |node: u8| nodes.get(usize::from(node)).and_then(|node| node.dtype.lane());
        let prefetch_bytes = self.shortcuts.get().map_or(0, |shortcuts| shortcuts.prefetch_bytes);
        let mut value = null();
        // One bit for each node whose slot is as the last evaluation left it.
        let mut unchanged = 0u64;
        let is_epilogue = first_slot == self.job.command.prologue.len();
        let loads_as_floats =
            self.shortcuts.get().filter(|_| is_epilogue).map_or(0, |all| all.loads_as_floats);
        // The elements of the last node, if they were left where they lie for this one to cast.
        let mut waiting: Option<View2d> = None;
        for (i, node) in nodes.iter().enumerate() {
            let (slot, stored) = (first_slot + i, stored.filter(|_| i + 1 == nodes.len()));
            let slot_lanes = self.slot(slot);
            let out = stored.filter(|direct| !direct.is_null()).unwrap_or(slot_lanes);
            let kept = if out == slot_lanes { slot } else { usize::MAX };
            let mut exact = node.dtype.size_bytes() == 4 || stored.is_some();
            value = out;
            if self.is_unchanged(nodes, i, kept, tile, unchanged) {
                (*values.add(i), unchanged) = (value, unchanged | 1 << i);
                continue;
            }
            match node.step {
                Step::Load(operand) => {
                    let view = self.job.view(operand.into(), tile);
                    if self.holds(kept, &view, tile) {
                        unchanged |= 1 << i;
                    } else {
                        ahead.note(&view, tile);
                        if loads_as_floats >> i & 1 != 0 && view.is_packed(tile.rows, tile.cols) {
                            waiting = Some(view);
                        } else {
                            value = self.load(&view, tile, out);
                        }
                    }
                    exact = true;
                }
                Step::Constant(ref bits) => {
                    View2d::repeating(bits).load(level, 1, len, out, len);
                    exact = true;
                }
                Step::Result => value = self.load(results, tile, out),
                Step::Position(operand) => self.positions(operand.into(), tile, out),
                Step::Cast(_) if waiting.is_some() => {
                    if let Some(view) = waiting.take() {
                        cast::load_as_floats(level, view.dtype, view.address(), out, len);
                    }
                    ahead.fetch(prefetch_bytes);
                }
                Step::Cast(from) => match lane_of(from).unwrap_or(Lane::Float) {
                    Lane::Float if node.dtype.is_float() => value = *values.add(from.into()),
                    lane => {
                        let source = nodes.get(usize::from(from)).map_or(DType::U32, |node| node.dtype);
                        if cast::keeps_bits(source, node.dtype) {
                            value = *values.add(from.into());
                        } else {
                            let lane = cast::quickest_lane(source, lane);
                            cast::cast(level, lane, node.dtype, *values.add(from.into()), out, len);
                        }
                        exact |= !node.dtype.is_float();
                        ahead.fetch(prefetch_bytes);
                    }
                },
                Step::Apply(op, args) => {
                    if let Some(form) = lane_of(args[2]).and_then(|lane| op.form(lane)) {
                        let [a, b, c] = args;
                        let args = [*values.add(a.into()), *values.add(b.into()), *values.add(c.into())];
                        (form.host)(level, out, &args, len);
                        ahead.fetch(prefetch_bytes);
                    }
                }
            }
            if !exact {
                cast::narrow(level, node.dtype, value, slot_lanes, len);
                value = slot_lanes;
            }
            *values.add(i) = value;
        }
        value
    }

    /// Whether a slot's contents are set, and where they are. From now on they count as set if `keep`.
    #[inline(always)]
    unsafe fn contents(&mut self, slot: usize, keep: bool) -> Option<(bool, *mut Contents)> {
        if !(0..REMEMBERED_NODES).contains(&slot) {
            return None;
        }
        let known = self.remembered >> slot & 1 != 0;
        self.remembered = self.remembered & !(1 << slot) | u64::from(keep) << slot;
        Some((known, (&raw mut (*self.memory).contents).cast::<Contents>().add(slot)))
    }

    /// Whether a slot still holds a node's values for this tile. If not, the caller computes them.
    /// A load asks [`holds`](Self::holds) itself.
    #[inline(always)]
    unsafe fn is_unchanged(
        &mut self,
        nodes: &[Node],
        i: usize,
        slot: usize,
        tile: &Tile,
        unchanged: u64,
    ) -> bool {
        let may_pass_on = |from: u8| {
            nodes
                .get(usize::from(from))
                .is_none_or(|from| from.dtype.is_float() || cast::keeps_bits(from.dtype, nodes[i].dtype))
        };
        let is_last = i + 1 == nodes.len();
        let has = |node: u8| unchanged >> (node & 63) & 1 != 0;
        let has_same_inputs = match nodes[i].step {
            Step::Position(operand) => {
                return self.holds(slot, &self.job.view(operand.into(), tile), tile);
            }
            Step::Constant(_) => true,
            // The last node may be stored elsewhere in between, and some casts do not use their slot.
            Step::Cast(from) if !is_last => has(from) && !may_pass_on(from),
            Step::Apply(_, [a, b, c]) if !is_last => has(a) && has(b) && has(c),
            _ => return false,
        };
        let Some((known, contents)) = self.contents(slot, true) else { return false };
        let holds = has_same_inputs && known && (*contents).cols as usize >= tile.len();
        if !holds {
            (*contents).cols = tile.len() as u32;
        }
        holds
    }

    /// Whether a slot holds a view's elements in this tile. If not, the caller loads them.
    #[inline]
    pub unsafe fn holds(&mut self, slot: usize, view: &View2d, tile: &Tile) -> bool {
        // The destination is never broadcast, so what is broadcast cannot have changed.
        let broadcast = (view.strides[0] == 0 && tile.rows > 1) || (view.strides[1] == 0 && tile.cols > 1);
        let Some((known, contents)) = self.contents(slot, broadcast) else { return false };
        let (rows, cols) = (tile.rows as u32, tile.cols as u32);
        let holds = known
            && broadcast
            && (*contents).view == *view
            && (*contents).rows >= rows
            && ((*contents).cols == cols || (rows == 1 && (*contents).cols > cols));
        if broadcast && !holds {
            contents.write(Contents { view: *view, rows, cols });
        }
        holds
    }

    /// A view's packed lanes: its own memory if possible, else `out`.
    #[inline]
    unsafe fn load(&mut self, view: &View2d, tile: &Tile, out: *mut u32) -> *const u32 {
        if let Some(lanes) = view.as_lanes(tile.rows, tile.cols) {
            return lanes;
        }
        view.load(self.job.level, tile.rows, tile.cols, out, tile.cols);
        out
    }

    unsafe fn positions(&self, operand: usize, tile: &Tile, out: *mut u32) {
        let view = self.job.view(operand, tile);
        debug_assert_eq!(view.dtype, DType::U8);
        let first = self.job.layout(operand).offset_bytes as u32;
        if view.is_one_line(tile.rows, tile.cols) {
            let (first, step, len) =
                (first.wrapping_add(view.start as u32), view.strides[1] as u32, tile.len());
            return with_vector!(self.job.level, count::<V>(first, step, out, len));
        }
        for row in 0..tile.rows {
            for col in 0..tile.cols {
                *out.add(row * tile.cols + col) = first.wrapping_add(view.offset(row, col) as u32);
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "each level has its own copy")]
unsafe fn count<V>(mut value: u32, step: u32, out: *mut u32, len: usize) {
    for i in 0..len {
        (*out.add(i), value) = (value, value.wrapping_add(step));
    }
}
