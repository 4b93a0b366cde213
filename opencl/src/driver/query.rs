//! Questions to the driver about devices and objects.

use super::calls::{Driver, Event, Kernel, Mem, Program, Queue};
use super::fault::{Call, Fault, call};
use super::library::{Api, Raw};
use crate::family::Family;
use crate::properties::{DotProducts, Subgroups};
use crate::{DeviceKind, Properties};
use bytemuck::Pod;
use opencl_sys::*;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};

/// One of the `clGet...Info` calls, on an object: it takes a name, a size, a value and a size out.
type Getter<'a> = &'a dyn Fn(cl_uint, usize, Raw, *mut usize) -> Call;

/// Makes a [`Getter`]. The objects must stay alive for as long as it does.
macro_rules! getter {
    ($api:expr, $name:ident($($object:expr),*)) => {
        // SAFETY: the objects are alive, and every caller in this file passes room of the stated size.
        &|name, size, value, size_out| unsafe { call!($api, $name($($object,)* name, size, value, size_out)) }
    };
}

fn value<T: Pod>(get: Getter<'_>, name: cl_uint) -> Call<T> {
    let mut value = T::zeroed();
    get(name, size_of::<T>(), std::ptr::from_mut(&mut value).cast(), null_mut())?;
    Ok(value)
}

/// Room for an answer whose length the driver gave. One that is absurd is a fault, not an abort.
fn room<T: Clone>(len: usize, blank: T) -> Call<Vec<T>> {
    const MAX_BYTES: usize = 1 << 28;
    let mut room = Vec::new();
    if len > MAX_BYTES / size_of::<T>() || room.try_reserve_exact(len).is_err() {
        return Err(Fault { call: "a question to the driver", code: CL_OUT_OF_HOST_MEMORY });
    }
    room.resize(len, blank);
    Ok(room)
}

fn values<T: Pod>(get: Getter<'_>, name: cl_uint) -> Call<Vec<T>> {
    let mut size_bytes = 0;
    get(name, 0, null_mut(), &mut size_bytes)?;
    let mut values = room(size_bytes.div_ceil(size_of::<T>()), T::zeroed())?;
    if size_bytes > 0 {
        get(name, size_bytes, values.as_mut_ptr().cast(), null_mut())?;
    }
    Ok(values)
}

fn text(get: Getter<'_>, name: cl_uint) -> Call<String> {
    let bytes = values::<u8>(get, name)?;
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(&[])).trim().to_owned())
}

fn handle(get: Getter<'_>, name: cl_uint) -> Call<Raw> {
    value(get, name).map(std::ptr::with_exposed_provenance_mut)
}

/// The handles that a `clGet...IDs` call lists. It returns the code `none` if there are none.
fn list(get: &dyn Fn(cl_uint, *mut Raw, *mut cl_uint) -> Call, none: cl_int) -> Call<Vec<Raw>> {
    let mut count = 0;
    match get(0, null_mut(), &mut count) {
        Err(fault) if fault.code != none => return Err(fault),
        Ok(()) if count > 0 => {}
        _ => return Ok(Vec::new()),
    }
    let mut handles = room(count as usize, null_mut())?;
    get(count, handles.as_mut_ptr(), null_mut())?;
    handles.retain(|handle| !handle.is_null());
    Ok(handles)
}

/// A device that a library lists. Such handles live as long as the library.
#[derive(Clone, Copy)]
pub(crate) struct Device {
    pub(super) api: Api,
    pub platform: Raw,
    pub id: Raw,
}

impl Api {
    /// For each platform, its devices, or why they could not be listed.
    pub(crate) fn platforms(&self) -> Call<Vec<Call<Vec<Device>>>> {
        let platforms = list(
            // SAFETY: `list` passes room for `len` handles.
            &|len, out, count| unsafe { call!(self, clGetPlatformIDs(len, out, count)) },
            CL_PLATFORM_NOT_FOUND_KHR,
        )?;
        let devices = |platform| {
            let ids = list(
                // SAFETY: as above, and the library listed this platform.
                &|len, out, count| unsafe {
                    call!(self, clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, len, out, count))
                },
                CL_DEVICE_NOT_FOUND,
            )?;
            Ok(ids.into_iter().map(|id| Device { api: *self, platform, id }).collect())
        };
        Ok(platforms.into_iter().map(devices).collect())
    }
}

impl Device {
    pub(crate) fn api(&self) -> Api {
        self.api
    }

    /// The device and the context of a queue.
    ///
    /// # Safety
    /// `queue` is a live queue of this library.
    pub(super) unsafe fn of_queue(api: Api, queue: Raw) -> Call<(Self, NonNull<c_void>)> {
        let get: Getter<'_> = getter!(api, clGetCommandQueueInfo(queue));
        let missing = Fault { call: "clGetCommandQueueInfo", code: CL_INVALID_CONTEXT };
        let context = NonNull::new(handle(get, CL_QUEUE_CONTEXT)?).ok_or(missing)?;
        let id = handle(get, CL_QUEUE_DEVICE)?;
        let platform = handle(getter!(api, clGetDeviceInfo(id)), CL_DEVICE_PLATFORM)?;
        Ok((Self { api, platform, id }, context))
    }

    /// What the device reports, or `None` if it is switched off, older than OpenCL 1.2, or orders
    /// bytes differently from the host.
    pub(crate) fn properties(&self) -> Call<Option<Properties>> {
        let get: Getter<'_> = getter!(self.api, clGetDeviceInfo(self.id));
        let number = |name| value::<cl_uint>(get, name).map(|number| number as usize);
        let flag = |name| number(name).map(|number| number != 0);
        let bytes = |name| value::<cl_ulong>(get, name).map(|n| n.try_into().unwrap_or(usize::MAX));
        let version = text(get, CL_DEVICE_VERSION)?;
        let too_old = version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1");
        if too_old
            || !flag(CL_DEVICE_AVAILABLE)?
            || flag(CL_DEVICE_ENDIAN_LITTLE)? != cfg!(target_endian = "little")
        {
            return Ok(None);
        }
        let extensions = text(get, CL_DEVICE_EXTENSIONS)?;
        let has = |name| extensions.split_whitespace().any(|extension| extension == name);
        let items = values::<usize>(get, CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
        let floats = value::<cl_device_fp_config>(get, CL_DEVICE_SINGLE_FP_CONFIG)?;
        let kinds = value::<cl_device_type>(get, CL_DEVICE_TYPE)?;
        let kind = match (kinds & CL_DEVICE_TYPE_GPU, kinds & CL_DEVICE_TYPE_CPU) {
            (1.., _) => DeviceKind::Gpu,
            (_, 1..) => DeviceKind::Cpu,
            _ => DeviceKind::Accelerator,
        };
        // OpenCL 2.0 deprecated this question, so a driver may refuse it.
        let unified_memory = flag(CL_DEVICE_HOST_UNIFIED_MEMORY).unwrap_or(kind == DeviceKind::Cpu);
        let (name, vendor) = (text(get, CL_DEVICE_NAME)?, text(get, CL_DEVICE_VENDOR)?);
        let family =
            Family::of_gpu(number(CL_DEVICE_VENDOR_ID)?, &format!("{name} {vendor}"), unified_memory);
        let subgroups = if has("cl_intel_subgroups") {
            Subgroups::Intel
        } else if version.starts_with("OpenCL 1.") {
            Subgroups::None
        } else if has("cl_khr_subgroups")
            // Mesa has the feature without the extension.
            || !version.starts_with("OpenCL 2.0") && flag(CL_DEVICE_MAX_NUM_SUB_GROUPS).unwrap_or(false)
        {
            Subgroups::Standard
        } else {
            Subgroups::None
        };
        let nearest_with_infinity = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
        let has_half_arithmetic = has("cl_khr_fp16")
            && value::<cl_device_fp_config>(get, CL_DEVICE_HALF_FP_CONFIG)
                .is_ok_and(|halves| halves & nearest_with_infinity == nearest_with_infinity);
        let compute_capability = || {
            [CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV]
                .map(|name| number(name).unwrap_or(0))
        };
        // Arm's form comes first, since it needs no newer language.
        let dot_products = if has("cl_arm_integer_dot_product_int8") {
            Some(DotProducts::Arm)
        } else if has("cl_khr_integer_dot_product") {
            Some(DotProducts::Khronos)
        } else {
            (has("cl_nv_device_attribute_query") && compute_capability() >= [6, 1])
                .then_some(DotProducts::Nvidia)
        };
        let platform = text(getter!(self.api, clGetPlatformInfo(self.platform)), CL_PLATFORM_NAME)?;
        let starts_launches = kind == DeviceKind::Cpu || vendor.contains("NVIDIA");
        Ok(Some(Properties {
            // Mesa holds launches back on any device.
            needs_flushes: !starts_launches || platform == "rusticl",
            name,
            platform,
            version,
            driver_version: text(get, CL_DRIVER_VERSION)?,
            extensions: extensions.clone(),
            kind,
            family: if kind == DeviceKind::Gpu { family } else { Family::Other },
            compute_units: number(CL_DEVICE_MAX_COMPUTE_UNITS)?.max(1),
            clock_mhz: number(CL_DEVICE_MAX_CLOCK_FREQUENCY)?,
            max_work_group: value::<usize>(get, CL_DEVICE_MAX_WORK_GROUP_SIZE)?.max(1),
            max_work_items: [0, 1, 2].map(|axis| items.get(axis).map_or(1, |&size| size.max(1))),
            local_memory_bytes: bytes(CL_DEVICE_LOCAL_MEM_SIZE)?,
            dedicated_local_memory: value::<cl_uint>(get, CL_DEVICE_LOCAL_MEM_TYPE)? == CL_LOCAL,
            max_parameter_bytes: value(get, CL_DEVICE_MAX_PARAMETER_SIZE)?,
            max_constant_bytes: bytes(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)?,
            max_buffer_bytes: value(get, CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            max_image_texels: match self.api.clCreateImage.is_some()
                && flag(CL_DEVICE_IMAGE_SUPPORT).unwrap_or(false)
            {
                true => value(get, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE).unwrap_or(0),
                false => 0,
            },
            memory_bytes: value(get, CL_DEVICE_GLOBAL_MEM_SIZE)?,
            cache_bytes: value(get, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)?,
            address_bits: number(CL_DEVICE_ADDRESS_BITS)?,
            vector_width: number(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)?.max(1),
            has_long: text(get, CL_DEVICE_PROFILE)? == "FULL_PROFILE" || has("cles_khr_int64"),
            has_fp64: has("cl_khr_fp64"),
            has_fp16: has("cl_khr_fp16"),
            has_half_arithmetic,
            dot_products,
            has_fma: floats & CL_FP_FMA != 0,
            has_exact_division: floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            subgroups,
            unified_memory,
            has_compiler: flag(CL_DEVICE_COMPILER_AVAILABLE)?,
        }))
    }
}

/// Where a kernel's parameter lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Constant,
    Local,
    Value,
    /// An image or a sampler.
    Opaque,
}

/// One parameter of a kernel, as its source declares it.
pub(crate) struct Parameter {
    pub space: Space,
    pub is_const: bool,
    pub type_name: String,
}

impl Driver {
    /// Whether a queue runs its commands in order, and whether it times them.
    pub(crate) fn queue_traits(&self, queue: &Queue) -> Call<(bool, bool)> {
        let flags: cl_ulong =
            value(getter!(self.api(), clGetCommandQueueInfo(queue.raw())), CL_QUEUE_PROPERTIES)?;
        Ok((flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0, flags & CL_QUEUE_PROFILING_ENABLE != 0))
    }

    /// The size of a memory object, if it is a buffer of this context, and its flags.
    pub(crate) fn buffer_traits(&self, mem: &Mem) -> Call<Option<(usize, cl_mem_flags)>> {
        let get: Getter<'_> = getter!(self.api(), clGetMemObjectInfo(mem.raw()));
        let ours = handle(get, CL_MEM_CONTEXT)? == self.context.raw();
        let fits = ours && value::<cl_uint>(get, CL_MEM_TYPE)? == CL_MEM_OBJECT_BUFFER;
        Ok(fits.then_some((value(get, CL_MEM_SIZE)?, value(get, CL_MEM_FLAGS)?)))
    }

    /// Where the memory of a `CL_MEM_USE_HOST_PTR` buffer starts.
    pub(crate) fn host_address(&self, mem: &Mem) -> Call<usize> {
        value(getter!(self.api(), clGetMemObjectInfo(mem.raw())), CL_MEM_HOST_PTR)
    }

    pub(crate) fn build_log(&self, program: &Program) -> Call<String> {
        text(getter!(self.api(), clGetProgramBuildInfo(program.raw(), self.device.id)), CL_PROGRAM_BUILD_LOG)
    }

    /// A built program's binary, which is empty if the driver has none.
    pub(crate) fn binary(&self, program: &Program) -> Call<Vec<u8>> {
        let get: Getter<'_> = getter!(self.api(), clGetProgramInfo(program.raw()));
        // An adopted context may have other devices, each with a place in these lists.
        let position =
            values::<usize>(get, CL_PROGRAM_DEVICES)?.iter().position(|&id| id == self.device.id.addr());
        let sizes = values::<usize>(get, CL_PROGRAM_BINARY_SIZES)?;
        let mut binaries = sizes.iter().map(|&size| room(size, 0u8)).collect::<Call<Vec<_>>>()?;
        let mut targets: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        get(CL_PROGRAM_BINARIES, size_of_val(&targets[..]), targets.as_mut_ptr().cast(), null_mut())?;
        Ok(position.and_then(|index| binaries.into_iter().nth(index)).unwrap_or_default())
    }

    /// The most work-items in a work-group of this kernel.
    pub(crate) fn work_group_limit(&self, kernel: &Kernel) -> Call<usize> {
        let get: Getter<'_> = getter!(self.api(), clGetKernelWorkGroupInfo(kernel.raw(), self.device.id));
        value(get, CL_KERNEL_WORK_GROUP_SIZE).map(|limit: usize| limit.max(1))
    }

    /// The local memory that a kernel declares. Ask before setting its arguments.
    pub(crate) fn local_bytes(&self, kernel: &Kernel) -> Call<u64> {
        value(
            getter!(self.api(), clGetKernelWorkGroupInfo(kernel.raw(), self.device.id)),
            CL_KERNEL_LOCAL_MEM_SIZE,
        )
    }

    /// A kernel's parameters; each is `None` if the driver kept no description of it.
    pub(crate) fn parameters(&self, kernel: &Kernel) -> Call<Vec<Option<Parameter>>> {
        let count: cl_uint = value(getter!(self.api(), clGetKernelInfo(kernel.raw())), CL_KERNEL_NUM_ARGS)?;
        let describe = |index| match self.parameter(kernel, index) {
            Err(fault) if fault.code == CL_KERNEL_ARG_INFO_NOT_AVAILABLE => Ok(None),
            result => result.map(Some),
        };
        (0..count).map(describe).collect()
    }

    fn parameter(&self, kernel: &Kernel, index: cl_uint) -> Call<Parameter> {
        let get: Getter<'_> = getter!(self.api(), clGetKernelArgInfo(kernel.raw(), index));
        let type_name = text(get, CL_KERNEL_ARG_TYPE_NAME)?;
        let is_image = ["image1d", "image2d", "image3d"].iter().any(|name| type_name.starts_with(name));
        let space = match value::<cl_uint>(get, CL_KERNEL_ARG_ADDRESS_QUALIFIER)? {
            _ if type_name == "sampler_t" || (is_image && type_name.ends_with("_t")) => Space::Opaque,
            CL_KERNEL_ARG_ADDRESS_GLOBAL => Space::Global,
            CL_KERNEL_ARG_ADDRESS_CONSTANT => Space::Constant,
            CL_KERNEL_ARG_ADDRESS_LOCAL => Space::Local,
            _ => Space::Value,
        };
        let is_const = value::<cl_ulong>(get, CL_KERNEL_ARG_TYPE_QUALIFIER)?
            & cl_ulong::from(CL_KERNEL_ARG_TYPE_CONST)
            != 0;
        Ok(Parameter { space, is_const, type_name })
    }

    /// Whether an event's command has ended. One that ended badly is a fault.
    #[inline]
    pub(crate) fn is_complete(&self, event: &Event) -> Call<Call<bool>> {
        let code =
            value(getter!(self.api(), clGetEventInfo(event.raw())), CL_EVENT_COMMAND_EXECUTION_STATUS)?;
        Ok(if code < 0 { Err(Fault { call: "a queued command", code }) } else { Ok(code == CL_COMPLETE) })
    }

    /// When a complete command of a timed queue was queued, and when it ran, on the device's clock.
    pub(crate) fn times_ns(&self, event: &Event) -> Call<(u64, Range<u64>)> {
        let get: Getter<'_> = getter!(self.api(), clGetEventProfilingInfo(event.raw()));
        let ran = value(get, CL_PROFILING_COMMAND_START)?..value(get, CL_PROFILING_COMMAND_END)?;
        Ok((value(get, CL_PROFILING_COMMAND_QUEUED)?, ran))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_length_from_the_driver_is_a_fault() {
        let lengthy: Getter<'_> = &|_, _, _, size_out| {
            // SAFETY: the first question passes a place for the size, and there is no second.
            unsafe { size_out.write(usize::MAX) };
            Ok(())
        };
        assert!(text(lengthy, CL_DEVICE_NAME).is_err_and(Fault::is_memory));
        let countless = |_, _, count: *mut cl_uint| {
            // SAFETY: as above.
            unsafe { count.write(cl_uint::MAX) };
            Ok(())
        };
        assert!(list(&countless, CL_DEVICE_NOT_FOUND).is_err_and(Fault::is_memory));
    }
}
