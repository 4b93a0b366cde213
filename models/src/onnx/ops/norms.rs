//! Normalization.

use crate::Result;
use crate::call::Call;
use crate::compose::math::plus;
use crate::compose::{moves::axes_of, windows::channel_energy};
use crate::error::ensure;
use crate::tensor::{Reduction, Tensor};
use libtensor_core::DType;

fn epsilon(node: &Call) -> Result<f64> {
    node.float("epsilon", 1e-5)
}

/// A parameter of each channel, or of each element of a sample, so that it broadcasts to `x`.
fn for_channels(parameter: &Tensor, x: &Tensor) -> Result<Tensor> {
    let parameter = parameter.saturate(DType::F32)?;
    if parameter.rank() == 1 && x.rank() > 1 { parameter.along(1, x.rank()) } else { Ok(parameter) }
}

pub fn batch(node: &Call) -> Result<Vec<Tensor>> {
    let x = node.x()?;
    let parameter = |at| node.input(at)?.saturate(DType::F32);
    let gain =
        node.derived("gain", &[1, 4], || parameter(1)?.div(parameter(4)?.add(epsilon(node)?)?.sqrt()?))?;
    let shift = node.derived("shift", &[1, 2, 3, 4], || parameter(2)?.sub(parameter(3)?.mul(&gain)?))?;
    Ok(vec![x.widened()?.mul(for_channels(&gain, x)?)?.add(for_channels(&shift, x)?)?.cast(x.dtype())?])
}

/// Normalizes each group of channels. The scale and the bias are for each channel, or for each group.
fn in_groups(node: &Call, groups: usize) -> Result<Tensor> {
    let x = node.x()?;
    let rows = x.split_axis(1, groups)?.matrix(2)?.layer_norm(None, None, epsilon(node)?)?;
    let scaled = rows.reshape(x.shape())?.matrix(1)?.split_axis(1, node.input(1)?.len())?;
    scaled.mul(node.input(1)?.along(1, 3)?)?.add(node.input(2)?.along(1, 3)?)?.reshape(x.shape())
}

pub fn group(node: &Call) -> Result<Tensor> {
    in_groups(node, node.size("num_groups")?)
}

pub fn instance(node: &Call) -> Result<Tensor> {
    in_groups(node, node.x()?.size(1)?)
}

pub fn layer(node: &Call) -> Result<Vec<Tensor>> {
    let (x, axis, epsilon) = (node.x()?, node.axis("axis", -1)?, epsilon(node)?);
    let (scale, bias) = (node.optional(1), node.optional(2));
    let y = if axis + 1 == x.rank() {
        x.layer_norm(scale, bias, epsilon)?
    } else {
        let normal = x.matrix(axis)?.layer_norm(None, None, epsilon)?.reshape(x.shape())?;
        plus(normal.mul(node.input(1)?)?, bias)?
    };
    if !node.wants(1) && !node.wants(2) {
        return Ok(vec![y]);
    }
    let (x, axes) = (x.saturate(DType::F32)?, Vec::from_iter(axis..x.rank()));
    let inverse_deviation = x.reduce(Reduction::Variance, &axes, true)?.add(epsilon)?.rsqrt()?;
    Ok(vec![y, x.reduce(Reduction::Mean, &axes, true)?, inverse_deviation])
}

pub fn root_mean_square(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    let normal = x.matrix(node.axis("axis", -1)?)?.rms_norm(epsilon(node)?)?.reshape(x.shape())?;
    node.optional(1).map_or(Ok(normal.clone()), |scale| normal.cast(scale.dtype())?.mul(scale))
}

pub fn lp(node: &Call) -> Result<Tensor> {
    let (x, axis) = (node.x()?, node.axis("axis", -1)?);
    let norm = match node.integer("p", 2)? {
        1 => x.abs()?.sum(&[axis], true)?,
        _ => x.square()?.sum(&[axis], true)?.sqrt()?,
    };
    x.div(&norm)?.or_else(&norm.not_equal(0)?, 0)
}

pub fn local_response(node: &Call) -> Result<Tensor> {
    let (x, size) = (node.x()?, node.size("size")?);
    ensure!(size > 0, Argument, "the size is 0");
    let energy =
        channel_energy(x, 1, (size - 1) / 2, size / 2)?.mul(node.float("alpha", 1e-4)? / size as f64)?;
    x.div(energy.add(node.float("bias", 1.0)?)?.pow(node.float("beta", 0.75)?)?)
}

pub fn mean_variance(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    let axes = match node.integers("axes")?.unwrap_or(&[0, 2, 3]) {
        [] => (0..x.rank()).collect(),
        axes => axes_of(x, axes)?,
    };
    let deviation = x.reduce(Reduction::Variance, &axes, true)?.sqrt()?.add(node.float("epsilon", 1e-9)?)?;
    x.sub(x.reduce(Reduction::Mean, &axes, true)?)?.div(deviation)
}
