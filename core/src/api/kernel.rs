//! Custom kernels.

use super::{Access, Context, ElementType, Metadata, Tensor};
use crate::command::MAX_KERNEL_ARGS;
use crate::engine::{KernelId, KernelText, LaunchArg};
use crate::{Result, ensure};
use core::fmt::Write;

/// A kernel built from OpenCL C, for one device. Recordings that launch it keep it alive.
#[derive(Debug)]
pub struct Kernel<'c> {
    context: &'c Context,
    id: KernelId,
}

/// One argument of [`Kernel::launch`].
#[derive(Clone, Copy, Debug)]
pub struct KernelArg<'a>(LaunchArg<'a>);

impl<'a> KernelArg<'a> {
    /// A tensor's buffer, made coherent for the access. Unless the tensor is contiguous from the
    /// buffer's start, its [`metadata`](Self::metadata) must be an argument too.
    pub fn tensor<T: ElementType>(tensor: &'a Tensor<'_, T>, access: Access) -> Self {
        Self(LaunchArg::Tensor(tensor.id(), access))
    }

    /// A tensor's [`Metadata`], by value: a `tensor_metadata` in the kernel.
    pub fn metadata<T: ElementType>(tensor: &'a Tensor<'_, T>) -> Self {
        Self(LaunchArg::Metadata(tensor.id()))
    }

    /// A value of up to 16 bytes.
    pub fn scalar(value: &'a impl bytemuck::NoUninit) -> Self {
        Self(LaunchArg::Scalar(bytemuck::bytes_of(value)))
    }

    /// Local memory.
    pub fn local(size_bytes: usize) -> Self {
        Self(LaunchArg::Local(size_bytes))
    }
}

impl Context {
    /// Builds the kernel `entry` for the current device, with the compiler's `options`. Its log goes
    /// to `log`. It waits for the compiler. Every source starts with these:
    ///
    /// ```c
    /// typedef struct { int shape[6], strides[6], offset, rank, count, reserved; } tensor_metadata;
    /// int tensor_index(tensor_metadata view, int i);  // where row-major element i lies in the buffer
    /// ```
    pub fn build_kernel(
        &self,
        source: &str,
        entry: &str,
        options: &str,
        log: &mut dyn Write,
    ) -> Result<Kernel<'_>> {
        // A log that does not fit is no reason to fail the build.
        let log = &mut |text: &str| _ = log.write_str(text);
        let id = self.call(&"build_kernel", |engine| engine.build_kernel(source, entry, options, log))?;
        Ok(Kernel { context: self, id })
    }
}

impl Kernel<'_> {
    /// Queues or records the kernel over 1 to 3 dimensions. An empty `local` leaves the work-groups
    /// to the driver.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters. It touches only the elements of its tensors'
    /// views, as their accesses allow, and writes every element of those with [`Access::Write`].
    /// If it is recorded, that holds at every replay, whatever the tensors hold then.
    #[allow(unsafe_code)]
    pub unsafe fn launch(&self, global: &[usize], local: &[usize], args: &[KernelArg<'_>]) -> Result<()> {
        self.context.call(&"launch", |engine| {
            ensure!(
                args.len() <= MAX_KERNEL_ARGS,
                Limit,
                "a kernel has at most {} arguments",
                MAX_KERNEL_ARGS
            );
            let args: heapless::Vec<_, MAX_KERNEL_ARGS> = args.iter().map(|arg| arg.0).collect();
            // SAFETY: the caller's promise.
            unsafe { engine.launch(self.id, global, local, &args) }
        })
    }
}

impl Drop for Kernel<'_> {
    fn drop(&mut self) {
        let _ = self.context.call(&"release", |engine| engine.release_kernel(self.id));
    }
}

/// What a custom kernel needs to know.
impl<T: ElementType> Tensor<'_, T> {
    /// The view as a kernel receives it.
    pub fn metadata(&self) -> Result<Metadata> {
        self.call(&"metadata", |_, _| Metadata::of(self.layout()))
    }

    /// Writes the parameters by which a kernel takes any view of the tensor under a name:
    /// `__global const float *name, tensor_metadata name_meta`. A uniform tensor is `__constant`.
    pub fn format_declaration(&self, name: &str, access: Access, out: &mut dyn Write) -> Result<()> {
        self.call(&"format_declaration", |engine, id| {
            engine.kernel_text(id, name, KernelText::Declaration(access), out)
        })
    }

    /// Writes the expression for row-major element `i` of a tensor so declared:
    /// `name[tensor_index(name_meta, i)]`. For f16 it is a `vload_half`, and bf16 is its 16 bits.
    pub fn format_element(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        self.call(&"format_element", |engine, id| engine.kernel_text(id, name, KernelText::Element, out))
    }
}
