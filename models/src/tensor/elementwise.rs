//! Elementwise ops and casts.

use super::make::{range_of, scalar_arg};
use super::{Invocation, Tensor, invoke, stored};
use crate::Result;
use libtensor_core::DType;
use libtensor_core::engine::Arg;

/// A tensor, or a number of the type of the tensors beside it.
#[derive(Clone)]
pub enum Operand {
    Tensor(Tensor),
    Number(f64),
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl From<$type> for Operand {
            fn from(number: $type) -> Self {
                Self::Number(number as f64)
            }
        }
    )*};
}

numbers!(f64 i32 i64 usize);

macro_rules! unary {
    ($($op:ident)*) => {$(
        pub fn $op(&self) -> Result<Self> {
            self.op(&[], invoke!($op(x = self.id())).in_place())
        }
    )*};
}

macro_rules! binary {
    ($($op:ident)*) => {$(
        pub fn $op(&self, other: impl Into<Operand>) -> Result<Self> {
            let other = other.into();
            let [a, b] = self.pair(&other)?;
            self.first_of(&other).map(&[&self.into(), &other], invoke!($op(a = a, b = b)))
        }
    )*};
}

impl Tensor {
    unary!(abs neg sign sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh);
    unary!(erf floor ceil round relu sigmoid gelu gelu_tanh silu hard_swish softplus bit_not copy);
    binary!(add sub mul div remainder fmod pow atan2 minimum maximum leaky_relu);
    binary!(equal not_equal less less_equal greater greater_equal bit_and bit_or bit_xor shift_left shift_right);

    /// An operand of an op beside this tensor. One known value becomes an immediate, which takes no memory.
    fn arg(&self, operand: &Operand, dtype: DType) -> Result<Arg> {
        let tensor = match operand {
            Operand::Number(number) => return Ok(scalar_arg(dtype, *number)),
            Operand::Tensor(tensor) => tensor,
        };
        let fits =
            tensor.rank() <= self.rank() && stored(tensor.dtype) == stored(dtype) && tensor.id() != self.id();
        let value = if fits { tensor.known_value()? } else { None };
        Ok(value.map_or(Arg::Tensor(tensor.id()), |value| scalar_arg(dtype, value)))
    }

    /// Issues an elementwise op on this tensor and others.
    fn map(&self, others: &[&Operand], op: Invocation) -> Result<Self> {
        let tensors =
            others.iter().map(|other| if let Operand::Tensor(other) = other { Some(other) } else { None });
        self.op(&Vec::from_iter(tensors), op.in_place())
    }

    /// Of this tensor and `other`, the one that stays a tensor, and so gives the result its type.
    fn first_of<'a>(&'a self, other: &'a Operand) -> &'a Self {
        match other {
            Operand::Tensor(larger) if self.is_known() && self.len() == 1 && !larger.is_known() => larger,
            _ => self,
        }
    }

    /// The arguments of an op on this tensor and `other`.
    fn pair(&self, other: &Operand) -> Result<[Arg; 2]> {
        let first = self.first_of(other);
        Ok([first.arg(&self.into(), first.dtype)?, first.arg(other, first.dtype)?])
    }

    pub fn clamp(&self, low: impl Into<Operand>, high: impl Into<Operand>) -> Result<Self> {
        let bounds = [&low.into(), &high.into()];
        let (low, high) = (self.arg(bounds[0], self.dtype)?, self.arg(bounds[1], self.dtype)?);
        self.map(&bounds, invoke!(clamp(x = self.id(), low = low, high = high)))
    }

    /// This where `condition` holds, and else `other`.
    pub fn or_else(&self, condition: &Self, other: impl Into<Operand>) -> Result<Self> {
        let other = other.into();
        let first = condition.arg(&self.into(), self.dtype)?;
        // Two immediates would leave the result's type open.
        let second = if matches!(first, Arg::Tensor(_)) {
            condition.arg(&other, self.dtype)?
        } else {
            self.arg(&other, self.dtype)?
        };
        let first = if matches!(second, Arg::Tensor(_)) { first } else { self.id().into() };
        self.map(
            &[&condition.into(), &other],
            invoke!(r#where(condition = condition.id(), a = first, b = second)),
        )
    }

    pub fn square(&self) -> Result<Self> {
        self.mul(self)
    }

    pub fn reciprocal(&self) -> Result<Self> {
        self.like(1.0)?.div(self)
    }

    /// `a / b`, where integers round toward zero.
    pub fn truncating_div(&self, other: &Self) -> Result<Self> {
        if self.dtype.is_float() { self.div(other) } else { self.sub(self.fmod(other)?)?.div(other) }
    }

    /// Converts as core does: integers saturate.
    pub fn saturate(&self, dtype: DType) -> Result<Self> {
        if stored(dtype) == stored(self.dtype) {
            return Ok(self.clone().retyped(dtype));
        }
        Ok(self.map(&[], invoke!(cast(x = self.id(), dtype = stored(dtype))))?.retyped(dtype))
    }

    /// Converts as C does: an integer that the new type cannot hold wraps.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        let ((least, most), (from_least, from_most)) =
            (range_of(stored(dtype)), range_of(stored(self.dtype)));
        let integers = !dtype.is_float() && !self.dtype.is_float() && dtype != DType::Bool;
        if !integers || stored(dtype) != dtype || (least <= from_least && from_most <= most) {
            return self.saturate(dtype);
        }
        let bits = match stored(self.dtype) {
            DType::U32 => self.clone().retyped(DType::U32).reinterpret(DType::I32)?,
            _ => self.saturate(DType::I32)?,
        };
        if dtype.size_bytes() == 4 {
            return bits.reinterpret(dtype);
        }
        bits.sub(least)?.bit_and(most - least)?.add(least)?.saturate(dtype)
    }

    /// f16 and bf16 as f32, and any other type as it is.
    pub fn widened(&self) -> Result<Self> {
        if matches!(self.dtype, DType::F16 | DType::BF16) {
            self.saturate(DType::F32)
        } else {
            Ok(self.clone())
        }
    }

    /// `round(x / scale) + zero_point`, with halves to even, saturated to `dtype`.
    pub fn quantize(
        &self,
        scale: impl Into<Operand>,
        zero_point: impl Into<Operand>,
        dtype: DType,
    ) -> Result<Self> {
        let levels = [&scale.into(), &zero_point.into()];
        let (scale, zero) = (self.arg(levels[0], self.dtype)?, self.arg(levels[1], dtype)?);
        self.map(&levels, invoke!(quantize(x = self.id(), scale = scale, zero_point = zero, dtype = dtype)))
    }

    /// [`quantize`](Self::quantize) with halves away from zero.
    pub fn quantize_half_away(&self, scale: f32, zero_point: i64, dtype: DType) -> Result<Self> {
        let (x, scale, zero) = (self.id(), Arg::Float(scale), Arg::Int(zero_point));
        let levels = self.map(
            &[],
            invoke!(quantize_half_away(x = x, scale = scale, zero_point = zero, dtype = stored(dtype))),
        );
        Ok(levels?.retyped(dtype))
    }

    /// `(x - zero_point) * scale`, as `dtype`.
    pub fn dequantize(
        &self,
        scale: impl Into<Operand>,
        zero_point: impl Into<Operand>,
        dtype: DType,
    ) -> Result<Self> {
        let levels = [&scale.into(), &zero_point.into()];
        let (scale, zero) = (self.arg(levels[0], dtype)?, self.arg(levels[1], self.dtype)?);
        self.map(
            &levels,
            invoke!(dequantize(x = self.id(), scale = scale, zero_point = zero, dtype = stored(dtype))),
        )
    }

    /// i32 times `multiplier * 2^(shift - 31)`, in fixed point.
    pub fn requantize(&self, multiplier: impl Into<Operand>, shift: impl Into<Operand>) -> Result<Self> {
        let factor = [&multiplier.into(), &shift.into()];
        let (multiplier, shift) = (self.arg(factor[0], DType::I32)?, self.arg(factor[1], DType::I32)?);
        self.map(&factor, invoke!(requantize(x = self.id(), multiplier = multiplier, shift = shift)))
    }
}
