//! Your own backend: an accelerator or a DMA engine as a device, with views, coherence and recordings as on any other.
//!
//! Implement [`Backend`], [`open`] it on a context, and run the self-[`test()`] on the board. It needs no
//! allocator, and can do all that C's `tensor_backend` can.
//!
//! This device has 8 KiB of its own and runs no commands, so ops fall back to the host:
//!
//! ```
//! use core::{mem::MaybeUninit, num::NonZeroUsize, ptr::NonNull};
//! use libtensor_core::api::backend::{self, Backend, Buffer, Fault};
//! use libtensor_core::api::{Context, Limits};
//!
//! /// A buffer is a bank's index plus one.
//! struct Banks {
//!     bytes: [[u8; 1024]; 8],
//!     taken: [bool; 8],
//! }
//!
//! // SAFETY: banks do not overlap, and each transfer is whole and done when it returns.
//! unsafe impl Backend for Banks {
//!     fn name(&self) -> &str {
//!         "banks"
//!     }
//!
//!     fn allocate(&mut self, size_bytes: usize) -> Option<Buffer> {
//!         let bank = self.taken.iter().position(|taken| !taken).filter(|_| size_bytes <= 1024)?;
//!         self.taken[bank] = true;
//!         NonZeroUsize::new(bank + 1).map(Buffer)
//!     }
//!
//!     unsafe fn free(&mut self, buffer: Buffer) {
//!         self.taken[buffer.0.get() - 1] = false;
//!     }
//!
//!     unsafe fn upload(&mut self, buffer: Buffer, offset: usize, from: NonNull<[u8]>) -> Result<(), Fault> {
//!         let to = &mut self.bytes[buffer.0.get() - 1][offset..];
//!         // SAFETY: the library passes valid memory, and a range that lies in the buffer.
//!         unsafe { to.as_mut_ptr().copy_from(from.as_ptr().cast(), from.len()) };
//!         Ok(())
//!     }
//!
//!     unsafe fn download(&mut self, buffer: Buffer, offset: usize, to: NonNull<[u8]>) -> Result<(), Fault> {
//!         let from = &self.bytes[buffer.0.get() - 1][offset..];
//!         // SAFETY: likewise.
//!         unsafe { from.as_ptr().copy_to(to.as_ptr().cast(), to.len()) };
//!         Ok(())
//!     }
//! }
//!
//! const LIMITS: Limits = Limits::new(16, 16, 4);
//! let mut tables = [MaybeUninit::uninit(); LIMITS.table_bytes()];
//! let mut pool = [MaybeUninit::uninit(); 128 << 10];
//! Context::scoped(&mut tables, &mut pool, &LIMITS, |cx| {
//!     let device = backend::open(cx, Banks { bytes: [[0; 1024]; 8], taken: [false; 8] })?;
//!     assert_eq!(backend::test(device)?, 0); // it passes, and accepts no command
//!     cx.use_device(device)?;
//!     cx.set_fallback(true)?;
//!     let x = cx.from_slice(&[2], &[1.0f32, 2.0])?;
//!     x.sync(device)?;
//!     assert_eq!(x.add(&x)?.to_array()?, [2.0, 4.0]);
//!     Ok(())
//! })?;
//! # Ok::<(), libtensor_core::Error>(())
//! ```

#![allow(unsafe_code)]

mod adapter;
mod command;

#[doc(hidden)]
pub use adapter::Adapter;
pub use command::{Command, CommandKind, InputLevels, Step, StepKind, Window};

use super::{Context, Device};
use crate::Result;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// A backend's name for a piece of its memory, such as an address or an index. The library never follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Buffer(pub NonZeroUsize);

/// Why a backend's method failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It ran out of memory, and wrote nothing. The call fails as [`Memory`](crate::Status::Memory).
    OutOfMemory,
    /// The device is gone for good, and touches no host memory any more. Calls fail as [`Lost`](crate::Status::Lost).
    Lost,
    /// A passing fault, with a code of your own for the message. The bytes that the method was to write count
    /// as unwritten, and the call fails as [`Device`](crate::Status::Device).
    Failed(i32),
}

/// A device with its own buffers and one in-order queue. The library decides what moves and when.
///
/// | if the device | also implement |
/// |---|---|
/// | works while the CPU goes on | [`wait`](Self::wait) |
/// | shares RAM with the CPU | [`shares_memory`](Self::shares_memory), [`map`](Self::map) and [`unmap`](Self::unmap) |
/// | can read your memory, such as weights in flash | those and [`share`](Self::share) |
/// | runs ops | [`supports`](Self::supports) and [`run`](Self::run) |
///
/// Methods run inside the call that needs them, so calls on the same context fail as
/// [`Busy`](crate::Status::Busy) there. Later versions may add methods that have a default.
///
/// # Safety
///
/// Safe code reads what a backend writes, so an implementation keeps to what each method says, and:
///
/// - A transfer or a command touches only the bytes that it is given, and none once it is done. Unless it
///   reports a fault, it writes all that it was to write. One that returns a fault is not queued.
/// - Once [`wait`](Self::wait) has reported [`Fault::Lost`], or any other fault three times in a row, the queued jobs
///   touch no memory any more. The library may then treat them as waited for, and release what they use.
/// - A buffer overlaps no other, unless both come from [`share`](Self::share).
/// - No method unwinds.
///
/// In return, the library passes only this backend's live buffers, and ranges that lie in them and are not empty.
/// That is what the `unsafe` methods ask of their caller, besides what they state.
pub unsafe trait Backend {
    /// The device's name, for messages.
    fn name(&self) -> &str;

    /// A buffer with any contents, or `None` if memory is short. `size_bytes` is never 0. If the device runs
    /// commands, align the buffer to 16 bytes.
    fn allocate(&mut self, size_bytes: usize) -> Option<Buffer>;

    /// Takes back a buffer from [`allocate`](Self::allocate) or [`share`](Self::share).
    ///
    /// # Safety
    /// The caller has waited for the queued work, or seen three waits in a row fail. It does not use the buffer again.
    unsafe fn free(&mut self, buffer: Buffer);

    /// Copies from the host into a buffer. Either side may have any alignment, and `from` may be in flash.
    ///
    /// # Safety
    /// `from` stays valid and unchanged until the copy is done. Gaps between a view's elements may be uninitialised.
    unsafe fn upload(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        from: NonNull<[u8]>,
    ) -> Result<(), Fault>;

    /// Copies from a buffer to the host. Either side may have any alignment.
    ///
    /// # Safety
    /// `to` stays valid and untouched until the copy is done. It may be uninitialised.
    unsafe fn download(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<(), Fault>;

    /// Waits until the first `count` jobs are done (waiting for all will do), or says `false` after `timeout_ns`.
    /// A time-out of 0 polls, and `None` never runs out.
    ///
    /// A job is a call of [`upload`](Self::upload), [`download`](Self::download) or [`run`](Self::run) that succeeds.
    /// With this method they may queue their work and return; it must happen in that order. Without it,
    /// each is done when it returns.
    fn wait(&mut self, count: u64, timeout_ns: Option<u64>) -> Result<bool, Fault> {
        let _ = (count, timeout_ns);
        Ok(true)
    }

    /// Whether the host uses the device's buffers through [`map`](Self::map), in place of copies. The answer never changes.
    fn shares_memory(&self) -> bool {
        false
    }

    /// Invalidates the host's cache over a buffer, and returns its address, aligned to 8 bytes; `None` is a fault.
    /// The host may read and write all `size_bytes` there until the buffer is unmapped or freed.
    ///
    /// # Safety
    /// The caller has waited for the queued work, and `size_bytes` is the buffer's size.
    unsafe fn map(&mut self, buffer: Buffer, size_bytes: usize) -> Option<NonNull<u8>> {
        let _ = (buffer, size_bytes);
        None
    }

    /// Undoes [`map`](Self::map) before the device uses the buffer again: cleans the host's cache over it.
    ///
    /// # Safety
    /// The buffer is mapped, and `size_bytes` is its size.
    unsafe fn unmap(&mut self, buffer: Buffer, size_bytes: usize) {
        let _ = (buffer, size_bytes);
    }

    /// A buffer that *is* this host memory, after cleaning the cache over it; or `None`, to have it copied.
    /// [`map`](Self::map) must return the same address for that buffer. Memory that is not `writable` is never written.
    ///
    /// # Safety
    /// The memory stays valid until the buffer is freed.
    unsafe fn share(&mut self, memory: NonNull<[u8]>, writable: bool) -> Option<Buffer> {
        let _ = (memory, writable);
        None
    }

    /// Whether the device can run a command; it gives the same answer each time. A recording also offers commands
    /// fused, or with other strides and offsets, and on a no keeps those that were accepted.
    ///
    /// Refuse every kind, type and step that you do not know. A refused op is an error, or runs on the host after
    /// [`Context::set_fallback`].
    fn supports(&self, command: &Command) -> bool {
        let _ = command;
        false
    }

    /// Runs a command, with one buffer for each operand. An operand without elements may have none, and
    /// that of a [`StepKind::Position`] has none. Copy what queued work needs of the command.
    ///
    /// # Safety
    /// [`supports`](Self::supports) accepted the command, and each buffer is unmapped and holds its operand's whole layout.
    unsafe fn run(&mut self, command: &Command, buffers: &[Option<Buffer>]) -> Result<(), Fault> {
        let _ = (command, buffers);
        Err(Fault::Failed(-1))
    }
}

/// Opens a device on a backend. Make it current with [`Context::use_device`].
///
/// The backend moves through the stack into the context's pool, so keep it small, and aligned to at most 16 bytes.
/// It cannot be reached there: what other code needs of it, such as counters, belongs in a `static`. When the context
/// ends, it frees all the device's buffers, and then drops the backend.
pub fn open(context: &Context, backend: impl Backend + Send + 'static) -> Result<Device<'_>> {
    // SAFETY: the adapter goes straight to the engine.
    let adapter = unsafe { Adapter::new(backend, true) };
    context.call(&"backend_open", |engine| Ok(Device { context, id: engine.attach(adapter)? }))
}

/// Tests a device's backend: allocation, transfers at odd offsets, their order, waiting and shared memory. Then it
/// offers a sample of each kind of command, in several types and views, alone and fused, and compares those that the
/// device runs with the host's results. The layers of 8-bit levels must give the host's bits.
///
/// Returns how many of the 128 basic commands the device accepted. It fails as [`Device`](crate::Status::Device), with a
/// message that names the first fault.
///
/// It needs 4 KiB free on the device, 12 KiB in the pool (96 KiB when hosted), and room for 12 tensors and 4 commands.
pub fn test(device: Device<'_>) -> Result<usize> {
    device.context.call(&"backend_test", |engine| engine.test_device(device.id))
}
