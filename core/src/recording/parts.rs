//! Placing the parts of a concatenation inside it, so that their producers write there and nothing is copied.
//!
//! Fusion does that for a part with no other reader. Here the part's other readers read it where it now lies.
//! A pad of one axis is a concatenation too, and what is left of it is a fill of its border.
//!
//! Only temporaries of one device take part, each of whose elements is written once before anything is read. So
//! it changes no value where an element lies. Commands are taken from the last to the first: an outer concatenation
//! has its place before the inner ones are put into it, and no operand moves twice.

use super::graph::Graph;
use super::usage::Placement;
use crate::command::{Command, OpKind, Operand};
use crate::expr::{Node, Step};
use crate::memory::NO_INDEX;
use crate::sort::sort_by;
use crate::{Layout, MAX_RANK, Result, host};

/// A storage and the position of a command that names it.
type Use = (u32, u32);

impl Graph<'_, '_> {
    pub fn place_parts(&mut self, buffer: &mut Command) -> Result<()> {
        let (mut devices, mut count) = (0u32, 0);
        self.each_command(&mut |graph, at| {
            devices |=
                u32::from(graph.copy(at).is_some() || graph.constant_pad(at).is_some()) << graph.device(at);
            count += graph.command(at).storages().count();
        });
        if devices == 0 {
            return Ok(());
        }
        let (mut uses, mut next) = (self.engine.storages.pool.place_array::<Use>(count)?, 0);
        self.each_operand(&mut |_, at, _, operand| {
            (uses[next], next) = ((operand.storage, at as u32), next + 1)
        });
        sort_by(&mut uses, &|a, b| a < b);
        let result = (0..self.engine.storages.devices.count())
            .filter(|device| devices >> device & 1 == 1)
            .try_for_each(|device| self.place_parts_on(device, &uses, buffer));
        self.engine.storages.pool.remove(uses);
        result.and_then(|()| self.connect())
    }

    fn place_parts_on(&mut self, device: u8, uses: &[Use], buffer: &mut Command) -> Result<()> {
        self.choose_movable(device);
        for at in (0..self.vertices.len()).rev() {
            if self.vertices[at].index != NO_INDEX && self.device(at) == device {
                self.place_copied(at, uses, buffer)
                    .and_then(|()| self.place_padded(at, uses, buffer))
                    .map_err(|error| self.in_layer_of(at, error))?;
            }
        }
        Ok(())
    }

    /// Of the temporaries that are filled before they are read, those that are not written again.
    fn choose_movable(&mut self, device: u8) {
        self.choose_temporaries(device);
        for usage in self.usages.0.iter_mut() {
            let is_filled = matches!(usage.placement, Placement::Arena { .. });
            usage.placement =
                if is_filled { Placement::Filling { written_bytes: 0 } } else { Placement::Unchanged };
        }
        self.each_operand(&mut |graph, _, _, operand| {
            let placement = match graph.usages.placement(operand) {
                _ if !operand.access.writes() => return,
                Placement::Filling { written_bytes } => {
                    let written_bytes = written_bytes + operand.layout.size_bytes();
                    let whole = written_bytes == graph.engine.storages.table[operand.storage].size_bytes;
                    if whole { Placement::Movable } else { Placement::Filling { written_bytes } }
                }
                _ => Placement::Unchanged,
            };
            graph.usages.set_placement(operand, placement);
        });
    }

    /// The destination and the source of a command that only copies from one storage to another.
    fn copy(&self, at: usize) -> Option<[Operand; 2]> {
        let command = self.command(at);
        let (OpKind::Map, [Node { step: Step::Load(1), .. }]) = (&command.kind, command.epilogue()) else {
            return None;
        };
        let (to, from) = (command.operand(0), command.operand(1));
        (to.storage != from.storage).then_some([to, from])
    }

    fn place_copied(&mut self, at: usize, uses: &[Use], buffer: &mut Command) -> Result<()> {
        self.join_copies(at, buffer)?;
        let Some([to, from]) = self.copy(at) else { return Ok(()) };
        // A concatenation of parts that lie side by side in a later one already is a view of that.
        let is_view = self.usages.of(&from).is_some_and(|usage| usage.holds_parts);
        let (part, home) = if is_view { (to, from) } else { (from, to) };
        if self.move_part(&part, &home, at, uses, buffer)? {
            self.remove(at);
        }
        Ok(())
    }

    /// Makes one copy of this and those before it that it continues, such as of the pieces of a split.
    fn join_copies(&mut self, at: usize, buffer: &mut Command) -> Result<()> {
        let mut earlier = at;
        while let Some([to, from]) = self.copy(at)
            && let Some(next) = (0..earlier).rfind(|&other| self.vertices[other].index != NO_INDEX)
            && let Some([first_to, first_from]) = self.copy(next)
            && (self.device(next), first_to.storage, first_from.storage)
                == (self.device(at), to.storage, from.storage)
            && let Some(layouts) = (0..to.layout.rank()).find_map(|axis| {
                Some([
                    joined(&first_to.layout, &to.layout, axis)?,
                    joined(&first_from.layout, &from.layout, axis)?,
                ])
            })
        {
            self.command(at).unpack(buffer);
            [buffer.operands[0].layout, buffer.operands[1].layout] = layouts;
            if layouts[0].may_overlap_itself() || !self.is_accepted(at, buffer) {
                break;
            }
            self.store(at, buffer)?;
            self.remove(next);
            earlier = next;
        }
        Ok(())
    }

    fn place_padded(&mut self, at: usize, uses: &[Use], buffer: &mut Command) -> Result<()> {
        let Some(pad) = (self.vertices[at].index != NO_INDEX).then(|| self.constant_pad(at)).flatten() else {
            return Ok(());
        };
        let (padded, part) = (self.operand(at, 0), self.operand(at, 1));
        let Some([inside, border]) = inside_and_border(&padded.layout, &part.layout, &pad.before) else {
            return Ok(());
        };
        let mut fill = Command::new(self.command(at).name, OpKind::Map, &host::MAP);
        fill.push(padded.with(border))?;
        fill.epilogue.push(border.dtype, Step::Constant(pad.bits))?;
        if self.is_accepted(at, &fill) && self.move_part(&part, &padded.with(inside), at, uses, buffer)? {
            self.store(at, &fill)?;
            self.connected = false;
        }
        Ok(())
    }

    /// Moves the storage that `part` fills to `home`, a view of its shape, for all commands but the one at `copier`.
    /// Says whether it could.
    fn move_part(
        &mut self,
        part: &Operand,
        home: &Operand,
        copier: usize,
        uses: &[Use],
        buffer: &mut Command,
    ) -> Result<bool> {
        let layout = &part.layout;
        let uses = &uses[uses.partition_point(|&(storage, _)| storage < part.storage)..];
        let users =
            uses.iter().take_while(|&&(storage, _)| storage == part.storage).map(|&(_, at)| at as usize);
        let users = users.filter(|&at| at != copier);
        // Otherwise its readers would step over memory. Writers alone may, as they do into a channel shuffle.
        let keeps_rows = layout
            .axes()
            .zip(home.layout.strides())
            .all(|(axis, &stride)| !matches!(axis, (2.., 1 | -1)) || stride == axis.1);
        let possible = self.usages.placement(part) == Placement::Movable
            && matches!(self.usages.placement(home), Placement::Movable | Placement::Fixed)
            && layout.size_bytes() == self.engine.storages.table[part.storage].size_bytes
            && layout.is_dense();
        if !possible {
            return Ok(false);
        }
        let is_reader = |at: usize| {
            self.vertices[at].index != NO_INDEX
                && self.command(at).operands().skip(1).any(|input| input.storage == part.storage)
        };
        if !keeps_rows && (part.access.writes() || users.clone().any(is_reader)) {
            return Ok(false);
        }
        // Each storage has one try, which keeps the pass linear.
        self.usages.set_placement(part, Placement::Fixed);
        for commits in [false, true] {
            for at in users.clone() {
                if self.vertices[at].index == NO_INDEX {
                    continue;
                }
                self.command(at).unpack(buffer);
                for operand in buffer.operands.iter_mut().filter(|operand| operand.storage == part.storage) {
                    let Some(layout) = home.layout.seen_through(layout, &operand.layout) else {
                        return Ok(false);
                    };
                    (operand.layout, operand.storage) = (layout, home.storage);
                }
                if commits {
                    self.store(at, buffer)?;
                } else if buffer.operands[0].layout.may_overlap_itself() || !self.is_accepted(at, buffer) {
                    return Ok(false);
                }
            }
        }
        if let Some(usage) = self.usages.of_mut(home) {
            (usage.placement, usage.holds_parts) = (Placement::Fixed, true);
        }
        Ok(true)
    }
}

/// Both views as one, if `second` continues `first` along `axis`.
fn joined(first: &Layout, second: &Layout, axis: usize) -> Option<Layout> {
    let mut whole = Layout::scalar(first.dtype, first.offset_bytes);
    for (k, (ours, theirs)) in first.axes().zip(second.axes()).enumerate() {
        let stride = if ours.0 > 1 { ours.1 } else { theirs.1 };
        let fits = if k == axis {
            let distance = first.distance_bytes(stride.wrapping_mul(ours.0 as isize));
            ours.0.max(theirs.0) > 1
                && first.offset_bytes.wrapping_add_signed(distance) == second.offset_bytes
        } else {
            ours.0 == theirs.0
        };
        if !fits || (theirs.0 > 1 && theirs.1 != stride) {
            return None;
        }
        whole.push(if k == axis { ours.0 + theirs.0 } else { ours.0 }, stride);
    }
    ((first.dtype, first.rank()) == (second.dtype, second.rank())).then_some(whole)
}

/// Where a pad puts its input and its constant, if one view holds all of the latter: it pads one axis, at one end or
/// equally at both.
fn inside_and_border(padded: &Layout, input: &Layout, before: &[usize; MAX_RANK]) -> Option<[Layout; 2]> {
    let mut axes = (0..padded.rank()).filter(|&axis| padded.shape()[axis] != input.shape()[axis]);
    let (Some(axis), None) = (axes.next(), axes.next()) else { return None };
    let ((size, stride), start) = (padded.size_and_stride(axis), before[axis]);
    let end = start + input.shape()[axis];
    let slice = |start: usize, end: usize| padded.slice(axis as isize, start as isize, end as isize, 1).ok();
    let mut border = if start == 0 { slice(end, size) } else { slice(0, start) }?;
    if start > 0 && end < size {
        if size - end != start || border.rank() == MAX_RANK {
            return None;
        }
        border.push(2, stride * end as isize);
    }
    (!border.may_overlap_itself()).then_some([slice(start, end)?, border])
}
