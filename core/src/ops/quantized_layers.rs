//! Convolutions and products of 8-bit levels.

use super::conv_transpose::Layer;
use super::matmul::{arrange, merge_batches, result_shape};
use super::quantization::{Quantization, fixed_quotient};
use super::types::{LAYER_RESULTS, LEVELS};
use super::window::{check_bias_shape, conv2d_window};
use super::{
    Chosen, Conv2dOptions, Destination, Draft, Scales, SumsBias, Weights, float, same_type, stretch,
};
use crate::command::{Algorithms, Command, OpKind, Operand, Window, ZeroPoints};
use crate::elementwise::{ADD, MUL, ROUNDED_PRODUCT};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Result, ensure, host};

impl Engine<'_> {
    /// [`conv2d`](Self::conv2d) of levels. `x` and `weight` are each i8 or u8, and are taken less their zero
    /// points, `quantization.input` and `.second`. The padding is the zero point. Products add up exactly in
    /// i32, with `bias`, which is i32 `[O]`.
    ///
    /// With a `dtype` of i32, those sums are the result. For a float, they are multiplied by `scales`, which is f32
    /// `[O]` or `[1]`. For i8 or u8 they are scaled, moved to the output's zero point and clamped. There `scales`
    /// may be f32, and the product in f32 is rounded to even, as in ONNX Runtime. Or it is i32 `[O,2]` or `[1,2]`,
    /// with a multiplier and a shift for [`requantize`](Self::requantize) in each row, as in TFLite. Without
    /// `scales`, the factor follows from those in `quantization`.
    ///
    /// Every device gives the same bits. Types: i8 and u8.
    #[expect(clippy::too_many_arguments, reason = "a layer has them")]
    pub fn quantized_conv2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        weight: Weights,
        bias: Option<SumsBias>,
        scales: Option<Scales>,
        quantization: &Quantization,
        options: &Conv2dOptions,
        dtype: DType,
    ) -> Result<Chosen> {
        let layer = QuantizedLayer { bias, scales, dtype, quantization };
        self.op(crate::short_text!("quantized_conv2d"), dst, &mut |engine, draft| {
            let (x, weight) = (engine.input(x)?, engine.input(weight)?);
            let (window, shape) = conv2d_window(&x.layout, &weight.layout, options)?;
            let dtype = layer.check(engine, x.layout.dtype, weight.layout.dtype, shape[1])?;
            let out = engine.destination(draft, dtype, &shape)?;
            layer.write(engine, draft, [&out, &x, &weight], window, options.groups.max(1))
        })
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) of levels, with the arithmetic of
    /// [`quantized_conv2d`](Self::quantized_conv2d). Types: i8 and u8.
    #[expect(clippy::too_many_arguments, reason = "a layer has them")]
    pub fn quantized_conv_transpose2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        weight: Weights,
        bias: Option<SumsBias>,
        scales: Option<Scales>,
        quantization: &Quantization,
        options: &Conv2dOptions,
        dtype: DType,
    ) -> Result<Chosen> {
        let layer = QuantizedLayer { bias, scales, dtype, quantization };
        self.convolve_transposed("quantized_conv_transpose2d", dst, [x, weight], &layer, options)
    }

    /// [`matmul`](Self::matmul) of levels, with the arithmetic of [`quantized_conv2d`](Self::quantized_conv2d).
    /// `bias` and `scales` run along the columns of `b`. Types: i8 and u8.
    #[expect(clippy::too_many_arguments, reason = "a layer has them")]
    pub fn quantized_matmul(
        &mut self,
        dst: Destination,
        a: TensorId,
        b: Weights,
        bias: Option<SumsBias>,
        scales: Option<Scales>,
        quantization: &Quantization,
        dtype: DType,
    ) -> Result<Chosen> {
        let layer = QuantizedLayer { bias, scales, dtype, quantization };
        self.op(crate::short_text!("quantized_matmul"), dst, &mut |engine, draft| {
            let (first, second) = (engine.layout(a)?, engine.layout(b)?);
            let shape = result_shape(first, second)?;
            let columns = if let [.., _, columns] = *second.shape() { columns } else { 1 };
            let dtype = layer.check(engine, first.dtype, second.dtype, columns)?;
            let out = engine.destination(draft, dtype, &shape)?;
            let command = draft.begin(OpKind::Matmul(layer.zero_points()), &host::QUANTIZED_MATMUL, &out)?;
            engine.push_input(command, a)?;
            engine.push_input(command, b)?;
            if let [out, a, b] = &mut command.operands[..] {
                arrange(&mut out.layout, &mut a.layout, &mut b.layout)?;
                merge_batches(&mut out.layout, &mut a.layout, &mut b.layout);
            }
            layer.finish(engine, command, Step::Result, 0)
        })
    }
}

/// What becomes of the sums.
struct QuantizedLayer<'a> {
    bias: Option<TensorId>,
    scales: Option<TensorId>,
    dtype: DType,
    quantization: &'a Quantization,
}

impl QuantizedLayer<'_> {
    /// Writes the epilogue. The destination has `later` axes after that of its channels.
    fn finish(&self, engine: &Engine<'_>, command: &mut Command, sums: Step, later: usize) -> Result<()> {
        let load =
            |command: &mut Command, tensor, column| load_channels(engine, command, tensor, column, later);
        let mut sums = command.epilogue.push(DType::I32, sums)?;
        if let Some(bias) = self.bias {
            let bias = load(command, bias, None)?;
            sums = command.epilogue.apply(DType::I32, &ADD, &[sums, bias])?;
        }
        let Quantization { input, second, output, .. } = self.quantization;
        let scale = match self.scales {
            _ if self.dtype == DType::I32 => return Ok(()),
            None if self.dtype.is_float() => float(command, input.step()? * second.step()?)?,
            None => {
                let factor = fixed_quotient(input.step()?, second.step()?, output.step()?);
                return self.quantization.rescale(command, sums, factor);
            }
            Some(pairs) if engine.layout(pairs)?.dtype == DType::I32 => {
                let factor = [load(command, pairs, Some(0))?, load(command, pairs, Some(1))?];
                return self.quantization.rescale_by(command, sums, factor);
            }
            Some(scales) => load(command, scales, None)?,
        };
        let factors = [command.epilogue.push(DType::F32, Step::Cast(sums))?, scale];
        if self.dtype.is_float() {
            return command.epilogue.apply(self.dtype, &MUL, &factors).map(drop);
        }
        let rounded = command.epilogue.apply(DType::F32, &ROUNDED_PRODUCT, &factors)?;
        let steps = command.epilogue.push(DType::I32, Step::Cast(rounded))?;
        self.quantization.store(command, steps)
    }
}

/// Appends a tensor, or a column of one, that runs along the destination's channels to the epilogue.
#[inline(never)]
fn load_channels(
    engine: &Engine<'_>,
    command: &mut Command,
    tensor: TensorId,
    column: Option<isize>,
    later: usize,
) -> Result<u8> {
    let index = command.operands.len() as u8;
    engine.push_input(command, tensor)?;
    let [out, .., operand] = &mut command.operands[..] else { return Ok(0) };
    if let Some(column) = column {
        operand.layout.select_last(column);
    }
    for _ in 0..later {
        operand.layout.push(1, 0);
    }
    stretch(operand, out.layout.shape())?;
    command.epilogue.push(operand.layout.dtype, Step::Load(index))
}

impl Layer for QuantizedLayer<'_> {
    fn check(&self, engine: &Engine<'_>, x: DType, weight: DType, outputs: usize) -> Result<DType> {
        self.quantization.input.zero(LEVELS.check(x)?)?;
        self.quantization.second.zero(LEVELS.check(weight)?)?;
        if let Some(bias) = self.bias {
            let bias = engine.layout(bias)?;
            same_type(DType::I32, bias.dtype).and(check_bias_shape(bias, outputs))?;
        }
        let dtype = LAYER_RESULTS.check(self.dtype)?;
        if let Some(scales) = self.scales {
            ensure!(dtype != DType::I32, Argument, "sums of i32 take no scales");
            let scales = engine.layout(scales)?;
            let in_fixed_point = scales.dtype == DType::I32 && !dtype.is_float();
            ensure!(
                in_fixed_point || scales.dtype == DType::F32,
                DType,
                "the scales are {}, not f32",
                scales.dtype
            );
            let fits = match *scales.shape() {
                [count] if !in_fixed_point => count == outputs || count == 1,
                [count, 2] if in_fixed_point => count == outputs || count == 1,
                _ => false,
            };
            ensure!(
                fits,
                Shape,
                "the scales are {}, for {} channels; f32 are [O] or [1], and i32 [O,2] or [1,2]",
                scales.shape(),
                outputs
            );
        }
        Ok(dtype)
    }

    fn write(
        &self,
        engine: &Engine<'_>,
        draft: &mut Draft,
        [out, x, weight]: [&Operand; 3],
        window: Window,
        groups: u32,
    ) -> Result<()> {
        let kind = OpKind::Conv2d(window, groups, Algorithms::Plain, self.zero_points());
        let command = draft.begin(kind, &host::QUANTIZED_CONV2D, out)?;
        command.push(*x)?;
        command.push(*weight)?;
        self.finish(engine, command, Step::Result, 2)
    }

    fn write_map(&self, engine: &Engine<'_>, command: &mut Command, _: &Operand, sums: Step) -> Result<()> {
        self.finish(engine, command, sums, 2)
    }

    fn zero_points(&self) -> Option<ZeroPoints> {
        Some(ZeroPoints([
            self.quantization.input.zero_point as u8,
            self.quantization.second.zero_point as u8,
        ]))
    }
}
