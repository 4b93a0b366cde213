//! Taking the zero points of 8-bit inputs out of a GEMM's sums.
//!
//! A microkernel multiplies bytes as they lie. So A gets an extra first row, which holds only its zero point, and B one more
//! panel of its own. Subtracting that row and that column of results from the others leaves the sums of
//! `(a - a's zero point) (b - b's zero point)`. Either is left out where its packed zero point is 0.

use super::gemm::Next;
use super::microkernel::{BlockA, BlockC, Microkernel};
use crate::command::Command;
use crate::host::job::layout;
use crate::simd::integers::Integers;
use crate::simd::with_widest_vector;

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

    /// Multiplies a block of A by the extra panel, which it makes in `panel`. The results start at a row of `column`.
    #[inline]
    pub unsafe fn multiply(
        &self,
        a: BlockA,
        panel: *mut u32,
        column: *mut u32,
        row: usize,
        accumulate: bool,
    ) {
        let Self { microkernel, b_word, .. } = *self;
        if b_word != 0 {
            let words = microkernel.panel_words(a.words * microkernel.format.kr(), microkernel.nr);
            panel.write_bytes(b_word as u8, words);
            let (cols, pitch) = (microkernel.narrow_nr, microkernel.nr);
            let c = BlockC { values: column.add(row * pitch), cols, pitch, accumulate };
            microkernel.multiply_panel(a, panel, c, Next::Panel(panel));
        }
    }

    /// Corrects `rows` rows of results, which follow any extra row.
    #[inline]
    pub unsafe fn subtract(&self, results: *mut u32, rows: usize, pitch: usize, column: *const u32) {
        if (self.a_word, self.b_word) != (0, 0) {
            let level = self.microkernel.level;
            with_widest_vector!(level, self.subtract_in_vectors::<V>(results.cast(), rows, pitch, column));
        }
    }

    #[inline(always)]
    unsafe fn subtract_in_vectors<V: Integers>(
        &self,
        results: *mut f32,
        rows: usize,
        pitch: usize,
        column: *const u32,
    ) {
        let (extra, nr) = (self.extra_rows(), self.microkernel.nr);
        let corner = if self.b_word != 0 && extra > 0 { *column } else { 0 };
        for col in (0..pitch).step_by(V::LANES) {
            let of_col = if extra > 0 { V::load(results.add(col)) } else { V::zero() };
            let (of_col, first) = (of_col.sub_i32(V::splat_bits(corner)), results.add(extra * pitch + col));
            for row in 0..rows {
                let mut sums = V::load(first.add(row * pitch)).sub_i32(of_col);
                if self.b_word != 0 {
                    sums = sums.sub_i32(V::splat_bits(*column.add((extra + row) * nr)));
                }
                sums.store(first.add(row * pitch));
            }
        }
    }
}
