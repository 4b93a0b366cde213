//! `Pad` by regions. Before, inside and after the input, an axis runs through it backward, forward or not
//! at all. So each region of the result is a strided view, of the input or of the constant.

use super::grid::{Grid, PerAxis, Tile, size, stride};
use super::indexed::source;
use super::job::Job;
use super::view::View2d;
use crate::command::Border;

/// The most elements of a tile.
const TILE_ELEMENTS: usize = 16 * 1024;

/// A box of the result, and where it comes from.
#[derive(Default)]
struct Region {
    origin: PerAxis,
    sizes: PerAxis,
    /// The element of the input at the origin, unless the region is constant.
    start: Option<isize>,
    /// What a step along each axis is in the input: 1, -1 or 0.
    directions: PerAxis<isize>,
}

impl Region {
    /// The digits of `number` in base 3 pick a part of each padded axis, and what is left of it comes back.
    fn new(job: &Job<'_>, before: &[usize], border: Border, mut number: usize) -> (Self, usize) {
        let (input, mut region) = (job.layout(1), Self { start: Some(0), ..Self::default() });
        for (axis, &padded) in job.layout(0).shape().iter().enumerate() {
            let (before, len, mut part) =
                (before.get(axis).copied().unwrap_or(0), size(input.shape(), axis), 1);
            if padded != len {
                (number, part) = (number / 3, number % 3);
            }
            let edges = [0, before, before + len, padded];
            (region.origin[axis], region.sizes[axis]) = (edges[part], edges[part + 1] - edges[part]);
            if region.sizes[axis] > 0 {
                let first = region.start.zip(source(edges[part], before, len, border));
                region.start = first.map(|(start, at)| start + at as isize * stride(input, axis));
            }
            region.directions[axis] =
                if part == 1 { 1 } else { -isize::from(matches!(border, Border::Reflect)) };
        }
        (region, number)
    }

    /// The input's elements in a tile, whose index counts from the origin.
    fn view(&self, job: &Job<'_>, tile: &Tile) -> Option<View2d> {
        let (input, mut start) = (job.layout(1), self.start?);
        let step = |axis| stride(input, axis).wrapping_mul(self.directions[axis]);
        (0..input.rank()).for_each(|axis| start += step(axis) * tile.index[axis] as isize);
        Some(View2d {
            dtype: input.dtype,
            base: job.base(1),
            start,
            strides: [step(tile.row_axis()), step(tile.col_axis())],
        })
    }
}

#[inline(never)]
pub(super) unsafe fn pad(job: &Job<'_>, before: &[usize], border: Border) {
    // The constant in the input's type, so that it too is only moved.
    let (dtype, rank, mut element) = (job.layout(1).dtype, job.layout(0).rank(), 0u32);
    if let Border::Constant(bits) = border {
        super::element::write(dtype, (&raw mut element).cast(), 0, bits);
    }
    let constant = View2d { dtype, ..View2d::repeating(&element) };
    for number in 0.. {
        let (region, 0) = Region::new(job, before, border, number) else { return };
        let mut grid = Grid::new(&region.sizes.0, 0..rank);
        if grid.len() == 0 {
            continue;
        }
        grid.sort_by(job.layout(0));
        grid.merge_among(&job.command.operands, |axis| {
            region.start.is_none() || region.directions[axis] == 1
        });
        grid.lengthen_rows();
        grid.limit_tiles(TILE_ELEMENTS, TILE_ELEMENTS);
        job.for_tiles(&grid, 1, &|evaluator, tile| {
            let mut placed = *tile;
            (0..rank).for_each(|axis| placed.index[axis] += region.origin[axis]);
            evaluator.finish(&placed, region.view(job, tile).unwrap_or(constant));
        });
    }
}
