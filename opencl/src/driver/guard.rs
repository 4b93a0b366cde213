//! Keeps a driver's start, and its compiler, from changing how the calling program behaves.

use crate::process::with_signals_blocked;
use std::ffi::c_int;

/// Room for a `fenv_t`, whose size depends on the platform.
type Environment = [u64; 16];

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// Runs `work`, and puts the thread's floating-point mode back. A library that was linked for fast
/// math turns on flush-to-zero as it loads, and drivers load their compilers late.
pub(super) fn keeping_float_mode<T>(work: impl FnOnce() -> T) -> T {
    let mut environment = Environment::default();
    // SAFETY: there is room for any platform's environment.
    let saved = unsafe { fegetenv(&mut environment) } == 0;
    let result = work();
    if saved {
        // SAFETY: it is the environment that this thread had.
        unsafe { fesetenv(&environment) };
    }
    result
}

/// Runs calls in which a driver may load libraries and start threads.
pub(crate) fn starting<T>(work: impl FnOnce() -> T) -> T {
    with_signals_blocked(|| keeping_float_mode(work))
}
