//! Recordings: ops that are captured by a closure, optimised once, and replayed.

use super::tensor::show_failure;
use super::{Context, Finally, Notation, Summary, nanoseconds};
use crate::Result;
use crate::engine::RecordingId;
use core::fmt;
use core::time::Duration;

/// Fused and planned ops, ready to replay. `Display` lists its launches, transfers and bytes.
#[derive(Debug)]
pub struct Recording<'c> {
    context: &'c Context,
    id: RecordingId,
}

impl Context {
    /// Captures the ops of `f` in place of running them, and returns them with `f`'s result. Other
    /// calls, such as reads and writes, act at once. If any call in `f` fails, so does this.
    ///
    /// Tensors that are dropped by the time `f` returns are temporaries: they are fused away or
    /// packed into an arena. Those that live on are written by each replay. It waits while kernels
    /// build. Recordings do not nest.
    pub fn record<R>(&self, f: impl FnOnce() -> Result<R>) -> Result<(Recording<'_>, R)> {
        self.call(&"record", |engine| engine.record_begin(false))?;
        let abandon = Finally(|| {
            let _ = self.call(&"record", |engine| {
                engine.record_abandon();
                Ok(())
            });
        });
        let outputs = f()?;
        core::mem::forget(abandon);
        let id = self.call(&"record", |engine| engine.record_end(&[]))?;
        Ok((Recording { context: self, id }, outputs))
    }
}

impl Recording<'_> {
    /// Queues the ops on what their tensors hold now. It builds and allocates nothing.
    pub fn replay(&self) -> Result<()> {
        self.context.call(&"replay", |engine| engine.replay(self.id))
    }

    /// What became of the ops.
    pub fn summary(&self) -> Result<Summary> {
        self.context.call(&"summary", |engine| engine.recording_summary(self.id))
    }

    /// Writes out the launches, transfers and bytes, as text or as a graph.
    pub fn format(&self, notation: Notation, out: &mut dyn fmt::Write) -> Result<()> {
        self.context.call(&"format", |engine| engine.describe_recording(self.id, notation, out))
    }

    /// Lets the device try other kernels for about `budget`, and keeps the fastest. `progress` gets
    /// the launches done and their total; false stops the search. It waits for the device.
    pub fn tune(&self, budget: Duration, mut progress: impl FnMut(usize, usize) -> bool) -> Result<()> {
        self.context.call(&"tune", |engine| engine.tune(self.id, nanoseconds(budget), &mut progress))
    }
}

impl fmt::Display for Recording<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format(Notation::Text, f).or_else(|error| show_failure(&error, f))
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        let _ = self.context.call(&"release", |engine| engine.release_recording(self.id));
    }
}
