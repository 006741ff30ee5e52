//! Limits the CPU time that the child may take in a live run.

use std::time::{Duration, Instant};

use c2c_model::TokenBucket;

/// The capacity is in seconds, and the rate in seconds per second. The first question about a file
/// can load gigabytes, and the report cannot do without its names.
const ESSENTIAL: TokenBucket = TokenBucket::new(30.0, 0.001);
/// The live view's further questions can wait.
const ROUTINE: TokenBucket = TokenBucket::new(0.5, 0.005);

/// Whether the report needs an answer, or only the live view would like one.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Essential,
    Routine,
}

/// The CPU time that the child has left, for each [`Urgency`].
pub struct CpuBudget {
    essential: TokenBucket,
    routine: TokenBucket,
    refilled: Instant,
}

impl CpuBudget {
    pub fn new() -> Self {
        Self { essential: ESSENTIAL, routine: ROUTINE, refilled: Instant::now() }
    }

    pub fn allows(&mut self, urgency: Urgency, now: Instant) -> bool {
        let elapsed = now - std::mem::replace(&mut self.refilled, now);
        [&mut self.essential, &mut self.routine].into_iter().for_each(|it| it.refill(elapsed));
        !self.bucket(urgency).is_empty()
    }

    pub fn charge(&mut self, urgency: Urgency, time: Duration) {
        self.bucket(urgency).spend(time.as_secs_f64());
    }

    fn bucket(&mut self, urgency: Urgency) -> &mut TokenBucket {
        match urgency {
            Urgency::Essential => &mut self.essential,
            Urgency::Routine => &mut self.routine,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_questions_take_a_small_share_and_leave_the_report_its_own() {
        let (mut budget, start, mut taken) = (CpuBudget::new(), Instant::now(), Duration::ZERO);
        let job = Duration::from_millis(10);
        for now in (0..100_000).map(|step| start + job * step) {
            if budget.allows(Urgency::Routine, now) {
                budget.charge(Urgency::Routine, job);
                taken += job;
            }
        }
        assert_eq!((taken.as_secs_f64() * 10.0).round(), 55.0);
        assert!(budget.allows(Urgency::Essential, start + job * 100_000));
    }
}
