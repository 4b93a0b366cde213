//! GEMM microkernels, and the table that picks one by type and instruction set.
//!
//! A microkernel multiplies up to `mr` rows of A by one *panel*, which is `nr` columns of B, and
//! keeps the sums in registers. It knows nothing of tiling, threads or epilogues.
//!
//! A packed row of A is a run of 32-bit words, each with `kr` neighbours along K. For each word of such a row, a
//! panel has those `kr` elements of each of its columns, padded with zeros. A result is one lane.
//!
//! A *step* along K is one word, but two in [`Format::SignedOctets`]. Rows are padded to whole steps, and a panel has a
//! column's elements for a whole step together.

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod arm;
#[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
mod arm32;
mod broadcast;
mod bytes;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod pipelined;
mod plain;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod x86;

use crate::DType;
use crate::host::view::View2d;
use crate::simd::Level;

/// Every level has an entry for each of f32, i32 and i8, or extends one that has. For f32, `nr` is whole vectors.
static TABLE: &[Microkernel] = &[
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<x86::Avx512Quads, 8, 32, 2>(Level::Avx512Vnni),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<x86::Avx512Floats, 8, 32, 2>(Level::Avx512),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<x86::Avx512Integers, 8, 32, 2>(Level::Avx512),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<x86::AvxQuads, 6, 16, 2>(Level::AvxVnni),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<x86::Avx2Pairs, 6, 16, 2>(Level::Avx2),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<crate::simd::avx2::F32x8, 6, 16, 2>(Level::Avx2),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    broadcast::entry::<x86::Avx2Integers, 6, 16, 2>(Level::Avx2),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    pipelined::entry::<arm::Octets, 3, 8>(Level::NeonMatrix),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    pipelined::entry::<arm::Quads, 5, 4>(Level::NeonDot),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    pipelined::entry::<arm::Pairs, 5, 4>(Level::Neon),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    pipelined::entry::<arm::Floats, 5, 4>(Level::Neon),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    plain::entry::<crate::simd::neon::F32x4>(Format::Integers, Level::Neon),
    #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
    arm32::PAIRS,
    #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
    arm32::FLOATS,
    broadcast::entry::<f32, 6, 16, 4>(Level::Portable),
    plain::entry::<f32>(Format::Pairs, Level::Portable),
    plain::entry::<f32>(Format::Integers, Level::Portable),
    // A shape that no driver should be surprised by, and a format that this processor may lack.
    #[cfg(test)]
    broadcast::entry::<crate::simd::emulated::F32x16, 7, 48, 3>(Level::Emulated),
    #[cfg(test)]
    plain::entry::<f32>(Format::SignedOctets, Level::Emulated),
    #[cfg(test)]
    plain::entry::<f32>(Format::Integers, Level::Emulated),
];

/// What the words of A hold. Beside bytes, a panel has i8, to which u8 are shifted.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "each target has only some")]
pub(super) enum Format {
    /// An f32, to which all floats and block types are widened.
    Floats,
    /// An integer's lane.
    Integers,
    /// Two bytes less their zero point, as i16.
    Pairs,
    /// Four bytes, shifted to u8.
    UnsignedQuads,
    /// Four bytes, shifted to i8.
    SignedQuads,
    /// Likewise, in steps of two words.
    SignedOctets,
}

impl Format {
    /// The elements of K in a word.
    #[inline(always)]
    pub const fn kr(self) -> usize {
        match self {
            Self::Floats | Self::Integers => 1,
            Self::Pairs => 2,
            Self::UnsignedQuads | Self::SignedQuads | Self::SignedOctets => 4,
        }
    }

    /// The words in a step along K.
    #[inline(always)]
    pub const fn step_words(self) -> usize {
        if matches!(self, Self::SignedOctets) { 2 } else { 1 }
    }

    /// The type of a panel's elements.
    pub const fn dtype(self) -> DType {
        match self {
            Self::Floats => DType::F32,
            Self::Integers => DType::I32,
            _ => DType::I8,
        }
    }

    /// The bytes of a panel for each column and each word of A.
    #[inline(always)]
    const fn column_bytes(self) -> usize {
        if matches!(self, Self::Pairs) { 2 } else { 4 }
    }
}

pub(super) struct Microkernel {
    pub format: Format,
    pub level: Level,
    /// The most rows of one call.
    pub mr: usize,
    /// The columns of a panel; a multiple of 16, and at most [`MAX_NR`].
    pub nr: usize,
    /// The columns of results that a call makes if it needs no more: `nr`, or half of it.
    pub narrow_nr: usize,
    /// Packs `k` by `cols` lanes into a panel, with zeros in its other columns.
    pack_lanes: unsafe fn(&View2d, Level, k: usize, cols: usize, panel: *mut u32),
    pub kernel: unsafe fn(&Call),
}

pub(super) const MAX_NR: usize = 256;

impl Microkernel {
    /// The best for inputs of this type.
    pub fn select(dtype: DType, level: Level) -> Option<&'static Self> {
        let dtype = match dtype {
            DType::I8 | DType::U8 => DType::I8,
            _ if dtype.is_float() => DType::F32,
            _ => DType::I32,
        };
        level.lineage().find_map(|level| {
            TABLE.iter().find(|entry| (entry.format.dtype(), entry.level) == (dtype, level))
        })
    }

    /// The words of `k` elements along K, in whole steps.
    #[inline]
    pub fn words(&self, k: usize) -> usize {
        let step = self.format.kr() * self.format.step_words();
        (k.saturating_add(step - 1) >> step.trailing_zeros()) * self.format.step_words()
    }

    /// The words of the panels for `k` elements along K and for `cols`, which is a multiple of `nr`.
    #[inline]
    pub fn panel_words(&self, k: usize, cols: usize) -> usize {
        self.words(k).saturating_mul(cols / 2 * (self.format.column_bytes() / 2))
    }

    /// `cols`, rounded up to whole panels.
    #[inline]
    pub fn padded(&self, cols: usize) -> usize {
        cols.next_multiple_of(self.nr)
    }

    /// The columns of results that calls make for `cols`.
    #[inline]
    pub fn computed(&self, cols: usize) -> usize {
        cols.next_multiple_of(self.narrow_nr)
    }

    /// Packs `rows` by `k` elements into rows that are `pitch` words apart. Bytes are padded with their zero point.
    #[inline]
    pub unsafe fn pack_a(
        &self,
        from: &View2d,
        zero_point: i32,
        [rows, k]: [usize; 2],
        out: *mut u32,
        pitch: usize,
    ) {
        match self.format.kr() {
            1 => from.load(self.level, rows, k, out, pitch),
            _ => bytes::pack_a(self, from, zero_point, [rows, k], out, pitch),
        }
    }

    /// Packs `k` by `cols` elements into a panel, with zeros in its other columns.
    #[inline]
    pub unsafe fn pack_b(&self, from: &View2d, k: usize, cols: usize, panel: *mut u32) {
        match self.format.kr() {
            1 => (self.pack_lanes)(from, self.level, k, cols, panel),
            _ => self.pack_b_spaced(from, [k, cols], panel, 1),
        }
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

/// Where step `k` of a row of A lies.
#[derive(Clone, Copy)]
pub(super) enum Addressing {
    /// At `row * pitch`, after `k` steps.
    Pitch(isize),
    /// At `rows[row] + offsets[k]`, which spares a convolution its im2col.
    Indirect { rows: *const u32, offsets: *const u32 },
}

/// A block of results, whose rows are `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct BlockC {
    pub values: *mut u32,
    /// The first columns of the panel: `nr` of them, or `narrow_nr`.
    pub cols: usize,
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

impl BlockA {
    /// Some of its rows.
    #[inline]
    pub unsafe fn part(self, first: usize, rows: usize) -> Self {
        match self.addressing {
            Addressing::Pitch(_) => Self { values: self.row(first), rows, ..self },
            Addressing::Indirect { rows: starts, offsets } => {
                Self { rows, addressing: Addressing::Indirect { rows: starts.add(first), offsets }, ..self }
            }
        }
    }

    /// Where a row starts.
    #[inline(always)]
    unsafe fn row(&self, row: usize) -> *const u32 {
        match self.addressing {
            Addressing::Pitch(pitch) => self.values.offset(row as isize * pitch),
            Addressing::Indirect { rows, .. } => self.values.add(*rows.add(row) as usize),
        }
    }
}
