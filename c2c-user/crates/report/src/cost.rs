//! Costs that can be added up. A finding's figures are worked out from the sum of its parts.
//!
//! All times are percentages of the target's CPU time.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use c2c_model::{ByDistance, Distance, Estimate, EvidenceCounts, Text, Tid};
use serde::{Deserialize, Serialize};

use crate::Frame;

/// Some contended lines that belong together whatever their names are. It is either one line that
/// is hot enough to stand alone, or the colder lines that one instruction reaches by the same
/// calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Part {
    pub line_count: usize,
    pub evidence: EvidenceCounts,
    pub cost: Cost,
    /// What it cost in each step of the run, in the unit of a finding's timeline.
    pub timeline: Vec<f64>,
    /// A line that stands alone has none.
    pub pool: Option<Pool>,
}

/// What decides which other parts a part is pooled with. Parts are pooled if they have one class,
/// and their paths lead to the same place in the user's code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Pool {
    /// A number that stands for whose memory the lines are, and whether any window confirmed them.
    pub class: usize,
    /// The costliest instruction, and then its callers.
    pub path: Vec<Frame>,
}

/// What some lines cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Cost {
    /// The time at their accesses while they were contended.
    pub time: f64,
    /// The number of timer samples that this time rests on.
    pub samples: f64,
    /// The time that was spent waiting for their transfers.
    pub waste: Waste,
    /// Their HITMs, divided up as the waste is. These decide the verdict where no waste is known.
    pub hitms: Waste,
    pub transfers_per_second: f64,
    pub threads: BTreeMap<Tid, ThreadCost>,
    /// The time at their accesses again, counted in each executable's own samples.
    pub executables: BTreeMap<Text, f64>,
}

/// An amount of waiting, and what is known of its cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Waste {
    pub all: Estimate,
    /// The part that a better layout removes.
    pub removable: f64,
    /// The part of which nothing says whether a better layout removes it.
    pub undecided: f64,
    /// All of it again, by how far the lines travel, from the nearest to the furthest.
    pub distances: ByDistance<f64>,
}

/// What some lines cost one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ThreadCost {
    pub time: f64,
    pub waste: f64,
    /// All the time for which the thread ran, and the number of samples that this rests on.
    pub own_time: f64,
    pub own_samples: u64,
}

impl Part {
    pub fn worst_first(&self, other: &Self) -> Ordering {
        let by_hitms = other.evidence.transfers.cmp(&self.evidence.transfers);
        other.cost.waste.all.estimate.total_cmp(&self.cost.waste.all.estimate).then(by_hitms)
    }
}

impl Cost {
    /// Returns the waste or, if none is known, the HITMs.
    pub fn deciding(&self) -> &Waste {
        if self.waste.all.estimate > 0.0 { &self.waste } else { &self.hitms }
    }

    /// Returns the share of the waste that a better layout removes, or `None` if that is unknown
    /// for most of the waste.
    pub fn false_share(&self) -> Option<f64> {
        let Waste { all, removable, undecided, .. } = self.deciding();
        let decided = all.estimate - undecided;
        (decided > *undecided).then(|| (removable / decided).min(1.0))
    }

    /// Returns the greatest share of its own time that a thread with at least `min_samples` spends
    /// on `part` of the cost.
    pub fn worst_share(&self, min_samples: u64, part: fn(&ThreadCost) -> f64) -> Option<f64> {
        let threads = self.threads.values().filter(|it| it.own_samples >= min_samples);
        threads.map(|it| part(it) / it.own_time.max(f64::MIN_POSITIVE)).max_by(f64::total_cmp)
    }

    pub fn add_to_thread(&mut self, tid: Tid, more: ThreadCost) {
        let sum = self.threads.entry(tid).or_default();
        *sum = ThreadCost { time: sum.time + more.time, waste: sum.waste + more.waste, ..more };
    }
}

impl AddAssign<&Self> for Cost {
    fn add_assign(&mut self, other: &Self) {
        self.time += other.time;
        self.samples += other.samples;
        self.waste += other.waste;
        self.hitms += other.hitms;
        self.transfers_per_second += other.transfers_per_second;
        other.threads.iter().for_each(|(tid, more)| self.add_to_thread(*tid, *more));
        for (path, samples) in &other.executables {
            *self.executables.entry(path.clone()).or_default() += samples;
        }
    }
}

impl Waste {
    pub fn times(self, factor: f64) -> Self {
        Self {
            all: self.all.map(|it| it * factor),
            removable: self.removable * factor,
            undecided: self.undecided * factor,
            distances: ByDistance(self.distances.0.map(|it| it * factor)),
        }
    }
}

impl AddAssign for Waste {
    fn add_assign(&mut self, other: Self) {
        self.all += other.all;
        self.removable += other.removable;
        self.undecided += other.undecided;
        Distance::ALL.into_iter().for_each(|far| self.distances[far] += other.distances[far]);
    }
}

/// Adds one part to another, whose pool stays as it is.
impl AddAssign<&Self> for Part {
    fn add_assign(&mut self, other: &Self) {
        self.line_count += other.line_count;
        self.evidence += other.evidence;
        self.cost += &other.cost;
        self.timeline.resize(self.timeline.len().max(other.timeline.len()), 0.0);
        self.timeline.iter_mut().zip(&other.timeline).for_each(|(sum, more)| *sum += more);
    }
}
