//! Carving typed arrays out of the caller's bytes.

#![allow(unsafe_code)]

use core::mem::{MaybeUninit, take};
use core::ops::{Deref, DerefMut};

/// Every array starts on a multiple of this, which no table's element type exceeds.
const ALIGN_BYTES: usize = 8;

/// The bytes that are not carved yet.
pub struct Region<'m>(&'m mut [MaybeUninit<u8>]);

impl<'m> Region<'m> {
    /// The most bytes that aligning the start costs.
    pub const SLACK_BYTES: usize = ALIGN_BYTES - 1;

    pub fn new(bytes: &'m mut [MaybeUninit<u8>]) -> Self {
        let skipped = bytes.as_ptr().addr().wrapping_neg() % ALIGN_BYTES;
        Self(bytes.get_mut(skipped..).unwrap_or_default())
    }

    /// The bytes that [`carve`](Self::carve) takes.
    pub const fn bytes_for<T>(capacity: usize) -> usize {
        size_of::<T>().saturating_mul(capacity).saturating_add(ALIGN_BYTES - 1) & !(ALIGN_BYTES - 1)
    }

    /// Room for `capacity` values, or for none if the region is too small.
    pub fn carve<T>(&mut self, capacity: usize) -> Stack<'m, T> {
        const { assert!(align_of::<T>() <= ALIGN_BYTES) };
        let Some((bytes, rest)) = take(&mut self.0).split_at_mut_checked(Self::bytes_for::<T>(capacity))
        else {
            return Stack { slots: &mut [], len: 0 };
        };
        self.0 = rest;
        let slots = match capacity {
            0 => &mut [],
            // SAFETY: the bytes are ours for 'm, aligned by `new` and `bytes_for`, and hold
            // `capacity` values, which `MaybeUninit` lets have any contents.
            _ => unsafe { core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), capacity) },
        };
        Stack { slots, len: 0 }
    }
}

/// A vector in borrowed memory. It only grows, so pages that are never needed are never touched,
/// and it drops nothing.
pub struct Stack<'m, T> {
    slots: &'m mut [MaybeUninit<T>],
    len: usize,
}

impl<T> Stack<'_, T> {
    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// Appends `T::default()`; false when full.
    #[inline]
    pub fn grow(&mut self) -> bool
    where
        T: Default,
    {
        let Some(slot) = self.slots.get_mut(self.len) else { return false };
        slot.write(T::default());
        self.len += 1;
        true
    }
}

impl<T> Deref for Stack<'_, T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `grow` has written the first `len` slots.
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
