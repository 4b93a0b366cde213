//! Core's ops on 8-bit levels.

use super::{Invocation, Tensor, invoke};
use crate::Result;
use libtensor_core::DType;
use libtensor_core::ops::{Axes, Conv2dOptions, Quantization};

/// What becomes of the sums of a product of levels.
pub struct QuantizedLayer {
    pub bias: Option<Tensor>,
    pub scales: Option<Tensor>,
    pub dtype: DType,
    pub quantization: Quantization,
}

/// How a convolution or a product takes its inputs, and what it does with its sums.
#[derive(Clone, Copy)]
pub enum Layer<'a> {
    /// As they are, with any bias.
    Plain(Option<&'a Tensor>),
    Quantized(&'a QuantizedLayer),
}

impl<'a> From<Option<&'a Tensor>> for Layer<'a> {
    fn from(bias: Option<&'a Tensor>) -> Self {
        Self::Plain(bias)
    }
}

/// Issues one of core's quantized layers, which take the same first arguments.
macro_rules! issue {
    ($layer:ident, $op:ident, $x:ident, $weight:ident $(, $options:ident)?) => {{
        let QuantizedLayer { bias, scales, dtype, quantization } = $layer;
        let [bias_id, scales_id] = [bias, scales].map(|tensor| tensor.as_ref().map(Tensor::id));
        $x.op(
            &[Some($weight), bias.as_ref(), scales.as_ref()],
            invoke!($op(
                $x = $x.id(), $weight = $weight.id(), bias = bias_id, scales = scales_id,
                quantization = quantization, $($options = $options,)? dtype = *dtype
            )),
        )
    }};
}

impl Layer<'_> {
    pub fn conv2d(self, x: &Tensor, weight: &Tensor, options: &Conv2dOptions) -> Result<Tensor> {
        match self {
            Self::Plain(bias) => x.conv2d(weight, bias, options),
            Self::Quantized(layer) => issue!(layer, quantized_conv2d, x, weight, options),
        }
    }

    pub fn conv_transpose2d(self, x: &Tensor, weight: &Tensor, options: &Conv2dOptions) -> Result<Tensor> {
        match self {
            Self::Plain(bias) => x.conv_transpose2d(weight, bias, options),
            Self::Quantized(layer) => issue!(layer, quantized_conv_transpose2d, x, weight, options),
        }
    }

    pub fn matmul(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        match self {
            Self::Plain(None) => a.matmul(b),
            Self::Plain(Some(bias)) => a.matmul(b)?.add(bias),
            Self::Quantized(layer) => a.check_matmul(b).and_then(|()| issue!(layer, quantized_matmul, a, b)),
        }
    }
}

/// The arithmetic on two tensors that core has for levels.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
}

impl Tensor {
    /// Whether it is i8 or u8.
    pub fn has_bytes(&self) -> bool {
        matches!(self.dtype, DType::I8 | DType::U8)
    }

    pub fn arithmetic(&self, op: Arithmetic, other: &Self) -> Result<Self> {
        match op {
            Arithmetic::Add => self.add(other),
            Arithmetic::Sub => self.sub(other),
            Arithmetic::Mul => self.mul(other),
        }
    }

    pub fn quantized_arithmetic(
        &self,
        op: Arithmetic,
        other: &Self,
        quantization: &Quantization,
    ) -> Result<Self> {
        let (a, b, issue) = (self.id(), other.id(), |op: Invocation| self.op(&[Some(other)], op.in_place()));
        match op {
            Arithmetic::Add => issue(invoke!(quantized_add(a = a, b = b, quantization = quantization))),
            Arithmetic::Sub => issue(invoke!(quantized_sub(a = a, b = b, quantization = quantization))),
            Arithmetic::Mul => issue(invoke!(quantized_mul(a = a, b = b, quantization = quantization))),
        }
    }

    pub fn quantized_cast(&self, dtype: DType, quantization: &Quantization) -> Result<Self> {
        self.op(
            &[],
            invoke!(quantized_cast(x = self.id(), quantization = quantization, dtype = dtype)).in_place(),
        )
    }

    /// Along `axes`, which may be none.
    pub fn quantized_mean(
        &self,
        axes: &[usize],
        keepdims: bool,
        quantization: &Quantization,
    ) -> Result<Self> {
        if axes.is_empty() {
            return self.quantized_cast(self.dtype, quantization);
        }
        let list: Vec<_> = axes.iter().map(|&axis| axis as isize).collect();
        let axes = Axes { list: &list, keepdims };
        self.op(&[], invoke!(quantized_mean(x = self.id(), axes = axes, quantization = quantization)))
    }

    /// Along the last axis.
    pub fn quantized_softmax(&self, scale: f32) -> Result<Self> {
        self.op(&[], invoke!(quantized_softmax(x = self.id(), scale = scale, axis = -1isize)))
    }

    /// Each value of its type of bytes, in the order of a table that they index.
    pub fn every_level(&self) -> Result<Self> {
        let level = |byte: u8| if self.dtype == DType::I8 { (byte as i8).into() } else { byte.into() };
        self.builder().integers((0..=255).map(level))?.saturate(self.dtype)
    }
}
