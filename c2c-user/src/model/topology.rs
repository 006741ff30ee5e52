//! Which CPUs and which physical memory belong to which NUMA node.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Address, Cpu, Node};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    pub nodes: Vec<NumaNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumaNode {
    pub id: Node,
    pub cpus: Vec<Cpu>,
    /// Physical addresses.
    pub memory: Vec<Range<Address>>,
}

impl Topology {
    pub fn node_of_cpu(&self, cpu: Cpu) -> Option<Node> {
        let node = self.nodes.iter().find(|node| node.cpus.contains(&cpu))?;
        Some(node.id)
    }

    pub fn node_of_memory(&self, physical: Address) -> Option<Node> {
        let holds = |node: &&NumaNode| node.memory.iter().any(|range| range.contains(&physical));
        Some(self.nodes.iter().find(holds)?.id)
    }
}
