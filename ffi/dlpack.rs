//! DLPack.
//!
//! Exchanges tensors with NumPy, PyTorch and others by DLPack 1.x, without a copy, on the host or as a
//! `cl_mem`. This header only names `struct DLManagedTensorVersioned`, so dlpack.h may be included before
//! it, after it or not at all. Every element type but the block types has a DLPack form.

use crate::call::{Entered, Outcome, call};
use crate::exchange;
use crate::types::{tensor_access, tensor_context, tensor_device, tensor_t, to_access};
use core::ptr::NonNull;
use libtensor_core::Status;

/// cbindgen:no-export
pub struct DLManagedTensorVersioned {}

impl Outcome<NonNull<exchange::Managed>> for *mut DLManagedTensorVersioned {
    fn success(managed: NonNull<exchange::Managed>) -> Self {
        managed.as_ptr().cast()
    }

    fn failure(_: Status) -> Self {
        core::ptr::null_mut()
    }
}

/// Exports `x`'s memory on the host or on an OpenCL device until the result's `deleter` is called, even
/// if `x` is released first. It blocks until that memory is up to date and the device is idle.
///
/// ::TENSOR_READ sets the read-only flag, and is the only access that a constant tensor allows. Strides
/// are always given. On the host `byte_offset` is 0; on OpenCL, `data` is a `cl_mem` and `device_id` is 0.
///
/// The export is a map, as with tensor_map(), so ops on the storage are ::TENSOR_ERROR_BUSY while it lasts.
/// On OpenCL so is every other use of the storage's bytes. tensor_destroy() too is ::TENSOR_ERROR_BUSY,
/// so that the borrower's memory cannot vanish. Any thread may call the deleter, at any time, once its
/// own work on the memory is done; the context's next call then ends the export.
///
/// Errors: ::TENSOR_ERROR_DTYPE for a block type, ::TENSOR_ERROR_READ_ONLY, and ::TENSOR_ERROR_UNSUPPORTED
/// for another kind of device or on bare metal.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_to_dlpack(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    device: tensor_device,
    access: tensor_access,
) -> *mut DLManagedTensorVersioned {
    Entered::new(cx).map_or_else(Outcome::failure, |entered| {
        let exports = &entered.0.exports;
        entered.run(&"to_dlpack", |engine| exports.export(engine, x.get(), device.get(), to_access(access)?))
    })
}

/// A tensor over the memory that `managed` describes, on the terms of tensor_wrap(). It takes `managed`
/// over, and calls its `deleter`, if it has one, once the storage is gone. On failure `managed` is still yours.
///
/// The loan covers all the bytes from the lowest element to the highest, and the read-only flag is kept.
/// A `cl_mem` must be of the current device's `cl_context`, and its producer's work must be done.
///
/// Errors: ::TENSOR_ERROR_UNSUPPORTED for a major version other than 1 or another kind of device,
/// ::TENSOR_ERROR_DTYPE, ::TENSOR_ERROR_SHAPE, and ::TENSOR_ERROR_ARGUMENT for unaligned elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_from_dlpack(
    cx: Option<&mut tensor_context>,
    managed: *mut DLManagedTensorVersioned,
) -> tensor_t {
    // SAFETY: the caller hands over a DLPack tensor.
    call(cx, &"from_dlpack", |engine| unsafe { exchange::import(engine, managed.cast()) })
}
