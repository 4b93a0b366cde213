//! A bounded set of byte ranges.

use core::ops::Range;

/// The most ranges that one copy of a storage tracks.
pub const MAX_INTERVALS: usize = if cfg!(target_os = "none") { 3 } else { 16 };

/// Ranges in rising order, none empty and no two touching.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intervals {
    len: u8,
    bounds: [(usize, usize); MAX_INTERVALS],
}

impl Intervals {
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.bounds[..self.len()].iter().map(|&(start, end)| start..end)
    }

    #[inline]
    pub fn len(&self) -> usize {
        usize::from(self.len).min(MAX_INTERVALS)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Whether the set is exactly `0..size_bytes`.
    #[inline]
    pub fn is_all(&self, size_bytes: usize) -> bool {
        self.len == 1 && self.bounds[0] == (0, size_bytes)
    }

    /// The first range that ends after `at`.
    pub fn first_from(&self, at: usize) -> Option<Range<usize>> {
        self.iter().find(|range| range.end > at)
    }

    pub fn contains(&self, bytes: &Range<usize>) -> bool {
        self.first_from(bytes.start).is_some_and(|range| range.start <= bytes.start && bytes.end <= range.end)
    }

    /// Whether adding `bytes` keeps the set within `capacity`.
    pub fn has_room_for(&self, bytes: &Range<usize>, capacity: usize) -> bool {
        self.len() < capacity || self.iter().any(|range| range.start <= bytes.end && bytes.start <= range.end)
    }

    /// The range that removing `bytes` would cut in two.
    pub fn split_by(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        self.first_from(bytes.start).filter(|range| range.start < bytes.start && bytes.end < range.end)
    }

    /// Adds `bytes`, for which there must be room.
    pub fn insert(&mut self, bytes: &Range<usize>) {
        let (mut start, mut end) = (bytes.start, bytes.end);
        for range in self.iter().filter(|range| range.start <= bytes.end && bytes.start <= range.end) {
            (start, end) = (start.min(range.start), end.max(range.end));
        }
        self.remove(&(start..end));
        self.place(start, end);
    }

    /// Takes `bytes` out. If that cuts a range and the set is full, the upper part goes too.
    pub fn remove(&mut self, bytes: &Range<usize>) {
        let upper = self.split_by(bytes);
        let mut kept = 0;
        for at in 0..self.len() {
            let (start, end) = self.bounds[at];
            let rest =
                if start < bytes.start { (start, end.min(bytes.start)) } else { (start.max(bytes.end), end) };
            self.bounds[kept.min(at)] = rest;
            kept += usize::from(rest.0 < rest.1);
        }
        self.len = kept as u8;
        if let Some(upper) = upper {
            self.place(bytes.end, upper.end);
        }
    }

    /// Sorts in a range that touches no other, unless the set is full.
    fn place(&mut self, start: usize, end: usize) {
        let mut at = self.len();
        if at < MAX_INTERVALS {
            while at > 0 && self.bounds[at - 1].0 > start {
                self.bounds[at] = self.bounds[at - 1];
                at -= 1;
            }
            self.bounds[at] = (start, end);
            self.len += 1;
        }
    }
}
