//! A context's memory: mappings that are made as it grows, and of which a few are kept when freed.

use core::cell::Cell;
use core::ptr::NonNull;
use libtensor_core::Result;
use libtensor_core::engine::{Growth, Limits, System, refused};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The room for a [`Mapping`] before its memory.
const HEADER_BYTES: usize = 64;
/// How many freed bytes are kept at first, and at most. The bound rises when the system is asked for
/// what it was just given, as in a loop that makes and releases the same tensors.
const SPARE_BYTES: [usize; 2] = [16 << 20, 256 << 20];

/// The start of a mapping. A context's mappings form a ring, which needs no heap: after the first come
/// the spare ones, from the newest, and then those in use.
struct Mapping {
    size_bytes: usize,
    spare: Cell<bool>,
    previous: Cell<NonNull<Mapping>>,
    next: Cell<NonNull<Mapping>>,
}

impl Mapping {
    /// A ring of one, with huge pages if it is large enough. `size_bytes` is in whole pages.
    fn new(size_bytes: usize) -> Option<NonNull<Self>> {
        let slack_bytes = if size_bytes >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { 0 };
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
                #[cfg(target_os = "linux")]
                libc::madvise(first, size_bytes, libc::MADV_HUGEPAGE);
            }
            let own = NonNull::new(first.cast::<Self>())?;
            own.write(Self { size_bytes, spare: false.into(), previous: own.into(), next: own.into() });
            Some(own)
        }
    }

    /// Takes `own` out of its ring, and puts it after `place`, which is another, or else unmaps it.
    ///
    /// # Safety
    /// Both are mapped. If `own` is unmapped, nothing uses it any more.
    unsafe fn move_after(own: NonNull<Self>, place: Option<NonNull<Self>>) {
        // SAFETY: the caller's promise, and all of a ring is mapped.
        unsafe {
            let Self { size_bytes, previous, next, .. } = own.as_ref();
            previous.get().as_ref().next.set(next.get());
            next.get().as_ref().previous.set(previous.get());
            match place {
                Some(place) => {
                    previous.set(place);
                    next.set(place.as_ref().next.replace(own));
                    next.get().as_ref().previous.set(own);
                }
                None => _ = libc::munmap(own.as_ptr().cast(), *size_bytes),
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
    /// What was unmapped for that bound, and has not been asked for again.
    evicted_bytes: Cell<usize>,
}

impl Mappings {
    fn spares(&self) -> impl Iterator<Item = (NonNull<Mapping>, usize)> {
        // SAFETY: all of the ring is mapped, and callers are done with this before they change it.
        let header = |at: NonNull<Mapping>| unsafe { at.as_ref() };
        core::iter::successors(Some(self.first.next.get()), move |&at| Some(header(at).next.get()))
            .map_while(move |at| header(at).spare.get().then_some((at, header(at).size_bytes)))
    }

    /// Unmaps the oldest spare mappings, down to `bound_bytes`.
    fn evict(&self, bound_bytes: usize) {
        while self.spare_bytes.get() > bound_bytes
            && let Some((oldest, size_bytes)) = self.spares().last()
        {
            self.spare_bytes.update(|bytes| bytes - size_bytes);
            self.evicted_bytes.update(|bytes| bytes.saturating_add(size_bytes));
            // SAFETY: nothing uses a spare mapping.
            unsafe { Mapping::move_after(oldest, None) };
        }
    }

    fn map(&self, size_bytes: usize) -> Option<NonNull<Mapping>> {
        // Rounding up lets a tensor that grows by steps find its earlier memory.
        let step_bytes = (size_bytes.checked_next_power_of_two()? / 32).clamp(page_bytes(), HUGE_PAGE_BYTES);
        let size_bytes = size_bytes.checked_next_multiple_of(step_bytes)?;
        let mapping = Mapping::new(size_bytes).or_else(|| {
            self.evict(0);
            Mapping::new(size_bytes)
        })?;
        if size_bytes >= HUGE_PAGE_BYTES {
            let missed_bytes = self.evicted_bytes.get().min(size_bytes);
            self.evicted_bytes.update(|bytes| bytes - missed_bytes);
            self.spare_bound_bytes.update(|bytes| bytes.saturating_add(missed_bytes).min(SPARE_BYTES[1]));
        }
        Some(mapping)
    }
}

// SAFETY: each is a mapping of its own, past a header of 64 bytes. It is zeroed, or was given back as reusable.
unsafe impl System for Mappings {
    fn memory_bytes(&self) -> usize {
        // SAFETY: `sysconf` has no preconditions.
        (unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }.max(1 << 16) as usize).saturating_mul(page_bytes())
    }

    fn take(&self, size_bytes: usize) -> Option<NonNull<u8>> {
        let size_bytes = size_bytes.checked_add(HEADER_BYTES)?;
        let fitting = self.spares().filter(|&(_, bytes)| bytes >= size_bytes && bytes / 2 <= size_bytes);
        let own = match fitting.min_by_key(|&(_, bytes)| bytes) {
            Some((spare, bytes)) => {
                self.spare_bytes.update(|spare_bytes| spare_bytes - bytes);
                spare
            }
            None => self.map(size_bytes)?,
        };
        // SAFETY: it is mapped, and longer than its header.
        unsafe {
            own.as_ref().spare.set(false);
            let last = self.first.previous.get();
            if own != last {
                Mapping::move_after(own, Some(last));
            }
            Some(own.cast().add(HEADER_BYTES))
        }
    }

    unsafe fn give_back(&self, memory: NonNull<u8>, reusable: bool) {
        // SAFETY: the caller's promise, so a header lies before it.
        unsafe {
            let own = memory.sub(HEADER_BYTES).cast::<Mapping>();
            let size_bytes = own.as_ref().size_bytes;
            if !reusable || size_bytes > SPARE_BYTES[1] {
                return Mapping::move_after(own, None);
            }
            own.as_ref().spare.set(true);
            Mapping::move_after(own, Some(self.ring));
            self.spare_bytes.update(|bytes| bytes + size_bytes);
        }
        self.evict(self.spare_bound_bytes.get());
    }
}

fn page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.max(4096) as usize
}

/// All the memory that one context has from the system. Dropping it unmaps that.
pub struct Memory(NonNull<Mappings>);

impl Memory {
    /// It starts with one page.
    pub fn new() -> Result<Self> {
        let ring = Mapping::new(page_bytes()).ok_or_else(|| refused(page_bytes()))?;
        let (spare_bytes, spare_bound_bytes, evicted_bytes) = (0.into(), SPARE_BYTES[0].into(), 0.into());
        // SAFETY: the page has room, and its header stays as it is.
        unsafe {
            ring.cast().write(Mappings {
                first: ring.read(),
                ring,
                spare_bytes,
                spare_bound_bytes,
                evicted_bytes,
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
        let first = unsafe { self.0.as_ref() }.take(size_bytes).ok_or_else(|| refused(size_bytes))?;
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
