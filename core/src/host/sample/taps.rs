//! From positions on one axis to the pixels that they read, and their weights. The border's rules are all here.

use super::places::Positions;
use super::{Lanes, WHOLE};
use crate::capacities::{FAST_PATHS, SAMPLED_PIXELS};
use crate::host::grid::size;
use crate::host::job::Job;
use crate::sampling::{Places, SampleBorder, Sampling};
use crate::simd::integers::Integers;
use crate::simd::{Level, Vector, with_widest_vector};

/// Two neighbouring taps of each pixel of a block. Both lie in the image, unless that has one pixel.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair {
    /// The first one's index, as i32. The nearest filter has no second.
    pub first: Lanes,
    pub weights: [Lanes; 2],
}

/// A bit for every [`WHOLE`] pixels of a block. It is clear only if they lie so far in a constant border that no tap counts.
#[derive(Clone, Copy)]
pub(super) struct NearImage(u32);

impl NearImage {
    const ALL: Self = Self(u32::MAX);

    /// The start and the end of each run of `len` pixels that are near the image on two axes.
    #[inline(always)]
    pub fn runs_in_both(self, other: Self, len: usize) -> impl Iterator<Item = (usize, usize)> {
        const { assert!(SAMPLED_PIXELS <= WHOLE * u32::BITS as usize) };
        let mut left = if FAST_PATHS { self.0 & other.0 } else { Self::ALL.0 };
        core::iter::from_fn(move || {
            let first = (left != 0).then(|| left.trailing_zeros())?;
            let end = first + (left >> first).trailing_ones();
            left &= u32::MAX.unbounded_shl(end);
            Some((first as usize * WHOLE, len.min(end as usize * WHOLE)))
        })
    }
}

/// One axis of a block. Its arrays come first, so that they are as aligned as it is.
#[repr(C)]
pub(super) struct Taps {
    pub positions: Positions,
    pairs: [Pair; 2],
    /// The sum of the weights that are not in a constant border.
    pub inside: Lanes,
    /// The image's pixels on it.
    size: f32,
}

impl Taps {
    /// Makes those of an axis of the image, in place.
    #[inline(always)]
    pub unsafe fn new_in<'a>(room: *mut Self, job: &Job<'_>, axis: usize) -> &'a mut Self {
        room.write_bytes(0, 1);
        (*room).size = size(job.layout(1).shape(), axis) as f32;
        &mut *room
    }

    #[inline]
    pub fn pairs(&self, sampling: &Sampling) -> &[Pair] {
        if sampling.taps() > 2 { &self.pairs } else { &self.pairs[..1] }
    }

    /// Finds the taps of the first `len` positions. Those of a box's sample are multiplied by `sample_weight`.
    #[inline]
    pub unsafe fn find(
        &mut self,
        level: Level,
        sampling: &Sampling,
        sample_weight: f32,
        len: usize,
    ) -> NearImage {
        with_widest_vector!(
            level,
            match (sampling.places, sampling.taps()) {
                (Places::Boxes(..), _) => self.find_for_box::<V>(sample_weight, len),
                (_, 1) => self.find_for_filter::<V, 1>(sampling.border, len),
                (_, 2) => self.find_for_filter::<V, 2>(sampling.border, len),
                _ => self.find_for_filter::<V, 4>(sampling.border, len),
            }
        )
    }

    #[inline(always)]
    unsafe fn store<V: Integers>(&mut self, pair: usize, at: usize, first: V, weights: [V; 2]) {
        let pair = &mut self.pairs[pair % 2];
        first.truncated_i32().store(pair.first.as_mut_ptr().add(at));
        weights[0].store(pair.weights[0].as_mut_ptr().add(at));
        weights[1].store(pair.weights[1].as_mut_ptr().add(at));
    }

    /// Stores two taps that a border may have swapped, or put on one pixel.
    #[inline(always)]
    unsafe fn store_any<V: Integers>(&mut self, pair: usize, at: usize, [a, b]: [V; 2], weights: [V; 2]) {
        let first = a.min(b).min(V::splat(Vector::max(self.size - 2.0, 0.0)));
        let of_a = V::select(a.is_equal(first), weights[0], V::zero());
        let of_b = V::select(b.is_equal(first), weights[1], V::zero());
        self.store(pair, at, first, [of_a + of_b, (weights[0] - of_a) + (weights[1] - of_b)]);
    }

    #[inline(always)]
    unsafe fn find_for_box<V: Integers>(&mut self, sample_weight: f32, len: usize) -> NearImage {
        let (size, one) = (V::splat(self.size), V::splat(1.0));
        for at in (0..len).step_by(V::LANES) {
            let given = V::load(self.positions.as_ptr().add(at));
            let counts = between(given, one.negated(), size).is_equal(given);
            let share = V::select(counts, V::splat(sample_weight), V::zero());
            let position = between(given, V::zero(), size - one);
            let first = position.round_down().min(V::splat(Vector::max(self.size - 2.0, 0.0)));
            self.store(0, at, first, [(one - (position - first)) * share, (position - first) * share]);
        }
        NearImage::ALL
    }

    #[inline(always)]
    unsafe fn find_for_filter<V: Integers, const TAPS: usize>(
        &mut self,
        border: SampleBorder,
        len: usize,
    ) -> NearImage {
        let mirror = Mirror::of(border, self.size);
        // Further out, no tap of another border reaches the image.
        let (low, high) = if mirror.is_some() { (-REACH, REACH) } else { (-3.0, self.size + 2.0) };
        let (last, beyond) = (V::splat(self.size - 1.0), V::splat(self.size - (TAPS - 1) as f32));
        let mut near = 0;
        for at in (0..len).step_by(V::LANES) {
            let position = between(V::load(self.positions.as_ptr().add(at)), V::splat(low), V::splat(high));
            let whole = if TAPS == 1 { position.round_even() } else { position.round_down() };
            let (mut weights, mut outside) = (weights::<V, TAPS>(position - whole), V::zero());
            let first = whole - V::splat(((TAPS - 1) / 2) as f32);
            let mut indices = [first, first + V::splat(1.0), first + V::splat(2.0), first + V::splat(3.0)];
            let are_inside =
                FAST_PATHS && (V::splat(-1.0) - first).and(first - beyond).are_negative(V::LANES);
            if are_inside {
                for pair in 0..TAPS.div_ceil(2) {
                    self.store(pair, at, indices[2 * pair], [weights[2 * pair], weights[2 * pair + 1]]);
                }
                V::splat(1.0).store(self.inside.as_mut_ptr().add(at));
                near |= 1 << (at / WHOLE);
                continue;
            }
            let margin = (position - V::splat(low)).min(V::splat(high) - position);
            if FAST_PATHS
                && border == SampleBorder::Constant
                && (margin - V::splat(f32::MIN_POSITIVE)).are_negative(V::LANES)
            {
                for pair in 0..TAPS.div_ceil(2) {
                    self.store(pair, at, V::zero(), [V::zero(); 2]);
                }
                V::zero().store(self.inside.as_mut_ptr().add(at));
                continue;
            }
            near |= 1 << (at / WHOLE);
            for tap in 0..TAPS {
                let index =
                    if let Some(mirror) = mirror { mirror.reflect(indices[tap]) } else { indices[tap] };
                indices[tap] = between(index, V::zero(), last);
                if border == SampleBorder::Constant {
                    let weight = V::select(indices[tap].is_equal(index), weights[tap], V::zero());
                    (outside, weights[tap]) = (outside + (weights[tap] - weight), weight);
                }
            }
            if TAPS == 1 {
                self.store(0, at, indices[0], [weights[0], V::zero()]);
            }
            for pair in 0..TAPS / 2 {
                let [a, b] = [2 * pair, 2 * pair + 1];
                self.store_any(pair, at, [indices[a], indices[b]], [weights[a], weights[b]]);
            }
            (V::splat(1.0) - outside).store(self.inside.as_mut_ptr().add(at));
        }
        if FAST_PATHS { NearImage(near) } else { NearImage::ALL }
    }
}

/// Every tap of a position within this is a whole number that an f32 holds.
const REACH: f32 = (Sampling::REACH - 4) as f32;

/// The nearest value between two bounds, and the lower for a NaN.
#[inline(always)]
pub(super) fn between<V: Vector>(value: V, low: V, high: V) -> V {
    value.max(low).min(high)
}

/// The filter's weights for a position that lies this far past a pixel.
#[inline(always)]
fn weights<V: Vector, const TAPS: usize>(past: V) -> [V; 4] {
    #[inline(always)]
    fn near<V: Vector>(distance: V) -> V {
        let a = Sampling::CUBIC_COEFFICIENT;
        (V::splat(a + 2.0) * distance - V::splat(a + 3.0)) * distance * distance + V::splat(1.0)
    }
    let before = V::splat(1.0) - past;
    match TAPS {
        1 => [V::splat(1.0); 4],
        2 => [before, past, before, past],
        _ => {
            let far = V::splat(Sampling::CUBIC_COEFFICIENT) * past * before;
            [far * before, near(past), near(before), far * past]
        }
    }
}

/// A border of mirror images.
#[derive(Clone, Copy)]
struct Mirror {
    /// The pixels after which the pattern repeats.
    period: f32,
    /// 1 if the edge is there twice, and else 0.
    repeated: f32,
}

impl Mirror {
    #[inline(always)]
    fn of(border: SampleBorder, size: f32) -> Option<Self> {
        match border {
            SampleBorder::Reflect => Some(Self { period: Vector::max(2.0 * size - 2.0, 2.0), repeated: 0.0 }),
            SampleBorder::Symmetric => Some(Self { period: 2.0 * size, repeated: 1.0 }),
            _ => None,
        }
    }

    /// The pixel that an index shows. The count of periods may be one off, which the last step makes up for.
    #[inline(always)]
    fn reflect<V: Vector>(self, index: V) -> V {
        let (period, repeated) = (V::splat(self.period), V::splat(self.repeated));
        let rest = index - (index * V::splat(1.0 / self.period)).round_even() * period;
        let forward = rest.max(rest.negated() - repeated);
        forward.min(period - forward - repeated)
    }
}
