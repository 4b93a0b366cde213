//! Bluestein's algorithm, for lengths with a large prime factor. Since `2jk = j² + k² - (k - j)²`, the transform of the
//! points times a *chirp* is a convolution, and two FFTs of any length that has room for it compute that.

use super::complex::Complex;
use super::passes;
use super::roots::{Roots, root};
use crate::simd::Vector;

/// The tables, which lie one after the other.
pub(super) struct Bluestein {
    /// Those of the padded length.
    pub roots: Roots,
    /// `exp(-pi i k² / points)` for each point.
    chirp: *mut Complex,
    /// The spectrum of what the points are convolved with, and as much room again in which to make it.
    filter: *mut Complex,
    points: usize,
}

impl Bluestein {
    /// The floats of the tables.
    pub fn words(points: usize, padded: usize) -> usize {
        Roots::words(padded) + 2 * points + 4 * padded
    }

    pub unsafe fn new(memory: *mut f32, points: usize, padded: usize) -> Self {
        let chirp = memory.add(Roots::words(padded)).cast::<Complex>();
        let roots = Roots { table: memory.cast(), length: padded };
        Self { roots, chirp, filter: chirp.add(points), points }
    }

    pub unsafe fn fill(&self) {
        let (Self { roots, chirp, filter, points }, padded) = (self, self.roots.length);
        roots.fill();
        filter.write_bytes(0, padded);
        let mut square = 0;
        for k in 0..*points {
            *chirp.add(k) = root(square, 2 * points);
            *filter.add(k) = (*chirp.add(k)).conjugate().scaled(1.0 / padded as f32);
            if k > 0 {
                *filter.add(padded - k) = *filter.add(k);
            }
            square += 2 * k + 1;
            if square >= 2 * points {
                square -= 2 * points;
            }
        }
        let [spectrum, _] = passes::transform(roots, padded, [*filter, filter.add(padded)]);
        filter.copy_from(spectrum, padded);
    }

    /// The step before the first FFT.
    #[inline(always)]
    pub unsafe fn pad<V: Vector>(&self, data: *mut Complex<V>) {
        multiply(data, self.chirp, self.points);
        data.add(self.points).write_bytes(0, self.roots.length - self.points);
    }

    /// The step between the two.
    #[inline(always)]
    pub unsafe fn convolve<V: Vector>(&self, data: *mut Complex<V>) {
        multiply(data, self.filter, self.roots.length);
    }

    /// The step after the second. That stands for an inverse, so its results are in reverse order.
    #[inline(always)]
    pub unsafe fn finish<V: Vector>(&self, data: *mut Complex<V>) {
        for k in 1..self.points {
            *data.add(k) = (*data.add(self.roots.length - k)).times(Complex::splat(*self.chirp.add(k)));
        }
    }
}

#[inline(always)]
unsafe fn multiply<V: Vector>(data: *mut Complex<V>, factors: *const Complex, count: usize) {
    for k in 0..count {
        *data.add(k) = (*data.add(k)).times(Complex::splat(*factors.add(k)));
    }
}
