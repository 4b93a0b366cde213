//! Sorting by entries, and `TopK` where it keeps much of each row. Firmware's is always a heap.
//!
//! In a short row, vectors count each key's rank. A long row has a radix sort, from the least significant digit
//! up, whose passes the workers share if there are too few rows for them. The rest go to the standard sort.

use super::evaluator::{Evaluator, capacity, value_lane};
use super::fold::order_key;
use super::grid::{Grid, PerAxis, Tile, div_rem, div_up};
use super::job::{Job, layout, useful_workers};
use super::row::rows_grid;
use super::top_k::{flip, kept};
use super::view::View2d;
use crate::capacities::FAST_PATHS;
use crate::command::Command;
use crate::simd::integers::Integers;
use crate::simd::{CACHE_LINE_BYTES, MAX_LANES, prefetch, with_vector};
use core::ops::Range;
use core::slice::{from_raw_parts, from_raw_parts_mut};

/// A value's key above its inverted index, so that the better entry is the greater.
pub(super) type Entry = u64;

#[inline(always)]
pub(super) fn entry(key: u32, index: usize) -> Entry {
    Entry::from(key) << 32 | Entry::from(!index as u32)
}

#[inline(always)]
pub(super) fn index_of(entry: Entry) -> u32 {
    !entry as u32
}

#[inline(always)]
fn key_of(entry: Entry) -> u32 {
    (entry >> 32) as u32
}

/// Puts at least the best `wanted` entries first, in order, or all if there are fewer. Returns how many.
pub(super) fn sort_best(mut entries: &mut [Entry], wanted: usize) -> usize {
    if !FAST_PATHS {
        crate::sort::sort_by(entries, &|a, b| a > b);
        return entries.len();
    }
    let best_first = |a: &Entry, b: &Entry| b.cmp(a);
    if wanted < entries.len() {
        entries = entries.select_nth_unstable_by(wanted, best_first).0;
    }
    entries.sort_unstable_by(best_first);
    entries.len()
}

/// The most vectors in a row whose keys are all compared with each other, which takes no branch.
const RANKED_VECTORS: usize = 16;

/// Puts the indices of each row's best `wanted` entries first, in order. They start in the order of their indices.
#[inline(always)]
unsafe fn sort_rows<V: Integers>(entries: &mut [Entry], len: usize, wanted: usize) {
    let mut keys = [0; RANKED_VECTORS * MAX_LANES];
    for row in entries.chunks_exact_mut(len.max(1)) {
        if len > RANKED_VECTORS * V::LANES {
            sort_best(row, wanted);
            continue;
        }
        for (key, &entry) in keys.iter_mut().zip(&*row) {
            *key = key_of(entry) as i32 ^ i32::MIN;
        }
        // Equal keys have one rank, and take the places from it on.
        let mut taken = [0u8; RANKED_VECTORS * MAX_LANES];
        for first in (0..len).step_by(V::LANES) {
            let (own, mut ranks) = (V::load(keys.as_ptr().add(first).cast()), V::zero());
            for &key in keys.get_unchecked(..len) {
                ranks = ranks.sub_i32(V::splat_i32(key).each_i32(own, |key, own| -i32::from(key > own)));
            }
            for (index, rank) in (first..len).zip(&ranks.lanes()[..V::LANES]) {
                let rank = rank.to_bits() as usize;
                let equals = taken.get_unchecked_mut(rank);
                *row.get_unchecked_mut(rank + usize::from(*equals)) = entry(0, index);
                *equals = equals.wrapping_add(1);
            }
        }
    }
}

/// Makes the indices of some entries, whose rows are `pitch` apart, the results of a tile. It spoils the entries.
#[inline(always)]
pub(super) unsafe fn finish_indices(
    evaluator: &mut Evaluator<'_>,
    tile: &Tile,
    entries: *mut Entry,
    pitch: usize,
) {
    let indices = entries.cast::<u32>();
    for row in 0..tile.rows {
        for col in 0..tile.cols {
            *indices.add(row * tile.cols + col) = index_of(*entries.add(row * pitch + col));
        }
    }
    evaluator.finish(tile, View2d::of_lanes(indices, tile.cols));
}

/// The fewest elements of a row that earn a radix sort its counters, and a worker its part of the row.
const RADIX_LEN: usize = 256;
const PART_LEN: usize = if cfg!(any(test, fuzzing)) { RADIX_LEN } else { 1 << 16 };
/// The most bits of a digit.
const DIGIT_BITS: u32 = 11;
/// For each digit, how many entries of a part have it; and then where the next of those goes.
type Counters = [u32; 1 << DIGIT_BITS];
/// What sorting an element costs, in elements touched.
const COST: usize = 16;

/// How a command's rows are sorted.
#[derive(Clone, Copy)]
pub(super) struct Sorting {
    len: usize,
    kept: usize,
    /// The rows that are sorted at once.
    teams: usize,
    /// The workers that share one row.
    parts: usize,
    /// The entries of a tile.
    tile_len: usize,
}

impl Sorting {
    pub fn of(command: &Command, workers: usize) -> Self {
        let (len, kept) = (command.domain.last().copied().unwrap_or(0), kept(command));
        let rows = div_up(layout(command, 0).len(), kept);
        let cost = rows.saturating_mul(len).saturating_mul(COST);
        let teams = if rows > 1 && useful_workers(workers, cost) > 1 { workers } else { 1 };
        let tile_len = len.max(capacity(command).min(rows.saturating_mul(len)));
        let (alone, parts) = (Self { len, kept, teams, parts: 1, tile_len }, workers.min(len / PART_LEN));
        if parts > rows && alone.is_radix() { Self { teams: 1, parts, ..alone } } else { alone }
    }

    fn is_radix(&self) -> bool {
        self.len >= RADIX_LEN && self.kept > self.len / 4
    }

    /// A team's scratch memory, in entries: a tile, and for a radix sort a second row and each part's counters.
    fn room(&self) -> usize {
        let counters = self.parts * size_of::<Counters>() / size_of::<Entry>();
        self.tile_len.saturating_add(if self.is_radix() { self.len.saturating_add(counters) } else { 0 })
    }

    pub fn scratch_entries(&self) -> usize {
        self.room().saturating_mul(self.teams)
    }

    pub unsafe fn run(&self, job: &Job<'_>) {
        let mut grid = rows_grid(job);
        grid.limit_tiles(self.len, if self.is_radix() { 1 } else { self.tile_len });
        if self.teams == 1 {
            return self.sort_tiles(job, &grid, 0..grid.tiles(), 0);
        }
        let cost = grid.len().saturating_mul(COST);
        job.split(grid.tiles(), cost, &|tiles, worker| self.sort_tiles(job, &grid, tiles, worker));
    }

    unsafe fn sort_tiles(&self, job: &Job<'_>, grid: &Grid, tiles: Range<usize>, team: usize) {
        let entries = job.scratch::<Entry>().add(team * self.room());
        if self.is_radix() {
            return grid.visit(&PerAxis::default(), tiles, &mut |row| self.radix_sort(job, row, entries));
        }
        self.sort_by_comparing(job, grid, tiles, entries);
    }

    /// Apart, so that its evaluator is off the stack during a radix sort.
    #[inline(never)]
    unsafe fn sort_by_comparing(&self, job: &Job<'_>, grid: &Grid, tiles: Range<usize>, entries: *mut Entry) {
        job.with_evaluator(|evaluator| {
            grid.visit(&PerAxis::default(), tiles, &mut |tile| {
                load(job, evaluator, tile, 0..self.len, entries);
                let rows = from_raw_parts_mut(entries, tile.rows * self.len);
                with_vector!(job.level, sort_rows::<V>(rows, self.len, self.kept));
                finish_indices(evaluator, &Tile { cols: self.kept, ..*tile }, entries, self.len);
            });
        });
    }

    /// Calls `task(part, its elements)` for each part of a row's first `len` elements.
    ///
    /// Inlined, it would bring each task's evaluator into the caller's frame.
    #[inline(never)]
    unsafe fn each_part(&self, job: &Job<'_>, len: usize, task: &dyn Fn(usize, Range<usize>)) {
        if self.parts == 1 {
            return task(0, 0..len);
        }
        let (each, extra) = div_rem(len, self.parts);
        let start = |part: usize| part * each + part.min(extra);
        job.split(self.parts, usize::MAX, &|parts, _| {
            parts.for_each(|part| task(part, start(part)..start(part + 1)));
        });
    }

    unsafe fn radix_sort(&self, job: &Job<'_>, row: &Tile, entries: *mut Entry) {
        let (mut from, mut to) = (entries, entries.add(self.len));
        let counters = to.add(self.len).cast::<Counters>();
        // Until the first pass, a part's counters hold the range of its keys.
        let range_of = |part: usize| counters.add(part).cast::<KeyRange>();
        self.each_part(job, self.len, &|part, places| {
            job.with_evaluator(|evaluator| load(job, evaluator, row, places.clone(), entries));
            let own = from_raw_parts(entries.add(places.start), places.len());
            *range_of(part) = with_vector!(@enter job.level, KeyRange::of(own));
        });
        let range = (0..self.parts).fold(KeyRange::EMPTY, |all, part| all.join(*range_of(part)));
        for digit in range.digits(DIGIT_BITS.min(self.len.ilog2())) {
            self.distribute(job, digit, from, to, counters);
            (from, to) = (to, from);
        }
        self.each_part(job, self.kept, &|_, places| {
            let tile = row.part(0, places.start, 1, places.len());
            job.with_evaluator(|evaluator| finish_indices(evaluator, &tile, from.add(places.start), 0));
        });
    }

    /// Moves a row's entries into the order of one digit, and keeps that of equal ones.
    unsafe fn distribute(
        &self,
        job: &Job<'_>,
        digit: Digit,
        from: *const Entry,
        to: *mut Entry,
        counters: *mut Counters,
    ) {
        let digits = digit.mask as usize + 1;
        self.each_part(job, self.len, &|part, places| {
            let (counts, digit) = (&mut *counters.add(part), digit);
            counts[..digits].fill(0);
            places.for_each(|at| counts[digit.of(*from.add(at))] += 1);
        });
        let mut start = 0;
        for digit in 0..digits {
            for part in 0..self.parts {
                start += core::mem::replace(&mut (*counters.add(part))[digit], start);
            }
        }
        self.each_part(job, self.len, &|part, places| {
            let (next, digit, to) = (&mut *counters.add(part), digit, to);
            for &entry in from_raw_parts(from.add(places.start), places.len()) {
                let place = &mut next[digit.of(entry)];
                *to.add(*place as usize) = entry;
                prefetch(to.wrapping_add(*place as usize + CACHE_LINE_BYTES / size_of::<Entry>()));
                *place += 1;
            }
        });
    }
}

/// Makes the entries of some columns of a tile, which has one row unless those are all and within the capacity.
unsafe fn load(
    job: &Job<'_>,
    evaluator: &mut Evaluator<'_>,
    tile: &Tile,
    cols: Range<usize>,
    entries: *mut Entry,
) {
    let (lane, flip, step) = (value_lane(&job.command.prologue), flip(job.command), capacity(job.command));
    for start in cols.clone().step_by(step) {
        let part = tile.part(0, start, tile.rows, step.min(cols.end - start));
        let (values, pitch) = (evaluator.prologue(&part), tile.cols);
        with_vector!(@enter job.level, for row in 0..part.rows {
            let (values, entries) = (values.add(row * part.cols), entries.add(row * pitch + start));
            for at in 0..part.cols {
                *entries.add(at) = entry(order_key(lane, *values.add(at)) ^ flip, start + at);
            }
        });
    }
}

/// What a row's keys have in common, which spares narrow types their passes.
#[derive(Clone, Copy)]
struct KeyRange {
    least: u32,
    greatest: u32,
    /// The bits that are set in some key, and in all.
    in_any: u32,
    in_all: u32,
}

impl KeyRange {
    const EMPTY: Self = Self { least: u32::MAX, greatest: 0, in_any: 0, in_all: u32::MAX };

    #[inline(always)]
    fn of(entries: &[Entry]) -> Self {
        let mut range = Self::EMPTY;
        for &entry in entries {
            let key = key_of(entry);
            range = range.join(Self { least: key, greatest: key, in_any: key, in_all: key });
        }
        range
    }

    #[inline(always)]
    fn join(self, other: Self) -> Self {
        let (least, greatest) = (self.least.min(other.least), self.greatest.max(other.greatest));
        Self { least, greatest, in_any: self.in_any | other.in_any, in_all: self.in_all & other.in_all }
    }

    /// The fewest digits of up to `most_bits` that tell the keys apart, from the least significant on.
    fn digits(self, most_bits: u32) -> impl Iterator<Item = Digit> {
        let low = (self.in_any ^ self.in_all).trailing_zeros();
        let bits = (u32::BITS - (self.greatest - self.least).leading_zeros()).saturating_sub(low);
        let count = bits.div_ceil(most_bits);
        let each = bits.div_ceil(count.max(1));
        (0..count).map(move |at| Digit {
            greatest: self.greatest,
            shift: low + at * each,
            mask: (1 << each) - 1,
        })
    }
}

/// Some bits of a key's distance from the greatest.
#[derive(Clone, Copy)]
struct Digit {
    greatest: u32,
    shift: u32,
    mask: u32,
}

impl Digit {
    #[inline(always)]
    fn of(self, entry: Entry) -> usize {
        ((self.greatest - key_of(entry)) >> self.shift & self.mask) as usize % (1 << DIGIT_BITS)
    }
}
