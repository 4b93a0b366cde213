//! ONNX and TFLite models, as functions of tensors.
//!
//! Applying a model issues its ops on the current device. So inside a recording it fuses with the caller's own:
//!
//! ```no_run
//! let cx = libtensor::context()?;
//! let net = libtensor::model::open(&cx, "classifier.onnx", Default::default())?;
//! let frame = cx.empty::<u8>(&[1, 224, 224, 3])?;
//! let (step, best) = cx.record(|| {
//!     let image = frame.permute(&[0, 3, 1, 2])?.cast::<f32>()?.div(255.0)?;
//!     net.apply(&[image.as_dyn()])?[0].argmax(&[], false)
//! })?;
//! frame.lend(&[0; 224 * 224 * 3], || step.replay())?;
//! println!("class {}", best.item()?);
//! # Ok::<(), libtensor::Error>(())
//! ```
//!
//! `docs/models.md` has the rules and the limits, and `docs/model-ops.md` the ops.

use crate::files;
use crate::memory::page_bytes;
use core::ptr::NonNull;
use libtensor_core::api::{Context, Tensor};
use libtensor_core::engine::{Engine, TensorId};
use libtensor_core::{Result, ensure};
use libtensor_models::{self as models, Bytes, CustomOp, Door};
use std::borrow::Cow;
use std::fs::File;
use std::path::Path;

pub use models::{
    Attribute, Axis, CompileOptions, Compiled, Format, Node, Port, Quantization, Summary, supported_ops,
};

/// An op of the caller's: from its node and inputs, which a model may leave out, to one tensor for each output.
type Op = dyn for<'c> Fn(&'c Context, &Node, &[Option<Tensor<'c>>]) -> Result<Vec<Tensor<'c>>>;

/// How to open a model. Start from `default()`.
#[derive(Default)]
#[non_exhaustive]
pub struct Options {
    /// Whether a model with unsupported ops opens all the same. It can then be looked at, but not applied.
    pub allow_unsupported: bool,
    ops: Vec<(String, Box<Op>)>,
}

impl Options {
    /// Supplies the op with this name, such as `com.example.Fancy`, or replaces ours.
    ///
    /// `op` runs whenever the model is applied, and issues ops as any other code does. So in a recording they
    /// are recorded, and it must not read values. What the model calls i64 reaches it as i32, and f64 as f32.
    #[must_use]
    pub fn op(
        mut self,
        name: &str,
        op: impl for<'c> Fn(&'c Context, &Node, &[Option<Tensor<'c>>]) -> Result<Vec<Tensor<'c>>> + 'static,
    ) -> Self {
        self.ops.push((name.to_owned(), Box::new(op)));
        self
    }
}

impl core::fmt::Debug for Options {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Options").field("allow_unsupported", &self.allow_unsupported).finish_non_exhaustive()
    }
}

/// An open model. Recordings that use its weights keep them after it is dropped.
pub struct Model<'c> {
    context: &'c Context,
    model: models::Model,
}

/// A context that outlives the [`Model`] which holds this.
#[derive(Clone, Copy)]
struct Borrowed(NonNull<Context>);

impl Borrowed {
    fn get(&self) -> &Context {
        // SAFETY: only a model and its applications hold this, and the model borrows the context.
        unsafe { self.0.as_ref() }
    }

    fn call(&self, op: &Op, node: &Node, inputs: &[Option<TensorId>]) -> Result<Vec<TensorId>> {
        let context = self.get();
        // SAFETY: it only makes a handle, which its receiver owns.
        let alias =
            |id| unsafe { context.with_engine(&APPLY, |engine| engine.view(id, |layout| Ok(*layout))) };
        // SAFETY: nothing else has the new handle.
        let tensor = |id| unsafe { context.tensor_from_engine(&APPLY, alias(id)?) };
        let inputs: Vec<_> =
            inputs.iter().map(|input| input.map(tensor).transpose()).collect::<Result<_>>()?;
        let (outputs, wanted) = (op(context, node, &inputs)?, node.output_count());
        ensure!(outputs.len() == wanted, Argument, "the op gave {} outputs, not {}", outputs.len(), wanted);
        let aliases: Vec<_> = outputs.iter().map(|output| tensor(output.id())).collect::<Result<_>>()?;
        Ok(aliases.into_iter().map(|output| core::mem::ManuallyDrop::new(output).id()).collect())
    }
}

impl Door for Borrowed {
    fn enter(&self, f: &mut dyn FnMut(&mut Engine<'static>)) -> Result<()> {
        // SAFETY: a model issues ops, releases only its own handles, and closes the scopes that it opens.
        // The weights that it leaves in the engine are kept by an `Arc`.
        unsafe {
            self.get().with_engine(&APPLY, |engine| {
                f(engine);
                Ok(())
            })
        }
    }
}

const APPLY: &str = "model_apply";

/// Reads an ONNX or TFLite file, telling them apart by their contents, and any external data beside it.
pub fn open(context: &Context, path: impl AsRef<Path>, options: Options) -> Result<Model<'_>> {
    let read = |path: &Path| File::open(path).and_then(files::read).map(shared);
    Model::new(context, options, |options| models::Model::from_path(path.as_ref(), &read, options))
}

/// [`open`] without reading the files: they are mapped, as the C API does.
///
/// # Safety
/// No program changes or cuts them in place while the model is open or a recording uses its weights.
pub unsafe fn map(context: &Context, path: impl AsRef<Path>, options: Options) -> Result<Model<'_>> {
    // SAFETY: the caller's promise.
    Model::new(context, options, |options| unsafe { map_unattached(path.as_ref(), options) })
}

/// [`open`] for a file in memory, which is a `Vec<u8>` or a static slice.
pub fn open_bytes(
    context: &Context,
    bytes: impl Into<Cow<'static, [u8]>>,
    options: Options,
) -> Result<Model<'_>> {
    Model::new(context, options, |options| models::Model::from_bytes(&Bytes::new(bytes.into()), options))
}

/// [`map`], for the C API.
///
/// # Safety
/// As for [`map`].
#[doc(hidden)]
pub unsafe fn map_unattached(path: &Path, options: models::Options) -> models::Result<models::Model> {
    let map = |path: &Path| {
        let file = File::open(path)?;
        let is_mapped = file.metadata()?.is_file();
        // SAFETY: the caller's promise.
        let bytes = shared(unsafe { files::mapped(file) }?);
        Ok(if is_mapped { bytes.pageable(page_out) } else { bytes })
    };
    models::Model::from_path(path, &map, options)
}

/// Lets the whole pages within a part of a mapped file leave the process. A read would bring them back.
fn page_out(part: &[u8]) {
    let skipped = part.as_ptr().addr().wrapping_neg() % page_bytes();
    let len = part.len().saturating_sub(skipped) / page_bytes() * page_bytes();
    // SAFETY: the pages are those of a shared mapping that is only read, so their contents stay the same.
    unsafe { libc::madvise(part.as_ptr().wrapping_add(skipped).cast_mut().cast(), len, libc::MADV_DONTNEED) };
}

fn shared(bytes: files::Bytes) -> Bytes {
    struct Unboxed(files::Bytes);

    impl AsRef<[u8]> for Unboxed {
        fn as_ref(&self) -> &[u8] {
            (*self.0).as_ref()
        }
    }
    Bytes::new(Unboxed(bytes))
}

impl<'c> Model<'c> {
    fn new(
        context: &'c Context,
        Options { allow_unsupported, ops }: Options,
        open: impl FnOnce(models::Options) -> models::Result<models::Model>,
    ) -> Result<Self> {
        let borrowed = Borrowed(context.into());
        let wrap = |op: Box<Op>| -> CustomOp {
            Box::new(move |node, inputs| Ok(borrowed.call(&*op, node, inputs)?))
        };
        let ops = ops.into_iter().map(|(name, op)| (name, wrap(op))).collect();
        let model = reported(context, &"model_open", open(models::Options { ops, allow_unsupported }))?;
        Ok(Self { context, model })
    }

    /// What it takes, in order.
    pub fn inputs(&self) -> &[Port] {
        self.model.inputs()
    }

    /// What it gives, in order.
    pub fn outputs(&self) -> &[Port] {
        self.model.outputs()
    }

    /// Its ops and weights, and what would not run.
    pub fn summary(&self) -> Summary {
        self.model.summary()
    }

    /// Issues the model's ops on the current device, at the shapes of these inputs. Each output is new and contiguous.
    ///
    /// An input may be any view, and may be i32 where the model takes i64. A node that needs values, as `NonZero`
    /// does, reads them back; a recording refuses that as [`State`](crate::Status::State), naming the node.
    pub fn apply(&self, inputs: &[&Tensor<'_>]) -> Result<Vec<Tensor<'c>>> {
        let ids: Vec<_> = inputs.iter().map(|input| input.id()).collect();
        // SAFETY: the model knows only this context.
        let outputs = unsafe { self.model.apply(Box::new(Borrowed(self.context.into())), &ids) };
        let outputs = reported(self.context, &APPLY, outputs)?;
        // SAFETY: the model has given the handles away.
        outputs.into_iter().map(|id| unsafe { self.context.tensor_from_engine(&APPLY, id) }).collect()
    }

    /// The model at fixed shapes as C source, for firmware. What cannot be compiled is refused, naming the node.
    pub fn compile(&self, options: &CompileOptions) -> Result<Compiled> {
        // SAFETY: the model knows only this context.
        let compiled = unsafe { self.model.compile(Box::new(Borrowed(self.context.into())), options) };
        reported(self.context, &"model_compile", compiled)
    }

    /// Gives a streaming model's variables their first values again, in its recordings too.
    pub fn reset(&self) -> Result<()> {
        // SAFETY: the model knows only this context, and ends the scopes that it opens.
        unsafe { self.context.with_engine(&"model_reset", |engine| self.model.reset(engine)) }
    }
}

/// Names a failure and reports it, which fails an open recording.
fn reported<T>(context: &Context, name: &'static &'static str, result: models::Result<T>) -> Result<T> {
    // SAFETY: the closure does not touch the engine.
    result.or_else(|error| unsafe { context.with_engine(name, |_| Err(error.into())) })
}

impl core::fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
    }
}

impl Drop for Model<'_> {
    fn drop(&mut self) {
        // SAFETY: the model knows only this context.
        _ = Borrowed(self.context.into()).enter(&mut |engine| unsafe { self.model.close(engine) });
    }
}
