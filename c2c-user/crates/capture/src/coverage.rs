//! Decides which CPUs get perf events: those on which the target may run. An isolated CPU is
//! sampled only while the target is on it, or if the target may run nowhere else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use c2c_model::{Cpu, Pid, Tid, Time};
use nix::errno::Errno;
use nix::sched::sched_getaffinity;

use crate::machine::isolation;
use crate::proc;

/// Nothing reports a change of affinity, so the threads are polled in rounds, this many at a time.
const THREADS_A_STEP: usize = 64;
/// A round starts this often while some CPU lacks events, and at the slow rate otherwise.
const FAST_POLL: Duration = Duration::from_millis(50);
const SLOW_POLL: Duration = Duration::from_secs(1);
/// A CPU keeps its events for this long after a round has found it unused, for short-lived threads.
const LINGER: Duration = Duration::from_secs(1);

/// The CPUs that the target uses or may use, and the progress of the polling that finds them.
#[derive(Default)]
pub struct Coverage {
    isolated: BTreeSet<Cpu>,
    /// The CPUs to sample, each with the start of the last round that found it in use.
    wanted: BTreeMap<Cpu, Time>,
    /// The same for isolated CPUs to which the scheduler may move the target. They need rings all
    /// along, since an exec there would be over before it was noticed.
    within_reach: BTreeMap<Cpu, Time>,
    /// The time at which the current round started.
    round: Time,
    /// The threads that this round has yet to poll, or `None` between rounds.
    unasked: Option<Box<dyn Iterator<Item = Tid> + Send>>,
    /// Whether the target may have used isolated CPUs on which it would not have been noticed.
    pub left_out_isolated: bool,
}

impl Coverage {
    pub fn new() -> Self {
        Self { isolated: isolation::isolated(), ..Self::default() }
    }

    pub fn to_sample(&self) -> impl Iterator<Item = Cpu> {
        self.wanted.keys().copied()
    }

    pub fn in_need_of_rings(&self) -> impl Iterator<Item = Cpu> {
        let unsampled = self.within_reach.keys().filter(|cpu| !self.wanted.contains_key(cpu));
        self.wanted.keys().chain(unsampled).copied()
    }

    /// Sets the CPUs for a target whose threads cannot be polled, which is the machine or a cgroup.
    /// `chosen` are the CPUs that the user gave by number.
    pub fn follow_set(&mut self, allowed: &[Cpu], chosen: &[Cpu]) {
        self.wanted = chosen.iter().map(|cpu| (*cpu, self.round)).collect();
        self.allow(allowed);
        self.left_out_isolated |= allowed.iter().any(|cpu| !self.wanted.contains_key(cpu));
    }

    /// Sets the CPUs for a command that is about to start. It inherits ours, and also gets the
    /// isolated ones for which `regains` is true.
    pub fn inherit(&mut self, online: &[Cpu], regains: impl Fn(Cpu) -> bool, now: Time) {
        self.round = now;
        self.allow(&affinity(Tid(0), online));
        let regained = self.isolated.iter().filter(|cpu| regains(**cpu));
        self.within_reach.extend(regained.map(|cpu| (*cpu, now)));
    }

    /// Asks some more of the target's threads where they may run. Returns whether a round is over.
    pub fn follow_threads(
        &mut self,
        processes: impl FnOnce() -> Vec<Pid>,
        online: &[Cpu],
        now: Time,
    ) -> bool {
        let has_all = online.iter().all(|cpu| self.wanted.contains_key(cpu));
        if self.unasked.is_none() {
            if now.since(self.round) < if has_all { SLOW_POLL } else { FAST_POLL } {
                return true;
            }
            let processes = processes();
            // A main thread usually settles it, and needs no directory to be read.
            let main_threads = Vec::from_iter(processes.iter().map(|pid| Tid(pid.0)));
            let threads =
                main_threads.into_iter().chain(processes.into_iter().flat_map(proc::threads));
            self.unasked = Some(Box::new(threads));
            self.round = now;
        }
        for _ in 0..THREADS_A_STEP {
            let is_settled = online.iter().all(|cpu| self.wanted.get(cpu) == Some(&self.round));
            let unasked = self.unasked.as_mut().filter(|_| !is_settled);
            let Some(thread) = unasked.and_then(Iterator::next) else {
                for cpus in [&mut self.wanted, &mut self.within_reach] {
                    cpus.retain(|_, used| self.round.since(*used) < LINGER);
                }
                self.unasked = None;
                return true;
            };
            self.ask(thread, online);
        }
        false
    }

    fn ask(&mut self, thread: Tid, online: &[Cpu]) {
        let (isolated, ordinary): (Vec<_>, Vec<_>) =
            affinity(thread, online).into_iter().partition(|cpu| self.isolated.contains(cpu));
        let is_on = (!isolated.is_empty()).then(|| proc::last_cpu(thread)).flatten();
        self.wanted.extend(ordinary.into_iter().chain(is_on).map(|cpu| (cpu, self.round)));
        self.within_reach.extend(isolated.into_iter().map(|cpu| (cpu, self.round)));
    }

    /// Samples the allowed CPUs, but the isolated ones only if there are no others.
    fn allow(&mut self, allowed: &[Cpu]) {
        let is_confined = allowed.iter().all(|cpu| self.isolated.contains(cpu));
        let taken = allowed.iter().filter(|cpu| is_confined || !self.isolated.contains(cpu));
        self.wanted.extend(taken.map(|cpu| (*cpu, self.round)));
    }
}

/// Returns the online CPUs on which a thread may run, or none if it has ended.
fn affinity(thread: Tid, online: &[Cpu]) -> Vec<Cpu> {
    let allowed = sched_getaffinity(nix::unistd::Pid::from_raw(thread.0.cast_signed()));
    let is_allowed = |cpu: &Cpu| match &allowed {
        Ok(allowed) => allowed.is_set(cpu.0.into()) != Ok(false),
        // Any other error leaves it unknown, as on a machine with more CPUs than a set holds.
        Err(error) => *error != Errno::ESRCH,
    };
    online.iter().copied().filter(is_allowed).collect()
}

/// Finds the file that lists a cgroup's CPUs. A cgroup without one has its parent's.
pub fn cpuset_file(cgroup: &Path) -> Option<PathBuf> {
    cgroup.ancestors().map(|it| it.join("cpuset.cpus.effective")).find(|file| file.exists())
}
