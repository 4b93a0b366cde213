//! Ops that take or give indices.

use crate::Result;
use crate::call::Call;
use crate::compose::indexing;
use crate::error::ensure;
use crate::limits::size;
use crate::tensor::Tensor;
use libtensor_core::DType;
use libtensor_core::ops::Combine;

pub fn gather(node: &Call) -> Result<Tensor> {
    let (x, indices, axis) = (node.x()?, node.input(1)?, node.axis("axis", 0)?);
    match indices.known_value()? {
        // One known index gives a view.
        Some(index) => x.select(axis, index as i64)?.regroup(axis, 0, indices.shape()),
        None => x.gather(indices, axis),
    }
}

/// The sizes of `indices`, but with that of `x` along `axis`.
fn reach(x: &Tensor, indices: &Tensor, axis: usize) -> Result<Vec<usize>> {
    ensure!(
        indices.rank() == x.rank(),
        Shape,
        "the data is {:?} but the indices are {:?}",
        x.shape(),
        indices.shape()
    );
    Ok((0..x.rank()).map(|other| if other == axis { x } else { indices }.shape()[other]).collect())
}

fn corner(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    shape.iter().enumerate().try_fold(x.clone(), |x, (axis, &count)| x.narrow(axis, 0, count))
}

pub fn gather_elements(node: &Call) -> Result<Tensor> {
    let (x, indices, axis) = (node.x()?, node.input(1)?, node.axis("axis", 0)?);
    corner(x, &reach(x, indices, axis)?)?.gather_along(indices, axis)
}

/// What `scatter` makes of the data and the updates, under the node's reduction.
fn reducing(
    node: &Call,
    scatter: impl Fn(&Tensor, &Tensor, Option<Combine>) -> Result<Tensor>,
) -> Result<Tensor> {
    use Combine::*;
    let (x, updates) = (node.x()?, node.input(2)?);
    if node.texts("reduction")? == ["mean"] {
        let wide = if x.dtype().is_float() { DType::F32 } else { DType::I32 };
        let ones = |like: &Tensor| node.builder().full(wide, like.shape(), 1.0);
        let sums = scatter(&x.saturate(wide)?, &updates.saturate(wide)?, Some(Add))?;
        return sums.div(scatter(&ones(x)?, &ones(updates)?, Some(Add))?)?.saturate(x.dtype());
    }
    let choices = [
        ("none", None),
        ("add", Some(Add)),
        ("mul", Some(Multiply)),
        ("min", Some(Minimum)),
        ("max", Some(Maximum)),
    ];
    scatter(x, updates, node.choice("reduction", &choices)?)
}

pub fn scatter_nd(node: &Call) -> Result<Tensor> {
    reducing(node, |x, updates, combine| indexing::scatter_nd(x, node.input(1)?, updates, combine))
}

pub fn scatter_elements(node: &Call) -> Result<Tensor> {
    let (x, indices, axis) = (node.x()?, node.input(1)?, node.axis("axis", 0)?);
    // Where the indices cover only a corner, the rest are past the end, and store nothing.
    let missing = reach(x, indices, axis)?
        .into_iter()
        .zip(x.shape())
        .map(|(covered, &size)| size.saturating_sub(covered));
    let (before, after) = (vec![0; x.rank()], Vec::from_iter(missing));
    let indices = indices.pad(&before, &after, x.shape()[axis] as f64)?;
    reducing(node, |x, updates, combine| {
        x.scatter_along(&indices, &updates.pad(&before, &after, 0.0)?, axis, combine)
    })
}

/// The input and the node's axis, or without one, all elements along the first.
fn along_axis_or_flat(node: &Call) -> Result<(Tensor, usize)> {
    Ok(if node.has("axis") { (node.x()?.clone(), node.axis("axis", 0)?) } else { (node.x()?.flatten()?, 0) })
}

pub fn compress(node: &Call) -> Result<Tensor> {
    let (x, axis) = along_axis_or_flat(node)?;
    x.gather(&indexing::nonzero_numbers(&node.input(1)?.slice(0, 0, x.shape()[axis] as i64, 1)?)?, axis)
}

pub fn unique(node: &Call) -> Result<Vec<Tensor>> {
    let (x, axis) = along_axis_or_flat(node)?;
    let found = indexing::distinct(&x.move_axis(axis, 0)?, node.integer("sorted", 1)? != 0)?;
    let firsts = node.builder().sizes(&found.firsts)?;
    Ok(vec![
        x.gather(&firsts, axis)?,
        firsts,
        node.builder().sizes(&found.inverse)?,
        node.builder().sizes(&found.counts)?,
    ])
}

pub fn one_hot(node: &Call) -> Result<Tensor> {
    let (indices, depth, values) =
        (node.x()?.saturate(DType::I64)?, size(node.input(1)?.integer()?)?, node.input(2)?);
    let indices = indices.add(depth)?.or_else(&indices.less(0)?, &indices)?;
    values
        .select(0, 1)?
        .or_else(&indexing::one_hot(&indices, depth, node.integer("axis", -1)?)?, values.select(0, 0)?)
}

pub fn reverse_sequence(node: &Call) -> Result<Tensor> {
    indexing::reverse_sequences(
        node.x()?,
        node.input(1)?,
        node.axis("batch_axis", 1)?,
        node.axis("time_axis", 0)?,
    )
}
