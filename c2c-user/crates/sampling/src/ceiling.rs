//! Limits the CPU time that sampling may take, whatever its target does. The process that reads
//! names has a budget of its own.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use c2c_model::{Effort, TIMER_HZ, TokenBucket};
use nix::time::ClockId;

use crate::footprint::{cpu_time, own_cpu_time};

/// The range of the CPU seconds that a run may take at once.
const BURST: RangeInclusive<f64> = 0.2..=2.0;
/// The CPU seconds that it earns each second, and how many more for each sampled CPU.
const RATE: f64 = 0.02;
const RATE_PER_CPU: f64 = 0.0025;

/// A budget of CPU time for the profiler itself. While it is used up, the run makes the least
/// effort.
pub struct Ceiling {
    budget: TokenBucket,
    /// The size of the budget with two sampled CPUs, at the default rate of samples.
    burst: f64,
    /// How many times the default rate of samples the user has asked for, and so will pay for.
    scale: f64,
    clock: ClockId,
    /// What `clock` showed at the last check.
    used: Duration,
    checked: Instant,
    /// For how long the run has made the least effort.
    held_back: Duration,
}

impl Ceiling {
    /// Returns a ceiling for all our threads. `frequency` is the rate that the user chose, if any.
    pub fn of_process(frequency: Option<u64>) -> Self {
        let scale = (frequency.unwrap_or(0) as f64 / TIMER_HZ as f64).max(1.0);
        Self::new(ClockId::CLOCK_PROCESS_CPUTIME_ID, scale, own_cpu_time())
    }

    /// Returns a ceiling for this thread alone, so that what the others do cannot hold it back.
    pub fn of_thread(start_up: Duration) -> Self {
        Self::new(ClockId::CLOCK_THREAD_CPUTIME_ID, 1.0, start_up)
    }

    /// Returns a full budget. `start_up` is the CPU time that we took to start. No target changes
    /// it, so it is not counted. It does show how slow the machine is, and a slow one needs longer
    /// for the same first windows.
    fn new(clock: ClockId, scale: f64, start_up: Duration) -> Self {
        let burst = (3.0 * start_up.as_secs_f64()).clamp(*BURST.start(), *BURST.end());
        let budget = TokenBucket::new(burst, RATE);
        let (used, checked) = (cpu_time(clock), Instant::now());
        Self { budget, burst, scale, clock, used, checked, held_back: Duration::ZERO }
    }

    /// Charges the CPU time since the last check, and returns the effort that can now be afforded.
    /// `cpus` is how many CPUs are sampled.
    pub fn check(&mut self, cpus: usize) -> Effort {
        let (used, now) = (cpu_time(self.clock), Instant::now());
        let spent = used.saturating_sub(std::mem::replace(&mut self.used, used));
        let elapsed = now - std::mem::replace(&mut self.checked, now);
        self.charge(spent, elapsed, cpus)
    }

    /// Returns a note for the report, if the ceiling has ever held the run back.
    pub fn note(&self) -> Option<String> {
        (!self.held_back.is_zero()).then(|| {
            format!(
                "The profiler used up its CPU budget of {:.1}% of a core. For {:.0} s it sampled more \
                 slowly, set no watchpoints and read no mappings from /proc. A narrower target costs less.",
                100.0 * self.budget.per_second,
                self.held_back.as_secs_f64().ceil()
            )
        })
    }

    fn charge(&mut self, spent: Duration, elapsed: Duration, cpus: usize) -> Effort {
        if self.budget.is_empty() {
            self.held_back += elapsed;
        }
        self.budget.per_second = self.scale * (RATE + RATE_PER_CPU * cpus as f64);
        self.budget.size = self.burst * self.budget.per_second / (RATE + 2.0 * RATE_PER_CPU);
        self.budget.spend(spent.as_secs_f64());
        self.budget.refill(elapsed);
        if self.budget.is_empty() { Effort::Least } else { Effort::Full }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the percentage of a core that a run takes in ten minutes if it wants this share of
    /// one, and whether it was held back.
    fn taken(wanted: f64, cpus: usize) -> (f64, bool) {
        let (mut ceiling, mut effort, mut total) =
            (Ceiling::of_thread(Duration::ZERO), Effort::Full, 0.0);
        let step = Duration::from_millis(100);
        for _ in 0..6000 {
            let spent = step.mul_f64(if effort == Effort::Full { wanted } else { 0.001 });
            total += spent.as_secs_f64() / 600.0;
            effort = ceiling.charge(spent, step, cpus);
        }
        ((total * 1000.0).round() / 10.0, ceiling.note().is_some())
    }

    #[test]
    fn a_run_gets_what_it_wants_up_to_the_ceiling_and_says_when_it_did_not() {
        assert_eq!([0.005, 1.0].map(|wanted| taken(wanted, 2)), [(0.5, false), (2.5, true)]);
        assert_eq!(taken(0.2, 128), (20.0, false));
    }
}
