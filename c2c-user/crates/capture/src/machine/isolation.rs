//! Lists the CPUs that were set aside to run one task each, with no interruption.

use std::collections::BTreeSet;

use c2c_model::Cpu;

/// Returns the CPUs that `isolcpus` or `nohz_full` lists.
pub fn isolated() -> BTreeSet<Cpu> {
    listed("isolated").into_iter().chain(tickless()).collect()
}

/// Returns the CPUs whose scheduler tick stops while they run one task.
pub fn tickless() -> Vec<Cpu> {
    listed("nohz_full")
}

fn listed(name: &str) -> Vec<Cpu> {
    super::files::cpu_list(format!("/sys/devices/system/cpu/{name}")).unwrap_or_default()
}
