//! Copies on devices.
//!
//! Coherence is automatic and by byte range: an access moves only the bytes that its device lacks, and
//! a write makes only those bytes stale elsewhere. These calls are for steering it. A mapped storage is
//! ::TENSOR_ERROR_BUSY.

use crate::call::call;
use crate::devices::tensor_fence;
use crate::errors::tensor_status;
use crate::pointers::{span, store, write_struct};
use crate::types::{tensor_access, tensor_context, tensor_device, tensor_t, to_access};
use core::ffi::c_void;

/// Where a tensor is. Bit `n` of a mask is the device with tensor_device_number() `n`; the host is bit 0.
#[repr(C)]
pub struct tensor_residency {
    /// `sizeof(tensor_residency)`, or 0; the caller sets it.
    pub size: u32,
    /// The devices that have memory for the storage.
    pub present: u32,
    /// The devices on which the view is up to date.
    pub current: u32,
    /// The device that wrote to the storage last; null if none has.
    pub last_writer: tensor_device,
}

/// Fills `*residency`, which starts as `{0}` or with its `size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_locate(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    residency: *mut tensor_residency,
) -> tensor_status {
    call(cx, &"locate", |engine| {
        let found = engine.residency(x.get())?;
        let last_writer = tensor_device { id: found.last_writer.map_or(0, |device| device.0) };
        // SAFETY: the caller passes the struct.
        unsafe {
            write_struct(
                residency,
                &tensor_residency { size: 0, present: found.present, current: found.current, last_writer },
            )
        }
    })
}

/// Starts bringing `x` up to date on a device, and returns the fence at which it has arrived. To a
/// device it is a prefetch, and to the host an asynchronous read-back.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_sync(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    device: tensor_device,
) -> tensor_fence {
    call(cx, &"sync", |engine| engine.sync(x.get(), device.get()))
}

/// Takes memory for `x`'s storage on a device, and moves nothing. If it has some there: ::TENSOR_ERROR_STATE.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_add_copy(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    device: tensor_device,
) -> tensor_status {
    call(cx, &"add_copy", |engine| engine.add_copy(x.get(), device.get()))
}

/// Frees the memory of `x`'s storage on a device. It blocks while that device's bytes move to the host
/// (from the host, to a device), so nothing is lost. With no copy there, or nowhere to move it:
/// ::TENSOR_ERROR_STATE. Memory that the host shares with a device is freed by naming the device.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_remove_copy(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    device: tensor_device,
) -> tensor_status {
    call(cx, &"remove_copy", |engine| engine.remove_copy(x.get(), device.get()))
}

/// Moves `x`'s whole storage to a device, and frees every other copy but your own memory. It blocks.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_move_to(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    device: tensor_device,
) -> tensor_status {
    call(cx, &"move_to", |engine| engine.move_to(x.get(), device.get()))
}

/// Gives the driver's own buffer (a `cl_mem`; on the host, an address) and where `x` begins in it, made
/// coherent for `access`. Queue that access on the device's own queue, before the next call that touches
/// the storage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_native(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    device: tensor_device,
    access: tensor_access,
    buffer: *mut *mut c_void,
    offset_bytes: *mut usize,
) -> tensor_status {
    call(cx, &"native", |engine| {
        span(buffer, 1).and(span(offset_bytes, 1))?;
        let native = engine.native(x.get(), device.get(), to_access(access)?)?;
        // SAFETY: the caller passes places for the results.
        unsafe {
            store(buffer, core::ptr::with_exposed_provenance_mut(native.handle))
                .and(store(offset_bytes, native.offset_bytes))
        }
    })
}
