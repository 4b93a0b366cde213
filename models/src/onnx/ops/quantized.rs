//! Quantizing, dequantizing, and the quantized forms of the ops that are no products.

use super::{recurrent, shape, windows};
use crate::Result;
use crate::call::Call;
use crate::error::ensure;
use crate::limits::size;
use crate::onnx::types::named_type;
use crate::tensor::{Arithmetic, Reduction, Tensor};
use libtensor_core::DType;
use libtensor_core::ops::{Levels, Quantization};

/// The most steps of a result that one step of its inputs may be, for fixed point to have bits to spare.
const MAX_STEP_RATIO: f32 = 4096.0;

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
pub fn before_last(parameter: &Tensor, later: usize) -> Result<Tensor> {
    match (parameter.len(), parameter.rank()) {
        (1, _) => parameter.reshape(&[]),
        (_, 1) => parameter.along(0, later + 1),
        _ => Ok(parameter.clone()),
    }
}

pub fn scale(node: &Call, at: usize, later: usize) -> Result<Tensor> {
    before_last(node.input(at)?, later)?.saturate(DType::F32)
}

/// The zero point at this input, or 0 of the type of `like`.
pub fn zero_point(node: &Call, at: usize, like: &Tensor) -> Result<Tensor> {
    node.optional(at).map_or_else(|| like.like(0.0), |zero| zero.reshape(&[]))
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
pub fn real(node: &Call, at: usize) -> Result<Tensor> {
    let x = node.input(at)?;
    x.dequantize(scale(node, at + 1, 0)?, zero_point(node, at + 2, x)?, DType::F32)
}

/// The levels of `y` by the scale at `at` and the zero point after it.
fn levels(node: &Call, y: &Tensor, at: usize, like: &Tensor) -> Result<Tensor> {
    let zero = zero_point(node, at + 1, like)?;
    y.quantize(scale(node, at, 0)?, &zero, zero.dtype())
}

fn unary(node: &Call, op: impl FnOnce(&Call) -> Result<Tensor>) -> Result<Tensor> {
    levels(node, &op(&node.with_inputs(vec![Some(real(node, 0)?)]))?, 3, node.x()?)
}

/// A function of one value. For bytes it is a table of its results.
pub fn by_table(node: &Call, op: fn(&Call) -> Result<Tensor>) -> Result<Tensor> {
    if !node.x()?.has_bytes() {
        return unary(node, op);
    }
    let table = node.derived("table", &[1, 2, 3, 4], || {
        let mut inputs = node.inputs.clone();
        inputs[0] = Some(node.x()?.every_level()?);
        unary(&node.with_inputs(inputs), op)
    })?;
    table.gather(node.x()?, 0)
}

/// The scale at `at` and the zero point after it, if both are known.
fn known_levels(node: &Call, at: usize) -> Result<Option<Levels>> {
    let zero_point = node.optional(at + 1).map_or(Ok(Some(0.0)), Tensor::known_value)?;
    let scale = node.input(at)?.known_value()?.filter(|scale| scale.is_normal() && *scale > 0.0);
    Ok(scale.zip(zero_point).map(|(scale, zero)| Levels { scale: scale as f32, zero_point: zero as i32 }))
}

pub fn binary(node: &Call, op: Arithmetic) -> Result<Tensor> {
    let (a, b) = (node.x()?, node.input(3)?);
    let is_alike =
        a.has_bytes() && [Some(b), node.optional(7)].iter().flatten().all(|other| other.dtype() == a.dtype());
    let known = [known_levels(node, 1)?, known_levels(node, 4)?, known_levels(node, 6)?];
    let in_floats = || levels(node, &real(node, 0)?.arithmetic(op, &real(node, 3)?)?, 6, a);
    let (true, [Some(input), Some(second), Some(output)]) = (is_alike, known) else { return in_floats() };
    let step = if op == Arithmetic::Mul { input.scale * second.scale } else { input.scale.max(second.scale) };
    if !step.is_normal() || step / output.scale > MAX_STEP_RATIO {
        return in_floats();
    }
    let mut quantization = Quantization::default();
    (quantization.input, quantization.second, quantization.output) = (input, second, output);
    quantization.round_once = true;
    a.quantized_arithmetic(op, b, &quantization)
}

pub fn pool(node: &Call, op: fn(&Call) -> Result<Tensor>) -> Result<Tensor> {
    unary(node, |node| {
        let channels = if node.flag("channels_last")? { node.x()?.axis(-1)? } else { 1 };
        op(&node.with_inputs(vec![Some(node.x()?.move_axis(channels, 1)?)]))?.move_axis(1, channels)
    })
}

pub fn softmax(node: &Call) -> Result<Tensor> {
    unary(node, |node| {
        let (x, axis) = (node.x()?, node.axis("axis", -1)?);
        if node.integer("opset", 13)? < 13 {
            x.matrix(axis)?.softmax(1)?.reshape(x.shape())
        } else {
            x.softmax(axis)
        }
    })
}

pub fn select(node: &Call) -> Result<Tensor> {
    levels(node, &real(node, 1)?.or_else(node.x()?, real(node, 4)?)?, 7, node.input(1)?)
}

pub fn global_average_pool(node: &Call) -> Result<Tensor> {
    let (x, first) = (node.x()?, if node.flag("channels_last")? { 1 } else { 2 });
    let is_alike =
        x.has_bytes() && !x.is_empty() && node.optional(4).is_none_or(|zero| zero.dtype() == x.dtype());
    let (true, Some(input), Some(output)) = (is_alike, known_levels(node, 1)?, known_levels(node, 3)?) else {
        return pool(node, |node| windows::global(node.x()?, Reduction::Mean));
    };
    let mut quantization = Quantization::default();
    (quantization.input, quantization.output, quantization.round_once) = (input, output, true);
    x.quantized_mean(&Vec::from_iter(first..(first + x.rank()).saturating_sub(2)), true, &quantization)
}

pub fn concat(node: &Call) -> Result<Tensor> {
    let output = known_levels(node, 0)?;
    let part = |at| {
        let x = node.input(at)?;
        let is_alike = node.optional(1).is_none_or(|zero| zero.dtype() == x.dtype());
        if is_alike && output.is_some() && known_levels(node, at + 1)? == output {
            return Ok(x.clone());
        }
        levels(node, &real(node, at)?, 0, x)
    };
    let parts: Vec<_> = (2..node.inputs.len()).step_by(3).map(part).collect::<Result<_>>()?;
    Tensor::concatenate(&parts, shape::concat_axis(node)?)
}
