//! Reductions, and other ops along an axis.

use crate::Result;
use crate::call::Call;
use crate::compose::{indexing::one_hot, moves};
use crate::error::ensure;
use crate::limits::size;
use crate::tensor::{Reduction, Tensor};
use libtensor_core::DType;

fn axes(node: &Call) -> Result<Vec<usize>> {
    match node.list(1, "axes")?.unwrap_or_default() {
        axes if axes.is_empty() && !node.flag("noop_with_empty_axes")? => Ok((0..node.x()?.rank()).collect()),
        axes => moves::axes_of(node.x()?, &axes),
    }
}

fn keeps_axes(node: &Call) -> Result<bool> {
    Ok(node.integer("keepdims", 1)? != 0)
}

/// Reduces `x`, which has the shape of the node's input.
pub fn over_axes(node: &Call, x: &Tensor, reduction: Reduction) -> Result<Tensor> {
    x.reduce(reduction, &axes(node)?, keeps_axes(node)?)
}

pub fn l2(node: &Call) -> Result<Tensor> {
    over_axes(node, &node.x()?.saturate(DType::F32)?.square()?, Reduction::Sum)?.sqrt()
}

/// `x` where it is finite, and else 0.
fn finite(x: &Tensor) -> Result<Tensor> {
    x.or_else(&x.abs()?.less(f64::INFINITY)?, 0)
}

pub fn log_sum_exp(node: &Call) -> Result<Tensor> {
    let x = node.x()?.saturate(DType::F32)?;
    let top = finite(&x.reduce(Reduction::Max, &axes(node)?, true)?)?;
    let sum = over_axes(node, &x.sub(&top)?.exp()?, Reduction::Sum)?;
    sum.log()?.add(top.reshape(sum.shape())?)
}

/// Each round joins what lies twice as far back, which keeps every prefix as exact as its own greatest term allows.
pub fn log_cum_sum_exp(node: &Call) -> Result<Tensor> {
    let (axis, last) = (node.axis("axis", 0)?, node.x()?.axis(-1)?);
    let (mut rows, length) = (node.x()?.move_axis(axis, last)?, node.x()?.shape()[axis]);
    for distance in (0..usize::BITS - 1).map(|bit| 1 << bit).take_while(|&distance| distance < length) {
        let earlier = rows.pad(&[distance], &[0], f64::NEG_INFINITY)?.narrow(last, 0, length)?;
        let (top, bottom) = (rows.maximum(&earlier)?, rows.minimum(&earlier)?);
        let sum = top.add(bottom.sub(&top)?.exp()?.log1p()?)?;
        rows = sum.or_else(&top.abs()?.less(f64::INFINITY)?, &top)?;
    }
    rows.move_axis(last, axis)
}

pub fn position(node: &Call, reduction: Reduction) -> Result<Tensor> {
    let (x, axis) = (node.x()?, node.axis("axis", 0)?);
    if !node.flag("select_last_index")? {
        return x.reduce(reduction, &[axis], keeps_axes(node)?);
    }
    x.flip(axis)?.reduce(reduction, &[axis], keeps_axes(node)?)?.neg()?.add(x.shape()[axis] - 1)
}

pub fn running(node: &Call, product: bool) -> Result<Tensor> {
    let (x, axis) = (node.x()?, node.input(1)?.integer()?);
    moves::scan(&x.widened()?, x.axis(axis)?, product, node.flag("exclusive")?, node.flag("reverse")?)?
        .cast(x.dtype())
}

/// Before opset 13, softmax and its kin take all the axes from theirs on as one.
pub fn along_axis(node: &Call, op: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = node.x()?;
    match node.axis("axis", if node.version() < 13 { 1 } else { -1 })? {
        axis if node.version() < 13 && axis + 1 < x.rank() => op(&x.matrix(axis)?, 1)?.reshape(x.shape()),
        axis => op(x, axis),
    }
}

pub fn hardmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    if x.is_empty() {
        return Ok(x.clone());
    }
    one_hot(&x.reduce(Reduction::ArgMax, &[axis], false)?, x.shape()[axis], axis as i64)?.cast(x.dtype())
}

pub fn top_k(node: &Call) -> Result<Vec<Tensor>> {
    let (x, axis, k) = (node.x()?, node.axis("axis", -1)?, node.required_list(1, "k")?);
    ensure!(k.len() == 1, Shape, "k is not one number");
    let indices = x.arg_top_k(size(k[0])?, axis, node.integer("largest", 1)? != 0)?;
    Ok(vec![x.gather_along(&indices, axis)?, indices])
}
