//! Folds: how runs of values combine into the running state of a reduction.

use crate::Lane;
use crate::capacities::FAST_PATHS;
use crate::simd::{Level, Vector, prefetch, with_vector};
use core::mem::MaybeUninit;

/// Evaluates `$body` with the lane as the constant `LANE`, so that a loop in it has no branch.
macro_rules! with_lane {
    ($lane:expr, $body:expr) => {{
        // The level's vectors come from the compiler.
        let _ = V::LANES;
        with_lane!($lane, $body, Float Signed Unsigned)
    }};
    ($lane:expr, $body:expr, $($variant:ident)*) => {
        match $lane {
            $(Lane::$variant => {
                const LANE: Lane = Lane::$variant;
                $body
            })*
        }
    };
}

/// The most terms that a processor without vectors adds before their rounding error is carried.
pub(super) const SCALAR_RUN: usize = 256;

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
        let mut result = F::start(lane).value;
        for at in 0..len {
            result = F::integers(lane == Lane::Signed, result, *values.add(at));
        }
        result
    }
    with_vector!(
        level,
        match lane {
            Lane::Float => floats_across::<V, F>(values.cast(), len, centre).to_bits(),
            Lane::Signed if FAST_PATHS => integers::<F>(Lane::Signed, values, len),
            _ => integers::<F>(if FAST_PATHS { Lane::Unsigned } else { lane }, values, len),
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

/// The most columns whose partial results are held at once.
const DOWN_COLS: usize = 256;
/// Packed rows of fewer columns than this are folded this many at a time, as one wide row.
pub(super) const THIN_COLS: usize = 16;

/// Folds each column into its state, about its own centre.
pub(super) unsafe fn down<F: Fold>(
    level: Level,
    lane: Lane,
    mut from: Rows,
    states: *mut State,
    centres: *const f32,
) {
    let mut partials = MaybeUninit::<[u32; DOWN_COLS]>::uninit();
    let (partials, cols) = (partials.as_mut_ptr().cast::<u32>(), from.cols);
    if cols < THIN_COLS && from.pitch == cols as isize && from.rows >= 2 * THIN_COLS {
        let mut repeated = MaybeUninit::<[f32; DOWN_COLS]>::uninit();
        let (repeated, width) = (repeated.as_mut_ptr().cast::<f32>(), THIN_COLS * cols);
        for start in (0..THIN_COLS).map(|row| row * cols) {
            (0..cols).for_each(|col| *repeated.add(start + col) = *centres.add(col));
        }
        let wide = Rows { pitch: width as isize, rows: from.rows / THIN_COLS, cols: width, ..from };
        fold_columns::<F>(level, lane, wide, partials, repeated);
        absorb_rows::<F>(level, lane, partials, THIN_COLS, cols, states);
        from = Rows { values: wide.at(wide.rows, 0), rows: from.rows % THIN_COLS, ..from };
    }
    for col in (0..if from.rows > 0 { cols } else { 0 }).step_by(DOWN_COLS) {
        let part = Rows { values: from.at(0, col), cols: DOWN_COLS.min(cols - col), ..from };
        fold_columns::<F>(level, lane, part, partials, centres.add(col));
        absorb_rows::<F>(level, lane, partials, 1, part.cols, states.add(col));
    }
}

/// Writes the partial result of each column.
#[inline(never)]
unsafe fn fold_columns<F: Fold>(level: Level, lane: Lane, from: Rows, out: *mut u32, centres: *const f32) {
    #[inline(always)]
    unsafe fn floats<V: Vector, F: Fold>(from: Rows, out: *mut u32, centres: *const f32) {
        for vector in 0..from.cols.div_ceil(V::LANES) {
            // The last vector overlaps the one before it.
            let col = (vector * V::LANES).min(from.cols - V::LANES);
            let (mut partial, centre) = (V::splat(F::IDENTITY.0), V::load(centres.add(col)));
            for row in 0..from.rows {
                prefetch(from.at(row, col).wrapping_add(64));
                partial = F::take(partial, V::load(from.at(row, col).cast()), centre);
            }
            partial.store(out.add(col).cast());
        }
    }
    #[inline(always)]
    unsafe fn integers<F: Fold>(signed: bool, from: Rows, out: *mut u32) {
        /// So many columns stay in registers.
        const BLOCK: usize = 32;
        let whole = from.cols - from.cols % BLOCK;
        for col in (0..whole).step_by(BLOCK) {
            let mut partials = *from.at(0, col).cast::<[u32; BLOCK]>();
            for row in 1..from.rows {
                for i in 0..BLOCK {
                    partials[i] = F::integers(signed, partials[i], *from.at(row, col + i));
                }
            }
            *out.add(col).cast() = partials;
        }
        out.add(whole).copy_from_nonoverlapping(from.at(0, whole), from.cols - whole);
        for row in 1..from.rows {
            for col in whole..from.cols {
                *out.add(col) = F::integers(signed, *out.add(col), *from.at(row, col));
            }
        }
    }
    with_vector!(
        if from.cols < level.lanes() { Level::Portable } else { level },
        match lane {
            Lane::Float => floats::<V, F>(from, out, centres),
            Lane::Signed => integers::<F>(true, from, out),
            Lane::Unsigned => integers::<F>(false, from, out),
        }
    );
}

/// Takes packed rows of partial results into the states of their columns.
#[inline(never)]
unsafe fn absorb_rows<F: Fold>(
    level: Level,
    lane: Lane,
    partials: *const u32,
    rows: usize,
    cols: usize,
    states: *mut State,
) {
    for partials in (0..rows).map(|row| partials.add(row * cols)) {
        with_vector!(
            level,
            with_lane!(
                lane,
                for col in 0..cols {
                    F::absorb(LANE, &mut *states.add(col), *partials.add(col));
                }
            )
        );
    }
}

/// Takes a later value and its index into the state of a search for the first value that `F` picks.
#[inline(always)]
pub(super) fn take_index<F: Fold>(lane: Lane, state: &mut State, later: State) {
    let mut picked = *state;
    F::absorb(lane, &mut picked, later.value);
    let extra = if is_found(lane, state.value, picked.value) { state.extra } else { later.extra };
    *state = State { value: picked.value, extra };
}

/// Whether a value is the extreme that was picked among it and others. If it is NaN, so is that.
#[inline(always)]
fn is_found(lane: Lane, value: u32, extreme: u32) -> bool {
    let float = f32::from_bits(value);
    if lane == Lane::Float { (float == f32::from_bits(extreme)) | float.is_nan() } else { value == extreme }
}

/// The first place of a run's extreme.
pub(super) unsafe fn find(level: Level, lane: Lane, values: *const u32, len: usize, extreme: u32) -> usize {
    if !FAST_PATHS {
        return (0..len).position(|at| is_found(lane, *values.add(at), extreme)).unwrap_or(0);
    }
    // Without a branch, the search runs in vectors.
    with_vector!(
        level,
        with_lane!(lane, {
            let mut first = u32::MAX;
            for at in 0..len {
                first =
                    first.min(if is_found(LANE, *values.add(at), extreme) { at as u32 } else { u32::MAX });
            }
            first as usize
        })
    )
}

/// Searches each column on, in rows that are numbered from `first`.
pub(super) unsafe fn index_down<F: Fold>(
    level: Level,
    lane: Lane,
    from: Rows,
    first: usize,
    states: *mut State,
    _: *const f32,
) {
    with_vector!(
        level,
        with_lane!(
            lane,
            for row in 0..from.rows {
                for col in 0..from.cols {
                    let later = State { value: *from.at(row, col), extra: (first + row) as u32 };
                    take_index::<F>(LANE, &mut *states.add(col), later);
                }
            }
        )
    );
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
