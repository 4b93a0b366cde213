//! The context: its memory, its settings, and the one door to the engine.

#![allow(unsafe_code)]

use super::{Lifetime, Limits, Name};
use crate::engine::{Engine, Growth, Owner};
use crate::float_mode::DefaultFloatMode;
use crate::host::Workers;
use crate::{DType, Error, Result, error};
use core::cell::RefCell;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::NonNull;

/// Tensors, devices and recordings, kept in memory that the caller gives.
///
/// One thread uses it at a time. A call from inside another (from a formatter or a trace callback,
/// say) fails as [`Busy`](crate::Status::Busy), and what is dropped there stays until the context ends.
pub struct Context {
    /// Its borrows last until it is dropped, not for good.
    engine: ManuallyDrop<RefCell<Engine<'static>>>,
    owner: Option<Owner>,
}

// SAFETY: the engine's pointers lead into its own memory, or into memory that is static or kept by an
// `Arc`. Backends, workers and trace callbacks are `Send`, and the unsafe ways in ask the same of whatever
// else they add. A loan, a map and a profile borrow the context, so it does not move while they last.
unsafe impl Send for Context {}

impl Drop for Context {
    /// If the engine's end panics, a device may still be using the memory, which is then leaked.
    fn drop(&mut self) {
        // SAFETY: the engine is dropped once, and `from_raw` was promised that the owner may be called then.
        unsafe {
            ManuallyDrop::drop(&mut self.engine);
            give_back(self.owner);
        }
    }
}

/// # Safety
/// Nothing uses the owner's memory any more, and this is its only call.
unsafe fn give_back(owner: Option<Owner>) {
    if let Some(Owner { release, data }) = owner {
        // SAFETY: the caller's promise.
        unsafe { release(data) };
    }
}

impl Context {
    /// A context whose tables need [`Limits::table_bytes`] or [`Limits::small_table_bytes`], and whose
    /// host data goes into `pool`.
    ///
    /// The memory is static because a device may go on writing to it if the context is leaked.
    /// For any other memory there is [`scoped`](Self::scoped).
    pub fn new(
        tables: &'static mut [MaybeUninit<u8>],
        pool: &'static mut [MaybeUninit<u8>],
        limits: &Limits,
    ) -> Result<Self> {
        // SAFETY: the memory is ours for good.
        unsafe { Self::from_raw(tables.into(), pool.into(), limits, Growth::default(), None) }
    }

    /// Runs `f` with a context in borrowed memory, and ends the context before returning.
    pub fn scoped<R>(
        tables: &mut [MaybeUninit<u8>],
        pool: &mut [MaybeUninit<u8>],
        limits: &Limits,
        f: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: `f` cannot move or keep the context, which is dropped here, also on a panic.
        let context = unsafe { Self::from_raw(tables.into(), pool.into(), limits, Growth::default(), None) }?;
        f(&context)
    }

    /// A context in memory that goes back to `owner` when the context ends, or at once on failure.
    ///
    /// # Safety
    /// The two regions are apart, and valid and untouched by others until the context is dropped
    /// (for good, if it is leaked), and so is what they grow from. That and `owner` may be called on any thread.
    #[doc(hidden)]
    pub unsafe fn from_raw(
        mut tables: NonNull<[MaybeUninit<u8>]>,
        mut pool: NonNull<[MaybeUninit<u8>]>,
        limits: &Limits,
        growth: Growth<'static>,
        owner: Option<Owner>,
    ) -> Result<Self> {
        // SAFETY: the caller's promise. Every write that this API starts covers its whole view.
        match unsafe { Engine::growing(tables.as_mut(), pool.as_mut(), limits, 0, growth) } {
            Ok(engine) => Ok(Self { engine: ManuallyDrop::new(RefCell::new(engine)), owner }),
            Err(error) => {
                // SAFETY: there is no engine, and no context that would call it again.
                unsafe { give_back(owner) };
                Err(error.in_call(&"context"))
            }
        }
    }

    /// Runs `f` on the engine. Its error is named and reported, which fails an open recording.
    #[inline]
    pub(crate) fn call<R>(&self, name: Name, f: impl FnOnce(&mut Engine<'static>) -> Result<R>) -> Result<R> {
        let Ok(mut engine) = self.engine.try_borrow_mut() else { return Err(busy(name)) };
        engine.notice_fork();
        let _mode = DefaultFloatMode::enter();
        f(&mut engine).map_err(|error| reported(&mut engine, error, name))
    }

    /// Runs `f` on the engine beneath, for extensions. An error gets `name`, and fails an open recording.
    ///
    /// # Safety
    /// `f` keeps the contract of [`Engine::new`]. It does not release, resize, unmap or rebind what
    /// a value of this API owns, and opens no scope and ends no recording. What it leaves in the
    /// engine may be used on another thread, and borrows nothing for less than the context's life.
    #[doc(hidden)]
    pub unsafe fn with_engine<R>(
        &self,
        name: &'static &'static str,
        f: impl FnOnce(&mut Engine<'static>) -> Result<R>,
    ) -> Result<R> {
        self.call(name, f)
    }

    /// Makes an op that would move bytes between devices fail, until
    /// [`Tensor::sync`](super::Tensor::sync) has moved them.
    pub fn set_strict(&self, strict: bool) -> Result<()> {
        self.call(&"set_strict", |engine| {
            engine.set_strict(strict);
            Ok(())
        })
    }

    /// Lets an op that the current device lacks run on the host. [`counters`](Self::counters) counts them.
    pub fn set_fallback(&self, allowed: bool) -> Result<()> {
        self.call(&"set_fallback", |engine| {
            engine.set_fallback(allowed);
            Ok(())
        })
    }

    /// Lets the convolutions that are recorded from now on use Winograd's algorithm, as at first, or not.
    /// It is faster for many 3×3 layers, but errs by up to 3e-5 of the largest output, and spreads a NaN.
    pub fn set_winograd(&self, allowed: bool) -> Result<()> {
        self.call(&"set_winograd", |engine| {
            engine.set_winograd(allowed);
            Ok(())
        })
    }

    /// Trades speed for memory in the recordings that end or are tuned from now on; it is off at first.
    ///
    /// A recording keeps a rearranged copy of constant weights. With `compact`, it keeps none that is larger than
    /// the original: there is no Winograd's algorithm, and f16, bf16 and block types are widened anew in each replay.
    pub fn set_compact_weights(&self, compact: bool) -> Result<()> {
        self.call(&"set_compact_weights", |engine| {
            engine.set_compact_weights(compact);
            Ok(())
        })
    }

    /// Chooses [`DType::F32`], as at first, or [`DType::F16`] for what is issued from now on. Bare metal ignores it.
    ///
    /// At f16, a matmul, a convolution or an attention of f16 tensors may multiply in f16, and add short runs of
    /// products in f16 too. A model that is applied keeps its f32 weights and activations as f16.
    pub fn set_precision(&self, precision: DType) -> Result<()> {
        self.call(&"set_precision", |engine| engine.set_precision(precision))
    }

    /// Names the ops that follow, until it is called again; `""` ends that. Errors, profiles, launch events
    /// and printed recordings show the name. One of more than 255 bytes keeps its end. Bare metal ignores it.
    pub fn set_layer(&self, name: &str) -> Result<()> {
        self.call(&"set_layer", |engine| engine.set_layer(name))
    }

    /// Spreads the host's work over a parallel-for, such as `libtensor::ThreadPool`. It fails as
    /// [`State`](crate::Status::State) while there are recordings, since they are planned for their workers.
    pub fn set_parallel(&self, workers: impl Workers + Send + 'static) -> Result<()> {
        self.call(&"set_parallel", |engine| engine.set_workers(Some(workers)))
    }

    /// For the hosted crate, which takes the name from the environment.
    #[doc(hidden)]
    pub fn set_instruction_set(&self, name: &str) -> Result<()> {
        self.call(&"set_instruction_set", |engine| engine.set_instruction_set(name))
    }

    /// Gives each block an offset, a multiple of `align_bytes`, such that blocks alive at the same
    /// step do not overlap. Returns the size of the [`arena`](Self::arena) that holds them.
    pub fn plan_arena(&self, blocks: &mut [Lifetime], align_bytes: usize) -> Result<usize> {
        self.call(&"plan_arena", |engine| engine.plan_arena(blocks, align_bytes))
    }
}

impl core::fmt::Debug for Context {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}

#[cold]
fn busy(name: Name) -> Error {
    error!(Busy, "the context is inside another call").in_call(name)
}

#[cold]
fn reported(engine: &mut Engine<'_>, error: Error, name: Name) -> Error {
    let error = engine.in_layer(error).in_call(name);
    engine.report(&error);
    error
}
