//! Decides when to profile.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use fastrand::Rng;

/// The length of a spell. It is enough for the watchpoints' first burst to reach a verdict.
pub const SPELL: Duration = Duration::from_secs(2);
/// At this duty a rest lasts about half an hour. A lower one would say too little.
const MIN_PERCENT: f64 = 0.1;

/// The share of the time that is spent in spells.
#[derive(Clone, Copy, Debug)]
pub struct Duty(f64);

impl Duty {
    pub fn ratio(self) -> f64 {
        self.0
    }

    /// Returns how long to rest after a spell. It is random, so that spells keep step neither with
    /// a program's own rhythm nor across a fleet.
    pub fn rest(self, rng: &mut Rng) -> Duration {
        SPELL.mul_f64((1.0 / self.0 - 1.0) * (0.5 + rng.f64()))
    }
}

impl FromStr for Duty {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let percent = text.strip_suffix('%').unwrap_or(text).parse().unwrap_or(f64::NAN);
        ensure!(
            (MIN_PERCENT..=100.0).contains(&percent),
            "give a percentage from {MIN_PERCENT} to 100"
        );
        Ok(Self(percent / 100.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_take_their_share_and_fall_evenly_on_a_rhythm_of_the_same_period() {
        let (duty, mut rng) = ("2".parse::<Duty>().unwrap(), Rng::with_seed(1));
        let (mut now, mut by_phase) = (Duration::ZERO, [0; 4]);
        for _ in 0..4000 {
            now += duty.rest(&mut rng) + SPELL;
            by_phase[now.as_secs() as usize % 100 / 25] += 1;
        }
        assert!(((SPELL * 4000).div_duration_f64(now) - 0.02).abs() < 0.0005);
        assert!(by_phase.iter().all(|spells| (900..1100).contains(spells)), "{by_phase:?}");
        assert_eq!("100%".parse::<Duty>().unwrap().rest(&mut rng), Duration::ZERO);
    }
}
