//! The complex FFT: Stockham's passes between two buffers, which leave the results in order.
//!
//! Each lane of a vector has a transform of its own, so no pass moves values between lanes.

use super::complex::Complex;
use super::roots::Roots;
use crate::capacities::FAST_PATHS;
use crate::fourier::first_radix;
use crate::host::grid::div_rem;
use crate::host::runs::repeat;
use crate::simd::{Vector, unrolled};

/// A butterfly of any radix adds this many terms plainly, so that a long sum's error stays small.
const PLAIN_TERMS: usize = 32;

/// The buffer that holds the points, and another as large.
pub(super) type Buffers<V> = [*mut Complex<V>; 2];

/// Optimising for size, the compiler would fill `[zero; RADIX]` in a loop, and so keep it out of the registers.
#[inline(always)]
fn zeros<V: Vector, const RADIX: usize>() -> [Complex<V>; RADIX] {
    // SAFETY: a vector is only floats.
    unsafe { core::mem::zeroed() }
}

/// One pass of `groups * stride` butterflies. Each reads points that are that far apart, and writes them `stride` apart.
struct Pass<'a, V> {
    roots: &'a Roots,
    buffers: Buffers<V>,
    /// The butterflies of a group are neighbours, and share their twiddles.
    groups: usize,
    /// The product of the earlier radices.
    stride: usize,
    /// How far each group's first twiddle is from that of the one before, among the roots.
    root_step: usize,
}

/// Transforms `points`, which divide the length of the roots. It returns the buffers, that of the results first.
#[inline(never)]
pub(super) unsafe fn transform<V: Vector>(roots: &Roots, points: usize, buffers: Buffers<V>) -> Buffers<V> {
    let mut pass =
        Pass { roots, buffers, groups: points, stride: 1, root_step: div_rem(roots.length, points).0 };
    while pass.groups > 1 {
        let radix = first_radix(pass.groups);
        pass.groups = div_rem(pass.groups, radix).0;
        match radix {
            2 => pass.run::<2>(),
            3 => pass.run::<3>(),
            4 => pass.run::<4>(),
            5 => pass.run::<5>(),
            7 if FAST_PATHS => pass.run::<7>(),
            _ => pass.run_odd(radix),
        }
        pass.buffers = [pass.buffers[1], pass.buffers[0]];
        (pass.stride, pass.root_step) = (pass.stride * radix, pass.root_step * radix);
    }
    pass.buffers
}

impl<V: Vector> Pass<'_, V> {
    /// A pass whose butterflies stay in registers.
    #[inline(never)]
    unsafe fn run<const RADIX: usize>(&self) {
        V::enter(
            #[inline(always)]
            || {
                let (roots, [mut from, mut to], stride) = (*self.roots, self.buffers, self.stride);
                let (gap, root_step) = (self.groups * stride, self.root_step);
                let (mut own_roots, mut twiddles) = (zeros::<f32, RADIX>(), zeros::<f32, RADIX>());
                if RADIX % 2 == 1 {
                    unrolled!(k < RADIX => own_roots[k] = roots.at(k * self.groups * root_step), 0 1 2 3 4 5 6);
                }
                let mut root = 0;
                repeat!(self.groups, {
                    unrolled!(k < RADIX => if k > 0 { twiddles[k] = roots.at(k * root) }, 0 1 2 3 4 5 6);
                    repeat!(stride, {
                        let mut points = zeros::<V, RADIX>();
                        unrolled!(k < RADIX => points[k] = *from.add(k * gap), 0 1 2 3 4 5 6);
                        butterfly(&mut points, &own_roots);
                        if root != 0 {
                            unrolled!(k < RADIX => if k > 0 {
                                points[k] = points[k].times(Complex::splat(twiddles[k]));
                            }, 0 1 2 3 4 5 6);
                        }
                        unrolled!(k < RADIX => *to.add(k * stride) = points[k], 0 1 2 3 4 5 6);
                        (from, to) = (from.add(1), to.add(1));
                    });
                    (to, root) = (to.add((RADIX - 1) * stride), root + root_step);
                });
            },
        );
    }

    /// A pass of any odd radix, by the method of [`odd_butterfly`]. It spoils its input.
    #[inline(never)]
    unsafe fn run_odd(&self, radix: usize) {
        V::enter(
            #[inline(always)]
            || {
                let (roots, [mut from, mut to], stride) = (self.roots, self.buffers, self.stride);
                let (gap, own_step) = (self.groups * stride, self.groups * self.root_step);
                for group in 0..self.groups {
                    repeat!(stride, {
                        for k in 1..radix / 2 + 1 {
                            let (early, late) = (from.add(k * gap), from.add((radix - k) * gap));
                            (*early, *late) = (*early + *late, *early - *late);
                        }
                        for k in 0..radix / 2 + 1 {
                            let (early, late) = mirrored_results(roots, from, gap, radix, k * own_step);
                            let twiddle = Complex::splat(roots.at(k * group * self.root_step));
                            *to.add(k * stride) = early.times(twiddle);
                            if k > 0 {
                                let twiddle = Complex::splat(roots.at((radix - k) * group * self.root_step));
                                *to.add((radix - k) * stride) = late.times(twiddle);
                            }
                        }
                        (from, to) = (from.add(1), to.add(1));
                    });
                    to = to.add((radix - 1) * stride);
                }
            },
        );
    }
}

/// Results `k` and `radix - k` of a butterfly, from the sums and the differences of its mirrored points.
#[inline(always)]
unsafe fn mirrored_results<V: Vector>(
    roots: &Roots,
    first: *const Complex<V>,
    gap: usize,
    radix: usize,
    root_step: usize,
) -> (Complex<V>, Complex<V>) {
    let zero = Complex::real(V::zero());
    let (mut even, mut odd, mut root, mut left) = (*first, zero, 0, radix / 2);
    let (mut sum, mut difference) = (first, first.wrapping_add(radix * gap));
    while left > 0 {
        let (mut cosines, mut sines, terms) = (zero, zero, left.min(PLAIN_TERMS));
        repeat!(terms, {
            (sum, difference, root) = (sum.add(gap), difference.wrapping_sub(gap), root + root_step);
            if root >= roots.length {
                root -= roots.length;
            }
            let Complex { re, im } = roots.at(root);
            (cosines, sines) = (cosines.plus_scaled(*sum, re), sines.plus_scaled(*difference, im));
        });
        (even, odd, left) = (even + cosines, odd + sines, left - terms);
    }
    even.plus_and_minus_i(odd)
}

/// The transform of a few points, in place. An odd radix needs its own roots of unity.
#[inline(always)]
fn butterfly<V: Vector, const RADIX: usize>(points: &mut [Complex<V>; RADIX], roots: &[Complex; RADIX]) {
    match points.as_mut_slice() {
        [a, b] => (*a, *b) = (*a + *b, *a - *b),
        [a, b, c, d] => {
            let (even, odd) = (*a + *c, *b + *d);
            (*d, *b) = (*a - *c).plus_and_minus_i(*b - *d);
            (*a, *c) = (even + odd, even - odd);
        }
        _ => odd_butterfly(points, roots),
    }
}

/// Points `j` and `RADIX - j` meet conjugate roots. So their sum takes the cosines and their difference the sines, and
/// results `k` and `RADIX - k` share both totals.
#[inline(always)]
fn odd_butterfly<V: Vector, const RADIX: usize>(points: &mut [Complex<V>; RADIX], roots: &[Complex; RADIX]) {
    let (first, mut sums, mut differences) = (points[0], *points, *points);
    unrolled!(j < RADIX.div_ceil(2) => if j > 0 {
        (sums[j], differences[j]) = (points[j] + points[RADIX - j], points[j] - points[RADIX - j]);
        points[0] = points[0] + sums[j];
    }, 0 1 2 3);
    unrolled!(k < RADIX.div_ceil(2) => if k > 0 {
        let (mut even, mut odd) = (first.plus_scaled(sums[1], roots[k].re), differences[1].scaled(roots[k].im));
        unrolled!(j < RADIX.div_ceil(2) => if j > 1 {
            let root = roots[j * k % RADIX];
            (even, odd) = (even.plus_scaled(sums[j], root.re), odd.plus_scaled(differences[j], root.im));
        }, 0 1 2 3);
        (points[k], points[RADIX - k]) = even.plus_and_minus_i(odd);
    }, 0 1 2 3);
}
