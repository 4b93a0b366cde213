//! Replaying a recording, and tuning it.

use super::Recorded;
use crate::engine::{Engine, RecordingId};
use crate::memory::{NO_INDEX, Table};
use crate::storage::{Cause, HOST, Needs};
use crate::{Result, ensure};
use core::ops::Range;

impl Engine<'_> {
    /// Plans a command, or plans it anew.
    pub(super) fn prepare(&mut self, index: u32) -> Result<()> {
        let own = &mut self.commands[index];
        let prepared = self.storages.prepare(&own.command, own.prepared.device, own.prepared.arena)?;
        if own.planned {
            self.storages.discard(&own.prepared);
        }
        (own.prepared, own.planned) = (prepared, true);
        Ok(())
    }

    /// Queues a recording's commands on what its tensors hold now. It builds and allocates nothing.
    ///
    /// A replay that is refused changes nothing. If a device fails part-way, what the replay had
    /// written by then reads as an error. So it does if strict mode forbids the transfer that joins
    /// a tensor's valid ranges when there are too many.
    pub fn replay(&mut self, recording: RecordingId) -> Result<()> {
        let first = self.recording(recording)?.first;
        ensure!(self.capture.is_none(), State, "a replay cannot be recorded");
        if first != NO_INDEX && self.commands[first].next != NO_INDEX {
            self.rehearse_replay(first)?;
        }
        let mut index = first;
        while index != NO_INDEX {
            let own = &self.commands[index];
            let result = self.storages.execute(&own.command, &own.prepared, Cause::Implied);
            if result.is_err() {
                self.note_failures(first, index);
                return result;
            }
            index = own.next;
        }
        Ok(())
    }

    /// Meets every failure that can be foreseen before the first command changes anything.
    #[inline(never)]
    fn rehearse_replay(&mut self, first: u32) -> Result<()> {
        let (storages, commands) = (&mut self.storages, &self.commands);
        let mut index = first;
        while index != NO_INDEX {
            let own = &commands[index];
            let device = own.prepared.device;
            let allowed = own.crossings == 0 || !storages.devices.strict;
            ensure!(allowed, Transfer, "strict mode forbids a recording that spans devices");
            storages.rehearse_launch(&own.prepared)?;
            for (slot, operand) in own.command.operands.iter().enumerate() {
                let has = |bits: u16| bits >> slot & 1 == 1;
                if has(own.crossings) {
                    storages.copies(operand.storage).place(HOST)?;
                }
                if !operand.has_storage() {
                    continue;
                }
                storages.rehearse_binding(&own.command, slot, operand.storage, device)?;
                if storages.ready_buffer(operand, device).is_some() {
                    continue;
                }
                let first_gap = |bytes| first_gap(commands, first..index, operand.storage, bytes);
                let needs = match (has(own.inputs), has(own.inherits)) {
                    (true, _) => Needs::All,
                    (_, true) => Needs::Gaps(&first_gap),
                    _ => Needs::Nothing,
                };
                storages.rehearse_access(operand, device, needs)?;
            }
            index = own.next;
        }
        Ok(())
    }

    /// Stops trusting what the commands before `end` wrote.
    #[cold]
    fn note_failures(&mut self, mut index: u32, end: u32) {
        while index != end {
            self.storages.note_failure(&self.commands[index].command);
            index = self.commands[index].next;
        }
    }

    /// Lets the devices try other kernels for a recording's commands for about `budget_ns`, and
    /// keeps the fastest. `progress` gets the commands done and their total; false stops the search.
    pub fn tune(
        &mut self,
        recording: RecordingId,
        budget_ns: u64,
        progress: &mut dyn FnMut(usize, usize) -> bool,
    ) -> Result<()> {
        let own = self.recording(recording)?;
        let (mut index, total, mut left_ns) = (own.first, own.summary.launches, budget_ns);
        for done in 0..total {
            if !progress(done, total) {
                return Ok(());
            }
            // Most commands repeat an earlier one or have no variants, so each may take a double share.
            let share_ns = (left_ns / (total - done) as u64).saturating_mul(2).min(left_ns);
            let own = &self.commands[index];
            left_ns = left_ns.saturating_sub(
                self.storages
                    .devices
                    .call(own.prepared.device, |backend| backend.tune(&own.command, share_ns))?,
            );
            self.prepare(index)?;
            index = self.commands[index].next;
        }
        progress(total, total);
        Ok(())
    }
}

/// The first range of `bytes` that none of the `earlier` commands writes; empty if there is none.
fn first_gap(
    commands: &Table<'_, Recorded>,
    earlier: Range<u32>,
    storage: u32,
    mut bytes: Range<usize>,
) -> Range<usize> {
    // Narrowing from both ends takes one look for pieces in rising or in falling order.
    loop {
        let (before, mut gap_end, mut index) = (bytes.clone(), bytes.end, earlier.start);
        while index != earlier.end {
            let operands = commands[index].command.operands.iter();
            for written in operands.filter(|operand| operand.storage == storage && operand.access.writes()) {
                let span = written.layout.span();
                if span.contains(&bytes.start) {
                    bytes.start = span.end;
                } else if bytes.start < span.start && bytes.end <= span.end {
                    bytes.end = bytes.end.min(span.start);
                } else if bytes.start < span.start {
                    gap_end = gap_end.min(span.start);
                }
            }
            index = commands[index].next;
        }
        if bytes.is_empty() {
            return bytes;
        } else if bytes == before {
            return bytes.start..gap_end;
        }
    }
}
