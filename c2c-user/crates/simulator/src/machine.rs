//! The simulated machines, as tests/simulation/machines.toml describes them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use c2c_model::{ByDistance, Caches, Cpu, CpuCaches, LineSize, USUAL_WATCHPOINTS};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A time or a duration. Accesses take fractions of one.
pub type Nanoseconds = f64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machines {
    topologies: Vec<CpuTopology>,
    pub setups: Vec<SimSetup>,
}

impl Machines {
    pub fn read(path: &Path) -> Result<Self> {
        read_toml(path)
    }

    pub fn topology(&self, cpus: u16) -> Result<CpuTopology> {
        let found = self.topologies.iter().find(|topology| topology.cpus() == cpus);
        found.copied().with_context(|| format!("machines.toml has no topology of {cpus} CPUs"))
    }
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(toml::from_str(&std::fs::read_to_string(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// CPUs are numbered as Linux does: the first hyperthread of every core, and then the second.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CpuTopology {
    pub sockets: u16,
    pub cores_per_socket: u16,
    pub threads_per_core: u16,
    #[serde(default)]
    pub line_bytes: LineSize,
    /// An atomic operation on a line that is already in the cache.
    pub atomic_ns: Nanoseconds,
    /// A line's journey from another hyperthread of the core,
    pub sibling_ns: Nanoseconds,
    /// from another core of the socket,
    pub local_ns: Nanoseconds,
    /// and from another socket.
    pub remote_ns: Nanoseconds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distance {
    Sibling,
    Local,
    Remote,
}

impl CpuTopology {
    pub fn cores(&self) -> u16 {
        self.sockets.saturating_mul(self.cores_per_socket)
    }

    pub fn cpus(&self) -> u16 {
        self.cores().saturating_mul(self.threads_per_core)
    }

    pub fn distance(&self, from: Cpu, to: Cpu) -> Distance {
        match [from, to].map(|cpu| cpu.0 % self.cores()) {
            [a, b] if a == b => Distance::Sibling,
            [a, b] if a / self.cores_per_socket == b / self.cores_per_socket => Distance::Local,
            _ => Distance::Remote,
        }
    }

    /// As a calibration would find them.
    pub fn caches(&self) -> Caches {
        let place = |cpu| {
            let core = cpu % self.cores();
            (
                Cpu(cpu),
                CpuCaches { core: Cpu(core), last_level: Cpu(core - core % self.cores_per_socket) },
            )
        };
        let measured = |time: Nanoseconds| Some(Duration::from_nanos(time as u64));
        Caches {
            cpus: (0..self.cpus()).map(place).collect(),
            transfer: ByDistance([self.sibling_ns, self.local_ns, self.remote_ns].map(measured)),
            atomic: measured(self.atomic_ns),
        }
    }

    pub fn latency(&self, distance: Distance) -> Nanoseconds {
        match distance {
            Distance::Sibling => self.sibling_ns,
            Distance::Local => self.local_ns,
            Distance::Remote => self.remote_ns,
        }
    }
}

/// What a machine offers a profiler, and at what price.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SimSetup {
    pub name: String,
    /// What a thread loses to one watchpoint hit.
    pub trap_ns: Nanoseconds,
    /// What the profiler needs to open one watchpoint, and again to close it.
    pub open_ns: Nanoseconds,
    /// What it needs to switch on one thread's or one CPU's watchpoints.
    pub arm_ns: Nanoseconds,
    /// The share of timer samples at an access that land too late to be traced to it.
    pub skid: f64,
    pub pmu: Option<PmuKind>,
    #[serde(default = "usual_watchpoints")]
    pub watchpoints: usize,
    /// In place of the topology's.
    pub line_bytes: Option<LineSize>,
    /// Whether timer samples land two to four instructions after their access, as on Arm.
    #[serde(default)]
    pub lands_late: bool,
    /// Whether an atomic operation is a pair of exclusives, which a trap makes fail.
    #[serde(default)]
    pub exclusives: bool,
}

fn usual_watchpoints() -> usize {
    USUAL_WATCHPOINTS
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PmuKind {
    Pebs,
    Ibs,
}
