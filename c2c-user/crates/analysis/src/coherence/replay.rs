//! Accesses whose order is known, as watchpoints give them.

use c2c_model::{ByteSet, Cpu, Tid};

use super::{ByteUse, LineTraffic, User};
use crate::constants::CONFIRMING_TRANSFERS;

/// One thread's accesses that follow each other so closely that one transfer serves them all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HitGroup {
    pub tid: Tid,
    pub cpu: Cpu,
    /// It is empty if the group only loads a value that is never used, for which any bytes would
    /// do.
    pub used: ByteSet,
    pub written: ByteSet,
    /// The bytes that its plain loads used.
    pub loaded: ByteSet,
}

impl HitGroup {
    /// Returns whether it loads some of these bytes only to write others. The CPU runs such a load
    /// early, so the line arrives shared, and has to be fetched again. A load of what is about to
    /// be written does the same, but under any layout.
    fn loads_apart(&self, bytes: ByteSet) -> bool {
        self.loaded.overlaps(bytes) && !self.loaded.overlaps(bytes & self.written)
    }
}

/// Who has a copy of a line.
#[derive(Default)]
pub struct LineCopies {
    /// The last writer comes first.
    holders: Vec<(Cpu, Tid)>,
    /// Until the line is written, it may have been in every cache all along.
    was_written: bool,
}

impl LineCopies {
    /// Applies an access. Returns whom it had to wait for, if it needed a transfer.
    pub fn access(&mut self, group: &HitGroup, writes: bool) -> Option<(Cpu, Tid)> {
        if !writes && self.holders.iter().any(|(cpu, _)| *cpu == group.cpu) {
            return None;
        }
        let other = self.holders.iter().copied().find(|(cpu, _)| *cpu != group.cpu);
        if writes {
            self.holders.clear();
            self.was_written = true;
        }
        self.holders.push((group.cpu, group.tid));
        other.filter(|_| self.was_written)
    }
}

/// The accesses of a line's latest confirming windows, which can be replayed under any layout.
#[derive(Debug, Default)]
pub struct Replay {
    /// The windows, oldest first, each with the bytes that it watched.
    windows: Vec<(ByteSet, Vec<HitGroup>)>,
    /// The windows with too few writes to be replayed alone, joined end to end.
    pieces: (ByteSet, Vec<HitGroup>),
}

/// These are enough for windows that take turns to cover a line, and few enough to search quickly.
const MAX_WINDOWS: usize = 8;
const MAX_GROUPS: usize = 128;

impl Replay {
    pub fn add(&mut self, watched: ByteSet, mut groups: Vec<HitGroup>) {
        groups.truncate(MAX_GROUPS);
        let twice = accessed_twice(&groups);
        groups.retain(|group| group.used.is_empty() || group.used.overlaps(twice));
        if self.windows.len() == MAX_WINDOWS {
            self.windows.remove(0);
        }
        self.windows.push((watched, groups));
    }

    /// Forgets the windows that saw only some of what a newer one sees. Without the loads, they
    /// hold far more writes than it can, and would outweigh it. Returns whether there were any.
    pub fn forget_narrower(&mut self, watched: ByteSet, used: ByteSet) -> bool {
        let is_narrower = |(its, groups): &mut (ByteSet, Vec<HitGroup>)| {
            !(used - *its).is_empty() && groups.iter().all(|it| (it.used - watched).is_empty())
        };
        self.windows.extract_if(.., is_narrower).count() > 0
    }

    /// Adds a window with too few writes. Such windows count as one, once they have enough
    /// together.
    pub fn add_piece(&mut self, watched: ByteSet, groups: impl Iterator<Item = HitGroup>) {
        let (all_watched, joined) = &mut self.pieces;
        *all_watched |= watched;
        for group in groups {
            // A thread's move to another CPU between two windows is no sharing, so each gets its
            // own.
            let own = joined.iter().find(|it| it.tid == group.tid).map(|it| it.cpu);
            let group = HitGroup { cpu: own.unwrap_or(Cpu(joined.len() as u16)), ..group };
            // Until the next write, a load that comes again finds its copy there.
            let mut since_write = joined.iter().rev().take_while(|it| it.written.is_empty());
            if !group.written.is_empty() || !since_write.any(|it| *it == group) {
                joined.push(group);
            }
        }
        let twice = accessed_twice(joined);
        let writes = joined.iter().filter(|group| group.written.overlaps(twice)).count();
        if writes >= CONFIRMING_TRANSFERS || joined.len() >= MAX_GROUPS {
            let (watched, groups) = std::mem::take(&mut self.pieces);
            self.add(watched, groups);
        }
    }

    /// Counts the transfers of a line with these bytes. Each window is run twice, and only the
    /// second run counts. Otherwise each further line of a layout would get its first access free.
    fn count(&self, bytes: ByteSet, is_there: impl Fn(&HitGroup) -> bool) -> f64 {
        let transfers = self.windows.iter().map(|(_, groups)| {
            let mut copies = LineCopies::default();
            let mut run = || {
                let there = groups.iter().filter(|group| is_there(group));
                let accesses = there.flat_map(|group| {
                    let early_load = group.loads_apart(bytes).then_some((group, false));
                    early_load.into_iter().chain([(group, group.written.overlaps(bytes))])
                });
                accesses.filter_map(|(group, writes)| copies.access(group, writes)).count()
            };
            run();
            run()
        });
        transfers.sum::<usize>() as f64
    }
}

/// Returns the bytes that were accessed more than once. Any others would pass for one thread's own,
/// whoever uses them.
fn accessed_twice(groups: &[HitGroup]) -> ByteSet {
    let (mut once, mut twice) = (ByteSet::default(), ByteSet::default());
    for group in groups {
        twice |= once & group.used;
        once |= group.used;
    }
    twice
}

impl LineTraffic for Replay {
    fn uses(&self) -> impl Iterator<Item = ByteUse> {
        let groups = self.windows.iter().flat_map(|(_, groups)| groups);
        groups.flat_map(|group| {
            let parts = [(group.written, true), (group.used - group.written, false)];
            parts.map(|(bytes, writes)| ByteUse { user: User(group.tid.0), bytes, writes })
        })
    }

    fn transfers(&self) -> f64 {
        self.count(ByteSet::ALL, |_| true)
    }

    fn transfers_of(&self, bytes: ByteSet) -> f64 {
        self.count(bytes, |group| group.used.overlaps(bytes))
    }

    fn saw_both(&self, one: ByteSet, other: ByteSet) -> bool {
        self.windows.iter().any(|(watched, _)| watched.overlaps(one) && watched.overlaps(other))
    }
}
