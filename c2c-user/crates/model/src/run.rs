//! How a run's observations were taken.

use std::time::Duration;

use crate::{Address, BuildId, Geometry, Source, Text, Time, Topology};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub target: Text,
    pub started: Time,
    pub geometry: Geometry,
    pub sources: Vec<Source>,
    pub events: Vec<Text>,
    pub topology: Topology,
    pub timer_period: Option<Duration>,
    pub notes: Vec<Text>,
    pub from_recording: bool,
    pub cannot_report_hitm: bool,
    /// The most times that the kernel throttled one hardware event on one CPU.
    pub throttles: u64,
}

/// Where the observations come from, which decides how their names may be found.
#[derive(Clone, Debug, Default)]
pub enum Origin {
    #[default]
    Live,
    /// Perhaps from another machine: its kernel is named only if these prove a match.
    Recording { kernel_build_id: Option<BuildId>, kernel_anchor: Option<KernelAnchor> },
}

/// Where the kernel was loaded. perf records it as a mapping named `[kernel.kallsyms]SYMBOL`,
/// whose file offset is that symbol's address.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct KernelAnchor {
    pub symbol: String,
    pub address: Address,
}
