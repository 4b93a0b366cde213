//! Ops that move elements: by index, into another shape, or from a camera.

use crate::types::tensor_t;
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

pub(super) fn to_padding(code: tensor_padding, value: tensor_t) -> Result<Padding> {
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

pub(super) fn to_interpolation(code: tensor_interpolation) -> Result<Interpolation> {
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

pub(super) fn to_color_space(code: tensor_color_space) -> Result<ColorSpace> {
    match code {
        TENSOR_BT601 => Ok(ColorSpace::Bt601),
        TENSOR_BT709 => Ok(ColorSpace::Bt709),
        TENSOR_BT601_FULL => Ok(ColorSpace::Bt601Full),
        TENSOR_BT709_FULL => Ok(ColorSpace::Bt709Full),
        _ => Err(error!(Argument, "{} is no colour space", code)),
    }
}
