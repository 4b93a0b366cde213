//! The innermost loops of windows over a padded tile.

use super::{Prefetcher, clamp};
use crate::host::blocked::arithmetic::{Arithmetic, multiply_add};
use crate::host::view::View2d;
use crate::simd::integers::Integers;
use crate::simd::{Level, MAX_LANES, Vector, with_vector};

/// How many runs are computed side by side.
pub(super) const SIDE_BY_SIDE: usize = 4;

/// `count` runs of `len` results, where each run's windows begin at neighbouring floats of the tile.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub input: *const f32,
    /// The distance between runs in the tile.
    pub input_pitch: usize,
    pub count: usize,
    /// Whole vectors.
    pub len: usize,
    pub tap_offsets: *const u32,
    pub taps: usize,
    /// For each tap, `len` weights if they vary, or else one vector that serves the whole run.
    pub weights: *const f32,
    pub weights_vary: bool,
    pub out: *mut f32,
    /// Later input to prefetch meanwhile.
    pub ahead: *const u8,
    pub ahead_bytes: usize,
}

impl Runs {
    /// Spreads the prefetching over a number of steps.
    #[inline(always)]
    fn prefetcher(&self, steps: usize) -> Prefetcher {
        Prefetcher { next: self.ahead, step_bytes: self.ahead_bytes.div_ceil(steps.max(1)).min(4096) }
    }

    pub unsafe fn compute(self, level: Level, arithmetic: Arithmetic) {
        with_vector!(
            level,
            match arithmetic {
                Arithmetic::Integers => any_taps::<V, true>(self),
                _ if self.taps == 9 && self.weights_vary => nine_taps_across_channels::<V>(self),
                _ => any_taps::<V, false>(self),
            }
        );
    }
}

#[inline(always)]
unsafe fn any_taps<V: Integers, const INTEGERS: bool>(runs: Runs) {
    let (weight_pitch, weight_step) = if runs.weights_vary { (runs.len, 1) } else { (V::LANES, 0) };
    let mut prefetcher = runs.prefetcher(runs.count.div_ceil(SIDE_BY_SIDE) * runs.len / V::LANES);
    for first in (0..runs.count).step_by(SIDE_BY_SIDE) {
        // Spare runs repeat the last.
        let mut numbers = [0; SIDE_BY_SIDE];
        for i in 0..SIDE_BY_SIDE {
            numbers[i] = (first + i).min(runs.count - 1);
        }
        for vector in 0..runs.len / V::LANES {
            let at = vector * V::LANES;
            prefetcher.step();
            let mut results = [V::zero(); SIDE_BY_SIDE];
            for tap in 0..runs.taps {
                let input = runs.input.add(at + *runs.tap_offsets.add(tap) as usize);
                let weights = runs.weights.wrapping_add(tap * weight_pitch + at * weight_step);
                for i in 0..SIDE_BY_SIDE {
                    let x = V::load(input.add(numbers[i] * runs.input_pitch));
                    results[i] = multiply_add::<V, INTEGERS>(x, V::load(weights), results[i]);
                }
            }
            for i in 0..SIDE_BY_SIDE {
                results[i].store(runs.out.add(numbers[i] * runs.len + at));
            }
        }
    }
}

/// A weighted window of nine taps, whose weights stay in registers.
struct NineTaps<V> {
    offsets: [u32; 9],
    weights: [V; 9],
}

impl<V: Vector> NineTaps<V> {
    #[inline(always)]
    unsafe fn new(offsets: [u32; 9], first_weight: *const f32, pitch: usize) -> Self {
        let mut weights = [V::zero(); 9];
        for tap in 0..9 {
            weights[tap] = V::load(first_weight.add(tap * pitch));
        }
        Self { offsets, weights }
    }

    #[inline(always)]
    unsafe fn apply(&self, input: *const f32) -> V {
        let Self { offsets, weights } = self;
        let mut sums = [V::load(input) * weights[0], V::load(input.add(offsets[1] as usize)) * weights[1]];
        for tap in 2..9 {
            sums[tap % 2] = V::load(input.add(offsets[tap] as usize)).fma(weights[tap], sums[tap % 2]);
        }
        sums[0] + sums[1]
    }
}

#[inline(always)]
unsafe fn nine_taps_across_channels<V: Vector>(runs: Runs) {
    let (offsets, mut prefetcher) = (*runs.tap_offsets.cast(), runs.prefetcher(runs.len / V::LANES));
    for at in (0..runs.len).step_by(V::LANES) {
        prefetcher.step();
        let window = NineTaps::<V>::new(offsets, runs.weights.add(at), runs.len);
        for run in 0..runs.count {
            window
                .apply(runs.input.add(run * runs.input_pitch + at))
                .store(runs.out.add(run * runs.len + at));
        }
    }
}

/// Clamps `cols` results of each run, and stores them as a row of `to`.
#[inline(always)]
pub(super) unsafe fn nine_taps_along_rows<V: Vector>(
    runs: Runs,
    cols: usize,
    [scale, bias]: [f32; 2],
    bounds: [f32; 2],
    to: View2d,
    non_temporal: bool,
) {
    let window = NineTaps::<V>::new(*runs.tap_offsets.cast(), runs.weights, V::LANES);
    let (terms, mut prefetcher) = ([V::splat(scale), V::splat(bias)], runs.prefetcher(runs.count));
    let (first, whole) = (to.address().cast::<f32>(), cols - cols % V::LANES);
    for row in 0..runs.count {
        prefetcher.step();
        let (input, out) =
            (runs.input.add(row * runs.input_pitch), first.offset(row as isize * to.strides[0]));
        for at in (0..whole / V::LANES).map(|vector| vector * V::LANES) {
            clamp::store(window.apply(input.add(at)), terms, bounds, out.add(at), non_temporal);
        }
        if whole < cols {
            let mut rest = [0.0; MAX_LANES];
            clamp::store(window.apply(input.add(whole)), terms, bounds, rest.as_mut_ptr(), false);
            V::load(rest.as_ptr()).store_first(out.add(whole), cols - whole);
        }
    }
}
