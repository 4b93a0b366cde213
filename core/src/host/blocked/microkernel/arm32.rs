//! The microkernels of 32-bit Arm with NEON, for f32 and for bytes.
//!
//! Stable Rust has neither intrinsics nor operands for these registers, so each loop is one block of assembly, and its
//! sums leave through memory. This NEON takes subnormal floats as zero, so sums that meet one are made again without it.

use super::broadcast::pack_lanes;
use super::{Addressing, BlockA, Call, Format, Microkernel};
use crate::simd::Level;
use core::arch::asm;

const MR: usize = 4;
const NR: usize = 16;
/// The columns of one pass down a panel.
const COLUMNS: usize = 8;

type Sums = [[u32; COLUMNS]; MR];

pub(super) const FLOATS: Microkernel = entry(Format::Floats, kernel::<true>);
pub(super) const PAIRS: Microkernel = entry(Format::Pairs, kernel::<false>);

const fn entry(format: Format, kernel: unsafe fn(&Call)) -> Microkernel {
    Microkernel {
        format,
        level: Level::Neon32,
        mr: MR,
        nr: NR,
        narrow_nr: NR,
        pack_lanes: pack_lanes::<NR>,
        kernel,
    }
}

unsafe fn kernel<const IS_FLOAT: bool>(call: &Call) {
    let Call { a, c, first_row, rows, .. } = *call;
    let format = if IS_FLOAT { Format::Floats } else { Format::Pairs };
    // Spare rows repeat the last.
    let a_rows = core::array::from_fn(|row| a.row(first_row + row.min(rows - 1)));
    for col in (0..NR).step_by(COLUMNS) {
        let b = call.panel.cast::<u8>().wrapping_add(col * format.column_bytes());
        let with_neon = || match a.addressing {
            _ if a.words == 0 => [[0; COLUMNS]; MR],
            Addressing::Pitch(_) => multiply::<IS_FLOAT, false>(a_rows, core::ptr::null(), b, a.words),
            Addressing::Indirect { offsets, .. } => multiply::<IS_FLOAT, true>(a_rows, offsets, b, a.words),
        };
        let sums = match IS_FLOAT {
            true => unless_flushed(with_neon).unwrap_or_else(|| multiply_without_neon(&a, a_rows, b.cast())),
            false => with_neon(),
        };
        for row in 0..rows {
            let to = &mut *c.values.add((first_row + row) * c.pitch + col).cast::<[u32; COLUMNS]>();
            for (to, sum) in to.iter_mut().zip(sums[row]) {
                *to = match c.accumulate {
                    false => sum,
                    true if IS_FLOAT => (f32::from_bits(*to) + f32::from_bits(sum)).to_bits(),
                    true => to.wrapping_add(sum),
                };
            }
        }
    }
}

/// The sums, unless NEON took a subnormal factor or result as zero.
#[inline(always)]
unsafe fn unless_flushed(multiply: impl FnOnce() -> Sums) -> Option<Sums> {
    /// FPSCR's flags for a subnormal input and for underflow.
    const FLUSHED: u32 = 1 << 7 | 1 << 3;
    let (before, after): (u32, u32);
    asm!("vmrs {}, fpscr", out(reg) before, options(nostack, preserves_flags));
    asm!("vmsr fpscr, {}", in(reg) before & !FLUSHED, options(nostack));
    let sums = multiply();
    asm!("vmrs {}, fpscr", "vmsr fpscr, {}", out(reg) after, in(reg) before, options(nostack));
    (after & FLUSHED == 0).then_some(sums)
}

#[cold]
unsafe fn multiply_without_neon(a: &BlockA, rows: [*const u32; MR], b: *const f32) -> Sums {
    rows.map(|row| {
        let mut sums = [0.0; COLUMNS];
        for k in 0..a.words {
            let offset = match a.addressing {
                Addressing::Pitch(_) => k,
                Addressing::Indirect { offsets, .. } => *offsets.add(k) as usize,
            };
            for col in 0..COLUMNS {
                sums[col] += f32::from_bits(*row.add(offset)) * *b.add(k * NR + col);
            }
        }
        sums.map(f32::to_bits)
    })
}

/// The sums over one or more words. A word of each row is in d0 to d3, the columns in q2 and q3, and the sums in q8 to q15.
#[inline(always)]
unsafe fn multiply<const IS_FLOAT: bool, const IS_INDIRECT: bool>(
    rows: [*const u32; MR],
    offsets: *const u32,
    b: *const u8,
    words: usize,
) -> Sums {
    let mut sums = [[0; COLUMNS]; MR];
    asm!(
        ".fpu neon",
        "vldmia r12, {{d16-d31}}",
        "push {{r12}}",
        "2:",
        ".if {is_float}",
        "    vld1.32 {{d4-d7}}, [r4]",
        "    add r4, r4, #{nr} * 4",
        ".else",
        // The first element of each pair goes to q2, and the second to q3.
        "    vld2.8 {{d4, d6}}, [r4]",
        "    add r4, r4, #{nr} * 2",
        ".endif",
        ".if {is_indirect}",
        "    ldr lr, [r5], #4",
        "    .irp row, 0, 1, 2, 3",
        "        add r12, r\\row, lr, lsl #2",
        "        vld1.32 {{d\\row[]}}, [r12]",
        "    .endr",
        ".else",
        "    .irp row, 0, 1, 2, 3",
        "        vld1.32 {{d\\row[]}}, [r\\row]!",
        "    .endr",
        ".endif",
        "pld [r4, #{nr} * 32]",
        "subs r8, r8, #1",
        ".if {is_float}",
        "    vmla.f32 q8, q2, d0[0]; vmla.f32 q9, q3, d0[0]",
        "    vmla.f32 q10, q2, d1[0]; vmla.f32 q11, q3, d1[0]",
        "    vmla.f32 q12, q2, d2[0]; vmla.f32 q13, q3, d2[0]",
        "    vmla.f32 q14, q2, d3[0]; vmla.f32 q15, q3, d3[0]",
        ".else",
        "    vmovl.s8 q2, d4; vmovl.s8 q3, d6",
        "    vmlal.s16 q8, d4, d0[0]; vmlal.s16 q9, d5, d0[0]",
        "    vmlal.s16 q10, d4, d1[0]; vmlal.s16 q11, d5, d1[0]",
        "    vmlal.s16 q12, d4, d2[0]; vmlal.s16 q13, d5, d2[0]",
        "    vmlal.s16 q14, d4, d3[0]; vmlal.s16 q15, d5, d3[0]",
        "    vmlal.s16 q8, d6, d0[1]; vmlal.s16 q9, d7, d0[1]",
        "    vmlal.s16 q10, d6, d1[1]; vmlal.s16 q11, d7, d1[1]",
        "    vmlal.s16 q12, d6, d2[1]; vmlal.s16 q13, d7, d2[1]",
        "    vmlal.s16 q14, d6, d3[1]; vmlal.s16 q15, d7, d3[1]",
        ".endif",
        "bne 2b",
        "pop {{r12}}",
        "vstmia r12, {{d16-d31}}",
        is_float = const IS_FLOAT as u8,
        is_indirect = const IS_INDIRECT as u8,
        nr = const NR,
        inout("r0") rows[0] => _,
        inout("r1") rows[1] => _,
        inout("r2") rows[2] => _,
        inout("r3") rows[3] => _,
        inout("r4") b => _,
        inout("r5") offsets => _,
        inout("r8") words => _,
        inout("r12") &raw mut sums => _,
        out("lr") _,
        clobber_abi("C"),
    );
    sums
}
