//! A program can map data faster than we can afford to follow, and the kernel's record of each
//! mapping slows it too. So those records are turned off while they flood.

use std::time::Duration;

use c2c_model::{Time, TokenBucket};

/// For each CPU: the records that are taken at once, and in each second after that.
const BURST: f64 = 4096.0;
const RATE: f64 = 2500.0;
/// They stay off for twice as long each time that the flood turns out to go on.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(64);

pub struct FloodGate {
    records: TokenBucket,
    counted: Time,
    opens: Time,
    pause: Duration,
}

impl FloodGate {
    pub fn new() -> Self {
        Self {
            records: TokenBucket::new(BURST, RATE),
            counted: Time(0),
            opens: Time(0),
            pause: Duration::ZERO,
        }
    }

    pub fn is_open(&self, now: Time) -> bool {
        now >= self.opens
    }

    /// Closes the gate if these are too many.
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

    /// The records that are taken in each minute, of so many a second.
    fn taken(rates: &[u64]) -> Vec<u64> {
        let (mut gate, mut now) = (FloodGate::new(), Time(0));
        let mut step = |rate: u64| {
            now = now + Duration::from_millis(100);
            let records = if gate.is_open(now) { rate / 10 } else { 0 };
            gate.count(records as f64, now);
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
