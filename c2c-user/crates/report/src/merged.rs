//! What a merged report knows of the runs that went into it.

use std::collections::BTreeSet;

use c2c_model::Text;
use serde::{Deserialize, Serialize};

/// The runs that were summed into a merged report, and what limited them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Merged {
    #[serde(flatten)]
    pub all: Runs,
    /// The runs that were blind for some other reason than a lack of work.
    pub blind: Option<Remark>,
    /// The number of samples in those blind runs.
    pub blind_samples: u64,
    pub notes: Vec<Remark>,
}

/// A number of runs, and the hosts that they were made on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Runs {
    pub runs: u32,
    /// A run that does not name its host adds none.
    pub hosts: BTreeSet<Text>,
}

/// A note that several runs had, in the words of the first of them.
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
