//! Elementwise ops and casts.

use super::make::{range_of, scalar_arg};
use super::{CoreResult, Tensor, stored};
use crate::Result;
use libtensor_core::DType;
use libtensor_core::engine::{Arg, Engine, TensorId};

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
            self.builder().issue(stringify!($op), &[self], |engine| engine.$op(None, self.id()))
        }
    )*};
}

macro_rules! binary {
    ($($op:ident)*) => {$(
        pub fn $op(&self, other: impl Into<Operand>) -> Result<Self> {
            self.binary(stringify!($op), other.into(), |engine, a, b| engine.$op(None, a, b))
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

    /// Issues an op on this tensor and others, each of which has the type beside it.
    fn with_operands<const N: usize>(
        &self,
        name: &str,
        operands: [(Operand, DType); N],
        op: impl FnOnce(&mut Engine<'static>, [Arg; N]) -> CoreResult<TensorId>,
    ) -> Result<Self> {
        let (mut inputs, mut args) = (vec![self], [Arg::Int(0); N]);
        for (arg, (operand, dtype)) in args.iter_mut().zip(&operands) {
            *arg = self.arg(operand, *dtype)?;
            if let Operand::Tensor(tensor) = operand {
                inputs.push(tensor);
            }
        }
        self.builder().issue(name, &inputs, |engine| op(engine, args))
    }

    fn binary(
        &self,
        name: &str,
        other: Operand,
        op: fn(&mut Engine<'static>, Arg, Arg) -> CoreResult<TensorId>,
    ) -> Result<Self> {
        match &other {
            Operand::Tensor(larger) if self.is_known() && self.len() == 1 && !larger.is_known() => {
                let operands = [(self.into(), larger.dtype)];
                larger.with_operands(name, operands, |engine, [first]| op(engine, first, larger.id().into()))
            }
            _ => self.with_operands(name, [(other, self.dtype)], |engine, [second]| {
                op(engine, self.id().into(), second)
            }),
        }
    }

    pub fn clamp(&self, low: impl Into<Operand>, high: impl Into<Operand>) -> Result<Self> {
        let operands = [(low.into(), self.dtype), (high.into(), self.dtype)];
        self.with_operands("clamp", operands, |engine, [low, high]| engine.clamp(None, self.id(), low, high))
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
        let mut inputs = vec![self, condition];
        if let Operand::Tensor(other) = &other {
            inputs.push(other);
        }
        self.builder().issue("where", &inputs, |engine| engine.r#where(None, condition.id(), first, second))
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
        Ok(self
            .builder()
            .issue("cast", &[self], |engine| engine.cast(None, self.id(), stored(dtype)))?
            .retyped(dtype))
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
        let operands = [(scale.into(), self.dtype), (zero_point.into(), dtype)];
        self.with_operands("quantize", operands, |engine, [scale, zero]| {
            engine.quantize(None, self.id(), scale, zero, dtype)
        })
    }

    /// `(x - zero_point) * scale`, as `dtype`.
    pub fn dequantize(
        &self,
        scale: impl Into<Operand>,
        zero_point: impl Into<Operand>,
        dtype: DType,
    ) -> Result<Self> {
        let operands = [(scale.into(), dtype), (zero_point.into(), self.dtype)];
        self.with_operands("dequantize", operands, |engine, [scale, zero]| {
            engine.dequantize(None, self.id(), scale, zero, stored(dtype))
        })
    }

    /// i32 times `multiplier * 2^(shift - 31)`, in fixed point.
    pub fn requantize(&self, multiplier: impl Into<Operand>, shift: impl Into<Operand>) -> Result<Self> {
        let operands = [(multiplier.into(), DType::I32), (shift.into(), DType::I32)];
        self.with_operands("requantize", operands, |engine, [multiplier, shift]| {
            engine.requantize(None, self.id(), multiplier, shift)
        })
    }
}
