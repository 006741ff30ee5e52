//! Which CPUs and which physical memory belong to which NUMA node.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Address, Cpu, Node};

/// A machine's NUMA nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Topology {
    pub nodes: Vec<NumaNode>,
}

/// One NUMA node, with its CPUs and its memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NumaNode {
    pub id: Node,
    pub cpus: Vec<Cpu>,
    /// Its ranges of physical addresses.
    pub memory: Vec<Range<Address>>,
}

impl NumaNode {
    /// Joins the kernel's numbered memory blocks, given in order.
    pub fn ranges(blocks: impl IntoIterator<Item = u64>, block_bytes: u64) -> Vec<Range<Address>> {
        let mut ranges: Vec<Range<Address>> = Vec::new();
        for block in blocks {
            let start = Address(block.saturating_mul(block_bytes));
            let end = Address(start.0.saturating_add(block_bytes));
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
        }
        ranges
    }
}

impl Cpu {
    /// Reads the kernel's notation, such as `0-3,8`.
    pub fn parse_list(list: &str) -> Option<Vec<Self>> {
        let mut cpus = BTreeSet::new();
        for range in list.trim().split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = first.parse().ok()?..=last.parse().ok()?;
            if range.is_empty() {
                return None;
            }
            cpus.extend(range.map(Self));
        }
        Some(cpus.into_iter().collect())
    }
}

impl Topology {
    pub fn node_of_cpu(&self, cpu: Cpu) -> Option<Node> {
        Some(self.nodes.iter().find(|node| node.cpus.contains(&cpu))?.id)
    }

    pub fn node_of_memory(&self, physical: Address) -> Option<Node> {
        let holds = |node: &&NumaNode| node.memory.iter().any(|range| range.contains(&physical));
        Some(self.nodes.iter().find(holds)?.id)
    }
}
