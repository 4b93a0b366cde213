//! Elementwise ops, activations and reductions.

use super::layers::{self, activate, bounds};
use super::quantized::{Levels, UNBOUNDED, rescale, via_float};
use crate::Result;
use crate::call::Call;
use crate::compose::{fourier, math::times, moves, windows::channel_energy};
use crate::error::ensure;
use crate::limits::size;
use crate::tensor::{Arithmetic, Reduction, Tensor, range_of};
use libtensor_core::DType;
use libtensor_core::ops::MAX_SOFTMAX_LEN;

fn centred(node: &Call, at: usize, levels: Levels) -> Result<Tensor> {
    levels.centre(node.input(at)?, DType::I32)
}

pub fn arithmetic(node: &Call, op: Arithmetic) -> Result<Tensor> {
    let Some((inputs, output)) = Levels::of_bytes(node, [0, 1]) else {
        return via_float(node, |node| activate(node, node.x()?.arithmetic(op, node.input(1)?)?));
    };
    output.result_of(&inputs, bounds(node)?, |levels| {
        node.x()?.quantized_arithmetic(op, node.input(1)?, &levels)
    })
}

pub fn floor_div(node: &Call) -> Result<Tensor> {
    let quotient = node.x()?.div(node.input(1)?)?;
    if quotient.dtype().is_float() { quotient.floor() } else { Ok(quotient) }
}

pub fn clamp(node: &Call, low: f32, high: f32) -> Result<Tensor> {
    let Some(([input], output)) = Levels::of_bytes(node, [0]) else {
        return via_float(node, |node| layers::clamp(node.x()?.clone(), (low, high)));
    };
    output.result_of(&[input], (low, high), |mut levels| {
        // LiteRT divides the scales in f32.
        (levels.input.scale, levels.output.scale) = (input.scale / output.scale, 1.0);
        node.x()?.quantized_cast(output.dtype, &levels)
    })
}

/// The levels of `x` where it is not negative, and else of `negative` times `factor`.
fn leak(x: &Tensor, negative: &Tensor, factor: f32, input: Levels, output: Levels) -> Result<Tensor> {
    let positive = rescale(x, (input.scale / output.scale).into())?;
    let negative = rescale(negative, (input.scale * factor / output.scale).into())?;
    output.store(&positive.or_else(&x.greater_equal(0)?, negative)?, UNBOUNDED)
}

pub fn leaky_relu(node: &Call) -> Result<Tensor> {
    let alpha = node.float("alpha", 0.0)?;
    let Some(([input], output)) = Levels::of_bytes(node, [0]) else {
        return via_float(node, |node| node.x()?.leaky_relu(alpha));
    };
    let x = centred(node, 0, input)?;
    leak(&x, &x, alpha as f32, input, output)
}

pub fn prelu(node: &Call) -> Result<Tensor> {
    let Some(([input, slope], output)) = Levels::of_bytes(node, [0, 1]) else {
        return via_float(node, |node| node.x()?.leaky_relu(node.input(1)?));
    };
    let x = centred(node, 0, input)?;
    leak(&x, &x.mul(centred(node, 1, slope)?)?, slope.scale, input, output)
}

pub fn gelu(node: &Call) -> Result<Tensor> {
    if node.flag("approximate")? { node.x()?.gelu_tanh() } else { node.x()?.gelu() }
}

pub fn softmax(node: &Call) -> Result<Tensor> {
    let (x, beta) = (node.x()?, node.float("beta", 0.0)?);
    let is_usual = |input: Levels, output: Levels| {
        (output.dtype, output.scale, output.zero as f64)
            == (input.dtype, 1.0 / 256.0, range_of(input.dtype).0)
    };
    match Levels::of_bytes(node, [0]) {
        Some(([input], output))
            if is_usual(input, output) && beta >= 0.0 && x.size(-1)? <= MAX_SOFTMAX_LEN =>
        {
            x.quantized_softmax(input.scale * beta as f32)
        }
        _ => via_float(node, |node| times(node.x()?.clone(), beta)?.softmax(x.axis(-1)?)),
    }
}

pub fn l2_normalization(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    activate(node, x.div(x.square()?.sum(&[x.axis(-1)?], true)?.sqrt()?.maximum(1e-6)?)?)
}

pub fn local_response(node: &Call) -> Result<Tensor> {
    let (x, radius) = (node.x()?, size(node.integer("radius", 0)?)?);
    let energy = channel_energy(x, x.axis(-1)?, radius, radius)?.mul(node.float("alpha", 0.0)?)?;
    x.div(energy.add(node.float("bias", 0.0)?)?.pow(node.float("beta", 0.0)?)?)
}

/// A condition with one axis picks among whole rows.
pub fn select_rows(node: &Call) -> Result<Tensor> {
    let (condition, x) = (node.x()?, node.input(1)?);
    x.or_else(
        &if condition.rank() == 1 && x.rank() > 1 {
            condition.along(0, x.rank())?
        } else {
            condition.clone()
        },
        node.input(2)?,
    )
}

fn reduced_axes(node: &Call) -> Result<Vec<usize>> {
    if node.x()?.rank() == 0 {
        Ok(Vec::new())
    } else {
        moves::axes_of(node.x()?, &node.input(1)?.integers()?)
    }
}

pub fn reduce(node: &Call, reduction: Reduction) -> Result<Tensor> {
    node.x()?.reduce(reduction, &reduced_axes(node)?, node.flag("keep_dims")?)
}

pub fn mean(node: &Call) -> Result<Tensor> {
    let Some((input, output)) = Levels::of_bytes(node, [0]) else {
        return via_float(node, |node| reduce(node, Reduction::Mean));
    };
    output.result_of(&input, UNBOUNDED, |levels| {
        node.x()?.quantized_mean(&reduced_axes(node)?, node.flag("keep_dims")?, &levels)
    })
}

pub fn cumsum(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    moves::scan(x, x.axis(node.input(1)?.integer()?)?, false, node.flag("exclusive")?, node.flag("reverse")?)
}

pub fn top_k(node: &Call) -> Result<Vec<Tensor>> {
    let (x, last) = (node.x()?, node.x()?.axis(-1)?);
    let indices = x.arg_top_k(size(node.input(1)?.integer()?)?, last, true)?;
    let dtype = node.output_value(1).and_then(|value| value.port.dtype).unwrap_or(DType::I32);
    Ok(vec![x.gather_along(&indices, last)?, indices.cast(dtype)?])
}

pub fn rfft2d(node: &Call) -> Result<Tensor> {
    let lengths = node.input(1)?.sizes()?;
    ensure!(lengths.len() == 2, Shape, "the lengths are {lengths:?}");
    let rows = node.x()?.saturate(DType::F32)?.rfft(lengths[1])?;
    if lengths[0] == 1 && rows.size(-3)? == 1 {
        return rows.into_complex();
    }
    fourier::transform(&rows.transpose(-3, -2)?, lengths[0], false, false)?.transpose(-3, -2)?.into_complex()
}
