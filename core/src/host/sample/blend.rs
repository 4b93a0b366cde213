//! Fetching a square of taps for each pixel of a block, and folding them into the results.
//!
//! | the image | vectors run along | its taps are |
//! |---|---|---|
//! | a vector of channels or more, side by side | channels | loaded where they lie |
//! | a camera's frame | pixels | fetched in windows, and converted (`frame.rs`) |
//! | f32, or integers of 8 or 16 bits | pixels | fetched in windows of eight bytes (`windows.rs`) |
//! | any other | pixels | gathered one by one, a channel at a time |
//!
//! All do the same arithmetic, so neither a layout nor an absorbed cast changes a value.

use super::frame::Frame;
use super::taps::Pair;
use super::windows::Windows;
use super::{Lanes, block_level};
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
use crate::{DType, Lane, Layout};

/// Some channels of one image.
pub(super) struct Image {
    pub dtype: DType,
    /// The first pixel of the first of them, and its number.
    pub first: *const u8,
    pub first_channel: usize,
    pub channel_stride: isize,
}

impl Image {
    /// The element that lies a `distance` past a channel's first pixel.
    #[inline(always)]
    pub fn element(&self, channel: usize, distance: isize) -> *const u8 {
        let elements = self.channel_stride.wrapping_mul(channel as isize).wrapping_add(distance);
        self.first.wrapping_offset(elements.wrapping_mul(self.dtype.size_bytes() as isize))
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

    /// Gives all of `len` pixels one value.
    #[inline(never)]
    pub unsafe fn fill(self, level: Level, value: f32, len: usize) {
        let len = self.pitch * if self.by_channels { len } else { self.channels };
        with_vector!(@enter level, for at in 0..len {
            *self.first.add(at) = value;
        });
    }

    /// Gives `len` pixels their share of a constant border's `value`, from the weights that lie inside on each axis.
    #[inline(never)]
    pub unsafe fn fill_shares(self, level: Level, value: f32, inside: [&Lanes; 2], len: usize) {
        if FAST_PATHS && self.by_channels {
            for pixel in 0..len.min(SAMPLED_PIXELS) {
                let share = border_share::<f32>(value, inside, pixel);
                (0..self.channels).for_each(|channel| *self.line(pixel).add(channel) = share);
            }
            return;
        }
        with_widest_vector!(
            level,
            for at in (0..len).step_by(V::LANES) {
                let shares = border_share::<V>(value, inside, at);
                for channel in 0..self.channels {
                    shares.store(self.line(channel).add(at));
                }
            }
        );
    }
}

#[inline(always)]
unsafe fn border_share<V: Vector>(value: f32, inside: [&Lanes; 2], at: usize) -> V {
    let share = V::splat(1.0) - V::load(inside[0].as_ptr().add(at)) * V::load(inside[1].as_ptr().add(at));
    share * unless_weightless(V::splat(value), share)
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
    /// How many of a square's taps it takes. They are numbered row by row.
    #[inline(always)]
    pub fn taps(self) -> usize {
        if self == Self::Pick { 1 } else { 4 }
    }

    /// Some results, before a square joins them.
    #[inline(always)]
    pub unsafe fn load<V: Vector>(self, results: *const f32) -> V {
        // A pick's are all alike. If it loaded them, it would compile to a masked store, which is slow on AMD's processors.
        if self == Self::Pick { V::splat(*results) } else { V::load(results) }
    }

    /// A result with one more tap, which has a weight if it is infinite or NaN.
    #[inline(always)]
    pub fn join<V: Vector>(self, result: V, tap: V, weight: V) -> V {
        match self {
            Self::Pick => V::select(weight.is_equal(V::zero()), result, tap),
            Self::Sum => tap.fma(weight, result),
            Self::Maximum => result.max_or_nan(tap * weight),
        }
    }

    /// Likewise with a square's taps.
    #[inline(always)]
    pub fn apply<V: Vector>(self, mut result: V, taps: [V; 4], weights: [V; 4]) -> V {
        for tap in 0..4 {
            if tap < self.taps() {
                result = self.join(result, taps[tap], weights[tap]);
            }
        }
        result
    }
}

/// A tap, or 0 where its weight is 0. So a NaN or an infinity spoils only the results that it has a share in.
#[inline(always)]
pub(super) fn unless_weightless<V: Vector>(tap: V, weight: V) -> V {
    V::select(weight.is_equal(V::zero()), V::zero(), tap)
}

/// The weights of a square's taps, from those of its rows and its columns.
#[inline(always)]
pub(super) fn square_weights<V: Vector>([above, below]: [V; 2], [left, right]: [V; 2]) -> [V; 4] {
    [above * left, above * right, below * left, below * right]
}

/// The elements from a tap to the one below it, and to the one on its right. An axis of one pixel repeats that.
#[inline]
pub(super) fn steps(image: &Layout) -> [isize; 2] {
    let step = |back: usize| match image.size_and_stride(image.rank().saturating_sub(back)) {
        (2.., stride) => stride,
        _ => 0,
    };
    [step(2), step(1)]
}

/// Whether vectors can run along so many channels of the command's image.
pub(super) fn takes_channels(job: &Job<'_>, count: usize) -> bool {
    let x = job.layout(1);
    stride(x, 1) == 1
        && count >= job.level.lanes().max(5)
        && matches!(x.dtype, DType::F32 | DType::F16 | DType::U8 | DType::I8)
}

/// An image, and how its taps are fetched.
pub(super) struct Source {
    pub image: Image,
    /// What its elements are read as.
    dtype: DType,
    way: IfFast<Way>,
}

enum Way {
    Frame(Frame),
    Windows(Windows),
    Elements,
}

impl Source {
    #[inline]
    pub fn new(job: &Job<'_>, sampling: &Sampling, image: Image, by_channels: bool) -> Self {
        let dtype = if sampling.keeps_bits(image.dtype) { DType::F32 } else { image.dtype };
        let way = IfFast::with(|| match sampling.yuv.get() {
            Some(yuv) => Way::Frame(Frame::new(job, yuv, &image)),
            None if by_channels => Way::Elements,
            None => Windows::new(job.layout(1), &image, dtype).map_or(Way::Elements, Way::Windows),
        });
        Self { image, dtype, way }
    }

    #[inline]
    pub fn windows(&self) -> Option<&Windows> {
        if let Some(Way::Windows(windows)) = self.way.get() { Some(windows) } else { None }
    }

    /// Folds a square's taps of every channel into the results.
    #[inline]
    pub unsafe fn blend(&self, job: &Job<'_>, square: &Square<'_>, out: &Results) {
        match self.way.get() {
            Some(Way::Frame(frame)) => frame.blend(block_level(job), square, out),
            Some(Way::Windows(windows)) => windows.blend(block_level(job), square, out),
            _ => square.blend_elements(job, &self.image, self.dtype, *out),
        }
    }
}

/// Two rows by two columns of taps, for the pixels of a block from `start`, which is a whole vector, up to `end`.
#[derive(Clone, Copy)]
pub(super) struct Square<'a> {
    pub rows: &'a Pair,
    pub columns: &'a Pair,
    pub start: usize,
    pub end: usize,
    pub fold: Fold,
}

impl Square<'_> {
    /// The first pixel of each vector.
    #[inline(always)]
    pub fn vectors<V: Vector>(&self) -> impl Iterator<Item = usize> + use<V> {
        vectors::<V>(self.start, self.end)
    }

    /// [`Source::blend`] without windows.
    #[inline(never)]
    unsafe fn blend_elements(&self, job: &Job<'_>, image: &Image, dtype: DType, out: Results) {
        let (level, [down, across], mut offsets) =
            (block_level(job), steps(job.layout(1)), [0.0; SAMPLED_PIXELS]);
        let room = offsets.as_mut_ptr();
        with_widest_vector!(level, self.write_offsets::<V>([down, across], room));
        // A pick may lie in the last row or column.
        let distances = if self.fold == Fold::Pick { [0; 4] } else { [0, across, down, down + across] };
        let offsets = &offsets;
        if FAST_PATHS && out.by_channels {
            let taps = distances.map(|distance| image.element(0, distance));
            return with_vector!(
                level,
                match image.dtype {
                    DType::U8 => self.fold_channels::<V, u8, true>(taps, offsets, out),
                    DType::I8 => self.fold_channels::<V, i8, true>(taps, offsets, out),
                    DType::F16 => self.fold_channels::<V, F16, false>(taps, offsets, out),
                    _ => self.fold_channels::<V, Word, false>(taps, offsets, out),
                }
            );
        }
        let mut values = [[0.0; _]; 4];
        for channel in 0..out.channels {
            for (distance, values) in distances.iter().zip(&mut values).take(self.fold.taps()) {
                gather(level, dtype, image.element(channel, *distance), offsets, values, self.end);
            }
            let values = &values;
            with_widest_vector!(level, self.fold_pixels::<V>(values, out.line(channel)));
        }
    }

    /// The row and the column of the first tap, for some pixels from one on.
    #[inline(always)]
    pub unsafe fn corners<V: Vector>(&self, at: usize) -> [V; 2] {
        [V::load(self.rows.first.as_ptr().add(at)), V::load(self.columns.first.as_ptr().add(at))]
    }

    /// The weights of some pixels from one on.
    #[inline(always)]
    pub unsafe fn weights<V: Vector>(&self, at: usize) -> [V; 4] {
        let ([above, below], [left, right]) = (&self.rows.weights, &self.columns.weights);
        square_weights(
            [V::load(above.as_ptr().add(at)), V::load(below.as_ptr().add(at))],
            [V::load(left.as_ptr().add(at)), V::load(right.as_ptr().add(at))],
        )
    }

    /// Writes where each pixel's first tap lies, as i32, in an image with these steps.
    #[inline(always)]
    pub unsafe fn write_offsets<V: Integers>(self, steps: [isize; 2], out: *mut f32) {
        for at in self.vectors::<V>() {
            offsets_of(self.corners::<V>(at), steps).store(out.add(at));
        }
    }

    #[inline(always)]
    unsafe fn fold_pixels<V: Vector>(self, values: &[Lanes; 4], out: *mut f32) {
        for at in self.vectors::<V>() {
            let (weights, mut taps) = (self.weights::<V>(at), [V::zero(); 4]);
            for tap in 0..4 {
                taps[tap] = unless_weightless(V::load(values[tap].as_ptr().add(at)), weights[tap]);
            }
            self.fold.apply(self.fold.load(out.add(at)), taps, weights).store(out.add(at));
        }
    }

    #[inline(always)]
    unsafe fn fold_channels<V: Vector, E: Element, const INTEGERS: bool>(
        self,
        firsts: [*const u8; 4],
        offsets: &Lanes,
        out: Results,
    ) {
        for pixel in self.start..self.end.min(SAMPLED_PIXELS) {
            let (shares, line) = (self.weights::<f32>(pixel), out.line(pixel));
            let (offset, weights) = (offset(offsets[pixel]), [V::zero(); 4]);
            let mut taps = PixelTaps { firsts, offset, weights, fold: self.fold };
            for tap in 0..4 {
                taps.weights[tap] = V::splat(shares[tap]);
            }
            // The last vector overlaps the one before it, so it is made first and stored last.
            let last = out.channels as isize - V::LANES as isize;
            let tail = taps.fold::<E, INTEGERS>(self.fold.load(line.offset(last)), last);
            for at in (0..last).step_by(V::LANES) {
                taps.fold::<E, INTEGERS>(self.fold.load(line.offset(at)), at).store(line.offset(at));
            }
            tail.store(line.offset(last));
        }
    }
}

/// The square of one pixel.
struct PixelTaps<V> {
    /// Each tap lies `offset` elements past one of these.
    firsts: [*const u8; 4],
    offset: isize,
    weights: [V; 4],
    fold: Fold,
}

impl<V: Vector> PixelTaps<V> {
    /// The results of some channels from one on, with the square's taps.
    #[inline(always)]
    unsafe fn fold<E: Element, const INTEGERS: bool>(&self, results: V, channel: isize) -> V {
        let mut taps = [V::zero(); 4];
        for tap in 0..4 {
            let lanes = E::load::<V>(self.firsts[tap], self.offset + channel);
            taps[tap] =
                if INTEGERS { lanes.int_to_float() } else { unless_weightless(lanes, self.weights[tap]) };
        }
        self.fold.apply(results, taps, self.weights)
    }
}

/// The first pixel of each vector from `start`, which is one of them, up to `end`.
#[inline(always)]
pub(super) fn vectors<V: Vector>(start: usize, end: usize) -> impl Iterator<Item = usize> + use<V> {
    (start / V::LANES..end.div_ceil(V::LANES)).map(|vector| vector * V::LANES)
}

/// Where some pixels lie in an image with these steps. Their indices and the offsets are i32.
#[inline(always)]
pub(super) fn offsets_of<V: Integers>([rows, columns]: [V; 2], [down, across]: [isize; 2]) -> V {
    rows.mul_i32(V::splat_i32(down as i32)).add_i32(columns.mul_i32(V::splat_i32(across as i32)))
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
