//! Matrix products, convolution and pooling.

use crate::call::call;
use crate::pointers::read_struct;
use crate::types::{tensor_context, tensor_t};
use libtensor_core::ops::{Conv2dOptions, Pool2dOptions};

/// How tensor_conv2d() moves. Each pair is `{vertical, horizontal}`.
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
    fn decode(self) -> Conv2dOptions {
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
    /// `sizeof(tensor_pool2d_options)`, or 0.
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
}

impl tensor_pool2d_options {
    fn decode(self) -> Pool2dOptions {
        let mut options = Pool2dOptions::default();
        (options.stride, options.dilation) = (self.stride, self.dilation);
        (options.padding, options.extra_padding) = (self.padding, self.extra_padding);
        options.count_padding = self.count_padding != 0;
        options
    }
}

/// NumPy's `a @ b`: `[...,M,K]` by `[...,K,N]` gives `[...,M,N]`.
///
/// Batch axes broadcast, and a vector counts as one row of `a` or one column of `b`. To transpose a side,
/// pass a transposed view, which costs no copy.
///
/// Both sides have one type, or one holds narrower weights: f16 or bf16 beside f32, or a block type, with
/// its blocks along `K`, beside any float. Floats add up in f32, and integers give i32 or u32.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_matmul(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    a: tensor_t,
    b: tensor_t,
) -> tensor_t {
    call(cx, &"matmul", |engine| engine.matmul(dst.dst(), a.get(), b.get()))
}

/// The cross-correlation of `x` `[N,C,H,W]` with `weight` `[O,C/groups,KH,KW]`, plus `bias` `[O]`; gives
/// `[N,O,H',W']`.
///
/// Floats; beside an f32 `x`, the weight and the bias may be f16 or bf16. `bias` may be ::TENSOR_NONE, and
/// `options` null. `H'` is `(H + 2 padding + extra_padding - dilation (KH - 1) - 1) / stride + 1`, rounded
/// down. For images stored as `[N,H,W,C]`, pass a permuted view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_conv2d(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    weight: tensor_t,
    bias: tensor_t,
    options: *const tensor_conv2d_options,
) -> tensor_t {
    call(cx, &"conv2d", |engine| {
        // SAFETY: the caller passes null or the struct.
        let options = unsafe { read_struct(options) }?.decode();
        engine.conv2d(dst.dst(), x.get(), weight.get(), bias.optional(), &options)
    })
}

/// The greatest value in each `height` by `width` window of `x` `[N,C,H,W]`, or NaN if there is one.
///
/// Bools, integers and floats. The result's size is as in tensor_conv2d(). `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_max_pool2d(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    height: u32,
    width: u32,
    options: *const tensor_pool2d_options,
) -> tensor_t {
    call(cx, &"max_pool2d", |engine| {
        // SAFETY: the caller passes null or the struct.
        let options = unsafe { read_struct(options) }?.decode();
        engine.max_pool2d(dst.dst(), x.get(), [height, width], &options)
    })
}

/// The mean of each `height` by `width` window of `x` `[N,C,H,W]`.
///
/// Floats. The result's size is as in tensor_conv2d(). `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_average_pool2d(
    cx: Option<&mut tensor_context>,
    dst: tensor_t,
    x: tensor_t,
    height: u32,
    width: u32,
    options: *const tensor_pool2d_options,
) -> tensor_t {
    call(cx, &"average_pool2d", |engine| {
        // SAFETY: the caller passes null or the struct.
        let options = unsafe { read_struct(options) }?.decode();
        engine.average_pool2d(dst.dst(), x.get(), [height, width], &options)
    })
}
