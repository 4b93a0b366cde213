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
            let shape = result_shape(&a.layout, &b.layout)?;
            check_blocks(&a.layout, 1).and(check_blocks(&b.layout, 2))?;
            let mut out = engine.destination(draft, dtype, &shape)?;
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
    let inner = [x.len() - 1, y.len().saturating_sub(2)];
    let fits = size_of_axis(a, inner[0]) == size_of_axis(b, inner[1]);
    ensure!(fits, Shape, "a is {} but b is {}; the inner sizes differ", x, y);
    let mut shape = Shape::default();
    let fits = shape.grow_to(batch_of(x)) && shape.grow_to(batch_of(y));
    ensure!(fits, Shape, "a is {} but b is {}; the batch axes do not broadcast", x, y);
    if let [.., rows, _] = *x {
        shape.push(rows);
    }
    if let [.., _, columns] = *y {
        shape.push(columns);
    }
    Ok(shape)
}

/// Checks that any blocks run along the inner axis, which is this far from the end.
fn check_blocks(layout: &Layout, from_end: usize) -> Result<()> {
    let inner = layout.rank().saturating_sub(from_end);
    let along = !layout.dtype.is_block() || layout.is_empty() || block_axis(layout) == inner;
    ensure!(along, Shape, "{} blocks must run along the inner axis; transpose the weights", layout.dtype);
    Ok(())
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
        for layout in [&mut *a, &mut *out] {
            let last = layout.rank().wrapping_sub(1);
            let (size, stride) = layout.size_and_stride(last);
            layout.push(1, stride.wrapping_mul(size as isize));
            layout.swap_with_last(last);
        }
    }
    if out.rank() > 2 {
        stretch_batch(a, out)?;
        stretch_batch(b, out)?;
    }
    Ok(())
}

/// Broadcasts a matrix's batch axes to the destination's.
fn stretch_batch(input: &mut Layout, out: &Layout) -> Result<()> {
    let mut shape = out.owned_shape();
    if let ([.., rows, columns], [.., own_rows, own_columns]) = (&mut *shape, input.shape()) {
        (*rows, *columns) = (*own_rows, *own_columns);
    }
    input.broadcast(&shape)
}

/// Turns the inner batch axes into more rows, while `b` is the same for each and strides allow.
#[inline(never)]
pub(super) fn merge_batches(out: &mut Layout, a: &mut Layout, b: &mut Layout) {
    while let Some(axis) = out.rank().checked_sub(3) {
        let (count, rows) = (size_of_axis(out, axis), size_of_axis(out, axis + 1));
        let joins = |layout: &Layout| {
            layout.size_and_stride(axis).1 == layout.size_and_stride(axis + 1).1.wrapping_mul(rows as isize)
        };
        if count != 1 && !(b.size_and_stride(axis).1 == 0 && (rows == 1 || joins(out) && joins(a))) {
            return;
        }
        out.fold_third_last(count, rows == 1);
        a.fold_third_last(count, rows == 1);
        b.fold_third_last(1, false);
    }
}
