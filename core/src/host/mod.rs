//! The host backend: runs commands on the CPU, in the caller's thread or through a parallel-for.
//!
//! A kernel cuts its index space into tiles (`grid`), widens planes of its operands into 32-bit
//! lanes (`plane`), computes on them in the vectors of the processor (`simd`), and hands each
//! tile's results to the `evaluator`, which runs the epilogue and stores.
//!
//! # Safety
//!
//! Kernels address memory without checks. Every `unsafe fn` below this module has the contract of
//! [`Backend::run`] for the job at hand, and needs its pointers and planes to be valid for the
//! rows, columns or lengths passed with them. The tests hold each kernel to that with guard bytes.

#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "a kernel's whole body rests on the one contract above")]
#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers in every profile")]

#[cfg(not(target_os = "none"))]
mod blocked;
mod chain;
mod convert;
mod direct;
mod element;
mod evaluator;
mod fold;
mod grid;
mod indexed;
mod job;
pub(crate) mod lanes;
mod map;
mod plane;
mod reduce;
mod resize;
mod row;
pub(crate) mod simd;
#[cfg(test)]
mod tests;
mod top_k;

use crate::backend::{Backend, Bindings, Buffer, FenceNumber, Plan, Traits};
use crate::command::{Command, OpKind};
use crate::{Result, error};
use core::ptr::NonNull;
use fold::{Max, Min, Product, Sum};
use job::Job;
use reduce::Reducer;
use simd::Level;

const BARE_METAL: bool = !crate::capacities::FAST_PATHS;

/// A parallel-for, which an RTOS or a thread pool supplies.
///
/// # Safety
///
/// Kernels give each worker its own scratch memory and each task its own outputs, so `run` must
/// keep its contract exactly.
pub unsafe trait Workers {
    /// How many tasks can run at once; from 1 to 1024, and always the same.
    fn count(&self) -> usize;

    /// Calls `task(index, worker)` once for every index below `tasks`, and returns when all are
    /// done. `worker` is below [`count`](Self::count), and no two of these calls that run at once
    /// share one.
    fn run(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync));
}

/// The host's code for one op.
#[derive(Debug)]
pub struct HostKernel {
    run: unsafe fn(&Job<'_>),
    /// Takes the number of workers, and whether the command is recorded.
    plan: Option<fn(&Command, usize, bool) -> Plan>,
    pack: Option<unsafe fn(&Job<'_>)>,
}

impl HostKernel {
    const fn new(run: unsafe fn(&Job<'_>)) -> Self {
        Self { run, plan: None, pack: None }
    }
}

macro_rules! kernels {
    ($($name:ident = $kernel:expr;)*) => {$(
        #[doc = concat!("The host's kernel for `", stringify!($name), "`.")]
        pub static $name: HostKernel = $kernel;
    )*};
}

/// The kernel that calls an op kind's loop with a parameter.
macro_rules! calling {
    ($kind:path, $parameter:expr) => {{
        unsafe fn run(job: &Job<'_>) {
            $kind(job, $parameter)
        }
        HostKernel::new(run)
    }};
}

/// A blocked kernel, or on bare metal the direct one.
macro_rules! blocked_or {
    ($direct:path, $module:ident, $pack:expr) => {
        cfg_select! {
            target_os = "none" => HostKernel::new($direct),
            _ => HostKernel { run: blocked::$module::run, plan: Some(blocked::$module::plan), pack: $pack },
        }
    };
}

kernels! {
    MAP = HostKernel::new(map::run);
    CONVERT = HostKernel::new(convert::run);
    SUM = calling!(reduce::run, &const { Reducer::of::<Sum>() });
    PRODUCT = calling!(reduce::run, &const { Reducer::of::<Product>() });
    MIN = calling!(reduce::run, &const { Reducer::of::<Min>() });
    MAX = calling!(reduce::run, &const { Reducer::of::<Max>() });
    ARG_MIN = calling!(reduce::run, &const { Reducer::index_of::<Min>() });
    ARG_MAX = calling!(reduce::run, &const { Reducer::index_of::<Max>() });
    SQUARED_DEVIATIONS = calling!(reduce::run, &Reducer::SQUARED_DEVIATIONS);
    SOFTMAX = calling!(row::run, row::softmax);
    LOG_SOFTMAX = calling!(row::run, row::log_softmax);
    LAYER_NORM = calling!(row::run, row::layer_norm);
    RMS_NORM = calling!(row::run, row::rms_norm);
    CUM_SUM = calling!(row::run, row::cum_sum);
    TOP_K = HostKernel { plan: Some(top_k::plan), ..HostKernel::new(top_k::run) };
    MATMUL = blocked_or!(direct::matmul, matmul, Some(blocked::matmul::pack));
    CONV2D = blocked_or!(direct::conv2d, conv, Some(blocked::conv::pack));
    MAX_POOL = blocked_or!(direct::max_pool, pool, None);
    AVERAGE_POOL = blocked_or!(direct::average_pool, pool, None);
    GATHER = HostKernel::new(indexed::gather);
    SCATTER = HostKernel::new(indexed::scatter);
    PAD = HostKernel::new(indexed::pad);
    RESIZE = HostKernel::new(resize::run);
    NONE = HostKernel::new(|_| ());
}

/// The CPU as a device. Its buffers are addresses, which the engine provides.
#[derive(Default)]
pub struct Host {
    workers: Option<NonNull<dyn Workers>>,
    level: Level,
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

    #[inline]
    fn workers(&self) -> Option<&dyn Workers> {
        // SAFETY: the caller of `set_workers` keeps them valid.
        self.workers.map(|workers| unsafe { workers.as_ref() })
    }

    #[inline]
    fn job<'a>(&'a self, command: &'a Command, plan: &'a Plan, bindings: &'a Bindings<'a>) -> Job<'a> {
        Job {
            command,
            operands: &command.operands,
            plan,
            bindings,
            level: self.level,
            workers: self.workers(),
        }
    }
}

// SAFETY: it returns no addresses and queues nothing.
unsafe impl Backend for Host {
    fn name(&self) -> &str {
        "host"
    }

    fn traits(&self) -> Traits {
        Traits { channels_last: !BARE_METAL, ..Traits::default() }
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

    #[inline]
    fn supports(&self, command: &Command) -> bool {
        !matches!(command.kind, OpKind::Custom(_))
    }

    #[inline]
    fn plan(&mut self, command: &Command, recorded: bool) -> Result<Plan> {
        let workers = || self.workers().map_or(1, Workers::count);
        Ok(command.host.plan.map_or(Plan::default(), |plan| plan(command, workers(), recorded)))
    }

    unsafe fn pack(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        if let Some(pack) = command.host.pack.filter(|_| plan.packed_bytes > 0) {
            pack(&self.job(command, plan, bindings));
        }
        Ok(())
    }

    #[inline]
    unsafe fn run(&mut self, command: &Command, plan: &Plan, bindings: &Bindings<'_>) -> Result<()> {
        (command.host.run)(&self.job(command, plan, bindings));
        Ok(())
    }
}

fn no_buffers() -> crate::Error {
    error!(Unsupported, "the host has no buffers of its own")
}
