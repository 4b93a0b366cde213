//! The arguments that are no tensors, as C.

use super::text::{dtype_constant, float, list};
use crate::tensor::Setting;
use libtensor_core::engine::Arg;
use libtensor_core::ops::{Levels, Padding};
use std::fmt::{Debug, Display};

/// How a setting is passed.
pub enum Passed {
    /// As one or two expressions.
    Values(String),
    /// As the address of a struct of this type, with those fields that are not 0.
    Struct(&'static str, Vec<(&'static str, Option<String>)>),
}

pub fn passed(setting: &Setting) -> Passed {
    Passed::Values(match setting {
        Setting::NoTensor => "TENSOR_NONE".into(),
        Setting::Scalar(arg) => scalar(arg),
        Setting::Integer(number) => number.to_string(),
        Setting::Float(number) => float(*number),
        Setting::Size(size) => list(size),
        Setting::Sizes(sizes) if sizes.is_empty() => "TENSOR_NO_DIMS".into(),
        Setting::Sizes(sizes) => format!("TENSOR_DIMS({})", list(sizes)),
        Setting::Axes(axes, false) => format!("TENSOR_AXES({})", list(axes)),
        Setting::Axes(axes, true) if axes.len() == libtensor_core::MAX_RANK => {
            "TENSOR_AXES(TENSOR_KEEPDIMS)".into()
        }
        Setting::Axes(axes, true) => format!("TENSOR_AXES({}, TENSOR_KEEPDIMS)", list(axes)),
        Setting::Type(dtype) => dtype_constant(*dtype),
        Setting::Padding(Padding::Constant(value)) => format!("TENSOR_PAD_CONSTANT, {}", scalar(value)),
        Setting::Padding(mode) => format!("{}, tensor_int(0)", constant("PAD_", mode)),
        Setting::Extreme(extreme) => constant("", extreme),
        Setting::Combine(combine) => constant("COMBINE_", combine),
        Setting::BoxFormat(format) => constant("BOX_", format),
        Setting::Conv2d(options) => {
            let fields = vec![
                ("stride", pair(options.stride, 1)),
                ("padding", pair(options.padding, 0)),
                ("extra_padding", pair(options.extra_padding, 0)),
                ("dilation", pair(options.dilation, 1)),
                ("groups", (options.groups > 1).then(|| options.groups.to_string())),
            ];
            return Passed::Struct("tensor_conv2d_options", fields);
        }
        Setting::Pool2d(options) => {
            let fields = vec![
                ("size", options.ceil_mode.then(|| "sizeof(tensor_pool2d_options)".into())),
                ("stride", pair(options.stride, 0)),
                ("padding", pair(options.padding, 0)),
                ("extra_padding", pair(options.extra_padding, 0)),
                ("dilation", pair(options.dilation, 1)),
                ("count_padding", flag(options.count_padding)),
                ("ceil_mode", flag(options.ceil_mode)),
            ];
            return Passed::Struct("tensor_pool2d_options", fields);
        }
        Setting::Resample(options) => {
            let fields = vec![
                ("filter", Some(constant("FILTER_", options.filter))),
                ("coordinates", Some(constant("COORDINATES_", options.coordinates))),
                ("scale", floats(&options.scale)),
                ("antialias", flag(options.antialias)),
                ("exclude_outside", flag(options.exclude_outside)),
                ("cubic_coefficient", real(options.cubic_coefficient)),
                ("region", floats(&options.region)),
                ("outside", real(options.outside)),
            ];
            return Passed::Struct("tensor_resample_options", fields);
        }
        Setting::Sample(options) => {
            let fields = vec![
                ("filter", Some(constant("SAMPLE_", options.filter))),
                ("border", Some(constant("BORDER_", options.border))),
                ("value", real(options.value)),
                ("align_corners", flag(options.align_corners)),
            ];
            return Passed::Struct("tensor_sample_options", fields);
        }
        Setting::RoiAlign(options) => {
            let fields = vec![
                ("spatial_scale", real(options.spatial_scale)),
                ("sampling_ratio", Some(options.sampling_ratio.to_string())),
                ("maximum", flag(options.maximum)),
                ("output_half_pixel", flag(options.output_half_pixel)),
            ];
            return Passed::Struct("tensor_roi_align_options", fields);
        }
        Setting::Attention(options) => {
            let fields = vec![("scale", real(options.scale)), ("causal", flag(options.causal))];
            return Passed::Struct("tensor_attention_options", fields);
        }
        Setting::Quantization(all) => {
            let fields = vec![
                ("input", levels(all.input)),
                ("second", levels(all.second)),
                ("output", levels(all.output)),
                ("clamp", pair(all.clamp, 0)),
                ("round_once", flag(all.round_once)),
            ];
            return Passed::Struct("tensor_quantization", fields);
        }
    })
}

fn scalar(arg: &Arg) -> String {
    match arg {
        Arg::Float(value) => format!("tensor_float({})", float(*value)),
        Arg::Int(value) => format!("tensor_int({value})"),
        Arg::Tensor(_) => unreachable!("a tensor is no setting"),
    }
}

/// The constant of `tensor.h` for a variant: `Filter::NearestHalfUp` is `TENSOR_FILTER_NEAREST_HALF_UP`.
fn constant(family: &str, variant: impl Debug) -> String {
    let mut name = format!("TENSOR_{family}");
    for (at, letter) in format!("{variant:?}").char_indices() {
        name.extend((at > 0 && letter.is_ascii_uppercase()).then_some('_'));
        name.push(letter.to_ascii_uppercase());
    }
    name
}

fn pair<T: Copy + Display + PartialEq>(pair: [T; 2], default: T) -> Option<String> {
    (pair != [default; 2]).then(|| format!("{{{}}}", list(pair)))
}

fn flag(is_set: bool) -> Option<String> {
    is_set.then(|| "1".into())
}

fn real(value: f32) -> Option<String> {
    (value.to_bits() != 0).then(|| float(value))
}

fn floats(values: &[f32]) -> Option<String> {
    values
        .iter()
        .any(|value| value.to_bits() != 0)
        .then(|| format!("{{{}}}", list(values.iter().copied().map(float))))
}

fn levels(levels: Levels) -> Option<String> {
    (levels != Levels::default()).then(|| format!("{{{}, {}}}", float(levels.scale), levels.zero_point))
}
