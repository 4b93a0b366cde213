//! Casts and rounding, on runs of 32-bit lanes. The output may be the very same memory as the input.

use crate::capacities::FAST_PATHS;
use crate::elementwise::repeat;
use crate::simd::integers::Integers;
use crate::simd::{Level, MAX_LANES, Vector, with_vector, with_widest_vector};
use crate::{DType, Lane};

/// The nearest bf16, with ties to even.
#[inline(always)]
pub(super) fn to_bf16(bits: u32) -> u16 {
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if f32::from_bits(bits).is_nan() { bits | 0x0040_0000 } else { rounded } >> 16) as u16
}

#[inline(always)]
unsafe fn each(from: *const u32, out: *mut u32, len: usize, f: impl Fn(u32) -> u32) {
    // With one pointer the compiler sees that working in place is safe to vectorise.
    if FAST_PATHS && from == out {
        for i in 0..len {
            *out.add(i) = f(*out.add(i));
        }
    } else if FAST_PATHS {
        for i in 0..len {
            *out.add(i) = f(*from.add(i));
        }
    } else if len > 0 {
        let (mut from, mut out) = (from, out);
        repeat!(len, (*out, from, out) = (f(*from), from.add(1), out.add(1)));
    }
}

#[inline(always)]
unsafe fn round_to_f16<V: Vector>(from: *const f32, out: *mut f32, len: usize) {
    let mut halves = [0; MAX_LANES];
    let mut at = 0;
    while at + V::LANES <= len {
        V::load(from.add(at)).store_f16(halves.as_mut_ptr());
        V::load_f16(halves.as_ptr()).store(out.add(at));
        at += V::LANES;
    }
    if at < len {
        V::load_first(from.add(at), len - at).store_f16(halves.as_mut_ptr());
        V::load_f16(halves.as_ptr()).store_first(out.add(at), len - at);
    }
}

/// Rounds (floats) or wraps (integers) values to a type of fewer than 32 bits.
pub(super) unsafe fn narrow(level: Level, dtype: DType, from: *const u32, out: *mut u32, len: usize) {
    let spare_bits = if dtype.size_bytes() == 1 { 24 } else { 16 };
    with_vector!(
        level,
        match dtype {
            DType::F16 => round_to_f16::<V>(from.cast(), out.cast(), len),
            DType::BF16 => each(from, out, len, |x| u32::from(to_bf16(x)) << 16),
            DType::Bool => each(from, out, len, |x| u32::from(x != 0)),
            DType::I8 | DType::I16 =>
                each(from, out, len, |x| ((x << spare_bits) as i32 >> spare_bits) as u32),
            _ => each(from, out, len, |x| x & u32::MAX >> spare_bits),
        }
    );
}

/// The least and the greatest value of an integer type of up to 32 bits.
#[inline(always)]
pub(super) fn bounds(dtype: DType) -> (i32, u32) {
    let unsigned_max = u32::MAX >> (32 - 8 * dtype.size_bytes().min(4) as u32).min(24);
    if dtype.lane() == Some(Lane::Signed) {
        (!(unsigned_max >> 1) as i32, unsigned_max >> 1)
    } else {
        (0, unsigned_max)
    }
}

/// Toward zero, and within bounds that an i32 holds. NaN is 0.
#[inline(always)]
unsafe fn truncate(x: f32, floor: f32, ceiling: f32) -> i32 {
    let number = if x.is_nan() { 0.0 } else { x };
    Vector::min(Vector::max(number, floor), ceiling).to_int_unchecked()
}

#[inline(always)]
unsafe fn cast_as<V: Vector>(lane: Lane, dtype: DType, from: *const u32, out: *mut u32, len: usize) {
    let (low, high) = bounds(dtype);
    let float = f32::from_bits;
    match (lane, dtype) {
        (_, DType::Bool) => {
            let mask = if lane == Lane::Float { u32::MAX >> 1 } else { u32::MAX };
            each(from, out, len, |x| u32::from(x & mask != 0));
        }
        (Lane::Signed, _) if dtype.is_float() => each(from, out, len, |x| (x as i32 as f32).to_bits()),
        (_, _) if dtype.is_float() => each(from, out, len, |x| (x as f32).to_bits()),
        (Lane::Float, DType::U32) if V::LANES == 1 => each(from, out, len, |x| float(x) as u32),
        (Lane::Float, DType::U32) => each(from, out, len, |x| {
            const CEILING: f32 = 4_294_967_040.0;
            let inside = Vector::min(Vector::max(float(x), 0.0), CEILING).to_int_unchecked::<u32>();
            inside | if float(x) > CEILING { u32::MAX } else { 0 }
        }),
        (Lane::Float, _) if V::LANES == 1 => {
            each(from, out, len, |x| (float(x) as i32).max(low).min(high as i32) as u32)
        }
        (Lane::Float, _) => {
            // `as` saturates too, but one lane at a time.
            let (floor, ceiling) = (low as f32, (high as f32).min(2_147_483_520.0));
            let clamped = move |x: u32| truncate(float(x), floor, ceiling) as u32;
            if dtype == DType::I32 {
                each(from, out, len, move |x| clamped(x) | if float(x) > ceiling { high } else { 0 });
            } else {
                each(from, out, len, clamped);
            }
        }
        (Lane::Signed, _) => {
            each(from, out, len, |x| (x as i32).max(low).min(high.min(u32::MAX >> 1) as i32) as u32)
        }
        (Lane::Unsigned, _) => each(from, out, len, |x| x.min(high)),
    }
}

/// The lane to cast a type's values from. Those of a narrow one are all i32s, which convert to floats quickest.
#[inline(always)]
pub(super) fn quickest_lane(dtype: DType, lane: Lane) -> Lane {
    if FAST_PATHS && lane == Lane::Unsigned && dtype.size_bytes() < 4 { Lane::Signed } else { lane }
}

/// Whether a cast between integer types leaves every lane as it is, so that it can be left out.
#[inline(always)]
pub(super) fn keeps_bits(from: DType, to: DType) -> bool {
    let is_signed = |dtype: DType| dtype.lane() == Some(Lane::Signed);
    !from.is_float()
        && !to.is_float()
        && from.size_bytes() < to.size_bytes()
        && (is_signed(to) || !is_signed(from))
}

/// Converts values of `lane` to `dtype`, which are not both floats. A float result is left as f32.
pub(super) unsafe fn cast(
    level: Level,
    lane: Lane,
    dtype: DType,
    from: *const u32,
    out: *mut u32,
    len: usize,
) {
    with_vector!(level, cast_as::<V>(lane, dtype, from, out, len));
}

/// Evaluates `$body` at a level, with `T` as an integer type of 8 or 16 bits.
macro_rules! with_narrow_integer {
    ($level:expr, $dtype:expr, $body:expr) => {
        with_vector!($level, {
            // The level's vectors come from the compiler.
            let _ = V::LANES;
            with_narrow_integer!($dtype, $body, DType::U8 => u8, DType::I8 => i8, DType::U16 => u16, _ => i16)
        })
    };
    ($dtype:expr, $body:expr, $($variant:pat => $type:ty),*) => {
        match $dtype {
            $($variant => {
                type T = $type;
                $body
            })*
        }
    };
}

/// Whether a type is an integer of 8 or 16 bits.
#[inline]
pub(super) fn is_narrow_integer(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8 | DType::U16 | DType::I16)
}

/// Loads a run of narrow integers as floats, in one pass.
pub(super) unsafe fn load_as_floats(level: Level, dtype: DType, from: *const u8, out: *mut u32, len: usize) {
    with_narrow_integer!(
        level,
        dtype,
        for i in 0..len {
            *out.add(i) = f32::from(*from.cast::<T>().add(i)).to_bits();
        }
    );
}

/// [`store_floats`] that rounds. Bytes go in whole vectors, since the compiler's own loop takes three times as long.
pub(super) unsafe fn store_rounded(level: Level, dtype: DType, from: *const u32, to: *mut u8, len: usize) {
    let (low, high) = bounds(dtype);
    let whole = if dtype.size_bytes() == 1 && level.lanes() > 1 { len / MAX_LANES * MAX_LANES } else { 0 };
    with_widest_vector!(
        level,
        for at in (0..whole).step_by(V::LANES) {
            let value = V::load(from.add(at).cast());
            let number = V::select(value.is_equal(value), value, V::zero());
            Vector::min(Vector::max(number, V::splat(low as f32)), V::splat(high as f32))
                .nearest_i32()
                .store_bytes(to.add(at));
        }
    );
    store_floats::<true>(level, dtype, from.add(whole), to.add(whole), len - whole);
}

/// Casts floats and stores them as a run of narrow integers, in one pass. With `ROUNDS`, each first becomes the nearest
/// whole number, or the even one of two.
pub(super) unsafe fn store_floats<const ROUNDS: bool>(
    level: Level,
    dtype: DType,
    from: *const u32,
    to: *mut u8,
    len: usize,
) {
    /// Its sum with any number in a narrow integer's range has no bits for a fraction.
    const ROUNDER: f32 = (3 << 22) as f32;
    with_narrow_integer!(
        level,
        dtype,
        for i in 0..len {
            let value = f32::from_bits(*from.add(i));
            let value = if ROUNDS { value + ROUNDER - ROUNDER } else { value };
            let whole = truncate(value, T::MIN.into(), T::MAX.into());
            // The second clamp changes nothing, but lets the compiler use the instructions that pack.
            *to.cast::<T>().add(i) = whole.clamp(T::MIN.into(), T::MAX.into()) as T;
        }
    );
}
