//! Your own threads.
//!
//! The host's ops split their work into tasks, and hand them to a parallel-for. A hosted context
//! has one of its own; an RTOS or a program's thread pool can take its place.

use crate::call::call;
use crate::errors::tensor_status;
use crate::types::tensor_context;
use core::ffi::c_void;
use libtensor_core::ensure;
use libtensor_core::host::Workers;

/// One piece of an op. It needs no more stack than any call of the library, and when hosted computes in
/// the default floating-point mode, whatever its thread's.
pub type tensor_task = Option<unsafe extern "C" fn(job: *const c_void, index: usize, worker: u32)>;

/// Calls `task(job, index, worker)` once for every `index` below `tasks`, in any order, and returns when
/// all are done and their writes are visible. `worker` is below the number of workers, and no two calls
/// that run at once have the same.
pub type tensor_parallel_for =
    Option<unsafe extern "C" fn(user: *mut c_void, tasks: usize, task: tensor_task, job: *const c_void)>;

struct Hook {
    parallel_for: unsafe extern "C" fn(*mut c_void, usize, tensor_task, *const c_void),
    user: *mut c_void,
    workers: usize,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    workers: usize,
}

unsafe extern "C" fn run_task(job: *const c_void, index: usize, worker: u32) {
    // SAFETY: the parallel-for passes on the job that it was given, which lives until it returns.
    let job = unsafe { &*job.cast::<Job<'_>>() };
    if index < job.tasks && (worker as usize) < job.workers {
        (job.task)(index, worker as usize);
    }
}

// SAFETY: `tensor_parallel_for` has the trait's contract.
unsafe impl Workers for Hook {
    fn count(&self) -> usize {
        self.workers
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        let job = Job { task, tasks, workers: self.workers };
        // SAFETY: the caller of `tensor_set_parallel` passed a function that takes its `user`.
        unsafe { (self.parallel_for)(self.user, tasks, Some(run_task), (&raw const job).cast()) }
    }
}

/// Spreads the host's ops over `parallel_for`, which runs up to `workers` tasks at once (1 to 1024),
/// each with its own scratch memory in the pool. Null keeps all work in the calling thread.
///
/// Errors: ::TENSOR_ERROR_STATE while there are recordings, since they are planned for their workers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_set_parallel(
    cx: Option<&mut tensor_context>,
    workers: u32,
    parallel_for: tensor_parallel_for,
    user: *mut c_void,
) -> tensor_status {
    call(cx, &"set_parallel", |engine| {
        ensure!(
            parallel_for.is_none() || (1..=1024).contains(&workers),
            Argument,
            "workers is {}, not 1 to 1024",
            workers
        );
        engine.set_workers(parallel_for.map(|parallel_for| Hook {
            parallel_for,
            user,
            workers: workers as usize,
        }))
    })
}
