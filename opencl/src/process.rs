//! What owners of threads must know of their process: whether it has forked, and which signals they take.
//!
//! Drivers start threads, and so does the host's thread pool, which shares this module.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering};

/// How many forks lie between this process and the first one that asked for its [`Process`].
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that made something. A forked child inherits the thing, but none of its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether the caller is this process, and not a descendant. It costs one load.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

#[cfg(unix)]
fn count_forks() {
    use std::sync::atomic::AtomicBool;
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // A child could inherit a `Once` half done, and wait for ever. Counting each fork twice does no harm.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handler only adds to an atomic, which a child may do.
        REGISTERED.store(unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0, Ordering::Release);
    }
}

/// Runs `work` with every asynchronous signal blocked. Threads that it starts inherit that mask, so the
/// program's signals go to the program's threads.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    let _blocked = BlockedSignals::new();
    work()
}

/// Holds the thread's earlier mask, and puts it back.
#[cfg(unix)]
struct BlockedSignals(libc::sigset_t);

#[cfg(unix)]
impl BlockedSignals {
    fn new() -> Self {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: a set of signals is plain integers, and each call gets a place for one.
        unsafe {
            let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut blocked);
            // A thread raises these itself, and blocking one would bypass the program's handler.
            for signal in [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
                libc::sigdelset(&mut blocked, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            Self(before)
        }
    }
}

#[cfg(unix)]
impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is the one that `pthread_sigmask` gave.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// A variable of the environment, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
