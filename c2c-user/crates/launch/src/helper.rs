//! Helper processes, which are this program started again with a hidden first argument.

use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Returns the command that starts a helper process, with its output discarded.
pub fn helper(argument: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    // Ctrl-C is for us alone, since the report that follows it needs the helpers.
    command
        .arg0("c2c-live")
        .arg(argument)
        .process_group(0)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// Returns once the other end of a socket or a terminal is closed. That is how a helper that
/// changes its rights learns of its parent's end, since each change clears the kernel's own signal
/// for that.
pub fn wait_for_hang_up(end: impl AsFd) {
    // Asked about nothing, `poll` still reports a hang-up.
    while poll(&mut [PollFd::new(end.as_fd(), PollFlags::empty())], PollTimeout::NONE).is_err() {}
}
