//! The passes that end a recording, in their order, and the small ones among them.

use super::graph::{Graph, NOBODY};
use super::usage::Contents;
use crate::capacities::RECENT_WRITERS;
use crate::command::Operand;
use crate::engine::Kind;
use crate::memory::NO_INDEX;
use crate::{Result, ensure};

type Pass = fn(&mut Graph<'_, '_>) -> Result<()>;

const PASSES: [(&str, Pass); 9] = [
    ("find what is private", |graph| graph.find_private_storages()),
    ("drop what nobody reads", |graph| graph.drop_unread()),
    ("fold what is cheaper folded", |graph| graph.fold(false)),
    ("fuse", |graph| graph.fuse()),
    ("fold the rest", |graph| graph.fold(true)),
    ("lay out", |graph| graph.lay_out_channels_last()),
    ("mark operands", |graph| graph.mark_operands()),
    ("pack", |graph| graph.pack_arenas()),
    ("plan", |graph| graph.plan()),
];

impl Graph<'_, '_> {
    pub fn run_passes(&mut self) -> Result<()> {
        for (name, pass) in PASSES {
            pass(self)?;
            if cfg!(debug_assertions) {
                self.check(name);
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
            let private = copies.own.references == usage.references && !copies.own.is_borrowed();
            usage.temporary = private && copies.is_blank();
            if usage.temporary {
                // The user may have frozen it after its op. Folding finds out whether it is constant.
                copies.own.kind = Kind::ReadWrite;
            } else if private && usage.writes == 0 {
                copies.own.kind = Kind::Constant;
            }
            ensure!(
                usage.writes == 0 || copies.own.kind != Kind::Constant,
                ReadOnly,
                "each replay would write a tensor that was made constant; compute it before the recording"
            );
        }
        self.connect()
    }

    fn drop_unread(&mut self) -> Result<()> {
        for at in (0..self.vertices.len()).rev() {
            if self.vertices[at].index != NO_INDEX && self.vertices[at].readers == 0 {
                self.remove(at);
            }
        }
        self.connect()
    }

    /// Notes which operands are constant, and what a replay has to look at before it starts.
    fn mark_operands(&mut self) -> Result<()> {
        self.each_command(&mut |graph, at| {
            // A command reads before it writes.
            let count = graph.command(at).operands.len();
            (0..count).for_each(|slot| graph.mark_operand(at, slot));
            (0..count).for_each(|slot| graph.note_contents(at, graph.command(at).operands[slot]));
        });
        Ok(())
    }

    fn mark_operand(&mut self, at: usize, slot: usize) {
        let operand = self.command(at).operands[slot];
        let Some(contents) = self.usages.of(&operand).map(|usage| usage.contents) else { return };
        let needs_old_bytes = operand.access.reads() || !operand.layout.is_dense();
        let untouched = self.vertices[at].writers[slot] == NOBODY;
        let inherits = needs_old_bytes && !contents.replaced && !self.is_within_a_recent_write(at, slot);
        let crosses = contents.devices & !(1 << self.device(at)) != 0;
        let constant = self.is_constant(&operand);
        let own = self.recorded_mut(at);
        own.command.operands[slot].constant = constant;
        own.inputs |= u16::from(operand.access.reads() && untouched) << slot;
        own.inherits |= u16::from(inherits) << slot;
        own.crossings |= u16::from(needs_old_bytes && crosses) << slot;
    }

    /// Whether one of the last few writers of an operand's storage wrote all of its span. That spares
    /// a replay the search of every earlier command, as when each row is made from the one before.
    fn is_within_a_recent_write(&self, at: usize, slot: usize) -> bool {
        let operand = &self.command(at).operands[slot];
        let mut writer = self.vertices[at].writers[slot];
        for _ in 0..RECENT_WRITERS {
            if writer == NOBODY || self.is_custom(writer as usize) {
                break;
            }
            let (span, written) = (operand.layout.span(), self.command(writer as usize).operands[0].layout.span());
            if written.start <= span.start && span.end <= written.end {
                return true;
            }
            writer = self.vertices[writer as usize].writers[0];
        }
        false
    }

    fn note_contents(&mut self, at: usize, operand: Operand) {
        if !operand.is_tracked_write() {
            return;
        }
        let (replaces, device) = (self.replaces_storage(&operand), self.device(at));
        if let Some(contents) = self.usages.of_mut(&operand).map(|usage| &mut usage.contents) {
            if replaces {
                *contents = Contents { replaced: true, devices: 0 };
            }
            contents.devices |= 1 << device;
        }
    }

    fn plan(&mut self) -> Result<()> {
        self.try_each_command(&mut |graph, at| {
            graph.engine.prepare(graph.vertices[at].index)?;
            graph.summary.launches += 1;
            graph.summary.packed_bytes += graph.recorded(at).prepared.plan.packed_bytes;
            Ok(())
        })
    }
}
