//! The table of a device's buffers, and the released ones that are kept for reuse.

use crate::driver::{Handover, Mem};
use crate::host_ranges::HostRanges;
use crate::images::Images;
use crate::imports::Imports;
use crate::mapping::Window;
use crate::spares::Spares;
use crate::timeline::LastUse;
use crate::{Options, Properties};
use libtensor_core::backend::Buffer;
use libtensor_core::{Result, ensure, error};
use slab::Slab;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::ptr::NonNull;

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
    /// The user's dma-buf, or the driver's memory for a copy of it.
    DmaBuf,
}

pub(crate) struct Slot {
    /// They come first, to be released before their buffer.
    pub images: Images,
    pub mem: Mem,
    /// Never 0 and never used again, unlike a driver's address.
    pub id: u64,
    pub size_bytes: usize,
    pub origin: Origin,
    pub writable: bool,
    /// Its open maps.
    pub windows: Vec<Window>,
    /// Only with [`Origin::DmaBuf`].
    pub imports: Option<Box<Imports>>,
    pub last: LastUse,
    /// Whether the user has the handle, and so may have queued work on it that we did not see.
    pub exposed: Cell<bool>,
}

impl Slot {
    /// How a queue acquires it, if one must.
    #[inline]
    pub(crate) fn handover(&self) -> Option<Handover> {
        self.imports.as_ref()?.importer?.handover()
    }

    /// Whether it is a dma-buf's own memory, which only kernels are given.
    pub(crate) fn is_imported(&self) -> bool {
        self.imports.as_ref().is_some_and(|imports| imports.importer.is_some())
    }

    pub(crate) fn check_access(&self, writes: bool) -> Result<()> {
        ensure!(self.writable || !writes, ReadOnly, "the buffer is read-only to kernels");
        Ok(())
    }
}

pub(crate) struct Buffers {
    /// `Buffer(k + 1)` is at key `k`.
    slots: Slab<Slot>,
    /// The size of the pinned memory at each address.
    pinned: BTreeMap<usize, usize>,
    pub host_ranges: HostRanges,
    pub spares: Spares<Origin, Buffer>,
    /// Sizes that rounding never passes: a buffer above the first cannot be `__constant`.
    ceilings: [usize; 2],
    pub max_image_texels: usize,
    clock: u64,
}

impl Buffers {
    pub(crate) fn new(properties: &Properties, options: &Options) -> Self {
        let default_bytes = (properties.memory_bytes / 8).min(1 << 30) as usize;
        Self {
            slots: Slab::new(),
            pinned: BTreeMap::new(),
            host_ranges: HostRanges::default(),
            spares: Spares::new(options.spare_bytes.unwrap_or(default_bytes)),
            ceilings: [
                properties.max_constant_bytes,
                properties.max_buffer_bytes.try_into().unwrap_or(usize::MAX),
            ],
            max_image_texels: properties.max_image_texels,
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
        // A first map then allocates nothing.
        let (windows, imports, images) = (Vec::with_capacity(Window::MOST), None, Images::default());
        let slot = Slot { images, mem, id, size_bytes, origin, writable, windows, imports, last, exposed };
        Buffer(self.slots.insert(slot) + 1)
    }

    /// Gives a buffer other memory, on which no work is queued.
    pub(crate) fn exchange(&mut self, buffer: Buffer, mem: Mem, size_bytes: usize) -> Result<()> {
        self.clock += 1;
        let (id, slot) = (self.clock, self.require(buffer)?);
        slot.images = Images::default();
        (slot.mem, slot.id, slot.size_bytes, slot.last) = (mem, id, size_bytes, LastUse::default());
        slot.exposed.set(false);
        Ok(())
    }

    pub(crate) fn remove(&mut self, buffer: Buffer) -> Option<Slot> {
        let slot = self.slots.try_remove(buffer.0.wrapping_sub(1))?;
        match (slot.origin, slot.windows.first()) {
            (Origin::Pinned, Some(window)) => _ = self.pinned.remove(&window.address.addr().get()),
            (Origin::Shared(address), _) => self.host_ranges.remove_shared(address.addr().get()),
            (Origin::Adopted, _) => self.host_ranges.remove_adopted(buffer),
            _ => {}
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
        if self.spares.max_bytes < MIN_STEP_BYTES {
            return size_bytes;
        }
        let step = ((1 << size_bytes.max(1).ilog2()) / 8).clamp(MIN_STEP_BYTES, 64 << 10);
        self.capped(size_bytes, size_bytes.checked_next_multiple_of(step).unwrap_or(size_bytes))
    }

    /// The sizes of spare that serve a request, and waste no more than a quarter.
    pub(crate) fn fitting_sizes(&self, size_bytes: usize) -> RangeInclusive<usize> {
        size_bytes..=self.capped(size_bytes, self.rounded(size_bytes).saturating_add(size_bytes / 4))
    }

    /// Keeps a released buffer for reuse, unless it is unfit for that.
    pub(crate) fn keep(&mut self, buffer: Buffer) -> bool {
        let Some(slot) = self.get(buffer) else { return false };
        let (origin, size_bytes) = (slot.origin, slot.size_bytes);
        let ours = matches!((origin, slot.windows.len()), (Origin::Device, 0) | (Origin::Pinned, 1));
        let fit = ours && !slot.exposed.get() && size_bytes <= self.spares.max_bytes;
        if fit {
            self.spares.keep(origin, size_bytes, buffer);
        }
        fit
    }
}
