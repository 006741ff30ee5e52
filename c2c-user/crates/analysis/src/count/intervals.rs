//! Keeps the current second, the last few seconds and the totals, in bounded memory.

use std::cmp::Reverse;
use std::collections::VecDeque;

use c2c_model::{Address, LineSize, MemoryLine, Owner, Pid, Processes, Time};
use c2c_report::MAX_EXECUTABLES;
use rustc_hash::{FxHashMap, FxHashSet};

use super::charge::ChargeKey;
use super::tally::{AccessInfo, AccessKey, Accessor, LineTally, SampleTally};
use crate::evict::evict_coldest;

/// How many seconds the live view covers.
pub const RECENT_SECONDS: usize = 4;
const MAX_LINES: usize = 16_384;
const MAX_ROWS: usize = 100_000;
/// Past this, the live view covers fewer seconds.
const MAX_RECENT_ROWS: usize = 65_536;
const MAX_THREADS: usize = 8_192;
const MAX_SITES: usize = 32_768;
/// The owner of the lines that stand for dropped ones. No process has this id.
const DROPPED: Owner = Owner::Process(Pid(u32::MAX), Time(0));

/// The tallies of a run: one for each of its latest seconds, and one for its totals.
#[derive(Debug, Default)]
pub struct Intervals {
    /// The current second, which batches are added to.
    open: SampleTally,
    /// The last few seconds, oldest first.
    closed: VecDeque<SampleTally>,
    /// The sum of all the seconds that have ended.
    totals: SampleTally,
    seconds: u64,
    /// HITMs and peer hits on lines that were too cold to keep.
    dropped_transfers: u64,
    folded_rows: bool,
}

impl Intervals {
    pub fn starting(start: Time) -> Self {
        let empty = || SampleTally::starting(start);
        Self { open: empty(), totals: empty(), ..Self::default() }
    }

    pub fn open(&mut self) -> &mut SampleTally {
        &mut self.open
    }

    /// Returns the current second.
    pub fn latest(&self) -> &SampleTally {
        &self.open
    }

    pub fn totals(&self) -> &SampleTally {
        &self.totals
    }

    pub fn seconds(&self) -> u64 {
        self.seconds
    }

    /// Returns the last whole second, and the current one.
    pub fn fresh(&self) -> impl Iterator<Item = &SampleTally> {
        self.closed.back().into_iter().chain([&self.open])
    }

    /// Returns the sum of the last few seconds, with the lines that matter and the other halves of
    /// their pairs.
    pub fn recent(&self, size: LineSize) -> SampleTally {
        let lines = self.closed.iter().flat_map(|second| &second.lines);
        let wanted: FxHashSet<_> =
            lines.filter(|(_, line)| line.matters()).map(|(id, _)| id.pair(size)).collect();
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

    /// Returns notes on what had to be given up to bound memory.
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

    /// Brings the totals within their limits. Returns whether any line or instruction was evicted.
    pub fn trim(&mut self, processes: &Processes) -> bool {
        let before = (self.totals.lines.len(), self.totals.sites.len());
        self.trim_lines();
        self.trim_rows(processes);
        self.trim_charges(processes);
        let SampleTally { lines, sites, threads, executables, .. } = &mut self.totals;
        evict_coldest(threads, MAX_THREADS, |tid, it| (processes.is_running(*tid), it.samples));
        evict_coldest(sites, MAX_SITES, |_, site| site.resolved);
        evict_coldest(executables, MAX_EXECUTABLES, |_, executable| executable.samples);
        before != (lines.len(), sites.len())
    }

    /// Drops the coldest lines. Their waste moves to one line for each instruction, which has no
    /// address and is never listed.
    fn trim_lines(&mut self) {
        let worth = |id: &MemoryLine, line: &LineTally| {
            let waste: f64 = line.charges.values().map(|charge| charge.waste.all.estimate).sum();
            let evidence = (line.confirmed_windows > 0, line.transfers);
            (id.owner == DROPPED, evidence, waste as u64, line.timer_samples)
        };
        let dropped = evict_coldest(&mut self.totals.lines, MAX_LINES, worth);
        for (_, line) in dropped.into_iter().filter(|(id, _)| id.owner != DROPPED) {
            self.dropped_transfers += line.transfers;
            for (key, charge) in line.charges.into_iter().filter(|(_, it)| it.has_waste()) {
                let (offset, generation) = (key.site.serial(), Default::default());
                let rest = MemoryLine { owner: DROPPED, offset, generation };
                self.totals.lines.entry(rest).or_default().add_charges([(key, charge)]);
            }
        }
    }

    /// Totals the charges of ended threads, or of all if that is not enough.
    fn trim_charges(&mut self, processes: &Processes) {
        for spares_running in [true, false] {
            if self.totals.lines.values().map(|line| line.charges.len()).sum::<usize>() > MAX_ROWS {
                let fold = |key: ChargeKey| {
                    let tid = key.tid.filter(|tid| spares_running && processes.is_running(*tid));
                    ChargeKey { tid, ..key }
                };
                for line in self.totals.lines.values_mut() {
                    let charges = std::mem::take(&mut line.charges);
                    line.add_charges(charges.into_iter().map(|(key, charge)| (fold(key), charge)));
                }
            }
        }
    }

    /// Totals each line's lesser rows across threads, CPUs and callers, those of ended threads
    /// first. No count is lost, and each kind of access keeps two users, on which a verdict can
    /// turn.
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
            // The next samples show them again.
            line.addresses.clear();
            let running = |key: &AccessKey| key.tid().is_some_and(|tid| processes.is_running(tid));
            line.rows.sort_by_cached_key(|key, row| Reverse((running(key), row.samples)));
            let mut users: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for (mut key, row) in line.rows.split_off(keep / 2) {
                let users = users.entry((key.offset, key.kind())).or_default();
                let is_new = |who: &Accessor| users.iter().all(|it: &Accessor| it.tid != who.tid);
                key.who = key.who.filter(|who| users.len() < 2 && is_new(who));
                users.extend(key.who);
                (key.callers, key.returns) = (None, None);
                if let AccessInfo::Hardware { physical, .. } = &mut key.info {
                    *physical = Address::default();
                }
                *line.rows.entry(key).or_default() += row;
            }
            line.rows.shrink_to_fit();
        }
    }
}
