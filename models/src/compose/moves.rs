//! Ops that move elements by rules that are known: padding, tiling, and blocks of space or depth.

use crate::Result;
use crate::error::ensure;
use crate::limits::size;
use crate::tensor::Tensor;
use libtensor_core::ops::Padding;

/// What lies outside a tensor.
#[derive(Clone, Copy)]
pub enum Border<'a> {
    Constant(&'a Tensor),
    Edge,
    /// The mirror image, without the edge.
    Reflect,
    /// The mirror image, with the edge.
    Symmetric,
    Wrap,
}

/// Adds `[before, after]` elements to each axis, or cuts them off where a number is negative.
pub fn pad(x: &Tensor, pads: &[[i64; 2]], border: Border) -> Result<Tensor> {
    ensure!(pads.len() == x.rank(), Shape, "{:?} has padding for {} axes", x.shape(), pads.len());
    let (mut x, mut before, mut after) = (x.clone(), Vec::new(), Vec::new());
    for (axis, pad) in pads.iter().enumerate() {
        let [front, back] = [size(pad[0].saturating_neg().max(0))?, size(pad[1].saturating_neg().max(0))?];
        let length = x.shape()[axis];
        // A cut may reach into the other end's padding.
        let excess = (front + back).saturating_sub(length) as i64;
        if excess > 0 && matches!(border, Border::Constant(_)) && pad[0].max(pad[1]) >= excess {
            x = x.narrow(axis, 0, 0)?;
            before.push(size(pad[0].max(pad[1]) - excess)?);
            after.push(0);
            continue;
        }
        ensure!(front + back <= length, Shape, "the padding cuts more than {length} elements");
        x = x.narrow(axis, front, length - front - back)?;
        before.push(size(pad[0].max(0))?);
        after.push(size(pad[1].max(0))?);
    }
    let is_short = |axis: usize| before[axis].max(after[axis]) >= x.shape()[axis].max(1);
    match border {
        Border::Constant(value) => match value.known_value()? {
            Some(value) => x.pad(&before, &after, value),
            None => {
                let inside = x
                    .builder()
                    .full(libtensor_core::DType::Bool, x.shape(), 1.0)?
                    .pad(&before, &after, 0.0)?;
                x.pad(&before, &after, 0.0)?.or_else(&inside, value.reshape(&[])?)
            }
        },
        Border::Edge => x.pad_with(&before, &after, Padding::Edge),
        Border::Reflect if !(0..x.rank()).any(is_short) => x.pad_with(&before, &after, Padding::Reflect),
        _ => (0..x.rank())
            .try_fold(x.clone(), |x, axis| repeat_along(&x, axis, before[axis], after[axis], border)),
    }
}

fn repeat_along(x: &Tensor, axis: usize, before: usize, after: usize, border: Border) -> Result<Tensor> {
    let length = x.shape()[axis];
    if before + after == 0 {
        return Ok(x.clone());
    }
    ensure!(length > 0, Shape, "an empty axis has nothing to pad with");
    let count = size((length + before) as i64 + after as i64)?;
    let places = x.builder().arange(count)?.sub(before)?;
    let mirrored = |period: usize, top: usize| {
        let phase = places.remainder(period.max(1))?;
        phase.minimum(phase.neg()?.add(top)?)
    };
    let indices = match border {
        Border::Reflect => mirrored(2 * length - 2, 2 * length - 2),
        Border::Symmetric => mirrored(2 * length, 2 * length - 1),
        _ => places.remainder(length),
    };
    x.gather(&indices?, axis)
}

pub fn tile(x: &Tensor, repeats: &[usize]) -> Result<Tensor> {
    ensure!(repeats.len() == x.rank(), Shape, "{:?} has repeats for {} axes", x.shape(), repeats.len());
    let mut x = x.clone();
    for (axis, &count) in repeats.iter().enumerate().filter(|(_, count)| **count != 1) {
        let (mut shape, rows) = (x.shape().to_vec(), x.matrix(axis)?);
        shape[axis] = shape[axis].saturating_mul(count);
        x = rows.unsqueeze(1)?.broadcast_to(&[rows.shape()[0], count, rows.shape()[1]])?.reshape(&shape)?;
    }
    Ok(x)
}

/// Moves channels of `[N,C,H,W]` into blocks of pixels. With `channel_first`, a block's channels are neighbours.
pub fn depth_to_space(x: &Tensor, block: usize, channel_first: bool) -> Result<Tensor> {
    let blocks = match channel_first {
        false => x.split_axis(1, block)?.split_axis(2, block)?.permute(&[0, 3, 4, 1, 5, 2])?,
        true => {
            let channels = x.size(1)? / block.saturating_mul(block).max(1);
            x.regroup(1, 1, &[channels, block, block])?.permute(&[0, 1, 4, 2, 5, 3])?
        }
    };
    let [batch, channels, height, _, width, _] = blocks.dims()?;
    blocks.reshape(&[batch, channels, height * block, width * block])
}

/// The reverse of [`depth_to_space`].
pub fn space_to_depth(x: &Tensor, block: usize, channel_first: bool) -> Result<Tensor> {
    let [batch, channels, height, width] = x.dims()?;
    let (height, width) = (height / block.max(1), width / block.max(1));
    let blocks = x.reshape(&[batch, channels, height, block, width, block])?;
    let order = if channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    blocks.permute(&order)?.reshape(&[batch, channels * block * block, height, width])
}

/// Drops these axes, or if there are none, all of size 1.
pub fn squeeze(x: &Tensor, axes: &[i64]) -> Result<Tensor> {
    let listed = axes_of(x, axes)?;
    let drops = |axis: &usize| if axes.is_empty() { x.shape()[*axis] == 1 } else { listed.contains(axis) };
    (0..x.rank()).rev().filter(drops).try_fold(x.clone(), |x, axis| x.squeeze(axis as isize))
}

/// Axes of `x` in rising order, each once.
pub fn axes_of(x: &Tensor, axes: &[i64]) -> Result<Vec<usize>> {
    let mut listed = vec![false; x.rank()];
    for &axis in axes {
        listed[x.axis(axis)?] = true;
    }
    Ok((0..x.rank()).filter(|&axis| listed[axis]).collect())
}

/// A running sum or product, perhaps from the end, and perhaps without each element itself.
pub fn scan(x: &Tensor, axis: usize, product: bool, exclusive: bool, reverse: bool) -> Result<Tensor> {
    let (last, length) = (x.axis(-1)?, x.shape()[axis]);
    let turn = |x: Tensor| if reverse { x.flip(last) } else { Ok(x) };
    let shift = |x: &Tensor, distance| x.pad(&[distance], &[0], f64::from(product))?.narrow(last, 0, length);
    let mut rows = shift(&turn(x.move_axis(axis, last)?)?, exclusive.into())?;
    if product {
        let mut distances =
            (0..usize::BITS - 1).map(|bit| 1 << bit).take_while(|&distance| distance < length);
        rows = distances.try_fold(rows, |rows, distance| rows.mul(shift(&rows, distance)?))?;
    } else {
        rows = rows.cumsum(last)?;
    }
    turn(rows)?.move_axis(last, axis)
}
