//! Contended lines, grouped by their cause, and what they cost.

use std::cmp::Ordering;

use c2c_model::{Evidence, MemoryLine, Text, Tid, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::count::{AccessKey, LineTally, Site};

/// Both kinds matter once the lesser is this much of a line's contention.
const MIXED_SHARE: f64 = 0.2;

/// Lines that one cause explains.
#[derive(Debug, Default)]
pub struct Group<'a> {
    /// Worst first. Only lines with evidence of their own are listed.
    pub lines: Vec<JudgedLine<'a>>,
    pub line_count: usize,
    pub cost: Cost,
    pub evidence: Evidence,
    pub sites: FxHashSet<Site>,
}

#[derive(Debug)]
pub struct JudgedLine<'a> {
    pub id: MemoryLine,
    pub tally: &'a LineTally,
    /// Timer samples, weighted by the confirmed share of windows.
    pub time: f64,
    pub evidence: Evidence,
}

/// In weighted timer samples.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    pub time: f64,
    pub by_thread: FxHashMap<Tid, f64>,
    pub by_executable: FxHashMap<Text, f64>,
    /// The weight of evidence for each kind of sharing, and for neither.
    false_weight: f64,
    true_weight: f64,
    open_weight: f64,
}

impl Cost {
    pub fn verdict(&self) -> Verdict {
        match self.false_weight / (self.false_weight + self.true_weight) {
            _ if self.open_weight >= self.false_weight + self.true_weight => Verdict::Unconfirmed,
            share if share > 1.0 - MIXED_SHARE => Verdict::FalseSharing,
            share if share < MIXED_SHARE => Verdict::TrueSharing,
            _ => Verdict::Mixed,
        }
    }

    pub fn false_time(&self) -> f64 {
        match self.verdict() {
            Verdict::FalseSharing => self.time,
            Verdict::Mixed => {
                self.time * self.false_weight / (self.false_weight + self.true_weight)
            }
            Verdict::TrueSharing | Verdict::Unconfirmed => 0.0,
        }
    }

    pub(super) fn weigh(&mut self, weight: f64, false_share: Option<f64>) {
        match false_share {
            Some(share) => {
                self.false_weight += weight * share;
                self.true_weight += weight * (1.0 - share);
            }
            None => self.open_weight += weight,
        }
    }

    pub(super) fn charge(&mut self, key: &AccessKey, time: f64) {
        self.time += time;
        *self.by_executable.entry(key.site.executable.clone()).or_default() += time;
        if let Some(who) = key.who {
            *self.by_thread.entry(who.tid).or_default() += time;
        }
    }

    fn absorb(&mut self, other: Self) {
        self.time += other.time;
        self.false_weight += other.false_weight;
        self.true_weight += other.true_weight;
        self.open_weight += other.open_weight;
        for (tid, time) in other.by_thread {
            *self.by_thread.entry(tid).or_default() += time;
        }
        for (path, time) in other.by_executable {
            *self.by_executable.entry(path).or_default() += time;
        }
    }
}

impl Group<'_> {
    pub fn absorb(&mut self, other: Self) {
        self.lines.extend(other.lines);
        self.line_count += other.line_count;
        self.cost.absorb(other.cost);
        self.sites.extend(other.sites);
        self.evidence.timer_samples += other.evidence.timer_samples;
        self.evidence.windows += other.evidence.windows;
        self.evidence.confirmed_windows += other.evidence.confirmed_windows;
        self.evidence.transfers += other.evidence.transfers;
    }

    pub fn worst_first(&self, other: &Self) -> Ordering {
        let first = |group: &Self| group.lines.first().map(|line| line.id);
        (other.cost.time.total_cmp(&self.cost.time))
            .then(other.evidence.transfers.cmp(&self.evidence.transfers))
            .then(first(self).cmp(&first(other)))
    }
}

impl JudgedLine<'_> {
    pub fn worst_first(&self, other: &Self) -> Ordering {
        (other.time.total_cmp(&self.time))
            .then(other.tally.transfers.cmp(&self.tally.transfers))
            .then(self.id.cmp(&other.id))
    }
}
