//! The latest visits to one line, or to the lines of one instruction.

use std::ops::Range;
use std::time::Duration;

use c2c_model::Time;

use super::Transfers;
use crate::constants::{
    CLEARING_VISITS, HALF_LIFE, PHASE_CHANGE_CPUS, PHASE_CHANGE_FACTOR, VISITS_TO_STAND_ALONE,
};

const MAX_READINGS: usize = 24;
/// One of a CPU's latest samples.
const MIN_ACTIVITY: f64 = 1.0 / c2c_ebpf::layout::RECENT_SAMPLES as f64;

/// What one visit found.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time: Time,
    /// How many CPUs' worth of time the timer was finding there.
    pub activity: f64,
    /// How much of a visit with every thread watched it is worth.
    pub coverage: f64,
    pub transfers: Transfers,
    /// The share of them that a better layout removes, if the window could tell.
    pub removable: Option<f64>,
}

impl Reading {
    /// One for all that were cut short. Only their sum says how often the line moves.
    pub fn of_cut_short(readings: &[(f64, &Self)]) -> Option<Self> {
        let cut_short = || readings.iter().filter(|(_, it)| it.transfers.are_cut_short());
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

#[derive(Clone, Debug, Default)]
pub struct WatchHistory {
    pub visits: u64,
    pub ever_confirmed: bool,
    /// Stretches of like activity, oldest first. None is empty.
    phases: Vec<Vec<Reading>>,
    /// Those that found the line out of use, which says nothing of how it is used.
    fruitless_visits: u64,
    last_visit: Option<Time>,
}

impl WatchHistory {
    pub fn add(&mut self, reading: Reading) {
        let is_new = self.is_new_phase(reading.activity);
        match self.phases.last_mut().filter(|_| !is_new) {
            Some(phase) => phase.push(reading),
            None => self.phases.push(vec![reading]),
        }
        if self.readings().count() > MAX_READINGS {
            self.phases[0].remove(0);
            self.phases.retain(|phase| !phase.is_empty());
        }
        self.visits += 1;
        self.ever_confirmed |= reading.transfers.confirm();
        self.last_visit = Some(reading.time);
    }

    /// For when they turn out to rest on a part of the line's use.
    pub fn forget_layouts(&mut self) {
        self.phases.iter_mut().flatten().for_each(|reading| reading.removable = None);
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

    pub fn stands_alone(&self) -> bool {
        self.visits >= VISITS_TO_STAND_ALONE
    }

    /// Whether the visits so far were made while the program did something else.
    pub fn is_new_phase(&self, activity: f64) -> bool {
        self.phases.last().is_some_and(|phase| {
            let usual = mean_activity(phase);
            (activity - usual).abs() >= PHASE_CHANGE_CPUS
                && activity.max(usual) >= PHASE_CHANGE_FACTOR * activity.min(usual)
        })
    }

    /// Whether it has seen a line change hands, or has looked often enough to clear it.
    pub fn is_conclusive(&self) -> bool {
        self.confirms() || self.thoroughness() >= CLEARING_VISITS
    }

    /// Whether its latest visits have seen a line change hands.
    pub fn confirms(&self) -> bool {
        self.readings().any(|reading| reading.transfers.confirm())
    }

    /// The same, or else its lines are out of use whenever they are visited.
    pub fn has_had_its_turn(&self) -> bool {
        self.is_conclusive()
            || self.thoroughness() + self.fruitless_visits as f64 >= CLEARING_VISITS
    }

    pub fn thoroughness(&self) -> f64 {
        self.readings().map(|reading| reading.coverage).sum()
    }

    /// The readings that speak for a stretch of time, each with the share of that stretch's
    /// samples that it stands for.
    pub fn during(&self, stretch: &Range<Time>) -> Vec<(f64, &Reading)> {
        let starts = self.phases.iter().skip(1).map(|phase| phase[0].time);
        let bounds: Vec<_> = [Time(0)].into_iter().chain(starts).chain([Time(u64::MAX)]).collect();
        let stretch = stretch.start..stretch.end.max(stretch.start + Duration::from_nanos(1));
        let mut weighted = Vec::new();
        for (phase, [start, end]) in self.phases.iter().zip(bounds.array_windows()) {
            let length = stretch.end.min(*end).since(stretch.start.max(*start)).as_secs_f64();
            let weight = |it: &Reading| {
                let away = stretch.start.since(it.time).max(it.time.since(stretch.end));
                it.coverage * 0.5f64.powf(away.div_duration_f64(HALF_LIFE).min(64.0))
            };
            let samples = length * (mean_activity(phase) + MIN_ACTIVITY);
            let scale = samples / phase.iter().map(weight).sum::<f64>();
            weighted
                .extend(phase.iter().map(|it| (scale * weight(it), it)).filter(|it| it.0 > 0.0));
        }
        let total: f64 = weighted.iter().map(|(weight, _)| weight).sum();
        weighted.into_iter().map(|(weight, reading)| (weight / total, reading)).collect()
    }

    /// The pause before the next visit. It doubles every other visit of a phase while they agree,
    /// and more slowly while they do not. It stays short until there is an answer.
    pub fn rest(&self) -> Duration {
        let phase = self.phases.last().map_or(&[][..], Vec::as_slice);
        let latest = &phase[phase.len().saturating_sub(8)..];
        let confirming = latest.iter().filter(|reading| reading.transfers.confirm()).count();
        let agree = confirming == 0 || confirming == latest.len();
        let visits = phase.len() as u64 + self.fruitless_visits;
        let (doublings, longest) = if agree { (visits / 2, 1000) } else { (visits / 4, 250) };
        let is_undecided = !self.is_conclusive() && self.attempts() < MAX_READINGS as u64;
        let longest = if is_undecided { 40 } else { longest };
        Duration::from_millis((10 << doublings.min(7)).min(longest))
    }

    fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.phases.iter().flatten()
    }
}

fn mean_activity(phase: &[Reading]) -> f64 {
    phase.iter().map(|reading| reading.activity).sum::<f64>() / phase.len() as f64
}
