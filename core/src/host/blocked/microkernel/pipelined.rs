//! The microkernel of AArch64, which loads each factor several instructions before its use.
//!
//! A small core, such as the Cortex-A55, runs instructions in order: it waits for a load that comes just before its use,
//! and pairs a load only with a multiply-add beside it. So the order of this loop is the order of the machine code.
//! Each multiply-add is an `asm!` with side effects, past which the compiler moves no load.

use super::broadcast::pack_lanes;
use super::{Addressing, Call, Format, Microkernel, PREFETCH_WORDS};
use crate::simd::{Level, prefetch};
use core::arch::aarch64::*;
use core::arch::asm;

/// Sums or factors, of any type.
pub(super) type Bits = uint32x4_t;

const NR: usize = 16;

/// A loop of up to 8 turns, written out. The compiler would not unroll one so long, and the sums would leave their registers.
macro_rules! unrolled {
    ($i:ident in $count:expr, $body:block) => {
        unrolled!($i in $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($i:ident in $count:expr, $body:block, $($number:literal)*) => {$(
        let $i: usize = $number;
        if $i < $count $body
    )*};
}

/// The instructions for one [`Format`]. A register of sums is 1 row by 4 columns, or 2 by 2.
pub(super) trait Instructions {
    const FORMAT: Format;
    /// The rows in a register of A, and in one of sums.
    const ROWS: usize = 1;
    /// The multiply-adds that a register of sums takes for each step along K: 1 or 2.
    const PARTS: usize = 1;

    /// A step of the first `ROWS` of these rows.
    unsafe fn load_a(rows: [*const u32; 2]) -> Bits;

    /// A step of a register's columns.
    #[inline(always)]
    unsafe fn load_b(from: *const u8) -> Bits {
        vld1q_u32(from.cast())
    }

    /// Turns what `load_b` gave into factors, with one instruction for each part.
    #[inline(always)]
    unsafe fn widen_b(b: Bits, _part: usize) -> Bits {
        b
    }

    unsafe fn multiply_add(sums: Bits, a: Bits, b: Bits, part: usize) -> Bits;
}

/// An entry with `A` registers of rows and `B` of columns. It needs `A * B + A + 3` registers.
pub(super) const fn entry<I: Instructions, const A: usize, const B: usize>(level: Level) -> Microkernel {
    assert!(matches!(A, 3..=5) && B * 4 == NR * I::ROWS && PREFETCH_WORDS <= 8);
    let (mr, kernel) = (A * I::ROWS, kernel::<I, A, B>);
    Microkernel { format: I::FORMAT, level, mr, nr: NR, narrow_nr: NR, pack_lanes: pack_lanes::<NR>, kernel }
}

unsafe fn kernel<I: Instructions, const A: usize, const B: usize>(call: &Call) {
    match call.rows.div_ceil(I::ROWS) {
        1 => with_addressing::<I, 1, B>(call),
        2 => with_addressing::<I, 2, B>(call),
        3 => with_addressing::<I, 3, B>(call),
        4 if const { A > 4 } => with_addressing::<I, 4, B>(call),
        _ => with_addressing::<I, A, B>(call),
    }
}

#[inline(always)]
unsafe fn with_addressing<I: Instructions, const A: usize, const B: usize>(call: &Call) {
    match call.a.addressing {
        Addressing::Pitch(_) => multiply::<I, A, B>(call, |k| opaque(k * I::FORMAT.step_words())),
        Addressing::Indirect { offsets, .. } => multiply::<I, A, B>(call, move |k| *offsets.add(k) as usize),
    }
}

/// Hides how an offset grows. All rows are then indexed by it, and none gets a pointer of its own to advance.
#[inline(always)]
unsafe fn opaque(mut offset: usize) -> usize {
    asm!("/* {} */", inout(reg) offset, options(pure, nomem, nostack, preserves_flags));
    offset
}

/// What stays in registers from one step to the next.
struct State<const A: usize, const B: usize> {
    sums: [[Bits; B]; A],
    rows: [[*const u32; 2]; A],
    /// The factors of the coming step: all of A's, and the first two of B's.
    a: [Bits; A],
    b: [Bits; B],
}

/// `offset` finds a step in a row of A.
#[inline(never)]
unsafe fn multiply<I: Instructions, const A: usize, const B: usize>(
    call: &Call,
    offset: impl Fn(usize) -> usize,
) {
    let Call { a, c, first_row, rows, prefetch: mut ahead, prefetch_step_bytes, .. } = *call;
    let zeros = vdupq_n_u32(0);
    let mut state = State { sums: [[zeros; B]; A], rows: [[a.values; 2]; A], a: [zeros; A], b: [zeros; B] };
    // A spare row repeats the last.
    for row in 0..A * I::ROWS {
        state.rows[row / I::ROWS][row % I::ROWS] = a.row(first_row + row.min(rows - 1));
        prefetch(c.values.wrapping_add((first_row + row) * c.pitch));
    }
    let step_words = I::FORMAT.step_words();
    if let Some(last) = (a.words / step_words).checked_sub(1) {
        let b_row = |k: usize| call.panel.cast::<u8>().add(k * B * register_bytes::<I>());
        state.start::<I>(offset(0), b_row(0));
        // Nothing follows the last step, so it names itself as the next.
        let (turn, mut k) = (PREFETCH_WORDS / step_words, 0);
        while k + turn <= last + 1 {
            prefetch(ahead);
            ahead = ahead.wrapping_add(prefetch_step_bytes);
            unrolled!(i in turn, {
                let next = if i + 1 < turn { k + i + 1 } else { last.min(k + turn) };
                state.step::<I>(b_row(k + i), offset(next), b_row(next));
            });
            k += turn;
        }
        for k in k..last + 1 {
            let next = last.min(k + 1);
            state.step::<I>(b_row(k), offset(next), b_row(next));
        }
    }
    for row in 0..A * I::ROWS {
        if row < rows {
            state.store::<I>(row, c.values.add((first_row + row) * c.pitch), c.accumulate);
        }
    }
}

/// The bytes of a panel that make one register.
#[inline(always)]
const fn register_bytes<I: Instructions>() -> usize {
    4 * I::FORMAT.column_bytes()
}

impl<const A: usize, const B: usize> State<A, B> {
    #[inline(always)]
    unsafe fn load_a<I: Instructions>(&mut self, i: usize, offset: usize) {
        self.a[i] = I::load_a([self.rows[i][0].add(offset), self.rows[i][1].add(offset)]);
    }

    /// Loads the factors of the first step.
    #[inline(always)]
    unsafe fn start<I: Instructions>(&mut self, offset: usize, b_row: *const u8) {
        for i in 0..A {
            self.load_a::<I>(i, offset);
        }
        (self.b[0], self.b[1]) = (I::load_b(b_row), I::load_b(b_row.add(register_bytes::<I>())));
        for part in 0..I::PARTS {
            self.b[0] = I::widen_b(self.b[0], part);
        }
    }

    /// One step along K, which also loads the first factors of the next.
    #[inline(always)]
    unsafe fn step<I: Instructions>(&mut self, b_row: *const u8, next_offset: usize, next_b_row: *const u8) {
        unrolled!(j in B, {
            let later = if j + 2 < B { b_row } else { next_b_row };
            self.multiply_by::<I>(j, 0, later, next_offset);
            if I::PARTS == 2 {
                self.multiply_by::<I>(j, 1, later, next_offset);
            }
        });
    }

    /// Multiplies by register `j` of B. Meanwhile the next one is widened, and the one after that is loaded from `b_row`.
    /// A register of A is loaded anew after its last use.
    #[inline(always)]
    unsafe fn multiply_by<I: Instructions>(
        &mut self,
        j: usize,
        part: usize,
        b_row: *const u8,
        next_offset: usize,
    ) {
        let (widened, loaded) = ((j + 1) % B, (j + 2) % B);
        if part == 0 {
            self.b[loaded] = I::load_b(b_row.add(loaded * register_bytes::<I>()));
        }
        for i in 0..A {
            self.sums[i][j] = I::multiply_add(self.sums[i][j], self.a[i], self.b[j], part);
            if i == 0 {
                self.b[widened] = I::widen_b(self.b[widened], part);
            }
            if j == B - 1 && part == I::PARTS - 1 {
                self.load_a::<I>(i, next_offset);
            }
        }
    }

    /// Stores a row of sums, or adds it to the one that is there.
    #[inline(always)]
    unsafe fn store<I: Instructions>(&self, row: usize, to: *mut u32, accumulate: bool) {
        let registers = &self.sums[row / I::ROWS];
        for j in 0..NR / 4 {
            let (mut sums, to) = (registers[j * I::ROWS], to.add(4 * j));
            if I::ROWS == 2 {
                let (left, right) =
                    (vreinterpretq_u64_u32(sums), vreinterpretq_u64_u32(registers[2 * j + 1]));
                let halves =
                    if row.is_multiple_of(2) { vzip1q_u64(left, right) } else { vzip2q_u64(left, right) };
                sums = vreinterpretq_u32_u64(halves);
            }
            if accumulate && I::FORMAT == Format::Floats {
                sums = vreinterpretq_u32_f32(vaddq_f32(vreinterpretq_f32_u32(sums), vld1q_f32(to.cast())));
            } else if accumulate {
                sums = vaddq_u32(sums, vld1q_u32(to));
            }
            vst1q_u32(to, sums);
        }
    }
}
