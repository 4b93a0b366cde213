//! Complex numbers, one in each lane of a vector.

use crate::simd::Vector;
use core::ops::{Add, Sub};

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<V = f32> {
    pub re: V,
    pub im: V,
}

impl<V: Vector> Add for Complex<V> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<V: Vector> Sub for Complex<V> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<V: Vector> Complex<V> {
    #[inline(always)]
    pub fn real(re: V) -> Self {
        Self { re, im: V::zero() }
    }

    #[inline(always)]
    pub fn splat(value: Complex) -> Self {
        Self { re: V::splat(value.re), im: V::splat(value.im) }
    }

    #[inline(always)]
    pub fn conjugate(self) -> Self {
        Self { re: self.re, im: self.im.negated() }
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.re.fma(other.im, self.im * other.re) }
    }

    #[inline(always)]
    pub fn scaled(self, factor: f32) -> Self {
        Self { re: self.re * V::splat(factor), im: self.im * V::splat(factor) }
    }

    /// `self + term * factor`.
    #[inline(always)]
    pub fn plus_scaled(self, term: Self, factor: f32) -> Self {
        Self { re: term.re.fma(V::splat(factor), self.re), im: term.im.fma(V::splat(factor), self.im) }
    }

    /// `self + i * other` and `self - i * other`.
    #[inline(always)]
    pub fn plus_and_minus_i(self, other: Self) -> (Self, Self) {
        (
            Self { re: self.re - other.im, im: self.im + other.re },
            Self { re: self.re + other.im, im: self.im - other.re },
        )
    }
}
