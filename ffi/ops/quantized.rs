//! Ops on 8-bit levels.
//!
//! They take i8 or u8 tensors whose integers stand for real values, compute in integers, and give the same bits on
//! every device. Other ops complete the set, since they keep a tensor's levels: tensor_max_pool2d(),
//! tensor_average_pool2d() and tensor_concatenate(). And tensor_gather() from a table of 256 entries, with the
//! levels as indices, is any function of one value; a negative level counts from the table's end.
//!
//! @code{.c}
//! tensor_quantization levels = {.input = {0.02f, -128}, .second = {0.004f, 0}, .output = {0.05f, -128}};
//! tensor_t y = tensor_quantized_conv2d(cx, TENSOR_NEW, x, weight, bias, TENSOR_NONE, &levels, NULL, TENSOR_I8);
//! @endcode

use libtensor_core::ops::{Levels, Quantization, fixed_point};

/// What the integers of a tensor stand for: `q` is `(q - zero_point) * scale`.
#[repr(C)]
pub struct tensor_levels {
    /// The step from one level to the next. Default: 1.
    pub scale: f32,
    /// The level that stands for 0.
    pub zero_point: i32,
}

/// The levels of an op's tensors.
#[repr(C)]
pub struct tensor_quantization {
    /// `sizeof(tensor_quantization)`, or 0.
    pub size: u32,
    /// Those of the first input.
    pub input: tensor_levels,
    /// Those of the weights, or of the second input.
    pub second: tensor_levels,
    /// Those of an 8-bit result.
    pub output: tensor_levels,
    /// The least and the greatest level of an 8-bit result, as for a fused ReLU. Default: all.
    pub clamp: [i32; 2],
    /// If not 0, a product in fixed point is rounded once, with halves away from zero, and not as by
    /// tensor_requantize(). TFLite's fully connected layers round so.
    pub round_once: u32,
}

impl tensor_quantization {
    pub(super) fn decode(self) -> Quantization {
        let levels = |tensor_levels { scale, zero_point }| Levels { scale, zero_point };
        let mut all = Quantization::default();
        (all.input, all.second, all.output) = (levels(self.input), levels(self.second), levels(self.output));
        (all.clamp, all.round_once) = (self.clamp, self.round_once != 0);
        all
    }
}

/// A number in fixed point: `multiplier * 2^(shift - 31)`. An array of these is the data of an i32 `[O,2]` tensor.
#[repr(C)]
pub struct tensor_factor {
    /// From 2^30 up to 2^31, with the number's sign; or 0.
    pub multiplier: i32,
    /// At least -31.
    pub shift: i32,
}

/// The nearest number in fixed point. What is not finite, or nearer to 0 than 2^-32, becomes 0.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_fixed_point(factor: f64) -> tensor_factor {
    let [multiplier, shift] = fixed_point(factor);
    tensor_factor { multiplier, shift }
}
