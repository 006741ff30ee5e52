//! Tracks which CPUs are online. One that goes offline loses its events, however soon it is back.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use c2c_model::Cpu;

/// The online CPUs. Each has the inode of a directory that sysfs creates anew whenever the CPU
/// comes online, which reveals a CPU that was offline in between.
pub struct OnlineCpus(BTreeMap<Cpu, Option<u64>>);

impl OnlineCpus {
    pub fn read() -> Result<Self> {
        let online = aya::util::online_cpus().map_err(|(_, error)| error);
        let online = online.context("cannot list CPUs; mount /sys")?;
        let with_mark = |cpu: u32| {
            let topology = std::fs::metadata(format!("/sys/devices/system/cpu/cpu{cpu}/topology"));
            (Cpu(cpu as u16), topology.ok().map(|directory| directory.ino()))
        };
        Ok(Self(online.into_iter().map(with_mark).collect()))
    }

    pub fn all(&self) -> Vec<Cpu> {
        self.0.keys().copied().collect()
    }

    pub fn has(&self, cpu: Cpu) -> bool {
        self.0.contains_key(&cpu)
    }

    /// Returns the CPUs that have stayed online since an earlier reading.
    pub fn throughout_since(&self, earlier: &Self) -> Vec<Cpu> {
        let stayed = self.0.iter().filter(|(cpu, mark)| earlier.0.get(cpu) == Some(mark));
        stayed.map(|(cpu, _)| *cpu).collect()
    }
}
