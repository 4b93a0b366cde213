//! What ops stand on: operands, destinations, and handing a command to a device or a recording.

use super::{Engine, TensorId};
use crate::command::{Access, Command, Operand};
use crate::memory::NO_INDEX;
use crate::storage::{Cause, HOST, Naming, Needs, OVERLAP, check_overlap};
use crate::{Result, ensure, error};

/// An op's input. A scalar takes the element type of the tensors beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arg {
    /// A tensor.
    Tensor(TensorId),
    /// A scalar for float tensors.
    Float(f32),
    /// A scalar for any type that holds it.
    Int(i64),
}

impl From<TensorId> for Arg {
    fn from(tensor: TensorId) -> Self {
        Self::Tensor(tensor)
    }
}

impl Engine<'_> {
    /// A tensor as an operand that is read.
    #[inline]
    pub(crate) fn input(&self, tensor: TensorId) -> Result<Operand> {
        let entry = self.tensor(tensor)?;
        Ok(Operand { layout: entry.layout, access: Access::Read, constant: false, storage: entry.storage })
    }

    /// Appends that operand to a command. Changing it where it then lies saves firmware a copy or two.
    #[inline]
    pub(crate) fn push_input<'c>(
        &self,
        command: &'c mut Command,
        tensor: TensorId,
    ) -> Result<&'c mut Operand> {
        let entry = self.tensors.find(tensor).ok_or_else(|| self.tensors.refusal(tensor))?;
        command.push_view_inlined(&entry.layout, entry.storage)
    }

    /// A tensor as an operand that is written.
    #[inline]
    pub(crate) fn output(&self, tensor: TensorId) -> Result<Operand> {
        let operand = Operand { access: Access::Write, ..self.input(tensor)? };
        self.check_output(&operand).map(|()| operand)
    }

    /// Checks that an operand may be written.
    #[inline]
    pub(crate) fn check_output(&self, operand: &Operand) -> Result<()> {
        self.storages.table[operand.storage].check_destination(&operand.layout, false)
    }

    /// Records a command or runs it, on the current device or else, if allowed, on the host.
    pub(crate) fn submit(&mut self, command: &Command) -> Result<()> {
        if command.operands.first().is_none_or(|destination| destination.layout.is_empty()) {
            return Ok(());
        }
        let device = self.choose_device(command)?;
        self.dispatch(command, device, NO_INDEX)?;
        if device != self.current {
            self.storages.devices.counters.fallbacks += 1;
        }
        Ok(())
    }

    /// Meets the failures that submitting one of the commands that write `whole` could, and changes no value.
    pub(crate) fn rehearse(&mut self, command: &Command, whole: TensorId) -> Result<()> {
        let whole = self.tensor(whole)?;
        let [destination, inputs @ ..] = &command.operands[..] else { return Ok(()) };
        let apart =
            |input: &Operand| input.storage != whole.storage || whole.layout.is_apart_from(&input.layout);
        ensure!(inputs.iter().all(apart), Overlap, OVERLAP);
        if destination.layout.is_empty() {
            return Ok(());
        }
        let device = self.choose_device(command)?;
        if self.capture.is_some() {
            return Ok(());
        }
        command
            .operands
            .iter()
            .try_for_each(|operand| self.storages.rehearse_access(operand, device, Needs::All))
    }

    /// Makes a tensor that was written in part read as an error.
    #[cold]
    pub(crate) fn distrust(&mut self, tensor: TensorId) {
        if let (Some(entry), None) = (self.tensors.find(tensor), &self.capture)
            && !entry.layout.is_empty()
        {
            self.storages.copies(entry.storage).note_damage(&entry.layout.span());
        }
    }

    #[inline(always)]
    fn choose_device(&self, command: &Command) -> Result<u8> {
        check_overlap(command)?;
        let device = self.current;
        if self.storages.devices.supports(device, command) {
            return Ok(device);
        }
        let backend = self.storages.devices.backend_if_attached(device);
        if backend.is_some() && self.fallback {
            return Ok(HOST);
        }
        backend.map_or(Ok(()), |backend| backend.check_limits(command))?;
        let name = backend.map_or("host", |backend| backend.name());
        Err(error!(Unsupported, "this op with these types and sizes does not run on {}", name))
    }

    /// `object` is the index of an object that the command needs, or `NO_INDEX`.
    #[inline]
    pub(super) fn dispatch(&mut self, command: &Command, device: u8, object: u32) -> Result<()> {
        if let Some(capture) = &self.capture {
            return (capture.record)(self, command, device, object);
        }
        self.storages.run_once(command, device, Cause::Implied, Naming::CURRENT)
    }
}
