//! Replaying a recording, and tuning it.

use crate::command::{Access, Operand};
use crate::engine::{Engine, RecordingId};
use crate::machine::Cause;
use crate::memory::NO_INDEX;
use crate::{Result, ensure};

impl Engine<'_> {
    /// Plans a command, or plans it anew.
    pub(super) fn prepare(&mut self, index: u32) -> Result<()> {
        let own = &mut self.commands[index];
        let fixed = self.machine.prepare(&own.command, own.fixed.device, own.fixed.arena)?;
        if own.planned {
            self.machine.discard(&own.fixed);
        }
        (own.fixed, own.planned) = (fixed, true);
        Ok(())
    }

    /// Queues a recording's commands on what its tensors hold now. It builds and allocates nothing.
    ///
    /// If a device fails part-way, what the replay had written by then reads as an error.
    pub fn replay(&mut self, recording: RecordingId) -> Result<()> {
        let first = self.recording(recording)?.first;
        ensure!(self.capture.is_none(), State, "a replay cannot be recorded");
        if first != NO_INDEX && self.commands[first].next != NO_INDEX {
            self.fetch_inputs(first)?;
        }
        let mut index = first;
        while index != NO_INDEX {
            let own = &self.commands[index];
            let result = self.machine.execute(&own.command, &own.fixed, Cause::Implied);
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
    fn fetch_inputs(&mut self, mut index: u32) -> Result<()> {
        while index != NO_INDEX {
            let own = &self.commands[index];
            ensure!(
                own.crossings == 0 || !self.machine.devices.strict,
                Transfer,
                "strict mode forbids a recording that spans devices"
            );
            for (at, operand) in own.command.operands.iter().enumerate() {
                if operand.storage < Operand::ARENA
                    && self.machine.ready_buffer(operand, own.fixed.device).is_none()
                    && operand.is_tracked()
                {
                    self.machine.check_operand(operand)?;
                    if own.inputs >> at & 1 == 1 {
                        self.machine.copies(operand.storage).acquire(
                            own.fixed.device,
                            &operand.layout,
                            Access::Read,
                            Cause::Implied,
                        )?;
                    }
                }
            }
            index = own.next;
        }
        Ok(())
    }

    /// Stops trusting what the commands before `end` wrote.
    #[cold]
    fn note_failures(&mut self, mut index: u32, end: u32) {
        while index != end {
            self.machine.note_failure(&self.commands[index].command);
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
                self.machine
                    .devices
                    .call(own.fixed.device, |backend| backend.tune(&own.command, share_ns))?,
            );
            self.prepare(index)?;
            index = self.commands[index].next;
        }
        progress(total, total);
        Ok(())
    }
}
