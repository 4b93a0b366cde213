//! From positions on one axis to the pixels that they read, and their weights. The border's rules are all here.

use super::Lanes;
use crate::host::grid::size;
use crate::host::job::Job;
use crate::sampling::{Places, SampleBorder, Sampling};
use crate::simd::integers::Integers;
use crate::simd::{Level, Vector, with_widest_vector};

/// Two neighbouring taps of each pixel of a block.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// As i32. They always lie in the image, and at most 1 apart.
    pub indices: [Lanes; 2],
    /// That of a tap in a constant border is 0.
    pub weights: [Lanes; 2],
}

/// One axis of a block.
pub(super) struct Taps {
    /// The image's pixels on it.
    size: f32,
    pub positions: Lanes,
    pairs: [Pair; 2],
    /// The sum of the weights that are not in a constant border.
    pub inside: Lanes,
}

impl Taps {
    #[inline(always)]
    pub fn new(job: &Job<'_>, axis: usize) -> Self {
        let pairs = [Pair { indices: [[0.0; _]; 2], weights: [[0.0; _]; 2] }; 2];
        Self { size: size(job.layout(1).shape(), axis) as f32, positions: [0.0; _], pairs, inside: [0.0; _] }
    }

    #[inline]
    pub fn pairs(&self, sampling: &Sampling) -> &[Pair] {
        if sampling.taps() > 2 { &self.pairs } else { &self.pairs[..1] }
    }

    /// Finds the taps of the first `len` positions. Those of a box's sample are multiplied by `sample_weight`.
    #[inline(never)]
    pub unsafe fn find(&mut self, level: Level, sampling: &Sampling, sample_weight: f32, len: usize) {
        with_widest_vector!(
            level,
            match (sampling.places, sampling.taps()) {
                (Places::Boxes(..), _) => self.find_for_box::<V>(sample_weight, len),
                (_, 1) => self.find_for_filter::<V, 1>(sampling.border, len),
                (_, 2) => self.find_for_filter::<V, 2>(sampling.border, len),
                _ => self.find_for_filter::<V, 4>(sampling.border, len),
            }
        );
    }

    #[inline(always)]
    unsafe fn store<V: Integers>(&mut self, tap: usize, at: usize, index: V, weight: V) {
        let pair = &mut self.pairs[tap / 2 % 2];
        index.truncated_i32().store(pair.indices[tap % 2].as_mut_ptr().add(at));
        weight.store(pair.weights[tap % 2].as_mut_ptr().add(at));
    }

    #[inline(always)]
    unsafe fn find_for_box<V: Integers>(&mut self, sample_weight: f32, len: usize) {
        let (size, one) = (V::splat(self.size), V::splat(1.0));
        for at in (0..len).step_by(V::LANES) {
            let given = V::load(self.positions.as_ptr().add(at));
            let counts = between(given, one.negated(), size).is_equal(given);
            let share = V::select(counts, V::splat(sample_weight), V::zero());
            let position = between(given, V::zero(), size - one);
            let first = position.round_down();
            self.store(0, at, first, (one - (position - first)) * share);
            self.store(1, at, (first + one).min(size - one), (position - first) * share);
        }
    }

    #[inline(always)]
    unsafe fn find_for_filter<V: Integers, const TAPS: usize>(&mut self, border: SampleBorder, len: usize) {
        let mirror = Mirror::of(border, self.size);
        // Further out, no tap of another border reaches the image.
        let (low, high) = if mirror.is_some() { (-REACH, REACH) } else { (-3.0, self.size + 2.0) };
        let last = V::splat(self.size - 1.0);
        for at in (0..len).step_by(V::LANES) {
            let position = between(V::load(self.positions.as_ptr().add(at)), V::splat(low), V::splat(high));
            let whole = if TAPS == 1 { position.round_even() } else { position.round_down() };
            let (weights, mut outside) = (weights::<V, TAPS>(position - whole), V::zero());
            for tap in 0..TAPS {
                let mut index = whole + V::splat(tap as f32 - ((TAPS - 1) / 2) as f32);
                if let Some(mirror) = mirror {
                    index = mirror.reflect(index);
                }
                let (nearest, mut weight) = (between(index, V::zero(), last), weights[tap]);
                if border == SampleBorder::Constant {
                    weight = V::select(nearest.is_equal(index), weight, V::zero());
                    outside = outside + (weights[tap] - weight);
                }
                self.store(tap, at, nearest, weight);
            }
            (V::splat(1.0) - outside).store(self.inside.as_mut_ptr().add(at));
        }
    }
}

/// Every tap of a position within this is a whole number that an f32 holds.
const REACH: f32 = (Sampling::REACH - 4) as f32;

/// The nearest value between two bounds, and the lower for a NaN.
#[inline(always)]
fn between<V: Vector>(value: V, low: V, high: V) -> V {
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
