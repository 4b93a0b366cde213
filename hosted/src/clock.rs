//! The system's clock, for profiles.

use libtensor_core::profile::Clock;
use std::sync::LazyLock;
use std::time::Instant;

/// The system's monotonic clock.
pub fn system_clock() -> Clock {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Clock::new(|| START.elapsed().as_nanos() as u64)
}
