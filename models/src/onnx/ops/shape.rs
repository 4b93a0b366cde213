//! Ops that give another view, or move elements by rules that are known.

use crate::Result;
use crate::call::Call;
use crate::compose::moves::{self, Border};
use crate::error::ensure;
use crate::limits::sizes;
use crate::tensor::{Tensor, axis_of};
use libtensor_core::{DType, MAX_RANK};

pub fn concat_axis(node: &Call) -> Result<usize> {
    axis_of(node.integer("axis", 0)?, node.inputs.iter().flatten().map(Tensor::rank).max().unwrap_or(0))
}

pub fn channel_first(node: &Call) -> Result<bool> {
    node.choice("mode", &[("DCR", false), ("CRD", true)])
}

pub fn dropout(node: &Call) -> Result<Vec<Tensor>> {
    let x = node.x()?;
    let is_set = |at| {
        Ok::<_, crate::Error>(node.optional(at).map(Tensor::value).transpose()?.map(|value| value != 0.0))
    };
    ensure!(is_set(2)? != Some(true) || is_set(1)? == Some(false), Unsupported, "training is unsupported");
    let mask_type = if node.version() < 10 { x.dtype() } else { DType::Bool };
    Ok(vec![x.clone(), node.builder().full(mask_type, x.shape(), 1.0)?])
}

pub fn flatten(node: &Call) -> Result<Tensor> {
    let (x, axis) = (node.x()?, node.integer("axis", 1)?);
    x.matrix(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? })
}

pub fn reshape(node: &Call) -> Result<Tensor> {
    let (x, mut shape) = (node.x()?, node.input(1)?.integers()?);
    if !node.flag("allowzero")? {
        for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == 0) {
            *size = x.size(axis as i64)? as i64;
        }
    }
    x.reshape_inferring(&shape)
}

pub fn shape(node: &Call) -> Result<Tensor> {
    node.builder().sizes(node.x()?.shape())?.slice(
        0,
        node.integer("start", 0)?,
        node.integer("end", i64::MAX)?,
        1,
    )
}

/// The axes that the node lists, in its order, or else the first `count`.
pub fn listed_axes(x: &Tensor, axes: Option<Vec<i64>>, count: usize) -> Result<Vec<usize>> {
    ensure!(count <= x.rank(), Shape, "{:?} has fewer than {count} axes", x.shape());
    let axes = axes.unwrap_or_else(|| (0..count as i64).collect());
    ensure!(axes.len() == count, Shape, "{} axes are listed, not {count}", axes.len());
    ensure!(moves::axes_of(x, &axes)?.len() == count, Argument, "an axis is listed twice");
    axes.iter().map(|&axis| x.axis(axis)).collect()
}

pub fn slice(node: &Call) -> Result<Tensor> {
    let (x, starts, ends) = (node.x()?, node.required_list(1, "starts")?, node.required_list(2, "ends")?);
    let axes = listed_axes(x, node.list(3, "axes")?, starts.len())?;
    let steps = node.list(4, "steps")?.unwrap_or(vec![1; axes.len()]);
    ensure!(ends.len() == axes.len() && steps.len() == axes.len(), Shape, "the lists differ in length");
    (0..axes.len()).try_fold(x.clone(), |x, at| {
        // Unlike Python's, a start before the first element is that element when going backwards too.
        let start = starts[at].max(-(x.shape()[axes[at]] as i64));
        // ONNX Runtime takes the greatest integer for "to the end" in either direction.
        let end = if steps[at] < 0 && ends[at] >= i32::MAX.into() { i64::MIN } else { ends[at] };
        x.slice(axes[at], start, end, steps[at])
    })
}

pub fn split(node: &Call) -> Result<Vec<Tensor>> {
    let (x, axis, count) = (node.x()?, node.axis("axis", 0)?, node.node.output_count().max(1));
    let (length, listed) = (x.shape()[axis], node.list(1, "split")?.unwrap_or_default());
    let most = length.div_ceil(count);
    let equal = (0..count).map(|part| most.min(length.saturating_sub(part * most)));
    x.split(axis, &if listed.is_empty() { equal.collect() } else { sizes(&listed)? })
}

pub fn transpose(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    match node.integers("perm")? {
        Some(order) => x.permute(&listed_axes(x, Some(order.to_vec()), x.rank())?),
        None => x.permute(&Vec::from_iter((0..x.rank()).rev())),
    }
}

pub fn unsqueeze(node: &Call) -> Result<Tensor> {
    let (x, axes) = (node.x()?, node.required_list(1, "axes")?);
    let rank = x.rank() + axes.len();
    ensure!(rank <= MAX_RANK, Limit, "a tensor of {rank} axes is above the limit of {MAX_RANK}");
    let mut axes: Vec<_> = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<_>>()?;
    axes.sort_unstable();
    axes.into_iter().try_fold(x.clone(), |x, axis| x.unsqueeze(axis as isize))
}

pub fn pad(node: &Call) -> Result<Tensor> {
    let (x, listed) = (node.x()?, node.required_list(1, "pads")?);
    let axes = node.list(3, "axes")?;
    let count = axes.as_ref().map_or(x.rank(), Vec::len);
    ensure!(listed.len() == 2 * count, Shape, "pads has {} numbers, not {}", listed.len(), 2 * count);
    let mut pads = vec![[0, 0]; x.rank()];
    for (at, axis) in listed_axes(x, axes, count)?.into_iter().enumerate() {
        pads[axis] = [listed[at], listed[count + at]];
    }
    let value = match node.optional(2).filter(|value| !value.is_empty()) {
        Some(value) => value.clone(),
        None => x.like(node.float("value", 0.0)?)?,
    };
    let borders = [
        ("constant", Border::Constant(&value)),
        ("edge", Border::Edge),
        ("reflect", Border::Reflect),
        ("wrap", Border::Wrap),
    ];
    moves::pad(x, &pads, node.choice("mode", &borders)?)
}

pub fn center_crop_pad(node: &Call) -> Result<Tensor> {
    let (x, wanted) = (node.x()?, node.input(1)?.sizes()?);
    let mut pads = vec![[0, 0]; x.rank()];
    for (axis, size) in
        listed_axes(x, node.integers("axes")?.map(<[_]>::to_vec), wanted.len())?.into_iter().zip(wanted)
    {
        let total = size as i64 - x.shape()[axis] as i64;
        pads[axis] = [total / 2, total - total / 2];
    }
    moves::pad(x, &pads, Border::Constant(&x.like(0.0)?))
}

pub fn triangle(node: &Call) -> Result<Tensor> {
    let (x, builder) = (node.x()?, node.builder());
    let diagonals = builder.arange(x.size(-1)?)?.sub(builder.positions(x.size(-2)?, 0, 2)?)?;
    let k = node.optional(1).map_or_else(|| diagonals.like(0.0), |k| k.reshape(&[]))?;
    x.or_else(
        &if node.integer("upper", 1)? != 0 { diagonals.greater_equal(k) } else { diagonals.less_equal(k) }?,
        0,
    )
}
