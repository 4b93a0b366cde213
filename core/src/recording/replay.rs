//! Replaying a recording, and tuning it.

use super::outside_current_layer;
use crate::command::Command;
use crate::engine::commands::Recorded;
use crate::engine::{Engine, RecordingId};
use crate::memory::{NO_INDEX, Table};
use crate::storage::{Cause, HOST, Naming, Needs};
use crate::{Result, ensure};
use core::ops::Range;

impl Engine<'_> {
    /// Plans a command, or plans it anew.
    pub(super) fn prepare(&mut self, index: u32, buffer: &mut Command) -> Result<()> {
        if self.compact_weights.get() == Some(true) {
            self.keep_weights_compact(index, buffer)?;
        }
        let entry = &mut self.commands[index];
        entry.command.unpack(buffer);
        let prepared = self.storages.prepare(buffer, entry.prepared.device, entry.prepared.arena)?;
        if entry.planned {
            self.storages.discard(&entry.prepared);
        }
        (entry.prepared, entry.planned) = (prepared, true);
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
        if first == NO_INDEX {
            return Ok(());
        }
        self.with_buffer(|engine, buffer| {
            if engine.commands[first].next != NO_INDEX {
                engine.rehearse_replay(first, buffer)?;
            }
            engine.launch_all(first, buffer)
        })
        .map_err(outside_current_layer)
    }

    #[inline]
    fn launch_all(&mut self, first: u32, buffer: &mut Command) -> Result<()> {
        // A bit for each device that has been given a command.
        let (mut index, mut devices) = (first, 0u32);
        while index != NO_INDEX {
            let entry = &self.commands[index];
            devices |= 1 << entry.prepared.device;
            entry.command.unpack(buffer);
            let result =
                self.storages.execute(buffer, &entry.prepared, Cause::Implied, Naming::recorded(entry.layer));
            if result.is_err() {
                self.note_failures(first..index, buffer);
                return result.map_err(|error| self.in_layer_of(index, error));
            }
            index = entry.next;
        }
        self.storages.devices.flush(devices);
        Ok(())
    }

    /// Meets every failure that can be foreseen before the first command changes anything.
    #[inline(never)]
    fn rehearse_replay(&mut self, first: u32, buffer: &mut Command) -> Result<()> {
        let mut index = first;
        while index != NO_INDEX {
            index = self
                .rehearse_command(first, index, buffer)
                .map_err(|error| self.in_layer_of(index, error))?;
        }
        Ok(())
    }

    /// Returns the next command.
    #[inline(always)]
    fn rehearse_command(&mut self, first: u32, index: u32, buffer: &mut Command) -> Result<u32> {
        let (storages, commands) = (&mut self.storages, &self.commands);
        let entry = &commands[index];
        let device = entry.prepared.device;
        let allowed = entry.crossings == 0 || !storages.devices.strict;
        ensure!(allowed, Transfer, "strict mode forbids a recording that spans devices");
        storages.rehearse_launch(&entry.prepared)?;
        for (slot, operand) in entry.command.operands().enumerate() {
            let has = |bits: u16| bits >> slot & 1 == 1;
            if has(entry.crossings) {
                storages.copies(operand.storage).place(HOST)?;
            }
            if !operand.has_storage() {
                continue;
            }
            // The user may have exchanged a buffer of their own since the command was planned.
            if let Some(adopted) = storages.adopted_buffer(operand.storage, device) {
                entry.command.unpack(buffer);
                storages.devices.backend(device).check_adopted(buffer, slot, adopted)?;
            }
            if storages.ready_buffer(&operand, device).is_some() {
                continue;
            }
            let storage = operand.storage;
            let first_gap = |bytes| first_gap(commands, first..index, storage, bytes);
            let needs = match (has(entry.inputs), has(entry.inherits)) {
                (true, _) => Needs::All,
                (_, true) => Needs::Gaps(&first_gap),
                _ => Needs::Nothing,
            };
            storages.rehearse_access(&entry.command.operand(slot), device, needs)?;
        }
        Ok(entry.next)
    }

    /// Stops trusting what the commands from one up to another wrote.
    #[cold]
    fn note_failures(&mut self, commands: Range<u32>, buffer: &mut Command) {
        let mut index = commands.start;
        while index != commands.end {
            self.commands[index].command.unpack(buffer);
            self.storages.note_failure(buffer);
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
        let recording = self.recording(recording)?;
        let (mut index, total, mut left_ns) = (recording.first, recording.summary.launches, budget_ns);
        for done in 0..total {
            if !progress(done, total) {
                return Ok(());
            }
            // Most commands repeat an earlier one or have no variants, so each may take a double share.
            let share_ns = (left_ns / (total - done) as u64).saturating_mul(2).min(left_ns);
            self.with_buffer(|engine, buffer| {
                let entry = &engine.commands[index];
                entry.command.unpack(buffer);
                let devices = &mut engine.storages.devices;
                let spent_ns =
                    devices.call(entry.prepared.device, |backend| backend.tune(buffer, share_ns))?;
                left_ns = left_ns.saturating_sub(spent_ns);
                engine.prepare(index, buffer)
            })
            .map_err(|error| outside_current_layer(self.in_layer_of(index, error)))?;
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
            for written in commands[index].command.written().filter(|operand| operand.storage == storage) {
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
