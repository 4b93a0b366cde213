//! Ops that slide a window over images: convolution and pooling.

use super::matmul::activation_type;
use super::types::{AVERAGED, LANES, NUMBERS, Types, lane_type, total_type};
use super::{Convolved, Destination, Draft, Weights, input_and_result, same_type, size_of_axis};
use crate::capacities::FAST_PATHS;
use crate::command::{Algorithms, Command, OpKind, Operand, Pooling, Upsampling, Window};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::host::{self, HostKernel};
use crate::{DType, Layout, Result, elementwise, ensure, error};

/// How a convolution moves. Start from `default()` and set fields; each pair is
/// `[vertical, horizontal]`, and 0 means the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Conv2dOptions {
    /// The distance between windows; 1 by default.
    pub stride: [u32; 2],
    /// The zeros on both sides of the image.
    pub padding: [u32; 2],
    /// More padding (or less, if negative) below and to the right, as "same" padding may need.
    pub extra_padding: [i32; 2],
    /// The distance between taps; 1 by default.
    pub dilation: [u32; 2],
    /// How many groups the channels split into; 1 by default, and all of them for depthwise.
    pub groups: u32,
}

/// How a pool moves. Start from `default()` and set fields; each pair is `[vertical, horizontal]`,
/// and 0 means the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pool2dOptions {
    /// The distance between windows; the window's size by default.
    pub stride: [u32; 2],
    /// The padding on both sides of the image; less than the window spans.
    pub padding: [u32; 2],
    /// More padding (or less, if negative) below and to the right, as "same" padding may need.
    pub extra_padding: [i32; 2],
    /// The distance between taps; 1 by default.
    pub dilation: [u32; 2],
    /// Whether an average counts the padding as zeros, rather than leaving it out.
    pub count_padding: bool,
    /// Whether the result's size rounds up, so that the last window may overhang the padded image. One that
    /// would start past the image is dropped, and an average never counts the overhang.
    pub ceil_mode: bool,
}

impl Engine<'_> {
    /// The cross-correlation of `x` `[N,C,H,W]` with `weight` `[O,C/groups,KH,KW]`, plus `bias` `[O]`; gives
    /// `[N,O,H',W']`.
    ///
    /// Beside an f32 `x`, the weight and the bias may be f16 or bf16. `H'` is
    /// `(H + 2 padding + extra_padding - dilation (KH - 1) - 1) / stride + 1`, rounded down. For images
    /// stored as `[N,H,W,C]`, pass a permuted view.
    ///
    /// An integer `x` and weight have one type. They give i32, or u32 if unsigned, which is also the bias's
    /// type; sums wrap. Types: integers and floats.
    pub fn conv2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        weight: Weights,
        bias: Option<Weights>,
        options: &Conv2dOptions,
    ) -> Result<Convolved> {
        self.op("conv2d", dst, &mut |engine, draft| {
            let (window, shape) = engine.check_conv2d(x, weight, bias, options)?;
            let out = engine.destination(draft, total_type(engine.layout(x)?.dtype), &shape)?;
            let operands = [&out, &engine.input(x)?, &engine.input(weight)?];
            engine.write_conv2d(draft, operands, bias, window, options.groups.max(1))
        })
    }

    /// Drafts a convolution whose arguments are checked.
    #[inline]
    pub(super) fn write_conv2d(
        &self,
        draft: &mut Draft,
        [out, x, weight]: [&Operand; 3],
        bias: Option<TensorId>,
        window: Window,
        groups: u32,
    ) -> Result<()> {
        let dtype = out.layout.dtype;
        let command =
            draft.begin(OpKind::Conv2d(window, groups, self.algorithms(dtype), None), &host::CONV2D, out)?;
        command.push(*x)?;
        command.push(*weight)?;
        let sum = command.epilogue.push(bias.map_or(dtype, |_| lane_type(dtype)), Step::Result)?;
        bias.map_or(Ok(()), |bias| self.add_bias(command, sum, bias, &out.layout))
    }

    /// Those that a convolution of this type may use.
    #[inline]
    pub(super) fn algorithms(&self, dtype: DType) -> Algorithms {
        if self.winograd && dtype.is_float() { Algorithms::Any } else { Algorithms::Plain }
    }

    /// Ends an epilogue by adding a value for each channel to a node.
    #[inline]
    pub(super) fn add_bias(
        &self,
        command: &mut Command,
        sum: u8,
        bias: TensorId,
        out: &Layout,
    ) -> Result<()> {
        let bias = self.load_channels(command, bias, out.shape())?;
        command.epilogue.apply(out.dtype, &elementwise::ADD, &[sum, bias]).map(drop)
    }

    /// Checks the bias of a convolution of `x` that has this many output channels.
    pub(super) fn check_bias(&self, x: DType, bias: Option<TensorId>, outputs: usize) -> Result<()> {
        let Some(bias) = bias else { return Ok(()) };
        check_weight_type(total_type(x), self.layout(bias)?.dtype)?;
        check_bias_shape(self.layout(bias)?, outputs)
    }

    /// [`conv2d_window`], once the types are checked too.
    #[inline(never)]
    fn check_conv2d(
        &self,
        x: TensorId,
        weight: TensorId,
        bias: Option<TensorId>,
        options: &Conv2dOptions,
    ) -> Result<(Window, [usize; 4])> {
        let (x, weight) = (self.layout(x)?, self.layout(weight)?);
        check_weight_type(x.dtype, weight.dtype)?;
        let (window, shape) = conv2d_window(x, weight, options)?;
        self.check_bias(x.dtype, bias, shape[1])?;
        Ok((window, shape))
    }

    /// The greatest value in each window of `x` `[N,C,H,W]`, or NaN if there is one. The result's size is as
    /// in [`conv2d`](Self::conv2d), unless `ceil_mode` rounds it up. Types: bools, integers and floats.
    pub fn max_pool2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [u32; 2],
        options: &Pool2dOptions,
    ) -> Result<TensorId> {
        self.pool(("max_pool2d", Pooling::Max, &host::MAX_POOL), dst, x, size, options)
    }

    /// The mean of each window of `x` `[N,C,H,W]`. The result's size is as in
    /// [`max_pool2d`](Self::max_pool2d).
    ///
    /// A mean of bytes is rounded with halves away from zero, and its window has at most 2^22 taps. Types: floats,
    /// i8 and u8.
    pub fn average_pool2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [u32; 2],
        options: &Pool2dOptions,
    ) -> Result<TensorId> {
        if FAST_PATHS && options.ceil_mode && options.count_padding {
            return self.average_without_overhang(dst, x, size, options);
        }
        let pooling = Pooling::Average { count_padding: options.count_padding };
        self.pool(("average_pool2d", pooling, &host::AVERAGE_POOL), dst, x, size, options)
    }

    fn pool(
        &mut self,
        (name, pooling, kernel): (&'static str, Pooling, &'static HostKernel),
        dst: Destination,
        x: TensorId,
        size: [u32; 2],
        options: &Pool2dOptions,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let input = engine.input(x)?;
            let types = if pooling == Pooling::Max { &LANES } else { &AVERAGED };
            let (window, shape) = check_pool(&input.layout, types, size, options)?;
            let pooling = match overhangs(&window, &input.layout, shape, options) {
                taps if pooling == (Pooling::Average { count_padding: true }) && taps != [0; 2] => {
                    Pooling::OverhangingAverage(taps)
                }
                _ => pooling,
            };
            let out = engine.destination(draft, input.layout.dtype, &shape)?;
            input_and_result(
                draft.begin(OpKind::Pool(window, pooling), kernel, &out)?,
                &input,
                out.layout.dtype,
            )
        })
    }

    /// An average that counts its padding, in ceil mode. A command divides by its window's size, so a
    /// last row or column that overhangs is a command of its own, with the window cut short.
    fn average_without_overhang(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [u32; 2],
        options: &Pool2dOptions,
    ) -> Result<TensorId> {
        let (window, shape) = check_pool(self.layout(x)?, &AVERAGED, size, options)?;
        let count =
            1 << overhangs(&window, self.layout(x)?, shape, options).iter().filter(|&&taps| taps > 0).count();
        self.op_in_parts("average_pool2d", dst, count, &mut |engine, draft, mut part| {
            let mut input = engine.input(x)?;
            let (mut window, shape) = check_pool(&input.layout, &AVERAGED, size, options)?;
            let overhangs = overhangs(&window, &input.layout, shape, options);
            let mut out = engine.destination(draft, input.layout.dtype, &shape)?;
            // A bit of the part's number, for each axis that overhangs, picks its last window or the others.
            for k in (0..2).filter(|&k| overhangs[k] > 0) {
                let (axis, is_last) = (2 + k as isize, part % 2 == 1);
                part /= 2;
                if !is_last {
                    out.layout = out.layout.slice(axis, 0, -1, 1)?;
                    continue;
                }
                let (start, padding) = ((shape[2 + k] as u32 - 1) * window.stride[k], window.padding[k]);
                out.layout = out.layout.slice(axis, -1, isize::MAX, 1)?;
                input.layout =
                    input.layout.slice(axis, start.saturating_sub(padding) as isize, isize::MAX, 1)?;
                (window.size[k], window.padding[k]) = (size[k] - overhangs[k], padding.saturating_sub(start));
            }
            let kind = OpKind::Pool(window, Pooling::Average { count_padding: true });
            input_and_result(draft.begin(kind, &host::AVERAGE_POOL, &out)?, &input, input.layout.dtype)
        })
    }
}

/// The window of a convolution, and the shape of its result.
#[inline]
pub(super) fn conv2d_window(
    x: &Layout,
    weight: &Layout,
    options: &Conv2dOptions,
) -> Result<(Window, [usize; 4])> {
    let [batch, channels, height, width] = image_shape(x)?;
    let &[outputs, inputs, rows, columns] = weight.shape() else {
        return Err(error!(Shape, "the weight is {}, not [O,C/groups,KH,KW]", weight.shape()));
    };
    let groups = options.groups.max(1) as usize;
    let fits = inputs.checked_mul(groups) == Some(channels) && outputs.is_multiple_of(groups);
    ensure!(
        fits,
        Shape,
        "x is {} but the weight is {}; the channels do not fit groups = {}",
        x.shape(),
        weight.shape(),
        groups
    );
    let window = Window {
        size: [rows, columns].map(|size| u32::try_from(size).unwrap_or(u32::MAX)),
        stride: options.stride.map(|stride| stride.max(1)),
        dilation: options.dilation.map(|dilation| dilation.max(1)),
        padding: options.padding,
        upsampling: Upsampling::NONE,
    };
    let [height, width] = positions(&window, options.extra_padding, [height, width], None)?;
    Ok((window, [batch, outputs, height, width]))
}

/// Checks that a convolution's weight has the type of `x`, or is a narrower float beside f32.
pub(super) fn check_weight_type(x: DType, weight: DType) -> Result<()> {
    same_type(x, activation_type(NUMBERS.check(x)?, NUMBERS.check(weight)?)?)
}

pub(super) fn check_bias_shape(bias: &Layout, outputs: usize) -> Result<()> {
    ensure!(bias.has_shape(&[outputs]), Shape, "the bias is {}, not [{}]", bias.shape(), outputs);
    Ok(())
}

/// The window of a pool, and the shape of its result.
#[inline(never)]
fn check_pool(
    x: &Layout,
    types: &'static Types,
    size: [u32; 2],
    options: &Pool2dOptions,
) -> Result<(Window, [usize; 4])> {
    types.check(x.dtype)?;
    let is_short =
        x.dtype.is_float() || core::ptr::eq(types, &LANES) || size[0].saturating_mul(size[1]) <= 1 << 22;
    ensure!(is_short, Limit, "a mean of bytes has at most 2^22 taps");
    let [batch, channels, height, width] = image_shape(x)?;
    let window = Window {
        size,
        stride: [0, 1].map(|k| if options.stride[k] == 0 { size[k] } else { options.stride[k] }),
        dilation: options.dilation.map(|dilation| dilation.max(1)),
        padding: options.padding,
        upsampling: Upsampling::NONE,
    };
    let [height, width] = positions(&window, options.extra_padding, [height, width], Some(options))?;
    Ok((window, [batch, channels, height, width]))
}

/// How many taps of a pool's last window lie past the padded image, down and across.
#[inline(never)]
fn overhangs(window: &Window, x: &Layout, shape: [usize; 4], options: &Pool2dOptions) -> [u32; 2] {
    let mut taps = [0; 2];
    for (k, taps) in taps.iter_mut().enumerate() {
        let after = window.padding[k].saturating_add_signed(options.extra_padding[k]);
        let start = (shape[2 + k] as u32 - 1) * window.stride[k];
        let room = size_of_axis(x, 2 + k) as u32 + window.padding[k] + after - start;
        *taps = window.size[k].saturating_sub(room.div_ceil(window.dilation[k].max(1)));
    }
    taps
}

pub(super) fn image_shape(x: &Layout) -> Result<[usize; 4]> {
    x.shape().try_into().map_err(|_| error!(Shape, "x is {}, not [N,C,H,W]", x.shape()))
}

/// How many windows fit down and across the padded image. Every coordinate then fits in an i32.
/// A pool's windows must each reach the image.
fn positions(
    window: &Window,
    extra_padding: [i32; 2],
    image: [usize; 2],
    pool: Option<&Pool2dOptions>,
) -> Result<[usize; 2]> {
    const LIMIT: u32 = i32::MAX as u32;
    let mut counts = [0; 2];
    for (k, count) in counts.iter_mut().enumerate() {
        let (size, stride, dilation, before) =
            (window.size[k], window.stride[k], window.dilation[k], window.padding[k]);
        ensure!(size > 0, Argument, "the window is empty");
        ensure!(i64::from(before) + i64::from(extra_padding[k]) >= 0, Argument, "the padding is negative");
        let after = before.saturating_add_signed(extra_padding[k]);
        let unpadded = u32::try_from(image[k]).unwrap_or(u32::MAX);
        let padded = unpadded.saturating_add(before).saturating_add(after);
        let largest = padded.max(stride).max(dilation);
        ensure!(largest <= LIMIT, Limit, "a padded size, stride or dilation is above 2^31 - 1");
        let span = (size - 1).saturating_mul(dilation).saturating_add(1);
        let overhang = if pool.is_some_and(|pool| pool.ceil_mode) { stride.max(1) - 1 } else { 0 };
        let fits = span <= (padded + overhang).min(LIMIT);
        ensure!(fits, Shape, "the window spans {} but the padded image only {}", span, padded);
        let reaches = pool.is_none() || (before.max(after) < span && unpadded > 0);
        ensure!(reaches, Argument, "a window that spans {} would lie wholly in the padding", span);
        let last = (padded + overhang - span) / stride.max(1);
        let starts_past_image = pool.is_some() && last * stride >= before + unpadded;
        *count = last as usize + usize::from(!starts_past_image);
    }
    Ok(counts)
}
