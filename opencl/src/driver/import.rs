//! The two extensions that make a buffer of a dma-buf.

use super::calls::{Driver, Mem, Queue};
use super::fault::{Call, Fault, call, create};
use super::library::{CreateBufferWithProperties, ImportMemory, Raw};
use opencl_sys::*;
use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};
use std::ptr::{NonNull, null, null_mut};

type EnqueueHandover =
    unsafe extern "system" fn(Raw, cl_uint, *const Raw, cl_uint, *const Raw, *mut Raw) -> cl_int;

/// Of `cl_arm_import_memory_dma_buf`, whose buffers need no acquiring.
#[derive(Clone, Copy)]
#[allow(non_snake_case)]
pub(crate) struct Arm {
    clImportMemoryARM: ImportMemory,
}

/// Of `cl_khr_external_memory_dma_buf`.
#[derive(Clone, Copy)]
#[allow(non_snake_case)]
pub(crate) struct Khronos {
    clCreateBufferWithProperties: CreateBufferWithProperties,
    handover: Handover,
}

/// How a queue takes an imported buffer from the rest of the system, and gives it back.
#[derive(Clone, Copy)]
#[allow(non_snake_case)]
pub(crate) struct Handover {
    clEnqueueAcquireExternalMemObjectsKHR: EnqueueHandover,
    clEnqueueReleaseExternalMemObjectsKHR: EnqueueHandover,
}

/// The entry points of the extension that a device has.
#[derive(Clone, Copy)]
pub(crate) enum Importer {
    Arm(Arm),
    Khronos(Khronos),
}

impl Importer {
    #[inline]
    pub(crate) fn handover(self) -> Option<Handover> {
        if let Self::Khronos(khronos) = self { Some(khronos.handover) } else { None }
    }
}

impl Handover {
    pub(crate) fn acquire(&self, queue: &Queue, mem: &Mem) -> Call {
        // SAFETY: live objects, and a list of one.
        unsafe {
            call!(
                self,
                clEnqueueAcquireExternalMemObjectsKHR(queue.raw(), 1, &mem.raw(), 0, null(), null_mut())
            )
        }
    }

    pub(crate) fn release(&self, queue: &Queue, mem: &Mem) -> Call {
        // SAFETY: live objects, and a list of one.
        unsafe {
            call!(
                self,
                clEnqueueReleaseExternalMemObjectsKHR(queue.raw(), 1, &mem.raw(), 0, null(), null_mut())
            )
        }
    }
}

impl Driver {
    /// How a device with these extensions imports dma-bufs, if it does.
    pub(crate) fn importer(&self, extensions: &str) -> Option<Importer> {
        let has = |name| extensions.split_whitespace().any(|extension| extension == name);
        let arm = has("cl_arm_import_memory_dma_buf").then(|| self.arm()).flatten();
        arm.or_else(|| has("cl_khr_external_memory_dma_buf").then(|| self.khronos()).flatten())
    }

    fn arm(&self) -> Option<Importer> {
        // SAFETY: the extension gives this name that signature.
        let found = unsafe { self.extension_function(c"clImportMemoryARM") };
        Some(Importer::Arm(Arm { clImportMemoryARM: found.or(self.api().clImportMemoryARM)? }))
    }

    fn khronos(&self) -> Option<Importer> {
        // SAFETY: the extension gives both names that signature.
        let find = |name| unsafe { self.extension_function(name) };
        let handover = Handover {
            clEnqueueAcquireExternalMemObjectsKHR: find(c"clEnqueueAcquireExternalMemObjectsKHR")?,
            clEnqueueReleaseExternalMemObjectsKHR: find(c"clEnqueueReleaseExternalMemObjectsKHR")?,
        };
        let create = self.api().clCreateBufferWithProperties?;
        Some(Importer::Khronos(Khronos { clCreateBufferWithProperties: create, handover }))
    }

    /// # Safety
    /// `F` is the type of a pointer to the function of that name.
    unsafe fn extension_function<F>(&self, name: &CStr) -> Option<F> {
        let find = self.api().clGetExtensionFunctionAddressForPlatform?;
        // SAFETY: the device's own platform, a terminated string, and the caller's promise.
        unsafe {
            NonNull::new(find(self.device.platform, name.as_ptr()))
                .map(|found| std::mem::transmute_copy(&found))
        }
    }

    /// A buffer that is a dma-buf of that size. The descriptor stays the caller's.
    pub(crate) fn import(
        &self,
        importer: Importer,
        descriptor: BorrowedFd<'_>,
        size_bytes: usize,
        writable: bool,
    ) -> Call<Mem> {
        let (context, flags) =
            (self.context.raw(), if writable { CL_MEM_READ_WRITE } else { CL_MEM_READ_ONLY });
        let raw = match importer {
            Importer::Arm(arm) => {
                let properties = [CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0];
                let mut number = descriptor.as_raw_fd();
                let memory = (&raw mut number).cast();
                // SAFETY: the list ends with 0, and the memory of this type is the address of a descriptor.
                unsafe {
                    create!(arm, clImportMemoryARM(context, flags, properties.as_ptr(), memory, size_bytes))
                }?
            }
            Importer::Khronos(khronos) => {
                // The driver keeps the descriptor that it is given, unless it fails.
                let exhausted = |_| Fault { call: "duplicating a descriptor", code: CL_OUT_OF_HOST_MEMORY };
                let given = descriptor.try_clone_to_owned().map_err(exhausted)?;
                let properties = [CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR.into(), given.as_raw_fd() as u64, 0];
                // SAFETY: the list ends with 0, and such a buffer takes no host memory.
                let raw = unsafe {
                    create!(
                        khronos,
                        clCreateBufferWithProperties(
                            context,
                            properties.as_ptr(),
                            flags,
                            size_bytes,
                            null_mut()
                        )
                    )
                }?;
                _ = given.into_raw_fd();
                raw
            }
        };
        Ok(self.own_buffer(raw))
    }
}
