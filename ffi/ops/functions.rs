//! Functions of one tensor, and activations.
//!
//! The result has the type and shape of `x`, and `dst` may be `x`.

use crate::call::call;
use crate::types::{tensor_context, tensor_t};

/// The absolute value; that of the lowest integer wraps to itself. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_abs(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"abs", |engine| engine.abs(dst.dst(), x.get()))
}

/// `-x`; integers wrap. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_neg(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"neg", |engine| engine.neg(dst.dst(), x.get()))
}

/// The square root. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_sqrt(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"sqrt", |engine| engine.sqrt(dst.dst(), x.get()))
}

/// `1 / sqrt(x)`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_rsqrt(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"rsqrt", |engine| engine.rsqrt(dst.dst(), x.get()))
}

/// `e` to the power `x`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_exp(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"exp", |engine| engine.exp(dst.dst(), x.get()))
}

/// The natural logarithm. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_log(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"log", |engine| engine.log(dst.dst(), x.get()))
}

/// The sine, of radians. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_sin(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"sin", |engine| engine.sin(dst.dst(), x.get()))
}

/// The cosine, of radians. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_cos(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"cos", |engine| engine.cos(dst.dst(), x.get()))
}

/// The hyperbolic tangent. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_tanh(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"tanh", |engine| engine.tanh(dst.dst(), x.get()))
}

/// The error function. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_erf(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"erf", |engine| engine.erf(dst.dst(), x.get()))
}

/// Rounds down. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_floor(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"floor", |engine| engine.floor(dst.dst(), x.get()))
}

/// Rounds up. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_ceil(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"ceil", |engine| engine.ceil(dst.dst(), x.get()))
}

/// Rounds to the nearest integer, and halves to even. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_round(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"round", |engine| engine.round(dst.dst(), x.get()))
}

/// `max(x, 0)`; NaN stays. Integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_relu(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"relu", |engine| engine.relu(dst.dst(), x.get()))
}

/// `x` where it is not negative, else `x * slope`. A tensor `slope` makes it a PReLU. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_leaky_relu(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    slope: tensor_t,
) -> tensor_t {
    call(cx, &"leaky_relu", |engine| engine.leaky_relu(dst.dst(), x.arg(), slope.arg()))
}

/// `1 / (1 + exp(-x))`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_sigmoid(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"sigmoid", |engine| engine.sigmoid(dst.dst(), x.get()))
}

/// The exact GELU, `x (1 + erf(x / sqrt(2))) / 2`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_gelu(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"gelu", |engine| engine.gelu(dst.dst(), x.get()))
}

/// `x * sigmoid(x)`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_silu(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"silu", |engine| engine.silu(dst.dst(), x.get()))
}

/// `x * clamp(x + 3, 0, 6) / 6`. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_hard_swish(cx: Option<&mut tensor_context>, dst: tensor_t, x: tensor_t) -> tensor_t {
    call(cx, &"hard_swish", |engine| engine.hard_swish(dst.dst(), x.get()))
}
