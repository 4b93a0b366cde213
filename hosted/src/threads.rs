//! The default parallel-for.
//!
//! The caller publishes a job and works on it at once; helpers join while it is open. So a run
//! never waits for a sleeping thread to wake, only for those that took a task.
//!
//! Each thread starts on its own share of the tasks, and then helps with the others'. So from one layer to the next it
//! mostly works on the same part of an image, which is still in its cache.

use crate::helper::Helper;
use libtensor_core::host::Workers;
use libtensor_core::{Result, ensure};
use libtensor_opencl::process::Process;
use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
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
    /// One for each thread.
    shares: Box<[Share]>,
    /// The task and the number of indices. Written only while the job is closed and has no helpers.
    job: UnsafeCell<(*const Task<'static>, usize)>,
    stopping: AtomicBool,
    beds: Box<[Bed]>,
    /// Where the helpers run.
    process: Process,
}

/// How many of a thread's tasks are taken. It has its cache line to itself.
#[derive(Default)]
#[repr(align(128))]
struct Share(AtomicUsize);

/// Where a helper sleeps. `thread::park` would allocate, which a [`Helper`] must not.
#[derive(Default)]
struct Bed {
    taken: AtomicBool,
    woken: Mutex<bool>,
    bell: Condvar,
}

impl Bed {
    /// Waits for a [`wake`](Self::wake) since the last sleep.
    fn sleep(&self) {
        let woken = self.woken.lock().and_then(|woken| self.bell.wait_while(woken, |woken| !*woken));
        *woken.unwrap_or_else(PoisonError::into_inner) = false;
    }

    fn wake(&self) {
        *self.woken.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.bell.notify_one();
    }
}

// SAFETY: `state` orders every access to `job`, whose task is `Sync` and outlives the helpers' stay.
unsafe impl Sync for Shared {}
// SAFETY: as above.
unsafe impl Send for Shared {}

impl Shared {
    fn work(&self, task: &Task<'_>, tasks: usize, worker: usize) {
        let owners = self.shares.len().min(tasks);
        let start = |owner: usize| owner * (tasks / owners) + owner.min(tasks % owners);
        for owner in (worker..worker + owners).map(|owner| owner % owners) {
            let (Share(taken), first, end) = (&self.shares[owner], start(owner), start(owner + 1));
            // Only looking leaves the line in its owner's cache.
            while first + taken.load(Relaxed) < end {
                let index = first + taken.fetch_add(1, Relaxed);
                if index < end {
                    task(index, worker);
                }
            }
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
                self.beds[worker - 1].taken.store(true, Relaxed);
                fence(SeqCst);
                if !self.try_help(worker, &mut done) {
                    self.beds[worker - 1].sleep();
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

/// The helpers of one process, and what they share.
struct Crew {
    shared: Arc<Shared>,
    /// Dropping one waits for its end.
    helpers: Vec<Helper>,
}

impl Crew {
    /// Starts as many of `helpers` as the system allows.
    fn start(helpers: usize, stack_bytes: usize) -> Self {
        let shared = Arc::new(Shared {
            state: AtomicU32::new(0),
            shares: (0..=helpers).map(|_| Share::default()).collect(),
            job: UnsafeCell::new((&|_, _| (), 0)),
            stopping: AtomicBool::new(false),
            beds: (0..helpers).map(|_| Bed::default()).collect(),
            process: Process::current(),
        });
        let start = |worker| {
            let shared = Arc::clone(&shared);
            Helper::start(stack_bytes, move || shared.serve(worker))
        };
        Self { helpers: (1..=helpers).map_while(start).collect(), shared }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        // In a forked child the helpers are gone, and may have left with a lock.
        if self.shared.process.is_current() {
            self.shared.stopping.store(true, Relaxed);
            self.shared.beds.iter().for_each(Bed::wake);
        }
    }
}

/// Threads that run the host's kernels. A run allocates nothing, and the calling thread works too.
///
/// Idle threads spin for 200 µs and then sleep. If several threads call
/// [`run`](Workers::run) at once, one gets the pool and the others work alone. The threads take no
/// asynchronous signal. In a forked child, the first run starts them anew.
pub struct ThreadPool {
    /// A caller is in `run`, and it alone may reach `crew`.
    busy: AtomicBool,
    crew: UnsafeCell<Crew>,
    count: usize,
    stack_bytes: usize,
}

// SAFETY: `busy` gives `crew` to one thread at a time.
unsafe impl Sync for ThreadPool {}

impl ThreadPool {
    /// A pool of `threads`, the caller's included; 0 means one for each core. The limit is 1024.
    ///
    /// If the system refuses some, the others do their work. [`count`](Workers::count) stays as asked,
    /// so that ops divide their work and take scratch memory the same way.
    pub fn new(threads: usize) -> Result<Self> {
        Self::with_stacks(threads, 2 << 20)
    }

    pub(crate) fn with_stacks(threads: usize, stack_bytes: usize) -> Result<Self> {
        ensure!(threads <= MAX_THREADS, Limit, "{} threads are above the limit of {}", threads, MAX_THREADS);
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let count = if threads == 0 { cores() } else { threads };
        let crew = UnsafeCell::new(Crew::start(count - 1, stack_bytes));
        Ok(Self { busy: AtomicBool::new(false), crew, count, stack_bytes })
    }
}

// SAFETY: each index is taken once from its share's counter, each thread of a run has its own worker number,
// and `run` returns only after the last helper has left the job.
unsafe impl Workers for ThreadPool {
    fn count(&self) -> usize {
        self.count
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        if tasks < 2 || self.busy.swap(true, Acquire) {
            return (0..tasks).for_each(|index| task(index, 0));
        }
        let _leave = Finally(|| self.busy.store(false, Release));
        // SAFETY: this thread holds `busy`.
        let crew = unsafe { &mut *self.crew.get() };
        if !crew.shared.process.is_current() {
            *crew = Crew::start(self.count - 1, self.stack_bytes);
        }
        let shared = &*crew.shared;
        // SAFETY: holding `busy` with the job closed, this thread alone reaches it; and no helper
        // uses the task after `_close`, so its lifetime may be erased.
        unsafe { *shared.job.get() = (std::mem::transmute::<&Task<'_>, &Task<'static>>(task), tasks) };
        shared.shares.iter().take(tasks).for_each(|Share(taken)| taken.store(0, Relaxed));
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
        });
        fence(SeqCst);
        for bed in shared.beds.iter().take(crew.helpers.len().min(tasks - 1)) {
            if bed.taken.load(Relaxed) && bed.taken.swap(false, Relaxed) {
                bed.wake();
            }
        }
        shared.work(task, tasks, 0);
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
        let (mut pool, all) = (ThreadPool::new(3).unwrap(), Barrier::new(3));
        for _ in 0..3 {
            while !pool.crew.get_mut().shared.beds.iter().all(|bed| bed.taken.load(Relaxed)) {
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
    fn without_room_for_a_stack_the_caller_works_alone() {
        let mut pool = ThreadPool::with_stacks(4, usize::MAX / 4 * 3).unwrap();
        assert_eq!(pool.crew.get_mut().helpers.len(), 0);
        check_run(&pool, 100);
    }

    #[test]
    fn too_many_threads_are_refused() {
        assert_eq!(ThreadPool::new(MAX_THREADS + 1).unwrap_err().status(), libtensor_core::Status::Limit);
    }
}
