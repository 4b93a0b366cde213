//! A bounded table whose slots are reused, each under a new generation.

use super::{Region, Stack};
use crate::error::Topic;
use crate::{Error, Result};
use core::ops::{Index, IndexMut};

/// The end of a list of slots.
pub const NO_INDEX: u32 = u32::MAX;
const LIVE: u32 = u32::MAX;

#[repr(C)]
struct Slot<T> {
    value: T,
    generation: u32,
    /// The next free slot, or `LIVE`.
    next: u32,
}

#[repr(C)]
pub struct Table<'m, T> {
    slots: Stack<'m, Slot<T>>,
    /// The first free slot. Their list ends with the first that was never used.
    free: u32,
    live: u32,
}

impl<'m, T> Table<'m, T> {
    pub const fn bytes_for(capacity: u32) -> usize {
        Region::bytes_for::<Slot<T>>(capacity)
    }

    #[inline(always)]
    pub fn new(region: &mut Region<'m>, capacity: u32) -> Self {
        Self { slots: region.carve_or_grow(capacity), free: 0, live: 0 }
    }

    /// How many slots are in use.
    pub fn live(&self) -> usize {
        self.live as usize
    }

    /// A bound on every index that has been in use.
    pub fn high_water(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The slot that the next value will get.
    #[inline(always)]
    pub fn next_index(&self) -> u32 {
        self.free
    }

    /// Takes a slot for a value. When the table is full, the error asks to raise `limit`.
    #[inline(always)]
    pub fn insert(&mut self, limit: Topic, value: impl FnOnce() -> T) -> Result<u32> {
        let index = self.free;
        self.slots.reserve(index as usize + 1)?;
        let (generation, next) =
            self.slots.get(index as usize).map_or((0, index + 1), |slot| (slot.generation, slot.next));
        if !self.slots.put(index as usize, || Slot { value: value(), generation, next: LIVE }) {
            return Err(Error::table_full(limit, self.slots.capacity()));
        }
        (self.free, self.live) = (next, self.live + 1);
        Ok(index)
    }

    pub fn remove(&mut self, index: u32) {
        if let Some(slot) = self.slots.get_mut(index as usize) {
            slot.generation = slot.generation.wrapping_add(1);
            slot.next = core::mem::replace(&mut self.free, index);
            self.live -= 1;
        }
    }

    /// The value in a slot; `None` for [`NO_INDEX`].
    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.slots.get_mut(index as usize).map(|slot| &mut slot.value)
    }

    /// The generation of a slot that is in use.
    #[inline]
    pub fn generation(&self, index: u32) -> Option<u32> {
        self.entry(index).map(|(generation, _)| generation)
    }

    /// The generation and the value of a slot that is in use.
    #[inline(always)]
    pub fn entry(&self, index: u32) -> Option<(u32, &T)> {
        let slot = self.slots.get(index as usize)?;
        (slot.next == LIVE).then_some((slot.generation, &slot.value))
    }
}

impl<T> Index<u32> for Table<'_, T> {
    type Output = T;
    #[inline]
    fn index(&self, index: u32) -> &T {
        &self.slots[index as usize].value
    }
}

impl<T> IndexMut<u32> for Table<'_, T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.slots[index as usize].value
    }
}
