//! The ops: each checks its arguments, infers the result's shape and submits [`Command`]s.
//!
//! An op is declared once: as an entry of `elementwise::table`, or as a method here whose text ends by
//! naming its types. `make generate` writes its C entry, its part of the header and of the docs, and its
//! methods in Rust and C++ from that; [`roles`] has the names that a signature uses for it.
//!
//! A given destination must have the result's type and shape. Shapes and broadcasting are NumPy's.
//! Types are never promoted, and a scalar takes the type of the tensors beside it. Each op names its own
//! table entries and host kernel, so that a linker drops those of the ops that a program does not call.

mod attention;
mod boxes;
mod camera;
mod conv_transpose;
mod convert;
mod fourier;
mod index;
mod make;
mod map;
mod matmul;
mod power;
mod quantization;
mod quantized;
mod quantized_layers;
mod reduce;
mod resize;
pub mod roles;
mod rows;
mod sample;
mod shape;
mod types;
mod window;

pub use crate::command::{BoxFormat, Combine};
pub use crate::resampling::{Coordinates, Filter, ResampleOptions};
pub use crate::sampling::{RoiAlignOptions, SampleBorder, SampleFilter, SampleOptions};
pub use attention::AttentionOptions;
pub use camera::ColorSpace;
pub use quantization::{Levels, Quantization, fixed_point};
pub use quantized::MAX_SOFTMAX_LEN;
pub(crate) use resize::nearest_element;
pub use roles::*;
pub use rows::{Extreme, SortOrder};
pub use shape::Padding;
pub use window::{Conv2dOptions, Pool2dOptions};

use crate::capacities::COMMANDS_ON_STACK;
use crate::command::{Access, Command, OpKind, Operand};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::{Expr, Step};
use crate::host::{self, HostKernel};
use crate::memory::Placed;
use crate::{DType, Layout, Result, Shape, ensure};
use types::Types;

/// A name or another short text, in a form that firmware links only with the code that uses it.
///
/// A linker keeps all anonymous constants of 4, 8 or 16 bytes if it keeps one. So a text of such a length is
/// the start of a longer constant.
#[doc(hidden)]
#[macro_export]
macro_rules! short_text {
    ($name:expr) => {
        const {
            match $name.len() {
                len @ (4 | 8 | 16) => concat!($name, " ").split_at(len).0,
                _ => $name,
            }
        }
    };
}

/// An op's command, while it is being written.
struct Draft {
    command: Command,
    /// The caller's destination, or the one that was made.
    result: Option<TensorId>,
}

/// What an op borrows of the pool, if commands do not lie on the stack.
#[doc(hidden)]
pub const DRAFT_BYTES: usize = size_of::<Draft>();

/// Checks an op's arguments and completes its draft.
type Write<'a, 'm> = &'a mut dyn FnMut(&mut Engine<'m>, &mut Draft) -> Result<()>;

impl Draft {
    #[inline(always)]
    fn new(name: &'static str, dst: Destination) -> Self {
        Self { command: Command::new(name, OpKind::Map, &host::NONE), result: dst }
    }

    /// Chooses the command's loop nest and destination, and returns it for the rest.
    #[inline]
    fn begin(&mut self, kind: OpKind, host: &'static HostKernel, out: &Operand) -> Result<&mut Command> {
        (self.command.kind, self.command.host) = (kind, host);
        self.command.push(*out)?;
        Ok(&mut self.command)
    }
}

/// An elementwise op's draft with its inputs, and how many of them its epilogue has loaded.
struct Inputs<'d> {
    draft: &'d mut Draft,
    loaded: u8,
}

impl Inputs<'_> {
    /// The type of the next tensor that is to be loaded.
    #[inline(always)]
    fn next_type(&self) -> Option<DType> {
        self.draft.command.operands.get(usize::from(self.loaded) + 1).map(|next| next.layout.dtype)
    }

    /// Checks the type of that tensor, which there is.
    #[inline(always)]
    fn next_among(&self, types: &'static Types) -> Result<DType> {
        types.check(self.next_type().unwrap_or(DType::U8))
    }

    /// Broadcasts the inputs to one shape.
    #[inline(always)]
    fn broadcast(&mut self) -> Result<()> {
        let [_, inputs @ ..] = &mut self.draft.command.operands[..] else { return Ok(()) };
        match &*inputs {
            [first, others @ ..] if others.iter().any(|other| !other.layout.has_shape_of(&first.layout)) => {
                broadcast_together(inputs)
            }
            _ => Ok(()),
        }
    }

    /// Broadcasts the inputs. Then makes the destination, or checks the caller's, for a result of this type.
    #[inline]
    fn give(&mut self, engine: &mut Engine<'_>, dtype: DType) -> Result<()> {
        self.broadcast()?;
        let [out, inputs @ ..] = &mut self.draft.command.operands[..] else { return Ok(()) };
        let shape = inputs.first().map_or(&[][..], |first| first.layout.shape());
        if !out.has_storage() {
            let tensor = match self.draft.result {
                Some(tensor) => tensor,
                None => *self.draft.result.insert(engine.empty(dtype, shape)?),
            };
            *out = engine.input(tensor)?;
        }
        out.access = Access::Write;
        engine.check_result(out, dtype, shape)
    }

    /// Appends the next of the op's arguments to the epilogue as a `dtype`, and returns its node.
    #[inline]
    fn load(&mut self, arg: &Arg, dtype: DType) -> Result<u8> {
        let step = match (arg, self.next_type()) {
            (Arg::Tensor(_), Some(given)) => {
                same_type(dtype, given)?;
                self.loaded += 1;
                Step::Load(self.loaded)
            }
            _ => Step::Constant(types::constant(*arg, dtype)?),
        };
        self.epilogue().push(dtype, step)
    }

    #[inline(always)]
    fn epilogue(&mut self) -> &mut Expr {
        &mut self.draft.command.epilogue
    }
}

/// Broadcasts operands to one shape.
#[inline(never)]
fn broadcast_together(operands: &mut [Operand]) -> Result<()> {
    let [first, others @ ..] = &*operands else { return Ok(()) };
    let mut shape = first.layout.owned_shape();
    for operand in others {
        let (before, given) = (shape, operand.layout.shape());
        ensure!(shape.grow_to(given), Shape, "{} and {} do not broadcast together", &before, given);
    }
    operands.iter_mut().try_for_each(|operand| stretch(operand, &shape))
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

/// Broadcasts an operand to `shape`.
#[inline]
fn stretch(operand: &mut Operand, shape: &[usize]) -> Result<()> {
    if operand.layout.has_shape(shape) { Ok(()) } else { operand.layout.broadcast(shape) }
}

impl<'m> Engine<'m> {
    /// Submits the command that `write` drafts, and returns its destination.
    ///
    /// A firmware's stack must hold a kernel's frames. So those of `write` are gone before the kernel
    /// runs, and the command may lie in the pool.
    #[inline(never)]
    fn op(&mut self, name: &'static str, dst: Destination, write: Write<'_, 'm>) -> Result<TensorId> {
        if COMMANDS_ON_STACK {
            return self.submit_draft(&mut Draft::new(name, dst), write);
        }
        let mut draft = self.place_draft(name, dst)?;
        let result = self.submit_draft(&mut draft, write);
        self.storages.pool.remove(draft);
        result
    }

    #[inline(never)]
    fn place_draft(&mut self, name: &'static str, dst: Destination) -> Result<Placed<Draft>> {
        self.storages.pool.place_with(
            #[inline(always)]
            || Draft::new(name, dst),
        )
    }

    #[inline(always)]
    fn submit_draft(&mut self, draft: &mut Draft, write: Write<'_, 'm>) -> Result<TensorId> {
        let dst = draft.result;
        let submitted = write(self, draft).and_then(|()| {
            if self.precision() == DType::F16 {
                draft.command.issue_at_f16();
            }
            self.submit(&draft.command)
        });
        submitted.inspect_err(|_| self.discard_result(dst, draft.result))?;
        // Every op asks for its destination, so the null handle is never returned.
        Ok(draft.result.unwrap_or(TensorId(0)))
    }

    /// Makes the draft's destination, or checks the caller's.
    #[inline]
    fn destination(&mut self, draft: &mut Draft, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let tensor = match draft.result {
            Some(tensor) => tensor,
            None => *draft.result.insert(self.empty(dtype, shape)?),
        };
        self.output_of(tensor, dtype, shape)
    }

    /// A tensor as the operand that takes a result of this type and shape.
    #[inline]
    fn output_of(&self, tensor: TensorId, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let out = Operand { access: Access::Write, ..self.input(tensor)? };
        self.check_result(&out, dtype, shape).map(|()| out)
    }

    /// Checks that an operand can take a result of this type and shape.
    #[inline]
    fn check_result(&self, out: &Operand, dtype: DType, shape: &[usize]) -> Result<()> {
        let given = &out.layout;
        ensure!(
            given.dtype == dtype,
            DType,
            "the destination is {} but the result is {}",
            given.dtype,
            dtype
        );
        let same = given.has_shape(shape);
        ensure!(same, Shape, "the destination is {} but the result is {}", given.shape(), shape);
        self.check_output(out)
    }

    /// Begins a map, whose expression the caller writes.
    #[inline]
    fn begin_map<'d>(
        &mut self,
        draft: &'d mut Draft,
        dtype: DType,
        shape: &[usize],
    ) -> Result<&'d mut Command> {
        let out = self.destination(draft, dtype, shape)?;
        draft.begin(OpKind::Map, &host::MAP, &out)
    }

    /// Begins a map whose operands are the tensors among `args`. [`Inputs::give`] must follow.
    ///
    /// Of several faults, a call reports its first input's type, then the shapes, then its destination.
    #[inline]
    fn elementwise<'d>(
        &self,
        draft: &'d mut Draft,
        host: &'static HostKernel,
        args: &[Arg],
    ) -> Result<Inputs<'d>> {
        let command = &mut draft.command;
        command.host = host;
        if draft.result.is_none_or(|dst| self.push_input(command, dst).is_err()) {
            command.push_view(&const { Layout::scalar(DType::U8, 0) }, Operand::NO_STORAGE)?;
        }
        for arg in args {
            if let Arg::Tensor(tensor) = *arg {
                self.push_input(command, tensor)?;
            }
        }
        Ok(Inputs { draft, loaded: 0 })
    }

    /// Submits `count` commands, each of which writes one part of the result, and returns it.
    ///
    /// A refusal of any part leaves the caller's destination as it was. If a device fails between
    /// two parts, the destination reads as an error.
    fn op_in_parts(
        &mut self,
        name: &'static str,
        dst: Destination,
        count: usize,
        write: &mut dyn FnMut(&mut Self, &mut Draft, usize) -> Result<()>,
    ) -> Result<TensorId> {
        if let Some(dst) = dst.filter(|_| count > 1) {
            self.rehearse_parts(name, dst, count, write)?;
        }
        let mut part = 0;
        let mut result = self.op(name, dst, &mut |engine, draft| write(engine, draft, part));
        while let Ok(made) = result
            && part + 1 < count
        {
            part += 1;
            result = self.op(name, Some(made), &mut |engine, draft| write(engine, draft, part));
            if result.is_err() {
                self.abandon(made, dst.is_none());
            }
        }
        result
    }

    /// Gives up a result that some parts have written.
    #[cold]
    #[inline(never)]
    fn abandon(&mut self, result: TensorId, was_made: bool) {
        self.distrust(result);
        if was_made {
            let _ = self.release(result);
        }
    }

    #[inline(never)]
    fn rehearse_parts(
        &mut self,
        name: &'static str,
        dst: TensorId,
        count: usize,
        write: &mut dyn FnMut(&mut Self, &mut Draft, usize) -> Result<()>,
    ) -> Result<()> {
        for part in 0..count {
            self.op(name, Some(dst), &mut |engine, draft| {
                write(engine, draft, part)?;
                engine.rehearse(&draft.command, dst)?;
                // A command without a destination is not submitted.
                draft.command.operands.clear();
                Ok(())
            })?;
        }
        Ok(())
    }

    #[cold]
    fn discard_result(&mut self, dst: Destination, result: Option<TensorId>) {
        if let (None, Some(made)) = (dst, result) {
            let _ = self.release(made);
        }
    }

    /// Runs `rest`, then releases a temporary whatever the outcome.
    fn releasing<T>(&mut self, temporary: TensorId, rest: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = rest(self);
        let released = self.release(temporary);
        result.and_then(|value| released.map(|()| value))
    }

    /// The step that gives `arg` as a `dtype`: a constant, or a load from a new operand of the
    /// command, broadcast to `shape`.
    #[inline]
    fn step(&self, command: &mut Command, arg: Arg, dtype: DType, shape: &[usize]) -> Result<Step> {
        let Arg::Tensor(tensor) = arg else {
            return types::constant(arg, dtype).map(Step::Constant);
        };
        let index = command.operands.len() as u8;
        let operand = self.push_input(command, tensor)?;
        same_type(dtype, operand.layout.dtype)?;
        stretch(operand, shape).map(|()| Step::Load(index))
    }

    /// Appends [`step`](Self::step) to the epilogue, and returns its node.
    #[inline]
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
#[inline(always)]
fn float(command: &mut Command, value: f32) -> Result<u8> {
    command.epilogue.push(DType::F32, Step::Constant(value.to_bits()))
}

/// Appends a u32 constant to the epilogue.
#[inline(always)]
fn word(command: &mut Command, value: u32) -> Result<u8> {
    command.epilogue.push(DType::U32, Step::Constant(value))
}

/// Appends the position of each element in `layout` to the epilogue.
fn position(command: &mut Command, layout: Layout) -> Result<u8> {
    let operand = command.push(Operand::position(layout))?;
    command.epilogue.push(DType::U32, Step::Position(operand))
}

/// Appends an op kind's input, and an epilogue that stores the result as it is.
fn input_and_result(command: &mut Command, input: &Operand, dtype: DType) -> Result<()> {
    command.push(*input)?;
    command.epilogue.push(dtype, Step::Result).map(drop)
}

/// Makes `x` the whole prologue, and its shape the domain.
fn consume(command: &mut Command, x: &Operand) -> Result<()> {
    command.domain = x.layout.owned_shape();
    let operand = command.push(*x)?;
    command.prologue.push(x.layout.dtype, Step::Load(operand)).map(drop)
}
