//! How often a line changes hands when nobody is watching.
//!
//! A hit costs its thread microseconds, so under a watchpoint an owner at 100 MHz and a visitor at
//! 10 kHz take turns like equals. Taking that cost out again shows their own pace.

use c2c_model::{Busyness, Hit, LineSize, Tid, WINDOW, WORD_HIT_LIMIT};
use rustc_hash::FxHashMap;

/// A transfer that seems to cost more than this, ten times a slow one, does not explain the time.
const LONGEST_TRANSFER_S: f64 = 2.5e-6;
/// The noise in a gap between hits.
const SHORTEST_GAP_S: f64 = 1e-7;

/// Whether the line moves often enough to matter to the thread that spends most time on it.
pub fn explains(hits: &[Hit], busyness: Busyness) -> bool {
    let mut threads: FxHashMap<Tid, Vec<&Hit>> = FxHashMap::default();
    hits.iter().for_each(|hit| threads.entry(hit.tid).or_default().push(hit));
    let trap =
        threads.values().filter_map(|own| typical_gap(own)).min_by(f64::total_cmp).unwrap_or(0.0);
    let seen = hits.first().zip(hits.last()).map(|(first, last)| last.time.since(first.time));
    let window = seen.unwrap_or_default().max(WINDOW).as_secs_f64();

    let (mut all, mut fastest, mut writes) = (0.0, 0.0f64, 0.0);
    for own in threads.values() {
        // A thread that used up a word's hits was watched only until then.
        let gap =
            typical_gap(own).filter(|_| used_up_a_word(own)).unwrap_or(window / own.len() as f64);
        let rate = 1.0 / (gap - trap).max(SHORTEST_GAP_S);
        all += rate;
        fastest = fastest.max(rate);
        writes += rate * own.iter().filter(|hit| hit.operand.kind.writes()).count() as f64
            / own.len() as f64;
    }
    // A thread that waits for the watched one only looks slow, and the timer knows better.
    let both_are_busy = busyness.second * 8.0 >= busyness.first;
    let transfers = if both_are_busy { writes } else { writes.min(all - fastest) };
    transfers * LONGEST_TRANSFER_S >= busyness.first
}

/// The mean, without the few gaps that an interrupt may have stretched.
fn typical_gap(own: &[&Hit]) -> Option<f64> {
    let mut gaps: Vec<_> =
        own.iter().zip(own.iter().skip(1)).map(|(a, b)| b.time.since(a.time)).collect();
    gaps.sort();
    gaps.truncate(gaps.len() - gaps.len() / 5);
    (!gaps.is_empty())
        .then(|| gaps.iter().sum::<std::time::Duration>().as_secs_f64() / gaps.len() as f64)
}

fn used_up_a_word(own: &[&Hit]) -> bool {
    let line = LineSize::LONGEST;
    let on = |word| own.iter().filter(|hit| line.word_of(hit.operand.address) == word).count();
    line.words().any(|word| on(word) >= WORD_HIT_LIMIT.into())
}
