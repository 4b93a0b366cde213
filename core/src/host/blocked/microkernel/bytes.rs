//! Packing i8 and u8 into the formats of the microkernels for bytes.

use super::{Format, Microkernel};
use crate::DType;
use crate::host::view::View2d;
use crate::simd::with_vector;

/// What shifts a byte from one signedness to the other, which moves its zero point by 128.
fn flip(from: DType, to: DType) -> u8 {
    if from == to { 0 } else { 0x80 }
}

impl Microkernel {
    /// The type to which the bytes of A are shifted.
    fn a_type(&self) -> DType {
        if matches!(self.format, Format::SignedQuads | Format::SignedOctets) { DType::I8 } else { DType::U8 }
    }

    /// A word of A that holds only a zero point. It is 0 if products need no correction for it.
    pub fn a_zeros(&self, dtype: DType, zero_point: i32) -> u32 {
        if self.format.kr() == 4 {
            u32::from_ne_bytes([zero_point as u8 ^ flip(dtype, self.a_type()); 4])
        } else {
            0
        }
    }

    /// Likewise for a panel.
    pub fn b_zeros(&self, dtype: DType, zero_point: i32) -> u32 {
        if self.format.kr() > 1 {
            u32::from_ne_bytes([zero_point as u8 ^ flip(dtype, DType::I8); 4])
        } else {
            0
        }
    }

    /// [`pack_b`](Self::pack_b) for bytes, into one in every `spacing` of a panel's steps along K.
    pub unsafe fn pack_b_spaced(&self, from: &View2d, sizes: [usize; 2], panel: *mut u32, spacing: usize) {
        let (from, nr, panel) = (*from, self.nr, panel.cast());
        match self.format {
            Format::Pairs => with_vector!(@enter self.level, pack_b::<2>(from, sizes, nr, panel, spacing)),
            #[cfg(any(test, target_arch = "aarch64"))]
            Format::SignedOctets => {
                with_vector!(@enter self.level, pack_b::<8>(from, sizes, nr, panel, spacing))
            }
            _ => with_vector!(@enter self.level, pack_b::<4>(from, sizes, nr, panel, spacing)),
        }
    }
}

#[inline(always)]
unsafe fn pack_b<const KR: usize>(
    from: View2d,
    [k, cols]: [usize; 2],
    nr: usize,
    panel: *mut u8,
    spacing: usize,
) {
    let (flip, [down, across]) = (flip(from.dtype, DType::I8), from.strides);
    for step in 0..k.div_ceil(KR) {
        let (first, to) = (from.at(step * KR, 0).address(), panel.add(step * spacing * nr * KR));
        let len = KR.min(k - step * KR);
        if cols < nr || len < KR {
            to.write_bytes(0, nr * KR);
        }
        macro_rules! interleave {
            ($len:expr, $down:expr, $across:expr) => {
                for col in 0..cols {
                    for i in 0..$len {
                        *to.add(col * KR + i) =
                            *first.offset(i as isize * $down + col as isize * $across) ^ flip;
                    }
                }
            };
        }
        // With constants, the compiler moves several bytes at a time.
        match (len == KR, down, across) {
            (true, 1, _) => interleave!(KR, 1, across),
            (true, _, 1) => interleave!(KR, down, 1),
            _ => interleave!(len, down, across),
        }
    }
}

pub(super) unsafe fn pack_a(
    microkernel: &Microkernel,
    from: &View2d,
    zero_point: i32,
    sizes: [usize; 2],
    out: *mut u32,
    pitch: usize,
) {
    let (from, level, flip) = (*from, microkernel.level, flip(from.dtype, microkernel.a_type()));
    let (zero, words) = (zero_point as u8 ^ flip, microkernel.words(sizes[1]));
    if microkernel.format == Format::Pairs {
        let centre = move |byte: u8| i16::from(byte ^ flip) - i16::from(zero);
        with_vector!(@enter level, convert_rows(from, sizes, words, out, pitch, 0, centre));
    } else {
        with_vector!(@enter level, convert_rows(from, sizes, words, out, pitch, zero, move |byte| byte ^ flip));
    }
}

/// Converts each element, and fills the rest of each row's `words` with `padding`.
#[inline(always)]
unsafe fn convert_rows<T: Copy>(
    from: View2d,
    [rows, k]: [usize; 2],
    words: usize,
    out: *mut u32,
    pitch: usize,
    padding: T,
    convert: impl Fn(u8) -> T,
) {
    const PIECE: usize = 16;
    let kr = size_of::<u32>() / size_of::<T>();
    let spare = words * kr - k;
    let is_one_run = from.strides == [k as isize, 1] && k == pitch * kr;
    let (rows, k) = if is_one_run { (1, rows * k) } else { (rows, k) };
    // Short rows that follow each other, as the pixels of a photo do, are each taken as a piece. The next row
    // overwrites the rest of it, so the last ones go an element at a time.
    let is_short = from.strides == [k as isize, 1] && (1..PIECE).contains(&k) && pitch == words;
    let short_rows = if is_short { rows.saturating_sub(PIECE.div_ceil(k)) } else { 0 };
    let is_inside: [bool; PIECE] = core::array::from_fn(|i| i < k);
    for row in 0..short_rows {
        let (bytes, mut piece) = (*from.address().add(row * k).cast::<[u8; PIECE]>(), [padding; PIECE]);
        for i in 0..PIECE {
            piece[i] = if is_inside[i] { convert(bytes[i]) } else { padding };
        }
        *out.add(row * pitch).cast() = piece;
    }
    for row in short_rows..rows {
        let (first, to) = (from.at(row, 0).address(), out.add(row * pitch).cast::<T>());
        if from.strides[1] == 1 && k >= PIECE {
            for start in (0..k).step_by(PIECE) {
                // The last piece overlaps the one before it.
                let start = start.min(k - PIECE);
                let (bytes, mut piece) = (*first.add(start).cast::<[u8; PIECE]>(), [padding; PIECE]);
                for i in 0..PIECE {
                    piece[i] = convert(bytes[i]);
                }
                *to.add(start).cast() = piece;
            }
        } else {
            for at in 0..k {
                *to.add(at) = convert(*first.offset(at as isize * from.strides[1]));
            }
        }
        for at in k..k + spare {
            *to.add(at) = padding;
        }
    }
}
