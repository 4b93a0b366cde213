//! Ops that give another view, or move elements.

use super::layers::activate;
use super::quantized::{Levels, real};
use crate::Result;
use crate::call::Call;
use crate::compose::indexing;
use crate::compose::moves::{self, Border};
use crate::error::ensure;
use crate::limits::{element_count, size};
use crate::tensor::{Tensor, axis_of};
use libtensor_core::ops::Combine;
use libtensor_core::{DType, MAX_RANK, Shape};

pub fn reshape(node: &Call) -> Result<Tensor> {
    let sizes = match node.optional(1).filter(|sizes| sizes.rank() == 1) {
        Some(sizes) => sizes.integers()?,
        None => node.integers("new_shape")?.unwrap_or_default().to_vec(),
    };
    // Older converters wrote a scalar's shape as [0].
    node.x()?.reshape_inferring(if sizes == [0] && node.x()?.len() == 1 { &[] } else { &sizes })
}

pub fn expand_dims(node: &Call) -> Result<Tensor> {
    node.x()?.unsqueeze(axis_of(node.input(1)?.integer()?, node.x()?.rank() + 1)? as isize)
}

pub fn transpose(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    x.permute(&node.input(1)?.integers()?.into_iter().map(|axis| x.axis(axis)).collect::<Result<Vec<_>>>()?)
}

pub fn reverse(node: &Call) -> Result<Tensor> {
    moves::axes_of(node.x()?, &node.input(1)?.integers()?)?
        .into_iter()
        .try_fold(node.x()?.clone(), |x, axis| x.flip(axis))
}

pub fn broadcast_args(node: &Call) -> Result<Tensor> {
    node.builder()
        .sizes(&Shape::broadcast(&node.x()?.sizes()?, &node.input(1)?.sizes()?)?)?
        .cast(node.x()?.dtype())
}

pub fn concatenate(node: &Call) -> Result<Tensor> {
    let part = |at| match (Levels::input(node, at), Levels::output(node)) {
        (Some(input), Some(output)) if input != output => output.quantize(&real(node, at, node.input(at)?)?),
        _ => node.input(at).cloned(),
    };
    let parts: Vec<_> = (0..node.inputs.len()).map(part).collect::<Result<_>>()?;
    let joined = Tensor::concatenate(&parts, node.axis("axis", 0)?)?;
    if joined.dtype().is_float() { activate(node, joined) } else { Ok(joined) }
}

pub fn pack(node: &Call) -> Result<Tensor> {
    Tensor::stack(&node.inputs_from(0)?, axis_of(node.integer("axis", 0)?, node.x()?.rank() + 1)?)
}

pub fn unpack(node: &Call) -> Result<Vec<Tensor>> {
    (0..node.node.output_count()).map(|index| node.x()?.select(node.axis("axis", 0)?, index as i64)).collect()
}

pub fn split(node: &Call) -> Result<Vec<Tensor>> {
    let (x, count) = (node.input(1)?, node.node.output_count().max(1));
    let axis = x.axis(node.x()?.integer()?)?;
    x.split(axis, &vec![x.shape()[axis] / count; count])
}

pub fn split_sizes(node: &Call) -> Result<Vec<Tensor>> {
    let (x, listed) = (node.x()?, node.input(1)?.integers()?);
    let axis = x.axis(node.input(2)?.integer()?)?;
    let rest = listed
        .iter()
        .filter(|&&part| part != -1)
        .fold(x.shape()[axis] as i64, |rest, &part| rest.saturating_sub(part));
    x.split(
        axis,
        &listed.iter().map(|&part| size(if part == -1 { rest } else { part })).collect::<Result<Vec<_>>>()?,
    )
}

pub fn slice(node: &Call) -> Result<Tensor> {
    let (starts, counts) = (node.input(1)?.sizes()?, node.input(2)?.integers()?);
    starts.into_iter().zip(counts).enumerate().try_fold(node.x()?.clone(), |x, (axis, (start, count))| {
        x.narrow(
            axis,
            start,
            if count == -1 { x.size(axis as i64)?.saturating_sub(start) } else { size(count)? },
        )
    })
}

pub fn strided_slice(node: &Call) -> Result<Tensor> {
    let (starts, ends, steps) =
        (node.input(1)?.integers()?, node.input(2)?.integers()?, node.input(3)?.integers()?);
    let count = starts.len();
    ensure!(
        ends.len() == count && steps.len() == count && count <= 2 * MAX_RANK,
        Shape,
        "the lists do not fit each other"
    );
    let is = |mask, at: usize| node.integer(mask, 0).is_ok_and(|bits| bits >> at & 1 == 1);
    let (mut x, mut axis) = (node.x()?.clone(), 0);
    for at in 0..count {
        if is("ellipsis_mask", at) {
            axis =
                x.rank().saturating_sub((at + 1..count).filter(|&later| !is("new_axis_mask", later)).count());
        } else if is("new_axis_mask", at) {
            (x, axis) = (x.unsqueeze(axis as isize)?, axis + 1);
        } else if is("shrink_axis_mask", at) {
            x = x.select(axis, if is("begin_mask", at) { 0 } else { starts[at] })?;
        } else {
            let (first, last) = if steps[at] > 0 { (0, i64::MAX) } else { (i64::MAX, i64::MIN) };
            let end = if node.flag("offset")? { starts[at].saturating_add(ends[at]) } else { ends[at] };
            let (start, end) = (
                if is("begin_mask", at) { first } else { starts[at] },
                if is("end_mask", at) { last } else { end },
            );
            (x, axis) = (x.slice(axis, start, end, steps[at])?, axis + 1);
        }
    }
    Ok(x)
}

fn pairs(list: &Tensor) -> Result<Vec<[i64; 2]>> {
    Ok(list.integers()?.as_chunks().0.to_vec())
}

/// The value that stands for 0.
fn zero(node: &Call) -> Result<Tensor> {
    node.x()?.like(Levels::input(node, 0).map_or(0.0, |levels| levels.zero as f64))
}

pub fn pad(node: &Call) -> Result<Tensor> {
    let value = node.optional(2).map_or_else(|| zero(node), |value| Ok(value.clone()))?;
    moves::pad(node.x()?, &pairs(node.input(1)?)?, Border::Constant(&value))
}

pub fn mirror_pad(node: &Call) -> Result<Tensor> {
    moves::pad(
        node.x()?,
        &pairs(node.input(1)?)?,
        if node.flag("symmetric")? { Border::Symmetric } else { Border::Reflect },
    )
}

/// The block's size and the padding along the axes after the first.
fn blocks(node: &Call) -> Result<(Vec<usize>, Vec<[i64; 2]>)> {
    let (x, sizes, mut pads) = (node.x()?, node.input(1)?.sizes()?, pairs(node.input(2)?)?);
    ensure!(
        pads.len() == sizes.len() && sizes.len() < x.rank(),
        Shape,
        "the blocks do not fit {:?}",
        x.shape()
    );
    pads.insert(0, [0, 0]);
    pads.resize(x.rank(), [0, 0]);
    Ok((sizes, pads))
}

pub fn space_to_batch(node: &Call) -> Result<Tensor> {
    let (sizes, pads) = blocks(node)?;
    let padded = moves::pad(node.x()?, &pads, Border::Constant(&zero(node)?))?;
    sizes.iter().enumerate().rev().try_fold(padded, |x, (at, &block)| {
        x.regroup(at + 1, 1, &[x.shape()[at + 1] / block.max(1), block])?.move_axis(at + 2, 0)?.merge_axes(0)
    })
}

pub fn batch_to_space(node: &Call) -> Result<Tensor> {
    let (sizes, crops) = blocks(node)?;
    let mut axes = sizes.iter().enumerate();
    let whole = axes.try_fold(node.x()?.clone(), |x, (at, &block)| {
        x.split_axis(0, block)?.move_axis(0, at + 2)?.merge_axes(at + 1)
    })?;
    let pads: Vec<_> = crops.iter().map(|crop| crop.map(i64::saturating_neg)).collect();
    moves::pad(&whole, &pads, Border::Edge)
}

pub fn gather(node: &Call) -> Result<Tensor> {
    let (indices, batch_axes) = (node.input(1)?, node.integer("batch_dims", 0)?);
    let batch_axes = size(if batch_axes < 0 { batch_axes + indices.rank() as i64 } else { batch_axes })?;
    indexing::gather_batched(node.x()?, indices, node.axis("axis", 0)?, batch_axes)
}

pub fn one_hot(node: &Call) -> Result<Tensor> {
    let hot = indexing::one_hot(node.x()?, size(node.input(1)?.integer()?)?, node.integer("axis", 0)?)?;
    node.input(2)?.or_else(&hot, node.input(3)?)
}

pub fn scatter_nd(node: &Call) -> Result<Tensor> {
    let zeros = node.builder().full(node.input(1)?.dtype(), &node.input(2)?.sizes()?, 0.0)?;
    indexing::scatter_nd(&zeros, node.x()?, node.input(1)?, Some(Combine::Add))
}

/// The starts move back until the update fits.
pub fn update_slice(node: &Call) -> Result<Tensor> {
    let (x, update, starts) = (node.x()?, node.input(1)?, node.input(2)?.saturate(DType::I32)?);
    let fits =
        update.rank() == x.rank() && update.shape().iter().zip(x.shape()).all(|(part, whole)| part <= whole);
    ensure!(fits, Shape, "{:?} does not fit in {:?}", update.shape(), x.shape());
    let mut numbers = starts.like(0.0)?;
    for (axis, (&count, &length)) in update.shape().iter().zip(x.shape()).enumerate() {
        let places = node
            .builder()
            .positions(count, axis, x.rank())?
            .add(starts.select(0, axis as i64)?.clamp(0, length - count)?)?;
        numbers = numbers.mul(length)?.add(places)?;
    }
    let flat = x.reshape(&[element_count(x.shape())?])?;
    flat.scatter_along(&numbers.flatten()?, &update.flatten()?, 0, None)?.reshape(x.shape())
}
