//! A device's limits and features, as plain data: lowering reads nothing else about a device.

use crate::family::Family;

/// What kind of processor a device is. Greater is preferred when none is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's own processor.
    Cpu,
    /// A DSP, an FPGA or anything else.
    Accelerator,
    /// A graphics processor.
    Gpu,
}

/// Which subgroup functions kernels may call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subgroups {
    None,
    /// Those of `cl_intel_subgroups`, which OpenCL C 1.2 has too.
    Intel,
    /// The same from OpenCL C 2.0 on: `cl_khr_subgroups`, or the feature of OpenCL 2.1 and later.
    Standard,
}

/// The form in which a device has 8-bit dot products.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DotProducts {
    /// `cl_khr_integer_dot_product`.
    Khronos,
    /// `cl_arm_integer_dot_product_int8`.
    Arm,
    /// PTX's `dp4a`, from compute capability 6.1 on.
    Nvidia,
}

/// What a driver reports about one device. The default is the least that OpenCL 1.2's embedded
/// profile allows, with a compiler.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The device's name.
    pub name: String,
    /// The name of its platform.
    pub platform: String,
    /// The device's version string, such as `OpenCL 3.0 CUDA`.
    pub version: String,
    /// The driver's version string.
    pub driver_version: String,
    /// The names of its extensions, with spaces between them.
    pub extensions: String,
    /// The kind of processor.
    pub kind: DeviceKind,
    /// Who designed it, if it is a GPU.
    pub(crate) family: Family,
    /// Whether its driver may hold launches back until a flush. NVIDIA's and PoCL's start each at once.
    pub(crate) needs_flushes: bool,
    /// Cores, or multiprocessors; at least 1.
    pub compute_units: usize,
    /// The highest clock rate, or 0 if unknown.
    pub clock_mhz: usize,
    /// The most work-items in one work-group; at least 1. A kernel's own limit can be lower.
    pub max_work_group: usize,
    /// The most work-items along each dimension of a work-group; each at least 1.
    pub max_work_items: [usize; 3],
    /// Local memory for one work-group.
    pub local_memory_bytes: usize,
    /// Whether local memory is on the chip, and so faster than global memory.
    pub dedicated_local_memory: bool,
    /// The most bytes of arguments to one kernel. A buffer takes `address_bits / 8`.
    pub max_parameter_bytes: usize,
    /// The most bytes in one `__constant` argument.
    pub max_constant_bytes: usize,
    /// The largest buffer.
    pub max_buffer_bytes: u64,
    /// The widest image that is a view of a buffer; 0 on a device without images.
    pub(crate) max_image_texels: usize,
    /// All of global memory.
    pub memory_bytes: u64,
    /// The cache in front of global memory, or 0.
    pub cache_bytes: u64,
    /// 32 or 64.
    pub address_bits: usize,
    /// The floats in one native vector; at least 1.
    pub vector_width: usize,
    /// Whether kernels may use `long` and `ulong`.
    pub has_long: bool,
    /// Whether kernels may use `double`.
    pub has_fp64: bool,
    /// Whether kernels may compute in `half`. All may use `vload_half`.
    pub has_fp16: bool,
    /// Whether that also rounds to nearest and has infinities, so that an overflow shows.
    pub(crate) has_half_arithmetic: bool,
    pub(crate) dot_products: Option<DotProducts>,
    /// Whether `fma` on floats is done in hardware.
    pub has_fma: bool,
    /// Whether `-cl-fp32-correctly-rounded-divide-sqrt` is accepted.
    pub has_exact_division: bool,
    /// Whether the work-items of a subgroup can reduce in registers.
    pub(crate) subgroups: Subgroups,
    /// Whether the device and the host use the same RAM.
    pub unified_memory: bool,
    /// Whether the driver builds from source. Without that, only cached binaries run.
    pub has_compiler: bool,
}

impl Default for Properties {
    fn default() -> Self {
        Self {
            name: String::new(),
            platform: String::new(),
            version: String::new(),
            driver_version: String::new(),
            extensions: String::new(),
            kind: DeviceKind::Gpu,
            family: Family::Other,
            needs_flushes: true,
            compute_units: 1,
            clock_mhz: 0,
            max_work_group: 1,
            max_work_items: [1; 3],
            local_memory_bytes: 1 << 10,
            dedicated_local_memory: false,
            max_parameter_bytes: 256,
            max_constant_bytes: 1 << 10,
            max_buffer_bytes: 1 << 20,
            max_image_texels: 0,
            memory_bytes: 4 << 20,
            cache_bytes: 0,
            address_bits: 32,
            vector_width: 1,
            has_long: false,
            has_fp64: false,
            has_fp16: false,
            has_half_arithmetic: false,
            dot_products: None,
            has_fma: false,
            has_exact_division: false,
            subgroups: Subgroups::None,
            unified_memory: false,
            has_compiler: true,
        }
    }
}
