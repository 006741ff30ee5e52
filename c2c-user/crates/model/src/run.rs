//! How a run's observations were taken.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{
    Address, Build, BuildId, Caches, FunctionCode, Geometry, SampleSource, Text, Time, Topology,
};

/// The description of a run: its target, its machine, its sources, and what went wrong.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub target: Text,
    pub started: Time,
    pub geometry: Geometry,
    pub sources: Vec<SampleSource>,
    /// The names of the hardware events.
    pub events: Vec<Text>,
    pub topology: Topology,
    pub timer_period: Option<Duration>,
    pub notes: Vec<Text>,
    pub from_recording: bool,
    pub cannot_report_hitm: bool,
    /// The most times that the kernel throttled one hardware event on one CPU.
    pub throttles: u64,
    pub caches: Caches,
    pub throttled: Throttled,
    /// Why the observations cannot clear the target, whatever they show.
    pub blind: Option<Text>,
    pub host: Host,
    /// The same time as `started`, by the calendar.
    pub date: Option<SystemTime>,
    /// Whether it was stopped before its command or its duration had ended.
    pub cut_short: bool,
}

/// The machine on which a run was made, with its host name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    pub name: Option<Text>,
    pub machine: Machine,
}

/// What makes one machine's figures differ from another's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Machine {
    pub processor: Option<Text>,
    pub cpus: Option<u32>,
    pub kernel: Option<Text>,
}

/// The lost samples that were never taken, because the kernel throttled their event or could not
/// keep up with it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Throttled {
    pub timer: u64,
    pub hardware: u64,
}

/// Where the observations come from, which decides how their names may be found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum RunOrigin {
    #[default]
    Live,
    /// A perf.data file, perhaps from another machine. Its kernel is named only if these fields
    /// prove that ours matches.
    Recording { kernel_build_id: Option<BuildId>, kernel_anchor: Option<KernelAnchor> },
    /// A journal. A file is read only if it has been in place, unchanged, since the run began.
    Journal { began: SystemTime },
    /// A snapshot, whose files are known by build id, each with what was kept of it.
    Snapshot { from_recording: bool, kept: Vec<(Build, Vec<FunctionCode>)> },
}

impl RunOrigin {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live)
    }

    pub fn is_recording(&self) -> bool {
        matches!(self, Self::Recording { .. } | Self::Snapshot { from_recording: true, .. })
    }
}

/// Where the kernel was loaded. perf records it as a mapping named `[kernel.kallsyms]SYMBOL`,
/// whose file offset is that symbol's address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelAnchor {
    pub symbol: String,
    pub address: Address,
}
