//! Narrow integers in the kernels for floats, where every value on the way is exact in f32.

use super::Combine;
use crate::DType;
use crate::host::blocked::windows::Windows;
use crate::simd::integers::Integers;
use crate::simd::{Level, Vector, with_vector};

/// This many products of two bytes, each less a zero point, add up to less than 2^24.
const MOST_WEIGHTED_TAPS: usize = 256;

/// Whether the kernels for floats give this type's results.
pub(in crate::host::blocked) fn is_exact_in_floats(
    dtype: DType,
    combine: Combine,
    windows: &Windows,
) -> bool {
    dtype.is_float()
        || match combine {
            Combine::Weighted => dtype.size_bytes() == 1 && windows.taps() <= MOST_WEIGHTED_TAPS,
            Combine::Max | Combine::Average { .. } => dtype.size_bytes() <= 2,
        }
}

/// Replaces each lane with a function of it, and those up to a whole vector too.
#[inline(always)]
unsafe fn replace<V: Vector>(values: *mut f32, len: usize, f: impl Fn(V) -> V) {
    for at in (0..len).step_by(V::LANES) {
        f(V::load(values.add(at))).store(values.add(at));
    }
}

/// Makes floats of integers less their zero point.
pub(super) unsafe fn to_floats(level: Level, values: *mut f32, len: usize, zero_point: i32) {
    with_vector!(
        level,
        replace::<V>(
            values,
            len,
            #[inline(always)]
            |x| x.sub_i32(V::splat_i32(zero_point)).int_to_float()
        )
    );
}

/// Makes integers of results.
pub(super) unsafe fn from_floats(level: Level, values: *mut f32, len: usize, combine: Combine) {
    // No mean of 1,024 bytes is so near a half that this moves it across, and it takes halves away from zero.
    let nudge = if matches!(combine, Combine::Average { .. }) { 1.0 + 1.0 / (1 << 20) as f32 } else { 1.0 };
    with_vector!(
        level,
        replace::<V>(
            values,
            len,
            #[inline(always)]
            |x| (x * V::splat(nudge)).nearest_i32()
        )
    );
}
