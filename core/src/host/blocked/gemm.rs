//! The loops around a microkernel, which matmul and convolution share.
//!
//! A panel of B stays in the first or second cache while the rows of a block of A pass it.

use super::microkernel::{BlockA, BlockC, Call, Microkernel, PREFETCH_WORDS};
use super::scratch::WORD_BYTES;
use super::tiling::{Span, Tiling};
use crate::host::view::View2d;
use crate::simd::CACHE_LINE_BYTES;

/// The usual K of a block.
pub(super) const BLOCK_K: usize = 256;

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

    /// Multiplies a block of A by these rows and columns of B. The rows of `results` are whole
    /// panels long. They are added to, unless `k` starts at 0.
    pub unsafe fn multiply_block(&self, a: BlockA, b: &MatrixB<'_>, k: Span, cols: Span, results: *mut u32) {
        let pitch = self.padded(cols.len);
        for part in Tiling::exact(cols.len, self.nr).iter() {
            let here = part.shifted(cols.start);
            let following = if part.end() < cols.len { [k.start, here.end()] } else { [k.end(), cols.start] };
            let (panel, next) = self.panel(b, k, here, following);
            let c = BlockC { values: results.add(part.start), pitch, accumulate: k.start > 0 };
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
