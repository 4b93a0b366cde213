//! OpenCL devices.
//!
//! The driver is loaded when first asked for, so a program links and starts without one. Any device
//! with OpenCL 1.2 will do. A driver may print, and may start threads. On bare metal these calls give
//! ::TENSOR_ERROR_UNSUPPORTED.
//!
//! @code{.c}
//! if (tensor_use(cx, tensor_opencl_open(cx, NULL))) { ... }   // on failure, ops stay on the host
//! @endcode

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{read_struct, write_struct};
use crate::types::{tensor_context, tensor_device};
use core::ffi::{c_char, c_void};

/// How to choose and open an OpenCL device.
#[repr(C)]
pub struct tensor_opencl_options {
    /// `sizeof(tensor_opencl_options)`, or 0.
    pub size: u32,
    /// Not 0: copy between host and device even where they share memory, and import no dma-buf.
    pub force_copies: u32,
    /// An index as in tensor_opencl_describe(); `gpu`, `cpu` or `accelerator`; or part of a device's name,
    /// platform or version, in any case. Default: the `TENSOR_DEVICE` variable, else the best device.
    pub device: *const c_char,
    /// The library to load, and no other. Default: the `OPENCL_DYLIB_PATH` variable, else the first with a
    /// device of libOpenCL.so.1, libOpenCL.so, libGLES_mali.so, libmali.so and libPVROCL.so, and then of Android's.
    pub library: *const c_char,
    /// Your own in-order `cl_command_queue`, of that library, in place of `device`. Ops then run on it, in
    /// its `cl_context`, and tensor_destroy() leaves the reference counts of both as they were found.
    pub queue: *mut c_void,
    /// Where built kernels and tuning results are kept; "" for nowhere. Processes may share it, and it may be
    /// read-only. Default: the `TENSOR_CACHE_DIR` variable, else `libtensor` in `XDG_CACHE_HOME` or `~/.cache`
    /// (on Android, `TMPDIR`).
    pub cache_folder: *const c_char,
    /// In place of the folder: returns the size of the entry under `key` (32 hexadecimal digits), or 0 if there
    /// is none, and copies the entry if it fits in `capacity`. A damaged entry is noticed and built again.
    pub cache_load: Option<
        unsafe extern "C" fn(
            user: *mut c_void,
            key: *const c_char,
            data: *mut c_void,
            capacity: usize,
        ) -> usize,
    >,
    /// In place of the folder: keeps an entry of at most 64 MiB, if it can.
    pub cache_store: Option<
        unsafe extern "C" fn(user: *mut c_void, key: *const c_char, data: *const c_void, size_bytes: usize),
    >,
    /// Yours, for those two. They are called inside your calls to the context, until tensor_destroy().
    pub cache_user: *mut c_void,
    /// The most bytes of released buffers that are kept for reuse; 1 keeps none. They go back to the driver when
    /// memory runs out. More than 32 MiB are kept only while a loop reuses them.
    /// Default: an eighth of the device's memory, and at most 1 GiB.
    pub spare_bytes: usize,
    /// How long one wait may take before the device counts as lost, for a device that can hang. Such a device
    /// cannot be stopped, so with a limit it only ever works on copies of your memory. Default: the
    /// `TENSOR_DEVICE_TIMEOUT_MS` variable, else no limit.
    pub device_timeout_ms: u64,
}

/// What kind of processor a device is: a constant from ::TENSOR_OPENCL_CPU to ::TENSOR_OPENCL_GPU.
pub type tensor_opencl_kind = u32;

/// The host's own processor.
pub const TENSOR_OPENCL_CPU: tensor_opencl_kind = 1;
/// A DSP, an FPGA or anything else.
pub const TENSOR_OPENCL_ACCELERATOR: tensor_opencl_kind = 2;
/// A graphics processor.
pub const TENSOR_OPENCL_GPU: tensor_opencl_kind = 3;

/// What a driver reports about a device. Texts end with a NUL, and are cut to fit.
#[repr(C)]
pub struct tensor_opencl_properties {
    /// `sizeof(tensor_opencl_properties)`, or 0; the caller sets it.
    pub size: u32,
    /// The kind of processor.
    pub kind: tensor_opencl_kind,
    /// The device's name.
    pub name: [c_char; 128],
    /// The name of its platform.
    pub platform: [c_char; 128],
    /// Its version, such as "OpenCL 3.0 CUDA".
    pub version: [c_char; 128],
    /// The driver's version.
    pub driver_version: [c_char; 128],
    /// All of its memory.
    pub memory_bytes: u64,
    /// Its largest buffer, and so its largest storage.
    pub max_buffer_bytes: u64,
    /// Local memory for one work-group.
    pub local_memory_bytes: u64,
    /// The most bytes in a `__constant` argument, and so in a uniform tensor.
    pub max_constant_bytes: u64,
    /// The most work-items in a work-group; a kernel's own limit can be lower.
    pub max_work_group: u32,
    /// Cores, or multiprocessors.
    pub compute_units: u32,
    /// The highest clock rate, or 0 if unknown.
    pub clock_mhz: u32,
    /// 32 or 64.
    pub address_bits: u32,
    /// Whether the device and the host use the same RAM.
    pub unified_memory: bool,
    /// Whether local memory is on the chip.
    pub dedicated_local_memory: bool,
    /// Whether kernels may compute in `half`. All may use `vload_half`.
    pub has_fp16: bool,
    /// Whether kernels may use `double`.
    pub has_fp64: bool,
    /// Whether kernels may use `long`.
    pub has_long: bool,
    /// Whether the driver builds from source. Without that, only cached kernels run.
    pub has_compiler: bool,
    /// Zero.
    pub reserved: [u8; 2],
}

/// The driver's handles of an open device. They are borrowed: retain any that must outlive the context.
#[repr(C)]
pub struct tensor_opencl_handles {
    /// `sizeof(tensor_opencl_handles)`, or 0; the caller sets it.
    pub size: u32,
    /// The `cl_device_id`.
    pub device: *mut c_void,
    /// The `cl_context`.
    pub context: *mut c_void,
    /// The in-order `cl_command_queue` on which ops run.
    pub queue: *mut c_void,
}

/// Opens a device, which stays open until the context ends, and blocks meanwhile. Null options take the best
/// GPU, else any other OpenCL device. Make it current with tensor_use().
///
/// Errors: ::TENSOR_ERROR_NO_LIBRARY, ::TENSOR_ERROR_NO_PLATFORM and ::TENSOR_ERROR_NO_DEVICE say what was
/// tried; ::TENSOR_ERROR_DEVICE or ::TENSOR_ERROR_MEMORY if the driver fails; ::TENSOR_ERROR_LIMIT if the
/// context has all the devices that it can hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_opencl_open(
    cx: Option<&mut tensor_context>,
    options: *const tensor_opencl_options,
) -> tensor_device {
    // SAFETY: the caller passes options or null, and vouches for what they point at.
    call(cx, &"opencl_open", |engine| unsafe { platform::open(engine, &read_struct(options)?) })
}

/// Describes a device without opening it. Index 0 is the best: GPUs come before accelerators and CPUs, discrete
/// ones first. Only `options->library` matters. `*properties` starts as `{0}` or with its `size` set.
///
/// Errors: ::TENSOR_ERROR_NO_DEVICE past the last, and those of tensor_opencl_open().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_opencl_describe(
    cx: Option<&mut tensor_context>,
    options: *const tensor_opencl_options,
    index: u32,
    properties: *mut tensor_opencl_properties,
) -> tensor_status {
    // SAFETY: the caller passes options or null, and the struct to fill.
    call(cx, &"opencl_describe", |_| unsafe {
        write_struct(properties, &platform::describe(&read_struct(options)?, index)?)
    })
}

/// Describes an open device. ::TENSOR_ERROR_ARGUMENT if it is not an OpenCL device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_opencl_get_properties(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    properties: *mut tensor_opencl_properties,
) -> tensor_status {
    // SAFETY: the caller passes the struct to fill.
    call(cx, &"opencl_get_properties", |engine| unsafe {
        write_struct(properties, &platform::properties(engine.backend(device.get())?)?)
    })
}

/// Gives an open device's handles, for making buffers and queueing work of your own between ops. Fences then
/// cover that work too. ::TENSOR_ERROR_ARGUMENT if it is not an OpenCL device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_opencl_get_handles(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    handles: *mut tensor_opencl_handles,
) -> tensor_status {
    // SAFETY: the caller passes the struct to fill.
    call(cx, &"opencl_get_handles", |engine| unsafe {
        write_struct(handles, &platform::handles(engine.backend(device.get())?)?)
    })
}

#[cfg(feature = "hosted")]
mod platform {
    use super::*;
    use crate::pointers::string;
    use core::any::Any;
    use core::ptr::{NonNull, null_mut};
    use libtensor::opencl::{
        Cache, CacheStore, DeviceKind, MAX_CACHE_ENTRY_BYTES, OpenCl, Options, Properties, devices,
    };
    use libtensor_core::backend::Backend;
    use libtensor_core::engine::{DeviceId, Engine};
    use libtensor_core::{Result, error};
    use std::ffi::CString;
    use std::sync::Arc;
    use std::time::Duration;

    struct Callbacks {
        load: Option<unsafe extern "C" fn(*mut c_void, *const c_char, *mut c_void, usize) -> usize>,
        store: Option<unsafe extern "C" fn(*mut c_void, *const c_char, *const c_void, usize)>,
        user: *mut c_void,
    }

    // SAFETY: only the thread that is in the context calls them, as the header says.
    unsafe impl Send for Callbacks {}
    // SAFETY: likewise.
    unsafe impl Sync for Callbacks {}

    // SAFETY: a C caller's store is as trusted as its pointers.
    unsafe impl CacheStore for Callbacks {
        fn load(&self, key: &str) -> Option<Vec<u8>> {
            let (load, key) = (self.load?, CString::new(key).ok()?);
            // SAFETY: the caller passed a function that writes no more than the capacity.
            let size_bytes = unsafe { load(self.user, key.as_ptr(), null_mut(), 0) };
            let mut entry =
                (1..=MAX_CACHE_ENTRY_BYTES).contains(&size_bytes).then(|| vec![0u8; size_bytes])?;
            // SAFETY: likewise.
            let again_bytes = unsafe { load(self.user, key.as_ptr(), entry.as_mut_ptr().cast(), size_bytes) };
            (again_bytes == size_bytes).then_some(entry)
        }

        fn store(&self, key: &str, bytes: &[u8]) {
            if let (Some(store), Ok(key)) = (self.store, CString::new(key)) {
                // SAFETY: the caller passed a function that takes its `user`.
                unsafe { store(self.user, key.as_ptr(), bytes.as_ptr().cast(), bytes.len()) }
            }
        }
    }

    /// # Safety
    /// The strings are null or valid, the library is an OpenCL one, and the callbacks take `cache_user`.
    unsafe fn decode(given: &tensor_opencl_options) -> Result<Options> {
        // SAFETY: the caller passes strings or nulls.
        let text = |text: *const c_char| (!text.is_null()).then(|| unsafe { string(text) }).transpose();
        let (load, store, user) = (given.cache_load, given.cache_store, given.cache_user);
        let mut options = Options::default();
        options.device = text(given.device)?.map(Into::into);
        if let Some(path) = text(given.library)? {
            // SAFETY: the caller names an OpenCL library.
            unsafe { options.set_library(path) };
        }
        options.force_copies = given.force_copies != 0;
        options.spare_bytes = Some(given.spare_bytes).filter(|&bytes| bytes > 0);
        options.device_timeout =
            Some(given.device_timeout_ms).filter(|&ms| ms > 0).map(Duration::from_millis);
        options.cache = match text(given.cache_folder)? {
            _ if load.is_some() || store.is_some() => {
                Cache::Custom(Arc::new(Callbacks { load, store, user }))
            }
            None => Cache::User,
            Some("") => Cache::Off,
            Some(folder) => Cache::Folder(folder.into()),
        };
        Ok(options)
    }

    fn encode(from: &Properties) -> tensor_opencl_properties {
        let text = |text: &str| {
            let kept = &text.as_bytes()[..text.floor_char_boundary(127)];
            core::array::from_fn(|at| kept.get(at).map_or(0, |&byte| byte as c_char))
        };
        let number = |number: usize| number.try_into().unwrap_or(u32::MAX);
        tensor_opencl_properties {
            size: 0,
            kind: match from.kind {
                DeviceKind::Cpu => TENSOR_OPENCL_CPU,
                DeviceKind::Gpu => TENSOR_OPENCL_GPU,
                _ => TENSOR_OPENCL_ACCELERATOR,
            },
            name: text(&from.name),
            platform: text(&from.platform),
            version: text(&from.version),
            driver_version: text(&from.driver_version),
            memory_bytes: from.memory_bytes,
            max_buffer_bytes: from.max_buffer_bytes,
            local_memory_bytes: from.local_memory_bytes as u64,
            max_constant_bytes: from.max_constant_bytes as u64,
            max_work_group: number(from.max_work_group),
            compute_units: number(from.compute_units),
            clock_mhz: number(from.clock_mhz),
            address_bits: number(from.address_bits),
            unified_memory: from.unified_memory,
            dedicated_local_memory: from.dedicated_local_memory,
            has_fp16: from.has_fp16,
            has_fp64: from.has_fp64,
            has_long: from.has_long,
            has_compiler: from.has_compiler,
            reserved: [0; _],
        }
    }

    fn opencl(backend: &dyn Backend) -> Result<&OpenCl> {
        (backend as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| error!(Argument, "{} is not an OpenCL device", backend.name()))
    }

    /// # Safety
    /// As for [`decode`], and the queue is null or live.
    pub unsafe fn open(engine: &mut Engine<'_>, given: &tensor_opencl_options) -> Result<DeviceId> {
        // SAFETY: the caller passes strings or nulls, and a live queue or null; only the engine gets the backend.
        engine.attach(unsafe {
            let options = decode(given)?;
            NonNull::new(given.queue)
                .map_or_else(|| OpenCl::open(&options), |queue| OpenCl::adopt_queue(queue, &options))
        }?)
    }

    /// # Safety
    /// As for [`decode`].
    pub unsafe fn describe(given: &tensor_opencl_options, index: u32) -> Result<tensor_opencl_properties> {
        // SAFETY: the caller passes strings or nulls.
        let found = devices(&unsafe { decode(given) }?)?;
        let past =
            || error!(NoDevice, "there is no OpenCL device {}; the last is {}", index, found.len() - 1);
        found.get(index as usize).map(encode).ok_or_else(past)
    }

    pub fn properties(backend: &dyn Backend) -> Result<tensor_opencl_properties> {
        opencl(backend).map(|device| encode(device.properties()))
    }

    pub fn handles(backend: &dyn Backend) -> Result<tensor_opencl_handles> {
        let raw = opencl(backend)?.handles();
        Ok(tensor_opencl_handles { size: 0, device: raw.device, context: raw.context, queue: raw.queue })
    }
}

#[cfg(not(feature = "hosted"))]
mod platform {
    use super::*;
    use libtensor_core::backend::Backend;
    use libtensor_core::engine::{DeviceId, Engine};
    use libtensor_core::{Result, error};

    fn absent<T>() -> Result<T> {
        Err(error!(Unsupported, "this build of the library has no OpenCL"))
    }

    pub unsafe fn open(_: &mut Engine<'_>, _: &tensor_opencl_options) -> Result<DeviceId> {
        absent()
    }

    pub unsafe fn describe(_: &tensor_opencl_options, _: u32) -> Result<tensor_opencl_properties> {
        absent()
    }

    pub fn properties(_: &dyn Backend) -> Result<tensor_opencl_properties> {
        absent()
    }

    pub fn handles(_: &dyn Backend) -> Result<tensor_opencl_handles> {
        absent()
    }
}
