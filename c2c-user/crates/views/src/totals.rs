//! What a set of accesses adds up to.

use c2c_model::{Address, Counters, Cpu, Latencies, Pid, Tid};
use c2c_report::Access;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Rank;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessTotals {
    pub timer_samples: u64,
    pub watch_hits: u64,
    pub counters: Counters,
    pub cycles: Latencies,
    pub threads: FxHashSet<(Option<Pid>, Option<Tid>)>,
    /// The CPUs that took hardware samples.
    pub cpus: FxHashMap<Cpu, CpuTotals>,
    /// Physical lines.
    pub physical: FxHashSet<Address>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuTotals {
    /// Those of the ranked kind.
    pub transfers: u64,
    pub stores: u64,
}

impl AccessTotals {
    pub(super) fn add(&mut self, access: &Access, rank: Rank, line_bytes: u64) {
        self.threads.insert((access.pid, access.tid));
        self.watch_hits += access.watch_hits;
        let Some(hardware) = &access.hardware else {
            self.timer_samples += access.samples;
            return;
        };
        self.counters += &*hardware.counters;
        self.cycles += &hardware.cycles;
        self.physical.extend(hardware.physical.iter().map(|at| Address(at.0 & !(line_bytes - 1))));
        if let Some(cpu) = access.cpu {
            let cpu = self.cpus.entry(cpu).or_default();
            cpu.transfers += rank.count(&hardware.counters);
            cpu.stores += hardware.counters.stores;
        }
    }

    /// Loads that were neither a HITM nor a peer hit.
    pub fn other_loads(&self) -> u64 {
        let c = &self.counters;
        c.loads.saturating_sub(c.ld_lcl_hitm() + c.ld_rmt_hitm() + c.peer())
    }
}

/// A share of nothing is 0.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}
