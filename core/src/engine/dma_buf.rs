//! Tensors over Linux's dma-bufs. A device adopts one as it does a buffer of its driver's.

#![allow(unsafe_code)]

use super::{DeviceId, Engine, Owner, TensorId};
use crate::storage::HOST;
use crate::{Layout, Result, ensure};

impl Engine<'_> {
    /// A tensor over the first `size_bytes` of a dma-buf, which starts as the valid copy. The descriptor
    /// stays the caller's. On failure `owner` is not called.
    ///
    /// # Safety
    /// An open `descriptor` names memory that does not shrink. Others write it only while no work on the tensor
    /// is queued, and the tensor is then rebound before its next use.
    pub unsafe fn wrap_dma_buf(
        &mut self,
        device: DeviceId,
        descriptor: i32,
        size_bytes: usize,
        writable: bool,
        layout: &Layout,
        owner: Option<Owner>,
    ) -> Result<TensorId> {
        let device = self.device_number(device)?;
        // SAFETY: the caller's promise.
        let (buffer, copied_bytes) = self
            .storages
            .devices
            .call(device, |backend| unsafe { backend.import_dma_buf(descriptor, size_bytes, writable) })?;
        self.count_copy(copied_bytes);
        self.borrow_buffer((device, buffer), size_bytes, writable, layout, owner)
    }

    /// [`rebind`](Self::rebind) for such a tensor, to another dma-buf or to the same one refilled.
    ///
    /// # Safety
    /// As for [`wrap_dma_buf`](Self::wrap_dma_buf).
    pub unsafe fn rebind_dma_buf(&mut self, tensor: TensorId, descriptor: i32) -> Result<()> {
        let storage = self.rebindable(tensor, usize::MAX)?;
        let mut copies = self.storages.copies(storage);
        let device = copies.state.adopted;
        ensure!(device != HOST, Argument, "the tensor does not wrap a dma-buf");
        let buffer = copies.buffer(device);
        let is_refilled = copies.devices.call(device, |backend| backend.is_dma_buf(buffer, descriptor))?;
        if !is_refilled {
            copies.write_back()?;
        }
        // SAFETY: the caller's promise.
        let copied_bytes =
            copies.devices.call(device, |backend| unsafe { backend.rebind_dma_buf(buffer, descriptor) })?;
        if !is_refilled {
            copies.return_to_owner();
        }
        self.count_copy(copied_bytes);
        self.storages.borrow(storage, device, buffer);
        Ok(())
    }

    /// What a device could not import counts as an upload.
    fn count_copy(&mut self, size_bytes: usize) {
        let counters = &mut self.storages.devices.counters;
        counters.uploads += u64::from(size_bytes > 0);
        counters.upload_bytes += size_bytes as u64;
    }
}
