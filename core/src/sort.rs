//! Heaps and heapsort, which need no recursion, no memory and little flash, and have no bad case.

/// Items that are compared and exchanged by their places.
pub trait Order {
    /// Whether the item at `a` belongs before that at `b`.
    fn less(&self, a: usize, b: usize) -> bool;
    fn swap(&mut self, a: usize, b: usize);

    /// Moves an item down a heap of the first `len`, whose root is the greatest, to its place.
    #[inline]
    fn sift_down(&mut self, mut at: usize, len: usize) {
        while at < len / 2 {
            let left = 2 * at + 1;
            let child = left + usize::from(left + 1 < len && self.less(left, left + 1));
            if !self.less(at, child) {
                return;
            }
            self.swap(at, child);
            at = child;
        }
    }

    /// Sorts the first `len` items.
    fn sort(&mut self, len: usize) {
        // The first steps build the heap; each later one moves its root behind it.
        for step in (0..len + len / 2).rev() {
            if step < len {
                self.swap(0, step);
            }
            self.sift_down(step.saturating_sub(len), step.min(len));
        }
    }
}

/// Sorts a slice so that no item is `less` than one before it. With flash to spare, the standard sort is faster.
pub fn sort_by<T>(items: &mut [T], less: &impl Fn(&T, &T) -> bool) {
    if crate::capacities::FAST_PATHS {
        return items.sort_unstable_by(|a, b| less(b, a).cmp(&less(a, b)));
    }
    heapsort(items, less);
}

fn heapsort<T>(items: &mut [T], less: &dyn Fn(&T, &T) -> bool) {
    struct Slice<'a, T>(&'a mut [T], &'a dyn Fn(&T, &T) -> bool);

    impl<T> Order for Slice<'_, T> {
        fn less(&self, a: usize, b: usize) -> bool {
            (self.1)(&self.0[a], &self.0[b])
        }

        fn swap(&mut self, a: usize, b: usize) {
            self.0.swap(a, b);
        }
    }
    let len = items.len();
    Slice(items, less).sort(len);
}
