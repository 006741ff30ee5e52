//! What a line is found to be, and on what grounds.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Whether a better layout would end a line's contention: wholly, in part, or not at all.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    FalseSharing,
    Mixed,
    TrueSharing,
    #[default]
    Unconfirmed,
}

impl Verdict {
    pub const ALL: [Self; 4] =
        [Self::FalseSharing, Self::Mixed, Self::TrueSharing, Self::Unconfirmed];

    pub fn padding_helps(self) -> bool {
        matches!(self, Self::FalseSharing | Self::Mixed)
    }

    /// Spells it as the JSON does.
    pub fn key(self) -> &'static str {
        match self {
            Self::FalseSharing => "false-sharing",
            Self::Mixed => "mixed",
            Self::TrueSharing => "true-sharing",
            Self::Unconfirmed => "unconfirmed",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::FalseSharing => "false sharing",
            Self::Mixed => "mixed sharing",
            Self::TrueSharing => "true sharing",
            Self::Unconfirmed => "unconfirmed",
        })
    }
}

/// How many samples and windows a line or a finding rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct EvidenceCounts {
    pub timer_samples: u64,
    /// Times that watchpoints looked at one of the lines.
    pub windows: u64,
    /// Those that saw the line pass between CPUs again and again.
    pub confirmed_windows: u64,
    /// Hardware samples that found the line in another core's cache: HITMs and peer hits.
    pub transfers: u64,
}

impl AddAssign for EvidenceCounts {
    fn add_assign(&mut self, other: Self) {
        self.timer_samples += other.timer_samples;
        self.windows += other.windows;
        self.confirmed_windows += other.confirmed_windows;
        self.transfers += other.transfers;
    }
}

/// A number, and the interval that is expected to hold the truth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Estimate {
    pub low: f64,
    pub estimate: f64,
    pub high: f64,
}

impl Estimate {
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { low: change(self.low), estimate: change(self.estimate), high: change(self.high) }
    }
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        self.low += other.low;
        self.estimate += other.estimate;
        self.high += other.high;
    }
}
