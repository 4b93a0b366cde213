//! Custom kernels.

use super::{Access, Context, ElementType, KernelText, Metadata, Tensor};
use crate::command::MAX_KERNEL_ARGS;
use crate::engine::{KernelId, LaunchArg};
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
    /// to `log`. The source may use [`KERNEL_PRELUDE`](super::KERNEL_PRELUDE).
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

    /// Writes OpenCL C by which a kernel handles any view of the tensor, under the given name.
    pub fn kernel_text(&self, name: &str, text: KernelText, out: &mut dyn Write) -> Result<()> {
        self.call(&"kernel_text", |engine, id| engine.kernel_text(id, name, text, out))
    }
}
