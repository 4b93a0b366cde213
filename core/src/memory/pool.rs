//! The data pool: an allocator over the caller's bytes, which may grow beyond them.

#![allow(unsafe_code)]

use super::System;
use super::blocks::{Blocks, Headers, InPlace, block_bytes, mark};
use super::growing::Growing;
use super::system::{IfHosted, refused};
use crate::capacities::POOL_ALIGN_BYTES;
use crate::error::{Reason, Topic};
use crate::{Error, Result, Status};
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

const FULL: Reason = Reason::about(
    Topic::PoolBytes,
    Status::Memory,
    "the pool has no room for {} bytes; raise pool_bytes by {}",
);

pub struct Pool<'m> {
    blocks: Blocks<InPlace>,
    /// It lies in the first block.
    growing: IfHosted<NonNull<Growing<'m>>>,
    bytes: PhantomData<&'m mut [u8]>,
}

impl<'m> Pool<'m> {
    #[inline(always)]
    pub fn new(memory: &'m mut [MaybeUninit<u8>]) -> Self {
        let first = memory.as_mut_ptr().expose_provenance();
        let skipped = first.wrapping_neg() % POOL_ALIGN_BYTES;
        let size_bytes = memory.len().saturating_sub(skipped) & !(POOL_ALIGN_BYTES - 1);
        let start = first.wrapping_add(skipped);
        mark(start, size_bytes, false);
        // SAFETY: the range is empty, or is the aligned part of memory that is ours for 'm.
        let blocks = unsafe { Blocks::new(InPlace, start, size_bytes) };
        Self { blocks, growing: IfHosted::new(None), bytes: PhantomData }
    }

    /// Lets a pool that holds nothing yet grow.
    pub fn grow_from(&mut self, system: &'m dyn System) -> Result<()> {
        self.growing = IfHosted::new(Some(self.place(Growing::new(system))?.as_ptr()));
        Ok(())
    }

    /// Adds as many bytes as are in use, or `least_bytes` if that is more, to a pool that does not grow by itself.
    pub fn extend(&mut self, system: &'m dyn System, least_bytes: usize) -> Result<()> {
        let size_bytes = block_bytes(least_bytes.max(self.blocks.used_bytes));
        let first = system
            .take(size_bytes + POOL_ALIGN_BYTES, super::Filling::ByAndBy)
            .ok_or_else(|| refused(size_bytes))?;
        // SAFETY: the memory is ours for 'm, is aligned, and has room for a header after the block.
        unsafe { self.blocks.annex(first.as_ptr().expose_provenance(), size_bytes) };
        Ok(())
    }

    /// Whether a value lies in the bytes that this pool was made with.
    pub fn began_with<T: ?Sized>(&self, value: &Placed<T>) -> bool {
        self.blocks.covers(value.0.addr().get())
    }

    #[inline(always)]
    fn growing(&mut self) -> Option<(&mut Growing<'m>, &mut Blocks<InPlace>)> {
        // SAFETY: its block is never freed, and only this pool reaches it.
        self.growing.get().map(|mut growing| (unsafe { growing.as_mut() }, &mut self.blocks))
    }

    /// The bytes in use, the size of a pool that suffices for all so far, and the largest block to be had.
    #[inline(always)]
    pub fn usage(&mut self) -> [usize; 3] {
        #[inline(always)]
        fn of(blocks: &mut Blocks<impl Headers>) -> [usize; 3] {
            [blocks.used_bytes, blocks.peak_bytes(), blocks.largest_free_bytes()]
        }
        match self.growing() {
            Some((growing, _)) => of(&mut growing.model),
            None => of(&mut self.blocks),
        }
    }

    /// `size_bytes` with any contents, aligned to [`POOL_ALIGN_BYTES`].
    pub fn allocate(&mut self, size_bytes: usize) -> Result<NonNull<u8>> {
        let wanted = block_bytes(size_bytes);
        let at = match self.growing() {
            Some((growing, blocks)) => growing.take(blocks, wanted).ok_or_else(|| refused(size_bytes))?,
            None => self.blocks.take(wanted).ok_or_else(|| {
                Error::new(&FULL, &[size_bytes.into(), (wanted - self.blocks.rest_bytes()).into()])
            })?,
        };
        mark(at + POOL_ALIGN_BYTES, size_bytes, true);
        // SAFETY: the data follows its header, so is not at 0.
        Ok(unsafe { NonNull::new_unchecked(core::ptr::with_exposed_provenance_mut(at + POOL_ALIGN_BYTES)) })
    }

    /// # Safety
    /// `block` came from this pool's [`allocate`](Self::allocate), and nothing uses it any more.
    pub unsafe fn free(&mut self, block: NonNull<u8>) {
        let at = block.addr().get() - POOL_ALIGN_BYTES;
        // SAFETY: the caller's promise.
        unsafe {
            if let Some((growing, blocks)) = self.growing() {
                return growing.release(blocks, at);
            }
            mark(block.addr().get(), InPlace.get(at).size_bytes - POOL_ALIGN_BYTES, false);
            self.blocks.release(at);
        }
    }

    /// Moves a value into the pool.
    pub fn place<T>(&mut self, value: T) -> Result<Placed<T>> {
        self.place_with(|| value)
    }

    /// Makes a value where it will lie in the pool.
    #[inline(always)]
    pub fn place_with<T>(&mut self, value: impl FnOnce() -> T) -> Result<Placed<T>> {
        const { assert!(align_of::<T>() <= POOL_ALIGN_BYTES) };
        let at = self.allocate(size_of::<T>())?.cast::<T>();
        // SAFETY: the block is fresh, and large and aligned enough.
        unsafe { at.write(value()) };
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
        // SAFETY: `value` owns its block, which came from `allocate`. An engine has one pool for everything
        // but the bodies of commands, and `CommandMemory::remove` sends each of those to its own.
        // The value's padding must not reach a later tensor as uninitialised bytes. So it is zeroed, or on bare
        // metal, where any memory has some value, the compiler is told that it was written.
        unsafe {
            let _size_bytes = size_of_val(&*value);
            value.0.drop_in_place();
            cfg_select! {
                all(target_os = "none", any(target_arch = "arm", target_arch = "riscv32")) => {
                    core::arch::asm!("/* {} */", in(reg) value.0.cast::<u8>().as_ptr(), options(nostack, preserves_flags));
                }
                _ => value.0.cast::<u8>().write_bytes(0, _size_bytes),
            }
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
    use std::boxed::Box;
    use std::cell::{Cell, RefCell};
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
            let [_, _, whole] = pool.usage();
            let mut live: Vec<(Placed<[u8]>, u8)> = Vec::new();
            for (mark, (size, frees)) in steps.into_iter().enumerate() {
                if frees && !live.is_empty() {
                    pool.remove(live.swap_remove(size % live.len()).0);
                } else if let Ok(mut block) = pool.place_array(size) {
                    block.fill(mark as u8);
                    live.push((block, mark as u8));
                } else {
                    prop_assert!(pool.usage()[2] <= size);
                }
                prop_assert!(live.iter().all(|(block, mark)| block.iter().all(|byte| byte == mark)));
            }
            live.into_iter().for_each(|(block, _)| pool.remove(block));
            prop_assert_eq!((pool.usage()[0], pool.usage()[2]), (0, whole));
        }
    }

    /// The heap, which counts what is out and refuses every `refuse_each`th request.
    struct Heap {
        out: RefCell<Vec<Box<[Line]>>>,
        requests: Cell<usize>,
        refuse_each: usize,
    }

    #[derive(Clone)]
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "it is reached through pointers")] [u8; 64]);

    // SAFETY: each box is zeroed, aligned, and kept until it is given back.
    unsafe impl System for Heap {
        fn memory_bytes(&self) -> usize {
            1 << 30
        }

        fn take(&self, size_bytes: usize, _: crate::memory::Filling) -> Option<NonNull<u8>> {
            self.requests.update(|requests| requests + 1);
            if self.requests.get().is_multiple_of(self.refuse_each) {
                return None;
            }
            let mut out = self.out.borrow_mut();
            out.push(std::vec![Line([0; _]); size_bytes.div_ceil(64)].into());
            NonNull::new(out.last_mut()?.as_mut_ptr().cast())
        }

        unsafe fn give_back(&self, memory: NonNull<u8>, _: bool) {
            let mut out = self.out.borrow_mut();
            let at = out.iter().position(|lines| lines.as_ptr().addr() == memory.addr().get());
            out.swap_remove(at.unwrap());
        }
    }

    /// Takes and frees seeded blocks, each marked at both ends, and returns which requests were refused.
    /// Those in `skipped` are not made.
    fn churn(pool: &mut Pool<'_>, seed: u64, largest_bits: u32, skipped: &[usize]) -> Vec<usize> {
        let (mut random, mut live, mut refused) = (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new());
        for step in 0..3000 {
            let bits = if random.u8(..) < 4 { largest_bits } else { random.u32(1..14) };
            let (size, pick) = (random.usize(1..1 << bits), random.usize(..));
            if step < 1500 && pick % 4 != 0 {
                match (!skipped.contains(&step)).then(|| pool.allocate(size)) {
                    Some(Ok(block)) => {
                        // SAFETY: both bytes are in the block.
                        [0, size - 1].iter().for_each(|&at| unsafe { block.add(at).write(step as u8) });
                        live.push((block, size, step as u8));
                    }
                    Some(Err(_)) => refused.push(step),
                    None => {}
                }
            } else if !live.is_empty() {
                let (block, size, mark) = live.swap_remove(pick / 4 % live.len());
                // SAFETY: the block is ours until it is freed, and both bytes were written.
                unsafe {
                    assert_eq!([0, size - 1].map(|at| block.add(at).read()), [mark; 2]);
                    pool.free(block);
                }
            }
        }
        assert_eq!(pool.usage()[0], 0);
        refused
    }

    #[test]
    fn a_pool_of_the_peak_takes_the_same_requests() {
        let mut memory = Box::<[u8]>::new_uninit_slice(128 << 20);
        for seed in [0, 1, 10, 11, 14, 15] {
            let heap = Heap { out: RefCell::default(), requests: Cell::new(0), refuse_each: 3 + seed };
            let (grows, bits) = (seed % 2 == 1, 12 + seed as u32 % 12);
            let mut pool = Pool::new(if grows { &mut memory[..1 << 16] } else { &mut memory });
            if grows {
                pool.grow_from(&heap).unwrap();
            }
            let refused = churn(&mut pool, seed as u64, bits, &[]);
            assert!(heap.out.borrow().len() <= 1, "only the segment with the model's headers may stay");
            let [_, peak, _] = pool.usage();
            let mut again = |start: usize, size: usize| {
                churn(&mut Pool::new(&mut memory[start..start + size]), seed as u64, bits, &refused).len()
            };
            assert_eq!([again(0, peak), again(1, peak), again(seed, peak + 1000)], [0; 3], "seed {seed}");
            assert!(again(0, peak * 3 / 4) > 0, "seed {seed}");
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
