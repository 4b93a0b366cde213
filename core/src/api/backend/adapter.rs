//! A user's backend, in Rust or in C, behind the engine's own trait.

use super::{Backend, Buffer, Command, Fault};
use crate::backend::{
    self as inner, BackendCounters, Bindings, FOREVER, FenceNumber, Plan, Traits, WAIT_TRIES,
};
use crate::error::{Reason, Topic};
use crate::{Error, Result, Status, command, ensure, error};
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// Counts a backend's jobs, and waits for them where [`Backend`] says that the library does.
///
/// Every `unsafe` block below passes the backend what its trait promises, which the engine has checked.
#[repr(C)]
pub struct Adapter<B> {
    backend: B,
    /// The transfers and runs that the device has accepted, and those known to be done.
    queued: FenceNumber,
    done: FenceNumber,
    allocations: u64,
    may_queue: bool,
}

impl<B: Backend + 'static> Adapter<B> {
    /// For a backend that has had no job yet. Unless it `may_queue` them, it is never waited for.
    ///
    /// # Safety
    /// It goes straight to an engine.
    #[inline(always)]
    pub unsafe fn new(backend: B, may_queue: bool) -> Self {
        Self { backend, queued: 0, done: 0, allocations: 0, may_queue }
    }

    #[inline(never)]
    fn finish(&mut self) -> Result<()> {
        inner::Backend::wait(self, self.queued, FOREVER).map(drop)
    }

    /// Counts a transfer or a run, if it was accepted.
    #[inline(never)]
    fn enqueue(&mut self, method: &str, outcome: Result<(), Fault>) -> Result<FenceNumber> {
        outcome.map_err(|fault| failure(method, fault))?;
        self.queued += u64::from(self.may_queue);
        Ok(self.queued)
    }
}

fn failure(method: &str, fault: Fault) -> Error {
    const FAILED: Reason = Reason::about(Topic::Callback, Status::Device, "the backend's {} returned {}");
    match fault {
        Fault::OutOfMemory => error!(Memory, "the device is out of memory"),
        Fault::Lost => error!(Lost, "the device is lost"),
        Fault::Failed(code) => Error::new(&FAILED, &[method.into(), code.into()]).after_writing(),
    }
}

/// The engine passes only buffers that it was given, and none of those is 0.
#[inline(always)]
fn outer(buffer: inner::Buffer) -> Buffer {
    Buffer(NonZeroUsize::new(buffer.0).unwrap_or(NonZeroUsize::MAX))
}

// SAFETY: the public trait asks the same of its implementations.
unsafe impl<B: Backend + 'static> inner::Backend for Adapter<B> {
    fn name(&self) -> &str {
        self.backend.name()
    }

    fn traits(&self) -> Traits {
        Traits { shares_memory: self.backend.shares_memory(), ..Traits::default() }
    }

    fn counters(&self) -> BackendCounters {
        BackendCounters { allocations: self.allocations, ..BackendCounters::default() }
    }

    fn allocate(&mut self, size_bytes: usize) -> Result<inner::Buffer> {
        let no_room = || error!(Memory, "the device has no room for {} bytes", size_bytes);
        let buffer = self.backend.allocate(size_bytes).ok_or_else(no_room)?;
        self.allocations += 1;
        Ok(inner::Buffer(buffer.0.get()))
    }

    fn free(&mut self, buffer: inner::Buffer) {
        // After a passing fault, queued work may still use the buffer.
        for _ in 0..WAIT_TRIES {
            if !self.finish().is_err_and(|error| error.status() != Status::Lost) {
                break;
            }
        }
        // SAFETY: see the struct.
        unsafe { self.backend.free(outer(buffer)) }
    }

    unsafe fn share(&mut self, memory: NonNull<[u8]>, writable: bool) -> Option<inner::Buffer> {
        if !self.backend.shares_memory() {
            return None;
        }
        // SAFETY: see the struct.
        unsafe { self.backend.share(memory, writable) }.map(|buffer| inner::Buffer(buffer.0.get()))
    }

    fn map(&mut self, buffer: inner::Buffer, size_bytes: usize) -> Result<NonNull<u8>> {
        self.finish()?;
        // SAFETY: see the struct.
        let address = unsafe { self.backend.map(outer(buffer), size_bytes) };
        address.ok_or_else(|| error!(Device, "the backend's map returned null"))
    }

    fn unmap(&mut self, buffer: inner::Buffer, size_bytes: usize) -> Result<()> {
        // SAFETY: see the struct.
        unsafe { self.backend.unmap(outer(buffer), size_bytes) };
        Ok(())
    }

    unsafe fn upload(
        &mut self,
        from: NonNull<[u8]>,
        to: inner::Buffer,
        offset_bytes: usize,
    ) -> Result<FenceNumber> {
        // SAFETY: see the struct.
        let outcome = unsafe { self.backend.upload(outer(to), offset_bytes, from) };
        self.enqueue("upload", outcome)
    }

    unsafe fn download(
        &mut self,
        from: inner::Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<FenceNumber> {
        // SAFETY: see the struct.
        let outcome = unsafe { self.backend.download(outer(from), offset_bytes, to) };
        self.enqueue("download", outcome)
    }

    fn fence(&mut self) -> Result<FenceNumber> {
        Ok(self.queued)
    }

    fn wait(&mut self, fence: FenceNumber, timeout_ns: u64) -> Result<bool> {
        ensure!(fence <= self.queued, Argument, "the device gave no such fence");
        if fence > self.done {
            let timeout_ns = (timeout_ns != FOREVER).then_some(timeout_ns);
            let fault = match self.backend.wait(fence, timeout_ns) {
                Ok(true) => {
                    self.done = fence;
                    return Ok(true);
                }
                Ok(false) if timeout_ns.is_some() => return Ok(false),
                Ok(false) => Fault::Failed(Status::Timeout as i32),
                Err(fault) => fault,
            };
            return Err(failure("wait", fault));
        }
        Ok(true)
    }

    fn supports(&self, command: &command::Command) -> bool {
        Command::is_offered(command) && self.backend.supports(Command::of(command))
    }

    unsafe fn run(&mut self, command: &command::Command, _: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        let operands = bindings.operands;
        // SAFETY: see the struct. Both types of buffer are one word, in which 0 stands for none.
        let outcome = unsafe {
            let buffers = core::slice::from_raw_parts(operands.as_ptr().cast(), operands.len());
            self.backend.run(Command::of(command), buffers)
        };
        self.enqueue("run", outcome).map(drop)
    }
}
