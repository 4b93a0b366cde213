//! Your own backend.
//!
//! A table of callbacks makes an accelerator or a DMA engine a device, with handles, views,
//! coherence and recordings as on any other. Four callbacks are required. The library has checked
//! every offset and size before it calls one, and never passes an empty range.
//!
//! Callbacks run inside the call that needs them, and must not use the context. Those that return a
//! status give 0 on success; ::TENSOR_ERROR_MEMORY if they ran out of memory and wrote nothing;
//! ::TENSOR_ERROR_LOST if the device is gone for good and touches no host memory any more; and any
//! other value for a passing fault, after which the bytes that they were to write count as unwritten.
//! After `wait` fails three times in a row, the library may release the memory of the queued work, so stop that work first.

use crate::backend_commands::{opaque, tensor_command};
use crate::call::call;
use crate::errors::{TENSOR_ERROR_LOST, TENSOR_ERROR_MEMORY, TENSOR_ERROR_TIMEOUT, TENSOR_OK, tensor_status};
use crate::pointers::{read_struct, store};
use crate::types::{tensor_context, tensor_device};
use core::ffi::{c_char, c_void};
use core::num::NonZeroUsize;
use core::ptr::{NonNull, with_exposed_provenance_mut};
use libtensor_core::api::backend::{Adapter, Backend, Buffer, Command, Fault};
use libtensor_core::backend::FOREVER;
use libtensor_core::{Result, ensure};

/// The callbacks of a device. A *buffer* is any value but null that names device memory; the library never follows it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_backend {
    /// `sizeof(tensor_backend)`, or 0.
    pub size: u32,
    /// For messages; ASCII. It stays valid until tensor_destroy().
    pub name: *const c_char,
    /// The first argument of every callback.
    pub user: *mut c_void,
    /// Required: returns a buffer with any contents, or null if memory is short. If the device runs
    /// commands, align it to 16 bytes.
    pub allocate: Option<unsafe extern "C" fn(user: *mut c_void, size_bytes: usize) -> *mut c_void>,
    /// Required: takes back a buffer from `allocate` or `share`. The library has waited for the queued work,
    /// unless `wait` has failed three times in a row.
    pub free: Option<unsafe extern "C" fn(user: *mut c_void, buffer: *mut c_void)>,
    /// Required: copies from the host into a buffer. Either side may have any alignment, and `from` may be in flash.
    pub upload: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            buffer: *mut c_void,
            offset_bytes: usize,
            from: *const c_void,
            size_bytes: usize,
        ) -> tensor_status,
    >,
    /// Required: copies from a buffer to the host. Either side may have any alignment.
    pub download: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            buffer: *mut c_void,
            offset_bytes: usize,
            to: *mut c_void,
            size_bytes: usize,
        ) -> tensor_status,
    >,
    /// With this, `upload`, `download` and `run` may queue their work and return; it must happen in
    /// that order. Those that succeed are counted, from 1. Returns 0 once the first `count` are done
    /// (waiting for all will do), or ::TENSOR_ERROR_TIMEOUT after `timeout_ns`, which is 0 for a poll
    /// and may be ::TENSOR_FOREVER. Host memory in a queued transfer stays valid and untouched until then.
    pub wait: Option<unsafe extern "C" fn(user: *mut c_void, count: u64, timeout_ns: u64) -> tensor_status>,
    /// With this, the host uses the device's buffers in place of copies. Invalidates the host's cache
    /// over the buffer, and returns its address, aligned to 8 bytes. The library has waited for the queued work.
    pub map: Option<
        unsafe extern "C" fn(user: *mut c_void, buffer: *mut c_void, size_bytes: usize) -> *mut c_void,
    >,
    /// Undoes `map` before the device uses the buffer again: cleans the host's cache over it.
    pub unmap: Option<unsafe extern "C" fn(user: *mut c_void, buffer: *mut c_void, size_bytes: usize)>,
    /// Needs `map`: returns a buffer that *is* this host memory, such as weights in flash, after cleaning
    /// the cache over it; or null, to have it copied. `map` must return `memory` for that buffer.
    pub share: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            memory: *mut c_void,
            size_bytes: usize,
            writable: bool,
        ) -> *mut c_void,
    >,
    /// Needs `run`: says whether the device can run a command, and gives the same answer each time. A recording
    /// also offers commands fused, or with other strides and offsets, and on a no keeps those that were accepted.
    /// Refuse every kind and step that you do not know.
    pub supports: Option<unsafe extern "C" fn(user: *mut c_void, command: *const tensor_command) -> bool>,
    /// Needs `supports`: runs a command that it accepted, with one buffer for each operand. The command
    /// and the array last only for this call, so copy what queued work needs.
    pub run: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            command: *const tensor_command,
            buffers: *const *mut c_void,
        ) -> tensor_status,
    >,
}

/// A table as a backend of the Rust API.
///
/// Every `unsafe` block below calls a callback with the table's `user` and with what the table's
/// documentation promises it, which the trait promises too.
#[repr(C)]
struct Callbacks {
    table: tensor_backend,
    name: &'static str,
}

/// Stands for the status of a callback that is missing.
const MISSING: tensor_status = -1;

fn to_c(buffer: Buffer) -> *mut c_void {
    with_exposed_provenance_mut(buffer.0.get())
}

fn from_c(buffer: *mut c_void) -> Option<Buffer> {
    NonZeroUsize::new(buffer.expose_provenance()).map(Buffer)
}

fn outcome(status: tensor_status) -> Result<(), Fault> {
    match status {
        TENSOR_OK => Ok(()),
        TENSOR_ERROR_MEMORY => Err(Fault::OutOfMemory),
        TENSOR_ERROR_LOST => Err(Fault::Lost),
        status => Err(Fault::Failed(status)),
    }
}

// SAFETY: the table's documentation asks the same of the callbacks.
unsafe impl Backend for Callbacks {
    fn name(&self) -> &str {
        self.name
    }

    fn allocate(&mut self, size_bytes: usize) -> Option<Buffer> {
        // SAFETY: see the struct.
        from_c(unsafe { self.table.allocate?(self.table.user, size_bytes) })
    }

    unsafe fn free(&mut self, buffer: Buffer) {
        if let Some(free) = self.table.free {
            // SAFETY: see the struct.
            unsafe { free(self.table.user, to_c(buffer)) }
        }
    }

    unsafe fn upload(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        from: NonNull<[u8]>,
    ) -> Result<(), Fault> {
        // SAFETY: see the struct.
        outcome(self.table.upload.map_or(MISSING, |upload| unsafe {
            upload(self.table.user, to_c(buffer), offset_bytes, from.as_ptr().cast(), from.len())
        }))
    }

    unsafe fn download(
        &mut self,
        buffer: Buffer,
        offset_bytes: usize,
        to: NonNull<[u8]>,
    ) -> Result<(), Fault> {
        // SAFETY: see the struct.
        outcome(self.table.download.map_or(MISSING, |download| unsafe {
            download(self.table.user, to_c(buffer), offset_bytes, to.as_ptr().cast(), to.len())
        }))
    }

    fn wait(&mut self, count: u64, timeout_ns: Option<u64>) -> Result<bool, Fault> {
        let Some(wait) = self.table.wait else { return Ok(true) };
        // SAFETY: see the struct.
        match unsafe { wait(self.table.user, count, timeout_ns.unwrap_or(FOREVER)) } {
            TENSOR_ERROR_TIMEOUT => Ok(false),
            status => outcome(status).map(|()| true),
        }
    }

    fn shares_memory(&self) -> bool {
        self.table.map.is_some()
    }

    unsafe fn map(&mut self, buffer: Buffer, size_bytes: usize) -> Option<NonNull<u8>> {
        // SAFETY: see the struct.
        NonNull::new(unsafe { self.table.map?(self.table.user, to_c(buffer), size_bytes) }.cast())
    }

    unsafe fn unmap(&mut self, buffer: Buffer, size_bytes: usize) {
        if let Some(unmap) = self.table.unmap {
            // SAFETY: see the struct.
            unsafe { unmap(self.table.user, to_c(buffer), size_bytes) }
        }
    }

    unsafe fn share(&mut self, memory: NonNull<[u8]>, writable: bool) -> Option<Buffer> {
        // SAFETY: see the struct.
        from_c(unsafe { self.table.share?(self.table.user, memory.as_ptr().cast(), memory.len(), writable) })
    }

    fn supports(&self, command: &Command) -> bool {
        // SAFETY: see the struct.
        self.table.supports.is_some_and(|supports| unsafe { supports(self.table.user, opaque(command)) })
    }

    unsafe fn run(&mut self, command: &Command, buffers: &[Option<Buffer>]) -> Result<(), Fault> {
        // SAFETY: see the struct; an optional `Buffer` is laid out as a pointer is.
        outcome(
            self.table.run.map_or(MISSING, |run| unsafe {
                run(self.table.user, opaque(command), buffers.as_ptr().cast())
            }),
        )
    }
}

/// Checks a table, and returns its name. Taking only ASCII keeps a UTF-8 decoder out of the firmware.
///
/// # Safety
/// The name is null or a string that lasts as long as the result is used.
#[inline(never)]
unsafe fn check_table(table: &tensor_backend) -> Result<&'static str> {
    let required = table.allocate.is_some()
        && table.free.is_some()
        && table.upload.is_some()
        && table.download.is_some();
    ensure!(required, Argument, "allocate, free, upload and download are required");
    let maps = table.map.is_some() || (table.unmap.is_none() && table.share.is_none());
    ensure!(
        maps && table.run.is_some() == table.supports.is_some(),
        Argument,
        "unmap and share need map; supports and run need each other"
    );
    let first = table.name.cast::<u8>();
    if first.is_null() {
        return Ok("the backend");
    }
    // SAFETY: the caller's promise; no byte past the NUL is read, and ASCII is UTF-8.
    unsafe {
        let len = (0..).take_while(|&at| (1..128).contains(&first.add(at).read())).count();
        ensure!(first.add(len).read() == 0, Argument, "the name is not ASCII");
        Ok(str::from_utf8_unchecked(core::slice::from_raw_parts(first, len)))
    }
}

/// Opens a device on a copy of the table. It stays open until tensor_destroy(), which frees all its buffers.
///
/// Errors: ::TENSOR_ERROR_ARGUMENT if a callback lacks one that it needs, or a required one is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_backend_open(
    cx: Option<&mut tensor_context>,
    backend: *const tensor_backend,
) -> tensor_device {
    call(cx, &"backend_open", |engine| {
        // SAFETY: the caller passes a table.
        let table = unsafe { read_struct(backend) };
        let table = table.as_ref().map_err(|error| *error)?;
        // SAFETY: its name is null or a string that outlives the context.
        let name = unsafe { check_table(table) }?;
        // SAFETY: the adapter goes straight to the engine.
        engine.attach(unsafe { Adapter::new(Callbacks { table: *table, name }, table.wait.is_some()) })
    })
}

/// Tests a device's backend: allocation, transfers at odd offsets, their order, waiting and shared
/// memory. Then it offers a sample of each kind of command, in several types and views, alone and
/// fused, and compares those that the device runs with the host's results. `*commands`, unless it
/// is null, gets the number of unfused ones that it accepted, of 128. The layers of 8-bit levels
/// follow, uncounted, and must give the host's bits. Blocks.
///
/// It needs 4 KiB free on the device, 12 KiB in the pool (96 KiB when hosted), and room for 12 tensors and 4 commands.
///
/// Errors: ::TENSOR_ERROR_DEVICE with a message that names the first fault.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_backend_test(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    commands: *mut usize,
) -> tensor_status {
    call(cx, &"backend_test", |engine| {
        let count = engine.test_device(device.get())?;
        // SAFETY: the caller passes a place for the result.
        if commands.is_null() { Ok(()) } else { unsafe { store(commands, count) } }
    })
}
