//! Reductions, ops along an axis, and normalisation.
//!
//! `axes` lists the axes to reduce, as in `TENSOR_AXES(1, 2)`; ::TENSOR_ALL_AXES, the empty list, means
//! all of them. They leave the shape, unless the list ends in ::TENSOR_KEEPDIMS.

use crate::call::call;
use crate::types::{tensor_context, tensor_dims, tensor_t};
use libtensor_core::ops::Extreme;
use libtensor_core::{Result, error};

/// As the last of a reduction's axes, as in `TENSOR_AXES(-1, TENSOR_KEEPDIMS)`: the reduced axes stay,
/// with size 1. On its own it reduces them all.
pub const TENSOR_KEEPDIMS: isize = 1000;

/// The axes of a list, and whether to keep them.
fn to_axes(list: &tensor_dims) -> Result<(&[isize], bool)> {
    Ok(match list.list()? {
        [axes @ .., TENSOR_KEEPDIMS] => (axes, true),
        axes => (axes, false),
    })
}

/// Which end of the order top-k takes: ::TENSOR_LARGEST or ::TENSOR_SMALLEST.
pub type tensor_extreme = u32;

/// The greatest values, greatest first.
pub const TENSOR_LARGEST: tensor_extreme = 0;
/// The least values, least first.
pub const TENSOR_SMALLEST: tensor_extreme = 1;

fn to_extreme(code: tensor_extreme) -> Result<Extreme> {
    match code {
        TENSOR_LARGEST => Ok(Extreme::Largest),
        TENSOR_SMALLEST => Ok(Extreme::Smallest),
        _ => Err(error!(Argument, "{} is no end of the order", code)),
    }
}

/// The sum over `axes`; 0 of no values. Floats add up in f32. Bools and integers give u32 or i32, which
/// wraps.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_sum(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"sum", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.sum(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The product over `axes`; 1 of no values. Its type is as in tensor_sum().
#[unsafe(no_mangle)]
pub extern "C" fn tensor_product(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"product", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.product(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The mean over `axes`; NaN of no values. Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_mean(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"mean", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.mean(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The squared deviations from the mean over `axes`, divided by their count less `correction` (NumPy's
/// `ddof`). Floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_variance(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
    correction: u32,
) -> tensor_t {
    call(cx, &"variance", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.variance(dst.dst(), x.get(), axes, keep_axes, correction)
    })
}

/// The least value over `axes`, or NaN if there is one. An empty axis is an error. Bools, integers and
/// floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_min(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"min", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.min(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The greatest value over `axes`, or NaN if there is one. An empty axis is an error. Bools, integers and
/// floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_max(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"max", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.max(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The i32 index of the first NaN, else of the first least value, counted in row-major order among `axes`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_argmin(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"argmin", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.argmin(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The i32 index of the first NaN, else of the first greatest value, counted in row-major order among
/// `axes`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_argmax(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axes: tensor_dims,
) -> tensor_t {
    call(cx, &"argmax", |engine| {
        let (axes, keep_axes) = to_axes(&axes)?;
        engine.argmax(dst.dst(), x.get(), axes, keep_axes)
    })
}

/// The inclusive running sum along `axis`. Its type is as in tensor_sum(). `dst` may be `x`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_cumsum(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"cumsum", |engine| engine.cumsum(dst.dst(), x.get(), axis))
}

/// The `k` largest or smallest values along `axis`, in order. NaN counts as largest. Bools, integers and
/// floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_top_k(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    k: usize,
    axis: isize,
    extreme: tensor_extreme,
) -> tensor_t {
    call(cx, &"top_k", |engine| engine.top_k(dst.dst(), x.get(), k, axis, to_extreme(extreme)?))
}

/// The i32 indices of the values that tensor_top_k() gives; among equals, the lower index comes first.
///
/// tensor_gather_along() turns them into the values, without a second search.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_arg_top_k(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    k: usize,
    axis: isize,
    extreme: tensor_extreme,
) -> tensor_t {
    call(cx, &"arg_top_k", |engine| engine.arg_top_k(dst.dst(), x.get(), k, axis, to_extreme(extreme)?))
}

/// `exp(x) / sum(exp(x))` along `axis`, without overflow. Floats. `dst` may be `x`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_softmax(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"softmax", |engine| engine.softmax(dst.dst(), x.get(), axis))
}

/// The logarithm of tensor_softmax(), without underflow. Floats. `dst` may be `x`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_log_softmax(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"log_softmax", |engine| engine.log_softmax(dst.dst(), x.get(), axis))
}

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis. Floats. `dst` may be `x`.
///
/// `scale` and `bias` have the type of `x` and broadcast to it; either may be ::TENSOR_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_layer_norm(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    scale: tensor_t,
    bias: tensor_t,
    epsilon: f32,
) -> tensor_t {
    call(cx, &"layer_norm", |engine| {
        engine.layer_norm(dst.dst(), x.get(), scale.optional(), bias.optional(), epsilon)
    })
}

/// `x / sqrt(mean(x * x) + epsilon) * scale` along the last axis. Floats. `dst` may be `x`.
///
/// `scale` has the type of `x` and broadcasts to it, or is ::TENSOR_NONE.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_rms_norm(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    scale: tensor_t,
    epsilon: f32,
) -> tensor_t {
    call(cx, &"rms_norm", |engine| engine.rms_norm(dst.dst(), x.get(), scale.optional(), epsilon))
}

/// Batch norm for inference: `(x - mean) / sqrt(variance + epsilon) * scale + bias`. Floats. `dst` may be
/// `x`.
///
/// `x` is `[N,C,...]`, and the other four are `[C]`, of its type. When they are constant, as loaded weights
/// are, a recording keeps only one multiplication and one addition for each element.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_batch_norm(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    mean: tensor_t,
    variance: tensor_t,
    scale: tensor_t,
    bias: tensor_t,
    epsilon: f32,
) -> tensor_t {
    call(cx, &"batch_norm", |engine| {
        engine.batch_norm(dst.dst(), x.get(), [mean, variance, scale, bias].map(tensor_t::get), epsilon)
    })
}
