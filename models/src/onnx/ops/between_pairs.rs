//! Ops that the file has between `DequantizeLinear` and `QuantizeLinear`, and that run on the levels themselves.
//!
//! `pairs` gives each node the inputs of its `QLinear` form. Where those turn out not to suit core's ops on levels,
//! it computes as the file has it.

use super::quantized::{self, before_last, scale, zero_point};
use super::quantized_layers::{Product, Scaling, Sums};
use crate::Result;
use crate::call::{Call, Lower, Op, one};
use crate::error::error;
use crate::tensor::{Arithmetic, Tensor};
use libtensor_core::DType;

/// The attribute that has the axis of the weights' scales.
pub const WEIGHT_AXIS: &str = "weight axis";

/// The inputs are those of `QLinearConv`, but the bias is real, and the output's scale is left out if the result is.
pub static LAYERS: [Op; 4] = [
    one("Conv", |node| layer(node, Product::Conv)),
    one("ConvTranspose", |node| layer(node, Product::ConvTranspose)),
    one("Gemm", |node| layer(node, Product::Matmul)),
    one("MatMul", |node| layer(node, Product::Matmul)),
];

pub static BINARY: [Op; 3] = [
    one("Add", |node| quantized::binary(node, Arithmetic::Add)),
    one("Mul", |node| quantized::binary(node, Arithmetic::Mul)),
    one("Sub", |node| quantized::binary(node, Arithmetic::Sub)),
];

pub static CONCAT: Op = one("Concat", quantized::concat);
pub static MEAN: Op = one("GlobalAveragePool", quantized::global_average_pool);
/// For any function of one value.
pub static UNARY: Op = one("", |node| quantized::by_table(node, as_written));

/// The node's own op, on real values.
fn as_written(node: &Call) -> Result<Tensor> {
    match super::find(node.node.op()).map(|op| op.lower) {
        Some(Lower::One(lower)) => lower(node),
        _ => Err(error!(Unsupported, "the op is unsupported")),
    }
}

fn layer(node: &Call, product: Product) -> Result<Tensor> {
    let (x, weight, bias) = (node.x()?, node.input(3)?, node.optional(8));
    let (axis, channels) = product.channels(node, weight)?;
    let scale_axis =
        if node.input(4)?.len() == 1 { None } else { Some(weight.axis(node.integer(WEIGHT_AXIS, 1)?)?) };
    let suits = x.has_bytes()
        && weight.has_bytes()
        && node.input(1)?.dtype() == DType::F32
        && scale_axis.is_none_or(|scale_axis| scale_axis == axis && weight.shape()[axis] == channels)
        && bias.is_none_or(|bias| bias.shape() == [channels])
        && [node.float("alpha", 1.0)?, node.float("beta", 1.0)?] == [1.0; 2];
    if suits {
        let (sums, steps) = (Sums { node, product, x: [0, 2], weight: [3, 5] }, steps_of_bias(node)?);
        let Some(bias) = bias.filter(|_| steps.is_none()) else { return sums.linear(steps.as_ref(), 6) };
        let real = sums.finish(None, Some(Scaling { factor: sums.step()?, zero: None }))?;
        let later = if product == Product::Matmul { 0 } else { real.rank() - 2 };
        return quantized_result(node, real.add(before_last(bias, later)?)?);
    }
    let real_weight = node.derived("real", &[3, 4, 5], || {
        let spread = |list: Tensor| match scale_axis {
            Some(axis) if list.len() > 1 => list.along(axis, weight.rank()),
            _ => list.reshape(&[]),
        };
        let zero = spread(node.optional(5).map_or_else(|| weight.like(0.0), |zero| Ok(zero.clone()))?)?;
        weight.dequantize(spread(scale(node, 4, 0)?)?, zero, DType::F32)?.cast(node.input(4)?.dtype())
    })?;
    let real = quantized::real(node, 0)?.cast(node.input(1)?.dtype())?;
    quantized_result(node, as_written(&node.with_inputs(vec![Some(real), Some(real_weight), bias.cloned()]))?)
}

/// The levels of `y`, if the node has a scale for them.
fn quantized_result(node: &Call, y: Tensor) -> Result<Tensor> {
    let Some(zero) = node.optional(6).map(|_| zero_point(node, 7, &y)).transpose()? else { return Ok(y) };
    y.saturate(DType::F32)?.quantize(scale(node, 6, 0)?, &zero, zero.dtype())
}

/// Any bias in the steps of the sums, if it is a whole number of them, as a quantizer makes it, and leaves them room
/// in an i32. A quantizer fills one with the bias of a channel whose weights are nearly 0.
fn steps_of_bias(node: &Call) -> Result<Option<Tensor>> {
    let Some(bias) = node.optional(8) else { return Ok(None) };
    let step = || scale(node, 1, 0)?.mul(scale(node, 4, 0)?);
    let steps = node.derived("bias", &[8, 1, 4], || bias.quantize(step()?, 0, DType::I32))?;
    let suits = node.derived("bias suits", &[8, 1, 4], || {
        let whole = steps.saturate(DType::F32)?;
        let is_whole = whole.mul(step()?)?.sub(bias)?.abs()?.less_equal(bias.abs()?.mul(1e-6)?)?;
        is_whole.bit_and(whole.abs()?.less(1 << 30)?)
    })?;
    Ok((suits.is_known() && !suits.integers()?.contains(&0)).then_some(steps))
}
