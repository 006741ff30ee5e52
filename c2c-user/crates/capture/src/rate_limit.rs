//! Limits the rate of the kernel's records of data mappings. A program can map data faster than we
//! can afford to follow, and each record slows the program too. So the records are turned off for a
//! while when too many come.

use std::time::Duration;

use c2c_model::{Time, TokenBucket};

/// Each CPU may deliver `BURST` records at once, and `RATE` in each second after that.
const BURST: f64 = 4096.0;
const RATE: f64 = 2500.0;
/// The pause doubles each time that the flood turns out to have continued.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);

/// Decides when the records are turned off, and for how long.
pub struct RateLimiter {
    records: TokenBucket,
    counted: Time,
    /// The time at which the current pause ends.
    opens: Time,
    pause: Duration,
}

impl Default for RateLimiter {
    fn default() -> Self {
        let records = TokenBucket::new(BURST, RATE);
        Self { records, counted: Time(0), opens: Time(0), pause: Duration::ZERO }
    }
}

impl RateLimiter {
    pub fn is_open(&self, now: Time) -> bool {
        now >= self.opens
    }

    /// Counts records that have come, and starts a pause if they are too many.
    pub fn count(&mut self, records_a_cpu: f64, now: Time) {
        self.records.refill(now.since(std::mem::replace(&mut self.counted, now)));
        self.records.spend(records_a_cpu);
        if self.records.is_empty() {
            let goes_on = now.since(self.opens) < self.pause;
            self.pause = if goes_on { LONGEST_PAUSE.min(2 * self.pause) } else { SHORTEST_PAUSE };
            (self.records, self.opens) = (TokenBucket::new(BURST, RATE), now + self.pause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many records are taken in each minute, given each minute's records a second.
    fn taken(rates: &[u64]) -> Vec<u64> {
        let (mut limiter, mut now) = (RateLimiter::default(), Time(0));
        let mut step = |rate: u64| {
            now = now + Duration::from_millis(100);
            let records = if limiter.is_open(now) { rate / 10 } else { 0 };
            limiter.count(records as f64, now);
            records
        };
        rates.iter().map(|rate| (0..600).map(|_| step(*rate)).sum()).collect()
    }

    #[test]
    fn a_flood_is_cut_to_a_trickle_and_all_is_taken_before_and_after_it() {
        let taken = taken(&[2000, 50_000, 50_000, 2000, 2000]);
        assert_eq!([taken[0], taken[4]], [120_000; 2]);
        assert!(taken[1] <= 25_000 && taken[2] <= 5000, "{taken:?}");
    }
}
