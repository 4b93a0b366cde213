//! Fetching input that later work will read.

use crate::host::simd::prefetch;

/// A place in memory that moves on as a kernel computes, fetching what it passes.
///
/// Windows visit an image in an order that the processor cannot foresee. Fetched in the order of
/// its addresses, and a little at a time, it arrives at the memory's full speed.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    /// Any address, valid or not.
    pub next: *const u8,
    pub step_bytes: usize,
}

impl Fetch {
    #[inline(always)]
    pub fn step(&mut self) {
        prefetch(self.next);
        let mut at = 64;
        while at < self.step_bytes {
            prefetch(self.next.wrapping_add(at));
            at += 64;
        }
        self.next = self.next.wrapping_add(self.step_bytes);
    }
}
