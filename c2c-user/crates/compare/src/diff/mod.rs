//! Works out what was fixed, what is new and what changed between two reports. `diff --format json`
//! prints these types, so fields may be added to them, but never renamed.

mod build;
mod groups;
mod parts;
mod verdict;

pub use build::compare;
use c2c_model::{Machine, Text, Verdict};
use c2c_report::FindingId;
use serde::Serialize;
pub use verdict::judge;

/// The differences between the findings of an earlier run and those of a later one.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub version: u32,
    pub before: RunInfo,
    pub after: RunInfo,
    pub measure: Measure,
    /// Each warning says why the two runs may differ for reasons other than the program.
    pub warnings: Vec<Text>,
    /// The entries are sorted by their [`Change`].
    pub changes: Vec<DiffEntry>,
}

/// Where and when one of the two runs was made, and how much it saw.
#[derive(Debug, Serialize)]
pub struct RunInfo {
    pub target: Text,
    pub host: Option<Text>,
    pub machine: Machine,
    pub started_at: Option<Text>,
    pub tool_version: Option<Text>,
    pub duration_s: f64,
    pub samples: u64,
    pub blind: Option<Text>,
}

/// The figure by which the findings of two runs are compared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Waste,
    /// The time at the accesses is used if a run has no `waste_percent`.
    Time,
    Transfers,
    Nothing,
}

/// One problem, as it is in each of the two runs.
#[derive(Debug, Serialize)]
pub struct DiffEntry {
    pub change: Change,
    pub id: Option<FindingId>,
    pub object: Option<Text>,
    /// The executable that its shares are of. It is unset if they are of the whole target.
    pub executable: Option<Text>,
    pub false_part: Option<PartDiff>,
    pub true_part: Option<PartDiff>,
    pub unconfirmed: Option<PartDiff>,
}

/// The false, the true or the unconfirmed part of a problem, before and after.
#[derive(Debug, Serialize)]
pub struct PartDiff {
    pub before: Option<Share>,
    pub after: Option<Share>,
    pub is_within_noise: bool,
}

/// What one part of a problem costs in one run, and where it is.
#[derive(Debug, Serialize)]
pub struct Share {
    /// The verdict of the finding that it is a part of.
    pub verdict: Verdict,
    /// It is unset if the runs have no measure in common.
    pub percent: Option<f64>,
    pub fields: Vec<Text>,
    pub functions: Vec<Text>,
    /// Its object, fields and functions, in a few words.
    pub label: Text,
    /// The variance of `percent`, taken as a fraction.
    #[serde(skip)]
    variance: f64,
}

/// How a problem changed from the earlier run to the later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Fixed,
    New,
    Worse,
    Better,
    Noise,
    /// It is in both runs, which cannot be compared.
    Kept,
    Unconfirmed,
    /// It is in one run, and the other was blind.
    Unseen,
    /// It has no names by which it could be matched.
    Unnamed,
}
