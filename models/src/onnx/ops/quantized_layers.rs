//! Convolutions and products of levels. They are summed exactly in i32, and scaled in f32, as ONNX Runtime does.

use super::math::transposed_product;
use super::quantized::{before_last, quantize_dynamically, scale, zero_point};
use super::windows;
use crate::Result;
use crate::call::Call;
use crate::compose::math::{plus, times};
use crate::tensor::{Layer, QuantizedLayer, Tensor};
use libtensor_core::DType;
use libtensor_core::ops::Quantization;

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Conv,
    ConvTranspose,
    /// Of inputs that the node may transpose.
    Matmul,
}

/// What the sums are multiplied by, and the zero point of a result that is levels.
pub struct Scaling {
    pub factor: Tensor,
    pub zero: Option<Tensor>,
}

/// A product of two inputs, each given with the input that is its zero point.
pub struct Sums<'a> {
    pub node: &'a Call<'a>,
    pub product: Product,
    pub x: [usize; 2],
    pub weight: [usize; 2],
}

impl Product {
    pub fn apply(self, node: &Call, x: &Tensor, weight: &Tensor, layer: Layer) -> Result<Tensor> {
        match self {
            Self::Conv => windows::conv(node, x, weight, layer),
            Self::ConvTranspose => windows::conv_transpose(node, x, weight, layer),
            Self::Matmul => transposed_product(node, x, weight, layer),
        }
    }

    /// The axis of the weights along which the result's channels run, and how many those are.
    pub fn channels(self, node: &Call, weight: &Tensor) -> Result<(usize, usize)> {
        let axis = match self {
            Self::Conv => 0,
            Self::ConvTranspose => 1,
            Self::Matmul if weight.rank() < 2 => return Ok((1, 1)),
            Self::Matmul => weight.rank() - 1 - usize::from(node.flag("transB")?),
        };
        let groups =
            if self == Self::ConvTranspose { crate::limits::size(node.integer("group", 1)?)? } else { 1 };
        Ok((axis, weight.size(axis as i64)?.saturating_mul(groups)))
    }
}

/// The value of a zero point that is left out, or is known and the same throughout.
fn uniform(zero: Option<&Tensor>) -> Result<Option<i32>> {
    let Some(zero) = zero else { return Ok(Some(0)) };
    let values = if zero.is_known() { zero.integers()? } else { Vec::new() };
    Ok(values.first().filter(|first| values.iter().all(|value| value == *first)).map(|&value| value as i32))
}

/// Whether a tensor has one value for each of `count` channels.
fn runs_along(tensor: &Tensor, count: usize) -> bool {
    tensor.shape() == [count]
}

impl Sums<'_> {
    /// The sums plus an i32 bias, and scaled.
    pub fn finish(&self, bias: Option<&Tensor>, scaling: Option<Scaling>) -> Result<Tensor> {
        if let Some(result) = self.in_one_op(bias, scaling.as_ref())? {
            return Ok(result);
        }
        let sums = match self.in_one_op(None, None)? {
            Some(sums) => sums,
            None => self.centred()?,
        };
        let later = if self.product == Product::Matmul { 0 } else { sums.rank().saturating_sub(2) };
        let sums = plus(sums, bias.map(|bias| before_last(bias, later)).transpose()?.as_ref())?;
        let Some(Scaling { factor, zero }) = scaling else { return Ok(sums) };
        let real = sums.saturate(DType::F32)?.mul(before_last(&factor, later)?)?;
        zero.map_or(Ok(real.clone()), |zero| real.quantize(1, &zero, zero.dtype()))
    }

    /// `None` if core's ops on levels do not take these zero points, scales or axes.
    fn in_one_op(&self, bias: Option<&Tensor>, scaling: Option<&Scaling>) -> Result<Option<Tensor>> {
        let (node, is_matmul) = (self.node, self.product == Product::Matmul);
        let (x, weight) = (node.input(self.x[0])?, node.input(self.weight[0])?);
        let (_, channels) = self.product.channels(node, weight)?;
        let output_zero = scaling.and_then(|scaling| scaling.zero.as_ref());
        let suits = x.has_bytes()
            && weight.has_bytes()
            && (is_matmul || x.rank() <= 4)
            && output_zero.is_none_or(Tensor::has_bytes)
            && bias.is_none_or(|bias| runs_along(bias, channels))
            && scaling
                .is_none_or(|scaling| scaling.factor.len() == 1 || runs_along(&scaling.factor, channels));
        let zero_points = [uniform(node.optional(self.weight[1]))?, uniform(output_zero)?];
        let (true, [Some(weight_zero), Some(zero)]) = (suits, zero_points) else { return Ok(None) };
        let mut layer = QuantizedLayer {
            bias: None,
            scales: None,
            dtype: DType::I32,
            quantization: Quantization::default(),
        };
        (layer.quantization.second.zero_point, layer.quantization.output.zero_point) = (weight_zero, zero);
        let (mut bias, mut padding) = (bias.cloned(), None);
        match (uniform(node.optional(self.x[1]))?, node.optional(self.x[1])) {
            (Some(x_zero), _) => layer.quantization.input.zero_point = x_zero,
            // A zero point that is computed, times the sums of the weights, is a bias.
            (None, Some(x_zero))
                if is_matmul && x_zero.len() == 1 && weight.rank() == 2 && !node.flag("transA")? =>
            {
                let totals = node.derived("totals", &self.weight, || {
                    let ones = node.builder().full(DType::I8, &[x.size(-1)?], 1.0)?;
                    self.product.apply(node, &ones, weight, Layer::Quantized(&layer))?.neg()
                })?;
                bias = Some(plus(totals.mul(x_zero.reshape(&[])?.saturate(DType::I32)?)?, bias.as_ref())?);
            }
            // Likewise for a convolution, once its input is padded with the zero point.
            (None, Some(x_zero)) if self.product == Product::Conv && x_zero.len() == 1 => {
                let totals = node.derived("totals", &self.weight, || {
                    let centred = weight.saturate(DType::I32)?.sub(i64::from(weight_zero))?;
                    centred.sum(&Vec::from_iter(1..weight.rank()), false)?.neg()
                })?;
                bias = Some(plus(totals.mul(x_zero.reshape(&[])?.saturate(DType::I32)?)?, bias.as_ref())?);
                padding = Some(x_zero);
            }
            _ => return Ok(None),
        }
        layer.bias = bias;
        if let Some(Scaling { factor, zero }) = scaling {
            layer.scales = Some(factor.reshape(&[factor.len()])?);
            layer.dtype = zero.as_ref().map_or(DType::F32, Tensor::dtype);
        }
        match padding {
            Some(level) => windows::conv_padded_with(node, x, weight, Layer::Quantized(&layer), level),
            None => self.product.apply(node, x, weight, Layer::Quantized(&layer)),
        }
        .map(Some)
    }

    /// The sums of inputs that are widened, and taken less zero points of any shape.
    fn centred(&self) -> Result<Tensor> {
        let (node, weight) = (self.node, self.node.input(self.weight[0])?);
        let centre = |inputs @ [at, zero_at]: [usize; 2], later| {
            node.derived("centred", &inputs, || {
                let levels = node.input(at)?.saturate(DType::I32)?;
                let zero = node.optional(zero_at).map(|zero| before_last(zero, later)?.saturate(DType::I32));
                zero.map_or(Ok(levels.clone()), |zero| levels.sub(zero?))
            })
        };
        let later = weight.rank().saturating_sub(1 + self.product.channels(node, weight)?.0);
        let x = centre(self.x, usize::from(self.product == Product::Matmul))?;
        self.product.apply(node, &x, &centre(self.weight, later)?, Layer::Plain(None))
    }

    /// The product of the scales that precede the zero points.
    pub fn step(&self) -> Result<Tensor> {
        let later = usize::from(self.product == Product::Matmul);
        scale(self.node, self.x[1] - 1, later)?.mul(scale(self.node, self.weight[1] - 1, 0)?)
    }

    /// With the output's scale at input 6 or 7, and its zero point after it. Without those, the result is real.
    pub fn linear(&self, bias: Option<&Tensor>, output_at: usize) -> Result<Tensor> {
        let node = self.node;
        let factor = node.derived("factor", &[self.x[1] - 1, self.weight[1] - 1, output_at], || {
            let step = times(self.step()?, node.float("alpha", 1.0)?)?;
            if node.optional(output_at).is_some() { step.div(scale(node, output_at, 0)?) } else { Ok(step) }
        })?;
        let zero =
            node.optional(output_at).map(|_| zero_point(node, output_at + 1, node.x()?)).transpose()?;
        self.finish(bias, Some(Scaling { factor, zero }))
    }
}

/// `ConvInteger` and `MatMulInteger`.
pub fn integer(node: &Call, product: Product) -> Result<Tensor> {
    Sums { node, product, x: [0, 2], weight: [1, 3] }.finish(None, None)
}

/// `QLinearConv` and `QLinearMatMul`.
pub fn linear(node: &Call, product: Product) -> Result<Tensor> {
    Sums { node, product, x: [0, 2], weight: [3, 5] }.linear(node.optional(8), 6)
}

pub fn gemm(node: &Call) -> Result<Tensor> {
    Sums { node, product: Product::Matmul, x: [0, 2], weight: [3, 5] }.linear(node.optional(6), 7)
}

pub fn matmul_to_float(node: &Call) -> Result<Tensor> {
    let scaling = Scaling { factor: scale(node, 2, 1)?.mul(scale(node, 3, 0)?)?, zero: None };
    let real =
        Sums { node, product: Product::Matmul, x: [0, 4], weight: [1, 5] }.finish(None, Some(scaling))?;
    plus(real.cast(node.input(2)?.dtype())?, node.optional(6))
}

pub fn dynamic_matmul(node: &Call) -> Result<Tensor> {
    let [levels, step, zero] = quantize_dynamically(node.x()?)?;
    let (scaling, mut inputs) =
        (Scaling { factor: step.mul(scale(node, 2, 0)?)?, zero: None }, node.inputs.clone());
    inputs.resize(5, None);
    inputs.extend([Some(levels), Some(zero)]);
    let sums = Sums { node: &node.with_inputs(inputs), product: Product::Matmul, x: [5, 6], weight: [1, 3] };
    plus(sums.finish(None, Some(scaling))?, node.optional(4))
}
