//! The other ops on 8-bit levels. They compute in integers, as TFLite's reference kernels do.

use super::quantization::{Quantization, fixed_quotient, integer};
use super::reduce::{axis_mask, only, split};
use super::types::LEVELS;
use super::{
    Axes, Chosen, Destination, LastAxis, consume, same_type, size_of_axis, stretch, with_size, word,
};
use crate::capacities::FAST_PATHS;
use crate::command::{Command, OpKind, Pairing, Reduction, RowOp, Term};
use crate::elementwise::{ADD, FIXED_EXP, SHARE, SUB};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::{Expr, Step};
use crate::{DType, Layout, Result, ensure, host};

/// The most values of one softmax of levels, so that their sum fits.
pub const MAX_SOFTMAX_LEN: usize = 4095;
/// Likewise of one mean.
const MAX_MEAN_LEN: usize = 1 << 23;

impl Engine<'_> {
    /// The levels of `a + b`, which have one type and broadcast. Each is scaled to a common step, with 20 bits to
    /// spare, and the sum to the output's. Every device gives the same bits. Types: i8 and u8.
    pub fn quantized_add(
        &mut self,
        dst: Destination,
        a: TensorId,
        b: TensorId,
        quantization: &Quantization,
    ) -> Result<TensorId> {
        self.pair("quantized_add", Pairing::Add, dst, [a, b], quantization)
    }

    /// The levels of `a - b`, as in [`quantized_add`](Self::quantized_add). Types: i8 and u8.
    pub fn quantized_sub(
        &mut self,
        dst: Destination,
        a: TensorId,
        b: TensorId,
        quantization: &Quantization,
    ) -> Result<TensorId> {
        self.pair("quantized_sub", Pairing::Sub, dst, [a, b], quantization)
    }

    /// The levels of `a * b`, which have one type and broadcast. Every device gives the same bits. Types: i8 and u8.
    pub fn quantized_mul(
        &mut self,
        dst: Destination,
        a: TensorId,
        b: TensorId,
        quantization: &Quantization,
    ) -> Result<TensorId> {
        self.pair("quantized_mul", Pairing::Mul, dst, [a, b], quantization)
    }

    fn pair(
        &mut self,
        name: &'static str,
        pairing: Pairing,
        dst: Destination,
        [a, b]: [TensorId; 2],
        quantization: &Quantization,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let mut inputs =
                engine.elementwise(draft, &host::QUANTIZED_PAIR, &[Arg::Tensor(a), Arg::Tensor(b)])?;
            let dtype = inputs.next_among(&LEVELS)?;
            inputs.loaded = 1;
            same_type(dtype, inputs.next_type().unwrap_or(dtype))?;
            let (terms, factor) = terms(pairing, quantization, dtype)?;
            inputs.give(engine, dtype)?;
            let command = &mut draft.command;
            command.kind = OpKind::QuantizedPair(pairing, terms);
            let result = command.epilogue.push(DType::I32, Step::Result)?;
            quantization.rescale(command, result, factor)
        })
    }

    /// `x` in other levels, of `dtype` i8 or u8. With the clamp it is a ReLU, and it brings the parts of a
    /// `concatenate` to one scale. Every device gives the same bits. Types: i8 and u8.
    pub fn quantized_cast(
        &mut self,
        dst: Destination,
        x: TensorId,
        quantization: &Quantization,
        dtype: DType,
    ) -> Result<Chosen> {
        self.op("quantized_cast", dst, &mut |engine, draft| {
            let mut inputs = engine.elementwise(draft, &host::QUANTIZED_CAST, &[Arg::Tensor(x)])?;
            let from = inputs.next_among(&LEVELS)?;
            inputs.give(engine, LEVELS.check(dtype)?)?;
            let levels = inputs.load(&Arg::Tensor(x), from)?;
            let command = &mut draft.command;
            let levels = command.epilogue.push(DType::I32, Step::Cast(levels))?;
            let zero = integer(command, quantization.input.zero(from)?)?;
            let steps = command.epilogue.apply(DType::I32, &SUB, &[levels, zero])?;
            quantization.rescale(command, steps, ratio(quantization)?)
        })
    }

    /// The levels of the mean over `axes`, which hold from 1 to 2^23 values. Every device gives the same bits.
    /// Types: i8 and u8.
    pub fn quantized_mean(
        &mut self,
        dst: Destination,
        x: TensorId,
        axes: Axes<'_>,
        quantization: &Quantization,
    ) -> Result<TensorId> {
        self.op("quantized_mean", dst, &mut |engine, draft| {
            let mut input = engine.input(x)?;
            let (dtype, reduced) = (LEVELS.check(input.layout.dtype)?, axis_mask(&input.layout, axes.list)?);
            let (shape, count) = split(&mut input.layout, reduced, axes.keepdims)?;
            ensure!(count > 0, Shape, "there are no values to take the mean of; a reduced axis is empty");
            ensure!(count <= MAX_MEAN_LEN, Limit, "a mean of {} levels is above the limit of 2^23", count);
            let mut out = engine.destination(draft, dtype, &shape)?;
            if axes.keepdims {
                out.layout = only(&out.layout, !reduced);
            }
            let kernel = if FAST_PATHS { &host::SUM } else { &host::QUANTIZED_MEAN };
            let command = draft.begin(OpKind::Reduce(Reduction::Sum), kernel, &out)?;
            consume(command, &input)?;
            command.prologue.push(DType::I32, Step::Cast(0))?;
            let zeros = -quantization.input.zero(dtype)? * count as i32;
            let terms = [command.epilogue.push(DType::I32, Step::Result)?, integer(command, zeros)?];
            let sums = command.epilogue.apply(DType::I32, &ADD, &terms)?;
            // The multiplier takes the division, with as many more bits as the count has.
            let [multiplier, shift] = ratio(quantization)?;
            let bits = (count.max(1).ilog2() as i32).min(31 + shift);
            let multiplier = (i64::from(multiplier) << bits) / count.max(1) as i64;
            quantization.rescale(command, sums, [multiplier as i32, shift - bits])
        })
    }

    /// The softmax along `axis` of levels that are `scale` apart, within a step. The result's scale is 1/256, and its
    /// zero point the least level. The axis has up to 4,095 values. Every device gives the same bits. Types: i8 and u8.
    pub fn quantized_softmax(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: f32,
        axis: LastAxis,
    ) -> Result<TensorId> {
        if !FAST_PATHS {
            return self.softmax_in_one_launch(dst, x, scale, axis);
        }
        let greatest = self.softmax_stage(None, &[x], scale, axis)?;
        self.releasing(greatest, |engine| {
            let sums = engine.softmax_stage(None, &[x, greatest], scale, axis)?;
            engine.releasing(sums, |engine| engine.softmax_stage(dst, &[x, greatest, sums], scale, axis))
        })
    }

    /// Firmware's form, which needs no temporaries and links little.
    #[inline(always)]
    fn softmax_in_one_launch(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: f32,
        axis: isize,
    ) -> Result<TensorId> {
        self.op("quantized_softmax", dst, &mut |engine, draft| {
            let (dtype, axis) = check_softmax(engine.layout(x)?, scale, axis)?;
            engine.elementwise(draft, &host::QUANTIZED_SOFTMAX, &[Arg::Tensor(x)])?.give(engine, dtype)?;
            let command = &mut draft.command;
            for operand in &mut command.operands {
                operand.layout.swap_with_last(axis);
                command.domain = operand.layout.owned_shape();
            }
            command.kind = OpKind::Row(RowOp::SoftmaxOfLevels(rate(scale)));
            command.prologue.push(dtype, Step::Load(1))?;
            command.epilogue.push(dtype, Step::Result).map(drop)
        })
    }

    /// From `x` it makes the greatest levels; with those, the sums of the exponentials; and with both, the result.
    fn softmax_stage(
        &mut self,
        dst: Destination,
        known: &[TensorId],
        scale: f32,
        axis: isize,
    ) -> Result<TensorId> {
        self.op("quantized_softmax", dst, &mut |engine, draft| {
            let x = engine.layout(known[0])?;
            let ((dtype, axis), shape) = (check_softmax(x, scale, axis)?, x.owned_shape());
            let len = size_of_axis(x, axis);
            let mut out = match known.len() {
                1 => engine.destination(draft, dtype, &with_size(&shape, axis, len.min(1))?)?,
                2 => engine.destination(draft, DType::U32, &with_size(&shape, axis, len.min(1))?)?,
                _ => engine.destination(draft, dtype, &shape)?,
            };
            out.layout.swap_with_last(axis);
            if known.len() < 3 && len > 0 {
                out.layout = out.layout.sub_axes(0..shape.len() - 1);
            }
            let command = match known.len() {
                1 => draft.begin(OpKind::Reduce(Reduction::Max), &host::MAX, &out)?,
                2 => draft.begin(OpKind::Reduce(Reduction::Sum), &host::SUM, &out)?,
                _ => draft.begin(OpKind::Map, &host::MAP, &out)?,
            };
            for &tensor in known {
                let mut input = engine.input(tensor)?;
                stretch(&mut input, &shape)?;
                input.layout.swap_with_last(axis);
                if known.len() < 3 {
                    command.domain = input.layout.owned_shape();
                }
                command.push(input)?;
            }
            write_softmax_stage(command, known.len(), dtype, scale)
        })
    }
}

/// The type and the axis of a softmax.
fn check_softmax(x: &Layout, scale: f32, axis: isize) -> Result<(DType, usize)> {
    let (dtype, axis) = (LEVELS.check(x.dtype)?, x.axis(axis)?);
    ensure!(scale >= 0.0 && scale.is_finite(), Argument, "the scale is negative or not finite");
    let len = size_of_axis(x, axis);
    ensure!(len <= MAX_SOFTMAX_LEN, Limit, "a softmax of {} levels is above the limit of 4,095", len);
    Ok((dtype, axis))
}

/// How often a softmax's exponential halves for each level, with 19 bits after the point.
fn rate(scale: f32) -> u32 {
    let halvings = scale * core::f32::consts::LOG2_E;
    (if halvings < 32.0 { halvings } else { 32.0 } * (1 << 19) as f32) as u32
}

/// The input's scale over the output's.
fn ratio(quantization: &Quantization) -> Result<[i32; 2]> {
    Ok(fixed_quotient(quantization.input.step()?, 1.0, quantization.output.step()?))
}

/// The terms of a pair, and the factor from their result to the output's steps.
fn terms(pairing: Pairing, quantization: &Quantization, dtype: DType) -> Result<([Term; 2], [i32; 2])> {
    let Quantization { input, second, output, .. } = quantization;
    let (a, b, output) = (input.step()?, second.step()?, output.step()?);
    // The common step is twice this.
    let greater = if a > b { a } else { b };
    let term = |zero_point: i32, step: f32| {
        let [multiplier, shift] =
            if step == greater { [1 << 30, 0] } else { fixed_quotient(step, 0.5, greater) };
        Term { multiplier, shift: shift as i8, zero_point: zero_point as i16 }
    };
    let factor = match pairing {
        Pairing::Mul => fixed_quotient(a * b / output, 1.0, 1.0),
        _ => fixed_quotient(greater, 2.0 / (1 << Term::SPARE_BITS) as f32, output),
    };
    Ok(([term(input.zero(dtype)?, a), term(second.zero(dtype)?, b)], factor))
}

/// The expressions of a stage that has this many inputs.
fn write_softmax_stage(command: &mut Command, inputs: usize, dtype: DType, scale: f32) -> Result<()> {
    let exponential = |nodes: &mut Expr| {
        let (x, greatest) = (nodes.push(dtype, Step::Load(1))?, nodes.push(dtype, Step::Load(2))?);
        let steps = nodes.apply(DType::U32, &SUB, &[greatest, x])?;
        let rate = nodes.push(DType::U32, Step::Constant(rate(scale)))?;
        nodes.apply(DType::U32, &FIXED_EXP, &[steps, rate])
    };
    match inputs {
        1 => command.prologue.push(dtype, Step::Load(1)).and(command.epilogue.push(dtype, Step::Result)),
        2 => exponential(&mut command.prologue).and(command.epilogue.push(DType::U32, Step::Result)),
        _ => {
            let parts =
                [exponential(&mut command.epilogue)?, command.epilogue.push(DType::U32, Step::Load(3))?];
            let share = command.epilogue.apply(DType::U32, &SHARE, &parts)?;
            let least = word(command, if dtype == DType::I8 { -128 } else { 0 } as u32)?;
            command.epilogue.apply(dtype, &ADD, &[share, least])
        }
    }
    .map(drop)
}
