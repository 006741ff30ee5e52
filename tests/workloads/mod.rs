//! Small programs with a known answer, for the end-to-end tests and `cargo xtask accuracy`.
//!
//! Each takes a number of seconds, keeps two threads busy unless its case is about more, and prints
//! its rate of useful work.

#![allow(dead_code, reason = "the tests and xtask each use a part")]

mod build;
mod follow;
mod manifest;

#[allow(unused_imports, reason = "as above")]
pub use build::Program;
#[allow(unused_imports, reason = "as above")]
pub use follow::Followed;
#[allow(unused_imports, reason = "as above")]
pub use manifest::{UNSEEN, WORKLOADS, case};

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub name: &'static str,
    /// The path is relative to this directory. Its extension chooses the compiler.
    pub source: &'static str,
    /// The compiler gets these after the defaults, which optimise and keep debug information.
    pub flags: &'static str,
    /// A C source that becomes `libworkload.so`, on the program's search path.
    pub library: Option<&'static str>,
    /// How long a profiled run lasts.
    pub seconds: f64,
    /// The share of its CPU time that goes to the threads whose work counts in its rate.
    pub counted_share: f64,
    pub expect: Expect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    FalseSharing,
    /// False and true sharing in one line.
    Mixed,
    /// The text says why padding cannot help.
    TrueSharing(&'static str),
    /// The text says why nothing is contended.
    Innocent(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    AsWritten,
    /// The twin, in which no false sharing is left.
    Padded,
}

impl Expect {
    /// Returns the right verdict as the JSON spells it, or `None` if there should be no finding.
    pub fn verdict(self) -> Option<&'static str> {
        match self {
            Self::FalseSharing => Some("false-sharing"),
            Self::Mixed => Some("mixed"),
            Self::TrueSharing(_) => Some("true-sharing"),
            Self::Innocent(_) => None,
        }
    }
}

impl Workload {
    pub fn named(name: &str) -> anyhow::Result<&'static Self> {
        let found = WORKLOADS.iter().chain(UNSEEN).find(|workload| workload.name == name);
        found.ok_or_else(|| anyhow::anyhow!("tests/workloads/manifest.rs has no workload {name}"))
    }

    pub fn has_twin(&self) -> bool {
        matches!(self.expect, Expect::FalseSharing | Expect::Mixed)
    }
}
