//! Where each copy of a storage lives: obtaining, sharing, mapping and freeing its memory.

#![allow(unsafe_code)]

use super::{HOST, Machine, Origin};
use crate::Result;
use crate::backend::Buffer;
use crate::command::Access;
use core::mem::take;
use core::ptr::NonNull;

impl Machine<'_> {
    #[inline]
    pub fn buffer(&self, storage: u32, device: u8) -> Buffer {
        self.replicas(storage).get(usize::from(device)).map_or(Buffer::NONE, |replica| replica.buffer)
    }

    fn set_buffer(&mut self, storage: u32, device: u8, buffer: Buffer) {
        if let Some(replica) = self.replicas_mut(storage).get_mut(usize::from(device)) {
            replica.buffer = buffer;
        }
    }

    /// Whether a device has memory for the storage.
    pub fn has_copy(&self, storage: u32, device: u8) -> bool {
        match device {
            HOST => self.storages[storage].origin != Origin::Unplaced,
            _ => self.buffer(storage, device) != Buffer::NONE,
        }
    }

    /// Gives a device memory for a storage, unless it has some or the storage is empty.
    #[inline]
    pub fn place(&mut self, storage: u32, device: u8) -> Result<()> {
        match device {
            _ if self.has_copy(storage, device) || self.storages[storage].size_bytes == 0 => Ok(()),
            HOST => self.place_on_host(storage),
            _ => self.place_on_device(storage, device),
        }
    }

    fn place_on_device(&mut self, storage: u32, device: u8) -> Result<()> {
        let own = &self.storages[storage];
        let (size_bytes, writable) = (own.size_bytes, !own.read_only);
        let sharable = own.shared == HOST && matches!(own.origin, Origin::Pool | Origin::Wrapped);
        if let Some(address) = own.address.filter(|_| sharable) {
            self.settle(storage, Access::ReadWrite)?;
            let memory = NonNull::slice_from_raw_parts(address, size_bytes);
            // SAFETY: `free_copy` drains the device before the host's memory goes, and nothing
            // writes a read-only storage.
            let shared = self.call(device, |backend| Ok(unsafe { backend.share(memory, writable) }))?;
            if let Some(buffer) = shared {
                self.storages[storage].shared = device;
                self.set_buffer(storage, device, buffer);
                return Ok(());
            }
        }
        let buffer = self.call(device, |backend| backend.allocate(size_bytes))?;
        self.set_buffer(storage, device, buffer);
        Ok(())
    }

    /// The host's copy is, by preference: the buffer of a device that shares memory, memory that a
    /// device has pinned, or a block of the pool.
    fn place_on_host(&mut self, storage: u32) -> Result<()> {
        let own = &self.storages[storage];
        let (size_bytes, adopted, mut device) = (own.size_bytes, own.adopted, own.home);
        if !self.has_copy(storage, device) {
            device = (1..self.device_count()).find(|&other| self.has_copy(storage, other)).unwrap_or(device);
        }
        if device != HOST && !self.is_lost(device) {
            if device != adopted && self.backend(device).traits().shares_memory {
                // A buffer too large for the device still fits the pool.
                if self.has_copy(storage, device) || self.place_on_device(storage, device).is_ok() {
                    if let [host, others @ ..] = self.replicas_mut(storage)
                        && let Some(other) = others.get_mut(usize::from(device) - 1)
                    {
                        host.valid = take(&mut other.valid);
                    }
                    (self.storages[storage].origin, self.storages[storage].shared) = (Origin::Device, device);
                    return Ok(());
                }
            } else if let Some((buffer, address)) = self.backend_mut(device).allocate_pinned(size_bytes) {
                self.set_buffer(storage, HOST, buffer);
                let own = &mut self.storages[storage];
                (own.origin, own.address) = (Origin::Pinned(device), Some(address));
                return Ok(());
            }
        }
        let address = self.pool.allocate(size_bytes)?;
        let own = &mut self.storages[storage];
        (own.origin, own.address) = (Origin::Pool, Some(address));
        Ok(())
    }

    /// The address of the host's copy, which is placed, mapping it if a device shares it.
    /// Transfers may still be touching it.
    pub(super) fn host_address(&mut self, storage: u32) -> Result<NonNull<u8>> {
        let own = &self.storages[storage];
        let (shared, size_bytes) = (own.shared, own.size_bytes);
        if shared != HOST && !own.lent {
            let buffer = self.buffer(storage, shared);
            self.activity.waits += 1;
            let address = self.call(shared, |backend| backend.map(buffer, size_bytes))?;
            let own = &mut self.storages[storage];
            (own.address, own.lent) = (Some(address), true);
        }
        Ok(self.storages[storage].address.unwrap_or(NonNull::<u64>::dangling().cast()))
    }

    /// Makes a placed copy ready for its device to touch.
    pub fn bind(&mut self, storage: u32, device: u8, access: Access) -> Result<Buffer> {
        if device == HOST {
            self.settle(storage, access)?;
            return Ok(Buffer(self.host_address(storage)?.as_ptr().expose_provenance()));
        }
        let buffer = self.buffer(storage, device);
        let own = &self.storages[storage];
        if own.shared == device && own.lent {
            let size_bytes = own.size_bytes;
            self.settle(storage, Access::ReadWrite)?;
            self.call(device, |backend| backend.unmap(buffer, size_bytes))?;
            self.storages[storage].lent = false;
        }
        Ok(buffer)
    }

    /// Frees one copy, whatever it holds. Where the host's copy is a device's buffer, freeing
    /// either frees both.
    pub fn free_copy(&mut self, storage: u32, device: u8) {
        if !self.has_copy(storage, device) {
            return;
        }
        if self.settle(storage, Access::ReadWrite).is_err() {
            self.drain(self.storages[storage].pending_device);
            let _ = self.settle(storage, Access::ReadWrite);
        }
        let own = &self.storages[storage];
        let (shared, origin, size_bytes) = (own.shared, own.origin, own.size_bytes);
        let unshares = shared != HOST && (device == shared || device == HOST);
        if unshares {
            if own.lent {
                let buffer = self.buffer(storage, shared);
                // Freeing goes on regardless; a backend must cope with a buffer that stays mapped.
                let _ = self.backend_mut(shared).unmap(buffer, size_bytes);
            }
            self.free_buffer(storage, shared, shared);
            (self.storages[storage].shared, self.storages[storage].lent) = (HOST, false);
            if origin != Origin::Device {
                self.drain(shared);
            }
        }
        if device == HOST || (unshares && origin == Origin::Device) {
            if let (Origin::Pool, Some(block)) = (origin, self.storages[storage].address) {
                // SAFETY: it is a block of the pool, and no transfer or device uses it any more.
                unsafe { self.pool.free(block) };
            }
            self.free_buffer(storage, HOST, if let Origin::Pinned(device) = origin { device } else { HOST });
            (self.storages[storage].origin, self.storages[storage].address) = (Origin::Unplaced, None);
        } else if !unshares {
            self.free_buffer(storage, device, device);
            if device == self.storages[storage].adopted {
                self.drain(device);
            }
        }
    }

    /// Empties one replica, and gives its buffer back to `device`.
    fn free_buffer(&mut self, storage: u32, place: u8, device: u8) {
        if let Some(replica) = self.replicas_mut(storage).get_mut(usize::from(place)) {
            replica.valid.clear();
            let buffer = take(&mut replica.buffer);
            if buffer != Buffer::NONE {
                self.backend_mut(device).free(buffer);
            }
        }
    }
}
