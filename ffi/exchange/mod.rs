//! DLPack's structs, and their translation from and to the engine's tensors.

#[cfg(feature = "hosted")]
mod export;
#[cfg(feature = "hosted")]
pub(crate) use export::Exports;

use crate::pointers::{array, memory, span};
use core::ffi::c_void;
use core::ptr::NonNull;
use libtensor_core::engine::{DeviceId, Engine, Owner, TensorId};
use libtensor_core::{DType, Layout, MAX_RANK, Result, ensure, error};

const CPU: i32 = 1;
const CUDA_HOST: i32 = 3;
const OPENCL: i32 = 4;
const ROCM_HOST: i32 = 11;
const READ_ONLY: u64 = 1;

/// `DLManagedTensorVersioned`.
#[repr(C)]
pub(crate) struct Managed {
    /// Major and minor. What follows `deleter` may differ in another major version.
    version: [u32; 2],
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    flags: u64,
    tensor: Described,
}

/// `DLTensor`.
#[repr(C)]
struct Described {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    element: Element,
    shape: *const i64,
    strides: *const i64,
    offset_bytes: u64,
}

/// `DLDataType`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct Element {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl Element {
    fn of(dtype: DType) -> Option<Self> {
        let code = match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
            DType::F16 | DType::F32 | DType::F64 => 2,
            DType::BF16 => 4,
            DType::Bool => 6,
            _ => return None,
        };
        Some(Self { code, bits: dtype.size_bytes() as u8 * 8, lanes: 1 })
    }

    fn dtype(self) -> Result<DType> {
        let [code, bits, lanes] = [self.code.into(), self.bits.into(), usize::from(self.lanes)];
        let dtype = DType::ALL.iter().copied().find(|&dtype| Self::of(dtype) == Some(self));
        dtype.ok_or_else(|| {
            error!(DType, "no type has DLPack's code {}, {} bits and {} lanes", code, bits, lanes)
        })
    }
}

impl Described {
    /// The layout, placed so that its lowest element is at offset 0.
    ///
    /// # Safety
    /// `shape`, and `strides` unless it is null, point at `rank` numbers.
    unsafe fn layout(&self) -> Result<Layout> {
        let rank = self.rank as usize;
        ensure!(rank <= MAX_RANK, Shape, "rank {} is not from 0 to 6", self.rank);
        let out_of_range =
            || error!(Shape, "a size is negative, or a size or stride is too large to address");
        let mut shape = [0; MAX_RANK];
        // SAFETY: the caller's promise.
        for (to, &size) in shape.iter_mut().zip(unsafe { array(self.shape, rank) }?) {
            *to = size.try_into().map_err(|_| out_of_range())?;
        }
        let packed = Layout::contiguous(self.element.dtype()?, &shape[..rank])?;
        if self.strides.is_null() || packed.is_empty() {
            return Ok(packed);
        }
        let mut layout = Layout::scalar(packed.dtype, 0);
        // SAFETY: the caller's promise.
        for ((size, packed_stride), &given) in packed.axes().zip(unsafe { array(self.strides, rank) }?) {
            let stride =
                if size == 1 { packed_stride } else { given.try_into().map_err(|_| out_of_range())? };
            let below = stride.min(0).unsigned_abs().saturating_mul((size - 1) * packed.dtype.size_bytes());
            layout.offset_bytes = layout.offset_bytes.checked_add(below).ok_or_else(out_of_range)?;
            layout.push(size, stride);
        }
        layout.check(isize::MAX as usize).map(|()| layout).map_err(|_| out_of_range())
    }
}

unsafe extern "C" fn call_deleter(managed: *mut c_void) {
    // SAFETY: `import` took this tensor over, and the engine calls an owner once.
    unsafe {
        if let Some(deleter) = (*managed.cast::<Managed>()).deleter {
            deleter(managed.cast());
        }
    }
}

/// # Safety
/// `managed` is null, or a DLPack tensor that becomes ours on success.
pub(crate) unsafe fn import(engine: &mut Engine<'_>, managed: *mut Managed) -> Result<TensorId> {
    span(managed, 1)?;
    // SAFETY: every version begins with its number.
    let [major, _] = unsafe { (*managed).version };
    ensure!(major == 1, Unsupported, "DLPack's major version is {}, not 1", major);
    // SAFETY: the caller's promise, and the version is one that we know.
    let (Managed { flags, tensor, .. }, mut layout) = unsafe { (&*managed, (*managed).tensor.layout()?) };
    let (writable, owner) =
        (flags & READ_ONLY == 0, Some(Owner { release: call_deleter, data: managed.cast() }));
    let on_host = matches!(tensor.device_type, CPU | CUDA_HOST | ROCM_HOST);
    let known = on_host || tensor.device_type == OPENCL;
    ensure!(known, Unsupported, "DLPack's device type {} is not the CPU or OpenCL", tensor.device_type);
    ensure!(layout.is_empty() || !tensor.data.is_null(), Argument, "the data is null");
    let offset_bytes =
        isize::try_from(tensor.offset_bytes).map_err(|_| error!(Argument, "byte_offset is too large"))?;
    if layout.is_empty() {
        let nothing = NonNull::slice_from_raw_parts(NonNull::<u64>::dangling().cast(), 0);
        // SAFETY: there are no bytes.
        return unsafe { engine.wrap(nothing, writable, &layout, owner) };
    }
    if on_host {
        let lowest = tensor.data.wrapping_byte_offset(offset_bytes).wrapping_byte_sub(layout.offset_bytes);
        // SAFETY: the producer keeps these bytes until its deleter is called.
        return unsafe { engine.wrap(memory(lowest, layout.span().end)?, writable, &layout, owner) };
    }
    layout.offset_bytes = offset_bytes as usize;
    layout.check(isize::MAX as usize)?;
    let device = engine.current_device();
    ensure!(is_opencl(engine, device), Unsupported, "a cl_mem needs an OpenCL device to be the current one");
    // SAFETY: the producer keeps the buffer until its deleter is called.
    unsafe {
        engine.adopt(device, tensor.data.expose_provenance(), layout.span().end, writable, &layout, owner)
    }
}

#[cfg(feature = "hosted")]
fn is_opencl(engine: &Engine<'_>, device: DeviceId) -> bool {
    engine
        .backend(device)
        .is_ok_and(|backend| (backend as &dyn core::any::Any).is::<libtensor::opencl::OpenCl>())
}

#[cfg(not(feature = "hosted"))]
fn is_opencl(_: &Engine<'_>, _: DeviceId) -> bool {
    false
}

/// Bare metal exports nothing, so that its calls need not look for returned exports.
#[cfg(not(feature = "hosted"))]
#[derive(Default)]
pub(crate) struct Exports;

#[cfg(not(feature = "hosted"))]
impl Exports {
    pub fn export(
        &self,
        _: &mut Engine<'_>,
        _: TensorId,
        _: DeviceId,
        _: libtensor_core::command::Access,
    ) -> Result<NonNull<Managed>> {
        Err(error!(Unsupported, "bare metal exports no DLPack tensors"))
    }

    pub fn collect(&self, _: &mut Engine<'_>) {}

    pub fn check_none(&self) -> Result<()> {
        Ok(())
    }
}
