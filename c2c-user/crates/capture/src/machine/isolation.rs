//! The CPUs that were set aside to run one task each, with no interruption.

use std::collections::BTreeSet;

use c2c_model::Cpu;

/// By `isolcpus`, or by `nohz_full`.
pub fn isolated() -> BTreeSet<Cpu> {
    listed("isolated").into_iter().chain(tickless()).collect()
}

/// Those whose scheduler tick stops while they run one task.
pub fn tickless() -> Vec<Cpu> {
    listed("nohz_full")
}

fn listed(name: &str) -> Vec<Cpu> {
    let list = std::fs::read_to_string(format!("/sys/devices/system/cpu/{name}"));
    list.ok().and_then(|list| Cpu::parse_list(&list)).unwrap_or_default()
}
