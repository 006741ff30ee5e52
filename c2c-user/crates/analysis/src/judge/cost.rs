//! What some lines cost, and what that makes of them.

use c2c_model::{Distance, Estimate, Text, Tid, Verdict};
use rustc_hash::FxHashMap;

use crate::constants::{
    LAYOUT_ERROR, MIN_THREAD_SAMPLES, MIN_WASTE, SKIDDING_SAMPLES, STALL_ERROR, STANDARD_ERRORS,
};
use crate::count::{Charge, ChargeKey, SampleTally};

/// The verdict on lines of whose waste a better layout removes this share.
pub fn verdict_for(false_share: f64) -> Verdict {
    match false_share {
        ..LAYOUT_ERROR => Verdict::TrueSharing,
        share if share > 1.0 - LAYOUT_ERROR => Verdict::FalseSharing,
        _ => Verdict::Mixed,
    }
}

/// In timer periods.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    pub(super) total: Charge,
    by_thread: FxHashMap<Tid, (f64, f64)>,
    /// Time.
    pub by_executable: FxHashMap<Text, f64>,
    /// HITMs in place of samples. They decide the verdict where no waste was measured.
    pub(super) by_hitms: Charge,
}

impl Cost {
    pub fn time(&self) -> f64 {
        self.total.time
    }

    pub fn verdict(&self) -> Verdict {
        self.false_share().map_or(Verdict::Unconfirmed, verdict_for)
    }

    /// The waste that a better layout removes.
    pub fn removable(&self) -> f64 {
        let share = self.false_share().filter(|share| *share >= LAYOUT_ERROR);
        self.total.waste.estimate * share.unwrap_or(0.0)
    }

    /// With the errors of sampling, and of taking time at an access for time lost.
    pub fn waste(&self, tally: &SampleTally) -> Estimate {
        let Estimate { low, estimate, high } = self.total.waste;
        let threads = self.by_thread.keys().filter_map(|tid| tally.threads.get(tid));
        let most = (threads.map(|thread| thread.periods).sum::<u64>() as f64).max(estimate);
        let scale_odds = |waste: f64, factor: f64| {
            let waste = waste.min(most);
            most * waste * factor / (waste * factor + most - waste).max(f64::MIN_POSITIVE)
        };
        let samples = self.total.time / tally.mean_pace();
        let sampling = STANDARD_ERRORS * estimate / samples.max(1.0).sqrt();
        // The three errors are independent, so they do not simply add up.
        let margin = |bound: f64, factor| {
            (bound - estimate).hypot(scale_odds(estimate, factor) - estimate).hypot(sampling)
        };
        let with_skid = estimate / (1.0 - SKIDDING_SAMPLES);
        Estimate {
            low: (estimate - margin(low, 1.0 / STALL_ERROR)).max(0.0),
            estimate,
            high: (estimate + margin(high, STALL_ERROR)).max(with_skid).min(most.max(high)),
        }
    }

    /// Each thread's time, and its waste.
    pub fn by_thread(&self) -> &FxHashMap<Tid, (f64, f64)> {
        &self.by_thread
    }

    pub fn transfers(&self) -> f64 {
        self.total.transfers
    }

    /// The one at which most is wasted.
    pub fn distance(&self) -> Option<Distance> {
        let waste = |far: &Distance| self.deciding().distances[*far];
        Distance::ALL
            .into_iter()
            .filter(|far| waste(far) > 0.0)
            .max_by(|a, b| waste(a).total_cmp(&waste(b)))
    }

    /// The greatest share of its time that any thread spends at these accesses.
    pub fn worst_thread_share(&self, tally: &SampleTally) -> Option<f64> {
        self.worst_share(tally, |(time, _)| time)
    }

    /// Two stalled threads are little of a large machine, so each thread counts by itself.
    pub(super) fn is_worth_reporting(&self, tally: &SampleTally) -> bool {
        let of_all = self.total.waste.estimate / tally.periods.max(1) as f64;
        let share = self.worst_share(tally, |(_, waste)| waste).unwrap_or(0.0).max(of_all);
        let least = if self.false_share().is_some() { MIN_WASTE } else { 10.0 * MIN_WASTE };
        share >= least && self.total.time > tally.mean_pace()
    }

    /// Keeps only a share of what a better layout removes, because the other parts that the model
    /// would move have turned out to be inseparable.
    pub fn scale_removable(&mut self, share: f64) {
        self.total.removable *= share;
        self.by_hitms.removable *= share;
    }

    /// For when the windows that it was judged by turn out to be of other data.
    pub(super) fn leave_undecided(&mut self) {
        (self.total.removable, self.total.undecided) = (0.0, self.total.waste.estimate);
    }

    pub(super) fn add(&mut self, key: &ChargeKey, charge: &Charge) {
        self.total += charge;
        *self.by_executable.entry(key.site.executable.clone()).or_default() += charge.time;
        if let Some(tid) = key.tid {
            self.add_to_thread(tid, (charge.time, charge.waste.estimate));
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.total += &other.total;
        self.by_hitms += &other.by_hitms;
        other.by_thread.into_iter().for_each(|(tid, sums)| self.add_to_thread(tid, sums));
        for (path, time) in other.by_executable {
            *self.by_executable.entry(path).or_default() += time;
        }
    }

    fn add_to_thread(&mut self, tid: Tid, (time, waste): (f64, f64)) {
        let sums = self.by_thread.entry(tid).or_default();
        *sums = (sums.0 + time, sums.1 + waste);
    }

    fn deciding(&self) -> &Charge {
        if self.total.waste.estimate > 0.0 { &self.total } else { &self.by_hitms }
    }

    fn false_share(&self) -> Option<f64> {
        let Charge { waste, removable, undecided, .. } = self.deciding();
        let decided = waste.estimate - undecided;
        (decided > *undecided).then(|| (removable / decided).min(1.0))
    }

    fn worst_share(&self, tally: &SampleTally, part: fn((f64, f64)) -> f64) -> Option<f64> {
        let shares = self.by_thread.iter().filter_map(|(tid, sums)| {
            let thread = tally.threads.get(tid)?;
            (thread.samples >= MIN_THREAD_SAMPLES).then(|| part(*sums) / thread.periods as f64)
        });
        shares.max_by(f64::total_cmp)
    }
}
