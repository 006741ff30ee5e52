//! The helper processes that give names, from our side: the parser, and the opener of its files.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{self, Command};
use std::time::{Duration, Instant};

use c2c_launch::Niceness;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::wire::{self, FromParser, Reply, Request, Setup};
use super::{OPEN_ARGUMENT, PARSE_ARGUMENT};

/// For one answer, which may include loading gigabytes of debug information.
const PATIENCE: Duration = Duration::from_secs(30);

/// A helper process, which is killed when this is dropped. Its standard input is our socket.
pub struct Helper {
    pub process: process::Child,
    pub socket: UnixStream,
}

impl Helper {
    pub fn start(mut command: Command, patience: Duration) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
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

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }
}

impl Drop for Helper {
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

pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn resident_bytes(child: Pid) -> Option<u64> {
    let pages = procfs::process::Process::new(child.as_raw()).ok()?.statm().ok()?.resident;
    Some(pages * procfs::page_size())
}

pub struct Child {
    parser: Helper,
    opener: Helper,
    cpu_time: Duration,
}

impl Child {
    pub fn start(setup: &Setup) -> io::Result<Self> {
        let (mut parser, mut opener) =
            (Helper::confined(PARSE_ARGUMENT), c2c_launch::helper(OPEN_ARGUMENT));
        let (of_parser, of_opener) = UnixStream::pair()?;
        parser.stdout(OwnedFd::from(of_parser));
        opener.stdout(OwnedFd::from(of_opener));
        let (parser, opener) = (Helper::start(parser, PATIENCE)?, Helper::start(opener, PATIENCE)?);
        [&parser, &opener].into_iter().try_for_each(|it| wire::send(&it.socket, setup))?;
        let confinement: Result<(), String> = wire::receive(&parser.socket)?;
        confinement.map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why))?;
        Ok(Self { parser, opener, cpu_time: Duration::ZERO })
    }

    pub fn is_running(&mut self) -> bool {
        self.parser.is_running() && self.opener.is_running()
    }

    /// Passes on the parser's requests for files, until it replies.
    pub fn ask(&mut self, request: &Request, setup: &Setup) -> io::Result<Reply> {
        self.pids().into_iter().for_each(|pid| Niceness::of_this_thread().give(pid));
        wire::send(&self.parser.socket, request)?;
        let (mut messages, start) = (BufReader::new(&self.parser.socket), Instant::now());
        while start.elapsed() < PATIENCE {
            match wire::receive(&mut messages)? {
                FromParser::Replies(reply) => return Ok(reply),
                FromParser::Needs(file) if file.serves(request, setup) => {
                    wire::send(&self.opener.socket, &file)?;
                }
                FromParser::Needs(_) => {
                    return Err(io::Error::other("it asked for a file that it has no use for"));
                }
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// What both have taken since the last call. One that has died is counted until it is waited for.
    pub fn take_cpu_time(&mut self) -> Duration {
        let of = |pid| clock_getcpuclockid(pid).and_then(|clock| clock.now()).map(Duration::from);
        let total =
            self.pids().into_iter().map(of).sum::<nix::Result<_>>().unwrap_or(self.cpu_time);
        total.saturating_sub(std::mem::replace(&mut self.cpu_time, total))
    }

    pub fn pids(&self) -> [Pid; 2] {
        [self.parser.pid(), self.opener.pid()]
    }
}
