//! A whole run: what was profiled, how well it was seen, and what was found.

use std::sync::Arc;

use c2c_model::{
    Address, BuildId, Counters, FunctionCode, LineSize, Machine, Pid, SampleSource, Samples,
    TIMER_HZ, Text, Tid, Topology,
};
use serde::{Deserialize, Serialize};

use crate::{Finding, Line, Merged, Passage, Timeline};

/// Only so many of the worst findings have a timeline and listings.
pub const DETAILED_FINDINGS: usize = 20;
/// Past this many executables, a run drops the totals of the least busy half.
pub const MAX_EXECUTABLES: usize = 1024;

/// The result of one run, or the sum of several runs.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Report {
    /// What was profiled, in words.
    pub target: Text,
    /// The name of the machine that it ran on.
    pub host: Option<Text>,
    pub machine: Machine,
    /// When the run started, in UTC, such as `2026-03-01T09:30:00Z`.
    pub started_at: Option<Text>,
    /// The version of the c2c-live that judged the run.
    pub tool_version: Option<Text>,
    /// Whether the samples came from a perf.data file.
    pub from_recording: bool,
    pub sources: Vec<SampleSource>,
    pub duration_s: f64,
    /// The timer's samples, or the hardware's in a run without the timer.
    pub samples: Samples,
    pub hardware_samples: Option<Samples>,
    pub hardware: Option<Counters>,
    /// The hardware events, in perf's notation.
    pub events: Vec<Text>,
    /// The mean number of CPUs that the target kept busy.
    pub busy_cpus: Option<f64>,
    /// Why an empty result would mean "cannot see" rather than "nothing is contended".
    pub blind: Option<Text>,
    /// Whether the run was stopped before its command or its `--duration` had ended. The gate
    /// passes no such run.
    pub cut_short: bool,
    /// Everything else that limits the result, each with its cure.
    pub notes: Vec<Text>,
    /// The findings, worst first.
    pub findings: Vec<Finding>,
    /// The findings' cache lines, worst first.
    pub lines: Vec<Line>,
    /// The lines with no verdict that perf's tables need: those whose HITMs make no finding, and
    /// the other halves of pairs of lines.
    pub other_lines: Vec<Line>,
    /// The programs that were sampled, busiest first. It is empty without the timer.
    pub executables: Vec<Executable>,
    /// The threads that appear in `lines` and `other_lines`.
    pub threads: Vec<Thread>,
    pub topology: Topology,
    /// The size of a cache line on the profiled machine. It is 64 if it is absent.
    pub line_bytes: LineSize,
    /// The files that the lines' code and global variables are in.
    pub binaries: Vec<Binary>,
    /// The steps of the findings' timelines. A perf.data file has none.
    pub timeline: Option<Timeline>,
    /// The source around the worst findings' accesses, in order.
    pub passages: Vec<Passage>,
    /// Only a sum of runs has this.
    pub merged: Option<Merged>,
}

impl Report {
    /// Returns whether the run used the timer, which is the only source that measures shares of CPU
    /// time.
    pub fn has_timer(&self) -> bool {
        self.sources.contains(&SampleSource::Timer)
    }

    /// Returns the CPU time that the report's shares are of, which is zero without the timer.
    pub fn cpu_seconds(&self) -> f64 {
        let samples = self.samples.total.saturating_sub(self.samples.lost);
        if self.has_timer() { samples as f64 * self.sample_seconds() } else { 0.0 }
    }

    /// Returns the CPU time that a timer sample stands for, on average. An early snapshot gives
    /// only the number of busy CPUs to work that out from.
    pub fn sample_seconds(&self) -> f64 {
        let samples: u64 = self.executables.iter().map(|it| it.samples).sum();
        let seconds: Option<f64> = self.executables.iter().map(|it| it.cpu_seconds).sum();
        let busy = self.busy_cpus.map(|cpus| (cpus * self.duration_s, self.samples.total));
        let known = seconds.map(|seconds| (seconds, samples)).into_iter().chain(busy);
        let mut means = known.map(|(seconds, samples)| seconds / samples as f64);
        means.find(|mean| mean.is_normal()).unwrap_or(1.0 / TIMER_HZ as f64)
    }
}

/// A program or a library that some of the report's code or data is in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Binary {
    pub path: Text,
    pub build_id: Option<Arc<BuildId>>,
    /// What to add to an offset in its code to get the linker's address.
    pub code_shift: Option<Address>,
    /// Why its code has no names, and how to get them.
    pub unnamed: Option<Text>,
    /// If it has no debug information, this is the machine code of the functions that would have
    /// named the heap's lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpts: Vec<FunctionCode>,
}

/// The timer samples of all the processes that ran one program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Executable {
    pub path: Text,
    pub samples: u64,
    /// The samples that were taken while this executable ran on another CPU too.
    pub parallel_samples: u64,
    /// The samples whose data address is unknown.
    #[serde(default)]
    pub unresolved_samples: u64,
    /// The samples that stopped at no access, in code whose accesses would have drawn samples if
    /// they had stalled.
    #[serde(default)]
    pub unstalled_samples: u64,
    /// The samples at its busiest line or instruction that watchpoints have not judged.
    #[serde(default)]
    pub unwatched_samples: u64,
    /// The CPU time that its samples stand for. A sample stands for more at a lower rate.
    pub cpu_seconds: Option<f64>,
}

pub fn busiest_first(all: impl Iterator<Item = Executable>) -> Vec<Executable> {
    let mut executables: Vec<_> = all.collect();
    executables.sort_by(|a, b| b.samples.cmp(&a.samples).then(a.path.cmp(&b.path)));
    executables
}

/// A thread that made some of the report's accesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
    pub name: Option<Text>,
}
