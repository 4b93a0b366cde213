//! Any layer as a GEMM, whose K runs over the taps and the channels of a window.
//!
//! For each block of K, the windows of four pixels (or of one) become a panel, and each filter passes over it.
//! Filters are read where they lie if each is a run, as in OHWI and OIHW, and else are gathered one by one.
//!
//! Room: a panel, the gathered windows, and a block of one filter. With nothing to gather, the panel has it all.

use super::gather::Source;
use super::layer::{Layer, Taps, steps};
use super::microkernel::{self, DEPTH, DEPTH_STEP, Element, Product};
use super::output::{Block, Driver, Line, Output};
use super::{CHANNELS, PIXELS, ROOM_BYTES, Rows, Scratch};
use crate::host::grid::div_up;
use core::ptr::null;

/// A panel of bytes holds levels as they are; a wider one holds them less their zero point.
const PANEL_IS_CENTRED: bool = size_of::<Element>() > 1;

/// Where the gathered windows and the gathered filter lie in the room. Windows become a panel of bytes in place.
const WINDOWS_AT: usize = if PANEL_IS_CENTRED { PIXELS * DEPTH * size_of::<Element>() } else { 0 };
const FILTER_AT: usize = WINDOWS_AT + PIXELS * DEPTH;
const _: () = assert!(FILTER_AT + DEPTH <= ROOM_BYTES);

/// The most of K in a panel that has all the room.
const fn longest_block(pixels: usize) -> usize {
    ROOM_BYTES / size_of::<Element>() / pixels / DEPTH_STEP * DEPTH_STEP
}

struct Gemm<'a> {
    layer: &'a Layer,
    scratch: *mut Scratch,
    windows: &'a Source,
    filters: &'a Source,
    /// K.
    depth: usize,
    /// The block's first filter, and how many it has.
    weights: *const u8,
    count: usize,
    /// How many of those may be read on to a whole step of K, since other filters follow.
    followed: usize,
    /// The filter, and the block of K, that the room holds.
    gathered: (*const u8, usize),
    /// What the panel was widened from, and its length, if that is one pixel of the input itself.
    widened: (*const u8, usize),
}

#[inline(never)]
pub(super) unsafe fn run(layer: &Layer, [windows, filters]: &[Source; 2], output: &mut Output<'_>) {
    let depth = layer.channels * layer.tap_count();
    let mut gemm = Gemm {
        layer,
        scratch: output.scratch,
        windows,
        filters,
        depth,
        weights: null(),
        count: 0,
        followed: 0,
        gathered: (null(), 0),
        widened: (null(), 0),
    };
    let mut followed = 0;
    if layer.filter_step == depth as isize {
        let excess = depth.wrapping_neg() & (DEPTH_STEP - 1);
        followed = (layer.groups * layer.filters).saturating_sub(div_up(excess, depth));
    }
    for group in 0..layer.groups {
        let x = layer.x.wrapping_offset(steps(group * layer.channels, layer.x_channel_step));
        let (mut first, end) = (group * layer.filters, (group + 1) * layer.filters);
        while first < end {
            gemm.weights = layer.weights.wrapping_offset(steps(first, layer.filter_step));
            gemm.count = CHANNELS.min(end - first);
            gemm.followed = followed.saturating_sub(first).min(gemm.count);
            output.begin(Block { first, count: gemm.count, step: 1 });
            if !PANEL_IS_CENTRED && microkernel::panel_zero(layer) != 0 {
                gemm.subtract_zero_point();
            }
            output.fill(layer, x, &mut gemm);
            first += gemm.count;
        }
    }
}

impl Driver for Gemm<'_> {
    #[inline(never)]
    unsafe fn sum(&mut self, line: &Line<'_>, at: usize, most: usize) -> usize {
        let (layer, scratch) = (self.layer, self.scratch);
        let (panel, gathered) = (scratch.cast::<Element>(), scratch.cast::<u8>().add(WINDOWS_AT));
        let pixels = if most == PIXELS { PIXELS } else { 1 };
        let windows = Rows { first: line.window(at), pitch: line.axis.window_step };
        let is_inner = line.is_inner && line.axis.is_inner(at) && line.axis.is_inner(at + pixels - 1);
        let mut starts = Rows { first: line.bias, pitch: 0 };
        let (mut start, mut block) = (0, DEPTH);
        if is_inner && self.windows.is_run && self.filters.is_run && self.depth.is_multiple_of(DEPTH_STEP) {
            block = if pixels > 1 { const { longest_block(PIXELS) } } else { const { longest_block(1) } };
        }
        if self.depth == 0 {
            (&raw mut (*scratch).sums).cast::<i32>().copy_from_nonoverlapping(starts.first, self.count);
            return 1;
        }
        while start < self.depth {
            let len = block.min(self.depth - start);
            let mut rows = Rows { first: windows.first.wrapping_add(start), ..windows };
            let is_gathered = !(is_inner && self.windows.is_run && len.is_multiple_of(DEPTH_STEP));
            if is_gathered {
                rows = Rows { first: gathered, pitch: DEPTH as isize };
                self.gather(line, at, pixels, [start, start + len], gathered);
            }
            let depth = (len + DEPTH_STEP - 1) & !(DEPTH_STEP - 1);
            // A vector's panel serves each block of filters.
            let mut packed = Rows { first: panel.cast_const(), pitch: 0 };
            if !PANEL_IS_CENTRED || pixels > 1 || self.widened != (rows.first, depth) {
                packed = microkernel::pack(layer, rows, pixels, depth, panel);
                self.widened = (rows.first, if pixels > 1 || is_gathered { 0 } else { depth });
            }
            let mut product = Product {
                panel: packed,
                pixels,
                depth,
                weights: self.weights.wrapping_add(start),
                filter_step: layer.filter_step,
                filters: if depth == len { self.count } else { self.followed },
                encoding: layer.weight_encoding,
                starts,
                sums: (&raw mut (*scratch).sums).cast(),
            };
            starts = Rows { first: product.sums, pitch: CHANNELS as isize };
            if !self.filters.is_run {
                product.filters = 0;
            }
            if product.filters > 0 {
                microkernel::multiply(&product);
            }
            if product.filters < self.count {
                self.multiply_gathered(&mut product, [start, start + len]);
            }
            start += len;
        }
        pixels
    }
}

impl Gemm<'_> {
    /// Writes a block of K of some pixels' windows, with the zero point for the padding and up to a whole step.
    #[inline(never)]
    unsafe fn gather(&self, line: &Line<'_>, at: usize, pixels: usize, block: [usize; 2], to: *mut u8) {
        let (axis, len, zero) = (line.axis, block[1] - block[0], self.layer.x_encoding.zero as u8);
        let depth = (len + DEPTH_STEP - 1) & !(DEPTH_STEP - 1);
        let mut pixel = 0;
        while pixel < pixels {
            // Windows that are whole along the line go together.
            let mut end = pixel + 1;
            let is_inner = axis.is_inner(at + pixel);
            while is_inner && end < pixels && axis.is_inner(at + end) {
                end += 1;
            }
            let filled = if is_inner && line.is_inner { len & !(DEPTH_STEP - 1) } else { 0 };
            if filled < depth {
                for row in pixel..end {
                    microkernel::fill(to.add(row * DEPTH + filled), zero, depth - filled);
                }
            }
            let windows = Rows { first: line.window(at + pixel), pitch: axis.window_step };
            let taps = self.layer.window(line.taps, axis.taps_inside(at + pixel));
            self.windows.gather(windows, end - pixel, &taps, block, to.add(pixel * DEPTH));
            pixel = end;
        }
    }

    /// Goes on from a product with the filters that it left out.
    #[inline(never)]
    unsafe fn multiply_gathered(&mut self, product: &mut Product, block: [usize; 2]) {
        let (layer, room) = (self.layer, self.scratch.cast::<u8>().add(FILTER_AT));
        let taps = [Taps { start: 0, end: layer.axes[0].taps }, Taps { start: 0, end: layer.axes[1].taps }];
        let (first, starts, sums) = (product.filters, product.starts.first, product.sums);
        (product.weights, product.filters) = (room, 1);
        for filter in first..self.count {
            let weights = self.weights.wrapping_offset(steps(filter, layer.filter_step));
            if self.gathered != (weights, block[0]) {
                self.gathered = (weights, block[0]);
                microkernel::fill(room.add(product.depth - DEPTH_STEP), 0, DEPTH_STEP);
                self.filters.gather(Rows { first: weights, pitch: 0 }, 1, &taps, block, room);
            }
            (product.starts.first, product.sums) = (starts.add(filter), sums.add(filter));
            microkernel::multiply(product);
        }
    }

    /// Takes from the bias what a window of zero points adds to each sum.
    unsafe fn subtract_zero_point(&mut self) {
        let (bias, sums) = ((&raw mut (*self.scratch).bias).cast::<i32>(), &raw const (*self.scratch).sums);
        let taps = Taps { start: 0, end: 0 };
        self.sum(&Line { axis: &self.layer.axes[0], x: null(), taps, is_inner: false, bias }, 0, 1);
        for filter in 0..self.count {
            let added = (*sums.cast::<i32>().add(filter)).wrapping_sub(*bias.add(filter));
            *bias.add(filter) = (*bias.add(filter)).wrapping_sub(added);
        }
    }
}
