//! Folds: how runs of values combine into the running state of a reduction.

use crate::Lane;
use crate::capacities::FAST_PATHS;
use crate::simd::{Level, Vector, prefetch, with_vector};

/// What a reduction knows so far: its value, and a rounding error or an index.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    pub value: u32,
    pub extra: u32,
}

/// An associative way to combine values.
pub(super) trait Fold {
    /// Whether float partial results are added with their rounding error carried.
    const ADDS: bool = false;

    /// The values that change nothing, in the float, signed and unsigned lanes.
    const IDENTITY: (f32, i32, u32);

    fn floats<V: Vector>(a: V, b: V) -> V;
    fn integers(signed: bool, a: u32, b: u32) -> u32;

    /// Takes in one float; `centre` is the reduction's own parameter.
    #[inline(always)]
    fn take<V: Vector>(partial: V, x: V, _centre: V) -> V {
        Self::floats(partial, x)
    }

    #[inline]
    fn start(lane: Lane) -> State {
        let (float, signed, unsigned) = Self::IDENTITY;
        State { value: [float.to_bits(), signed as u32, unsigned][lane as usize], extra: 0 }
    }

    /// Takes a partial result into the state.
    #[inline(always)]
    fn absorb(lane: Lane, state: &mut State, partial: u32) {
        let (sum, x) = (f32::from_bits(state.value), f32::from_bits(partial));
        if lane != Lane::Float {
            state.value = Self::integers(lane == Lane::Signed, state.value, partial);
        } else if Self::ADDS {
            // Kahan's summation, which an infinity would turn into NaN.
            let term = x - f32::from_bits(state.extra);
            let error = (sum + term) - sum - term;
            let error = if error.abs() < f32::INFINITY { error } else { 0.0 };
            *state = State { value: (sum + term).to_bits(), extra: error.to_bits() };
        } else {
            state.value = Self::floats(sum, x).to_bits();
        }
    }
}

macro_rules! folds {
    ($($name:ident $identity:expr, |$a:ident, $b:ident| $floats:expr, |$signed:tt| $integers:expr, {$($more:tt)*};)*) => {$(
        pub(super) struct $name;

        impl Fold for $name {
            const IDENTITY: (f32, i32, u32) = $identity;

            #[inline(always)]
            fn floats<V: Vector>($a: V, $b: V) -> V { $floats }

            #[inline(always)]
            fn integers($signed: bool, $a: u32, $b: u32) -> u32 { $integers }

            $($more)*
        }
    )*};
}

folds! {
    Sum (0.0, 0, 0), |a, b| a + b, |_| a.wrapping_add(b), { const ADDS: bool = true; };
    Product (1.0, 1, 1), |a, b| a * b, |_| a.wrapping_mul(b), {};
    Min (f32::INFINITY, i32::MAX, u32::MAX), |a, b| a.min_or_nan(b),
        |signed| if signed { (a as i32).min(b as i32) as u32 } else { a.min(b) }, {};
    Max (f32::NEG_INFINITY, i32::MIN, 0), |a, b| a.max_or_nan(b),
        |signed| if signed { (a as i32).max(b as i32) as u32 } else { a.max(b) }, {};
    Deviations (0.0, 0, 0), |a, b| a + b, |_| a.wrapping_add(b), {
        const ADDS: bool = true;

        #[inline(always)]
        fn take<V: Vector>(partial: V, x: V, centre: V) -> V {
            partial + (x - centre)
        }
    };
    Squares (0.0, 0, 0), |a, b| a + b, |_| a.wrapping_add(b), {
        const ADDS: bool = true;

        #[inline(always)]
        fn take<V: Vector>(partial: V, x: V, centre: V) -> V {
            (x - centre).fma(x - centre, partial)
        }
    };
}

/// Folds `pairs` pairs of vectors of each of four runs, which memory delivers faster than one.
#[inline(always)]
unsafe fn four_runs<V: Vector, F: Fold>(runs: [*const f32; 4], pairs: usize, centres: [f32; 4]) -> [V; 4] {
    let mut partials = [V::splat(F::IDENTITY.0); 8];
    for pair in 0..pairs {
        for i in 0..8 {
            let x = V::load(runs[i / 2].add((2 * pair + i % 2) * V::LANES));
            partials[i] = F::take(partials[i], x, V::splat(centres[i / 2]));
        }
    }
    let [a, b, c, d, e, f, g, h] = partials;
    [F::floats(a, b), F::floats(c, d), F::floats(e, f), F::floats(g, h)]
}

/// Folds a partial result's lanes, and a run's values from `at` on.
#[inline(always)]
unsafe fn rest_of_run<V: Vector, F: Fold>(
    mut partial: V,
    values: *const f32,
    mut at: usize,
    len: usize,
    centre: f32,
) -> f32 {
    while at + V::LANES <= len {
        partial = F::take(partial, V::load(values.add(at)), V::splat(centre));
        at += V::LANES;
    }
    let (lanes, mut result) = (partial.lanes(), if F::ADDS { partial.sum_lanes() } else { F::IDENTITY.0 });
    for i in 0..if F::ADDS { 0 } else { V::LANES } {
        result = F::floats(result, lanes[i]);
    }
    for at in at..len {
        result = F::take(result, *values.add(at), centre);
    }
    result
}

/// Folds a run of floats.
#[inline(always)]
pub(super) unsafe fn floats_across<V: Vector, F: Fold>(values: *const f32, len: usize, centre: f32) -> f32 {
    if !FAST_PATHS {
        return (0..len).fold(F::IDENTITY.0, |result, at| F::take(result, *values.add(at), centre));
    }
    let quarter = len / (8 * V::LANES) * 2 * V::LANES;
    let runs = [values, values.add(quarter), values.add(2 * quarter), values.add(3 * quarter)];
    let [a, b, c, d] = four_runs::<V, F>(runs, len / (8 * V::LANES), [centre; 4]);
    rest_of_run::<V, F>(F::floats(F::floats(a, b), F::floats(c, d)), values, 4 * quarter, len, centre)
}

/// Folds a run of values into one partial result.
pub(super) unsafe fn across<F: Fold>(
    level: Level,
    lane: Lane,
    values: *const u32,
    len: usize,
    centre: f32,
) -> u32 {
    #[inline(always)]
    unsafe fn integers<F: Fold>(lane: Lane, values: *const u32, len: usize) -> u32 {
        (0..len).fold(F::start(lane).value, |result, at| {
            F::integers(lane == Lane::Signed, result, *values.add(at))
        })
    }
    with_vector!(
        level,
        match lane {
            Lane::Float => floats_across::<V, F>(values.cast(), len, centre).to_bits(),
            _ => integers::<F>(lane, values, len),
        }
    )
}

/// Rows of lanes that are `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub values: *const u32,
    pub pitch: isize,
    pub rows: usize,
    pub cols: usize,
}

impl Rows {
    #[inline(always)]
    pub unsafe fn at(&self, row: usize, col: usize) -> *const u32 {
        self.values.offset(row as isize * self.pitch).add(col)
    }
}

/// Folds each row of floats into its state, about its own centre.
pub(super) unsafe fn each_row<F: Fold>(level: Level, from: Rows, states: *mut State, centres: *const f32) {
    #[inline(always)]
    unsafe fn run<V: Vector, F: Fold>(from: Rows, states: *mut State, centres: *const f32) {
        // Each of four runs goes on through its own share of the rows. Spare ones repeat the last.
        let (share, pairs) = (from.rows.div_ceil(4), from.cols / (2 * V::LANES));
        for first in 0..share {
            let (mut runs, mut run_centres) = ([core::ptr::null(); 4], [0.0; 4]);
            for i in 0..4 {
                let row = (first + i * share).min(from.rows - 1);
                (runs[i], run_centres[i]) = (from.at(row, 0).cast(), *centres.add(row));
            }
            let partials = four_runs::<V, F>(runs, pairs, run_centres);
            for i in (0..4).take_while(|i| first + i * share < from.rows) {
                let result = rest_of_run::<V, F>(
                    partials[i],
                    runs[i],
                    2 * pairs * V::LANES,
                    from.cols,
                    run_centres[i],
                );
                F::absorb(Lane::Float, &mut *states.add(first + i * share), result.to_bits());
            }
        }
    }
    with_vector!(level, run::<V, F>(from, states, centres));
}

/// Folds each column into its state, about its own centre.
pub(super) unsafe fn down<F: Fold>(
    level: Level,
    lane: Lane,
    from: Rows,
    states: *mut State,
    centres: *const f32,
) {
    #[inline(always)]
    unsafe fn columns<V: Vector, F: Fold>(
        from: Rows,
        mut col: usize,
        states: *mut State,
        centres: *const f32,
    ) -> usize {
        while col + V::LANES <= from.cols {
            let (mut partial, centre) = (V::splat(F::IDENTITY.0), V::load(centres.add(col)));
            for row in 0..from.rows {
                prefetch(from.at(row, col).wrapping_add(64));
                partial = F::take(partial, V::load(from.at(row, col).cast()), centre);
            }
            let lanes = partial.lanes();
            for i in 0..V::LANES {
                F::absorb(Lane::Float, &mut *states.add(col + i), lanes[i].to_bits());
            }
            col += V::LANES;
        }
        col
    }
    if lane == Lane::Float {
        let done = with_vector!(level, columns::<V, F>(from, 0, states, centres));
        columns::<f32, F>(from, done, states, centres);
    } else {
        for row in 0..from.rows {
            (0..from.cols).for_each(|col| F::absorb(lane, &mut *states.add(col), *from.at(row, col)));
        }
    }
}

/// A key that orders values as numbers, with NaN above them all.
#[inline(always)]
pub(super) fn order_key(lane: Lane, bits: u32) -> u32 {
    const SIGN: u32 = 1 << 31;
    match lane {
        Lane::Unsigned => bits,
        Lane::Signed => bits ^ SIGN,
        Lane::Float if f32::from_bits(bits).is_nan() => u32::MAX,
        Lane::Float if bits & SIGN == 0 => bits | SIGN,
        Lane::Float => bits.wrapping_neg(),
    }
}
