//! Keeps the profiler running on a crowded machine.
//!
//! Among 500 busy threads on two CPUs, a fair share would stretch a tenth of a second of work to
//! half a minute. A higher priority takes no more CPU time from them in all, only sooner.

use std::sync::LazyLock;

use nix::unistd::{Pid, SysconfVar, gettid, sysconf};
use procfs::{Current, LoadAverage};

/// With this many other threads wanting each CPU we get a quarter of one, and we claim no more.
const TOLERATED_QUEUE: f64 = 3.0;
/// What one step of niceness multiplies a thread's weight by.
const WEIGHT_STEP: f64 = 1.25;
const PROMPT: Niceness = Niceness(-15);

static ORIGINAL: LazyLock<Niceness> = LazyLock::new(Niceness::of_this_thread);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Niceness(i32);

impl Niceness {
    /// What we were started with, and a launched command gets back.
    pub fn original() -> Self {
        *ORIGINAL
    }

    pub fn of_this_thread() -> Self {
        // SAFETY: the call takes integers, and cannot fail on the calling thread.
        Self(unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) })
    }

    pub fn give_to_this_thread(self) {
        self.give(libc::PRIO_PROCESS, 0);
    }

    pub fn give_to_group(self, leader: u32) {
        self.give(libc::PRIO_PGRP, leader);
    }

    fn give(self, kind: libc::__priority_which_t, id: u32) {
        // SAFETY: the call takes integers. Without the right to it, we are only slower.
        unsafe { libc::setpriority(kind, id, self.0) };
    }

    fn for_queue(self, queue: f64) -> Self {
        Self(self.0 - (queue / TOLERATED_QUEUE).max(1.0).log(WEIGHT_STEP) as i32)
    }
}

/// That of all our threads.
pub struct Priority {
    niceness: Niceness,
    prompt_thread: Option<Pid>,
}

impl Priority {
    pub fn for_load() -> Self {
        let mut priority = Self { niceness: Niceness::original(), prompt_thread: None };
        priority.follow_load();
        priority
    }

    pub fn follow_load(&mut self) {
        let running = LoadAverage::current().map_or(0, |load| load.cur);
        let cpus = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1);
        let wanted = Niceness::original().for_queue(f64::from(running) / cpus as f64);
        if std::mem::replace(&mut self.niceness, wanted) == wanted {
            return;
        }
        let threads = procfs::process::Process::myself().and_then(|myself| myself.tasks());
        for thread in threads.into_iter().flatten().flatten() {
            let is_prompt = self.prompt_thread == Some(Pid::from_raw(thread.tid));
            let niceness = if is_prompt { wanted.min(PROMPT) } else { wanted };
            niceness.give(libc::PRIO_PROCESS, thread.tid as u32);
        }
    }

    /// Lets this thread, which does little, keep its deadlines. Only for when it cannot otherwise:
    /// a thread that it displaces is then slower to get its CPU back, and misses the window.
    pub fn run_promptly(&mut self) {
        self.prompt_thread = Some(gettid());
        self.niceness.min(PROMPT).give_to_this_thread();
        self.follow_load();
    }
}
