//! Weighted sums of planes: a GEMM whose vectors run along its long side, and which pads no other.

use super::arithmetic::{Arithmetic, multiply_add};
use crate::simd::integers::Integers;
use crate::simd::{Level, with_widest_vector};

/// About the vectors of sums that stay in registers.
const SUMS: usize = 8;

/// `out[row][i] = sum over k of weights[k][row] * values[offsets[k] + i]`, for each `i` below `len`.
#[derive(Clone, Copy)]
pub(super) struct Planes<'a> {
    pub values: *const f32,
    pub offsets: &'a [u32],
    pub weights: *const f32,
    pub weight_pitch: usize,
    pub rows: usize,
    pub len: usize,
    pub out: *mut f32,
    pub out_pitch: usize,
    /// Whether to add to what is there.
    pub accumulate: bool,
}

impl Planes<'_> {
    /// `len` counts as rounded up to a multiple of this, or of a part of it.
    pub fn step(level: Level) -> usize {
        SUMS * level.widest_lanes()
    }

    pub unsafe fn sum(self, level: Level, arithmetic: Arithmetic) {
        match arithmetic {
            Arithmetic::Integers => with_widest_vector!(level, self.all_rows::<V, true>()),
            _ => with_widest_vector!(level, self.all_rows::<V, false>()),
        }
    }

    #[inline(always)]
    unsafe fn all_rows<V: Integers, const INTEGERS: bool>(self) {
        let row = self.rows_from::<V, INTEGERS, 4, { SUMS / 4 }>(0);
        let row = self.rows_from::<V, INTEGERS, 3, { SUMS / 2 }>(row);
        let row = self.rows_from::<V, INTEGERS, 2, { SUMS / 2 }>(row);
        self.rows_from::<V, INTEGERS, 1, SUMS>(row);
    }

    /// Sums `ROWS` rows at a time while they last, and returns the row after them.
    #[inline(always)]
    unsafe fn rows_from<V: Integers, const INTEGERS: bool, const ROWS: usize, const VECTORS: usize>(
        self,
        mut row: usize,
    ) -> usize {
        while row + ROWS <= self.rows {
            for at in (0..self.len).step_by(VECTORS * V::LANES) {
                let (mut sums, mut weights) = ([[V::zero(); VECTORS]; ROWS], self.weights.add(row));
                for &offset in self.offsets {
                    for j in 0..VECTORS {
                        let x = V::load(self.values.add(at + j * V::LANES).add(offset as usize));
                        for i in 0..ROWS {
                            sums[i][j] =
                                multiply_add::<V, INTEGERS>(x, V::splat(*weights.add(i)), sums[i][j]);
                        }
                    }
                    weights = weights.wrapping_add(self.weight_pitch);
                }
                for i in 0..ROWS {
                    for j in 0..VECTORS {
                        let out = self.out.add((row + i) * self.out_pitch + at + j * V::LANES);
                        match self.accumulate {
                            true if INTEGERS => sums[i][j].add_i32(V::load(out)),
                            true => sums[i][j] + V::load(out),
                            false => sums[i][j],
                        }
                        .store(out);
                    }
                }
            }
            row += ROWS;
        }
        row
    }
}
