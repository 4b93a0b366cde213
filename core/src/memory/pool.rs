//! The data pool: an allocator over the caller's bytes.
//!
//! Blocks carry a header and join their free neighbours at once, so a pool whose blocks are all
//! freed is one block again. Free blocks are listed by the power of two of their size, or
//! on bare metal, where they are few, in one list.

#![allow(unsafe_code)]

use crate::error::{Reason, Topic};
use crate::{BARE_METAL, Error, Result, Status};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

/// The alignment of every block, and the room that its header takes.
pub const POOL_ALIGN_BYTES: usize = if BARE_METAL { 16 } else { 64 };

/// Blocks are named by their distance from the start, in units of the alignment.
type Units = u32;
const NONE: Units = Units::MAX;
/// In `Header::previous_free`: the block is in use.
const USED: Units = Units::MAX - 1;
const BINS: usize = if BARE_METAL { 1 } else { 32 };
/// How many blocks of its own size class a request tries before it splits a larger one.
const NEAR_FITS: usize = 8;

const FULL: Reason = Reason::about(
    Topic::PoolBytes,
    Status::Memory,
    "the pool has no room for {} bytes; raise pool_bytes by {}",
);

#[derive(Clone, Copy)]
struct Header {
    /// With the header.
    size: Units,
    /// Of the block before; 0 for the first.
    size_before: Units,
    next_free: Units,
    previous_free: Units,
}

pub struct Pool<'m> {
    base: NonNull<u8>,
    size: Units,
    used: Units,
    peak: Units,
    bins: [Units; BINS],
    /// A bit for each list that may have a block.
    stocked: u32,
    bytes: PhantomData<&'m mut [u8]>,
}

#[inline(always)]
fn bin(size: Units) -> usize {
    if BARE_METAL { 0 } else { (size | 1).ilog2() as usize }
}

fn bytes(units: Units) -> usize {
    units as usize * POOL_ALIGN_BYTES
}

/// Tells AddressSanitizer which bytes may be touched, so that the fuzzer sees a step outside a block.
#[inline(always)]
fn mark(_first: NonNull<u8>, _size_bytes: usize, _in_use: bool) {
    #[cfg(fuzzing)]
    {
        unsafe extern "C" {
            safe fn __asan_poison_memory_region(first: NonNull<u8>, size_bytes: usize);
            safe fn __asan_unpoison_memory_region(first: NonNull<u8>, size_bytes: usize);
        }
        (if _in_use { __asan_unpoison_memory_region } else { __asan_poison_memory_region })(
            _first,
            _size_bytes,
        );
    }
}

impl<'m> Pool<'m> {
    #[inline(always)]
    pub fn new(memory: &'m mut [MaybeUninit<u8>]) -> Self {
        let skipped = memory.as_ptr().addr().wrapping_neg() % POOL_ALIGN_BYTES;
        let memory = memory.get_mut(skipped..).unwrap_or_default();
        let size = (memory.len() / POOL_ALIGN_BYTES).min(USED as usize - 1) as Units;
        let base = NonNull::from(memory).cast();
        let mut bins = [NONE; _];
        mark(base, bytes(size), false);
        if size > 0 {
            bins[bin(size)] = 0;
            mark(base, size_of::<Header>(), true);
            // SAFETY: the pool is aligned, and has room for a header.
            unsafe {
                base.cast().write(Header { size, size_before: 0, next_free: NONE, previous_free: NONE })
            };
        }
        Self { base, size, used: 0, peak: 0, bins, stocked: 1 << bin(size), bytes: PhantomData }
    }

    pub fn used_bytes(&self) -> usize {
        bytes(self.used)
    }

    pub fn peak_bytes(&self) -> usize {
        bytes(self.peak)
    }

    pub fn largest_free_bytes(&mut self) -> usize {
        let (mut at, mut largest) = (self.bins.iter().copied().rfind(|&at| at != NONE).unwrap_or(NONE), 1);
        while let Some(header) = self.header(at) {
            (at, largest) = (header.next_free, largest.max(header.size));
        }
        bytes(largest - 1)
    }

    /// The header of the block at `at`; `None` for `NONE` and for the end of the pool.
    fn header(&mut self, at: Units) -> Option<&mut Header> {
        // SAFETY: `at` lies inside the pool and is aligned. Callers name only starts of blocks,
        // where `link` has written a header that no allocation covers.
        (at < self.size).then(|| unsafe { self.base.add(bytes(at)).cast().as_mut() })
    }

    /// Makes a free block and lists it.
    fn link(&mut self, at: Units, size: Units, size_before: Units) {
        let next_free = core::mem::replace(&mut self.bins[bin(size)], at);
        if BINS > 1 {
            self.stocked |= 1 << bin(size);
        }
        let header = Header { size, size_before, next_free, previous_free: NONE };
        // SAFETY: the block lies inside the pool, is aligned, and is not allocated.
        unsafe {
            mark(self.base.add(bytes(at)), size_of::<Header>(), true);
            self.base.add(bytes(at)).cast().write(header);
        }
        if let Some(next) = self.header(next_free) {
            next.previous_free = at;
        }
        if let Some(after) = self.header(at + size) {
            after.size_before = size;
        }
    }

    /// Takes a block off its list and returns its size, if it is a free one; else 0.
    fn unlink(&mut self, at: Units) -> Units {
        let Some(&mut header) = self.header(at).filter(|header| header.previous_free != USED) else {
            return 0;
        };
        match self.header(header.previous_free) {
            Some(previous) => previous.next_free = header.next_free,
            None => self.bins[bin(header.size)] = header.next_free,
        }
        if let Some(next) = self.header(header.next_free) {
            next.previous_free = header.previous_free;
        }
        header.size
    }

    /// A free block of at least `size` in that size's own list, among the first `tries` if given.
    #[inline(always)]
    fn first_fit(&mut self, size: Units, tries: Option<usize>) -> Option<Units> {
        let (mut at, mut tried) = (self.bins[bin(size)], 0);
        while tries != Some(tried) {
            let header = self.header(at)?;
            if header.size >= size {
                return Some(at);
            }
            (at, tried) = (header.next_free, tried + 1);
        }
        None
    }

    /// A block from the first list of larger sizes that has one.
    fn any_larger(&mut self, size: Units) -> Option<Units> {
        loop {
            let list = (self.stocked & (!1 << bin(size))).trailing_zeros();
            match *self.bins.get(list as usize)? {
                NONE => self.stocked &= !(1 << list),
                at => return Some(at),
            }
        }
    }

    /// `size_bytes` with any contents, aligned to [`POOL_ALIGN_BYTES`].
    pub fn allocate(&mut self, size_bytes: usize) -> Result<NonNull<u8>> {
        let wanted = size_bytes.div_ceil(POOL_ALIGN_BYTES) + 1;
        let size = Units::try_from(wanted).unwrap_or(NONE);
        let near = || self.first_fit(size, Some(NEAR_FITS)).or_else(|| self.any_larger(size));
        let found = (BINS > 1).then(near).flatten();
        let found = found.or_else(|| self.first_fit(size, None));
        let Some(at) = found else {
            let short = (wanted - self.free_tail() as usize).saturating_mul(POOL_ALIGN_BYTES);
            return Err(Error::new(&FULL, &[size_bytes.into(), short.into()]));
        };
        let rest = self.unlink(at) - size;
        if rest > 0 {
            self.link(at + size, rest, size);
        }
        if let Some(header) = self.header(at) {
            (header.size, header.previous_free) = (size, USED);
        }
        self.used += size;
        self.peak = self.peak.max(self.used);
        // SAFETY: the block is at least one unit, so this is inside the pool or at its end.
        let block = unsafe { self.base.add(bytes(at + 1)) };
        mark(block, size_bytes, true);
        Ok(block)
    }

    /// The size of the last block if it is free: what a larger pool would add to.
    fn free_tail(&mut self) -> Units {
        let (mut at, mut tail) = (0, 0);
        while let Some(header) = self.header(at) {
            tail = if header.previous_free == USED { 0 } else { header.size };
            at += header.size;
        }
        tail
    }

    /// # Safety
    /// `block` came from this pool's [`allocate`](Self::allocate), and nothing uses it any more.
    pub unsafe fn free(&mut self, block: NonNull<u8>) {
        let mut at = ((block.addr().get() - self.base.addr().get()) / POOL_ALIGN_BYTES - 1) as Units;
        let Some(&mut Header { mut size, size_before, .. }) = self.header(at) else { return };
        mark(block, bytes(size - 1), false);
        self.used -= size;
        size += self.unlink(at + size);
        let before = self.unlink(at - size_before);
        (at, size) = (at - before, size + before);
        let size_before = self.header(at).map_or(0, |header| header.size_before);
        self.link(at, size, size_before);
    }

    /// Moves a value into the pool.
    pub fn place<T>(&mut self, value: T) -> Result<Placed<T>> {
        const { assert!(align_of::<T>() <= POOL_ALIGN_BYTES) };
        let at = self.allocate(size_of::<T>())?.cast::<T>();
        // SAFETY: the block is fresh, and large and aligned enough.
        unsafe { at.write(value) };
        Ok(Placed(at))
    }

    /// An array of `len` default values.
    pub fn place_array<T: Default>(&mut self, len: usize) -> Result<Placed<[T]>> {
        const { assert!(align_of::<T>() <= POOL_ALIGN_BYTES) };
        let at = self.allocate(size_of::<T>().saturating_mul(len))?.cast::<T>();
        // SAFETY: the block is fresh, and large and aligned enough for `len` values.
        (0..len).for_each(|index| unsafe { at.add(index).write(T::default()) });
        Ok(Placed(NonNull::slice_from_raw_parts(at, len)))
    }

    /// Drops a value that this pool holds, if there is one.
    pub fn clear<T: ?Sized>(&mut self, value: Option<Placed<T>>) {
        if let Some(value) = value {
            self.remove(value);
        }
    }

    /// Drops a value that this pool holds.
    pub fn remove<T: ?Sized>(&mut self, value: Placed<T>) {
        let size_bytes = size_of_val(&*value);
        // SAFETY: `value` owns its block, which came from `allocate`; an engine has only one pool.
        // Zeroing it keeps the value's padding from reaching a later tensor as uninitialised bytes.
        unsafe {
            value.0.drop_in_place();
            value.0.cast::<u8>().write_bytes(0, size_bytes);
            self.free(value.0.cast());
        }
    }
}

/// A value in the pool, until [`Pool::remove`]. It never leaves the engine that owns the pool.
#[must_use]
pub struct Placed<T: ?Sized>(NonNull<T>);

impl<T> Placed<T> {
    /// The same value as a trait object.
    ///
    /// # Safety
    /// `coerce` returns its argument, unsized.
    pub unsafe fn unsize<U: ?Sized>(self, coerce: fn(NonNull<T>) -> NonNull<U>) -> Placed<U> {
        Placed(coerce(self.0))
    }
}

impl<T: ?Sized> Placed<T> {
    /// Drops a value, if there is one, and leaves its block taken.
    #[inline(never)]
    pub fn abandon(value: &mut Option<Self>) {
        if let Some(value) = value.take() {
            // SAFETY: it owns an initialised value, which `take` has put out of reach.
            unsafe { value.0.drop_in_place() }
        }
    }

    pub fn as_ptr(&self) -> NonNull<T> {
        self.0
    }
}

impl<T: ?Sized> Deref for Placed<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it owns an initialised value, and the pool outlives it.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Placed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { self.0.as_mut() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::string::ToString;
    use std::vec::Vec;

    #[repr(align(64))]
    struct Bytes([MaybeUninit<u8>; 1 << 16]);

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn blocks_never_overlap_and_all_join_again(steps in prop::collection::vec((0..3000usize, any::<bool>()), 0..300)) {
            let mut memory = Bytes([MaybeUninit::uninit(); _]);
            let mut pool = Pool::new(&mut memory.0);
            let whole = pool.largest_free_bytes();
            let mut live: Vec<(Placed<[u8]>, u8)> = Vec::new();
            for (mark, (size, frees)) in steps.into_iter().enumerate() {
                if frees && !live.is_empty() {
                    pool.remove(live.swap_remove(size % live.len()).0);
                } else if let Ok(mut block) = pool.place_array(size) {
                    block.fill(mark as u8);
                    live.push((block, mark as u8));
                } else {
                    prop_assert!(pool.largest_free_bytes() <= size);
                }
                prop_assert!(live.iter().all(|(block, mark)| block.iter().all(|byte| byte == mark)));
            }
            live.into_iter().for_each(|(block, _)| pool.remove(block));
            prop_assert_eq!((pool.used_bytes(), pool.largest_free_bytes()), (0, whole));
        }
    }

    #[test]
    fn raising_the_pool_by_the_stated_amount_suffices() {
        let mut memory = Bytes([MaybeUninit::uninit(); _]);
        let mut attempt = |size: usize| {
            let mut pool = Pool::new(&mut memory.0[..size]);
            pool.allocate(1000).and_then(|_| pool.allocate(5000)).map(drop)
        };
        let message = attempt(4096).unwrap_err().to_string();
        let more: usize = message.rsplit(' ').next().unwrap().parse().unwrap();
        assert!(attempt(4096 + more).is_ok() && attempt(4096 + more - 1).is_err(), "{message}");
    }
}
