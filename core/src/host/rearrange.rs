//! Moves elements between strided views of one element size, without looking at their values.
//!
//! The loops are plain, with the common strides as constants, so that the compiler turns them into
//! the level's shuffles. Firmware links none of this.

#![cfg_attr(
    not(any(target_feature = "sse2", all(target_arch = "aarch64", target_feature = "neon"))),
    allow(dead_code, reason = "there are no vectors")
)]

use super::view::View2d;
use crate::simd::{Level, with_vector};
use core::mem::MaybeUninit;

/// The most columns that are interleaved in vectors, as the channels of pixels are.
pub(super) const THIN: usize = 4;
/// How much of each column of a thin view is moved at a time.
const BAND_BYTES: usize = 384;

/// Evaluates `$body` with `T` as an integer of this many bytes.
macro_rules! with_size {
    ($size_bytes:expr, $body:expr) => {
        with_size!($size_bytes, $body, 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($size_bytes:expr, $body:expr, $($size:tt $type:ty),*) => {
        match $size_bytes {
            $($size => {
                type T = $type;
                $body
            })*
        }
    };
}

/// Copies `rows` by `cols` elements of a type that is no block type.
#[inline(never)]
pub(super) unsafe fn copy(level: Level, mut from: View2d, mut to: View2d, mut rows: usize, mut cols: usize) {
    if rows == 0 || cols == 0 {
        return;
    }
    // Columns run forward through the destination's memory.
    if rows > 1 && (cols == 1 || to.strides[0].unsigned_abs() < to.strides[1].unsigned_abs()) {
        (from, to, rows, cols) = (from.transposed(), to.transposed(), cols, rows);
    }
    if to.strides[1] < 0 {
        (from, to) = (from.flipped(cols), to.flipped(cols));
    }
    if from.is_one_line(rows, cols) && to.is_one_line(rows, cols) {
        (rows, cols) = (1, rows * cols);
    }
    let size = to.dtype.size_bytes();
    if from.strides[1] == 1 && to.strides[1] == 1 {
        let [(source, down), (destination, pitch)] =
            [(from.address(), from.pitch_bytes()), (to.address(), to.pitch_bytes())];
        let addresses =
            move |row| [source.offset(row as isize * down), destination.offset(row as isize * pitch)];
        return runs(addresses, rows, cols * size);
    }
    if cols >= 2 * THIN || rows <= cols {
        return lines(level, from, to, rows, cols);
    }
    let interleaves = cols <= THIN && to.strides == [cols as isize, 1] && size <= 4;
    let band = if interleaves && from.strides[0] != 1 { BAND_BYTES / size.max(1) } else { 1024 };
    for row in (0..rows).step_by(band) {
        let (from, to, rows) = (from.at(row, 0), to.at(row, 0), band.min(rows - row));
        if interleaves && from.strides[0] != 1 {
            pack_and_interleave(level, from, to, rows, cols);
        } else if interleaves {
            interleave(level, from, to, rows, cols);
        } else {
            lines(level, from.transposed(), to.transposed(), cols, rows);
        }
    }
}

/// Copies to each row of `to` the row of `from` that lies an offset from its first one, in elements.
#[inline(never)]
pub(super) unsafe fn pick(level: Level, from: View2d, offsets: &[isize], to: View2d, cols: usize) {
    let starts = move |row: usize| [*offsets.get_unchecked(row), row as isize * to.strides[0]];
    copy_rows(level, from, to, starts, offsets.len(), cols);
}

/// The reverse of [`pick`].
#[inline(never)]
pub(super) unsafe fn put(level: Level, from: View2d, to: View2d, offsets: &[isize], cols: usize) {
    let starts = move |row: usize| [row as isize * from.strides[0], *offsets.get_unchecked(row)];
    copy_rows(level, from, to, starts, offsets.len(), cols);
}

/// Copies rows in their order. `starts` gives each one's distance from the first element, in both views.
#[inline(always)]
unsafe fn copy_rows(
    level: Level,
    from: View2d,
    to: View2d,
    starts: impl Fn(usize) -> [isize; 2],
    rows: usize,
    cols: usize,
) {
    let (size, source, destination) = (to.dtype.size_bytes(), from.address(), to.address());
    if cols == 1 {
        return with_size!(
            size,
            for row in 0..rows {
                let [from, to] = starts(row);
                *destination.cast::<T>().wrapping_offset(to) = *source.cast::<T>().wrapping_offset(from);
            }
        );
    }
    if from.strides[1] == 1 && to.strides[1] == 1 {
        let addresses = |row| {
            let [from, to] = starts(row);
            [source.wrapping_offset(from * size as isize), destination.wrapping_offset(to * size as isize)]
        };
        return runs(addresses, rows, cols * size);
    }
    for row in 0..rows {
        let [first, place] = starts(row);
        lines(
            level,
            View2d { start: from.start + first, ..from },
            View2d { start: to.start + place, ..to },
            1,
            cols,
        );
    }
}

/// Copies rows of bytes. A short one takes two moves, which overlap.
#[inline(always)]
unsafe fn runs(addresses: impl Fn(usize) -> [*mut u8; 2], rows: usize, size_bytes: usize) {
    #[inline(always)]
    unsafe fn piece<const N: usize>(from: *const u8, to: *mut u8, at: usize) {
        *to.add(at).cast::<[u8; N]>() = *from.add(at).cast::<[u8; N]>();
    }
    macro_rules! each_row {
        (|$from:ident, $to:ident| $body:expr) => {
            for row in 0..rows {
                let [$from, $to] = addresses(row);
                $body;
            }
        };
        ($n:literal) => {
            each_row!(|from, to| (piece::<$n>(from, to, 0), piece::<$n>(from, to, size_bytes - $n)))
        };
    }
    match size_bytes {
        0 => {}
        1 => each_row!(|from, to| *to = *from),
        4 => each_row!(|from, to| piece::<4>(from, to, 0)),
        2..4 => each_row!(2),
        5..8 => each_row!(4),
        8..16 => each_row!(8),
        16..32 => each_row!(16),
        32..64 => each_row!(32),
        64..=128 => each_row!(64),
        _ => each_row!(|from, to| to.copy_from(from, size_bytes)),
    }
}

/// Copies row by row.
#[inline(never)]
unsafe fn lines(level: Level, from: View2d, to: View2d, rows: usize, cols: usize) {
    #[inline(always)]
    unsafe fn stepping<T: Copy>(from: View2d, to: View2d, rows: usize, cols: usize, steps: [isize; 2]) {
        for row in 0..rows {
            let from = from.base.cast::<T>().offset(from.offset(row, 0));
            let to = to.base.cast::<T>().cast_mut().offset(to.offset(row, 0));
            let first = *from;
            for col in 0..cols as isize {
                *to.offset(col * steps[1]) = if steps[0] == 0 { first } else { *from.offset(col * steps[0]) };
            }
        }
    }
    #[inline(always)]
    unsafe fn packing<T: Copy>(from: View2d, to: View2d, rows: usize, cols: usize) {
        match from.strides[1] {
            -1 => stepping::<T>(from, to, rows, cols, [-1, 1]),
            0 => stepping::<T>(from, to, rows, cols, [0, 1]),
            2 => stepping::<T>(from, to, rows, cols, [2, 1]),
            3 => stepping::<T>(from, to, rows, cols, [3, 1]),
            _ => stepping::<T>(from, to, rows, cols, [4, 1]),
        }
    }
    let (size, steps) = (to.dtype.size_bytes(), [from.strides[1], to.strides[1]]);
    if matches!(steps, [-1 | 0 | 2..=4, 1]) && size <= 4 && level.has_vectors() {
        with_vector!(level, with_size!(size, packing::<T>(from, to, rows, cols), 1 u8, 2 u16, _ u32), {});
    } else {
        with_size!(size, stepping::<T>(from, to, rows, cols, steps));
    }
}

/// [`interleave`], for columns of up to [`BAND_BYTES`] that are not runs yet.
#[inline(never)]
unsafe fn pack_and_interleave(level: Level, from: View2d, to: View2d, rows: usize, cols: usize) {
    let mut buffer = MaybeUninit::<[u32; THIN * BAND_BYTES / 4]>::uninit();
    let (count, apart) = if from.strides[1] == 0 { (1, 0) } else { (cols, rows) };
    let planes = View2d::packed(to.dtype, buffer.as_mut_ptr(), apart);
    lines(level, from.transposed(), planes, count, rows);
    interleave(level, planes.transposed(), to, rows, cols);
}

/// Copies from two to [`THIN`] columns, which are runs, into packed memory.
#[inline(never)]
unsafe fn interleave(level: Level, from: View2d, to: View2d, rows: usize, cols: usize) {
    #[inline(always)]
    unsafe fn columns<T: Copy, const COLS: usize>(from: *const T, apart: isize, to: *mut T, rows: usize) {
        for row in 0..rows {
            let mut pixel = [*from.add(row); COLS];
            for col in 1..COLS {
                pixel[col] = *from.offset(col as isize * apart).add(row);
            }
            for col in 0..COLS {
                *to.add(row * COLS + col) = pixel[col];
            }
        }
    }
    #[inline(always)]
    unsafe fn any<T: Copy>(from: View2d, to: View2d, rows: usize, cols: usize) {
        let (first, apart, to) = (from.address().cast::<T>(), from.strides[1], to.address().cast::<T>());
        match cols {
            2 => columns::<T, 2>(first, apart, to, rows),
            3 => columns::<T, 3>(first, apart, to, rows),
            _ => columns::<T, 4>(first, apart, to, rows),
        }
    }
    with_vector!(
        level,
        with_size!(to.dtype.size_bytes(), any::<T>(from, to, rows, cols), 1 u8, 2 u16, _ u32),
        lines(level, from.transposed(), to.transposed(), cols, rows)
    );
}
