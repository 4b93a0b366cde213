//! Storages: what owns a tensor's bytes, from creation to the last release.

use super::coherence::Replica;
use super::{HOST, Machine};
use crate::backend::{Buffer, FenceNumber};
use crate::command::Access;
use crate::{Result, ensure, error};
use core::ffi::c_void;
use core::ptr::NonNull;

/// Who may write a storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Kind {
    /// The host, ops and kernels.
    #[default]
    ReadWrite = 0,
    /// Only the host. Custom kernels may take it as `__constant`.
    Uniform = 1,
    /// Nobody, ever again. Recordings fold and pack what is constant.
    Constant = 2,
}

/// How borrowed memory goes back to its owner.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    /// Called once with `data`, when nothing uses the memory any more.
    pub release: unsafe extern "C" fn(*mut c_void),
    /// The owner's own.
    pub data: *mut c_void,
}

/// Where the host's copy comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// The host has not needed one yet.
    #[default]
    Unplaced,
    Pool,
    /// Pinned memory of this device. Its buffer is in the host's replica.
    Pinned(u8),
    /// The caller's memory.
    Wrapped,
    /// The buffer of the device in `Storage::shared`.
    Device,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Storage {
    pub size_bytes: usize,
    /// Tensors, and operands of recorded commands.
    pub references: u32,
    /// The host's copy, where it has an address now.
    pub address: Option<NonNull<u8>>,
    pub owner: Option<Owner>,
    /// A range that holds every open map.
    pub mapped_bytes: (usize, usize),
    /// The last transfer that may still touch the host's copy; 0 for none.
    pub pending: FenceNumber,
    pub pending_device: u8,
    pub pending_download: bool,
    /// Open maps.
    pub maps: u16,
    pub mapped_for_writing: bool,
    pub origin: Origin,
    /// The device whose buffer is the very memory of the host's copy, else `HOST`. The two then
    /// share the host's replica's valid bytes.
    pub shared: u8,
    /// The shared buffer is mapped: the host may touch it, and the device may not.
    pub lent: bool,
    /// The device whose buffer is the user's own, else `HOST`.
    pub adopted: u8,
    /// The device that it was made for, which chooses the host's memory.
    pub home: u8,
    pub last_writer: Option<u8>,
    pub kind: Kind,
    /// The strictest alignment among the element types that it has been viewed as.
    pub align_bytes: u8,
    /// The borrowed memory cannot be written.
    pub read_only: bool,
    /// A failure destroyed some bytes, so bytes that are valid nowhere may not be taken as zeros.
    pub damaged: bool,
}

impl Storage {
    /// The replica that holds a device's valid bytes.
    #[inline]
    pub fn place(&self, device: u8) -> usize {
        usize::from(if device == self.shared { HOST } else { device })
    }

    /// Whether an op or a kernel may write it.
    #[inline]
    pub fn takes_results(&self) -> bool {
        self.kind == Kind::ReadWrite && !self.read_only
    }

    /// Checks that the host, or else a command, may write it.
    pub fn check_writable(&self, by_host: bool) -> Result<()> {
        let fixed = self.read_only || self.kind == Kind::Constant;
        ensure!(!fixed, ReadOnly, "the tensor is constant or read-only; clone it to write");
        ensure!(by_host || self.kind != Kind::Uniform, ReadOnly, "only the host writes a uniform tensor");
        Ok(())
    }

    pub fn check_unmapped(&self) -> Result<()> {
        ensure!(self.maps == 0, Busy, "the tensor's storage is mapped; unmap it first");
        Ok(())
    }

    /// Whether the memory belongs to the user, on the host or on a device.
    pub fn is_borrowed(&self) -> bool {
        self.origin == Origin::Wrapped || self.adopted != HOST
    }
}

impl Machine<'_> {
    /// A storage with one reference. It takes no memory until a copy is needed.
    pub fn create_storage(&mut self, size_bytes: usize, home: u8) -> Result<u32> {
        let Some(storage) = self.storages.insert() else {
            let limit = self.storages.capacity();
            return Err(error!(
                Limit,
                "the table is full; raise limits.storages by 1 or more from {}", limit
            ));
        };
        while self.replicas.len() < (storage as usize + 1) * self.devices.capacity() && self.replicas.grow() {
        }
        self.storages[storage] = Storage { size_bytes, references: 1, home, ..Storage::default() };
        Ok(storage)
    }

    pub fn release_storage(&mut self, storage: u32) {
        self.storages[storage].references -= 1;
        if self.storages[storage].references == 0 {
            self.destroy_storage(storage);
        }
    }

    pub(super) fn destroy_storage(&mut self, storage: u32) {
        // A release cannot fail, so results that cannot reach the user's memory are given up.
        let _ = self.write_back(storage);
        for device in (0..self.device_count()).rev() {
            self.free_copy(storage, device);
        }
        self.return_to_owner(storage);
        self.storages.remove(storage);
    }

    /// Brings results home to the memory that the user lent.
    pub fn write_back(&mut self, storage: u32) -> Result<()> {
        let own = &self.storages[storage];
        let keeper = own.adopted;
        if own.is_borrowed() && own.last_writer.is_some() {
            (0..self.device_count()).try_for_each(|device| self.gather(storage, device, keeper))?;
            self.bind(storage, keeper, Access::Read)?;
        }
        Ok(())
    }

    #[allow(unsafe_code)]
    pub fn return_to_owner(&mut self, storage: u32) {
        if let Some(Owner { release, data }) = self.storages[storage].owner.take() {
            // SAFETY: whoever lent the memory vouched for this call, and `take` makes it the only one.
            unsafe { release(data) };
        }
    }

    /// Makes one device's copy the only valid one, for all bytes.
    pub fn set_only_copy(&mut self, storage: u32, device: u8, buffer: Buffer) {
        self.forget_contents(storage);
        let size_bytes = self.storages[storage].size_bytes;
        if let Some(Replica { buffer: own, valid }) = self.replicas_mut(storage).get_mut(usize::from(device))
        {
            *own = buffer;
            if size_bytes > 0 {
                valid.insert(&(0..size_bytes));
            }
        }
    }

    /// Makes every byte unwritten, and keeps the memory.
    pub fn forget_contents(&mut self, storage: u32) {
        self.replicas_mut(storage).iter_mut().for_each(|replica| replica.valid.clear());
        (self.storages[storage].damaged, self.storages[storage].last_writer) = (false, None);
    }

    /// Whether no byte is valid anywhere.
    pub fn is_blank(&self, storage: u32) -> bool {
        self.replicas(storage).iter().all(|replica| replica.valid.is_empty())
    }
}
