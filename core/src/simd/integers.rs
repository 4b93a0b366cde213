//! Arithmetic on a vector's lanes as i32, for the ops on 8-bit levels.

use super::Vector;
use crate::elementwise::functions::{high_product, shift_right_rounding};

/// Each method has a body for any width, which an instruction set may replace. Sums and products wrap.
pub(crate) trait Integers: Vector {
    /// Applies a scalar function to each pair of lanes.
    #[inline(always)]
    fn each_i32(self, other: Self, f: impl Fn(i32, i32) -> i32) -> Self {
        self.each_with(other, |a, b| f32::from_bits(f(a.to_bits() as i32, b.to_bits() as i32) as u32))
    }

    #[inline(always)]
    fn splat_i32(value: i32) -> Self {
        Self::splat_bits(value as u32)
    }

    #[inline(always)]
    fn add_i32(self, other: Self) -> Self {
        self.each_i32(other, i32::wrapping_add)
    }

    #[inline(always)]
    fn sub_i32(self, other: Self) -> Self {
        self.each_i32(other, i32::wrapping_sub)
    }

    #[inline(always)]
    fn mul_i32(self, other: Self) -> Self {
        self.each_i32(other, i32::wrapping_mul)
    }

    #[inline(always)]
    fn clamp_i32(self, low: Self, high: Self) -> Self {
        self.each_i32(low, i32::max).each_i32(high, i32::min)
    }

    /// By 0 to 31 bits.
    #[inline(always)]
    fn shift_left(self, bits: Self) -> Self {
        self.each_i32(bits, |x, bits| x.wrapping_shl(bits as u32))
    }

    /// By 0 to 31 bits, with halves rounded away from zero.
    #[inline(always)]
    fn shift_right_rounding(self, bits: Self) -> Self {
        self.each_i32(bits, |x, bits| shift_right_rounding(x, bits as u32))
    }

    /// The product over 2^31, with halves rounded up. It saturates.
    #[inline(always)]
    fn high_product(self, other: Self) -> Self {
        self.each_i32(other, high_product)
    }

    /// The nearest integer, or the even one of two, of floats that are within an i32's range.
    #[inline(always)]
    fn nearest_i32(self) -> Self {
        self.round_even().each(|x| f32::from_bits(x as i32 as u32))
    }

    /// Stores the low byte of each lane.
    #[inline(always)]
    unsafe fn store_bytes(self, to: *mut u8) {
        let lanes = self.lanes();
        for i in 0..Self::LANES {
            *to.add(i) = lanes[i].to_bits() as u8;
        }
    }
}

impl Integers for f32 {}

#[cfg(test)]
impl Integers for super::emulated::F32x16 {}
