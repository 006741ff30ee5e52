//! The NUMA columns.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{Cpu, Node};

use super::Value;
use crate::totals::{AccessTotals, CpuTotals, percent};
use crate::{NodeFormat, Tables};

/// The nodes that hold the data.
pub fn of_memory(tables: &Tables, totals: &AccessTotals) -> Value {
    let topology = &tables.report.topology;
    let nodes = totals.physical.iter().filter_map(|physical| topology.node_of_memory(*physical));
    let nodes: BTreeSet<_> = nodes.map(|node| node.0).collect();
    Value::Text(if nodes.is_empty() { "N/A".into() } else { ranges(nodes).into() })
}

/// The nodes that accessed it.
pub fn of_cpus(tables: &Tables, totals: &AccessTotals) -> Value {
    let mut nodes = BTreeMap::<Node, Vec<(Cpu, CpuTotals)>>::new();
    for (&cpu, &counts) in BTreeMap::from_iter(&totals.cpus) {
        if let Some(node) = tables.report.topology.node_of_cpu(cpu) {
            nodes.entry(node).or_default().push((cpu, counts));
        }
    }
    let share = |part, whole| match whole {
        0 => "n/a".into(),
        _ => format!("{:.1}%", percent(part, whole)),
    };
    let describe = |(node, cpus): (&Node, &Vec<(Cpu, CpuTotals)>)| match tables.display.node_format
    {
        NodeFormat::Ids => node.to_string(),
        NodeFormat::CpuLists => format!("{node}{{{}}}", ranges(cpus.iter().map(|(cpu, _)| cpu.0))),
        NodeFormat::Shares => {
            let transfers = cpus.iter().map(|(_, counts)| counts.transfers).sum();
            let transfers = share(transfers, tables.rank.count(&totals.counters));
            let stores = share(cpus.iter().map(|cpu| cpu.1.stores).sum(), totals.counters.stores);
            format!("{node}{{{:2} {transfers:>6} {stores:>6}}}", cpus.len())
        }
    };
    let described: Vec<_> = nodes.iter().map(describe).collect();
    Value::text((!nodes.is_empty()).then(|| described.join(" ")))
}

/// Ascending numbers in the kernel's notation: `0-3,8`.
fn ranges(numbers: impl IntoIterator<Item = u16>) -> String {
    let numbers = Vec::from_iter(numbers);
    let runs = numbers.chunk_by(|a, b| b - a == 1).filter_map(|run| match run {
        [first, .., last] => Some(format!("{first}-{last}")),
        _ => run.first().map(u16::to_string),
    });
    runs.collect::<Vec<_>>().join(",")
}
