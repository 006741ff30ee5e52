//! Matches the findings of two runs.

use std::collections::BTreeMap;

use crate::identity::{Identity, Index};

/// The findings of both runs that are one problem: before and then after, each by its index.
pub type Group = [Vec<usize>; 2];

/// Each finding goes with the first in each run that covers it.
pub fn groups(identities: &[Vec<Identity>; 2]) -> Vec<Group> {
    let [earlier, later] = identities;
    let indexes = [(0, Index::new(earlier)), (earlier.len(), Index::new(later))];
    // Each finding points at an earlier one of its group, or at itself.
    let mut links: Vec<_> = (0..earlier.len() + later.len()).collect();
    for (own, identity) in earlier.iter().chain(later).enumerate() {
        for (start, index) in &indexes {
            if let Some((other, _)) = index.covering(identity).next() {
                let [one, other] = [own, start + other].map(|it| first_of_group(&mut links, it));
                links[one.max(other)] = one.min(other);
            }
        }
    }
    let mut groups = BTreeMap::<_, Group>::new();
    for own in 0..links.len() {
        let (side, index) = own.checked_sub(earlier.len()).map_or((0, own), |index| (1, index));
        groups.entry(first_of_group(&mut links, own)).or_default()[side].push(index);
    }
    groups.into_values().collect()
}

/// Shortens the links on its way, so that no chain of them stays long.
fn first_of_group(links: &mut [usize], mut finding: usize) -> usize {
    while links[finding] != finding {
        links[finding] = links[links[finding]];
        finding = links[finding];
    }
    finding
}
