//! What ops stand on: operands, destinations, and handing a command to a device or a recording.

use super::{Engine, TensorId};
use crate::command::{Access, Command, Operand};
use crate::machine::{Cause, Fixed, HOST, check_overlap};
use crate::memory::NO_INDEX;
use crate::{Layout, Result, ensure};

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
        let own = self.tensor(tensor)?;
        Ok(Operand { layout: own.layout, access: Access::Read, constant: false, storage: own.storage })
    }

    /// A tensor as an operand that is written.
    #[inline]
    pub(crate) fn output(&self, tensor: TensorId) -> Result<Operand> {
        let own = self.tensor(tensor)?;
        self.machine.storages[own.storage].check_destination(&own.layout, false)?;
        Ok(Operand { layout: own.layout, access: Access::Write, constant: false, storage: own.storage })
    }

    /// Appends a tensor to a command, if it is one and `fits` says so, and returns its layout. It makes no error.
    #[inline(always)]
    pub(crate) fn push_if(
        &self,
        command: &mut Command,
        tensor: TensorId,
        access: Access,
        fits: impl FnOnce(&Layout) -> bool,
    ) -> Option<&Layout> {
        let own = self.tensors.find(tensor).filter(|own| fits(&own.layout))?;
        if access.writes()
            && !(self.machine.storages[own.storage].takes_results() && own.layout.is_contiguous())
        {
            return None;
        }
        command
            .operands
            .push(Operand { layout: own.layout, access, constant: false, storage: own.storage })
            .ok()?;
        Some(&own.layout)
    }

    /// Records a command or runs it, on the current device or else, if allowed, on the host.
    pub(crate) fn submit(&mut self, command: &Command) -> Result<()> {
        if command.operands.first().is_none_or(|destination| destination.layout.is_empty()) {
            return Ok(());
        }
        check_overlap(command)?;
        let device = self.current;
        if self.machine.devices.supports(device, command) {
            return self.dispatch(command, device, NO_INDEX);
        }
        let name = self.machine.devices.backend(device).name();
        let allowed = self.fallback && device != HOST;
        ensure!(allowed, Unsupported, "this op with these types and sizes does not run on {}", name);
        self.dispatch(command, HOST, NO_INDEX)?;
        self.machine.devices.counters.fallbacks += 1;
        Ok(())
    }

    /// `object` is the index of an object that the command needs, or `NO_INDEX`.
    #[inline]
    pub(super) fn dispatch(&mut self, command: &Command, device: u8, object: u32) -> Result<()> {
        if let Some(capture) = &self.capture {
            return (capture.record)(self, command, device, object);
        }
        let plan = self.machine.devices.call(device, |backend| backend.plan(command, false))?;
        self.machine.execute(command, &Fixed { device, plan, ..Fixed::default() }, Cause::Implied)
    }
}
