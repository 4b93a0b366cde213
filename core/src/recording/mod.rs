//! Recordings: commands that are captured once, optimised, and replayed.
//!
//! Ending a recording runs `passes` over a graph of its commands, each in time about linear in
//! their number: fold work on constants, fuse, lay temporaries out for the device and inside
//! concatenations, pack them into an arena, and have the backends plan every command.

mod acceptance;
mod arena;
mod check;
mod compact;
mod describe;
mod fold;
mod frames;
mod fuse;
mod graph;
mod layouts;
mod margins;
mod padding;
mod parts;
mod passes;
mod planner;
mod replay;
mod splice;
mod usage;
mod vectors;

pub use describe::Notation;
pub use planner::Lifetime;

use crate::engine::capture::Capture;
use crate::engine::{Engine, HandleKind, RecordingId, TensorId};
use crate::{Error, Result, error};
use core::any::Any;
use graph::Graph;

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
    /// The rearranged copies of constants that it used when it ended, each counted once. Other recordings may
    /// share them, and count them too.
    pub packed_bytes: usize,
}

struct Recording {
    first: u32,
    summary: Summary,
}

/// A recording's error names its command's layer, or none: never the one that happens to be current.
#[inline(always)]
fn outside_current_layer(error: Error) -> Error {
    error.in_layer("")
}

impl Engine<'_> {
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
        result.map_err(outside_current_layer)
    }

    /// Ends the capture, if there is one, and drops its commands.
    pub fn record_abandon(&mut self) {
        self.capture.iter_mut().for_each(|open| open.failure = Some(error!(State, "abandoned")));
        let _ = self.record_end(&[]);
    }

    fn finish_recording(&mut self, capture: &mut Capture) -> Result<RecordingId> {
        fn close(engine: &mut Engine<'_>, recording: &mut dyn Any) {
            if let Some(recording) = recording.downcast_ref::<Recording>() {
                engine.release_commands(recording.first);
                if engine.commands.live() == 0 {
                    engine.storages.release_large_scratch();
                }
            }
        }
        let summary = self.with_buffer(|engine, buffer| {
            let mut graph = Graph::new(engine, capture.first, capture.count)?;
            let result = graph.run_passes(buffer).map(|()| graph.summary);
            capture.first = graph.finish();
            result
        })?;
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
}
