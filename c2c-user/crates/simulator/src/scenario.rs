//! Reads a scenario, which describes a program's threads and their accesses. The files are in
//! tests/simulation/scenarios.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::Path;

use anyhow::Result;
use c2c_model::AccessKind;
use serde::Deserialize;

use crate::machine::read_toml;

/// A program to simulate, as its TOML file gives it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(skip)]
    pub name: String,
    /// The sizes of the machines to run it on.
    pub cpus: Vec<u16>,
    /// The real program with the same pattern, in tests/workloads/manifest.rs.
    pub workload: Option<String>,
    /// Whether it is repeated, with memory of its own each time, until every CPU has a thread.
    #[serde(default)]
    pub fill: bool,
    pub threads: Vec<Team>,
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, ..read_toml(path)? })
    }

    /// Puts a load from the thread's own stack just before each access, and another just after it.
    /// Real code has such accesses near each other, and a late sample cannot tell them apart.
    pub fn with_stack_loads(mut self) -> Self {
        const STACKS: u32 = 0xe000_0000;
        const STACK_BYTES: u32 = 256;
        const TEAM_BYTES: u32 = 8 << 20;
        for (team, number) in self.threads.iter_mut().zip((0..64).cycle()) {
            let load = |work_ns, offset| LoopStep {
                work_ns,
                op: StepOp::Load,
                size: word(),
                at: STACKS + number * TEAM_BYTES + offset,
                per_thread: STACK_BYTES,
                rotate: 0,
                walk: None,
            };
            let among = |step: &LoopStep| {
                [load(step.work_ns, 0), LoopStep { work_ns: 0, ..*step }, load(0, 8)]
            };
            team.steps = team.steps.iter().flat_map(among).collect();
        }
        self
    }
}

/// A group of threads that run the same loop.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Team {
    /// The number of threads. By default there is one for each CPU that earlier teams have left
    /// idle.
    pub count: Option<NonZeroU16>,
    #[serde(default)]
    pub on: Pinning,
    /// How the threads alternate between work and sleep. By default they never sleep.
    pub duty: Option<SleepPattern>,
    /// The length of a turn, such as the time between two barriers. All turns end together.
    pub turn_us: Option<NonZeroU32>,
    /// How long they all sleep after each turn, as at a barrier.
    #[serde(default)]
    pub wait_us: u32,
    /// Whether each turn is run by a new thread.
    #[serde(default)]
    pub renewed: bool,
    /// Whether each is a process, with private memory at the same addresses as the others'.
    #[serde(default)]
    pub forked: bool,
    /// Whether its loop is left out of the program's rate of useful work.
    #[serde(default)]
    pub background: bool,
    pub steps: Vec<LoopStep>,
}

/// Says on which CPUs a team's threads run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pinning {
    /// On the CPUs with the fewest threads, lowest first.
    #[default]
    Spread,
    OneCpu,
    /// On the hyperthreads of one core.
    Siblings,
    /// On different sockets.
    Sockets,
}

/// The mean lengths of a thread's busy and sleeping periods. Both are exponentially distributed.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SleepPattern {
    pub busy_ms: NonZeroU32,
    pub asleep_ms: u32,
}

/// One step of a loop: some work in registers, and then one access. Its address is the sum of `at`,
/// the thread's number in its team times `per_thread`, and what `rotate` and `walk` add.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoopStep {
    #[serde(default)]
    pub work_ns: u32,
    pub op: StepOp,
    #[serde(default = "word")]
    pub size: u8,
    #[serde(default)]
    pub at: u32,
    #[serde(default)]
    pub per_thread: u32,
    /// If this is not zero, the team has blocks that lie this far apart. At each turn, every thread
    /// moves on to the block that the next thread had.
    #[serde(default)]
    pub rotate: u32,
    pub walk: Option<ArrayWalk>,
}

fn word() -> u8 {
    8
}

/// An array, of which each round of the loop takes one element.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArrayWalk {
    pub order: Order,
    pub count: NonZeroU32,
    pub stride: NonZeroU32,
}

/// The order in which a loop takes an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Random,
    /// In order of address, starting again at each turn.
    Sweep,
}

/// The kind of access that a step makes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepOp {
    Load,
    /// It goes into the store buffer, so its thread does not wait for the line.
    Store,
    /// A plain `counter++`.
    Add,
    Atomic,
    /// A compare-and-swap or an exchange.
    Swap,
}

impl StepOp {
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Load => AccessKind::Load,
            Self::Store => AccessKind::Store,
            Self::Add | Self::Atomic | Self::Swap => AccessKind::Rmw,
        }
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Atomic | Self::Swap)
    }
}
