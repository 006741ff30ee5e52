//! Tests watchpoints on a thread of our own, on machines where they stop a thread before its
//! access.
//!
//! The kernel then has to step the thread over the access. Some kernels do not if a BPF program is
//! attached, and the thread traps at one instruction until its hits are used up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use c2c_model::{
    Address, Cpu, MAX_WATCHPOINTS, MIN_HITS, Tid, USUAL_WATCHPOINTS, WatchPlace, Watched,
    Watchpoints, Word,
};

use crate::window::Windows;

/// This is below the hit limit, which a thread that is never stepped uses up on its first access.
const ACCESSES: usize = 7;
/// The accesses take less than this, however busy the machine is.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The reason why a run has no watchpoints. It displays as a note for the report.
#[derive(Debug)]
pub enum NoWatchpoints {
    Unwanted,
    NeverSteps,
    NeverFire,
    Refused(io::Error),
}

/// Finds out how many watchpoints the machine has, and whether they work.
pub fn usable_watchpoints(windows: &Windows) -> Result<Watchpoints, NoWatchpoints> {
    if !c2c_isa::NATIVE.sampling().traps_before {
        return Ok(Watchpoints { count: USUAL_WATCHPOINTS, trap: None });
    }
    #[repr(align(128))]
    struct WatchedLine([AtomicU64; MAX_WATCHPOINTS]);
    static LINE: WatchedLine = WatchedLine([const { AtomicU64::new(0) }; MAX_WATCHPOINTS]);

    let ((started, has_started), (go, may_go), (done, is_done)) = (channel(), channel(), channel());
    let access = move || {
        started.send(nix::unistd::gettid()).ok()?;
        may_go.recv().ok()?;
        let mut times = [(); ACCESSES].map(|()| {
            let start = Instant::now();
            std::hint::black_box(&LINE).0[0].store(1, Ordering::Relaxed);
            start.elapsed()
        });
        times.sort();
        done.send(times[ACCESSES / 2]).ok()
    };
    thread::Builder::new().spawn(access)?;
    let tid = Tid(has_started.recv().map_err(io::Error::other)?.as_raw().cast_unsigned());
    let line = Address((&raw const LINE).addr() as u64);
    let place =
        WatchPlace { watched: Watched::Thread(tid), cpu: Cpu(0), line, hit_limit: MIN_HITS };
    // A watchpoint takes its debug register when it is opened, even while it is disabled.
    let mut watchpoints = windows.group(place, &[Word(0)])?;
    let others = (1..MAX_WATCHPOINTS as u8).map_while(|it| windows.group(place, &[Word(it)]).ok());
    watchpoints.extend(others.flatten());

    watchpoints[0].enable_for(place.hit_limit)?;
    go.send(()).map_err(io::Error::other)?;
    // Closing the watchpoint frees the thread, even if the kernel ignores the limit too.
    let trap = is_done.recv_timeout(TIMEOUT).ok();
    log::debug!("there are {} watchpoints, and a trap takes {trap:?}", watchpoints.len());
    match (watchpoints[0].count()? as usize, trap) {
        (..ACCESSES, Some(_)) => Err(NoWatchpoints::NeverFire),
        (ACCESSES, Some(_)) => Ok(Watchpoints { count: watchpoints.len(), trap }),
        _ => Err(NoWatchpoints::NeverSteps),
    }
}

impl From<io::Error> for NoWatchpoints {
    fn from(error: io::Error) -> Self {
        Self::Refused(error)
    }
}

impl fmt::Display for NoWatchpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "Without watchpoints, timer samples cannot confirm a line, and a writer that never \
             stalls goes unseen. ",
        )?;
        match self {
            Self::Unwanted => f.write_str("Leave out --no-watchpoints for verdicts."),
            Self::NeverSteps => f.write_str(
                "They are off, because this kernel does not step a thread past one. Use a kernel \
                 with commit d11a69873d9a, such as Linux 6.1.55 or later.",
            ),
            Self::NeverFire => f.write_str(
                "They are off, because one that was tried did not fire. Use a machine whose \
                 hypervisor passes on the debug registers.",
            ),
            Self::Refused(error) => write!(
                f,
                "They are off, because none could be set: {error}. Detach any debugger that holds \
                 them, and use a kernel with CONFIG_HAVE_HW_BREAKPOINT=y."
            ),
        }
    }
}
