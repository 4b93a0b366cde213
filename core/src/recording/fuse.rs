//! Fusion: a command whose result has one reader moves into that reader.

use super::graph::{Graph, NOBODY};
use super::splice::{Part, Splice};
use crate::Result;
use crate::capacities::{FAST_PATHS, HOSTED};
use crate::command::{Command, OpKind};
use crate::memory::NO_INDEX;
use crate::storage::HOST;

/// A result is widely repeated if its reader has this many elements, and this many for each of the result's.
const REPEATED_LEN: usize = 8192;
const REPEATS: usize = 16;

impl Graph<'_, '_> {
    pub fn fuse(&mut self, buffer: &mut Command) -> Result<()> {
        let mut splice = Splice::new(buffer);
        self.engine.storages.expect_fused_epilogues();
        self.usages.0.iter_mut().for_each(|usage| usage.writer = NOBODY);
        self.try_each_command(&mut |graph, at| {
            if FAST_PATHS {
                graph.fold_into_window(at, splice.command)?;
            }
            graph.fuse_operands(at, false, &mut splice)?;
            // A map had better join another producer than a pad, which may yet shrink to a fill of its border.
            if FAST_PATHS {
                graph.fuse_operands(at, true, &mut splice)?;
            }
            if FAST_PATHS && HOSTED {
                graph.fold_norm(at, &mut splice)?;
            }
            graph.note_writes(at);
            Ok(())
        })?;
        self.connected = false;
        self.connect()
    }

    /// Fuses either the producers that are `pads`, or the others.
    #[inline(always)]
    fn fuse_operands(&mut self, at: usize, pads: bool, splice: &mut Splice<'_>) -> Result<()> {
        let mut slot = 1;
        while !self.is_custom(at) && slot < self.command(at).operand_count() {
            let is_due = !FAST_PATHS || self.is_padded(at, slot) == pads;
            // Each fusion may leave another producer with this command as its only reader.
            slot = if is_due && self.fuse_operand(at, slot, splice)? { 1 } else { slot + 1 };
        }
        Ok(())
    }

    fn is_padded(&self, at: usize, slot: usize) -> bool {
        self.live_writer(at, slot).is_some_and(|from| matches!(self.command(from).kind, OpKind::Pad(..)))
    }

    /// The command that wrote an operand's storage last, unless it is gone.
    pub fn live_writer(&self, at: usize, slot: usize) -> Option<usize> {
        let from = self.vertices[at].writers[slot] as usize;
        self.vertices.get(from).filter(|vertex| vertex.index != NO_INDEX).map(|_| from)
    }

    /// Gives a command's destination its earlier writer back, before the command is removed.
    #[inline(always)]
    pub fn forget_write(&mut self, at: usize) {
        let result = self.operand(at, 0);
        if let Some(usage) = self.usages.of_mut(&result).filter(|usage| usage.writer == at as u32) {
            usage.writer = self.vertices[at].writers[0];
        }
    }

    /// Removes a command that other commands have taken over, once the last of its readers has.
    pub fn remove_if_unread(&mut self, at: usize) {
        if self.vertices[at].readers == 0 {
            self.forget_write(at);
            self.remove(at);
        }
    }

    /// The writer of an operand, if it has no other reader and can wait until the operand's command runs.
    pub fn movable_writer(&self, at: usize, slot: usize) -> Option<usize> {
        let from = self.vertices[at].writers[slot] as usize;
        self.vertices.get(from).filter(|vertex| vertex.index != NO_INDEX && vertex.readers == 1)?;
        self.can_wait(from, at, slot).then_some(from)
    }

    /// Whether the writer of an operand would give the same values if it ran as part of the operand's command.
    #[inline(always)]
    pub fn can_wait(&self, from: usize, at: usize, slot: usize) -> bool {
        let (destination, writers) = (self.operand(from, 0), self.vertices[from].writers);
        let unchanged = self.command(from).operands().zip(writers).skip(1).all(|(input, writer)| {
            let last = self.usages.writer(&input);
            self.is_constant(&input) || last == writer || last == from as u32
        });
        let together = self.device(from) == self.device(at);
        // A view of another type reads the result's bytes, and fusing passes on only its values.
        let same_type = destination.layout.dtype == self.operand(at, slot).layout.dtype;
        let whole = !self.is_custom(from) && self.replaces_storage(&destination);
        together && unchanged && same_type && whole
    }

    /// Whether the host would compute a small result again and again if it moved into its reader, as a scale for each
    /// column. A launch of its own costs less there, and the reader's epilogue can stay a chain.
    fn is_widely_repeated(&self, from: usize, at: usize, slot: usize) -> bool {
        let (made, read) = (self.operand(from, 0).layout.len(), self.operand(at, slot).layout.len());
        self.device(at) == HOST && read >= REPEATED_LEN && read / REPEATS >= made
    }

    fn fuse_operand(&mut self, at: usize, slot: usize, splice: &mut Splice<'_>) -> Result<bool> {
        let Some(from) = self.movable_writer(at, slot) else { return Ok(false) };
        let producer = Part { command: self.command(from), writers: &self.vertices[from].writers };
        let consumer = Part { command: self.command(at), writers: &self.vertices[at].writers };
        if FAST_PATHS && self.is_widely_repeated(from, at, slot) {
            return Ok(false);
        }
        let is_unfused = |part: Part<'_>| !part.command.host.takes_fused;
        if self.device(at) == HOST && (is_unfused(producer) || is_unfused(consumer)) {
            return Ok(false);
        }
        let is_map = |part: Part<'_>| matches!(part.command.kind, OpKind::Map);
        // A map that is only copied had better keep its kernel, which in firmware may be a loop made for it.
        let appends_first = !FAST_PATHS && consumer.command.epilogue().len() == 1;
        let mut inlined = !appends_first;
        loop {
            let spliced = match inlined {
                true => is_map(producer) && splice.inline(producer, consumer, slot).is_some(),
                false => is_map(consumer) && splice.append(producer, consumer, slot).is_some(),
            };
            if spliced && self.is_accepted(at, splice.command) {
                break;
            }
            if FAST_PATHS && HOSTED && !inlined && self.spread(from, at, slot, splice) {
                break;
            }
            if inlined == appends_first {
                return Ok(false);
            }
            inlined = !inlined;
        }
        self.take_over(from, at, splice, !inlined).map(|()| true)
    }

    /// Puts the splice of a producer and its consumer at `at` in the place of both.
    #[inline(always)]
    pub fn take_over(
        &mut self,
        from: usize,
        at: usize,
        splice: &Splice<'_>,
        is_appended: bool,
    ) -> Result<()> {
        self.forget_write(from);
        self.replace(at, splice.command, &splice.writers)?;
        if HOSTED && is_appended {
            // The producer gave the op kind, so its layer stays, and the consumer's goes with its entry.
            let layers = (self.recorded(from).layer, self.recorded(at).layer);
            (self.recorded_mut(at).layer, self.recorded_mut(from).layer) = layers;
        }
        self.remove(from);
        Ok(())
    }
}
