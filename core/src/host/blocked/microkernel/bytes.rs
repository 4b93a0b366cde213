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
    let (level, flip) = (microkernel.level, flip(from.dtype, microkernel.a_type()));
    let rows = Rows {
        from: *from,
        sizes,
        zero_point: zero_point as u8,
        words: microkernel.words(sizes[1]),
        out,
        pitch,
    };
    if microkernel.format == Format::Pairs {
        let centre = move |byte: u8| i16::from(byte ^ flip) - i16::from(zero_point as u8 ^ flip);
        with_vector!(@enter level, rows.convert(centre));
    } else {
        with_vector!(@enter level, rows.convert(move |byte| byte ^ flip));
    }
}

/// Rows of bytes, which become rows of `words` that are `pitch` apart. Zero points fill the rest of each.
#[derive(Clone, Copy)]
struct Rows {
    from: View2d,
    sizes: [usize; 2],
    zero_point: u8,
    words: usize,
    out: *mut u32,
    pitch: usize,
}

/// The bytes of a short row, and of a vector on any level.
const PIECE: usize = 16;

impl Rows {
    #[inline(always)]
    unsafe fn convert<T: Copy>(self, convert: impl Fn(u8) -> T + Copy) {
        let Self { from, sizes: [rows, k], zero_point, words, out, pitch } = self;
        let kr = size_of::<u32>() / size_of::<T>();
        let (spare, rows_follow) =
            (words * kr - k, from.strides[0] == k as isize && (from.strides[1] == 1 || k == 1));
        let (rows, k) = if rows_follow && k == pitch * kr { (1, rows * k) } else { (rows, k) };
        // Short rows that follow each other, as the pixels of a photo do, are each taken as a piece. The next row
        // overwrites the rest of it, so the last ones go an element at a time.
        let is_short = rows_follow && (1..PIECE).contains(&k) && pitch == words;
        let short_rows = if is_short { rows.saturating_sub(PIECE.div_ceil(k)) } else { 0 };
        if short_rows > 0 {
            static MASKS: [[u8; PIECE]; 2] = [[!0; PIECE], [0; PIECE]];
            let inside = *MASKS.as_ptr().byte_add(PIECE - k);
            for row in 0..short_rows {
                let padded = |i: usize, byte: u8| convert((byte ^ zero_point) & inside[i] ^ zero_point);
                convert_piece::<T, PIECE>(from.address().add(row * k), out.add(row * pitch).cast(), padded);
            }
        }
        for row in short_rows..rows {
            let (first, to) = (from.at(row, 0).address(), out.add(row * pitch).cast::<T>());
            match (from.strides[1], k / PIECE) {
                (1, 4..) => convert_run::<T, { 4 * PIECE }>(first, to, k, convert),
                (1, 1..) => convert_run::<T, PIECE>(first, to, k, convert),
                (step, _) => (0..k).for_each(|at| *to.add(at) = convert(*first.offset(at as isize * step))),
            }
            (k..k + spare).for_each(|at| *to.add(at) = convert(zero_point));
        }
    }
}

/// Converts at least `N` bytes. The last piece overlaps the one before it.
#[inline(always)]
unsafe fn convert_run<T: Copy, const N: usize>(
    from: *const u8,
    to: *mut T,
    len: usize,
    convert: impl Fn(u8) -> T,
) {
    for start in (0..(len - 1) / N).map(|piece| piece * N) {
        convert_piece::<T, N>(from.add(start), to.add(start), |_, byte| convert(byte));
    }
    convert_piece::<T, N>(from.add(len - N), to.add(len - N), |_, byte| convert(byte));
}

/// It reads all before it writes any, so the compiler uses vectors.
#[inline(always)]
unsafe fn convert_piece<T: Copy, const N: usize>(
    from: *const u8,
    to: *mut T,
    convert: impl Fn(usize, u8) -> T,
) {
    let bytes = *from.cast::<[u8; N]>();
    for i in 0..N {
        *to.add(i) = convert(i, bytes[i]);
    }
}
