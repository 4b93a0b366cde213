//! Fetching a square of taps for each pixel of a block, and folding them into the results.
//!
//! | the image | vectors run along | its taps are |
//! |---|---|---|
//! | a vector of channels or more, side by side | channels | loaded where they lie |
//! | other bytes, and a camera's frame | pixels | gathered as words (`bytes.rs`) |
//! | any other | pixels | gathered one by one, a channel at a time |
//!
//! All do the same arithmetic, so neither a layout nor an absorbed cast changes a value.

use super::Lanes;
use super::bytes::{self, Words};
use super::taps::Pair;
use crate::capacities::{FAST_PATHS, SAMPLED_PIXELS};
use crate::host::cast;
use crate::host::element::{Element, F16, Word, read};
use crate::host::grid::stride;
use crate::host::if_fast::IfFast;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::sampling::Sampling;
use crate::simd::integers::Integers;
use crate::simd::{Level, Vector, with_vector, with_widest_vector};
use crate::{DType, Lane};

/// Some channels of one image.
pub(super) struct Image {
    pub dtype: DType,
    /// The first pixel of the first of them, and its number.
    pub first: *const u8,
    pub first_channel: usize,
    pub channel_stride: isize,
}

impl Image {
    #[inline(always)]
    pub fn channel(&self, channel: usize) -> *const u8 {
        let bytes = self.channel_stride.wrapping_mul((channel * self.dtype.size_bytes()) as isize);
        self.first.wrapping_offset(bytes)
    }
}

/// A tile's results, as lines that are `pitch` apart. A line is a pixel if `by_channels`, and else a channel.
#[derive(Clone, Copy)]
pub(super) struct Results {
    pub first: *mut f32,
    pub channels: usize,
    pub pitch: usize,
    pub by_channels: bool,
}

impl Results {
    /// Those from a pixel on.
    #[inline]
    pub unsafe fn from(self, pixel: usize) -> Self {
        Self { first: self.first.add(if self.by_channels { pixel * self.pitch } else { pixel }), ..self }
    }

    #[inline(always)]
    pub unsafe fn line(self, line: usize) -> *mut f32 {
        self.first.add(line * self.pitch)
    }

    /// Gives all channels of `len` pixels each one's value.
    #[inline(never)]
    pub unsafe fn fill(self, level: Level, values: &Lanes, len: usize) {
        with_widest_vector!(level, self.fill_with::<V>(values, len));
    }

    #[inline(always)]
    unsafe fn fill_with<V: Vector>(self, values: &Lanes, len: usize) {
        if FAST_PATHS && self.by_channels {
            for (pixel, &value) in values.iter().enumerate().take(len) {
                (0..self.channels).for_each(|channel| *self.line(pixel).add(channel) = value);
            }
            return;
        }
        for at in (0..len).step_by(V::LANES) {
            for channel in 0..self.channels {
                V::load(values.as_ptr().add(at)).store(self.line(channel).add(at));
            }
        }
    }
}

/// How taps join a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fold {
    /// The first replaces it, bit for bit, unless its weight is 0.
    Pick,
    Sum,
    Maximum,
}

impl Fold {
    /// The taps that it takes on each axis of a square.
    #[inline(always)]
    pub fn side(self) -> usize {
        if self == Self::Pick { 1 } else { 2 }
    }

    /// Writes each result before any tap has joined it: its share of a constant border's `value`.
    #[inline(never)]
    pub unsafe fn write_start(
        self,
        level: Level,
        value: f32,
        inside: [&Lanes; 2],
        start: &mut Lanes,
        len: usize,
    ) {
        match self {
            Self::Sum if value != 0.0 => with_widest_vector!(
                level,
                for at in (0..len).step_by(V::LANES) {
                    let share = V::splat(1.0)
                        - V::load(inside[0].as_ptr().add(at)) * V::load(inside[1].as_ptr().add(at));
                    (share * unless_weightless(V::splat(value), share)).store(start.as_mut_ptr().add(at));
                }
            ),
            Self::Maximum => start.fill(f32::NEG_INFINITY),
            _ => start.fill(value),
        }
    }

    /// A result with four more taps. Those that are infinite or NaN have a weight.
    #[inline(always)]
    pub fn apply<V: Vector>(self, mut result: V, taps: [V; 4], weights: [V; 4]) -> V {
        match self {
            Self::Pick => return V::select(weights[0].is_equal(V::zero()), result, taps[0]),
            Self::Sum => {
                for tap in 0..4 {
                    result = taps[tap].fma(weights[tap], result);
                }
            }
            Self::Maximum => {
                for tap in 0..4 {
                    result = result.max_or_nan(taps[tap] * weights[tap]);
                }
            }
        }
        result
    }
}

/// A tap, or 0 where its weight is 0. So a NaN or an infinity spoils only the results that it has a share in.
#[inline(always)]
fn unless_weightless<V: Vector>(tap: V, weight: V) -> V {
    V::select(weight.is_equal(V::zero()), V::zero(), tap)
}

/// Room for a square's taps, which are numbered row by row.
pub(super) struct Fetched {
    /// As i32, in elements from a channel's first pixel.
    offsets: [Lanes; 4],
    values: [Lanes; 4],
    /// For up to three planes.
    words: IfFast<[Words; 3]>,
}

impl Default for Fetched {
    #[inline(always)]
    fn default() -> Self {
        Self { offsets: [[0.0; _]; 4], values: [[0.0; _]; 4], words: IfFast::new([Words::EMPTY; 3]) }
    }
}

/// Whether vectors can run along so many channels of the command's image.
pub(super) fn takes_channels(job: &Job<'_>, count: usize) -> bool {
    let x = job.layout(1);
    stride(x, 1) == 1
        && count >= job.level.lanes().max(5)
        && matches!(x.dtype, DType::F32 | DType::F16 | DType::U8 | DType::I8)
}

/// Two rows by two columns of taps, for each of `len` pixels.
#[derive(Clone, Copy)]
pub(super) struct Square<'a> {
    pub rows: &'a Pair,
    pub columns: &'a Pair,
    pub len: usize,
    pub fold: Fold,
}

impl Square<'_> {
    /// Folds the taps of every channel into the results.
    #[inline(never)]
    pub unsafe fn blend(
        self,
        job: &Job<'_>,
        sampling: &Sampling,
        image: &Image,
        room: &mut Fetched,
        out: Results,
    ) {
        if let (Some(words), DType::U8, false) = (room.words.get_mut(), image.dtype, out.by_channels) {
            return bytes::blend(job, sampling, image, self, words, out);
        }
        let (level, offsets) = (job.level, &mut room.offsets);
        let strides = [stride(job.layout(1), 2) as i32, stride(job.layout(1), 3) as i32];
        with_widest_vector!(level, self.write_offsets::<V>(strides, offsets));
        let (offsets, values) = (&room.offsets, &mut room.values);
        if FAST_PATHS && out.by_channels {
            return with_vector!(
                level,
                match image.dtype {
                    DType::U8 => self.fold_channels::<V, u8, true>(image.first, offsets, out),
                    DType::I8 => self.fold_channels::<V, i8, true>(image.first, offsets, out),
                    DType::F16 => self.fold_channels::<V, F16, false>(image.first, offsets, out),
                    _ => self.fold_channels::<V, Word, false>(image.first, offsets, out),
                }
            );
        }
        let dtype = if sampling.keeps_bits(image.dtype) { DType::F32 } else { image.dtype };
        for channel in 0..out.channels {
            for tap in 0..if self.fold == Fold::Pick { 1 } else { 4 } {
                gather(level, dtype, image.channel(channel), &offsets[tap], &mut values[tap], self.len);
            }
            let values = &*values;
            with_widest_vector!(level, self.fold_pixels::<V>(values, out.line(channel)));
        }
    }

    /// The weights of some pixels from one on.
    #[inline(always)]
    pub unsafe fn weights<V: Vector>(self, at: usize) -> [V; 4] {
        let mut weights = [V::zero(); 4];
        for tap in 0..4 {
            let (down, across) = (&self.rows.weights[tap / 2], &self.columns.weights[tap % 2]);
            weights[tap] = V::load(down.as_ptr().add(at)) * V::load(across.as_ptr().add(at));
        }
        weights
    }

    #[inline(always)]
    unsafe fn write_offsets<V: Integers>(self, [down, across]: [i32; 2], offsets: &mut [Lanes; 4]) {
        for at in (0..self.len).step_by(V::LANES) {
            for tap in 0..4 {
                let row = V::load(self.rows.indices[tap / 2].as_ptr().add(at)).mul_i32(V::splat_i32(down));
                let column =
                    V::load(self.columns.indices[tap % 2].as_ptr().add(at)).mul_i32(V::splat_i32(across));
                row.add_i32(column).store(offsets[tap].as_mut_ptr().add(at));
            }
        }
    }

    #[inline(always)]
    unsafe fn fold_pixels<V: Vector>(self, values: &[Lanes; 4], out: *mut f32) {
        for at in (0..self.len).step_by(V::LANES) {
            let (weights, mut taps) = (self.weights::<V>(at), [V::zero(); 4]);
            for tap in 0..4 {
                taps[tap] = unless_weightless(V::load(values[tap].as_ptr().add(at)), weights[tap]);
            }
            self.fold.apply(V::load(out.add(at)), taps, weights).store(out.add(at));
        }
    }

    #[inline(always)]
    unsafe fn fold_channels<V: Vector, E: Element, const INTEGERS: bool>(
        self,
        image: *const u8,
        offsets: &[Lanes; 4],
        out: Results,
    ) {
        for pixel in 0..self.len.min(SAMPLED_PIXELS) {
            let (shares, line) = (self.weights::<f32>(pixel), out.line(pixel));
            let mut taps = PixelTaps { image, offsets: [0; 4], weights: [V::zero(); 4], fold: self.fold };
            for tap in 0..4 {
                (taps.offsets[tap], taps.weights[tap]) = (offset(offsets[tap][pixel]), V::splat(shares[tap]));
            }
            // The last vector overlaps the one before it, so it is made first and stored last.
            let last = out.channels as isize - V::LANES as isize;
            let tail = taps.fold::<E, INTEGERS>(V::load(line.offset(last)), last);
            for at in (0..last).step_by(V::LANES) {
                taps.fold::<E, INTEGERS>(V::load(line.offset(at)), at).store(line.offset(at));
            }
            tail.store(line.offset(last));
        }
    }
}

/// The square of one pixel.
struct PixelTaps<V> {
    image: *const u8,
    offsets: [isize; 4],
    weights: [V; 4],
    fold: Fold,
}

impl<V: Vector> PixelTaps<V> {
    /// The results of some channels from one on, with the square's taps.
    #[inline(always)]
    unsafe fn fold<E: Element, const INTEGERS: bool>(&self, results: V, channel: isize) -> V {
        let mut taps = [V::zero(); 4];
        for tap in 0..4 {
            let lanes = E::load::<V>(self.image, self.offsets[tap] + channel);
            taps[tap] =
                if INTEGERS { lanes.int_to_float() } else { unless_weightless(lanes, self.weights[tap]) };
        }
        self.fold.apply(results, taps, self.weights)
    }
}

/// The offset that a lane holds.
#[inline(always)]
pub(super) fn offset(lane: f32) -> isize {
    lane.to_bits() as i32 as isize
}

/// Reads the elements at `len` offsets, as floats.
#[inline(always)]
unsafe fn gather(
    level: Level,
    dtype: DType,
    plane: *const u8,
    offsets: &Lanes,
    values: &mut Lanes,
    len: usize,
) {
    #[inline(always)]
    unsafe fn pack<T: Copy>(plane: *const u8, offsets: &Lanes, to: *mut T, len: usize) {
        for (at, &lane) in offsets.iter().enumerate().take(len) {
            *to.add(at) = *plane.cast::<T>().offset(offset(lane));
        }
    }
    let lanes = values.as_mut_ptr().cast::<u32>();
    if !FAST_PATHS {
        offsets
            .iter()
            .enumerate()
            .take(len)
            .for_each(|(at, &lane)| *lanes.add(at) = read(dtype, plane, offset(lane)));
    } else if dtype.size_bytes() == 4 {
        pack(plane, offsets, lanes, len);
    } else {
        let mut narrow = [0u16; SAMPLED_PIXELS];
        match dtype.size_bytes() {
            1 => pack(plane, offsets, narrow.as_mut_ptr().cast::<u8>(), len),
            _ => pack(plane, offsets, narrow.as_mut_ptr(), len),
        }
        View2d::packed(dtype, narrow.as_ptr(), len).load(level, 1, len, lanes, len);
    }
    if let Some(lane @ (Lane::Signed | Lane::Unsigned)) = dtype.lane() {
        cast::cast(level, cast::quickest_lane(dtype, lane), DType::F32, lanes, lanes, len);
    }
}
