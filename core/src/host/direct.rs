//! Matmul, convolution and pooling computed straight from their operands, with no working memory.
//!
//! They serve firmware, and the shapes that the blocked kernels decline.

use super::element::read;
use super::fold::{Fold, Max, State, Sum};
use super::grid::{PerAxis, div_rem, size, stride};
use super::job::{Job, each_index};
use super::view::View2d;
use crate::command::{OpKind, Pooling, Window};
use crate::simd::Vector;
use crate::{DType, Lane};

/// The side of the square of f32 results that stays in registers.
const SQUARE: usize = 4;

/// The products that are added before their rounding error is carried.
const GROUP: usize = 256;

/// A sum of products of `len` elements, along the row of `a` and down the column of `b`.
unsafe fn dot(a: &View2d, b: &View2d, len: usize) -> u32 {
    let (lane, mut state) = (a.dtype.lane().unwrap_or(Lane::Float), State::default());
    let (mut left, mut right) = (a.start, b.start);
    for start in (0..len).step_by(GROUP) {
        let (mut float, mut integer) = (0.0, 0u32);
        for _ in 0..GROUP.min(len - start) {
            let (x, y) = (read(a.dtype, a.base, left), read(b.dtype, b.base, right));
            match lane {
                Lane::Float => float += f32::from_bits(x) * f32::from_bits(y),
                _ => integer = integer.wrapping_add(x.wrapping_mul(y)),
            }
            (left, right) = (left.wrapping_add(a.strides[1]), right.wrapping_add(b.strides[0]));
        }
        Sum::absorb(lane, &mut state, integer | float.to_bits());
    }
    state.value
}

/// A whole square of an f32 matmul.
#[inline(never)]
unsafe fn square(a: &View2d, b: &View2d, len: usize, out: *mut f32, pitch: isize) {
    let (mut left, mut right) = (a.address().cast::<f32>(), b.address().cast::<f32>());
    let ([down, left_step], [right_step, across]) = (a.strides, b.strides);
    // Unrolled by hand, since firmware is optimised for size.
    #[rustfmt::skip]
    macro_rules! four {
        (|$i:ident| $value:expr) => {
            [{ let $i = 0; $value }, { let $i = 1; $value }, { let $i = 2; $value }, { let $i = 3; $value }]
        };
    }
    let mut sums = [[0.0f32; SQUARE]; SQUARE];
    for _ in 0..len {
        let (column, row) = (four!(|i| *left.offset(i * down)), four!(|j| *right.offset(j * across)));
        sums = four!(|i| four!(|j| column[i].fma(row[j], sums[i][j])));
        (left, right) = (left.wrapping_offset(left_step), right.wrapping_offset(right_step));
    }
    four!(|i| four!(|j| *out.offset(i as isize * pitch).add(j) = sums[i][j]));
}

pub(super) unsafe fn matmul(job: &Job<'_>) {
    let rank = job.layout(0).rank();
    let (m, n) = (rank.wrapping_sub(2), rank.wrapping_sub(1));
    let k = size(job.layout(1).shape(), n);
    let mut grid = job.destination_grid();
    grid.place(m, size(job.layout(0).shape(), m), 0);
    grid.place(n, size(job.layout(0).shape(), n), 0);
    // With no epilogue to run, a task takes a whole strip of squares and stores them itself.
    let plain =
        job.command.epilogue.len() == 1 && job.layout(0).dtype == DType::F32 && stride(job.layout(0), n) == 1;
    let cols = if plain { grid.sizes[0] } else { SQUARE };
    grid.limit_tiles(cols, SQUARE * cols.min(grid.sizes[0]));
    job.for_tiles(&grid, k.max(1), &|evaluator, tile| {
        let mut index = tile.index;
        (index[m], index[n]) = (0, 0);
        let a = job.view_at(1, &index, [m, n]).at(tile.index[m], 0);
        let b = job.view_at(2, &index, [m, n]).at(0, tile.index[n]);
        let mut results = [0u32; SQUARE * SQUARE];
        let to = if plain { job.view(0, tile) } else { View2d::of_lanes(results.as_mut_ptr(), tile.cols) };
        let (out, pitch, mut col) = (to.address().cast::<u32>(), to.strides[0], 0);
        while tile.rows == SQUARE
            && col + SQUARE <= tile.cols
            && (a.dtype, b.dtype) == (DType::F32, DType::F32)
        {
            square(&a, &b.at(0, col), k, out.add(col).cast(), pitch);
            col += SQUARE;
        }
        for col in col..tile.cols {
            for row in 0..tile.rows {
                *out.offset(row as isize * pitch).add(col) = dot(&a.at(row, 0), &b.at(0, col), k);
            }
        }
        if !plain {
            evaluator.finish(tile, to);
        }
    });
}

/// The taps of a window that lie inside the input along the height (0) or the width (1): the first tap, its
/// coordinate, and how many there are.
#[inline]
pub(super) fn taps_inside(window: &Window, axis: usize, at: usize, len: usize) -> (usize, usize, usize) {
    let of = |pair: [u32; 2]| pair[axis & 1] as usize;
    let (origin, padding, dilation) =
        (at * of(window.stride), of(window.padding), of(window.dilation).max(1));
    let first = padding.saturating_sub(origin).div_ceil(dilation);
    let end = len.saturating_add(padding).saturating_sub(origin).div_ceil(dilation).min(of(window.size));
    (
        first,
        origin.wrapping_add(first.wrapping_mul(dilation)).wrapping_sub(padding),
        end.saturating_sub(first),
    )
}

/// The input's taps for a result, as a view, with the first tap's place and their number.
#[inline]
pub(super) fn taps(
    job: &Job<'_>,
    window: &Window,
    index: &PerAxis,
    channel: usize,
) -> (View2d, [usize; 2], [usize; 2]) {
    let shape = job.layout(1).shape();
    let (top, y, rows) = taps_inside(window, 0, index[2], size(shape, 2));
    let (left, x, cols) = taps_inside(window, 1, index[3], size(shape, 3));
    let mut view = job.view_at(1, &PerAxis([index[0], channel, y, x, 0, 0, 0]), [2, 3]);
    view.strides = [0, 1].map(|k| view.strides[k].wrapping_mul(window.dilation[k] as isize));
    (view, [top, left], [rows, cols])
}

pub(super) fn tap_count(window: &Window) -> usize {
    (window.size[0] as usize).saturating_mul(window.size[1] as usize)
}

/// The sum of the products of one window of integers. Channels are `steps` apart.
#[inline(always)]
unsafe fn integer_window(
    [x, weights]: [&View2d; 2],
    [rows, cols, channels]: [usize; 3],
    steps: [isize; 2],
) -> u32 {
    let mut sum = 0u32;
    for row in 0..rows {
        for col in 0..cols {
            let (left, right) = (x.offset(row, col), weights.offset(row, col));
            for at in 0..channels as isize {
                let value = read(x.dtype, x.base, left + at * steps[0]);
                sum =
                    sum.wrapping_add(value.wrapping_mul(read(x.dtype, weights.base, right + at * steps[1])));
            }
        }
    }
    sum
}

pub(super) unsafe fn conv2d(job: &Job<'_>) {
    let OpKind::Conv2d(ref window, groups, ..) = job.command.kind else { return };
    let channels = size(job.layout(2).shape(), 1);
    let (outputs, _) = div_rem(size(job.layout(2).shape(), 0), groups as usize);
    let steps = [stride(job.layout(1), 1), stride(job.layout(2), 1)];
    job.produce(job.destination_grid(), channels.saturating_mul(tap_count(window)).max(1), &|tile, out| {
        each_index(tile, out, |index| {
            let (mut x, [top, left], [rows, cols]) =
                taps(job, window, index, div_rem(index[1], outputs).0 * channels);
            let mut weights = job.view_at(2, &PerAxis([index[1], 0, top, left, 0, 0, 0]), [2, 3]);
            if !x.dtype.is_float() {
                return integer_window([&x, &weights], [rows, cols, channels], steps);
            }
            let (mut state, mut sum, mut terms) = (State::default(), 0.0, 0);
            for _ in 0..channels {
                for row in 0..rows {
                    for col in 0..cols {
                        sum += f32::from_bits(x.get(row, col)) * f32::from_bits(weights.get(row, col));
                        terms += 1;
                        if terms == GROUP {
                            Sum::absorb(Lane::Float, &mut state, sum.to_bits());
                            (sum, terms) = (0.0, 0);
                        }
                    }
                }
                (x.start, weights.start) =
                    (x.start.wrapping_add(steps[0]), weights.start.wrapping_add(steps[1]));
            }
            (f32::from_bits(state.value) + sum).to_bits()
        });
    });
}

/// Folds each window; `finish` gets the folded value and the number of taps inside the input.
unsafe fn pool<F: Fold>(job: &Job<'_>, window: &Window, finish: impl Fn(u32, usize) -> u32) {
    let lane = job.layout(1).dtype.lane().unwrap_or(Lane::Float);
    job.produce(job.destination_grid(), tap_count(window), &|tile, out| {
        each_index(tile, out, |index| {
            let ((x, _, [rows, cols]), mut state) = (taps(job, window, index, index[1]), F::start(lane));
            for row in 0..rows {
                (0..cols).for_each(|col| F::absorb(lane, &mut state, x.get(row, col)));
            }
            finish(state.value, rows * cols)
        });
    });
}

pub(super) unsafe fn max_pool(job: &Job<'_>) {
    let OpKind::Pool(ref window, _) = job.command.kind else { return };
    pool::<Max>(job, window, |max, _| max);
}

pub(super) unsafe fn average_pool(job: &Job<'_>) {
    let OpKind::Pool(ref window, pooling) = job.command.kind else { return };
    let all = (pooling == Pooling::Average { count_padding: true }).then(|| tap_count(window));
    let is_float = job.layout(1).dtype.is_float();
    pool::<Sum>(job, window, |sum, inside| {
        let count = all.unwrap_or(inside);
        if is_float {
            return (f32::from_bits(sum) / count as f32).to_bits();
        }
        let size = ((sum as i32).unsigned_abs() + count as u32 / 2) / count.max(1) as u32;
        if (sum as i32) < 0 { size.wrapping_neg() } else { size }
    });
}
