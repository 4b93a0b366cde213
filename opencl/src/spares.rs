//! Released memory that is kept for reuse, and the rule by which it follows use.
//!
//! Up to [`BASE_BYTES`] are kept on trust. Past that the oldest spares are dropped, and their sizes
//! remembered. When such a size is wanted again, the program has shown that it loops, and the budget
//! grows by twice that size. So a loop allocates in its first few rounds only, while a tensor that keeps
//! growing, or memory that is released once, leaves little behind. What lies idle loses its budget again.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// What is kept before any of it has proved useful.
const BASE_BYTES: usize = 32 << 20;
/// The most spares, whatever their size, and the most dropped sizes that are remembered.
const MAX_SPARES: usize = 1024;

/// Ordered so that the best fit comes first, and among equals the one most likely still in a cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tag<Kind> {
    kind: Kind,
    size_bytes: usize,
    /// Counts down from one release to the next.
    age: u64,
}

/// Spares of type `T`. Only one of the same `Kind` serves a request.
pub(crate) struct Spares<Kind, T> {
    /// Sorted.
    kept: Vec<(Tag<Kind>, T)>,
    /// Oldest first.
    dropped: VecDeque<Tag<Kind>>,
    kept_bytes: usize,
    /// The budget beyond [`BASE_BYTES`].
    earned_bytes: usize,
    pub max_bytes: usize,
    /// The age of the next release, and what that was at the last review.
    next_age: u64,
    reviewed_age: u64,
}

impl<Kind: Copy + Ord, T> Spares<Kind, T> {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self {
            kept: Vec::with_capacity(MAX_SPARES + 1),
            dropped: VecDeque::with_capacity(MAX_SPARES),
            kept_bytes: 0,
            earned_bytes: 0,
            max_bytes,
            next_age: u64::MAX,
            reviewed_age: u64::MAX,
        }
    }

    /// Takes the smallest spare of one of these sizes.
    pub(crate) fn take(&mut self, kind: Kind, sizes: &RangeInclusive<usize>) -> Option<T> {
        let index = self.kept.partition_point(|(tag, _)| (tag.kind, tag.size_bytes) < (kind, *sizes.start()));
        self.kept.get(index).filter(|(tag, _)| tag.kind == kind && tag.size_bytes <= *sizes.end())?;
        Some(self.remove(index).1)
    }

    /// Call it when [`take`](Self::take) has nothing. If a dropped spare would have served, the budget
    /// grows, and this returns the size to make: the largest, which serves the most requests.
    pub(crate) fn recall(&mut self, kind: Kind, sizes: &RangeInclusive<usize>) -> Option<usize> {
        let fits = |(_, tag): &(usize, &Tag<Kind>)| tag.kind == kind && sizes.contains(&tag.size_bytes);
        let (index, _) =
            self.dropped.iter().enumerate().filter(fits).max_by_key(|(_, tag)| tag.size_bytes)?;
        let size_bytes = self.dropped.remove(index)?.size_bytes;
        self.earned_bytes =
            self.earned_bytes.saturating_add(size_bytes.saturating_mul(2)).min(self.max_bytes);
        Some(size_bytes)
    }

    /// Follow it with [`take_excess`](Self::take_excess).
    pub(crate) fn keep(&mut self, kind: Kind, size_bytes: usize, spare: T) {
        let tag = Tag { kind, size_bytes, age: self.next_age };
        self.next_age -= 1;
        self.kept.insert(self.kept.partition_point(|(other, _)| *other < tag), (tag, spare));
        self.kept_bytes += size_bytes;
    }

    /// Takes the oldest spare, while there are too many. One that is over the budget by itself goes first.
    pub(crate) fn take_excess(&mut self) -> Option<T> {
        let budget_bytes = BASE_BYTES.saturating_add(self.earned_bytes).min(self.max_bytes);
        if self.kept.len() <= MAX_SPARES && self.kept_bytes <= budget_bytes {
            return None;
        }
        let tags = self.kept.iter().map(|(tag, _)| tag).enumerate();
        let (index, _) = tags.max_by_key(|(_, tag)| (tag.size_bytes > budget_bytes, tag.age))?;
        let (tag, spare) = self.remove(index);
        if self.dropped.len() == MAX_SPARES {
            self.dropped.pop_front();
        }
        self.dropped.push_back(tag);
        Some(spare)
    }

    /// Takes a spare that has lain idle since the last review, while more than the base is kept.
    /// `None` ends the review.
    pub(crate) fn take_idle(&mut self) -> Option<T> {
        let idle = self.kept.iter().rposition(|(tag, _)| tag.age > self.reviewed_age);
        let Some(index) = idle.filter(|_| self.kept_bytes > BASE_BYTES) else {
            self.dropped.retain(|tag| tag.age <= self.reviewed_age);
            self.reviewed_age = self.next_age;
            return None;
        };
        let (tag, spare) = self.remove(index);
        self.earned_bytes = self.earned_bytes.saturating_sub(tag.size_bytes);
        Some(spare)
    }

    /// Takes any spare.
    pub(crate) fn take_any(&mut self) -> Option<T> {
        Some(self.remove(self.kept.len().checked_sub(1)?).1)
    }

    fn remove(&mut self, index: usize) -> (Tag<Kind>, T) {
        let (tag, spare) = self.kept.remove(index);
        self.kept_bytes -= tag.size_bytes;
        (tag, spare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// Spares that are their own sizes.
    struct Heap {
        spares: Spares<(), usize>,
        allocations: usize,
    }

    impl Heap {
        fn new() -> Self {
            Self { spares: Spares::new(1024 * MIB), allocations: 0 }
        }

        fn allocate(&mut self, size_bytes: usize) -> usize {
            let sizes = size_bytes..=size_bytes + size_bytes / 4;
            self.spares.take((), &sizes).unwrap_or_else(|| {
                self.allocations += 1;
                self.spares.recall((), &sizes).unwrap_or(size_bytes)
            })
        }

        fn free(&mut self, size_bytes: usize) {
            self.spares.keep((), size_bytes, size_bytes);
            while self.spares.take_excess().is_some() {}
        }

        /// Each tensor is made from the one before, which is then released.
        fn chain(&mut self, sizes: impl IntoIterator<Item = usize>) {
            let mut held = self.allocate(1);
            for size_bytes in sizes {
                let next = self.allocate(size_bytes);
                self.free(std::mem::replace(&mut held, next));
            }
            self.free(held);
        }
    }

    #[test]
    fn growth_leaves_little_even_when_it_is_repeated() {
        let (mut heap, growth) = (Heap::new(), (1..=150).map(|step| step << 16));
        heap.chain(growth.clone());
        assert!(heap.spares.kept_bytes <= BASE_BYTES);
        (0..10).for_each(|_| heap.chain(growth.clone()));
        assert!(heap.spares.kept_bytes <= 160 * MIB, "{}", heap.spares.kept_bytes);
        let allocations = heap.allocations;
        heap.chain(growth);
        assert_eq!(heap.allocations, allocations);
    }

    #[test]
    fn any_loop_settles_and_gives_its_memory_back_when_it_ends() {
        for seed in 0..200 {
            let (mut heap, mut random) = (Heap::new(), fastrand::Rng::with_seed(seed));
            let sizes: Vec<_> = (0..40).map(|_| random.usize(1..64 * MIB) >> random.u32(..6)).collect();
            (0..3).for_each(|_| heap.chain(sizes.clone()));
            let allocations = heap.allocations;
            for _ in 0..5 {
                heap.chain(sizes.clone());
                while heap.spares.take_idle().is_some() {}
            }
            assert_eq!(heap.allocations, allocations, "seed {seed}");
            while heap.spares.take_idle().is_some() {}
            assert!(heap.spares.kept_bytes <= BASE_BYTES, "seed {seed}");
        }
    }
}
