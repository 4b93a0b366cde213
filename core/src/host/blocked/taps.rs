//! The innermost loops of windows over a patch.

use super::clamp;
use super::fetch::Fetch;
use crate::host::plane::Plane;
use crate::host::simd::{Level, MAX_LANES, Vector, with_vector};

/// How many lines are computed side by side.
pub(super) const LINES: usize = 4;

/// The taps of an average that are added in one run.
const RUN: usize = 64;

/// How a window's taps combine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taps {
    Weighted,
    Sum,
    Max,
}

/// `lines` runs of `len` results, where each run's windows begin at neighbouring floats of a patch.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub patch: *const f32,
    pub lines: usize,
    /// The distance between lines in the patch.
    pub step: usize,
    /// A multiple of [`MAX_LANES`].
    pub len: usize,
    pub offsets: *const u32,
    pub taps: usize,
    /// For each tap, `len` weights, or else one vector that serves the whole run.
    pub weights: *const f32,
    pub weights_vary: bool,
    pub out: *mut f32,
    /// Later input to fetch meanwhile, and its bytes.
    pub ahead: (*const u8, usize),
}

impl Work {
    /// Spreads the fetching of later input over a number of steps.
    #[inline(always)]
    fn fetch(&self, steps: usize) -> Fetch {
        Fetch { next: self.ahead.0, step_bytes: self.ahead.1.div_ceil(steps.max(1)).min(4096) }
    }
}

/// The results of a weighted window of nine taps, whose weights stay in registers.
#[inline(always)]
unsafe fn nine_taps<V: Vector>(from: *const f32, offsets: &[u32; 9], weights: &[V; 9]) -> V {
    let mut sums = [V::load(from) * weights[0], V::load(from.add(offsets[1] as usize)) * weights[1]];
    for tap in 2..9 {
        sums[tap % 2] = V::load(from.add(offsets[tap] as usize)).fma(weights[tap], sums[tap % 2]);
    }
    sums[0] + sums[1]
}

#[inline(always)]
unsafe fn nine_weights<V: Vector>(first: *const f32, pitch: usize) -> [V; 9] {
    let mut weights = [V::zero(); 9];
    for tap in 0..9 {
        weights[tap] = V::load(first.add(tap * pitch));
    }
    weights
}

/// Nine taps, with vectors that run across channels.
#[inline(always)]
unsafe fn nine_by_pixel<V: Vector>(work: Work) {
    let (offsets, mut fetch) = (*work.offsets.cast(), work.fetch(work.len / V::LANES));
    for at in (0..work.len).step_by(V::LANES) {
        fetch.step();
        let weights = nine_weights::<V>(work.weights.add(at), work.len);
        for line in 0..work.lines {
            nine_taps(work.patch.add(line * work.step + at), &offsets, &weights)
                .store(work.out.add(line * work.len + at));
        }
    }
}

/// Nine taps, with vectors that run along the rows of one channel. `cols` results of each are
/// clamped and stored in `to`.
#[inline(always)]
pub(super) unsafe fn nine_by_row<V: Vector>(
    work: Work,
    cols: usize,
    ([scale, bias], bounds): ([f32; 2], [f32; 2]),
    to: Plane,
    streams: bool,
) {
    let (offsets, mut fetch) = (*work.offsets.cast(), work.fetch(work.lines));
    let (weights, terms) = (nine_weights::<V>(work.weights, MAX_LANES), [V::splat(scale), V::splat(bias)]);
    let (first, whole) = (to.address().cast::<f32>(), cols - cols % V::LANES);
    for line in 0..work.lines {
        fetch.step();
        let (from, out) = (work.patch.add(line * work.step), first.offset(line as isize * to.strides[0]));
        for at in (0..whole / V::LANES).map(|vector| vector * V::LANES) {
            clamp::store(nine_taps(from.add(at), &offsets, &weights), terms, bounds, out.add(at), streams);
        }
        if whole < cols {
            let mut rest = [0.0; MAX_LANES];
            clamp::store(
                nine_taps(from.add(whole), &offsets, &weights),
                terms,
                bounds,
                rest.as_mut_ptr(),
                false,
            );
            V::load(rest.as_ptr()).store_first(out.add(whole), cols - whole);
        }
    }
}

/// Takes each tap into the results. `IN_RUNS`, they are sums that are set aside every [`RUN`] taps.
#[inline(always)]
unsafe fn combine<V: Vector, const IN_RUNS: bool>(
    work: Work,
    start: f32,
    take: impl Fn(V, V, *const f32) -> V,
) {
    let (weight_pitch, weight_step) = if work.weights_vary { (work.len, 1) } else { (MAX_LANES, 0) };
    let mut fetch = work.fetch(work.lines.div_ceil(LINES) * work.len / V::LANES);
    for first in (0..work.lines).step_by(LINES) {
        // Spare lines repeat the last.
        let mut lines = [0; LINES];
        for i in 0..LINES {
            lines[i] = (first + i).min(work.lines - 1);
        }
        for vector in 0..work.len / V::LANES {
            let at = vector * V::LANES;
            fetch.step();
            let (mut results, mut totals) = ([V::splat(start); LINES], [V::zero(); LINES]);
            for tap in 0..work.taps {
                let from = work.patch.add(at + *work.offsets.add(tap) as usize);
                let weights = work.weights.wrapping_add(tap * weight_pitch + at * weight_step);
                for i in 0..LINES {
                    results[i] = take(results[i], V::load(from.add(lines[i] * work.step)), weights);
                }
                for i in 0..if IN_RUNS && tap % RUN == RUN - 1 { LINES } else { 0 } {
                    (totals[i], results[i]) = (totals[i] + results[i], V::zero());
                }
            }
            for i in 0..LINES {
                (if IN_RUNS { totals[i] + results[i] } else { results[i] })
                    .store(work.out.add(lines[i] * work.len + at));
            }
        }
    }
}

impl Taps {
    /// What padding holds, which is also where each result starts.
    pub fn neutral(self) -> f32 {
        if self == Self::Max { f32::NEG_INFINITY } else { 0.0 }
    }

    pub unsafe fn combine(self, level: Level, work: Work) {
        let start = self.neutral();
        with_vector!(
            level,
            match self {
                Self::Weighted if work.taps == 9 && work.weights_vary => nine_by_pixel::<V>(work),
                Self::Weighted => combine::<V, false>(
                    work,
                    start,
                    #[inline(always)]
                    |sum, x, w| x.fma(V::load(w), sum)
                ),
                Self::Sum => combine::<V, true>(
                    work,
                    start,
                    #[inline(always)]
                    |sum, x, _| sum + x
                ),
                Self::Max => combine::<V, false>(
                    work,
                    start,
                    #[inline(always)]
                    |max, x, _| x.max_or_nan(max)
                ),
            }
        );
    }
}
