//! A pool that grows: small blocks share segments, and large ones have memory of their own.
//!
//! Beside that it keeps a model of where each block would lie in a pool of one piece. The counters come
//! from the model, so the peak of a run with the defaults is a size for a fixed pool.

#![allow(unsafe_code)]

use super::blocks::{Blocks, Header, Headers, InPlace, NONE, block_bytes};
use super::{Filling, System};
use crate::capacities::POOL_ALIGN_BYTES;
use core::ptr::{NonNull, with_exposed_provenance_mut};

/// A block of this size has its own memory. Smaller ones share segments.
const LARGE_BYTES: usize = 2 << 20;
/// The free block of an empty segment. With the system's own notes, it fills four huge pages.
const SEGMENT_BYTES: usize = (8 << 20) - 1024;
/// The requests from one [`System::review`] to the next.
const REVIEW_REQUESTS: u32 = 1 << 15;

pub struct Growing<'m> {
    system: &'m dyn System,
    requests_to_review: u32,
    pub model: Blocks<Hashed>,
}

/// Where a block in use notes its place in the model, in the room for its header.
#[inline(always)]
fn place_in_model(at: usize) -> *mut usize {
    with_exposed_provenance_mut(at + Header::NOTE_OFFSET)
}

impl<'m> Growing<'m> {
    pub fn new(system: &'m dyn System) -> Self {
        let size_bytes = system.memory_bytes().min(usize::MAX - 2 * POOL_ALIGN_BYTES);
        let headers = Hashed { entries: NonNull::dangling(), capacity: 0, room: 0 };
        // SAFETY: `take` makes room for a header before each that may be put.
        let model = unsafe { Blocks::new(headers, POOL_ALIGN_BYTES, size_bytes & !(POOL_ALIGN_BYTES - 1)) };
        Self { system, requests_to_review: REVIEW_REQUESTS, model }
    }

    /// Like [`Blocks::take`]. `blocks` are the pool's own, every time.
    #[inline(always)]
    pub fn take(&mut self, blocks: &mut Blocks<InPlace>, size_bytes: usize) -> Option<usize> {
        self.requests_to_review -= 1;
        if self.requests_to_review == 0 {
            self.review();
        }
        if self.model.headers.room == 0 {
            self.rehash(blocks)?;
        }
        let at = self.take_memory(blocks, size_bytes)?;
        // SAFETY: the block is fresh, and begins with room for a header.
        unsafe {
            let Some(place) = self.model.take(size_bytes) else {
                self.release_memory(blocks, at, size_bytes);
                return None;
            };
            place_in_model(at).write(place);
        }
        Some(at)
    }

    /// # Safety
    /// The block came from [`take`](Self::take), and nothing uses it any more.
    #[inline(always)]
    pub unsafe fn release(&mut self, blocks: &mut Blocks<InPlace>, at: usize) {
        let used_bytes = self.model.used_bytes;
        // SAFETY: the caller's promise.
        unsafe {
            self.model.release(place_in_model(at).read());
            self.release_memory(blocks, at, used_bytes - self.model.used_bytes);
        }
    }

    #[inline(always)]
    fn take_memory(&self, blocks: &mut Blocks<InPlace>, size_bytes: usize) -> Option<usize> {
        let found = if size_bytes < LARGE_BYTES { blocks.take(size_bytes) } else { None };
        found.or_else(|| self.ask_system(blocks, size_bytes))
    }

    #[cold]
    fn review(&mut self) {
        self.requests_to_review = REVIEW_REQUESTS;
        self.system.review();
    }

    #[cold]
    fn ask_system(&self, blocks: &mut Blocks<InPlace>, size_bytes: usize) -> Option<usize> {
        let take =
            |size_bytes, filling| Some(self.system.take(size_bytes, filling)?.as_ptr().expose_provenance());
        if size_bytes >= LARGE_BYTES {
            // The system might promise more than the machine has.
            let free_bytes = self.model.top + self.model.rest_bytes() - self.model.used_bytes;
            return if size_bytes <= free_bytes { take(size_bytes, Filling::AtOnce) } else { None };
        }
        // SAFETY: the memory is ours, and has room for the header after the block.
        unsafe { blocks.annex(take(SEGMENT_BYTES + POOL_ALIGN_BYTES, Filling::ByAndBy)?, SEGMENT_BYTES) };
        blocks.take(size_bytes)
    }

    /// # Safety
    /// [`take_memory`](Self::take_memory) gave `at` for this size, and nothing uses it any more.
    #[inline(always)]
    unsafe fn release_memory(&self, blocks: &mut Blocks<InPlace>, mut at: usize, size_bytes: usize) {
        // SAFETY: the caller's promise. A listed block of a segment's size outside the first part is one.
        unsafe {
            if size_bytes < LARGE_BYTES {
                let Some((segment, SEGMENT_BYTES)) = blocks.release(at) else { return };
                if (blocks.start..blocks.top).contains(&segment) {
                    return;
                }
                blocks.withdraw(segment);
                at = segment;
            }
            self.system.give_back(NonNull::new_unchecked(with_exposed_provenance_mut(at)), true);
        }
    }

    /// Moves the model's headers into a table where they fill at most a quarter, and forgets the stale ones.
    #[cold]
    fn rehash(&mut self, blocks: &mut Blocks<InPlace>) -> Option<()> {
        let (mut old, start, top) = (self.model.headers, self.model.start, self.model.top);
        let table_bytes = |capacity: usize| block_bytes(capacity.saturating_mul(size_of::<Entry>()));
        // SAFETY: the model's blocks follow each other from its start to its top. The new table is fresh,
        // is cleared, and has room for them. The old one came from `take_memory`.
        unsafe {
            let (mut at, mut count) = (start, 0usize);
            while at < top {
                (at, count) = (at + old.get(at).size_bytes, count + 1);
            }
            let capacity = (4 * count).max(256).next_power_of_two();
            let first = self.take_memory(blocks, table_bytes(capacity))? + POOL_ALIGN_BYTES;
            let entries = NonNull::new_unchecked(with_exposed_provenance_mut::<Entry>(first));
            entries.write_bytes(0, capacity);
            self.model.headers = Hashed { entries, capacity, room: capacity / 2 };
            at = start;
            while at < top {
                self.model.headers.put(at, *old.get(at));
                at += old.get(at).size_bytes;
            }
            if old.capacity > 0 {
                self.release_memory(
                    blocks,
                    old.entries.addr().get() - POOL_ALIGN_BYTES,
                    table_bytes(old.capacity),
                );
            }
        }
        Some(())
    }
}

struct Entry {
    /// [`NONE`] in an empty entry.
    at: usize,
    header: Header,
}

/// The model's headers, in a hash table with linear probing. Those of blocks that are gone stay in it.
#[derive(Clone, Copy)]
pub struct Hashed {
    entries: NonNull<Entry>,
    /// A power of two, of which at most half is filled.
    capacity: usize,
    /// How many more entries may be filled.
    room: usize,
}

impl Hashed {
    /// The entry for `at`, or the empty one that it would get.
    ///
    /// # Safety
    /// There is a table.
    #[inline(always)]
    unsafe fn find(&mut self, at: usize) -> &mut Entry {
        let mut index = ((at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15 >> 6) >> 32) as usize;
        loop {
            // SAFETY: the index is within the table, which is initialised and ours.
            let entry = unsafe { self.entries.add(index & (self.capacity - 1)).as_mut() };
            if entry.at == at || entry.at == NONE {
                return entry;
            }
            index = index.wrapping_add(1);
        }
    }
}

impl Headers for Hashed {
    #[inline(always)]
    unsafe fn put(&mut self, at: usize, header: Header) {
        // SAFETY: a table is made before the first block.
        let old = core::mem::replace(unsafe { self.find(at) }, Entry { at, header });
        self.room -= usize::from(old.at == NONE);
    }

    #[inline(always)]
    unsafe fn get(&mut self, at: usize) -> &mut Header {
        // SAFETY: as above.
        &mut unsafe { self.find(at) }.header
    }
}
