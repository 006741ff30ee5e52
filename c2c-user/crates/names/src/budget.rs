//! The CPU time that the child may take in a live run.

use std::time::{Duration, Instant};

use c2c_model::TokenBucket;

/// In seconds, and seconds a second. The first question about a file can load gigabytes, and the
/// report cannot do without its names.
const UNAVOIDABLE: TokenBucket = TokenBucket::new(30.0, 0.001);
/// The live view's further questions can wait.
const ROUTINE: TokenBucket = TokenBucket::new(0.5, 0.005);

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Unavoidable,
    Routine,
}

pub struct Budget {
    unavoidable: TokenBucket,
    routine: TokenBucket,
    refilled: Instant,
}

impl Budget {
    pub fn new() -> Self {
        Self { unavoidable: UNAVOIDABLE, routine: ROUTINE, refilled: Instant::now() }
    }

    pub fn allows(&mut self, need: Need, now: Instant) -> bool {
        let elapsed = now - std::mem::replace(&mut self.refilled, now);
        [&mut self.unavoidable, &mut self.routine].into_iter().for_each(|it| it.refill(elapsed));
        !self.bucket(need).is_empty()
    }

    pub fn charge(&mut self, need: Need, time: Duration) {
        self.bucket(need).spend(time.as_secs_f64());
    }

    fn bucket(&mut self, need: Need) -> &mut TokenBucket {
        match need {
            Need::Unavoidable => &mut self.unavoidable,
            Need::Routine => &mut self.routine,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_questions_take_a_small_share_and_leave_the_report_its_own() {
        let (mut budget, start, mut taken) = (Budget::new(), Instant::now(), Duration::ZERO);
        let job = Duration::from_millis(10);
        for now in (0..100_000).map(|turn| start + job * turn) {
            if budget.allows(Need::Routine, now) {
                budget.charge(Need::Routine, job);
                taken += job;
            }
        }
        assert_eq!((taken.as_secs_f64() * 10.0).round(), 55.0);
        assert!(budget.allows(Need::Unavoidable, start + job * 100_000));
    }
}
