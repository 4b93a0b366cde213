//! Core's ops on 8-bit levels.

use super::Tensor;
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
        $x.op(stringify!($op), &[Some($weight), bias.as_ref(), scales.as_ref()], |engine| {
            engine.$op(None, $x.id(), $weight.id(), bias_id, scales_id, quantization, $($options,)? *dtype)
        })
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
        let (a, b) = (self.id(), other.id());
        self.op("quantized arithmetic", &[Some(other)], |engine| match op {
            Arithmetic::Add => engine.quantized_add(None, a, b, quantization),
            Arithmetic::Sub => engine.quantized_sub(None, a, b, quantization),
            Arithmetic::Mul => engine.quantized_mul(None, a, b, quantization),
        })
    }

    pub fn quantized_cast(&self, dtype: DType, quantization: &Quantization) -> Result<Self> {
        self.op("quantized_cast", &[], |engine| engine.quantized_cast(None, self.id(), quantization, dtype))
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
        self.op("quantized_mean", &[], |engine| engine.quantized_mean(None, self.id(), axes, quantization))
    }

    /// Along the last axis.
    pub fn quantized_softmax(&self, scale: f32) -> Result<Self> {
        self.op("quantized_softmax", &[], |engine| engine.quantized_softmax(None, self.id(), scale, -1))
    }

    /// Each value of its type of bytes, in the order of a table that they index.
    pub fn every_level(&self) -> Result<Self> {
        let level = |byte: u8| if self.dtype == DType::I8 { (byte as i8).into() } else { byte.into() };
        self.builder().integers((0..=255).map(level))?.saturate(self.dtype)
    }
}
