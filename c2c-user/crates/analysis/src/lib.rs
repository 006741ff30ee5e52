//! Batches to lines, verdicts and findings. Pure: no BPF, files or terminals.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod conflicts;
mod group;
mod ingest;
mod judge;
mod long_window;
mod nominate;
mod pace;
mod processes;
mod proof;
mod sites;
mod space;
mod spot;
mod suspect;
mod tally;
#[cfg(test)]
mod tests;
mod trim;
mod visits;
mod window;

use std::collections::VecDeque;

use c2c_model::{Batch, Span, Time};
pub use group::{Group, JudgedLine};
pub use processes::Processes;
use rustc_hash::FxHashSet;
pub use sites::{Callers, Site};
pub use spot::{Owner, Spot};
pub use suspect::{Suspect, User};
pub use tally::{LineTally, RowKey, RowTally, Tally, Touch};
pub use window::confirms;

const RECENT_SECONDS: usize = 4;

#[derive(Debug, Default)]
pub struct Profile {
    processes: Processes,
    sites: sites::Sites,
    proof: proof::Proof,
    /// What batches are added to.
    open: Tally,
    /// The last few seconds, oldest first.
    closed: VecDeque<Tally>,
    /// Everything that was closed.
    totals: Tally,
    seconds: u64,
    /// HITMs and peer hits on lines that were too cold to keep.
    dropped_transfers: u64,
    folded_rows: bool,
}

impl Profile {
    pub fn starting(start: Time) -> Self {
        Self { open: Tally::starting(start), totals: Tally::starting(start), ..Self::default() }
    }

    /// For a recording, whose events are added before its first sample is known.
    pub fn start_at(&mut self, start: Time) {
        (self.open.start, self.totals.start) = (start, start);
    }

    pub fn processes(&self) -> &Processes {
        &self.processes
    }

    pub fn add(&mut self, batch: &Batch) {
        batch.events.iter().for_each(|event| self.processes.apply(event));
        batch.visits.iter().for_each(|visit| self.add_visit(visit));
        self.add_rows(&batch.rows);
        self.open.end = self.open.end.max(batch.time);
        self.open.timer_samples += batch.timer_samples;
        self.open.hardware_samples += batch.hardware_samples;
        self.open.hardware += &batch.hardware;
    }

    /// Closes a second of a live run, and forgets what a long run cannot afford to keep. No later
    /// batch may hold samples from before this second.
    pub fn end_second(&mut self) {
        let next = Tally::starting(self.open.end);
        let second = std::mem::replace(&mut self.open, next);
        self.totals.absorb(&second, |_| true);
        self.processes.forget_before(second.start);
        if self.closed.len() == RECENT_SECONDS {
            self.closed.pop_front();
        }
        self.closed.push_back(second);
        self.seconds += 1;
        self.trim();
    }

    /// Brings the totals up to date after the last batch. Unlike `end_second`, it drops nothing.
    pub fn finish(&mut self) {
        let next = Tally::starting(self.open.end);
        let last = std::mem::replace(&mut self.open, next);
        if self.seconds == 0 {
            self.totals = last;
        } else {
            self.totals.absorb(&last, |_| true);
        }
        self.seconds += 1;
    }

    pub fn totals(&self) -> &Tally {
        &self.totals
    }

    /// The last few seconds, without the many lines that cannot be part of a finding.
    pub fn recent(&self) -> Tally {
        let confirmed =
            |record: Option<&proof::Record>| record.is_some_and(|it| it.ever_confirmed());
        let matters = |id: &Spot, line: &LineTally| {
            line.overlaps > 0
                || line.transfers > 0
                || confirmed(self.proof.lines.get(id))
                || line
                    .rows
                    .keys()
                    .any(|key| confirmed(self.proof.sites.get(&(key.site.clone(), id.owner))))
        };
        let lines = self.closed.iter().flat_map(|second| &second.lines);
        let wanted: FxHashSet<_> =
            lines.filter(|(id, line)| matters(id, line)).map(|(id, _)| id.pair()).collect();
        let mut recent = Tally::starting(self.closed.front().unwrap_or(&self.open).start);
        self.closed
            .iter()
            .for_each(|second| recent.absorb(second, |id| wanted.contains(&id.pair())));
        recent
    }

    /// The contended lines of a tally, worst first.
    pub fn judge<'a>(&'a self, tally: &'a Tally, span: Span) -> Vec<Group<'a>> {
        judge::Judge { tally, proof: &self.proof, span }.groups()
    }
}
