//! Carving typed arrays out of the caller's bytes.

#![allow(unsafe_code)]

use super::System;
use super::system::{IfHosted, refused};
use crate::error::{Reason, Topic};
use crate::{Error, Result, Status};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

/// Every array starts on a multiple of this, which no table's element type exceeds.
const ALIGN_BYTES: usize = 8;

/// The least that a growing table takes.
const FIRST_BYTES: usize = 60 << 10;

const TOO_SMALL: Reason =
    Reason::about(Topic::TableBytes, Status::Limit, "the tables are too small; raise table_bytes by {}");

/// The caller's bytes, and how many of them are carved.
pub struct Region<'m> {
    first: NonNull<u8>,
    size_bytes: usize,
    /// With the slack; more than `size_bytes` once an array did not fit.
    used_bytes: usize,
    /// What must be left for [`into_rest`](Self::into_rest).
    rest_bytes: usize,
    /// Where tables that grow get their memory.
    system: IfHosted<&'m dyn System>,
    bytes: PhantomData<&'m mut [MaybeUninit<u8>]>,
}

impl<'m> Region<'m> {
    /// The most bytes that aligning the start costs.
    pub const SLACK_BYTES: usize = ALIGN_BYTES - 1;

    #[inline(always)]
    pub fn new(bytes: &'m mut [MaybeUninit<u8>], rest_bytes: usize, system: Option<&'m dyn System>) -> Self {
        let (size_bytes, first) = (bytes.len(), NonNull::from(bytes).cast());
        Self {
            first,
            size_bytes,
            used_bytes: Self::SLACK_BYTES,
            rest_bytes,
            system: IfHosted::new(system),
            bytes: PhantomData,
        }
    }

    /// The bytes that [`carve`](Self::carve) takes.
    pub const fn bytes_for<T>(capacity: u32) -> usize {
        padded(size_of::<T>(), capacity as usize)
    }

    /// Room for `capacity` values, or for none if the region is too small.
    #[inline(always)]
    pub fn carve<T>(&mut self, capacity: u32) -> Stack<'m, T> {
        const { assert!(align_of::<T>() <= ALIGN_BYTES) };
        // SAFETY: the bytes are ours for 'm, are aligned, and hold that many values, which
        // `MaybeUninit` lets have any contents.
        let slots = unsafe { &mut *(self.take(size_of::<T>(), capacity as usize) as *mut [_]) };
        Stack { slots, len: 0, growth: IfHosted::new(None) }
    }

    /// Like [`carve`](Self::carve), but if there is a system, the values go into its memory as they come.
    #[inline(always)]
    pub fn carve_or_grow<T>(&mut self, limit: u32) -> Stack<'m, T> {
        match self.system.get() {
            Some(system) => Stack { growth: IfHosted::new(Some((system, limit))), ..self.carve(0) },
            None => self.carve(limit),
        }
    }

    /// The first of `count` elements, and their number.
    #[inline(never)]
    fn take(&mut self, element_bytes: usize, count: usize) -> *mut [u8] {
        // The slack is counted in full, so rounding down stays within the bytes.
        let first = self.first.as_ptr().wrapping_add(self.used_bytes).map_addr(|at| at & !Self::SLACK_BYTES);
        self.used_bytes = self.used_bytes.saturating_add(padded(element_bytes, count));
        match self.used_bytes <= self.size_bytes {
            true => core::ptr::slice_from_raw_parts_mut(first, count),
            false => core::ptr::slice_from_raw_parts_mut(core::ptr::without_provenance_mut(ALIGN_BYTES), 0),
        }
    }

    /// Checks that everything had room.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        match self.used_bytes.saturating_add(self.rest_bytes).saturating_sub(self.size_bytes) {
            0 => Ok(()),
            short_bytes => Err(Error::new(&TOO_SMALL, &[short_bytes.into()])),
        }
    }

    /// The bytes that are not carved.
    #[inline(always)]
    pub fn into_rest(self) -> &'m mut [MaybeUninit<u8>] {
        let used_bytes = self.used_bytes.min(self.size_bytes);
        // SAFETY: they are ours for 'm, and every array lies below them.
        unsafe {
            core::slice::from_raw_parts_mut(
                self.first.add(used_bytes).cast().as_ptr(),
                self.size_bytes - used_bytes,
            )
        }
    }
}

#[inline(always)]
const fn padded(element_bytes: usize, count: usize) -> usize {
    element_bytes.saturating_mul(count).saturating_add(ALIGN_BYTES - 1) & !(ALIGN_BYTES - 1)
}

/// A vector in borrowed memory. It only grows, so pages that are never needed are never touched,
/// and it drops nothing.
#[repr(C)]
pub struct Stack<'m, T> {
    slots: &'m mut [MaybeUninit<T>],
    len: usize,
    /// Where larger memory comes from, and the most values that it may hold.
    growth: IfHosted<(&'m dyn System, u32)>,
}

impl<T> Stack<'_, T> {
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// Makes room for `len` values, if it can grow to that many.
    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.capacity()
            && let Some((system, limit)) = self.growth.get()
            && len <= limit as usize
        {
            return self.move_to(system, (2 * len).max(FIRST_BYTES / size_of::<T>()).min(limit as usize));
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn move_to(&mut self, system: &dyn System, capacity: usize) -> Result<()> {
        let size_bytes = size_of::<T>().saturating_mul(capacity);
        let first =
            system.take(size_bytes, super::Filling::ByAndBy).ok_or_else(|| refused(size_bytes))?.cast();
        let (old, old_capacity) = (NonNull::from(&mut *self.slots).cast(), self.capacity());
        // SAFETY: the new memory is ours, aligned and larger. The values are moved, so nothing uses the
        // old, which came from the same system unless it is empty.
        unsafe {
            first.copy_from_nonoverlapping(old, self.len);
            self.slots = NonNull::slice_from_raw_parts(first, capacity).as_mut();
            if old_capacity > 0 {
                system.give_back(old.cast(), false);
            }
        }
        Ok(())
    }

    /// Overwrites the value at `index`, or appends one there; false when full.
    #[inline(always)]
    pub fn put(&mut self, index: usize, value: impl FnOnce() -> T) -> bool {
        let Some(slot) = self.slots.get_mut(index).filter(|_| index <= self.len) else { return false };
        slot.write(value());
        self.len += usize::from(index == self.len);
        true
    }

    /// Appends default values until there are `len`, or it is full.
    #[inline(always)]
    pub fn grow_to(&mut self, len: usize)
    where
        T: Default,
    {
        while self.len < len && self.put(self.len, T::default) {}
    }
}

impl<T> Deref for Stack<'_, T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `put` has written the first `len` slots.
        unsafe { core::slice::from_raw_parts(self.slots.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Stack<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.slots.as_mut_ptr().cast(), self.len) }
    }
}
