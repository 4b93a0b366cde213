//! Finds the operands of a chain's links in a tile, and the shape in which the tile runs best.

use super::loops::{self, GROUP, Link, Output, Rows};
use super::{Chain, MAX_LINKS, Op, Source};
use crate::DType;
use crate::host::cast;
use crate::host::grid::Tile;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::simd::Level;
use core::mem::MaybeUninit;

/// With fewer elements, the evaluator is as quick.
const MIN_LEN: usize = 24;
/// Likewise with shorter rows: when they pass down the links in groups, and when each has an operand of its own.
const MIN_COLS: [usize; 2] = [4, 24];

/// The most operands that are staged, and the most columns of each.
const STAGED_OPERANDS: usize = 4;
const STAGED_COLS: usize = 512;

/// One row of a view, repeated, and perhaps converted to floats.
#[derive(Clone, Copy, PartialEq)]
struct Staged {
    view: View2d,
    cols: usize,
    repeats: usize,
    converts: bool,
}

/// An operand that is one row for a whole tile, but is no run of lanes as it lies, is *staged* in some room. This is
/// what the room holds, since the next tile often needs the same.
#[derive(Default)]
pub(in crate::host) struct Staging([Option<Staged>; STAGED_OPERANDS]);

impl Staging {
    #[inline]
    pub fn forget(&mut self) {
        self.0.fill(None);
    }

    unsafe fn stage(&mut self, level: Level, room: *mut [u32], slot: usize, wanted: Staged) -> Rows {
        let (out, Staged { view, cols, repeats, converts }) =
            (room.cast::<u32>().add(slot * STAGED_COLS), wanted);
        if self.0[slot].replace(wanted) != Some(wanted) {
            View2d { strides: [0, view.strides[1]], ..view }.load(level, repeats, cols, out, cols);
            if let Some(lane) = view.dtype.lane().filter(|_| converts) {
                cast::cast(level, lane, DType::F32, out, out, repeats * cols);
            }
        }
        Rows {
            first: out.cast(),
            pitch_bytes: 0,
            col_bytes: view.strides[1].unsigned_abs().min(1) * size_of::<u32>(),
        }
    }
}

/// How a link's operand lies in a tile.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// One lane for the whole tile.
    Scalar,
    /// One lane for each row.
    Column,
    /// The same run of lanes for every row.
    Row,
    /// A scalar and a row that are not lanes as they lie.
    StagedScalar,
    StagedRow,
    /// A run for each row.
    Matrix,
}

impl Form {
    #[inline(always)]
    fn of(op: Op, view: &View2d, converts: bool, rows: usize) -> Option<Self> {
        if op == Op::TakeBytes {
            return (view.strides[1] == 1).then_some(Self::Matrix);
        }
        let (is_lanes, is_one_row) =
            (view.dtype.size_bytes() == 4 && !converts, view.strides[0] == 0 || rows == 1);
        Some(match (is_lanes, view.strides) {
            (true, [_, 0]) => {
                if is_one_row {
                    Self::Scalar
                } else {
                    Self::Column
                }
            }
            (true, [_, 1]) => {
                if is_one_row {
                    Self::Row
                } else {
                    Self::Matrix
                }
            }
            (_, [0, 0]) => Self::StagedScalar,
            (_, [0, _]) => Self::StagedRow,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
struct Bound {
    op: Op,
    view: View2d,
    form: Form,
    converts: bool,
}

/// A softmax's or a norm's terms make up to this many more links.
const MAX_BOUND: usize = MAX_LINKS + 3;

impl Chain {
    /// Stores the chain's values in a tile, unless some operand's rows do not suit it.
    ///
    /// With `affine` terms, the results are first taken to `(x - terms[0]) * terms[1] + terms[2]`.
    ///
    /// Inlined, its buffers would be on the stack of every epilogue.
    #[inline(never)]
    pub unsafe fn run(
        &self,
        job: &Job<'_>,
        tile: &Tile,
        results: &View2d,
        affine: Option<&[f32; 3]>,
        non_temporal: bool,
        (staging, room): (&mut Staging, *mut [u32]),
    ) -> bool {
        let (to, mut bound) = (job.view(0, tile), MaybeUninit::<[Bound; MAX_BOUND]>::uninit());
        if to.strides[1] != 1 || tile.len() < MIN_LEN {
            return false;
        }
        let Some(bound) = self.bind(job, tile, results, affine, bound.as_mut_ptr().cast()) else {
            return false;
        };
        let Some(shape) = Shape::of(
            bound,
            &to,
            tile,
            job.level.widest_lanes(),
            STAGED_OPERANDS.min(room.len() / STAGED_COLS),
        ) else {
            return false;
        };
        let mut links = MaybeUninit::<[Link; MAX_BOUND]>::uninit();
        let links = links.as_mut_ptr().cast::<Link>();
        let mut col = 0;
        while col < shape.cols {
            let (cols, mut slots) = (shape.most_cols.min(shape.cols - col), 0..);
            for (number, &Bound { op, view, form, converts }) in bound.iter().enumerate() {
                let view = view.at(0, col);
                let mut stage = |cols, repeats| {
                    staging.stage(
                        job.level,
                        room,
                        slots.next().unwrap_or(0),
                        Staged { view, cols, repeats, converts },
                    )
                };
                let operand = match form {
                    Form::StagedScalar => stage(1, 1),
                    Form::Row if shape.joined > 1 => stage(cols, shape.joined),
                    Form::StagedRow => stage(cols, shape.joined),
                    _ => shape.rows_of(&view),
                };
                links.add(number).write(Link { op, operand });
            }
            // A softmax's or a norm's next row arrives while this one is stored.
            let ahead_bytes = size_of::<f32>() * if affine.is_some() { cols } else { 512 };
            let output = Output {
                rows: shape.rows_of(&to.at(0, col)),
                non_temporal: non_temporal && self.last.is_none(),
                ahead_bytes,
            };
            let (links, width) = (core::slice::from_raw_parts(links, bound.len()), cols * shape.joined);
            let (rows, rest) = (shape.rows / shape.joined, shape.rows % shape.joined);
            loops::run(job.level, links, &output, 0..rows, width, shape.runs_down);
            if rest > 0 {
                loops::run(job.level, links, &output, rows..rows + 1, rest * cols, false);
            }
            col += cols;
        }
        if let Some(function) = self.last {
            let (runs, len) =
                if to.is_packed(tile.rows, tile.cols) { (1, tile.len()) } else { (tile.rows, tile.cols) };
            for run in (0..runs).map(|row| to.at(row, 0).address().cast::<u32>()) {
                function(job.level, run, &[run.cast_const(); 3], len);
            }
        }
        true
    }

    /// Writes each link with its operand in a tile, and those of `affine`.
    #[inline(always)]
    unsafe fn bind(
        &self,
        job: &Job<'_>,
        tile: &Tile,
        results: &View2d,
        affine: Option<&[f32; 3]>,
        out: *mut Bound,
    ) -> Option<&[Bound]> {
        let mut len = 0;
        let mut push = |op, view: View2d, converts| {
            let form = Form::of(op, &view, converts, tile.rows)?;
            let is_scalar = |form| matches!(form, Form::Scalar | Form::StagedScalar | Form::Column);
            // The loops take both operands of a link in the same way.
            if op == Op::Second && is_scalar((*out.add(len - 1)).form) != is_scalar(form) {
                return None;
            }
            out.add(len).write(Bound { op, view, form, converts });
            len += 1;
            Some(())
        };
        for (op, source) in self.links() {
            let view = match source {
                Source::None => View2d::repeating(&0),
                Source::Constant(bits) => View2d::repeating(bits),
                Source::Operand(operand) | Source::Converted(operand) => job.view((*operand).into(), tile),
                Source::Result if affine.is_some() && *op != Op::Take => return None,
                // Other results may come at the same address, so they are never staged.
                Source::Result if !matches!(results.strides[1], 0 | 1) => return None,
                Source::Result => *results,
            };
            push(*op, view, matches!(source, Source::Converted(_)))?;
            if let (Source::Result, Some([centre, scale, shift])) = (source, affine) {
                for (op, term, neutral) in
                    [(Op::Sub, centre, 0.0), (Op::Mul, scale, 1.0), (Op::Add, shift, 0.0)]
                {
                    if *term != neutral {
                        push(op, View2d { strides: [0, 0], ..View2d::of_lanes(term, 0) }, false)?;
                    }
                }
            }
        }
        Some(core::slice::from_raw_parts(out, len))
    }
}

/// How a tile runs.
struct Shape {
    rows: usize,
    cols: usize,
    /// How many rows run as one, so that they fill whole vectors.
    joined: usize,
    /// The most columns of one pass over the rows.
    most_cols: usize,
    /// Whether a group of vectors lies down a column, and not along a row.
    runs_down: bool,
}

impl Shape {
    /// There is room to stage this many `slots`.
    #[inline(always)]
    fn of(links: &[Bound], to: &View2d, tile: &Tile, lanes: usize, slots: usize) -> Option<Self> {
        let Tile { mut rows, mut cols, .. } = *tile;
        let (mut counts, mut is_packed) = ([0; 6], to.strides[0] == cols as isize);
        for link in links {
            counts[link.form as usize] += 1;
            is_packed &= link.form != Form::Matrix || link.view.strides[0] == cols as isize;
        }
        let (has_columns, staged) = (counts[Form::Column as usize] > 0, counts[Form::StagedRow as usize]);
        let (repeated, mut joined) = (staged + counts[Form::Row as usize], 1);
        let slots = slots.checked_sub(counts[Form::StagedScalar as usize])?;
        if is_packed && !has_columns {
            let period = (lanes >> cols.trailing_zeros().min(lanes.ilog2())).max(1);
            if repeated == 0 {
                (rows, cols) = (1, rows * cols);
            } else if repeated <= slots && period * cols <= STAGED_COLS && rows >= period * GROUP {
                joined = period;
            }
        }
        let (most_cols, width) = (if staged > 0 { STAGED_COLS } else { cols }, cols * joined);
        // Long rows stream better, but the parameters of levels cost much to prepare.
        let runs_down = !has_columns && (width < 2 * GROUP * lanes || to.dtype.size_bytes() == 1);
        let suits = staged <= slots && width >= MIN_COLS[usize::from(has_columns)];
        suits.then_some(Self { rows, cols, joined, most_cols, runs_down })
    }

    #[inline(always)]
    fn rows_of(&self, view: &View2d) -> Rows {
        Rows {
            first: view.address(),
            pitch_bytes: view.pitch_bytes().wrapping_mul(self.joined as isize),
            col_bytes: view.strides[1] as usize * view.dtype.size_bytes(),
        }
    }
}
