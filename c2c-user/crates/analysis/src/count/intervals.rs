//! The open second, the last few and the totals, in bounded memory.

use std::cmp::Reverse;
use std::collections::VecDeque;

use c2c_model::{Address, LineSize, MemoryLine, Owner, Processes, Time};
use rustc_hash::FxHashSet;

use super::sites::Site;
use super::tally::{AccessKey, LineTally, Place, SampleTally, Touch};
use crate::evict::evict_coldest;

pub const RECENT_SECONDS: usize = 4;
const MAX_LINES: usize = 16_384;
const MAX_ROWS: usize = 100_000;
/// Past this, the live view covers fewer seconds.
const MAX_RECENT_ROWS: usize = 65_536;
const MAX_THREADS: usize = 8_192;
const MAX_SITES: usize = 32_768;
const MAX_EXECUTABLES: usize = 1_024;

/// What watchpoints have ever confirmed, which is the last to be evicted.
pub trait Confirmations {
    fn on_line(&self, line: MemoryLine) -> bool;
    fn at_site(&self, site: &Site, owner: Owner) -> bool;
}

#[derive(Debug, Default)]
pub struct Intervals {
    /// What batches are added to.
    open: SampleTally,
    /// The last few seconds, oldest first.
    closed: VecDeque<SampleTally>,
    /// Everything that was closed.
    totals: SampleTally,
    seconds: u64,
    /// HITMs and peer hits on lines that were too cold to keep.
    dropped_transfers: u64,
    folded_rows: bool,
}

impl Intervals {
    pub fn starting(start: Time) -> Self {
        Self {
            open: SampleTally::starting(start),
            totals: SampleTally::starting(start),
            ..Self::default()
        }
    }

    pub fn open(&mut self) -> &mut SampleTally {
        &mut self.open
    }

    pub fn totals(&self) -> &SampleTally {
        &self.totals
    }

    pub fn seconds(&self) -> u64 {
        self.seconds
    }

    /// The last second, and what has been drained since.
    pub fn fresh(&self) -> impl Iterator<Item = &SampleTally> {
        self.closed.back().into_iter().chain([&self.open])
    }

    /// The last few seconds, with the lines that matter and the other halves of their pairs.
    pub fn recent(
        &self,
        size: LineSize,
        matters: impl Fn(MemoryLine, &LineTally) -> bool,
    ) -> SampleTally {
        let lines = self.closed.iter().flat_map(|second| &second.lines);
        let wanted: FxHashSet<_> =
            lines.filter(|(id, line)| matters(**id, line)).map(|(id, _)| id.pair(size)).collect();
        let mut recent = SampleTally::starting(self.closed.front().unwrap_or(&self.open).start);
        for second in &self.closed {
            recent.absorb(second, |id| wanted.contains(&id.pair(size)));
        }
        recent
    }

    pub fn end_second(&mut self) {
        let second = self.close();
        self.totals.absorb(&second, |_| true);
        self.closed.push_back(second);
        let rows = |closed: &VecDeque<_>| closed.iter().map(SampleTally::row_count).sum::<usize>();
        while self.closed.len() > RECENT_SECONDS
            || self.closed.len() > 1 && rows(&self.closed) > MAX_RECENT_ROWS
        {
            self.closed.pop_front();
        }
    }

    pub fn finish(&mut self) {
        let last = self.close();
        // A recording is all one interval, and too large to copy.
        if self.seconds == 1 {
            self.totals = last;
        } else {
            self.totals.absorb(&last, |_| true);
        }
    }

    fn close(&mut self) -> SampleTally {
        self.seconds += 1;
        let next = SampleTally::starting(self.open.end);
        std::mem::replace(&mut self.open, next)
    }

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

    /// Returns whether any line or instruction was evicted from the totals.
    pub fn trim(&mut self, processes: &Processes, confirmed: &impl Confirmations) -> bool {
        let before = (self.totals.lines.len(), self.totals.sites.len());
        self.trim_lines(confirmed);
        self.trim_rows(processes);
        let running = |tid| processes.is_running(tid);
        evict_coldest(&mut self.totals.threads, MAX_THREADS, |tid, thread| {
            (running(*tid), thread.samples)
        });
        evict_coldest(&mut self.totals.sites, MAX_SITES, |_, site| site.resolved);
        evict_coldest(&mut self.totals.executables, MAX_EXECUTABLES, |_, executable| {
            executable.samples
        });
        before != (self.totals.lines.len(), self.totals.sites.len())
    }

    /// Drops the coldest lines. Their time at instructions that are known to contend moves to
    /// one line for each owner, which has no address and is never listed.
    fn trim_lines(&mut self, confirmed: &impl Confirmations) {
        let worth = |id: &MemoryLine, line: &LineTally| {
            (confirmed.on_line(*id), line.transfers, line.timer_samples)
        };
        for (id, line) in evict_coldest(&mut self.totals.lines, MAX_LINES, worth) {
            self.dropped_transfers += line.transfers;
            for (key, row) in line.rows.into_iter().filter(|(key, _)| !key.is_hardware()) {
                if confirmed.at_site(&key.site, id.owner) {
                    let rest = self.totals.lines.entry(MemoryLine { offset: u64::MAX, ..id });
                    let rest = rest.or_insert_with(|| LineTally::new(Place::default()));
                    *rest.rows.entry(AccessKey { offset: 0, callers: None, ..key }).or_default() +=
                        row;
                }
            }
        }
    }

    /// Totals each line's lesser rows across threads, CPUs and callers, those of ended threads
    /// first. No count is lost.
    fn trim_rows(&mut self, processes: &Processes) {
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
                |key: &AccessKey| key.who.is_some_and(|who| processes.is_running(who.tid));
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
