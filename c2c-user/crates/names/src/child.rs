//! The child process, from our side.

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::time::Duration;

use c2c_launch::Niceness;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::SERVE_ARGUMENT;
use super::wire::{self, Reply, Request, Setup};

/// For one answer, which may include loading gigabytes of debug information.
const PATIENCE: Duration = Duration::from_secs(30);

/// Starts this program again, with a socket for its standard input and output.
pub fn spawn(argument: &str, patience: Duration) -> io::Result<(process::Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_read_timeout(Some(patience))?;
    ours.set_write_timeout(Some(patience))?;
    let process = Command::new("/proc/self/exe")
        .arg0("c2c-live")
        .arg(argument)
        .stdin(OwnedFd::from(theirs.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        // Ctrl-C is for us alone: the report that follows it needs names.
        .process_group(0)
        .spawn()?;
    Ok((process, ours))
}

pub fn resident_bytes(child: Pid) -> Option<u64> {
    let pages = procfs::process::Process::new(child.as_raw()).ok()?.statm().ok()?.resident;
    Some(pages * procfs::page_size())
}

pub struct Child {
    process: process::Child,
    socket: BufReader<UnixStream>,
    cpu_time: Duration,
}

impl Child {
    pub fn start(setup: &Setup) -> io::Result<Self> {
        let (process, ours) = spawn(SERVE_ARGUMENT, PATIENCE)?;
        let child = Self { process, socket: BufReader::new(ours), cpu_time: Duration::ZERO };
        wire::send(child.socket.get_ref(), setup)?;
        Ok(child)
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    pub fn ask(&mut self, request: &Request) -> io::Result<Reply> {
        Niceness::of_this_thread().give(self.pid());
        wire::send(self.socket.get_ref(), request)?;
        wire::receive(&mut self.socket)
    }

    /// What it has taken since the last call. One that has died is counted until it is waited for.
    pub fn take_cpu_time(&mut self) -> Duration {
        let total = clock_getcpuclockid(self.pid()).and_then(|clock| clock.now());
        let total = total.map_or(self.cpu_time, Duration::from);
        total.saturating_sub(std::mem::replace(&mut self.cpu_time, total))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.process.kill();
        // A file system can keep even a killed process waiting, so the wait is limited.
        for _ in 0..100 {
            if !self.is_running() {
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
