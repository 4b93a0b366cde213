//! The loops around a microkernel, which matmul and convolution share.
//!
//! A panel of B stays in the first or second cache while the rows of a block of A pass it.

use super::long_sums::LongSums;
use super::microkernel::{BlockA, BlockC, Call, Format, Microkernel, PREFETCH_WORDS};
use super::scratch::WORD_BYTES;
use super::tiling::Span;
use super::zero_points::ZeroPoints;
use crate::host::view::View2d;
use crate::simd::CACHE_LINE_BYTES;

/// The usual K of a block.
pub(super) const BLOCK_K: usize = 256;

/// A K of so few words takes little time beside the epilogue, whose results had then better be in the first cache.
const SHORT_WORDS: usize = 128;
/// About the results of a band.
const BAND_WORDS: usize = 4096;

/// Whether a view's rows are a multiple of 2 KiB apart, and so would crowd into a few sets of the cache.
pub(super) fn crowds_cache(lanes: &View2d) -> bool {
    lanes.strides[0] % 512 == 0
}

/// What to prefetch meanwhile: the next panel, or the rows that it will be packed from.
#[derive(Clone, Copy)]
pub(super) enum Next {
    Panel(*const u32),
    Rows { first: *const u8, pitch_bytes: isize },
}

/// Where the panels of B come from.
pub(super) enum MatrixB<'a> {
    /// They lie one after another, each with the whole of K.
    Packed { panels: *const u32, k: usize },
    /// Each is packed from a view, into the same memory.
    View { view: View2d, panel: *mut u32 },
    /// Likewise by a function of a span of K and one of columns.
    Gathered { pack: &'a dyn Fn(Span, Span, *mut u32), panel: *mut u32 },
}

/// One task of a GEMM: some rows of A by some columns of B.
pub(super) struct Product<'a> {
    pub microkernel: &'static Microkernel,
    pub zero_points: ZeroPoints,
    pub b: MatrixB<'a>,
    pub rows: usize,
    pub cols: Span,
    /// How many blocks K has.
    pub blocks: usize,
    /// Room for a panel, for the results, and for the totals of floats or the extra column of bytes.
    pub buffers: [*mut u32; 3],
}

impl Product<'_> {
    /// `block_a` makes a block of A, after any extra row, and gives its span of K. `finish` takes the results of some
    /// rows. If K is short, those are a *band* of the task's.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        mut block_a: impl FnMut(usize) -> (BlockA, Span),
        mut finish: impl FnMut(Span, View2d),
    ) {
        let Self { microkernel, zero_points, cols, blocks, buffers: [panel, results, totals], .. } = *self;
        let (pitch, extra) = (microkernel.computed(cols.len), zero_points.extra_rows());
        // Integer sums have no rounding error to carry.
        let rounded_blocks = if microkernel.format == Format::Floats { blocks } else { 0 };
        let sums = LongSums { results, totals, len: self.rows * pitch, blocks: rounded_blocks };
        let first_block = block_a(0);
        let (band_rows, mut start) = (self.band_rows(first_block.0.words, pitch), 0);
        while start < self.rows {
            let band = Span { start, len: band_rows.min(self.rows - start) };
            // The first band makes the extra row's results, which stay before those of each.
            let skipped = if start == 0 { 0 } else { extra };
            for block in 0..blocks {
                let (a, k) = if block == 0 { first_block } else { block_a(block) };
                let a = a.part(start + skipped, band.len + extra - skipped);
                microkernel.multiply_block(a, &self.b, k, cols, results.add(skipped * pitch));
                zero_points.multiply(a, panel, totals, skipped, block > 0);
                sums.after(block);
            }
            zero_points.subtract(results, band.len, pitch, totals);
            finish(band, View2d::of_lanes(results.add(extra * pitch), pitch));
            start = band.end();
        }
    }

    #[inline]
    fn band_rows(&self, words: usize, pitch: usize) -> usize {
        if self.blocks > 1 || words > SHORT_WORDS || !matches!(self.b, MatrixB::Packed { .. }) {
            return self.rows;
        }
        // Whole calls, and whole groups of a chain's.
        let multiple = self.microkernel.mr << (3 - self.microkernel.mr.trailing_zeros().min(3));
        (BAND_WORDS / (pitch * multiple)).max(1) * multiple
    }
}

impl Microkernel {
    /// Multiplies a block of A by one panel.
    pub unsafe fn multiply_panel(&self, a: BlockA, panel: *const u32, c: BlockC, next: Next) {
        // Even calls avoid a last one of few rows, which would wait on its own sums.
        let calls = a.rows.div_ceil(self.mr).max(1);
        let (rows_each, extra_rows) = (a.rows / calls, a.rows % calls);
        let (prefetch, step_bytes, first_prefetching) = match next {
            Next::Panel(next) => {
                let step_bytes = (PREFETCH_WORDS * self.panel_words(1, self.nr) * WORD_BYTES).div_ceil(calls);
                (next.cast(), step_bytes.min(CACHE_LINE_BYTES), 0)
            }
            Next::Rows { first, pitch_bytes } => {
                (first, pitch_bytes as usize, calls.saturating_sub(PREFETCH_WORDS))
            }
        };
        let mut call = Call { a, panel, c, first_row: 0, rows: 0, prefetch, prefetch_step_bytes: 0 };
        for number in 0..calls {
            call.rows = rows_each + usize::from(number < extra_rows);
            call.prefetch_step_bytes = if number >= first_prefetching { step_bytes } else { 0 };
            (self.kernel)(&call);
            call.first_row += call.rows;
            let prefetched_bytes = call.prefetch_step_bytes.wrapping_mul(a.words / PREFETCH_WORDS);
            call.prefetch = call.prefetch.wrapping_add(prefetched_bytes);
        }
    }

    /// Multiplies a block of A by these rows and columns of B. The rows of `results` are as long as
    /// [`computed`](Self::computed) says. They are added to, unless `k` starts at 0.
    unsafe fn multiply_block(&self, a: BlockA, b: &MatrixB<'_>, k: Span, cols: Span, results: *mut u32) {
        let pitch = self.computed(cols.len);
        for start in (0..cols.len).step_by(self.nr) {
            let part = Span { start, len: self.nr.min(cols.len - start) };
            let here = part.shifted(cols.start);
            let following = if part.end() < cols.len { [k.start, here.end()] } else { [k.end(), cols.start] };
            let (panel, next) = self.panel(b, k, here, following);
            let c = BlockC {
                values: results.add(start),
                cols: self.nr.min(pitch - start),
                pitch,
                accumulate: k.start > 0,
            };
            self.multiply_panel(a, panel, c, next);
        }
    }

    /// The panel of these rows and columns, and how to prefetch the one that starts at `following`.
    #[inline(always)]
    unsafe fn panel(
        &self,
        b: &MatrixB<'_>,
        k: Span,
        cols: Span,
        following: [usize; 2],
    ) -> (*const u32, Next) {
        let [next_k, next_col] = following;
        match *b {
            MatrixB::Packed { panels, k: whole_k } => {
                let at = |k, col| {
                    panels.wrapping_add(self.panel_words(whole_k, col) + self.panel_words(k, self.nr))
                };
                (at(k.start, cols.start), Next::Panel(at(next_k, next_col)))
            }
            MatrixB::View { view, panel } => {
                self.pack_b(&view.at(k.start, cols.start), k.len, cols.len, panel);
                // A row of a panel may span two cache lines, of which the first is here already.
                let first = view.at(next_k, next_col + self.nr - 1).address();
                let pitch_bytes = view.strides[0].wrapping_mul(view.dtype.size_bytes() as isize);
                (
                    panel,
                    if view.strides[1] == 1 { Next::Rows { first, pitch_bytes } } else { Next::Panel(panel) },
                )
            }
            MatrixB::Gathered { pack, panel } => {
                pack(k, cols, panel);
                (panel, Next::Panel(panel))
            }
        }
    }
}
