//! The instructions of AArch64 for each format.

use super::Format;
use super::pipelined::{Bits, Instructions};
use core::arch::aarch64::*;
use core::arch::asm;

/// Runs an instruction where it stands among the others and the loads. It changes `{0}`, and reads the rest.
macro_rules! in_order {
    ($text:literal, $changed:expr $(, $class:ident = $read:expr)*) => {{
        let mut changed = $changed;
        asm!($text, inout(vreg) changed, $(in($class) $read,)* options(nostack, preserves_flags));
        changed
    }};
}

/// A word in the first lane, which is a cheaper load than one to all lanes.
#[inline(always)]
unsafe fn first_lane(word: *const u32) -> Bits {
    vld1q_lane_u32::<0>(word, vdupq_n_u32(0))
}

pub(super) struct Floats;

impl Instructions for Floats {
    const FORMAT: Format = Format::Floats;

    #[inline(always)]
    unsafe fn load_a([row, _]: [*const u32; 2]) -> Bits {
        first_lane(row)
    }

    #[inline(always)]
    unsafe fn multiply_add(sums: Bits, a: Bits, b: Bits, _: usize) -> Bits {
        in_order!("fmla {0:v}.4s, {1:v}.4s, {2:v}.s[0]", sums, vreg = b, vreg = a)
    }
}

/// A panel's pairs are taken apart: the first element of four columns, and then their second.
pub(super) struct Pairs;

impl Instructions for Pairs {
    const FORMAT: Format = Format::Pairs;
    const PARTS: usize = 2;

    #[inline(always)]
    unsafe fn load_a([row, _]: [*const u32; 2]) -> Bits {
        first_lane(row)
    }

    #[inline(always)]
    unsafe fn load_b(from: *const u8) -> Bits {
        vcombine_u32(vld1_u32(from.cast()), vdup_n_u32(0))
    }

    #[inline(always)]
    unsafe fn widen_b(b: Bits, part: usize) -> Bits {
        match part {
            0 => in_order!(
                "tbl {0:v}.8b, {{{0:v}.16b}}, {1:v}.8b",
                b,
                vreg = vcreate_u8(0x0705_0301_0604_0200)
            ),
            _ => in_order!("sxtl {0:v}.8h, {0:v}.8b", b),
        }
    }

    #[inline(always)]
    unsafe fn multiply_add(sums: Bits, a: Bits, b: Bits, part: usize) -> Bits {
        match part {
            0 => in_order!("smlal {0:v}.4s, {1:v}.4h, {2:v}.h[0]", sums, vreg = b, vreg_low16 = a),
            _ => in_order!("smlal2 {0:v}.4s, {1:v}.8h, {2:v}.h[1]", sums, vreg = b, vreg_low16 = a),
        }
    }
}

pub(super) struct Quads;

impl Instructions for Quads {
    const FORMAT: Format = Format::SignedQuads;

    #[inline(always)]
    unsafe fn load_a([row, _]: [*const u32; 2]) -> Bits {
        first_lane(row)
    }

    #[inline(always)]
    unsafe fn multiply_add(sums: Bits, a: Bits, b: Bits, _: usize) -> Bits {
        in_order!(".arch_extension dotprod\nsdot {0:v}.4s, {1:v}.16b, {2:v}.4b[0]", sums, vreg = b, vreg = a)
    }
}

/// `smmla` multiplies eight bytes of each of two rows by eight of each of two columns.
pub(super) struct Octets;

impl Instructions for Octets {
    const FORMAT: Format = Format::SignedOctets;
    const ROWS: usize = 2;

    #[inline(always)]
    unsafe fn load_a([first, second]: [*const u32; 2]) -> Bits {
        vcombine_u32(vld1_u32(first), vld1_u32(second))
    }

    #[inline(always)]
    unsafe fn multiply_add(sums: Bits, a: Bits, b: Bits, _: usize) -> Bits {
        in_order!(".arch_extension i8mm\nsmmla {0:v}.4s, {1:v}.16b, {2:v}.16b", sums, vreg = a, vreg = b)
    }
}
