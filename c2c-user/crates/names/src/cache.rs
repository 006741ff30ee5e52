//! Keeps answers for as long as they are asked for.

use std::hash::Hash;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// An entry that nobody has asked for in this long may go.
const UNUSED: Duration = Duration::from_secs(10);
/// An answer that can change is asked for again at this age.
const STALE: Duration = Duration::from_secs(5);
const FIRST_SWEEP: usize = 4096;

/// A map from questions to answers, which also knows which questions are waiting for one.
pub struct Cache<K, V> {
    entries: FxHashMap<K, CacheEntry<V>>,
    sweep_at: usize,
}

struct CacheEntry<V> {
    answer: Option<V>,
    is_expired: bool,
    /// This is `None` while the question is in the queue.
    answered: Option<Instant>,
    used: Instant,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), sweep_at: FIRST_SWEEP }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    /// Returns the answer so far, and whether the caller has to ask the question. A `changeable`
    /// answer is asked for again when it gets old.
    pub fn get(&mut self, key: &K, changeable: bool) -> (Option<V>, bool) {
        self.get_at(key, changeable, Instant::now())
    }

    fn get_at(&mut self, key: &K, changeable: bool, now: Instant) -> (Option<V>, bool) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.used = now;
            let is_expired = std::mem::take(&mut entry.is_expired);
            let stale = entry.answered.take_if(|at| is_expired || changeable && now - *at > STALE);
            return (entry.answer.clone(), stale.is_some());
        }
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, entry| now - entry.used < UNUSED);
            self.sweep_at = FIRST_SWEEP.max(self.entries.len() * 2);
        }
        let entry = CacheEntry { answer: None, is_expired: false, answered: None, used: now };
        self.entries.insert(key.clone(), entry);
        (None, true)
    }

    pub fn peek(&self, key: &K) -> Option<&V> {
        self.entries.get(key)?.answer.as_ref()
    }

    pub fn answer(&mut self, key: &K, answer: V) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.answer = Some(answer);
            entry.answered = Some(Instant::now());
        }
    }

    /// Forgets a question that nobody has asked lately. Returns whether it did.
    pub fn withdraw_if_unused(&mut self, key: &K) -> bool {
        let is_unused = self.entries.get(key).is_none_or(|entry| entry.used.elapsed() > UNUSED);
        if is_unused {
            self.entries.remove(key);
        }
        is_unused
    }

    /// Marks the answered keys that are `wanted` as unanswered, and returns them. The caller has to
    /// ask them again.
    pub fn reopen(&mut self, wanted: impl Fn(&K) -> bool) -> Vec<K> {
        let entries = self.entries.iter_mut().filter(|(key, _)| wanted(key));
        entries.filter_map(|(key, entry)| entry.answered.take().map(|_| key.clone())).collect()
    }

    /// Marks every answer as out of date. Each is still returned until a new one arrives.
    pub fn expire(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.is_expired = true);
    }

    /// Counts every entry as just used, after a wait that may have been long.
    pub fn keep_all(&mut self) {
        let now = Instant::now();
        self.entries.values_mut().for_each(|entry| entry.used = now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_keep_changing_take_bounded_room_and_a_steady_one_stays() {
        let mut cache = Cache::default();
        let start = Instant::now();
        assert_eq!(cache.get_at(&0, false, start), (None, true));
        cache.answer(&0, "steady");
        for second in 1..300 {
            let now = start + Duration::from_secs(second);
            (0..500).for_each(|key| _ = cache.get_at(&(second * 500 + key), false, now));
            assert_eq!(cache.get_at(&0, false, now), (Some("steady"), false));
            assert!(cache.entries.len() < 12_000);
        }
    }

    #[test]
    fn a_changeable_answer_is_shown_while_it_is_asked_for_again() {
        let mut cache = Cache::default();
        cache.get(&0, true);
        cache.answer(&0, "old");
        let later = Instant::now() + STALE * 2;
        assert_eq!(cache.get_at(&0, true, later), (Some("old"), true));
        assert_eq!(cache.get_at(&0, true, later), (Some("old"), false));
    }
}
