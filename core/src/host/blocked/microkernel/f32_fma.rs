//! The f32 microkernel of any [`Vector`]: it broadcasts elements of A, and multiplies and adds rows of a panel.

use super::{Addressing, Call, MAX_NR, Microkernel, PREFETCH_WORDS};
use crate::DType;
use crate::host::element::{Element, with_element};
use crate::host::view::View2d;
use crate::simd::{Level, Vector, prefetch};

/// The entry of a level whose vector is `V`. It needs `MR * VECTORS` registers for sums, and
/// `VECTORS + 1` more. A panel wider than `VECTORS` takes several passes.
pub(super) const fn entry<V: Vector, const MR: usize, const NR: usize, const VECTORS: usize>(
    level: Level,
) -> Microkernel {
    assert!(MR > MOST_SPARE_ROWS && NR > 0 && NR <= MAX_NR && NR.is_multiple_of(VECTORS * V::LANES));
    Microkernel {
        dtype: DType::F32,
        level,
        mr: MR,
        nr: NR,
        kr: 1,
        pack_a: View2d::load,
        pack_b: pack_b::<V, NR>,
        kernel: kernel::<V, MR, NR, VECTORS>,
    }
}

/// There is code for `MR` rows, and for up to this many fewer. A call with still fewer repeats its last row.
const MOST_SPARE_ROWS: usize = 2;

unsafe fn pack_b<V: Vector, const NR: usize>(
    from: &View2d,
    level: Level,
    k: usize,
    cols: usize,
    panel: *mut u32,
) {
    if cols == NR && from.strides[1] == 1 && level.has_vectors() && !from.dtype.is_block() {
        return V::enter(
            #[inline(always)]
            || with_element!(from.dtype, copy_rows::<V, E, NR>(*from, k, panel.cast())),
        );
    }
    if cols < NR {
        panel.write_bytes(0, k * NR);
    }
    from.load(level, k, cols, panel, NR);
}

/// With so few instructions a row, many cache misses overlap.
#[inline(always)]
unsafe fn copy_rows<V: Vector, E: Element, const NR: usize>(from: View2d, rows: usize, panel: *mut f32) {
    for row in 0..rows {
        for vector in 0..NR / V::LANES {
            let col = vector * V::LANES;
            E::load::<V>(from.base, from.offset(row, 0) + col as isize).store(panel.add(row * NR + col));
        }
    }
}

unsafe fn kernel<V: Vector, const MR: usize, const NR: usize, const VECTORS: usize>(call: &Call) {
    macro_rules! run {
        ($spare:expr, $indirect:expr) => {
            V::enter(
                #[inline(always)]
                || multiply::<V, MR, NR, VECTORS, $spare, $indirect>(call),
            )
        };
    }
    match (MR - call.rows, call.a.addressing) {
        (0, Addressing::Pitch(_)) => run!(0, false),
        (1, Addressing::Pitch(_)) => run!(1, false),
        (_, Addressing::Pitch(_)) => run!(MOST_SPARE_ROWS, false),
        (0, _) => run!(0, true),
        (1, _) => run!(1, true),
        (_, _) => run!(MOST_SPARE_ROWS, true),
    }
}

/// Computes `MR - SPARE` rows.
#[inline(always)]
unsafe fn multiply<
    V: Vector,
    const MR: usize,
    const NR: usize,
    const VECTORS: usize,
    const SPARE: usize,
    const INDIRECT: bool,
>(
    call: &Call,
) {
    let Call { a, c, first_row, prefetch: mut ahead, prefetch_step_bytes, .. } = *call;
    let rows = if SPARE < MOST_SPARE_ROWS { MR - SPARE } else { call.rows };
    let (mut a_rows, mut offsets) = ([a.values.cast::<f32>(); MR], core::ptr::null());
    for i in 0..MR - SPARE {
        let row = first_row + i.min(rows - 1);
        a_rows[i] = match a.addressing {
            Addressing::Pitch(pitch) => a_rows[i].offset(row as isize * pitch),
            Addressing::Indirect { rows: starts, offsets: table } => {
                offsets = table;
                a_rows[i].add(*starts.add(row) as usize)
            }
        };
        prefetch(c.values.wrapping_add((first_row + i) * c.pitch));
    }
    for pass in 0..NR / (VECTORS * V::LANES) {
        let col = pass * VECTORS * V::LANES;
        let (b, mut sums) = (call.panel.cast::<f32>().add(col), [[V::zero(); VECTORS]; MR]);
        let offset = |k: usize| if INDIRECT { *offsets.add(k) as usize } else { k };
        // The loop's own instructions compete with the arithmetic, so it is unrolled.
        for group in 0..a.words / PREFETCH_WORDS {
            prefetch(ahead);
            ahead = ahead.wrapping_add(prefetch_step_bytes);
            for i in 0..PREFETCH_WORDS {
                let k = group * PREFETCH_WORDS + i;
                add_outer_product(&mut sums, MR - SPARE, &a_rows, offset(k), b.add(k * NR));
            }
        }
        for k in a.words - a.words % PREFETCH_WORDS..a.words {
            add_outer_product(&mut sums, MR - SPARE, &a_rows, offset(k), b.add(k * NR));
        }
        for i in 0..MR - SPARE {
            if i < rows {
                store_row(sums[i], c.values.add((first_row + i) * c.pitch + col).cast(), c.accumulate);
            }
        }
    }
}

/// One step along K.
#[inline(always)]
unsafe fn add_outer_product<V: Vector, const MR: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; MR],
    rows: usize,
    a_rows: &[*const f32; MR],
    offset: usize,
    b_row: *const f32,
) {
    let mut b = [V::zero(); VECTORS];
    for j in 0..VECTORS {
        b[j] = V::load(b_row.add(j * V::LANES));
    }
    for i in 0..rows {
        let a = V::splat(*a_rows[i].add(offset));
        for j in 0..VECTORS {
            sums[i][j] = a.fma(b[j], sums[i][j]);
        }
    }
}

#[inline(always)]
unsafe fn store_row<V: Vector, const VECTORS: usize>(sums: [V; VECTORS], to: *mut f32, accumulate: bool) {
    for j in 0..VECTORS {
        let to = to.add(j * V::LANES);
        (if accumulate { sums[j] + V::load(to) } else { sums[j] }).store(to);
    }
}
