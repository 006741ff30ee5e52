//! Reads a running profiler's CPU time and memory from /proc.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::shell::target_dir;

/// The command lines of the two processes that read names end with these.
const NAMES_CHILD: [&[u8]; 2] = [b"--serve-names\0", b"--open-files\0"];

/// A running profiler that is being measured.
pub struct Probe {
    /// The profiler's own process id. Under sudo, that is not the id of our child.
    pid: String,
}

fn pid_file() -> PathBuf {
    target_dir().join("bench.pid")
}

impl Probe {
    /// Adds a shell wrapper that writes the profiler's id to a file, for [`Self::find`] to read.
    pub fn prepare(command: &mut Command) -> Result<()> {
        fs::write(pid_file(), "")?;
        command.args(["sh", "-c", "echo $$ > \"$0\"; exec \"$@\""]).arg(pid_file());
        Ok(())
    }

    pub fn find() -> Result<Self> {
        Ok(Self { pid: fs::read_to_string(pid_file())?.trim().into() })
    }

    /// Returns the ids of the processes that read names, if they run now.
    fn names_child(&self) -> Result<Vec<String>> {
        let of_thread = |entry: std::io::Result<fs::DirEntry>| {
            Ok(fs::read_to_string(entry?.path().join("children"))?)
        };
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid))?;
        let children = tasks.map(of_thread).collect::<Result<String>>()?;
        let is_ours = |pid: &&str| {
            let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            NAMES_CHILD.iter().any(|end| line.ends_with(end))
        };
        Ok(children.split_whitespace().filter(is_ours).map(String::from).collect())
    }

    /// Returns the CPU time of the profiler and its children, those that have ended included.
    pub fn cpu_time(&self) -> Result<Duration> {
        let of_process = |pid: &String| -> Result<Duration> {
            Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(pid.parse()?))?.now()?.into())
        };
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let ticks = stat.split(' ').skip(15).take(2).map(str::parse::<u32>);
        let ended = Duration::from_millis(10) * ticks.sum::<Result<u32, _>>()?;
        let running = self.names_child()?.iter().map(of_process).sum::<Result<Duration>>()?;
        Ok(of_process(&self.pid)? + running + ended)
    }

    /// Describes the resident sizes of the profiler and of its child.
    pub fn memory(&self) -> Result<String> {
        let megabytes = |pid: &String| -> Result<f64> {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            // A child that has ended has none.
            let kibibytes = resident.unwrap_or("0").trim_end_matches("kB").trim();
            Ok(kibibytes.parse::<f64>()? * 1024.0 / 1e6)
        };
        let mut child = 0.0;
        for pid in self.names_child()? {
            child += megabytes(&pid)?;
        }
        Ok(format!("{:.1} MB, and {child:.1} MB in the child", megabytes(&self.pid)?))
    }
}
