//! Keeps counters for a limited number of keys, and sums all the others under one key.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A counter that has not grown for this long is removed.
const EXPIRY: Duration = Duration::from_secs(600);
/// A new key has to weigh this many times more than the key that it displaces. Otherwise two keys
/// of like weight would take turns.
const MARGIN: f64 = 2.0;
/// This share of a key's weight is left after each spell.
const DECAY: f64 = 0.75;

/// What a counter adds up.
pub trait Amount: Default {
    /// A key that weighs less in a spell gets no counter. Otherwise each short-lived process would
    /// make a series.
    const MIN_WEIGHT: f64;

    /// Returns how much it deserves a counter of its own.
    fn weight(&self) -> f64;
    fn add(&mut self, other: &Self, scale: f64);
}

/// A plain number is seconds of waste.
impl Amount for f64 {
    /// This is half a percent of a core, over one spell.
    const MIN_WEIGHT: Self = 0.01;

    fn weight(&self) -> f64 {
        *self
    }

    fn add(&mut self, other: &Self, scale: f64) {
        *self += other * scale;
    }
}

/// Counters for the keys that weigh most, and one for the rest. No counter ever falls. One that is
/// removed takes its total along, so that the sum of their rates stays right.
pub struct CappedCounters<K, V> {
    cap: usize,
    own: BTreeMap<K, Counter<V>>,
    rest: (K, V),
}

struct Counter<V> {
    total: V,
    /// A moving average of its weight in recent spells.
    weight: f64,
    grown: Instant,
}

impl<K: Clone + Ord, V: Amount> CappedCounters<K, V> {
    /// Returns counters for up to `cap` keys. `rest` is the key and the first value of the counter
    /// for all others.
    pub fn new(cap: usize, rest: (K, V)) -> Self {
        Self { cap, own: BTreeMap::new(), rest }
    }

    /// Decides which of a new spell's keys get a counter.
    pub fn admit(&mut self, amounts: &BTreeMap<K, V>, now: Instant) {
        for (key, counter) in &mut self.own {
            let latest = amounts.get(key).map_or(0.0, V::weight);
            counter.weight = DECAY * counter.weight + (1.0 - DECAY) * latest;
            counter.grown = if latest > 0.0 { now } else { counter.grown };
        }
        let is_new = |key: &K| *key != self.rest.0 && !self.own.contains_key(key);
        let new = amounts.iter().filter(|(key, it)| is_new(key) && it.weight() >= V::MIN_WEIGHT);
        let mut new = Vec::from_iter(new.map(|(key, amount)| (key, amount.weight())));
        new.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (key, weight) in new {
            if self.own.len() >= self.cap {
                let lightest = self.own.iter().min_by(|a, b| a.1.weight.total_cmp(&b.1.weight));
                let Some((lightest, _)) = lightest.filter(|(_, it)| weight > MARGIN * it.weight)
                else {
                    break;
                };
                self.own.remove(&lightest.clone());
            }
            self.own.insert(key.clone(), Counter { total: V::default(), weight, grown: now });
        }
    }

    /// Adds a spell's amounts, multiplied by `scale`. They stand for a time that ends at `until`.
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

    fn totals(capped: &CappedCounters<u32, f64>) -> BTreeMap<u32, f64> {
        capped.totals().map(|(key, total)| (*key, *total)).collect()
    }

    #[test]
    fn under_churn_the_cap_holds_nothing_is_lost_or_falls_and_a_latecomer_that_matters_gets_in() {
        let (mut capped, now) = (CappedCounters::new(5, (REST, 0.0)), Instant::now());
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
        let (mut capped, start) = (CappedCounters::new(5, (REST, 0.0)), Instant::now());
        capped.admit(&[(1, 1.0), (2, 1.0), (3, 0.001)].into(), start);
        assert_eq!(Vec::from_iter(totals(&capped).into_keys()), [1, 2, REST]);
        capped.add(&[(2, 1.0)].into(), 1.0, start + EXPIRY / 2);
        capped.expire(start + EXPIRY);
        assert_eq!(totals(&capped), [(2, 1.0), (REST, 0.0)].into());
    }
}
