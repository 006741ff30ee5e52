//! What watchpoints have established, for each line and for each instruction.

use std::collections::VecDeque;
use std::time::Duration;

use c2c_model::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Span;
use super::sites::Site;
use super::spot::{Owner, Spot};
use super::window::Contention;

/// From this many visits on, a line is judged by its own and no longer speaks for others.
const VISITS_TO_STAND_ALONE: u64 = 3;
/// The visits that judge the last few seconds.
const LATEST_VISITS: usize = 8;

#[derive(Debug, Default)]
pub struct Proof {
    pub lines: FxHashMap<Spot, Record>,
    /// Visits to the lines of an instruction in one owner's memory. Each took its line from a
    /// recent sample, so together they speak for the lines that were never visited.
    pub sites: FxHashMap<(Site, Owner), Record>,
    /// For a list walk: the address that a load read, by the address that its result led to.
    pub predecessors: FxHashMap<(Site, Spot, u8), (Spot, u8)>,
    /// The list-walking loads that took part in a confirming window.
    pub walkers: FxHashSet<Site>,
    /// From the bytes that an instruction accesses to the lock that they go with.
    pub lock_distances: FxHashMap<Site, i8>,
}

impl Proof {
    pub fn add(&mut self, line: Spot, site: Site, outcome: Outcome) {
        if outcome.coverage == 0.0 && outcome.contention.is_none() {
            return;
        }
        let own = self.lines.entry(line).or_default();
        let of_site = self.sites.entry((site, line.owner)).or_default();
        of_site.confirmations += u64::from(outcome.contention.is_some());
        if !own.stands_alone() {
            of_site.add(outcome);
        }
        own.add(outcome);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub time: Time,
    /// False if nobody else could have been using the line, so that no watchpoint was set.
    pub watched: bool,
    pub coverage: f64,
    pub contention: Option<Contention>,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub visits: u64,
    /// Of an instruction: on any of its lines, those that stand alone included.
    pub confirmations: u64,
    total: Weights,
    latest: VecDeque<Outcome>,
    /// The words of a line that were hit, and those among them that are taken like a lock.
    pub used_words: u8,
    pub lock_words: u8,
}

impl Record {
    fn add(&mut self, outcome: Outcome) {
        // Visits thin out as the picture settles, so each stands for the time since the last.
        let gap = self.last_visit().map(|last| outcome.time.since(last)).unwrap_or_default();
        self.total.add(&outcome, gap.as_secs_f64().clamp(0.1, 1.0));
        self.visits += 1;
        if self.latest.len() == LATEST_VISITS {
            self.latest.pop_front();
        }
        self.latest.push_back(outcome);
    }

    pub fn last_visit(&self) -> Option<Time> {
        self.latest.back().map(|outcome| outcome.time)
    }

    pub fn stands_alone(&self) -> bool {
        self.visits >= VISITS_TO_STAND_ALONE
    }

    pub fn ever_confirmed(&self) -> bool {
        self.total.confirmed_windows > 0
    }

    pub fn weights(&self, span: Span) -> Weights {
        match span {
            Span::Totals => self.total,
            Span::Recent => self.latest.iter().fold(Weights::default(), |mut weights, outcome| {
                weights.add(outcome, 1.0);
                weights
            }),
        }
    }

    /// The pause before the next visit. It doubles every other visit while they agree, and more
    /// slowly while they do not. A surprise is followed up sooner.
    pub fn rest(&self) -> Duration {
        let confirms = |outcome: &Outcome| outcome.contention.is_some();
        let last = self.latest.back().map(confirms);
        let agreeing = self.latest.iter().filter(|outcome| Some(confirms(outcome)) == last).count();
        let doublings = self.visits / if agreeing == self.latest.len() { 2 } else { 6 };
        let longest = if agreeing * 2 > self.latest.len() { 1000 } else { 250 };
        Duration::from_millis((10 << doublings.min(7)).min(longest))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Weights {
    pub windows: u64,
    pub confirmed_windows: u64,
    /// How many visits with every thread watched these are worth.
    pub thoroughness: f64,
    all: f64,
    confirmed: f64,
    false_sharing: f64,
    true_sharing: f64,
}

impl Weights {
    fn add(&mut self, outcome: &Outcome, weight: f64) {
        self.windows += u64::from(outcome.watched);
        self.thoroughness += outcome.coverage;
        let Some(Contention { false_pairs, true_pairs }) = outcome.contention else {
            self.all += weight * outcome.coverage;
            return;
        };
        self.confirmed_windows += 1;
        self.all += weight;
        self.confirmed += weight;
        let decided = (false_pairs + true_pairs).max(1) as f64;
        self.false_sharing += weight * false_pairs as f64 / decided;
        self.true_sharing += weight * true_pairs as f64 / decided;
    }

    pub fn confirmed_share(&self) -> f64 {
        if self.confirmed > 0.0 { self.confirmed / self.all } else { 0.0 }
    }

    /// `None` if no window could tell which bytes were in conflict.
    pub fn false_share(&self) -> Option<f64> {
        let decided = self.false_sharing + self.true_sharing;
        (decided > 0.0).then(|| self.false_sharing / decided)
    }
}
