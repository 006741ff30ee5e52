//! Contended lines, grouped by their cause.

use std::cmp::Ordering;

use c2c_model::{ByteSet, EvidenceCounts, MemoryLine};
use rustc_hash::FxHashSet;

use super::Cost;
use crate::count::{LineTally, Site};

/// Lines that one cause explains.
#[derive(Debug, Default)]
pub struct Group<'a> {
    /// Worst first. Only lines with evidence of their own are listed.
    pub lines: Vec<JudgedLine<'a>>,
    /// The worst of the others, to be listed if no line has such evidence.
    pub(super) stand_in: Option<JudgedLine<'a>>,
    pub line_count: usize,
    pub cost: Cost,
    pub evidence: EvidenceCounts,
    /// Its instructions, and the calls that are responsible for those in locks and libraries.
    pub sites: FxHashSet<Site>,
}

#[derive(Debug)]
pub struct JudgedLine<'a> {
    pub id: MemoryLine,
    pub tally: &'a LineTally,
    /// Timer periods, from when it was contended.
    pub time: f64,
    pub evidence: EvidenceCounts,
    /// The bytes that each line of the best layout takes from this one. Empty if that is unknown.
    pub layout: Vec<ByteSet>,
}

impl Group<'_> {
    pub fn absorb(&mut self, other: Self) {
        self.lines.extend(other.lines);
        let stand_ins = self.stand_in.take().into_iter().chain(other.stand_in);
        self.stand_in = stand_ins.min_by(JudgedLine::worst_first);
        self.line_count += other.line_count;
        self.cost.absorb(other.cost);
        self.sites.extend(other.sites);
        self.evidence += other.evidence;
    }

    pub fn worst_first(&self, other: &Self) -> Ordering {
        let first = |group: &Self| group.lines.first().map(|line| line.id);
        (other.cost.total.waste.estimate.total_cmp(&self.cost.total.waste.estimate))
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
