//! Kernels that users write: building them, launching them on tensors, and the text that they share.

use super::print::unwritable;
use super::{Engine, HandleKind, KernelId, Kind, TensorId};
use crate::command::{Access, Command, KernelArg, Launch, MAX_KERNEL_ARGS, OpKind, Operand};
use crate::{DType, Layout, MAX_RANK, Result, ensure, error};
use core::any::Any;
use core::fmt::Write;

/// The OpenCL C that comes before every custom kernel's source.
pub const KERNEL_PRELUDE: &str = include_str!("prelude.cl");

/// A view as a custom kernel receives it: its `tensor_metadata`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Metadata {
    /// The size of each axis; 1 past the rank.
    pub shape: [i32; MAX_RANK],
    /// The stride of each axis, in elements; 0 past the rank.
    pub strides: [i32; MAX_RANK],
    /// Where element `[0, 0, ...]` lies in the buffer, in elements.
    pub offset: i32,
    /// The number of axes.
    pub rank: i32,
    /// The number of elements.
    pub count: i32,
    reserved: i32,
}

impl Metadata {
    /// Fails for a block type, and where 32 bits cannot index the view.
    #[doc(hidden)]
    pub fn of(layout: &Layout) -> Result<Self> {
        ensure!(!layout.dtype.is_block(), DType, "{} has no elements to index; view its bytes", layout.dtype);
        let size_bytes = layout.dtype.size_bytes();
        let largest =
            layout.shape().iter().fold(layout.len().max(layout.span().end / size_bytes), |a, &b| a.max(b));
        ensure!(
            largest <= i32::MAX as usize,
            Unsupported,
            "the view {} reaches {} elements, and metadata indexes at most {}",
            layout.shape(),
            largest,
            i32::MAX
        );
        let (offset, rank, count) =
            ((layout.offset_bytes / size_bytes) as i32, layout.rank() as i32, layout.len() as i32);
        let mut metadata = Self { shape: [1; _], offset, rank, count, ..Self::default() };
        for (axis, (size, stride)) in layout.axes().enumerate() {
            (metadata.shape[axis], metadata.strides[axis]) = (size as i32, stride as i32);
        }
        Ok(metadata)
    }
}

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub enum LaunchArg<'a> {
    /// A tensor's buffer, made coherent for the access. Unless the tensor is contiguous from the
    /// buffer's start, its [`Metadata`] must be an argument too.
    Tensor(TensorId, Access),
    /// A tensor's [`Metadata`], by value.
    Metadata(TensorId),
    /// Up to 16 bytes, by value.
    Scalar(&'a [u8]),
    /// This many bytes of local memory.
    Local(usize),
}

/// A piece of OpenCL C about a tensor that a kernel calls `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelText {
    /// Its two parameters, as `__global const float *x, tensor_metadata x_meta`.
    Declaration(Access),
    /// A macro's body for element `i` in row-major order: `x[tensor_index(x_meta, i)]`.
    Element,
}

/// Fails if a buffer is too large for the `__constant` parameter at `index`.
#[doc(hidden)]
pub fn check_constant_size(index: usize, buffer_bytes: usize, limit: usize) -> Result<()> {
    ensure!(
        buffer_bytes <= limit,
        Limit,
        "argument {} is __constant, which holds at most {} bytes, but its storage has {}; copy the view",
        index,
        limit,
        buffer_bytes
    );
    Ok(())
}

struct Kernel {
    device: u8,
    name: usize,
}

/// f16 is stored as `half`, to be read by `vload_half`; bf16 and blocks have no OpenCL type.
fn opencl_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool | DType::U8 | DType::Q8_0 | DType::Q4_0 => "uchar",
        DType::I8 => "char",
        DType::U16 | DType::BF16 => "ushort",
        DType::I16 => "short",
        DType::U32 => "uint",
        DType::I32 => "int",
        DType::U64 => "ulong",
        DType::I64 => "long",
        DType::F16 => "half",
        DType::F32 => "float",
        DType::F64 => "double",
    }
}

impl Engine<'_> {
    /// Builds one kernel of an OpenCL C source for the current device. The compiler's log goes to `log`.
    pub fn build_kernel(
        &mut self,
        source: &str,
        entry: &str,
        options: &str,
        log: &mut dyn FnMut(&str),
    ) -> Result<KernelId> {
        fn close(engine: &mut Engine<'_>, kernel: &mut dyn Any) {
            if let Some(kernel) = kernel.downcast_ref::<Kernel>() {
                engine.storages.devices.backend_mut(kernel.device).release_kernel(kernel.name);
            }
        }
        let device = self.current;
        let name = self
            .storages
            .devices
            .call(device, |backend| backend.build_kernel(source, entry, options, log))?;
        let handle = self.insert_object(HandleKind::Kernel, Kernel { device, name }, close);
        handle.map(KernelId).inspect_err(|_| self.storages.devices.backend_mut(device).release_kernel(name))
    }

    /// Makes the handle stale. Recordings that launch the kernel keep it.
    pub fn release_kernel(&mut self, kernel: KernelId) -> Result<()> {
        self.release_object::<Kernel>(HandleKind::Kernel, kernel.0)
    }

    /// Queues or records a kernel on its own device, over 1 to 3 dimensions. An empty `local` leaves
    /// the work-groups to the driver, and a `global` size of 0 launches nothing.
    ///
    /// # Safety
    /// The kernel touches only the elements of its tensors' views, as their accesses allow, and
    /// writes every element of those with [`Access::Write`].
    #[allow(unsafe_code)]
    pub unsafe fn launch(
        &mut self,
        kernel: KernelId,
        global: &[usize],
        local: &[usize],
        args: &[LaunchArg<'_>],
    ) -> Result<()> {
        let (object, &Kernel { device, name }) = self.find_object(HandleKind::Kernel, kernel.0)?;
        let fits = (1..=3).contains(&global.len()) && (local.is_empty() || local.len() == global.len());
        ensure!(fits, Argument, "a launch has 1 to 3 dimensions, not {} and {}", global, local);
        let divides = global.iter().zip(local).all(|(global, &local)| global.checked_rem(local) == Some(0));
        ensure!(divides, Argument, "work-groups of {} do not divide {}", local, global);
        ensure!(args.len() <= MAX_KERNEL_ARGS, Limit, "a kernel has at most {} arguments", MAX_KERNEL_ARGS);
        let mut launch = Launch {
            kernel: name,
            dimensions: global.len() as u8,
            global: [1; 3],
            local: [0; 3],
            args: heapless::Vec::new(),
        };
        launch.global[..global.len()].copy_from_slice(global);
        launch.local[..local.len()].copy_from_slice(local);
        let mut command = Command::new("kernel", OpKind::Map, &crate::host::NONE);
        let backend = self.storages.devices.backend(device);
        for (index, arg) in args.iter().enumerate() {
            if let LaunchArg::Tensor(tensor, access) = *arg {
                command.push(self.kernel_operand(tensor, access, device, args)?)?;
                // The backend sees buffers only at a launch, which for a recording would be too late.
                if backend.takes_constant(name, index) {
                    check_constant_size(
                        index,
                        self.storage_of(tensor)?.size_bytes,
                        backend.traits().max_uniform_bytes,
                    )?;
                }
            }
        }
        let mut buffers = 0..;
        for arg in args {
            let arg = match *arg {
                LaunchArg::Tensor(..) => KernelArg::Buffer(buffers.next().unwrap_or(0)),
                LaunchArg::Metadata(tensor) => {
                    KernelArg::Metadata(self.described_operand(tensor, &mut command)?)
                }
                LaunchArg::Scalar(bytes) => scalar(bytes)?,
                LaunchArg::Local(size_bytes @ 1..=0x7fff_ffff) => KernelArg::Local(size_bytes as u32),
                LaunchArg::Local(size_bytes) => {
                    return Err(error!(Argument, "{} bytes is no size for local memory", size_bytes));
                }
            };
            let _ = launch.args.push(arg);
        }
        command.kind = OpKind::Custom(launch);
        if global.contains(&0) { Ok(()) } else { self.dispatch(&command, device, object) }
    }

    fn kernel_operand(
        &self,
        tensor: TensorId,
        access: Access,
        device: u8,
        args: &[LaunchArg<'_>],
    ) -> Result<Operand> {
        let operand = if access.writes() { self.output(tensor)? } else { self.input(tensor)? };
        let (layout, storage) = (&operand.layout, self.storage_of(tensor)?);
        let described = args.iter().any(|arg| matches!(arg, LaunchArg::Metadata(other) if *other == tensor));
        let plain = layout.is_contiguous() && layout.offset_bytes == 0;
        ensure!(
            plain || described,
            Argument,
            "a view with an offset or strides needs its metadata as an argument too"
        );
        let limit = self.storages.devices.backend(device).traits().max_uniform_bytes;
        let fits = storage.kind != Kind::Uniform || storage.size_bytes <= limit;
        ensure!(
            fits,
            Limit,
            "a uniform tensor has at most {} bytes on this device, not {}",
            limit,
            storage.size_bytes
        );
        Ok(Operand { access, ..operand })
    }

    /// The index of an operand with the tensor's layout.
    fn described_operand(&self, tensor: TensorId, command: &mut Command) -> Result<u8> {
        let layout = self.layout(tensor)?;
        Metadata::of(layout)?;
        match command.operands.iter().position(|operand| operand.layout == *layout) {
            Some(index) => Ok(index as u8),
            None => command.push(Operand::detached(*layout, Access::Read)),
        }
    }

    /// Writes OpenCL C by which a kernel handles any view of the tensor, under the given name.
    pub fn kernel_text(
        &self,
        tensor: TensorId,
        name: &str,
        text: KernelText,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (dtype, storage) = (self.layout(tensor)?.dtype, self.storage_of(tensor)?);
        let letters = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let identifier = letters && name.bytes().next().is_some_and(|first| !first.is_ascii_digit());
        ensure!(identifier, Argument, "the name is not a C identifier: {}", name);
        let written = match text {
            KernelText::Element if dtype == DType::F16 => {
                write!(out, "vload_half(tensor_index({name}_meta, i), {name})")
            }
            KernelText::Element => write!(out, "{name}[tensor_index({name}_meta, i)]"),
            KernelText::Declaration(access) => {
                let space = match storage.kind {
                    _ if access.writes() => {
                        storage.check_writable(false).map(|()| crate::short_text!("__global"))?
                    }
                    Kind::Uniform => "__constant",
                    _ => "__global const",
                };
                write!(out, "{space} {} *{name}, tensor_metadata {name}_meta", opencl_type(dtype))
            }
        };
        written.map_err(unwritable)
    }
}

fn scalar(bytes: &[u8]) -> Result<KernelArg> {
    let mut value = [0; 16];
    ensure!(
        (1..=value.len()).contains(&bytes.len()),
        Argument,
        "a scalar has 1 to 16 bytes, not {}",
        bytes.len()
    );
    value[..bytes.len()].copy_from_slice(bytes);
    Ok(KernelArg::Scalar(value, bytes.len() as u8))
}
