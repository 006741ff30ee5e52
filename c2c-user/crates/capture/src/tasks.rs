//! Collects the target's fork, exec, mmap and exit events in time order, from the rings and, where
//! they fall short, from /proc.

use std::time::Duration;

use anyhow::Result;
use c2c_model::{Cpu, Effort, Event, EventKind, Pid, Processes, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clock::{now, own_time};
use crate::rescan::ScanSchedule;
use crate::sideband::{RingContents, SidebandRings};
use crate::{TargetScope, proc};

/// No further process is read from /proc in a step that has spent this long on it.
const MAX_SCAN_TIME: Duration = Duration::from_millis(50);

/// The source of the target's process events.
#[derive(Default)]
pub struct Tasks {
    sideband: SidebandRings,
    /// Events that are too new to pass on, since an earlier one may still be on its way into
    /// another ring.
    held_back: Vec<Event>,
    /// The processes that are followed, but are not in the profile yet.
    new: FxHashSet<Pid>,
    scans: ScanSchedule,
    /// The processes that may have unmapped much memory, which no event reports.
    unchecked: Vec<Pid>,
    /// The last process to flood the rings with mappings of shared memory.
    sharing_flooder: Option<Pid>,
    may_lack_exits: bool,
    /// Whether any program that starts may be a target. One could end before /proc is read.
    follows_every_exec: bool,
    pub effort: Effort,
    pub gaps: Gaps,
}

/// The kinds of events that the run has missed at some time.
#[derive(Default)]
pub struct Gaps {
    /// Whether a ring of process events has overflowed.
    pub overflowed: bool,
    /// Whether mappings of data have come too fast to follow.
    pub flooded: bool,
    /// Whether a process's shared memory was unknown while another ran, which may have shared it.
    pub may_hide_sharing: bool,
}

impl Tasks {
    pub fn new(scope: &TargetScope) -> Self {
        Self { follows_every_exec: *scope != TargetScope::Processes, ..Self::default() }
    }

    pub fn keep_only(&mut self, cpus: &[Cpu]) {
        self.take_rings(now());
        self.sideband.keep_only(cpus);
    }

    /// Opens rings on these CPUs. `is_late` says that the target may have run on them already.
    pub fn cover(&mut self, cpus: &[Cpu], is_late: bool) -> Result<()> {
        if self.sideband.cover(cpus, now())? && is_late {
            self.note_gap();
            self.may_lack_exits = true;
        }
        Ok(())
    }

    /// Notes that the target may have run on a CPU without rings, so that /proc makes up for them.
    pub fn note_gap(&mut self) {
        self.scans.note_gap(now());
    }

    /// Follows a process whose fork is in the rings.
    pub fn follow(&mut self, pid: Pid) {
        self.new.insert(pid);
    }

    /// Follows a process that runs already. It is read from /proc at once, or else its children
    /// would go unnamed until it is first sampled.
    pub fn adopt(&mut self, pid: Pid) {
        self.follow(pid);
        let scan = proc::read(pid, Time(0), &Processes::default());
        self.scans.note_scan(pid, scan.lines, now());
        self.held_back.extend(scan.events);
    }

    /// Looks for the ends that the rings have not reported: those of mappings, and after an
    /// overflow those of threads. They would otherwise pile up.
    pub fn look_for_ends(&mut self, known: &Processes) {
        self.unchecked = known.in_need_of_check().collect();
        self.scans.keep_only(|pid| self.new.contains(&pid) || known.at(pid, now()).is_some());
        if self.effort == Effort::Full && std::mem::take(&mut self.may_lack_exits) {
            let gone = known.running_threads().filter(|&(pid, tid)| !proc::has_thread(pid, tid));
            let exit = |(pid, tid)| Event { time: now(), pid, tid, kind: EventKind::Exit };
            self.held_back.extend(gone.map(exit));
        }
    }

    /// Returns the new events of known processes and their children. Any of `sampled` that is still
    /// unknown after that, or is out of date, is read from /proc.
    pub fn events(&mut self, known: &Processes, sampled: impl Iterator<Item = Pid>) -> Vec<Event> {
        let now = now();
        self.take_rings(now);
        self.held_back.sort_by_key(|event| event.time);
        let later =
            self.held_back.split_off(self.held_back.partition_point(|event| event.time <= now));
        let mut events = std::mem::replace(&mut self.held_back, later);

        let mut new = std::mem::take(&mut self.new);
        let is_known = |new: &FxHashSet<_>, pid| new.contains(&pid) || known.at(pid, now).is_some();
        events.retain(|event| {
            let is_known_already = is_known(&new, event.pid);
            let begins = match event.kind {
                EventKind::Fork { parent, .. } => parent != event.pid && is_known(&new, parent),
                EventKind::Exec { .. } => self.follows_every_exec || is_known_already,
                _ => false,
            };
            if begins {
                new.insert(event.pid);
            }
            begins || is_known_already
        });
        let sampled: FxHashSet<_> = sampled.collect();
        let is_hidden = |pid: Pid| sampled.contains(&pid) && self.scans.is_stale(pid);
        self.gaps.may_hide_sharing |=
            sampled.len() > 1 && self.sharing_flooder.is_some_and(is_hidden);
        if self.effort == Effort::Full {
            // Anything that `known` has about a new process dates from before its fork or exec.
            let settled = sampled.into_iter().filter(|pid| !new.contains(pid));
            events.extend(self.read_from_proc(settled, known, now));
        }
        events
    }

    fn read_from_proc(
        &mut self,
        sampled: impl Iterator<Item = Pid>,
        known: &Processes,
        now: Time,
    ) -> Vec<Event> {
        let (unknown, mut others): (Vec<_>, Vec<_>) =
            sampled.partition(|pid| known.at(*pid, now).is_none());
        others.retain(|pid| self.scans.is_stale(*pid));
        others.append(&mut self.unchecked);
        let (mut events, mut start) = (Vec::new(), None);
        for (index, pid) in unknown.iter().copied().chain(others).enumerate() {
            if index < unknown.len() || self.scans.may_read(pid, now) {
                let start = *start.get_or_insert_with(own_time);
                if own_time().saturating_sub(start) > MAX_SCAN_TIME {
                    break;
                }
                let scan = proc::read(pid, now, known);
                self.scans.note_scan(pid, scan.lines, now);
                events.extend(scan.events);
            }
        }
        events
    }

    fn take_rings(&mut self, now: Time) {
        let RingContents { events, lacks_tasks, lacks_data, flooded } = self.sideband.take(now);
        if lacks_tasks || lacks_data || flooded {
            self.scans.note_gap(now);
        }
        self.may_lack_exits |= lacks_tasks;
        self.gaps.overflowed |= lacks_tasks;
        self.gaps.flooded |= lacks_data || flooded;
        if let Some((pid, shared)) = flooded.then(|| flooder(&events)).flatten() {
            self.scans.note_flood(pid, now);
            self.sharing_flooder = shared.then_some(pid);
        }
        self.held_back.extend(events);
    }
}

/// Returns the process that made most of these mappings, if any, and whether most of its own are
/// shared.
fn flooder(events: &[Event]) -> Option<(Pid, bool)> {
    let mut counts: FxHashMap<Pid, [usize; 2]> = FxHashMap::default();
    for event in events {
        if let EventKind::Map(mapping) = &event.kind {
            counts.entry(event.pid).or_default()[usize::from(mapping.shared)] += 1;
        }
    }
    let mut most =
        counts.into_iter().filter(|(_, [private, shared])| 2 * (private + shared) > events.len());
    most.next().map(|(pid, [private, shared])| (pid, shared > private))
}
