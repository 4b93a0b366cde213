//! The steps before and after the complex FFT, which make it a transform of real signals. All work in place.
//!
//! The inverse uses the same FFT, on the points in reverse order.

use super::complex::Complex;
use super::roots::Roots;
use crate::fourier::{Fourier, Transform};
use crate::host::runs::repeat;
use crate::simd::Vector;

/// Turns the samples, or the bins of a spectrum, into the points.
#[inline(always)]
pub(super) unsafe fn make_points<V: Vector>(fourier: &Fourier, roots: &Roots, data: *mut Complex<V>) {
    let (length, scale) = (fourier.length, 1.0 / fourier.length as f32);
    match (fourier.transform, fourier.is_paired()) {
        (Transform::Inverse, true) => {
            ((*data).im, (*data.add(length / 2)).im) = (V::zero(), V::zero());
            untangle::<V, true>(roots, data, scale);
        }
        (Transform::Inverse, false) => {
            *data = Complex::real((*data).re).scaled(scale);
            for k in 1..fourier.bins() {
                let bin = (*data.add(k)).scaled(scale);
                (*data.add(k), *data.add(length - k)) = (bin.conjugate(), bin);
            }
        }
        (_, true) => {}
        (_, false) => {
            for k in (0..length).rev() {
                *data.add(k) = Complex::real(*data.cast::<V>().add(k));
            }
        }
    }
}

/// Turns the transformed points into the results.
#[inline(always)]
pub(super) unsafe fn make_results<V: Vector>(fourier: &Fourier, roots: &Roots, data: *mut Complex<V>) {
    match (fourier.transform, fourier.is_paired()) {
        (Transform::Inverse, true) => {}
        (Transform::Inverse, false) => {
            for k in 0..fourier.length {
                *data.cast::<V>().add(k) = (*data.add(k)).re;
            }
        }
        (_, true) => {
            *data.add(fourier.points()) = *data;
            untangle::<V, false>(roots, data, 0.5);
        }
        (_, false) => {}
    }
    if fourier.transform == Transform::Power {
        let (mut bin, mut power) = (data, data.cast::<V>());
        repeat!(fourier.bins(), {
            let Complex { re, im } = *bin;
            *power = re * re + im * im;
            (bin, power) = (bin.add(1), power.add(1));
        });
    }
}

/// Parts the spectra of the even and the odd samples, which mirrored points hold mixed, and joins them by a butterfly.
/// On `REVERSED` bins, the same steps undo that.
#[inline(always)]
unsafe fn untangle<V: Vector, const REVERSED: bool>(roots: &Roots, data: *mut Complex<V>, scale: f32) {
    let (mut early, mut late, mut root) = (data, data.add(roots.length / 2), roots.table);
    repeat!(roots.length / 4 + 1, {
        let (a, b) = if REVERSED { (*late, *early) } else { (*early, *late) };
        let even = Complex { re: a.re + b.re, im: a.im - b.im };
        let odd = Complex { re: a.im + b.im, im: b.re - a.re }.times(Complex::splat(*root));
        *late = Complex { re: even.re - odd.re, im: odd.im - even.im }.scaled(scale);
        *early = (even + odd).scaled(scale);
        (early, late, root) = (early.add(1), late.sub(1), root.add(1));
    });
}
