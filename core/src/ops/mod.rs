//! The ops: each checks its arguments, infers the result's shape and submits [`Command`]s.
//!
//! Every op takes its destination first. `None` makes a new contiguous tensor; `Some` must have
//! the result's type and shape. Shapes and broadcasting are NumPy's. Types are never promoted, and
//! a scalar takes the type of the tensors beside it. Each op names its own table rows and host
//! kernel, so that a linker drops those of the ops that a program does not call.

mod camera;
mod convert;
mod index;
mod make;
mod map;
mod matmul;
mod reduce;
mod rows;
mod shape;
mod types;
mod window;

pub use camera::ColorSpace;
pub use rows::Extreme;
pub use shape::Padding;
pub use window::{Conv2dOptions, Pool2dOptions};

use crate::command::{Command, Operand, Skeleton};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::host::HostKernel;
use crate::{DType, Layout, Result, Shape, ensure};

/// An op's name, as commands and errors carry it.
type Name = &'static &'static str;

/// Runs `op`, and names it in its error.
#[inline(always)]
fn named<T>(name: Name, op: impl FnOnce() -> Result<T>) -> Result<T> {
    op().map_err(|error| error.in_call(name))
}

/// The axis along which the blocks of a block-quantized layout run.
fn block_axis(layout: &Layout) -> usize {
    let along = layout.axes().position(|(size, stride)| size > 1 && stride == 1);
    along.filter(|_| !layout.is_empty()).unwrap_or(layout.rank().saturating_sub(1))
}

/// The size of an axis that the caller has checked.
#[inline]
fn size_of_axis(layout: &Layout, axis: usize) -> usize {
    layout.shape().get(axis).copied().unwrap_or(1)
}

/// `shape` with another size on one axis.
fn with_size(shape: &[usize], axis: usize, size: usize) -> Result<Shape> {
    let mut shape = Shape::new(shape)?;
    if let Some(slot) = shape.get_mut(axis) {
        *slot = size;
    }
    Ok(shape)
}

/// Swaps an axis of an operand with its last.
fn swap_with_last(operand: &mut Operand, axis: usize) -> Result<()> {
    if axis + 1 < operand.layout.rank() {
        operand.layout = operand.layout.transpose(axis as isize, -1)?;
    }
    Ok(())
}

/// Broadcasts an operand to `shape`.
#[inline]
fn stretch(operand: &mut Operand, shape: &[usize]) -> Result<()> {
    if !operand.layout.shape().iter().eq(shape) {
        operand.layout = operand.layout.broadcast_to(shape)?;
    }
    Ok(())
}

impl Engine<'_> {
    /// Submits the command that `build` completes after its destination. The command is made in
    /// place and never moved, since it is a large part of a firmware's stack.
    #[inline(always)]
    fn emit(
        &mut self,
        name: Name,
        skeleton: Skeleton,
        host: &'static HostKernel,
        out: &Operand,
        build: impl FnOnce(&Self, &mut Command) -> Result<()>,
    ) -> Result<()> {
        let mut command = Command::new(name, skeleton, host);
        command.push(*out)?;
        build(self, &mut command)?;
        self.submit(&command)
    }

    /// Runs `rest`, then releases a temporary whatever the outcome.
    fn releasing<T>(&mut self, temporary: TensorId, rest: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = rest(self);
        let released = self.release(temporary);
        result.and_then(|value| released.map(|()| value))
    }

    /// The step that gives `arg` as a `dtype`: a constant, or a load from a new operand of the
    /// command, broadcast to `shape`.
    fn step(&self, command: &mut Command, arg: Arg, dtype: DType, shape: &[usize]) -> Result<Step> {
        let Arg::Tensor(tensor) = arg else {
            return types::constant(arg, dtype).map(Step::Constant);
        };
        let mut operand = self.input(tensor)?;
        same_type(dtype, operand.layout.dtype)?;
        stretch(&mut operand, shape)?;
        command.push(operand).map(Step::Load)
    }

    /// Appends [`step`](Self::step) to the epilogue, and returns its node.
    fn load(&self, command: &mut Command, arg: Arg, dtype: DType, shape: &[usize]) -> Result<u8> {
        let step = self.step(command, arg, dtype, shape)?;
        command.epilogue.push(dtype, step)
    }
}

#[inline]
fn same_type(a: DType, b: DType) -> Result<()> {
    ensure!(a == b, DType, "{} and {} do not mix; cast one of them", a, b);
    Ok(())
}

/// Appends an f32 constant to the epilogue.
fn float(command: &mut Command, value: f32) -> Result<u8> {
    command.epilogue.push(DType::F32, Step::Constant(value.to_bits()))
}

/// Appends a u32 constant to the epilogue.
fn word(command: &mut Command, value: u32) -> Result<u8> {
    command.epilogue.push(DType::U32, Step::Constant(value))
}

/// Appends the position of each element in `layout` to the epilogue.
fn position(command: &mut Command, layout: Layout) -> Result<u8> {
    let operand = command.push(Operand::position(layout))?;
    command.epilogue.push(DType::U32, Step::Position(operand))
}

/// Appends a skeleton's input, and an epilogue that stores the result as it is.
fn input_and_result(command: &mut Command, input: &Operand, dtype: DType) -> Result<()> {
    command.push(*input)?;
    command.epilogue.push(dtype, Step::Result).map(drop)
}

/// Makes `x` the whole prologue, and its shape the domain.
fn consume(command: &mut Command, x: &Operand) -> Result<()> {
    command.domain = Shape::new(x.layout.shape())?;
    let operand = command.push(*x)?;
    command.prologue.push(x.layout.dtype, Step::Load(operand)).map(drop)
}
