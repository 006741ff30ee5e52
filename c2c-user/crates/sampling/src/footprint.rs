//! Measures the CPU time and the memory that the profiler itself uses.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// Returns the CPU time of all our threads.
pub fn own_cpu_time() -> Duration {
    cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

/// Returns our resident size.
pub fn own_memory_bytes() -> u64 {
    let memory = procfs::process::Process::myself().and_then(|myself| myself.statm());
    memory.map_or(0, |pages| pages.resident * procfs::page_size())
}

pub fn thread_cpu_time() -> Duration {
    cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

pub fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).map(Duration::from).unwrap_or_default()
}
