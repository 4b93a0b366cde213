//! The host backend: runs commands on the CPU, in the caller's thread or through a parallel-for.
//!
//! A kernel divides its index space into tiles (`grid`), widens strided 2-D views of its operands
//! into 32-bit lanes (`view`), computes on them in the processor's vectors (`crate::simd`), and hands
//! each tile's results to the `evaluator`, which runs the epilogue and stores.
//!
//! # Safety
//!
//! Kernels address memory without checks. Every `unsafe fn` below this module has the contract of
//! [`Backend::run`] for the job at hand, and needs its pointers and views to be valid for the
//! rows, columns or lengths passed with them. The tests hold each kernel to that with guard bytes.

#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "a kernel's whole body rests on the one contract above")]
#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers in every profile")]

mod attention;
mod blend;
mod blocked;
mod borders;
mod camera;
mod cast;
mod chain;
mod convert;
mod direct;
mod element;
mod evaluator;
mod fetch;
mod fold;
mod fourier;
mod fused;
mod grid;
mod if_fast;
mod indexed;
mod int8;
mod job;
mod level_mean;
mod level_runs;
mod level_softmax;
mod lookup;
mod map;
mod margins;
mod moving_runs;
mod narrow;
mod photo;
mod quantized;
mod quantizing_runs;
mod rearrange;
mod reduce;
mod resize;
mod row;
mod run_evaluator;
mod runs;
mod sample;
mod separable;
mod short_rows;
mod sort;
mod suppress;
#[cfg(test)]
mod tests;
mod top_k;
mod view;

use crate::backend::{Backend, Bindings, Buffer, FenceNumber, IfHosted, Plan, Traits};
use crate::capacities::{FAST_PATHS, HOSTED};
use crate::command::{Command, OpKind};
use crate::simd::Level;
use crate::{Result, error};
use core::ptr::NonNull;
use fold::{Max, Min, Product, Sum};
use fused::{FUSED, Fused};
use job::{Job, Target};
use reduce::Reducer;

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
    /// Its last argument is whether the command is recorded.
    plan: Option<fn(&Command, Target, bool) -> Plan>,
    pack: Option<unsafe fn(&Job<'_>)>,
    /// Whether a recording may fuse its commands with others. If not, it may read its op's expressions by position,
    /// though fusing renumbers nodes and merges equal ones; and its work never moves to the slower evaluator.
    pub(crate) takes_fused: bool,
}

impl HostKernel {
    const fn new(run: unsafe fn(&Job<'_>)) -> Self {
        Self { run, plan: None, pack: None, takes_fused: true }
    }

    const fn unfused(run: unsafe fn(&Job<'_>)) -> Self {
        Self { takes_fused: false, ..Self::new(run) }
    }

    /// This kernel, or in firmware the direct one.
    const fn or_direct(self, direct: unsafe fn(&Job<'_>)) -> Self {
        if FAST_PATHS { self } else { Self::new(direct) }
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

kernels! {
    MAP = HostKernel::new(map::run).or_direct(run_evaluator::map);
    QUANTIZE = HostKernel::new(map::run).or_direct(quantizing_runs::quantize);
    QUANTIZE_HALF_AWAY = if FAST_PATHS { HostKernel::new(map::run) } else { HostKernel::unfused(quantizing_runs::quantize_half_away) };
    DEQUANTIZE = HostKernel::new(map::run).or_direct(quantizing_runs::dequantize);
    QUANTIZED_CAST = if FAST_PATHS { HostKernel::new(map::run) } else { level_runs::CAST };
    CONVERT = HostKernel::new(convert::run);
    SUM = calling!(reduce::run, &const { Reducer::of::<Sum>() });
    PRODUCT = calling!(reduce::run, &const { Reducer::of::<Product>() });
    MIN = calling!(reduce::run, &const { Reducer::extreme::<Min>(&crate::elementwise::MINIMUM) });
    MAX = calling!(reduce::run, &const { Reducer::extreme::<Max>(&crate::elementwise::MAXIMUM) });
    ARG_MIN = calling!(reduce::run, &const { Reducer::index_of::<Min>() });
    ARG_MAX = calling!(reduce::run, &const { Reducer::index_of::<Max>() });
    SQUARED_DEVIATIONS = calling!(reduce::run, &Reducer::SQUARED_DEVIATIONS);
    SOFTMAX = calling!(row::run, row::softmax);
    LOG_SOFTMAX = calling!(row::run, row::log_softmax);
    LAYER_NORM = calling!(row::run, row::layer_norm);
    RMS_NORM = calling!(row::run, row::rms_norm);
    CUM_SUM = calling!(row::run, row::cum_sum);
    TOP_K = HostKernel { plan: Some(top_k::plan), ..HostKernel::new(top_k::run) };
    SUPPRESS = HostKernel { plan: Some(suppress::plan), ..HostKernel::new(suppress::run) };
    MATMUL = blocked::MATMUL.or_direct(direct::matmul);
    CONV2D = blocked::CONV2D.or_direct(direct::conv2d);
    QUANTIZED_MATMUL = if FAST_PATHS { blocked::MATMUL } else { int8::MATMUL };
    QUANTIZED_CONV2D = if FAST_PATHS { blocked::CONV2D } else { int8::CONV2D };
    QUANTIZED_PAIR = if FAST_PATHS { HostKernel::new(quantized::pair) } else { level_runs::PAIR };
    QUANTIZED_MEAN = level_mean::MEAN;
    QUANTIZED_SOFTMAX = level_softmax::SOFTMAX;
    MAX_POOL = blocked::POOL.or_direct(direct::max_pool);
    AVERAGE_POOL = blocked::POOL.or_direct(direct::average_pool);
    ATTENTION = blocked::ATTENTION.or_direct(attention::direct);
    FOURIER = fourier::FOURIER;
    GATHER = HostKernel::new(indexed::gather);
    SCATTER = HostKernel::new(indexed::scatter);
    SCATTER_REDUCE = HostKernel { plan: Some(indexed::plan_states), ..HostKernel::new(indexed::scatter_reduce) };
    PAD = HostKernel::new(indexed::pad);
    RESIZE = HostKernel::new(resize::run);
    FILTERED_RESIZE = HostKernel::new(resize::filtered);
    SAMPLE = HostKernel::new(sample::run);
    NONE = HostKernel::new(|_| ());
}

/// The names of the instruction sets that the kernels can use on this processor, the best first.
pub fn instruction_sets() -> impl Iterator<Item = &'static str> {
    Level::available().map(Level::name)
}

/// The CPU as a device. Its buffers are addresses, which the engine provides.
#[derive(Default)]
pub struct Host {
    workers: Option<NonNull<dyn Workers>>,
    level: Level,
    /// On bare metal, it is set once a command may have been fused.
    fused: Option<&'static Fused>,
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

    /// Lets the kernels that run their ops' own epilogues reach the evaluator for any other. Only fusion calls it, so
    /// firmware that records nothing need not link the evaluator for them.
    #[inline(always)]
    pub fn expect_fused_epilogues(&mut self) {
        self.fused = Some(FUSED);
    }

    /// Keeps the kernels to one of the [`instruction_sets`].
    ///
    /// # Safety
    /// No plan made before is run afterwards.
    pub unsafe fn set_instruction_set(&mut self, name: &str) -> Result<()> {
        let level = Level::available().find(|level| level.name() == name);
        self.level =
            level.ok_or_else(|| error!(Unsupported, "this processor has no instruction set '{}'", name))?;
        Ok(())
    }

    #[inline]
    fn workers(&self) -> Option<&dyn Workers> {
        // SAFETY: the caller of `set_workers` keeps them valid.
        self.workers.map(|workers| unsafe { workers.as_ref() })
    }

    #[inline(always)]
    fn plan_with(&self, command: &Command, recorded: bool, packed_sides: u8) -> Plan {
        let packed_sides = IfHosted::new(Some(packed_sides));
        let target =
            || Target { level: self.level, workers: self.workers().map_or(1, Workers::count), packed_sides };
        let id = if recorded && !FAST_PATHS { fused::REPLAYED } else { 0 };
        command.host.plan.map_or(Plan { id, ..Plan::default() }, |plan| plan(command, target(), recorded))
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
            fused: if HOSTED { Some(FUSED) } else { self.fused },
        }
    }
}

// SAFETY: it returns no addresses and queues nothing.
unsafe impl Backend for Host {
    fn name(&self) -> &str {
        "host"
    }

    fn traits(&self) -> Traits {
        Traits { channels_last: FAST_PATHS, ..Traits::default() }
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
            && (!FAST_PATHS
                || (!matches!(command.kind, OpKind::NormedMatmul(_))
                    && blocked::supports(command)
                    && resize::supports(command)
                    && sample::supports(command)))
    }

    #[inline]
    fn plan(&mut self, command: &Command, recorded: bool) -> Result<Plan> {
        Ok(self.plan_with(command, recorded, 0))
    }

    #[cfg(not(target_os = "none"))]
    fn plan_sharing(&mut self, command: &Command, packed: &[crate::backend::Packing]) -> Result<Plan> {
        Ok(self.plan_with(
            command,
            true,
            packed.iter().fold(0, |sides, packing| sides | 1 << packing.winograd_side),
        ))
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
