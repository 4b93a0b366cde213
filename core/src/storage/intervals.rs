//! A bounded set of byte ranges.

use crate::capacities::MAX_INTERVALS;
use core::mem::{replace, take};
use core::ops::Range;

/// Past the last byte of any storage.
const END: usize = usize::MAX;

/// The starts and ends of the ranges in strictly rising order, and `END` after them. So a byte is
/// in the set if an odd number of bounds lie at or before it.
#[derive(Clone, Copy, Debug)]
pub struct Intervals([usize; 2 * MAX_INTERVALS]);

impl Default for Intervals {
    #[inline]
    fn default() -> Self {
        Self([END; _])
    }
}

impl Intervals {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0[0] == END
    }

    /// Whether the set is all of a storage of this size.
    #[inline]
    pub fn is_all(&self, size_bytes: usize) -> bool {
        self.0[0] == 0 && self.0[1] == size_bytes
    }

    #[inline]
    fn bound(&self, index: usize) -> usize {
        self.0.get(index).copied().unwrap_or(END)
    }

    /// How many bounds lie before `at`.
    fn before(&self, at: usize) -> usize {
        let mut count = 0;
        while self.bound(count) < at {
            count += 1;
        }
        count
    }

    /// Whether the byte at `at` is in the set, and the first byte after it for which that differs.
    pub fn stretch(&self, at: usize) -> (bool, usize) {
        let count = self.before(at + 1);
        (count % 2 == 1, self.bound(count))
    }

    /// The bytes to [`set`](Self::set) in place of `bytes`, so that at most `capacity` ranges result.
    /// Where a full set would gain a range, they reach to the nearer bound.
    pub fn widen(&self, bytes: Range<usize>, inside: bool, capacity: usize) -> Range<usize> {
        let count = self.before(bytes.start);
        let (below, above) = (self.bound(count.wrapping_sub(1)), self.bound(count));
        if self.bound(2 * capacity - 1) == END || (count % 2 == 1) == inside || above <= bytes.end {
            bytes
        } else if count > 0 && bytes.start - below <= above - bytes.end {
            below..bytes.end
        } else {
            bytes.start..above
        }
    }

    /// Puts `bytes` into the set or takes them out. They are not empty, and [widened](Self::widen).
    pub fn set(&mut self, bytes: &Range<usize>, inside: bool) {
        let old = *self;
        let (first, mut from) = (self.before(bytes.start), self.before(bytes.end + 1));
        let (mut starts, mut ends) = ((first % 2 == 1) != inside, (from % 2 == 1) != inside);
        for to in first..self.0.len() {
            let bound = if take(&mut starts) {
                bytes.start
            } else if take(&mut ends) {
                bytes.end
            } else {
                from += 1;
                old.bound(from - 1)
            };
            if replace(&mut self.0[to], bound) & bound == END {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_agrees_with_a_flag_for_each_byte(
            capacity in 1..=MAX_INTERVALS,
            steps in prop::collection::vec((0..200usize, 1..6usize, any::<bool>()), 0..100),
        ) {
            let (mut set, mut flags) = (Intervals::default(), [false; 208]);
            let ranges = |flags: &[bool]| flags.split(|flag| !flag).filter(|run| !run.is_empty()).count();
            for (start, len, inside) in steps {
                let (asked, mut exact) = (start..start + len, flags);
                exact[asked.clone()].fill(inside);
                let wide = set.widen(asked.clone(), inside, capacity);
                prop_assert!(wide.start <= asked.start && asked.end <= wide.end);
                prop_assert_eq!(wide == asked, ranges(&exact) <= capacity);
                set.set(&wide, inside);
                flags[wide].fill(inside);
                prop_assert!(ranges(&flags) <= capacity);
                for (at, &flag) in flags.iter().enumerate() {
                    let change = flags[at..].iter().position(|&other| other != flag);
                    prop_assert_eq!(set.stretch(at), (flag, change.map_or(END, |distance| at + distance)));
                }
            }
        }
    }
}
