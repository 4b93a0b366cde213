//! A fixed-capacity table whose slots are reused, each under a new generation.

use super::{Region, Stack};
use core::ops::{Index, IndexMut};

/// The end of a list of slots.
pub const NO_INDEX: u32 = u32::MAX;
const LIVE: u32 = u32::MAX - 1;

#[derive(Default)]
struct Slot<T> {
    generation: u32,
    /// The next free slot, or `LIVE`.
    next: u32,
    value: T,
}

pub struct Table<'m, T> {
    slots: Stack<'m, Slot<T>>,
    free: u32,
    live: u32,
}

impl<'m, T: Default> Table<'m, T> {
    pub const fn bytes_for(capacity: usize) -> usize {
        Region::bytes_for::<Slot<T>>(capacity)
    }

    pub fn new(region: &mut Region<'m>, capacity: usize) -> Self {
        Self { slots: region.carve(capacity), free: NO_INDEX, live: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    /// How many slots are in use.
    pub fn live(&self) -> usize {
        self.live as usize
    }

    /// A bound on every index that has been in use.
    pub fn high_water(&self) -> u32 {
        self.slots.len() as u32
    }

    /// Takes a slot, which still holds its last value; `None` when full.
    pub fn insert(&mut self) -> Option<u32> {
        if self.free == NO_INDEX && self.slots.grow() {
            self.free = self.high_water() - 1;
            self.slots.last_mut()?.next = NO_INDEX;
        }
        let index = self.free;
        self.free = core::mem::replace(&mut self.slots.get_mut(index as usize)?.next, LIVE);
        self.live += 1;
        Some(index)
    }

    pub fn remove(&mut self, index: u32) {
        if let Some(slot) = self.slots.get_mut(index as usize) {
            slot.generation = slot.generation.wrapping_add(1);
            slot.next = core::mem::replace(&mut self.free, index);
            self.live -= 1;
        }
    }

    /// The generation of a slot that is in use.
    #[inline]
    pub fn generation(&self, index: u32) -> Option<u32> {
        self.slots.get(index as usize).filter(|slot| slot.next == LIVE).map(|slot| slot.generation)
    }
}

impl<T> Index<u32> for Table<'_, T> {
    type Output = T;
    #[inline]
    fn index(&self, index: u32) -> &T {
        self.slots.get(index as usize).map_or_else(|| broken_index(), |slot| &slot.value)
    }
}

impl<T> IndexMut<u32> for Table<'_, T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.slots.get_mut(index as usize).map_or_else(|| broken_index(), |slot| &mut slot.value)
    }
}

/// One shared failure path, where each use of slice indexing would cost flash for its own.
#[cold]
#[inline(never)]
fn broken_index() -> ! {
    unreachable!()
}
