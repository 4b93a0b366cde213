//! Where in a range of addresses each block goes.
//!
//! Blocks have a header and join their free neighbours at once. Free blocks are listed by the power of
//! two of their size, or in firmware, where they are few, in one list. The rest of the range, above the
//! last block in use, is cut only when they do not serve. So no choice depends on the range's size, and a
//! range as large as the peak takes the same requests again.

#![allow(unsafe_code)]

use crate::capacities::{POOL_ALIGN_BYTES, POOL_LISTS as BINS};

/// Blocks are named by their header's address, which is never one of these.
pub const NONE: usize = 0;
/// In `Header::previous_free`: the block is in use.
const USED: usize = 1;
/// How many blocks of its own size class a request tries before it splits a larger one.
const NEAR_FITS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Header {
    /// With the header.
    pub size_bytes: usize,
    /// The size of the block before. It may be 0 unless that one is free.
    before_bytes: usize,
    next_free: usize,
    previous_free: usize,
}

impl Header {
    /// Where a block in use has a word for its owner: it is on no list.
    pub const NOTE_OFFSET: usize = core::mem::offset_of!(Self, next_free);

    #[inline(always)]
    fn used(size_bytes: usize) -> Self {
        Self { size_bytes, before_bytes: 0, next_free: NONE, previous_free: USED }
    }
}

/// Where the headers are kept.
pub trait Headers {
    /// Begins a block.
    ///
    /// # Safety
    /// `at` is aligned, lies in the range, and is not inside a block in use.
    unsafe fn put(&mut self, at: usize, header: Header);

    /// # Safety
    /// A block begins at `at`.
    unsafe fn get(&mut self, at: usize) -> &mut Header;
}

/// Each header lies at its own address.
pub struct InPlace;

impl Headers for InPlace {
    #[inline(always)]
    unsafe fn put(&mut self, at: usize, header: Header) {
        mark(at, size_of::<Header>(), true);
        // SAFETY: the range is exposed memory, and the caller names an unused, aligned place in it.
        unsafe { core::ptr::with_exposed_provenance_mut::<Header>(at).write(header) }
    }

    #[inline(always)]
    unsafe fn get(&mut self, at: usize) -> &mut Header {
        // SAFETY: `put` has written a header there, which no allocation covers.
        unsafe { &mut *core::ptr::with_exposed_provenance_mut(at) }
    }
}

/// Tells AddressSanitizer which bytes may be touched, so that the fuzzer sees a step outside a block.
#[inline(always)]
pub fn mark(_first: usize, _size_bytes: usize, _in_use: bool) {
    #[cfg(fuzzing)]
    {
        unsafe extern "C" {
            safe fn __asan_poison_memory_region(first: usize, size_bytes: usize);
            safe fn __asan_unpoison_memory_region(first: usize, size_bytes: usize);
        }
        (if _in_use { __asan_unpoison_memory_region } else { __asan_poison_memory_region })(
            _first,
            _size_bytes,
        );
    }
}

/// The size of the block for `size_bytes`, with its header; if that overflows, one that fits nowhere.
#[inline(always)]
pub const fn block_bytes(size_bytes: usize) -> usize {
    size_bytes.saturating_add(2 * POOL_ALIGN_BYTES - 1) & !(POOL_ALIGN_BYTES - 1)
}

#[inline(always)]
fn bin(size_bytes: usize) -> usize {
    (((size_bytes / POOL_ALIGN_BYTES) | 1).ilog2() as usize).clamp(0, BINS - 1)
}

pub struct Blocks<H> {
    pub start: usize,
    /// The end of the last block in use, and the furthest that it has been.
    pub top: usize,
    pub peak: usize,
    end: usize,
    pub used_bytes: usize,
    bins: [usize; BINS],
    /// A bit for each list that may have a block, if there are several.
    stocked: [u32; (BINS > 1) as usize],
    pub headers: H,
}

impl<H: Headers> Blocks<H> {
    /// # Safety
    /// `headers` can keep a header for every aligned address of the range. `start` is aligned and not 0.
    #[inline(always)]
    pub unsafe fn new(headers: H, start: usize, size_bytes: usize) -> Self {
        let end = start + size_bytes;
        Self { start, top: start, peak: start, end, used_bytes: 0, bins: [NONE; _], stocked: [0; _], headers }
    }

    /// The bytes above the last block in use.
    #[inline(always)]
    pub fn rest_bytes(&self) -> usize {
        self.end - self.top
    }

    /// Whether the address lies in the range, and so in nothing that was annexed.
    pub fn covers(&self, address: usize) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// The size of a region, at any alignment, that would have taken every request so far.
    pub fn peak_bytes(&self) -> usize {
        self.peak - self.start + (POOL_ALIGN_BYTES - 1)
    }

    pub fn largest_free_bytes(&mut self) -> usize {
        let mut at = self.bins.iter().copied().rfind(|&at| at != NONE).unwrap_or(NONE);
        let mut largest = self.rest_bytes();
        while let Some(header) = self.header(at) {
            (at, largest) = (header.next_free, largest.max(header.size_bytes));
        }
        largest.saturating_sub(POOL_ALIGN_BYTES)
    }

    #[inline(always)]
    fn header(&mut self, at: usize) -> Option<&mut Header> {
        // SAFETY: callers name only `NONE` and starts of blocks.
        (at != NONE).then(|| unsafe { self.headers.get(at) })
    }

    /// Makes a free block, which another follows, and lists it.
    fn link(&mut self, at: usize, size_bytes: usize) {
        let next_free = core::mem::replace(&mut self.bins[bin(size_bytes)], at);
        self.stocked = self.stocked.map(|bits| bits | 1 << bin(size_bytes));
        // SAFETY: callers name unused bytes of the range, which end where a block begins.
        unsafe {
            self.headers.put(at, Header { size_bytes, before_bytes: 0, next_free, previous_free: NONE });
            self.headers.get(at + size_bytes).before_bytes = size_bytes;
        }
        if let Some(next) = self.header(next_free) {
            next.previous_free = at;
        }
    }

    /// Takes a block off its list and returns its size, if it is a free one; else 0.
    fn unlink(&mut self, at: usize) -> usize {
        let Some(&mut header) = self.header(at).filter(|header| header.previous_free != USED) else {
            return 0;
        };
        match self.header(header.previous_free) {
            Some(previous) => previous.next_free = header.next_free,
            None => self.bins[bin(header.size_bytes)] = header.next_free,
        }
        if let Some(next) = self.header(header.next_free) {
            next.previous_free = header.previous_free;
        }
        header.size_bytes
    }

    /// A large enough free block in that size's own list, among the first `tries` if given.
    #[inline(always)]
    fn first_fit(&mut self, size_bytes: usize, tries: Option<usize>) -> Option<usize> {
        let (mut at, mut tried) = (self.bins[bin(size_bytes)], 0);
        while tries != Some(tried) {
            let header = self.header(at)?;
            if header.size_bytes >= size_bytes {
                return Some(at);
            }
            (at, tried) = (header.next_free, tried + 1);
        }
        None
    }

    /// A block from the first list of larger sizes that has one.
    #[inline(always)]
    fn any_larger(&mut self, size_bytes: usize) -> Option<usize> {
        let stocked = self.stocked.first_mut()?;
        loop {
            let list = (*stocked & (!1 << bin(size_bytes))).trailing_zeros();
            match *self.bins.get(list as usize)? {
                NONE => *stocked &= !(1 << list),
                at => return Some(at),
            }
        }
    }

    /// Finds room for a block of a size from [`block_bytes`]. It begins at most one block more.
    #[inline(always)]
    pub fn take(&mut self, size_bytes: usize) -> Option<usize> {
        let rest_serves = self.rest_bytes() >= size_bytes;
        let near = || self.first_fit(size_bytes, Some(NEAR_FITS)).or_else(|| self.any_larger(size_bytes));
        let found = (BINS > 1).then(near).flatten();
        // A long list is searched to its end only as a last resort.
        let thorough = BINS == 1 || !rest_serves;
        let at = match found.or_else(|| if thorough { self.first_fit(size_bytes, None) } else { None }) {
            Some(at) => {
                let spare_bytes = self.unlink(at) - size_bytes;
                if spare_bytes > 0 {
                    self.link(at + size_bytes, spare_bytes);
                }
                at
            }
            None if rest_serves => {
                self.top += size_bytes;
                self.peak = self.peak.max(self.top);
                self.top - size_bytes
            }
            None => return None,
        };
        // SAFETY: these bytes of the range were free. The block before them is in use.
        unsafe { self.headers.put(at, Header::used(size_bytes)) };
        self.used_bytes += size_bytes;
        Some(at)
    }

    /// Frees a block. If it becomes part of a listed one, returns that one and its size.
    ///
    /// # Safety
    /// It came from [`take`](Self::take), and is in use until now.
    #[inline(always)]
    pub unsafe fn release(&mut self, at: usize) -> Option<(usize, usize)> {
        // SAFETY: the caller's promise.
        let Header { size_bytes, before_bytes, .. } = *unsafe { self.headers.get(at) };
        self.used_bytes -= size_bytes;
        let start = if before_bytes > 0 { at - self.unlink(at - before_bytes) } else { at };
        let end = at + size_bytes;
        if end == self.top {
            self.top = start;
            return None;
        }
        let size_bytes = end + self.unlink(end) - start;
        self.link(start, size_bytes);
        Some((start, size_bytes))
    }
}

impl Blocks<InPlace> {
    /// Adds a free block that lies apart from the range, and so never joins it.
    ///
    /// # Safety
    /// `size_bytes` and a header more at `at` are aligned, exposed, and ours until [`withdraw`](Self::withdraw).
    pub unsafe fn annex(&mut self, at: usize, size_bytes: usize) {
        // SAFETY: the caller's promise. This block is never freed.
        unsafe { self.headers.put(at + size_bytes, Header::used(POOL_ALIGN_BYTES)) };
        self.link(at, size_bytes);
    }

    /// # Safety
    /// `at` was annexed, and is one free block again.
    pub unsafe fn withdraw(&mut self, at: usize) {
        self.unlink(at);
    }
}
