//! Starts helper processes, and gives them the sockets that they talk through.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Command};
use std::time::Duration;

use nix::unistd::Pid;

/// The hidden first arguments that make this program run [`parse`], [`open`], [`fetch`] and [`check`].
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

    /// For a helper that enters the sandbox. Our environment may hold secrets, so it gets only what
    /// the dynamic loader needs.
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

/// In a helper: the socket to its parent.
pub fn own_socket() -> io::Result<UnixStream> {
    io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from)
}

/// In the parser or the opener: the socket to the other one.
pub fn sibling_socket() -> io::Result<UnixStream> {
    io::stdout().as_fd().try_clone_to_owned().map(UnixStream::from)
}
