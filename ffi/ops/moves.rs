//! Ops that move elements: by index, into another shape, or from a camera.

use crate::types::tensor_t;
use libtensor_core::command::Interpolation;
use libtensor_core::ops::{ColorSpace, Combine, Coordinates, Filter, Padding, ResampleOptions};
use libtensor_core::{Result, error};

/// How tensor_scatter_reduce() combines: one of the `TENSOR_COMBINE_` constants.
pub type tensor_combine = u32;

/// The sum; integers wrap.
pub const TENSOR_COMBINE_ADD: tensor_combine = 0;
/// The product; integers wrap.
pub const TENSOR_COMBINE_MULTIPLY: tensor_combine = 1;
/// The lesser, or NaN if either is.
pub const TENSOR_COMBINE_MINIMUM: tensor_combine = 2;
/// The greater, or NaN if either is.
pub const TENSOR_COMBINE_MAXIMUM: tensor_combine = 3;

pub(super) fn to_combine(code: tensor_combine) -> Result<Combine> {
    match code {
        TENSOR_COMBINE_ADD => Ok(Combine::Add),
        TENSOR_COMBINE_MULTIPLY => Ok(Combine::Multiply),
        TENSOR_COMBINE_MINIMUM => Ok(Combine::Minimum),
        TENSOR_COMBINE_MAXIMUM => Ok(Combine::Maximum),
        _ => Err(error!(Argument, "{} is no way to combine", code)),
    }
}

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

/// How tensor_resample2d() makes a value from the pixels around a position: one of the `TENSOR_FILTER_` constants.
pub type tensor_filter = u32;

/// A blend of the two nearest on each axis.
pub const TENSOR_FILTER_LINEAR: tensor_filter = 1;
/// Keys' cubic, over the four nearest on each axis.
pub const TENSOR_FILTER_CUBIC: tensor_filter = 2;
/// The nearest pixel, and the lower one at a tie: ONNX's `round_prefer_floor`.
pub const TENSOR_FILTER_NEAREST_HALF_DOWN: tensor_filter = 3;
/// The nearest pixel, and the upper one at a tie: ONNX's `round_prefer_ceil`.
pub const TENSOR_FILTER_NEAREST_HALF_UP: tensor_filter = 4;
/// The pixel at or below the position.
pub const TENSOR_FILTER_FLOOR: tensor_filter = 5;
/// The pixel at or above it.
pub const TENSOR_FILTER_CEIL: tensor_filter = 6;

// These, the sampling ops' filters and TENSOR_BILINEAR are equal where they mean the same, and else apart. So one
// that is given to another family's op is refused, or does what its name says. 0 is the options' default.
fn to_filter(code: tensor_filter) -> Result<Filter> {
    match code {
        0 | TENSOR_FILTER_LINEAR => Ok(Filter::Linear),
        TENSOR_FILTER_CUBIC => Ok(Filter::Cubic),
        TENSOR_FILTER_NEAREST_HALF_DOWN => Ok(Filter::NearestHalfDown),
        TENSOR_FILTER_NEAREST_HALF_UP => Ok(Filter::NearestHalfUp),
        TENSOR_FILTER_FLOOR => Ok(Filter::Floor),
        TENSOR_FILTER_CEIL => Ok(Filter::Ceil),
        _ => Err(error!(Argument, "{} is no filter", code)),
    }
}

/// Where output `i` lies on an axis of `in` pixels that is resampled to `out`: one of the
/// `TENSOR_COORDINATES_` constants.
pub type tensor_coordinates = u32;

/// `(i + 0.5) / scale - 0.5`.
pub const TENSOR_COORDINATES_HALF_PIXEL: tensor_coordinates = 0;
/// That plus `(in - out / scale) / 2`, which keeps the centre in place.
pub const TENSOR_COORDINATES_HALF_PIXEL_SYMMETRIC: tensor_coordinates = 1;
/// As ::TENSOR_COORDINATES_HALF_PIXEL, but 0 if `out` is 1.
pub const TENSOR_COORDINATES_PYTORCH_HALF_PIXEL: tensor_coordinates = 2;
/// `i (in - 1) / (out - 1)`, or 0 if `out` is 1.
pub const TENSOR_COORDINATES_ALIGN_CORNERS: tensor_coordinates = 3;
/// `i / scale`.
pub const TENSOR_COORDINATES_ASYMMETRIC: tensor_coordinates = 4;
/// `(i + 0.5) / scale`.
pub const TENSOR_COORDINATES_TF_HALF_PIXEL_FOR_NEAREST: tensor_coordinates = 5;
/// Evenly from the region's start to its end, or at its middle if `out` is 1.
pub const TENSOR_COORDINATES_CROP_AND_RESIZE: tensor_coordinates = 6;

fn to_coordinates(code: tensor_coordinates) -> Result<Coordinates> {
    match code {
        TENSOR_COORDINATES_HALF_PIXEL => Ok(Coordinates::HalfPixel),
        TENSOR_COORDINATES_HALF_PIXEL_SYMMETRIC => Ok(Coordinates::HalfPixelSymmetric),
        TENSOR_COORDINATES_PYTORCH_HALF_PIXEL => Ok(Coordinates::PytorchHalfPixel),
        TENSOR_COORDINATES_ALIGN_CORNERS => Ok(Coordinates::AlignCorners),
        TENSOR_COORDINATES_ASYMMETRIC => Ok(Coordinates::Asymmetric),
        TENSOR_COORDINATES_TF_HALF_PIXEL_FOR_NEAREST => Ok(Coordinates::TfHalfPixelForNearest),
        TENSOR_COORDINATES_CROP_AND_RESIZE => Ok(Coordinates::CropAndResize),
        _ => Err(error!(Argument, "{} is no kind of coordinates", code)),
    }
}

/// How tensor_resample2d() samples. Each pair is `{vertical, horizontal}`.
#[repr(C)]
pub struct tensor_resample_options {
    /// `sizeof(tensor_resample_options)`, or 0.
    pub size: u32,
    /// How a value is made. Default: linear. ::TENSOR_NEAREST is no filter: it is 0, and so gives the default.
    pub filter: tensor_filter,
    /// Where each output lies. Default: half-pixel centres.
    pub coordinates: tensor_coordinates,
    /// The output's size over the input's, as a model states it. Default: the quotient of the sizes.
    pub scale: [f32; 2],
    /// If not 0, a linear or cubic filter widens by `1 / scale` on an axis that shrinks.
    pub antialias: u32,
    /// If not 0, taps outside the image are left out. Default: they read its edge.
    pub exclude_outside: u32,
    /// The cubic's slope at a distance of 1. Default: -0.75.
    pub cubic_coefficient: f32,
    /// For ::TENSOR_COORDINATES_CROP_AND_RESIZE: top, left, bottom and right, where 0 is the first pixel and 1
    /// the last.
    pub region: [f32; 4],
    /// For the same: the result at a position outside the image.
    pub outside: f32,
}

impl tensor_resample_options {
    pub(super) fn decode(self) -> Result<ResampleOptions> {
        let mut options = ResampleOptions::default();
        (options.filter, options.coordinates) = (to_filter(self.filter)?, to_coordinates(self.coordinates)?);
        (options.antialias, options.exclude_outside) = (self.antialias != 0, self.exclude_outside != 0);
        (options.scale, options.cubic_coefficient) = (self.scale, self.cubic_coefficient);
        (options.region, options.outside) = (self.region, self.outside);
        Ok(options)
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
