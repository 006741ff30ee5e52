//! Keeps a long run's memory flat. The limits are listed in docs/limits.md.

use std::cmp::Reverse;
use std::hash::Hash;

use c2c_model::Address;
use rustc_hash::FxHashMap;

use super::Profile;
use super::spot::Spot;
use super::tally::{LineTally, Place, RowKey, Tally, Touch};

const MAX_LINES: usize = 16_384;
const MAX_ROWS: usize = 100_000;
/// Past this, the live view covers fewer seconds.
const MAX_RECENT_ROWS: usize = 65_536;
const MAX_THREADS: usize = 8_192;
const MAX_SITES: usize = 32_768;
const MAX_EXECUTABLES: usize = 1_024;
const MAX_RECORDS: usize = 4_096;

impl Profile {
    /// What had to be given up, in words.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let dropped = (self.dropped_transfers > 0).then(|| {
            format!(
                "{} HITMs were on lines too cold to keep, and are only in the totals. A shorter run \
                 or a narrower target keeps them all.",
                self.dropped_transfers
            )
        });
        let folded =
            "To bound memory, lesser rows were totalled without their thread, CPU and callers.";
        dropped.into_iter().chain(self.folded_rows.then(|| folded.into()))
    }

    pub(super) fn trim(&mut self) {
        while self.closed.len() > 1
            && self.closed.iter().map(Tally::row_count).sum::<usize>() > MAX_RECENT_ROWS
        {
            self.closed.pop_front();
        }
        let before = (self.totals.lines.len(), self.totals.sites.len());
        self.trim_lines();
        self.trim_rows();
        let running = |tid| self.processes.is_running(tid);
        halve(&mut self.totals.threads, MAX_THREADS, |tid, thread| (running(*tid), thread.samples));
        halve(&mut self.totals.sites, MAX_SITES, |_, site| site.resolved);
        halve(&mut self.totals.executables, MAX_EXECUTABLES, |_, executable| executable.samples);
        let proof = &mut self.proof;
        halve(&mut proof.lines, MAX_RECORDS, |_, line| (line.ever_confirmed(), line.last_visit()));
        halve(&mut proof.sites, MAX_RECORDS, |_, site| (site.ever_confirmed(), site.last_visit()));
        halve(&mut proof.predecessors, MAX_RECORDS, |_, _| ());
        halve(&mut proof.lock_distances, MAX_RECORDS, |_, _| ());
        if before != (self.totals.lines.len(), self.totals.sites.len())
            || self.seconds.is_multiple_of(60)
        {
            self.sites.forget_unused();
        }
    }

    /// Drops the coldest lines. Their time at instructions that are known to contend moves to
    /// one line for each owner, which has no address and is never listed.
    fn trim_lines(&mut self) {
        let confirmed =
            |id: &Spot| self.proof.lines.get(id).is_some_and(|line| line.ever_confirmed());
        let worth =
            |id: &Spot, line: &LineTally| (confirmed(id), line.transfers, line.timer_samples);
        for (id, line) in halve(&mut self.totals.lines, MAX_LINES, worth) {
            self.dropped_transfers += line.transfers;
            for (key, row) in line.rows.into_iter().filter(|(key, _)| !key.is_hardware()) {
                let record = self.proof.sites.get(&(key.site.clone(), id.owner));
                if record.is_some_and(|record| record.ever_confirmed()) {
                    let rest = self.totals.lines.entry(Spot { offset: u64::MAX, ..id });
                    let rest = rest.or_insert_with(|| LineTally::new(Place::default()));
                    *rest.rows.entry(RowKey { offset: 0, callers: None, ..key }).or_default() +=
                        row;
                }
            }
        }
    }

    /// Totals each line's lesser rows across threads, CPUs and callers, those of ended threads
    /// first. No count is lost.
    fn trim_rows(&mut self) {
        let rows = self.totals.row_count();
        if rows <= MAX_ROWS {
            return;
        }
        self.folded_rows = true;
        for line in self.totals.lines.values_mut() {
            let keep = (line.rows.len() * MAX_ROWS / rows).max(2);
            if line.rows.len() <= keep {
                continue;
            }
            let running =
                |key: &RowKey| key.who.is_some_and(|who| self.processes.is_running(who.tid));
            line.rows.sort_by_cached_key(|key, row| Reverse((running(key), row.samples)));
            for (mut key, row) in line.rows.split_off(keep / 2) {
                (key.who, key.callers, key.returns) = (None, None, None);
                if let Touch::Hardware { physical, .. } = &mut key.touch {
                    *physical = Address::default();
                }
                *line.rows.entry(key).or_default() += row;
            }
            line.rows.shrink_to_fit();
        }
    }
}

/// Once a map is past its limit, takes out its less worthy half.
fn halve<K: Hash + Eq, V, W: Ord>(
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
