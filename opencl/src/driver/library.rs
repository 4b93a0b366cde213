//! Loads an OpenCL library at run time, so that a program starts without one.

use libtensor_core::{Result, error};
use opencl_sys::*;
use std::ffi::{OsStr, c_char, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

/// Where drivers live, in the order tried: the ICD loader, then those that ship without one.
pub(crate) const LIBRARY_NAMES: &[&str] = if cfg!(target_vendor = "apple") {
    &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
} else if cfg!(windows) {
    &["OpenCL.dll"]
} else {
    &["libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so", "libPVROCL.so"]
};

/// Any of the driver's handles.
pub(super) type Raw = *mut c_void;
/// A callback; none is ever passed.
type Callback = Option<unsafe extern "system" fn()>;
type Count = *mut cl_uint;
type Code = *mut cl_int;
type Size = *mut usize;
type Sizes = *const usize;
type Events = *const Raw;

macro_rules! api {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        /// The entry points that the backend uses. All are in OpenCL 1.2.
        #[derive(Clone, Copy)]
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            $(pub(super) $name: unsafe extern "system" fn($($argument),*) -> $result,)*
        }

        impl Api {
            /// Looks up every entry point, or names the first that is missing.
            fn bind(library: &libloading::Library) -> Result<Self, &'static str> {
                Ok(Self {$(
                    // SAFETY: the field has the signature that the specification gives this name.
                    $name: *unsafe { library.get(concat!(stringify!($name), "\0").as_bytes()) }
                        .map_err(|_| stringify!($name))?,
                )*})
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
    /// Loads a library for the rest of the process: drivers run threads of their own, and few
    /// survive being unloaded.
    pub(crate) fn load(name: &OsStr) -> Result<Self> {
        let shown = name.to_string_lossy();
        // SAFETY: the user or the system named this as an OpenCL library, whose initialisers are sound.
        let library = unsafe { libloading::Library::new(name) }.map_err(|cause| {
            let cause = cause.to_string();
            let cause = if cause.contains(&*shown) { cause } else { format!("{shown}: {cause}") };
            error!(NoLibrary, "the OpenCL library did not load: {}", cause.as_str())
        })?;
        let api = Self::bind(&library);
        std::mem::forget(library);
        api.map_err(|missing| error!(NoLibrary, "no {} (OpenCL 1.2) in the library {}", missing, &*shown))
    }
}

static EXITING: AtomicBool = AtomicBool::new(false);

/// Whether the driver's own global destructors may have run, so that it must not be called.
#[inline]
pub(crate) fn process_is_exiting() -> bool {
    EXITING.load(Ordering::Relaxed)
}

/// Call once a driver is in use. Exit handlers run last to first, so this one comes before the
/// driver's, and before the destructor of any global of the program's that outlives those.
pub(super) fn watch_for_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn note_exit() {
        EXITING.store(true, Ordering::Relaxed);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = atexit(note_exit));
}
