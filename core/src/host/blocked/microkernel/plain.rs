//! A microkernel for integers in plain Rust: a row at a time, in whatever vectors the compiler finds.

use super::broadcast::pack_lanes;
use super::{Addressing, Call, Format, Microkernel};
use crate::simd::{Level, Vector};

const NR: usize = 16;

pub(super) const fn entry<V: Vector>(format: Format, level: Level) -> Microkernel {
    let kernel = match format {
        Format::Pairs => kernel::<V, i16, i8, 2>,
        Format::UnsignedQuads => kernel::<V, u8, i8, 4>,
        Format::SignedQuads => kernel::<V, i8, i8, 4>,
        Format::SignedOctets => kernel::<V, i8, i8, 8>,
        Format::Floats | Format::Integers => kernel::<V, i32, i32, 1>,
    };
    Microkernel { format, level, mr: 6, nr: NR, narrow_nr: NR, pack_lanes: pack_lanes::<NR>, kernel }
}

unsafe fn kernel<V: Vector, A: Copy + Into<i32>, B: Copy + Into<i32>, const KR: usize>(call: &Call) {
    V::enter(
        #[inline(always)]
        || multiply::<A, B, KR>(call),
    );
}

#[inline(always)]
unsafe fn multiply<A: Copy + Into<i32>, B: Copy + Into<i32>, const KR: usize>(call: &Call) {
    let Call { a, panel, c, first_row, rows, .. } = *call;
    let step_words = size_of::<[A; KR]>() / size_of::<u32>();
    for row in first_row..first_row + rows {
        let (a_row, to) = (a.row(row), c.values.add(row * c.pitch).cast::<[i32; NR]>());
        let mut sums = if c.accumulate { *to } else { [0; NR] };
        for k in 0..a.words / step_words {
            let offset = match a.addressing {
                Addressing::Pitch(_) => k * step_words,
                Addressing::Indirect { offsets, .. } => *offsets.add(k) as usize,
            };
            let (word, columns) =
                (*a_row.add(offset).cast::<[A; KR]>(), &*panel.cast::<[[B; KR]; NR]>().add(k));
            for col in 0..NR {
                for i in 0..KR {
                    sums[col] = sums[col].wrapping_add(word[i].into().wrapping_mul(columns[col][i].into()));
                }
            }
        }
        *to = sums;
    }
}
