//! Windows, spectra and mel filters.

use crate::Result;
use crate::call::Call;
use crate::compose::fourier::{real_signal, transform};
use crate::error::ensure;
use crate::limits::{element_count, size};
use crate::onnx::types::named_type;
use crate::tensor::Tensor;
use libtensor_core::DType;
use std::f64::consts::TAU;

fn as_output_type(node: &Call, x: &Tensor) -> Result<Tensor> {
    x.cast(named_type(node.integer("output_datatype", 1)?)?)
}

/// `a - b cos(t) + c cos(2t)` over one period.
pub fn window(node: &Call, [a, b, c]: [f64; 3]) -> Result<Tensor> {
    let length = size(node.x()?.integer()?)?;
    let period = length as f64 - f64::from(node.integer("periodic", 1)? == 0);
    let angles = node.builder().arange(length)?.cast(DType::F32)?.mul(TAU / period)?;
    as_output_type(node, &angles.cos()?.mul(-b)?.add(angles.mul(2)?.cos()?.mul(c)?)?.add(a)?)
}

pub fn hamming_window(node: &Call) -> Result<Tensor> {
    let alpha = if node.version() < 29 { 25.0 / 46.0 } else { 0.54 };
    window(node, [node.float("alpha", alpha)?, node.float("beta", 1.0 - alpha)?, 0.0])
}

pub fn dft(node: &Call) -> Result<Tensor> {
    let (x, inverse, one_sided) = (node.x()?, node.flag("inverse")?, node.flag("onesided")?);
    let default_axis = node.integer("axis", if node.version() < 20 { 1 } else { -2 })?;
    let (axis, inner) = (x.axis(node.optional(2).map_or(Ok(default_axis), Tensor::integer)?)?, x.axis(-2)?);
    let (signal, count) = (x.move_axis(axis, inner)?, x.shape()[axis]);
    let length = |default: usize| size(node.optional(1).map_or(Ok(default as i64), Tensor::integer)?);
    let result = if inverse && one_sided {
        real_signal(&signal, length(2 * count.saturating_sub(1))?)?
    } else {
        transform(&signal, length(count)?, one_sided, inverse)?
    };
    result.move_axis(inner, axis)
}

pub fn stft(node: &Call) -> Result<Tensor> {
    let (x, step, window) = (node.x()?, size(node.input(1)?.integer()?)?, node.optional(2));
    let x = if x.rank() == 2 { x.unsqueeze(2)? } else { x.clone() };
    let default_length = window.map_or(x.size(1)?, Tensor::len);
    let length = size(node.optional(3).map_or(Ok(default_length as i64), Tensor::integer)?)?;
    let mut frames = x.transpose(1, 2)?.frames(length, step)?;
    if let Some(window) = window {
        frames = frames.mul(window)?;
    }
    transform(&frames.move_axis(1, 3)?, length, node.integer("onesided", 1)? != 0, false)
}

pub fn mel_weight_matrix(node: &Call) -> Result<Tensor> {
    const MOST_FILTERS: usize = 1 << 16;
    let setting = |at| node.input(at)?.value();
    let (filters, length, rate) = (size(setting(0)? as i64)?, size(setting(1)? as i64)?, setting(2)?);
    ensure!(filters <= MOST_FILTERS, Limit, "{filters} filters are above the limit of {MOST_FILTERS}");
    element_count(&[filters, length])?;
    let [low, high] = [setting(3)?, setting(4)?].map(|hertz| 2595.0 * (1.0 + hertz / 700.0).log10());
    let bin = |point: usize| {
        let mel = low + point as f64 * (high - low) / (filters + 2) as f64;
        ((length + 1) as f64 * 700.0 * (10f64.powf(mel / 2595.0) - 1.0) / rate).floor() as f32
    };
    let points = node.builder().floats(&(0..filters + 2).map(bin).collect::<Vec<_>>())?;
    let (left, centre, right) =
        (points.narrow(0, 0, filters)?, points.narrow(0, 1, filters)?, points.narrow(0, 2, filters)?);
    let bins = node.builder().positions(length / 2 + 1, 0, 2)?.cast(DType::F32)?;
    let (rising, falling) =
        (bins.sub(&left)?.div(centre.sub(&left)?)?, right.sub(&bins)?.div(right.sub(&centre)?)?);
    let slopes = rising.or_else(&bins.less(&centre)?, falling)?.maximum(0)?;
    as_output_type(node, &slopes.or_else(&bins.not_equal(&centre)?, 1)?)
}
