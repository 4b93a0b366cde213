//! Convolutions with one input channel in a group, a few filters for it, and up to 124 taps.
//!
//! A block's weights are widened once. The input is read where it lies, through a table of the taps that are not in the
//! padding. A depth multiplier takes a pass for each of a group's filters.
//!
//! Room: that table, and the weights of as many channels as fit.

use super::layer::{Layer, Taps, steps};
use super::microkernel::{self, LANES, Tap, Window};
use super::output::{Block, Driver, Line, Output};
use super::{CHANNELS, ROOM_BYTES, Scratch};
use crate::host::grid::div_rem;
use core::ptr::null;

/// With more filters in a group, the GEMM is quicker.
const MOST_FILTERS: usize = 8;

struct Depthwise<'a> {
    layer: &'a Layer,
    scratch: *mut Scratch,
    /// The channels of a full block, and so the pitch of the weights.
    pitch: usize,
    /// The taps of the line and of the pixel that the table is for.
    taps: [Taps; 2],
    window: Window,
}

/// The channels of a block.
fn capacity(layer: &Layer) -> usize {
    let fit = div_rem(ROOM_BYTES, layer.tap_count()).0.saturating_sub(size_of::<Tap>()) / size_of::<i16>();
    if fit < LANES { fit } else { CHANNELS.min(fit - fit % LANES) }
}

#[inline(never)]
pub(super) fn takes(layer: &Layer) -> bool {
    let has_few_filters = layer.filters <= MOST_FILTERS.min(layer.groups);
    layer.channels == 1 && layer.groups > 1 && (layer.filters == 1 || has_few_filters) && capacity(layer) > 0
}

#[inline(never)]
pub(super) unsafe fn run(layer: &Layer, output: &mut Output<'_>) {
    let (scratch, pitch) = (output.scratch, capacity(layer));
    let weights = scratch.cast::<Tap>().add(layer.tap_count()).cast::<i16>();
    let window = Window {
        x: layer.x,
        channel_step: layer.x_channel_step,
        encoding: layer.x_encoding,
        taps: scratch.cast(),
        tap_count: 0,
        weights,
        channels: 0,
        bias: null(),
        sums: (&raw mut (*scratch).sums).cast(),
    };
    let mut depthwise = Depthwise { layer, scratch, pitch, taps: [Taps { start: 0, end: 0 }; 2], window };
    for filter in 0..layer.filters {
        let mut group = 0;
        while group < layer.groups {
            let count = pitch.min(layer.groups - group);
            let block = Block { first: group * layer.filters + filter, count, step: layer.filters };
            widen(layer, &block, weights, pitch);
            depthwise.window.channels = count;
            output.begin(block);
            output.fill(layer, layer.x.wrapping_offset(steps(group, layer.x_channel_step)), &mut depthwise);
            group += count;
        }
    }
}

/// Writes a row of a block's weights for each tap, less their zero point.
#[inline(never)]
unsafe fn widen(layer: &Layer, block: &Block, mut to: *mut i16, pitch: usize) {
    let ([down, across], encoding) = (&layer.axes, layer.weight_encoding);
    let first = layer.weights.wrapping_offset(steps(block.first, layer.filter_step));
    let (step, count) = (steps(block.step, layer.filter_step), block.count);
    for row in 0..down.taps {
        for col in 0..across.taps {
            let mut from = first.offset(steps(row, down.weight_step) + steps(col, across.weight_step));
            for channel in 0..count {
                *to.add(channel) = encoding.centred(*from) as i16;
                from = from.wrapping_offset(step);
            }
            to = to.wrapping_add(pitch);
        }
    }
}

impl Driver for Depthwise<'_> {
    unsafe fn sum(&mut self, line: &Line<'_>, at: usize, most: usize) -> usize {
        (self.window.x, self.window.sums) = (line.window(at), (&raw mut (*self.scratch).sums).cast());
        self.window.bias = line.bias;
        let mut pixel = at;
        while pixel < at + most {
            let taps = line.axis.taps_inside(pixel);
            if line.taps != self.taps[0] || taps != self.taps[1] {
                self.taps = [line.taps, taps];
                self.list_taps();
            }
            microkernel::depthwise(&self.window);
            self.window.x = self.window.x.wrapping_offset(line.axis.window_step);
            (self.window.sums, pixel) = (self.window.sums.add(CHANNELS), pixel + 1);
        }
        most
    }
}

impl Depthwise<'_> {
    #[inline(never)]
    unsafe fn list_taps(&mut self) {
        let ([down, across], [rows, cols]) =
            (&self.layer.axes, self.layer.window(self.taps[0], self.taps[1]));
        let (mut entry, pitch_bytes) = (self.scratch.cast::<Tap>(), self.pitch * size_of::<i16>());
        let (mut row, width, step) = (rows.start, cols.end - cols.start, across.tap_step);
        self.window.tap_count = (rows.end - rows.start) * width;
        while row < rows.end {
            let mut x = steps(row, down.tap_step).wrapping_add(steps(cols.start, step));
            let (mut weight_bytes, end) = ((row * across.taps + cols.start) * pitch_bytes, entry.add(width));
            while entry != end {
                entry.write(Tap { x, weight_bytes });
                (entry, x, weight_bytes) = (entry.add(1), x.wrapping_add(step), weight_bytes + pitch_bytes);
            }
            row += 1;
        }
    }
}
