//! Quantized tensors, and the fixed-point arithmetic in which LiteRT's reference kernels rescale them.

use crate::Result;
use crate::call::Call;
use crate::error::{ensure, error};
use crate::graph::{Quantization, Value};
use crate::tensor::{Tensor, range_of};
use libtensor_core::DType;
use libtensor_core::ops::{self, fixed_point};

/// The quantization of an integer tensor.
fn quantization_of(value: Option<&Value>) -> Option<&Quantization> {
    value.filter(|value| !value.port.dtype.is_some_and(DType::is_float))?.port.quantization.as_ref()
}

pub fn input_quantization<'a>(node: &'a Call, at: usize) -> Option<&'a Quantization> {
    quantization_of(node.input_value(at))
}

/// The one scale and zero point of a tensor.
#[derive(Clone, Copy, PartialEq)]
pub struct Levels {
    pub scale: f32,
    pub zero: i64,
    pub dtype: DType,
}

impl Levels {
    fn of(value: Option<&Value>) -> Option<Self> {
        let quantization = quantization_of(value).filter(|quantization| quantization.scales.len() == 1)?;
        Some(Self {
            scale: quantization.scales[0],
            zero: quantization.zero_points[0],
            dtype: value?.port.dtype?,
        })
    }

    pub fn input(node: &Call, at: usize) -> Option<Self> {
        Self::of(node.input_value(at))
    }

    pub fn output(node: &Call) -> Option<Self> {
        Self::of(node.output_value(0))
    }

    /// Those of these inputs and of the output, if all have 8 bits.
    pub fn of_bytes<const N: usize>(node: &Call, inputs: [usize; N]) -> Option<([Self; N], Self)> {
        let is_byte = |levels: &Self| matches!(levels.dtype, DType::I8 | DType::U8);
        let inputs: Vec<_> = inputs.iter().filter_map(|&at| Self::input(node, at).filter(is_byte)).collect();
        Some((inputs.try_into().ok()?, Self::output(node).filter(is_byte)?))
    }

    /// `x` less the zero point, in a wider type.
    pub fn centre(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if self.zero == 0 { x.saturate(dtype) } else { x.saturate(dtype)?.sub(self.zero) }
    }

    /// The levels of two real bounds.
    fn limits(&self, (low, high): (f32, f32)) -> [f64; 2] {
        let (least, most) = range_of(self.dtype);
        [low, high]
            .map(|bound| (f64::from((bound / self.scale).round()) + self.zero as f64).max(least).min(most))
    }

    /// The levels of i32 steps from the zero point, kept between two real bounds.
    pub fn store(&self, steps: &Tensor, bounds: (f32, f32)) -> Result<Tensor> {
        let [low, high] = self.limits(bounds);
        steps.add(self.zero)?.clamp(low, high)?.saturate(self.dtype)
    }

    /// Levels, kept between two real bounds.
    pub fn clamp(&self, levels: Tensor, bounds: (f32, f32)) -> Result<Tensor> {
        let [low, high] = self.limits(bounds);
        if (low, high) == range_of(self.dtype) { Ok(levels) } else { levels.clamp(low, high) }
    }

    /// Runs one of core's ops on one or two inputs, for a result in these levels and between two real bounds.
    pub fn result_of(
        &self,
        inputs: &[Self],
        bounds: (f32, f32),
        op: impl FnOnce(ops::Quantization) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let levels = |levels: &Self| ops::Levels { scale: levels.scale, zero_point: levels.zero as i32 };
        let mut all = ops::Quantization::default();
        [all.input, all.second] = [0, 1].map(|at| inputs.get(at).map(levels).unwrap_or_default());
        (all.output, all.clamp) = (levels(self), self.limits(bounds).map(|level| level as i32));
        // To core, that clamp is none.
        if all.clamp == [0, 0] { self.clamp(op(all)?, bounds) } else { op(all) }
    }

    /// The levels of real values, with halves away from zero.
    pub fn quantize(&self, x: &Tensor) -> Result<Tensor> {
        x.saturate(DType::F32)?.quantize_half_away(self.scale, self.zero, self.dtype)
    }
}

pub const UNBOUNDED: (f32, f32) = (f32::NEG_INFINITY, f32::INFINITY);

/// i32 times a factor.
pub fn rescale(x: &Tensor, factor: f64) -> Result<Tensor> {
    let [multiplier, shift] = fixed_point(factor);
    x.requantize(multiplier, shift)
}

/// The scales and the zero points, so that they broadcast to `x`.
pub fn parameters(quantization: &Quantization, x: &Tensor) -> Result<[Tensor; 2]> {
    // Some converters give a bias the axis of its weights.
    let axis = if x.rank() == 1 { 0 } else { quantization.axis };
    let spread = |list: Tensor| if list.len() == 1 { list.reshape(&[]) } else { list.along(axis, x.rank()) };
    let zero_points = x.builder().integers(quantization.zero_points.iter().copied())?.saturate(x.dtype())?;
    Ok([spread(x.builder().floats(&quantization.scales)?)?, spread(zero_points)?])
}

/// The real values of `x`, which is quantized as an input is, or else is of floats.
pub fn real(node: &Call, at: usize, x: &Tensor) -> Result<Tensor> {
    let Some(quantization) = input_quantization(node, at) else { return x.widened() };
    let [scales, zero_points] = parameters(quantization, x)?;
    x.dequantize(scales, zero_points, DType::F32)
}

/// The node with the real values of its inputs. Those of weights are made once.
pub fn with_real_inputs<'a>(node: &Call<'a>) -> Result<Call<'a>> {
    let inputs = node.inputs.iter().enumerate().map(|(at, input)| match input {
        Some(x) if input_quantization(node, at).is_some() => {
            node.derived("real", &[at], || real(node, at, x)).map(Some)
        }
        other => Ok(other.clone()),
    });
    Ok(node.with_inputs(inputs.collect::<Result<_>>()?))
}

/// Runs a lowering for floats on the real values, and quantizes its result if the output is quantized.
pub fn via_float(node: &Call, lower: impl FnOnce(&Call) -> Result<Tensor>) -> Result<Tensor> {
    let y = lower(&with_real_inputs(node)?)?;
    match Levels::output(node) {
        Some(levels) if y.dtype().is_float() => levels.quantize(&y),
        _ => Ok(y),
    }
}

/// [`via_float`] for a function of one value. For bytes it is a table of its results.
pub fn by_table(node: &Call, lower: fn(&Call) -> Result<Tensor>) -> Result<Tensor> {
    let (Some((_, output)), true) = (Levels::of_bytes(node, [0]), node.x()?.has_bytes()) else {
        return via_float(node, lower);
    };
    let table = node.derived("table", &[], || {
        let levels = node.x()?.every_level()?;
        output.quantize(&lower(&node.with_inputs(vec![Some(real(node, 0, &levels)?)]))?)
    })?;
    table.gather(node.x()?, 0)
}

pub fn quantize(node: &Call) -> Result<Tensor> {
    let output =
        Levels::output(node).ok_or_else(|| error!(Unsupported, "the output does not have one scale"))?;
    if let Some((input, _)) = Levels::of_bytes(node, [0]) {
        return output.result_of(&input, UNBOUNDED, |levels| node.x()?.quantized_cast(output.dtype, &levels));
    }
    match Levels::input(node, 0) {
        Some(input) => {
            let steps = rescale(
                &input.centre(node.x()?, DType::I32)?,
                f64::from(input.scale) / f64::from(output.scale),
            )?;
            output.store(&steps, UNBOUNDED)
        }
        None => output.quantize(node.x()?),
    }
}

pub fn embedding_lookup(node: &Call) -> Result<Tensor> {
    let (rows, table) = (node.x()?, node.input(1)?);
    let picked = table.gather(rows, 0)?;
    let Some(quantization) = input_quantization(node, 1).filter(|_| Levels::output(node).is_none()) else {
        return Ok(picked);
    };
    ensure!(
        quantization.scales.len() == 1 || quantization.axis == 0,
        Unsupported,
        "the scales are not for rows"
    );
    let [scales, zero_points] = parameters(quantization, table)?
        .map(|all| if all.len() == 1 { Ok(all) } else { all.gather(rows, 0) });
    picked.dequantize(scales?, zero_points?, DType::F32)
}

/// In 8 bits it is a table, of LiteRT's 16-bit fixed point. That strays from the exact value often enough to matter.
pub fn hard_swish(node: &Call) -> Result<Tensor> {
    let Some(([input], output)) = Levels::of_bytes(node, [0]) else {
        return via_float(node, |node| node.x()?.hard_swish());
    };
    let short = |factor: f32| {
        let [multiplier, shift] = fixed_point(factor.into()).map(i64::from);
        (((multiplier + (1 << 15)) >> 16).min(32767), shift.clamp(-30, 30))
    };
    let ((to_output, output_shift), (to_ramp, ramp_shift)) =
        (short(input.scale / 128.0 / output.scale), short(input.scale / 128.0 / (3.0 / 32768.0)));
    let saturated = |x: i64| x.clamp(-32768, 32767);
    let high_product =
        |a: i64, b: i64| saturated((a * b + if a * b >= 0 { 1 << 14 } else { 1 - (1 << 14) }) / (1 << 15));
    let shifted = |x: i64, shift: i64| {
        if shift >= 0 {
            saturated(x << shift)
        } else {
            x.signum() * ((x.abs() + (1 << (-shift - 1))) >> -shift)
        }
    };
    let step = |level: i64| {
        let fine = saturated((level - input.zero) * 128);
        let ramp = shifted(high_product(shifted(fine, (ramp_shift - 1).max(0)), to_ramp), ramp_shift.min(1));
        shifted(((ramp + 32768) >> 1) * high_product(fine, to_output) / 32768, output_shift)
    };
    let table = node.derived("table", &[], || {
        let steps = node.x()?.every_level()?.integers()?.into_iter().map(step);
        output.store(&node.builder().integers(steps)?, UNBOUNDED)
    })?;
    table.gather(node.x()?, 0)
}
