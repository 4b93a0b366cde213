//! What every entry point does: take the context, run, and turn the result into its C form.

use crate::errors::{TENSOR_OK, tensor_status};
use crate::types::tensor_context;
use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use libtensor_core::capacities::HOSTED;
use libtensor_core::engine::Engine;
use libtensor_core::error::WORDS;
use libtensor_core::float_mode::DefaultFloatMode;
use libtensor_core::{Error, Result, Status, error};

/// In [`Shell::state`]. Any other value is no context.
pub(crate) const IDLE: u32 = 0x7e50_1d1e;
const BUSY: u32 = 0x7e50_b5b5;

/// What a `tensor_context *` points at.
#[repr(C)]
pub(crate) struct Shell {
    pub state: AtomicU32,
    /// A call found the context busy, and so could not leave its error.
    pub refused: AtomicBool,
    /// A model is being applied, and leaves the context between its ops.
    pub in_model: AtomicBool,
    /// The tensors that are exported by DLPack.
    pub exports: crate::exchange::Exports,
    /// Belongs to the call that made `state` busy.
    pub inner: UnsafeCell<Inner>,
}

#[repr(C)]
pub(crate) struct Inner {
    pub error: Option<Error>,
    /// The call that left the error, which on bare metal has no room for its name.
    pub failed_call: Option<Name>,
    pub engine: Engine<'static>,
}

/// An entry point's name, without `tensor_`.
pub(crate) type Name = &'static &'static str;

/// The right to use a context, until it is dropped.
pub(crate) struct Entered<'a>(pub &'a Shell);

impl<'a> Entered<'a> {
    pub fn new(cx: Option<&'a mut tensor_context>) -> Result<Self, Status> {
        // The C type has no size, so that two threads' references to it claim no memory.
        let address = cx.map_or(0, |cx| core::ptr::from_mut(cx).addr());
        let shell = core::ptr::with_exposed_provenance::<Shell>(address);
        // SAFETY: a context pointer is null or came from `tensor_init`, which exposed it.
        let shell = if shell.is_aligned() { unsafe { shell.as_ref() } } else { None };
        let shell = shell.ok_or(Status::Argument)?;
        match take(&shell.state) {
            Ok(_) => {
                let mut entered = Self(shell);
                entered.inner().engine.notice_fork();
                shell.exports.collect(&mut entered.inner().engine);
                Ok(entered)
            }
            Err(BUSY) => {
                shell.refused.store(true, Ordering::Relaxed);
                Err(Status::Busy)
            }
            Err(_) => Err(Status::Argument),
        }
    }

    #[inline]
    pub fn inner(&mut self) -> &mut Inner {
        // SAFETY: only the holder of the busy state has an `Entered`.
        unsafe { &mut *self.0.inner.get() }
    }

    /// Runs `f` on the engine, and leaves the context.
    #[inline(always)]
    pub fn run<T, R: Outcome<T>>(
        mut self,
        name: Name,
        f: impl FnOnce(&mut Engine<'static>) -> Result<T>,
    ) -> R {
        let _mode = DefaultFloatMode::enter();
        match f(&mut self.inner().engine) {
            Ok(value) => R::success(value),
            Err(error) => R::failure(self.fail(name, error)),
        }
    }

    /// The last error.
    pub fn error(&mut self) -> &mut Option<Error> {
        if self.0.refused.load(Ordering::Relaxed) {
            self.0.refused.store(false, Ordering::Relaxed);
            self.name_failure(None);
            self.inner().error = Some(error!(Busy, "the context was in use by another thread or a callback"));
        }
        &mut self.inner().error
    }

    /// Notes an error, unless it only echoes the last, and returns the status of the one that stands.
    #[cold]
    #[inline(never)]
    fn fail(mut self, name: Name, error: Error) -> Status {
        let error = match *self.error() {
            Some(earlier) if error.is_null_handle() => earlier,
            _ => {
                self.name_failure(Some(name));
                let error = if HOSTED { self.inner().engine.in_layer(error) } else { error };
                error.in_call(name)
            }
        };
        let inner = self.inner();
        inner.error = Some(error);
        inner.engine.report(&error);
        error.status()
    }

    /// Without the words of errors, the names of calls are left out too.
    #[inline(always)]
    fn name_failure(&mut self, name: Option<Name>) {
        if WORDS {
            self.inner().failed_call = name;
        }
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        leave(&self.0.state);
    }
}

fn leave(state: &AtomicU32) {
    state.store(IDLE, Ordering::Release);
}

/// Makes an idle context busy, or fails with the state that it has.
#[inline]
fn take(state: &AtomicU32) -> Result<u32, u32> {
    #[cfg(target_has_atomic = "32")]
    return state.compare_exchange(IDLE, BUSY, Ordering::Acquire, Ordering::Relaxed);
    // Without compare-and-swap this stops callbacks and interrupts, but not a pre-empting thread.
    #[cfg(not(target_has_atomic = "32"))]
    match state.load(Ordering::Acquire) {
        IDLE => {
            state.store(BUSY, Ordering::Relaxed);
            Ok(IDLE)
        }
        found => Err(found),
    }
}

/// What an entry point returns for a `T`, and for a failure.
pub(crate) trait Outcome<T> {
    fn success(value: T) -> Self;
    fn failure(status: Status) -> Self;
}

impl Outcome<()> for tensor_status {
    #[inline]
    fn success((): ()) -> Self {
        TENSOR_OK
    }

    #[inline]
    fn failure(status: Status) -> Self {
        status as Self
    }
}

impl Outcome<NonNull<u8>> for *mut c_void {
    fn success(address: NonNull<u8>) -> Self {
        address.as_ptr().cast()
    }

    fn failure(_: Status) -> Self {
        core::ptr::null_mut()
    }
}

/// Takes the context, and [runs](Entered::run) `f`.
#[inline(always)]
pub(crate) fn call<T, R: Outcome<T>>(
    cx: Option<&mut tensor_context>,
    name: Name,
    f: impl FnOnce(&mut Engine<'static>) -> Result<T>,
) -> R {
    match Entered::new(cx) {
        Ok(entered) => entered.run(name, f),
        Err(status) => R::failure(status),
    }
}
