//! Microkernels for Helium (MVE), on the Cortex-M55 and M85. Only f32 scales use its floats, if it has them.
//!
//! VMLAVA adds 16 products of bytes of one type. So a panel is a row of bytes of the weights' type for each pixel,
//! and is the input itself if that has the type. Loops predicate their tails, so any depth is a whole step.
//!
//! The compiler lends neither r6 nor r7, nor q4 to q7 by name, so loops that need those save them.

use super::{Product, Scaling, Window, portable};
use crate::host::int8::layer::Layer;
use crate::host::int8::{CHANNELS, Rows, Scratch};
use core::arch::asm;
use core::mem::offset_of;

pub type Element = u8;
pub const DEPTH: usize = 240;
pub const DEPTH_STEP: usize = 1;
pub const FILTERS: usize = 4;
pub const LANES: usize = 8;

/// `asm!` that may change q0 to q3, and the loop counter.
macro_rules! vector_asm {
    ($($arguments:tt)*) => {
        asm!(
            $($arguments)*
            out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _, out("d6") _, out("d7") _,
            out("lr") _,
        )
    };
}

/// Expands a loop with the letter of an encoding's type.
macro_rules! with_sign {
    ($encoding:expr, $body:ident) => {
        if $encoding.is_signed { $body!("s") } else { $body!("u") }
    };
}

#[inline(always)]
pub unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    vector_asm!(
        "dlstp.8 lr, {len}",
        "2: vldrb.u8 q0, [{from}], #16",
        "vstrb.8 q0, [{to}], #16",
        "letp lr, 2b",
        from = inout(reg) from => _, to = inout(reg) to => _, len = in(reg) len,
    );
}

#[inline(always)]
pub unsafe fn fill(to: *mut u8, byte: u8, len: usize) {
    vector_asm!(
        "vdup.8 q0, {byte}",
        "dlstp.8 lr, {len}",
        "2: vstrb.8 q0, [{to}], #16",
        "letp lr, 2b",
        byte = in(reg) u32::from(byte), to = inout(reg) to => _, len = in(reg) len,
    );
}

#[inline(always)]
pub unsafe fn pack(layer: &Layer, rows: Rows<u8>, pixels: usize, depth: usize, panel: *mut u8) -> Rows<u8> {
    if layer.x_encoding.is_signed == layer.weight_encoding.is_signed {
        return rows;
    }
    let pitch = depth.max(DEPTH);
    for pixel in 0..pixels {
        vector_asm!(
            "vmov.i8 q1, #128",
            "dlstp.8 lr, {depth}",
            "2: vldrb.u8 q0, [{from}], #16",
            "veor q0, q0, q1",
            "vstrb.8 q0, [{to}], #16",
            "letp lr, 2b",
            from = inout(reg) rows.row(pixel) => _, to = inout(reg) panel.add(pixel * pitch) => _,
            depth = in(reg) depth,
        );
    }
    Rows { first: panel, pitch: pitch as isize }
}

/// Adds to r0, r2, r4 and r8 the products of the run at r7 with those at r1, r3, r5 and r6, which are r12 long.
#[rustfmt::skip]
macro_rules! four_dot_products {
    ($sign:literal) => {
        concat!(
            "dlstp.8 lr, r12\n",
            "3: vldrb.u8 q0, [r7], #16\n",
            "vldrb.u8 q1, [r1], #16\n",
            "vmlava.", $sign, "8 r0, q0, q1\n",
            "vldrb.u8 q2, [r3], #16\n",
            "vmlava.", $sign, "8 r2, q0, q2\n",
            "vldrb.u8 q1, [r5], #16\n",
            "vmlava.", $sign, "8 r4, q0, q1\n",
            "vldrb.u8 q2, [r6], #16\n",
            "vmlava.", $sign, "8 r8, q0, q2\n",
            "letp lr, 3b",
        )
    };
}

/// A filter at a time, so that four pixels share each vector that is read from flash.
#[inline(never)]
pub unsafe fn multiply_four(product: &Product) {
    // r9: where the sums go; r10: their starts; r11: the filter. The stack has the panel's rows and the depth, and
    // above them the filters' step, the end of the sums and the pitch of the starts.
    macro_rules! filters {
        ($sign:literal) => {
            vector_asm!(
                "push {{r6, r7}}",
                "push {{r0, r2, r5}}",
                "add r3, r1, r4",
                "add r6, r3, r4",
                "add r7, r6, r4",
                "push {{r1, r3, r6, r7, r12}}",
                "2: add r7, r10, r5",
                "ldr r8, [r7, r5, lsl #1]",
                "ldr r4, [r10, r5, lsl #1]",
                "ldr r2, [r7]",
                "ldr r0, [r10], #4",
                "ldm sp, {{r1, r3, r5, r6, r12}}",
                "mov r7, r11",
                four_dot_products!($sign),
                "ldrd r1, r3, [sp, #20]",
                "ldr r5, [sp, #28]",
                "str r8, [r9, #3 * {row}]",
                "str r4, [r9, #2 * {row}]",
                "str r2, [r9, #{row}]",
                "str r0, [r9], #4",
                "add r11, r1",
                "cmp r9, r3",
                "bne 2b",
                "add sp, #32",
                "pop {{r6, r7}}",
                row = const 4 * CHANNELS,
                inout("r0") product.filter_step => _,
                inout("r1") product.panel.first => _,
                inout("r2") product.sums.add(product.filters) => _,
                inout("r4") product.panel.pitch => _,
                inout("r5") 4 * product.starts.pitch => _,
                inout("r9") product.sums => _,
                inout("r10") product.starts.first => _,
                inout("r11") product.weights => _,
                inout("r12") product.depth => _,
                out("r3") _, out("r8") _,
            )
        };
    }
    with_sign!(product.encoding, filters);
    if product.encoding.zero != 0 {
        subtract_zero_point(product);
    }
}

/// Four filters at a time.
#[inline(never)]
pub unsafe fn multiply_one(product: &Product) {
    // r9 to r11 are as above. The stack has the filters' step, the panel, the depth and the end of the sums.
    macro_rules! filters {
        ($sign:literal) => {
            vector_asm!(
                "push {{r6, r7}}",
                "push {{r0, r1, r2, r3}}",
                "2: ldm sp, {{r0, r7, r12}}",
                "mov r1, r11",
                "adds r3, r1, r0",
                "adds r5, r3, r0",
                "adds r6, r5, r0",
                "add r11, r6, r0",
                "ldm r10!, {{r0, r2, r4, r8}}",
                four_dot_products!($sign),
                "ldr r3, [sp, #12]",
                "stm r9!, {{r0, r2, r4, r8}}",
                "cmp r9, r3",
                "bne 2b",
                "add sp, #16",
                "pop {{r6, r7}}",
                inout("r0") product.filter_step => _,
                inout("r1") product.panel.first => _,
                inout("r2") product.depth => _,
                inout("r3") product.sums.add(product.filters) => _,
                inout("r9") product.sums => _,
                inout("r10") product.starts.first => _,
                inout("r11") product.weights => _,
                out("r4") _, out("r5") _, out("r8") _, out("r12") _,
            )
        };
    }
    with_sign!(product.encoding, filters);
    if product.encoding.zero != 0 {
        subtract_zero_point(product);
    }
}

/// Takes from each sum the weights' zero point times the total of its row of the panel.
#[inline(never)]
unsafe fn subtract_zero_point(product: &Product) {
    for pixel in 0..product.pixels {
        macro_rules! row {
            ($sign:literal) => {
                vector_asm!(
                    "dlstp.8 lr, {depth}",
                    "2: vldrb.u8 q0, [{row}], #16",
                    concat!("vaddva.", $sign, "8 r0, q0"),
                    "letp lr, 2b",
                    "mul r0, r0, {zero}",
                    "dlstp.32 lr, {filters}",
                    "3: vldrw.u32 q0, [{sums}]",
                    "vsub.i32 q0, q0, r0",
                    "vstrw.32 q0, [{sums}], #16",
                    "letp lr, 3b",
                    row = inout(reg) product.panel.row(pixel) => _,
                    sums = inout(reg) product.sums.add(pixel * CHANNELS) => _,
                    depth = in(reg) product.depth, filters = in(reg) product.filters,
                    zero = in(reg) product.encoding.zero, inout("r0") 0 => _,
                )
            };
        }
        with_sign!(product.encoding, row);
    }
}

#[inline(never)]
pub unsafe fn depthwise_lanes(window: &Window, channels: usize) {
    // q0, q1: the sums of the even and the odd channels; r0, r1: a tap; r2: the next one. Only the input is predicated,
    // since the rest lies in the scratch memory.
    macro_rules! lanes {
        ($sign:literal) => {
            vector_asm!(
                "vpush {{d8, d9}}",
                "2: vld20.32 {{q0, q1}}, [r3]",
                "vld21.32 {{q0, q1}}, [r3]!",
                "mov r2, r10",
                "vctp.16 r12",
                "dls lr, r11",
                "3: ldrd r0, r1, [r2], #8",
                "add r0, r4",
                "vpst",
                concat!("vldrbt.", $sign, "16 q2, [r0]"),
                "vsub.i16 q2, q2, r9",
                "add r1, r5",
                "vldrh.u16 q3, [r1]",
                "vmullb.s16 q4, q2, q3",
                "vadd.i32 q0, q0, q4",
                "vmullt.s16 q4, q2, q3",
                "vadd.i32 q1, q1, q4",
                "le lr, 3b",
                "vst20.32 {{q0, q1}}, [r8]",
                "vst21.32 {{q0, q1}}, [r8]!",
                "adds r4, #8",
                "adds r5, #16",
                "subs r12, #8",
                "bhi 2b",
                "vpop {{d8, d9}}",
                inout("r3") window.bias => _,
                inout("r4") window.x => _,
                inout("r5") window.weights => _,
                inout("r8") window.sums => _,
                in("r9") window.encoding.zero,
                in("r10") window.taps,
                in("r11") window.tap_count,
                inout("r12") channels => _,
                out("r0") _, out("r1") _, out("r2") _,
            )
        };
    }
    with_sign!(window.encoding, lanes);
}

/// Stores levels that lie side by side. The steps make q0 of the sums in q0, the multipliers in q1 and the shifts at r2.
macro_rules! store_levels {
    ($scaling:expr, $($steps:literal),*) => {
        vector_asm!(
            "vpush {{d8-d11}}",
            "vdup.32 q4, r0",
            "vdup.32 q5, r1",
            "2: mov r0, r4",
            "mov r1, r5",
            "add r2, r5, #{shifts}",
            "mov r3, r8",
            "dlstp.32 lr, r9",
            "3: vldrw.u32 q0, [r0], #16",
            "vldrw.u32 q1, [r1], #16",
            $($steps,)*
            "vmax.s32 q0, q0, q4",
            "vmin.s32 q0, q0, q5",
            "vadd.i32 q0, q0, r10",
            "vstrb.32 q0, [r3], #4",
            "letp lr, 3b",
            "add r4, #{row}",
            "add r8, r11",
            "subs r12, #1",
            "bne 2b",
            "vpop {{d8-d11}}",
            row = const 4 * CHANNELS,
            shifts = const offset_of!(Scratch, shifts) - offset_of!(Scratch, multipliers),
            inout("r0") $scaling.bounds[0] => _,
            inout("r1") $scaling.bounds[1] => _,
            inout("r4") &raw const (*$scaling.scratch).sums => _,
            in("r5") &raw const (*$scaling.scratch).multipliers,
            inout("r8") $scaling.out.first => _,
            in("r9") $scaling.channels,
            in("r10") $scaling.bounds[2],
            in("r11") $scaling.out.pitch,
            inout("r12") $scaling.pixels => _,
            out("r2") _, out("r3") _,
        )
    };
}

/// The complement of a shift is one bit longer and to the right, which leaves that bit for VRSHL to round with.
#[inline(never)]
pub unsafe fn scale_down<const ONCE: bool>(scaling: &Scaling) {
    if scaling.channel_step != 1 {
        portable::scale_down::<ONCE>(scaling);
    } else if ONCE {
        // Sizes are scaled, and then get their signs back.
        store_levels!(
            scaling,
            "vabs.s32 q3, q0",
            "vmulh.u32 q3, q3, q1",
            "vldrb.u32 q2, [r2], #4",
            "vmvn q2, q2",
            "vshr.s32 q1, q0, #31",
            "vrshl.u32 q3, q3, q2",
            "veor q3, q3, q1",
            "vsub.i32 q0, q3, q1"
        );
    } else {
        store_levels!(
            scaling,
            "vshr.s32 q3, q0, #31",
            "vrmulh.s32 q1, q0, q1",
            "vadd.i32 q0, q0, q1",
            "vldrb.u32 q2, [r2], #4",
            "vadd.i32 q0, q0, q3",
            "vmvn q2, q2",
            "vrshl.s32 q0, q0, q2"
        );
    }
}

/// Helium takes subnormal scales as zero, and their products round to that anyway.
#[inline(never)]
pub unsafe fn scale_by_floats(scaling: &Scaling) {
    #[cfg(has_helium_floats)]
    if scaling.channel_step == 1 {
        return store_levels!(scaling, "vcvt.f32.s32 q0, q0", "vmul.f32 q0, q0, q1", "vcvtn.s32.f32 q0, q0");
    }
    portable::scale_by_floats(scaling);
}
