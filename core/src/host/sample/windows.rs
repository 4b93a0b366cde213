//! Fetching taps in *windows* of eight bytes, one for each lane.
//!
//! A window holds both taps of a row if they lie at most a word apart, and else as many of one tap's channels as fit. So
//! two loads fetch a pixel's square of RGB or RGBA bytes, or of a plane of floats.

use super::Lanes;
use super::blend::{Fold, Image, Results, Square, offset, steps, unless_weightless, vectors};
use crate::simd::integers::Integers;
use crate::simd::{Level, MAX_LANES, Vector, unrolled, with_widest_vector};
use crate::{DType, Layout};
use core::mem::MaybeUninit;
use core::ptr::NonNull;

pub(super) const WORD_BYTES: isize = 4;
pub(super) const WINDOW_BYTES: isize = 2 * WORD_BYTES;

/// The last two axes of a layout, with the channels that are fetched together. All distances are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    /// The lowest address of pixel `[0, 0]`.
    pub first: *const u8,
    /// Down and across.
    pub steps: [isize; 2],
    pixel_bytes: isize,
    /// Where all the pixels start and end, from `first`.
    span: [isize; 2],
}

/// Which windows a row of a square takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetch {
    /// One for the left tap, which is all that a pick needs.
    Left,
    /// One for both taps.
    Shared,
    /// One for each.
    Separate,
}

impl Plane {
    /// A plane of one channel.
    pub fn new(layout: &Layout, first: *const u8) -> Self {
        let pixel_bytes = layout.dtype.size_bytes() as isize;
        let mut span = [0, pixel_bytes];
        for (size, stride) in layout.axes().rev().take(2) {
            let reach = ((size as isize - 1) * stride).saturating_mul(pixel_bytes);
            span = [span[0].saturating_add(reach.min(0)), span[1].saturating_add(reach.max(0))];
        }
        let [down, across] = steps(layout);
        Self {
            first,
            steps: [down.wrapping_mul(pixel_bytes), across.wrapping_mul(pixel_bytes)],
            pixel_bytes,
            span,
        }
    }

    /// The plane with further channels, of which the last lies at a `distance`.
    #[inline(always)]
    pub fn reaching(self, distance: isize) -> Self {
        let (first, more) = (self.first.wrapping_offset(distance.min(0)), distance.abs());
        Self {
            first,
            pixel_bytes: self.pixel_bytes + more,
            span: [self.span[0], self.span[1] + more],
            ..self
        }
    }

    #[inline(always)]
    pub fn fetch(&self, fold: Fold) -> Fetch {
        match (fold, self.steps[1], self.pixel_bytes) {
            (Fold::Pick, ..) => Fetch::Left,
            (_, 1..=WORD_BYTES, ..=WORD_BYTES) => Fetch::Shared,
            _ => Fetch::Separate,
        }
    }

    /// Fetches a row of some pixels' squares, which starts a `distance` past their offsets. It gives the first word of the
    /// left and the right tap, and then their second words unless the window is shared.
    #[inline(always)]
    pub unsafe fn row<V: Integers>(
        &self,
        fetch: Fetch,
        offsets: *const f32,
        distance: isize,
        clips: bool,
    ) -> [[V; 2]; 2] {
        let ([low, high], step) = (self.windows::<V>(offsets, distance, clips), self.steps[1]);
        match fetch {
            Fetch::Left => [[low; 2], [high; 2]],
            Fetch::Shared if step == WORD_BYTES => [[low, high]; 2],
            Fetch::Shared => {
                let step = step as u32 % 4;
                let mut right = low.field(V::field_at(step, 4 - step));
                if step as isize + self.pixel_bytes > WORD_BYTES {
                    right = right.xor(high.shift_left(V::splat_bits(8 * (4 - step) % 32)));
                }
                [[low, right]; 2]
            }
            Fetch::Separate => {
                let right = self.windows::<V>(offsets, distance + step, clips);
                [[low, right[0]], [high, right[1]]]
            }
        }
    }

    /// The two words of the windows that start a `distance` past some offsets. If it `clips`, no byte outside the
    /// span is read.
    #[inline(always)]
    unsafe fn windows<V: Integers>(&self, offsets: *const f32, distance: isize, clips: bool) -> [V; 2] {
        let (first, start, end) =
            (self.first.wrapping_offset(distance), self.span[0] - distance, self.span[1] - distance);
        let (before, after) =
            (V::splat_i32((start - 1) as i32), V::splat_i32((end - WINDOW_BYTES + 1) as i32));
        let starts = V::load(offsets);
        if !clips || before.sub_i32(starts).and(starts.sub_i32(after)).are_negative(V::LANES) {
            return V::gather_pairs(first, offsets.cast());
        }
        let words = clipped_windows(first, start, end, core::slice::from_raw_parts(offsets, V::LANES));
        [V::load(words[0].as_ptr().cast()), V::load(words[1].as_ptr().cast())]
    }
}

/// The windows at some offsets from `first`, with zeros for the bytes that are not from `start` up to `end`.
#[cold]
#[inline(never)]
unsafe fn clipped_windows(
    first: *const u8,
    start: isize,
    end: isize,
    offsets: &[f32],
) -> [[u32; MAX_LANES]; 2] {
    let mut words = [[0; MAX_LANES]; 2];
    for lane in 0..offsets.len().min(MAX_LANES) {
        let (at, mut window) = (offset(offsets[lane]), 0);
        for byte in at.max(start)..end.min(at + WINDOW_BYTES) {
            window |= u64::from(*first.wrapping_offset(byte)) << (8 * (byte - at));
        }
        (words[0][lane], words[1][lane]) = (window as u32, (window >> 32) as u32);
    }
    words
}

/// How an element's bits become a float. An integer has its count of bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Float,
    Unsigned(u32),
    Signed(u32),
}

impl Encoding {
    /// The value of a tap that starts at a `byte` of its word.
    #[inline(always)]
    fn decode<V: Integers>(self, word: V, byte: u32, weight: V) -> V {
        match self {
            Self::Float => unless_weightless(word, weight),
            Self::Unsigned(bytes) => word.field(V::field_at(byte, bytes)).int_to_float(),
            Self::Signed(bytes) => {
                let sign = V::splat_bits(1 << (8 * bytes - 1));
                word.field(V::field_at(byte, bytes)).xor(sign).sub_i32(sign).int_to_float()
            }
        }
    }
}

/// How the channels of an image are fetched in windows.
pub(super) struct Windows {
    /// That of the first channel.
    plane: Plane,
    encoding: Encoding,
    /// The bytes from one channel to the next, and how many of them are fetched together.
    apart: isize,
    together: usize,
}

impl Windows {
    /// `None` if they cannot fetch an image that is read as this type.
    pub fn new(layout: &Layout, image: &Image, dtype: DType) -> Option<Self> {
        let encoding = match dtype {
            DType::F32 => Encoding::Float,
            DType::U8 => Encoding::Unsigned(1),
            DType::U16 => Encoding::Unsigned(2),
            DType::I8 => Encoding::Signed(1),
            DType::I16 => Encoding::Signed(2),
            _ => return None,
        };
        let plane = Plane::new(layout, image.first);
        let apart = image.channel_stride.wrapping_mul(plane.pixel_bytes);
        let room = (WINDOW_BYTES - plane.pixel_bytes).unsigned_abs();
        let together = 1 + room.checked_div(apart.unsigned_abs()).unwrap_or(0);
        // An offset is an i32, and here it counts bytes.
        let is_in_reach =
            plane.span[1].abs_diff(plane.span[0]) < (i32::MAX as isize - 2 * WINDOW_BYTES) as usize;
        is_in_reach.then_some(Self { plane, encoding, apart, together })
    }

    /// Folds a square's taps of every channel into the results.
    #[inline(always)]
    pub unsafe fn blend(&self, level: Level, square: &Square<'_>, out: &Results) {
        with_widest_vector!(level, {
            let mut room = MaybeUninit::<Lanes>::uninit();
            let offsets = room.as_mut_ptr().cast();
            square.write_offsets::<V>(self.plane.steps, offsets);
            self.blend_with::<V>(*square, offsets, square.fold, out)
        });
    }

    /// The bytes from a tap to the one below it, and to the one on its right.
    #[inline(always)]
    pub fn steps(&self) -> [isize; 2] {
        self.plane.steps
    }

    /// [`blend`](Self::blend) for any squares, whose first taps lie at these offsets.
    #[inline(always)]
    pub unsafe fn blend_with<V: Integers>(
        &self,
        squares: impl Squares,
        offsets: *const f32,
        fold: Fold,
        out: &Results,
    ) {
        use {Encoding::*, Fetch::*, Fold::*};
        let mut first = 0;
        while first < out.channels {
            let count = self.together.min(out.channels - first);
            let (address, reach) = (
                self.plane.first.wrapping_offset(first as isize * self.apart),
                (count as isize - 1) * self.apart,
            );
            let plane = Plane { first: address, ..self.plane }.reaching(reach);
            let mut lines = [None; WINDOW_BYTES as usize];
            for channel in 0..count {
                let byte = (channel as isize * self.apart - reach.min(0)) as usize;
                lines[byte % lines.len()] = NonNull::new(out.line(first + channel));
            }
            let group = Group { squares, plane, offsets, lines: &lines };
            // The common cases have loops of their own, with fewer branches.
            match (fold, plane.fetch(fold), self.encoding) {
                (Sum, Shared, Unsigned(1)) => group.fold::<V>(Sum, Shared, Unsigned(1)),
                (Sum, Shared, Unsigned(_)) => group.fold::<V>(Sum, Shared, Unsigned(2)),
                (Sum, Shared, Float) => group.fold::<V>(Sum, Shared, Float),
                (Sum, Separate, Float) => group.fold::<V>(Sum, Separate, Float),
                (Pick, _, Unsigned(1)) => group.fold::<V>(Pick, Left, Unsigned(1)),
                (Pick, _, Float) => group.fold::<V>(Pick, Left, Float),
                (fold, fetch, encoding) => group.fold::<V>(fold, fetch, encoding),
            }
            first += count;
        }
    }
}

/// A square of taps for each of some pixels.
pub(super) trait Squares: Copy {
    /// Whether a window may stick out of the image.
    const MAY_STICK_OUT: bool;

    /// The first pixel, which starts a vector, and the end.
    fn range(&self) -> (usize, usize);

    /// The weights of some pixels from one on.
    unsafe fn weights<V: Vector>(&self, fold: Fold, at: usize) -> [V; 4];

    /// Some results, before the taps join them.
    unsafe fn results<V: Vector>(&self, fold: Fold, results: *const f32) -> V;
}

impl Squares for Square<'_> {
    const MAY_STICK_OUT: bool = true;

    #[inline(always)]
    fn range(&self) -> (usize, usize) {
        (self.start, self.end)
    }

    #[inline(always)]
    unsafe fn weights<V: Vector>(&self, _: Fold, at: usize) -> [V; 4] {
        Square::weights(self, at)
    }

    #[inline(always)]
    unsafe fn results<V: Vector>(&self, fold: Fold, results: *const f32) -> V {
        fold.load(results)
    }
}

/// Squares in the channels that are fetched together.
struct Group<'a, S> {
    squares: S,
    plane: Plane,
    offsets: *const f32,
    /// For each byte of a tap, the results of any channel that starts there.
    lines: &'a [Option<NonNull<f32>>; WINDOW_BYTES as usize],
}

impl<S: Squares> Group<'_, S> {
    #[inline(always)]
    unsafe fn fold<V: Integers>(self, fold: Fold, fetch: Fetch, encoding: Encoding) {
        let Self { squares, plane, offsets, lines } = self;
        let ((start, end), clips) = (squares.range(), S::MAY_STICK_OUT);
        for at in vectors::<V>(start, end) {
            let upper = plane.row::<V>(fetch, offsets.add(at), 0, clips);
            let lower = if fetch == Fetch::Left {
                upper
            } else {
                plane.row(fetch, offsets.add(at), plane.steps[0], clips)
            };
            let weights = squares.weights::<V>(fold, at);
            let bytes = if fetch == Fetch::Shared { WORD_BYTES } else { WINDOW_BYTES } as usize;
            unrolled!(byte < 8 => if byte < bytes
                && (byte.is_multiple_of(4) || encoding != Encoding::Float)
                && let Some(line) = lines[byte]
            {
                let ([a, b], [c, d], results) = (upper[byte / 4], lower[byte / 4], line.as_ptr().add(at));
                let mut taps = [a, b, c, d];
                for tap in 0..4 {
                    taps[tap] = encoding.decode(taps[tap], byte as u32 % 4, weights[tap]);
                }
                fold.apply(squares.results(fold, results), taps, weights).store(results);
            }, 0 1 2 3 4 5 6 7);
        }
    }
}
