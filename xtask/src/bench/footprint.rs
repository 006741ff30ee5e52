//! Measures the profiler's own CPU time and memory, with the live view open in a pseudo-terminal.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::pty::{Winsize, openpty};

use super::probe::Probe;
use super::support::compile;
use crate::shell::as_root;
use crate::workloads::{Layout, Workload};

const SETTLING: Duration = Duration::from_secs(8);
const MEASURING: Duration = Duration::from_secs(20);

pub fn cpu(binary: &Path) -> Result<()> {
    for name in ["counters-c", "histogram-256", "garbage-go"] {
        let words = Workload::named(name)?.build(Layout::AsWritten)?.command_line(1e4);
        let view = LiveView::open(binary, words, SETTLING + MEASURING)?;
        sleep(SETTLING);
        let (start, before) = (Instant::now(), view.probe.cpu_time()?);
        sleep(MEASURING);
        let share = (view.probe.cpu_time()? - before).div_duration_f64(start.elapsed());
        let (percent, memory) = (100.0 * share, view.probe.memory()?);
        println!("own CPU, watching {name}: {percent:.2}% of one core, in {memory}");
        view.close()?;
    }
    Ok(())
}

pub fn memory(binary: &Path, minutes: u32) -> Result<()> {
    let duration = Duration::from_secs(60) * minutes;
    let view = LiveView::open(binary, vec![compile("churn")?.into(), "1e6".into()], duration)?;
    for tenth in 1..=10 {
        sleep(duration / 10);
        let minute = f64::from(minutes * tenth) / 10.0;
        println!("memory under churn, minute {minute}: {}", view.probe.memory()?);
    }
    view.close()
}

struct LiveView {
    child: Child,
    probe: Probe,
}

impl LiveView {
    fn open(binary: &Path, target: Vec<OsString>, duration: Duration) -> Result<Self> {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = openpty(&size, None)?;
        let mut command = as_root("setsid".as_ref())?;
        Probe::prepare(command.args(["--wait", "--ctty"]))?;
        let duration = format!("--duration={}", duration.as_secs() + 3);
        command.arg(binary).arg(duration).arg("--").args(target);
        let child = command.stdin(terminal.slave.try_clone()?).stdout(terminal.slave).spawn()?;
        let mut screen = File::from(terminal.master);
        std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
        sleep(Duration::from_secs(1));
        Ok(Self { child, probe: Probe::find()? })
    }

    fn close(mut self) -> Result<()> {
        ensure!(self.child.wait()?.success(), "the profiler failed");
        Ok(())
    }
}
