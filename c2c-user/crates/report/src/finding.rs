//! A finding: some contended cache lines that have one cause, with their verdict and cost.

use std::collections::BTreeMap;

use c2c_model::{Address, Distance, Estimate, EvidenceCounts, Location, Text, Tid, Verdict};
use serde::{Deserialize, Serialize};

use crate::spelling::spell_objects;
use crate::{CostSeries, Cure, Listing, Part, Runs, ThreadCost};

/// The contended cache lines that one cause explains.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Finding {
    /// It is the same for the same cause, across runs, rebuilds and hosts. A finding with no name
    /// of its own has none.
    pub id: Option<FindingId>,
    pub verdict: Verdict,
    /// The share of the target's CPU time that its transfers cost. It is unknown without the
    /// timer, and for an unconfirmed finding.
    pub waste_percent: Option<Estimate>,
    /// The share of the target's CPU time that was spent at its accesses. It is not a speed-up.
    pub time_percent: Option<f64>,
    /// The share of its own time that the thread which suffers most spent at those accesses.
    pub worst_thread_percent: Option<f64>,
    /// The best estimate of the waste that a better layout removes. The gate judges this.
    pub false_percent: Option<f64>,
    /// How many transfers the waste stands for, at this machine's latency.
    pub transfers_per_second: Option<f64>,
    /// How far its lines mostly travel.
    pub distance: Option<Distance>,
    /// The advised cache lines for its worst line, each as a list of fields. A field with no name
    /// is given by its offset. It is unset if no layout is known to help.
    pub layout: Option<Vec<Vec<Text>>>,
    /// The variables or, on the heap, the types that its worst lines hold.
    pub objects: Vec<Text>,
    /// Where its busiest written member or variable is declared.
    pub declared: Option<Location>,
    /// The addresses of its listed lines, worst first. Two processes can each have a line at one
    /// address, so it is a line's `finding` that ties the two together.
    pub lines: Vec<Address>,
    /// The number of all its lines. Only the hottest lines of a large array are listed.
    pub line_count: usize,
    /// The text of all its `cures`. An early snapshot has only this.
    pub advice: Option<Text>,
    /// What to do about it. The cure that saves most comes first.
    pub cures: Vec<Cure>,
    pub evidence: EvidenceCounts,
    /// The timer samples behind `time_percent`, by executable.
    pub executables: Vec<Blame>,
    /// What it cost in each step of the run. Only the worst findings have this, and `listings`.
    pub timeline: Option<CostSeries>,
    /// The functions that make its accesses, busiest first.
    pub listings: Vec<Listing>,
    /// In a merged report, these are the runs that had this finding.
    pub seen: Option<Runs>,
    /// The separate costs that were added up into it. They are kept only while some name is
    /// missing, so that the findings can be made again with it.
    pub parts: Vec<Part>,
    /// What it cost each thread. A snapshot does not keep this.
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub threads: BTreeMap<Tid, ThreadCost>,
}

impl Finding {
    /// Spells its objects as one name, if it has any.
    pub fn object(&self) -> Option<Text> {
        spell_objects(&self.objects)
    }

    /// Returns its estimated waste, or else the time at its accesses.
    pub fn cost_percent(&self) -> Option<f64> {
        self.waste_percent.map(|waste| waste.estimate).or(self.time_percent)
    }

    /// Returns the executable that has most of its samples.
    pub fn main_blame(&self) -> Option<&Blame> {
        self.executables.iter().max_by(|a, b| a.samples.total_cmp(&b.samples))
    }

    /// Returns the part of `false_percent` that is in one of its executables, counted in that
    /// one's samples.
    pub fn false_samples(&self, blame: &Blame) -> f64 {
        let time = self.time_percent.filter(|time| *time > 0.0);
        let share = self.false_percent.zip(time).map_or(1.0, |(part, time)| part / time);
        blame.false_samples.unwrap_or(blame.samples * share)
    }
}

/// Sixteen hexadecimal digits that stand for a finding's cause.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FindingId(Text);

impl From<FindingId> for Text {
    fn from(id: FindingId) -> Self {
        id.0
    }
}

impl FindingId {
    /// Hashes a name with FNV-1a, since every release has to arrive at the same id.
    pub(crate) fn of(name: &str) -> Self {
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(format!("{:016x}", name.bytes().fold(0xcbf2_9ce4_8422_2325, mix)).into())
    }
}

/// The part of a finding that is in one executable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Blame {
    /// The path of one of the report's `executables`.
    pub path: Text,
    /// The count is fractional, since samples are weighted by the share of windows that confirmed
    /// the contention.
    pub samples: f64,
    /// What a better layout saves, in the same unit. Only a merged report has this, since only
    /// there can the removable share differ between executables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub false_samples: Option<f64>,
}

/// Sorts a finding's executables by their samples, with the most first.
pub fn most_blamed_first(all: impl Iterator<Item = Blame>) -> Vec<Blame> {
    let mut blame: Vec<_> = all.collect();
    blame.sort_by(|a, b| b.samples.total_cmp(&a.samples).then(a.path.cmp(&b.path)));
    blame
}
