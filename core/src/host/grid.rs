//! Grids: a command's index space, divided into two-dimensional tiles.

use crate::command::Operand;
use crate::{Layout, MAX_RANK};
use core::ops::Range;

/// Names no axis: its size is 1 and every stride along it is 0.
pub(super) const NO_AXIS: usize = MAX_RANK;

/// A number for each axis, and one for [`NO_AXIS`]. Indexing it never panics.
#[derive(Clone, Copy, Default)]
pub(super) struct PerAxis<T = usize>(pub [T; MAX_RANK + 1]);

impl<T> core::ops::Index<usize> for PerAxis<T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, axis: usize) -> &T {
        &self.0[axis.min(NO_AXIS)]
    }
}

impl<T> core::ops::IndexMut<usize> for PerAxis<T> {
    #[inline(always)]
    fn index_mut(&mut self, axis: usize) -> &mut T {
        &mut self.0[axis.min(NO_AXIS)]
    }
}

/// The stride of an axis; 0 for one that the layout lacks.
#[inline(always)]
pub(super) fn stride(layout: &Layout, axis: usize) -> isize {
    layout.strides().get(axis).copied().unwrap_or(0)
}

/// The size of an axis; 1 for one that the shape lacks.
#[inline(always)]
pub(super) fn size(shape: &[usize], axis: usize) -> usize {
    shape.get(axis).copied().unwrap_or(1)
}

/// `(a / b, a % b)`, with no path that panics.
#[inline(always)]
pub(super) fn div_rem(a: usize, b: usize) -> (usize, usize) {
    (a / b.max(1), a % b.max(1))
}

/// `a / b` rounded up, with no path that panics.
#[inline(always)]
pub(super) fn div_up(a: usize, b: usize) -> usize {
    a.div_ceil(b.max(1))
}

/// `rows` by `cols` elements from `index`, along two axes.
///
/// Where axes are merged, the innermost stands for them all, and its index runs past its size.
#[derive(Clone, Copy, Default)]
pub(super) struct Tile {
    pub index: PerAxis,
    pub axes: [u8; 2],
    pub rows: usize,
    pub cols: usize,
}

impl Tile {
    #[inline]
    pub fn row_axis(&self) -> usize {
        self.axes[0].into()
    }

    #[inline]
    pub fn col_axis(&self) -> usize {
        self.axes[1].into()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows * self.cols
    }

    /// `rows` by `cols` of its elements, from `[row, col]`.
    #[inline]
    pub fn part(&self, row: usize, col: usize, rows: usize, cols: usize) -> Self {
        let mut index = self.index;
        index[self.row_axis()] += row;
        index[self.col_axis()] += col;
        Self { index, axes: self.axes, rows, cols }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { axes: [self.axes[1], self.axes[0]], rows: self.cols, cols: self.rows, ..self }
    }
}

/// Some axes of a shape in the order of a loop nest. Depth 0 is the innermost and runs along a
/// tile's columns, and depth 1 along its rows.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub axes: PerAxis<u8>,
    pub sizes: PerAxis,
    depth: u8,
    /// The most columns and rows of a tile.
    steps: [usize; 2],
}

impl Grid {
    /// The axes in row-major order, without those of size 1.
    pub fn new(shape: &[usize], axes: Range<usize>) -> Self {
        let mut grid = Self::EMPTY;
        axes.rev().filter(|&axis| size(shape, axis) != 1).for_each(|axis| grid.push(axis, size(shape, axis)));
        grid
    }

    const EMPTY: Self =
        Self { axes: PerAxis([NO_AXIS as u8; _]), sizes: PerAxis([1; _]), depth: 0, steps: [1; 2] };

    fn push(&mut self, axis: usize, size: usize) {
        let depth = self.depth.into();
        (self.axes[depth], self.sizes[depth]) = (axis as u8, size);
        self.depth += 1;
    }

    #[inline]
    pub fn axis(&self, depth: usize) -> usize {
        self.axes[depth].into()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        (0..self.depth.into()).fold(1, |count, depth| self.sizes[depth].saturating_mul(count))
    }

    /// How many elements come before this index.
    #[inline]
    pub fn number(&self, index: &PerAxis) -> usize {
        (0..self.depth.into())
            .rev()
            .fold(0, |number, depth| number * self.sizes[depth] + index[self.axis(depth)])
    }

    fn swap(&mut self, a: usize, b: usize) {
        (self.axes[a], self.axes[b]) = (self.axes[b], self.axes[a]);
        (self.sizes[a], self.sizes[b]) = (self.sizes[b], self.sizes[a]);
    }

    /// Orders the axes as they lie in a layout's memory; its broadcast axes go outermost.
    pub fn sort_by(&mut self, layout: &Layout) {
        let key = |axis| stride(layout, axis).unsigned_abs().wrapping_sub(1);
        for end in 1..self.depth.into() {
            for depth in (0..end).rev() {
                if key(self.axis(depth)) > key(self.axis(depth + 1)) {
                    self.swap(depth, depth + 1);
                }
            }
        }
    }

    /// Joins neighbouring axes wherever every operand runs through them as one.
    pub fn merge(&mut self, operands: &[Operand]) {
        self.merge_among(operands, |_| true);
    }

    /// [`merge`](Self::merge), for the axes that are free to.
    #[inline(always)]
    pub fn merge_among(&mut self, operands: &[Operand], is_free: impl Fn(usize) -> bool) {
        if self.depth < 2 {
            return;
        }
        let old = core::mem::replace(self, Self::EMPTY);
        for depth in 0..old.depth.into() {
            let last = usize::from(self.depth).wrapping_sub(1);
            let (inner, reach) = (self.axis(last), self.sizes[last] as isize);
            let joins = |layout| stride(layout, old.axis(depth)) == stride(layout, inner).wrapping_mul(reach);
            if depth > 0
                && is_free(inner)
                && is_free(old.axis(depth))
                && operands.iter().all(|operand| joins(&operand.layout))
            {
                self.sizes[last] *= old.sizes[depth];
            } else {
                self.push(old.axis(depth), old.sizes[depth]);
            }
        }
    }

    /// Moves an axis to a depth of 0 or 1, adding it with this size if the grid lacks it.
    pub fn place(&mut self, axis: usize, size: usize, depth: usize) {
        let found = (0..self.depth.into()).find(|&at| self.axis(at) == axis);
        let from = found.unwrap_or(self.depth.into());
        if found.is_none() {
            self.push(axis, size);
        }
        (depth..from).rev().for_each(|at| self.swap(at, at + 1));
    }

    /// A tile of few elements costs more than its work. If the two innermost axes make one, its rows
    /// run instead along the nearest axis that is long enough, or else along the longest.
    pub fn lengthen_rows(&mut self) {
        let enough = div_up(256, self.sizes[0]);
        let best = (1..self.depth.into()).rev().max_by_key(|&depth| self.sizes[depth].min(enough));
        if let Some(depth) = best {
            self.place(self.axis(depth), self.sizes[depth], 1);
        }
    }

    /// Limits a tile to `cols` columns and to about `elements` in all.
    pub fn limit_tiles(&mut self, cols: usize, elements: usize) {
        let cols = self.sizes[0].min(cols).max(1);
        self.steps = [cols, (elements / cols).max(1)];
    }

    #[inline]
    fn step(&self, depth: usize) -> usize {
        self.steps.get(depth).copied().unwrap_or(1)
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        (0..self.depth.into()).fold(1, |count, depth| count * div_up(self.sizes[depth], self.step(depth)))
    }

    /// Visits the tiles with these numbers. Along other axes they lie at `origin`.
    pub fn visit(&self, origin: &PerAxis, numbers: Range<usize>, visitor: &mut dyn FnMut(&Tile)) {
        let mut tile = Tile { index: *origin, axes: [self.axes[1], self.axes[0]], rows: 1, cols: 1 };
        let mut rest = numbers.start;
        for depth in 0..self.depth.into() {
            let mut place = 0;
            if rest > 0 {
                (rest, place) = div_rem(rest, div_up(self.sizes[depth], self.step(depth)));
            }
            tile.index[self.axis(depth)] = place * self.step(depth);
        }
        for _ in numbers {
            tile.cols = (self.sizes[0] - tile.index[self.axis(0)]).min(self.steps[0]);
            tile.rows = (self.sizes[1] - tile.index[self.axis(1)]).min(self.steps[1]);
            visitor(&tile);
            for depth in 0..self.depth.into() {
                let index = &mut tile.index[self.axis(depth)];
                *index += self.step(depth);
                if *index < self.sizes[depth] {
                    break;
                }
                *index = 0;
            }
        }
    }
}
