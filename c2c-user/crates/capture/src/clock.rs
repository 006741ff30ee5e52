//! The clocks that capture reads.

use std::time::Duration;

use c2c_model::Time;
use nix::time::{ClockId, clock_gettime};

/// Returns the time on the clock that stamps samples and events.
pub fn now() -> Time {
    Time::default() + read(ClockId::CLOCK_MONOTONIC)
}

/// Returns the CPU time that this thread has used.
pub fn own_time() -> Duration {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}
