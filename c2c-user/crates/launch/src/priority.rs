//! Keeps the profiler running on a crowded machine.
//!
//! Among 500 busy threads on two CPUs, a fair share would stretch a tenth of a second of work to
//! half a minute. A higher priority takes no more CPU time from them in all, only sooner.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, gettid};
use procfs::{Current, FromRead, LoadAverage};

/// With this many other threads wanting each CPU we get a quarter of one, and we claim no more.
const TOLERATED_QUEUE: f64 = 3.0;
/// One step of niceness multiplies a thread's weight by this.
const WEIGHT_STEP: f64 = 1.25;
const PROMPT: Niceness = Niceness(-15);
const HIGHEST: Niceness = Niceness(-20);
/// The load is read this often, so threads that all wake at once starve us for no longer.
const POLL_EVERY: Duration = Duration::from_millis(125);

static ORIGINAL: LazyLock<Niceness> = LazyLock::new(Niceness::of_this_thread);
// SAFETY: the call takes an integer.
static ORIGINAL_POLICY: LazyLock<i32> = LazyLock::new(|| unsafe { libc::sched_getscheduler(0) });

/// A thread's nice value, of which lower means a higher priority. A value below -20 stands for the
/// real-time class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Niceness(i32);

impl Niceness {
    /// Returns the niceness that we were started with, which a launched command gets back.
    pub fn original() -> Self {
        *ORIGINAL
    }

    pub fn of_this_thread() -> Self {
        // SAFETY: the calls take integers, and cannot fail on the calling thread.
        let (niceness, policy) =
            unsafe { (libc::getpriority(libc::PRIO_PROCESS, 0), libc::sched_getscheduler(0)) };
        Self(if policy == *ORIGINAL_POLICY { niceness } else { HIGHEST.0 - 1 })
    }

    pub fn give_to_this_thread(self) {
        self.give(Pid::from_raw(0));
    }

    /// Sets a thread's priority. Failure is ignored, since without the right to it we are only
    /// slower.
    pub fn give(self, thread: Pid) {
        let (policy, sched_priority) =
            if self < HIGHEST { (libc::SCHED_RR, 1) } else { (libc::SCHED_OTHER, 0) };
        let parameter = libc::sched_param { sched_priority };
        // SAFETY: the calls take integers, and read a parameter that outlives them.
        unsafe {
            libc::setpriority(libc::PRIO_PROCESS, thread.as_raw() as u32, self.0);
            if *ORIGINAL_POLICY == libc::SCHED_OTHER {
                libc::sched_setscheduler(thread.as_raw(), policy, &parameter);
            }
        }
    }
}

/// Counts the threads that want our CPUs. Opening /proc/loadavg each time would double the cost.
struct RunQueue {
    file: Option<File>,
    cpus: usize,
}

impl RunQueue {
    fn open() -> Self {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let cpus = (0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu) == Ok(true)).count();
        Self { file: File::open(LoadAverage::PATH).ok(), cpus: cpus.max(1) }
    }

    fn running(&self) -> Option<u32> {
        let mut text = [0; 128];
        let length = self.file.as_ref()?.read_at(&mut text, 0).ok()?;
        Some(LoadAverage::from_read(&text[..length]).ok()?.cur)
    }

    fn niceness(&self) -> Niceness {
        let queue = f64::from(self.running().unwrap_or(0)) / self.cpus as f64;
        let steps = (queue / TOLERATED_QUEUE).max(1.0).log(WEIGHT_STEP) as i32;
        Niceness(Niceness::original().0 - steps)
    }
}

/// Keeps the priority of all our threads in step with the machine's load, until it is dropped. A
/// starved thread could not raise its own, so one with the highest priority does only that.
pub struct Priority {
    prompt_thread: Arc<AtomicI32>,
    _watcher: Sender<()>,
}

impl Priority {
    pub fn follow_load() -> Self {
        let (prompt_thread, (watcher, dropped)) = (Arc::new(AtomicI32::new(0)), channel());
        let load = RunQueue::open();
        let (prompt, mut given) = (Arc::clone(&prompt_thread), load.niceness());
        // The new thread inherits it, and so needs no turn on a CPU to get it.
        given.min(HIGHEST).give_to_this_thread();
        let watch = move || {
            while dropped.recv_timeout(POLL_EVERY) == Err(RecvTimeoutError::Timeout) {
                let wanted = load.niceness();
                if std::mem::replace(&mut given, wanted) != wanted {
                    give_to_other_threads(wanted, prompt.load(Relaxed));
                }
            }
        };
        // Without the thread, the priority stays as it is now.
        let _ = std::thread::Builder::new().name("priority".into()).spawn(watch);
        given.give_to_this_thread();
        Self { prompt_thread, _watcher: watcher }
    }

    /// Gives every thread back the priority that we were started with.
    pub fn relax(self) {
        drop(self);
        give_to_other_threads(Niceness::original(), 0);
        Niceness::original().give_to_this_thread();
    }

    /// Raises the priority of this thread, which does little, so that it keeps its deadlines. Call
    /// it only after a deadline was missed: a thread that this one displaces is then slower to get
    /// its CPU back, and misses the window.
    pub fn run_promptly(&self) {
        self.prompt_thread.store(gettid().as_raw(), Relaxed);
        if Niceness::of_this_thread() > PROMPT {
            PROMPT.give_to_this_thread();
        }
    }
}

fn give_to_other_threads(niceness: Niceness, prompt_thread: i32) {
    let threads = procfs::process::Process::myself().and_then(|myself| myself.tasks());
    for thread in threads.into_iter().flatten().flatten().filter(|it| it.tid != gettid().as_raw()) {
        let own = if thread.tid == prompt_thread { niceness.min(PROMPT) } else { niceness };
        own.give(Pid::from_raw(thread.tid));
    }
}
