//! From charges and samples to verdicts and findings.

mod authors;
mod cost;
mod group;
mod line;
mod load;
mod pricing;
mod sampled;
mod unwatched;

use std::time::Duration;

use c2c_model::{Verdict, map_in_parallel};
pub use cost::{Cost, verdict_for};
pub use group::{Group, JudgedLine};
use pricing::Pricing;
pub use pricing::settle;
use rustc_hash::FxHashMap;
pub use sampled::SampleReader;
pub use unwatched::unwatched;

use crate::constants::{CONFIRMING_HITMS, VISITS_TO_STAND_ALONE};
use crate::count::{LineTally, SampleTally, Site};
use crate::watch::WatchResults;

pub struct Judge<'a, 'b> {
    pub tally: &'a SampleTally,
    pub watched: &'a WatchResults,
    pub samples: SampleReader<'b>,
    /// The timer's, at its full pace.
    pub period: Duration,
}

impl<'a> Judge<'a, '_> {
    /// Worst first.
    pub fn groups(&self) -> Vec<Group<'a>> {
        let pricing = Pricing::new(self.tally, self.watched, self.period);
        let mut groups = Vec::new();
        let mut pools: FxHashMap<_, Group> = FxHashMap::default();
        let lines = Vec::from_iter(&self.tally.lines);
        let judge = |&(&id, line): &_| Some(Box::new((id, line, self.line(id, line, &pricing)?)));
        for judged in map_in_parallel(&lines, self.tally.row_count(), judge).into_iter().flatten() {
            let (id, line, (group, site)): (_, &LineTally, _) = *judged;
            let stands_alone = line.windows >= VISITS_TO_STAND_ALONE || self.tally.is_hot(line);
            if stands_alone
                && !group.lines.is_empty()
                && group.cost.verdict() != Verdict::Unconfirmed
            {
                groups.push(group);
                continue;
            }
            // One lock function serves globals and the heap alike, which are not one object.
            let memory = (id.owner, line.place.may_be_global());
            let is_open =
                line.confirmed_windows == 0 && group.cost.verdict() == Verdict::Unconfirmed;
            pools.entry((site, memory, is_open)).or_default().absorb(group);
        }
        let (unlisted, listed): (Vec<_>, _) =
            pools.into_iter().partition(|(_, it)| it.lines.is_empty());
        groups.extend(listed.into_iter().map(|(_, pool)| pool));
        groups.sort_by(Group::worst_first);
        for ((site, ..), mut pool) in unlisted {
            // They were charged by the windows on their instruction's other lines.
            if let Some(host) = groups.iter_mut().find(|group| group.sites.contains(&site)) {
                host.absorb(pool);
            } else if pool.cost.verdict() != Verdict::Unconfirmed {
                // Those lines had their windows before this stretch of time.
                pool.lines.extend(pool.stand_in.take());
                if pool.lines.iter().any(|line| self.is_judged_by_other_locks(line, &site)) {
                    pool.cost.leave_undecided();
                }
                groups.push(pool);
            }
        }
        groups.retain(|group| {
            let has_hitms = group.cost.by_hitms.waste.estimate >= CONFIRMING_HITMS as f64;
            has_hitms || group.cost.is_worth_reporting(self.tally)
        });
        groups.iter_mut().for_each(|group| group.lines.sort_by(JudgedLine::worst_first));
        groups.sort_by(Group::worst_first);
        groups
    }

    /// A lock's function has windows on every lock that it takes, and those of one caller's say
    /// nothing of another's. `author` is what the line is pooled under.
    fn is_judged_by_other_locks(&self, line: &JudgedLine, author: &Site) -> bool {
        let is_call = line.tally.rows.keys().any(|key| key.calls().any(|(_, call)| call == author));
        is_call && !self.watched.of_line(line.id).is_some_and(|history| history.ever_confirmed)
    }
}
