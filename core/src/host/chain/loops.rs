//! Runs a chain's links. A *group* of vectors passes down them together, which spreads the cost of the walk.
//!
//! A group lies along a row, or down a column of short rows. There an operand that is the same for every row, such
//! as a bias, is loaded and prepared once for the whole group.

use super::Op;
use super::levels::Levels;
use crate::simd::integers::Integers;
use crate::simd::{CACHE_LINE_BYTES, Level, math, prefetch, unrolled, with_widest_vector};
use core::ops::Range;

/// The most vectors in a group.
pub(super) const GROUP: usize = 8;

/// Where an operand or the destination lies. With 0 bytes between its columns, a row has one lane.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub first: *const u8,
    pub pitch_bytes: isize,
    pub col_bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub op: Op,
    pub operand: Rows,
}

pub(super) struct Output {
    /// Of lanes or of bytes.
    pub rows: Rows,
    pub non_temporal: bool,
    /// How far ahead of a long row the first link's operand is prefetched.
    pub ahead_bytes: usize,
}

/// A group of `N` vectors. Each has only its first `lanes` if the group is `PARTIAL`.
#[derive(Clone, Copy)]
struct Group<const N: usize, const DOWN: bool, const PARTIAL: bool> {
    row: usize,
    col: usize,
    lanes: usize,
}

/// Stores the values of the first `cols` of some rows.
pub(super) unsafe fn run(
    level: Level,
    links: &[Link],
    output: &Output,
    rows: Range<usize>,
    cols: usize,
    down: bool,
) {
    if down && let Some(levels) = Levels::of(links, output.rows) {
        return levels.run(level, rows, cols);
    }
    // Scalars have too few registers for a whole group.
    let across_from = if down && level.has_vectors() { rows.end - rows.len() % GROUP } else { rows.start };
    let (bands, others) = (rows.start..across_from, across_from..rows.end);
    if !bands.is_empty() {
        with_widest_vector!(level, run_down::<V>(links, output, bands, cols));
    }
    if !others.is_empty() {
        with_widest_vector!(level, run_across::<V>(links, output, others, cols));
    }
}

#[inline(always)]
unsafe fn run_down<V: Integers>(links: &[Link], output: &Output, rows: Range<usize>, cols: usize) {
    if const { V::LANES == 1 } {
        return;
    }
    for row in rows.step_by(GROUP) {
        let mut col = 0;
        while col + V::LANES <= cols {
            Group::<GROUP, true, false> { row, col, lanes: V::LANES }.run::<V>(links, output, false);
            col += V::LANES;
        }
        if col < cols {
            Group::<GROUP, true, true> { row, col, lanes: cols - col }.run::<V>(links, output, false);
        }
    }
}

#[inline(always)]
unsafe fn run_across<V: Integers>(links: &[Link], output: &Output, rows: Range<usize>, cols: usize) {
    let (lanes, source) = (V::LANES, links.first().map_or(output.rows, |link| link.operand));
    for row in rows {
        let is_aligned = output.rows.at(row, 0).addr().is_multiple_of(size_of::<V>());
        let (non_temporal, mut col) = (output.non_temporal && is_aligned, 0);
        while const { V::LANES > 1 } && col + GROUP * lanes <= cols {
            for line in 0..GROUP * size_of::<V>() / CACHE_LINE_BYTES {
                prefetch(source.at(row, col).wrapping_add(output.ahead_bytes + line * CACHE_LINE_BYTES));
            }
            Group::<GROUP, false, false> { row, col, lanes }.run::<V>(links, output, non_temporal);
            col += GROUP * lanes;
        }
        while col + 2 * lanes <= cols {
            Group::<2, false, false> { row, col, lanes }.run::<V>(links, output, non_temporal);
            col += 2 * lanes;
        }
        while col < cols {
            Group::<1, false, true> { row, col, lanes: lanes.min(cols - col) }.run::<V>(links, output, false);
            col += lanes;
        }
    }
}

impl Rows {
    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *const u8 {
        self.first
            .wrapping_offset(self.pitch_bytes.wrapping_mul(row as isize))
            .wrapping_add(col * self.col_bytes)
    }
}

impl<const N: usize, const DOWN: bool, const PARTIAL: bool> Group<N, DOWN, PARTIAL> {
    /// The address of one of its vectors, in rows of `T`.
    #[inline(always)]
    fn address<V: Integers, T>(&self, rows: &Rows, vector: usize) -> *mut T {
        let step_bytes = if DOWN { rows.pitch_bytes } else { (V::LANES * size_of::<T>()) as isize };
        rows.at(self.row, self.col)
            .wrapping_offset(step_bytes.wrapping_mul(vector as isize))
            .cast_mut()
            .cast()
    }

    #[inline(always)]
    unsafe fn load<V: Integers>(&self, rows: &Rows, vector: usize) -> V {
        let from = self.address::<V, f32>(rows, vector);
        if PARTIAL { V::load_first(from, self.lanes) } else { V::load(from) }
    }

    #[inline(always)]
    unsafe fn load_bytes<V: Integers>(&self, rows: &Rows, vector: usize) -> V {
        let from = self.address::<V, i8>(rows, vector);
        if PARTIAL { V::load_first_i8(from, self.lanes) } else { V::load_i8(from) }
    }

    /// An operand's vector, if it is the same for the whole group.
    #[inline(always)]
    unsafe fn shared<V: Integers>(&self, rows: &Rows) -> Option<V> {
        if rows.col_bytes == 0 {
            Some(V::splat(*rows.at(self.row, 0).cast()))
        } else if DOWN && rows.pitch_bytes == 0 {
            Some(self.load(rows, 0))
        } else {
            None
        }
    }

    #[inline(always)]
    unsafe fn run<V: Integers>(self, links: &[Link], output: &Output, non_temporal: bool) {
        let (values, rows) = (self.values::<V>(links), &{ output.rows });
        macro_rules! store {
            (|$x:ident, $to:ident| $store:expr) => {
                unrolled!(i < N => {
                    let ($x, $to) = (values[i], self.address::<V, _>(rows, i));
                    $store;
                })
            };
        }
        match (rows.col_bytes == 1, PARTIAL) {
            (true, true) => store!(|x, to| x.store_first_bytes(to, self.lanes)),
            (true, false) => store!(|x, to| x.store_bytes(to)),
            (false, true) => store!(|x, to| x.store_first(to, self.lanes)),
            (false, false) if non_temporal => store!(|x, to| x.store_non_temporal(to)),
            (false, false) => store!(|x, to| x.store(to)),
        }
    }

    #[inline(always)]
    unsafe fn values<V: Integers>(&self, links: &[Link]) -> [V; N] {
        let (mut values, mut next) = ([V::zero(); N], links.as_ptr());
        while next < links.as_ptr_range().end {
            let Link { op, operand: first } = *next;
            let first = &first;
            next = next.add(1);
            /// Replaces each value. The operands are this link's and the next one's, and each form has its own loop.
            macro_rules! each {
                (|$x:pat_param| $value:expr) => {
                    unrolled!(i < N => {
                        let $x = values[i];
                        values[i] = $value;
                    })
                };
                (|$x:pat_param, $y:ident| $value:expr) => {
                    match self.shared::<V>(first) {
                        Some($y) => each!(|$x| $value),
                        None => each!($x, $value, $y = first),
                    }
                };
                (|$x:ident, $y:ident, $z:ident| $value:expr) => {{
                    let second = &{ (*next).operand };
                    next = next.add(1);
                    match (self.shared::<V>(first), self.shared::<V>(second)) {
                        (Some($y), Some($z)) => each!(|$x| $value),
                        _ => each!($x, $value, $y = first, $z = second),
                    }
                }};
                (between $low:ident and $high:ident |$x:ident| $value:expr) => {{
                    let ($low, $high) = (V::splat(*first.first.cast()), V::splat(*(*next).operand.first.cast()));
                    next = next.add(1);
                    each!(|$x| $value)
                }};
                ($x:pat_param, $value:expr, $($operand:ident = $rows:ident),*) => {
                    unrolled!(i < N => {
                        let ($x, $($operand),*) = (values[i], $(self.load::<V>($rows, i)),*);
                        values[i] = $value;
                    })
                };
            }
            match op {
                Op::Take => each!(|_, y| y),
                Op::TakeBytes => {
                    unrolled!(i < N => {
                        values[i] = self.load_bytes(first, i);
                    })
                }
                Op::Add => each!(|x, y| x + y),
                Op::Sub => each!(|x, y| x - y),
                Op::SubFrom => each!(|x, y| y - x),
                Op::Mul => each!(|x, y| x * y),
                Op::Div => each!(|x, y| x / y),
                Op::Min => each!(|x, y| x.min_or_nan(y)),
                Op::Max => each!(|x, y| x.max_or_nan(y)),
                Op::Relu => each!(|x| V::zero().max(x)),
                Op::LeakyRelu => each!(|x, slope| math::leaky_relu(x, slope)),
                Op::HardSwish => each!(|x| math::hard_swish(x)),
                Op::Abs => each!(|x| x.abs()),
                Op::Neg => each!(|x| x.negated()),
                Op::Round => each!(|x| x.round_even()),
                Op::ToFloat => each!(|x| x.int_to_float()),
                Op::ToI32 => {
                    let (low, high) = (V::splat(i32::MIN as f32), V::splat((i32::MAX as f32).next_down()));
                    each!(|x| V::select(
                        high.is_less(x),
                        V::splat_i32(i32::MAX),
                        bounded(x, low, high).truncated_i32()
                    ));
                }
                Op::AddI32 => each!(|x, y| x.add_i32(y)),
                Op::SubI32 => each!(|x, y| x.sub_i32(y)),
                Op::WrapToI8 => {
                    let (byte, sign) = (V::splat_bits(0xff), V::splat_bits(0x80));
                    each!(|x| x.and(byte).xor(sign).sub_i32(sign));
                }
                Op::WrapToU8 => each!(|x| x.and(V::splat_bits(0xff))),
                Op::Truncate => each!(between low and high |x| bounded(x, low, high).truncated_i32()),
                Op::Nearest => each!(between low and high |x| bounded(x, low, high).nearest_i32()),
                Op::ClampI32 => each!(between low and high |x| x.clamp_i32(low, high)),
                Op::Requantize => each!(|x, multiplier, shift| x.requantize(multiplier, shift)),
                Op::RequantizeOnce => each!(|x, multiplier, shift| x.requantize_once(multiplier, shift)),
                Op::Second => {}
            }
        }
        values
    }
}

/// Within bounds, after a NaN has become 0.
#[inline(always)]
pub(super) fn bounded<V: Integers>(x: V, low: V, high: V) -> V {
    V::select(x.is_equal(x), x, V::zero()).max(low).min(high)
}
