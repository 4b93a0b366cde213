//! Devices and fences.
//!
//! Each device has one queue, which runs in order. A fence is a point in it.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{store, write_text};
use crate::types::{tensor_context, tensor_device};
use core::ffi::c_char;
use libtensor_core::engine::Fence;
use libtensor_core::{ensure, error};

/// A time-out that never runs out.
pub const TENSOR_FOREVER: u64 = 0xffff_ffff_ffff_ffff;

/// A point in one device's queue. It needs no release.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_fence {
    /// Whose queue it is; null if the call that made the fence failed.
    pub device: tensor_device,
    /// Rises along the queue.
    pub number: u64,
}

impl crate::call::Outcome<Fence> for tensor_fence {
    fn success(fence: Fence) -> Self {
        Self { device: tensor_device { id: fence.device.0 }, number: fence.number }
    }

    fn failure(_: libtensor_core::Status) -> Self {
        Self { device: tensor_device { id: 0 }, number: 0 }
    }
}

/// The CPU, which every context has, and which is current at first.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_host(cx: Option<&mut tensor_context>) -> tensor_device {
    call(cx, &"host", |engine| Ok(engine.host()))
}

/// Runs later ops on this device, and makes later tensors for it. A recording may span devices.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_use(cx: Option<&mut tensor_context>, device: tensor_device) -> tensor_status {
    call(cx, &"use", |engine| engine.use_device(device.get()))
}

/// The device that ops run on.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_current_device(cx: Option<&mut tensor_context>) -> tensor_device {
    call(cx, &"current_device", |engine| Ok(engine.current_device()))
}

/// The device with this number: the host is 0, and the others follow as they were opened. They stay
/// open until the context ends. Past the last: ::TENSOR_ERROR_NO_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_device_at(cx: Option<&mut tensor_context>, number: u32) -> tensor_device {
    call(cx, &"device_at", |engine| {
        engine.devices().nth(number as usize).ok_or_else(|| error!(NoDevice, "there is no device {}", number))
    })
}

/// Sets `*number` to a device's number, by which masks, traces and printed recordings name it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_device_number(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    number: *mut u32,
) -> tensor_status {
    // SAFETY: the caller passes a place for the result.
    call(cx, &"device_number", |engine| unsafe { store(number, engine.device_number(device.get())?.into()) })
}

/// Writes a device's name, as text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_device_name(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a text buffer.
    call(cx, &"device_name", |engine| unsafe {
        write_text(text, capacity, length, |out| {
            engine.backend(device.get()).map(|backend| out.push(backend.name().as_bytes()))
        })
    })
}

/// Sends a device's queued work on its way, and returns the fence at which all of it is done.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_flush(cx: Option<&mut tensor_context>, device: tensor_device) -> tensor_fence {
    call(cx, &"flush", |engine| engine.fence(device.get()))
}

/// Blocks until a fence is reached, or gives ::TENSOR_ERROR_TIMEOUT after `timeout_ns`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_wait(
    cx: Option<&mut tensor_context>,
    fence: tensor_fence,
    timeout_ns: u64,
) -> tensor_status {
    call(cx, &"wait", |engine| {
        ensure!(engine.wait(fence.get(), timeout_ns)?, Timeout, "the fence was not reached in time");
        Ok(())
    })
}

/// Sets `*reached` to whether a fence is reached, without blocking.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_poll(
    cx: Option<&mut tensor_context>,
    fence: tensor_fence,
    reached: *mut bool,
) -> tensor_status {
    // SAFETY: the caller passes a place for the result.
    call(cx, &"poll", |engine| unsafe { store(reached, engine.wait(fence.get(), 0)?) })
}

/// Blocks until every device has done all that is queued.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_finish(cx: Option<&mut tensor_context>) -> tensor_status {
    call(cx, &"finish", |engine| engine.finish())
}

impl tensor_fence {
    fn get(self) -> Fence {
        Fence { device: self.device.get(), number: self.number }
    }
}
