//! One long transform in vectors, by the four-step method: the points are a matrix, whose columns are transformed,
//! multiplied by twiddles, transposed, and transformed again. A vector of columns at a time stays in the cache.

use super::complex::Complex;
use super::passes::{self, Buffers};
use super::roots::Roots;
use crate::host::grid::div_rem;
use crate::host::view::View2d;
use crate::simd::{Level, MAX_LANES, Vector, prefetch, with_widest_vector};

/// How many rows ahead a column is prefetched. The processor does not foresee such strides.
const ROWS_AHEAD: usize = 8;

/// The matrix that the points are taken for. Neither side is shorter than a vector, and it is no higher than wide.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    height: usize,
    width: usize,
}

impl Matrix {
    /// The squarest one.
    pub fn of(points: usize, lanes: usize) -> Option<Self> {
        let height = (lanes..=points.isqrt()).rev().find(|&height| points.is_multiple_of(height))?;
        Some(Self { height, width: div_rem(points, height).0 })
    }

    /// The floats of the working memory: two buffers for the columns, and the lanes' twiddles.
    pub fn words(&self, lanes: usize) -> usize {
        2 * lanes * (2 * self.width + self.height)
    }

    /// As [`passes::transform`], which leaves the results where the points were.
    #[inline(never)]
    pub unsafe fn transform(self, level: Level, roots: &Roots, buffers: Buffers<f32>, room: *mut f32) {
        with_widest_vector!(level, self.transform_in::<V>(level, roots, buffers, room));
    }

    #[inline(always)]
    unsafe fn transform_in<V: Vector>(
        self,
        level: Level,
        roots: &Roots,
        buffers: Buffers<f32>,
        room: *mut f32,
    ) {
        let (Self { height, width }, [points, transposed]) = (self, buffers);
        let room = room.cast::<Complex<V>>();
        let (columns, lane_twiddles) = ([room, room.add(width)], room.add(2 * width));
        let root_step = div_rem(roots.length, height * width).0;
        // The twiddle of column `first + lane` in row `k` is the product of those of `first` and of `lane`.
        for k in 0..height {
            let mut twiddles = [Complex::real(1.0); MAX_LANES];
            for lane in 0..V::LANES {
                twiddles[lane] = roots.at(lane * k * root_step);
            }
            *lane_twiddles.add(k) = load(twiddles.as_ptr());
        }
        for first in first_columns::<V>(width) {
            load_columns(points.add(first), height, width, columns[0]);
            let [results, _] = passes::transform(roots, height, columns);
            for k in 1..height {
                let twiddle = (*lane_twiddles.add(k)).times(Complex::splat(roots.at(first * k * root_step)));
                *results.add(k) = (*results.add(k)).times(twiddle);
            }
            let rows = transposed.add(first * height).cast();
            View2d::of_lanes(results, V::LANES).transposed().load(
                level,
                V::LANES,
                2 * height,
                rows,
                2 * height,
            );
        }
        for first in first_columns::<V>(height) {
            load_columns(transposed.add(first), width, height, columns[0]);
            let [results, _] = passes::transform(roots, width, columns);
            for k in 0..width {
                store(*results.add(k), points.add(k * height + first));
            }
        }
    }
}

/// Where each vector of columns begins. The last overlaps the one before it.
#[inline(always)]
fn first_columns<V: Vector>(columns: usize) -> impl Iterator<Item = usize> {
    (0..columns).step_by(V::LANES).map(move |first| first.min(columns - V::LANES))
}

#[inline(always)]
unsafe fn load_columns<V: Vector>(first: *const Complex, rows: usize, pitch: usize, to: *mut Complex<V>) {
    for row in 0..rows {
        let later = first.wrapping_add((row + ROWS_AHEAD) * pitch);
        prefetch(later);
        prefetch(later.wrapping_add(V::LANES - 1));
        *to.add(row) = load(first.add(row * pitch));
    }
}

/// Gives each lane one of some adjacent numbers.
#[inline(always)]
unsafe fn load<V: Vector>(from: *const Complex) -> Complex<V> {
    let (mut re, mut im) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
    for lane in 0..V::LANES {
        (re[lane], im[lane]) = ((*from.add(lane)).re, (*from.add(lane)).im);
    }
    Complex { re: V::load(re.as_ptr()), im: V::load(im.as_ptr()) }
}

#[inline(always)]
unsafe fn store<V: Vector>(values: Complex<V>, to: *mut Complex) {
    let (re, im) = (values.re.lanes(), values.im.lanes());
    for lane in 0..V::LANES {
        *to.add(lane) = Complex { re: re[lane], im: im[lane] };
    }
}
