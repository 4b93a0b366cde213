//! The entry points of an OpenCL library, which is loaded at run time so that a program starts without one.

use super::loader::Library;
use opencl_sys::*;
use std::ffi::{OsStr, c_char, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

/// Any of the driver's handles.
pub(super) type Raw = *mut c_void;
type CreateImage = unsafe extern "system" fn(
    Raw,
    cl_mem_flags,
    *const cl_image_format,
    *const cl_image_desc,
    Raw,
    Code,
) -> Raw;
/// A callback; none is ever passed.
type Callback = Option<unsafe extern "system" fn()>;
type Count = *mut cl_uint;
type Code = *mut cl_int;
type Size = *mut usize;
type Sizes = *const usize;
type Events = *const Raw;

pub(super) type ImportMemory =
    unsafe extern "system" fn(Raw, cl_mem_flags, *const isize, Raw, usize, Code) -> Raw;
pub(super) type CreateBufferWithProperties =
    unsafe extern "system" fn(Raw, *const cl_ulong, cl_mem_flags, usize, Raw, Code) -> Raw;
type FindExtensionFunction = unsafe extern "system" fn(Raw, *const c_char) -> Raw;

macro_rules! api {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// The entry points that the backend uses. All are in OpenCL 1.2, but for those that a library may lack.
        #[derive(Clone, Copy)]
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            $(pub(super) $name: unsafe extern "system" fn($($argument),*) -> $result,)*
            pub(super) clGetExtensionFunctionAddressForPlatform: Option<FindExtensionFunction>,
            pub(super) clCreateBufferWithProperties: Option<CreateBufferWithProperties>,
            pub(super) clImportMemoryARM: Option<ImportMemory>,
            pub(super) clCreateImage: Option<CreateImage>,
        }

        impl Api {
            /// Looks up every entry point, or names the first that is missing.
            fn bind(library: &Library) -> Result<Self, &'static str> {
                // SAFETY: each field has the signature that the specification gives its name.
                unsafe {
                    Ok(Self {
                        $($name: library.function(stringify!($name)).ok_or(stringify!($name))?,)*
                        clGetExtensionFunctionAddressForPlatform:
                            library.function("clGetExtensionFunctionAddressForPlatform"),
                        clCreateBufferWithProperties: library.function("clCreateBufferWithProperties"),
                        clImportMemoryARM: library.function("clImportMemoryARM"),
                        clCreateImage: library.function("clCreateImage"),
                    })
                }
            }
        }
    };
}

api! {
    clGetPlatformIDs(cl_uint, *mut Raw, Count) -> cl_int;
    clGetPlatformInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clGetDeviceIDs(Raw, cl_device_type, cl_uint, *mut Raw, Count) -> cl_int;
    clGetDeviceInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clCreateContext(*const isize, cl_uint, *const Raw, Callback, Raw, Code) -> Raw;
    clRetainContext(Raw) -> cl_int;
    clReleaseContext(Raw) -> cl_int;
    clCreateCommandQueue(Raw, Raw, cl_command_queue_properties, Code) -> Raw;
    clGetCommandQueueInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clRetainCommandQueue(Raw) -> cl_int;
    clReleaseCommandQueue(Raw) -> cl_int;
    clCreateBuffer(Raw, cl_mem_flags, usize, Raw, Code) -> Raw;
    clGetMemObjectInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clRetainMemObject(Raw) -> cl_int;
    clReleaseMemObject(Raw) -> cl_int;
    clCreateProgramWithSource(Raw, cl_uint, *const *const u8, Sizes, Code) -> Raw;
    clCreateProgramWithBinary(Raw, cl_uint, *const Raw, Sizes, *const *const u8, Code, Code) -> Raw;
    clBuildProgram(Raw, cl_uint, *const Raw, *const c_char, Callback, Raw) -> cl_int;
    clGetProgramInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clGetProgramBuildInfo(Raw, Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clReleaseProgram(Raw) -> cl_int;
    clCreateKernel(Raw, *const c_char, Code) -> Raw;
    clGetKernelInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clGetKernelArgInfo(Raw, cl_uint, cl_uint, usize, Raw, Size) -> cl_int;
    clGetKernelWorkGroupInfo(Raw, Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clSetKernelArg(Raw, cl_uint, usize, *const c_void) -> cl_int;
    clReleaseKernel(Raw) -> cl_int;
    clEnqueueNDRangeKernel(Raw, Raw, cl_uint, Sizes, Sizes, Sizes, cl_uint, Events, *mut Raw) -> cl_int;
    clEnqueueWriteBuffer(Raw, Raw, cl_bool, usize, usize, *const u8, cl_uint, Events, *mut Raw) -> cl_int;
    clEnqueueReadBuffer(Raw, Raw, cl_bool, usize, usize, *mut u8, cl_uint, Events, *mut Raw) -> cl_int;
    clEnqueueFillBuffer(Raw, Raw, *const u8, usize, usize, usize, cl_uint, Events, *mut Raw) -> cl_int;
    clEnqueueMapBuffer(Raw, Raw, cl_bool, cl_map_flags, usize, usize, cl_uint, Events, *mut Raw, Code) -> Raw;
    clEnqueueUnmapMemObject(Raw, Raw, *mut u8, cl_uint, Events, *mut Raw) -> cl_int;
    clEnqueueMarkerWithWaitList(Raw, cl_uint, Events, *mut Raw) -> cl_int;
    clEnqueueBarrierWithWaitList(Raw, cl_uint, Events, *mut Raw) -> cl_int;
    clGetEventInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clGetEventProfilingInfo(Raw, cl_uint, usize, Raw, Size) -> cl_int;
    clWaitForEvents(cl_uint, Events) -> cl_int;
    clRetainEvent(Raw) -> cl_int;
    clReleaseEvent(Raw) -> cl_int;
    clFlush(Raw) -> cl_int;
    clFinish(Raw) -> cl_int;
}

impl Api {
    /// The error says why, and names the library.
    pub(crate) fn load(name: &OsStr) -> Result<Self, String> {
        let api = Self::bind(&Library::load(name)?)
            .map_err(|missing| format!("no {missing} (OpenCL 1.2) in {}", name.to_string_lossy()))?;
        #[cfg(unix)]
        watch_for_forks();
        Ok(api)
    }
}

/// Why the driver must not be called: 0, or any of the bits below.
static GONE: AtomicU8 = AtomicU8::new(0);
/// Its own global destructors may have run.
const EXITING: u8 = 1;
/// It was started before a fork, and its threads and its mappings of the device stayed with the parent.
const INHERITED: u8 = 2;

/// Whether the driver must not be called, not even to release an object.
#[inline]
pub(crate) fn driver_is_gone() -> bool {
    GONE.load(Ordering::Relaxed) != 0
}

/// Whether it is gone because this process is a forked child.
pub(crate) fn is_inherited() -> bool {
    GONE.load(Ordering::Relaxed) & INHERITED != 0
}

#[cfg(unix)]
fn watch_for_forks() {
    extern "C" fn in_child() {
        GONE.fetch_or(INHERITED, Ordering::Relaxed);
        libtensor_core::engine::FORKED.store(true, Ordering::Relaxed);
    }
    // Registering twice does no harm, and unlike a `Once`, this cannot be inherited half done.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handler only writes atomics, which a child may do.
        REGISTERED.store(unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0, Ordering::Release);
    }
}

/// Call once a driver is in use. Exit handlers run last to first, so this one comes before the
/// driver's, and before the destructor of any global of the program's that outlives those.
pub(super) fn watch_for_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn note_exit() {
        GONE.fetch_or(EXITING, Ordering::Relaxed);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = atexit(note_exit));
}
