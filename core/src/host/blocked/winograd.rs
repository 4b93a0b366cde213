//! Winograd's 3×3 convolution, for constant weights: F(2×2) or F(4×4), whichever costs less.
//!
//! A square of `side` outputs needs `(side + 2)²` multiplications in place of `9 side²`. Each of those
//! *points* is a GEMM of squares (M) by filters (N), over the channels (K). An infinity or NaN in
//! the input reaches every output of its square.
//!
//! Takes: one group, stride and dilation 1, at most [`MAX_CHANNELS`].
//! Scratch, for each worker: the transformed input of 30 to 60 squares, a strip of it padded, and their results.
//! Packed: the transformed weights, 16/9 or 4 times as many floats.

use super::gemm::{BLOCK_K, Next};
use super::implicit_gemm::Conv;
use super::microkernel::{Addressing, BlockA, BlockC, MAX_NR};
use super::padded_tile::PaddedTile;
use super::scratch::{Buffers, LINE_WORDS};
use super::tiling::{Span, Tiling, balance, unravel, volume};
use super::windows::{OutputTile, Windows};
use crate::backend::{Packing, Plan};
use crate::host::evaluator::Evaluator;
use crate::host::job::Job;
use crate::host::view::View2d;
use crate::simd::{Vector, with_widest_vector};

/// With fewer squares than this for each eight lanes, fetching the weights takes longer than using them.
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

/// A square of runs of floats in memory.
#[derive(Clone, Copy)]
struct Square {
    first: *mut f32,
    row_pitch: usize,
    col_pitch: usize,
}

impl Square {
    #[inline(always)]
    unsafe fn at(&self, row: usize, col: usize) -> *mut f32 {
        self.first.add(row * self.row_pitch + col * self.col_pitch)
    }
}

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
                column[row] = V::load(from.at(row, col).add(at));
            }
            halfway[col] = f(column);
        }
        for row in 0..outputs {
            let [a, b, c, d, e, g] = &halfway;
            let transformed = f([a[row], b[row], c[row], d[row], e[row], g[row]]);
            for col in 0..outputs {
                transformed[col].store(to.at(row, col).add(at));
            }
        }
    }
}

/// Runs a transform for squares of `$side` outputs; `$sizes` are its inputs and outputs, given `N`.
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
            2 => with_widest_vector!($level, run::<V, 4>(from, to, len)),
            _ => with_widest_vector!($level, run::<V, 6>(from, to, len)),
        }
    }};
}

/// A convolution that Winograd's method speeds up, and its tiling. A task computes some filters of some squares.
pub(super) struct Winograd {
    pub conv: Conv,
    pub side: usize,
    /// The squares across and down an image, and the images.
    counts: [usize; 3],
    squares: Tiling,
    filters: Tiling,
    /// The channels, in whole vectors.
    pitch: usize,
}

fn points(side: usize) -> usize {
    (side + 2) * (side + 2)
}

fn counts(conv: &Conv, side: usize) -> [usize; 3] {
    [conv.windows.x.outputs.div_ceil(side), conv.windows.y.outputs.div_ceil(side), conv.images]
}

/// The side of the squares that are estimated fastest, or 0 for an implicit GEMM. A side with a bit in
/// `packed_sides` saves a copy of the weights, and so may be somewhat slower.
pub(super) fn best_side(conv: &Conv, packed_sides: u8) -> usize {
    let Windows { y, x, .. } = conv.windows;
    if !y.is_dense_three() || !x.is_dense_three() || conv.groups != 1 || conv.channels > MAX_CHANNELS {
        return 0;
    }
    let n = conv.microkernel.padded(conv.filters);
    let least_rows = MEMORY_BOUND_SQUARES * conv.microkernel.level.widest_lanes().div_ceil(8);
    let gemm_cycles = |gemms, m: usize| volume([gemms, m.max(least_rows), conv.channels, n]) / 16;
    let cycles = |&side: &usize| {
        if side == 0 {
            return gemm_cycles(9, volume(counts(conv, 1))) / 5 * 4;
        }
        let squares = volume(counts(conv, side));
        let transform_cycles = volume([points(side), squares, conv.channels + n]);
        gemm_cycles(points(side), squares).saturating_add(transform_cycles)
    };
    let sides = [0, 2, 4].into_iter();
    let best = sides.clone().min_by_key(cycles).unwrap_or(0);
    let packed = sides.filter(|side| packed_sides >> side & 1 == 1).min_by_key(cycles);
    packed.filter(|side| cycles(side) as f32 <= cycles(&best) as f32 * Packing::MOST_SLOWDOWN).unwrap_or(best)
}

impl Winograd {
    /// `side` is one that [`best_side`] may give, and not 0.
    pub fn new(conv: Conv, side: usize, workers: usize) -> Self {
        let (microkernel, counts) = (conv.microkernel, counts(&conv, side));
        let pitch = conv.channels.next_multiple_of(microkernel.level.widest_lanes());
        let most_squares = (INPUT_FLOATS / (points(side) * pitch)).clamp(30, 60);
        let mut squares = Tiling::new(volume(counts), most_squares, 1);
        let mut filters = Tiling::new(conv.filters, 512, microkernel.nr);
        // Dividing the filters repeats the input's transform; dividing the squares, the weights' fetch.
        let square_weight = if squares.size >= 3 * MEMORY_BOUND_SQUARES / 2 { 16 } else { 1 };
        balance(&mut squares, square_weight, &mut filters, 1, workers);
        Self { conv, side, counts, squares, filters, pitch }
    }

    fn nr(&self) -> usize {
        self.conv.microkernel.nr
    }

    /// The floats between two points' matrices, whose rows have `cols`. The extra line spreads them over the cache.
    fn point_pitch(&self, cols: usize) -> usize {
        (self.squares.size * cols).next_multiple_of(2 * LINE_WORDS) + LINE_WORDS
    }

    /// The square of all points, where each follows the last by `pitch`.
    fn all_points(&self, first: *mut f32, pitch: usize) -> Square {
        Square { first, row_pitch: (self.side + 2) * pitch, col_pitch: pitch }
    }

    /// The padded tile, the transformed input, one panel's sums, and the results.
    fn buffers(&self) -> Buffers<4> {
        let (side, squares) = (self.side, self.squares.size);
        let tile = self.conv.windows.area(side, side * squares.min(self.counts[0])) * self.pitch;
        let [inputs, sums] = [self.pitch, self.nr()].map(|cols| points(side) * self.point_pitch(cols));
        Buffers([tile, inputs, sums, side * side * squares * self.filters.size])
    }

    /// The words of one panel's weights at every point.
    fn panel_words(&self) -> usize {
        points(self.side) * self.conv.channels * self.nr()
    }

    pub fn plan(&self, workers: usize) -> Plan {
        self.buffers().plan(workers, volume([self.conv.filters.div_ceil(self.nr()), self.panel_words()]))
    }

    pub unsafe fn pack(&self, job: &Job<'_>, panels: *mut u32) {
        let (conv, nr) = (&self.conv, self.nr());
        let filters = Tiling::exact(conv.filters, nr);
        job.split(filters.count(), filters.count() * self.panel_words(), &|numbers, _| {
            let mut weights = [0.0; 9 * MAX_NR];
            let weights: *mut f32 = weights.as_mut_ptr();
            for number in numbers {
                let panel = panels.add(number * self.panel_words()).cast::<f32>();
                for channels in Tiling::new(conv.channels, MAX_NR / nr, 1).iter() {
                    conv.pack_weights(job, channels, filters.tile(number), weights.cast());
                    for channel in 0..channels.len {
                        let from =
                            Square { first: weights.add(channel * 9 * nr), row_pitch: 3 * nr, col_pitch: nr };
                        let to =
                            self.all_points(panel.add((channels.start + channel) * nr), conv.channels * nr);
                        transformed!(job.level, self.side, transform_filter, from, to, [3, N], nr);
                    }
                }
            }
        });
    }

    pub unsafe fn run(&self, job: &Job<'_>, panels: *const u32) {
        let (counts, buffers, nr) = ([self.squares.count(), self.filters.count()], self.buffers(), self.nr());
        let sums_pitch = self.point_pitch(nr);
        job.split(volume(counts), self.conv.cost(), &|tasks, worker| {
            let [tile, inputs, sums, results] = buffers.of::<f32>(job, worker);
            for [square_tile, filter_tile] in tasks.map(|task| unravel(task, counts)) {
                let (squares, filters) = (self.squares.tile(square_tile), self.filters.tile(filter_tile));
                // The results lie as one long strip of squares.
                let col_pitch = self.conv.microkernel.padded(filters.len);
                let results =
                    Square { first: results, row_pitch: squares.len * self.side * col_pitch, col_pitch };
                self.transform_inputs(job, squares, tile, inputs);
                for filter in (0..filters.len).step_by(nr) {
                    let weights = panels.add((filters.start + filter) / nr * self.panel_words());
                    self.multiply(inputs.cast(), squares.len, weights, sums.cast());
                    for square in 0..squares.len {
                        let from = self.all_points(sums.add(square * nr), sums_pitch);
                        let to = Square { first: results.at(0, square * self.side).add(filter), ..results };
                        transformed!(job.level, self.side, transform_output, from, to, [N, N - 2], nr);
                    }
                }
                job.with_evaluator(|evaluator| self.finish(evaluator, squares, filters, results));
            }
        });
    }

    /// Calls `visit(squares_before, outputs)` on each row of squares among some. It may overhang the image.
    fn for_strips(&self, squares: Span, mut visit: impl FnMut(usize, OutputTile)) {
        let (side, mut done) = (self.side, 0);
        while done < squares.len {
            let [col, row, image] = unravel(squares.start + done, self.counts);
            let len = (self.counts[0] - col).min(squares.len - done);
            let rows = Span { start: row * side, len: side };
            visit(done, OutputTile { image, rows, cols: Span { start: col * side, len: len * side } });
            done += len;
        }
    }

    unsafe fn transform_inputs(&self, job: &Job<'_>, squares: Span, buffer: *mut f32, inputs: *mut f32) {
        let (pitch, point_pitch) = (self.pitch, self.point_pitch(self.pitch));
        self.for_strips(squares, |squares_before, outputs| {
            let tile = PaddedTile::new(&self.conv.windows, &outputs, buffer, pitch);
            tile.load(job, Span::all(self.conv.channels), 0);
            for (square, col) in (0..outputs.cols.len).step_by(self.side).enumerate() {
                let from = Square {
                    first: buffer.add(col * pitch),
                    row_pitch: tile.width * pitch,
                    col_pitch: pitch,
                };
                let to = self.all_points(inputs.add((squares_before + square) * pitch), point_pitch);
                transformed!(job.level, self.side, transform_input, from, to, [N, N], pitch);
            }
        });
    }

    /// Multiplies the transformed input of `rows` squares by one panel's weights, at every point.
    unsafe fn multiply(&self, inputs: *const u32, rows: usize, mut weights: *const u32, sums: *mut u32) {
        let (nr, addressing) = (self.nr(), Addressing::Pitch(self.pitch as isize));
        let (input_pitch, sums_pitch) = (self.point_pitch(self.pitch), self.point_pitch(nr));
        let blocks = Tiling::new(self.conv.channels, BLOCK_K, 1);
        for point in 0..points(self.side) {
            for k in blocks.iter() {
                let a = BlockA {
                    values: inputs.add(point * input_pitch + k.start),
                    rows,
                    words: k.len,
                    addressing,
                };
                let c = BlockC {
                    values: sums.add(point * sums_pitch),
                    cols: nr,
                    pitch: nr,
                    accumulate: k.start > 0,
                };
                let next = weights.add(k.len * nr);
                self.conv.microkernel.multiply_panel(a, weights, c, Next::Panel(next));
                weights = next;
            }
        }
    }

    /// Runs the epilogue on the results that lie inside the image, and stores them.
    unsafe fn finish(&self, evaluator: &mut Evaluator<'_>, squares: Span, filters: Span, results: Square) {
        let Windows { y, x, .. } = self.conv.windows;
        self.for_strips(squares, |squares_before, mut outputs| {
            outputs.cols.len = outputs.cols.len.min(x.outputs - outputs.cols.start);
            for row in 0..self.side.min(y.outputs - outputs.rows.start) {
                let values = results.at(row, squares_before * self.side);
                evaluator.finish(&outputs.row(row, filters), View2d::of_lanes(values, results.col_pitch));
            }
        });
    }
}
