//! What a set of accesses adds up to.

use c2c_model::{Address, Counters, Cpu, Latencies, Pid, Tid};
use c2c_report::Access;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Rank;

/// The totals of the accesses in one row of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessTotals {
    pub timer_samples: u64,
    pub watch_hits: u64,
    pub counters: Counters,
    pub cycles: Latencies,
    pub threads: FxHashSet<(Option<Pid>, Option<Tid>)>,
    /// The CPUs that took hardware samples.
    pub cpus: FxHashMap<Cpu, CpuTotals>,
    /// The physical cache lines behind the accesses.
    pub physical: FxHashSet<Address>,
}

/// The hardware samples that one CPU took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuTotals {
    /// Only transfers of the ranked kind count.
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

    /// Returns the number of loads that were neither a HITM nor a peer hit.
    pub fn other_loads(&self) -> u64 {
        let c = &self.counters;
        c.loads.saturating_sub(c.ld_lcl_hitm() + c.ld_rmt_hitm() + c.peer())
    }
}

/// Returns `part` as a percentage of `whole`, or 0 if that is 0.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// Spells `part` as a percentage of `whole`, or as "n/a" if that is 0.
pub fn share_text(part: u64, whole: u64) -> String {
    if whole == 0 { "n/a".into() } else { format!("{:.1}%", percent(part, whole)) }
}
