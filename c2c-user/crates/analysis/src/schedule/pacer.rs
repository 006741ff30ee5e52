//! Decides how often the timer fires. Its interrupts are most of what the target loses, and a
//! settled picture needs fewer of them.

use std::num::NonZeroU8;

use c2c_model::{Effort, Pace};

use crate::count::SampleTally;

/// A slower pace must leave so many samples a second, or the live view would be too coarse.
const MIN_SAMPLES: f64 = 250.0;
/// At any slower pace, a CPU's last few samples would be too old to choose a line from.
const MAX_SETTLED_PERIODS: u32 = 4;
const MAX_OVERDRAWN_PERIODS: u32 = 16;

/// Whether the timer may slow down by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    /// The timer slows down whenever a second has brought no news.
    Adaptive,
    /// The user chose the rate, which then gives way only to the CPU budget.
    Steady,
}

/// Chooses the timer's pace for each second.
pub struct Pacer {
    pacing: Pacing,
    has_news: bool,
}

impl Pacer {
    pub fn new(pacing: Pacing) -> Self {
        Self { pacing, has_news: true }
    }

    /// Asks for the full pace, because of a new program or a busy line that is not understood yet.
    pub fn unsettle(&mut self) {
        self.has_news = true;
    }

    pub fn wants_full_pace(&self, pace: Pace) -> bool {
        self.has_news && pace != Pace::FULL
    }

    /// Returns the pace for the second after this one, which ran at `pace`.
    pub fn next(&mut self, second: &SampleTally, pace: Pace, effort: Effort) -> Pace {
        let is_settled = !std::mem::take(&mut self.has_news) && self.pacing == Pacing::Adaptive;
        let at_full_pace = second.periods as f64 / second.duration().as_secs_f64().max(0.5);
        let periods = match effort {
            Effort::Least => (2 * pace.periods()).min(MAX_OVERDRAWN_PERIODS),
            Effort::Full if is_settled => {
                ((at_full_pace / MIN_SAMPLES) as u32).min(MAX_SETTLED_PERIODS)
            }
            Effort::Full => 1,
        };
        NonZeroU8::new(periods as u8).map_or(Pace::FULL, Pace)
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::Time;

    use super::*;

    /// Returns the periods between samples after each of some seconds, with so many busy CPUs.
    fn paces(pacing: Pacing, cpus: u64, efforts: &[Effort]) -> Vec<u32> {
        let second =
            SampleTally { periods: 400 * cpus, end: Time(1_000_000_000), ..Default::default() };
        let (mut pacer, mut pace) = (Pacer::new(pacing), Pace::FULL);
        let next = |effort: &Effort| {
            pace = pacer.next(&second, pace, *effort);
            pace.periods()
        };
        efforts.iter().map(next).collect()
    }

    #[test]
    fn a_settled_timer_slows_down_as_far_as_leaves_enough_samples() {
        let settled = |pacing, cpus| paces(pacing, cpus, &[Effort::Full; 2]);
        let adaptive = [1, 2, 512].map(|cpus| settled(Pacing::Adaptive, cpus));
        assert_eq!(adaptive, [[1, 1], [1, 3], [1, 4]]);
        assert_eq!(settled(Pacing::Steady, 512), [1, 1]);
    }

    #[test]
    fn a_chosen_rate_gives_way_to_the_budget_and_comes_back() {
        let efforts = [&[Effort::Least; 5][..], &[Effort::Full]].concat();
        assert_eq!(paces(Pacing::Steady, 2, &efforts), [2, 4, 8, 16, 16, 1]);
    }
}
