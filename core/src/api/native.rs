//! A driver's own buffers: a tensor's, for work that the user queues, and the user's, as tensors.

#![allow(unsafe_code)]

use super::{Access, Context, Device, ElementType, Tensor};
use crate::{Layout, Result};
use core::ffi::c_void;

/// A view's memory on a device, in the driver's own terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Native {
    /// A `cl_mem` for OpenCL, an address on the host, the number of a [`Buffer`](super::backend::Buffer) on your
    /// own backend, and null for a view without elements.
    pub buffer: *mut c_void,
    /// Where the view's element `[0, 0, ...]` lies in it.
    pub offset_bytes: usize,
}

impl Context {
    /// A tensor over a buffer of a device's driver (a `cl_mem`), which starts as the valid copy.
    /// The buffer's reference count is left as it was found.
    ///
    /// # Safety
    /// `buffer` is an initialised buffer of that device, of at least `size_bytes`. It lives until the
    /// storage is rebound or gone, and meanwhile others touch it only as [`Tensor::native`] allows.
    pub unsafe fn wrap_native(
        &self,
        device: Device<'_>,
        buffer: *mut c_void,
        size_bytes: usize,
        layout: &Layout,
        read_only: bool,
    ) -> Result<Tensor<'_>> {
        // SAFETY: the caller's promise.
        self.make(&"wrap_native", |engine| unsafe {
            engine.adopt(device.id, buffer.expose_provenance(), size_bytes, !read_only, layout, None)
        })
    }

    /// A tensor over the first `size_bytes` of a dma-buf, such as a camera's frame, which an OpenCL device
    /// uses in place. The layout's offset and strides describe planes and padded rows.
    ///
    /// The descriptor stays yours, to close at any time. The library acquires the dma-buf for the work that
    /// uses it, and has released it once a wait for that work returns. A device that imports no dma-buf copies
    /// one that is `read_only`, here and at each rebinding, and refuses any other as `Unsupported`.
    ///
    /// # Safety
    /// The descriptor is that of a dma-buf, or of a file that does not shrink. Others write the memory only while
    /// no work on the tensor is queued, and it is then [rebound](Tensor::rebind_dma_buf) before its next use.
    #[cfg(not(target_os = "none"))]
    pub unsafe fn wrap_dma_buf(
        &self,
        device: Device<'_>,
        descriptor: i32,
        size_bytes: usize,
        layout: &Layout,
        read_only: bool,
    ) -> Result<Tensor<'_>> {
        // SAFETY: the caller's promise.
        self.make(&"wrap_dma_buf", |engine| unsafe {
            engine.wrap_dma_buf(device.id, descriptor, size_bytes, !read_only, layout, None)
        })
    }
}

/// The driver's own buffers.
impl<T: ElementType> Tensor<'_, T> {
    fn native_for(&self, device: Device<'_>, access: Access) -> Result<Native> {
        let found = self.call(&"native", |engine, id| engine.native(id, device.id, access))?;
        Ok(Native {
            buffer: core::ptr::with_exposed_provenance_mut(found.handle),
            offset_bytes: found.offset_bytes,
        })
    }

    /// The view's buffer and offset on a device, up to date for reads that the caller queues on the
    /// device's own queue. It is good until the next call that touches the storage.
    pub fn native(&self, device: Device<'_>) -> Result<Native> {
        self.native_for(device, Access::Read)
    }

    /// As [`native`](Self::native), for reading and writing; the other copies become stale.
    pub fn native_mut(&self, device: Device<'_>) -> Result<Native> {
        self.native_for(device, Access::ReadWrite)
    }

    /// As [`native_mut`](Self::native_mut), but nothing is moved for it, and the tensor may be unwritten.
    ///
    /// # Safety
    /// The caller writes every element before the storage is used again.
    pub unsafe fn native_overwrite(&self, device: Device<'_>) -> Result<Native> {
        self.native_for(device, Access::Write)
    }

    /// Points a [wrapped](Context::wrap_native) storage, with its views and recordings, at another
    /// buffer or at the same one refilled. It waits until the old buffer has any results.
    ///
    /// # Safety
    /// As for [`Context::wrap_native`], and the buffer is writable if the first was.
    pub unsafe fn rebind_native(&self, buffer: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(&"rebind_native", |engine, id| unsafe {
            engine.rebind_native(id, buffer.expose_provenance())
        })
    }

    /// Points a storage [over a dma-buf](Context::wrap_dma_buf), with its views and recordings, at the next
    /// one or at the same one refilled. It waits until the old one has any results and is released. The storage
    /// keeps its last 32 dma-bufs imported, so a camera's ring is imported once.
    ///
    /// # Safety
    /// As for [`Context::wrap_dma_buf`].
    #[cfg(not(target_os = "none"))]
    pub unsafe fn rebind_dma_buf(&self, descriptor: i32) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(&"rebind_dma_buf", |engine, id| unsafe { engine.rebind_dma_buf(id, descriptor) })
    }
}
