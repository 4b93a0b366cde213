//! Ops that move elements: by index, into another shape, or from a camera.

use crate::call::call;
use crate::tensors::tensor_list;
use crate::types::{tensor_context, tensor_dims, tensor_t};
use libtensor_core::command::Interpolation;
use libtensor_core::ops::{ColorSpace, Padding};
use libtensor_core::{Result, error};

/// What tensor_pad() puts around a tensor: one of the `TENSOR_PAD_` constants.
pub type tensor_padding = u32;

/// The scalar `value`.
pub const TENSOR_PAD_CONSTANT: tensor_padding = 0;
/// The nearest element.
pub const TENSOR_PAD_EDGE: tensor_padding = 1;
/// The mirror image, without repeating the edge; less padding than the axis is long.
pub const TENSOR_PAD_REFLECT: tensor_padding = 2;

fn to_padding(code: tensor_padding, value: tensor_t) -> Result<Padding> {
    match code {
        TENSOR_PAD_CONSTANT => Ok(Padding::Constant(value.arg())),
        TENSOR_PAD_EDGE => Ok(Padding::Edge),
        TENSOR_PAD_REFLECT => Ok(Padding::Reflect),
        _ => Err(error!(Argument, "{} is no kind of padding", code)),
    }
}

/// How tensor_resize2d() samples: ::TENSOR_NEAREST or ::TENSOR_BILINEAR.
pub type tensor_interpolation = u32;

/// The source pixel `floor(i * in / out)`, in exact integers. PyTorch's "nearest" rounds `in / out` to a
/// float first, and so may take a neighbour.
pub const TENSOR_NEAREST: tensor_interpolation = 0;
/// A blend of the four pixels around `(i + 0.5) * (in / out) - 0.5`, computed in f32 and clamped at the
/// edges, as in PyTorch's "bilinear" without aligned corners.
pub const TENSOR_BILINEAR: tensor_interpolation = 1;

fn to_interpolation(code: tensor_interpolation) -> Result<Interpolation> {
    match code {
        TENSOR_NEAREST => Ok(Interpolation::Nearest),
        TENSOR_BILINEAR => Ok(Interpolation::Bilinear),
        _ => Err(error!(Argument, "{} is no interpolation", code)),
    }
}

/// How a frame's Y, U and V stand for colours: one of the `TENSOR_BT` constants.
pub type tensor_color_space = u32;

/// BT.601 with Y from 16 to 235: most webcams, and standard-definition video.
pub const TENSOR_BT601: tensor_color_space = 0;
/// BT.709 with Y from 16 to 235: high-definition video.
pub const TENSOR_BT709: tensor_color_space = 1;
/// BT.601 with Y from 0 to 255, as in JPEG.
pub const TENSOR_BT601_FULL: tensor_color_space = 2;
/// BT.709 with Y from 0 to 255.
pub const TENSOR_BT709_FULL: tensor_color_space = 3;

fn to_color_space(code: tensor_color_space) -> Result<ColorSpace> {
    match code {
        TENSOR_BT601 => Ok(ColorSpace::Bt601),
        TENSOR_BT709 => Ok(ColorSpace::Bt709),
        TENSOR_BT601_FULL => Ok(ColorSpace::Bt601Full),
        TENSOR_BT709_FULL => Ok(ColorSpace::Bt709Full),
        _ => Err(error!(Argument, "{} is no colour space", code)),
    }
}

/// NumPy's `take`: the slices of `x` at `indices` along `axis`, which the shape of `indices` replaces.
///
/// Indices are integers of up to 32 bits. A negative one counts from the end, and one out of range reads as
/// 0. `x` holds bools, integers or floats; or it has a block type, whose rows come out as f32.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_gather(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    indices: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"gather", |engine| engine.gather(dst.dst(), x.get(), indices.get(), axis))
}

/// NumPy's `take_along_axis`: `indices` has the rank of `x`, and the two broadcast on the other axes.
///
/// Types and indices are as in tensor_gather().
#[unsafe(no_mangle)]
pub extern "C" fn tensor_gather_along(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    indices: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"gather_along", |engine| engine.gather_along(dst.dst(), x.get(), indices.get(), axis))
}

/// The reverse of tensor_gather(), in place: stores the slices of `values` at `indices` along `axis`;
/// returns `dst`.
///
/// `indices` has at most one axis, and `values` broadcasts to the shape that a gather would give. An index
/// out of range stores nothing. Where indices repeat, each element gets any one of its values, so a slice may
/// mix several. The rest of `dst` stays, so it must have been written. Bools, integers and floats.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_scatter(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    indices: tensor_t,
    values: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"scatter", |engine| engine.scatter(dst.get(), indices.get(), values.arg(), axis))
}

/// NumPy's `put_along_axis`, in place; returns `dst`.
///
/// `indices` has the rank of `dst` and broadcasts to it on the other axes, and `values` broadcasts to the
/// indices. The rest is as in tensor_scatter(): unlike in NumPy, the last of repeated indices need not win.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_scatter_along(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    indices: tensor_t,
    values: tensor_t,
    axis: isize,
) -> tensor_t {
    call(cx, &"scatter_along", |engine| engine.scatter_along(dst.get(), indices.get(), values.arg(), axis))
}

/// Adds `before[k]` and `after[k]` elements to each axis. Bools, integers and floats.
///
/// Lists shorter than the rank apply to the last axes. `value` is a scalar, which only
/// ::TENSOR_PAD_CONSTANT uses.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_pad(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    before: tensor_dims,
    after: tensor_dims,
    mode: tensor_padding,
    value: tensor_t,
) -> tensor_t {
    call(cx, &"pad", |engine| {
        engine.pad(dst.dst(), x.get(), before.shape()?, after.shape()?, to_padding(mode, value)?)
    })
}

/// Joins `count` tensors of any one type along `axis`, the only one on which their shapes may differ.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_concatenate(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    parts: *const tensor_t,
    count: usize,
    axis: isize,
) -> tensor_t {
    call(cx, &"concatenate", |engine| {
        // SAFETY: the caller passes that many handles.
        let parts = unsafe { tensor_list(parts, count) }?;
        engine.concatenate(dst.dst(), parts, axis)
    })
}

/// Resamples the last two axes of `x` to `height` by `width`.
///
/// ::TENSOR_NEAREST and ::TENSOR_BILINEAR give their rules; neither antialiases. Integers, which round to
/// nearest even, and floats; ::TENSOR_NEAREST takes bools too. Each side is below 2^24. For an image stored
/// as `[H,W,C]`, pass a permuted view.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_resize2d(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    height: usize,
    width: usize,
    interpolation: tensor_interpolation,
) -> tensor_t {
    call(cx, &"resize2d", |engine| {
        engine.resize2d(dst.dst(), x.get(), [height, width], to_interpolation(interpolation)?)
    })
}

/// An NV12 frame, as the u8 planes `y` `[H,W]` and `uv` `[H/2,W/2,2]`, to u8 `[H,W,3]`.
///
/// Half of an odd size is rounded up. For NV21, flip the last axis of `uv`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_nv12_to_rgb(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    y: tensor_t,
    uv: tensor_t,
    space: tensor_color_space,
) -> tensor_t {
    call(cx, &"nv12_to_rgb", |engine| {
        engine.nv12_to_rgb(dst.dst(), y.get(), uv.get(), to_color_space(space)?)
    })
}

/// A YUYV frame, u8 `[H,W,2]` with an even `W`, to u8 `[H,W,3]`.
///
/// For UYVY, flip its last axis.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_yuyv_to_rgb(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    frame: tensor_t,
    space: tensor_color_space,
) -> tensor_t {
    call(cx, &"yuyv_to_rgb", |engine| engine.yuyv_to_rgb(dst.dst(), frame.get(), to_color_space(space)?))
}
