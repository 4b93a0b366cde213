//! Brings the samples of a row of bytes to where vectors can pick them, for `photo`.
//!
//! Samples are moved into *windows* of 16 bytes. One move serves four pixels of the result if their samples lie that
//! close, or else two, or else it is half a window for one. One *fetch* does that for all the planes that are
//! interleaved, and for both taps if they fit. A table then says which byte of its window each sample is. So one loop
//! serves every format, any strides and any scale.

use super::grid::{PerAxis, size};
use super::job::Job;
use crate::simd::integers::{Integers, byte_index};
use crate::simd::prefetch;
use crate::yuv::Yuv;
use core::ops::Range;

/// The most planes of an input.
pub(super) const PLANES: usize = 4;
/// The bytes of a window that belong to one pixel.
const HALF_BYTES: usize = 8;
const WINDOW_BYTES: usize = 2 * HALF_BYTES;

#[derive(Clone)]
struct Fetch {
    /// The first byte of the planes' pixel `[0, 0]`, and their strides.
    first: *const u8,
    strides: [isize; 2],
    /// How pixels share these planes' samples, if they are U and V.
    chroma: Option<Yuv>,
    planes: Range<usize>,
    taps: Range<usize>,
    /// The bytes that one pixel spans, and those that a row does, from its first pixel.
    extent: isize,
    span: Range<isize>,
}

impl Fetch {
    /// The offset of a row (axis 0) or a column (1) of the image.
    #[inline(always)]
    fn offset(&self, axis: usize, index: usize) -> isize {
        self.chroma.map_or(index, |yuv| yuv.chroma_index(axis, index)) as isize * self.strides[axis]
    }

    /// The bytes of a row that hold the samples of some pixels, which have these columns for taps.
    #[inline(always)]
    fn bytes_of(&self, columns: &[[u32; 2]]) -> Range<isize> {
        let first = self.offset(1, columns[0][self.taps.start % 2] as usize);
        let last = self.offset(1, columns[columns.len() - 1][(self.taps.end - 1) % 2] as usize);
        first.min(last)..first.max(last) + self.extent
    }

    /// Whether one window holds the samples of each `count` pixels.
    fn fits(&self, columns: &[[u32; 2]], count: usize) -> bool {
        columns.chunks_exact(count).all(|pixels| self.bytes_of(pixels).len() <= WINDOW_BYTES)
    }
}

/// How a command's input is read: Y, U and V for a frame, and else a plane for each channel.
pub(super) struct Fetches {
    all: heapless::Vec<Fetch, { 2 * PLANES }>,
    pub planes: usize,
    /// How far each plane lies from the first byte of its pixel.
    places: [isize; PLANES],
    /// The fetch for each tap of each plane.
    owners: [[usize; PLANES]; 2],
}

/// The tables and the windows of some pixels, whose count is whole vectors.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub pixels: usize,
    /// For each fetch, where each pixel's move starts in a row.
    pub offsets: *mut isize,
    /// For each tap of each plane, each pixel's byte in its window.
    pub indices: *mut u32,
    /// For each fetch, the windows.
    pub bytes: *mut u8,
    /// For each fetch, how many pixels a move serves. If it is 4 for one, it is for all.
    pub served: [u8; 2 * PLANES],
}

impl Fetches {
    /// The channels lie along `channel_axis`, and each result has this many `taps` across: 1 or 2.
    pub fn new(job: &Job<'_>, channel_axis: usize, taps: usize) -> Self {
        let yuv = job.command.kind.yuv();
        let planes = if yuv.is_some() { 3 } else { size(job.layout(1).shape(), channel_axis) };
        let view_of = |plane: usize| {
            let (operand, mut index) = (if yuv.is_some() { 1 + plane } else { 1 }, PerAxis::default());
            index[channel_axis] = if yuv.is_some() { 0 } else { plane };
            let rank = job.layout(operand).rank();
            (operand, job.view_at(operand, &index, [rank - 2, rank - 1]))
        };
        let mut fetches = Self { all: heapless::Vec::new(), planes, places: [0; _], owners: [[0; _]; _] };
        let mut plane = 0;
        while plane < planes {
            let ((operand, view), start) = (view_of(plane), plane);
            let (mut first, mut last) = (view.address(), view.address());
            plane += 1;
            while plane < planes {
                let (other, next) = view_of(plane);
                let (low, high) = (first.min(next.address()), last.max(next.address()));
                let is_alike = next.strides == view.strides
                    && (operand > 1) == (other > 1)
                    && job.bindings.operands.get(operand) == job.bindings.operands.get(other);
                if !is_alike || high.addr() - low.addr() >= HALF_BYTES / 2 {
                    break;
                }
                (first, last, plane) = (low, high, plane + 1);
            }
            let (extent, layout) = ((last.addr() - first.addr()) as isize + 1, job.layout(operand));
            let reach = (size(layout.shape(), layout.rank() - 1) as isize - 1).wrapping_mul(view.strides[1]);
            let holds_both = view.strides[1].unsigned_abs() <= HALF_BYTES - extent as usize;
            let count = if holds_both { taps } else { 1 };
            for taps in (0..taps).step_by(count).map(|tap| tap..tap + count) {
                for member in start..plane {
                    fetches.places[member] = (view_of(member).1.address().addr() - first.addr()) as isize;
                    taps.clone().for_each(|tap| fetches.owners[tap][member] = fetches.all.len());
                }
                let (chroma, span) = (yuv.filter(|_| operand > 1), reach.min(0)..reach.max(0) + extent);
                let fetch =
                    Fetch { first, strides: view.strides, chroma, planes: start..plane, taps, extent, span };
                let _ = fetches.all.push(fetch);
            }
        }
        fetches
    }

    /// What a pixel takes in the `offsets`, the `indices` and the `bytes` of [`Windows`].
    pub fn pixel_bytes(&self) -> [usize; 3] {
        [self.all.len() * size_of::<isize>(), 2 * self.planes * size_of::<u32>(), self.all.len() * HALF_BYTES]
    }

    /// Fills the tables, for pixels whose taps are these columns.
    pub unsafe fn aim(&self, windows: &mut Windows, columns: &[[u32; 2]]) {
        let Windows { pixels, offsets, indices, .. } = *windows;
        let fit_fours = self.all.iter().all(|fetch| fetch.fits(columns, 4));
        for (number, fetch) in self.all.iter().enumerate() {
            let count = if fit_fours { 4 } else { 1 + usize::from(fetch.fits(columns, 2)) };
            windows.served[number] = count as u8;
            for (first, moved) in (0..).step_by(count).zip(columns.chunks_exact(count)) {
                // A move stays within its row, if that is long enough.
                let latest = fetch.span.end - (count * HALF_BYTES).min(WINDOW_BYTES) as isize;
                let offset = fetch.bytes_of(moved).start.min(latest).max(fetch.span.start);
                *offsets.add(number * pixels + first) = offset;
                let window = offset - (first % 2 * HALF_BYTES) as isize;
                for (pixel, columns) in (first..).zip(moved) {
                    for tap in fetch.taps.clone() {
                        let index = fetch.offset(1, columns[tap] as usize) - window;
                        for plane in fetch.planes.clone() {
                            *indices.add((tap * self.planes + plane) * pixels + pixel) =
                                byte_index((index + self.places[plane]) as u8);
                        }
                    }
                }
            }
        }
    }

    /// Fills the windows from a row of the image that starts at this offset, and asks for the row `ahead`.
    #[inline(never)]
    pub unsafe fn run(&self, windows: &Windows, image: isize, row: usize, ahead: usize) {
        for (number, fetch) in self.all.iter().enumerate() {
            let address = |row| fetch.first.wrapping_offset(image + fetch.offset(0, row));
            let (mut row, mut short_row, span) = (address(row), [0u8; WINDOW_BYTES], &fetch.span);
            if span.len() < WINDOW_BYTES {
                short_row.as_mut_ptr().copy_from_nonoverlapping(row.offset(span.start), span.len());
                row = short_row.as_ptr().wrapping_offset(-span.start);
            }
            let (offsets, runs) = (windows.offsets.add(number * windows.pixels), windows.runs(number));
            let rows = [row, address(ahead)];
            match windows.served[number] {
                4 => fill::<4, WINDOW_BYTES>(rows, offsets, runs, windows.pixels),
                2 => fill::<2, WINDOW_BYTES>(rows, offsets, runs, windows.pixels),
                _ => fill::<1, HALF_BYTES>(rows, offsets, runs, windows.pixels),
            }
        }
    }

    /// One tap of one plane.
    #[inline(always)]
    pub unsafe fn samples(&self, windows: &Windows, tap: usize, plane: usize) -> Samples {
        let [even, odd] = windows.runs(self.owners[tap][plane]);
        Samples {
            runs: [even, odd],
            indices: windows.indices.add((tap * self.planes + plane) * windows.pixels),
        }
    }
}

impl Windows {
    /// Whether each four pixels have one window, so that only the first run is filled.
    #[inline(always)]
    pub fn are_single(&self) -> bool {
        self.served[0] == 4
    }

    /// Where a fetch has the windows for the first two pixels of each four, and for the other two.
    #[inline(always)]
    unsafe fn runs(&self, fetch: usize) -> [*mut u8; 2] {
        let even = self.bytes.add(fetch * self.pixels * HALF_BYTES);
        [even, even.add(self.pixels * HALF_BYTES / 2)]
    }
}

/// Fills windows in moves of `N` bytes, each of which serves some pixels.
#[inline(always)]
unsafe fn fill<const SERVED: usize, const N: usize>(
    [row, ahead]: [*const u8; 2],
    offsets: *const isize,
    runs: [*mut u8; 2],
    pixels: usize,
) {
    for four in 0..pixels / 4 {
        let offsets = offsets.add(4 * four);
        prefetch(ahead.wrapping_offset(*offsets));
        for pixel in (0..4).step_by(SERVED) {
            let to = runs[pixel / 2].add(four * WINDOW_BYTES + pixel % 2 * HALF_BYTES);
            *to.cast::<[u8; N]>() = *row.wrapping_offset(*offsets.add(pixel)).cast::<[u8; N]>();
        }
    }
}

/// A byte for each pixel.
#[derive(Clone, Copy)]
pub(super) struct Samples {
    runs: [*const u8; 2],
    indices: *const u32,
}

impl Samples {
    /// In i32 lanes, from a pixel that starts a vector. `RUNS` is 1 if the windows are single, and else 2.
    #[inline(always)]
    pub unsafe fn load<V: Integers, const RUNS: usize>(self, pixel: usize) -> V {
        V::pick_bytes(&self.runs[..RUNS], self.indices, pixel)
    }
}
