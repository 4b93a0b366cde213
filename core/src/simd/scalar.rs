//! The portable level: a float is a vector of one lane.

use super::{MAX_LANES, Vector};
use half::f16;

macro_rules! methods {
    ($($(#[$unsafe:tt])? fn $name:ident $args:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        $($unsafe)? fn $name $args $(-> $result)? { $body }
    )*};
}

impl Vector for f32 {
    const LANES: usize = 1;
    type Mask = bool;

    methods! {
        fn splat(value: f32) -> Self = value;
        fn fma(self, b: Self, c: Self) -> Self = self * b + c;
        fn sqrt(self) -> Self = libm::sqrtf(self);
        fn round_down(self) -> Self = libm::floorf(self);
        fn round_up(self) -> Self = libm::ceilf(self);
        fn round_even(self) -> Self = libm::rintf(self);
        fn max(self, other: Self) -> Self = if self > other { self } else { other };
        fn min(self, other: Self) -> Self = if self < other { self } else { other };
        fn is_less(self, other: Self) -> bool = self < other;
        fn is_at_most(self, other: Self) -> bool = self <= other;
        fn is_equal(self, other: Self) -> bool = self == other;
        fn select(mask: bool, yes: Self, no: Self) -> Self = if mask { yes } else { no };
        fn and(self, other: Self) -> Self = f32::from_bits(self.to_bits() & other.to_bits());
        fn xor(self, other: Self) -> Self = f32::from_bits(self.to_bits() ^ other.to_bits());
        fn bits_to_exponent(self) -> Self = f32::from_bits(self.to_bits() << 23);
        fn exponent_to_bits(self) -> Self = f32::from_bits(self.to_bits() >> 23);
        fn int_to_float(self) -> Self = self.to_bits() as i32 as f32;
        fn sum_lanes(self) -> f32 = self;
        fn transpose(_: &mut [Self; MAX_LANES]) = ();
        fn each_with(self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self = f(self, other);
        #[unsafe] fn load(from: *const f32) -> Self = *from;
        #[unsafe] fn load_f16(from: *const u16) -> Self = f16::from_bits(*from).to_f32();
        #[unsafe] fn load_bf16(from: *const u16) -> Self = f32::from_bits(u32::from(*from) << 16);
        #[unsafe] fn load_i8(from: *const i8) -> Self = f32::from_bits(i32::from(*from) as u32);
        #[unsafe] fn store(self, to: *mut f32) = *to = self;
        #[unsafe] fn store_f16(self, to: *mut u16) = *to = f16::from_f32(self).to_bits();
    }
}
