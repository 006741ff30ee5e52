//! Runs the child from the client's side. The child is two processes: the parser, and the opener of
//! its files.

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use c2c_launch::Niceness;
use c2c_names_wire::{ChildSetup, NameRequest, ParserMessage, Reply, receive, send};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::file_policy::is_allowed;
use crate::helper::{HelperProcess, OPEN_ARGUMENT, PARSE_ARGUMENT};

/// One answer may take this long, since it may include loading gigabytes of debug information.
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn resident_bytes(child: Pid) -> Option<u64> {
    let pages = procfs::process::Process::new(child.as_raw()).ok()?.statm().ok()?.resident;
    Some(pages * procfs::page_size())
}

/// A running parser and its opener. Both are killed when this is dropped.
pub struct Child {
    parser: HelperProcess,
    opener: HelperProcess,
    cpu_time: Duration,
}

impl Child {
    pub fn start(setup: &ChildSetup) -> io::Result<Self> {
        let (mut parser, mut opener) =
            (HelperProcess::confined(PARSE_ARGUMENT), c2c_launch::helper(OPEN_ARGUMENT));
        let (of_parser, of_opener) = UnixStream::pair()?;
        parser.stdout(OwnedFd::from(of_parser));
        opener.stdout(OwnedFd::from(of_opener));
        let (parser, opener) =
            (HelperProcess::start(parser, TIMEOUT)?, HelperProcess::start(opener, TIMEOUT)?);
        [&parser, &opener].into_iter().try_for_each(|it| send(&it.socket, setup))?;
        let confinement: Result<(), String> = receive(&parser.socket)?;
        confinement.map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why))?;
        Ok(Self { parser, opener, cpu_time: Duration::ZERO })
    }

    pub fn is_running(&mut self) -> bool {
        self.parser.is_running() && self.opener.is_running()
    }

    /// Sends a request, and waits for the reply. Meanwhile it checks the parser's requests for
    /// files, and passes them to the opener.
    pub fn ask(&mut self, request: &NameRequest, setup: &ChildSetup) -> io::Result<Reply> {
        self.pids().into_iter().for_each(|pid| Niceness::of_this_thread().give(pid));
        send(&self.parser.socket, request)?;
        let (mut messages, start) = (BufReader::new(&self.parser.socket), Instant::now());
        while start.elapsed() < TIMEOUT {
            match receive(&mut messages)? {
                ParserMessage::Replies(reply) => return Ok(reply),
                ParserMessage::Needs(file) if is_allowed(&file, request, setup) => {
                    send(&self.opener.socket, &file)?;
                }
                ParserMessage::Needs(_) => {
                    return Err(io::Error::other("it asked for a file that it has no use for"));
                }
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Returns the CPU time that both processes have taken since the last call. One that has died
    /// is counted until it is waited for.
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
