//! Firmware's evaluator: an expression along runs, one node at a time over as many elements as its slots hold.
//!
//! It takes any expression and any strides. A map's slots are on the stack, and it needs no scratch.

use super::cast;
use super::grid::Tile;
use super::job::Job;
use super::runs::{Run, Runs, repeat};
use super::view::View2d;
use crate::capacities::MAP_LANES;
use crate::expr::{MAX_NODES, Node, Step};
use crate::{DType, Lane};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::{null, null_mut};

/// An expression, with the runs that it reads and the memory that it works in.
struct Expression<'a> {
    job: &'a Job<'a>,
    nodes: &'a [Node],
    runs: &'a Runs,
    /// What the op kind has computed, and its type.
    results: (Run, DType),
    slots: *mut u32,
    /// The lanes of each node's slot.
    capacity: usize,
    /// The start and the length of what is being evaluated.
    part: (usize, usize),
    /// How much of the slots an earlier evaluation along these runs has filled. What repeats is still good there.
    filled_bytes: usize,
    /// Where the lanes of each node so far are.
    values: [MaybeUninit<*const u32>; MAX_NODES],
}

impl<'a> Expression<'a> {
    /// There is a node or more, and `room` has a lane or more for each.
    #[inline(always)]
    fn new(job: &'a Job<'a>, nodes: &'a [Node], runs: &'a Runs, room: *mut [u32]) -> Self {
        let (results, capacity) =
            ((Run::packed(null_mut::<u32>()), DType::U32), room.len() / nodes.len().max(1));
        let values = [const { MaybeUninit::uninit() }; _];
        Self {
            job,
            nodes,
            runs,
            results,
            slots: room.cast(),
            capacity,
            part: (0, 0),
            filled_bytes: 0,
            values,
        }
    }

    /// Stores the values of a part of the runs, which is not empty, in the destination's.
    #[inline(never)]
    unsafe fn store(&mut self, Range { mut start, end }: Range<usize>) {
        loop {
            let (to, len) = (self.runs.of(0).at(start), self.capacity.min(end - start));
            let dtype = (*self.job.operands.as_ptr()).layout.dtype;
            let direct =
                if to.step_bytes == 4 && dtype.size_bytes() == 4 { to.first.cast() } else { null_mut() };
            self.part = (start, len);
            let values = self.evaluate(direct);
            if values != direct {
                to.store(dtype, values, len);
            }
            start += len;
            if start == end {
                return;
            }
            self.filled_bytes = 4 * self.capacity * self.nodes.len();
        }
    }

    /// The values of its part, which is from one element up to the capacity. They are best put at `direct`, unless
    /// that is null. The last node's are not yet rounded or wrapped to its type.
    #[inline(never)]
    unsafe fn evaluate(&mut self, direct: *mut u32) -> *const u32 {
        let (mut node, mut slot, mut at) = (self.nodes.as_ptr(), self.slots, 0);
        while at + 1 < self.nodes.len() {
            let mut values = self.compute(&*node, slot);
            if (*node).dtype.size_bytes() != 4 {
                values = self.narrow(&*node, values, slot);
            }
            self.values.get_unchecked_mut(at).write(values);
            (node, slot, at) = (node.add(1), slot.add(self.capacity), at + 1);
        }
        self.compute(&*node, if direct.is_null() { slot } else { direct })
    }

    /// A node's values, best put at `out`.
    #[inline(never)]
    unsafe fn compute(&self, node: &Node, out: *mut u32) -> *const u32 {
        let (run, dtype) = match node.step {
            Step::Load(operand) => (self.runs.of(operand), node.dtype),
            Step::Constant(ref bits) => (Run::repeating(bits), DType::U32),
            Step::Result => self.results,
            Step::Apply(op, [a, b, c]) => {
                if let Some(form) = op.form(lane(self.dtype_of(c))) {
                    let args = [self.values_of(a), self.values_of(b), self.values_of(c)];
                    (form.host)(self.job.level, out, &args, self.part.1);
                }
                return out;
            }
            Step::Cast(from) => return self.cast(from, node.dtype, out),
            Step::Position(operand) => return self.positions(operand, out),
        };
        let (run, len) = (run.at(self.part.0), self.part.1);
        if dtype.size_bytes() == 4 && (run.step_bytes == 4 || len == 1) {
            return run.first.cast();
        }
        if run.step_bytes != 0 || out.addr().wrapping_sub(self.slots.addr()) >= self.filled_bytes {
            run.load(dtype, out, len);
        }
        out
    }

    #[inline(never)]
    unsafe fn cast(&self, from: u8, dtype: DType, out: *mut u32) -> *const u32 {
        let (source, values) = (self.dtype_of(from), self.values_of(from));
        if cast::keeps_bits(source, dtype) || (source.is_float() && dtype.is_float()) {
            return values;
        }
        cast::cast(self.job.level, lane(source), dtype, values, out, self.part.1);
        out
    }

    /// Rounds or wraps a narrow node's values to its type, unless they are exact in it.
    #[inline(never)]
    unsafe fn narrow(&self, node: &Node, values: *const u32, out: *mut u32) -> *const u32 {
        match node.step {
            Step::Load(_) | Step::Constant(_) => return values,
            Step::Cast(_) if !node.dtype.is_float() => return values,
            _ => cast::narrow(self.job.level, node.dtype, values, out, self.part.1),
        }
        out
    }

    #[inline(always)]
    unsafe fn dtype_of(&self, node: u8) -> DType {
        self.nodes.get_unchecked(usize::from(node)).dtype
    }

    #[inline(always)]
    unsafe fn values_of(&self, node: u8) -> *const u32 {
        self.values.get_unchecked(usize::from(node)).assume_init()
    }

    /// A position's run is one of bytes, in a buffer that is not there.
    #[inline(never)]
    unsafe fn positions(&self, operand: u8, out: *mut u32) -> *const u32 {
        let buffer = self.job.bindings.operands.get(usize::from(operand)).map_or(0, |buffer| buffer.0);
        let (mut run, mut to) = (self.runs.of(operand).at(self.part.0), out);
        repeat!(self.part.1, {
            *to = run.next().addr().wrapping_sub(buffer) as u32;
            to = to.add(1);
        });
        out
    }
}

#[inline(always)]
fn lane(dtype: DType) -> Lane {
    dtype.lane().unwrap_or(Lane::Float)
}

/// Casts bytes between i8, u8 and bool.
#[inline(never)]
unsafe fn cast_bytes(mut out: Run, mut bytes: Run, [from, to]: [DType; 2], len: usize) {
    let (greatest_kept, otherwise) = match (from, to) {
        (_, DType::Bool) => (0, 1),
        (DType::I8, DType::U8) => (127, 0),
        (DType::U8, DType::I8) => (127, 127),
        _ => (255, 0),
    };
    repeat!(len, {
        let byte = *bytes.next();
        *out.next() = if byte > greatest_kept { otherwise } else { byte };
    });
}

/// Stores a map's values in a part of some runs with no widening, if every node is a byte. Else it stores nothing.
#[inline(never)]
unsafe fn map_bytes(nodes: &[Node], runs: &Runs, mut part: Range<usize>, room: *mut u8) -> bool {
    const ROOM_BYTES: usize = 4 * MAP_LANES;
    let mut values = MaybeUninit::<[Run; MAX_NODES]>::uninit();
    let (values, mut most) = (values.as_mut_ptr().cast::<Run>(), ROOM_BYTES / MAX_NODES);
    loop {
        let (mut slot, len) = (room, most.min(part.end - part.start));
        for i in 0..nodes.len() {
            let (node, value, is_last) = (&nodes[i], values.add(i), i + 1 == nodes.len());
            if node.dtype.size_bytes() != 1 {
                return false;
            }
            let (input, source) = match node.step {
                Step::Load(operand) => (runs.of(operand).at(part.start), node.dtype),
                Step::Constant(ref bits) => (Run::repeating(bits), node.dtype),
                Step::Cast(from) | Step::Apply(_, [.., from]) => {
                    (*values.add(from.into()), nodes.get_unchecked(usize::from(from)).dtype)
                }
                _ => return false,
            };
            // Any byte but 0 reads as true, so bools are cast as they are loaded.
            if !is_last && node.dtype != DType::Bool && matches!(node.step, Step::Load(_) | Step::Constant(_))
            {
                *value = input;
                continue;
            }
            *value = if is_last { runs.of(0).at(part.start) } else { Run::packed(slot) };
            if let Step::Apply(op, [a, b, _]) = node.step {
                let Some(bytes) = op.byte_loop(source == DType::I8) else { return false };
                bytes(*value, &[*values.add(a.into()), *values.add(b.into()), input], len);
            } else {
                cast_bytes(*value, input, [source, node.dtype], len);
            }
            slot = slot.wrapping_add(len);
        }
        part.start += len;
        if part.start == part.end {
            return true;
        }
        // Now the number of slots is known. The last node took none.
        most = (ROOM_BYTES * len).checked_div(slot.addr() - room.addr() - len).unwrap_or(usize::MAX);
    }
}

/// Runs a copy or a fill, or one op on packed words. These need no slots. Else it stores nothing.
#[inline(always)]
unsafe fn map_at_once(
    job: &Job<'_>,
    nodes: &[Node],
    runs: &Runs,
    Range { start, end }: Range<usize>,
) -> bool {
    let (to, len) = (runs.of(0).at(start), end - start);
    match nodes {
        &[Node { step: Step::Load(operand), dtype }] if dtype != DType::Bool => {
            to.copy_from(runs.of(operand).at(start), dtype.size_bytes(), len);
        }
        &[Node { step: Step::Constant(bits), dtype }] => to.fill(dtype, bits, len),
        [leaves @ .., Node { step: Step::Apply(op, numbers), dtype }]
            if to.step_bytes == 4 && dtype.size_bytes() == 4 =>
        {
            let (mut args, mut source) = ([null::<u32>(); 3], DType::F32);
            for k in 0..3 {
                if k > 0 && numbers[k] == numbers[k - 1] {
                    args[k] = args[k - 1];
                    continue;
                }
                let leaf = leaves.get_unchecked(usize::from(numbers[k]));
                source = leaf.dtype;
                args[k] = match leaf.step {
                    Step::Load(operand) if runs.of(operand).step_bytes == 4 && source.size_bytes() == 4 => {
                        runs.of(operand).at(start).first.cast()
                    }
                    Step::Constant(ref bits) if len == 1 => bits,
                    _ => return false,
                };
            }
            let Some(form) = op.form(lane(source)) else { return false };
            (form.host)(job.level, to.first.cast(), &args, len);
        }
        _ => return false,
    }
    true
}

/// `Map`.
pub(super) unsafe fn map(job: &Job<'_>) {
    map_nodes(job, &job.command.epilogue, u32::MAX);
}

/// Stores the values of any nodes. `operands` has a bit for the destination, and for each that they read.
#[inline(never)]
pub(super) unsafe fn map_nodes(job: &Job<'_>, nodes: &[Node], operands: u32) {
    job.each_run_of(operands, nodes.len(), &|runs, part| {
        let mut room = MaybeUninit::<[u32; MAP_LANES]>::uninit();
        if map_at_once(job, nodes, runs, part.clone())
            || ((*job.operands.as_ptr()).layout.dtype.size_bytes() == 1
                && map_bytes(nodes, runs, part.clone(), room.as_mut_ptr().cast()))
        {
            return;
        }
        Expression::new(job, nodes, runs, room.as_mut_ptr()).store(part);
    });
}

/// Calls `piece(start, values, len)` on the pieces of a part of some runs, with the nodes' values there.
#[inline(always)]
pub(super) unsafe fn evaluate_in_pieces(
    job: &Job<'_>,
    nodes: &[Node],
    runs: &Runs,
    Range { mut start, end }: Range<usize>,
    piece: impl Fn(usize, *const u32, usize),
) {
    let mut room = MaybeUninit::<[u32; MAP_LANES]>::uninit();
    let mut expression = Expression::new(job, nodes, runs, room.as_mut_ptr());
    while start < end {
        let len = expression.capacity.min(end - start);
        expression.part = (start, len);
        piece(start, expression.evaluate(null_mut()), len);
        (start, expression.filled_bytes) = (start + len, 4 * expression.capacity * nodes.len());
    }
}

/// The prologue's packed values in a tile, for each of whose nodes `room` holds as many.
#[inline(never)]
pub(super) unsafe fn prologue(job: &Job<'_>, tile: &Tile, room: *mut [u32]) -> *const u32 {
    let (nodes, mut runs): (&[Node], _) = (&job.command.prologue, Runs::new());
    let (Some(last), mut values) = (nodes.last(), null_mut::<u32>().cast_const()) else { return null_mut() };
    runs.start_at(job, tile, tile.col_axis());
    for row in 0..tile.rows {
        let mut expression = Expression::new(job, nodes, &runs, room);
        let last_slot = expression.slots.add((nodes.len() - 1) * expression.capacity);
        let out = last_slot.add(row * tile.cols);
        expression.part = (0, tile.cols);
        values = expression.evaluate(out);
        if last.dtype.size_bytes() != 4 {
            values = expression.narrow(last, values, out);
        }
        if tile.rows > 1 {
            out.copy_from(values, tile.cols);
            runs.advance(job, tile.row_axis(), 1);
            values = last_slot;
        }
    }
    values
}

/// Runs the epilogue on the results of a tile, and stores its values.
#[inline(always)]
pub(super) unsafe fn finish(job: &Job<'_>, tile: &Tile, results: &View2d, room: *mut [u32]) {
    if !store_results(job, tile, results) {
        finish_along_runs(job, tile, results, room);
    }
}

/// Stores packed lanes, if that is all that the epilogue does.
#[inline(never)]
pub(super) unsafe fn store_results(job: &Job<'_>, tile: &Tile, results: &View2d) -> bool {
    let is_plain = matches!(*job.command.epilogue, [Node { step: Step::Result, .. }]);
    let Some(lanes) = results.as_lanes(tile.rows, tile.cols).filter(|_| is_plain) else { return false };
    job.view(0, tile).store(job.level, tile.rows, tile.cols, lanes);
    true
}

/// The runs lie along the tile's longer side.
#[inline(never)]
unsafe fn finish_along_runs(job: &Job<'_>, tile: &Tile, results: &View2d, room: *mut [u32]) {
    let (along, sizes) = (usize::from(tile.cols >= tile.rows), [tile.rows, tile.cols]);
    let (mut runs, size_bytes) = (Runs::new(), results.dtype.size_bytes() as isize);
    let mut first = results.address();
    runs.start_at(job, tile, tile.axes[along].into());
    for line in 0..sizes[1 - along] {
        if line > 0 {
            runs.advance(job, tile.axes[1 - along].into(), 1);
            first = first.wrapping_offset(results.strides[1 - along].wrapping_mul(size_bytes));
        }
        let mut expression = Expression::new(job, &job.command.epilogue, &runs, room);
        expression.results =
            (Run { first, step_bytes: results.strides[along].wrapping_mul(size_bytes) }, results.dtype);
        expression.store(0..sizes[along]);
    }
}
