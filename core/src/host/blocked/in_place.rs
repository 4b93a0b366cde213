//! Depthwise convolution and max pooling that read a channels-last f32 image where it lies.
//!
//! Windows at the border leave out the taps in the padding, so nothing is copied.

use super::patch::{Direction, Region};
use super::{Buffers, Cut, cost, digits};
use crate::DType;
use crate::backend::Plan;
use crate::command::{Command, Window};
use crate::host::direct::taps_inside;
use crate::host::grid::{PerAxis, size, stride};
use crate::host::job::{Job, layout};
use crate::host::simd::{MAX_LANES, Vector, prefetch, with_vector};

/// About the floats of one region's results.
const REGION_FLOATS: usize = 4096;
/// How many neighbouring windows share each weight that is loaded.
const PIXELS: usize = 4;

/// Neighbouring windows that have the same taps inside the image.
#[derive(Clone, Copy)]
struct Work {
    /// The first window's first such tap.
    from: *const f32,
    /// The distances to the next window, the next row of taps, and the next tap in a row.
    steps: [isize; 3],
    taps: [usize; 2],
    /// That tap's run of weights, and the floats to the next row of taps. Null for a maximum.
    weights: (*const f32, usize),
    channels: usize,
    out: *mut f32,
    /// The distance to input that the next row of results is the first to need.
    ahead: isize,
    /// Whether windows skip pixels both ways, so that four times as much input is new.
    strided: bool,
}

/// Computes `P` windows in groups of `N` vectors from a channel, and returns the channel after them.
#[inline(always)]
unsafe fn groups<V: Vector, const MAX: bool, const P: usize, const N: usize>(
    work: &Work,
    mut at: usize,
) -> usize {
    let Work {
        from,
        steps: [next, down, across],
        taps: [rows, cols],
        weights,
        channels,
        out,
        ahead,
        strided,
    } = *work;
    while at + N * V::LANES <= channels {
        let mut results = [[V::splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); N]; P];
        for i in 0..P {
            for line in 0..N * V::LANES / 16 {
                let new =
                    from.wrapping_offset(ahead.wrapping_add(i as isize * next)).wrapping_add(at + 16 * line);
                prefetch(new);
                if strided {
                    prefetch(new.wrapping_offset(across));
                    prefetch(new.wrapping_offset(down));
                    prefetch(new.wrapping_offset(down).wrapping_offset(across));
                }
            }
        }
        for row in 0..rows {
            for col in 0..cols {
                let from = from.offset(row as isize * down + col as isize * across).add(at);
                let weights = weights.0.wrapping_add(row * weights.1 + col * channels + at);
                for j in 0..N {
                    let weight = if MAX { V::zero() } else { V::load(weights.add(j * V::LANES)) };
                    for i in 0..P {
                        let x = V::load(from.offset(i as isize * next).add(j * V::LANES));
                        results[i][j] =
                            if MAX { x.max_or_nan(results[i][j]) } else { x.fma(weight, results[i][j]) };
                    }
                }
            }
        }
        for i in 0..P {
            for j in 0..N {
                results[i][j].store(out.add(i * channels + at + j * V::LANES));
            }
        }
        at += N * V::LANES;
    }
    at
}

#[inline(always)]
unsafe fn windows<V: Vector, const MAX: bool>(mut work: Work, mut count: usize) {
    while count > 0 {
        let done = if count >= PIXELS {
            groups::<V, MAX, PIXELS, 1>(&work, groups::<V, MAX, PIXELS, 2>(&work, 0));
            PIXELS
        } else {
            let at = groups::<V, MAX, 1, 4>(&work, groups::<V, MAX, 1, 8>(&work, 0));
            groups::<V, MAX, 1, 1>(&work, at);
            1
        };
        work.from = work.from.wrapping_offset(work.steps[0].wrapping_mul(done as isize));
        (work.out, count) = (work.out.add(done * work.channels), count - done);
    }
}

/// Such a command, and how its work is cut.
pub(super) struct InPlace {
    window: Window,
    directions: [Direction; 2],
    channels: usize,
    rows: Cut,
    cols: Cut,
}

impl InPlace {
    pub fn new(command: &Command, window: Window, directions: [Direction; 2]) -> Option<Self> {
        let ([y, x], input) = (directions, layout(command, 1));
        let channels = size(input.shape(), 1);
        let suits = channels.is_multiple_of(MAX_LANES) && (1..=REGION_FLOATS).contains(&channels);
        (suits && input.dtype == DType::F32 && stride(input, 1) == 1).then(|| {
            let cols = Cut::new(x.outputs, (REGION_FLOATS / channels).max(4 * PIXELS), PIXELS);
            let rows = Cut::new(y.outputs, (REGION_FLOATS / channels / x.outputs.max(1)).max(1), 1);
            Self { window, directions, channels, rows, cols }
        })
    }

    /// The weights, of which all workers share the first's; and the results.
    fn buffers(&self) -> Buffers<2> {
        let [y, x] = self.directions;
        Buffers([y.taps * x.taps * self.channels, self.rows.step * self.cols.step * self.channels])
    }

    pub fn plan(&self, workers: usize) -> Plan {
        self.buffers().plan(0, workers, 0)
    }

    /// Computes one row of a region.
    unsafe fn line(&self, job: &Job<'_>, region: &Region, row: usize, weights: *const f32, out: *mut f32) {
        let ([y, x], channels) = (self.directions, self.channels);
        let (top, first_row, rows) = taps_inside(&self.window, 0, region.rows.0 + row, y.inputs);
        let line = job.plane_at(1, &PerAxis([region.image, 0, first_row, 0, 0, 0, 0]), [2, 3]);
        let step = |k: usize, pair: [u32; 2]| line.strides[k].wrapping_mul(pair[k] as isize);
        let steps =
            [step(1, self.window.stride), step(0, self.window.dilation), step(1, self.window.dilation)];
        let (ahead, strided) = (steps[1].wrapping_mul(rows as isize), !self.window.stride.contains(&1));
        let (mut col, end) = (region.cols.0, region.cols.0 + region.cols.1);
        while col < end {
            let (left, first_col, cols) = taps_inside(&self.window, 1, col, x.inputs);
            let alike = if cols == x.taps { (col..end).rev().find(|&last| x.is_inside(last)) } else { None };
            let (count, out) = (alike.unwrap_or(col) + 1 - col, out.add((col - region.cols.0) * channels));
            let (from, pitch) = (line.at(0, first_col).address().cast_const().cast(), x.taps * channels);
            let first = weights.wrapping_add(top.min(y.taps) * pitch + left.min(x.taps) * channels);
            let work = Work {
                from,
                steps,
                taps: [rows, cols],
                weights: (first, pitch),
                channels,
                out,
                ahead,
                strided,
            };
            match weights.is_null() {
                true => with_vector!(job.level, windows::<V, true>(work, count)),
                false => with_vector!(job.level, windows::<V, false>(work, count)),
            }
            col += count;
        }
    }

    pub unsafe fn convolve(&self, job: &Job<'_>) {
        let ([y, x], [weights, _]) = (self.directions, self.buffers().of(job, 0));
        for row in 0..y.taps {
            let from = job.plane_at(2, &PerAxis([0, 0, row, 0, 0, 0, 0]), [3, 0]);
            from.load(
                job.level,
                x.taps,
                self.channels,
                weights.add(row * x.taps * self.channels).cast(),
                self.channels,
            );
        }
        self.run(job, weights);
    }

    pub unsafe fn max_pool(&self, job: &Job<'_>) {
        self.run(job, core::ptr::null());
    }

    unsafe fn run(&self, job: &Job<'_>, weights: *const f32) {
        let [y, x] = self.directions;
        let counts = [self.cols.parts(), self.rows.parts(), size(job.layout(0).shape(), 0)];
        job.split(
            cost(counts),
            cost([job.layout(0).len(), (y.taps * x.taps).div_ceil(4)]),
            &|tasks, worker| {
                let [_, out] = self.buffers().of(job, worker);
                job.with_evaluator(|evaluator| {
                    for [col_part, row_part, image] in tasks.map(|task| digits(task, counts)) {
                        let region =
                            Region { image, rows: self.rows.part(row_part), cols: self.cols.part(col_part) };
                        for row in 0..region.rows.1 {
                            self.line(
                                job,
                                &region,
                                row,
                                weights,
                                out.add(row * region.cols.1 * self.channels),
                            );
                        }
                        region.finish(job, evaluator, (0, self.channels), out, self.channels);
                    }
                });
            },
        );
    }
}
