//! Remembers which signals were ignored when we were started, as SIGHUP is under `nohup`. They stay
//! ignored, for us and for a launched command.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use nix::sys::signal::{SigHandler, Signal, signal};

/// The ignored signals, with a bit for each signal's number.
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// The C library calls this before Rust's own start-up, which ignores SIGPIPE in every program.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = note_ignored;

extern "C" fn note_ignored() {
    for signal in Signal::iterator() {
        // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it
        // in.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal as i32, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        IGNORED.fetch_or(u32::from(handler == libc::SIG_IGN) << signal as u32, Relaxed);
    }
}

pub fn was_ignored(signal: Signal) -> bool {
    IGNORED.load(Relaxed) >> signal as u32 & 1 == 1
}

/// Gives SIGCHLD its default action, which does nothing either. While the signal is ignored, the
/// kernel throws away a child's exit status.
pub(crate) fn keep_exit_statuses() {
    if was_ignored(Signal::SIGCHLD) {
        // SAFETY: the default action runs none of our code.
        _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
    }
}

/// Ignores those signals again. It only makes system calls, so it may run between fork and exec.
pub(crate) fn ignore_again() -> nix::Result<()> {
    Signal::iterator().filter(|it| was_ignored(*it)).try_for_each(|ignored| {
        // SAFETY: an ignored signal runs none of our code.
        unsafe { signal(ignored, SigHandler::SigIgn) }.map(drop)
    })
}
