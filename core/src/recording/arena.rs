//! Packing a recording's temporaries into one arena for each device.

use super::Summary;
use super::graph::{Graph, NOBODY};
use super::planner::{Lifetime, Slot, pack};
use crate::Result;
use crate::command::{Access, Operand};
use crate::memory::POOL_ALIGN_BYTES;

/// In `Usage::note`: the storage keeps memory of its own. Else it counts the bytes written so far,
/// and later names the storage's slot.
const OUTSIDE: u32 = u32::MAX;
const WHOLE: u32 = u32::MAX - 1;

/// Each piece of a temporary is compared with all before it, so one of more pieces keeps its own memory.
const MAX_PIECES: usize = 256;

impl Graph<'_, '_> {
    pub fn pack_arenas(&mut self, summary: &mut Summary) -> Result<()> {
        for device in 0..self.engine.machine.devices.count() {
            let count = self.choose_temporaries(device);
            if count > 0 {
                let mut slots = self.engine.machine.pool.place_array(count)?;
                let result = self.pack_arena(device, &mut slots, summary);
                self.engine.machine.pool.remove(slots);
                result?;
            }
        }
        Ok(())
    }

    /// Numbers the temporaries that need no coherence: only this device's ops touch them, and each
    /// is written whole before it is read.
    fn choose_temporaries(&mut self, device: u8) -> usize {
        self.usage.iter_mut().for_each(|usage| usage.note = if usage.temporary { 0 } else { OUTSIDE });
        self.each_operand(&mut |graph, at, slot, operand| {
            let note = graph.usage(operand).note;
            let foreign = graph.is_custom(at) || graph.recorded(at).fixed.device != device;
            let reads = |other: &Operand| other.storage == operand.storage && other.access.reads();
            graph.usage(operand).note = match note {
                _ if foreign => OUTSIDE,
                OUTSIDE | WHOLE => note,
                _ if graph.command(at).operands.iter().any(reads) => OUTSIDE,
                _ if graph.replaces_storage(operand) => WHOLE,
                _ => graph.written_with(at, slot, operand, note).unwrap_or(OUTSIDE),
            };
        });
        let mut count = 0;
        for usage in self.usage.iter_mut() {
            let chosen = usage.note == WHOLE;
            usage.note = if chosen { count } else { OUTSIDE };
            count += u32::from(chosen);
        }
        count as usize
    }

    /// The bytes written after this piece, if it lies apart from the earlier ones, as in a concatenation.
    fn written_with(&self, at: usize, slot: usize, piece: &Operand, written: u32) -> Option<u32> {
        let (mut writer, mut pieces) = (self.vertices[at].writers[slot], 1);
        while writer != NOBODY {
            let earlier = &self.command(writer as usize).operands.first()?.layout;
            if pieces == MAX_PIECES || !earlier.is_apart_from(&piece.layout) {
                return None;
            }
            (writer, pieces) = (self.vertices[writer as usize].writers[0], pieces + 1);
        }
        let written = (written as usize).checked_add(piece.layout.size_bytes())?;
        let whole = written == self.engine.machine.storages[piece.storage].size_bytes;
        let note = if whole { WHOLE } else { u32::try_from(written).ok().filter(|&bytes| bytes < WHOLE)? };
        (piece.access == Access::Write).then_some(note)
    }

    fn pack_arena(&mut self, device: u8, slots: &mut [Slot], summary: &mut Summary) -> Result<()> {
        self.each_operand(&mut |graph, at, _, operand| {
            if let Some(slot) = slots.get_mut(graph.usage(operand).note as usize) {
                let size_bytes = graph.engine.machine.storages[operand.storage].size_bytes;
                let first = if slot.lifetime.size_bytes == 0 { at as u32 } else { slot.lifetime.first };
                slot.lifetime = Lifetime::new(size_bytes, first, at as u32);
            }
        });
        let (arena_bytes, peak_bytes) = pack(slots, POOL_ALIGN_BYTES)?;
        summary.arena_bytes += arena_bytes;
        summary.peak_bytes += peak_bytes;
        let arena = self.engine.machine.allocate_untracked(device, arena_bytes)?;
        let mut owned = false;
        self.each_operand(&mut |graph, at, index, operand| {
            if let Some(slot) = slots.get(graph.usage(operand).note as usize) {
                let own = graph.recorded_mut(at);
                own.fixed.arena = arena;
                own.owns_arena |= !core::mem::replace(&mut owned, true);
                own.command.operands[index].storage = Operand::ARENA;
                own.command.operands[index].layout.offset_bytes += slot.lifetime.offset_bytes;
                graph.engine.machine.release_storage(operand.storage);
            }
        });
        Ok(())
    }
}
