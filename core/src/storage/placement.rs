//! Where each copy of a storage lives: obtaining, sharing, mapping and freeing its memory.

#![allow(unsafe_code)]

use super::{Copies, HOST, Origin};
use crate::Result;
use crate::backend::Buffer;
use crate::capacities::HOSTED;
use crate::command::Access;
use core::mem::take;
use core::ptr::NonNull;

impl Copies<'_, '_> {
    pub fn buffer(&self, device: u8) -> Buffer {
        self.replicas[usize::from(device)].buffer
    }

    /// Empties a replica, and returns its buffer.
    #[inline(never)]
    fn vacate(&mut self, device: u8) -> Buffer {
        take(self.replica(device)).buffer
    }

    /// Whether a device has memory for the storage.
    pub fn has_copy(&self, device: u8) -> bool {
        match device {
            HOST => self.state.origin != Origin::Unplaced,
            _ => self.buffer(device) != Buffer::NONE,
        }
    }

    /// Gives a device memory for the storage, unless it has some or the storage is empty.
    #[inline]
    pub fn place(&mut self, device: u8) -> Result<()> {
        if self.has_copy(device) || self.state.size_bytes == 0 {
            return Ok(());
        }
        match self.devices.work() {
            Some(work) if device != HOST => (work.place_on_device)(self, device),
            Some(work) if (work.place_host_with_device)(self) => Ok(()),
            _ => {
                self.state.address = Some(self.pool.allocate(self.state.size_bytes)?);
                self.state.origin = Origin::Pool;
                Ok(())
            }
        }
    }

    pub(super) fn place_on_device(&mut self, device: u8) -> Result<()> {
        let sharable =
            self.state.shared == HOST && matches!(self.state.origin, Origin::Pool | Origin::Wrapped);
        if sharable {
            self.settle(Access::ReadWrite)?;
        }
        let state = &mut *self.state;
        let buffer = self.devices.call_attached(device, |backend| {
            if let Some(address) = state.address.filter(|_| sharable) {
                let memory = NonNull::slice_from_raw_parts(address, state.size_bytes);
                // SAFETY: `free_copy` drains the device before the host's memory goes, and nothing
                // writes a read-only storage.
                if let Some(buffer) = unsafe { backend.share(memory, !state.read_only) } {
                    state.shared = device;
                    return Ok(buffer);
                }
            }
            backend.allocate(state.size_bytes)
        })?;
        self.replica(device).buffer = buffer;
        Ok(())
    }

    /// The host's copy is, by preference, the buffer of a device that shares memory, or memory that a device
    /// has pinned. If this says no, it is a block of the pool.
    pub(super) fn place_host_with_device(&mut self) -> bool {
        // Its home decides, unless only other devices have a copy: then the first of those.
        let mut device = self.state.home;
        if !self.has_copy(device) {
            device = (1..self.devices.count()).find(|&other| self.has_copy(other)).unwrap_or(device);
        }
        if device != HOST && !self.devices.is_lost(device) {
            let backend = self.devices.attached(device);
            if device != self.state.adopted && backend.traits().shares_memory {
                // A buffer too large for the device still fits the pool.
                if self.has_copy(device) || self.place_on_device(device).is_ok() {
                    if let [host, .., other] = &mut self.replicas[..=usize::from(device)] {
                        host.valid = take(&mut other.valid);
                    }
                    (self.state.origin, self.state.shared) = (Origin::Device, device);
                    return true;
                }
            } else if let Some((buffer, address)) = backend.allocate_pinned(self.state.size_bytes) {
                self.replica(HOST).buffer = buffer;
                (self.state.origin, self.state.address) = (Origin::Pinned, Some(address));
                self.state.pinned_by = device;
                return true;
            }
        }
        false
    }

    /// The address of the host's copy, which is placed, mapping it if a device shares it.
    /// Transfers may still be touching it.
    pub(super) fn host_address(&mut self) -> Result<NonNull<u8>> {
        let (shared, size_bytes) = (self.state.shared, self.state.size_bytes);
        if self.state.needs_mapping() {
            let buffer = self.buffer(shared);
            if HOSTED && self.state.host_holds {
                // The parts that transfers are using will go.
                self.settle(Access::ReadWrite)?;
            } else {
                self.devices.counters.waits += 1;
            }
            self.state.address =
                Some(self.devices.call_attached(shared, |backend| backend.map(buffer, size_bytes))?);
            (self.state.host_holds, self.state.holds_parts) = (true, [false; _]);
        }
        Ok(self.last_address())
    }

    #[inline(always)]
    fn last_address(&self) -> NonNull<u8> {
        self.state.address.unwrap_or(NonNull::<u64>::dangling().cast())
    }

    /// Makes a placed copy ready for its device to touch.
    pub fn bind(&mut self, device: u8, access: Access) -> Result<Buffer> {
        match self.devices.work() {
            Some(work) => (work.hand_over)(self, device, access),
            None => Ok(Buffer(self.last_address().as_ptr().expose_provenance())),
        }
    }

    /// [`bind`](Self::bind), where another device may be using the copy's memory.
    pub(super) fn hand_over(&mut self, device: u8, access: Access) -> Result<Buffer> {
        if device == HOST {
            self.settle(access)?;
            if !access.writes()
                && let Some(start) = self.map_whole_for_reading()?
            {
                return Ok(start);
            }
            return Ok(Buffer(self.host_address()?.as_ptr().expose_provenance()));
        }
        let (buffer, size_bytes) = (self.buffer(device), self.state.size_bytes);
        if self.state.shared == device && self.state.host_holds {
            self.settle(Access::ReadWrite)?;
            self.devices.call_attached(device, |backend| backend.unmap(buffer, size_bytes))?;
            self.state.host_holds = false;
        }
        Ok(buffer)
    }

    /// Frees one copy, whatever it holds. Where the host's copy is a device's buffer, freeing
    /// either frees both.
    pub fn free_copy(&mut self, device: u8) {
        if !self.has_copy(device) {
            return;
        }
        let frees_host = self.devices.work().is_none_or(|work| (work.free_on_device)(self, device));
        if frees_host {
            self.vacate(HOST);
            if let (Origin::Pool, Some(block)) = (take(&mut self.state.origin), self.state.address.take()) {
                // SAFETY: it is a block of the pool, and no transfer or device uses it any more.
                unsafe { self.pool.free(block) }
            }
        }
    }

    /// Frees what devices hold of a copy, and says whether the host's copy goes.
    pub(super) fn free_on_device(&mut self, device: u8) -> bool {
        // After draining, the device is done or lost, and the second try succeeds.
        if self.settle(Access::ReadWrite).is_err() {
            self.devices.drain(self.state.pending_device);
            let _ = self.settle(Access::ReadWrite);
        }
        let (origin, mut frees_host) = (self.state.origin, device == HOST);
        let holder = if frees_host { self.state.shared } else { device };
        if holder != HOST {
            let buffer = self.vacate(holder);
            let (backend, mut borrowed) = (self.devices.attached(holder), holder == self.state.adopted);
            if holder == self.state.shared {
                self.state.shared = HOST;
                if take(&mut self.state.host_holds) {
                    // Freeing goes on regardless; a backend must cope with a buffer that stays mapped.
                    let _ = backend.unmap(buffer, self.state.size_bytes);
                }
                borrowed = origin != Origin::Device;
                frees_host |= !borrowed;
            }
            backend.free(buffer);
            if borrowed {
                self.devices.drain(holder);
            }
        }
        if frees_host && origin == Origin::Pinned {
            let buffer = self.buffer(HOST);
            self.devices.attached(self.state.pinned_by).free(buffer);
        }
        frees_host
    }
}
