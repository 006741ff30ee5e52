//! Matches the findings of two runs, within each executable.

use std::collections::BTreeMap;
use std::ops::Range;

use c2c_model::Text;
use c2c_report::identity::{ExecutablePairs, Identity, IdentityIndex};
use c2c_report::{Blame, Finding, Report};

/// The part of a finding that is in one executable, or all of it in a run that lists none.
#[derive(Clone, Copy)]
pub struct Occurrence<'a> {
    /// The index of the finding in its run.
    pub finding: usize,
    pub blame: Option<&'a Blame>,
}

/// The occurrences that are one problem: those of the earlier run, and then those of the later one.
pub type MatchGroup<'a> = [Vec<Occurrence<'a>>; 2];

/// Groups each occurrence with the first one in each run that covers it in the same executable.
pub fn groups<'a>(
    runs: [&'a Report; 2],
    identities: &[Vec<Identity>; 2],
    pairs: &ExecutablePairs,
) -> Vec<MatchGroup<'a>> {
    // Each occurrence comes with the number of its run.
    let mut all: Vec<(usize, Occurrence)> = Vec::new();
    let of_findings = [0, 1].map(|side| {
        let add = |(finding, it): (usize, &'a Finding)| {
            let blames = it.executables.iter().map(Some);
            let (start, blames) =
                (all.len(), blames.chain(it.executables.is_empty().then_some(None)));
            all.extend(blames.map(|blame| (side, Occurrence { finding, blame })));
            start..all.len()
        };
        runs[side].findings.iter().enumerate().map(add).collect::<Vec<Range<usize>>>()
    });
    let executable = |at: usize| -> Option<&Text> { Some(&all[at].1.blame?.path) };
    let share_executable = |one: usize, other: usize| {
        let (first, second) = (one.min(other), one.max(other));
        executable(first).zip(executable(second)).is_none_or(|(a, b)| {
            if all[first].0 == all[second].0 { a == b } else { pairs.are_same(a, b) }
        })
    };

    let indexes = identities.each_ref().map(|it| IdentityIndex::new(it));
    // Each occurrence points at an earlier one of its group, or at itself.
    let mut links: Vec<_> = (0..all.len()).collect();
    for (own, (side, occurrence)) in all.iter().enumerate() {
        for (index, of_findings) in indexes.iter().zip(&of_findings) {
            let covering = index.covering(&identities[*side][occurrence.finding]);
            let mut candidates = covering.flat_map(|(finding, _)| of_findings[finding].clone());
            if let Some(other) = candidates.find(|other| share_executable(own, *other)) {
                let [one, other] = [own, other].map(|it| first_of_group(&mut links, it));
                links[one.max(other)] = one.min(other);
            }
        }
    }
    let mut groups = BTreeMap::<_, MatchGroup>::new();
    for (own, (side, occurrence)) in all.iter().enumerate() {
        groups.entry(first_of_group(&mut links, own)).or_default()[*side].push(*occurrence);
    }
    groups.into_values().collect()
}

/// Follows the links to the first occurrence of a group, and shortens them on the way.
fn first_of_group(links: &mut [usize], mut at: usize) -> usize {
    while links[at] != at {
        links[at] = links[links[at]];
        at = links[at];
    }
    at
}
