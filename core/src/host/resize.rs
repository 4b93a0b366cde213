//! `Resize`: nearest and bilinear sampling of the last two axes.

use super::element::{Element, with_element};
use super::grid::{NO_AXIS, Tile, size, stride};
use super::job::Job;
use super::view::View2d;
use crate::Lane;
use crate::capacities::{FAST_PATHS, RESIZE_COLUMNS};
use crate::command::{Interpolation, OpKind};

/// The offsets of the two elements around a sample on one axis, and the weight of the second.
#[derive(Clone, Copy, Default)]
struct Taps {
    offsets: [isize; 2],
    weight: f32,
}

/// One axis of the input, and its size in the destination.
#[derive(Clone, Copy)]
struct Axis {
    from: usize,
    to: usize,
    stride: isize,
    bilinear: bool,
    /// `from / to`.
    scale: f32,
}

impl Axis {
    #[inline]
    fn taps(&self, at: usize) -> Taps {
        let last = self.from.saturating_sub(1);
        let (first, weight) = if self.bilinear {
            let position = (self.scale * (at as f32 + 0.5) - 0.5).max(0.0);
            let first = (position as usize).min(last);
            (first, (position - first as f32).min(1.0))
        } else if let Some(product) = at.checked_mul(self.from) {
            (product / self.to.max(1), 0.0)
        } else {
            ((at as u128 * self.from as u128 / self.to.max(1) as u128) as usize, 0.0)
        };
        Taps { offsets: [first as isize * self.stride, last.min(first + 1) as isize * self.stride], weight }
    }
}

/// The taps of one result: vertical, then horizontal.
#[inline(always)]
fn sample(bilinear: bool, lane: Option<Lane>, y: Taps, x: Taps, get: impl Fn(isize) -> u32) -> u32 {
    if !bilinear {
        return get(y.offsets[0] + x.offsets[0]);
    }
    let mut corners = [0.0; 4];
    for i in 0..4 {
        let bits = get(y.offsets[i / 2] + x.offsets[i % 2]);
        corners[i] = match lane {
            Some(Lane::Signed) => bits as i32 as f32,
            Some(Lane::Unsigned) => bits as f32,
            _ => f32::from_bits(bits),
        };
    }
    let mix = |a: f32, b: f32, weight: f32| a * (1.0 - weight) + b * weight;
    mix(mix(corners[0], corners[1], x.weight), mix(corners[2], corners[3], x.weight), y.weight).to_bits()
}

pub(super) unsafe fn run(job: &Job<'_>) {
    let (destination, input) = (job.layout(0), job.layout(1));
    let bilinear = matches!(job.command.kind, OpKind::Resize(Interpolation::Bilinear));
    let (height, width) = (input.rank().wrapping_sub(2), input.rank().wrapping_sub(1));
    let [vertical, horizontal] = [height, width].map(|axis| {
        let (from, to) = (size(input.shape(), axis), size(destination.shape(), axis));
        Axis { from, to, stride: stride(input, axis), bilinear, scale: from as f32 / to as f32 }
    });
    let mut grid = job.destination_grid();
    grid.place(width, horizontal.to, 0);
    job.produce(grid, 4, &|tile: &Tile, out| {
        let moves_down = tile.row_axis() == height;
        let mut index = tile.index;
        (index[height], index[width]) = (0, 0);
        let x: View2d = job.view_at(1, &index, [if moves_down { NO_AXIS } else { tile.row_axis() }, NO_AXIS]);
        let mut columns = [Taps::default(); RESIZE_COLUMNS];
        for first in (0..tile.cols).step_by(RESIZE_COLUMNS) {
            let columns = &mut columns[..RESIZE_COLUMNS.min(tile.cols - first)];
            columns
                .iter_mut()
                .zip(tile.index[width] + first..)
                .for_each(|(taps, at)| *taps = horizontal.taps(at));
            for row in 0..tile.rows {
                let y = vertical.taps(tile.index[height] + if moves_down { row } else { 0 });
                let (x, out) = (x.at(row, 0), out.add(row * tile.cols + first));
                macro_rules! fill {
                    ($get:expr) => {
                        for (col, &taps) in columns.iter().enumerate() {
                            *out.add(col) = sample(bilinear, x.dtype.lane(), y, taps, $get);
                        }
                    };
                }
                if FAST_PATHS {
                    with_element!(x.dtype, fill!(|at| E::get(x.base, x.start + at)));
                } else {
                    fill!(|at| super::element::read(x.dtype, x.base, x.start + at));
                }
            }
        }
    });
}
