//! Ops that move elements by indices in a tensor.

use crate::Result;
use crate::error::ensure;
use crate::tensor::{Tensor, axis_of};
use libtensor_core::DType;
use libtensor_core::ops::Combine;

/// For `indices` `[...,K]`, the row-major number of each among the `K` axes of `x` from `first`.
/// It is out of range if any of its `K` parts is.
fn numbers(x: &Tensor, indices: &Tensor, first: usize) -> Result<(Tensor, usize)> {
    let (last, count) = (indices.axis(-1)?, indices.size(-1)?);
    ensure!(first + count <= x.rank(), Shape, "{:?} has too few axes for indices of {count}", x.shape());
    let indices = indices.saturate(DType::I64)?;
    if count == 1 {
        return Ok((indices.select(last, 0)?, count));
    }
    let sizes = &x.shape()[first..first + count];
    let mut numbers = x.builder().full(DType::I64, &indices.shape()[..last], 0.0)?;
    let mut inside = x.builder().scalar(DType::Bool, 1.0)?;
    for (at, &size) in sizes.iter().enumerate() {
        let index = indices.select(last, at as i64)?;
        let index = index.add(size)?.or_else(&index.less(0)?, &index)?;
        inside = index.greater_equal(0)?.bit_and(index.less(size)?)?.bit_and(inside)?;
        numbers = if at == 0 { index } else { numbers.mul(size)?.add(index)? };
    }
    Ok((numbers.or_else(&inside, sizes.iter().product::<usize>())?, count))
}

/// The slices that `indices` `[...,K]` name, after `batch_axes` axes that both share.
pub fn gather_nd(x: &Tensor, indices: &Tensor, batch_axes: usize) -> Result<Tensor> {
    let (numbers, count) = numbers(x, indices, batch_axes)?;
    let (batch, rest) = x.shape().split_at(batch_axes);
    let (indexed, slice) = rest.split_at(count);
    let rows = x.reshape(&[batch, indexed, slice].map(|sizes| sizes.iter().product()))?;
    rows.gather_along(&numbers.matrix(batch_axes)?.unsqueeze(2)?, 1)?
        .reshape(&[numbers.shape(), slice].concat())
}

/// NumPy's `take`, after `batch_axes` axes that both share.
pub fn gather_batched(x: &Tensor, indices: &Tensor, axis: usize, batch_axes: usize) -> Result<Tensor> {
    if batch_axes == 0 {
        return x.gather(indices, axis);
    }
    ensure!(batch_axes <= axis.min(indices.rank()), Shape, "the batch axes reach past the axis");
    let shape = x.shape();
    let parts = [&shape[..batch_axes], &shape[batch_axes..axis], &shape[axis..=axis], &shape[axis + 1..]];
    let picks = indices.matrix(batch_axes)?.unsqueeze(1)?.unsqueeze(3)?;
    let picked = x.reshape(&parts.map(|sizes| sizes.iter().product()))?.gather_along(&picks, 2)?;
    picked.reshape(&[&shape[..axis], &indices.shape()[batch_axes..], &shape[axis + 1..]].concat())
}

/// A copy of `x` with `updates` at the slices that `indices` `[...,K]` name.
pub fn scatter_nd(
    x: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    combine: Option<Combine>,
) -> Result<Tensor> {
    let (numbers, count) = numbers(x, indices, 0)?;
    let rows = x.matrix(count)?;
    let updates = updates.reshape(&[numbers.len(), rows.shape()[1]])?;
    rows.scatter_along(&numbers.along(0, 2)?, &updates, 0, combine)?.reshape(x.shape())
}

/// Whether each index equals each number below `depth`, which run along a new axis.
pub fn one_hot(indices: &Tensor, depth: usize, axis: i64) -> Result<Tensor> {
    let axis = axis_of(axis, indices.rank() + 1)?;
    indices.unsqueeze(axis as isize)?.equal(indices.builder().positions(depth, axis, indices.rank() + 1)?)
}

/// The row-major numbers of the elements that are not 0. It reads `x` back.
pub fn nonzero_numbers(x: &Tensor) -> Result<Tensor> {
    let values = x.saturate(DType::Bool)?.floats()?;
    x.builder().integers((0..).zip(values).filter(|(_, value)| *value != 0.0).map(|(number, _)| number))
}

/// The indices `[rank, count]` of the elements that are not 0.
pub fn nonzero(x: &Tensor) -> Result<Tensor> {
    let (numbers, shape) = (nonzero_numbers(x)?, if x.rank() == 0 { &[1] } else { x.shape() });
    let index =
        |axis: usize| numbers.div(shape[axis + 1..].iter().product::<usize>())?.remainder(shape[axis]);
    Tensor::stack(&(0..shape.len()).map(index).collect::<Result<Vec<_>>>()?, 0)
}

/// Reverses the first `lengths[b]` steps of each sequence `b`.
pub fn reverse_sequences(
    x: &Tensor,
    lengths: &Tensor,
    batch_axis: usize,
    time_axis: usize,
) -> Result<Tensor> {
    let steps = x.builder().positions(x.shape()[time_axis], time_axis, x.rank())?;
    let mirrored = lengths.saturate(DType::I64)?.along(batch_axis, x.rank())?.sub(&steps)?.sub(1)?;
    x.gather_along(&mirrored.or_else(&mirrored.greater_equal(0)?, &steps)?, time_axis)
}

/// The distinct slices along the first axis of `x`, as numbers of slices. It reads `x` back.
pub struct Distinct {
    /// Where each first occurs.
    pub firsts: Vec<usize>,
    /// Which of them each slice is.
    pub inverse: Vec<usize>,
    pub counts: Vec<usize>,
}

pub fn distinct(x: &Tensor, sorted: bool) -> Result<Distinct> {
    let [count, width] = x.matrix(1)?.dims()?;
    ensure!(width > 0 || count == 0, Shape, "the slices are empty");
    let values = x.values()?;
    // Adding 0 makes -0 into 0.
    let slice = |at: usize| values[at * width..][..width].iter().map(|value| value + 0.0);
    let compare = |a: usize, b: usize| {
        let mut orders = slice(a).zip(slice(b)).map(|(a, b)| a.total_cmp(&b));
        orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
    };
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by(|&a, &b| compare(a, b));
    let mut groups: Vec<_> = order.chunk_by(|&a, &b| compare(a, b).is_eq()).collect();
    if !sorted {
        groups.sort_by_key(|group| group[0]);
    }
    let mut inverse = vec![0; count];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&at| inverse[at] = number);
    }
    let (firsts, counts) = groups.iter().map(|group| (group[0], group.len())).unzip();
    Ok(Distinct { firsts, inverse, counts })
}

/// `start`, `start + step` and so on, up to but without `limit`. It reads all three.
pub fn range(start: &Tensor, limit: &Tensor, step: &Tensor) -> Result<Tensor> {
    let (first, distance) = (start.value()?, step.value()?);
    ensure!(distance != 0.0, Argument, "the step is 0");
    let count = crate::limits::size(((limit.value()? - first) / distance).ceil().max(0.0) as i64)?;
    let wide = if start.dtype().is_float() { DType::F32 } else { DType::I32 };
    start.builder().arange(count)?.cast(wide)?.mul(distance)?.add(first)?.cast(start.dtype())
}
