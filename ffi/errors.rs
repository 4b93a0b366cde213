//! Errors.
//!
//! A context keeps its last error, which calls that succeed leave alone. It is put into words only
//! when asked: `matmul: a is [2,3] but b is [4,5]; the inner sizes differ`. To save flash, bare metal
//! gives only the kind of error and any limit to raise: `out of memory; raise pool_bytes by 208`.
//! Its *verbose* archive adds the call and the words, with `...` for their details.

use crate::call::Entered;
use crate::pointers::Text;
use crate::types::tensor_context;
use core::ffi::c_char;
use libtensor_core::Status;

/// ::TENSOR_OK, or the kind of an error. Later versions may add kinds.
pub type tensor_status = i32;

/// The call succeeded.
pub const TENSOR_OK: tensor_status = 0;
/// An argument is out of range, or a pointer is null or misaligned.
pub const TENSOR_ERROR_ARGUMENT: tensor_status = 1;
/// A handle is null, stale, foreign or invented.
pub const TENSOR_ERROR_HANDLE: tensor_status = 2;
/// Shapes do not fit together.
pub const TENSOR_ERROR_SHAPE: tensor_status = 3;
/// An element type does not suit the call.
pub const TENSOR_ERROR_DTYPE: tensor_status = 4;
/// A table or another fixed capacity is full.
pub const TENSOR_ERROR_LIMIT: tensor_status = 5;
/// The pool or a device is out of memory.
pub const TENSOR_ERROR_MEMORY: tensor_status = 6;
/// The storage is mapped, or the context is in use.
pub const TENSOR_ERROR_BUSY: tensor_status = 7;
/// The bytes were never written, or were lost in a failure.
pub const TENSOR_ERROR_UNWRITTEN: tensor_status = 8;
/// The tensor cannot be written in this way.
pub const TENSOR_ERROR_READ_ONLY: tensor_status = 9;
/// The destination overlaps an input or itself.
pub const TENSOR_ERROR_OVERLAP: tensor_status = 10;
/// The call is out of order, such as ending a recording that never began.
pub const TENSOR_ERROR_STATE: tensor_status = 11;
/// The device or this build of the library cannot do it.
pub const TENSOR_ERROR_UNSUPPORTED: tensor_status = 12;
/// Strict mode forbids the implicit transfer.
pub const TENSOR_ERROR_TRANSFER: tensor_status = 13;
/// The time ran out first.
pub const TENSOR_ERROR_TIMEOUT: tensor_status = 14;
/// A driver call failed; the device still works.
pub const TENSOR_ERROR_DEVICE: tensor_status = 15;
/// The device is lost for good.
pub const TENSOR_ERROR_LOST: tensor_status = 16;
/// A kernel did not compile.
pub const TENSOR_ERROR_BUILD: tensor_status = 17;
/// No OpenCL library could be loaded.
pub const TENSOR_ERROR_NO_LIBRARY: tensor_status = 18;
/// The OpenCL library lists no platform.
pub const TENSOR_ERROR_NO_PLATFORM: tensor_status = 19;
/// No device matches.
pub const TENSOR_ERROR_NO_DEVICE: tensor_status = 20;
/// A file is damaged or of another format.
pub const TENSOR_ERROR_FORMAT: tensor_status = 21;
/// There is no entry of that name.
pub const TENSOR_ERROR_NOT_FOUND: tensor_status = 22;
/// Reading or writing a file failed.
pub const TENSOR_ERROR_IO: tensor_status = 23;

/// The status of the context's last error, or ::TENSOR_OK if it has had none.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_error(cx: Option<&mut tensor_context>) -> tensor_status {
    let status =
        Entered::new(cx).map_or_else(Some, |mut entered| entered.error().map(|error| error.status()));
    status.map_or(TENSOR_OK, |status| status as tensor_status)
}

/// Writes the last error's message, one line that 256 bytes always hold, and returns `text`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_error_message(
    cx: Option<&mut tensor_context>,
    text: *mut c_char,
    capacity: usize,
) -> *const c_char {
    // SAFETY: the caller passes a buffer of that capacity.
    if let Ok(mut out) = unsafe { Text::new(text, capacity) } {
        match Entered::new(cx).map(|mut entered| (*entered.error(), entered.inner().failed_call)) {
            Ok((Some(error), call)) => {
                if let Some(call) = call.filter(|_| cfg!(target_os = "none")) {
                    out.push(call.as_bytes());
                    out.push(b": ");
                }
                error.write_to(&mut |piece| out.push(piece));
            }
            Ok((None, _)) => out.push(b"no error"),
            Err(Status::Busy) => out.push(b"the context is in use"),
            Err(_) => out.push(b"there is no context"),
        }
    }
    text
}

/// A status's lower-case name, such as `"limit"`, in static memory; `"unknown"` if there is no such status.
/// It serves where there is no context to ask, as after tensor_init() fails.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_status_name(status: tensor_status) -> *const c_char {
    const NAMES: &str = "ok\0argument\0handle\0shape\0dtype\0limit\0memory\0busy\0unwritten\0read_only\0overlap\0\
        state\0unsupported\0transfer\0timeout\0device\0lost\0build\0no_library\0no_platform\0no_device\0\
        format\0not_found\0io\0";
    let mut names = NAMES.as_bytes().split_inclusive(|&byte| byte == 0);
    names.nth(status as usize).map_or(c"unknown".as_ptr(), |name| name.as_ptr().cast())
}

/// Forgets the last error.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_clear_error(cx: Option<&mut tensor_context>) -> tensor_status {
    Entered::new(cx)
        .map(|mut entered| *entered.error() = None)
        .map_or_else(|status| status as tensor_status, |()| TENSOR_OK)
}
