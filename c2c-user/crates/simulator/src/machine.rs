//! The simulated machines, as tests/simulation/machines.toml describes them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use c2c_model::{ByDistance, Caches, Cpu, CpuCaches, Distance, LineSize, USUAL_WATCHPOINTS};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A time or a duration. It is a float, since accesses take fractions of a nanosecond.
pub type Nanoseconds = f64;

/// The contents of machines.toml. A simulated machine is one topology under one setup.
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

/// A machine's CPUs, and the latencies between them. CPUs are numbered as Linux does: the first
/// hyperthread of every core, and then the second.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CpuTopology {
    pub sockets: u16,
    pub cores_per_socket: u16,
    pub threads_per_core: u16,
    #[serde(default)]
    pub line_bytes: LineSize,
    /// The time of an atomic operation on a line that is already in the cache.
    pub atomic_ns: Nanoseconds,
    /// The time of a transfer from another hyperthread of the same core.
    pub sibling_ns: Nanoseconds,
    /// The time of a transfer from another core of the same socket.
    pub local_ns: Nanoseconds,
    /// The time of a transfer from another socket.
    pub remote_ns: Nanoseconds,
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
            [a, b] if a == b => Distance::SameCore,
            [a, b] if a / self.cores_per_socket == b / self.cores_per_socket => Distance::SameCache,
            _ => Distance::Further,
        }
    }

    /// Describes the caches as a live run's calibration would find them.
    pub fn caches(&self) -> Caches {
        let place = |cpu| {
            let core = cpu % self.cores();
            let last_level = Cpu(core - core % self.cores_per_socket);
            (Cpu(cpu), CpuCaches { core: Cpu(core), last_level })
        };
        let measured = |time: Nanoseconds| Some(Duration::from_nanos(time as u64));
        Caches {
            cpus: (0..self.cpus()).map(place).collect(),
            transfer: ByDistance(self.latencies().0.map(measured)),
            atomic: measured(self.atomic_ns),
        }
    }

    pub fn latencies(&self) -> ByDistance<Nanoseconds> {
        ByDistance([self.sibling_ns, self.local_ns, self.remote_ns])
    }
}

/// The sources that a machine offers a profiler, and what they cost.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SimSetup {
    pub name: String,
    /// The time that a thread loses to one watchpoint hit.
    pub trap_ns: Nanoseconds,
    /// The time that the profiler needs to open one watchpoint, and again to close it.
    pub open_ns: Nanoseconds,
    /// The time that the profiler needs to switch on one thread's or one CPU's watchpoints.
    pub arm_ns: Nanoseconds,
    /// The share of timer samples at an access that land too late to be traced to it.
    pub skid: f64,
    pub pmu: Option<PmuKind>,
    #[serde(default = "usual_watchpoints")]
    pub watchpoints: usize,
    /// A line size that overrides the topology's.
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

/// The kind of hardware sampling that a machine has.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PmuKind {
    Pebs,
    Ibs,
}
