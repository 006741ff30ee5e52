//! The limits, CPUs and signals that we change for ourselves, and that a launched command gets
//! back.

use std::sync::LazyLock;

use c2c_model::Cpu;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

use crate::{Niceness, signals};

/// A large machine needs more than the usual 1,024 descriptors. Before Linux 5.11, BPF maps count
/// as locked memory.
const RAISED: [Resource; 2] = [Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK];
const THIS_THREAD: Pid = Pid::from_raw(0);

/// The resource limits, CPU affinity and niceness that we were started with.
#[derive(Clone, Copy)]
pub struct StartupState {
    limits: [Option<(u64, u64)>; RAISED.len()],
    /// Our original CPUs, if we had to give up some of them.
    cpus: Option<CpuSet>,
    niceness: Niceness,
}

static ORIGINAL_LIMITS: LazyLock<[Option<(u64, u64)>; RAISED.len()]> =
    LazyLock::new(|| RAISED.map(|resource| getrlimit(resource).ok()));

impl StartupState {
    /// Saves the state. It then raises our limits, and takes this thread and its later ones off the
    /// isolated CPUs, unless it has no others.
    pub fn save_and_adjust(isolated: impl IntoIterator<Item = Cpu>) -> Self {
        signals::keep_exit_statuses();
        let limits = *ORIGINAL_LIMITS;
        for (resource, limit) in RAISED.into_iter().zip(limits) {
            let Some((_, hard)) = limit else { continue };
            // A limit that stays too low is reported when it is reached.
            let _ = setrlimit(resource, RLIM_INFINITY, RLIM_INFINITY)
                .or_else(|_| setrlimit(resource, hard, hard));
        }
        let cpus = sched_getaffinity(THIS_THREAD).ok().filter(|original| {
            let mut ordinary = *original;
            isolated.into_iter().for_each(|cpu| _ = ordinary.unset(cpu.0.into()));
            ordinary != *original && sched_setaffinity(THIS_THREAD, &ordinary).is_ok()
        });
        Self { limits, cpus, niceness: Niceness::original() }
    }

    /// Returns whether a launched command gets this CPU back, when its affinity is restored.
    pub fn restores(&self, cpu: Cpu) -> bool {
        self.cpus.is_some_and(|cpus| cpus.is_set(cpu.0.into()) == Ok(true))
    }

    /// Restores the state. It only makes system calls, so it may run between a fork and an exec.
    pub(crate) fn restore(&self) -> nix::Result<()> {
        signals::ignore_again()?;
        self.niceness.give_to_this_thread();
        self.cpus.iter().try_for_each(|cpus| sched_setaffinity(THIS_THREAD, cpus))?;
        let mut limits = RAISED.into_iter().zip(self.limits);
        limits.try_for_each(|(resource, it)| {
            it.map_or(Ok(()), |(soft, hard)| setrlimit(resource, soft, hard))
        })
    }
}
