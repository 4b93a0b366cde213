//! Capturing commands into the engine's table, for `recording` to optimise and replay.

use super::Engine;
use crate::command::{Command, OpKind};
use crate::error::Topic;
use crate::memory::NO_INDEX;
use crate::storage::PreparedLaunch;
use crate::{Error, Result, ensure, error};

/// A command in the engine's table. It holds a reference to each operand's storage.
#[repr(C)]
pub struct Recorded {
    pub prepared: PreparedLaunch,
    pub next: u32,
    /// An object that the command needs, or `NO_INDEX`.
    pub object: u32,
    /// A bit for each operand that is read, and whose storage no earlier command writes.
    pub inputs: u16,
    /// A bit for each operand that may need bytes from before the replay; the inputs are among them.
    pub inherits: u16,
    /// A bit for each operand that may need bytes that another device wrote during the replay.
    pub crossings: u16,
    pub planned: bool,
    pub owns_arena: bool,
    /// Last, so that a replay finds the fields above beside its first operands.
    pub command: Command,
}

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

    /// Whether a recording is being made.
    pub fn is_recording(&self) -> bool {
        self.capture.is_some()
    }

    fn record_command(&mut self, command: &Command, device: u8, object: u32) -> Result<()> {
        let index = self.commands.insert(Topic::Commands, || Recorded {
            command: Command::new("", OpKind::Map, &crate::host::NONE),
            prepared: PreparedLaunch { device, ..PreparedLaunch::default() },
            next: NO_INDEX,
            object,
            inputs: 0,
            inherits: 0,
            crossings: 0,
            planned: false,
            owns_arena: false,
        })?;
        if object != NO_INDEX && !self.add_object_reference(object) {
            self.commands.remove(index);
            return Err(error!(Limit, "a kernel is recorded at most 65534 times"));
        }
        self.commands[index].command.assign(command);
        for operand in command.operands.iter().filter(|operand| operand.has_storage()) {
            let own = &mut self.storages.table[operand.storage];
            own.references += 1;
            own.recorded_result |= operand.access.writes();
        }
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

    pub(crate) fn release_commands(&mut self, mut index: u32) {
        while index != NO_INDEX {
            let next = self.commands[index].next;
            self.release_command(index);
            index = next;
        }
    }

    pub(crate) fn release_command(&mut self, index: u32) {
        let own = &self.commands[index];
        if own.planned {
            self.storages.discard(&own.prepared);
        }
        if own.owns_arena {
            self.storages.free_untracked(own.prepared.device, own.prepared.arena);
        }
        storages_of(&own.command).for_each(|storage| self.storages.release_storage(storage));
        if own.object != NO_INDEX {
            self.drop_object_reference(own.object);
        }
        self.commands.remove(index);
    }
}

/// The storage of each operand that has one.
pub fn storages_of(command: &Command) -> impl Iterator<Item = u32> + Clone {
    command.operands.iter().filter(|operand| operand.has_storage()).map(|operand| operand.storage)
}
