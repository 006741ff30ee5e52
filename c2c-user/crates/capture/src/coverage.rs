//! Which CPUs get events: those on which the target may run. An isolated CPU is sampled only while
//! the target is on it, or has nowhere else to be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use c2c_model::{Cpu, Pid, Tid, Time};
use nix::errno::Errno;
use nix::sched::sched_getaffinity;

use crate::machine::isolation;
use crate::proc;

/// Nothing reports a change of affinity, so threads are asked in turn, so many at each step.
const THREADS_A_STEP: usize = 64;
/// From the start of one round of them to the next: while some CPU lacks events, and while none does.
const ALERT: Duration = Duration::from_millis(50);
const RELAXED: Duration = Duration::from_secs(1);
/// A CPU keeps its events for this long after a round has found it unused, for short-lived threads.
const LINGER: Duration = Duration::from_secs(1);

pub struct Coverage {
    isolated: BTreeSet<Cpu>,
    /// Each with the start of the last round that found it in use.
    wanted: BTreeMap<Cpu, Time>,
    /// The same for isolated CPUs to which the scheduler may move the target. They need rings all
    /// along, since an exec there would be over before it was noticed.
    within_reach: BTreeMap<Cpu, Time>,
    round: Time,
    unasked: Option<Box<dyn Iterator<Item = Tid> + Send>>,
    /// Whether the target may have used isolated CPUs on which it would not have been noticed.
    pub left_out_isolated: bool,
}

impl Coverage {
    pub fn new() -> Self {
        Self {
            isolated: isolation::isolated(),
            wanted: BTreeMap::new(),
            within_reach: BTreeMap::new(),
            round: Time(0),
            unasked: None,
            left_out_isolated: false,
        }
    }

    pub fn to_sample(&self) -> impl Iterator<Item = Cpu> {
        self.wanted.keys().copied()
    }

    pub fn in_need_of_rings(&self) -> impl Iterator<Item = Cpu> {
        let unsampled = self.within_reach.keys().filter(|cpu| !self.wanted.contains_key(cpu));
        self.wanted.keys().chain(unsampled).copied()
    }

    /// For a target whose threads cannot be asked: the machine, or a cgroup. The user has asked for
    /// the `chosen` by number, and for no others.
    pub fn follow_set(&mut self, allowed: &[Cpu], chosen: &[Cpu]) {
        self.wanted = chosen.iter().map(|cpu| (*cpu, self.round)).collect();
        self.allow(allowed);
        self.left_out_isolated |= allowed.iter().any(|cpu| !self.wanted.contains_key(cpu));
    }

    /// For a command that we are about to start. It has our CPUs, and the isolated ones that it `regains`.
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
            if now.since(self.round) < if has_all { RELAXED } else { ALERT } {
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

    fn allow(&mut self, allowed: &[Cpu]) {
        let is_confined = allowed.iter().all(|cpu| self.isolated.contains(cpu));
        let taken = allowed.iter().filter(|cpu| is_confined || !self.isolated.contains(cpu));
        self.wanted.extend(taken.map(|cpu| (*cpu, self.round)));
    }
}

fn affinity(thread: Tid, online: &[Cpu]) -> Vec<Cpu> {
    let allowed = sched_getaffinity(nix::unistd::Pid::from_raw(thread.0.cast_signed()));
    let is_allowed = |cpu: &Cpu| match &allowed {
        Ok(allowed) => allowed.is_set(cpu.0.into()) != Ok(false),
        // Any other error leaves it unknown, as on a machine with more CPUs than a set holds.
        Err(error) => *error != Errno::ESRCH,
    };
    online.iter().copied().filter(is_allowed).collect()
}

/// The file that lists a cgroup's CPUs. One with no such file has its parent's.
pub fn cpuset_file(cgroup: &Path) -> Option<PathBuf> {
    cgroup.ancestors().map(|it| it.join("cpuset.cpus.effective")).find(|file| file.exists())
}
