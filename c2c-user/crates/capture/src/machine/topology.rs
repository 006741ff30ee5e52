//! This machine's NUMA nodes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use c2c_model::{Node, NumaNode, Topology};

use super::files::{cpu_list, numbered};

/// Reads the nodes from sysfs. There are none on a kernel without NUMA support.
pub fn read() -> Topology {
    read_from(Path::new("/sys/devices/system"))
}

fn read_from(system: &Path) -> Topology {
    let block_bytes = fs::read_to_string(system.join("memory/block_size_bytes")).ok();
    let block_bytes = block_bytes.and_then(|text| u64::from_str_radix(text.trim(), 16).ok());
    let node = |id: u16| {
        let directory = system.join(format!("node/node{id}"));
        let cpus = cpu_list(directory.join("cpulist"))?;
        let blocks = BTreeSet::from_iter(numbered(directory, "memory"));
        let memory = NumaNode::ranges(blocks, block_bytes.unwrap_or(0));
        Some(NumaNode { id: Node(id), cpus, memory })
    };
    let ids = BTreeSet::from_iter(numbered(system.join("node"), "node"));
    Topology { nodes: ids.into_iter().filter_map(node).collect() }
}

#[cfg(test)]
mod tests {
    use c2c_model::{Address, Cpu};

    use super::*;

    #[test]
    fn nodes_own_their_cpus_and_memory_blocks() {
        let system = tempfile::tempdir().unwrap();
        let path = |name: &str| system.path().join(name);
        for name in ["node0/memory0", "node0/memory1", "node0/memory10", "node2/memory2"] {
            fs::create_dir_all(path("node").join(name)).unwrap();
        }
        fs::create_dir(path("memory")).unwrap();
        fs::write(path("memory/block_size_bytes"), "8000000\n").unwrap();
        fs::write(path("node/node0/cpulist"), "0-1,4\n").unwrap();
        fs::write(path("node/node2/cpulist"), "\n").unwrap();

        let topology = read_from(system.path());
        assert_eq!(topology.nodes[0].cpus, [Cpu(0), Cpu(1), Cpu(4)]);
        assert_eq!(topology.nodes[0].memory.len(), 2, "adjacent blocks are joined");
        let node = |physical| topology.node_of_memory(Address(physical)).map(|node| node.0);
        let probes = [0x0fff_ffff, 0x1000_0000, 0x1800_0000, 0x5000_0000];
        assert_eq!(probes.map(node), [Some(0), Some(2), None, Some(0)]);
    }
}
