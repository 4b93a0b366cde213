//! How the kernels that widen each element to a lane multiply and add.

use crate::DType;
use crate::simd::integers::Integers;
use crate::simd::{Level, Vector, with_vector};

/// This many products of two bytes, each less a zero point, add up to less than 2^24.
const MOST_EXACT_TERMS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Floats,
    /// Bytes as f32, which multiplies quicker, where every value on the way is exact.
    ExactFloats,
    /// Sums and products wrap.
    Integers,
}

impl Arithmetic {
    /// For sums of this many products of two types.
    pub fn of(factors: [DType; 2], terms: usize) -> Self {
        match factors.map(DType::size_bytes) {
            _ if factors[0].is_float() || factors[1].is_float() => Self::Floats,
            [1, 1] if terms <= MOST_EXACT_TERMS => Self::ExactFloats,
            _ => Self::Integers,
        }
    }

    /// Makes factors of lanes, by taking integers less their zero point.
    pub unsafe fn prepare(self, level: Level, values: *mut f32, len: usize, zero_point: i32) {
        match self {
            Self::ExactFloats => with_vector!(
                level,
                replace::<V>(
                    values,
                    len,
                    #[inline(always)]
                    |x| x.sub_i32(V::splat_i32(zero_point)).int_to_float()
                )
            ),
            Self::Integers if zero_point != 0 => with_vector!(
                level,
                replace::<V>(
                    values,
                    len,
                    #[inline(always)]
                    |x| x.sub_i32(V::splat_i32(zero_point))
                )
            ),
            _ => {}
        }
    }

    /// Makes lanes of sums.
    pub unsafe fn restore(self, level: Level, sums: *mut f32, len: usize) {
        if self == Self::ExactFloats {
            with_vector!(
                level,
                replace::<V>(
                    sums,
                    len,
                    #[inline(always)]
                    |x| x.nearest_i32()
                )
            );
        }
    }
}

/// `a * b + sum`, of integers or of floats.
#[inline(always)]
pub(super) fn multiply_add<V: Integers, const INTEGERS: bool>(a: V, b: V, sum: V) -> V {
    if INTEGERS { a.mul_i32(b).add_i32(sum) } else { a.fma(b, sum) }
}

/// Replaces each lane with a function of it, and those up to a whole vector too.
#[inline(always)]
unsafe fn replace<V: Vector>(values: *mut f32, len: usize, f: impl Fn(V) -> V) {
    for at in (0..len).step_by(V::LANES) {
        f(V::load(values.add(at))).store(values.add(at));
    }
}
