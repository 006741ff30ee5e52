//! Counters for only so many keys, with the rest summed under one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A counter that has not grown for this long goes.
const EXPIRY: Duration = Duration::from_secs(600);
/// A newcomer has to be worth so many times more than the key that it displaces, or two alike would
/// take turns.
const MARGIN: f64 = 2.0;
/// How much of a key's worth is left after each spell.
const MEMORY: f64 = 0.75;

pub trait Amount: Default {
    /// One that is worth less in a spell gets no counter, or each passing process would make a series.
    const MIN_WORTH: f64;

    fn worth(&self) -> f64;
    fn add(&mut self, other: &Self, scale: f64);
}

/// Seconds of waste.
impl Amount for f64 {
    /// Half a percent of a core.
    const MIN_WORTH: Self = 0.01;

    fn worth(&self) -> f64 {
        *self
    }

    fn add(&mut self, other: &Self, scale: f64) {
        *self += other * scale;
    }
}

/// No counter ever falls. One that goes takes its total along, so that the sum of their rates holds.
pub struct Capped<K, V> {
    cap: usize,
    own: BTreeMap<K, Counter<V>>,
    rest: (K, V),
}

struct Counter<V> {
    total: V,
    /// In recent spells.
    worth: f64,
    grown: Instant,
}

impl<K: Clone + Ord, V: Amount> Capped<K, V> {
    /// `rest` is the key of the rest, and what that starts with.
    pub fn new(cap: usize, rest: (K, V)) -> Self {
        Self { cap, own: BTreeMap::new(), rest }
    }

    /// Decides which of a new spell's keys get a counter.
    pub fn admit(&mut self, amounts: &BTreeMap<K, V>, now: Instant) {
        for (key, counter) in &mut self.own {
            let latest = amounts.get(key).map_or(0.0, V::worth);
            counter.worth = MEMORY * counter.worth + (1.0 - MEMORY) * latest;
            counter.grown = if latest > 0.0 { now } else { counter.grown };
        }
        let is_new = |key: &K| *key != self.rest.0 && !self.own.contains_key(key);
        let new = amounts.iter().filter(|(key, it)| is_new(key) && it.worth() >= V::MIN_WORTH);
        let mut new = Vec::from_iter(new.map(|(key, amount)| (key, amount.worth())));
        new.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (key, worth) in new {
            if self.own.len() >= self.cap {
                let least = self.own.iter().min_by(|a, b| a.1.worth.total_cmp(&b.1.worth));
                let Some((least, _)) = least.filter(|(_, it)| worth > MARGIN * it.worth) else {
                    break;
                };
                self.own.remove(&least.clone());
            }
            self.own.insert(key.clone(), Counter { total: V::default(), worth, grown: now });
        }
    }

    /// `until` is the end of the time that they stand for.
    pub fn add(&mut self, amounts: &BTreeMap<K, V>, scale: f64, until: Instant) {
        for (key, amount) in amounts {
            match self.own.get_mut(key) {
                Some(counter) => {
                    counter.total.add(amount, scale);
                    counter.grown = until;
                }
                None => self.rest.1.add(amount, scale),
            }
        }
    }

    pub fn expire(&mut self, now: Instant) {
        self.own.retain(|_, counter| now.saturating_duration_since(counter.grown) < EXPIRY);
    }

    pub fn totals(&self) -> impl Iterator<Item = (&K, &V)> {
        let own = self.own.iter().map(|(key, counter)| (key, &counter.total));
        own.chain([(&self.rest.0, &self.rest.1)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REST: u32 = u32::MAX;

    fn totals(capped: &Capped<u32, f64>) -> BTreeMap<u32, f64> {
        capped.totals().map(|(key, total)| (*key, *total)).collect()
    }

    #[test]
    fn under_churn_the_cap_holds_nothing_is_lost_or_falls_and_a_latecomer_that_matters_gets_in() {
        let (mut capped, now) = (Capped::new(5, (REST, 0.0)), Instant::now());
        let mut random = fastrand::Rng::with_seed(1);
        for spell in 0..200 {
            let mut amounts =
                BTreeMap::from_iter((0..20).map(|_| (random.u32(1..500), random.f64())));
            amounts.extend((spell >= 100).then_some((0, 3.0)));
            capped.admit(&amounts, now);
            let before = totals(&capped);
            capped.add(&amounts, 2.0, now);
            let after = totals(&capped);
            let growth = after.iter().map(|(key, total)| total - before[key]);
            assert!(after.len() <= 6 && growth.clone().all(|growth| growth >= 0.0));
            assert!((growth.sum::<f64>() - 2.0 * amounts.values().sum::<f64>()).abs() < 1e-6);
        }
        assert_eq!(totals(&capped)[&0], 600.0);
    }

    #[test]
    fn a_trifle_gets_no_counter_and_one_goes_ten_minutes_after_it_last_grew() {
        let (mut capped, start) = (Capped::new(5, (REST, 0.0)), Instant::now());
        capped.admit(&[(1, 1.0), (2, 1.0), (3, 0.001)].into(), start);
        assert_eq!(Vec::from_iter(totals(&capped).into_keys()), [1, 2, REST]);
        capped.add(&[(2, 1.0)].into(), 1.0, start + EXPIRY / 2);
        capped.expire(start + EXPIRY);
        assert_eq!(totals(&capped), [(2, 1.0), (REST, 0.0)].into());
    }
}
