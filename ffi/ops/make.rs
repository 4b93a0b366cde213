//! Ops that make, fill, copy and cast tensors.

use crate::call::call;
use crate::types::{tensor_context, tensor_dims, tensor_dtype, tensor_t, to_dtype};

/// A new tensor of zeros, of any type.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_zeros(
    cx: Option<&mut tensor_context>,
    dtype: tensor_dtype,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"zeros", |engine| engine.zeros(to_dtype(dtype)?, shape.shape()?))
}

/// A new tensor, filled with the scalar `value`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_full(
    cx: Option<&mut tensor_context>,
    dtype: tensor_dtype,
    shape: tensor_dims,
    value: tensor_t,
) -> tensor_t {
    call(cx, &"full", |engine| engine.full(to_dtype(dtype)?, shape.shape()?, value.arg()))
}

/// Sets every element of `dst` to the scalar `value`, and returns `dst`.
///
/// Any type; a block type must be contiguous, and takes only 0.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_fill(cx: Option<&mut tensor_context>, dst: tensor_t, value: tensor_t) -> tensor_t {
    call(cx, &"fill", |engine| engine.fill(dst.get(), value.arg()))
}

/// `[count]` values, `start + i * step`. Integers and floats.
///
/// `start` and `step` are scalars, or tensors of `dtype` with one element, which a replay reads anew. A
/// range of scalars that leaves an integer type is refused.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_arange(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    dtype: tensor_dtype,
    count: usize,
    start: tensor_t,
    step: tensor_t,
) -> tensor_t {
    call(cx, &"arange", |engine| engine.arange(dst.dst(), to_dtype(dtype)?, count, start.arg(), step.arg()))
}

/// Random floats, uniform from `low` up to but without `high`.
///
/// Element `i`, in row-major order, is number `offset + i` (modulo 2^32) of the seed's Philox stream, which
/// is the same on every device. To continue a stream, add the count of elements to `offset`. `seed` is
/// tensor_int(), or a u32 tensor with one element, which a replay reads anew.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_uniform(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    dtype: tensor_dtype,
    shape: tensor_dims,
    low: f32,
    high: f32,
    seed: tensor_t,
    offset: u32,
) -> tensor_t {
    call(cx, &"uniform", |engine| {
        engine.uniform(dst.dst(), to_dtype(dtype)?, shape.shape()?, [low, high], seed.arg(), offset)
    })
}

/// Random floats from a normal distribution.
///
/// `seed` and `offset` are as in tensor_uniform(). Devices agree to within their `log` and `cos`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_normal(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    dtype: tensor_dtype,
    shape: tensor_dims,
    mean: f32,
    deviation: f32,
    seed: tensor_t,
    offset: u32,
) -> tensor_t {
    call(cx, &"normal", |engine| {
        engine.normal(dst.dst(), to_dtype(dtype)?, shape.shape()?, [mean, deviation], seed.arg(), offset)
    })
}

/// Copies `x`, of any type, on the current device.
///
/// ::TENSOR_NEW makes a contiguous copy. `x` broadcasts to a given `dst`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_copy(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"copy", |engine| engine.copy(dst.dst(), x.get()))
}

/// Converts `x`, of any type, to `dtype`. `x` broadcasts to a given `dst`.
///
/// Floats round to nearest even. To an integer type, values are truncated toward zero and saturate, and NaN
/// is 0. To bool, all but zero is true. A cast from f32, f16 or bf16 to a block type quantizes the last
/// axis, which must hold whole blocks; the reverse dequantizes.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_cast(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    dtype: tensor_dtype,
) -> tensor_t {
    call(cx, &"cast", |engine| engine.cast(dst.dst(), x.get(), to_dtype(dtype)?))
}
