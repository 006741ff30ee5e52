//! Who has one cache line, and how long it takes to get it.
//!
//! A transfer is a request, during which the holder goes on using the line, and then the line's
//! journey, during which nobody has it. Transfers of one line happen one after another.

use std::collections::VecDeque;

use c2c_model::Cpu;

use crate::machine::{CpuTopology, Distance, Nanoseconds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineRequest {
    pub cpu: Cpu,
    pub offset: u8,
    pub writes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub distance: Distance,
    /// Whether the access would have been a hit, had its bytes a line of their own.
    pub is_false: bool,
    /// Whether the line was modified in the other cache, which is what makes a HITM.
    pub was_modified: bool,
    pub arrival: Nanoseconds,
}

pub struct Coherence {
    topology: CpuTopology,
    line: Copies,
    /// The same for each offset that is accessed, as if it had a line of its own.
    apart: Vec<(u8, Copies)>,
    /// The accesses whose requests are under way, with when each is granted, in that order.
    requests: VecDeque<(Nanoseconds, LineRequest)>,
    /// When the line will be free to move again.
    free: Nanoseconds,
}

impl Coherence {
    /// No cache has the line, and its first access is no transfer.
    pub fn new(topology: CpuTopology) -> Self {
        Self {
            topology,
            line: Copies::default(),
            apart: Vec::new(),
            requests: VecDeque::new(),
            free: 0.0,
        }
    }

    /// `None` for a hit. Accesses must come in time order.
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
        let leg = self.topology.latency(distance) / 2.0;
        let granted = self.free.max(time + leg);
        self.free = granted + leg;
        self.requests.push_back((granted, access));
        let is_false = self.alone(access.offset).must_ask(access).is_none();
        Some(Transfer {
            distance,
            is_false,
            was_modified: self.line.is_modified,
            arrival: self.free,
        })
    }

    /// Grants every request now, as if each had been made in good time.
    pub fn settle(&mut self) {
        while let Some((_, granted)) = self.requests.pop_front() {
            self.apply(granted);
        }
    }

    fn apply(&mut self, access: LineRequest) {
        self.line.apply(access);
        self.alone(access.offset).apply(access);
    }

    fn alone(&mut self, offset: u8) -> &mut Copies {
        let index = self.apart.iter().position(|(it, _)| *it == offset).unwrap_or_else(|| {
            self.apart.push((offset, Copies::default()));
            self.apart.len() - 1
        });
        &mut self.apart[index].1
    }
}

#[derive(Default)]
struct Copies {
    /// The caches that have one, the last writer's first.
    holders: Vec<Cpu>,
    is_modified: bool,
}

impl Copies {
    /// A cache that has to answer before the access can go ahead.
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
