//! Convolution and pooling.

use crate::Result;
use crate::call::Call;
use crate::compose::moves::{self, Border};
use crate::compose::windows::{self, Pooling, Slide};
use crate::error::{ensure, error};
use crate::limits::{element_count, size, sizes};
use crate::tensor::{Layer, Reduction, Tensor};
use libtensor_core::ops::Combine;
use std::mem::take;

#[derive(Clone, Copy, PartialEq)]
enum AutoPad {
    Explicit,
    SameUpper,
    SameLower,
}

fn auto_pad(node: &Call) -> Result<AutoPad> {
    use AutoPad::*;
    node.choice(
        "auto_pad",
        &[
            ("NOTSET", Explicit),
            ("", Explicit),
            ("VALID", Explicit),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ],
    )
}

/// A list with `len` numbers, all `default` if it is left out.
fn per_axis(node: &Call, name: &str, len: usize, default: i64) -> Result<Vec<i64>> {
    let list = node.integers(name)?.filter(|list| !list.is_empty()).map_or(vec![default; len], <[_]>::to_vec);
    ensure!(list.len() == len, Shape, "{name} has {} numbers, not {len}", list.len());
    Ok(list)
}

/// The windows of these sizes, with the padding that the node lists.
fn listed_slides(node: &Call, taps: &[usize]) -> Result<Vec<Slide>> {
    let rank = taps.len();
    let (strides, dilations) = (per_axis(node, "strides", rank, 1)?, per_axis(node, "dilations", rank, 1)?);
    let pads = per_axis(node, "pads", 2 * rank, 0)?;
    sizes(&pads)?;
    let slide = |axis: usize| {
        Slide::new(taps[axis] as i64, strides[axis], dilations[axis])?.padded(pads[axis], pads[rank + axis])
    };
    (0..rank).map(slide).collect()
}

fn image_of(x: &Tensor) -> &[usize] {
    x.shape().get(2..).unwrap_or_default()
}

fn slides(node: &Call, x: &Tensor, taps: &[usize]) -> Result<Vec<Slide>> {
    ensure!(image_of(x).len() == taps.len(), Shape, "{:?} does not fit a window of {taps:?}", x.shape());
    let (slides, auto_pad) = (listed_slides(node, taps)?, auto_pad(node)?);
    if auto_pad == AutoPad::Explicit {
        return Ok(slides);
    }
    slides
        .iter()
        .zip(image_of(x))
        .map(|(slide, &length)| slide.same(length, auto_pad == AutoPad::SameLower))
        .collect()
}

fn groups(node: &Call) -> Result<usize> {
    size(node.integer("group", 1)?)
}

pub fn conv<'a>(node: &Call, x: &Tensor, weight: &Tensor, layer: impl Into<Layer<'a>>) -> Result<Tensor> {
    windows::conv(x, weight, layer, &slides(node, x, image_of(weight))?, groups(node)?)
}

/// A convolution whose padding holds `value`, which need not be known.
pub fn conv_padded_with(
    node: &Call,
    x: &Tensor,
    weight: &Tensor,
    layer: Layer,
    value: &Tensor,
) -> Result<Tensor> {
    let (mut slides, mut pads) = (slides(node, x, image_of(weight))?, vec![[0; 2]; 2]);
    pads.extend(slides.iter_mut().map(|slide| [take(&mut slide.before), take(&mut slide.after)]));
    let is_padded = pads.iter().any(|&pad| pad != [0; 2]);
    let x = if is_padded { moves::pad(x, &pads, Border::Constant(value))? } else { x.clone() };
    windows::conv(&x, weight, layer, &slides, groups(node)?)
}

pub fn conv_transpose(node: &Call, x: &Tensor, weight: &Tensor, layer: Layer) -> Result<Tensor> {
    let auto_pad = auto_pad(node)?;
    let (mut slides, rank) = (listed_slides(node, image_of(weight))?, image_of(weight).len());
    let extras = sizes(&per_axis(node, "output_padding", rank, 0)?)?;
    // It may list the batch and the channels too.
    let wanted = node.integers("output_shape")?.and_then(|shape| shape.get(shape.len().checked_sub(rank)?..));
    for (axis, (slide, &length)) in slides.iter_mut().zip(image_of(x)).enumerate() {
        let same = (auto_pad != AutoPad::Explicit).then(|| length as i64 * slide.stride);
        if let Some(wanted) = wanted.map(|shape| shape[axis]).or(same) {
            let total = slide.full_length(length) + extras[axis] as i64 - size(wanted)? as i64;
            *slide = if total < 0 {
                slide.padded(0, total)?
            } else {
                slide.padded_by(total, auto_pad != AutoPad::SameUpper)?
            };
        }
        *slide = slide.padded(slide.before, slide.after - extras[axis] as i64)?;
    }
    windows::conv_transpose(x, weight, layer, &slides, groups(node)?)
}

pub fn causal_conv(node: &Call) -> Result<Vec<Tensor>> {
    let (x, weight) = (node.x()?, node.input(1)?);
    let [_, channels, length] = x.dims()?;
    let slide = Slide::new(weight.size(2)? as i64, 1, node.integer("dilation", 1)?)?;
    let history = size(slide.span() - 1)?;
    let samples = match node.optional(3) {
        Some(past) => Tensor::concatenate(&[past.clone(), x.clone()], 2)?,
        None => x.pad(&[history], &[0], 0.0)?,
    };
    let mut y = x.clone();
    if !x.is_empty() {
        y = windows::conv(&samples.widened()?, weight, node.optional(2), &[slide], channels)?;
    }
    if node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        y = y.silu()?;
    }
    Ok(vec![y.cast(x.dtype())?, samples.narrow(2, length, history)?])
}

fn kernel_shape(node: &Call) -> Result<Vec<usize>> {
    sizes(
        node.integers("kernel_shape")?
            .ok_or_else(|| error!(Format, "the attribute kernel_shape is missing"))?,
    )
}

/// A pool's windows. As in ONNX Runtime, one that is too long by less than a stride still gives a result.
fn pool_slides(node: &Call, x: &Tensor, pooling: Pooling) -> Result<Vec<Slide>> {
    // Whether a mean leaves out that overhang, though it counts the padding.
    let is_cut =
        matches!(pooling, Pooling::AverageWithPadding) && (node.version() >= 19 || node.flag("ceil_mode")?);
    let fitted =
        slides(node, x, &kernel_shape(node)?)?.into_iter().zip(image_of(x)).map(|(slide, &length)| {
            let (overhang, span) = (-slide.room(length), slide.span());
            ensure!(
                overhang < 2 * slide.stride,
                Shape,
                "the window spans {span}, which {:?} has no room for",
                x.shape()
            );
            match overhang {
                _ if !(1..slide.stride.min(span)).contains(&overhang) => Ok(slide),
                _ if is_cut => {
                    let taps = (span - overhang - 1) / slide.dilation + 1;
                    Ok(Slide { taps, stride: slide.stride.max(slide.dilation), ..slide })
                }
                _ => slide.padded(slide.before, slide.after + overhang),
            }
        });
    fitted.collect()
}

fn pool(node: &Call, x: &Tensor, pooling: Pooling) -> Result<Tensor> {
    windows::pool(x, pooling, &pool_slides(node, x, pooling)?, node.flag("ceil_mode")?)
}

pub fn average_pool(node: &Call) -> Result<Tensor> {
    let counts_padding = node.flag("count_include_pad")?;
    pool(node, node.x()?, if counts_padding { Pooling::AverageWithPadding } else { Pooling::Average })
}

pub fn max_pool(node: &Call) -> Result<Vec<Tensor>> {
    let x = node.x()?;
    let mut outputs = vec![pool(node, x, Pooling::Max)?];
    if node.wants(1) {
        // In column-major order, the axes of the image count from the last.
        let mut order = Vec::from_iter(0..x.rank());
        if node.flag("storage_order")? {
            order[2..].reverse();
        }
        let numbers = node.builder().arange(x.len())?.reshape(x.permute(&order)?.shape())?.permute(&order)?;
        let slides = pool_slides(node, x, Pooling::Max)?;
        outputs.push(windows::max_pool_positions(x, &numbers, &slides, node.flag("ceil_mode")?)?);
    }
    Ok(outputs)
}

pub fn global(x: &Tensor, reduction: Reduction) -> Result<Tensor> {
    x.reduce(reduction, &Vec::from_iter(2..x.rank()), true)
}

/// The `p`-th root of what `sum` makes of the magnitudes' `p`-th powers.
pub fn lp(node: &Call, sum: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match node.integer("p", 2)? {
        2 => sum(&node.x()?.square()?)?.sqrt(),
        p => sum(&node.x()?.abs()?.pow(p)?)?.pow(1.0 / p as f64),
    }
}

pub fn lp_pool(node: &Call) -> Result<Tensor> {
    lp(node, |powers| {
        let ceil_mode = node.flag("ceil_mode")?;
        // With the padding made real, and room for a last window, every mean is over all the taps.
        let mut slides = pool_slides(node, powers, Pooling::Max)?;
        let shape = windows::pool(powers, Pooling::Max, &slides, ceil_mode)?.shape().to_vec();
        for ((slide, &count), &length) in slides.iter_mut().zip(&shape[2..]).zip(image_of(powers)) {
            *slide = slide
                .padded(slide.before, (slide.full_length(count) - slide.before - length as i64).max(0))?;
        }
        let taps: f64 = slides.iter().map(|slide| slide.taps as f64).product();
        windows::pool(powers, Pooling::AverageWithPadding, &slides, false)?.mul(taps)
    })
}

pub fn max_unpool(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    let mut shape = x.shape().to_vec();
    for (length, slide) in shape.iter_mut().skip(2).zip(listed_slides(node, &kernel_shape(node)?)?) {
        *length = size(slide.full_length(*length) - slide.before - slide.after)?;
    }
    let shape = node.optional(2).map_or(Ok(shape), Tensor::sizes)?;
    let zeros = node.builder().full(x.dtype(), &[element_count(&shape)?], 0.0)?;
    zeros.scatter_along(&node.input(1)?.flatten()?, &x.flatten()?, 0, None)?.reshape(&shape)
}

pub fn col2im(node: &Call) -> Result<Tensor> {
    let (x, image, taps) = (node.x()?, node.input(1)?.sizes()?, node.input(2)?.sizes()?);
    ensure!(image.len() == taps.len(), Shape, "the image is {image:?} but a block is {taps:?}");
    let (builder, pixels) = (node.builder(), element_count(&image)?);
    // The pixel of each tap of each window, as [taps, windows]; past the last one if it is in the padding.
    let mut places = builder.full(libtensor_core::DType::I64, &[1, 1], 0.0)?;
    for (slide, &length) in listed_slides(node, &taps)?.iter().zip(&image) {
        let count =
            size((length as i64 + slide.before + slide.after - slide.span()).div_euclid(slide.stride) + 1)?;
        let offsets = builder.positions(slide.taps as usize, 1, 4)?.mul(slide.dilation)?;
        let along = builder.positions(count, 3, 4)?.mul(slide.stride)?.add(offsets)?.sub(slide.before)?;
        let outer = places.unsqueeze(1)?.unsqueeze(3)?;
        let inside = along.greater_equal(0)?.bit_and(along.less(length)?)?.bit_and(outer.less(pixels)?)?;
        places = outer.mul(length)?.add(along)?.or_else(&inside, pixels)?.matrix(2)?;
    }
    let [batch, rows, _] = x.dims()?;
    let channels = rows / places.shape()[0].max(1);
    let zeros = builder.full(x.dtype(), &[batch, channels, pixels], 0.0)?;
    let values = x.reshape(&[batch, channels, places.len()])?;
    zeros.scatter_along(&places.along(2, 3)?, &values, 2, Some(Combine::Add))?.regroup(2, 1, &image)
}
