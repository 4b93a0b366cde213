//! Elementwise ops, with broadcasting and scalars.

use super::types::{ACCUMULATORS, BITS, CONDITIONS, FLOATS, INTEGERS, LANES, NUMBERS, Types};
use super::{Bools, Chosen, Destination, Inputs, ResultArg};
use crate::elementwise::{self, Elementwise};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Result, host};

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
        let args = [Arg::Tensor(x), low, high];
        self.op("clamp", dst, &mut |engine, draft| {
            let mut inputs = engine.elementwise(draft, &host::MAP, &args)?;
            let dtype = inputs.next_among(&NUMBERS)?;
            inputs.give(engine, dtype)?;
            let (x, low) = (inputs.load(&args[0], dtype)?, inputs.load(&args[1], dtype)?);
            let raised = inputs.epilogue().apply(dtype, &elementwise::MAXIMUM, &[x, low])?;
            let high = inputs.load(&args[2], dtype)?;
            inputs.epilogue().apply(dtype, &elementwise::MINIMUM, &[raised, high]).map(drop)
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
        let args = [Arg::Tensor(condition), a, b];
        self.op("where", dst, &mut |engine, draft| {
            let mut inputs = engine.elementwise(draft, &host::MAP, &args)?;
            let condition = inputs.load(&args[0], inputs.next_among(&CONDITIONS)?)?;
            let dtype = LANES.check(common_type(engine, &inputs, true, &args)?)?;
            inputs.give(engine, dtype)?;
            let (a, b) = (inputs.load(&args[1], dtype)?, inputs.load(&args[2], dtype)?);
            inputs.epilogue().apply(dtype, &elementwise::WHERE, &[condition, a, b]).map(drop)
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
        let args = [Arg::Tensor(x), scale, zero_point];
        self.round_to_levels(
            crate::short_text!("quantize"),
            (&elementwise::ROUND, &host::QUANTIZE),
            dst,
            &args,
            dtype,
        )
    }

    /// [`quantize`](Self::quantize), but halves round away from zero, as in TFLite. Types: integers.
    pub fn quantize_half_away(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: Arg,
        zero_point: ResultArg,
        dtype: DType,
    ) -> Result<Chosen> {
        let rounding = (&elementwise::ROUND_HALF_AWAY, &host::QUANTIZE_HALF_AWAY);
        self.round_to_levels("quantize_half_away", rounding, dst, &[Arg::Tensor(x), scale, zero_point], dtype)
    }

    #[inline(always)]
    fn round_to_levels(
        &mut self,
        name: &'static str,
        (round, kernel): (&'static Elementwise, &'static host::HostKernel),
        dst: Destination,
        args: &[Arg; 3],
        dtype: DType,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let mut inputs = engine.elementwise(draft, kernel, args)?;
            let real = inputs.next_among(&FLOATS)?;
            inputs.broadcast()?;
            inputs.give(engine, INTEGERS.check(dtype)?)?;
            let x = inputs.load(&args[0], real)?;
            let (scale, zero) = load_affine(&mut inputs, args, real, dtype)?;
            let command = &mut draft.command;
            let steps = command.epilogue.apply(DType::F32, &elementwise::EXACT_DIV, &[x, scale])?;
            let steps = command.epilogue.apply(DType::F32, round, &[steps])?;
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
            let args = [Arg::Tensor(x), scale, zero_point];
            let mut inputs = engine.elementwise(draft, &host::DEQUANTIZE, &args)?;
            let levels = inputs.next_among(&INTEGERS)?;
            inputs.broadcast()?;
            inputs.give(engine, FLOATS.check(dtype)?)?;
            let x = inputs.load(&args[0], levels)?;
            let x = inputs.epilogue().push(DType::F32, Step::Cast(x))?;
            let (scale, zero) = load_affine(&mut inputs, &args, dtype, levels)?;
            let command = &mut draft.command;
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
        self.op(name, dst, &mut move |engine, draft| {
            let mut inputs = engine.elementwise(draft, &host::MAP, args)?;
            let dtype = types.check(common_type(engine, &inputs, result.is_none(), args)?)?;
            let result = result.unwrap_or(dtype);
            inputs.give(engine, result)?;
            let mut last = 0;
            for arg in args {
                last = inputs.load(arg, dtype)?;
            }
            let command = &mut draft.command;
            command.epilogue.apply(result, op, &[0, last.min(1), last])?;
            engine.simplify_power(command)
        })
    }
}

/// The type of the next tensor. Scalars alone take that of a given destination if they may, and else f32 or i32.
#[inline(always)]
fn common_type(
    engine: &Engine<'_>,
    inputs: &Inputs<'_>,
    may_take_result: bool,
    args: &[Arg],
) -> Result<DType> {
    Ok(match (inputs.next_type(), inputs.draft.result) {
        (Some(dtype), _) => dtype,
        (_, Some(dst)) if may_take_result => engine.layout(dst)?.dtype,
        _ if args.iter().any(|arg| matches!(arg, Arg::Float(_))) => DType::F32,
        _ => DType::I32,
    })
}

/// Loads a scale and a zero point into the float lane. A scalar scale keeps f32's precision.
fn load_affine(
    inputs: &mut Inputs<'_>,
    [_, scale, zero_point]: &[Arg; 3],
    real: DType,
    levels: DType,
) -> Result<(u8, u8)> {
    let scale = inputs.load(scale, if matches!(scale, Arg::Tensor(_)) { real } else { DType::F32 })?;
    let zero = inputs.load(zero_point, levels)?;
    Ok((scale, inputs.epilogue().push(DType::F32, Step::Cast(zero))?))
}
