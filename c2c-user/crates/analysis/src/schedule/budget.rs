//! How much time windows may take from the target.

use std::time::Duration;

use c2c_model::{Time, WindowAttempt};

/// The time that windows may take from a watched thread: this much at once, so that a short
/// program gets its verdict,
const BURST: Duration = Duration::from_millis(20);
/// and this share of the time after that,
const REFILL: f64 = 0.002;
/// or half of it once the picture has had this long to settle.
const SETTLING: Duration = Duration::from_secs(10);
/// How far urgent visits may overdraw it.
const RESERVE: Duration = Duration::from_millis(15);
/// What a hit costs at most, unless the window shows less.
const SLOWEST_HIT: Duration = Duration::from_micros(15);

/// What the budget still pays for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// A first look at a line that takes much of a CPU's time, which must not go without because
    /// an earlier phase or program spent the budget.
    Urgent,
    Any,
}

pub struct Budget {
    /// Negative after an overdraft.
    seconds: f64,
    started: Time,
    refilled: Time,
}

impl Budget {
    pub fn new(now: Time) -> Self {
        Self { seconds: BURST.as_secs_f64(), started: now, refilled: now }
    }

    /// `None` if no visit can be afforded.
    pub fn allowance(&mut self, now: Time) -> Option<Allowance> {
        let elapsed = now.since(std::mem::replace(&mut self.refilled, now));
        let refill = if now.since(self.started) < SETTLING { REFILL } else { REFILL / 2.0 };
        self.seconds = (self.seconds + refill * elapsed.as_secs_f64()).min(BURST.as_secs_f64());
        let allowance = if self.seconds > 0.0 { Allowance::Any } else { Allowance::Urgent };
        (self.seconds > -RESERVE.as_secs_f64()).then_some(allowance)
    }

    /// A thread pays for its own traps, and for its part of our work.
    pub fn charge(&mut self, attempt: &WindowAttempt, places: usize) {
        let mut cost = attempt.own_time / 2;
        if let Ok(window) = &attempt.window {
            let traps: u32 = window.traps.iter().map(|(_, traps)| traps).sum();
            cost += (SLOWEST_HIT * (traps / places.max(1) as u32)).min(window.trapping);
        }
        self.seconds -= cost.as_secs_f64();
    }
}
