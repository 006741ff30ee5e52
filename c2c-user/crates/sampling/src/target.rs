//! Checks, describes and starts the target of a run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use c2c_capture::{Capture, TargetScope, proc};
use c2c_launch::{Launched, StartupState, Streams};
use c2c_model::{Pid, Text};

/// A command that ends with its last process is reaped this soon after.
pub const REAPING_TIME: Duration = Duration::from_secs(2);

/// The processes that a run profiles.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Processes(Vec<Pid>),
    /// A command to launch. Only one of our own has a title, since its words would say nothing to
    /// the user.
    Command {
        words: Vec<OsString>,
        title: Option<&'static str>,
    },
    Cgroup(PathBuf),
    Machine,
}

impl Target {
    pub fn scope(&self) -> TargetScope {
        match self {
            Self::Processes(_) | Self::Command { .. } => TargetScope::Processes,
            Self::Cgroup(path) => TargetScope::Cgroup(path.clone()),
            Self::Machine => TargetScope::Machine,
        }
    }

    /// Returns whether the user expects it to end. A command of our own runs until it is stopped.
    pub fn ends_by_itself(&self) -> bool {
        matches!(self, Self::Command { title: None, .. })
    }

    /// Returns a command's program and arguments, or nothing for any other target.
    pub fn words(&self) -> &[OsString] {
        if let Self::Command { words, .. } = self { words } else { &[] }
    }

    /// Makes sure that its processes exist, and replaces a thread's id with its process's. Returns
    /// the target with a description for the user.
    pub fn check(mut self) -> Result<(Self, Text)> {
        let words = match &mut self {
            Self::Processes(pids) => {
                pids.iter_mut().map(find).collect::<Result<Vec<_>>>()?.join(", ")
            }
            Self::Command { title: Some(title), .. } => (*title).into(),
            Self::Command { words, .. } => words.join(" ".as_ref()).to_string_lossy().into_owned(),
            Self::Cgroup(path) => format!("cgroup {}", path.display()),
            Self::Machine => "the whole machine".into(),
        };
        Ok((self, words.into()))
    }

    /// Makes a capture follow the target. If the target is a command, this launches and returns it.
    pub fn start(
        &self,
        capture: &mut Capture,
        streams: &Streams,
        startup: StartupState,
    ) -> Result<Option<Launched>> {
        match self {
            Self::Processes(pids) => capture.attach(pids).map(|()| None),
            Self::Command { words, .. } => {
                let spawn = || Launched::spawn(words, streams, startup);
                capture.launch(|cpu| startup.restores(cpu), spawn).map(Some)
            }
            Self::Cgroup(_) | Self::Machine => Ok(None),
        }
    }
}

/// Replaces an id with that of its process, and returns the process's name and id.
fn find(pid: &mut Pid) -> Result<String> {
    let status = proc::status(pid.0).filter(|status| status.running).with_context(|| {
        format!(
            "no such process: {pid} is not running. `pgrep NAME` finds a program's id; from a \
             container, share the target's pid namespace."
        )
    })?;
    *pid = status.pid;
    Ok(format!("{} (pid {pid})", proc::name(pid.0).unwrap_or_default()))
}
