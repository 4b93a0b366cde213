//! Transposed convolution, as ordinary convolutions.
//!
//! Tap `k` carries input `i` to output `i * stride + k * dilation - padding`. So the outputs that are a
//! stride apart, a *phase*, all take the same taps. Each phase is a convolution of stride 1 with those taps
//! in reverse, into a strided view of the result. No product has a zero that was put between the inputs.
//!
//! With few filters, reading the input costs more than multiplying it. Then the phases are the channels of one
//! *joint* convolution, as in a sub-pixel one, and a map takes each to its place.

use super::convert::write_conversion;
use super::types::{lane_type, total_type};
use super::window::{check_weight_type, conv2d_window, image_shape};
use super::{Conv2dOptions, Destination, Draft, Totals, TotalsBias, Weights, input_and_result};
use crate::capacities::FAST_PATHS;
use crate::command::{Command, OpKind, Operand, Upsampling, Window, ZeroPoints};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Layout, Result, ensure, error, host};

/// The most filters for which the phases are joined.
const MOST_JOINED_FILTERS: usize = 8;

/// The types of a convolution, and what becomes of its sums.
pub(super) trait Layer {
    /// Checks the inputs' types, and what it has for each of `outputs` channels. Returns the result's type.
    fn check(&self, engine: &Engine<'_>, x: DType, weight: DType, outputs: usize) -> Result<DType>;

    /// Drafts the convolution of the destination, the input and the weights.
    fn write(
        &self,
        engine: &Engine<'_>,
        draft: &mut Draft,
        operands: [&Operand; 3],
        window: Window,
        groups: u32,
    ) -> Result<()>;

    /// Completes a map that makes outputs of their sums.
    fn write_map(&self, engine: &Engine<'_>, command: &mut Command, out: &Operand, sums: Step) -> Result<()>;

    /// Those of the input and the weights, if they are levels.
    fn zero_points(&self) -> Option<ZeroPoints>;
}

/// A layer that is not quantized.
struct Biased(Option<TensorId>);

impl Layer for Biased {
    fn check(&self, engine: &Engine<'_>, x: DType, weight: DType, outputs: usize) -> Result<DType> {
        check_weight_type(x, weight)?;
        engine.check_bias(x, self.0, outputs).map(|()| total_type(x))
    }

    fn write(
        &self,
        engine: &Engine<'_>,
        draft: &mut Draft,
        operands: [&Operand; 3],
        window: Window,
        groups: u32,
    ) -> Result<()> {
        engine.write_conv2d(draft, operands, self.0, window, groups)
    }

    fn write_map(&self, engine: &Engine<'_>, command: &mut Command, out: &Operand, sums: Step) -> Result<()> {
        let dtype = out.layout.dtype;
        let sums = command.epilogue.push(lane_type(dtype), sums)?;
        match self.0 {
            Some(bias) => engine.add_bias(command, sums, bias, &out.layout),
            None if dtype != lane_type(dtype) => command.epilogue.push(dtype, Step::Cast(sums)).map(drop),
            None => Ok(()),
        }
    }

    fn zero_points(&self) -> Option<ZeroPoints> {
        None
    }
}

/// How many phases a result has, down and across.
fn phases(shape: &[usize; 4], options: &Conv2dOptions) -> [usize; 2] {
    [0, 1].map(|k| if shape.contains(&0) { 1 } else { shape[2 + k].min(options.stride[k] as usize).max(1) })
}

fn strides(options: &Conv2dOptions) -> [usize; 2] {
    options.stride.map(|stride| stride.max(1) as usize)
}

/// Views weights `[C,O/groups,KH,KW]` as `[groups,O/groups,C/groups,KH,KW]`, and returns that shape with its
/// first two axes joined.
fn split_groups(weight: &mut Layout, groups: usize) -> Result<[usize; 4]> {
    let [channels, filters, rows, columns] = image_shape(weight)?;
    let channels = channels / groups.max(1);
    *weight = weight.reshape(&[groups, channels, filters, rows, columns])?.transpose(1, 2)?;
    Ok([filters.saturating_mul(groups), channels, rows, columns])
}

impl Engine<'_> {
    /// The transposed convolution of `x` `[N,C,H,W]` with `weight` `[C,O/groups,KH,KW]`, plus `bias` `[O]`;
    /// gives `[N,O,H',W']`.
    ///
    /// `H'` is `(H - 1) stride + dilation (KH - 1) + 1 - 2 padding - extra_padding`. `padding` crops the top
    /// and the left, and `padding + extra_padding` the bottom and the right. That sum may be negative, and
    /// outputs that no tap reaches get only the bias; PyTorch's `output_padding` is `-extra_padding`.
    ///
    /// It takes the types of [`conv2d`](Self::conv2d), and runs as one command for each of the
    /// `stride[0] * stride[1]` phases of the result. Types: integers and floats.
    pub fn conv_transpose2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        weight: Weights,
        bias: Option<TotalsBias>,
        options: &Conv2dOptions,
    ) -> Result<Totals> {
        self.convolve_transposed(
            crate::short_text!("conv_transpose2d"),
            dst,
            [x, weight],
            &Biased(bias),
            options,
        )
    }

    #[inline(always)]
    pub(super) fn convolve_transposed(
        &mut self,
        name: &'static str,
        dst: Destination,
        inputs: [TensorId; 2],
        layer: &dyn Layer,
        options: &Conv2dOptions,
    ) -> Result<TensorId> {
        let (shared, count) = self.shared_by_phases(name, inputs, layer, options)?;
        let result = self.op_in_parts(name, dst, count, &mut |engine, draft, part| {
            let (dtype, shape) = engine.check_conv_transpose2d(inputs, layer, options)?;
            let out = engine.destination(draft, dtype, &shape)?;
            if FAST_PATHS && engine.joins_phases(inputs, options)? {
                return engine.write_joint_phase(draft, &out, shared, layer, options, part);
            }
            engine.write_phase(draft, &out, [inputs[0], shared], layer, options, part)
        });
        let released = self.release(shared);
        result.and_then(|result| released.map(|()| result))
    }

    /// The filters or the joint sums, and the number of phases. The rest they work out again, which
    /// keeps it off firmware's stack while they run.
    #[inline(never)]
    fn shared_by_phases(
        &mut self,
        name: &'static str,
        inputs @ [x, weight]: [TensorId; 2],
        layer: &dyn Layer,
        options: &Conv2dOptions,
    ) -> Result<(TensorId, usize)> {
        let [down, across] = phases(&self.check_conv_transpose2d(inputs, layer, options)?.1, options);
        let count = down.saturating_mul(across);
        if FAST_PATHS && self.joins_phases(inputs, options)? {
            let filters = self.joint_filters(name, weight, options)?;
            let sums = self.joint_sums(name, [x, filters], layer.zero_points());
            return self.release(filters).and(sums).map(|sums| (sums, count));
        }
        Ok((self.filters_by_group(name, weight, options.groups.max(1) as usize)?, count))
    }

    /// Whether the phases are joined. Each must have as many taps, and each output one at least.
    fn joins_phases(&self, [x, weight]: [TensorId; 2], options: &Conv2dOptions) -> Result<bool> {
        let [channels, filters, rows, columns] = image_shape(self.layout(weight)?)?;
        let suits = |k: usize, taps: usize| {
            taps.is_multiple_of(strides(options)[k])
                && options.dilation[k] <= 1
                && i64::from(options.padding[k]) + i64::from(options.extra_padding[k]) >= 0
        };
        Ok((1..=MOST_JOINED_FILTERS.min(channels / 2)).contains(&filters)
            && options.groups <= 1
            && strides(options) != [1; 2]
            && suits(0, rows)
            && suits(1, columns)
            && !self.layout(x)?.is_empty())
    }

    /// A copy of the weights as `[stride[0] * stride[1] * O, C, KH / stride[0], KW / stride[1]]`, with taps in reverse.
    fn joint_filters(
        &mut self,
        name: &'static str,
        weight: TensorId,
        options: &Conv2dOptions,
    ) -> Result<TensorId> {
        self.op(name, None, &mut |engine, draft| {
            let mut input = engine.input(weight)?;
            let ([channels, filters, rows, columns], [down, across]) =
                (image_shape(&input.layout)?, strides(options));
            let (rows, columns) = (rows / down, columns / across);
            let split = input.layout.reshape(&[channels, filters, rows, down, columns, across])?;
            input.layout = split.permute(&[3, 5, 1, 0, 2, 4])?.flip(4)?.flip(5)?;
            let shape = [down * across * filters, channels, rows, columns];
            let mut out = engine.destination(draft, input.layout.dtype, &shape)?;
            out.layout = out.layout.reshape(input.layout.shape())?;
            let command = draft.begin(OpKind::Map, &host::MAP, &out)?;
            command.push(input)?;
            write_conversion(command)
        })
    }

    /// The sums of every phase before it is cropped, in lanes.
    fn joint_sums(
        &mut self,
        name: &'static str,
        [x, filters]: [TensorId; 2],
        zero_points: Option<ZeroPoints>,
    ) -> Result<TensorId> {
        self.op(name, None, &mut |engine, draft| {
            let (x, filters) = (engine.input(x)?, engine.input(filters)?);
            let [.., rows, columns] = image_shape(&filters.layout)?;
            let options =
                Conv2dOptions { padding: [rows as u32 - 1, columns as u32 - 1], ..Default::default() };
            let (window, shape) = conv2d_window(&x.layout, &filters.layout, &options)?;
            let (dtype, kernel) = match zero_points {
                Some(_) => (DType::I32, &host::QUANTIZED_CONV2D),
                None => (lane_type(x.layout.dtype), &host::CONV2D),
            };
            let out = engine.destination(draft, dtype, &shape)?;
            let command = draft.begin(
                OpKind::Conv2d(window, 1, engine.algorithms(dtype), zero_points),
                kernel,
                &out,
            )?;
            command.push(x)?;
            input_and_result(command, &filters, dtype)
        })
    }

    /// Drafts the map of the joint sums into the phase of this number.
    fn write_joint_phase(
        &self,
        draft: &mut Draft,
        out: &Operand,
        sums: TensorId,
        layer: &dyn Layer,
        options: &Conv2dOptions,
        number: usize,
    ) -> Result<()> {
        let (mut out, mut sums, shape, strides) =
            (*out, self.input(sums)?, image_shape(&out.layout)?, strides(options));
        let (across, mut block) = (phases(&shape, options)[1], 0);
        for (k, first) in [number / across, number % across].into_iter().enumerate() {
            let (axis, target) = (2 + k as isize, first + options.padding[k] as usize);
            out.layout = out.layout.slice(axis, first as isize, isize::MAX, strides[k] as isize)?;
            let (start, len) = (target / strides[k], out.layout.size_and_stride(2 + k).0);
            sums.layout = sums.layout.slice(axis, start as isize, (start + len) as isize, 1)?;
            block = block * strides[k] + target % strides[k];
        }
        sums.layout =
            sums.layout.slice(1, (block * shape[1]) as isize, ((block + 1) * shape[1]) as isize, 1)?;
        let command = draft.begin(OpKind::Map, &host::MAP, &out)?;
        let sums = Step::Load(command.push(sums)?);
        layer.write_map(self, command, &out, sums)
    }

    /// Drafts the phase of this number.
    #[inline(never)]
    fn write_phase(
        &self,
        draft: &mut Draft,
        out: &Operand,
        [x, filters]: [TensorId; 2],
        layer: &dyn Layer,
        options: &Conv2dOptions,
        number: usize,
    ) -> Result<()> {
        let mut operands = [*out, self.input(x)?, self.input(filters)?];
        let window = narrow_to_phase(&mut operands, options, number)?;
        let [out, x, filters] = &operands;
        if x.layout.is_empty() {
            return layer.write_map(self, draft.begin(OpKind::Map, &host::MAP, out)?, out, Step::Constant(0));
        }
        layer.write(self, draft, [out, x, filters], window, options.groups.max(1))
    }

    /// The type and the shape of the result. Every coordinate then fits in an i32.
    #[inline(never)]
    fn check_conv_transpose2d(
        &self,
        [x, weight]: [TensorId; 2],
        layer: &dyn Layer,
        options: &Conv2dOptions,
    ) -> Result<(DType, [usize; 4])> {
        let (x, weight) = (self.layout(x)?, self.layout(weight)?);
        let mut shape = image_shape(x)?;
        let &[channels, filters, rows, columns] = weight.shape() else {
            return Err(error!(Shape, "the weight is {}, not [C,O/groups,KH,KW]", weight.shape()));
        };
        let groups = options.groups.max(1) as usize;
        ensure!(
            channels == shape[1] && channels.is_multiple_of(groups),
            Shape,
            "x is {} but the weight is {}; the channels do not fit groups = {}",
            x.shape(),
            weight.shape(),
            groups
        );
        shape[1] = filters.saturating_mul(groups);
        let dtype = layer.check(self, x.dtype, weight.dtype, shape[1])?;
        for (k, &taps) in [rows, columns].iter().enumerate() {
            ensure!(taps > 0, Argument, "the window is empty");
            ensure!(shape[2 + k] > 0, Shape, "x is {}, which has no pixels", x.shape());
            let (stride, dilation) = (options.stride[k].max(1), options.dilation[k].max(1));
            let distance = |count: usize, step: u32| (count as i64 - 1).saturating_mul(step.into());
            let full =
                distance(shape[2 + k], stride).saturating_add(distance(taps, dilation)).saturating_add(1);
            let before = i64::from(options.padding[k]);
            let size = full.saturating_sub(2 * before + i64::from(options.extra_padding[k]));
            let largest = full.max(size.saturating_add(before)).max(stride.max(dilation).into());
            ensure!(largest <= i32::MAX.into(), Limit, "a padded size, stride or dilation is above 2^31 - 1");
            ensure!(size > 0, Shape, "the padding crops all {} outputs of an axis", full as usize);
            shape[2 + k] = size as usize;
        }
        Ok((dtype, shape))
    }

    /// A new tensor with the weights as a convolution takes them, `[O,C/groups,KH,KW]`. It is a view where
    /// strides can express that, and else a copy, which a recording makes once if the weights are constant.
    fn filters_by_group(&mut self, name: &'static str, weight: TensorId, groups: usize) -> Result<TensorId> {
        if let Some(view) = self.view_of_filters(weight, groups)? {
            return Ok(view);
        }
        self.op(name, None, &mut |engine, draft| {
            let mut input = engine.input(weight)?;
            let shape = split_groups(&mut input.layout, groups)?;
            let mut out = engine.destination(draft, input.layout.dtype, &shape)?;
            out.layout = out.layout.reshape(input.layout.shape())?;
            let command = draft.begin(OpKind::Map, &host::MAP, &out)?;
            command.push(input)?;
            write_conversion(command)
        })
    }

    #[inline(never)]
    fn view_of_filters(&mut self, weight: TensorId, groups: usize) -> Result<Option<TensorId>> {
        let mut layout = *self.layout(weight)?;
        let shape = split_groups(&mut layout, groups)?;
        layout.reshape(&shape).ok().map(|filters| self.view(weight, |_| Ok(filters))).transpose()
    }
}

/// Narrows the operands to what the phase of this number needs, and returns its window.
#[inline(never)]
fn narrow_to_phase(
    [out, x, filters]: &mut [Operand; 3],
    options: &Conv2dOptions,
    number: usize,
) -> Result<Window> {
    let across = phases(&image_shape(&out.layout)?, options)[1].max(1);
    let phase = [number / across, number % across];
    let mut window = Window {
        size: [1; 2],
        stride: [1; 2],
        dilation: [1; 2],
        padding: [0; 2],
        upsampling: Upsampling::NONE,
    };
    for (k, &first) in phase.iter().enumerate() {
        let (axis, stride) = (2 + k as isize, options.stride[k].max(1) as usize);
        out.layout = out.layout.slice(axis, first as isize, isize::MAX, stride as isize)?;
        let (target, dilation) = (first + options.padding[k] as usize, options.dilation[k].max(1) as usize);
        let count = if filters.layout.is_empty() { 0 } else { filters.layout.size_and_stride(2 + k).0 };
        // The taps that land on this phase, from the last, which reads the earliest input.
        let mut taps = (0..count).rev().filter(|tap| tap * dilation % stride == target % stride);
        let Some(last) = taps.next() else {
            x.layout = x.layout.slice(axis, 0, 0, 1)?;
            continue;
        };
        let step = taps.next().map_or(count, |tap| last - tap);
        filters.layout = filters.layout.slice(axis, last as isize, isize::MIN, -(step as isize))?;
        let (size, gap) = (last / step.max(1) + 1, step.min(last) * dilation / stride);
        let start = (target / stride) as isize - (last * dilation / stride) as isize;
        let end = start.saturating_add_unsigned(out.layout.size_and_stride(2 + k).0 + (size - 1) * gap);
        x.layout = x.layout.slice(axis, start.max(0), end.max(0), 1)?;
        (window.size[k], window.padding[k]) = (size as u32, start.min(0).unsigned_abs() as u32);
        window.dilation[k] = if size > 1 { gap as u32 } else { 1 };
    }
    Ok(window)
}
