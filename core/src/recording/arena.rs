//! Packing a recording's temporaries into one arena for each device.

use super::graph::{Graph, NOBODY};
use super::planner::{Lifetime, Packing, pack};
use super::usage::Placement;
use crate::capacities::{FAST_PATHS, POOL_ALIGN_BYTES};
use crate::command::{Access, Command, Operand};
use crate::{Layout, Result};

/// Each piece of a temporary is compared with all before it, so one of more pieces keeps its own memory.
const MAX_PIECES: usize = 256;

impl Graph<'_, '_> {
    pub fn pack_arenas(&mut self, buffer: &mut Command) -> Result<()> {
        let mut used = 0u32;
        self.each_command(&mut |graph, at| used |= 1 << graph.device(at));
        for device in (0..self.engine.storages.devices.count()).filter(|device| used >> device & 1 == 1) {
            self.choose_temporaries(device);
            let mut round = 0;
            while let count @ 1.. = self.number_blocks() {
                let mut blocks = self.engine.storages.pool.place_array(count)?;
                let packed = self.try_arena(buffer, device, &mut blocks, round);
                self.engine.storages.pool.remove(blocks);
                if packed? {
                    break;
                }
                round += 1;
            }
        }
        Ok(())
    }

    /// Chooses the temporaries that need no coherence: only this device's ops touch them, and each
    /// is written whole before it is read.
    pub fn choose_temporaries(&mut self, device: u8) {
        self.usages.place_temporaries(Placement::Filling { written_bytes: 0 });
        self.each_operand(&mut |graph, at, slot, operand| {
            let reads = |other: Operand| other.storage == operand.storage && other.access.reads();
            let placement = match graph.usages.placement(operand) {
                _ if graph.is_custom(at) || graph.device(at) != device => None,
                Placement::Filling { .. }
                    if FAST_PATHS && graph.usages.of(operand).is_some_and(|usage| usage.holds_parts) =>
                {
                    Some(Placement::Arena { block: 0 })
                }
                Placement::Filling { .. } if graph.command(at).operands().any(reads) => None,
                Placement::Filling { .. } if graph.replaces_storage(operand) => {
                    Some(Placement::Arena { block: 0 })
                }
                Placement::Filling { written_bytes } => graph.with_piece(at, slot, operand, written_bytes),
                decided => Some(decided),
            };
            graph.usages.set_placement(operand, placement.unwrap_or(Placement::Unchanged));
        });
    }

    /// The placement after this piece, if it lies apart from the earlier ones, as in a concatenation.
    fn with_piece(&self, at: usize, slot: usize, piece: &Operand, written_bytes: usize) -> Option<Placement> {
        let (mut writer, mut pieces) = (self.vertices[at].writers[slot], 1);
        while writer != NOBODY {
            let earlier = self.operand(writer as usize, 0).layout;
            if pieces == MAX_PIECES || !earlier.is_apart_from(&piece.layout) {
                return None;
            }
            (writer, pieces) = (self.vertices[writer as usize].writers[0], pieces + 1);
        }
        let written_bytes = written_bytes + piece.layout.size_bytes();
        let whole = written_bytes == self.engine.storages.table[piece.storage].size_bytes;
        let placement =
            if whole { Placement::Arena { block: 0 } } else { Placement::Filling { written_bytes } };
        (piece.access == Access::Write).then_some(placement)
    }

    /// Numbers the temporaries that are chosen, and counts them.
    fn number_blocks(&mut self) -> usize {
        let mut count = 0;
        for usage in self.usages.0.iter_mut() {
            if let Placement::Arena { block } = &mut usage.placement {
                (*block, count) = (count, count + 1);
            }
        }
        count as usize
    }

    fn block_of(&self, operand: &Operand) -> Option<usize> {
        let Placement::Arena { block } = self.usages.placement(operand) else { return None };
        Some(block as usize)
    }

    fn in_arena(&self, operand: &Operand, blocks: &[Lifetime]) -> Option<Layout> {
        let mut layout = operand.layout;
        layout.offset_bytes += blocks[self.block_of(operand)?].offset_bytes;
        Some(layout)
    }

    /// Moves the chosen temporaries into an arena, unless the device refuses the offset of some.
    fn try_arena(
        &mut self,
        buffer: &mut Command,
        device: u8,
        blocks: &mut [Lifetime],
        round: usize,
    ) -> Result<bool> {
        self.each_operand(&mut |graph, at, _, operand| {
            if let Some(block) = graph.block_of(operand).map(|block| &mut blocks[block]) {
                let size_bytes = graph.engine.storages.table[operand.storage].size_bytes;
                let first = if block.size_bytes == 0 { at as u32 } else { block.first };
                *block = Lifetime::new(size_bytes, first, at as u32);
            }
        });
        let Packing { arena_bytes, peak_bytes } =
            pack(&mut self.engine.storages.pool, blocks, POOL_ALIGN_BYTES)?;
        if self.withdraw_refused(buffer, round, &|graph, operand| graph.in_arena(operand, blocks)) {
            return Ok(false);
        }
        let arena = self.engine.storages.allocate_untracked(device, arena_bytes)?;
        self.summary.arena_bytes += arena_bytes;
        self.summary.peak_bytes += peak_bytes;
        let mut owned = false;
        self.change_operands(buffer, &mut |graph, at, slot, operand| {
            let layout = graph.in_arena(operand, blocks)?;
            let entry = graph.recorded_mut(at);
            entry.prepared.arena = arena;
            entry.owns_arena |= !core::mem::replace(&mut owned, true);
            let writer = Some(graph.vertices[at].writers[slot]).filter(|&writer| writer != NOBODY);
            Some(operand.in_arena(layout, writer.filter(|_| graph.depends(operand))))
        })?;
        Ok(true)
    }
}
