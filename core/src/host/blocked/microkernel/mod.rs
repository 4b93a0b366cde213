//! GEMM microkernels, and the table that picks one by type and instruction set.
//!
//! A microkernel multiplies up to `mr` rows of A by one *panel*, which is `nr` columns of B, and
//! keeps the sums in registers. It knows nothing of tiling, threads or epilogues.
//!
//! Packed operands are words of 32 bits, each with `kr` neighbours along K, padded with zeros. A row
//! of A is a run of words. A panel is `nr` words for each word of such a row. A result is one lane.

mod f32_fma;
#[cfg(test)]
mod u8_dot;

use crate::DType;
use crate::host::view::View2d;
use crate::simd::Level;

/// The first entry that fits is taken. Every level has one for f32, whose `nr` is whole vectors.
static TABLE: &[Microkernel] = &[
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    f32_fma::entry::<crate::simd::avx2::F32x8, 6, 16, 2>(Level::Avx2),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    f32_fma::entry::<crate::simd::neon::F32x4, 6, 16, 4>(Level::Neon),
    f32_fma::entry::<f32, 6, 16, 4>(Level::Portable),
    // Shapes that no driver should be surprised by.
    #[cfg(test)]
    f32_fma::entry::<crate::simd::emulated::F32x16, 7, 48, 3>(Level::Emulated),
    #[cfg(test)]
    u8_dot::ENTRY,
];

pub(super) struct Microkernel {
    /// The type that it multiplies. All floats and block types are widened to f32.
    pub dtype: DType,
    pub level: Level,
    /// The most rows of one call.
    pub mr: usize,
    /// The columns of a panel; at most [`MAX_NR`].
    pub nr: usize,
    /// The elements of K in a word; a power of two up to 32.
    pub kr: usize,
    /// Packs `rows` by `k` elements into rows that are `pitch` words apart.
    pub pack_a: unsafe fn(&View2d, Level, rows: usize, k: usize, out: *mut u32, pitch: usize),
    /// Packs `k` by `cols` elements into a panel, with zeros in its other columns.
    pub pack_b: unsafe fn(&View2d, Level, k: usize, cols: usize, panel: *mut u32),
    pub kernel: unsafe fn(&Call),
}

pub(super) const MAX_NR: usize = 256;

impl Microkernel {
    pub fn select(dtype: DType, level: Level) -> Option<&'static Self> {
        TABLE.iter().find(|entry| entry.dtype == dtype && entry.level == level)
    }

    /// The words of `k` elements along K.
    pub fn words(&self, k: usize) -> usize {
        k.saturating_add(self.kr - 1) >> self.kr.trailing_zeros()
    }

    /// `cols`, rounded up to whole panels.
    pub fn padded(&self, cols: usize) -> usize {
        cols.next_multiple_of(self.nr)
    }
}

/// A packed block of A.
#[derive(Clone, Copy)]
pub(super) struct BlockA {
    pub values: *const u32,
    pub rows: usize,
    /// The words of a row.
    pub words: usize,
    pub addressing: Addressing,
}

/// Where word `k` of a row of A lies.
#[derive(Clone, Copy)]
pub(super) enum Addressing {
    /// At `row * pitch + k`.
    Pitch(isize),
    /// At `rows[row] + offsets[k]`, which spares a convolution its im2col. Only f32 needs it.
    Indirect { rows: *const u32, offsets: *const u32 },
}

/// A block of results, whose rows are `pitch` apart and have room for a whole panel's.
#[derive(Clone, Copy)]
pub(super) struct BlockC {
    pub values: *mut u32,
    pub pitch: usize,
    /// Whether to add to what is there.
    pub accumulate: bool,
}

/// The words of K from one of a microkernel's prefetches to the next.
pub(super) const PREFETCH_WORDS: usize = 8;

/// One call of a microkernel: `rows` rows of the blocks from `first_row`, where `1 <= rows <= mr`.
pub(super) struct Call {
    pub a: BlockA,
    pub panel: *const u32,
    pub c: BlockC,
    pub first_row: usize,
    pub rows: usize,
    /// An address to prefetch, valid or not, and how far it moves after each prefetch.
    pub prefetch: *const u8,
    pub prefetch_step_bytes: usize,
}
