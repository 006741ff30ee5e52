//! Starts helper processes, and gives them the sockets that they talk through.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Command};
use std::time::Duration;

use nix::unistd::Pid;

/// These hidden first arguments make this program run as the parser, the opener, the downloader or
/// the checker.
pub const PARSE_ARGUMENT: &str = "--serve-names";
pub const OPEN_ARGUMENT: &str = "--open-files";
pub const FETCH_ARGUMENT: &str = "--fetch-debug-file";
pub const CHECK_ARGUMENT: &str = "--check-debug-file";

/// A helper process, which is killed when this is dropped. Its standard input is our socket.
pub struct HelperProcess {
    pub process: process::Child,
    pub socket: UnixStream,
}

impl HelperProcess {
    pub fn start(mut command: Command, timeout: Duration) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(Self { process: command.stdin(OwnedFd::from(theirs)).spawn()?, socket })
    }

    /// Returns the command for a helper that enters the sandbox. Our environment may hold secrets,
    /// so the helper gets only what the dynamic loader needs.
    pub fn confined(argument: &str) -> Command {
        let mut command = c2c_launch::helper(argument);
        let of_loader =
            std::env::vars_os().filter(|(it, _)| it.as_encoded_bytes().starts_with(b"LD_"));
        command.env_clear().envs(of_loader);
        command
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        _ = self.socket.shutdown(std::net::Shutdown::Both);
        _ = self.process.kill();
        // A file system can keep even a killed process waiting, so the wait is limited.
        for _ in 0..500 {
            if !self.is_running() {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Returns a helper's socket to its parent.
pub fn own_socket() -> io::Result<UnixStream> {
    io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from)
}

/// Returns the socket between the parser and the opener, in either of them.
pub fn sibling_socket() -> io::Result<UnixStream> {
    io::stdout().as_fd().try_clone_to_owned().map(UnixStream::from)
}
