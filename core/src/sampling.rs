//! Sampling an image at places that a tensor gives: the options, and the numbers that every backend shares.

use crate::memory::IfHosted;
use crate::yuv::Yuv;
use crate::{DType, Layout};

/// How a warp or a grid sample makes a value from the pixels around a position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SampleFilter {
    /// A blend of the two nearest on each axis.
    #[default]
    Linear,
    /// The nearest pixel, and the even one at a tie.
    Nearest,
    /// Keys' cubic with a coefficient of -0.75, over the four nearest on each axis.
    Cubic,
}

/// What lies around an image that is sampled. Each example continues the row `abc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SampleBorder {
    /// The options' `value`.
    #[default]
    Constant,
    /// The nearest pixel: `aa|abc|cc`.
    Edge,
    /// Mirror images that share the edge: `cb|abc|ba`.
    Reflect,
    /// Mirror images that repeat the edge: `ba|abc|cb`.
    Symmetric,
}

/// How a warp or a grid sample reads its image. Start from `default()` and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SampleOptions {
    /// How a value is made.
    pub filter: SampleFilter,
    /// What lies around the image.
    pub border: SampleBorder,
    /// The constant border's value, which is rounded to the image's type.
    pub value: f32,
    /// For a grid: whether -1 and 1 are the centres of the outermost pixels, rather than their outer edges.
    pub align_corners: bool,
}

/// How an ROI align pools its boxes. Start from `default()` and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RoiAlignOptions {
    /// What turns a box's coordinates into the image's pixels; 0 means 1.
    pub spatial_scale: f32,
    /// The samples along each side of a bin, up to 128; 0 means one for each pixel that it spans.
    pub sampling_ratio: u32,
    /// Whether a bin gives the greatest weighted tap of its samples, as ONNX's "max" does, rather than their mean.
    pub maximum: bool,
    /// Whether pixels' centres lie at a box's whole coordinates, rather than half way between them. A box is then at
    /// least one pixel on each side.
    pub output_half_pixel: bool,
}

impl RoiAlignOptions {
    /// The greatest `sampling_ratio`.
    pub(crate) const MAX_SAMPLING_RATIO: u32 = 128;

    /// The most samples along one side of a bin. It bounds the work for a box that is far larger than its image.
    #[doc(hidden)]
    pub fn most_samples(&self, pixels: usize, bins: usize) -> usize {
        match self.sampling_ratio {
            0 => (2 * pixels).div_ceil(bins.max(1)).max(16),
            samples => samples as usize,
        }
    }
}

/// What the second input of a sampling holds. Its first axis is the destination's, or has a size of 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Places {
    /// Matrices `[B, 2, 3]`. A row gives `m[0] * column + (m[1] * row + m[2])`, with each step rounded.
    Affine,
    /// Matrices `[B, 3, 3]`, whose last row gives a divisor. The division is exact.
    Perspective,
    /// A grid `[B, 2, H', W']`, and whether its corners are aligned. See [`grid_to_pixels`].
    Grid(bool),
    /// Boxes `[B, 4]`, and whether a third input `[B]` of integers names each one's image. `spatial_scale` is not 0.
    Boxes(RoiAlignOptions, bool),
}

/// The gain and the offset by which a grid's `g` lies at `(g + 1) * gain + offset`, on an axis of so many pixels.
pub fn grid_to_pixels(pixels: usize, align_corners: bool) -> [f32; 2] {
    if align_corners { [(pixels as f32 - 1.0) / 2.0, 0.0] } else { [pixels as f32 / 2.0, -0.5] }
}

/// What an [`OpKind::Sample`](crate::command::OpKind::Sample) computes.
///
/// A result is the sum of its taps, each times its weights down and across. A tap whose weight is 0 is left out, and
/// those in a constant border count as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// Where the results lie in the image.
    pub places: Places,
    /// It is linear for boxes.
    pub filter: SampleFilter,
    /// It is the edge for boxes, but a sample that lies over a pixel from it is 0.
    pub border: SampleBorder,
    /// The constant border's.
    pub value: f32,
    /// Whether the image is a camera's frame.
    pub yuv: IfHosted<Yuv>,
}

impl Sampling {
    /// Each side is below this, and so is a position that is reflected. An f32 holds every whole number up to it.
    pub const REACH: usize = 1 << 24;

    /// The cubic's slope at a distance of 1.
    pub const CUBIC_COEFFICIENT: f32 = -0.75;

    /// A sampling of an ordinary image.
    pub fn new(places: Places, options: &SampleOptions) -> Self {
        let SampleOptions { filter, border, value, .. } = *options;
        Self { places, filter, border, value, yuv: IfHosted::default() }
    }

    /// Whether 32-bit offsets reach every pixel of one channel of an image.
    pub fn can_address(image: &Layout) -> bool {
        let reach =
            |(size, stride): (usize, isize)| size.saturating_sub(1).saturating_mul(stride.unsigned_abs());
        image.axes().rev().take(2).map(reach).fold(0, usize::saturating_add) < i32::MAX as usize - 4
    }

    /// How many pixels a sample reads on each axis.
    #[inline]
    pub fn taps(&self) -> usize {
        match self.filter {
            SampleFilter::Nearest => 1,
            SampleFilter::Linear => 2,
            SampleFilter::Cubic => 4,
        }
    }

    /// Whether the result is an element of this type, which an f32 may not hold. Else it is an f32.
    #[inline]
    pub fn keeps_bits(&self, dtype: DType) -> bool {
        self.filter == SampleFilter::Nearest && matches!(dtype, DType::I32 | DType::U32)
    }

    /// The constant border's value as a result, for an image of this type.
    pub fn value_bits(&self, dtype: DType) -> u32 {
        match dtype {
            DType::I32 if self.keeps_bits(dtype) => self.value as i32 as u32,
            DType::U32 if self.keeps_bits(dtype) => self.value as u32,
            _ => self.value.to_bits(),
        }
    }
}
