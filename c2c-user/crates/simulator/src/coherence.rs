//! Models which caches hold one line, and how long it takes to get it.
//!
//! A transfer has two halves. First comes the request, during which the holder goes on using the
//! line. Then the line travels, and nobody has it. Transfers of one line happen one after another.

use std::collections::VecDeque;

use c2c_model::{Cpu, Distance};
use rustc_hash::FxHashMap;

use crate::machine::{CpuTopology, Nanoseconds};

/// One CPU's read or write of the line, at an offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineRequest {
    pub cpu: Cpu,
    pub offset: u8,
    pub writes: bool,
}

/// One move of the line to another cache, and when it arrives there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub distance: Distance,
    /// Whether the access would have been a hit, had its bytes a line of their own.
    pub is_false: bool,
    /// Whether the line was modified in the other cache, which is what makes a HITM.
    pub was_modified: bool,
    pub arrival: Nanoseconds,
}

/// The state of one line under the cache coherence protocol.
pub struct Coherence {
    topology: CpuTopology,
    line: CacheState,
    /// The state that each accessed offset would have in a line of its own.
    apart: FxHashMap<u8, CacheState>,
    /// The accesses whose requests are under way, with when each is granted, in that order.
    requests: VecDeque<(Nanoseconds, LineRequest)>,
    /// When the line will be free to move again.
    free: Nanoseconds,
}

impl Coherence {
    /// Starts with the line in no cache, so that its first access is no transfer.
    pub fn new(topology: CpuTopology) -> Self {
        let (line, apart, requests, free) = Default::default();
        Self { topology, line, apart, requests, free }
    }

    /// Makes an access, and returns the transfer that it needs, if any. Accesses must come in time
    /// order.
    pub fn access(&mut self, time: Nanoseconds, access: LineRequest) -> Option<Transfer> {
        while let Some((_, granted)) = self.requests.pop_front_if(|(due, _)| *due <= time) {
            self.apply(granted);
        }
        let Some(holder) = self.line.must_ask(access) else {
            self.apply(access);
            return None;
        };
        let last_in_queue =
            self.requests.back().map(|(_, it)| it.cpu).filter(|it| *it != access.cpu);
        let distance = self.topology.distance(last_in_queue.unwrap_or(holder), access.cpu);
        let leg = self.topology.latencies()[distance] / 2.0;
        let granted = self.free.max(time + leg);
        self.free = granted + leg;
        self.requests.push_back((granted, access));
        let is_false = self.apart.entry(access.offset).or_default().must_ask(access).is_none();
        let was_modified = self.line.is_modified;
        Some(Transfer { distance, is_false, was_modified, arrival: self.free })
    }

    /// Grants every request now, as if each had been made in good time.
    pub fn settle(&mut self) {
        while let Some((_, granted)) = self.requests.pop_front() {
            self.apply(granted);
        }
    }

    fn apply(&mut self, access: LineRequest) {
        self.line.apply(access);
        self.apart.entry(access.offset).or_default().apply(access);
    }
}

#[derive(Default)]
struct CacheState {
    /// The caches that have a copy, with the last writer's first.
    holders: Vec<Cpu>,
    is_modified: bool,
}

impl CacheState {
    /// Returns a cache that has to answer before the access can go ahead, if there is one.
    fn must_ask(&self, access: LineRequest) -> Option<Cpu> {
        let other = self.holders.iter().copied().find(|holder| *holder != access.cpu);
        other.filter(|_| access.writes || !self.holders.contains(&access.cpu))
    }

    fn apply(&mut self, access: LineRequest) {
        if access.writes {
            self.holders.clear();
        }
        if !self.holders.contains(&access.cpu) {
            self.holders.push(access.cpu);
            self.is_modified = access.writes;
        }
    }
}
