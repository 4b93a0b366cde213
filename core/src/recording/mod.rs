//! Recordings: commands that are captured once, optimised, and replayed.
//!
//! Ending a recording runs these passes over a graph of its commands, each in
//! time about linear in their number: fold work on constants, fuse, lay temporaries out for the
//! device, pack them into an arena, and have the backends plan every command.

mod arena;
mod describe;
mod fold;
mod fuse;
mod graph;
mod layouts;
mod planner;
mod replay;
mod splice;

pub use describe::Notation;
pub use planner::Lifetime;

use crate::command::{Command, Operand, Skeleton};
use crate::engine::{Engine, HandleKind, RecordingId, TensorId};
use crate::error::Topic;
use crate::machine::Fixed;
use crate::memory::NO_INDEX;
use crate::{Error, Result, ensure, error};
use core::any::Any;
use graph::Graph;

/// A command in the engine's table. It holds a reference to each operand's storage.
pub(crate) struct Recorded {
    command: Command,
    fixed: Fixed,
    next: u32,
    /// An object that the command needs, or `NO_INDEX`.
    object: u32,
    /// A bit for each operand that is read here and last written elsewhere: before the replay, or
    /// (in `crossings`) by another device during it.
    inputs: u16,
    crossings: u16,
    planned: bool,
    owns_arena: bool,
}

/// The recording that is being made.
pub(crate) struct Capture {
    first: u32,
    last: u32,
    count: usize,
    /// The scopes that were open at the start, and whether the last is the recording's own.
    pub scope_depth: usize,
    scoped: bool,
    pub failure: Option<Error>,
    /// [`Engine::record_command`], which a firmware that makes no recording thus leaves out.
    pub record: fn(&mut Engine<'_>, &Command, u8, u32) -> Result<()>,
}

/// What became of a recording's ops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The commands that were captured.
    pub recorded: usize,
    /// The commands that a replay runs.
    pub launches: usize,
    /// The size of the arenas that hold the temporaries.
    pub arena_bytes: usize,
    /// The most bytes of temporaries alive at once, each rounded up to the arena's alignment.
    pub peak_bytes: usize,
    /// Constants that backends keep rearranged for speed.
    pub packed_bytes: usize,
}

struct Recording {
    first: u32,
    summary: Summary,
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
            command: Command::new("", Skeleton::Map, &crate::host::NONE),
            fixed: Fixed { device, ..Fixed::default() },
            next: NO_INDEX,
            object,
            inputs: 0,
            crossings: 0,
            planned: false,
            owns_arena: false,
        })?;
        if object != NO_INDEX && !self.add_object_reference(object) {
            self.commands.remove(index);
            return Err(error!(Limit, "a kernel is recorded at most 65534 times"));
        }
        self.commands[index].command.assign(command);
        for storage in storages(command) {
            self.machine.storages[storage].references += 1;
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

    /// Ends the capture, optimises it, builds its kernels and takes its memory. If any call failed
    /// since it began, that is the error. `outputs` outlive a scoped recording, unless it fails.
    pub fn record_end(&mut self, outputs: &[TensorId]) -> Result<RecordingId> {
        let Some(mut capture) = self.capture.take() else {
            return Err(error!(State, "no recording is being made"));
        };
        let mut result = capture.failure.map_or(Ok(()), Err);
        if capture.scoped {
            // The outputs stay in the recording's scope until it is known to succeed.
            result = result.and(self.clear_scopes(capture.scope_depth - 1, outputs, capture.scope_depth));
        }
        let result = result.and_then(|()| self.finish_recording(&mut capture));
        if result.is_err() {
            self.release_commands(capture.first);
        }
        if capture.scoped {
            let outer = capture.scope_depth - 1;
            let _ = self.clear_scopes(outer, if result.is_ok() { outputs } else { &[] }, outer);
        }
        result
    }

    fn finish_recording(&mut self, capture: &mut Capture) -> Result<RecordingId> {
        fn close(engine: &mut Engine<'_>, recording: &mut dyn Any) {
            if let Some(recording) = recording.downcast_ref::<Recording>() {
                engine.release_commands(recording.first);
            }
        }
        let mut summary = Summary { recorded: capture.count, ..Summary::default() };
        let mut graph = Graph::new(self, capture.first, capture.count)?;
        let optimised = graph.optimise(&mut summary);
        capture.first = graph.finish();
        optimised?;
        let mut index = capture.first;
        while index != NO_INDEX {
            self.prepare(index)?;
            summary.launches += 1;
            summary.packed_bytes += self.commands[index].fixed.plan.packed_bytes;
            index = self.commands[index].next;
        }
        self.insert_object(HandleKind::Recording, Recording { first: capture.first, summary }, close)
            .map(RecordingId)
    }

    /// What became of a recording's ops.
    pub fn recording_summary(&self, recording: RecordingId) -> Result<Summary> {
        Ok(self.recording(recording)?.summary)
    }

    #[inline]
    fn recording(&self, recording: RecordingId) -> Result<&Recording> {
        self.object(HandleKind::Recording, recording.0)
    }

    /// Frees a recording's commands, kernels and memory. Replays that are queued still finish.
    pub fn release_recording(&mut self, recording: RecordingId) -> Result<()> {
        self.release_object::<Recording>(HandleKind::Recording, recording.0)
    }

    fn release_commands(&mut self, mut index: u32) {
        while index != NO_INDEX {
            let next = self.commands[index].next;
            self.release_command(index);
            index = next;
        }
    }

    fn release_command(&mut self, index: u32) {
        let own = &self.commands[index];
        if own.planned {
            self.machine.discard(&own.fixed);
        }
        if own.owns_arena {
            self.machine.free_untracked(own.fixed.device, own.fixed.arena);
        }
        storages(&own.command).for_each(|storage| self.machine.release_storage(storage));
        if own.object != NO_INDEX {
            self.drop_object_reference(own.object);
        }
        self.commands.remove(index);
    }
}

/// The storage of each operand that has one.
fn storages(command: &Command) -> impl Iterator<Item = u32> {
    command.operands.iter().map(|operand| operand.storage).filter(|&storage| storage < Operand::ARENA)
}
