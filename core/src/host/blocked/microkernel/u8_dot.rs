//! A microkernel for tests, in the form of VNNI's and `udot`'s: four bytes of K in a word.

use super::{Addressing, Call, Microkernel};
use crate::DType;
use crate::host::view::View2d;
use crate::simd::Level;

const NR: usize = 5;
const KR: usize = 4;

pub(super) const ENTRY: Microkernel =
    Microkernel { dtype: DType::U8, level: Level::Emulated, mr: 3, nr: NR, kr: KR, pack_a, pack_b, kernel };

/// A word of a row that has `k` elements.
unsafe fn word(from: &View2d, row: usize, number: usize, k: usize) -> u32 {
    let byte = |at| if at < k { from.get(row, at) as u8 } else { 0 };
    u32::from_le_bytes(core::array::from_fn(|i| byte(number * KR + i)))
}

unsafe fn pack_a(from: &View2d, _: Level, rows: usize, k: usize, out: *mut u32, pitch: usize) {
    for row in 0..rows {
        (0..k.div_ceil(KR)).for_each(|number| *out.add(row * pitch + number) = word(from, row, number, k));
    }
}

unsafe fn pack_b(from: &View2d, _: Level, k: usize, cols: usize, panel: *mut u32) {
    for number in 0..k.div_ceil(KR) {
        for col in 0..NR {
            *panel.add(number * NR + col) =
                if col < cols { word(&from.transposed(), col, number, k) } else { 0 };
        }
    }
}

unsafe fn kernel(&Call { a, panel, c, first_row, rows, .. }: &Call) {
    let Addressing::Pitch(pitch) = a.addressing else { unreachable!() };
    let dot = |a: u32, b: u32| (0..KR).map(|i| (a >> (8 * i) & 255) * (b >> (8 * i) & 255)).sum::<u32>();
    for row in first_row..first_row + rows {
        for col in 0..NR {
            let (a_row, to) = (a.values.offset(row as isize * pitch), c.values.add(row * c.pitch + col));
            let sum: u32 = (0..a.words).map(|k| dot(*a_row.add(k), *panel.add(k * NR + col))).sum();
            *to = if c.accumulate { *to + sum } else { sum };
        }
    }
}
