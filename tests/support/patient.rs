//! Runs that last until their evidence is in. A busy host may run a VM's CPUs in turn for seconds,
//! so no fixed time is enough for threads to contend.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use c2c_analysis::Profile;
use c2c_journal::Reader;
use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::running::{Running, wait_until};
use super::{c2c_live, stderr};

/// The seconds that a workload is given, which outlast any wait.
pub const UNTIL_ENDED: f64 = 60.0;
const PATIENCE: Duration = Duration::from_secs(40);
const AMPLE_SAMPLES: u64 = 700;
const AMPLE_WINDOWS: u64 = 4;

/// What a run waits for. Which verdict that leads to is for the test to check.
#[derive(Clone, Copy)]
pub enum Until {
    Sampled,
    /// There are enough samples, and some windows have shown two CPUs on one line.
    Confirmed,
    /// This many windows have shown that, which suits a program that takes a while to warm up.
    Windows(u64),
    /// Windows have shown that on each of this many lines.
    Lines(usize),
}

/// A profiler whose journal tells the test how far it has come.
pub struct PatientRun {
    pub profiler: Running,
    journal: NamedTempFile,
}

impl PatientRun {
    pub fn start(add_arguments: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::start_from(&mut c2c_live(), add_arguments)
    }

    /// The journal's flag must stand after a subcommand, and before a command to profile.
    pub fn start_from(
        command: &mut Command,
        add_arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let journal = NamedTempFile::new().unwrap();
        // Under sudo it is written with the caller's rights.
        let caller = command.get_envs().find(|(name, _)| *name == "SUDO_UID");
        let caller = caller.and_then(|(_, id)| id?.to_str()?.parse().ok());
        std::os::unix::fs::chown(&journal, caller, None).unwrap();
        let profiler = Running::start(add_arguments(command.arg("--journal").arg(journal.path())));
        Self { profiler, journal }
    }

    pub fn journal(&self) -> &Path {
        self.journal.path()
    }

    /// The journal begins once everything is open.
    pub fn wait_until_attached(&self) {
        wait_until("it has its target", || self.journal_bytes() > 0);
    }

    /// If the evidence never comes, the test's own assertions fail, and show the run.
    pub fn wait(&mut self, until: Until) {
        let (start, mut length) = (Instant::now(), 0);
        while start.elapsed() < PATIENCE && !self.profiler.has_ended() {
            let before = std::mem::replace(&mut length, self.journal_bytes());
            if length > before && self.has(until) {
                return;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn end(mut self, until: Until, signal: Signal) -> Output {
        self.wait(until);
        if !self.profiler.has_ended() {
            self.profiler.signal(signal);
        }
        self.profiler.finish()
    }

    /// Waits until it ends by itself.
    pub fn finish(self) -> Output {
        self.profiler.finish()
    }

    pub fn output(self, until: Until) -> Output {
        self.end(until, Signal::SIGINT)
    }

    pub fn json(self, until: Until) -> Value {
        let output = self.output(until);
        assert!(output.status.success(), "{}\n{}", output.status, stderr(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// For a moment at its start, the profiler has moved the empty file out of the way.
    fn journal_bytes(&self) -> u64 {
        self.journal().metadata().map_or(0, |it| it.len())
    }

    fn has(&self, until: Until) -> bool {
        let Ok(reader) = Reader::new(File::open(&self.journal).unwrap()) else { return false };
        let mut profile = Profile::new(reader.run());
        reader.replay(|observation| profile.observe(observation)).unwrap();
        profile.finish();
        let confirmed = profile.totals().lines.values().map(|line| line.confirmed_windows);
        profile.totals().cpu_samples() >= AMPLE_SAMPLES
            && match until {
                Until::Sampled => true,
                Until::Confirmed => confirmed.sum::<u64>() >= AMPLE_WINDOWS,
                Until::Windows(windows) => confirmed.sum::<u64>() >= windows,
                Until::Lines(lines) => confirmed.filter(|it| *it >= AMPLE_WINDOWS).count() >= lines,
            }
    }
}
