//! The host backend: runs commands on the CPU, in the caller's thread or through a parallel-for.

#![allow(unsafe_code)]

use crate::backend::{Backend, Bindings, Buffer, FenceNumber, Plan};
use crate::command::Command;
use crate::{Result, error};
use core::ptr::NonNull;

/// A parallel-for, which an RTOS or a thread pool supplies.
///
/// # Safety
///
/// Kernels give each worker its own scratch memory and each task its own outputs, so `run` must
/// keep its contract exactly.
pub unsafe trait Workers {
    /// How many tasks can run at once; at least 1, and always the same.
    fn count(&self) -> usize;

    /// Calls `task(index, worker)` once for every index below `tasks`, and returns when all are
    /// done. `worker` is below [`count`](Self::count), and no two running calls share one.
    fn run(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync));
}

/// The host's code for one op.
#[derive(Debug)]
pub struct HostKernel {}

macro_rules! kernels {
    ($($name:ident)*) => {$(
        #[doc = concat!("The host's kernel for `", stringify!($name), "`.")]
        pub static $name: HostKernel = HostKernel {};
    )*};
}

kernels! {
    MAP CONVERT SUM PRODUCT MIN MAX ARG_MIN ARG_MAX SQUARED_DEVIATIONS SOFTMAX LOG_SOFTMAX LAYER_NORM
    RMS_NORM CUM_SUM TOP_K MATMUL CONV2D MAX_POOL AVERAGE_POOL GATHER SCATTER PAD RESIZE NONE
}

/// The CPU as a device. Its buffers are addresses, which the engine provides.
#[derive(Default)]
pub struct Host {
    workers: Option<NonNull<dyn Workers>>,
}

impl Host {
    /// Spreads later work over `workers`, or keeps it in the calling thread.
    ///
    /// # Safety
    /// `workers` stays valid until it is replaced or the host is dropped, and no plan made before
    /// is run afterwards.
    pub unsafe fn set_workers(&mut self, workers: Option<NonNull<dyn Workers>>) {
        self.workers = workers;
    }
}

// SAFETY: it returns no addresses and queues nothing.
unsafe impl Backend for Host {
    fn name(&self) -> &str {
        "host"
    }

    fn allocate(&mut self, _: usize) -> Result<Buffer> {
        Err(no_buffers())
    }

    fn free(&mut self, _: Buffer) {}

    unsafe fn upload(&mut self, _: NonNull<[u8]>, _: Buffer, _: usize) -> Result<FenceNumber> {
        Err(no_buffers())
    }

    unsafe fn download(&mut self, _: Buffer, _: usize, _: NonNull<[u8]>) -> Result<FenceNumber> {
        Err(no_buffers())
    }

    unsafe fn run(&mut self, _: &Command, _: &Plan, _: &Bindings<'_>) -> Result<()> {
        Err(no_buffers())
    }
}

fn no_buffers() -> crate::Error {
    error!(Unsupported, "the host has no buffers of its own")
}
