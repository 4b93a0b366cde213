//! Contexts in memory from the system, with threads and OpenCL devices.

use crate::threads::ThreadPool;
use crate::{Context, Limits, Memory, Result};
use core::ffi::c_void;
use core::ptr::NonNull;
use libtensor_core::engine::{Growth, Owner};
use libtensor_core::error;

/// A helper's stack: several times what the kernels need, which is much more without optimisation.
const KERNEL_STACK_BYTES: usize = if cfg!(debug_assertions) { 1 << 20 } else { 192 << 10 };

/// How to make a context. Start from `Config::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The capacities; [`Limits::ROOMY`] by default.
    pub limits: Limits,
    /// The room for the host's copies of tensors. With 0 the pool starts small, grows up to the
    /// machine's memory, and gives back what is freed.
    pub pool_bytes: usize,
    /// The threads that the host's ops use, the caller's included. 0 means the `TENSOR_THREADS`
    /// variable, else one for each core. If the system refuses some, the others do their work.
    pub threads: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { limits: Limits::ROOMY, pool_bytes: 0, threads: 0 }
    }
}

/// A context with roomy limits, whose ops run on every core until a device is opened and used.
pub fn context() -> Result<Context> {
    context_with(&Config::default())
}

/// A context in memory from the system, which is given back when it is dropped.
pub fn context_with(config: &Config) -> Result<Context> {
    unsafe extern "C" fn release(memory: *mut c_void) {
        // SAFETY: it is the box from below, and the context calls this once.
        drop(unsafe { Box::from_raw(memory.cast::<Memory>()) });
    }
    config.limits.check()?;
    let (memory, mut growth) = (Box::new(Memory::new()?), Growth::default());
    // SAFETY: `memory` outlives the context, whose thread alone uses it.
    let (tables, pool) = unsafe {
        (memory.tables(&config.limits, 0, &mut growth)?, memory.pool(config.pool_bytes, &mut growth)?)
    };
    let [tables, pool] = [tables, pool].map(|bytes| NonNull::slice_from_raw_parts(bytes.cast(), bytes.len()));
    let owner = Owner { release, data: Box::into_raw(memory).cast() };
    // SAFETY: the two mappings are apart, and only `release` ends them.
    let context = unsafe { Context::from_raw(tables, pool, &config.limits, growth, Some(owner)) }?;
    context.set_instruction_set(crate::instruction_set()?)?;
    if let Some(workers) = workers(config.threads)? {
        context.set_parallel(workers)?;
    }
    Ok(context)
}

/// The threads for [`Config::threads`]; none if the caller's is the only one.
#[doc(hidden)]
pub fn workers(threads: usize) -> Result<Option<ThreadPool>> {
    let threads = match std::env::var("TENSOR_THREADS") {
        Ok(text) if threads == 0 && !text.is_empty() => text
            .parse()
            .map_err(|_| error!(Argument, "TENSOR_THREADS is '{}', not a count", text.as_str()))?,
        _ => threads,
    };
    (threads != 1).then(|| ThreadPool::with_stacks(threads, KERNEL_STACK_BYTES)).transpose()
}
