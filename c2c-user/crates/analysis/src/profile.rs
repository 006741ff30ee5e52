//! Joins the counted samples, the results of watchpoints and the timeline into all that is known of
//! a run.

use std::time::Duration;

use c2c_model::{
    Address, Batch, Code, LineSize, Observation, Pace, Pid, Processes, Run, SampleRow, Site, Time,
    distinct_code,
};

use crate::access_times::AccessTimes;
use crate::count::{AccessKey, Intervals, SampleTally, Sites, TallyWriter, late};
use crate::timeline::WasteHistory;
use crate::waste::charge_second;
use crate::watch::{TrapCost, WatchHistory, WatchResults};

/// Sites that nothing refers to are looked for this often, and after each eviction.
const SWEEP_SECONDS: u64 = 60;

/// All that is known of a run. It is built from observations alone, and stays bounded in size
/// however long the run is.
#[derive(Debug)]
pub struct Profile {
    processes: Processes,
    sites: Sites,
    pub(crate) intervals: Intervals,
    pub(crate) watched: WatchResults,
    pub(crate) timeline: WasteHistory,
    /// It is zero in a run without the timer.
    pub(crate) timer_period: Duration,
    pub(crate) pace: Pace,
}

impl Profile {
    pub fn new(run: &Run) -> Self {
        Self {
            processes: Processes::new(run.geometry.line),
            sites: Sites::default(),
            intervals: Intervals::starting(run.started),
            watched: WatchResults::new(AccessTimes(run.caches.clone())),
            timeline: WasteHistory::default(),
            timer_period: run.timer_period.unwrap_or_default(),
            pace: Pace::FULL,
        }
    }

    pub fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::Batch(batch) => self.add(batch),
            Observation::SecondEnded => self.end_second(),
            Observation::Paced(pace) => self.pace = *pace,
            Observation::TrapTried(cost) => self.watched.trap = TrapCost::tried(*cost),
        }
    }

    pub fn add(&mut self, batch: &Batch) {
        batch.events.iter().for_each(|event| self.processes.apply(event));
        let Self { processes, sites, intervals, watched, .. } = self;
        let mut writer = TallyWriter { processes, sites, tally: intervals.open() };
        batch.visits.iter().for_each(|visit| watched.add(visit, &mut writer));
        let rows = late::settle(&batch.rows, |row, operand| self.contends(row, operand.address));
        let Self { processes, sites, intervals, watched, pace, .. } = self;
        let mut writer = TallyWriter { processes, sites, tally: intervals.open() };
        writer.add_batch(batch, &rows, *pace, &watched.walks);
    }

    /// Returns whether an access is contended, by the windows on its line, or else by those on its
    /// instruction's other lines.
    fn contends(&self, row: &SampleRow, address: Address) -> bool {
        let line = self.processes.line(row.pid, address, row.first);
        let own = self.watched.of_line(line).filter(|history| history.is_conclusive());
        let of_site =
            || self.watched.of_site(self.known_site(row.pid, row.code, row.first)?, line.owner);
        own.or_else(of_site).is_some_and(WatchHistory::confirms)
    }

    /// Closes a second of a live run, and forgets what a long run cannot afford to keep.
    pub fn end_second(&mut self) {
        self.processes.forget_before(self.intervals.open().start);
        self.charge_second();
        self.intervals.end_second();
        let evicted = self.intervals.trim(&self.processes);
        self.watched.trim();
        if evicted || self.intervals.seconds().is_multiple_of(SWEEP_SECONDS) {
            self.sites.forget_unused();
        }
    }

    /// Brings the totals up to date after the last batch. Unlike `end_second`, it drops nothing.
    pub fn finish(&mut self) {
        // A recording is all one interval.
        match self.intervals.seconds() {
            0 => charge_second(self.intervals.open(), &self.watched, self.timer_period),
            _ => self.charge_second(),
        }
        self.intervals.finish();
    }

    fn charge_second(&mut self) {
        charge_second(self.intervals.open(), &self.watched, self.timer_period);
        let (second, totals) = (self.intervals.latest(), self.intervals.totals());
        self.timeline.add(second, totals, !self.timer_period.is_zero());
    }

    pub fn processes(&self) -> &Processes {
        &self.processes
    }

    pub fn line_size(&self) -> LineSize {
        self.processes.line_size()
    }

    pub fn totals(&self) -> &SampleTally {
        self.intervals.totals()
    }

    /// Returns the last few seconds, without the many lines that cannot be part of a finding.
    pub fn recent(&self) -> SampleTally {
        self.intervals.recent(self.line_size())
    }

    /// Returns the instructions of the hardware samples that a report may judge or list. Their
    /// operands have to be decoded before the evidence is gathered.
    pub fn hardware_code<'a>(&self, tally: &'a SampleTally) -> Vec<&'a Code> {
        let has_hitms = |id| tally.lines.get(&id).is_some_and(|line| line.transfers > 0);
        let size = self.line_size();
        let lines =
            tally.lines.iter().filter(|(id, it)| it.shows_sharing() || has_hitms(id.partner(size)));
        let rows = lines.flat_map(|(_, line)| line.rows.keys()).filter(|key| key.is_hardware());
        distinct_code(rows.map(|key| &key.site))
    }

    /// Returns the JIT code on the lines that a report may list. A JVM can name it only while it
    /// runs.
    pub fn jit_code(&self) -> Vec<&Code> {
        let lines = self.totals().lines.values().filter(|line| line.shows_sharing());
        let sites = lines.flat_map(|line| line.rows.keys()).flat_map(AccessKey::path);
        distinct_code(sites.filter(|site| matches!(site.code, Some(Code::Jit { .. }))))
    }

    /// Returns the site of an instruction, or `None` if nothing has been counted at it yet.
    pub(crate) fn known_site(&self, pid: Pid, code: Address, time: Time) -> Option<&Site> {
        self.sites.get(&self.processes, pid, code, time)
    }
}
