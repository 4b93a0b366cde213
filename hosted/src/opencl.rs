//! OpenCL devices: listing and opening them, and their driver's handles.
//!
//! The driver is loaded when first asked for, so a program starts without one.
//!
//! ```
//! use libtensor::opencl;
//!
//! let (cx, mut options) = (libtensor::context()?, opencl::Options::default());
//! options.device = Some(opencl::devices(&options)?[0].name.clone());
//! let device = opencl::open(&cx, &options)?;
//! assert!(opencl::properties(device)?.compute_units > 0);
//! cx.use_device(device)?;
//! # Ok::<(), libtensor::Error>(())
//! ```

use crate::{Context, Device, Result};
use core::ffi::c_void;
use core::ptr::NonNull;

pub use libtensor_opencl::{Cache, CacheStore, DeviceKind, Handles, Options, Properties, devices};
#[doc(hidden)]
pub use libtensor_opencl::{MAX_CACHE_ENTRY_BYTES, OpenCl};

/// Opens a device, which stays open until the context ends: with default options the best GPU, else
/// any other. Make it current with [`Context::use_device`].
///
/// It fails as `NoLibrary`, `NoPlatform` or `NoDevice`, and says what was tried.
pub fn open<'c>(context: &'c Context, options: &Options) -> Result<Device<'c>> {
    // SAFETY: the backend goes straight to the engine.
    attach(context, unsafe { OpenCl::open(options) })
}

/// Opens the device of your own in-order `cl_command_queue`. Ops then run on that queue, in its
/// `cl_context`, and the context's end leaves the reference counts of both as they were found.
///
/// # Safety
/// `queue` is a live queue of the library that the options lead to.
pub unsafe fn adopt_queue<'c>(
    context: &'c Context,
    queue: NonNull<c_void>,
    options: &Options,
) -> Result<Device<'c>> {
    // SAFETY: the caller's promise, and the backend goes straight to the engine.
    attach(context, unsafe { OpenCl::adopt_queue(queue, options) })
}

fn attach(context: &Context, backend: Result<OpenCl>) -> Result<Device<'_>> {
    context.attach(backend.map_err(|error| error.in_call(&"opencl_open"))?)
}

/// What the driver reports about an open device. It fails as `Argument` for a device of another kind.
pub fn properties(device: Device<'_>) -> Result<Properties> {
    device.with_backend(|backend: &OpenCl| backend.properties().clone())
}

/// The compiler's whole log for each of the first 16 builds that failed on an open device, including those
/// whose place another kernel took. It fails as `Argument` for a device of another kind.
pub fn failed_builds(device: Device<'_>) -> Result<Vec<String>> {
    device.with_backend(|backend: &OpenCl| backend.failed_builds().to_vec())
}

/// An open device's handles, for making buffers and queueing work of your own between ops. Fences then
/// cover that work too. It fails as `Argument` for a device of another kind.
pub fn handles(device: Device<'_>) -> Result<Handles> {
    device.with_backend(OpenCl::handles)
}
