//! A hash table in the pool, whose entries are shared and count their users.

use super::{Placed, Pool};
use crate::Result;
use core::hash::{Hash, Hasher};
use core::iter::successors;
use core::num::NonZeroU32;

const FIRST_SLOTS: usize = 4;

/// Names an entry for as long as it has users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryId(NonZeroU32);

impl EntryId {
    fn of(slot: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(slot as u32))
    }

    fn slot(self) -> usize {
        self.0.get() as usize - 1
    }
}

struct Slot<K, V> {
    entry: Option<(K, V)>,
    users: u32,
    /// The next entry of the same bucket, or the next free slot.
    next: Option<EntryId>,
    /// The first entry of the bucket that has this slot's number.
    bucket: Option<EntryId>,
}

impl<K, V> Default for Slot<K, V> {
    fn default() -> Self {
        Self { entry: None, users: 0, next: None, bucket: None }
    }
}

/// A key may have several entries. The table doubles when it is full, and takes no memory while it is empty.
pub struct Interned<K, V> {
    slots: Option<Placed<[Slot<K, V>]>>,
    free: Option<EntryId>,
    live: u32,
}

impl<K, V> Default for Interned<K, V> {
    fn default() -> Self {
        Self { slots: None, free: None, live: 0 }
    }
}

impl<K: Hash + Eq, V> Interned<K, V> {
    fn slots(&self) -> &[Slot<K, V>] {
        self.slots.as_deref().unwrap_or_default()
    }

    fn slots_mut(&mut self) -> &mut [Slot<K, V>] {
        self.slots.as_deref_mut().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    /// A bound on the ids in use, which does not borrow the table.
    pub fn ids(&self) -> impl Iterator<Item = EntryId> + use<K, V> {
        (0..self.slots().len()).map(EntryId::of)
    }

    /// The entries; in the order of their insertion, if none was released.
    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.slots().iter().filter_map(|slot| slot.entry.as_ref())
    }

    pub fn key(&self, id: EntryId) -> Option<&K> {
        self.slots().get(id.slot())?.entry.as_ref().map(|(key, _)| key)
    }

    pub fn value_mut(&mut self, id: EntryId) -> Option<&mut V> {
        self.slots_mut().get_mut(id.slot())?.entry.as_mut().map(|(_, value)| value)
    }

    /// The entries that have this key.
    pub fn find<'a>(&'a self, key: &'a K) -> impl Iterator<Item = (EntryId, &'a V)> {
        let slots = self.slots();
        let first = slots.get(bucket_of(key, slots.len())).and_then(|slot| slot.bucket);
        successors(first, |id| slots[id.slot()].next).filter_map(move |id| match &slots[id.slot()].entry {
            Some((found, value)) if found == key => Some((id, value)),
            _ => None,
        })
    }

    /// Adds an entry with one user.
    pub fn insert(&mut self, pool: &mut Pool<'_>, key: K, value: V) -> Result<EntryId> {
        let id = match self.free {
            Some(id) => id,
            None => self.grow(pool)?,
        };
        let slot = &mut self.slots_mut()[id.slot()];
        (slot.entry, slot.users) = (Some((key, value)), 1);
        self.free = slot.next;
        self.live += 1;
        self.link(id);
        Ok(id)
    }

    /// Adds a user to the first entry with this key, or else to a new one with the default value.
    pub fn intern(&mut self, pool: &mut Pool<'_>, key: &K) -> Result<EntryId>
    where
        K: Clone,
        V: Default,
    {
        let Some((id, _)) = self.find(key).next() else {
            return self.insert(pool, key.clone(), V::default());
        };
        self.retain(id);
        Ok(id)
    }

    pub fn retain(&mut self, id: EntryId) {
        self.slots_mut()[id.slot()].users += 1;
    }

    /// Takes a user away. If that was the last, removes the entry and returns its value.
    pub fn release(&mut self, pool: &mut Pool<'_>, id: EntryId) -> Option<V> {
        let free = self.free;
        let slots = self.slots_mut();
        let slot = &mut slots[id.slot()];
        slot.users -= 1;
        if slot.users > 0 {
            return None;
        }
        let (key, value) = slot.entry.take()?;
        let next = core::mem::replace(&mut slot.next, free);
        let mut link = &mut slots[bucket_of(&key, slots.len())].bucket;
        while let Some(other) = link.filter(|&other| other != id) {
            link = &mut slots[other.slot()].next;
        }
        *link = next;
        (self.free, self.live) = (Some(id), self.live - 1);
        if self.is_empty() {
            self.clear(pool);
        }
        Some(value)
    }

    /// Removes every entry, whatever its users.
    pub fn clear(&mut self, pool: &mut Pool<'_>) {
        pool.clear(core::mem::take(self).slots);
    }

    /// Puts an entry at the head of its bucket.
    fn link(&mut self, id: EntryId) {
        let Some(bucket) = self.key(id).map(|key| bucket_of(key, self.slots().len())) else { return };
        let slots = self.slots_mut();
        slots[id.slot()].next = slots[bucket].bucket.replace(id);
    }

    /// Doubles a full table, and returns the first free slot.
    fn grow(&mut self, pool: &mut Pool<'_>) -> Result<EntryId> {
        let full = self.slots().len();
        let mut slots: Placed<[Slot<K, V>]> = pool.place_array((2 * full).max(FIRST_SLOTS))?;
        for (new, old) in slots.iter_mut().zip(self.slots_mut()) {
            (new.entry, new.users) = (old.entry.take(), old.users);
        }
        for free in full + 1..slots.len() {
            slots[free - 1].next = Some(EntryId::of(free));
        }
        pool.clear(self.slots.replace(slots));
        (0..full).for_each(|slot| self.link(EntryId::of(slot)));
        Ok(EntryId::of(full))
    }
}

/// `buckets` is a power of two, or 0.
fn bucket_of(key: &impl Hash, buckets: usize) -> usize {
    struct Mixer(u64);

    impl Hasher for Mixer {
        fn write(&mut self, bytes: &[u8]) {
            for &byte in bytes {
                self.0 = (self.0.rotate_left(23) ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }

        fn finish(&self) -> u64 {
            self.0 >> 32
        }
    }
    let mut mixer = Mixer(1);
    key.hash(&mut mixer);
    mixer.finish() as usize & buckets.wrapping_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::boxed::Box;
    use std::vec::Vec;

    #[test]
    fn it_agrees_with_a_list_and_gives_all_memory_back() {
        let mut memory = Box::new_uninit_slice(1 << 20);
        let (pool, mut random) = (&mut Pool::new(&mut memory), fastrand::Rng::with_seed(1));
        let (mut table, mut users) = (Interned::<u32, ()>::default(), Vec::new());
        for step in 0..6000 {
            if step < 3000 && random.u8(..4) > 0 {
                let key = random.u32(..900);
                let known = users.iter().find(|&&(other, _)| other == key).map(|&(_, id)| id);
                assert_eq!(table.find(&key).next().map(|(id, _)| id), known);
                users.push((key, table.intern(pool, &key).unwrap()));
            } else if !users.is_empty() {
                let (key, id) = users.swap_remove(random.usize(..users.len()));
                assert_eq!(table.key(id), Some(&key));
                assert_eq!(table.release(pool, id).is_none(), users.contains(&(key, id)));
            }
        }
        assert!(table.is_empty() && pool.usage()[0] == 0);
    }

    #[test]
    fn keys_that_count_upwards_spread_over_the_buckets() {
        let mut loads = [0; 4096];
        (0..4096).for_each(|number| loads[bucket_of(&std::format!("/layer.{number}/Add"), 4096)] += 1);
        (0..4096u32).for_each(|number| loads[bucket_of(&(number, [0usize; 12]), 4096)] += 1);
        assert!(loads.iter().all(|&load| load < 16));
    }
}
