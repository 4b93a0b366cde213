//! The passes that end a recording, in their order, and the small ones among them.

use super::graph::{Graph, NOBODY};
use super::usage::Contents;
use crate::capacities::{FAST_PATHS, HOSTED, RECENT_WRITERS};
use crate::command::{Command, Operand};
use crate::engine::{Event, Kind};
use crate::memory::NO_INDEX;
use crate::{Result, error};

/// A pass may unpack commands into its second argument.
type Pass = fn(&mut Graph<'_, '_>, &mut Command) -> Result<()>;

const PASSES: [(&str, Pass); 9] = [
    ("find what is private", |graph, _| graph.find_private_storages()),
    ("drop what nobody reads", |graph, _| graph.drop_unread()),
    ("fold what is cheaper folded", |graph, buffer| graph.fold(buffer, false)),
    ("fuse", |graph, buffer| {
        if FAST_PATHS && HOSTED {
            graph.sample_frames(buffer)?;
        }
        graph.fuse(buffer)?;
        if FAST_PATHS && HOSTED { graph.fold_pads_into_resizes(buffer) } else { Ok(()) }
    }),
    ("fold the rest", |graph, buffer| graph.fold(buffer, true)),
    ("lay out", |graph, buffer| {
        if FAST_PATHS {
            graph.multiply_pixels_as_vectors(buffer)?;
        }
        graph.lay_out_channels_last(buffer)?;
        if FAST_PATHS { graph.place_parts(buffer) } else { Ok(()) }
    }),
    ("mark operands", |graph, buffer| graph.mark_operands(buffer)),
    ("pack", |graph, buffer| graph.pack_arenas(buffer)),
    ("plan", |graph, buffer| graph.plan(buffer)),
];

impl Graph<'_, '_> {
    pub fn run_passes(&mut self, buffer: &mut Command) -> Result<()> {
        for (name, pass) in PASSES {
            pass(self, buffer)?;
            if cfg!(debug_assertions) {
                self.check(name, buffer);
            }
        }
        Ok(())
    }

    /// What only the recording names is a temporary if it is blank, and constant if it is not written.
    fn find_private_storages(&mut self) -> Result<()> {
        self.each_command(&mut |graph, at| graph.note_writes(at));
        let storages = &mut self.engine.storages;
        for usage in self.usages.0.iter_mut() {
            let copies = storages.copies(usage.storage);
            let private = copies.state.references == usage.references && !copies.state.is_borrowed();
            usage.temporary = private && copies.is_blank();
            if usage.temporary {
                // The user may have frozen it after its op. Folding finds out whether it is constant.
                copies.state.kind = Kind::ReadWrite;
            } else if private && usage.writes == 0 {
                copies.state.kind = Kind::Constant;
            }
            if usage.writes > 0 && copies.state.kind == Kind::Constant {
                let error = error!(
                    ReadOnly,
                    "each replay would write a tensor that was made constant; compute it before the recording"
                );
                let writer = usage.writer as usize;
                return Err(self.in_layer_of(writer, error));
            }
        }
        self.connect()
    }

    pub fn drop_unread(&mut self) -> Result<()> {
        for at in (0..self.vertices.len()).rev() {
            if self.vertices[at].index != NO_INDEX && self.vertices[at].readers == 0 {
                self.remove(at);
            }
        }
        self.connect()
    }

    /// Notes which operands are constant, and what a replay has to look at before it starts.
    fn mark_operands(&mut self, buffer: &mut Command) -> Result<()> {
        self.try_each_command(&mut |graph, at| {
            graph.command(at).unpack(buffer);
            let mut has_constants = false;
            // A command reads before it writes.
            for (slot, operand) in buffer.operands.iter_mut().enumerate() {
                graph.mark_operand(at, slot, operand);
                has_constants |= operand.constant;
            }
            buffer.operands.iter().for_each(|operand| graph.note_contents(at, operand));
            if has_constants { graph.store(at, buffer) } else { Ok(()) }
        })
    }

    fn mark_operand(&mut self, at: usize, slot: usize, operand: &mut Operand) {
        let Some(contents) = self.usages.of(operand).map(|usage| usage.contents) else { return };
        let needs_old_bytes = operand.access.reads() || !operand.layout.is_dense();
        let untouched = self.vertices[at].writers[slot] == NOBODY;
        let inherits = needs_old_bytes && !contents.replaced && !self.is_within_a_recent_write(at, slot);
        let crosses = contents.devices & !(1 << self.device(at)) != 0;
        operand.constant = self.is_constant(operand);
        let entry = self.recorded_mut(at);
        entry.inputs |= u16::from(operand.access.reads() && untouched) << slot;
        entry.inherits |= u16::from(inherits) << slot;
        entry.crossings |= u16::from(needs_old_bytes && crosses) << slot;
    }

    /// Whether one of the last few writers of an operand's storage wrote all of its span. That spares
    /// a replay the search of every earlier command, as when each row is made from the one before.
    fn is_within_a_recent_write(&self, at: usize, slot: usize) -> bool {
        let span = self.operand(at, slot).layout.span();
        let mut writer = self.vertices[at].writers[slot];
        for _ in core::iter::repeat_n((), RECENT_WRITERS) {
            if writer == NOBODY || self.is_custom(writer as usize) {
                break;
            }
            let written = self.operand(writer as usize, 0).layout.span();
            if written.start <= span.start && span.end <= written.end {
                return true;
            }
            writer = self.vertices[writer as usize].writers[0];
        }
        false
    }

    fn note_contents(&mut self, at: usize, operand: &Operand) {
        if !operand.is_tracked_write() {
            return;
        }
        let (replaces, device) = (self.replaces_storage(operand), self.device(at));
        if let Some(contents) = self.usages.of_mut(operand).map(|usage| &mut usage.contents) {
            if replaces {
                *contents = Contents { replaced: true, devices: 0 };
            }
            contents.devices |= 1 << device;
        }
    }

    fn plan(&mut self, buffer: &mut Command) -> Result<()> {
        let total = self.vertices.iter().filter(|vertex| vertex.index != NO_INDEX).count();
        let progress = move |graph: &mut Self| {
            graph.engine.storages.devices.emit(&Event::Plan { done: graph.summary.launches, total });
        };
        // On bare metal nothing is built, so there is nothing to wait for.
        let progress = [progress; HOSTED as usize];
        self.engine.storages.packed.begin_count();
        self.try_each_command(&mut move |graph, at| {
            progress.iter().for_each(|emit| emit(graph));
            graph.engine.prepare(graph.vertices[at].index, buffer)?;
            graph.summary.launches += 1;
            let prepared = &graph.engine.commands[graph.vertices[at].index].prepared;
            graph.summary.packed_bytes += graph.engine.storages.packed.uncounted_bytes(prepared);
            Ok(())
        })?;
        progress.iter().for_each(|emit| emit(self));
        Ok(())
    }
}
