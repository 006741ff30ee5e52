//! The visits to one line, or to the lines of one instruction.

use std::collections::VecDeque;
use std::time::Duration;

use c2c_model::{Span, Time, Word};

use super::window::Contention;

/// From this many visits on, a line is judged by its own and no longer counts as a sample of its
/// instruction's other lines.
const VISITS_TO_STAND_ALONE: u64 = 3;
/// The visits that judge the last few seconds.
const LATEST_VISITS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct WordSet(u16);

impl WordSet {
    pub fn insert(&mut self, word: Word) {
        self.0 |= 1 << word.0;
    }

    pub fn contains(self, word: Word) -> bool {
        self.0 >> word.0 & 1 == 1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct VisitResult {
    pub time: Time,
    /// False if nobody else could have been using the line, so that no watchpoint was set.
    pub watched: bool,
    pub coverage: f64,
    pub contention: Option<Contention>,
}

#[derive(Clone, Debug, Default)]
pub struct WatchHistory {
    pub visits: u64,
    /// Of an instruction: on any of its lines, those that stand alone included.
    pub confirmations: u64,
    total: Weights,
    latest: VecDeque<VisitResult>,
    /// The words of a line that were hit, and those among them that are taken like a lock.
    pub used_words: WordSet,
    pub lock_words: WordSet,
}

impl WatchHistory {
    pub fn add(&mut self, result: VisitResult) {
        // Visits thin out as the picture settles, so each stands for the time since the last.
        let gap = self.last_visit().map(|last| result.time.since(last)).unwrap_or_default();
        self.total.add(&result, gap.as_secs_f64().clamp(0.1, 1.0));
        self.visits += 1;
        if self.latest.len() == LATEST_VISITS {
            self.latest.pop_front();
        }
        self.latest.push_back(result);
    }

    pub fn last_visit(&self) -> Option<Time> {
        self.latest.back().map(|result| result.time)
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
            Span::Recent => self.latest.iter().fold(Weights::default(), |mut weights, result| {
                weights.add(result, 1.0);
                weights
            }),
        }
    }

    /// The pause before the next visit. It doubles every other visit while they agree, and more
    /// slowly while they do not. A surprise is followed up sooner.
    pub fn rest(&self) -> Duration {
        let confirms = |result: &VisitResult| result.contention.is_some();
        let last = self.latest.back().map(confirms);
        let agreeing = self.latest.iter().filter(|result| Some(confirms(result)) == last).count();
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
    fn add(&mut self, result: &VisitResult, weight: f64) {
        self.windows += u64::from(result.watched);
        self.thoroughness += result.coverage;
        let Some(Contention { false_pairs, true_pairs }) = result.contention else {
            self.all += weight * result.coverage;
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
