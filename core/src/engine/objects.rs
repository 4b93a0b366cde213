//! Objects: values of other modules, such as recordings and open files, kept behind handles.

#![allow(unsafe_code)]

use super::handle::index_of;
use super::{Engine, HandleKind};
use crate::Result;
use crate::error::Topic;
use crate::memory::Placed;
use core::any::Any;
use core::ptr::NonNull;

pub struct Object {
    value: Placed<dyn Any>,
    close: fn(&mut Engine<'_>, &mut dyn Any),
    /// The handle, if it is not released yet, and recordings that use the object.
    references: u16,
    has_handle: bool,
}

impl Engine<'_> {
    /// Moves a value into the pool, and returns a handle of `kind`. When the object is released or
    /// the context ends, `close` gets the value, which is then dropped. On failure it is only dropped.
    pub fn insert_object<T: Any>(
        &mut self,
        kind: HandleKind,
        value: T,
        close: fn(&mut Engine<'_>, &mut dyn Any),
    ) -> Result<u64> {
        // SAFETY: the closure only unsizes.
        let value = unsafe { self.storages.pool.place(value)?.unsize::<dyn Any>(|value| value) };
        let index = match self.objects.insert(Topic::Objects, || None) {
            Ok(index) => index,
            Err(error) => {
                self.storages.pool.remove(value);
                return Err(error);
            }
        };
        self.objects[index] = Some(Object { value, close, references: 1, has_handle: true });
        Ok(self.issuer().encode(kind, index, self.objects.generation(index).unwrap_or(0)))
    }

    /// The index of the `T` behind a handle, and its value.
    #[inline]
    pub(crate) fn find_object<T: Any>(&self, kind: HandleKind, handle: u64) -> Result<(u32, &T)> {
        let object =
            self.issuer().find(kind, handle, |index| self.objects.entry(index)).and_then(Option::as_ref);
        let value = object.filter(|object| object.has_handle).and_then(|object| object.value.downcast_ref());
        value.map(|value| (index_of(handle), value)).ok_or_else(|| self.issuer().refusal(kind, handle))
    }

    /// The value behind a handle.
    #[inline]
    pub fn object<T: Any>(&self, kind: HandleKind, handle: u64) -> Result<&T> {
        self.find_object(kind, handle).map(|(_, value)| value)
    }

    /// Makes a handle stale, and closes its object unless a recording still uses it.
    pub fn release_object<T: Any>(&mut self, kind: HandleKind, handle: u64) -> Result<()> {
        let (index, _) = self.find_object::<T>(kind, handle)?;
        self.objects[index].iter_mut().for_each(|object| object.has_handle = false);
        self.drop_object_reference(index);
        Ok(())
    }

    /// Keeps an object open past its handle's release; false if it has too many users.
    pub(crate) fn add_object_reference(&mut self, index: u32) -> bool {
        let object = self.objects[index].as_mut().filter(|object| object.references < u16::MAX);
        object.map(|object| object.references += 1).is_some()
    }

    pub(crate) fn drop_object_reference(&mut self, index: u32) {
        if let Some(object) = &mut self.objects[index] {
            object.references -= 1;
            if object.references == 0 {
                self.close_object(index);
            }
        }
    }

    pub(super) fn close_object(&mut self, index: u32) {
        if let Some(mut object) = self.objects[index].take() {
            self.objects.remove(index);
            (object.close)(self, &mut *object.value);
            self.storages.pool.remove(object.value);
        }
    }

    /// A block of the pool with any contents, aligned to 16 bytes or better.
    pub fn pool_allocate(&mut self, size_bytes: usize) -> Result<NonNull<u8>> {
        self.storages.pool.allocate(size_bytes)
    }

    /// Gives a block back.
    ///
    /// # Safety
    /// It came from this engine's [`pool_allocate`](Self::pool_allocate), and nothing uses it any more.
    pub unsafe fn pool_free(&mut self, block: NonNull<u8>) {
        // SAFETY: the caller's promise.
        unsafe { self.storages.pool.free(block) }
    }
}
