//! The planner: offsets for blocks with known lifetimes, so that those alive at once lie apart.
//!
//! Blocks are placed greedily, each in the lowest gap among the placed ones that it meets. No one
//! order is best for every graph, so a few are tried, until one comes near the lower bound.

use crate::engine::Engine;
use crate::sort::Order;
use crate::{BARE_METAL, Result, ensure};

/// A block that is alive from step `first` to step `last`, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C)]
pub struct Lifetime {
    /// Its size.
    pub size_bytes: usize,
    /// The step that writes it.
    pub first: u32,
    /// The last step that reads it.
    pub last: u32,
    /// Where the planner put it.
    pub offset_bytes: usize,
}

impl Lifetime {
    /// A block that is not placed yet.
    pub const fn new(size_bytes: usize, first: u32, last: u32) -> Self {
        Self { size_bytes, first, last, offset_bytes: 0 }
    }
}

/// A block, and this position's entries of the planner's working arrays.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub lifetime: Lifetime,
    /// Blocks by their first step; by the order of placing; and those that one block meets.
    lists: [u32; 3],
    /// The latest last step in a group of `GROUP` blocks by first step, at the group's first.
    group_last: u32,
    /// Added to a block's priority, for having ended up too high.
    boost: u32,
}

const BY_FIRST: usize = 0;
const BY_TURN: usize = 1;
const MET: usize = 2;
const GROUP: usize = 64;
const UNPLACED: usize = usize::MAX;
/// How many orders are tried at most.
const ROUNDS: u32 = if BARE_METAL { 2 } else { 64 };

struct Planner<'a> {
    slots: &'a mut [Slot],
    mask: usize,
}

type Key<'a> = &'a dyn Fn(&Slot) -> (u32, u64);

/// One of the lists, to sort.
struct List<'a> {
    slots: &'a mut [Slot],
    list: usize,
    key: Key<'a>,
}

impl Order for List<'_> {
    fn less(&self, a: usize, b: usize) -> bool {
        let key_at = |at: usize| (self.key)(&self.slots[self.slots[at].lists[self.list] as usize]);
        key_at(a) < key_at(b)
    }

    fn swap(&mut self, a: usize, b: usize) {
        let Self { slots, list, .. } = self;
        (slots[a].lists[*list], slots[b].lists[*list]) = (slots[b].lists[*list], slots[a].lists[*list]);
    }
}

/// Sets every offset. Returns the arena's size, and the most bytes that are alive at once.
pub fn pack(slots: &mut [Slot], align_bytes: usize) -> Result<(usize, usize)> {
    let mut planner = Planner { slots, mask: align_bytes - 1 };
    let total = planner
        .slots
        .iter()
        .fold(0usize, |sum, slot| sum.saturating_add(slot.lifetime.size_bytes).saturating_add(align_bytes));
    ensure!(total <= isize::MAX as usize, Memory, "the blocks are too large to address");
    planner.index();
    let peak_bytes = planner.peak();
    let goal_bytes = peak_bytes + peak_bytes / 20;
    let (mut best, mut round) = ((usize::MAX, 0), 0);
    loop {
        let size_bytes = planner.place_all(round, goal_bytes);
        best = best.min((size_bytes, round));
        round += 1;
        if size_bytes <= goal_bytes || round == ROUNDS {
            // Rounds are deterministic, so the best is found again by running up to it.
            if size_bytes > best.0 {
                (0..=best.1).for_each(|round| _ = planner.place_all(round, goal_bytes));
            }
            return Ok((best.0, peak_bytes));
        }
    }
}

impl Planner<'_> {
    fn block(&self, list: usize, at: usize) -> &Lifetime {
        &self.slots[self.slots[at].lists[list] as usize].lifetime
    }

    fn size(&self, block: &Lifetime) -> usize {
        (block.size_bytes + self.mask) & !self.mask
    }

    /// Sorts a list's first `len` blocks.
    fn sort(&mut self, list: usize, len: usize, key: Key<'_>) {
        List { slots: self.slots, list, key }.sort(len);
    }

    fn index(&mut self) {
        let len = self.slots.len();
        (0..).zip(self.slots.iter_mut()).for_each(|(at, slot)| slot.lists = [at; 3]);
        self.sort(BY_FIRST, len, &|slot| (slot.lifetime.first, 0));
        for at in 0..len {
            let last = self.block(BY_FIRST, at).last;
            let group = &mut self.slots[at - at % GROUP].group_last;
            *group = last.max(*group);
        }
    }

    fn peak(&mut self) -> usize {
        self.sort(MET, self.slots.len(), &|slot| (slot.lifetime.last, 0));
        let (mut ended, mut alive, mut peak) = (0, 0, 0);
        for at in 0..self.slots.len() {
            let block = self.block(BY_FIRST, at);
            while self.block(MET, ended).last < block.first {
                alive -= self.size(self.block(MET, ended));
                ended += 1;
            }
            alive += self.size(block);
            peak = alive.max(peak);
        }
        peak
    }

    /// Round 0 places the largest first. Each later round moves forward the blocks that the one
    /// before left above `goal_bytes`, by uneven amounts so that no order comes round again.
    fn place_all(&mut self, round: u32, goal_bytes: usize) -> usize {
        let len = self.slots.len();
        for (at, slot) in (0u32..).zip(self.slots.iter_mut()) {
            let above = round > 0 && slot.lifetime.offset_bytes + slot.lifetime.size_bytes > goal_bytes;
            let amount = 1 + ((at ^ round << 20).wrapping_mul(0x9e37_79b1) >> 29);
            slot.boost = if round == 0 { 0 } else { slot.boost + u32::from(above) * amount };
            (slot.lists[BY_TURN], slot.lifetime.offset_bytes) = (at, UNPLACED);
        }
        self.sort(BY_TURN, len, &|Slot { lifetime, boost, .. }| {
            (!boost, !(lifetime.size_bytes as u64) << 20 | u64::from(lifetime.first) & 0xf_ffff)
        });
        (0..len).map(|turn| self.place(self.slots[turn].lists[BY_TURN] as usize)).max().unwrap_or(0)
    }

    /// Places one block, and returns its end.
    fn place(&mut self, index: usize) -> usize {
        let (own, mut met, mut at) = (self.slots[index].lifetime, 0, 0);
        while at < self.slots.len() && self.block(BY_FIRST, at).first <= own.last {
            if at % GROUP == 0 && self.slots[at].group_last < own.first {
                at += GROUP;
                continue;
            }
            if self.block(BY_FIRST, at).last >= own.first && self.block(BY_FIRST, at).offset_bytes != UNPLACED
            {
                self.slots[met].lists[MET] = self.slots[at].lists[BY_FIRST];
                met += 1;
            }
            at += 1;
        }
        let (size_bytes, mut offset_bytes) = (self.size(&own), 0);
        // Among very many neighbours, looking for a gap costs more than it is likely to save.
        let searches = met <= 4 * GROUP;
        if searches {
            self.sort(MET, met, &|slot| (0, slot.lifetime.offset_bytes as u64));
        }
        for other in (0..met).map(|at| self.block(MET, at)) {
            if searches && other.offset_bytes >= offset_bytes + size_bytes {
                break;
            }
            offset_bytes = offset_bytes.max(other.offset_bytes + self.size(other));
        }
        self.slots[index].lifetime.offset_bytes = offset_bytes;
        offset_bytes + size_bytes
    }
}

impl Engine<'_> {
    /// Gives each block an offset, a multiple of `align_bytes` (a power of two), such that blocks
    /// alive at the same step do not overlap. Returns the size of the arena that holds them.
    pub fn plan_arena(&mut self, blocks: &mut [Lifetime], align_bytes: usize) -> Result<usize> {
        ensure!(
            align_bytes.is_power_of_two(),
            Argument,
            "the alignment {} is not a power of two",
            align_bytes
        );
        ensure!(
            blocks.iter().all(|block| block.first <= block.last),
            Argument,
            "a block's last step is before its first"
        );
        ensure!(u32::try_from(blocks.len()).is_ok(), Limit, "there are too many blocks");
        let mut slots = self.machine.pool.place_array::<Slot>(blocks.len())?;
        slots.iter_mut().zip(&*blocks).for_each(|(slot, block)| slot.lifetime = *block);
        let result = pack(&mut slots, align_bytes).map(|(size_bytes, _)| size_bytes);
        if result.is_ok() {
            blocks.iter_mut().zip(&*slots).for_each(|(block, slot)| *block = slot.lifetime);
        }
        self.machine.pool.remove(slots);
        result
    }
}
