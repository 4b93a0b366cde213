//! `Reduce`: folds the prologue's values over the reduced axes.

use super::cast::keeps_bits;
use super::evaluator::{Evaluator, capacity, value_lane};
use super::fold::{self, Deviations, Fold, Rows, SCALAR_RUN, Squares, State, THIN_COLS};
use super::grid::{Grid, PerAxis, Tile, div_up, stride};
use super::if_fast::IfFast;
use super::job::Job;
use super::narrow;
use super::view::View2d;
use crate::capacities::{FAST_PATHS, REDUCTION_STATES};
use crate::elementwise::{Elementwise, Loop};
use crate::expr::{Node, Step};
use crate::simd::Level;
use crate::{DType, Lane, Layout};
use core::mem::MaybeUninit;
use core::ops::Range;

/// A long reduction with few results is divided into at most this many parts, whatever the number of
/// workers, so that the result does not depend on it.
const PARTS: usize = 32;
/// The least elements of such a part.
const PART_ELEMENTS: usize = 32 * 1024;

/// The most values that are folded before their rounding error is carried.
const PLAIN_RUN: usize = 16 * 1024;
/// About the elements of the results whose runs are read side by side.
const ABREAST_ELEMENTS: usize = 256 * 1024;

/// Folds each column of some rows into its own state.
type Down = unsafe fn(Level, Lane, Rows, first: usize, *mut State, centres: *const f32);

/// Folds each row into its own state.
type EachRow = unsafe fn(Level, Rows, *mut State, centres: *const f32);

/// Finds means as the first value plus the mean distance from it, so that a large one loses no digits.
struct Centring {
    first_values: unsafe fn(&Nest<'_>, &mut Evaluator<'_>, &Tile, centres: *mut f32),
    distances: Reducer,
}

/// One kind of reduction. `first` is the index of the first value among the reduced axes.
pub(super) struct Reducer {
    start: fn(Lane) -> State,
    across: unsafe fn(Level, Lane, *const u32, len: usize, first: usize, &mut State, centre: f32),
    down: IfFast<Down>,
    each_row: IfFast<Option<EachRow>>,
    /// The elementwise op of a minimum or a maximum, which narrow integers need not be widened for.
    extreme: IfFast<Option<&'static Elementwise>>,
    /// Whether it adds its values up, if they are integers.
    adds: IfFast<bool>,
    /// Takes in the state of later values.
    merge: fn(Lane, &mut State, State),
    /// The result is an index, so the reduced axes keep their order.
    indexes: bool,
    /// Without it, centres are 0.
    centre: Option<&'static Centring>,
}

impl Reducer {
    pub const fn of<F: Fold>() -> Self {
        unsafe fn across<F: Fold>(
            level: Level,
            lane: Lane,
            values: *const u32,
            len: usize,
            _: usize,
            state: &mut State,
            centre: f32,
        ) {
            F::absorb(lane, state, fold::across::<F>(level, lane, values, len, centre));
        }
        unsafe fn down<F: Fold>(
            level: Level,
            lane: Lane,
            from: Rows,
            _: usize,
            states: *mut State,
            centres: *const f32,
        ) {
            fold::down::<F>(level, lane, from, states, centres);
        }
        Self {
            start: F::start,
            across: across::<F>,
            down: IfFast::new(down::<F>),
            each_row: IfFast::new(Some(fold::each_row::<F>)),
            extreme: IfFast::new(None),
            adds: IfFast::new(F::ADDS),
            merge: |lane, state, later| F::absorb(lane, state, later.value),
            indexes: false,
            centre: None,
        }
    }

    /// A minimum or a maximum, which is `op` of two values.
    pub const fn extreme<F: Fold>(op: &'static Elementwise) -> Self {
        Self { extreme: IfFast::new(Some(op)), ..Self::of::<F>() }
    }

    /// The index of the first value that `F`, a minimum or a maximum, picks.
    pub const fn index_of<F: Fold>() -> Self {
        unsafe fn across<F: Fold>(
            level: Level,
            lane: Lane,
            values: *const u32,
            len: usize,
            first: usize,
            state: &mut State,
            _: f32,
        ) {
            let value = fold::across::<F>(level, lane, values, len, 0.0);
            fold::take_index::<F>(lane, state, State { value, extra: u32::MAX });
            if state.extra == u32::MAX {
                state.extra = (first + fold::find(level, lane, values, len, value)) as u32;
            }
        }
        Self {
            start: F::start,
            across: across::<F>,
            down: IfFast::new(fold::index_down::<F>),
            each_row: IfFast::new(None),
            extreme: IfFast::new(None),
            adds: IfFast::new(false),
            merge: fold::take_index::<F>,
            indexes: true,
            centre: None,
        }
    }

    /// The values or the indices in a row of states.
    #[inline(always)]
    unsafe fn results(&self, states: *const State) -> View2d {
        let first = if self.indexes { &raw const (*states).extra } else { &raw const (*states).value };
        View2d { strides: [0, 2], ..View2d::of_lanes(first, 0) }
    }

    pub const SQUARED_DEVIATIONS: Self = Self {
        centre: Some(&Centring { first_values, distances: Self::of::<Deviations>() }),
        ..Self::of::<Squares>()
    };
}

unsafe fn first_values(nest: &Nest<'_>, evaluator: &mut Evaluator<'_>, results: &Tile, centres: *mut f32) {
    let (mut firsts, capacity) = (*results, capacity(nest.job.command).max(1));
    for start in (0..if nest.reduced.len() > 0 { results.cols } else { 0 }).step_by(capacity) {
        firsts.cols = capacity.min(results.cols - start);
        centres.add(start).copy_from_nonoverlapping(evaluator.prologue(&firsts).cast(), firsts.cols);
        firsts.index[results.col_axis()] += firsts.cols;
    }
}

/// The loop nest of one reduction.
struct Nest<'a> {
    job: &'a Job<'a>,
    lane: Lane,
    /// The axes of the results, in tiles of one row.
    kept: Grid,
    /// The reduced axes, in tiles of one row.
    reduced: Grid,
    shortcuts: IfFast<Shortcuts>,
}

/// How the values are walked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Walk {
    /// One result at a time, with vectors along the reduced axis.
    #[default]
    Across,
    /// Likewise, but the runs of several results are read side by side.
    Abreast,
    /// Vectors run along the results.
    Down,
}

/// What only saves time. The default suits every reduction.
#[derive(Clone, Copy, Default)]
struct Shortcuts {
    walk: Walk,
    /// The operand whose lanes are the prologue's values, as they lie.
    plain: Option<usize>,
    /// If its elements are narrow instead, what folds most of them first.
    narrow: Option<Narrow>,
}

#[derive(Clone, Copy)]
enum Narrow {
    /// The loop of a minimum or a maximum.
    Extreme(Loop),
    SumOfBytes,
}

/// The operand that a node loads.
fn loaded(node: &Node) -> Option<usize> {
    if let Step::Load(operand) = node.step { Some(operand.into()) } else { None }
}

impl Shortcuts {
    fn new(job: &Job<'_>, input: &Layout, kept: &Grid, reduced: &Grid, reducer: &Reducer) -> Self {
        let (prologue, capacity): (&[Node], _) = (&job.command.prologue, capacity(job.command));
        let (along_kept, along_reduced) = (stride(input, kept.axis(0)), stride(input, reduced.axis(0)));
        let (results, run) = (kept.sizes[0], reduced.sizes[0]);
        // A search gains nothing from a few columns.
        let fewest = if reducer.indexes { 8 } else { 2 };
        let results_are_closer =
            along_kept.unsigned_abs() < along_reduced.unsigned_abs() && results >= fewest;
        let down = results_are_closer || (run < 16 && results > run);
        // Thin rows are folded together, for which the evaluator packs them.
        let is_run = if down { along_kept == 1 && results >= THIN_COLS } else { along_reduced == 1 };
        let is_long = down || run >= 256;
        let extreme = (reducer.extreme.get().copied().flatten())
            .filter(|_| prologue.len() == 1)
            .and_then(|op| op.form(input.dtype.lane()?)?.narrow(input.dtype.size_bytes()));
        let sums_bytes = reducer.adds.get() == Some(&true)
            && matches!(input.dtype, DType::I8 | DType::U8)
            && match prologue {
                [only] => loaded(only).is_some(),
                [first, Node { step: Step::Cast(0), dtype }] => {
                    loaded(first).is_some() && keeps_bits(input.dtype, *dtype)
                }
                _ => false,
            };
        let narrow = (extreme.map(Narrow::Extreme).or(sums_bytes.then_some(Narrow::SumOfBytes)))
            .filter(|_| is_run && is_long && job.level.has_vectors());
        let is_lanes = input.dtype.size_bytes() == 4 && is_run && prologue.len() == 1;
        let plain = prologue.first().and_then(loaded).filter(|_| is_lanes || narrow.is_some());
        let longest = if plain.is_some() { PLAIN_RUN } else { capacity / 4 };
        let walk = match () {
            () if down => Walk::Down,
            () if run < longest && results >= 4 && narrow.is_none() => Walk::Abreast,
            () => Walk::Across,
        };
        Self { walk, plain, narrow }
    }
}

pub(super) unsafe fn run(job: &Job<'_>, reducer: &Reducer) {
    let nest = &Nest::new(job, reducer);
    let kept = &nest.kept;
    let count = nest.reduced.len();
    let parts = div_up(count.saturating_mul(kept.len()), PART_ELEMENTS).min(PARTS).min(nest.reduced.tiles());
    if FAST_PATHS && parts > 1 && kept.len() < PARTS {
        // Few results: the workers share each one.
        kept.visit(&PerAxis::default(), 0..kept.tiles(), &mut |tile| {
            nest.produce_in_parts(reducer, tile, parts)
        });
    } else {
        job.for_tiles(kept, count.max(1), &|evaluator, tile| nest.produce(reducer, evaluator, tile));
    }
}

impl<'a> Nest<'a> {
    #[inline(never)]
    fn new(job: &'a Job<'a>, reducer: &Reducer) -> Self {
        let (command, rank) = (job.command, job.layout(0).rank());
        let input = job.layout(command.prologue.iter().find_map(loaded).unwrap_or(0));
        let mut kept = Grid::new(&command.domain, 0..rank);
        let mut reduced = Grid::new(&command.domain, rank..command.domain.len());
        if FAST_PATHS {
            kept.sort_by(input);
            if !reducer.indexes {
                reduced.sort_by(input);
            }
        }
        kept.merge(&command.operands);
        reduced.merge(&command.operands);
        let shortcuts = IfFast::with(|| Shortcuts::new(job, input, &kept, &reduced, reducer));
        let Shortcuts { walk, plain, narrow } = shortcuts.get().copied().unwrap_or_default();
        let (capacity, has_vectors) = (capacity(command), job.level.has_vectors());
        let worker_share = |kept: &Grid| div_up(kept.sizes[0], job.worker_count());
        match walk {
            Walk::Across => {
                kept.limit_tiles(div_up(PART_ELEMENTS / 4, reduced.len()).min(REDUCTION_STATES), 1);
                let run = if narrow.is_some() { narrow::LONGEST_RUN } else { PLAIN_RUN };
                // Firmware's evaluator leaves packed words where they lie.
                let is_in_place = !FAST_PATHS
                    && command.prologue.len() == 1
                    && loaded(&command.prologue[0]).is_some()
                    && (input.dtype.size_bytes(), stride(input, reduced.axis(0))) == (4, 1);
                let most = if is_in_place { SCALAR_RUN } else { capacity };
                reduced.limit_tiles(if plain.is_some() && has_vectors { run } else { most }, 1);
            }
            Walk::Abreast if plain.is_none() => {
                let run = reduced.sizes[0].max(1);
                kept.limit_tiles((capacity / run).min(worker_share(&kept)).min(REDUCTION_STATES), 1);
                reduced.limit_tiles(run, 1);
            }
            Walk::Abreast => {
                let rows = div_up(ABREAST_ELEMENTS, reduced.len()).min(worker_share(&kept));
                kept.limit_tiles(rows.next_multiple_of(4).min(REDUCTION_STATES), 1);
                reduced.limit_tiles(if has_vectors { PLAIN_RUN / 4 } else { capacity / 4 }, 1);
            }
            Walk::Down => {
                let cols = if plain.is_some() { REDUCTION_STATES } else { (capacity / 8).max(8) };
                // Short rows of narrow elements fold quickly only while they are whole, and so one run.
                let least_share = if narrow.is_some() { 512 } else { 32 };
                kept.limit_tiles(cols.min(worker_share(&kept).next_multiple_of(least_share)), 1);
                let rows = if plain.is_some() { 16 } else { capacity / cols.min(kept.sizes[0]).max(1) };
                let is_thin = kept.sizes[0] < THIN_COLS.min(cols + 1);
                let rows = match narrow {
                    Some(_) => (narrow::LONGEST_RUN / kept.sizes[0].max(1)).max(32),
                    None => rows.min(if is_thin { 64 * THIN_COLS } else { 64 }),
                };
                reduced.limit_tiles(rows, 1);
            }
        }
        Self { job, lane: value_lane(&command.prologue), kept, reduced, shortcuts }
    }

    #[inline(always)]
    fn shortcuts(&self) -> Shortcuts {
        self.shortcuts.get().copied().unwrap_or_default()
    }

    /// Computes and stores the results of one row of the destination.
    unsafe fn produce(&self, reducer: &Reducer, evaluator: &mut Evaluator<'_>, results: &Tile) {
        let mut states = MaybeUninit::<[State; REDUCTION_STATES]>::uninit();
        let mut centres = MaybeUninit::<[f32; REDUCTION_STATES]>::uninit();
        let (states, centres) = (states.as_mut_ptr().cast::<State>(), centres.as_mut_ptr().cast::<f32>());
        centres.write_bytes(0, results.cols);
        if let Some(centre) = reducer.centre {
            (centre.first_values)(self, evaluator, results, centres);
            self.fold(&centre.distances, evaluator, results, 0..self.reduced.tiles(), states, centres);
            self.add_mean_distances(results, states, centres);
        }
        self.fold(reducer, evaluator, results, 0..self.reduced.tiles(), states, centres);
        evaluator.finish(results, reducer.results(states));
    }

    /// [`produce`](Self::produce) for fewer than [`PARTS`] results. This thread takes parts too, so it
    /// holds no evaluator meanwhile: two would double its stack.
    #[inline(never)]
    unsafe fn produce_in_parts(&self, reducer: &Reducer, results: &Tile, parts: usize) {
        let (mut states, mut centres) = ([State::default(); PARTS], [0.0; PARTS]);
        let (states, centres) = (states.as_mut_ptr(), centres.as_mut_ptr());
        if let Some(centre) = reducer.centre {
            self.briefly(&|evaluator| (centre.first_values)(self, evaluator, results, centres));
            self.fold_in_parts(&centre.distances, results, parts, states, centres);
            self.add_mean_distances(results, states, centres);
        }
        self.fold_in_parts(reducer, results, parts, states, centres);
        self.briefly(&|evaluator| evaluator.finish(results, reducer.results(states)));
    }

    #[inline(never)]
    fn briefly(&self, body: &dyn Fn(&mut Evaluator<'_>)) {
        self.job.with_evaluator(body);
    }

    #[inline]
    unsafe fn add_mean_distances(&self, results: &Tile, states: *const State, centres: *mut f32) {
        let count = self.reduced.len().max(1) as f32;
        (0..results.cols).for_each(|i| *centres.add(i) += f32::from_bits((*states.add(i)).value) / count);
    }

    #[inline(never)]
    unsafe fn fold_in_parts(
        &self,
        pass: &Reducer,
        results: &Tile,
        parts: usize,
        states: *mut State,
        centres: *const f32,
    ) {
        let mut partials = [[State::default(); PARTS]; PARTS];
        let (shared, tiles) = (partials.as_mut_ptr(), self.reduced.tiles());
        let each = div_up(tiles, parts);
        self.job.split(parts, parts * PART_ELEMENTS, &|mine, _| {
            for part in mine {
                let (numbers, states) =
                    (tiles.min(part * each)..tiles.min((part + 1) * each), shared.add(part).cast());
                self.job.with_evaluator(|evaluator| {
                    self.fold(pass, evaluator, results, numbers, states, centres)
                });
            }
        });
        for col in 0..results.cols.min(PARTS) {
            let mut state = (pass.start)(self.lane);
            partials.iter().take(parts).for_each(|part| (pass.merge)(self.lane, &mut state, part[col]));
            *states.add(col) = state;
        }
    }

    /// Folds some tiles of the reduced axes into fresh states, one for each column of `results`.
    unsafe fn fold(
        &self,
        pass: &Reducer,
        evaluator: &mut Evaluator<'_>,
        results: &Tile,
        numbers: Range<usize>,
        states: *mut State,
        centres: *const f32,
    ) {
        let (level, lane, kept_axis) = (self.job.level, self.lane, results.col_axis());
        let start = (pass.start)(lane);
        (0..results.cols).for_each(|col| *states.add(col) = start);
        if let (Walk::Down, Some(down)) = (self.shortcuts().walk, pass.down.get()) {
            return self.reduced.visit(&results.index, numbers, &mut |run| {
                let tile =
                    Tile { axes: [run.axes[1], results.axes[1]], rows: run.cols, cols: results.cols, ..*run };
                let from = self.values(evaluator, &tile);
                down(level, lane, from, self.reduced.number(&run.index), states, centres);
            });
        }
        if let (Walk::Abreast, Some(each_row)) = (self.shortcuts().walk, pass.each_row.get()) {
            return self.reduced.visit(&results.index, numbers, &mut |run| {
                let tile = Tile { axes: [results.axes[1], run.axes[1]], rows: results.cols, ..*run };
                let (from, first) = (self.values(evaluator, &tile), self.reduced.number(&run.index));
                if let (Some(each_row), Lane::Float) = (each_row, lane) {
                    return each_row(level, from, states, centres);
                }
                for row in 0..from.rows {
                    (pass.across)(
                        level,
                        lane,
                        from.at(row, 0),
                        from.cols,
                        first,
                        &mut *states.add(row),
                        *centres.add(row),
                    );
                }
            });
        }
        let mut origin = results.index;
        for col in 0..results.cols {
            self.reduced.visit(&origin, numbers.clone(), &mut |run| {
                let (Rows { values, cols, .. }, first) =
                    (self.values(evaluator, run), self.reduced.number(&run.index));
                (pass.across)(level, lane, values, cols, first, &mut *states.add(col), *centres.add(col));
            });
            origin[kept_axis] += 1;
        }
    }

    /// The prologue's values in a tile, or fewer that fold to the same.
    #[inline(always)]
    unsafe fn values(&self, evaluator: &mut Evaluator<'_>, tile: &Tile) -> Rows {
        let (Shortcuts { walk, plain, narrow }, &Tile { rows, cols, .. }) = (self.shortcuts(), tile);
        match (plain.map(|operand| self.job.view(operand, tile)), narrow) {
            (Some(view), Some(Narrow::SumOfBytes)) => {
                narrow::sum(self.job.level, view, [rows, cols], walk == Walk::Down, evaluator)
            }
            (Some(view), Some(Narrow::Extreme(op))) => {
                narrow::fold(self.job.level, op, view, [rows, cols], walk == Walk::Down, evaluator)
            }
            (Some(view), None) => Rows { values: view.address().cast(), pitch: view.strides[0], rows, cols },
            (None, _) => Rows { values: evaluator.prologue(tile), pitch: cols as isize, rows, cols },
        }
    }
}
