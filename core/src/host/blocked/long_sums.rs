//! Adds up the blocks of a very long K without losing the digits of the later ones.

/// The blocks that are added before their rounding error is carried.
const PLAIN_BLOCKS: usize = 64;

/// A sum and its rounding error, as in Kahan's summation. An infinite sum has none.
#[inline]
pub(super) fn carry(total: f32, rest: f32) -> (f32, f32) {
    let error = total - (total + rest) + rest;
    (total + rest, if error.is_finite() { error } else { 0.0 })
}

/// The totals of f32 results that are summed over several blocks.
#[derive(Clone, Copy)]
pub(super) struct LongSums {
    /// Where the kernel adds each block's sums.
    pub results: *mut u32,
    /// As many words as [`words`](Self::words) says.
    pub totals: *mut u32,
    pub len: usize,
    pub blocks: usize,
}

impl LongSums {
    /// The room that the totals of `len` results need.
    pub fn words(len: usize, blocks: usize) -> usize {
        if blocks > PLAIN_BLOCKS { len } else { 0 }
    }

    /// Follows each block. Between blocks the results hold only a part of each sum, and after the last, all of it.
    #[inline]
    pub unsafe fn after(self, block: usize) {
        let is_last = block + 1 == self.blocks;
        if self.blocks <= PLAIN_BLOCKS || !(is_last || block.is_multiple_of(PLAIN_BLOCKS)) {
            return;
        }
        let (totals, results) = (self.totals.cast::<f32>(), self.results.cast::<f32>());
        for i in 0..self.len {
            let (total, rest) = (if block == 0 { 0.0 } else { *totals.add(i) }, *results.add(i));
            let (sum, error) = carry(total, rest);
            (*totals.add(i), *results.add(i)) = (sum, if is_last { sum } else { error });
        }
    }
}
