//! A whole run, in steps of a second or, in a long one, of several.

use serde::{Deserialize, Serialize};

/// The steps into which a run is divided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timeline {
    /// When each step ends, in seconds from the start.
    pub ends_s: Vec<f64>,
    /// The mean number of busy CPUs in each step. It is unset without the timer.
    pub busy_cpus: Option<Vec<f64>>,
}

/// What a finding cost in each step of the run's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CostSeries {
    WastedCpus(Vec<f64>),
    /// A run without the timer counts HITMs instead.
    HitmsPerSecond(Vec<f64>),
}

impl CostSeries {
    pub fn steps(&self) -> &[f64] {
        let (Self::WastedCpus(steps) | Self::HitmsPerSecond(steps)) = self;
        steps
    }
}
