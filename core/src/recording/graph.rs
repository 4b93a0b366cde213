//! A recording's commands as a graph: who writes what, and who reads it.

use super::Summary;
use super::usage::Usages;
use crate::command::{Access, Command, MAX_OPERANDS, OpKind, Operand};
use crate::engine::commands::{Recorded, StoredCommand};
use crate::engine::{Engine, Kind};
use crate::memory::{NO_INDEX, Placed};
use crate::storage::check_overlap;
use crate::{Error, Result, ensure};

/// Commands are named by their position in the recording.
pub const NOBODY: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub struct Vertex {
    /// In the engine's table; `NO_INDEX` once the command is folded, fused or dropped.
    pub index: u32,
    /// The operands that need what it wrote, and one more if the user can see that.
    pub readers: u32,
    /// For each operand, the last command that wrote its storage before.
    pub writers: [u32; MAX_OPERANDS],
}

pub struct Graph<'e, 'm> {
    pub engine: &'e mut Engine<'m>,
    pub vertices: Placed<[Vertex]>,
    pub usages: Usages,
    pub summary: Summary,
    /// Whether the writers and readers are those of the commands as they are now.
    pub connected: bool,
}

impl<'e, 'm> Graph<'e, 'm> {
    pub fn new(engine: &'e mut Engine<'m>, first: u32, count: usize) -> Result<Self> {
        let (pool, commands) = (&mut engine.storages.pool, &engine.commands);
        let mut vertices = pool.place_array::<Vertex>(count)?;
        let mut index = first;
        for vertex in vertices.iter_mut() {
            (vertex.index, index) = (index, commands[index].next);
        }
        match Usages::new(pool, vertices.iter().flat_map(|vertex| commands[vertex.index].command.storages()))
        {
            Ok(usages) => Ok(Self {
                engine,
                vertices,
                usages,
                summary: Summary { recorded: count, ..Summary::default() },
                connected: false,
            }),
            Err(error) => {
                pool.remove(vertices);
                Err(error)
            }
        }
    }

    /// Links the commands that are left, and returns the first.
    pub fn finish(self) -> u32 {
        let mut first = NO_INDEX;
        for vertex in self.vertices.iter().rev().filter(|vertex| vertex.index != NO_INDEX) {
            self.engine.commands[vertex.index].next = core::mem::replace(&mut first, vertex.index);
        }
        self.engine.storages.pool.remove(self.vertices);
        self.engine.storages.pool.remove(self.usages.0);
        first
    }

    /// Calls `f` with the position of each command that is left, in order.
    pub fn try_each_command(&mut self, f: &mut dyn FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        for at in 0..self.vertices.len() {
            if self.vertices[at].index != NO_INDEX {
                f(self, at).map_err(|error| self.in_layer_of(at, error))?;
            }
        }
        Ok(())
    }

    /// Names a command's layer in its error.
    #[inline(always)]
    pub fn in_layer_of(&self, at: usize, error: Error) -> Error {
        self.engine.in_layer_of(self.vertices.get(at).map_or(NO_INDEX, |vertex| vertex.index), error)
    }

    pub fn each_command(&mut self, f: &mut dyn FnMut(&mut Self, usize)) {
        let _ = self.try_each_command(&mut |graph, at| {
            f(graph, at);
            Ok(())
        });
    }

    /// Calls `f` for each command, while the usages name the last writers before it.
    pub fn follow_writes(&mut self, f: &mut dyn FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        self.usages.0.iter_mut().for_each(|usage| usage.writer = NOBODY);
        self.try_each_command(&mut |graph, at| f(graph, at).map(|()| graph.note_writes(at)))?;
        self.connected = false;
        self.connect()
    }

    /// Calls `f` with the positions of each command that is left and of each operand with a storage.
    pub fn each_operand(&mut self, f: &mut dyn FnMut(&mut Self, usize, usize, &Operand)) {
        self.each_command(&mut |graph, at| {
            for slot in 0..graph.command(at).operand_count() {
                let operand = graph.operand(at, slot);
                if operand.has_storage() {
                    f(graph, at, slot, &operand);
                }
            }
        });
    }

    /// Replaces each operand with a storage for which `new` returns another.
    pub fn change_operands(
        &mut self,
        buffer: &mut Command,
        new: &mut dyn FnMut(&mut Self, usize, usize, &Operand) -> Option<Operand>,
    ) -> Result<()> {
        self.try_each_command(&mut |graph, at| {
            let mut changed = false;
            for slot in 0..graph.command(at).operand_count() {
                let operand = graph.operand(at, slot);
                let Some(new) = operand.has_storage().then(|| new(graph, at, slot, &operand)).flatten()
                else {
                    continue;
                };
                if !graph.engine.replace_plain_operand(graph.vertices[at].index, slot, &new) {
                    if !core::mem::replace(&mut changed, true) {
                        graph.command(at).unpack(buffer);
                    }
                    buffer.operands[slot] = new;
                }
            }
            if changed { graph.store(at, buffer) } else { Ok(()) }
        })
    }

    pub fn recorded(&self, at: usize) -> &Recorded {
        &self.engine.commands[self.vertices[at].index]
    }

    pub fn recorded_mut(&mut self, at: usize) -> &mut Recorded {
        &mut self.engine.commands[self.vertices[at].index]
    }

    pub fn command(&self, at: usize) -> &StoredCommand {
        &self.recorded(at).command
    }

    #[inline]
    pub fn operand(&self, at: usize, slot: usize) -> Operand {
        self.command(at).operand(slot)
    }

    pub fn store(&mut self, at: usize, command: &Command) -> Result<()> {
        self.engine.store_command(self.vertices[at].index, command)
    }

    pub fn device(&self, at: usize) -> u8 {
        self.recorded(at).prepared.device
    }

    pub fn is_custom(&self, at: usize) -> bool {
        matches!(self.command(at).kind, OpKind::Custom(_))
    }

    /// Whether `command` could take the place of the one at `at`.
    pub fn is_accepted(&self, at: usize, command: &Command) -> bool {
        check_overlap(command).is_ok() && self.engine.storages.devices.supports(self.device(at), command)
    }

    pub fn is_constant(&self, operand: &Operand) -> bool {
        operand.storage == Operand::NO_STORAGE
            || self.engine.storages.table[operand.storage].kind == Kind::Constant
    }

    /// Whether the operand is written, and leaves nothing of its storage's old contents.
    pub fn replaces_storage(&self, operand: &Operand) -> bool {
        let (layout, size_bytes) = (&operand.layout, self.engine.storages.table[operand.storage].size_bytes);
        operand.access == Access::Write && layout.size_bytes() == size_bytes
    }

    /// Whether the operand depends on the last writer of its storage: it reads, or keeps a part.
    pub fn depends(&self, operand: &Operand) -> bool {
        operand.has_storage() && !self.replaces_storage(operand)
    }

    /// Closes the gaps that removed commands left, finds each operand's writer, and counts each command's readers.
    pub fn connect(&mut self) -> Result<()> {
        if core::mem::replace(&mut self.connected, true) {
            return Ok(());
        }
        let mut count = 0;
        self.each_command(&mut |graph, at| {
            graph.vertices.swap(count, at);
            count += 1;
        });
        self.usages.0.iter_mut().for_each(|usage| (usage.writer, usage.writes) = (NOBODY, 0));
        self.try_each_command(&mut |graph, at| {
            graph.vertices[at].readers = u32::from(graph.is_custom(at));
            for slot in 0..graph.command(at).operand_count() {
                let (name, operand) = (graph.command(at).name, graph.operand(at, slot));
                let writer = graph.usages.writer(&operand);
                graph.vertices[at].writers[slot] = writer;
                let blank =
                    writer == NOBODY && graph.usages.of(&operand).is_some_and(|usage| usage.temporary);
                let reads = operand.access.reads() && operand.is_tracked();
                ensure!(!(blank && reads), Unwritten, "{} reads a tensor that was never written", name);
            }
            graph.count_readers(at, 1);
            graph.note_writes(at);
            Ok(())
        })?;
        for usage in self.usages.0.iter().filter(|usage| !usage.temporary) {
            if let Some(vertex) = self.vertices.get_mut(usage.writer as usize) {
                vertex.readers += 1;
            }
        }
        Ok(())
    }

    /// Makes a command the last writer of what it writes.
    pub fn note_writes(&mut self, at: usize) {
        let command = &self.engine.commands[self.vertices[at].index].command;
        for operand in command.written() {
            if let Some(usage) = self.usages.of_mut(&operand) {
                (usage.writer, usage.writes) = (at as u32, usage.writes + 1);
            }
        }
    }

    /// Adds a command to the readers of its operands' writers, or with -1 takes it away.
    fn count_readers(&mut self, at: usize, change: i32) {
        for slot in 0..self.command(at).operand_count() {
            let writer = self.vertices[at].writers[slot];
            if writer != NOBODY && self.depends(&self.operand(at, slot)) {
                let readers = &mut self.vertices[writer as usize].readers;
                *readers = readers.wrapping_add_signed(change);
            }
        }
    }

    pub fn remove(&mut self, at: usize) {
        self.connected = false;
        self.count_readers(at, -1);
        self.engine.release_command(core::mem::replace(&mut self.vertices[at].index, NO_INDEX));
    }

    /// Puts another command in the place of one, with the writers of its operands.
    pub fn replace(&mut self, at: usize, command: &Command, writers: &[u32; MAX_OPERANDS]) -> Result<()> {
        self.count_readers(at, -1);
        self.store(at, command)?;
        self.vertices[at].writers = *writers;
        self.count_readers(at, 1);
        Ok(())
    }
}
