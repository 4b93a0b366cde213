//! Microkernels in plain Rust, for the Cortex-M0 and RISC-V, and for what the other instruction sets leave over.
//!
//! A panel is `[K][pixels]`. Firmware is optimised for size, so loops are unrolled here, and test at their ends.

use super::{Product, Scaling, Window};
use crate::elementwise::functions::{requantize, requantize_once};
use crate::host::element;
use crate::host::int8::epilogue::Kind;
use crate::host::int8::layer::{Layer, steps};
use crate::host::int8::{CHANNELS, PIXELS, Rows};

pub type Element = i16;
pub const DEPTH: usize = 96;
pub const DEPTH_STEP: usize = 4;
pub const FILTERS: usize = 1;
pub const LANES: usize = 4;

/// An array of four values, without a loop.
#[rustfmt::skip]
macro_rules! four {
    (|$i:ident| $value:expr) => {
        [{ let $i = 0; $value }, { let $i = 1; $value }, { let $i = 2; $value }, { let $i = 3; $value }]
    };
}

#[inline(always)]
unsafe fn level<const SIGNED: bool>(at: *const u8) -> i32 {
    if SIGNED { (*at as i8).into() } else { (*at).into() }
}

#[inline(always)]
pub unsafe fn copy_strided(mut from: *const u8, step: isize, mut to: *mut u8, len: usize) {
    let end = to.add(len);
    loop {
        // Volatile, or the compiler would call its own copy, which is slow to start.
        to.write_volatile(*from);
        (from, to) = (from.wrapping_offset(step), to.add(1));
        if to == end {
            return;
        }
    }
}

#[inline(always)]
pub unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    copy_strided(from, 1, to, len);
}

#[inline(always)]
pub unsafe fn fill(to: *mut u8, byte: u8, len: usize) {
    let (mut to, end) = (to.cast::<u32>(), to.add(len).cast());
    loop {
        to.write_volatile(u32::from(byte) * 0x0101_0101);
        to = to.add(1);
        if to == end {
            return;
        }
    }
}

#[inline(never)]
pub unsafe fn pack(layer: &Layer, rows: Rows<u8>, pixels: usize, depth: usize, panel: *mut i16) -> Rows<i16> {
    let encoding = layer.x_encoding;
    for pixel in 0..pixels {
        let (mut from, mut to) = (rows.row(pixel), panel.add(pixel));
        let end = from.add(depth);
        loop {
            four!(|k| {
                *to = encoding.centred(*from.add(k)) as i16;
                to = to.wrapping_add(pixels);
            });
            from = from.add(4);
            if from == end {
                break;
            }
        }
    }
    Rows { first: panel, pitch: 1 }
}

#[inline(always)]
pub unsafe fn multiply_four(product: &Product) {
    if product.encoding.is_signed { four_pixels::<true>(product) } else { four_pixels::<false>(product) }
}

#[inline(never)]
unsafe fn four_pixels<const SIGNED: bool>(product: &Product) {
    let (zero, end) = (product.encoding.zero, product.panel.first.add(PIXELS * product.depth));
    for filter in 0..product.filters {
        let (mut x, mut weights) =
            (product.panel.first, product.weights.offset(steps(filter, product.filter_step)));
        let mut sums = four!(|pixel| *product.starts.row(pixel).add(filter));
        loop {
            four!(|k| {
                let weight = level::<SIGNED>(weights.add(k)) - zero;
                sums =
                    four!(|pixel| sums[pixel].wrapping_add(weight * i32::from(*x.add(PIXELS * k + pixel))));
            });
            (x, weights) = (x.add(4 * PIXELS), weights.add(4));
            if x == end {
                break;
            }
        }
        four!(|pixel| *product.sums.add(pixel * CHANNELS + filter) = sums[pixel]);
    }
}

#[inline(always)]
pub unsafe fn multiply_one(product: &Product) {
    if product.encoding.is_signed { one_pixel::<true>(product) } else { one_pixel::<false>(product) }
}

#[inline(never)]
unsafe fn one_pixel<const SIGNED: bool>(product: &Product) {
    let (zero, end) = (product.encoding.zero, product.panel.first.add(product.depth));
    for filter in 0..product.filters {
        let (mut x, mut weights) =
            (product.panel.first, product.weights.offset(steps(filter, product.filter_step)));
        let mut sum = *product.starts.first.add(filter);
        loop {
            four!(|k| sum = sum.wrapping_add((level::<SIGNED>(weights.add(k)) - zero) * i32::from(*x.add(k))));
            (x, weights) = (x.add(4), weights.add(4));
            if x == end {
                break;
            }
        }
        *product.sums.add(filter) = sum;
    }
}

#[inline(always)]
pub unsafe fn depthwise_lanes(window: &Window, channels: usize) {
    if window.encoding.is_signed { lanes::<true>(window, channels) } else { lanes::<false>(window, channels) }
}

#[inline(never)]
unsafe fn lanes<const SIGNED: bool>(window: &Window, channels: usize) {
    let (zero, end, mut channel) = (window.encoding.zero, window.taps.add(window.tap_count), 0);
    while channel < channels {
        let (x, weights) = (window.x.wrapping_add(channel), window.weights.add(channel));
        let (mut sums, mut tap) = (four!(|lane| *window.bias.add(channel + lane)), window.taps);
        loop {
            let (x, weights) = (x.wrapping_offset((*tap).x), weights.byte_add((*tap).weight_bytes));
            sums = four!(|lane| {
                sums[lane].wrapping_add((level::<SIGNED>(x.add(lane)) - zero) * i32::from(*weights.add(lane)))
            });
            tap = tap.add(1);
            if tap == end {
                break;
            }
        }
        four!(|lane| *window.sums.add(channel + lane) = sums[lane]);
        channel += LANES;
    }
}

/// The channels of any window, from `first` on.
#[inline(never)]
pub unsafe fn depthwise_from(window: &Window, first: usize) {
    let (encoding, end) = (window.encoding, window.taps.add(window.tap_count));
    for channel in first..window.channels {
        let (x, weights) =
            (window.x.wrapping_offset(steps(channel, window.channel_step)), window.weights.add(channel));
        let (mut sum, mut tap) = (*window.bias.add(channel), window.taps);
        while tap != end {
            let weight = i32::from(*weights.byte_add((*tap).weight_bytes));
            sum = sum.wrapping_add(encoding.centred(*x.wrapping_offset((*tap).x)) * weight);
            tap = tap.add(1);
        }
        *window.sums.add(channel) = sum;
    }
}

/// Stores the levels that lie `scaled(sum, multiplier, shift)` steps from the zero point.
#[inline(always)]
unsafe fn store(scaling: &Scaling, scaled: impl Fn(i32, i32, u8) -> i32) {
    let ([low, high, zero], scratch, step) = (scaling.bounds, scaling.scratch, scaling.channel_step);
    let (range, least) = (high - low, low + zero);
    let (mut row, mut pixels) = (scaling.out.first.cast_mut(), scaling.pixels);
    let mut tile = (&raw const (*scratch).sums).cast::<i32>();
    loop {
        let (mut sums, mut out, end) = (tile, row, tile.add(scaling.channels));
        let mut multipliers = (&raw const (*scratch).multipliers).cast::<i32>();
        let mut shifts = (&raw const (*scratch).shifts).cast::<u8>();
        loop {
            let steps = scaled(*sums, *multipliers, *shifts);
            let mut above = steps.wrapping_sub(low);
            if above as u32 > range as u32 {
                above = range & !(above >> 31);
            }
            *out = (above + least) as u8;
            (sums, multipliers, shifts) = (sums.add(1), multipliers.add(1), shifts.add(1));
            out = out.wrapping_offset(step);
            if sums == end {
                break;
            }
        }
        (tile, row, pixels) = (tile.add(CHANNELS), row.wrapping_offset(scaling.out.pitch), pixels - 1);
        if pixels == 0 {
            return;
        }
    }
}

#[inline(never)]
pub unsafe fn scale_down<const ONCE: bool>(scaling: &Scaling) {
    store(scaling, |sum, multiplier, bits| {
        // Taking 1 from what is negative makes its halves round down, and so away from zero.
        let (product, sign) = (i64::from(sum) * i64::from(multiplier), sum >> 31);
        let high = match ONCE {
            true => ((product + i64::from(sign)) >> 32) as i32,
            false => (((product + (1 << 31)) >> 32) as i32).wrapping_add(sum).wrapping_add(sign),
        };
        let halves = high.unchecked_shr(bits.into());
        halves - (halves >> 1)
    });
}

#[inline(never)]
pub unsafe fn scale_by_floats(scaling: &Scaling) {
    store(scaling, |sum, scale, _| {
        let has_fpu = cfg!(target_abi = "eabihf");
        let quick = if has_fpu { None } else { rounded_in_fixed_point(sum, scale as u32) };
        if let Some(steps) = quick { steps } else { rounded_in_floats(sum, f32::from_bits(scale as u32)) }
    });
}

/// Steps that are beyond any clamp, and that a bound can still be taken from.
const FAR: i32 = 512;

#[inline(always)]
fn rounded_in_floats(sum: i32, scale: f32) -> i32 {
    /// Floats this large are integers, so adding it rounds to even. What it spoils is clamped anyway.
    const ROUNDER: f32 = (3 << 22) as f32;
    ((sum as f32 * scale + ROUNDER - ROUNDER) as i32).clamp(-FAR, FAR - 1)
}

/// The same within any clamp, unless the scale is unusual, or the product so near a half that the floats' errors matter.
#[inline(always)]
fn rounded_in_fixed_point(sum: i32, scale_bits: u32) -> Option<i32> {
    /// The product has 16 bits after the point. Up to [`FAR`], floats stray from it by 5 of the last bit at most.
    const MARGIN: i32 = 8;
    let (significand, left) = ((scale_bits << 8 | 1 << 31) >> 1, (scale_bits >> 23) as i32 - 109);
    let times_scale = |x: i32| ((i64::from(x) * i64::from(significand as i32)) >> 32) as i32;
    let product = match left {
        0..=31 if sum << left >> left != sum => return Some(FAR ^ sum >> 31),
        0..=31 => times_scale(sum << left),
        -31..0 => times_scale(sum) >> -left,
        _ => return None,
    };
    let raised = product + (1 << 15) + MARGIN;
    (raised & 0xffff >= 2 * MARGIN).then_some(raised >> 16)
}

/// Stores i32 sums, floats, and levels by any factors in fixed point.
#[inline(never)]
pub unsafe fn store_any(scaling: &Scaling) {
    let (scratch, [low, high, zero]) = (scaling.scratch, scaling.bounds);
    for pixel in 0..scaling.pixels {
        let sums = (&raw const (*scratch).sums).cast::<i32>().add(pixel * CHANNELS);
        let mut out = scaling.out.row(pixel).cast_mut();
        for channel in 0..scaling.channels {
            let multiplier = *(&raw const (*scratch).multipliers).cast::<i32>().add(channel);
            let (sum, shift) =
                (*sums.add(channel), *(&raw const (*scratch).shifts).cast::<i8>().add(channel));
            let bits = match scaling.kind {
                Kind::Sum => sum as u32,
                Kind::Float => (sum as f32 * f32::from_bits(multiplier as u32)).to_bits(),
                kind => {
                    let op = if kind == Kind::RoundOnce { requantize_once } else { requantize };
                    (op(sum, multiplier, shift.into()).max(low).min(high) + zero) as u32
                }
            };
            element::write(scaling.dtype, out, 0, bits);
            out = out.wrapping_offset(scaling.channel_step);
        }
    }
}

#[cfg(test)]
#[test]
fn products_near_a_half_round_as_floats_do() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..200_000 {
        let sum = random.i32(..) >> random.u32(..31);
        let half = random.i32(-300..300) as f32 + 0.5;
        let near =
            (half / sum as f32).abs().to_bits().wrapping_add_signed(random.i32(..) >> random.u32(4..32));
        let scale = f32::from_bits(near);
        let wanted = ((sum as f32 * scale).round_ties_even() as i32).clamp(-255, 255);
        let found = rounded_in_fixed_point(sum, near).unwrap_or(rounded_in_floats(sum, scale));
        assert_eq!(found.clamp(-255, 255), wanted, "{sum} times {scale:e}");
    }
}
