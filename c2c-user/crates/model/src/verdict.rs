//! What a line is found to be, and on what grounds.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    FalseSharing,
    Mixed,
    TrueSharing,
    Unconfirmed,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Evidence {
    pub timer_samples: u64,
    /// Times that watchpoints looked at one of the lines.
    pub windows: u64,
    /// Those that saw two CPUs using the line at once.
    pub confirmed_windows: u64,
    /// Hardware samples that found the line in another core's cache: HITMs and peer hits.
    pub transfers: u64,
}
