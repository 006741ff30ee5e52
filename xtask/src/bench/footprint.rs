//! The profiler's own CPU time and memory, with the live view open in a pseudo-terminal.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::pty::{Winsize, openpty};
use nix::time::ClockId;
use nix::unistd::Pid;

use super::compile;
use crate::shell::as_root;
use crate::workloads::{Layout, Workload};

const SETTLING: Duration = Duration::from_secs(8);
const MEASURING: Duration = Duration::from_secs(20);
/// How its command line ends.
const NAMES_CHILD: &[u8] = b"--serve-names\0";

pub fn cpu(binary: &Path) -> Result<()> {
    for name in ["counters-c", "histogram-256", "garbage-go"] {
        let words = Workload::named(name)?.build(Layout::AsWritten)?.command_line(1e4);
        let view = View::open(binary, words, SETTLING + MEASURING)?;
        sleep(SETTLING);
        let (start, before) = (Instant::now(), view.cpu_time()?);
        sleep(MEASURING);
        let share = (view.cpu_time()? - before).div_duration_f64(start.elapsed());
        println!(
            "own CPU, watching {name}: {:.2}% of one core, in {}",
            100.0 * share,
            view.memory()?
        );
        view.close()?;
    }
    Ok(())
}

pub fn memory(binary: &Path, minutes: u32) -> Result<()> {
    let duration = Duration::from_secs(60) * minutes;
    let view = View::open(binary, vec![compile("churn")?.into(), "1e6".into()], duration)?;
    for tenth in 1..=10 {
        sleep(duration / 10);
        let minute = f64::from(minutes * tenth) / 10.0;
        println!("memory under churn, minute {minute}: {}", view.memory()?);
    }
    view.close()
}

struct View {
    child: Child,
    /// The profiler's own, which is not the child's under sudo.
    pid: String,
}

impl View {
    fn open(binary: &Path, target: Vec<OsString>, duration: Duration) -> Result<Self> {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = openpty(&size, None)?;
        let pid_file = crate::shell::target_dir().join("bench.pid");
        fs::write(&pid_file, "")?;
        let mut command = as_root("setsid".as_ref())?;
        command
            .args(["--wait", "--ctty", "sh", "-c", "echo $$ > \"$0\"; exec \"$@\""])
            .arg(&pid_file);
        command
            .arg(binary)
            .arg(format!("--duration={}", duration.as_secs() + 3))
            .arg("--")
            .args(target);
        let child = command.stdin(terminal.slave.try_clone()?).stdout(terminal.slave).spawn()?;
        let mut screen = File::from(terminal.master);
        std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
        sleep(Duration::from_secs(1));
        Ok(Self { child, pid: fs::read_to_string(pid_file)?.trim().into() })
    }

    /// The child that reads names, if it runs now. The other child is the target.
    fn names_child(&self) -> Result<Option<String>> {
        let of_thread = |entry: std::io::Result<fs::DirEntry>| {
            Ok(fs::read_to_string(entry?.path().join("children"))?)
        };
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid))?;
        let children = tasks.map(of_thread).collect::<Result<String>>()?;
        let is_ours = |pid: &&str| {
            fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(NAMES_CHILD))
        };
        Ok(children.split_whitespace().find(is_ours).map(String::from))
    }

    /// With that of the child, and of any earlier one that has ended.
    fn cpu_time(&self) -> Result<Duration> {
        let of_process = |pid: &String| -> Result<Duration> {
            Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(pid.parse()?))?.now()?.into())
        };
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let ticks = stat.split(' ').skip(15).take(2).map(str::parse::<u32>);
        let ended = Duration::from_millis(10) * ticks.sum::<Result<u32, _>>()?;
        let running = self.names_child()?.iter().map(of_process).sum::<Result<Duration>>()?;
        Ok(of_process(&self.pid)? + running + ended)
    }

    /// The resident sizes of the profiler and of its child.
    fn memory(&self) -> Result<String> {
        let megabytes = |pid: &String| -> Result<f64> {
            let pages = fs::read_to_string(format!("/proc/{pid}/statm"))?;
            Ok(pages.split(' ').nth(1).context("an empty statm")?.parse::<f64>()? * 4096.0 / 1e6)
        };
        let child = self.names_child()?.as_ref().map_or(Ok(0.0), megabytes)?;
        Ok(format!("{:.1} MB, and {child:.1} MB in the child", megabytes(&self.pid)?))
    }

    fn close(mut self) -> Result<()> {
        ensure!(self.child.wait()?.success(), "the profiler failed");
        Ok(())
    }
}
