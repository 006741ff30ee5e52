//! A finding in the making.

use std::cmp::Ordering;

use c2c_analysis::{LineEvidence, PartEvidence};
use c2c_model::{Site, Verdict};
use c2c_report::{Cost, Finding, Part};
use rustc_hash::FxHashSet;

use crate::verdict::verdict_for;

/// Some parts of the evidence that one cause explains.
#[derive(Default)]
pub struct Group {
    pub parts: Vec<PartEvidence>,
    pub sum: Part,
    /// The indexes of the lines that it lists.
    pub lines: Vec<usize>,
    /// Its instructions, and the calls that are responsible for those in locks and libraries.
    pub sites: FxHashSet<Site>,
    /// The share of its layouts' gain that was lost by keeping fields whole.
    pub lost_gain: f64,
}

impl Group {
    pub fn verdict(&self) -> Verdict {
        verdict_for(self.sum.cost.false_share())
    }

    pub fn absorb(&mut self, other: Self) {
        self.sum += &other.sum;
        self.parts.extend(other.parts);
        self.lines.extend(other.lines);
        self.sites.extend(other.sites);
    }

    /// Makes one change to the cost of each part, and to their sum.
    pub fn change_costs(&mut self, change: impl Fn(&mut Cost)) {
        let of_parts = self.parts.iter_mut().map(|part| &mut part.sum.cost);
        of_parts.chain([&mut self.sum.cost]).for_each(change);
    }

    /// Returns those of a snapshot's findings that it has all the parts of.
    pub fn whole_findings<'a>(&self, saved: &'a [Finding]) -> Vec<&'a Finding> {
        let mut indexes = Vec::from_iter(self.parts.iter().filter_map(|part| part.saved_in));
        indexes.sort_unstable();
        let counted = indexes.chunk_by(|a, b| a == b).map(|same| (&saved[same[0]], same.len()));
        counted.filter(|(it, count)| *count >= it.parts.len()).map(|(it, _)| it).collect()
    }

    /// Returns the saved finding that it stands for, if that was saved without its parts. Such a
    /// finding keeps its lines and its figures, since nothing finer is known of it.
    pub fn undivided<'a>(&self, saved: &'a [Finding]) -> Option<&'a Finding> {
        Some(&saved[self.parts.first()?.saved_in?]).filter(|it| it.parts.is_empty())
    }
}

/// Puts each group's worst line first, and the worst group first.
pub fn sort(groups: &mut [Group], lines: &[LineEvidence]) {
    let worst_first = |a: &usize, b: &usize| -> Ordering { lines[*a].worst_first(&lines[*b]) };
    groups.iter_mut().for_each(|group| group.lines.sort_by(worst_first));
    let first = |group: &Group| group.lines.first().map(|index| lines[*index].id);
    groups.sort_by(|a, b| a.sum.worst_first(&b.sum).then(first(a).cmp(&first(b))));
}
