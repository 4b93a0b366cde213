//! Ops that sample images at places which a tensor gives: warps, grids and boxes.

use libtensor_core::ops::{RoiAlignOptions, SampleBorder, SampleFilter, SampleOptions};
use libtensor_core::{Result, error};

/// How tensor_warp() and tensor_grid_sample() make a value from the pixels around a position: one of the
/// `TENSOR_SAMPLE_` constants.
pub type tensor_sample_filter = u32;

/// A blend of the two nearest on each axis.
pub const TENSOR_SAMPLE_LINEAR: tensor_sample_filter = 1;
/// The nearest pixel, and the even one at a tie.
pub const TENSOR_SAMPLE_NEAREST: tensor_sample_filter = 7;
/// Keys' cubic with a coefficient of -0.75, over the four nearest on each axis.
pub const TENSOR_SAMPLE_CUBIC: tensor_sample_filter = 2;

fn to_sample_filter(code: tensor_sample_filter) -> Result<SampleFilter> {
    match code {
        0 | TENSOR_SAMPLE_LINEAR => Ok(SampleFilter::Linear),
        TENSOR_SAMPLE_NEAREST => Ok(SampleFilter::Nearest),
        TENSOR_SAMPLE_CUBIC => Ok(SampleFilter::Cubic),
        _ => Err(error!(Argument, "{} is no filter", code)),
    }
}

/// What lies around an image that is sampled: one of the `TENSOR_BORDER_` constants. Each example continues the row `abc`.
pub type tensor_sample_border = u32;

/// The options' `value`.
pub const TENSOR_BORDER_CONSTANT: tensor_sample_border = 0;
/// The nearest pixel: `aa|abc|cc`, as in OpenCV's `BORDER_REPLICATE`.
pub const TENSOR_BORDER_EDGE: tensor_sample_border = 1;
/// Mirror images that share the edge: `cb|abc|ba`, as in OpenCV's `BORDER_REFLECT_101`.
pub const TENSOR_BORDER_REFLECT: tensor_sample_border = 2;
/// Mirror images that repeat the edge: `ba|abc|cb`, as in OpenCV's `BORDER_REFLECT`.
pub const TENSOR_BORDER_SYMMETRIC: tensor_sample_border = 3;

fn to_sample_border(code: tensor_sample_border) -> Result<SampleBorder> {
    match code {
        TENSOR_BORDER_CONSTANT => Ok(SampleBorder::Constant),
        TENSOR_BORDER_EDGE => Ok(SampleBorder::Edge),
        TENSOR_BORDER_REFLECT => Ok(SampleBorder::Reflect),
        TENSOR_BORDER_SYMMETRIC => Ok(SampleBorder::Symmetric),
        _ => Err(error!(Argument, "{} is no border", code)),
    }
}

/// How tensor_warp() and tensor_grid_sample() read their image.
#[repr(C)]
pub struct tensor_sample_options {
    /// `sizeof(tensor_sample_options)`, or 0.
    pub size: u32,
    /// How a value is made. Default: linear. ::TENSOR_NEAREST is no filter: it is 0, and so gives the default.
    pub filter: tensor_sample_filter,
    /// What lies around the image. Default: a constant.
    pub border: tensor_sample_border,
    /// That constant, which is rounded to the image's type.
    pub value: f32,
    /// For a grid: if not 0, -1 and 1 are the centres of the outermost pixels. Default: their outer edges.
    pub align_corners: u32,
}

impl tensor_sample_options {
    pub(super) fn decode(self) -> Result<SampleOptions> {
        let mut options = SampleOptions::default();
        (options.filter, options.border) = (to_sample_filter(self.filter)?, to_sample_border(self.border)?);
        (options.value, options.align_corners) = (self.value, self.align_corners != 0);
        Ok(options)
    }
}

/// How tensor_roi_align() pools its boxes.
#[repr(C)]
pub struct tensor_roi_align_options {
    /// `sizeof(tensor_roi_align_options)`, or 0.
    pub size: u32,
    /// What turns a box's coordinates into the image's pixels. Default: 1.
    pub spatial_scale: f32,
    /// The samples along each side of a bin, up to 128. Default: one for each pixel that it spans.
    pub sampling_ratio: u32,
    /// If not 0, a bin gives the greatest weighted tap of its samples, as ONNX's "max" does. Default: their mean.
    pub maximum: u32,
    /// If not 0, pixels' centres lie at a box's whole coordinates, and a box is at least one pixel on each side. Default:
    /// they lie half way between, as with torchvision's `aligned=True`.
    pub output_half_pixel: u32,
}

impl tensor_roi_align_options {
    pub(super) fn decode(self) -> RoiAlignOptions {
        let mut options = RoiAlignOptions::default();
        (options.spatial_scale, options.sampling_ratio) = (self.spatial_scale, self.sampling_ratio);
        (options.maximum, options.output_half_pixel) = (self.maximum != 0, self.output_half_pixel != 0);
        options
    }
}
