//! What watchpoints have established, for each line and for each instruction.

use c2c_model::{
    Address, ByteSet, Hit, MemoryLine, Owner, Pid, Processes, Site, Time, Visit, Window,
};
use rustc_hash::FxHashMap;

use super::groups::{SweepCounts, TimedGroup, groups};
use super::{Trace, Transfers, TrapCost, VisitResult, WatchHistory};
use crate::access_times::AccessTimes;
use crate::coherence::{HitGroup, LineLayout, Replay};
use crate::constants::PROMPT_HANDOVER;
use crate::count::{ListWalks, TallyWriter};
use crate::evict::evict_coldest;

const MAX_HISTORIES: usize = 4_096;
const MAX_REPLAYS: usize = 512;

/// All that a run's watchpoints have shown.
#[derive(Debug, Default)]
pub struct WatchResults {
    pub access_times: AccessTimes,
    pub trap: TrapCost,
    lines: FxHashMap<MemoryLine, WatchHistory>,
    /// Visits to the lines of an instruction in one owner's memory. Each took its line from a
    /// recent sample, so together they stand for the lines that were never visited.
    sites: FxHashMap<(Site, Owner), WatchHistory>,
    replays: FxHashMap<MemoryLine, (Time, Replay)>,
    passes: FxHashMap<(Pid, Address), SweepCounts>,
    pub walks: ListWalks,
}

impl WatchResults {
    pub fn new(access_times: AccessTimes) -> Self {
        Self { access_times, ..Self::default() }
    }

    pub fn of_line(&self, line: MemoryLine) -> Option<&WatchHistory> {
        self.lines.get(&line)
    }

    pub fn of_site(&self, site: &Site, owner: Owner) -> Option<&WatchHistory> {
        self.sites.get(&(site.clone(), owner))
    }

    pub fn trace<'a>(
        &self,
        window: &'a Window,
        line: MemoryLine,
        processes: &Processes,
    ) -> Trace<'a> {
        Trace::new(window, processes.line_size(), self.trap, |hit| address_in(hit, line, processes))
    }

    pub fn transfers(&self, trace: &Trace) -> Transfers {
        let sweeps = |hit: &Hit| {
            hit.context.sweeps
                || self.passes.get(&(hit.pid, hit.code)).is_some_and(SweepCounts::show_a_sweep)
        };
        Transfers::of(trace, &self.access_times, sweeps)
    }

    /// Records what a visit showed, and adds the hits of its confirming window to the tally.
    pub fn add(&mut self, visit: &Visit, writer: &mut TallyWriter) {
        let Visit { time, pid, code, address, activity, .. } = *visit;
        let id = writer.processes.line(pid, address, time);
        visit.windows.iter().for_each(|window| self.trap.learn(window));
        let traces: Vec<_> =
            visit.windows.iter().map(|it| self.trace(it, id, writer.processes)).collect();
        for timed in traces.iter().flat_map(groups) {
            self.passes.entry((timed.first.pid, timed.first.code)).or_default().add(&timed);
        }
        let handover = traces.iter().filter_map(|trace| trace.serial_wait).max();
        let is_distorted = handover.is_some_and(|it| it < PROMPT_HANDOVER);
        let measured = traces.into_iter().map(|trace| (self.transfers(&trace), trace));
        let busiest = measured.max_by_key(|(transfers, trace)| {
            (transfers.confirm(), !trace.met_new_code, transfers.count, transfers.hit_limit_reached)
        });
        let transfers = busiest.as_ref().map(|(transfers, _)| *transfers).unwrap_or_default();
        // The hits of a quiet window take no part in any contention, so they are not counted.
        let confirming = busiest.filter(|_| transfers.confirm());
        let layout =
            confirming.and_then(|(_, trace)| self.lay_out(id, trace, &transfers, time, writer));
        let coverage = match transfers.confirm() {
            true => 1.0,
            false if is_distorted => 0.0,
            false => visit.coverage,
        };
        let removable = layout.as_ref().map(|layout| layout.removable);
        let result = VisitResult { time, activity: activity.line, coverage, transfers, removable };

        let mut hits = visit.windows.iter().flat_map(|window| &window.hits);
        let was_in_use = visit.windows.is_empty()
            || hits.any(|hit| address_in(hit, id, writer.processes).is_some());
        let own = self.lines.entry(id).or_default();
        let of_site = self.sites.entry((writer.site(pid, code, time), id.owner)).or_default();
        if !was_in_use || coverage == 0.0 {
            return [own, of_site].into_iter().for_each(|history| history.add_fruitless(time));
        }
        if !own.stands_alone() {
            of_site.add(VisitResult { activity: activity.instruction, ..result });
        }
        own.add(result);
        let line = writer.line(id, pid, address, time);
        line.windows += u64::from(!visit.windows.is_empty());
        line.confirmed_windows += u64::from(transfers.confirm());
        line.layout =
            layout.filter(|it| it.removable > 0.0).map(|it| it.lines).or(line.layout.take());
    }

    /// Adds a confirming window to what is known of its line, and finds the best layout for all of
    /// that.
    fn lay_out(
        &mut self,
        id: MemoryLine,
        mut trace: Trace,
        transfers: &Transfers,
        time: Time,
        writer: &mut TallyWriter,
    ) -> Option<LineLayout> {
        // The next window will know the bytes of code that was new.
        trace.hits.retain(|(hit, _)| hit.exact || !trace.met_new_code);
        trace.hits.iter().for_each(|(hit, _)| writer.add_hit(id, hit, &mut self.walks));
        let groups = groups(&trace).into_iter().map(|TimedGroup { group, first, .. }| match writer
            .site(first.pid, first.code, first.time)
            .is_in_c_library()
        {
            true => HitGroup { loaded: ByteSet::default(), ..group },
            false => group,
        });
        let (last_use, replay) = self.replays.entry(id).or_default();
        *last_use = time;
        let used = trace.hits.iter().map(|(_, bytes)| *bytes).collect();
        if transfers.hit_limit_reached && replay.forget_narrower(trace.watched, used) {
            self.lines.entry(id).and_modify(WatchHistory::outdate_layouts);
        }
        match transfers.are_many() && !trace.has_held_threads() {
            true => replay.add(trace.watched, groups.collect()),
            false => replay.add_piece(trace.watched, groups),
        }
        // Where only the word is known, other bytes can pass for the written ones.
        let writes = trace.hits.iter().filter(|(hit, _)| hit.exact && hit.operand.kind.writes());
        let written: ByteSet = writes.map(|(_, bytes)| *bytes).collect();
        let is_inexact =
            trace.hits.iter().any(|(hit, bytes)| !hit.exact && !(*bytes - written).is_empty());
        LineLayout::best(replay).filter(|layout| layout.removable > 0.0 || !is_inexact)
    }

    /// Drops the oldest results. What they said of the seconds so far is in those seconds' charges,
    /// and stays there.
    pub fn trim(&mut self) {
        let worth = |history: &WatchHistory| (history.ever_confirmed, history.last_visit());
        evict_coldest(&mut self.lines, MAX_HISTORIES, |_, line| worth(line));
        evict_coldest(&mut self.sites, MAX_HISTORIES, |_, site| worth(site));
        evict_coldest(&mut self.replays, MAX_REPLAYS, |_, (used, _)| *used);
        evict_coldest(&mut self.passes, MAX_HISTORIES, |_, passes| passes.groups);
        evict_coldest(&mut self.walks.predecessors, MAX_HISTORIES, |_, _| ());
    }
}

/// Returns where a hit's process has the line, if the hit was on it.
fn address_in(hit: &Hit, line: MemoryLine, processes: &Processes) -> Option<Address> {
    let (address, size) = (hit.operand.address, processes.line_size());
    let mut ends = [address].into_iter().chain(size.straddled(address, hit.operand.size));
    ends.find(|end| processes.line(hit.pid, *end, hit.time) == line).map(|end| size.line_of(end))
}
