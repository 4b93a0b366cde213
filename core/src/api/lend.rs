//! Tensors over host memory that the user owns.

#![allow(unsafe_code)]

use super::{Context, Element, ElementType, Finally, Number, Tensor};
use crate::{Layout, Result};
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
}

impl<T: ElementType> Tensor<'_, T> {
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
impl<T: Number> Tensor<'_, T> {
    /// Makes `memory` the read-only contents of the tensor's whole storage while `f` runs, for its
    /// other views and for recordings too. A device that shares memory reads it in place.
    ///
    /// The old contents are dropped, and afterwards the storage is unwritten. It returns once no
    /// device uses `memory` any more. The memory has exactly the storage's size, and is aligned for
    /// every type that the storage has been viewed as. A storage that is constant, mapped or over
    /// borrowed memory already is refused.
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
