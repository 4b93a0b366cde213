//! The portable microkernels, but for the GEMM's on RISC-V with a multiplier. There the compiler spills the sums of
//! two filters, and moves parts of the loop into functions to save flash.

pub use super::portable::*;
use super::{Product, portable};
use crate::host::int8::layer::{Encoding, steps};
use crate::host::int8::{CHANNELS, PIXELS};
use core::arch::asm;

/// Two filters at a time.
#[inline(never)]
pub unsafe fn multiply_four(product: &Product) {
    // a0-a3 and a4-a7: the filters' sums; t0, t1: their weights; t2: a value of the panel; t3: a product.
    #[rustfmt::skip]
    macro_rules! pixel {
        ($pixel:literal, $first_sum:literal, $second_sum:literal) => {
            concat!(
                "lh t2, 8 * \\k + 2 * ", $pixel, "({x})\n",
                "mul t3, t2, t0\n",
                "mul t2, t2, t1\n",
                "add ", $first_sum, ", ", $first_sum, ", t3\n",
                "add ", $second_sum, ", ", $second_sum, ", t2",
            )
        };
    }
    let pairs = product.filters & !1;
    macro_rules! filters {
        ($load:literal, $centre:literal) => {
            asm!(
                "2: add t0, {starts}, {pitch}; add t1, t0, {pitch}; add t2, t1, {pitch}",
                "lw a0, 0({starts}); lw a1, 0(t0); lw a2, 0(t1); lw a3, 0(t2)",
                "lw a4, 4({starts}); lw a5, 4(t0); lw a6, 4(t1); lw a7, 4(t2)",
                "add {second}, {first}, {step}",
                "mv {x}, {panel}",
                "3:",
                ".irp k, 0, 1, 2, 3",
                concat!($load, " t0, \\k({first})"),
                concat!($load, " t1, \\k({second})"),
                concat!(".if ", $centre),
                "sub t0, t0, {zero}; sub t1, t1, {zero}",
                ".endif",
                pixel!(0, "a0", "a4"),
                pixel!(1, "a1", "a5"),
                pixel!(2, "a2", "a6"),
                pixel!(3, "a3", "a7"),
                ".endr",
                "addi {x}, {x}, 32; addi {first}, {first}, 4; addi {second}, {second}, 4",
                "bne {x}, {panel_end}, 3b",
                "sw a0, 0({sums}); sw a1, {row}({sums}); sw a2, 2 * {row}({sums}); sw a3, 3 * {row}({sums})",
                "addi {sums}, {sums}, 4",
                "sw a4, 0({sums}); sw a5, {row}({sums}); sw a6, 2 * {row}({sums}); sw a7, 3 * {row}({sums})",
                "addi {sums}, {sums}, 4; addi {starts}, {starts}, 8; add {first}, {second}, {skip}",
                "bne {sums}, {sums_end}, 2b",
                row = const 4 * CHANNELS,
                starts = inout(reg) product.starts.first => _,
                pitch = in(reg) 4 * product.starts.pitch,
                first = inout(reg) product.weights => _,
                second = out(reg) _,
                step = in(reg) product.filter_step,
                skip = in(reg) product.filter_step.wrapping_sub(product.depth as isize),
                zero = in(reg) product.encoding.zero,
                x = out(reg) _,
                panel = in(reg) product.panel.first,
                panel_end = in(reg) product.panel.first.add(PIXELS * product.depth),
                sums = inout(reg) product.sums => _,
                sums_end = in(reg) product.sums.add(pairs),
                out("a0") _, out("a1") _, out("a2") _, out("a3") _, out("a4") _, out("a5") _, out("a6") _, out("a7") _,
                out("t0") _, out("t1") _, out("t2") _, out("t3") _,
                options(nostack),
            )
        };
    }
    match product.encoding {
        _ if pairs == 0 => {}
        Encoding { is_signed: true, zero: 0 } => filters!("lb", 0),
        Encoding { is_signed: true, .. } => filters!("lb", 1),
        _ => filters!("lbu", 1),
    }
    if pairs < product.filters {
        let mut last = Product { filters: 1, sums: product.sums.add(pairs), ..*product };
        last.weights = product.weights.offset(steps(pairs, product.filter_step));
        last.starts.first = product.starts.first.add(pairs);
        portable::multiply_four(&last);
    }
}
