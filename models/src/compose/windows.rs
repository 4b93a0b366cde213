//! Convolution and pooling of `[N,C,...]` along any number of axes, from core's along two.

use super::stack::Stack;
use crate::Result;
use crate::error::ensure;
use crate::limits::{check_products, element_count, part_count, size};
use crate::tensor::{Layer, Reduction, Tensor};
use libtensor_core::DType;
use libtensor_core::ops::{Conv2dOptions, Pool2dOptions};

/// How a window moves along one axis. Every number is below 2^31, so products fit in an i64.
#[derive(Clone, Copy)]
pub struct Slide {
    pub taps: i64,
    pub stride: i64,
    pub dilation: i64,
    /// The padding, or for a transposed convolution what is cut off. Only that may be negative.
    pub before: i64,
    pub after: i64,
}

const STILL: Slide = Slide { taps: 1, stride: 1, dilation: 1, before: 0, after: 0 };

impl Slide {
    pub fn new(taps: i64, stride: i64, dilation: i64) -> Result<Self> {
        let least = size(taps)?.min(size(stride)?).min(size(dilation)?);
        ensure!(least > 0, Argument, "a window's size, stride or dilation is 0");
        Ok(Self { taps, stride, dilation, before: 0, after: 0 })
    }

    pub fn span(&self) -> i64 {
        (self.taps - 1) * self.dilation + 1
    }

    pub fn padded(self, before: i64, after: i64) -> Result<Self> {
        size(before.saturating_abs()).and(size(after.saturating_abs()))?;
        Ok(Self { before, after, ..self })
    }

    /// Shares `total` between the ends. An odd one goes after, unless `odd_before`.
    pub fn padded_by(self, total: i64, odd_before: bool) -> Result<Self> {
        let half = total.div_euclid(2);
        if odd_before { self.padded(total - half, half) } else { self.padded(half, total - half) }
    }

    /// Pads so that there is a window for each `stride` elements of `length`.
    pub fn same(self, length: usize, odd_before: bool) -> Result<Self> {
        let count = length.div_ceil(self.stride as usize) as i64;
        self.padded_by(((count - 1) * self.stride + self.span() - length as i64).max(0), odd_before)
    }

    /// The length of a transposed convolution's result before anything is cut off.
    pub fn full_length(&self, length: usize) -> i64 {
        (length as i64 - 1) * self.stride + self.span()
    }

    /// Whether its windows lie side by side, with no padding.
    fn tiles(&self) -> bool {
        (self.stride, self.dilation, self.before, self.after) == (self.taps, 1, 0, 0)
    }

    /// How far the window can move along a padded axis; negative if it does not fit.
    pub fn room(&self, length: usize) -> i64 {
        length as i64 + self.before + self.after - self.span()
    }

    /// How many windows there are, which may be none.
    fn positions(&self, length: usize, ceil_mode: bool) -> Result<usize> {
        let reach = self.room(length) + if ceil_mode { self.stride - 1 } else { 0 };
        let count = reach.div_euclid(self.stride) + 1;
        size(
            (count - i64::from(ceil_mode && (count - 1) * self.stride >= length as i64 + self.before)).max(0),
        )
    }

    /// What tap number `tap` of `count` windows sees along a padded axis.
    fn tap(&self, x: &Tensor, axis: usize, tap: i64, count: usize) -> Result<Tensor> {
        let first = tap * self.dilation;
        x.slice(axis, first, first + (count as i64 - 1) * self.stride + 1, self.stride)
    }
}

fn conv_options(slides: [Slide; 2], groups: usize) -> Result<Conv2dOptions> {
    let mut options = Conv2dOptions::default();
    for (axis, slide) in slides.iter().enumerate() {
        (options.stride[axis], options.dilation[axis]) = (slide.stride as u32, slide.dilation as u32);
        options.padding[axis] = size(slide.before)? as u32;
        options.extra_padding[axis] = (slide.after - slide.before).max(i32::MIN.into()) as i32;
    }
    options.groups = groups as u32;
    Ok(options)
}

fn check_rank(x: &Tensor, slides: &[Slide]) -> Result<()> {
    let (shape, count) = (x.shape(), slides.len());
    ensure!(count > 0 && x.rank() == count + 2, Shape, "{shape:?} is not [N,C] and {count} more axes");
    Ok(())
}

/// How many windows there are along each axis after the channels.
fn counts(x: &Tensor, slides: &[Slide], ceil_mode: bool) -> Result<Vec<usize>> {
    slides.iter().zip(&x.shape()[2..]).map(|(slide, &length)| slide.positions(length, ceil_mode)).collect()
}

/// Pads one axis, or cuts it where a number is negative.
fn pad_axis(x: &Tensor, axis: usize, before: i64, after: i64, value: f64) -> Result<Tensor> {
    let mut pads = vec![[0, 0]; x.rank()];
    pads[axis] = [before, after];
    super::moves::pad(x, &pads, super::moves::Border::Constant(&x.like(value)?))
}

/// The bias of a layer that is not one of core's convolutions.
fn plain_bias(layer: Layer<'_>) -> Result<Option<&Tensor>> {
    let Layer::Plain(bias) = layer else {
        return Err(crate::error::error!(Unsupported, "levels are convolved along at most two axes"));
    };
    Ok(bias)
}

fn with_bias(y: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    bias.map_or(Ok(y.clone()), |bias| y.add(bias.along(1, y.rank())?))
}

/// Whether a layer is all of f32 or of the precision, so that it may round between steps, and any bias fits its outputs.
fn is_plain(x: &Tensor, weight: &Tensor, layer: Layer<'_>, outputs: usize) -> bool {
    let Layer::Plain(bias) = layer else { return false };
    [DType::F32, x.builder().precision()].contains(&x.dtype())
        && [Some(weight), bias].iter().flatten().all(|tensor| tensor.dtype() == x.dtype())
        && bias.is_none_or(|bias| bias.shape() == [outputs])
}

/// `weight` is `[O,C/groups,...]`.
pub fn conv<'a>(
    x: &Tensor,
    weight: &Tensor,
    layer: impl Into<Layer<'a>>,
    slides: &[Slide],
    groups: usize,
) -> Result<Tensor> {
    let layer = layer.into();
    check_rank(x, slides).and(check_rank(weight, slides))?;
    let counts = counts(x, slides, false)?;
    check_products(counts.iter().copied().chain([x.shape()[0], weight.len()]))?;
    // Converters write a batch norm as a depthwise layer of one tap. As a map, it fuses with its neighbours.
    let scales_channels = slides.iter().all(|slide| slide.taps == 1 && slide.tiles())
        && [x.shape()[1], weight.shape()[0], weight.len()] == [groups; 3]
        && is_plain(x, weight, layer, groups);
    match *slides {
        _ if scales_channels => with_bias(x.mul(weight.along(1, x.rank())?)?, plain_bias(layer)?),
        [across] => {
            conv(&x.unsqueeze(2)?, &weight.unsqueeze(2)?, layer, &[STILL, across], groups)?.squeeze(2)
        }
        [down, across] => layer.conv2d(x, weight, &conv_options([down, across], groups)?),
        _ => {
            // Each tap along the first axis is a convolution of fewer axes, with that one in the batch.
            let (first, batch, count) = (slides[0], x.shape()[0], counts[0]);
            ensure!(
                count > 0,
                Shape,
                "the window spans {}, which {:?} has no room for",
                first.span(),
                x.shape()
            );
            part_count(weight.shape()[2..slides.len()].iter().copied())?;
            let padded = pad_axis(&x.widened()?, 2, first.before, first.after, 0.0)?;
            let term = |tap, bias: Option<&Tensor>| {
                let planes = first.tap(&padded, 2, tap, count)?.move_axis(2, 1)?.merge_axes(0)?;
                conv(&planes, &weight.select(2, tap)?, bias, &slides[1..], groups)
            };
            let sum = (1..first.taps)
                .try_fold(term(0, plain_bias(layer)?)?, |sum, tap| sum.add(term(tap, None)?))?;
            let sum = if x.dtype().is_float() { sum.cast(x.dtype())? } else { sum };
            sum.regroup(0, 1, &[batch, count])?.move_axis(1, 2)
        }
    }
}

/// `weight` is `[C,O/groups,...]`.
pub fn conv_transpose<'a>(
    x: &Tensor,
    weight: &Tensor,
    layer: impl Into<Layer<'a>>,
    slides: &[Slide],
    groups: usize,
) -> Result<Tensor> {
    let layer = layer.into();
    check_rank(x, slides).and(check_rank(weight, slides))?;
    match *slides {
        [across] => conv_transpose(&x.unsqueeze(2)?, &weight.unsqueeze(2)?, layer, &[STILL, across], groups)?
            .squeeze(2),
        [down, across]
            if down.tiles()
                && across.tiles()
                && groups == 1
                && is_plain(x, weight, layer, weight.shape()[1]) =>
        {
            spread_pixels(x, weight, plain_bias(layer)?)
        }
        [down, across] if down.before >= 0 && across.before >= 0 => {
            let [batch, _, height, width] = x.dims()?;
            check_products([batch, height, width, weight.len()])?;
            // Core makes each phase of the result by a convolution of its own.
            let phases = [(down, height), (across, width)].map(|(slide, length)| {
                (slide.full_length(length) - slide.before - slide.after).clamp(0, slide.stride) as usize
            });
            x.builder().step(part_count(phases)?)?;
            layer.conv_transpose2d(x, weight, &conv_options([down, across], groups)?)
        }
        _ => {
            // A plain convolution of the input with zeros between its elements, by the mirrored filters.
            let mut x = x.clone();
            let mut filters = weight.split_axis(0, groups)?.transpose(1, 2)?.merge_axes(0)?;
            for (axis, slide) in (2..).zip(slides) {
                let spread = pad_axis(&x.unsqueeze(axis as isize + 1)?, axis + 1, 0, slide.stride - 1, 0.0)?;
                let (before, after) =
                    (slide.span() - 1 - slide.before, slide.span() - slide.stride - slide.after);
                (x, filters) =
                    (pad_axis(&spread.merge_axes(axis)?, axis, before, after, 0.0)?, filters.flip(axis)?);
            }
            let slides: Vec<_> =
                slides.iter().map(|slide| Slide { stride: 1, before: 0, after: 0, ..*slide }).collect();
            with_bias(conv(&x, &filters, None, &slides, groups)?, plain_bias(layer)?)
        }
    }
}

/// A transposed convolution that makes a block of its own from each pixel. One layer makes all of a block as
/// channels, so the input is read once, and not for each place in the block.
fn spread_pixels(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let ([batch, _, height, width], [channels, outputs, rows, columns]) = (x.dims()?, weight.dims()?);
    check_products([batch, height, width, weight.len()])?;
    let filters = weight.permute(&[2, 3, 1, 0])?.reshape(&[
        element_count(&[rows, columns, outputs])?,
        channels,
        1,
        1,
    ])?;
    let blocks =
        x.conv2d(&filters, None, &Conv2dOptions::default())?.regroup(1, 1, &[rows, columns, outputs])?;
    let shape = [batch, outputs, element_count(&[height, rows])?, element_count(&[width, columns])?];
    with_bias(blocks.permute(&[0, 3, 4, 1, 5, 2])?.reshape(&shape)?, bias)
}

#[derive(Clone, Copy)]
pub enum Pooling {
    Max,
    /// Of the taps inside the input.
    Average,
    /// Of the taps inside the padded input.
    AverageWithPadding,
}

/// If the window does not fit along an axis, the result is empty.
pub fn pool(x: &Tensor, pooling: Pooling, slides: &[Slide], ceil_mode: bool) -> Result<Tensor> {
    check_rank(x, slides)?;
    let shape = [&x.shape()[..2], &counts(x, slides, ceil_mode)?].concat();
    if shape.contains(&0) {
        return x.builder().full(x.dtype(), &shape, 0.0);
    }
    let taps = slides.iter().zip(&x.shape()[2..]).map(|(slide, &length)| length.min(slide.taps as usize));
    check_products(taps.chain(shape))?;
    let covers = |(slide, &length): (&Slide, &usize)| {
        (slide.taps, slide.dilation, slide.before, slide.after) == (length as i64, 1, 0, 0)
    };
    match *slides {
        // Converters write a global average as a pool of the image's size.
        _ if !matches!(pooling, Pooling::Max)
            && x.dtype().is_float()
            && slides.iter().zip(&x.shape()[2..]).all(covers) =>
        {
            x.reduce(Reduction::Mean, &Vec::from_iter(2..x.rank()), true)
        }
        [across] => pool(&x.unsqueeze(2)?, pooling, &[STILL, across], ceil_mode)?.squeeze(2),
        [down, across] => {
            let (moves, mut options) = (conv_options([down, across], 1)?, Pool2dOptions::default());
            (options.stride, options.dilation, options.ceil_mode) = (moves.stride, moves.dilation, ceil_mode);
            (options.padding, options.extra_padding) = (moves.padding, moves.extra_padding);
            options.count_padding = matches!(pooling, Pooling::AverageWithPadding);
            let taps = [down.taps as u32, across.taps as u32];
            if matches!(pooling, Pooling::Max) {
                x.max_pool2d(taps, &options)
            } else {
                x.average_pool2d(taps, &options)
            }
        }
        _ => {
            // Pooling is separable: first the later axes, and then the first.
            let (channels, depth) = (x.shape()[1], x.shape()[2]);
            let planes = pool(&x.merge_axes(1)?, pooling, &slides[1..], ceil_mode)?;
            let plane = &planes.shape()[2..];
            let rows = planes.reshape(&[x.shape()[0], channels, depth, plane.iter().product()])?;
            pool(&rows, pooling, &[slides[0], STILL], ceil_mode)?.regroup(3, 1, plane)
        }
    }
}

/// The element of `numbers` at the first greatest tap of each window of `x`.
pub fn max_pool_positions(x: &Tensor, numbers: &Tensor, slides: &[Slide], ceil_mode: bool) -> Result<Tensor> {
    check_rank(x, slides)?;
    let counts = counts(x, slides, ceil_mode)?;
    if counts.contains(&0) {
        return x.builder().full(numbers.dtype(), &[&x.shape()[..2], &counts].concat(), 0.0);
    }
    let (mut x, mut numbers) = (x.saturate(DType::F32)?, numbers.clone());
    for (at, slide) in slides.iter().enumerate().rev() {
        let (axis, last, count) = (at + 2, x.rank(), counts[at]);
        part_count([slide.taps as usize])?;
        let taps = |x: &Tensor, outside| {
            let padded = pad_axis(x, axis, slide.before, slide.after + slide.stride, outside)?;
            let mut taps = Stack::along(last);
            (0..slide.taps).try_for_each(|tap| taps.push(&slide.tap(&padded, axis, tap, count)?))?;
            taps.finish()
        };
        let values = taps(&x, f64::NEG_INFINITY)?;
        let best = values.reduce(Reduction::ArgMax, &[last], true)?;
        numbers = taps(&numbers, -1.0)?.gather_along(&best, last)?.squeeze(-1)?;
        x = values.gather_along(&best, last)?.squeeze(-1)?;
    }
    Ok(numbers)
}

/// The sum of squares over a window of the channels, which lie along `axis`.
pub fn channel_energy(x: &Tensor, axis: usize, before: usize, after: usize) -> Result<Tensor> {
    let last = x.axis(-1)?;
    let squares = x.square()?.move_axis(axis, last)?.pad(&[before], &[after], 0.0)?;
    squares
        .frames(before.saturating_add(after).saturating_add(1), 1)?
        .sum(&[last + 1], false)?
        .move_axis(last, axis)
}
