//! The search for the layout with the fewest transfers.

use std::collections::BTreeSet;

use c2c_model::ByteSet;
use rustc_hash::FxHashSet;

use super::{ByteUse, LineTraffic, User};
use crate::constants::{CHANCE_SAVING, LAYOUT_ERROR, NEGLIGIBLE_TRANSFERS};

/// Trying every pair of more parts would take too long, so those that are used alike are joined.
const MAX_PARTS: usize = 16;

/// A way to spread one line's bytes over several lines, and what that saves.
#[derive(Clone, Debug, PartialEq)]
pub struct LineLayout {
    /// The bytes that each advised line would take from this one, in the order of their offsets.
    pub lines: Vec<ByteSet>,
    /// The share of the transfers that it removes, which is the share that is false sharing.
    pub removable: f64,
}

/// Bytes that stay together.
#[derive(Clone)]
struct ByteGroup {
    bytes: ByteSet,
    users: BTreeSet<User>,
    writers: BTreeSet<User>,
    transfers: f64,
}

impl LineLayout {
    /// Returns the best layout, or `None` if the line is never transferred. It gives every part a
    /// line of its own, and then joins the pair that costs least, for as long as that adds almost
    /// no transfers.
    pub fn best(traffic: &impl LineTraffic) -> Option<Self> {
        let as_it_is = Some(traffic.transfers()).filter(|transfers| *transfers > 0.0)?;
        let mut parts = parts(traffic);
        let total = |parts: &[ByteGroup]| parts.iter().map(|part| part.transfers).sum::<f64>();
        let (mut left, mut fewest) = (total(&parts), total(&parts));
        while let Some((one, other, joined)) = cheapest_join(&parts, traffic) {
            let added = joined.transfers - parts[one].transfers - parts[other].transfers;
            if total(&parts) + added > fewest + NEGLIGIBLE_TRANSFERS * as_it_is && added > 0.0 {
                break;
            }
            // Of so many pairs, some save a little by chance.
            if -added > CHANCE_SAVING * (joined.transfers - added).sqrt() {
                left += added;
            }
            parts[one] = joined;
            parts.remove(other);
            fewest = fewest.min(total(&parts));
        }
        let mut lines: Vec<_> = parts.iter().map(|part| part.bytes).collect();
        lines.sort_by_key(|bytes| bytes.start());
        Some(match 1.0 - left / as_it_is {
            ..LAYOUT_ERROR => Self { lines: vec![lines.into_iter().collect()], removable: 0.0 },
            removable => Self { lines, removable },
        })
    }
}

impl ByteGroup {
    fn is_used_like(&self, other: &Self) -> bool {
        self.writers == other.writers && (self.writers.is_empty() || self.users == other.users)
    }

    fn joined(&self, other: &Self, traffic: &impl LineTraffic) -> Self {
        let bytes = self.bytes | other.bytes;
        Self {
            bytes,
            users: &self.users | &other.users,
            writers: &self.writers | &other.writers,
            transfers: traffic.transfers_of(bytes),
        }
    }
}

/// Splits the used bytes into the largest sets that no access uses only some of.
fn parts(traffic: &impl LineTraffic) -> Vec<ByteGroup> {
    let mut seen = FxHashSet::default();
    let uses: Vec<_> = traffic.uses().filter(|it| seen.insert(*it)).collect();
    let mut pieces = vec![uses.iter().map(|it| it.bytes).collect::<ByteSet>()];
    for ByteUse { bytes, .. } in &uses {
        let halves = pieces.iter().flat_map(|piece| [*piece & *bytes, *piece - *bytes]);
        pieces = halves.filter(|half| !half.is_empty()).collect();
    }
    let mut parts: Vec<ByteGroup> = Vec::new();
    for &bytes in &pieces {
        let uses = || uses.iter().filter(|it| it.bytes.overlaps(bytes));
        let part = ByteGroup {
            bytes,
            users: uses().map(|it| it.user).collect(),
            writers: uses().filter(|it| it.writes).map(|it| it.user).collect(),
            transfers: traffic.transfers_of(bytes),
        };
        match parts.iter_mut().find(|it| pieces.len() > MAX_PARTS && it.is_used_like(&part)) {
            Some(alike) => *alike = alike.joined(&part, traffic),
            None => parts.push(part),
        }
    }
    parts
}

/// Finds the two parts that cost least to join. Returns their indexes, the lower first, and what
/// they would be as one.
fn cheapest_join(
    parts: &[ByteGroup],
    traffic: &impl LineTraffic,
) -> Option<(usize, usize, ByteGroup)> {
    let count = Some(parts.len()).filter(|count| *count <= MAX_PARTS)?;
    let pairs = (0..count).flat_map(|other| (0..other).map(move |one| (one, other)));
    let added = |(one, other, joined): &(usize, usize, ByteGroup)| {
        joined.transfers - parts[*one].transfers - parts[*other].transfers
    };
    pairs
        .filter(|&(one, other)| {
            parts[one].is_used_like(&parts[other])
                || traffic.saw_both(parts[one].bytes, parts[other].bytes)
        })
        .map(|(one, other)| (one, other, parts[one].joined(&parts[other], traffic)))
        .min_by(|a, b| added(a).total_cmp(&added(b)))
}
