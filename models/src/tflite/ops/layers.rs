//! Convolutions, products, pools and resizing.

use super::quantized::{Levels, UNBOUNDED, input_quantization, via_float};
use crate::Result;
use crate::call::Call;
use crate::compose::resize::{self, Stretch};
use crate::compose::windows::{self, Pooling, Slide};
use crate::error::{ensure, error};
use crate::graph::Attribute;
use crate::limits::size;
use crate::tensor::{Layer, QuantizedLayer, Tensor};
use libtensor_core::DType;
use libtensor_core::ops::{Coordinates, Filter, ResampleOptions, fixed_point};

const TANH: i64 = 4;

/// The least and the greatest value that the node's fused activation lets through.
pub fn bounds(node: &Call) -> Result<(f32, f32)> {
    match node.integer("activation", 0)? {
        0 => Ok(UNBOUNDED),
        1 => Ok((0.0, f32::INFINITY)),
        2 => Ok((-1.0, 1.0)),
        3 => Ok((0.0, 6.0)),
        code => Err(error!(Unsupported, "the fused activation {code} is unsupported here")),
    }
}

pub fn clamp(x: Tensor, bounds: (f32, f32)) -> Result<Tensor> {
    match bounds {
        UNBOUNDED => Ok(x),
        (0.0, f32::INFINITY) => x.relu(),
        (low, high) => x.clamp(f64::from(low), f64::from(high)),
    }
}

/// The node's fused activation, on real values.
pub fn activate(node: &Call, x: Tensor) -> Result<Tensor> {
    if node.integer("activation", 0)? == TANH { x.tanh() } else { clamp(x, bounds(node)?) }
}

/// Runs `op` on `x` with its channels second, and gives the result with them last, in memory too.
pub fn as_image(x: &Tensor, op: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let last = x.axis(-1)?;
    // In a recording, the op writes straight into the copy.
    op(&x.move_axis(last, 1)?)?.move_axis(1, last)?.copy()
}

/// The window along the axis that `suffix` names.
fn slide(node: &Call, suffix: &str, taps: usize, length: usize) -> Result<Slide> {
    let setting = |name, default| node.integer(&format!("{name}_{suffix}"), default);
    let slide = Slide::new(taps as i64, setting("stride", 0)?, setting("dilation", 1)?)?;
    if node.flag("padding")? { Ok(slide) } else { slide.same(length, false) }
}

fn slides(node: &Call, image: &Tensor, [rows, columns]: [usize; 2]) -> Result<[Slide; 2]> {
    let [_, _, height, width] = image.dims()?;
    Ok([slide(node, "h", rows, height)?, slide(node, "w", columns, width)?])
}

/// A layer that sums the products of an input and weights, and perhaps adds a bias. `product` gets those two, as
/// floats or as levels, and gives the result with the channels last.
fn layer(
    node: &Call,
    [x_at, weights_at, bias_at]: [usize; 3],
    product: impl FnOnce(&Tensor, &Tensor, Layer) -> Result<Tensor>,
) -> Result<Tensor> {
    let (x, weights, bias) = (node.input(x_at)?, node.input(weights_at)?, node.optional(bias_at));
    let weight_levels = input_quantization(node, weights_at)
        .filter(|all| weights.has_bytes() && all.zero_points.iter().all(|zero| *zero == all.zero_points[0]));
    let (Some(([input], output)), Some(weight_levels)) = (Levels::of_bytes(node, [x_at]), weight_levels)
    else {
        return via_float(node, |node| {
            activate(
                node,
                product(node.input(x_at)?, node.input(weights_at)?, node.optional(bias_at).into())?,
            )
        });
    };
    let factor = |&scale: &f32| {
        fixed_point(f64::from(input.scale) * f64::from(scale) / f64::from(output.scale)).map(i64::from)
    };
    let factors = || {
        // All multipliers come before the shifts, so that kernels load each in vectors.
        let column = |at: usize| weight_levels.scales.iter().map(move |scale| factor(scale)[at]);
        node.builder().integers(column(0).chain(column(1)))?.reshape_inferring(&[2, -1])?.permute(&[1, 0])
    };
    // From one scale, core finds the same factor itself.
    let is_step = |scale: f32| scale > 0.0 && scale.is_finite();
    let (weight_scale, scales) = match weight_levels.scales[..] {
        [scale] if [scale, input.scale, output.scale].into_iter().all(is_step) => (scale, None),
        _ => (0.0, Some(node.derived("factors", &[], factors)?)),
    };
    output.result_of(&[input], bounds(node)?, |mut quantization| {
        quantization.second.scale = weight_scale;
        quantization.second.zero_point = weight_levels.zero_points[0] as i32;
        quantization.round_once = node.node.op() == "FULLY_CONNECTED";
        let layer = QuantizedLayer { bias: bias.cloned(), scales, dtype: output.dtype, quantization };
        product(x, weights, Layer::Quantized(&layer))
    })
}

/// `weights` is `[O,C/groups,KH,KW]`.
fn convolve(node: &Call, x: &Tensor, weights: &Tensor, layer: Layer) -> Result<Tensor> {
    let [_, channels, rows, columns] = weights.dims()?;
    as_image(x, |x| {
        windows::conv(x, weights, layer, &slides(node, x, [rows, columns])?, x.shape()[1] / channels.max(1))
    })
}

pub fn conv(node: &Call) -> Result<Tensor> {
    layer(node, [0, 1, 2], |x, weights, layer| {
        // A recording absorbs this cast, and widens the weights as it packs them.
        let widens = (x.dtype(), weights.dtype()) == (DType::F32, DType::F16);
        let weights = if widens { weights.no_sooner_than(x).widened()? } else { weights.clone() };
        convolve(node, x, &weights.permute(&[0, 3, 1, 2])?, layer)
    })
}

pub fn depthwise_conv(node: &Call) -> Result<Tensor> {
    layer(node, [0, 1, 2], |x, weights, layer| convolve(node, x, &weights.permute(&[3, 0, 1, 2])?, layer))
}

pub fn conv3d(node: &Call) -> Result<Tensor> {
    let (x, weights) = (node.x()?, node.input(1)?);
    let (image, taps) = (x.dims::<5>()?, weights.dims::<5>()?);
    let slides: Vec<_> =
        (0..3).map(|at| slide(node, ["d", "h", "w"][at], taps[at], image[at + 1])).collect::<Result<_>>()?;
    activate(
        node,
        as_image(x, |x| windows::conv(x, &weights.permute(&[4, 3, 0, 1, 2])?, node.optional(2), &slides, 1))?,
    )
}

/// `weights` is `[O,KH,KW,C]`. `cut` gives each axis its size, from its window and the input's length.
fn convolve_transposed(
    x: &Tensor,
    weights: &Tensor,
    layer: Layer,
    strides: [i64; 2],
    cut: impl Fn(usize, Slide, usize) -> Result<Slide>,
) -> Result<Tensor> {
    let (image, taps) = (x.dims::<4>()?, weights.dims::<4>()?);
    let slide =
        |axis: usize| cut(axis, Slide::new(taps[axis + 1] as i64, strides[axis], 1)?, image[axis + 1]);
    as_image(x, |x| {
        windows::conv_transpose(x, &weights.permute(&[3, 0, 1, 2])?, layer, &[slide(0)?, slide(1)?], 1)
    })
}

pub fn transpose_conv(node: &Call) -> Result<Tensor> {
    let (shape, strides) = (node.x()?.sizes()?, [node.integer("stride_h", 0)?, node.integer("stride_w", 0)?]);
    ensure!(shape.len() == 4, Shape, "the output's shape is {shape:?}");
    // It is the gradient of the convolution that has this padding, and the output for its input.
    let cut = |axis: usize, slide: Slide, length| {
        let before = if node.flag("padding")? { 0 } else { slide.same(shape[axis + 1], false)?.before };
        slide.padded(before, slide.full_length(length) - before - shape[axis + 1] as i64)
    };
    layer(node, [2, 1, 3], |x, weights, layer| convolve_transposed(x, weights, layer, strides, cut))
}

/// Its options are three i32: 1 for "same" padding or 2 for none, and the strides across and down.
pub fn mediapipe_transpose_conv(node: &Call) -> Result<Tensor> {
    let Some(Attribute::Texts(options)) = node.node.attribute("options") else {
        return Err(error!(Format, "it has no options"));
    };
    let &[padding, across, down] =
        options[0].as_chunks().0.first_chunk().ok_or_else(|| error!(Format, "its options are cut off"))?;
    let [padding, across, down] = [padding, across, down].map(|bytes| i64::from(i32::from_le_bytes(bytes)));
    let cut =
        |_, slide: Slide, _| slide.padded_by(if padding == 1 { slide.taps - slide.stride } else { 0 }, false);
    convolve_transposed(node.x()?, node.input(1)?, node.optional(2).into(), [down, across], cut)
}

pub fn fully_connected(node: &Call) -> Result<Tensor> {
    ensure!(!node.flag("shuffled")?, Unsupported, "shuffled weights are unsupported");
    layer(node, [0, 1, 2], |x, weights, layer| {
        let [_, inputs] = weights.dims()?;
        let rows =
            if node.flag("keep_num_dims")? { x.clone() } else { x.reshape_inferring(&[-1, inputs as i64])? };
        layer.matmul(&rows, &weights.transpose(0, 1)?)
    })
}

pub fn batch_matmul(node: &Call) -> Result<Tensor> {
    let turned = |x: &Tensor, name| if node.flag(name)? { x.transpose(-1, -2) } else { Ok(x.clone()) };
    layer(node, [0, 1, 2], |a, b, layer| layer.matmul(&turned(a, "adj_x")?, &turned(b, "adj_y")?))
}

fn pooled(node: &Call, x: &Tensor, pooling: Pooling) -> Result<Tensor> {
    let taps = [node.size("filter_h")?, node.size("filter_w")?];
    as_image(x, |x| windows::pool(x, pooling, &slides(node, x, taps)?, false))
}

pub fn pool(node: &Call, pooling: Pooling) -> Result<Tensor> {
    let (x, Some(output)) = (node.x()?, Levels::output(node)) else {
        return activate(node, pooled(node, node.x()?, pooling)?);
    };
    if x.has_bytes() || matches!(pooling, Pooling::Max) {
        return output.clamp(pooled(node, x, pooling)?, bounds(node)?);
    }
    via_float(node, |node| activate(node, pooled(node, node.x()?, pooling)?))
}

pub fn l2_pool(node: &Call) -> Result<Tensor> {
    activate(node, pooled(node, &node.x()?.square()?, Pooling::Average)?.sqrt()?)
}

pub fn resize(node: &Call, filter: Filter) -> Result<Tensor> {
    let wanted = node.input(1)?.integers()?;
    ensure!(
        wanted.len() == 2 && node.x()?.rank() == 4,
        Shape,
        "{:?} cannot be resized to {wanted:?}",
        node.x()?.shape()
    );
    let mut options = ResampleOptions::default();
    (options.filter, options.coordinates) =
        match (filter, node.flag("align_corners")?, node.flag("half_pixel_centers")?) {
            (Filter::Floor, true, _) => (Filter::NearestHalfUp, Coordinates::AlignCorners),
            (Filter::Floor, _, true) => (filter, Coordinates::TfHalfPixelForNearest),
            (_, true, _) => (filter, Coordinates::AlignCorners),
            (_, _, true) => (filter, Coordinates::HalfPixel),
            _ => (filter, Coordinates::Asymmetric),
        };
    resize::resize(node.x()?, &[Stretch::to(1, size(wanted[0])?), Stretch::to(2, size(wanted[1])?)], options)?
        .copy()
}
