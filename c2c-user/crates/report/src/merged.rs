//! What a sum of snapshots knows of the runs that went into it.

use std::collections::BTreeSet;

use c2c_model::Text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Merged {
    #[serde(flatten)]
    pub all: Runs,
    /// The runs that were blind for some other reason than a lack of work.
    pub blind: Option<Remark>,
    /// The samples of those runs.
    pub blind_samples: u64,
    pub notes: Vec<Remark>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Runs {
    pub runs: u32,
    /// Of the runs that name theirs.
    pub hosts: BTreeSet<Text>,
}

/// What some runs said, in the words of the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Remark {
    pub runs: u32,
    pub text: Text,
}

impl Runs {
    pub fn add(&mut self, other: &Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.hosts.extend(other.hosts.iter().cloned());
    }
}
