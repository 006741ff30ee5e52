//! A whole run, in steps of a second or, in a long one, of several.

use serde::{Deserialize, Serialize};

/// The steps into which a run is divided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timeline {
    /// When each step ends, in seconds from the start.
    pub ends_s: Vec<f64>,
    /// For each step. Unset without the timer.
    pub busy_cpus: Option<Vec<f64>>,
}

/// What a finding cost in each step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Costs {
    WastedCpus(Vec<f64>),
    /// In a run without the timer.
    HitmsPerSecond(Vec<f64>),
}

impl Costs {
    pub fn steps(&self) -> &[f64] {
        let (Self::WastedCpus(steps) | Self::HitmsPerSecond(steps)) = self;
        steps
    }
}
