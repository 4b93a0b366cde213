//! The table of a device's buffers, and the released ones that are kept for reuse.

use crate::driver::Mem;
use crate::timeline::LastUse;
use crate::{Options, Properties};
use libtensor_core::backend::Buffer;
use libtensor_core::{Result, error};
use slab::Slab;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ptr::NonNull;

/// The most released buffers that are kept, whatever their size.
const MAX_SPARES: usize = 1024;

/// Sizes are rounded up to a multiple of this or more.
const MIN_STEP_BYTES: usize = 64;

/// Where a buffer's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// The driver, for the device.
    Device,
    /// The driver, for the host: it stays mapped.
    Pinned,
    /// The host's memory at this address.
    Shared(NonNull<u8>),
    /// The user's own buffer.
    Adopted,
}

pub(crate) struct Slot {
    pub mem: Mem,
    /// Never 0 and never used again, unlike a driver's address.
    pub id: u64,
    pub size_bytes: usize,
    pub origin: Origin,
    pub writable: bool,
    pub mapped: Option<NonNull<u8>>,
    pub last: LastUse,
    /// Whether the user has the handle, and so may have queued work on it that we did not see.
    pub exposed: Cell<bool>,
}

/// Ordered so that the best fit comes first, and among equals the one most likely still in a cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Spare {
    origin: Origin,
    size_bytes: usize,
    age: u64,
    buffer: usize,
}

pub(crate) struct Buffers {
    /// `Buffer(k + 1)` is at key `k`.
    slots: Slab<Slot>,
    /// The size of the pinned memory at each address.
    pinned: BTreeMap<usize, usize>,
    /// Sorted.
    spares: Vec<Spare>,
    spare_bytes: usize,
    max_spare_bytes: usize,
    /// Sizes that rounding never passes: a buffer above the first cannot be `__constant`.
    ceilings: [usize; 2],
    clock: u64,
}

impl Buffers {
    pub(crate) fn new(properties: &Properties, options: &Options) -> Self {
        let default_bytes = (properties.memory_bytes / 8).min(1 << 30) as usize;
        Self {
            slots: Slab::new(),
            pinned: BTreeMap::new(),
            spares: Vec::with_capacity(MAX_SPARES + 1),
            spare_bytes: 0,
            max_spare_bytes: options.spare_bytes.unwrap_or(default_bytes),
            ceilings: [
                properties.max_constant_bytes,
                properties.max_buffer_bytes.try_into().unwrap_or(usize::MAX),
            ],
            clock: 0,
        }
    }

    #[inline]
    pub(crate) fn get(&self, buffer: Buffer) -> Option<&Slot> {
        self.slots.get(buffer.0.wrapping_sub(1))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, buffer: Buffer) -> Option<&mut Slot> {
        self.slots.get_mut(buffer.0.wrapping_sub(1))
    }

    /// Like [`get_mut`](Self::get_mut), where there must be a buffer.
    #[inline]
    pub(crate) fn require(&mut self, buffer: Buffer) -> Result<&mut Slot> {
        self.get_mut(buffer).ok_or_else(|| error!(Handle, "the device has no such buffer"))
    }

    pub(crate) fn insert(&mut self, mem: Mem, size_bytes: usize, origin: Origin, writable: bool) -> Buffer {
        self.clock += 1;
        let (id, last, exposed) = (self.clock, LastUse::default(), Cell::new(origin == Origin::Adopted));
        Buffer(
            self.slots.insert(Slot { mem, id, size_bytes, origin, writable, mapped: None, last, exposed })
                + 1,
        )
    }

    pub(crate) fn remove(&mut self, buffer: Buffer) -> Option<Slot> {
        let slot = self.slots.try_remove(buffer.0.wrapping_sub(1))?;
        if let (Origin::Pinned, Some(address)) = (slot.origin, slot.mapped) {
            self.pinned.remove(&address.addr().get());
        }
        Some(slot)
    }

    /// Every name that a buffer could have.
    pub(crate) fn names(&self) -> impl Iterator<Item = Buffer> + use<> {
        (1..=self.slots.capacity()).map(Buffer)
    }

    /// Notes where a pinned buffer is mapped, which it stays until it is removed.
    pub(crate) fn note_pinned(&mut self, address: NonNull<u8>, size_bytes: usize) {
        self.pinned.insert(address.addr().get(), size_bytes);
    }

    pub(crate) fn is_pinned(&self, memory: NonNull<[u8]>) -> bool {
        let address = memory.addr().get();
        let before = self.pinned.range(..=address).next_back();
        before.is_some_and(|(start, &size_bytes)| address - start + memory.len() <= size_bytes)
    }

    fn capped(&self, size_bytes: usize, grown_bytes: usize) -> usize {
        self.ceilings.into_iter().filter(|&ceiling| ceiling >= size_bytes).fold(grown_bytes, usize::min)
    }

    /// The size to ask the driver for: a little more, so that a slowly growing tensor is reused.
    pub(crate) fn rounded(&self, size_bytes: usize) -> usize {
        if self.max_spare_bytes < MIN_STEP_BYTES {
            return size_bytes;
        }
        let step = ((1 << size_bytes.max(1).ilog2()) / 8).clamp(MIN_STEP_BYTES, 64 << 10);
        self.capped(size_bytes, size_bytes.checked_next_multiple_of(step).unwrap_or(size_bytes))
    }

    /// Takes the smallest spare that fits and wastes no more than a quarter.
    pub(crate) fn reuse(&mut self, origin: Origin, size_bytes: usize) -> Option<Buffer> {
        let most = self.capped(size_bytes, self.rounded(size_bytes).saturating_add(size_bytes / 4));
        let index =
            self.spares.partition_point(|spare| (spare.origin, spare.size_bytes) < (origin, size_bytes));
        self.spares.get(index).filter(|spare| spare.origin == origin && spare.size_bytes <= most)?;
        Some(self.take_spare(index))
    }

    /// Keeps a released buffer for reuse, unless it is unfit for that.
    pub(crate) fn keep(&mut self, buffer: Buffer) -> bool {
        let Some(slot) = self.get(buffer) else { return false };
        let (origin, size_bytes) = (slot.origin, slot.size_bytes);
        let ours = matches!((origin, slot.mapped), (Origin::Device, None) | (Origin::Pinned, Some(_)));
        if !ours || slot.exposed.get() || size_bytes > self.max_spare_bytes {
            return false;
        }
        self.clock += 1;
        let spare = Spare { origin, size_bytes, age: !self.clock, buffer: buffer.0 };
        self.spares.insert(self.spares.partition_point(|other| *other < spare), spare);
        self.spare_bytes += size_bytes;
        true
    }

    /// Takes the oldest spare, while there are too many.
    pub(crate) fn take_excess(&mut self) -> Option<Buffer> {
        if self.spares.len() <= MAX_SPARES && self.spare_bytes <= self.max_spare_bytes {
            return None;
        }
        let (oldest, _) = self.spares.iter().enumerate().max_by_key(|(_, spare)| spare.age)?;
        Some(self.take_spare(oldest))
    }

    /// Takes any spare.
    pub(crate) fn take_any(&mut self) -> Option<Buffer> {
        Some(self.take_spare(self.spares.len().checked_sub(1)?))
    }

    fn take_spare(&mut self, index: usize) -> Buffer {
        let spare = self.spares.remove(index);
        self.spare_bytes -= spare.size_bytes;
        Buffer(spare.buffer)
    }
}
