//! The checker: what must hold after every pass. It runs in tests and debug builds.
//!
//! Nothing that a user does can fail it, so a failure is a fault in the pass that it names.

use super::graph::{Graph, NOBODY};
use crate::Lane;
use crate::backend::Buffer;
use crate::capacities::RECENT_WRITERS;
use crate::command::{Command, OpKind, Operand};
use crate::elementwise::WHERE;
use crate::engine::Kind;
use crate::expr::{Node, Step};
use core::iter::successors;

/// The rule that is broken, if one is.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

impl Graph<'_, '_> {
    pub fn check(&mut self, pass: &str, command: &mut Command) {
        self.usages.0.iter_mut().for_each(|usage| (usage.writer, usage.writes) = (NOBODY, 0));
        self.each_command(&mut |graph, at| {
            graph.command(at).unpack(command);
            if let Err(fault) = graph.check_command(at, command).and_then(|()| graph.check_part(at)) {
                panic!("after the pass \"{pass}\", {fault}: {command:#?}");
            }
            graph.note_writes(at);
        });
    }

    fn check_command(&mut self, at: usize, command: &Command) -> Verdict {
        command.operands.iter().try_for_each(|operand| self.check_memory(at, operand))?;
        if self.is_custom(at) {
            return Ok(());
        }
        check_types_and_views(command)?;
        require(self.is_accepted(at, command), "its device refuses a command")
    }

    /// No element of a temporary that holds parts is written twice, as far as the last few writers show.
    fn check_part(&self, at: usize) -> Verdict {
        let Some(part) = self.command(at).written().next() else { return Ok(()) };
        if !self.usages.of(&part).is_some_and(|usage| usage.holds_parts) {
            return Ok(());
        }
        let writers = successors(self.live_writer(at, 0), |&writer| self.live_writer(writer, 0));
        let mut earlier = writers.take(RECENT_WRITERS).map(|writer| self.operand(writer, 0).layout);
        require(earlier.all(|other| other.is_apart_from(&part.layout)), "a part is written over another")
    }

    fn check_memory(&mut self, at: usize, operand: &Operand) -> Verdict {
        let (entry, writes) = (self.recorded(at), operand.access.writes());
        let (device, planned) = (entry.prepared.device, entry.planned);
        if operand.is_in_arena() {
            let inside = operand.layout.check(self.summary.arena_bytes).is_ok();
            require(inside && entry.prepared.arena != Buffer::NONE, "an operand is outside the arena")?;
            let writer = operand.arena_writer().filter(|&writer| (writer as usize) < at);
            return require(writes || writer.is_some(), "the arena is read before it is written");
        }
        let Some(&usage) = self.usages.of(operand) else {
            return require(operand.storage == Operand::NO_STORAGE && !writes, "a result has no storage");
        };
        let storages = &mut self.engine.storages;
        let Some((_, &storage)) = storages.table.entry(operand.storage) else {
            return Err("a storage is gone");
        };
        require(operand.layout.check(storage.size_bytes).is_ok(), "a view is outside its storage")?;
        let constant = storage.kind == Kind::Constant;
        require(!(constant && writes), "a constant is written")?;
        require(constant || !operand.constant, "a variable is taken for a constant")?;
        if !operand.is_tracked() {
            return Ok(());
        }
        let unwritten = usage.temporary && usage.writer == NOBODY;
        require(!(unwritten && operand.access.reads()), "a temporary is read before it is written")?;
        // A storage that is mapped gets its memory at the first replay.
        let placed = storage.maps > 0 || storages.copies(operand.storage).has_copy(device);
        require(placed || !planned, "an operand has no memory on its device")
    }
}

fn check_types_and_views(command: &Command) -> Verdict {
    let [destination, ..] = &command.operands[..] else { return Err("a command has no destination") };
    require(!destination.layout.may_overlap_itself(), "a destination repeats elements")?;
    check_window(command)?;
    check_expression(command, &command.prologue, &command.domain)?;
    check_expression(command, &command.epilogue, destination.layout.shape())?;
    let stored = match command.kind {
        OpKind::Convert => return Ok(()),
        OpKind::Scatter(..) => command.prologue.last(),
        _ => command.epilogue.last(),
    };
    let fits = stored.is_some_and(|node| node.dtype == destination.layout.dtype);
    require(fits, "a value is stored as another type")
}

/// A window that took over a pad still has its image's batch and channels, and each of a pool's reaches the image.
fn check_window(command: &Command) -> Verdict {
    let (OpKind::Conv2d(window, ..) | OpKind::Pool(window, _)) = &command.kind else { return Ok(()) };
    let shape = |slot: usize| command.operands.get(slot).map_or(&[][..], |operand| operand.layout.shape());
    let ([batch, outputs, places @ ..], [images, channels, sizes @ ..]) = (shape(0), shape(1)) else {
        return Err("a window has no image");
    };
    let fits = match command.kind {
        OpKind::Conv2d(_, groups, ..) => {
            shape(2).get(1).map(|inputs| inputs * groups as usize) == Some(*channels)
        }
        _ => outputs == channels,
    };
    require(
        fits && batch == images && [places.len(), sizes.len()] == [2, 2],
        "a window's image has another shape",
    )?;
    let reaches =
        |k: usize| (places[k] - 1) * (window.stride[k] as usize) < window.padding[k] as usize + sizes[k];
    require(
        matches!(command.kind, OpKind::Conv2d(..)) || (0..2).all(reaches),
        "a pool's window is past its image",
    )
}

fn check_expression(command: &Command, nodes: &[Node], shape: &[usize]) -> Verdict {
    for (at, node) in nodes.iter().enumerate() {
        let lane = |earlier: u8| nodes[..at].get(usize::from(earlier)).and_then(|node| node.dtype.lane());
        match node.step {
            Step::Load(slot) | Step::Position(slot) => {
                let operand = command.operands.get(usize::from(slot)).ok_or("an operand is missing")?;
                let loads = matches!(node.step, Step::Load(_));
                require(operand.layout.shape() == shape, "a view has another shape than its expression")?;
                require(loads == (operand.storage != Operand::NO_STORAGE), "a load has no memory")?;
                require(!loads || operand.layout.dtype == node.dtype, "a view is loaded as another type")?;
            }
            Step::Cast(from) => require(lane(from).is_some(), "a cast has no earlier value")?,
            Step::Apply(op, [a, b, c]) => {
                let computed =
                    lane(c).filter(|&lane| op.form(lane).is_some()).ok_or("an op lacks its type")?;
                let first = if *op == WHERE { Lane::Unsigned } else { computed };
                require(
                    lane(a) == Some(first) && lane(b) == Some(computed),
                    "an op's arguments differ in type",
                )?;
            }
            Step::Result => require(command.kind != OpKind::Map, "a map takes a result")?,
            Step::Constant(_) => {}
        }
    }
    Ok(())
}
