//! What a live run watches.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use c2c_capture::{TargetScope, proc};
use c2c_model::{Pid, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Processes(Vec<Pid>),
    /// Only one of our own has a title, since its words would say nothing to the user.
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

    /// Whether the user expects it to end. A command of our own runs until it is stopped.
    pub fn ends_by_itself(&self) -> bool {
        matches!(self, Self::Command { title: None, .. })
    }

    /// A command's program and arguments, or nothing for any other target.
    pub fn words(&self) -> &[OsString] {
        if let Self::Command { words, .. } = self { words } else { &[] }
    }

    /// Makes sure that its processes exist, takes a thread's id for its process's, and puts the
    /// target into words.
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
}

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
