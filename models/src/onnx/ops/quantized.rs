//! The quantized forms. Products are summed exactly in i32, and scaled in f32, as ONNX Runtime does.

use super::math::transposed_product;
use super::{recurrent, reduce, shape, windows};
use crate::Result;
use crate::call::Call;
use crate::compose::math::{plus, times};
use crate::error::ensure;
use crate::limits::size;
use crate::onnx::types::named_type;
use crate::tensor::{Reduction, Tensor};
use libtensor_core::DType;

/// The scale or the zero point of `QuantizeLinear` or `DequantizeLinear`, so that it broadcasts to the input.
fn spread(node: &Call, parameter: &Tensor) -> Result<Tensor> {
    let (x, block) = (node.x()?, size(node.integer("block_size", 0)?)?);
    if parameter.len() == 1 {
        return parameter.reshape(&[]);
    }
    let axis = node.axis("axis", 1)?;
    match block {
        0 => parameter.along(axis, x.rank()),
        _ => parameter.gather(&node.builder().arange(x.shape()[axis])?.div(block)?, axis),
    }
}

/// The type in the attribute `output_dtype`, or else `default`.
fn output_type(node: &Call, default: DType) -> Result<DType> {
    match node.integer("output_dtype", 0)? {
        0 => Ok(default),
        code => named_type(code),
    }
}

pub fn quantize(node: &Call) -> Result<Tensor> {
    let is_narrow =
        node.input_value(2).and_then(|value| value.constant.as_ref()).is_some_and(|zero| zero.widened);
    ensure!(!is_narrow, Unsupported, "quantizing to 4 bits is unsupported");
    let dtype = output_type(node, node.optional(2).map_or(DType::U8, Tensor::dtype))?;
    let zero =
        node.optional(2).map_or_else(|| node.builder().scalar(dtype, 0.0), |zero| spread(node, zero))?;
    node.x()?.saturate(DType::F32)?.quantize(spread(node, node.input(1)?)?.saturate(DType::F32)?, zero, dtype)
}

pub fn dequantize(node: &Call) -> Result<Tensor> {
    let (x, scale) = (node.x()?, spread(node, node.input(1)?)?);
    let zero = node.optional(2).map_or_else(|| x.like(0.0), |zero| spread(node, zero))?;
    x.dequantize(scale.saturate(DType::F32)?, zero, DType::F32)?.cast(output_type(node, scale.dtype())?)
}

/// u8 levels over the range of `x` and 0, their scale, and their zero point.
pub fn quantize_dynamically(x: &Tensor) -> Result<[Tensor; 3]> {
    let axes = Vec::from_iter(0..x.rank());
    let (least, most) = (
        x.reduce(Reduction::Min, &axes, false)?.minimum(0)?,
        x.reduce(Reduction::Max, &axes, false)?.maximum(0)?,
    );
    let range = most.sub(&least)?;
    let scale = range.div(255)?.or_else(&range.not_equal(0)?, 1)?;
    let zero = least.neg()?.quantize(&scale, 0, DType::U8)?;
    Ok([x.quantize(&scale, &zero, DType::U8)?, scale, zero])
}

/// A parameter of the whole tensor, or of each index of an axis that has `later` more after it.
fn before_last(parameter: &Tensor, later: usize) -> Result<Tensor> {
    match (parameter.len(), parameter.rank()) {
        (1, _) => parameter.reshape(&[]),
        (_, 1) => parameter.along(0, later + 1),
        _ => Ok(parameter.clone()),
    }
}

/// An input less its zero point, as i16.
fn centred(node: &Call, [at, zero_at]: [usize; 2], later: usize) -> Result<Tensor> {
    node.derived("centred", &[at, zero_at], || {
        let levels = node.input(at)?.saturate(DType::I16)?;
        node.optional(zero_at)
            .map_or(Ok(levels.clone()), |zero| levels.sub(before_last(zero, later)?.saturate(DType::I16)?))
    })
}

/// The i32 product of two inputs, each given with its zero point.
pub fn matmul(node: &Call, a: [usize; 2], b: [usize; 2]) -> Result<Tensor> {
    centred(node, a, 1)?.matmul(&centred(node, b, 0)?)
}

fn conv(node: &Call, x: [usize; 2], weight: [usize; 2], bias: Option<&Tensor>) -> Result<Tensor> {
    let later = node.input(weight[0])?.rank().saturating_sub(1);
    windows::conv(node, &centred(node, x, 0)?, &centred(node, weight, later)?, bias)
}

pub fn conv_integer(node: &Call) -> Result<Tensor> {
    conv(node, [0, 2], [1, 3], None)
}

fn scale(node: &Call, at: usize, later: usize) -> Result<Tensor> {
    before_last(node.input(at)?, later)?.saturate(DType::F32)
}

/// The zero point at this input, or 0 of the type of `like`.
fn zero_point(node: &Call, at: usize, like: &Tensor) -> Result<Tensor> {
    node.optional(at).map_or_else(|| like.like(0.0), |zero| zero.reshape(&[]))
}

/// Sums times `factor`, in the levels whose scale is at this input and whose zero point follows it.
fn requantized(node: &Call, sums: &Tensor, factor: &Tensor, at: usize) -> Result<Tensor> {
    let zero = zero_point(node, at + 1, node.x()?)?;
    sums.saturate(DType::F32)?.mul(factor.div(scale(node, at, 0)?)?)?.quantize(1, &zero, zero.dtype())
}

pub fn linear_conv(node: &Call) -> Result<Tensor> {
    let sums = conv(node, [0, 2], [3, 5], node.optional(8))?;
    requantized(node, &sums, &scale(node, 1, 0)?.mul(scale(node, 4, sums.rank() - 2)?)?, 6)
}

pub fn linear_matmul(node: &Call) -> Result<Tensor> {
    requantized(node, &matmul(node, [0, 2], [3, 5])?, &scale(node, 1, 1)?.mul(scale(node, 4, 0)?)?, 6)
}

pub fn gemm(node: &Call) -> Result<Tensor> {
    let weights = centred(node, [3, 5], node.flag("transB")?.into())?;
    let sums = plus(transposed_product(node, &centred(node, [0, 2], 0)?, &weights)?, node.optional(6))?;
    let factor = times(scale(node, 1, 0)?.mul(scale(node, 4, 0)?)?, node.float("alpha", 1.0)?)?;
    if node.optional(7).is_some() {
        requantized(node, &sums, &factor, 7)
    } else {
        sums.saturate(DType::F32)?.mul(factor)
    }
}

pub fn matmul_to_float(node: &Call) -> Result<Tensor> {
    let sums = matmul(node, [0, 4], [1, 5])?.saturate(DType::F32)?;
    plus(
        sums.mul(scale(node, 2, 1)?.mul(scale(node, 3, 0)?)?)?.cast(node.input(2)?.dtype())?,
        node.optional(6),
    )
}

pub fn dynamic_matmul(node: &Call) -> Result<Tensor> {
    let [levels, step, zero] = quantize_dynamically(node.x()?)?;
    let sums =
        levels.saturate(DType::I16)?.sub(zero.saturate(DType::I16)?)?.matmul(&centred(node, [1, 3], 0)?)?;
    plus(sums.saturate(DType::F32)?.mul(step.mul(scale(node, 2, 0)?)?)?, node.optional(4))
}

pub fn dynamic_lstm(node: &Call) -> Result<Vec<Tensor>> {
    let mut inputs = node.inputs.clone();
    for (at, first) in [(1, 8), (2, 10)] {
        let weights = node.derived("real", &[at, first, first + 1], || {
            let parameter = |at| node.input(at)?.matrix(1)?.unsqueeze(1);
            node.input(at)?.dequantize(parameter(first)?, parameter(first + 1)?, DType::F32)
        })?;
        inputs[at] = Some(weights.transpose(1, 2)?);
    }
    recurrent::lstm(&node.with_inputs(inputs))
}

/// The real values of the input at `at`, whose scale and zero point follow it.
fn real(node: &Call, at: usize) -> Result<Tensor> {
    let x = node.input(at)?;
    x.dequantize(scale(node, at + 1, 0)?, zero_point(node, at + 2, x)?, DType::F32)
}

/// The levels of `y` by the scale at `at` and the zero point after it.
fn levels(node: &Call, y: &Tensor, at: usize, like: &Tensor) -> Result<Tensor> {
    y.quantize(scale(node, at, 0)?, zero_point(node, at + 1, like)?, like.dtype())
}

pub fn unary(node: &Call, op: impl FnOnce(&Call) -> Result<Tensor>) -> Result<Tensor> {
    levels(node, &op(&node.with_inputs(vec![Some(real(node, 0)?)]))?, 3, node.x()?)
}

pub fn binary(node: &Call, op: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    levels(node, &op(&real(node, 0)?, &real(node, 3)?)?, 6, node.x()?)
}

pub fn pool(node: &Call, op: fn(&Call) -> Result<Tensor>) -> Result<Tensor> {
    unary(node, |node| {
        let channels = if node.flag("channels_last")? { node.x()?.axis(-1)? } else { 1 };
        op(&node.with_inputs(vec![Some(node.x()?.move_axis(channels, 1)?)]))?.move_axis(1, channels)
    })
}

pub fn softmax(node: &Call) -> Result<Tensor> {
    unary(node, |node| reduce::along_axis(node, Tensor::softmax))
}

pub fn select(node: &Call) -> Result<Tensor> {
    levels(node, &real(node, 1)?.or_else(node.x()?, real(node, 4)?)?, 7, node.input(1)?)
}

pub fn concat(node: &Call) -> Result<Tensor> {
    let parts =
        (2..node.inputs.len()).step_by(3).map(|at| levels(node, &real(node, at)?, 0, node.input(at)?));
    Tensor::concatenate(&parts.collect::<Result<Vec<_>>>()?, shape::concat_axis(node)?)
}
