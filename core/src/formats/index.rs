//! Finding a name among many, in memory that the caller gives.

use super::Text;
use crate::sort::Order;
use crate::{Result, ensure};
use core::cmp::Ordering;

/// One row of an index, which holds two lists side by side.
#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    /// Where this row's name is found. Sorting leaves it in place, so rows stay in the file's order.
    pub position: usize,
    /// What is sorted: in a finished index, a name's hash and its position.
    pub pair: Pair,
}

type Pair = (usize, usize);

/// The name at a slot's `position`.
pub(super) type Names<'n, 'a> = &'n dyn Fn(usize) -> Text<'a>;

struct Pairs<'a> {
    slots: &'a mut [Slot],
    less: &'a dyn Fn(Pair, Pair) -> bool,
}

impl Order for Pairs<'_> {
    fn less(&self, a: usize, b: usize) -> bool {
        (self.less)(self.slots[a].pair, self.slots[b].pair)
    }

    fn swap(&mut self, a: usize, b: usize) {
        (self.slots[a].pair, self.slots[b].pair) = (self.slots[b].pair, self.slots[a].pair);
    }
}

/// Sorts the pairs.
#[inline(never)]
pub(super) fn sort(slots: &mut [Slot], less: &dyn Fn(Pair, Pair) -> bool) {
    let len = slots.len();
    Pairs { slots, less }.sort(len);
}

/// Orders the pairs by hash and then by name, so that colliding names cost no more than a sort.
/// Every slot's `position` is set already. Fails if a name comes twice.
#[inline(never)]
pub(super) fn build(slots: &mut [Slot], names: Names<'_, '_>) -> Result<()> {
    for slot in slots.iter_mut() {
        slot.pair = (names(slot.position).hash() as usize, slot.position);
    }
    let order = |a: Pair, b: Pair| a.0.cmp(&b.0).then_with(|| names(a.1).compare(&names(b.1)));
    sort(slots, &|a, b| order(a, b).is_lt());
    for (a, b) in slots.iter().zip(slots.iter().skip(1)) {
        ensure!(order(a.pair, b.pair).is_ne(), Format, "the name \"{}\" comes twice", names(a.pair.1));
    }
    Ok(())
}

/// The row that has this name. Positions rise from row to row.
pub(super) fn find(slots: &[Slot], names: Names<'_, '_>, name: &str) -> Option<usize> {
    let name = Text::from(name);
    let hash = name.hash() as usize;
    let order = |(other, position): Pair| -> Ordering {
        other.cmp(&hash).then_with(|| names(position).compare(&name))
    };
    let found = slots.get(slots.binary_search_by(|slot| order(slot.pair)).ok()?)?;
    slots.binary_search_by_key(&found.pair.1, |slot| slot.position).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn sorting_agrees_with_the_standard_library_and_leaves_positions_alone() {
        for len in 0..70 {
            let pair = |row: usize| (row * 7919 % 13, row * 31 % 5);
            let mut slots: Vec<_> = (0..len).map(|row| Slot { position: row, pair: pair(row) }).collect();
            let mut expected: Vec<_> = (0..len).map(pair).collect();
            expected.sort();
            sort(&mut slots, &|a, b| a < b);
            assert!(slots.iter().map(|slot| (slot.position, slot.pair)).eq(expected.into_iter().enumerate()));
        }
    }

    #[test]
    fn names_with_one_hash_are_told_apart() {
        let words = ["liquid", "declinate", "costarring", "x", "macallums"];
        let names = |position: usize| Text::from(words[position]);
        assert_eq!(names(0).hash(), names(2).hash());
        let mut slots: Vec<_> = (0..4).map(|position| Slot { position, ..Slot::default() }).collect();
        build(&mut slots, &names).unwrap();
        assert_eq!(words.map(|word| find(&slots, &names, word)), [Some(0), Some(1), Some(2), Some(3), None]);
    }
}
