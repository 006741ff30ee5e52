//! The target's fork, exec, mmap and exit events, in order.

use std::collections::BTreeMap;

use anyhow::Result;
use c2c_model::Processes;
use c2c_model::{Cpu, Event, EventKind, Pid, Tid, Time};
use c2c_perf_record::Record;
use perf_event_open_sys::bindings::PERF_RECORD_LOST;
use rustc_hash::FxHashSet;

use super::ring::Ring;
use super::samplers::cannot_open;
use super::{Scope, existing};

#[derive(Default)]
pub struct Tasks {
    rings: BTreeMap<Cpu, Ring>,
    /// Too new to pass on: an earlier event may still have been on its way into another ring.
    held_back: Vec<Event>,
    /// Followed, but not in the profile yet.
    new: FxHashSet<Pid>,
    /// Since the last overflow, these have been read from /proc again.
    reread: Option<FxHashSet<Pid>>,
    pub overflowed: bool,
    may_lack_exits: bool,
    /// Whether any program that starts may be a target. One could end before /proc is read.
    follows_every_exec: bool,
}

impl Tasks {
    pub fn new(scope: &Scope) -> Self {
        Self { follows_every_exec: *scope != Scope::Processes, ..Self::default() }
    }

    pub fn keep_only(&mut self, cpus: &[Cpu]) {
        self.rings.retain(|cpu, _| cpus.contains(cpu));
    }

    pub fn cover(&mut self, online: &[Cpu]) -> Result<()> {
        for &cpu in online {
            if let std::collections::btree_map::Entry::Vacant(entry) = self.rings.entry(cpu) {
                entry.insert(
                    Ring::open(cpu).map_err(|error| cannot_open("for mappings", cpu, &error))?,
                );
            }
        }
        Ok(())
    }

    /// For a process whose birth is in the rings.
    pub fn follow(&mut self, pid: Pid) {
        self.new.insert(pid);
    }

    /// For a process that runs already. Its children would go unnamed until it is first sampled.
    pub fn adopt(&mut self, pid: Pid) {
        self.follow(pid);
        self.held_back.extend(existing::events(pid, Time(0)));
    }

    /// Looks in /proc for the ends that the rings have not reported: those of mappings, and after
    /// an overflow those of threads. They would otherwise pile up.
    pub fn look_for_ends(&mut self, known: &Processes) {
        for pid in known.in_need_of_check() {
            let time = crate::clock::now();
            let mapped: Vec<_> =
                existing::mappings(pid).iter().map(|it| it.start..it.end).collect();
            if !mapped.is_empty() {
                let kind = EventKind::StillMapped(mapped);
                self.held_back.push(Event { time, pid, tid: Tid(pid.0), kind });
            }
        }
        if std::mem::take(&mut self.may_lack_exits) {
            let gone =
                known.running_threads().filter(|&(pid, tid)| !existing::has_thread(pid, tid));
            let exit =
                |(pid, tid)| Event { time: crate::clock::now(), pid, tid, kind: EventKind::Exit };
            self.held_back.extend(gone.map(exit));
        }
    }

    /// The events of known processes and their children. Any of `sampled` that is still unknown
    /// after that is read from /proc.
    pub fn events(&mut self, known: &Processes, sampled: impl Iterator<Item = Pid>) -> Vec<Event> {
        let now = crate::clock::now();
        for ring in self.rings.values_mut() {
            for record in Record::all(&ring.take()) {
                if record.kind == PERF_RECORD_LOST {
                    (self.overflowed, self.may_lack_exits) = (true, true);
                    self.reread = Some(FxHashSet::default());
                }
                let time = record.body.0.last_chunk().map(|time| Time(u64::from_le_bytes(*time)));
                self.held_back.extend(time.and_then(|time| record.event(time)));
            }
        }
        self.held_back.sort_by_key(|event| event.time);
        let later =
            self.held_back.split_off(self.held_back.partition_point(|event| event.time <= now));
        let mut events = std::mem::replace(&mut self.held_back, later);

        let mut new = std::mem::take(&mut self.new);
        let is_known = |new: &FxHashSet<_>, pid| new.contains(&pid) || known.at(pid, now).is_some();
        events.retain(|event| {
            let joins = match event.kind {
                EventKind::Fork { parent, .. } => is_known(&new, parent),
                EventKind::Exec { .. } => self.follows_every_exec,
                _ => false,
            };
            if joins {
                new.insert(event.pid);
            }
            joins || is_known(&new, event.pid)
        });
        for pid in sampled {
            let stale = self.reread.as_mut().is_some_and(|reread| reread.insert(pid));
            if stale || !is_known(&new, pid) {
                new.insert(pid);
                events.extend(existing::events(pid, now));
            }
        }
        self.reread.take_if(|reread| reread.len() > 65_536);
        events
    }
}
