//! The NUMA columns.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{Cpu, Node};
use itertools::Itertools;

use super::Value;
use crate::totals::{AccessTotals, CpuTotals, share_text};
use crate::{NodeFormat, Tables};

/// Lists the nodes that hold the data.
pub fn of_memory(tables: &Tables, totals: &AccessTotals) -> Value {
    let topology = &tables.report.topology;
    let nodes = totals.physical.iter().filter_map(|physical| topology.node_of_memory(*physical));
    let nodes: BTreeSet<_> = nodes.map(|node| node.0).collect();
    Value::Text(if nodes.is_empty() { "N/A".into() } else { ranges(nodes).into() })
}

/// Describes the nodes whose CPUs accessed the data.
pub fn of_cpus(tables: &Tables, totals: &AccessTotals) -> Value {
    let mut nodes = BTreeMap::<Node, Vec<(Cpu, CpuTotals)>>::new();
    for (&cpu, &counts) in BTreeMap::from_iter(&totals.cpus) {
        if let Some(node) = tables.report.topology.node_of_cpu(cpu) {
            nodes.entry(node).or_default().push((cpu, counts));
        }
    }
    let describe = |(node, cpus): (&Node, &Vec<(Cpu, CpuTotals)>)| match tables.display.node_format
    {
        NodeFormat::Ids => node.to_string(),
        NodeFormat::CpuLists => format!("{node}{{{}}}", ranges(cpus.iter().map(|(cpu, _)| cpu.0))),
        NodeFormat::Shares => {
            let transfers = cpus.iter().map(|(_, counts)| counts.transfers).sum();
            let transfers = share_text(transfers, tables.rank.count(&totals.counters));
            let stores =
                share_text(cpus.iter().map(|it| it.1.stores).sum(), totals.counters.stores);
            format!("{node}{{{:2} {transfers:>6} {stores:>6}}}", cpus.len())
        }
    };
    Value::text((!nodes.is_empty()).then(|| nodes.iter().map(describe).join(" ")))
}

/// Spells ascending numbers in the kernel's notation, such as `0-3,8`.
fn ranges(numbers: impl IntoIterator<Item = u16>) -> String {
    let numbers = Vec::from_iter(numbers);
    let mut runs = numbers.chunk_by(|a, b| b - a == 1).filter_map(|run| match run {
        [first, .., last] => Some(format!("{first}-{last}")),
        _ => run.first().map(u16::to_string),
    });
    runs.join(",")
}
