//! Elementwise ops, with broadcasting and scalars.

use super::types::{ACCUMULATORS, BITS, CONDITIONS, FLOATS, INTEGERS, LANES, NUMBERS, Types};
use super::{Bools, Chosen, Destination, ResultArg};
use crate::command::Command;
use crate::elementwise::{self, Elementwise};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Result, Shape};

/// A method for each entry of the elementwise table.
macro_rules! methods {
    ($($(#[$doc:meta])* $op:ident = $entry:ident $args:tt of $types:ident $(-> $result:ident)? { $($forms:tt)* })*) => {
        $(method!($(#[$doc])* $op $entry $args $types $(-> $result)?);)*
    };
}

macro_rules! method {
    ($(#[$doc:meta])* $op:ident $entry:ident ($x:ident) $($rest:tt)*) => {
        method!($(#[$doc])* $op $entry TensorId ($x) $($rest)*);
    };
    ($(#[$doc:meta])* $op:ident $entry:ident ($($arg:ident),*) $($rest:tt)*) => {
        method!($(#[$doc])* $op $entry Arg ($($arg),*) $($rest)*);
    };
    ($(#[$doc:meta])* $op:ident $entry:ident $input:ident ($($arg:ident),*) $types:ident $(-> $result:ident)?) => {
        $(#[$doc])*
        #[inline]
        pub fn $op(&mut self, dst: Destination, $($arg: $input),*) -> Result<TensorId> {
            let result = result_type!($($result)?);
            self.apply(crate::short_text!(stringify!($op)), &elementwise::$entry, &$types, result, dst, &[$($arg.into()),*])
        }
    };
}

macro_rules! result_type {
    () => {
        None
    };
    (Bools) => {
        Some(DType::Bool)
    };
}

impl Engine<'_> {
    elementwise::elementwise_ops!(methods);

    /// `a > b`, as bools. Types: bools, integers and floats.
    pub fn greater(&mut self, dst: Destination, a: Arg, b: Arg) -> Result<Bools> {
        self.apply("greater", &elementwise::LESS, &LANES, Some(DType::Bool), dst, &[b, a])
    }

    /// `a >= b`, as bools. Types: bools, integers and floats.
    pub fn greater_equal(&mut self, dst: Destination, a: Arg, b: Arg) -> Result<Bools> {
        self.apply("greater_equal", &elementwise::LESS_EQUAL, &LANES, Some(DType::Bool), dst, &[b, a])
    }

    /// `~x` of integers, and the logical not of bools. Types: bools and integers.
    pub fn bit_not(&mut self, dst: Destination, x: TensorId) -> Result<TensorId> {
        let ones = match self.layout(x)?.dtype {
            DType::Bool => 1,
            DType::U8 => u8::MAX.into(),
            DType::U16 => u16::MAX.into(),
            DType::U32 => u32::MAX.into(),
            _ => -1,
        };
        self.apply("bit_not", &elementwise::BIT_XOR, &BITS, None, dst, &[Arg::Tensor(x), Arg::Int(ones)])
    }

    /// `minimum(maximum(x, low), high)`. Types: integers and floats.
    pub fn clamp(&mut self, dst: Destination, x: TensorId, low: Arg, high: Arg) -> Result<TensorId> {
        self.op("clamp", dst, &mut |engine, draft| {
            let dtype = NUMBERS.check(engine.layout(x)?.dtype)?;
            let shape = engine.common_shape(&[Arg::Tensor(x), low, high])?;
            let command = engine.begin_map(draft, dtype, &shape)?;
            let mut node = engine.load(command, Arg::Tensor(x), dtype, &shape)?;
            for (op, bound) in [(&elementwise::MAXIMUM, low), (&elementwise::MINIMUM, high)] {
                let bound = engine.load(command, bound, dtype, &shape)?;
                node = command.epilogue.apply(dtype, op, &[node, bound])?;
            }
            Ok(())
        })
    }

    /// `a` where the bool `condition` holds, else `b`. If both are scalars, the result has the type of `dst`,
    /// or else f32 or i32. Types: bools, integers and floats.
    pub fn r#where(
        &mut self,
        dst: Destination,
        condition: TensorId,
        a: ResultArg,
        b: ResultArg,
    ) -> Result<Chosen> {
        self.op("where", dst, &mut |engine, draft| {
            CONDITIONS.check(engine.layout(condition)?.dtype)?;
            let dtype = LANES.check(engine.common_type(dst, &[a, b])?)?;
            let shape = engine.common_shape(&[Arg::Tensor(condition), a, b])?;
            let command = engine.begin_map(draft, dtype, &shape)?;
            let condition = engine.load(command, Arg::Tensor(condition), DType::Bool, &shape)?;
            let (a, b) = (engine.load(command, a, dtype, &shape)?, engine.load(command, b, dtype, &shape)?);
            command.epilogue.apply(dtype, &elementwise::WHERE, &[condition, a, b]).map(drop)
        })
    }

    /// `round(x / scale) + zero_point` of floats, saturated to the integer type `dtype`.
    ///
    /// The quotient is the nearest f32 on every device, and halves round to even. A tensor `scale` has the
    /// type of `x`, and a tensor `zero_point` has `dtype`; both broadcast, which gives each channel its own.
    /// For the block types, use [`cast`](Self::cast). Types: integers.
    pub fn quantize(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: Arg,
        zero_point: ResultArg,
        dtype: DType,
    ) -> Result<Chosen> {
        self.op(crate::short_text!("quantize"), dst, &mut |engine, draft| {
            let real = FLOATS.check(engine.layout(x)?.dtype)?;
            let shape = engine.common_shape(&[Arg::Tensor(x), scale, zero_point])?;
            let command = engine.begin_map(draft, INTEGERS.check(dtype)?, &shape)?;
            let x = engine.load(command, Arg::Tensor(x), real, &shape)?;
            let (scale, zero) = engine.load_affine(command, (scale, real), (zero_point, dtype), &shape)?;
            let steps = command.epilogue.apply(DType::F32, &elementwise::EXACT_DIV, &[x, scale])?;
            let steps = command.epilogue.apply(DType::F32, &elementwise::ROUND, &[steps])?;
            let level = command.epilogue.apply(DType::F32, &elementwise::ADD, &[steps, zero])?;
            command.epilogue.push(dtype, Step::Cast(level)).map(drop)
        })
    }

    /// `(x - zero_point) * scale` of integers, as the float type `dtype`.
    ///
    /// A tensor `scale` has `dtype`, and a tensor `zero_point` has the type of `x`. Types: integers.
    pub fn dequantize(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: ResultArg,
        zero_point: Arg,
        dtype: DType,
    ) -> Result<Chosen> {
        self.op("dequantize", dst, &mut |engine, draft| {
            let levels = INTEGERS.check(engine.layout(x)?.dtype)?;
            let shape = engine.common_shape(&[Arg::Tensor(x), scale, zero_point])?;
            let command = engine.begin_map(draft, FLOATS.check(dtype)?, &shape)?;
            let x = engine.load(command, Arg::Tensor(x), levels, &shape)?;
            let x = command.epilogue.push(DType::F32, Step::Cast(x))?;
            let (scale, zero) = engine.load_affine(command, (scale, dtype), (zero_point, levels), &shape)?;
            let steps = command.epilogue.apply(DType::F32, &elementwise::SUB, &[x, zero])?;
            command.epilogue.apply(dtype, &elementwise::MUL, &[steps, scale]).map(drop)
        })
    }

    /// `x * multiplier * 2^(shift - 31)` in fixed point, rounded twice, as TFLite's reference kernels scale sums.
    ///
    /// First `x` is multiplied by `2^max(shift, 0)`, and wraps. Its product with `multiplier` is divided by
    /// `2^31`, with halves rounded up, and saturates. That is divided by `2^max(-shift, 0)`, with halves
    /// rounded away from zero. A `shift` below -31 or above 30 counts as that bound. All three broadcast, and
    /// every device gives the same bits. Types: i32.
    pub fn requantize(
        &mut self,
        dst: Destination,
        x: TensorId,
        multiplier: Arg,
        shift: Arg,
    ) -> Result<TensorId> {
        let args = [Arg::Tensor(x), multiplier, shift];
        self.apply("requantize", &elementwise::REQUANTIZE, &ACCUMULATORS, None, dst, &args)
    }

    /// Loads a scale and a zero point into the float lane. A scalar scale keeps f32's precision.
    fn load_affine(
        &self,
        command: &mut Command,
        (scale, real): (Arg, DType),
        (zero_point, levels): (Arg, DType),
        shape: &[usize],
    ) -> Result<(u8, u8)> {
        let real = if matches!(scale, Arg::Tensor(_)) { real } else { DType::F32 };
        let scale = self.load(command, scale, real, shape)?;
        let zero = self.load(command, zero_point, levels, shape)?;
        Ok((scale, command.epilogue.push(DType::F32, Step::Cast(zero))?))
    }

    /// An elementwise op on `args`. The result has their type, unless `result` names another.
    #[inline(never)]
    fn apply(
        &mut self,
        name: &'static str,
        op: &'static Elementwise,
        types: &'static Types,
        result: Option<DType>,
        dst: Destination,
        args: &[Arg],
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let dtype = types.check(engine.common_type(dst.filter(|_| result.is_none()), args)?)?;
            let (result, shape) = (result.unwrap_or(dtype), engine.common_shape(args)?);
            let command = engine.begin_map(draft, result, &shape)?;
            for &arg in args {
                engine.load(command, arg, dtype, &shape)?;
            }
            command.epilogue.apply(result, op, &[0, 1, 2][..args.len().min(3)])?;
            engine.simplify_power(command)
        })
    }

    /// The type of the first tensor among `args`. Scalars alone take `dst`'s, else f32 or i32.
    #[inline]
    fn common_type(&self, dst: Destination, args: &[Arg]) -> Result<DType> {
        let first = args.iter().find_map(|arg| if let Arg::Tensor(t) = *arg { Some(t) } else { None });
        match first.or(dst) {
            Some(tensor) => Ok(self.layout(tensor)?.dtype),
            None if args.iter().any(|arg| matches!(arg, Arg::Float(_))) => Ok(DType::F32),
            None => Ok(DType::I32),
        }
    }

    /// The shape that the tensors among `args` broadcast to.
    #[inline]
    pub(super) fn common_shape(&self, args: &[Arg]) -> Result<Shape> {
        let mut shape = Shape::default();
        for arg in args {
            if let Arg::Tensor(tensor) = *arg {
                let input_shape = self.layout(tensor)?.shape();
                if shape.is_empty() {
                    shape = Shape::new(input_shape)?;
                } else if !input_shape.iter().eq(shape.iter()) {
                    shape = Shape::broadcast(&shape, input_shape)?;
                }
            }
        }
        Ok(shape)
    }
}
