//! A context's memory: mappings that are made as it grows, and of which a few are kept when freed.
//!
//! Up to [`BASE_SPARE_BYTES`] are kept on trust. Past that the oldest spares are evicted, and their sizes
//! remembered. When such a size is wanted again, the program has shown that it loops, and the bound rises by
//! that size. A spare that lies idle from one review to the next is unmapped, and the bound falls again.

use core::cell::Cell;
use core::ptr::NonNull;
use libtensor_core::Result;
use libtensor_core::engine::{Filling, Growth, Limits, System, refused};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// A huge page is resident as a whole. So memory that fills by and by has none while a context has mapped less than this.
const SMALL_CONTEXT_BYTES: usize = 24 << 20;
/// The room for a [`Mapping`] before its memory.
const HEADER_BYTES: usize = 64;
/// What is kept before any of it has proved useful.
const BASE_SPARE_BYTES: usize = 16 << 20;
/// How many evicted sizes are remembered. They lie in the first page.
const EVICTED_SIZES: usize = 480;

/// The start of a mapping. A context's mappings form a ring, which needs no heap: after the first come
/// the spare ones, from the newest, and then those in use.
struct Mapping {
    size_bytes: usize,
    spare: Cell<bool>,
    /// It has been spare since the last review.
    idle: Cell<bool>,
    previous: Cell<NonNull<Mapping>>,
    next: Cell<NonNull<Mapping>>,
}

impl Mapping {
    /// A ring of one, with huge pages if it `may_be_huge` and is large enough. `size_bytes` is in whole pages.
    fn new(size_bytes: usize, may_be_huge: bool) -> Option<NonNull<Self>> {
        let slack_bytes = if may_be_huge && size_bytes >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { 0 };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        let (padded_bytes, access) =
            (size_bytes.checked_add(slack_bytes)?, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the mapping is new. Only its slack is unmapped, and what stays has room for a header.
        unsafe {
            let mut first = libc::mmap(core::ptr::null_mut(), padded_bytes, access, flags, -1, 0);
            if first == libc::MAP_FAILED {
                return None;
            }
            if slack_bytes > 0 {
                let skipped = first.addr().wrapping_neg() % HUGE_PAGE_BYTES;
                if skipped > 0 {
                    libc::munmap(first, skipped);
                }
                first = first.byte_add(skipped);
                libc::munmap(first.byte_add(size_bytes), slack_bytes - skipped);
                // Only advice: large tensors miss the TLB less where the system takes it.
                #[cfg(any(target_os = "linux", target_os = "android"))]
                libc::madvise(first, size_bytes, libc::MADV_HUGEPAGE);
            }
            let mapping = NonNull::new(first.cast::<Self>())?;
            let (spare, idle) = (false.into(), false.into());
            mapping.write(Self { size_bytes, spare, idle, previous: mapping.into(), next: mapping.into() });
            Some(mapping)
        }
    }

    /// Takes `mapping` out of its ring, and puts it after `place`, which is another, or else unmaps it.
    ///
    /// # Safety
    /// Both are mapped. If `mapping` is unmapped, nothing uses it any more.
    unsafe fn move_after(mapping: NonNull<Self>, place: Option<NonNull<Self>>) {
        // SAFETY: the caller's promise, and all of a ring is mapped.
        unsafe {
            let Self { size_bytes, previous, next, .. } = mapping.as_ref();
            previous.get().as_ref().next.set(next.get());
            next.get().as_ref().previous.set(previous.get());
            match place {
                Some(place) => {
                    previous.set(place);
                    next.set(place.as_ref().next.replace(mapping));
                    next.get().as_ref().previous.set(mapping);
                }
                None => _ = libc::munmap(mapping.as_ptr().cast(), *size_bytes),
            }
        }
    }
}

/// The first mapping of a ring.
#[repr(C)]
struct Mappings {
    first: Mapping,
    /// Its own address, as the system gave it.
    ring: NonNull<Mapping>,
    spare_bytes: Cell<usize>,
    spare_bound_bytes: Cell<usize>,
    /// The sizes that were unmapped for that bound since the last review, and not asked for again; else 0.
    evicted: [Cell<usize>; EVICTED_SIZES],
    /// The entry that the next one overwrites.
    next_evicted: Cell<usize>,
}

/// Whether a mapping of `size_bytes` may serve a request.
fn serves(size_bytes: usize, wanted_bytes: usize) -> bool {
    size_bytes >= wanted_bytes && size_bytes / 2 <= wanted_bytes
}

impl Mappings {
    fn spares(&self) -> impl Iterator<Item = (NonNull<Mapping>, &Mapping)> {
        // SAFETY: all of the ring is mapped, and callers are done with a header before they unmap it.
        let with_header = |at: NonNull<Mapping>| (at, unsafe { at.as_ref() });
        let newest = with_header(self.first.next.get());
        core::iter::successors(Some(newest), move |(_, header)| Some(with_header(header.next.get())))
            .take_while(|(_, header)| header.spare.get())
    }

    /// Unmaps the oldest spare if more than `bound_bytes` are kept and it is `unwanted`. Returns its size.
    fn unmap_oldest(&self, bound_bytes: usize, unwanted: fn(&Mapping) -> bool) -> Option<usize> {
        if self.spare_bytes.get() <= bound_bytes {
            return None;
        }
        let (oldest, &Mapping { size_bytes, .. }) =
            self.spares().last().filter(|(_, mapping)| unwanted(mapping))?;
        self.spare_bytes.update(|bytes| bytes - size_bytes);
        // SAFETY: nothing uses a spare mapping.
        unsafe { Mapping::move_after(oldest, None) };
        Some(size_bytes)
    }

    fn remember(&self, size_bytes: usize) {
        self.evicted[self.next_evicted.get()].set(size_bytes);
        self.next_evicted.update(|index| (index + 1) % EVICTED_SIZES);
    }

    /// Raises the bound, if an evicted mapping would have served this request.
    fn recall(&self, wanted_bytes: usize) {
        let fitting = self.evicted.iter().filter(|size| serves(size.get(), wanted_bytes));
        let Some(size_bytes) = fitting.min().map(Cell::take) else { return };
        // Under a limit, what is spare here is missing from the rest of the process.
        let most_bytes = if memory_is_limited() { 0 } else { self.memory_bytes() / 4 }.max(BASE_SPARE_BYTES);
        if size_bytes <= most_bytes {
            self.spare_bound_bytes.update(|bytes| (bytes + size_bytes).min(most_bytes));
        }
    }

    /// The bytes of its mappings, or of enough of them to tell that it is not small.
    fn mapped_bytes(&self) -> usize {
        let next = |header: &&Mapping| {
            let next = header.next.get();
            // SAFETY: all of the ring is mapped.
            (next != self.ring).then_some(unsafe { next.as_ref() })
        };
        core::iter::successors(Some(&self.first), next).map(|header| header.size_bytes).take(64).sum()
    }

    fn map(&self, size_bytes: usize, filling: Filling) -> Option<NonNull<Mapping>> {
        self.recall(size_bytes);
        let may_be_huge = filling == Filling::AtOnce
            || self.mapped_bytes().saturating_add(size_bytes) >= SMALL_CONTEXT_BYTES;
        Mapping::new(size_bytes, may_be_huge).or_else(|| {
            while self.unmap_oldest(0, |_| true).is_some() {}
            Mapping::new(size_bytes, may_be_huge)
        })
    }
}

// SAFETY: each is a mapping of its own, past a header of 64 bytes. It is zeroed, or was given back as reusable.
unsafe impl System for Mappings {
    fn memory_bytes(&self) -> usize {
        // SAFETY: `sysconf` has no preconditions.
        (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }.max(1 << 16) as usize).saturating_mul(page_bytes())
    }

    fn take(&self, size_bytes: usize, filling: Filling) -> Option<NonNull<u8>> {
        let size_bytes = size_bytes.checked_add(HEADER_BYTES)?;
        // Rounding up lets a tensor that grows by steps find its earlier memory.
        let step_bytes = (size_bytes.checked_next_power_of_two()? / 32).clamp(page_bytes(), HUGE_PAGE_BYTES);
        let size_bytes = size_bytes.checked_next_multiple_of(step_bytes)?;
        let exact = self.spares().find(|(_, header)| header.size_bytes == size_bytes);
        let fitting = self.spares().filter(|(_, header)| serves(header.size_bytes, size_bytes));
        let mapping = match exact.or_else(|| fitting.min_by_key(|(_, header)| header.size_bytes)) {
            Some((spare, header)) => {
                self.spare_bytes.update(|bytes| bytes - header.size_bytes);
                spare
            }
            None => self.map(size_bytes, filling)?,
        };
        // SAFETY: it is mapped, and longer than its header.
        unsafe {
            mapping.as_ref().spare.set(false);
            let last = self.first.previous.get();
            if mapping != last {
                Mapping::move_after(mapping, Some(last));
            }
            Some(mapping.cast().add(HEADER_BYTES))
        }
    }

    unsafe fn give_back(&self, memory: NonNull<u8>, reusable: bool) {
        // SAFETY: the caller's promise, so a header lies before it.
        unsafe {
            let mapping = memory.sub(HEADER_BYTES).cast::<Mapping>();
            let size_bytes = mapping.as_ref().size_bytes;
            if !reusable {
                return Mapping::move_after(mapping, None);
            }
            // One that is over the bound by itself does not push the others out.
            if size_bytes > self.spare_bound_bytes.get() {
                self.remember(size_bytes);
                return Mapping::move_after(mapping, None);
            }
            mapping.as_ref().spare.set(true);
            mapping.as_ref().idle.set(false);
            Mapping::move_after(mapping, Some(self.ring));
            self.spare_bytes.update(|bytes| bytes + size_bytes);
        }
        while let Some(size_bytes) = self.unmap_oldest(self.spare_bound_bytes.get(), |_| true) {
            self.remember(size_bytes);
        }
    }

    fn review(&self) {
        while let Some(size_bytes) = self.unmap_oldest(BASE_SPARE_BYTES, |header| header.idle.get()) {
            self.spare_bound_bytes.update(|bytes| bytes.saturating_sub(size_bytes).max(BASE_SPARE_BYTES));
        }
        self.spares().for_each(|(_, header)| header.idle.set(true));
        self.evicted.iter().for_each(|size| size.set(0));
    }
}

/// Whether the process has a limit that mappings count against.
fn memory_is_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it writes only `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    })
}

pub fn page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.max(4096) as usize
}

/// All the memory that one context has from the system. Dropping it unmaps that.
pub struct Memory(NonNull<Mappings>);

impl Memory {
    /// It starts with one page.
    pub fn new() -> Result<Self> {
        let ring = Mapping::new(page_bytes(), false).ok_or_else(|| refused(page_bytes()))?;
        const { assert!(size_of::<Mappings>() <= 4096) };
        // SAFETY: the page has room, and its header stays as it is.
        unsafe {
            ring.cast().write(Mappings {
                first: ring.read(),
                ring,
                spare_bytes: 0.into(),
                spare_bound_bytes: BASE_SPARE_BYTES.into(),
                evicted: [const { Cell::new(0) }; _],
                next_evicted: 0.into(),
            })
        };
        Ok(Self(ring.cast()))
    }

    /// The start of tables that grow, with `extra_bytes` for the caller.
    ///
    /// # Safety
    /// The result and `growth` are used by one thread at a time, and only while this lives.
    pub unsafe fn tables(
        &self,
        limits: &Limits,
        extra_bytes: usize,
        growth: &mut Growth<'_>,
    ) -> Result<NonNull<[u8]>> {
        // SAFETY: the caller's promise.
        growth.tables = Some(unsafe { self.0.as_ref() });
        self.take(limits.first_table_bytes() + extra_bytes)
    }

    /// A pool of `size_bytes`, whose untouched pages cost nothing. With 0, the start of one that grows.
    ///
    /// # Safety
    /// As for [`tables`](Self::tables).
    pub unsafe fn pool(&self, size_bytes: usize, growth: &mut Growth<'_>) -> Result<NonNull<[u8]>> {
        if size_bytes > 0 {
            return self.take(size_bytes);
        }
        // SAFETY: the caller's promise.
        growth.pool = Some(unsafe { self.0.as_ref() });
        self.take(HUGE_PAGE_BYTES - HEADER_BYTES)
    }

    fn take(&self, size_bytes: usize) -> Result<NonNull<[u8]>> {
        // SAFETY: it is mapped until this is dropped.
        let first = unsafe { self.0.as_ref() }
            .take(size_bytes, Filling::ByAndBy)
            .ok_or_else(|| refused(size_bytes))?;
        Ok(NonNull::slice_from_raw_parts(first, size_bytes))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let first = self.0.cast::<Mapping>();
        // SAFETY: nothing uses the memory any more, and the first mapping goes last.
        unsafe {
            while first.as_ref().next.get() != first {
                Mapping::move_after(first.as_ref().next.get(), None);
            }
            Mapping::move_after(first, None);
        }
    }
}
