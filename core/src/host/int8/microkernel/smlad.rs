//! Microkernels for the DSP extension of the Cortex-M4, M7 and M33, whose SMLAD adds two products of i16.
//!
//! One instruction widens the even or the odd bytes of a word, and takes their zero point. So a panel is
//! `[K / 4][pixels][4]`, and each four are in the order 0, 2, 1, 3.
//!
//! The loops use all 14 registers. The compiler lends neither r6 nor r7, so they save those themselves.

pub use super::portable::{fill, scale_by_floats};
use super::{Product, Scaling, Window, portable};
use crate::host::int8::layer::{Encoding, Layer};
use crate::host::int8::{CHANNELS, Rows, Scratch};
use core::arch::asm;
use core::mem::offset_of;

pub type Element = i16;
pub const DEPTH: usize = 96;
pub const DEPTH_STEP: usize = 8;
pub const FILTERS: usize = 2;
pub const LANES: usize = 4;

/// Expands a loop with the instruction that widens an encoding's bytes.
macro_rules! with_widening {
    ($encoding:expr, $body:ident $(, $more:tt)*) => {
        if $encoding.is_signed { $body!("sxtab16" $(, $more)*) } else { $body!("uxtab16" $(, $more)*) }
    };
}

/// What that instruction adds to both halves.
#[inline(always)]
fn negated_zeros(encoding: Encoding) -> u32 {
    u32::from(-encoding.zero as u16) * 0x1_0001
}

#[inline(always)]
pub unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    if len < 4 {
        return portable::copy_run(from, to, len);
    }
    // From the end, by words. The first may overlap the second.
    asm!(
        "b 3f",
        "2: ldr {word}, [{from}, {at}]",
        "str {word}, [{to}, {at}]",
        "3: subs {at}, #4",
        "bhi 2b",
        "ldr {word}, [{from}]",
        "str {word}, [{to}]",
        from = in(reg) from, to = in(reg) to, at = inout(reg) len => _, word = out(reg) _,
        options(nostack),
    );
}

#[inline(never)]
pub unsafe fn pack(layer: &Layer, rows: Rows<u8>, pixels: usize, depth: usize, panel: *mut i16) -> Rows<i16> {
    macro_rules! widen_rows {
        ($widen:literal) => {
            asm!(
                "2: add r12, r0, r1",
                "mov lr, r2",
                "3:",
                ".rept 2",
                "ldr r4, [r0], #4",
                concat!($widen, " r5, r8, r4, ror #8"),
                concat!($widen, " r4, r8, r4"),
                "strd r4, r5, [lr]",
                "add lr, r9",
                ".endr",
                "cmp r0, r12",
                "bne 3b",
                "add r0, r10",
                "adds r2, #8",
                "subs r3, #1",
                "bne 2b",
                inout("r0") rows.first => _, in("r1") depth, inout("r2") panel => _, inout("r3") pixels => _,
                in("r8") negated_zeros(layer.x_encoding), in("r9") 8 * pixels,
                in("r10") rows.pitch.wrapping_sub(depth as isize),
                out("r4") _, out("r5") _, out("r12") _, out("lr") _,
                options(nostack),
            )
        };
    }
    with_widening!(layer.x_encoding, widen_rows);
    Rows { first: panel, pitch: 4 }
}

/// A filter at a time, so that four pixels share each word that is read from flash.
#[inline(never)]
pub unsafe fn multiply_four(product: &Product) {
    // r0-r3: sums; r4-r7: two pixels of the panel; r8, r9: weights; r10: zero points; r11: the filter;
    // r12, lr: the panel and its end. Between filters, r4-r9 hold what waits on the stack.
    macro_rules! filters {
        ($widen:literal) => {
            asm!(
                "push {{r6, r7}}",
                "mov r6, r0",
                "push {{r4, r5, r6, r8, r9, r12}}",
                "2: adds r7, r5, r6",
                "ldr r3, [r7, r6, lsl #1]",
                "ldr r2, [r5, r6, lsl #1]",
                "ldr r1, [r7]",
                "ldr r0, [r5], #4",
                "strd r4, r5, [sp]",
                "3:",
                ".rept 2",
                "ldr r8, [r11], #4",
                "ldm r12!, {{r4-r7}}",
                concat!($widen, " r9, r10, r8, ror #8"),
                concat!($widen, " r8, r10, r8"),
                "smlad r0, r5, r9, r0",
                "smlad r1, r7, r9, r1",
                "smlad r0, r4, r8, r0",
                "smlad r1, r6, r8, r1",
                "ldm r12!, {{r4-r7}}",
                "smlad r2, r4, r8, r2",
                "smlad r3, r6, r8, r3",
                "smlad r2, r5, r9, r2",
                "smlad r3, r7, r9, r3",
                ".endr",
                "cmp r12, lr",
                "bne 3b",
                "ldm sp, {{r4, r5, r6, r8, r9, r12}}",
                "str r3, [r4, #3 * {row}]",
                "str r2, [r4, #2 * {row}]",
                "str r1, [r4, #{row}]",
                "str r0, [r4], #4",
                "add r11, r8",
                "cmp r4, r9",
                "bne 2b",
                "add sp, #24",
                "pop {{r6, r7}}",
                row = const 4 * CHANNELS,
                inout("r0") 4 * product.starts.pitch => _,
                inout("r4") product.sums => _,
                inout("r5") product.starts.first => _,
                inout("r8") product.filter_step.wrapping_sub(product.depth as isize) => _,
                inout("r9") product.sums.add(product.filters) => _,
                in("r10") negated_zeros(product.encoding),
                inout("r11") product.weights => _,
                inout("r12") product.panel.first => _,
                in("lr") product.panel.first.add(4 * product.depth),
                out("r1") _, out("r2") _, out("r3") _,
            )
        };
    }
    with_widening!(product.encoding, filters);
}

/// Two filters at a time.
#[inline(never)]
pub unsafe fn multiply_one(product: &Product) {
    /// Adds to a sum the products of the eight weights in r8 and r9.
    #[rustfmt::skip]
    macro_rules! add_eight {
        ($widen:literal, $sum:literal) => {
            concat!(
                $widen, " r2, r10, r8\n",
                $widen, " r8, r10, r8, ror #8\n",
                "smlad ", $sum, ", r4, r2, ", $sum, "\n",
                $widen, " r2, r10, r9\n",
                "smlad ", $sum, ", r5, r8, ", $sum, "\n",
                $widen, " r9, r10, r9, ror #8\n",
                "smlad ", $sum, ", r6, r2, ", $sum, "\n",
                "smlad ", $sum, ", r7, r9, ", $sum,
            )
        };
    }
    // r0, r1: sums; r2, r8, r9: weights; r3, r11: the filters; r4-r7: the panel's values; r10: zero points;
    // r12, lr: the panel and its end. Between filters, r2-r9 hold what waits on the stack.
    macro_rules! filters {
        ($widen:literal, $steps:literal, $first_load:literal, $second_load:literal) => {
            asm!(
                "push {{r6, r7}}",
                "push {{r2, r4, r5, r8, r9, r12}}",
                "2: ldrd r0, r1, [r4], #8",
                "strd r2, r4, [sp]",
                "add r3, r11, r5",
                "3:",
                concat!(".rept ", $steps),
                "ldm r12!, {{r4-r7}}",
                $first_load,
                add_eight!($widen, "r0"),
                $second_load,
                add_eight!($widen, "r1"),
                ".endr",
                "cmp r12, lr",
                "bne 3b",
                "ldm sp, {{r2, r4, r5, r8, r9, r12}}",
                "strd r0, r1, [r2], #8",
                "add r11, r3, r8",
                "cmp r2, r9",
                "bne 2b",
                "add sp, #24",
                "pop {{r6, r7}}",
                inout("r2") product.sums => _,
                inout("r4") product.starts.first => _,
                inout("r5") product.filter_step => _,
                inout("r8") product.filter_step.wrapping_sub(product.depth as isize) => _,
                inout("r9") product.sums.add(product.filters) => _,
                in("r10") negated_zeros(product.encoding),
                inout("r11") product.weights => _,
                inout("r12") product.panel.first => _,
                in("lr") product.panel.first.add(product.depth),
                out("r0") _, out("r1") _, out("r3") _,
            )
        };
    }
    let is_aligned = (product.weights.addr() | product.filter_step as usize).is_multiple_of(4);
    if is_aligned && product.encoding.is_signed && product.depth.is_multiple_of(16) {
        return filters!("sxtab16", 2, "ldrd r8, r9, [r11], #8", "ldrd r8, r9, [r3], #8");
    }
    with_widening!(
        product.encoding,
        filters,
        1,
        "ldr r9, [r11, #4]; ldr r8, [r11], #8",
        "ldr r9, [r3, #4]; ldr r8, [r3], #8"
    );
}

#[inline(never)]
pub unsafe fn depthwise_lanes(window: &Window, channels: usize) {
    // r0-r3: sums; r4, r5: a tap, then its levels; r6, r7: its weights; r8: the input; r9: the weights;
    // r10: zero points; r11, r12: the table and its end; lr: where the sums go.
    macro_rules! lanes {
        ($widen:literal) => {
            asm!(
                "push {{r6, r7}}",
                "push {{r4, r5, r11}}",
                "2: ldm r4!, {{r0-r3}}",
                "str r4, [sp]",
                "3: ldrd r4, r5, [r11], #8",
                "ldr r4, [r8, r4]",
                "add r5, r9",
                "ldrd r6, r7, [r5]",
                concat!($widen, " r5, r10, r4, ror #8"),
                concat!($widen, " r4, r10, r4"),
                "smlabt r1, r5, r6, r1",
                "smlatt r3, r5, r7, r3",
                "smlabb r0, r4, r6, r0",
                "smlatb r2, r4, r7, r2",
                "cmp r11, r12",
                "bne 3b",
                "stm lr!, {{r0-r3}}",
                "add r8, #4",
                "add r9, #8",
                "ldm sp, {{r4, r5, r11}}",
                "cmp lr, r5",
                "bne 2b",
                "add sp, #12",
                "pop {{r6, r7}}",
                inout("r4") window.bias => _,
                inout("r5") window.sums.add(channels) => _,
                inout("r8") window.x => _,
                inout("r9") window.weights => _,
                in("r10") negated_zeros(window.encoding),
                inout("r11") window.taps => _,
                in("r12") window.taps.add(window.tap_count),
                inout("lr") window.sums => _,
                out("r0") _, out("r1") _, out("r2") _, out("r3") _,
            )
        };
    }
    with_widening!(window.encoding, lanes);
}

#[inline(never)]
pub unsafe fn scale_down<const ONCE: bool>(scaling: &Scaling) {
    let ([low, high, zero], scratch) = (scaling.bounds, scaling.scratch);
    // The steps make in r1 the high word of the product of the sum in r0 and the multiplier in r1. One saturation
    // clamps its steps above the least to a byte, and another adds what the clamp lacks of a byte's range.
    macro_rules! pixels {
        ($($steps:literal),*) => {
            asm!(
                "push {{r6, r7}}",
                "push {{r0, r1}}",
                "add r6, r5, #{shifts}",
                "2: ldr r3, [sp]",
                "mla r7, r3, r9, r8",
                "3: ldr r0, [r4, r3, lsl #2]",
                "ldr r1, [r5, r3, lsl #2]",
                $($steps,)*
                "ldrb r0, [r6, r3]",
                "asrs r1, r0",
                "qadd r1, r1, r10",
                "usat r1, #8, r1, asr #1",
                "uqadd8 r1, r1, r11",
                "add r1, r12",
                "strb r1, [r7]",
                "sub r7, r9",
                "subs r3, #1",
                "bpl 3b",
                "ldr r1, [sp, #4]",
                "add r8, r1",
                "adds r4, #{row}",
                "subs lr, #1",
                "bne 2b",
                "add sp, #8",
                "pop {{r6, r7}}",
                row = const 4 * CHANNELS,
                shifts = const offset_of!(Scratch, shifts) - offset_of!(Scratch, multipliers),
                inout("r0") scaling.channels - 1 => _,
                inout("r1") scaling.out.pitch => _,
                inout("r4") &raw const (*scratch).sums => _,
                in("r5") &raw const (*scratch).multipliers,
                inout("r8") scaling.out.first => _,
                in("r9") scaling.channel_step,
                in("r10") 1 - 2 * low,
                in("r11") 255 - (high - low),
                in("r12") high + zero - 255,
                inout("lr") scaling.pixels => _,
                out("r2") _, out("r3") _,
            )
        };
    }
    // Taking 1 from what is negative makes its halves round down, and so away from zero.
    if ONCE {
        pixels!("smull r2, r1, r0, r1", "adds r2, r2, r0, asr #31", "adc r1, r1, r0, asr #31");
    } else {
        pixels!("smmlar r1, r0, r1, r0", "add r1, r1, r0, asr #31");
    }
}
