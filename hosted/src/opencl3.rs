//! Queues and buffers of the [`opencl3`] crate, with the feature of that name.
//!
//! | to | call |
//! |---|---|
//! | run ops on your [`CommandQueue`] | [`adopt_queue`] |
//! | make a tensor of your [`Buffer`] | [`wrap_buffer`] |
//! | give a tensor to your own kernel | [`borrow_buffer`], [`borrow_buffer_mut`] or [`borrow_buffer_overwrite`] |
//!
//! Each side holds a reference of its own to what it uses, so either may be dropped first. Ops and your
//! kernels share one in-order queue, so they need no events. `hosted/examples/opencl3.rs` is a whole program.
//!
//! # One driver
//!
//! Both crates load OpenCL when the program runs: the library that `OPENCL_DYLIB_PATH` names, and without
//! that, `libOpenCL.so.1`. They can still end up with different drivers, as after [`Options::set_library`]. So each function here
//! first checks that both list the same `cl_platform_id`, and fails as `Argument` if they do not.

use crate::opencl::{self, OpenCl, Options};
use crate::{Context, Device, Layout, Native, Number, Result, Tensor};
use core::marker::PhantomData;
use core::ptr::NonNull;
use libtensor_core::{ensure, error};
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::ClError;
use opencl3::memory::{Buffer, CL_MEM_READ_ONLY, ClMem, retain_mem_object};
use opencl3::platform::get_platforms;

const TWO_DRIVERS: &str = "opencl3 and libtensor have loaded different OpenCL drivers";

/// Opens the device of your queue. Ops then run on that queue, in its `cl_context`, and the library holds a
/// reference to both until the context ends. Make the device current with [`Context::use_device`].
///
/// It fails as `Argument` if the queue runs commands out of order. [`Options::device`] is ignored.
pub fn adopt_queue<'c>(context: &'c Context, queue: &CommandQueue, options: &Options) -> Result<Device<'c>> {
    named(&"adopt_queue", || {
        let device = opencl3::device::Device::new(queue.device().map_err(driver_error)?);
        let platform = device.platform().map_err(driver_error)?;
        ensure!(OpenCl::platforms(options)?.contains(&platform), Argument, TWO_DRIVERS);
        let raw =
            NonNull::new(queue.get()).ok_or_else(|| error!(Argument, "the cl_command_queue is null"))?;
        // SAFETY: the reference keeps the queue alive, and the options lead to a library that lists its platform.
        unsafe { opencl::adopt_queue(context, raw, options) }
    })
}

/// A row-major tensor over the first elements of your buffer, which starts as the valid copy. The library holds a
/// reference to the buffer until the tensor, its views and the recordings that use it are gone. It then brings any
/// newer values back to the buffer, so work that you queue afterwards sees them.
///
/// A `CL_MEM_READ_ONLY` buffer makes a tensor that cannot be written: that fails as `ReadOnly`.
/// Under `CL_MEM_HOST_NO_ACCESS` and its like, the transfers that the flag forbids fail as `Device`, and values that
/// the host wrote may never reach the buffer.
///
/// It fails as `Shape` if the buffer is too small, and as `Argument` if it is `CL_MEM_WRITE_ONLY` or of
/// another `cl_context` than the device's.
///
/// # Safety
/// - The elements are initialised, or work on the device's queue will have written them.
/// - While the library holds the buffer, others touch those elements only under a [`BorrowedBuffer`] of this
///   tensor, or just before [`Tensor::rebind_native`]. No other tensor lies over them.
/// - Host memory behind the buffer (`CL_MEM_USE_HOST_PTR`) stays valid that long, and until the queued work is done.
pub unsafe fn wrap_buffer<'c, T: Number>(
    context: &'c Context,
    device: Device<'_>,
    buffer: &Buffer<T>,
    shape: &[usize],
) -> Result<Tensor<'c, T>> {
    named(&"wrap_buffer", || {
        check_driver(device)?;
        let layout = Layout::contiguous(T::DTYPE, shape)?;
        let read_only = buffer.flags().map_err(driver_error)? & CL_MEM_READ_ONLY != 0;
        // SAFETY: the caller's promise. The buffer is alive and of the device's driver, and the
        // backend retains it, and checks its context and its size.
        unsafe { context.wrap_native(device, buffer.get(), layout.size_bytes(), &layout, read_only) }?.typed()
    })
}

/// A tensor's memory on an OpenCL device, for work that you queue on that device's queue.
///
/// Queue the work before the next call that touches the tensor's storage, and borrow again after such a call. The end
/// of a [loan](Tensor::lend) is one: the buffer may lie over the lent memory, so from then on it is good only for dropping.
/// You may drop this as soon as the work is queued. Touch only the view's elements: the buffer may be larger.
///
/// A recording does not capture work that you queue. To record a kernel, build it as a [`Kernel`](crate::Kernel).
#[derive(Debug)]
#[non_exhaustive]
pub struct BorrowedBuffer<'t, T> {
    /// The storage's whole buffer, with a reference of its own.
    pub buffer: Buffer<T>,
    /// Where the view's element `[0, 0, ...]` lies in it. [`Tensor::strides`] leads to the others.
    pub offset_elements: usize,
    tensor: PhantomData<&'t ()>,
}

/// Brings a tensor to an OpenCL device, and lends its buffer for reading.
///
/// It fails as `Unwritten` if the tensor has no values yet, and as `Shape` if it has no elements.
pub fn borrow_buffer<'t, T: Number>(
    tensor: &'t Tensor<'_, T>,
    device: Device<'_>,
) -> Result<BorrowedBuffer<'t, T>> {
    borrow(&"borrow_buffer", device, || tensor.native(device))
}

/// As [`borrow_buffer`], for reading and writing; the tensor's other copies become stale.
///
/// It fails as `ReadOnly` if the tensor cannot be written.
pub fn borrow_buffer_mut<'t, T: Number>(
    tensor: &'t Tensor<'_, T>,
    device: Device<'_>,
) -> Result<BorrowedBuffer<'t, T>> {
    borrow(&"borrow_buffer_mut", device, || tensor.native_mut(device))
}

/// As [`borrow_buffer_mut`], for a kernel's output: nothing is moved for it, and the tensor may be unwritten.
///
/// # Safety
/// Work that writes every element of the view is queued before the storage is used again.
pub unsafe fn borrow_buffer_overwrite<'t, T: Number>(
    tensor: &'t Tensor<'_, T>,
    device: Device<'_>,
) -> Result<BorrowedBuffer<'t, T>> {
    // SAFETY: the caller's promise.
    borrow(&"borrow_buffer_overwrite", device, || unsafe { tensor.native_overwrite(device) })
}

fn borrow<'t, T>(
    call: &'static &'static str,
    device: Device<'_>,
    locate: impl FnOnce() -> Result<Native>,
) -> Result<BorrowedBuffer<'t, T>> {
    named(call, || {
        check_driver(device)?;
        let Native { buffer, offset_bytes, .. } = locate()?;
        ensure!(!buffer.is_null(), Shape, "a tensor without elements has no buffer");
        // SAFETY: the storage holds the buffer, which is of opencl3's driver. Dropping the `Buffer` releases it.
        unsafe { retain_mem_object(buffer) }.map_err(|code| driver_error(ClError(code)))?;
        let offset_elements = offset_bytes / size_of::<T>();
        Ok(BorrowedBuffer { buffer: Buffer::new(buffer), offset_elements, tensor: PhantomData })
    })
}

/// Checks that this is an OpenCL device whose handles opencl3 may be given, and the reverse.
fn check_driver(device: Device<'_>) -> Result<()> {
    let ours = device.with_backend(OpenCl::platform)?;
    let theirs = get_platforms().map_err(driver_error)?;
    ensure!(theirs.iter().any(|platform| platform.id() == ours), Argument, TWO_DRIVERS);
    // The user is about to queue work, which fences must then cover.
    opencl::handles(device).map(drop)
}

fn driver_error(error: ClError) -> crate::Error {
    error!(Device, "opencl3 reports {}", &*error.to_string())
}

/// Names the call in an error of `work` that names none yet.
fn named<T>(call: &'static &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.in_call(call))
}
