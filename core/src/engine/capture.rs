//! Capturing commands into the engine's table, for `recording` to optimise and replay.

use super::Engine;
use super::commands::{Recorded, StoredCommand};
use crate::capacities::{COMMANDS_ON_STACK, HOSTED};
use crate::command::{Command, MAX_OPERANDS, Operand};
use crate::error::Topic;
use crate::memory::NO_INDEX;
use crate::storage::{LayerId, PreparedLaunch};
use crate::{Error, Result, ensure};

/// The recording that is being made.
pub struct Capture {
    pub first: u32,
    pub last: u32,
    pub count: usize,
    /// The scopes that were open at the start, and whether the last is the recording's own.
    pub scope_depth: usize,
    pub scoped: bool,
    pub failure: Option<Error>,
    /// [`Engine::record_command`], which a firmware that makes no recording thus leaves out.
    pub(super) record: fn(&mut Engine<'_>, &Command, u8, u32) -> Result<()>,
}

impl Engine<'_> {
    /// Starts capturing ops and launches in place of running them. Other calls act at once.
    ///
    /// When it ends, whatever no tensor names any more is a temporary. With `scoped`, the recording
    /// is also a scope, so that only the outputs named then are left.
    pub fn record_begin(&mut self, scoped: bool) -> Result<()> {
        ensure!(self.capture.is_none(), State, "a recording is being made already");
        if scoped {
            self.scope_begin()?;
        }
        let scope_depth = self.scope_depth();
        self.capture = Some(Capture {
            first: NO_INDEX,
            last: NO_INDEX,
            count: 0,
            scope_depth,
            scoped,
            failure: None,
            record: |engine, command, device, object| engine.record_command(command, device, object),
        });
        Ok(())
    }

    fn record_command(&mut self, command: &Command, device: u8, object: u32) -> Result<()> {
        let index = self.commands.insert(Topic::Commands, || Recorded {
            command: StoredCommand::EMPTY,
            prepared: PreparedLaunch { device, ..PreparedLaunch::default() },
            next: NO_INDEX,
            object: NO_INDEX,
            layer: LayerId::default(),
            inputs: 0,
            inherits: 0,
            crossings: 0,
            planned: false,
            owns_arena: false,
        })?;
        self.fill_entry(index, command, object).inspect_err(|_| self.release_command(index))?;
        if let Some(capture) = &mut self.capture {
            *if capture.last == NO_INDEX {
                &mut capture.first
            } else {
                &mut self.commands[capture.last].next
            } = index;
            (capture.last, capture.count) = (index, capture.count + 1);
        }
        Ok(())
    }

    fn fill_entry(&mut self, index: u32, command: &Command, object: u32) -> Result<()> {
        let referenced = object == NO_INDEX || self.add_object_reference(object);
        ensure!(referenced, Limit, "a kernel is recorded at most 65534 times");
        self.commands[index].object = object;
        if HOSTED {
            self.commands[index].layer = self.storages.layers.keep_current(&mut self.storages.pool)?;
        }
        self.store_command(index, command)?;
        for operand in command.operands.iter().filter(|operand| operand.has_storage()) {
            self.storages.table[operand.storage].recorded_result |= operand.access.writes();
        }
        Ok(())
    }

    /// Gives an entry another command, and the references that go with it. A failure changes nothing.
    pub(crate) fn store_command(&mut self, index: u32, command: &Command) -> Result<()> {
        let (storages, stored) = (&mut self.storages, &mut self.commands[index].command);
        let old_storages: heapless::Vec<u32, MAX_OPERANDS> = stored.storages().collect();
        stored.store(command, &mut self.command_memory, &mut storages.pool)?;
        for operand in command.operands.iter().filter(|operand| operand.has_storage()) {
            storages.table[operand.storage].references += 1;
        }
        old_storages.iter().for_each(|&storage| storages.release_storage(storage));
        Ok(())
    }

    /// Replaces an operand where it lies, with its reference. False if operands are compact, and so cannot be.
    pub(crate) fn replace_plain_operand(&mut self, index: u32, slot: usize, new: &Operand) -> bool {
        let Some(operand) = self.commands[index].command.plain_operands_mut().get_mut(slot) else {
            return false;
        };
        let old = core::mem::replace(operand, *new);
        if new.has_storage() {
            self.storages.table[new.storage].references += 1;
        }
        if old.has_storage() {
            self.storages.release_storage(old.storage);
        }
        true
    }

    /// Gives `f` a command to unpack stored ones into.
    #[inline]
    pub(crate) fn with_buffer<T>(
        &mut self,
        f: impl FnOnce(&mut Self, &mut Command) -> Result<T>,
    ) -> Result<T> {
        if COMMANDS_ON_STACK {
            return f(self, &mut Command::default());
        }
        let mut buffer = match self.command_memory.buffer.take() {
            Some(buffer) => buffer,
            None => self.command_memory.place(&mut self.storages.pool, 1)?,
        };
        let result = f(self, &mut buffer[0]);
        if self.command_memory.holds(&buffer) {
            self.command_memory.buffer = Some(buffer);
        } else {
            self.storages.pool.remove(buffer);
        }
        result
    }

    pub(crate) fn release_commands(&mut self, mut index: u32) {
        while index != NO_INDEX {
            let next = self.commands[index].next;
            self.release_command(index);
            index = next;
        }
        if self.commands.live() == 0 {
            let buffer = self.command_memory.buffer.take();
            self.command_memory.remove(&mut self.storages.pool, buffer);
        }
    }

    pub(crate) fn release_command(&mut self, index: u32) {
        let (storages, entry) = (&mut self.storages, &mut self.commands[index]);
        if entry.planned {
            storages.discard(&entry.prepared);
        }
        if entry.owns_arena {
            storages.free_untracked(entry.prepared.device, entry.prepared.arena);
        }
        entry.command.storages().for_each(|storage| storages.release_storage(storage));
        entry.command.clear(&mut self.command_memory, &mut storages.pool);
        storages.layers.release(&mut storages.pool, entry.layer);
        let object = entry.object;
        if object != NO_INDEX {
            self.drop_object_reference(object);
        }
        self.commands.remove(index);
    }
}
