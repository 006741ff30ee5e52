//! The address at which each thread uses a line. A watchpoint is set on an address, and a process
//! can map the same shared memory at several.

use c2c_model::{Address, Pid, Tid};
use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::candidate::Candidate;

/// Chooses the address at which to watch a line in each thread.
pub struct Addresses<'a> {
    candidate: &'a Candidate<'a>,
    /// All the addresses at which each process has the line.
    mapped: FxHashMap<Pid, Vec<Address>>,
    /// The addresses that the latest samples show.
    sampled: FxHashMap<Tid, Address>,
}

impl<'a> Addresses<'a> {
    pub fn new(candidate: &'a Candidate<'a>) -> Self {
        Self { candidate, mapped: FxHashMap::default(), sampled: FxHashMap::default() }
    }

    pub fn note(&mut self, tid: Tid, address: Address) {
        self.sampled.insert(tid, address);
    }

    /// Returns the address that the thread was seen to use, or else any one of its process's, with
    /// the chance that it is the right one. Returns `None` if the process does not have the line.
    pub fn choose(&mut self, pid: Pid, tid: Tid, rng: &mut Rng) -> Option<(Address, f64)> {
        let Candidate { profile, sample, address, line, .. } = *self.candidate;
        let own = profile.line_size().line_of(address);
        let mapped = self.mapped.entry(pid).or_insert_with(|| {
            let mapped = profile.processes().addresses_of(line, pid);
            if mapped.is_empty() && pid == sample.pid { vec![own] } else { mapped }
        });
        let counted = || {
            let all = self.candidate.all_counts().filter_map(|it| it.addresses.get(&tid));
            all.copied().find(|it| mapped.contains(it))
        };
        let seen = (tid == sample.tid).then_some(own).or(self.sampled.get(&tid).copied());
        match (seen.or_else(counted), &mapped[..]) {
            (Some(address), _) | (None, &[address]) => Some((address, 1.0)),
            (None, all) => Some((*rng.choice(all)?, 1.0 / all.len() as f64)),
        }
    }
}
