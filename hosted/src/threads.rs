//! The default parallel-for.
//!
//! The caller publishes a job and works on it at once; helpers join while it is open. So a run
//! never waits for a sleeping thread to wake, only for those that took a task.

use libtensor_core::host::Workers;
use libtensor_core::{Result, ensure, error};
use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The most threads of one pool.
const MAX_THREADS: usize = 1024;
/// How long an idle helper looks for the next job before it sleeps.
const SPIN: Duration = Duration::from_micros(200);
/// A waiting thread offers its core to others once in this many looks.
const LOOKS_PER_YIELD: u32 = 256;

// The state holds the number of helpers in the job, whether more may join, and the job's number.
const HELPERS: u32 = OPEN - 1;
const OPEN: u32 = 1 << 11;
const JOB: u32 = OPEN << 1;

type Task<'a> = dyn Fn(usize, usize) + Sync + 'a;

#[repr(align(64))]
struct Shared {
    state: AtomicU32,
    next_task: AtomicUsize,
    /// The task and the number of indices. Written only while the job is closed and has no helpers.
    job: UnsafeCell<(*const Task<'static>, usize)>,
    /// A caller is in `run`.
    busy: AtomicBool,
    stopping: AtomicBool,
    asleep: Box<[AtomicBool]>,
}

// SAFETY: `state` orders every access to `job`, whose task is `Sync` and outlives the helpers' stay.
unsafe impl Sync for Shared {}
// SAFETY: as above.
unsafe impl Send for Shared {}

impl Shared {
    fn work(&self, task: &Task<'_>, tasks: usize, worker: usize) {
        loop {
            let index = self.next_task.fetch_add(1, Relaxed);
            if index >= tasks {
                return;
            }
            task(index, worker);
        }
    }

    /// Joins the open job, unless it is the one `done` already.
    fn try_help(&self, worker: usize, done: &mut u32) -> bool {
        let is_new = |state: u32| state & OPEN != 0 && state / JOB != *done;
        let Ok(state) = self.state.fetch_update(Acquire, Relaxed, |state| is_new(state).then_some(state + 1))
        else {
            return false;
        };
        *done = state / JOB;
        let _leave = Finally(|| _ = self.state.fetch_sub(1, Release));
        // SAFETY: the caller of `run` neither returns nor changes the job while a helper is counted.
        let (task, tasks) = unsafe { (&*(*self.job.get()).0, (*self.job.get()).1) };
        self.work(task, tasks, worker);
        true
    }

    fn serve(&self, worker: usize) {
        let (mut done, mut idle_since) = (u32::MAX, None);
        while !self.stopping.load(Relaxed) {
            if (0..LOOKS_PER_YIELD).inspect(|_| spin_loop()).any(|_| self.try_help(worker, &mut done)) {
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN {
                thread::yield_now();
            } else {
                // Either this thread sees the new job, or the caller sees that it sleeps.
                self.asleep[worker - 1].store(true, Relaxed);
                fence(SeqCst);
                if !self.try_help(worker, &mut done) {
                    thread::park();
                }
                idle_since = None;
            }
        }
    }
}

/// Runs its function when dropped, so also when a task unwinds.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Threads that run the host's kernels. A run allocates nothing, and the calling thread works too.
///
/// Idle threads spin for 200 µs and then sleep. If several threads call
/// [`run`](Workers::run) at once, one gets the pool and the others work alone.
pub struct ThreadPool {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
}

impl ThreadPool {
    /// A pool of `threads`, the caller's included; 0 means one for each core. The limit is 1024.
    pub fn new(threads: usize) -> Result<Self> {
        ensure!(threads <= MAX_THREADS, Limit, "{} threads are above the limit of {}", threads, MAX_THREADS);
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let threads = if threads == 0 { cores() } else { threads };
        let shared = Arc::new(Shared {
            state: AtomicU32::new(0),
            next_task: AtomicUsize::new(0),
            job: UnsafeCell::new((&|_, _| (), 0)),
            busy: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            asleep: (1..threads).map(|_| AtomicBool::new(false)).collect(),
        });
        let mut pool = Self { shared, helpers: Vec::with_capacity(threads - 1) };
        for worker in 1..threads {
            let shared = Arc::clone(&pool.shared);
            let helper = thread::Builder::new().name("libtensor".into()).spawn(move || shared.serve(worker));
            pool.helpers.push(
                helper.map_err(|_| error!(Memory, "thread {} of {} cannot start", worker + 1, threads))?,
            );
        }
        Ok(pool)
    }
}

// SAFETY: each index is taken once from a counter, each thread of a run has its own worker number,
// and `run` returns only after the last helper has left the job.
unsafe impl Workers for ThreadPool {
    fn count(&self) -> usize {
        self.helpers.len() + 1
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        let shared = &*self.shared;
        if tasks < 2 || shared.busy.swap(true, Acquire) {
            return (0..tasks).for_each(|index| task(index, 0));
        }
        // SAFETY: holding `busy` with the job closed, this thread alone reaches it; and no helper
        // uses the task after `_close`, so its lifetime may be erased.
        unsafe { *shared.job.get() = (std::mem::transmute::<&Task<'_>, &Task<'static>>(task), tasks) };
        shared.next_task.store(0, Relaxed);
        shared.state.fetch_add(JOB + OPEN, Release);
        let _close = Finally(|| {
            let mut inside = shared.state.fetch_and(!OPEN, AcqRel) & HELPERS != 0;
            while inside {
                inside = (0..LOOKS_PER_YIELD)
                    .inspect(|_| spin_loop())
                    .all(|_| shared.state.load(Acquire) & HELPERS != 0);
                if inside {
                    thread::yield_now();
                }
            }
            shared.busy.store(false, Release);
        });
        fence(SeqCst);
        for (helper, asleep) in self.helpers.iter().zip(&shared.asleep).take(tasks - 1) {
            if asleep.load(Relaxed) && asleep.swap(false, Relaxed) {
                helper.thread().unpark();
            }
        }
        shared.work(task, tasks, 0);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Relaxed);
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            // A helper fails only if a task panicked, which has been reported.
            _ = helper.join();
        }
    }
}

impl std::fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ThreadPool").field("threads", &self.count()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;

    /// Runs `tasks` and checks that each ran once, on a worker that was running nothing else.
    fn check_run(pool: &ThreadPool, tasks: usize) {
        let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
        let in_use: Vec<_> = (0..pool.count()).map(|_| AtomicBool::new(false)).collect();
        pool.run(tasks, &|index, worker| {
            let clashed = in_use[worker].swap(true, SeqCst);
            runs[index].fetch_add(1 + usize::from(clashed), Relaxed);
            in_use[worker].store(false, SeqCst);
        });
        assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
    }

    #[test]
    fn every_task_runs_once_even_with_several_callers() {
        for threads in [0, 1, 4] {
            let pool = ThreadPool::new(threads).unwrap();
            thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| (0..2000).for_each(|round| check_run(&pool, round % 70)));
                }
            });
        }
    }

    #[test]
    fn sleeping_helpers_wake_and_work_at_once() {
        let (pool, all) = (ThreadPool::new(3).unwrap(), Barrier::new(3));
        for _ in 0..3 {
            while !pool.shared.asleep.iter().all(|asleep| asleep.load(Relaxed)) {
                thread::sleep(SPIN);
            }
            let workers = AtomicU32::new(0);
            pool.run(3, &|_, worker| {
                workers.fetch_or(1 << worker, Relaxed);
                all.wait();
            });
            assert_eq!(workers.into_inner(), 0b111);
        }
    }

    #[test]
    fn too_many_threads_are_refused() {
        assert_eq!(ThreadPool::new(MAX_THREADS + 1).unwrap_err().status(), libtensor_core::Status::Limit);
    }
}
