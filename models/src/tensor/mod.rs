//! The tensors that lowerings work on. Each method issues one of core's ops, or a few.
//!
//! Core computes in 32 bits, so a tensor that the model calls i64, u64 or f64 is *stored* as i32, u32 or f32.

mod elementwise;
mod invocation;
mod make;
mod ops;
mod quantized;
mod read;
mod trace;
mod views;

pub(crate) use invocation::invoke;
pub use invocation::{Argument, Arguments, Invocation, Setting};
pub use make::{check_fit, range_of};
pub use ops::Reduction;
pub use quantized::{Arithmetic, Layer, QuantizedLayer};

use crate::Result;
use crate::compile::program::{BufferId, Program};
use crate::error::ensure;
use crate::limits::{MAX_STEPS, element_count};
use libtensor_core::engine::{Engine, Kind, TensorId};
use libtensor_core::{DType, Layout};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

type CoreResult<T> = libtensor_core::Result<T>;

/// The way to an engine. It is entered for each op, so that the caller's own ops can run in between.
pub trait Door {
    /// Calls `f` once, or fails.
    fn enter(&self, f: &mut dyn FnMut(&mut Engine<'static>)) -> CoreResult<()>;
}

/// Makes the tensors of one application.
#[derive(Clone)]
pub struct Builder(Rc<Application>);

struct Application {
    door: Box<dyn Door>,
    steps: Cell<usize>,
    /// The ops so far, while the model is being compiled.
    trace: RefCell<Option<Program>>,
}

/// When a tensor's values are there. An op's result has the latest origin of its inputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Now: it follows from weights and shapes. Ops on such tensors run at once, on the host.
    Known,
    /// Now: it follows from an input that the caller made constant. Only ops on a few integers run at once.
    Frozen,
    /// When the ops run, and the memory may be the caller's.
    Borrowed,
    /// When the ops run.
    Computed,
}

/// The most elements of a [`Origin::Frozen`] tensor that is taken for a setting, and not for data.
const SETTING_ELEMENTS: usize = 16;

struct Handle {
    builder: Builder,
    id: Cell<TensorId>,
    layout: Layout,
}

impl Drop for Handle {
    fn drop(&mut self) {
        _ = self.builder.engine(|engine| Ok(engine.release(self.id.get())));
    }
}

/// A view with its handle, which the last clone releases.
#[derive(Clone)]
pub struct Tensor {
    handle: Rc<Handle>,
    /// Shared by all views of one storage, which it thus counts. It holds the storage's buffer in a trace.
    whole: Rc<Cell<Option<BufferId>>>,
    dtype: DType,
    origin: Origin,
}

/// The type in which core computes what a model calls `dtype`.
pub fn stored(dtype: DType) -> DType {
    match dtype {
        DType::I64 => DType::I32,
        DType::U64 => DType::U32,
        DType::F64 => DType::F32,
        other => other,
    }
}

impl Builder {
    pub fn new(door: Box<dyn Door>) -> Self {
        Self(Rc::new(Application { door, steps: Cell::new(0), trace: RefCell::new(None) }))
    }

    pub fn engine<T>(&self, f: impl FnOnce(&mut Engine<'static>) -> CoreResult<T>) -> Result<T> {
        let (mut f, mut result) = (Some(f), None);
        self.0.door.enter(&mut |engine| result = f.take().map(|f| f(engine)))?;
        Ok(result.expect("a door that opens calls its function")?)
    }

    /// The context's precision; f32 for a model that is being compiled.
    pub fn precision(&self) -> DType {
        let chosen = self.engine(|engine| Ok(engine.precision()));
        chosen.ok().filter(|_| !self.is_tracing()).unwrap_or(DType::F32)
    }

    pub fn step(&self, count: usize) -> Result<()> {
        let steps = &self.0.steps;
        steps.set(steps.get().saturating_add(count));
        ensure!(steps.get() <= MAX_STEPS, Limit, "the model takes over {MAX_STEPS} steps");
        Ok(())
    }

    /// Takes over a handle. It has the type `like` if that is how it is stored, and else its own.
    pub fn take(&self, id: TensorId, like: DType, origin: Origin) -> Result<Tensor> {
        let layout = self.engine(|engine| engine.layout(id).copied())?;
        let handle = Rc::new(Handle { builder: self.clone(), id: Cell::new(id), layout });
        self.step(1)?;
        element_count(layout.shape())?;
        let dtype = if stored(like) == layout.dtype { like } else { layout.dtype };
        Ok(Tensor { handle, whole: Rc::default(), dtype, origin })
    }

    /// Another handle of one of the caller's tensors.
    pub fn borrow(&self, id: TensorId) -> Result<Tensor> {
        let frozen = self.engine(|engine| engine.residency(id))?.kind == Kind::Constant;
        let alias = self.engine(|engine| engine.view(id, |layout| Ok(*layout)))?;
        self.take(alias, DType::Bool, if frozen { Origin::Frozen } else { Origin::Borrowed })
    }

    /// Issues an op on `inputs`, of which the first decides between i32 and i64 and the like.
    fn issue(&self, inputs: &[&Tensor], op: Invocation) -> Result<Tensor> {
        let origin = origin_of(inputs);
        let id = self.run(origin, op)?;
        let result = self.take(id, inputs.first().map_or(DType::Bool, |first| first.dtype), origin)?;
        if origin == Origin::Computed {
            self.trace(&result, inputs, op)?;
        }
        Ok(result)
    }

    /// Runs an op whose result has this origin.
    fn run(&self, origin: Origin, op: Invocation) -> Result<TensorId> {
        let id = self.engine(|engine| match origin {
            Origin::Computed => (op.run)(engine),
            _ => constant(engine, op.run),
        });
        id.map_err(|error| error.within(op.function))
    }

    /// The tensor that `make` gives from no other, which is known.
    fn known(
        &self,
        name: &str,
        make: impl FnOnce(&mut Engine<'static>) -> CoreResult<TensorId>,
    ) -> Result<Tensor> {
        let id = self.engine(|engine| constant(engine, make)).map_err(|error| error.within(name))?;
        self.take(id, DType::Bool, Origin::Known)
    }
}

/// The origin of an op's result.
fn origin_of(inputs: &[&Tensor]) -> Origin {
    let is_setting = |input: &&Tensor| !input.dtype.is_float() && input.len() <= SETTING_ELEMENTS;
    match inputs.iter().map(|input| input.origin).max().unwrap_or(Origin::Known) {
        Origin::Known => Origin::Known,
        Origin::Frozen if inputs.iter().all(is_setting) => Origin::Frozen,
        _ => Origin::Computed,
    }
}

/// Runs `make` at once, even in a recording, and freezes its result.
fn constant(
    engine: &mut Engine<'static>,
    make: impl FnOnce(&mut Engine<'static>) -> CoreResult<TensorId>,
) -> CoreResult<TensorId> {
    let id = engine.at_once(make)?;
    engine.keep_if(id, |engine| engine.freeze(id))
}

impl Tensor {
    pub fn builder(&self) -> &Builder {
        &self.handle.builder
    }

    pub fn id(&self) -> TensorId {
        self.handle.id.get()
    }

    pub fn layout(&self) -> &Layout {
        &self.handle.layout
    }

    /// The type as the model knows it.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The sizes of a tensor that must have `N` axes.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let shape = self.shape();
        shape
            .try_into()
            .map_err(|_| crate::error::error!(Shape, "a tensor of {N} axes is needed, not {shape:?}"))
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn len(&self) -> usize {
        self.layout().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_known(&self) -> bool {
        self.origin == Origin::Known
    }

    /// An axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        axis_of(axis, self.rank())
    }

    /// The size of an axis that may count from the end.
    pub fn size(&self, axis: i64) -> Result<usize> {
        Ok(self.shape()[self.axis(axis)?])
    }

    /// The same values under a type that is stored alike.
    pub fn retyped(self, dtype: DType) -> Self {
        if stored(dtype) == self.layout().dtype { Self { dtype, ..self } } else { self }
    }

    /// The same tensor, but ops on it run at once only if those on `other` would. A compiled model has
    /// more flash than RAM, so there they always do.
    pub fn no_sooner_than(&self, other: &Self) -> Self {
        let origin = if self.builder().is_tracing() { self.origin } else { self.origin.max(other.origin) };
        Self { origin, ..self.clone() }
    }

    /// A copy for an op on `others` to [`update`](Self::update). It is made at once if that op can run at once.
    fn writable_copy(&self, others: &[&Self]) -> Result<Self> {
        let origin = origin_of(&[&[self], others].concat());
        if origin == Origin::Computed {
            return Self { origin, ..self.clone() }.copy();
        }
        let id = self.builder().engine(|engine| engine.at_once(|engine| engine.copy(None, self.id())))?;
        self.builder().take(id, self.dtype, origin)
    }

    /// Issues an op that writes into this tensor.
    fn update(&self, inputs: &[&Self], op: Invocation) -> Result<()> {
        self.builder().run(self.origin, op)?;
        if self.origin == Origin::Computed { self.builder().trace(self, inputs, op) } else { Ok(()) }
    }

    /// Copies `value` into this tensor, which is a variable.
    pub fn assign(&self, value: &Self) -> Result<()> {
        self.update(&[value], invoke!(Some(self.id()), copy(x = value.id())))
    }

    /// The tensor as the caller gets it: contiguous, of the model's own type, and sharing memory with nothing.
    pub fn into_output(self) -> Result<Self> {
        let alone = Rc::strong_count(&self.whole) == 1 && self.origin == Origin::Computed;
        let storage_bytes = self.builder().engine(|engine| engine.residency(self.id()))?.storage_bytes;
        let layout = self.layout();
        if alone
            && layout.dtype == self.dtype
            && layout.is_contiguous()
            && layout.size_bytes() == storage_bytes
        {
            return Ok(self);
        }
        let (is_stored_alike, dtype) = (layout.dtype == self.dtype, self.dtype);
        let source = Self { origin: Origin::Computed, ..self };
        if is_stored_alike {
            source.copy()
        } else {
            source.op(&[], invoke!(cast(x = source.id(), dtype = dtype)))
        }
    }

    /// Gives the handle away.
    pub fn into_id(self) -> TensorId {
        self.handle.id.replace(TensorId(0))
    }
}

/// An axis among `rank`, which may count from the end.
pub fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let count = rank as i64;
    ensure!((-count..count).contains(&axis), Shape, "a tensor of {rank} axes has no axis {axis}");
    Ok(if axis < 0 { axis + count } else { axis } as usize)
}
