//! Tensors over memory that the user owns.

#![allow(unsafe_code)]

use super::{Context, Device, Element, ElementType, Finally, Tensor};
use crate::{Layout, Result};
use bytemuck::Pod;
use core::ptr::NonNull;

impl Context {
    /// A read-only tensor over memory that lasts, such as flash, without a copy. For any other
    /// memory there is [`Tensor::lend`].
    pub fn wrap<T: Element>(&self, shape: &[usize], elements: &'static [T]) -> Result<Tensor<'_, T>> {
        let memory = NonNull::from(bytemuck::cast_slice(elements));
        // SAFETY: the memory is initialised, and stays valid and unchanged for good.
        self.make(&"wrap", |engine| unsafe {
            engine.wrap(memory, false, &Layout::contiguous(T::DTYPE, shape)?, None)
        })
    }

    /// A tensor over a buffer of a device's driver (a `cl_mem`), which starts as the valid copy.
    /// The buffer's reference count is left as it was found.
    ///
    /// # Safety
    /// `native` is a live, initialised buffer of that device, and others touch it only as
    /// [`Tensor::native`] allows.
    pub unsafe fn wrap_native(
        &self,
        device: Device<'_>,
        native: usize,
        size_bytes: usize,
        writable: bool,
        layout: &Layout,
    ) -> Result<Tensor<'_>> {
        // SAFETY: the caller's promise.
        self.make(&"wrap_native", |engine| unsafe {
            engine.adopt(device.id, native, size_bytes, writable, layout, None)
        })
    }
}

impl<T: ElementType> Tensor<'_, T> {
    /// Points a [wrapped](Context::wrap_native) storage, with its views and recordings, at another
    /// buffer or at the same one refilled.
    ///
    /// # Safety
    /// As for [`Context::wrap_native`].
    pub unsafe fn rebind_native(&self, native: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(&"rebind_native", |engine, id| unsafe { engine.rebind_native(id, native) })
    }

    /// # Safety
    /// The memory is borrowed for this call, and mutably if it is `writable`.
    unsafe fn lent<R>(
        &self,
        memory: NonNull<[u8]>,
        writable: bool,
        f: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the caller's promise; the borrowing ends below, also if `f` panics.
        let storage =
            self.call(&"lend", |engine, id| unsafe { engine.begin_borrowing(id, memory, writable) })?;
        // Maps and calls that begin inside `f` end inside it, so nothing is in the way here.
        let _end = Finally(|| {
            _ = self.call(&"lend", |engine, _| {
                engine.end_borrowing(storage);
                Ok(())
            })
        });
        let result = f();
        let returned = self.call(&"lend", |engine, _| engine.write_back(storage));
        result.and_then(|value| returned.map(|()| value))
    }
}

/// Loans: how a camera's frames reach a recording without a copy.
impl<T: Element + Pod> Tensor<'_, T> {
    /// Makes `memory` the read-only contents of the tensor's whole storage while `f` runs, for its
    /// other views and for recordings too. A device that shares memory reads it in place.
    ///
    /// The old contents are dropped, and afterwards the storage is unwritten. It returns once no
    /// device uses `memory` any more.
    pub fn lend<R>(&self, memory: &[T], f: impl FnOnce() -> Result<R>) -> Result<R> {
        // SAFETY: the borrow lasts for the call.
        unsafe { self.lent(NonNull::from(bytemuck::cast_slice(memory)), false, f) }
    }

    /// As [`lend`](Self::lend), but the tensor may be written, and `memory` ends up with its values.
    pub fn lend_mut<R>(&self, memory: &mut [T], f: impl FnOnce() -> Result<R>) -> Result<R> {
        // SAFETY: the borrow lasts for the call, and any bytes are a `T`.
        unsafe { self.lent(NonNull::from(bytemuck::cast_slice_mut(memory)), true, f) }
    }
}
