//! What a running profiler takes from its machine.

use std::fs;
use std::process::Command;
use std::time::Instant;

use procfs::process::Process;
use procfs::{Current, Meminfo};

use crate::support::running::{Running, wait_until};
use crate::support::{BINARY, succeed};

/// `spin`, on these CPUs.
pub fn spin_on(cpus: &str) -> Running {
    let spinner = Running::start(Command::new("taskset").args(["-c", cpus, "spin"]));
    wait_until("it has its threads", || threads(&spinner).len() == 2);
    spinner
}

pub fn threads(process: &Running) -> Vec<i32> {
    Process::new(process.pid() as i32).unwrap().tasks().unwrap().map(|it| it.unwrap().tid).collect()
}

pub fn pin(thread: i32, cpus: &str) {
    succeed(Command::new("taskset").args(["-pc", cpus, &thread.to_string()]));
}

/// The CPUs on which some perf event has a timer running. One whose timer is firing is left out.
pub fn timed_cpus() -> Vec<usize> {
    let timers = fs::read_to_string("/proc/timer_list").unwrap();
    let has_one = |cpu: &&str| cpu.contains("perf_swevent_hrtimer");
    let number = |cpu: &str| cpu.lines().next().unwrap().parse().unwrap();
    timers.split("\ncpu: ").skip(1).filter(has_one).map(number).collect()
}

pub fn wait_for_timers(cpus: &[usize]) {
    wait_until(&format!("exactly CPUs {cpus:?} are sampled"), || timed_cpus() == cpus);
}

#[derive(Debug)]
pub struct Footprint {
    pub descriptors: usize,
    /// Its own, and the kernel's for its maps and rings.
    pub megabytes: u64,
}

/// Of a profiler on the whole machine, which has so many CPUs. It may have 1,024 descriptors.
///
/// The rate changes neither figure. At the default, the timers of 64 CPUs take all of QEMU's one
/// thread, so that a look at them can take seconds, and often misses one.
pub fn footprint(cpus: usize) -> Footprint {
    let available = || Meminfo::current().unwrap().mem_available.unwrap();
    let (before, start) = (available(), Instant::now());
    let script = "ulimit -n 1024; exec \"$0\" --stdio -F 20";
    let mut profiler = Running::start(Command::new("sh").args(["-c", script, BINARY]));
    let all = Vec::from_iter(0..cpus);
    wait_until("every CPU is sampled", || profiler.has_ended() || timed_cpus() == all);
    assert!(!profiler.has_ended(), "{:?}", profiler.finish());
    let (seconds, process) =
        (start.elapsed().as_secs_f64(), Process::new(profiler.pid() as i32).unwrap());
    let cpu_seconds = process.stat().map(|it| (it.utime + it.stime) as f64 / 100.0).unwrap();
    let footprint = Footprint {
        descriptors: profiler.descriptors().len(),
        megabytes: before.saturating_sub(available()) / 1_000_000,
    };
    println!(
        "{cpus} CPUs: {footprint:?}, sampling after {seconds:.1} s, of which {cpu_seconds:.1} s of CPU time"
    );
    footprint
}
