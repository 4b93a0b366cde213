//! The self-test that a porter runs against a new backend.

mod commands;
mod edges;
mod levels;
mod memory;

use crate::engine::{DeviceId, Engine};
use crate::storage::HOST;
use crate::{Result, ensure};
use core::mem::replace;

impl Engine<'_> {
    /// Checks that a device's backend keeps its contract: allocation, transfers at odd offsets,
    /// their order, waiting, shared memory, and a sample of the commands that it accepts, which must
    /// agree with the host. The error names the first fault. Returns how many it accepted of the 128
    /// basic commands; those that are fused, or try tails, windows, wide sums and 8-bit levels, are not counted.
    ///
    /// It needs 4 KiB free on the device, 12 KiB in the pool (96 KiB when hosted), and room for 12
    /// tensors, 4 commands and a recording.
    pub fn test_device(&mut self, device: DeviceId) -> Result<usize> {
        let number = self.device_number(device)?;
        ensure!(number != HOST, Argument, "the host is the reference; test another device");
        ensure!(self.capture.is_none(), State, "a recording is being made");
        memory::test(self, number)?;
        let settings = (
            self.current,
            replace(&mut self.fallback, true),
            replace(&mut self.storages.devices.strict, false),
        );
        let mut result = commands::test(self, number);
        self.fallback = false;
        if result.is_ok()
            && let Err(error) = levels::test(self, number)
        {
            result = Err(error);
        }
        (self.current, self.fallback, self.storages.devices.strict) = settings;
        result
    }
}
