//! Tensors over your own memory.
//!
//! The memory starts as the valid copy, and must last until its storage is gone: until every view and
//! every recording that uses it is released. Results reach it when the tensor is read, mapped, synced
//! to the host, rebound or released. To change it yourself, map it, or refill it and rebind.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{memory, read_struct};
use crate::types::{tensor_context, tensor_device, tensor_t};
use crate::views::tensor_layout;
use core::ffi::c_void;
use libtensor_core::Result;
use libtensor_core::engine::Owner;

/// The terms on which memory is lent.
#[repr(C)]
pub struct tensor_loan {
    /// `sizeof(tensor_loan)`, or 0.
    pub size: u32,
    /// Not 0: nothing may write the memory, as with flash.
    pub read_only: u32,
    /// Called once with `user` when the library is done with the memory, unless the call fails.
    pub release: Option<unsafe extern "C" fn(user: *mut c_void)>,
    /// Yours.
    pub user: *mut c_void,
}

/// Whether the memory is writable, and its owner.
unsafe fn terms(loan: *const tensor_loan) -> Result<(bool, Option<Owner>)> {
    // SAFETY: the caller passes a loan or null.
    let loan = unsafe { read_struct(loan) }?;
    Ok((loan.read_only == 0, loan.release.map(|release| Owner { release, data: loan.user })))
}

/// A tensor over `size_bytes` of host memory, aligned for its elements; strides describe padded rows.
/// A device that shares the host's memory uses it in place if it is aligned as that device needs (4096
/// bytes, and a size that is a multiple of 64, suit all), and else copies it. `loan` may be null. Unaligned
/// memory, and a layout that reaches outside it, are ::TENSOR_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_wrap(
    cx: Option<&mut tensor_context>,
    data: *const c_void,
    size_bytes: usize,
    layout: *const tensor_layout,
    loan: *const tensor_loan,
) -> tensor_t {
    // SAFETY: the caller passes a layout, and lends the memory on the loan's terms.
    call(cx, &"wrap", |engine| unsafe {
        let (writable, owner) = terms(loan)?;
        engine.wrap(memory(data, size_bytes)?, writable, &tensor_layout::read(layout)?, owner)
    })
}

/// Points a wrapped storage, with all its views and recordings, at other memory of at least its size
/// (the next camera frame), or at the same memory refilled. That is then the valid copy. It blocks until
/// no device uses the old memory, which gets any results and goes back to its owner. The loan's
/// `release` is for the first memory alone. Other tensors, and memory that is smaller or unaligned, are
/// ::TENSOR_ERROR_ARGUMENT; a constant one is ::TENSOR_ERROR_READ_ONLY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_rebind(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    data: *const c_void,
    size_bytes: usize,
) -> tensor_status {
    // SAFETY: the caller lends the memory as the first was lent.
    call(cx, &"rebind", |engine| unsafe { engine.rebind(x.get(), memory(data, size_bytes)?) })
}

/// A tensor over a buffer of the device's driver: a `cl_mem` of its context.
/// The buffer's reference count is left as it was found.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_wrap_native(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    buffer: *mut c_void,
    size_bytes: usize,
    layout: *const tensor_layout,
    loan: *const tensor_loan,
) -> tensor_t {
    // SAFETY: the caller passes a layout, and lends a live buffer on the loan's terms.
    call(cx, &"wrap_native", |engine| unsafe {
        let (writable, owner) = terms(loan)?;
        engine.adopt(
            device.get(),
            buffer.expose_provenance(),
            size_bytes,
            writable,
            &tensor_layout::read(layout)?,
            owner,
        )
    })
}

/// tensor_rebind() for a tensor from tensor_wrap_native().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_rebind_native(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    buffer: *mut c_void,
) -> tensor_status {
    // SAFETY: the caller lends a live buffer as the first was lent.
    call(cx, &"rebind_native", |engine| unsafe { engine.rebind_native(x.get(), buffer.expose_provenance()) })
}

/// A tensor over the first `size_bytes` of a dma-buf, such as a camera's frame. An OpenCL device with
/// `cl_arm_import_memory_dma_buf` or `cl_khr_external_memory_dma_buf` uses it in place. The layout's offset and
/// strides describe planes and padded rows.
///
/// The descriptor stays yours, to close at any time. The library acquires the dma-buf for the work that uses it,
/// and has released it once a wait for that work returns. What the host writes reaches it when the tensor is
/// synced to the device, rebound to another or released.
///
/// Any other OpenCL device copies a read-only loan, here and at each rebinding, which counts as an upload.
///
/// Errors: ::TENSOR_ERROR_UNSUPPORTED on a device of another kind, and for a writable loan that would be copied
/// or whose device has a time-out; ::TENSOR_ERROR_READ_ONLY for a writable loan of a read-only descriptor;
/// ::TENSOR_ERROR_ARGUMENT if the descriptor is not that of a dma-buf of this size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_wrap_dma_buf(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    descriptor: i32,
    size_bytes: usize,
    layout: *const tensor_layout,
    loan: *const tensor_loan,
) -> tensor_t {
    // SAFETY: the caller passes a layout, and lends a dma-buf on the loan's terms.
    call(cx, &"wrap_dma_buf", |engine| unsafe {
        let (writable, owner) = terms(loan)?;
        engine.wrap_dma_buf(
            device.get(),
            descriptor,
            size_bytes,
            writable,
            &tensor_layout::read(layout)?,
            owner,
        )
    })
}

/// tensor_rebind() for a tensor from tensor_wrap_dma_buf(). Its storage keeps the last 32 dma-bufs imported until
/// it is gone, and knows each by any of its descriptors. So a camera's ring is imported once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_rebind_dma_buf(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    descriptor: i32,
) -> tensor_status {
    // SAFETY: the caller lends a dma-buf as the first was lent.
    call(cx, &"rebind_dma_buf", |engine| unsafe { engine.rebind_dma_buf(x.get(), descriptor) })
}
