//! Memory that coherence does not track: scratch, packed weights and arenas.

#![allow(unsafe_code)]

use super::{HOST, Storages};
use crate::Result;
use crate::backend::Buffer;
use crate::capacities::MOST_KEPT_SCRATCH_BYTES;
use core::mem::take;
use core::ptr::NonNull;

/// Whether this much memory is worth giving back to an operating system.
#[inline(always)]
pub fn is_large(size_bytes: usize) -> bool {
    MOST_KEPT_SCRATCH_BYTES.is_some_and(|most_bytes| size_bytes >= most_bytes)
}

impl Storages<'_> {
    pub fn allocate_untracked(&mut self, device: u8, size_bytes: usize) -> Result<Buffer> {
        match device {
            _ if size_bytes == 0 => Ok(Buffer::NONE),
            HOST => Ok(Buffer(self.pool.allocate(size_bytes)?.as_ptr().expose_provenance())),
            _ => self.devices.call_attached(device, |backend| backend.allocate(size_bytes)),
        }
    }

    /// `buffer` came from [`allocate_untracked`](Self::allocate_untracked) for this device.
    pub fn free_untracked(&mut self, device: u8, buffer: Buffer) {
        match NonNull::new(core::ptr::with_exposed_provenance_mut(buffer.0)) {
            None => {}
            // SAFETY: it is a block of the pool, and the host's commands end before they return.
            Some(block) if device == HOST => unsafe { self.pool.free(block) },
            Some(_) => self.devices.attached(device).free(buffer),
        }
    }

    /// The device's scratch memory, grown to at least `size_bytes`.
    #[inline(always)]
    pub fn scratch(&mut self, device: u8, size_bytes: usize) -> Result<Buffer> {
        let entry = &self.devices.table[usize::from(device)];
        if entry.scratch_bytes >= size_bytes {
            Ok(entry.scratch)
        } else {
            self.grow_scratch(device, size_bytes)
        }
    }

    /// The old memory goes first, so that it need not fit beside the new. If the new does not fit
    /// either, as much as before is taken again, since recordings count on it.
    #[cold]
    fn grow_scratch(&mut self, device: u8, size_bytes: usize) -> Result<Buffer> {
        let old_bytes = self.devices.table[usize::from(device)].scratch_bytes;
        self.replace_scratch(device, size_bytes).inspect_err(|_| _ = self.replace_scratch(device, old_bytes))
    }

    /// Gives back the scratch memory that large tensors needed. No recording may count on it.
    #[cold]
    pub fn release_large_scratch(&mut self) {
        for device in 0..self.devices.count() {
            if is_large(self.devices.table[usize::from(device)].scratch_bytes) {
                let _ = self.replace_scratch(device, 0);
            }
        }
    }

    fn replace_scratch(&mut self, device: u8, size_bytes: usize) -> Result<Buffer> {
        let entry = &mut self.devices.table[usize::from(device)];
        entry.scratch_bytes = 0;
        let old = take(&mut entry.scratch);
        self.free_untracked(device, old);
        let scratch = self.allocate_untracked(device, size_bytes)?;
        let entry = &mut self.devices.table[usize::from(device)];
        (entry.scratch, entry.scratch_bytes) = (scratch, size_bytes);
        Ok(scratch)
    }
}
