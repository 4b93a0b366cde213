//! Ops that slide a window over images: convolution and pooling.

use super::matmul::activation_type;
use super::types::{FLOATS, LANES};
use super::{Destination, Weights, input_and_result, same_type};
use crate::command::{Algorithms, OpKind, Pooling, Window};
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
}

impl Engine<'_> {
    /// The cross-correlation of `x` `[N,C,H,W]` with `weight` `[O,C/groups,KH,KW]`, plus `bias` `[O]`; gives
    /// `[N,O,H',W']`.
    ///
    /// Beside an f32 `x`, the weight and the bias may be f16 or bf16. `H'` is
    /// `(H + 2 padding + extra_padding - dilation (KH - 1) - 1) / stride + 1`, rounded down. For images
    /// stored as `[N,H,W,C]`, pass a permuted view. Types: floats.
    pub fn conv2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        weight: Weights,
        bias: Option<Weights>,
        options: &Conv2dOptions,
    ) -> Result<TensorId> {
        self.op("conv2d", dst, &mut |engine, draft| {
            let (window, shape) = engine.check_conv2d(x, weight, bias, options)?;
            let dtype = engine.layout(x)?.dtype;
            let out = engine.destination(draft, dtype, &shape)?;
            let algorithms = if engine.winograd { Algorithms::Any } else { Algorithms::Plain };
            let kind = OpKind::Conv2d(window, options.groups.max(1), algorithms);
            let command = draft.begin(kind, &host::CONV2D, &out)?;
            command.push(engine.input(x)?)?;
            command.push(engine.input(weight)?)?;
            let sum = command.epilogue.push(bias.map_or(dtype, |_| DType::F32), Step::Result)?;
            if let Some(bias) = bias {
                let bias = engine.load_channels(command, bias, &shape)?;
                command.epilogue.apply(dtype, &elementwise::ADD, &[sum, bias])?;
            }
            Ok(())
        })
    }

    /// The window of a convolution, and the shape of its result.
    #[inline(never)]
    fn check_conv2d(
        &self,
        x: TensorId,
        weight: TensorId,
        bias: Option<TensorId>,
        options: &Conv2dOptions,
    ) -> Result<(Window, [usize; 4])> {
        let (x, weight) = (self.layout(x)?, self.layout(weight)?);
        let check_type = |other: &Layout| {
            let wider = activation_type(FLOATS.check(x.dtype)?, FLOATS.check(other.dtype)?)?;
            same_type(x.dtype, wider)
        };
        check_type(weight)?;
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
        if let Some(bias) = bias {
            let bias = self.layout(bias)?;
            check_type(bias)?;
            ensure!(bias.shape() == [outputs], Shape, "the bias is {}, not [{}]", bias.shape(), outputs);
        }
        let window = Window {
            size: [rows, columns].map(|size| u32::try_from(size).unwrap_or(u32::MAX)),
            stride: options.stride.map(|stride| stride.max(1)),
            dilation: options.dilation.map(|dilation| dilation.max(1)),
            padding: options.padding,
        };
        let [height, width] = positions(&window, options.extra_padding, [height, width], false)?;
        Ok((window, [batch, outputs, height, width]))
    }

    /// The greatest value in each window of `x` `[N,C,H,W]`, or NaN if there is one. The result's size is as
    /// in [`conv2d`](Self::conv2d). Types: bools, integers and floats.
    pub fn max_pool2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [u32; 2],
        options: &Pool2dOptions,
    ) -> Result<TensorId> {
        self.pool(("max_pool2d", Pooling::Max, &host::MAX_POOL), dst, x, size, options)
    }

    /// The mean of each window of `x` `[N,C,H,W]`. The result's size is as in [`conv2d`](Self::conv2d).
    /// Types: floats.
    pub fn average_pool2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [u32; 2],
        options: &Pool2dOptions,
    ) -> Result<TensorId> {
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
            let dtype = if pooling == Pooling::Max { &LANES } else { &FLOATS }.check(input.layout.dtype)?;
            let [batch, channels, height, width] = image_shape(&input.layout)?;
            let window = Window {
                size,
                stride: [0, 1].map(|k| if options.stride[k] == 0 { size[k] } else { options.stride[k] }),
                dilation: options.dilation.map(|dilation| dilation.max(1)),
                padding: options.padding,
            };
            let [height, width] = positions(&window, options.extra_padding, [height, width], true)?;
            let out = engine.destination(draft, dtype, &[batch, channels, height, width])?;
            input_and_result(draft.begin(OpKind::Pool(window, pooling), kernel, &out)?, &input, dtype)
        })
    }
}

fn image_shape(x: &Layout) -> Result<[usize; 4]> {
    x.shape().try_into().map_err(|_| error!(Shape, "x is {}, not [N,C,H,W]", x.shape()))
}

/// How many windows fit down and across the padded image. Every coordinate then fits in an i32.
/// A pool's windows must each reach the image.
fn positions(window: &Window, extra_padding: [i32; 2], image: [usize; 2], pool: bool) -> Result<[usize; 2]> {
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
        ensure!(span <= padded, Shape, "the window spans {} but the padded image only {}", span, padded);
        let reaches = !pool || (before.max(after) < span && unpadded > 0);
        ensure!(reaches, Argument, "a window that spans {} would lie wholly in the padding", span);
        *count = ((padded - span) / stride.max(1)) as usize + 1;
    }
    Ok(counts)
}
