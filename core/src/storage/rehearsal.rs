//! Rehearsals: meeting the failures of several commands before the first of them changes anything.

use super::{Cause, HOST, PreparedLaunch, Storages};
use crate::Result;
use crate::backend::Buffer;
use crate::command::{Access, Operand};
use core::ops::Range;

/// Which of an operand's bytes must be there already, since no earlier command will write them.
#[derive(Clone, Copy)]
pub enum Needs<'a> {
    Nothing,
    All,
    /// Finds the first range of them within some bytes; an empty one if there is none.
    Gaps(&'a dyn Fn(Range<usize>) -> Range<usize>),
}

impl Storages<'_> {
    /// Checks that the device is not lost, and takes the scratch memory.
    #[inline]
    pub fn rehearse_launch(&mut self, prepared: &PreparedLaunch) -> Result<()> {
        self.devices.call(prepared.device, |_| Ok(()))?;
        self.scratch(prepared.device, prepared.plan.scratch_bytes).map(drop)
    }

    /// The storage's buffer on a device, if it is the user's.
    #[inline]
    pub fn adopted_buffer(&self, storage: u32, device: u8) -> Option<Buffer> {
        let adopted = device != HOST && self.table[storage].adopted == device;
        adopted.then(|| self.replicas[self.devices.replicas_of(storage)][usize::from(device)].buffer)
    }

    /// Checks that the access will be allowed and find its bytes, and takes its memory. No value changes.
    #[inline(never)]
    pub fn rehearse_access(&mut self, operand: &Operand, device: u8, needs: Needs<'_>) -> Result<()> {
        if !operand.is_tracked() {
            return Ok(());
        }
        self.check_operand(operand)?;
        let (copies, view) = (&mut self.copies(operand.storage), &operand.layout);
        copies.place(device)?;
        match needs {
            Needs::Nothing => Ok(()),
            Needs::All if operand.access.reads() => {
                copies.acquire(device, view, Access::Read, Cause::Implied)
            }
            Needs::All => copies.check_fetch(device, view, operand.access, &|bytes| bytes),
            // Finding the gaps takes a look at every earlier command, so it is the second try.
            Needs::Gaps(first_gap) => copies
                .check_fetch(device, view, operand.access, &|bytes| bytes)
                .or_else(|_| copies.check_fetch(device, view, operand.access, first_gap)),
        }
    }
}
