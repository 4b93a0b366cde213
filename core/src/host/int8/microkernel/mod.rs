//! The inner loops, in a file for each instruction set. `build.rs` tells which one a target has.
//!
//! Each file has these, with the same results:
//!
//! | item | what it is |
//! |---|---|
//! | `Element`, `DEPTH` | a panel's type, and the most of K that is gathered at once |
//! | `DEPTH_STEP` | what a product's depth is a multiple of |
//! | `pack` | makes a panel of a row of input levels for each pixel |
//! | `multiply_four` | a [`Product`] of four pixels |
//! | `multiply_one`, `FILTERS` | one of a single pixel, and what its filters are a multiple of |
//! | `depthwise_lanes`, `LANES` | the first channels of a [`Window`], which lie side by side, in groups of so many. Only Helium's last may be short |
//! | `scale_down`, `scale_by_floats` | a [`Scaling`] to levels, by fractions or by f32 |
//! | `copy_run`, `fill` | move at least one byte. A fill starts at a whole step, and is whole steps long |
//!
//! A fraction has a multiplier from 2^30 up to 2^31. To round twice, that is stored doubled, modulo 2^32, with a
//! shift to the right that is one bit short. To round once, it is stored as it is, and the shift is two bits short.

#[cfg(has_helium)]
mod helium;
#[cfg_attr(has_dsp, allow(dead_code, reason = "another file has most of these"))]
pub(super) mod portable;
#[cfg(all(target_arch = "riscv32", target_feature = "m", not(target_abi = "ilp32e")))]
mod riscv;
#[cfg(all(has_dsp, not(has_helium)))]
mod smlad;

cfg_select! {
    has_helium => { use helium as native; }
    has_dsp => { use smlad as native; }
    all(target_arch = "riscv32", target_feature = "m", not(target_abi = "ilp32e")) => { use riscv as native; }
    _ => { use portable as native; }
}

use super::epilogue::Kind;
use super::layer::{Encoding, Layer, steps};
use super::{Rows, Scratch};
use crate::DType;
pub(super) use native::{
    DEPTH, DEPTH_STEP, Element, LANES, copy_run, fill, pack, scale_by_floats, scale_down,
};

/// `sums[pixel][filter] = starts[pixel][filter] + panel[pixel] · (weights[filter] - zero point)`. Nothing is empty.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub panel: Rows<Element>,
    /// Four or one.
    pub pixels: usize,
    pub depth: usize,
    /// Each filter is a run, at any alignment.
    pub weights: *const u8,
    pub filter_step: isize,
    pub filters: usize,
    pub encoding: Encoding,
    pub starts: Rows<i32>,
    /// In the scratch memory's tile.
    pub sums: *mut i32,
}

/// The offsets of a tap's first channel, in the input and in the widened weights.
#[repr(C, packed(4))]
pub(super) struct Tap {
    pub x: isize,
    pub weight_bytes: usize,
}

/// One pixel of a depthwise convolution: `sums[channel] = bias[channel] + (x[channel] - zero point) · weights[channel]`.
pub(super) struct Window {
    pub x: *const u8,
    pub channel_step: isize,
    pub encoding: Encoding,
    pub taps: *const Tap,
    pub tap_count: usize,
    pub weights: *const i16,
    pub channels: usize,
    pub bias: *const i32,
    pub sums: *mut i32,
}

/// Stores the results of the scratch memory's sums and factors. Nothing is empty.
pub(super) struct Scaling {
    pub scratch: *const Scratch,
    pub pixels: usize,
    pub channels: usize,
    /// The least and the greatest step from the zero point, at most 255 apart, and that.
    pub bounds: [i32; 3],
    pub kind: Kind,
    pub dtype: DType,
    /// The steps are in bytes.
    pub out: Rows<u8>,
    pub channel_step: isize,
}

/// The input's zero point in a panel of bytes, which have the weights' type.
#[inline(always)]
pub(super) fn panel_zero(layer: &Layer) -> i32 {
    let (x, weights) = (layer.x_encoding, layer.weight_encoding);
    x.zero + 128 * (i32::from(x.is_signed) - i32::from(weights.is_signed))
}

#[inline(always)]
pub(super) unsafe fn multiply(product: &Product) {
    if product.pixels > 1 {
        native::multiply_four(product);
    } else if product.filters.is_multiple_of(native::FILTERS) {
        native::multiply_one(product);
    } else {
        multiply_odd_filters(product);
    }
}

/// Each filter that is left over stands for a whole group.
#[inline(never)]
unsafe fn multiply_odd_filters(product: &Product) {
    let mut part = Product { filters: product.filters & !(native::FILTERS - 1), ..*product };
    if part.filters > 0 {
        native::multiply_one(&part);
    }
    for filter in part.filters..product.filters {
        let mut sums = [*product.starts.first.add(filter); native::FILTERS];
        part.weights = product.weights.offset(steps(filter, product.filter_step));
        (part.filters, part.filter_step, part.sums) = (native::FILTERS, 0, sums.as_mut_ptr());
        part.starts.first = part.sums;
        native::multiply_one(&part);
        *product.sums.add(filter) = sums[0];
    }
}

#[inline(always)]
pub(super) unsafe fn depthwise(window: &Window) {
    let mut done = 0;
    if window.channel_step == 1 && window.tap_count > 0 {
        done = if cfg!(has_helium) { window.channels } else { window.channels & !(LANES - 1) };
    }
    if done > 0 {
        native::depthwise_lanes(window, done);
    }
    if done < window.channels {
        portable::depthwise_from(window, done);
    }
}
