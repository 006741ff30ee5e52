//! A budget that allows a burst, and then a steady rate.

use std::time::Duration;

/// A token bucket. It can be overdrawn, since what a job costs is known only afterwards.
#[derive(Clone, Copy, Debug)]
pub struct TokenBucket {
    pub size: f64,
    pub per_second: f64,
    spent: f64,
}

impl TokenBucket {
    pub const fn new(size: f64, per_second: f64) -> Self {
        Self { size, per_second, spent: 0.0 }
    }

    pub fn refill(&mut self, elapsed: Duration) {
        self.spent = (self.spent - self.per_second * elapsed.as_secs_f64()).max(0.0);
    }

    pub fn spend(&mut self, amount: f64) {
        self.spent += amount;
    }

    pub fn is_empty(&self) -> bool {
        self.spent >= self.size
    }
}
