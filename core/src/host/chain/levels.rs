//! The chain that makes 8-bit levels of i32 sums, as one loop.
//!
//! It ends every layer of a quantized model, and can cost more than the layer's products. So it does without the
//! walk down the links, and a vector of each parameter is prepared once for many rows.

use super::Op;
use super::loops::{Link, Rows};
use crate::simd::integers::{Integers, Rounding};
use crate::simd::{Level, Vector, with_widest_vector};
use core::ops::Range;

/// The most rows that pass while a vector of parameters stays in registers. Their sums stay in the first cache.
const ROWS: usize = 64;

/// How sums become steps from the zero point.
#[derive(Clone, Copy)]
enum Factor {
    /// By a multiplier and a shift.
    FixedPoint(Rounding, [Rows; 2]),
    /// By a float, rounding to even.
    Float(Rows),
}

/// Such a chain, with its operands in a tile.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    sums: Rows,
    bias: Rows,
    factor: Factor,
    /// The least and the greatest steps.
    bounds: [i32; 2],
    zero_point: i32,
    to: Rows,
}

impl Levels {
    /// `None` unless the links are of this form, and all rows have the same parameters.
    #[inline]
    pub unsafe fn of(links: &[Link], to: Rows) -> Option<Self> {
        use Op::*;
        let [Link { op: Take, operand: sums }, rest @ .., last @ Link { op: AddI32, .. }] = links else {
            return None;
        };
        if rest.iter().chain([last]).any(|link| link.operand.pitch_bytes != 0) {
            return None;
        }
        let (bias, rest) = match rest {
            [Link { op: AddI32, operand }, rest @ ..] => (*operand, rest),
            _ => (Rows { first: (&0u32 as *const u32).cast(), pitch_bytes: 0, col_bytes: 0 }, rest),
        };
        let [scaling @ .., low, high] = rest else { return None };
        let lane = |link: &Link| *link.operand.first.cast::<i32>();
        let (factor, bounds) = match (scaling, low.op) {
            ([multiplier @ Link { op: Requantize | RequantizeOnce, .. }, shift], ClampI32) => {
                let rounding = if multiplier.op == Requantize { Rounding::Twice } else { Rounding::Once };
                (Factor::FixedPoint(rounding, [multiplier.operand, shift.operand]), [lane(low), lane(high)])
            }
            ([Link { op: ToFloat, .. }, Link { op: Mul, operand }], Nearest) => {
                (Factor::Float(*operand), [low, high].map(|link| f32::from_bits(lane(link) as u32) as i32))
            }
            _ => return None,
        };
        let suits = to.col_bytes == 1 && sums.col_bytes > 0 && last.operand.col_bytes == 0;
        suits.then(|| Self { sums: *sums, bias, factor, bounds, zero_point: lane(last), to })
    }

    pub unsafe fn run(&self, level: Level, rows: Range<usize>, cols: usize) {
        let (Factor::FixedPoint(_, [factor, _]) | Factor::Float(factor)) = self.factor;
        let lanes = level.widest_lanes();
        if rows.len() == 1 && cols >= 2 * lanes && (self.bias.col_bytes, factor.col_bytes) == (0, 0) {
            // A long row with one set of parameters is a column of vectors.
            let [sums, to] = [self.sums, self.to].map(|all| Rows {
                first: all.at(rows.start, 0),
                pitch_bytes: (lanes * all.col_bytes) as isize,
                ..all
            });
            let (column, whole) = (Self { sums, to, ..*self }, cols / lanes);
            column.run_rows(level, 0..whole, lanes);
            return column.run_rows(level, whole..whole + 1, cols % lanes);
        }
        for first in rows.clone().step_by(ROWS) {
            self.run_rows(level, first..rows.end.min(first + ROWS), cols);
        }
    }

    unsafe fn run_rows(&self, level: Level, rows: Range<usize>, cols: usize) {
        with_widest_vector!(level, {
            let mut col = 0;
            while col + V::LANES <= cols {
                self.run_column::<V, false>(rows.clone(), col, V::LANES);
                col += V::LANES;
            }
            if V::LANES > 1 && col < cols {
                self.run_column::<V, true>(rows, col, cols - col);
            }
        });
    }

    /// One vector of each row, or with `PARTIAL` its first `lanes`.
    #[inline(always)]
    unsafe fn run_column<V: Integers, const PARTIAL: bool>(
        self,
        rows: Range<usize>,
        col: usize,
        lanes: usize,
    ) {
        macro_rules! load {
            ($from:expr) => {
                if PARTIAL { V::load_first($from.cast(), lanes) } else { V::load($from.cast()) }
            };
        }
        macro_rules! parameter {
            ($rows:expr) => {
                if $rows.col_bytes == 0 { V::splat(*$rows.first.cast()) } else { load!($rows.at(0, col)) }
            };
        }
        let (bias, zero_point) = (parameter!(self.bias), V::splat_i32(self.zero_point));
        let ([low, high], pitches) = (self.bounds, [self.sums.pitch_bytes, self.to.pitch_bytes]);
        let (mut from, mut to) = (self.sums.at(rows.start, col), self.to.at(rows.start, col).cast_mut());
        let rows = rows.len();
        /// Stores the steps of each row's sums with their bias, which `$bounded` keeps within the bounds.
        macro_rules! each_row {
            (|$sums:ident| $bounded:expr) => {
                each_row!(|$sums, to| match PARTIAL {
                    true => $bounded.add_i32(zero_point).store_first_bytes(to, lanes),
                    false => $bounded.add_i32(zero_point).store_bytes(to),
                })
            };
            (|$sums:ident, $to:ident| $store:expr) => {
                for _ in 0..rows {
                    let ($sums, $to) = (load!(from).add_i32(bias), to);
                    (from, to) = (from.wrapping_offset(pitches[0]), to.wrapping_offset(pitches[1]));
                    $store;
                }
            };
        }
        let (rounding, multiplier, shift) = match self.factor {
            Factor::Float(scale) => {
                let (scale, low, high) = (parameter!(scale), V::splat(low as f32), V::splat(high as f32));
                return each_row!(
                    |sums| super::loops::bounded(sums.int_to_float() * scale, low, high).nearest_i32()
                );
            }
            Factor::FixedPoint(rounding, [multiplier, shift]) => {
                (rounding, parameter!(multiplier), parameter!(shift))
            }
        };
        let is_any_i8 =
            !PARTIAL && [low, high].map(|bound| bound.wrapping_add(self.zero_point)) == [-128, 127];
        let (is_relu, low, high) = (low >= 0, V::splat_i32(low), V::splat_i32(high));
        if !shift.are_negative(lanes) {
            return match rounding {
                Rounding::Twice => each_row!(|sums| sums.requantize(multiplier, shift).clamp_i32(low, high)),
                Rounding::Once => {
                    each_row!(|sums| sums.requantize_once(multiplier, shift).clamp_i32(low, high))
                }
            };
        }
        let bits = V::splat_i32(0).sub_i32(shift.clamp_i32(V::splat_i32(-31), V::splat_i32(-1)));
        macro_rules! steps {
            ($sums:ident, $negatives:literal) => {
                $sums.scale_down::<$negatives>(multiplier, bits, rounding)
            };
        }
        match (is_relu, is_any_i8) {
            (true, true) => {
                each_row!(|sums, to| steps!(sums, false).add_i32(zero_point).store_saturated_i8(to))
            }
            (false, true) => {
                each_row!(|sums, to| steps!(sums, true).add_i32(zero_point).store_saturated_i8(to))
            }
            (true, false) => each_row!(|sums| steps!(sums, false).clamp_i32(low, high)),
            (false, false) => each_row!(|sums| steps!(sums, true).clamp_i32(low, high)),
        }
    }
}
