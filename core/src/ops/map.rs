//! Elementwise ops, with broadcasting and scalars.

use super::types::{BITS, CONDITIONS, FLOATS, INTEGERS, LANES, NUMBERS, Types};
use crate::command::{Access, Command, Skeleton};
use crate::elementwise::{self as row, Elementwise};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::{BARE_METAL, DType, Result, Shape, host};

macro_rules! unary {
    ($($(#[$doc:meta])* $op:ident $row:ident $types:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $op(&mut self, dst: Option<TensorId>, x: TensorId) -> Result<TensorId> {
            self.apply_row(stringify!($op), &row::$row, &$types, None, dst, &[Arg::Tensor(x)])
        }
    )*};
}

macro_rules! binary {
    (|$a:ident, $b:ident| -> $result:expr; $($(#[$doc:meta])* $op:ident $row:ident $args:tt $types:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $op(&mut self, dst: Option<TensorId>, $a: Arg, $b: Arg) -> Result<TensorId> {
            self.apply_row(stringify!($op), &row::$row, &$types, $result, dst, &$args)
        }
    )*};
}

impl Engine<'_> {
    unary! {
        /// The absolute value; that of the lowest integer wraps to itself.
        abs ABS NUMBERS;
        /// `-x`; integers wrap.
        neg NEG NUMBERS;
        /// The square root.
        sqrt SQRT FLOATS;
        /// `1 / sqrt(x)`.
        rsqrt RSQRT FLOATS;
        /// `e` to the power `x`.
        exp EXP FLOATS;
        /// The natural logarithm.
        log LOG FLOATS;
        /// The sine, of radians.
        sin SIN FLOATS;
        /// The cosine, of radians.
        cos COS FLOATS;
        /// The hyperbolic tangent.
        tanh TANH FLOATS;
        /// The error function.
        erf ERF FLOATS;
        /// Rounds down.
        floor FLOOR FLOATS;
        /// Rounds up.
        ceil CEIL FLOATS;
        /// Rounds to the nearest integer, and halves to even.
        round ROUND FLOATS;
        /// `max(x, 0)`; NaN stays.
        relu RELU NUMBERS;
        /// `1 / (1 + exp(-x))`.
        sigmoid SIGMOID FLOATS;
        /// The exact GELU, `x (1 + erf(x / sqrt(2))) / 2`.
        gelu GELU FLOATS;
        /// `x * sigmoid(x)`.
        silu SILU FLOATS;
        /// `x * clamp(x + 3, 0, 6) / 6`.
        hard_swish HARD_SWISH FLOATS;
    }

    binary! { |a, b| -> None;
        /// `a + b`; integers wrap.
        add ADD [a, b] NUMBERS;
        /// `a - b`; integers wrap.
        sub SUB [a, b] NUMBERS;
        /// `a * b`; integers wrap.
        mul MUL [a, b] NUMBERS;
        /// `a / b`. Integers divide as NumPy's `//`: toward minus infinity, and by 0 to 0.
        div DIV [a, b] NUMBERS;
        /// NumPy's `a % b`: the sign is `b`'s, and an integer `b` of 0 gives 0.
        remainder MOD [a, b] NUMBERS;
        /// `a` to the power `b`.
        pow POW [a, b] FLOATS;
        /// The lesser of each pair, or NaN if either is.
        minimum MINIMUM [a, b] LANES;
        /// The greater of each pair, or NaN if either is.
        maximum MAXIMUM [a, b] LANES;
        /// `a & b`, which on bools is the logical and.
        bit_and AND [a, b] BITS;
        /// `a | b`, which on bools is the logical or.
        bit_or OR [a, b] BITS;
        /// `a ^ b`, which on bools is the logical exclusive or.
        bit_xor XOR [a, b] BITS;
        /// `a << b`; a negative or too large count gives 0.
        shift_left SHIFT_LEFT [a, b] INTEGERS;
        /// `a >> b`, keeping the sign; a negative or too large count shifts every bit out.
        shift_right SHIFT_RIGHT [a, b] INTEGERS;
    }

    binary! { |x, slope| -> None;
        /// `x` where it is not negative, else `x * slope`.
        leaky_relu LEAKY_RELU [x, slope] FLOATS;
    }

    binary! { |a, b| -> Some(DType::Bool);
        /// `a == b`, as bools.
        equal EQUAL [a, b] LANES;
        /// `a != b`, as bools.
        not_equal NOT_EQUAL [a, b] LANES;
        /// `a < b`, as bools.
        less LESS [a, b] LANES;
        /// `a <= b`, as bools.
        less_equal LESS_EQUAL [a, b] LANES;
        /// `a > b`, as bools.
        greater LESS [b, a] LANES;
        /// `a >= b`, as bools.
        greater_equal LESS_EQUAL [b, a] LANES;
    }

    /// `!x`: every bit of an integer flipped, or the logical not of a bool.
    pub fn bit_not(&mut self, dst: Option<TensorId>, x: TensorId) -> Result<TensorId> {
        let ones = match self.layout(x)?.dtype {
            DType::Bool => 1,
            DType::U8 => u8::MAX.into(),
            DType::U16 => u16::MAX.into(),
            DType::U32 => u32::MAX.into(),
            _ => -1,
        };
        self.apply_row("bit_not", &row::XOR, &BITS, None, dst, &[Arg::Tensor(x), Arg::Int(ones)])
    }

    /// `minimum(maximum(x, low), high)`.
    pub fn clamp(&mut self, dst: Option<TensorId>, x: TensorId, low: Arg, high: Arg) -> Result<TensorId> {
        self.op("clamp", dst, &mut |engine, draft| {
            let dtype = NUMBERS.check(engine.layout(x)?.dtype)?;
            let shape = engine.common_shape(&[Arg::Tensor(x), low, high])?;
            let command = engine.begin_map(draft, dtype, &shape)?;
            let mut node = engine.load(command, Arg::Tensor(x), dtype, &shape)?;
            for (row, bound) in [(&row::MAXIMUM, low), (&row::MINIMUM, high)] {
                let bound = engine.load(command, bound, dtype, &shape)?;
                node = command.epilogue.apply(dtype, row, &[node, bound])?;
            }
            Ok(())
        })
    }

    /// `a` where the bool `condition` holds, else `b`.
    pub fn r#where(
        &mut self,
        dst: Option<TensorId>,
        condition: TensorId,
        a: Arg,
        b: Arg,
    ) -> Result<TensorId> {
        self.op("where", dst, &mut |engine, draft| {
            CONDITIONS.check(engine.layout(condition)?.dtype)?;
            let dtype = LANES.check(engine.common_type(dst, &[a, b])?)?;
            let shape = engine.common_shape(&[Arg::Tensor(condition), a, b])?;
            let command = engine.begin_map(draft, dtype, &shape)?;
            let condition = engine.load(command, Arg::Tensor(condition), DType::Bool, &shape)?;
            let (a, b) = (engine.load(command, a, dtype, &shape)?, engine.load(command, b, dtype, &shape)?);
            command.epilogue.apply(dtype, &row::WHERE, &[condition, a, b]).map(drop)
        })
    }

    /// `round(x / scale) + zero_point` as the integer type `dtype`, saturating; halves round to
    /// even. A tensor `scale` has `x`'s type, and a tensor `zero_point` has `dtype`.
    pub fn quantize(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        scale: Arg,
        zero_point: Arg,
        dtype: DType,
    ) -> Result<TensorId> {
        self.op("quantize", dst, &mut |engine, draft| {
            let real = FLOATS.check(engine.layout(x)?.dtype)?;
            let shape = engine.common_shape(&[Arg::Tensor(x), scale, zero_point])?;
            let command = engine.begin_map(draft, INTEGERS.check(dtype)?, &shape)?;
            let x = engine.load(command, Arg::Tensor(x), real, &shape)?;
            let (scale, zero) = engine.load_affine(command, (scale, real), (zero_point, dtype), &shape)?;
            let steps = command.epilogue.apply(DType::F32, &row::EXACT_DIV, &[x, scale])?;
            let steps = command.epilogue.apply(DType::F32, &row::ROUND, &[steps])?;
            let level = command.epilogue.apply(DType::F32, &row::ADD, &[steps, zero])?;
            command.epilogue.push(dtype, Step::Cast(level)).map(drop)
        })
    }

    /// `(x - zero_point) * scale` as the float type `dtype`. A tensor `scale` has `dtype`, and a
    /// tensor `zero_point` has `x`'s type.
    pub fn dequantize(
        &mut self,
        dst: Option<TensorId>,
        x: TensorId,
        scale: Arg,
        zero_point: Arg,
        dtype: DType,
    ) -> Result<TensorId> {
        self.op("dequantize", dst, &mut |engine, draft| {
            let levels = INTEGERS.check(engine.layout(x)?.dtype)?;
            let shape = engine.common_shape(&[Arg::Tensor(x), scale, zero_point])?;
            let command = engine.begin_map(draft, FLOATS.check(dtype)?, &shape)?;
            let x = engine.load(command, Arg::Tensor(x), levels, &shape)?;
            let x = command.epilogue.push(DType::F32, Step::Cast(x))?;
            let (scale, zero) = engine.load_affine(command, (scale, dtype), (zero_point, levels), &shape)?;
            let steps = command.epilogue.apply(DType::F32, &row::SUB, &[x, zero])?;
            command.epilogue.apply(dtype, &row::MUL, &[steps, scale]).map(drop)
        })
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

    /// One row of the table on `args`. The result has their type, unless `result` names another.
    #[inline(always)]
    fn apply_row<const N: usize>(
        &mut self,
        name: &'static str,
        row: &'static Elementwise,
        types: &'static Types,
        result: Option<DType>,
        dst: Option<TensorId>,
        args: &[Arg; N],
    ) -> Result<TensorId> {
        if !BARE_METAL
            && let (None, Some(dst)) = (result, dst)
            && let Some(submitted) = self.apply_alike(name, row, types, dst, args)
        {
            return submitted.map(|()| dst);
        }
        self.apply_any(name, row, types, result, dst, args)
    }

    /// The usual case, at a third of the cost: tensors of the type and shape of a packed destination.
    /// Any other, and every fault in the arguments, is left to [`apply_any`](Self::apply_any).
    #[inline(never)]
    fn apply_alike<const N: usize>(
        &mut self,
        name: &'static str,
        row: &'static Elementwise,
        types: &Types,
        dst: TensorId,
        args: &[Arg; N],
    ) -> Option<Result<()>> {
        let command = &mut Command::new(name, Skeleton::Map, &host::MAP);
        let out = self.push_if(command, dst, Access::Write, |own| types.holds(own.dtype))?;
        let (dtype, last) = (out.dtype, N as u8 - 1);
        for (operand, arg) in (1..).zip(args) {
            let &Arg::Tensor(tensor) = arg else { return None };
            self.push_if(command, tensor, Access::Read, |own| own.dtype == dtype && own.is_shaped_as(out))?;
            command.epilogue.push(dtype, Step::Load(operand)).ok()?;
        }
        command.epilogue.push(dtype, Step::Apply(row, [0, last, last])).ok()?;
        Some(self.submit(command))
    }

    #[inline(never)]
    fn apply_any(
        &mut self,
        name: &'static str,
        row: &'static Elementwise,
        types: &'static Types,
        result: Option<DType>,
        dst: Option<TensorId>,
        args: &[Arg],
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let dtype = types.check(engine.common_type(dst.filter(|_| result.is_none()), args)?)?;
            let (result, shape) = (result.unwrap_or(dtype), engine.common_shape(args)?);
            let command = engine.begin_map(draft, result, &shape)?;
            let mut last = 0;
            for &arg in args {
                last = engine.load(command, arg, dtype, &shape)?;
            }
            command.epilogue.push(result, Step::Apply(row, [0, last, last])).map(drop)
        })
    }

    /// The type of the first tensor among `args`. Scalars alone take `dst`'s, else f32 or i32.
    #[inline]
    fn common_type(&self, dst: Option<TensorId>, args: &[Arg]) -> Result<DType> {
        let first = args.iter().find_map(|arg| if let Arg::Tensor(t) = *arg { Some(t) } else { None });
        match first.or(dst) {
            Some(tensor) => Ok(self.layout(tensor)?.dtype),
            None if args.iter().any(|arg| matches!(arg, Arg::Float(_))) => Ok(DType::F32),
            None => Ok(DType::I32),
        }
    }

    /// The shape that the tensors among `args` broadcast to.
    #[inline]
    fn common_shape(&self, args: &[Arg]) -> Result<Shape> {
        let mut shape = Shape::default();
        for arg in args {
            if let Arg::Tensor(tensor) = *arg {
                let own = self.layout(tensor)?.shape();
                if shape.is_empty() {
                    shape = Shape::new(own)?;
                } else if !own.iter().eq(shape.iter()) {
                    shape = Shape::broadcast(&shape, own)?;
                }
            }
        }
        Ok(shape)
    }
}
