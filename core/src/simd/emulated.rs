//! Sixteen floats in plain Rust, for tests: as wide as AVX-512, on any processor.

use super::Vector;
use core::array::from_fn;

#[derive(Clone, Copy)]
pub(crate) struct F32x16([f32; 16]);

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl core::ops::$operator for F32x16 {
            type Output = Self;
            fn $method(self, other: Self) -> Self { Self(from_fn(|i| self.0[i].$method(other.0[i]))) }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

/// Methods that apply the portable level's to each lane.
macro_rules! lanewise {
    ($($name:ident($($other:ident),*)),* -> Self) => {$(
        fn $name(self $(, $other: Self)*) -> Self { Self(from_fn(|i| Vector::$name(self.0[i] $(, $other.0[i])*))) }
    )*};
    ($($name:ident),* -> Mask) => {$(
        fn $name(self, other: Self) -> Self::Mask { from_fn(|i| self.0[i].$name(other.0[i])) }
    )*};
    ($(load $name:ident $type:ty),*) => {$(
        unsafe fn $name(from: *const $type) -> Self { Self(from_fn(|i| f32::$name(from.add(i)))) }
    )*};
    ($(store $name:ident $type:ty),*) => {$(
        unsafe fn $name(self, to: *mut $type) { (0..Self::LANES).for_each(|i| self.0[i].$name(to.add(i))) }
    )*};
}

impl Vector for F32x16 {
    const LANES: usize = 16;
    type Mask = [bool; 16];

    lanewise!(fma(b, c), max(b), min(b), and(b), xor(b), sqrt(), round_down(), round_up(), round_even() -> Self);
    lanewise!(bits_to_exponent(), exponent_to_bits(), int_to_float() -> Self);
    lanewise!(is_less, is_at_most, is_equal -> Mask);
    lanewise!(load load f32, load load_f16 u16, load load_bf16 u16, load load_i8 i8);
    lanewise!(store store f32, store store_f16 u16);

    fn splat(value: f32) -> Self {
        Self([value; _])
    }

    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(from_fn(|i| f32::select(mask[i], yes.0[i], no.0[i])))
    }

    fn sum_lanes(self) -> f32 {
        self.0.chunks(4).map(|four| four.iter().sum::<f32>()).sum()
    }

    unsafe fn store_non_temporal(self, to: *mut f32) {
        assert!(to.addr().is_multiple_of(size_of::<Self>()), "a non-temporal store is not aligned");
        self.store(to);
    }
}
