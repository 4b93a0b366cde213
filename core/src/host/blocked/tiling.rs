//! Dividing an axis into tiles, and tiles among workers.

use crate::host::grid::{div_rem, div_up};

/// Neighbouring indices of an axis.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    /// A whole axis.
    pub fn all(len: usize) -> Self {
        Self { start: 0, len }
    }

    pub fn end(self) -> usize {
        self.start + self.len
    }

    /// As many indices, this much further on.
    pub fn shifted(self, by: usize) -> Self {
        Self { start: self.start + by, ..self }
    }
}

/// An axis in tiles of one size, but for a shorter last one.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    len: usize,
    /// The size of a tile.
    pub size: usize,
    /// What that is a multiple of.
    multiple: usize,
}

impl Tiling {
    /// The fewest tiles of about `most` or less, as even as they can be.
    pub fn new(len: usize, most: usize, multiple: usize) -> Self {
        Self { len, size: div_up(len, div_up(len, most)).max(1).next_multiple_of(multiple), multiple }
    }

    /// Tiles of just this size.
    pub fn exact(len: usize, size: usize) -> Self {
        Self { len, size, multiple: size }
    }

    pub fn count(&self) -> usize {
        div_up(self.len, self.size)
    }

    pub fn tile(&self, number: usize) -> Span {
        Span { start: number * self.size, len: self.size.min(self.len - number * self.size) }
    }

    pub fn iter(self) -> impl Iterator<Item = Span> {
        (0..self.count()).map(move |number| self.tile(number))
    }

    /// Makes the tiles smaller, if it can.
    fn refine(&mut self) -> bool {
        let before = self.size;
        let even = div_up(self.len, self.count() + 1).next_multiple_of(self.multiple);
        self.size = even.min(before - self.multiple).max(self.multiple);
        self.size < before
    }
}

/// Refines a matrix's rows and columns, each time those with the larger tiles, until the workers get
/// even shares of `matrices` such matrices. A row counts for `row_weight` columns.
pub(super) fn balance(
    rows: &mut Tiling,
    row_weight: usize,
    cols: &mut Tiling,
    matrices: usize,
    workers: usize,
) {
    loop {
        let tasks = volume([matrices, rows.count(), cols.count()]);
        if tasks >= 8 * workers || tasks.is_multiple_of(workers) {
            return;
        }
        let rows_first = rows.size * row_weight >= cols.size;
        if !((rows_first && rows.refine()) || cols.refine() || rows.refine()) {
            return;
        }
    }
}

/// The coordinates of item `number` in a space of these sizes, the first changing fastest.
pub(super) fn unravel<const N: usize>(mut number: usize, sizes: [usize; N]) -> [usize; N] {
    sizes.map(|size| {
        let coordinate;
        (number, coordinate) = div_rem(number, size);
        coordinate
    })
}

/// The items in a space of these sizes. It saturates.
#[inline]
pub(super) fn volume<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}
