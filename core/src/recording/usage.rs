//! What the passes know about each storage that a recording names.

use super::graph::NOBODY;
use crate::Result;
use crate::command::Operand;
use crate::memory::{Placed, Pool};
use crate::sort::sort_by;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub storage: u32,
    /// The operands that name it, and those that write it.
    pub references: u32,
    pub writes: u32,
    /// The last writer, as far as a pass has come.
    pub writer: u32,
    /// Only the recording names it, and it holds nothing between replays.
    pub temporary: bool,
    /// Other temporaries were moved into it, so it is read before all of it is written.
    pub holds_parts: bool,
    pub contents: Contents,
    pub placement: Placement,
}

/// What a replay has written of a storage, as far as a pass has come.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    /// Nothing is left from before the replay.
    pub replaced: bool,
    /// A bit for each device whose writes it still holds.
    pub devices: u32,
}

/// What the running pass means to do with a temporary's memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    Unchanged,
    Undecided,
    /// If it is a frame's RGB, give it none: its readers so far would convert this many pixels in its place.
    Sampled {
        taps: usize,
    },
    /// Lay it out channels-last. This operand of this command shows it as an image, or some of its channels.
    ChannelsLast {
        at: u32,
        slot: u8,
    },
    /// Each element is written once, so it may become a part of another, or take others in.
    Movable,
    /// It may only take others in.
    Fixed,
    /// Put it into the arena, if pieces that lie apart come to fill it.
    Filling {
        written_bytes: usize,
    },
    /// Put it into the arena, as this block.
    Arena {
        block: u32,
    },
}

/// The usages in the order of their storages, so that their number follows the recording and not the context.
pub struct Usages(pub Placed<[Usage]>);

impl Usages {
    pub fn new(pool: &mut Pool<'_>, storages: impl Iterator<Item = u32> + Clone) -> Result<Self> {
        let mut sorted = pool.place_array::<u32>(storages.clone().count())?;
        sorted.iter_mut().zip(storages).for_each(|(entry, storage)| *entry = storage);
        sort_by(&mut sorted, &|a, b| a < b);
        let groups = sorted.chunk_by(|a, b| a == b);
        let usages = pool.place_array::<Usage>(groups.clone().count()).map(|mut usages| {
            for (usage, group) in usages.iter_mut().zip(groups) {
                (usage.storage, usage.references, usage.writer) = (group[0], group.len() as u32, NOBODY);
            }
            Self(usages)
        });
        pool.remove(sorted);
        usages
    }

    /// Storages rise by one at least, so the distances from both ends leave only as many places as there are gaps.
    #[inline]
    fn position(&self, operand: &Operand) -> Option<usize> {
        let below = operand.storage.checked_sub(self.0.first()?.storage)? as usize;
        let above = self.0.last()?.storage.checked_sub(operand.storage)? as usize;
        let last = self.0.len() - 1;
        let first = last.saturating_sub(above);
        let places = self.0.get(first..=below.min(last))?;
        Some(first + places.binary_search_by_key(&operand.storage, |usage| usage.storage).ok()?)
    }

    /// The usage of an operand's storage, if it has one.
    pub fn of(&self, operand: &Operand) -> Option<&Usage> {
        self.0.get(self.position(operand)?)
    }

    pub fn of_mut(&mut self, operand: &Operand) -> Option<&mut Usage> {
        self.position(operand).and_then(|at| self.0.get_mut(at))
    }

    /// The last writer of an operand's storage, as far as a pass has come.
    pub fn writer(&self, operand: &Operand) -> u32 {
        self.of(operand).map_or(NOBODY, |usage| usage.writer)
    }

    pub fn placement(&self, operand: &Operand) -> Placement {
        self.of(operand).map_or(Placement::Unchanged, |usage| usage.placement)
    }

    pub fn set_placement(&mut self, operand: &Operand, placement: Placement) {
        if let Some(usage) = self.of_mut(operand) {
            usage.placement = placement;
        }
    }

    /// Gives each temporary this placement, and leaves the other storages unchanged.
    pub fn place_temporaries(&mut self, placement: Placement) {
        for usage in self.0.iter_mut() {
            usage.placement = if usage.temporary { placement } else { Placement::Unchanged };
        }
    }
}
