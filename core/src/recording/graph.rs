//! A recording's commands as a graph: who writes what, who reads it, and what nobody else can see.

use super::{Recorded, Summary, storages};
use crate::command::{Access, Command, MAX_OPERANDS, Operand, Skeleton};
use crate::engine::{Engine, Kind};
use crate::memory::{NO_INDEX, Placed};
use crate::{Result, ensure};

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

/// What the passes know about one storage.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    references: u32,
    pub writes: u32,
    /// The last writer, as far as a pass has come.
    pub writer: u32,
    /// Only the recording names it, and it holds nothing between replays.
    pub temporary: bool,
    /// For the pass that is running.
    pub note: u32,
}

pub struct Graph<'e, 'm> {
    pub engine: &'e mut Engine<'m>,
    pub vertices: Placed<[Vertex]>,
    /// By storage.
    pub usage: Placed<[Usage]>,
}

impl<'e, 'm> Graph<'e, 'm> {
    pub fn new(engine: &'e mut Engine<'m>, first: u32, count: usize) -> Result<Self> {
        let mut vertices = engine.machine.pool.place_array::<Vertex>(count)?;
        let usage = match engine.machine.pool.place_array(engine.machine.storages.high_water() as usize) {
            Ok(usage) => usage,
            Err(error) => {
                engine.machine.pool.remove(vertices);
                return Err(error);
            }
        };
        let mut index = first;
        for vertex in vertices.iter_mut() {
            (vertex.index, index) = (index, engine.commands[index].next);
        }
        Ok(Self { engine, vertices, usage })
    }

    pub fn optimise(&mut self, summary: &mut Summary) -> Result<()> {
        self.find_private_storages();
        self.connect()?;
        self.drop_unread();
        self.fold(false)?;
        self.fuse()?;
        self.connect()?;
        self.fold(true)?;
        self.connect()?;
        self.mark_operands();
        self.lay_out_channels_last();
        self.pack_arenas(summary)
    }

    /// Links the commands that are left, and returns the first.
    pub fn finish(self) -> u32 {
        let mut first = NO_INDEX;
        for vertex in self.vertices.iter().rev().filter(|vertex| vertex.index != NO_INDEX) {
            self.engine.commands[vertex.index].next = core::mem::replace(&mut first, vertex.index);
        }
        self.engine.machine.pool.remove(self.vertices);
        self.engine.machine.pool.remove(self.usage);
        first
    }

    /// The position of the first command at or after `from` that is left.
    pub fn next(&self, from: usize) -> Option<usize> {
        (from..self.vertices.len()).find(|&at| self.vertices[at].index != NO_INDEX)
    }

    /// Calls `f` with the position of each command that is left, in order.
    pub fn try_each(&mut self, f: &mut dyn FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        let mut from = 0;
        while let Some(at) = self.next(from) {
            f(self, at)?;
            from = at + 1;
        }
        Ok(())
    }

    /// Calls `f` with the positions of each command that is left and of each operand with a storage.
    pub fn each_operand(&mut self, f: &mut dyn FnMut(&mut Self, usize, usize, &Operand)) {
        let _ = self.try_each(&mut |graph, at| {
            for slot in 0..graph.command(at).operands.len() {
                let operand = graph.command(at).operands[slot];
                if operand.storage < Operand::ARENA {
                    f(graph, at, slot, &operand);
                }
            }
            Ok(())
        });
    }

    pub fn recorded(&self, at: usize) -> &Recorded {
        &self.engine.commands[self.vertices[at].index]
    }

    pub fn recorded_mut(&mut self, at: usize) -> &mut Recorded {
        &mut self.engine.commands[self.vertices[at].index]
    }

    pub fn command(&self, at: usize) -> &Command {
        &self.recorded(at).command
    }

    pub fn is_custom(&self, at: usize) -> bool {
        matches!(self.command(at).skeleton, Skeleton::Custom(_))
    }

    pub fn usage(&mut self, operand: &Operand) -> &mut Usage {
        &mut self.usage[operand.storage as usize]
    }

    /// Whether the operand is written, and leaves nothing of its storage's old contents.
    pub fn replaces_storage(&self, operand: &Operand) -> bool {
        let (layout, size_bytes) =
            (&operand.layout, self.engine.machine.storages[operand.storage].size_bytes);
        operand.access == Access::Write && layout.size_bytes() == size_bytes
    }

    /// Whether the operand depends on the last writer of its storage: it reads, or keeps a part.
    pub fn depends(&self, operand: &Operand) -> bool {
        operand.storage < Operand::ARENA && !self.replaces_storage(operand)
    }

    /// What only the recording names is a temporary if it is blank, and constant if it is not written.
    fn find_private_storages(&mut self) {
        self.each_operand(&mut |graph, _, _, operand| {
            graph.usage(operand).references += 1;
            graph.usage(operand).writes += u32::from(operand.access.writes());
        });
        let machine = &mut self.engine.machine;
        for (storage, usage) in (0..).zip(self.usage.iter_mut()).filter(|(_, usage)| usage.references > 0) {
            if machine.storages[storage].references == usage.references
                && !machine.storages[storage].is_borrowed()
            {
                usage.temporary = machine.copies(storage).is_blank();
                if !usage.temporary && usage.writes == 0 {
                    machine.storages[storage].kind = Kind::Constant;
                }
            }
        }
    }

    /// Finds each operand's writer, and counts each command's readers.
    fn connect(&mut self) -> Result<()> {
        self.usage.iter_mut().for_each(|usage| (usage.writer, usage.writes) = (NOBODY, 0));
        self.try_each(&mut |graph, at| {
            graph.vertices[at].readers = u32::from(graph.is_custom(at));
            for slot in 0..graph.command(at).operands.len() {
                let operand = graph.command(at).operands[slot];
                let usage = graph.usage.get(operand.storage as usize).copied();
                graph.vertices[at].writers[slot] = usage.map_or(NOBODY, |usage| usage.writer);
                let unwritten = usage.is_some_and(|usage| usage.temporary && usage.writer == NOBODY);
                let name = graph.command(at).name;
                ensure!(
                    !(unwritten && operand.access.reads() && operand.is_tracked()),
                    Unwritten,
                    "{} reads a tensor that was never written",
                    name
                );
            }
            graph.count_readers(at, 1);
            graph.note_writes(at);
            Ok(())
        })?;
        for usage in self.usage.iter().filter(|usage| !usage.temporary) {
            if let Some(vertex) = self.vertices.get_mut(usage.writer as usize) {
                vertex.readers += 1;
            }
        }
        Ok(())
    }

    /// Makes a command the last writer of what it writes.
    pub fn note_writes(&mut self, at: usize) {
        let command = &self.engine.commands[self.vertices[at].index].command;
        for operand in command.operands.iter().filter(|operand| operand.access.writes()) {
            if let Some(usage) = self.usage.get_mut(operand.storage as usize) {
                (usage.writer, usage.writes) = (at as u32, usage.writes + 1);
            }
        }
    }

    /// Adds a command to the readers of its operands' writers, or with -1 takes it away.
    pub fn count_readers(&mut self, at: usize, change: i32) {
        for slot in 0..self.command(at).operands.len() {
            let writer = self.vertices[at].writers[slot];
            if writer != NOBODY && self.depends(&self.command(at).operands[slot]) {
                let readers = &mut self.vertices[writer as usize].readers;
                *readers = readers.wrapping_add_signed(change);
            }
        }
    }

    pub fn remove(&mut self, at: usize) {
        self.count_readers(at, -1);
        self.engine.release_command(core::mem::replace(&mut self.vertices[at].index, NO_INDEX));
    }

    /// Gives a command another body, and the references that go with it.
    pub fn replace(&mut self, at: usize, command: &Command, writers: &[u32; MAX_OPERANDS]) {
        self.count_readers(at, -1);
        let (machine, own) = (&mut self.engine.machine, &mut self.engine.commands[self.vertices[at].index]);
        storages(command).for_each(|storage| machine.storages[storage].references += 1);
        storages(&own.command).for_each(|storage| machine.release_storage(storage));
        own.command.assign(command);
        self.vertices[at].writers = *writers;
        self.count_readers(at, 1);
    }

    fn drop_unread(&mut self) {
        for at in (0..self.vertices.len()).rev() {
            if self.vertices[at].readers == 0 {
                self.remove(at);
            }
        }
    }

    pub fn is_constant(&self, operand: &Operand) -> bool {
        operand.storage == Operand::NO_STORAGE
            || self.engine.machine.storages[operand.storage].kind == Kind::Constant
    }

    /// Notes which operands are constant, and which a replay may have to fetch.
    fn mark_operands(&mut self) {
        self.each_operand(&mut |graph, at, slot, operand| {
            let (constant, writer) = (graph.is_constant(operand), graph.vertices[at].writers[slot]);
            let crosses = writer != NOBODY
                && graph.recorded(writer as usize).fixed.device != graph.recorded(at).fixed.device;
            let own = graph.recorded_mut(at);
            own.command.operands[slot].constant = constant && !operand.access.writes();
            own.inputs |= u16::from(operand.access.reads() && writer == NOBODY) << slot;
            own.crossings |= u16::from(operand.access.reads() && crosses) << slot;
        });
    }
}
