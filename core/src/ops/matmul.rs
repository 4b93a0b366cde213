//! Matmul.

use super::types::{NUMBERS, total_type};
use super::{Destination, Totals, Weights, block_axis, input_and_result, same_type, size_of_axis};
use crate::command::OpKind;
use crate::engine::{Engine, TensorId};
use crate::{DType, Lane, Layout, Result, Shape, ensure, host};

impl Engine<'_> {
    /// NumPy's `a @ b`: `[...,M,K]` by `[...,K,N]` gives `[...,M,N]`.
    ///
    /// Batch axes broadcast, and a vector counts as one row of `a` or one column of `b`. To transpose a side,
    /// pass a transposed view, which costs no copy.
    ///
    /// Both sides have one type, or one holds narrower weights: f16 or bf16 beside f32, or a block type, with
    /// its blocks along `K`, beside any float. Floats add up in f32, and integers give i32 or u32. Types:
    /// integers, floats and blocks.
    pub fn matmul(&mut self, dst: Destination, a: TensorId, b: Weights) -> Result<Totals> {
        self.op("matmul", dst, &mut |engine, draft| {
            let (mut a, mut b) = (engine.input(a)?, engine.input(b)?);
            let dtype = total_type(NUMBERS.check(activation_type(a.layout.dtype, b.layout.dtype)?)?);
            let mut out = engine.destination(draft, dtype, &result_shape(&a.layout, &b.layout)?)?;
            arrange(&mut out.layout, &mut a.layout, &mut b.layout)?;
            if a.layout.dtype.is_block() {
                core::mem::swap(&mut a, &mut b);
                for layout in [&mut out.layout, &mut a.layout, &mut b.layout] {
                    *layout = layout.transpose(-1, -2)?;
                }
            }
            merge_batches(&mut out.layout, &mut a.layout, &mut b.layout);
            let command = draft.begin(OpKind::Matmul(None), &host::MATMUL, &out)?;
            command.push(a)?;
            input_and_result(command, &b, dtype)
        })
    }
}

/// The type of the activations, when the other side has the same type or holds narrower weights.
pub(super) fn activation_type(a: DType, b: DType) -> Result<DType> {
    let takes = |activations: DType, weights: DType| {
        (activations == DType::F32 && weights.lane() == Some(Lane::Float))
            || (activations.lane() == Some(Lane::Float) && weights.is_block())
    };
    if takes(b, a) {
        return Ok(b);
    }
    if !takes(a, b) {
        same_type(a, b)?;
    }
    Ok(a)
}

#[inline(never)]
pub(super) fn result_shape(a: &Layout, b: &Layout) -> Result<Shape> {
    let (x, y) = (a.shape(), b.shape());
    ensure!(!x.is_empty() && !y.is_empty(), Shape, "a is {} and b is {}; each needs an axis", x, y);
    let inner = [(a, x.len() - 1), (b, y.len().saturating_sub(2))];
    let sizes = inner.map(|(layout, axis)| size_of_axis(layout, axis));
    ensure!(sizes[0] == sizes[1], Shape, "a is {} but b is {}; the inner sizes differ", x, y);
    for (layout, axis) in inner {
        let along = !layout.dtype.is_block() || layout.is_empty() || block_axis(layout) == axis;
        ensure!(along, Shape, "{} blocks must run along the inner axis; transpose the weights", layout.dtype);
    }
    let batch = Shape::broadcast(batch_of(x), batch_of(y));
    let mut result = Layout::scalar(a.dtype, 0);
    ensure!(batch.is_ok(), Shape, "a is {} but b is {}; the batch axes do not broadcast", x, y);
    let rows = x.iter().rev().nth(1);
    let columns = y.last().filter(|_| y.len() > 1);
    batch?.iter().chain(rows).chain(columns).for_each(|&size| result.push(size, 0));
    Shape::new(result.shape())
}

fn batch_of(shape: &[usize]) -> &[usize] {
    shape.split_last_chunk::<2>().map_or(&[], |(batch, _)| batch)
}

/// Makes matrices of vectors, and broadcasts both inputs to the destination's batch axes.
#[inline(never)]
pub(super) fn arrange(out: &mut Layout, a: &mut Layout, b: &mut Layout) -> Result<()> {
    if b.rank() == 1 {
        b.push(1, 0);
        out.push(1, 0);
    }
    if a.rank() == 1 {
        *a = a.unsqueeze(0)?;
        *out = out.unsqueeze(-2)?;
    }
    if out.rank() > 2 {
        for input in [a, b] {
            let mut shape = out.owned_shape();
            shape.iter_mut().rev().zip(input.shape().iter().rev()).take(2).for_each(|(to, from)| *to = *from);
            *input = input.broadcast_to(&shape)?;
        }
    }
    Ok(())
}

/// Turns the inner batch axes into more rows, while `b` is the same for each and strides allow.
#[inline(never)]
pub(super) fn merge_batches(out: &mut Layout, a: &mut Layout, b: &mut Layout) {
    while let Some(axis) = out.rank().checked_sub(3) {
        let inner = |layout: &Layout, skip: usize| layout.size_and_stride(axis + skip);
        let (count, rows) = (inner(out, 0).0, inner(out, 1).0);
        let joins = |layout: &Layout| inner(layout, 0).1 == inner(layout, 1).1.wrapping_mul(rows as isize);
        if count != 1 && !(inner(b, 0).1 == 0 && (rows == 1 || joins(out) && joins(a))) {
            return;
        }
        for (layout, merged) in [(&mut *out, true), (&mut *a, true), (&mut *b, false)] {
            let (mut middle, last) = (inner(layout, 1), inner(layout, 2));
            if merged {
                middle = (count.wrapping_mul(rows), if rows == 1 { inner(layout, 0).1 } else { middle.1 });
            }
            *layout = layout.sub_axes(0..axis);
            layout.push(middle.0, middle.1);
            layout.push(last.0, last.1);
        }
    }
}
