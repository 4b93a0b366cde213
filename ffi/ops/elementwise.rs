//! Elementwise ops.
//!
//! Inputs broadcast together and have one type, which the result has too. Wherever an input is not
//! named `x`, it may be a scalar from tensor_float() or tensor_int(), which takes the tensors' type.
//! `dst` may be the very same view as an input.
//!
//! In every op, *floats* are f32, f16 and bf16, which compute in f32, and *integers* have up to 32
//! bits. Any other type, a mix of types, or a float scalar beside integers is ::TENSOR_ERROR_DTYPE.
//! Shapes that do not fit are ::TENSOR_ERROR_SHAPE. An integer scalar that the type does not hold, an
//! axis out of range and any other bad number are ::TENSOR_ERROR_ARGUMENT. An op that the current
//! device lacks is ::TENSOR_ERROR_UNSUPPORTED, unless tensor_set_fallback() allows the host.

use crate::call::call;
use crate::types::{tensor_context, tensor_dtype, tensor_t, to_dtype};

/// `a + b`; integers wrap. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_add(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"add", |engine| engine.add(dst.dst(), a.arg(), b.arg()))
}

/// `a - b`; integers wrap. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_sub(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"sub", |engine| engine.sub(dst.dst(), a.arg(), b.arg()))
}

/// `a * b`; integers wrap. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_mul(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"mul", |engine| engine.mul(dst.dst(), a.arg(), b.arg()))
}

/// `a / b`. Integers and floats.
///
/// Integers divide as NumPy's `//`: toward minus infinity. A divisor of 0 gives 0, and `INT32_MIN / -1`
/// wraps.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_div(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"div", |engine| engine.div(dst.dst(), a.arg(), b.arg()))
}

/// NumPy's `a % b`: the sign is `b`'s, and an integer `b` of 0 gives 0. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_remainder(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"remainder", |engine| engine.remainder(dst.dst(), a.arg(), b.arg()))
}

/// `a` to the power `b`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_pow(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"pow", |engine| engine.pow(dst.dst(), a.arg(), b.arg()))
}

/// The lesser of each pair, or NaN if either is. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_minimum(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"minimum", |engine| engine.minimum(dst.dst(), a.arg(), b.arg()))
}

/// The greater of each pair, or NaN if either is. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_maximum(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"maximum", |engine| engine.maximum(dst.dst(), a.arg(), b.arg()))
}

/// `minimum(maximum(x, low), high)`. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_clamp(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    low: tensor_t,
    high: tensor_t,
) -> tensor_t {
    call(cx, &"clamp", |engine| engine.clamp(dst.dst(), x.get(), low.arg(), high.arg()))
}

/// `a == b`, as bools. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_equal(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"equal", |engine| engine.equal(dst.dst(), a.arg(), b.arg()))
}

/// `a != b`, as bools. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_not_equal(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"not_equal", |engine| engine.not_equal(dst.dst(), a.arg(), b.arg()))
}

/// `a < b`, as bools. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_less(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"less", |engine| engine.less(dst.dst(), a.arg(), b.arg()))
}

/// `a <= b`, as bools. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_less_equal(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"less_equal", |engine| engine.less_equal(dst.dst(), a.arg(), b.arg()))
}

/// `a > b`, as bools. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_greater(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"greater", |engine| engine.greater(dst.dst(), a.arg(), b.arg()))
}

/// `a >= b`, as bools. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_greater_equal(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"greater_equal", |engine| engine.greater_equal(dst.dst(), a.arg(), b.arg()))
}

/// `a & b` of integers, and the logical and of bools.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_bit_and(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"bit_and", |engine| engine.bit_and(dst.dst(), a.arg(), b.arg()))
}

/// `a | b` of integers, and the logical or of bools.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_bit_or(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"bit_or", |engine| engine.bit_or(dst.dst(), a.arg(), b.arg()))
}

/// `a ^ b` of integers, and the logical exclusive or of bools.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_bit_xor(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"bit_xor", |engine| engine.bit_xor(dst.dst(), a.arg(), b.arg()))
}

/// `~x` of integers, and the logical not of bools.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_bit_not(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"bit_not", |engine| engine.bit_not(dst.dst(), x.get()))
}

/// `a << b` of integers. A negative or too large count gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_shift_left(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"shift_left", |engine| engine.shift_left(dst.dst(), a.arg(), b.arg()))
}

/// `a >> b` of integers, keeping the sign. A negative or too large count shifts every bit out.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_shift_right(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"shift_right", |engine| engine.shift_right(dst.dst(), a.arg(), b.arg()))
}

/// `a` where the bool `condition` holds, else `b`. Bools, integers and floats.
///
/// If both are scalars, the result has the type of `dst`, or else f32 or i32.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_where(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    condition: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"where", |engine| engine.r#where(dst.dst(), condition.get(), a.arg(), b.arg()))
}

/// `round(x / scale) + zero_point` of floats, saturated to the integer type `dtype`.
///
/// The quotient is the nearest f32 on every device, and halves round to even. A tensor `scale` has the type
/// of `x`, and a tensor `zero_point` has `dtype`; both broadcast, which gives each channel its own. For the
/// block types, use tensor_cast().
#[unsafe(no_mangle)]
pub extern "C" fn tensor_quantize(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    scale: tensor_t,
    zero_point: tensor_t,
    dtype: tensor_dtype,
) -> tensor_t {
    call(cx, &"quantize", |engine| {
        engine.quantize(dst.dst(), x.get(), scale.arg(), zero_point.arg(), to_dtype(dtype)?)
    })
}

/// `(x - zero_point) * scale` of integers, as the float type `dtype`.
///
/// A tensor `scale` has `dtype`, and a tensor `zero_point` has the type of `x`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_dequantize(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    scale: tensor_t,
    zero_point: tensor_t,
    dtype: tensor_dtype,
) -> tensor_t {
    call(cx, &"dequantize", |engine| {
        engine.dequantize(dst.dst(), x.get(), scale.arg(), zero_point.arg(), to_dtype(dtype)?)
    })
}
