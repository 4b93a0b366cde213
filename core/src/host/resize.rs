//! `Resize`: sampling of the last two axes.
//!
//! Here each result reads its own window, which suits firmware and the widest filters. `photo` and
//! `separable` take the rest.

use super::element::read;
use super::grid::{NO_AXIS, Tile, size, stride};
use super::job::Job;
use super::moving_runs::only_moves;
use super::runs::Run;
use super::view::View2d;
use crate::Lane;
use crate::capacities::{FAST_PATHS, RESIZE_COLUMNS};
use crate::command::{Command, OpKind};
use crate::resampling::{Filter, Method, Resampling, Sampler};

/// The offsets of the two elements around a sample on one axis, and the weight of the second.
#[derive(Clone, Copy, Default)]
struct Taps {
    offsets: [isize; 2],
    weight: f32,
}

/// One axis of the input, and its size in the destination.
#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    pub resampling: &'a Resampling,
    sampler: Sampler,
    pub from: usize,
    pub to: usize,
    pub stride: isize,
}

impl<'a> Axis<'a> {
    /// The height (0) or the width (1).
    #[inline(never)]
    fn new(job: &Job<'_>, resampling: &'a Resampling, which: usize) -> Self {
        let (destination, input) = (job.layout(0), job.layout(1));
        let axis = (input.rank() + which).wrapping_sub(2);
        let (from, to) = (size(input.shape(), axis), size(destination.shape(), axis));
        Self {
            resampling,
            sampler: resampling.sampler(which, from, to),
            from,
            to,
            stride: stride(input, axis),
        }
    }

    #[inline]
    fn taps(&self, at: usize) -> Taps {
        let (last, method) = (self.from.saturating_sub(1), self.resampling.method);
        let (first, weight) = if method != Method::Quotient {
            let position = self.sampler.position(at).max(0.0);
            let first = (position as usize).min(last);
            let fraction = (position - first as f32).min(1.0);
            let rounds_up = method == Method::Nearest && fraction > self.resampling.threshold();
            (last.min(first + usize::from(rounds_up)), fraction)
        } else if let Some(product) = at.checked_mul(self.from) {
            (product / self.to.max(1), 0.0)
        } else {
            ((at as u128 * self.from as u128 / self.to.max(1) as u128) as usize, 0.0)
        };
        Taps { offsets: [first as isize * self.stride, last.min(first + 1) as isize * self.stride], weight }
    }

    /// How many pixels an output reads.
    #[inline]
    pub fn count(&self) -> usize {
        match self.resampling.method {
            Method::Filtered => self.resampling.support(&self.sampler).1,
            method => 1 + usize::from(method.blends()),
        }
    }

    /// The two pixels that an output reads, and the weight of the second, unless the method is `Filtered`.
    #[inline]
    pub fn neighbours(&self, at: usize) -> ([usize; 2], f32) {
        let Taps { offsets: [first, second], weight } = Self { stride: 1, ..*self }.taps(at);
        ([first as usize, second as usize], weight)
    }

    /// Writes the pixels that an output reads, and their weights, which add up to 1.
    #[inline]
    pub fn write_taps<const N: usize>(&self, at: usize, pixels: &mut [usize; N], weights: &mut [f32; N]) {
        if self.resampling.method != Method::Filtered {
            ([pixels[0], pixels[1]], weights[1]) = self.neighbours(at);
            weights[0] = 1.0 - weights[1];
            return;
        }
        let (mut sum, mut count) = (0.0, 0);
        self.window(at, |inside, weight| {
            if let (Some(pixel), Some(share)) = (pixels.get_mut(count), weights.get_mut(count)) {
                (*pixel, *share) = (inside as usize, weight.unwrap_or(0.0));
                (sum, count) = (sum + *share, count + 1);
            }
        });
        weights.iter_mut().take(count).for_each(|weight| *weight /= sum);
    }

    pub fn is_outside(&self, at: usize) -> bool {
        !(0.0..=self.from as f32 - 1.0).contains(&self.sampler.position(at))
    }

    /// The filter's weight for the pixel at this distance from a position.
    #[inline(always)]
    fn weight(&self, distance: f32) -> f32 {
        let (d, a) = ((distance * self.sampler.narrowing).abs(), self.resampling.options.cubic_coefficient);
        match self.resampling.options.filter {
            Filter::Cubic if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Filter::Cubic if d < 2.0 => a * (d - 1.0) * (d - 2.0) * (d - 2.0),
            _ => (1.0 - d).max(0.0),
        }
    }

    /// Visits each pixel around an output, with its weight unless it is left out.
    #[inline(always)]
    fn window(&self, at: usize, mut visitor: impl FnMut(isize, Option<f32>)) {
        let ((reach, count), last) = (self.resampling.support(&self.sampler), self.from as isize - 1);
        let position = self.sampler.position(at).max(-reach).min(last as f32 + reach);
        let first = libm::floorf(position - reach) as isize + 1;
        for pixel in first..first + count as isize {
            let inside = pixel.min(last).max(0);
            let counts = inside == pixel || !self.resampling.options.exclude_outside;
            visitor(inside, counts.then(|| self.weight(pixel as f32 - position)));
        }
    }

    /// The weighted mean of `value` of each offset around an output.
    #[inline(always)]
    fn mean(&self, at: usize, value: impl Fn(isize) -> f32) -> f32 {
        let (mut sum, mut weights) = (0.0, 0.0);
        self.window(at, |pixel, weight| {
            if let Some(weight) = weight {
                (sum, weights) = (sum + weight * value(pixel * self.stride), weights + weight);
            }
        });
        sum / weights
    }
}

#[inline(always)]
fn to_float(lane: Option<Lane>, bits: u32) -> f32 {
    match lane {
        Some(Lane::Signed) => bits as i32 as f32,
        Some(Lane::Unsigned) => bits as f32,
        _ => f32::from_bits(bits),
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
        corners[i] = to_float(lane, get(y.offsets[i / 2] + x.offsets[i % 2]));
    }
    let mix = |a: f32, b: f32, weight: f32| a * (1.0 - weight) + b * weight;
    mix(mix(corners[0], corners[1], x.weight), mix(corners[2], corners[3], x.weight), y.weight).to_bits()
}

/// Some outputs of one tile: its rows, each in its own plane or one below the other.
struct Outputs<'a> {
    tile: &'a Tile,
    /// Row `r` is the plane of the tile's row `r`.
    planes: View2d,
    /// The first output's row and column, and how far each row of the tile moves down.
    top: usize,
    left: usize,
    down: usize,
    out: *mut u32,
}

/// Fills the destination with `fill`, and then puts the constant wherever a crop leaves the image.
#[inline(always)]
unsafe fn produce(job: &Job<'_>, fill: impl Fn(&[Axis<'_>; 2], &Outputs<'_>)) {
    let OpKind::Resize(ref resampling) = job.command.kind else { return };
    let rank = job.layout(1).rank();
    let (height, width) = (rank.wrapping_sub(2), rank.wrapping_sub(1));
    let axes = [Axis::new(job, resampling, 0), Axis::new(job, resampling, 1)];
    if FAST_PATHS && (super::photo::run(job, &axes) || super::separable::run(job, &axes)) {
        return;
    }
    let taps = |axis: &Axis<'_>| resampling.support(&axis.sampler).1;
    let cost =
        if resampling.method == Method::Filtered { taps(&axes[0]).saturating_mul(taps(&axes[1])) } else { 4 };
    let mut grid = job.destination_grid();
    grid.place(width, axes[1].to, 0);
    job.produce(grid, cost, &|tile: &Tile, out| {
        let moves_down = tile.row_axis() == height;
        let mut index = tile.index;
        (index[height], index[width]) = (0, 0);
        let planes = job.view_at(1, &index, [if moves_down { NO_AXIS } else { tile.row_axis() }, NO_AXIS]);
        let (top, left, down) = (tile.index[height], tile.index[width], usize::from(moves_down));
        fill(&axes, &Outputs { tile, planes, top, left, down, out });
        for row in (0..tile.rows).filter(|_| resampling.crops()) {
            for col in 0..tile.cols {
                if axes[0].is_outside(top + row * down) || axes[1].is_outside(left + col) {
                    *out.add(row * tile.cols + col) = resampling.outside_bits(planes.dtype.lane());
                }
            }
        }
    });
}

/// Whether a frame's planes would give the same bits as its RGB, which is blended in another order if it is thin.
#[inline]
pub(super) fn supports(command: &Command) -> bool {
    let OpKind::Resize(resampling) = &command.kind else { return true };
    let [[top, bottom], [left, right]] =
        resampling.margins.get().map_or([[0; 2]; 2], |margins| margins.sides);
    let is_thin = |&[height, width]: &[usize; 2]| {
        super::separable::swaps([height - top - bottom, width - left - right])
    };
    resampling.yuv.get().is_none()
        || !super::job::layout(command, 0).shape().last_chunk().is_some_and(is_thin)
}

/// Has `resize` fill the destination, or what its margins leave of it.
#[inline(always)]
unsafe fn within_margins(job: &Job<'_>, resize: unsafe fn(&Job<'_>)) {
    match &job.command.kind {
        OpKind::Resize(resampling) if let Some(margins) = resampling.margins.get() => {
            super::margins::run(job, &margins, resize)
        }
        _ => resize(job),
    }
}

/// Every method but [`Method::Filtered`].
pub(super) unsafe fn run(job: &Job<'_>) {
    within_margins(job, sample_or_copy);
}

pub(super) unsafe fn filtered(job: &Job<'_>) {
    within_margins(job, filter_each);
}

#[inline(always)]
unsafe fn sample_or_copy(job: &Job<'_>) {
    if FAST_PATHS || !copy_nearest(job) {
        sample_each(job);
    }
}

/// Firmware's nearest pixels, with no crop and no epilogue: each is a copy along runs of the other axes.
#[inline(never)]
unsafe fn copy_nearest(job: &Job<'_>) -> bool {
    let (OpKind::Resize(resampling), [out, x]) = (&job.command.kind, job.operands) else { return false };
    if resampling.method.blends() || resampling.crops() || !only_moves(job) {
        return false;
    }
    let (height, size_bytes) = (x.layout.rank().wrapping_sub(2), x.layout.dtype.size_bytes());
    let (vertical, horizontal) = (Axis::new(job, resampling, 0), Axis::new(job, resampling, 1));
    let (down, across) = (stride(&out.layout, height), stride(&out.layout, height.wrapping_add(1)));
    let operands = &[out.with(out.layout.sub_axes(0..height)), x.with(x.layout.sub_axes(0..height))];
    Job { operands, ..*job }.each_run(vertical.to * horizontal.to, &|runs, part| {
        let pixel = |operand: u8, offset: isize| {
            let run = runs.of(operand).at(part.start);
            Run { first: run.first.wrapping_offset(offset.wrapping_mul(size_bytes as isize)), ..run }
        };
        for row in 0..vertical.to {
            let top = vertical.taps(row).offsets[0];
            for col in 0..horizontal.to {
                let (to, from) =
                    (row as isize * down + col as isize * across, top + horizontal.taps(col).offsets[0]);
                pixel(0, to).copy_from(pixel(1, from), size_bytes, part.end - part.start);
            }
        }
    });
    true
}

#[inline(never)]
unsafe fn sample_each(job: &Job<'_>) {
    produce(job, |[vertical, horizontal], &Outputs { tile, planes, top, left, down, out }| {
        let bilinear = vertical.resampling.method == Method::Bilinear;
        let mut columns = [Taps::default(); RESIZE_COLUMNS];
        for first in (0..tile.cols).step_by(RESIZE_COLUMNS) {
            let columns = &mut columns[..RESIZE_COLUMNS.min(tile.cols - first)];
            columns.iter_mut().zip(left + first..).for_each(|(taps, at)| *taps = horizontal.taps(at));
            for row in 0..tile.rows {
                let y = vertical.taps(top + row * down);
                let (x, out) = (planes.at(row, 0), out.add(row * tile.cols + first));
                for (col, &taps) in columns.iter().enumerate() {
                    *out.add(col) =
                        sample(bilinear, x.dtype.lane(), y, taps, |at| read(x.dtype, x.base, x.start + at));
                }
            }
        }
    });
}

#[inline(always)]
unsafe fn filter_each(job: &Job<'_>) {
    produce(job, |[vertical, horizontal], &Outputs { tile, planes, top, left, down, out }| {
        for row in 0..tile.rows {
            let (x, lane) = (planes.at(row, 0), planes.dtype.lane());
            for col in 0..tile.cols {
                let value = vertical.mean(top + row * down, |line| {
                    horizontal
                        .mean(left + col, |at| to_float(lane, read(x.dtype, x.base, x.start + line + at)))
                });
                *out.add(row * tile.cols + col) = value.to_bits();
            }
        }
    });
}
