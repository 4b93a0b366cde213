//! A view's bytes as runs of neighbours, in the logical order of its elements.

use super::{Layout, MAX_RANK};
use core::ops::Range;

/// The iterator of [`Layout::runs`].
pub struct Runs<'a> {
    layout: &'a Layout,
    /// Where the next run begins, and its size; 0 after the last.
    at: usize,
    run_bytes: usize,
    /// The axes outside a run, and the next run's index on them.
    outer: usize,
    index: [usize; MAX_RANK],
}

#[doc(hidden)]
impl Layout {
    /// Each run of neighbouring bytes, in the logical order of the elements. A block type's blocks
    /// must run along the last axis.
    pub fn runs(&self) -> Runs<'_> {
        let (outer, run) = self.packed_axes();
        let run_bytes = if self.is_empty() { 0 } else { self.dtype.bytes_of(run).unwrap_or(0) };
        Runs { layout: self, at: self.offset_bytes, run_bytes, outer, index: [0; _] }
    }
}

impl Runs<'_> {
    /// Moves on from one run, and returns it.
    fn advance(&mut self) -> Range<usize> {
        let run = self.at..self.at + self.run_bytes;
        for axis in (0..self.outer.min(MAX_RANK)).rev() {
            let (step, index) = (self.layout.distance_bytes(self.layout.strides[axis]), self.index[axis]);
            if index + 1 < self.layout.dims[axis] {
                (self.at, self.index[axis]) = (self.at.wrapping_add_signed(step), index + 1);
                return run;
            }
            (self.at, self.index[axis]) = (self.at.wrapping_sub(index.wrapping_mul(step as usize)), 0);
        }
        self.run_bytes = 0;
        run
    }
}

impl Iterator for Runs<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        if self.run_bytes == 0 { None } else { Some(self.advance()) }
    }
}
