//! Taking the zero points of 8-bit inputs out of a GEMM's sums.
//!
//! A microkernel multiplies bytes as they lie. So A gets one more row, which holds only its zero point, and B one more
//! panel of its own. Subtracting that row and that column of results from the others leaves the sums of
//! `(a - a's zero point) (b - b's zero point)`. Either is left out where its packed zero point is 0.

use super::gemm::Next;
use super::microkernel::{BlockA, BlockC, Microkernel};
use crate::command::Command;
use crate::host::job::layout;
use crate::simd::with_vector;

/// What a GEMM needs for them; nothing, unless its inputs are bytes.
#[derive(Clone, Copy)]
pub(super) struct ZeroPoints {
    microkernel: &'static Microkernel,
    /// A's, as packing takes it.
    pub of_a: i32,
    /// A word of the extra row, which is also the padding of an image.
    pub a_word: u32,
    b_word: u32,
}

impl ZeroPoints {
    /// For a GEMM whose A and B are these operands.
    pub fn new(command: &Command, microkernel: &'static Microkernel, [a, b]: [usize; 2]) -> Self {
        let zero_point = |operand: usize| command.zero_points()[usize::from(operand == 2)];
        let a_word = microkernel.a_zeros(layout(command, a).dtype, zero_point(a));
        let b_word = microkernel.b_zeros(layout(command, b).dtype, zero_point(b));
        Self { microkernel, of_a: zero_point(a), a_word, b_word }
    }

    /// The rows that a block of A and its results gain: 0 or 1.
    pub fn extra_rows(&self) -> usize {
        usize::from(self.a_word != 0)
    }

    /// The room for the extra panel's results, in a block of this many rows with the extra one.
    pub fn column_words(&self, rows: usize) -> usize {
        if self.b_word != 0 { rows * self.microkernel.nr } else { 0 }
    }

    /// Multiplies a block of A by the extra panel, which it makes in `panel`.
    #[inline]
    pub unsafe fn multiply(&self, a: BlockA, panel: *mut u32, column: *mut u32, accumulate: bool) {
        let Self { microkernel, b_word, .. } = *self;
        if b_word != 0 {
            let words = microkernel.panel_words(a.words * microkernel.format.kr(), microkernel.nr);
            panel.write_bytes(b_word as u8, words);
            let c = BlockC { values: column, pitch: microkernel.nr, accumulate };
            microkernel.multiply_panel(a, panel, c, Next::Panel(panel));
        }
    }

    /// Corrects `rows` rows of results, which the extra row follows.
    #[inline]
    pub unsafe fn subtract(&self, results: *mut u32, rows: usize, pitch: usize, column: *const u32) {
        if (self.a_word, self.b_word) != (0, 0) {
            with_vector!(@enter self.microkernel.level, self.subtract_in_vectors(results, rows, pitch, column));
        }
    }

    #[inline(always)]
    unsafe fn subtract_in_vectors(&self, results: *mut u32, rows: usize, pitch: usize, column: *const u32) {
        /// Every panel is a multiple of this.
        type Piece = [u32; 16];
        let of_row = |row: usize| if self.b_word != 0 { *column.add(row * self.microkernel.nr) } else { 0 };
        let (has_row, pieces, results) = (self.a_word != 0, pitch / 16, results.cast::<Piece>());
        let corner = if has_row { of_row(rows) } else { 0 };
        for row in 0..rows {
            let term = of_row(row).wrapping_sub(corner);
            for at in 0..pieces {
                let extra = if has_row { *results.add(rows * pieces + at) } else { [0; 16] };
                let piece = &mut *results.add(row * pieces + at);
                for i in 0..16 {
                    piece[i] = piece[i].wrapping_sub(extra[i]).wrapping_sub(term);
                }
            }
        }
    }
}
