//! Contexts in memory from the system, with threads and OpenCL devices.

use crate::threads::ThreadPool;
use crate::{Context, Limits, Reserved, Result};
use core::ffi::c_void;
use core::ptr::NonNull;
use libtensor_core::engine::Owner;
use libtensor_core::error;

/// How to make a context. Start from `Config::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The capacities; [`Limits::ROOMY`] by default.
    pub limits: Limits,
    /// The room for the host's copies of tensors. 0 means the machine's memory; untouched pages cost nothing.
    pub pool_bytes: usize,
    /// The threads that the host's ops use, the caller's included. 0 means the `TENSOR_THREADS`
    /// variable, else one for each core.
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

/// A context in address space that is reserved for it, and given back when it is dropped.
pub fn context_with(config: &Config) -> Result<Context> {
    unsafe extern "C" fn release(memory: *mut c_void) {
        // SAFETY: it is the box from below, and the context calls this once.
        drop(unsafe { Box::from_raw(memory.cast::<[Reserved; 2]>()) });
    }
    config.limits.check()?;
    let mut memory =
        Box::new([Reserved::new(config.limits.table_bytes())?, Reserved::pool(config.pool_bytes)?]);
    let [tables, pool] = memory.each_mut().map(|region| {
        let bytes = NonNull::from(region.bytes());
        NonNull::slice_from_raw_parts(bytes.cast(), bytes.len())
    });
    let owner = Owner { release, data: Box::into_raw(memory).cast() };
    // SAFETY: the two mappings are apart, and only `release` ends them.
    let context = unsafe { Context::from_raw(tables, pool, &config.limits, Some(owner)) }?;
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
    (threads != 1).then(|| ThreadPool::new(threads)).transpose()
}
