//! Keeps a long run's memory flat. The limits are listed in docs/internals/limits.md.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Shrinks a map that is past its limit to half of that limit. Returns the entries that it took
/// out, which are those of least worth.
pub fn evict_coldest<K: Hash + Eq, V, W: Ord>(
    map: &mut FxHashMap<K, V>,
    limit: usize,
    worth: impl Fn(&K, &V) -> W,
) -> Vec<(K, V)> {
    if map.len() <= limit {
        return Vec::new();
    }
    let mut entries: Vec<_> = std::mem::take(map).into_iter().collect();
    let cut = entries.len() - limit / 2;
    entries.select_nth_unstable_by_key(cut, |(key, value)| worth(key, value));
    map.extend(entries.drain(cut..));
    entries
}
