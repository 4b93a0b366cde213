//! The capacities of a context, and the bytes that its tables take.

use super::commands::{CommandMemory, Recorded};
use super::handle::MAX_ENTRIES;
use super::objects::Object;
use super::registry::Tensor;
use crate::capacities::MAX_INTERVALS;
use crate::memory::{Region, Table};
use crate::storage::Storages;
use crate::{Result, ensure};

/// The most devices in one context, the host included.
pub const MAX_DEVICES: u32 = 32;

/// How much a context can hold. Start from [`Limits::new`] or [`Limits::ROOMY`] and set fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Tensors alive at once, views included.
    pub tensors: u32,
    /// Storages alive at once. Until a recording ends, each of its ops' results has one.
    pub storages: u32,
    /// Commands in all recordings together. Fused commands are given back when a recording ends.
    pub commands: u32,
    /// Devices, the host included.
    pub devices: u32,
    /// Recordings, custom kernels, open files and models together.
    pub objects: u32,
    /// Separate valid ranges tracked in each copy of a storage: from 1 to 16 (3 on bare metal);
    /// more counts as the most. Fewer cost transfers, and save no memory.
    pub intervals: u32,
}

impl Limits {
    /// For a program with an operating system, whose tables grow as they are used.
    pub const ROOMY: Self = {
        let many = if usize::BITS < 64 { 1 << 14 } else { 1 << 16 };
        Self { devices: 8, objects: 1024, ..Self::new(many, many, many) }
    };

    /// These capacities, for the host and one device, with 8 objects.
    pub const fn new(tensors: u32, storages: u32, commands: u32) -> Self {
        Self { tensors, storages, commands, devices: 2, objects: 8, intervals: MAX_INTERVALS as u32 }
    }

    /// The bytes of table memory for a context with these limits, at any alignment. They have room
    /// for the largest commands.
    pub const fn table_bytes(&self) -> usize {
        self.entry_bytes().saturating_add(CommandMemory::most_bytes(self.commands))
    }

    /// The least table memory that a context with these limits takes. It counts each command as a
    /// convolution with a bias and a ReLU, which is under a third of the largest. If they are larger
    /// on the whole, they take any further bytes of the tables, and then the pool's.
    pub const fn small_table_bytes(&self) -> usize {
        self.entry_bytes().saturating_add(CommandMemory::least_bytes(self.commands))
    }

    const fn entry_bytes(&self) -> usize {
        Storages::table_bytes(self.storages, self.devices)
            .saturating_add(Table::<Tensor>::bytes_for(self.tensors))
            .saturating_add(Table::<Recorded>::bytes_for(self.commands))
            .saturating_add(Table::<Option<Object>>::bytes_for(self.objects))
            .saturating_add(Region::SLACK_BYTES)
    }

    /// What [`table_bytes`](Self::table_bytes) is for tables that grow.
    #[doc(hidden)]
    pub const fn first_table_bytes(&self) -> usize {
        Storages::table_bytes(0, self.devices) + Region::SLACK_BYTES
    }

    /// Checks that each limit is one that a context can have.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        let largest = self.tensors.max(self.storages).max(self.commands).max(self.objects);
        let fits = largest <= MAX_ENTRIES && matches!(self.devices, 1..=MAX_DEVICES) && self.intervals > 0;
        ensure!(fits, Argument, "a limit is out of range: at most 1048576, and 1 to 32 devices");
        Ok(())
    }
}
