//! Winograd's 3×3 convolution, for constant weights: F(2×2) or F(4×4), whichever costs less.
//!
//! A square of `side` results needs `(side + 2)²` products in place of `9 side²`. Each of those
//! *points* is a matrix product of squares by filters, over the channels. An infinity or NaN in
//! the input reaches every result of its square.

use super::conv::Conv;
use super::panel::{self, Addressing, DEPTH, Left, Next, Results, WIDTH};
use super::patch::{Patch, Region};
use super::{Buffers, Cut, LINE, balance, cost, digits};
use crate::backend::Plan;
use crate::host::evaluator::Evaluator;
use crate::host::job::Job;
use crate::host::plane::Plane;
use crate::host::simd::{MAX_LANES, Vector, with_vector};

/// With fewer squares than this, fetching the weights takes longer than using them.
const MEMORY_BOUND_SQUARES: usize = 16;
/// The floats that a task's transformed input should stay within.
const INPUT_FLOATS: usize = 64 * 1024;
/// The most channels; more would need too much scratch memory.
const MAX_CHANNELS: usize = 4096;

/// One dimension of the transforms with `N` points: at 0, ±1, (±2,) and infinity.
#[inline(always)]
fn transform_input<V: Vector, const N: usize>(d: [V; 6]) -> [V; 6] {
    if N == 4 {
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1], d[4], d[5]];
    }
    let [two, minus_two, four, minus_four] = [V::splat(2.0), V::splat(-2.0), V::splat(4.0), V::splat(-4.0)];
    let (a, b) = (minus_four.fma(d[2], d[4]), minus_four.fma(d[1], d[3]));
    let (c, e) = (d[4] - d[2], d[3] - d[1]);
    [
        four.fma(d[0] - d[2], c),
        a + b,
        a - b,
        two.fma(e, c),
        minus_two.fma(e, c),
        minus_four.fma(e, d[5] - d[3]),
    ]
}

#[inline(always)]
fn transform_filter<V: Vector, const N: usize>([a, b, c, ..]: [V; 6]) -> [V; 6] {
    #[inline(always)]
    fn by<V: Vector>(sum: V, divisor: f32) -> V {
        sum / V::splat(divisor)
    }
    if N == 4 {
        return [a, by(a + c + b, 2.0), by(a + c - b, 2.0), c, c, c];
    }
    let (even, odd) = (V::splat(4.0).fma(c, a), b + b);
    [by(a, 4.0), by(a + c + b, -6.0), by(a + c - b, -6.0), by(even + odd, 24.0), by(even - odd, 24.0), c]
}

#[inline(always)]
fn transform_output<V: Vector, const N: usize>(m: [V; 6]) -> [V; 6] {
    let (sum, difference) = (m[1] + m[2], m[1] - m[2]);
    if N == 4 {
        return [m[0] + sum, difference + m[3], m[2], m[3], m[4], m[5]];
    }
    let (far_sum, far_difference) = (m[3] + m[4], m[3] - m[4]);
    let first = V::splat(2.0).fma(far_difference, difference);
    let third = V::splat(8.0).fma(far_difference, difference + m[5]);
    [m[0] + sum + far_sum, first, V::splat(4.0).fma(far_sum, sum), third, m[4], m[5]]
}

/// A square of vectors in memory: its first, and the distances between its rows and its columns.
type Square = (*mut f32, [usize; 2]);

/// Applies `f` down the columns and then along the rows of `len` floats' worth of squares.
#[inline(always)]
unsafe fn transform<V: Vector>(
    from: Square,
    to: Square,
    [inputs, outputs]: [usize; 2],
    len: usize,
    f: impl Fn([V; 6]) -> [V; 6],
) {
    for vector in 0..len / V::LANES {
        let at = vector * V::LANES;
        let mut halfway = [[V::zero(); 6]; 6];
        for col in 0..inputs {
            let mut column = [V::zero(); 6];
            for row in 0..inputs {
                column[row] = V::load(from.0.add(at + row * from.1[0] + col * from.1[1]));
            }
            halfway[col] = f(column);
        }
        for row in 0..outputs {
            let [a, b, c, d, e, g] = &halfway;
            let line = f([a[row], b[row], c[row], d[row], e[row], g[row]]);
            for col in 0..outputs {
                line[col].store(to.0.add(at + row * to.1[0] + col * to.1[1]));
            }
        }
    }
}

/// Runs a transform for squares of `$side` results; `$sizes` are its inputs and outputs, given `N`.
macro_rules! transformed {
    ($level:expr, $side:expr, $transform:ident, $from:expr, $to:expr, $sizes:expr, $len:expr) => {{
        #[inline(always)]
        unsafe fn run<V: Vector, const N: usize>(from: Square, to: Square, len: usize) {
            transform::<V>(
                from,
                to,
                $sizes,
                len,
                #[inline(always)]
                |vectors| $transform::<V, N>(vectors),
            );
        }
        let (from, to, len) = ($from, $to, $len);
        match $side {
            2 => with_vector!($level, run::<V, 4>(from, to, len)),
            _ => with_vector!($level, run::<V, 6>(from, to, len)),
        }
    }};
}

/// A convolution that Winograd's method speeds up, and how its work is cut.
pub(super) struct Winograd {
    conv: Conv,
    side: usize,
    /// The squares across and down an image, and the images.
    counts: [usize; 3],
    squares: Cut,
    filters: Cut,
    /// The channels, in whole vectors.
    pitch: usize,
}

impl Winograd {
    pub fn new(conv: Conv, workers: usize) -> Option<Self> {
        let ([y, x], filters) = (conv.directions, conv.filters.next_multiple_of(WIDTH));
        let plain = [y, x].iter().all(|d| (d.taps, d.stride, d.dilation, d.unit) == (3, 1, 1, 1));
        if !plain || conv.groups != 1 || conv.channels > MAX_CHANNELS {
            return None;
        }
        let counts = |side| [x.outputs.div_ceil(side), y.outputs.div_ceil(side), conv.images];
        let products =
            |points, rows: usize| cost([points, rows.max(MEMORY_BOUND_SQUARES), conv.channels, filters]) / 16;
        let cycles = |side: usize| {
            let (points, squares) = ((side + 2) * (side + 2), cost(counts(side)));
            products(points, squares).saturating_add(cost([points, squares, conv.channels + filters]))
        };
        let side = if cycles(2) <= cycles(4) { 2 } else { 4 };
        if cycles(side) >= products(9, cost(counts(1))) / 5 * 4 {
            return None;
        }
        let pitch = conv.channels.next_multiple_of(MAX_LANES);
        let most = (INPUT_FLOATS / ((side + 2) * (side + 2) * pitch)).clamp(30, 60);
        let (mut squares, mut filters) =
            (Cut::new(cost(counts(side)), most, 1), Cut::new(conv.filters, 512, WIDTH));
        // Dividing the filters repeats the input's transform; dividing the squares, the weights' fetch.
        let square_weight = if squares.step >= 3 * MEMORY_BOUND_SQUARES / 2 { 16 } else { 1 };
        balance(&mut squares, square_weight, &mut filters, 1, workers);
        Some(Self { conv, side, counts: counts(side), squares, filters, pitch })
    }

    fn points(&self) -> usize {
        (self.side + 2) * (self.side + 2)
    }

    /// The floats between two points' inputs, and their products. The extra line spreads them over the cache.
    fn point_pitches(&self) -> [usize; 2] {
        [self.pitch, WIDTH].map(|len| (self.squares.step * len).next_multiple_of(2 * LINE) + LINE)
    }

    /// The patch, the transformed input, one panel's products, and the results.
    fn buffers(&self) -> Buffers<4> {
        let ([inputs, products], width) = (self.point_pitches(), self.squares.step * self.side);
        let patch = (self.side + 2) * (self.side * self.squares.step.min(self.counts[0]) + 2) * self.pitch;
        Buffers([
            patch,
            self.points() * inputs,
            self.points() * products,
            self.side * width * self.filters.step,
        ])
    }

    /// The floats of one panel's weights at every point.
    fn panel_floats(&self) -> usize {
        self.points() * self.conv.channels * WIDTH
    }

    pub fn plan(&self, workers: usize) -> Plan {
        self.buffers().plan(0, workers, cost([self.conv.filters.div_ceil(WIDTH), self.panel_floats()]))
    }

    pub unsafe fn pack(&self, job: &Job<'_>, panels: *mut f32) {
        const CHANNELS: usize = 16;
        let (cut, point) = (Cut::new(self.conv.filters, WIDTH, WIDTH), self.conv.channels * WIDTH);
        job.split(cut.parts(), cut.parts() * self.panel_floats(), &|numbers, _| {
            let mut taps = [0.0; CHANNELS * 9 * WIDTH];
            for number in numbers {
                for channels in Cut::new(self.conv.channels, CHANNELS, 1).iter() {
                    self.conv.fill_panel(job, channels, cut.part(number), taps.as_mut_ptr());
                    for channel in 0..channels.1 {
                        let from = (taps.as_mut_ptr().add(channel * 9 * WIDTH), [3 * WIDTH, WIDTH]);
                        let first = panels.add(number * self.panel_floats() + (channels.0 + channel) * WIDTH);
                        let to = (first, [(self.side + 2) * point, point]);
                        transformed!(job.level, self.side, transform_filter, from, to, [3, N], WIDTH);
                    }
                }
            }
        });
    }

    /// Calls `each(done, region)` on each row of squares among some; the region may overhang the image.
    fn strips(&self, (first, squares): (usize, usize), mut each: impl FnMut(usize, Region)) {
        let mut done = 0;
        while done < squares {
            let [col, row, image] = digits(first + done, self.counts);
            let len = (self.counts[0] - col).min(squares - done);
            let (rows, cols) = ((row * self.side, self.side), (col * self.side, len * self.side));
            each(done, Region { image, rows, cols });
            done += len;
        }
    }

    unsafe fn load_inputs(&self, job: &Job<'_>, squares: (usize, usize), values: *mut f32, inputs: *mut f32) {
        let (point, pitch) = (self.point_pitches()[0], self.pitch);
        self.strips(squares, |done, region| {
            let patch = Patch::new(values, &self.conv.directions, &region, pitch);
            patch.load(job, &self.conv.directions, &region, (0, self.conv.channels), 0.0);
            for (square, col) in (0..region.cols.1).step_by(self.side).enumerate() {
                let from = (values.add(col * pitch), [patch.width * pitch, pitch]);
                let to = (inputs.add((done + square) * pitch), [(self.side + 2) * point, point]);
                transformed!(job.level, self.side, transform_input, from, to, [N, N], pitch);
            }
        });
    }

    /// Multiplies the transformed input of `rows` squares by one panel's weights, at every point.
    unsafe fn multiply(
        &self,
        job: &Job<'_>,
        inputs: *const f32,
        rows: usize,
        mut weights: *const f32,
        products: *mut f32,
    ) {
        let ([input_pitch, product_pitch], depths) =
            (self.point_pitches(), Cut::new(self.conv.channels, DEPTH, 1));
        for point in 0..self.points() {
            for (k, depth) in depths.iter() {
                let addressing = Addressing::Pitch(self.pitch as isize);
                let left = Left { values: inputs.add(point * input_pitch + k), rows, depth, addressing };
                let results =
                    Results { values: products.add(point * product_pitch), pitch: WIDTH, adds: k > 0 };
                panel::multiply(job.level, left, weights, Next::Panel(weights.add(depth * WIDTH)), results);
                weights = weights.add(depth * WIDTH);
            }
        }
    }

    /// Stores the results, which lie as one long strip of squares.
    unsafe fn finish(
        &self,
        evaluator: &mut Evaluator<'_>,
        squares: (usize, usize),
        filters: (usize, usize),
        results: Square,
    ) {
        let ([y, x], (results, [row_pitch, pitch])) = (self.conv.directions, results);
        self.strips(squares, |done, mut region| {
            region.cols.1 = region.cols.1.min(x.outputs - region.cols.0);
            for row in 0..self.side.min(y.outputs - region.rows.0) {
                let values = results.add(row * row_pitch + done * self.side * pitch);
                evaluator.finish(&region.line(row, filters), Plane::of_lanes(values, pitch));
            }
        });
    }

    pub unsafe fn run(&self, job: &Job<'_>, panels: *const f32) {
        let (counts, buffers, point) =
            ([self.squares.parts(), self.filters.parts()], self.buffers(), self.point_pitches()[1]);
        job.split(cost(counts), self.conv.cost(), &|tasks, worker| {
            let [patch, inputs, products, results] = buffers.of(job, worker);
            for [square_part, filter_part] in tasks.map(|task| digits(task, counts)) {
                let (squares, filters) = (self.squares.part(square_part), self.filters.part(filter_part));
                let pitch = filters.1.next_multiple_of(WIDTH);
                let pitches = [squares.1 * self.side * pitch, pitch];
                self.load_inputs(job, squares, patch, inputs);
                for filter in (0..filters.1).step_by(WIDTH) {
                    let weights = panels.add((filters.0 + filter) / WIDTH * self.panel_floats());
                    self.multiply(job, inputs, squares.1, weights, products);
                    for square in 0..squares.1 {
                        let from = (products.add(square * WIDTH), [(self.side + 2) * point, point]);
                        let to = (results.add(square * self.side * pitch + filter), pitches);
                        transformed!(job.level, self.side, transform_output, from, to, [N, N - 2], WIDTH);
                    }
                }
                job.with_evaluator(|evaluator| self.finish(evaluator, squares, filters, (results, pitches)));
            }
        });
    }
}
