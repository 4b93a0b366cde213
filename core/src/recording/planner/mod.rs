//! The planner: offsets for blocks with known lifetimes, so that those alive at once lie apart.
//!
//! It is strip packing, with steps across and bytes upward. The [`Skyline`] is the top of what has
//! been placed, and each of its valleys takes the unplaced block of the highest priority that fits
//! in it. No one priority is best for every graph, so several are tried.

mod skyline;
mod unplaced;

use crate::engine::Engine;
use crate::memory::Pool;
use crate::sort::sort_by;
use crate::{Result, ensure};
use skyline::Skyline;
use unplaced::Unplaced;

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

/// What a plan comes to. Both count each block rounded up to the alignment.
#[derive(Clone, Copy, Default)]
pub struct Packing {
    pub arena_bytes: usize,
    /// The most bytes that are alive at once, which no arena can be smaller than.
    pub peak_bytes: usize,
}

/// Rounds go on until the arena equals the peak, but place about this many blocks at most.
const PLACEMENTS: usize = 1 << 15;
const MAX_ROUNDS: usize = 64;
/// The rounds that every plan may take: one for each rule of [`priority`].
const RULES: usize = 4;

/// A block's part in the round that is running.
#[derive(Clone, Copy, Default)]
struct Trial {
    block: u32,
    /// Rises each time that the block ends up above the peak.
    boost: u32,
    offset_bytes: usize,
}

/// Sets every offset to a multiple of `align_bytes`, or fails and sets none.
pub fn pack(pool: &mut Pool<'_>, blocks: &mut [Lifetime], align_bytes: usize) -> Result<Packing> {
    let padded =
        |sum: usize, block: &Lifetime| sum.saturating_add(block.size_bytes).saturating_add(align_bytes);
    let total_bytes = blocks.iter().fold(0, padded);
    ensure!(total_bytes <= isize::MAX as usize, Memory, "the blocks are too large to address");
    let count = blocks.len();
    if count == 0 {
        return Ok(Packing::default());
    }
    let peak_bytes = with_array(pool, 2 * count, |_, changes| Ok(peak(blocks, align_bytes, changes)))?;
    let arena_bytes = with_array(pool, count, |pool, trials| {
        with_array(pool, 2 * count, |pool, nodes| {
            with_array(pool, 2 * count, |_, ledges| {
                let (unplaced, skyline) = (Unplaced::new(nodes), Skyline::new(ledges));
                Ok(Planner { blocks, align_bytes, peak_bytes, trials, unplaced, skyline }.search())
            })
        })
    })?;
    Ok(Packing { arena_bytes, peak_bytes })
}

fn with_array<'m, T: Default, R>(
    pool: &mut Pool<'m>,
    len: usize,
    f: impl FnOnce(&mut Pool<'m>, &mut [T]) -> Result<R>,
) -> Result<R> {
    let mut array = pool.place_array(len)?;
    let result = f(pool, &mut array);
    pool.remove(array);
    result
}

/// The most bytes that are alive at once. `changes` has room for each block's beginning and end.
fn peak(blocks: &[Lifetime], align_bytes: usize, changes: &mut [(u32, isize)]) -> usize {
    for (block, pair) in blocks.iter().zip(changes.as_chunks_mut().0) {
        let size_bytes = block.size_bytes.next_multiple_of(align_bytes) as isize;
        *pair = [(block.first, size_bytes), (block.last, -size_bytes)];
    }
    // Within a step, blocks begin before any ends.
    sort_by(changes, &|a, b| (a.0, b.1) < (b.0, a.1));
    let (mut alive_bytes, mut peak_bytes) = (0, 0);
    for (_, change) in changes {
        alive_bytes += *change;
        peak_bytes = alive_bytes.max(peak_bytes);
    }
    peak_bytes as usize
}

/// How soon a round places a block; not negative.
fn priority(round: usize, block: &Lifetime) -> f32 {
    let (size, length) = (block.size_bytes as f32, (block.last - block.first) as f32 + 1.0);
    match round % RULES {
        0 => size * length,
        // The earliest first is the best order for blocks of one size, and for a plain chain of layers.
        1 => 1.0 / (block.first as f32 + 1.0),
        2 => length,
        _ => size,
    }
}

struct Planner<'a> {
    blocks: &'a mut [Lifetime],
    align_bytes: usize,
    peak_bytes: usize,
    /// In the order that `unplaced` numbers them.
    trials: &'a mut [Trial],
    unplaced: Unplaced<'a>,
    skyline: Skyline<'a>,
}

impl Planner<'_> {
    /// Gives the blocks the offsets of the best round, and returns its arena's size.
    fn search(&mut self) -> usize {
        (0..).zip(self.trials.iter_mut()).for_each(|(block, trial)| trial.block = block);
        let block = |trial: &Trial| &self.blocks[trial.block as usize];
        sort_by(self.trials, &|a, b| Unplaced::comes_before(block(a), block(b)));
        let mut best_bytes = usize::MAX;
        for round in 0..(PLACEMENTS / self.blocks.len()).clamp(RULES, MAX_ROUNDS) {
            let arena_bytes = self.place_all(round);
            if arena_bytes < best_bytes {
                best_bytes = arena_bytes;
                for trial in &*self.trials {
                    self.blocks[trial.block as usize].offset_bytes = trial.offset_bytes;
                }
            }
            if best_bytes == self.peak_bytes {
                break;
            }
        }
        best_bytes
    }

    fn place_all(&mut self, round: usize) -> usize {
        self.unplaced.refill(self.trials.iter_mut().map(|trial| {
            let block = &self.blocks[trial.block as usize];
            if round >= RULES && trial.offset_bytes + block.size_bytes > self.peak_bytes {
                // Uneven amounts keep an order from coming round again.
                trial.boost += 1 + ((trial.block ^ (round as u32) << 20).wrapping_mul(0x9e37_79b1) >> 29);
            }
            (block, (1 + trial.boost) as f32 * priority(round, block))
        }));
        self.skyline.clear();
        let mut arena_bytes = 0;
        while !self.unplaced.is_empty() {
            let valley = self.skyline.next_valley();
            let Some(at) = self.unplaced.take_best(valley.first, valley.last) else {
                self.skyline.fill_valley();
                continue;
            };
            let block = &self.blocks[self.trials[at].block as usize];
            let end_bytes = valley.height_bytes + block.size_bytes.next_multiple_of(self.align_bytes);
            self.skyline.raise(block.first, block.last, end_bytes);
            self.trials[at].offset_bytes = valley.height_bytes;
            arena_bytes = end_bytes.max(arena_bytes);
        }
        arena_bytes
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
        ensure!(u32::try_from(blocks.len()).is_ok(), Limit, "there are more than 2^32 - 1 blocks");
        pack(&mut self.storages.pool, blocks, align_bytes).map(|packing| packing.arena_bytes)
    }
}
