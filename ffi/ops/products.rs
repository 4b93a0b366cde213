//! Matrix products, convolution, pooling and attention.

use libtensor_core::ops::{AttentionOptions, Conv2dOptions, Pool2dOptions};

/// How tensor_conv2d() and tensor_conv_transpose2d() move. Each pair is `{vertical, horizontal}`.
#[repr(C)]
pub struct tensor_conv2d_options {
    /// `sizeof(tensor_conv2d_options)`, or 0.
    pub size: u32,
    /// The distance between windows. Default: 1.
    pub stride: [u32; 2],
    /// The zeros on both sides of the image.
    pub padding: [u32; 2],
    /// More padding (or less, if negative) below and to the right, as "same" padding may need.
    pub extra_padding: [i32; 2],
    /// The distance between taps. Default: 1.
    pub dilation: [u32; 2],
    /// How many groups the channels split into; `C` for depthwise. Default: 1.
    pub groups: u32,
}

impl tensor_conv2d_options {
    pub(super) fn decode(self) -> Conv2dOptions {
        let mut options = Conv2dOptions::default();
        (options.stride, options.dilation) = (self.stride, self.dilation);
        (options.padding, options.extra_padding) = (self.padding, self.extra_padding);
        options.groups = self.groups;
        options
    }
}

/// How a pool moves. Each pair is `{vertical, horizontal}`.
#[repr(C)]
pub struct tensor_pool2d_options {
    /// `sizeof(tensor_pool2d_options)`, or 0 for the fields before `ceil_mode`.
    pub size: u32,
    /// The distance between windows. Default: the window's size.
    pub stride: [u32; 2],
    /// The padding on both sides of the image; less than the window spans.
    pub padding: [u32; 2],
    /// More padding (or less, if negative) below and to the right, as "same" padding may need.
    pub extra_padding: [i32; 2],
    /// The distance between taps. Default: 1.
    pub dilation: [u32; 2],
    /// If not 0, an average counts the padding as zeros. Default: it is left out.
    pub count_padding: u32,
    /// If not 0, the result's size rounds up, so that the last window may overhang the padded image. One that
    /// would start past the image is dropped, and an average never counts the overhang. It is newer than
    /// version 0.1, so it is read only if `size` is set.
    pub ceil_mode: u32,
}

impl tensor_pool2d_options {
    /// The size of its first layout.
    pub(super) const FIRST_BYTES: usize = core::mem::offset_of!(Self, ceil_mode);

    pub(super) fn decode(self) -> Pool2dOptions {
        let mut options = Pool2dOptions::default();
        (options.stride, options.dilation) = (self.stride, self.dilation);
        (options.padding, options.extra_padding) = (self.padding, self.extra_padding);
        (options.count_padding, options.ceil_mode) = (self.count_padding != 0, self.ceil_mode != 0);
        options
    }
}

/// How tensor_attention() scores its keys.
#[repr(C)]
pub struct tensor_attention_options {
    /// `sizeof(tensor_attention_options)`, or 0.
    pub size: u32,
    /// The finite factor of the dot products. Default: `1 / sqrt(D)`.
    pub scale: f32,
    /// If not 0, query `i` sees only the keys up to `i + S - L`. So the last query sees them all, as it must when
    /// earlier keys come from a cache.
    pub causal: u32,
}

impl tensor_attention_options {
    pub(super) fn decode(self) -> AttentionOptions {
        let mut options = AttentionOptions::default();
        (options.scale, options.causal) = (self.scale, self.causal != 0);
        options
    }
}
