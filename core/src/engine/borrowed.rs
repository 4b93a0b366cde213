//! Tensors over memory that the user owns, on the host or on a device.

#![allow(unsafe_code)]

use super::{DeviceId, Engine, Kind, Owner, TensorId};
use crate::backend::Buffer;
use crate::command::Access;
use crate::storage::{HOST, Origin};
use crate::{Layout, Result, ensure};
use core::ptr::NonNull;

impl Engine<'_> {
    /// A tensor over the caller's memory, which starts as the valid copy. Results reach it when
    /// the tensor is read, mapped, synced to the host, rebound or released. On failure `owner`
    /// is not called.
    ///
    /// # Safety
    /// The memory is initialised and stays valid until its storage is gone, which `owner` is told.
    /// Until then, only the engine and its maps touch it; if it is not `writable`, others may read.
    pub unsafe fn wrap(
        &mut self,
        memory: NonNull<[u8]>,
        writable: bool,
        layout: &Layout,
        owner: Option<Owner>,
    ) -> Result<TensorId> {
        check_alignment(memory.cast(), layout.dtype.align_bytes())?;
        let (tensor, storage) = self.borrow(memory.len(), writable, layout, owner, self.current)?;
        self.point_at(storage, memory);
        Ok(tensor)
    }

    fn borrow(
        &mut self,
        size_bytes: usize,
        writable: bool,
        layout: &Layout,
        owner: Option<Owner>,
        home: u8,
    ) -> Result<(TensorId, u32)> {
        ensure!(size_bytes <= isize::MAX as usize, Argument, "{} bytes are too many to address", size_bytes);
        layout.check(size_bytes)?;
        let storage = self.storages.create_storage(size_bytes, layout.dtype, home)?;
        let tensor = self.insert_tensor(storage, layout)?;
        let state = &mut self.storages.table[storage];
        state.read_only = !writable;
        if let Some(Owner { release, data }) = owner {
            (state.release, state.owner_data) = (Some(release), data);
        }
        Ok((tensor, storage))
    }

    fn point_at(&mut self, storage: u32, memory: NonNull<[u8]>) {
        let state = &mut self.storages.table[storage];
        (state.origin, state.address) = (Origin::Wrapped, Some(memory.cast()));
        self.storages.borrow(storage, HOST, Buffer::NONE);
    }

    /// The storage of a borrowed tensor, once it is ready to take other memory.
    pub(super) fn rebindable(&mut self, tensor: TensorId, size_bytes: usize) -> Result<u32> {
        let storage = self.tensor(tensor)?.storage;
        let state = &self.storages.table[storage];
        ensure!(state.kind != Kind::Constant, ReadOnly, "a constant tensor stays constant");
        ensure!(
            size_bytes >= state.size_bytes,
            Argument,
            "the storage has {} bytes, not {}",
            state.size_bytes,
            size_bytes
        );
        state.check_unmapped()?;
        Ok(storage)
    }

    /// Points a wrapped tensor's storage, with all its views and recordings, at other memory or at
    /// the same memory refilled. That memory is then the valid copy. Other memory is first brought
    /// up to date and given back to its owner.
    ///
    /// # Safety
    /// As for [`wrap`](Self::wrap), and the memory is writable if the first was.
    pub unsafe fn rebind(&mut self, tensor: TensorId, memory: NonNull<[u8]>) -> Result<()> {
        let storage = self.rebindable(tensor, memory.len())?;
        let state = &self.storages.table[storage];
        ensure!(state.origin == Origin::Wrapped, Argument, "the tensor does not wrap host memory");
        check_alignment(memory.cast(), state.align_bytes.into())?;
        if state.address == Some(memory.cast()) {
            self.storages.copies(storage).bind(HOST, Access::Write)?;
        } else {
            self.storages.copies(storage).write_back()?;
            self.storages.copies(storage).free_copy(HOST);
            self.storages.copies(storage).return_to_owner();
        }
        self.point_at(storage, memory);
        Ok(())
    }

    /// Makes the caller's memory the contents of a tensor's own storage, which it returns.
    ///
    /// # Safety
    /// As for [`wrap`](Self::wrap), until [`end_borrowing`](Self::end_borrowing).
    pub(crate) unsafe fn begin_borrowing(
        &mut self,
        tensor: TensorId,
        memory: NonNull<[u8]>,
        writable: bool,
    ) -> Result<u32> {
        let storage = self.rebindable(tensor, usize::MAX)?;
        let state = &self.storages.table[storage];
        ensure!(!state.is_borrowed(), State, "the tensor is over borrowed memory already");
        let size_bytes = state.size_bytes;
        ensure!(
            memory.len() == size_bytes,
            Shape,
            "the storage has {} bytes, not {}",
            size_bytes,
            memory.len()
        );
        check_alignment(memory.cast(), state.align_bytes.into())?;
        for device in (0..self.storages.devices.count()).rev() {
            if device == HOST || self.storages.devices.backend(device).traits().shares_memory {
                self.storages.copies(storage).free_copy(device);
            }
        }
        self.storages.table[storage].read_only = !writable;
        self.point_at(storage, memory);
        Ok(storage)
    }

    /// Brings results home to the memory that a storage borrows.
    pub(crate) fn write_back(&mut self, storage: u32) -> Result<()> {
        self.storages.copies(storage).write_back()
    }

    /// Leaves the storage unwritten, once no device uses the borrowed memory.
    pub(crate) fn end_borrowing(&mut self, storage: u32) {
        self.storages.copies(storage).free_copy(HOST);
        self.storages.copies(storage).forget_contents();
        self.storages.table[storage].read_only = false;
    }

    /// A tensor over a buffer of the device's driver (a `cl_mem`), which starts as the valid copy.
    /// On failure `owner` is not called.
    ///
    /// # Safety
    /// `native` is a live buffer of that device, and others touch it only as
    /// [`native`](Self::native) allows.
    pub unsafe fn adopt(
        &mut self,
        device: DeviceId,
        native: usize,
        size_bytes: usize,
        writable: bool,
        layout: &Layout,
        owner: Option<Owner>,
    ) -> Result<TensorId> {
        let device = self.device_number(device)?;
        // SAFETY: the caller's promise.
        let buffer =
            self.storages.devices.call(device, |backend| unsafe { backend.adopt(native, size_bytes) })?;
        self.borrow_buffer((device, buffer), size_bytes, writable, layout, owner)
    }

    /// A tensor over a buffer that a device has adopted. On failure the buffer is freed.
    #[inline(always)]
    pub(super) fn borrow_buffer(
        &mut self,
        (device, buffer): (u8, Buffer),
        size_bytes: usize,
        writable: bool,
        layout: &Layout,
        owner: Option<Owner>,
    ) -> Result<TensorId> {
        let borrowed = self.borrow(size_bytes, writable, layout, owner, device);
        let (tensor, storage) =
            borrowed.inspect_err(|_| self.storages.devices.backend_mut(device).free(buffer))?;
        self.storages.table[storage].adopted = device;
        self.storages.borrow(storage, device, buffer);
        Ok(tensor)
    }

    /// [`rebind`](Self::rebind) for an adopted tensor, to another buffer of its device.
    ///
    /// # Safety
    /// As for [`adopt`](Self::adopt).
    pub unsafe fn rebind_native(&mut self, tensor: TensorId, native: usize) -> Result<()> {
        let storage = self.rebindable(tensor, usize::MAX)?;
        let (device, size_bytes) =
            (self.storages.table[storage].adopted, self.storages.table[storage].size_bytes);
        ensure!(device != HOST, Argument, "the tensor does not hold an adopted buffer");
        let mut buffer = self.storages.copies(storage).buffer(device);
        if self.storages.devices.backend(device).native(buffer) != native {
            self.storages.copies(storage).write_back()?;
            // SAFETY: the caller's promise.
            buffer =
                self.storages.devices.call(device, |backend| unsafe { backend.adopt(native, size_bytes) })?;
            self.storages.copies(storage).free_copy(device);
            self.storages.copies(storage).return_to_owner();
        }
        self.storages.borrow(storage, device, buffer);
        Ok(())
    }
}

pub(super) fn check_alignment(memory: NonNull<u8>, align_bytes: usize) -> Result<()> {
    let aligned = memory.addr().get() & (align_bytes.max(1) - 1) == 0;
    ensure!(aligned, Argument, "the memory is not aligned to {} bytes", align_bytes);
    Ok(())
}
