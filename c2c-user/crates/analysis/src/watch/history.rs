//! The latest visits to one line, or to the lines of one instruction.

use std::ops::Range;
use std::time::Duration;

use c2c_model::Time;

use super::Transfers;
use crate::constants::{
    CLEARING_VISITS, HALF_LIFE, PHASE_CHANGE_CPUS, PHASE_CHANGE_FACTOR, VISITS_TO_STAND_ALONE,
};

const MAX_RESULTS: usize = 24;
/// The activity that one of a CPU's latest samples stands for.
const MIN_ACTIVITY: f64 = 1.0 / c2c_ebpf::layout::RECENT_SAMPLES as f64;

/// What one visit found.
#[derive(Clone, Copy, Debug)]
pub struct VisitResult {
    pub time: Time,
    /// How many CPUs' worth of time the timer was finding there.
    pub activity: f64,
    /// How much of a visit with every thread watched it is worth.
    pub coverage: f64,
    pub transfers: Transfers,
    /// The share of the transfers that a better layout removes, if the window could tell.
    pub removable: Option<f64>,
}

impl VisitResult {
    /// Joins the results that the limit of hits cut short into one. Only their sum says how often
    /// the line moves.
    pub fn of_cut_short(results: &[(f64, &Self)]) -> Option<Self> {
        let cut_short = || results.iter().filter(|(_, it)| it.transfers.are_cut_short());
        let sum = |part: fn(&Transfers) -> f64| {
            cut_short().map(|(weight, it)| weight * part(&it.transfers)).sum::<f64>()
        };
        let (waiting, at_hand) = (sum(|it| it.count as f64 * it.latency), sum(|it| it.at_hand));
        let confirming = cut_short().map(|(_, it)| **it).filter(|it| it.transfers.confirm());
        let latest = confirming.max_by_key(|it| (it.removable.is_some(), it.time))?;
        let transfers =
            Transfers { waiting_share: waiting / (waiting + at_hand), ..latest.transfers };
        Some(Self { transfers, ..latest })
    }
}

/// The results of the latest visits to one line, or to the lines of one instruction.
#[derive(Clone, Debug, Default)]
pub struct WatchHistory {
    pub visits: u64,
    pub ever_confirmed: bool,
    /// The results, oldest first, grouped into phases of like activity. No phase is empty.
    phases: Vec<Vec<VisitResult>>,
    /// The visits that found the line out of use, which says nothing of how it is used.
    fruitless_visits: u64,
    last_visit: Option<Time>,
    /// Whether the next result with a layout replaces the layouts of all earlier ones.
    has_outdated_layouts: bool,
}

impl WatchHistory {
    pub fn add(&mut self, result: VisitResult) {
        if result.removable.is_some() && std::mem::take(&mut self.has_outdated_layouts) {
            self.phases.iter_mut().flatten().for_each(|earlier| earlier.removable = None);
        }
        let is_new = self.is_new_phase(result.activity);
        match self.phases.last_mut().filter(|_| !is_new) {
            Some(phase) => phase.push(result),
            None => self.phases.push(vec![result]),
        }
        if self.results().count() > MAX_RESULTS {
            self.phases[0].remove(0);
            self.phases.retain(|phase| !phase.is_empty());
        }
        self.visits += 1;
        self.ever_confirmed |= result.transfers.confirm();
        self.last_visit = Some(result.time);
    }

    /// Notes that the layouts so far are from windows that watched too few bytes. They stand until
    /// there is a better one, so that a run which ends in between still has its verdict.
    pub fn outdate_layouts(&mut self) {
        self.has_outdated_layouts = true;
    }

    pub fn add_fruitless(&mut self, time: Time) {
        self.fruitless_visits += 1;
        self.last_visit = Some(time);
    }

    pub fn last_visit(&self) -> Option<Time> {
        self.last_visit
    }

    pub fn attempts(&self) -> u64 {
        self.visits + self.fruitless_visits
    }

    /// Returns whether a line has had enough visits to be judged by those alone.
    pub fn stands_alone(&self) -> bool {
        self.visits >= VISITS_TO_STAND_ALONE
    }

    /// Returns whether the visits so far were made while the program did something else.
    pub fn is_new_phase(&self, activity: f64) -> bool {
        self.phases.last().is_some_and(|phase| {
            let usual = mean_activity(phase);
            (activity - usual).abs() >= PHASE_CHANGE_CPUS
                && activity.max(usual) >= PHASE_CHANGE_FACTOR * activity.min(usual)
        })
    }

    /// Returns whether its visits have confirmed a line, or have been enough to clear it.
    pub fn is_conclusive(&self) -> bool {
        self.confirms() || self.thoroughness() >= CLEARING_VISITS
    }

    /// Returns whether one of its latest visits has confirmed a line.
    pub fn confirms(&self) -> bool {
        self.results().any(|result| result.transfers.confirm())
    }

    /// Returns whether it is conclusive, or else its lines are out of use whenever they are
    /// visited.
    pub fn is_visited_enough(&self) -> bool {
        self.is_conclusive()
            || self.thoroughness() + self.fruitless_visits as f64 >= CLEARING_VISITS
    }

    /// Returns how many visits with every thread watched its results are worth.
    pub fn thoroughness(&self) -> f64 {
        self.results().map(|result| result.coverage).sum()
    }

    /// Returns the results that speak for a period, each with the share of that period's samples
    /// that it stands for.
    pub fn during(&self, period: &Range<Time>) -> Vec<(f64, &VisitResult)> {
        let starts = self.phases.iter().skip(1).map(|phase| phase[0].time);
        let bounds: Vec<_> = [Time(0)].into_iter().chain(starts).chain([Time(u64::MAX)]).collect();
        let period = period.start..period.end.max(period.start + Duration::from_nanos(1));
        let mut weighted = Vec::new();
        for (phase, [start, end]) in self.phases.iter().zip(bounds.array_windows()) {
            let length = period.end.min(*end).since(period.start.max(*start)).as_secs_f64();
            let weight = |it: &VisitResult| {
                let away = period.start.since(it.time).max(it.time.since(period.end));
                it.coverage * 0.5f64.powf(away.div_duration_f64(HALF_LIFE).min(64.0))
            };
            let samples = length * (mean_activity(phase) + MIN_ACTIVITY);
            let scale = samples / phase.iter().map(weight).sum::<f64>();
            weighted
                .extend(phase.iter().map(|it| (scale * weight(it), it)).filter(|it| it.0 > 0.0));
        }
        let total: f64 = weighted.iter().map(|(weight, _)| weight).sum();
        weighted.into_iter().map(|(weight, result)| (weight / total, result)).collect()
    }

    /// Returns the pause before the next visit. It doubles every other visit of a phase while they
    /// agree, and more slowly while they do not. It stays short until there is an answer.
    pub fn rest(&self) -> Duration {
        let phase = self.phases.last().map_or(&[][..], Vec::as_slice);
        let latest = &phase[phase.len().saturating_sub(8)..];
        let confirming = latest.iter().filter(|result| result.transfers.confirm()).count();
        let agree = confirming == 0 || confirming == latest.len();
        let visits = phase.len() as u64 + self.fruitless_visits;
        let (doublings, longest) = if agree { (visits / 2, 1000) } else { (visits / 4, 250) };
        let is_undecided = !self.is_conclusive() && self.attempts() < MAX_RESULTS as u64;
        let longest = if is_undecided { 40 } else { longest };
        Duration::from_millis((10 << doublings.min(7)).min(longest))
    }

    fn results(&self) -> impl Iterator<Item = &VisitResult> {
        self.phases.iter().flatten()
    }
}

fn mean_activity(phase: &[VisitResult]) -> f64 {
    phase.iter().map(|result| result.activity).sum::<f64>() / phase.len() as f64
}
