//! The microkernel of any [`Register`]: it broadcasts words of A, and multiplies and adds rows of a panel.

use super::{Addressing, Call, Format, MAX_NR, Microkernel, PREFETCH_WORDS};
use crate::host::element::{Element, with_element};
use crate::host::view::View2d;
use crate::simd::{Level, Vector, prefetch, with_vector};

/// Some lanes of sums or of factors, and the instructions for one [`Format`] on them.
pub(super) trait Register: Copy {
    const FORMAT: Format;
    const COLUMNS: usize;

    /// Runs `body`, inlined, with the instructions enabled.
    unsafe fn enabling(body: impl FnOnce());
    unsafe fn zeros() -> Self;
    /// A word of A for every lane.
    unsafe fn broadcast(word: *const u32) -> Self;
    /// The elements of some columns of a panel.
    unsafe fn columns(from: *const u8) -> Self;
    /// These sums, plus the products of each lane's factors.
    unsafe fn multiply_add(self, a: Self, b: Self) -> Self;
    /// Stores sums, or adds them to those that are there.
    unsafe fn store_sums(self, to: *mut u32, accumulate: bool);
}

impl<V: Vector> Register for V {
    const FORMAT: Format = Format::Floats;
    const COLUMNS: usize = V::LANES;

    #[inline(always)]
    unsafe fn enabling(body: impl FnOnce()) {
        V::enter(body);
    }

    #[inline(always)]
    unsafe fn zeros() -> Self {
        V::zero()
    }

    #[inline(always)]
    unsafe fn broadcast(word: *const u32) -> Self {
        V::splat(*word.cast())
    }

    #[inline(always)]
    unsafe fn columns(from: *const u8) -> Self {
        V::load(from.cast())
    }

    #[inline(always)]
    unsafe fn multiply_add(self, a: Self, b: Self) -> Self {
        a.fma(b, self)
    }

    #[inline(always)]
    unsafe fn store_sums(self, to: *mut u32, accumulate: bool) {
        (if accumulate { self + V::load(to.cast()) } else { self }).store(to.cast());
    }
}

/// Declares a [`Register`] of an instruction set, with an expression of intrinsics for each method.
#[allow(unused_macros, reason = "a target without vectors has none")]
macro_rules! register {
    ($(#[$doc:meta])* $name:ident($type:ty): $format:ident x $columns:literal with $features:literal {
        zeros = $zeros:expr;
        broadcast($word:ident) = $broadcast:expr;
        columns($from:ident) = $load:expr;
        multiply_add($sums:ident, $a:ident, $b:ident) = $multiply_add:expr;
        sums = ($load_sums:ident, $add:ident, $store:ident);
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(super) struct $name($type);

        impl Register for $name {
            const FORMAT: Format = Format::$format;
            const COLUMNS: usize = $columns;

            #[inline(always)]
            unsafe fn enabling(body: impl FnOnce()) {
                #[target_feature(enable = $features)]
                fn with_features(body: impl FnOnce()) {
                    body();
                }
                with_features(body);
            }

            #[inline(always)]
            unsafe fn zeros() -> Self { Self($zeros) }

            #[inline(always)]
            unsafe fn broadcast($word: *const u32) -> Self { Self($broadcast) }

            #[inline(always)]
            unsafe fn columns($from: *const u8) -> Self { Self($load) }

            #[inline(always)]
            unsafe fn multiply_add(self, Self($a): Self, Self($b): Self) -> Self {
                let $sums = self.0;
                Self($multiply_add)
            }

            #[inline(always)]
            unsafe fn store_sums(self, to: *mut u32, accumulate: bool) {
                $store(to.cast(), if accumulate { $add(self.0, $load_sums(to.cast())) } else { self.0 });
            }
        }
    };
}
#[allow(unused_imports, reason = "a target without vectors has none")]
pub(super) use register;

/// An entry that needs `MR * REGISTERS` registers for sums, and `REGISTERS + 1` more. A panel wider than
/// `REGISTERS` takes several passes.
pub(super) const fn entry<R: Register, const MR: usize, const NR: usize, const REGISTERS: usize>(
    level: Level,
) -> Microkernel {
    assert!(MR > MOST_SPARE_ROWS && NR > 0 && NR <= MAX_NR && NR.is_multiple_of(REGISTERS * R::COLUMNS));
    let kernel = kernel::<R, MR, NR, REGISTERS>;
    let narrow_nr = narrow_registers::<R, NR, REGISTERS>() * R::COLUMNS;
    let narrow_nr = if narrow_nr > 0 { narrow_nr } else { NR };
    Microkernel { format: R::FORMAT, level, mr: MR, nr: NR, narrow_nr, pack_lanes: pack_lanes::<NR>, kernel }
}

/// The registers for a row of half a panel, or 0 if there is no code for that.
const fn narrow_registers<R: Register, const NR: usize, const REGISTERS: usize>() -> usize {
    if NR == REGISTERS * R::COLUMNS && REGISTERS.is_multiple_of(2) { REGISTERS / 2 } else { 0 }
}

/// There is code for one row, for `MR`, and for up to this many fewer. Any other call repeats its last row.
const MOST_SPARE_ROWS: usize = 2;

pub(super) unsafe fn pack_lanes<const NR: usize>(
    from: &View2d,
    level: Level,
    k: usize,
    cols: usize,
    panel: *mut u32,
) {
    if cols == NR && from.strides[1] == 1 && level.has_vectors() && !from.dtype.is_block() {
        return with_vector!(level, with_element!(from.dtype, copy_rows::<V, E, NR>(*from, k, panel.cast())));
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

unsafe fn kernel<R: Register, const MR: usize, const NR: usize, const REGISTERS: usize>(call: &Call) {
    macro_rules! run {
        ($rows:expr, $repeats:expr, $registers:expr) => {
            match call.a.addressing {
                Addressing::Pitch(_) => R::enabling(
                    #[inline(always)]
                    || multiply::<R, MR, NR, REGISTERS>(call, $rows, $repeats, $registers, |k| k),
                ),
                Addressing::Indirect { offsets, .. } => R::enabling(
                    #[inline(always)]
                    || {
                        multiply::<R, MR, NR, REGISTERS>(call, $rows, $repeats, $registers, |k| {
                            *offsets.add(k) as usize
                        })
                    },
                ),
            }
        };
    }
    let is_narrow = narrow_registers::<R, NR, REGISTERS>() > 0 && call.c.cols < NR;
    match MR - call.rows {
        0 if is_narrow => run!(MR, false, REGISTERS / 2),
        // With so few sums, fewer rows would be no quicker.
        _ if is_narrow => run!(MR, true, REGISTERS / 2),
        0 => run!(MR, false, REGISTERS),
        1 => run!(MR - 1, false, REGISTERS),
        _ if call.rows == 1 => run!(1, false, REGISTERS),
        _ => run!(MR - MOST_SPARE_ROWS, true, REGISTERS),
    }
}

/// Computes `rows` rows of `registers`, which are constants. With `repeats`, the call may have fewer rows.
/// `offset` finds a word in a row of A.
#[inline(always)]
unsafe fn multiply<R: Register, const MR: usize, const NR: usize, const REGISTERS: usize>(
    call: &Call,
    rows: usize,
    repeats: bool,
    registers: usize,
    offset: impl Fn(usize) -> usize,
) {
    let Call { a, c, first_row, prefetch: mut ahead, prefetch_step_bytes, .. } = *call;
    let stored_rows = if repeats { call.rows } else { rows };
    let (mut a_rows, column_bytes) = ([a.values; MR], R::FORMAT.column_bytes());
    for i in 0..rows {
        a_rows[i] = a.row(first_row + i.min(stored_rows - 1));
    }
    if c.accumulate {
        (0..rows).for_each(|i| prefetch(c.values.wrapping_add((first_row + i) * c.pitch)));
    }
    for pass in 0..NR / (REGISTERS * R::COLUMNS) {
        let (col, mut sums) = (pass * REGISTERS * R::COLUMNS, [[R::zeros(); REGISTERS]; MR]);
        let b_row = |k: usize| call.panel.cast::<u8>().add((k * NR + col) * column_bytes);
        // The loop's own instructions compete with the arithmetic, so it is unrolled.
        for group in 0..a.words / PREFETCH_WORDS {
            prefetch(ahead);
            ahead = ahead.wrapping_add(prefetch_step_bytes);
            for i in 0..PREFETCH_WORDS {
                let k = group * PREFETCH_WORDS + i;
                add_outer_product(&mut sums, [rows, registers], &a_rows, offset(k), b_row(k));
            }
        }
        for k in a.words - a.words % PREFETCH_WORDS..a.words {
            add_outer_product(&mut sums, [rows, registers], &a_rows, offset(k), b_row(k));
        }
        let first = c.values.add(first_row * c.pitch + col);
        macro_rules! store {
            ($accumulate:literal) => {
                for i in 0..rows {
                    for j in 0..registers {
                        if i < stored_rows {
                            sums[i][j].store_sums(first.add(i * c.pitch + j * R::COLUMNS), $accumulate);
                        }
                    }
                }
            };
        }
        if c.accumulate { store!(true) } else { store!(false) }
    }
}

/// One step along K.
#[inline(always)]
unsafe fn add_outer_product<R: Register, const MR: usize, const REGISTERS: usize>(
    sums: &mut [[R; REGISTERS]; MR],
    [rows, registers]: [usize; 2],
    a_rows: &[*const u32; MR],
    offset: usize,
    b_row: *const u8,
) {
    let mut b = [R::zeros(); REGISTERS];
    for j in 0..registers {
        b[j] = R::columns(b_row.add(j * R::COLUMNS * R::FORMAT.column_bytes()));
    }
    for i in 0..rows {
        let a = R::broadcast(a_rows[i].add(offset));
        for j in 0..registers {
            sums[i][j] = sums[i][j].multiply_add(a, b[j]);
        }
    }
}
