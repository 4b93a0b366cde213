//! The weighted sums of a resize, across a row of the input and down some lines.

use super::element::{BF16, Element, F16, Word};
use super::view::View2d;
use crate::simd::{MAX_LANES, Vector};
use crate::{BLOCK_LEN, DType};
use core::ops::Range;

/// The taps across of a line. An *entry* is a pixel whose channels are a run in the input, or else one element.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// For each tap, an offset in the row for each entry, and likewise a weight.
    pub offsets: *mut isize,
    pub weights: *mut f32,
    pub taps: usize,
    /// Whole vectors of them, if they are elements.
    pub entries: usize,
    /// The elements of an entry.
    pub run: usize,
    /// The offset after the row's last element in memory.
    pub end: isize,
}

impl Table {
    /// Resamples a row into a line, which a vector may overrun.
    #[inline(always)]
    pub unsafe fn across<V: Vector>(self, row: View2d, out: *mut f32) {
        match row.dtype {
            DType::U8 => self.of::<V, u8, SIGNED>(row, out),
            DType::I8 => self.of::<V, i8, SIGNED>(row, out),
            DType::U16 => self.of::<V, u16, SIGNED>(row, out),
            DType::I16 => self.of::<V, i16, SIGNED>(row, out),
            DType::I32 => self.of::<V, Word, SIGNED>(row, out),
            DType::U32 => self.of::<V, Word, UNSIGNED>(row, out),
            DType::F16 => self.of::<V, F16, FLOAT>(row, out),
            DType::BF16 => self.of::<V, BF16, FLOAT>(row, out),
            _ => self.of::<V, Word, FLOAT>(row, out),
        }
    }

    #[inline(always)]
    unsafe fn of<V: Vector, E: Element, const LANE: u8>(self, row: View2d, out: *mut f32) {
        // Constant counts of taps unroll.
        match (self.run, self.taps) {
            (1, _) => self.elements::<V, E, LANE>(row.address(), out),
            (_, 2) => Self { taps: 2, ..self }.pixels::<V, E, LANE>(row.address(), out),
            (_, 4) => Self { taps: 4, ..self }.pixels::<V, E, LANE>(row.address(), out),
            _ => self.pixels::<V, E, LANE>(row.address(), out),
        }
    }

    /// Vectors run across entries.
    #[inline(always)]
    unsafe fn elements<V: Vector, E: Element, const LANE: u8>(self, row: *const u8, out: *mut f32) {
        for entry in (0..self.entries / V::LANES).map(|vector| vector * V::LANES) {
            let mut sum = V::splat(-0.0);
            for at in (0..self.taps).map(|tap| tap * self.entries + entry) {
                let lanes = gather::<V, E>(row, self.offsets.add(at));
                sum = sum + to_floats::<V, LANE>(lanes) * V::load(self.weights.add(at));
            }
            sum.store(out.add(entry));
        }
    }

    /// Vectors run across an entry's channels, and on into its neighbours while the row lasts.
    #[inline(always)]
    unsafe fn pixels<V: Vector, E: Element, const LANE: u8>(self, row: *const u8, out: *mut f32) {
        let (mut tail, size) = ([0u32; MAX_LANES], E::BLOCK_BYTES / BLOCK_LEN);
        // The last vector of a pixel comes first, since it may overrun into the next one.
        for channel in (0..self.run.div_ceil(V::LANES)).rev().map(|vector| vector * V::LANES) {
            let (row, end) = (row.add(channel * size), self.end - channel as isize);
            for entry in 0..self.entries {
                let mut sum = V::splat(-0.0);
                for at in (0..self.taps).map(|tap| tap * self.entries + entry) {
                    let offset = *self.offsets.add(at);
                    let mut from = row.offset(offset * size as isize);
                    if offset > end - V::LANES as isize {
                        from = copy_tail(from, (end - offset) as usize * size, &mut tail);
                    }
                    sum = sum + to_floats::<V, LANE>(E::load(from, 0)) * V::splat(*self.weights.add(at));
                }
                sum.store(out.add(entry * self.run + channel));
            }
        }
    }
}

/// Moves the last bytes of a row to where a whole vector can be read.
#[cold]
#[inline(never)]
unsafe fn copy_tail(from: *const u8, size_bytes: usize, to: &mut [u32; MAX_LANES]) -> *const u8 {
    to.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from, size_bytes);
    to.as_ptr().cast()
}

/// What lanes hold. Narrow unsigned integers count as signed, which convert quicker.
const FLOAT: u8 = 0;
const SIGNED: u8 = 1;
const UNSIGNED: u8 = 2;

#[inline(always)]
fn to_floats<V: Vector, const LANE: u8>(lanes: V) -> V {
    match LANE {
        SIGNED => lanes.int_to_float(),
        UNSIGNED => lanes.each(|bits| bits.to_bits() as f32),
        _ => lanes,
    }
}

/// The lanes of the elements at an offset for each lane.
#[inline(always)]
unsafe fn gather<V: Vector, E: Element>(base: *const u8, offsets: *const isize) -> V {
    let (mut elements, size) = ([0u32; MAX_LANES], E::BLOCK_BYTES / BLOCK_LEN);
    let packed = elements.as_mut_ptr().cast::<u8>();
    for lane in 0..V::LANES {
        packed
            .add(lane * size)
            .copy_from_nonoverlapping(base.offset(*offsets.add(lane) * size as isize), size);
    }
    E::load(packed, 0)
}

/// Sums the lines that begin at `starts`, each times its weight.
#[inline(always)]
pub(super) unsafe fn down<V: Vector>(
    lines: *const f32,
    starts: &[usize],
    weights: &[f32],
    out: *mut f32,
    len: usize,
) {
    let done = down_from::<V, 4>(lines, starts, weights, out, 0..len);
    let done = down_from::<V, 1>(lines, starts, weights, out, done..len);
    down_from::<f32, 1>(lines, starts, weights, out, done..len);
}

/// Sums `N` vectors at a time, while they fit in the rest of a line. Returns where it stopped.
#[inline(always)]
unsafe fn down_from<V: Vector, const N: usize>(
    lines: *const f32,
    starts: &[usize],
    weights: &[f32],
    out: *mut f32,
    Range { start: mut at, end: len }: Range<usize>,
) -> usize {
    while at + N * V::LANES <= len {
        let mut sums = [V::splat(-0.0); N];
        for tap in 0..starts.len().min(weights.len()) {
            let (line, weight) = (lines.add(starts[tap] + at), V::splat(weights[tap]));
            for i in 0..N {
                sums[i] = sums[i] + V::load(line.add(i * V::LANES)) * weight;
            }
        }
        for i in 0..N {
            sums[i].store(out.add(at + i * V::LANES));
        }
        at += N * V::LANES;
    }
    at
}
