//! A thread that costs only its stack.
//!
//! A thread of `std` allocates as it starts, and glibc gives each thread that allocates an arena of
//! 64 MiB of address space. This one neither allocates nor frees.

use core::ffi::c_void;
use libtensor_opencl::process::{Process, with_signals_blocked};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};

/// A running thread that takes no asynchronous signal. Dropping it waits for its end.
pub struct Helper {
    thread: libc::pthread_t,
    /// A box, which the thread borrows.
    work: NonNull<dyn Fn() + Send + Sync>,
    process: Process,
}

// SAFETY: any thread may join another, and `work` is `Send`.
unsafe impl Send for Helper {}

impl Helper {
    /// Runs `work` with `stack_bytes` to use, unless the system refuses.
    pub fn start<F: Fn() + Send + Sync + 'static>(stack_bytes: usize, work: F) -> Option<Self> {
        extern "C" fn run<F: Fn()>(work: *mut c_void) -> *mut c_void {
            // SAFETY: the name has at most 15 bytes and a NUL, and no other argument is read.
            #[cfg(any(target_os = "linux", target_os = "android"))]
            unsafe {
                libc::prctl(libc::PR_SET_NAME, c"libtensor".as_ptr())
            };
            // SAFETY: it is the `F` from below, which lives until this thread is joined.
            // A panic has been reported by the time that it is caught.
            _ = catch_unwind(AssertUnwindSafe(unsafe { &*work.cast::<F>() }));
            null_mut()
        }
        let work = NonNull::from(Box::leak(Box::new(work)));
        let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let (attributes, process) = (attributes.as_mut_ptr(), Process::current());
        // SAFETY: each call gets what the one before has initialised. Without a thread, the box is ours again.
        unsafe {
            let started = libc::pthread_attr_init(attributes) == 0 && {
                let stack_bytes = stack_bytes.saturating_add(overhead_bytes(attributes)) & !0xffff;
                let create =
                    || libc::pthread_create(thread.as_mut_ptr(), attributes, run::<F>, work.as_ptr().cast());
                let started = libc::pthread_attr_setstacksize(attributes, stack_bytes) == 0
                    && with_signals_blocked(create) == 0;
                libc::pthread_attr_destroy(attributes);
                started
            };
            if !started {
                drop(Box::from_raw(work.as_ptr()));
            }
            started.then(|| Self { thread: thread.assume_init(), work, process })
        }
    }
}

/// What glibc takes out of a stack for the program's thread-local variables.
///
/// # Safety
/// `attributes` are initialised.
unsafe fn overhead_bytes(attributes: *const libc::pthread_attr_t) -> usize {
    type Least = Option<unsafe extern "C" fn(*const libc::pthread_attr_t) -> usize>;
    // SAFETY: where the function exists, it has this type.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__pthread_get_minstack".as_ptr());
        std::mem::transmute::<*mut c_void, Least>(found).map_or(0, |least| least(attributes))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // SAFETY: the thread is joined once, or does not exist in this process. So nothing borrows the box.
        unsafe {
            if self.process.is_current() {
                libc::pthread_join(self.thread, null_mut());
            }
            drop(Box::from_raw(self.work.as_ptr()));
        }
    }
}
