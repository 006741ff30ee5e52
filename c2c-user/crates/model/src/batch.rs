//! Observations, and the batches of samples and events that most of them are. A batch is one drain
//! of the kernel's maps, or one part of a recording.

use std::fmt;
use std::num::NonZeroU8;
use std::ops::{AddAssign, Range};
use std::sync::Arc;
use std::time::Duration;

use c2c_ebpf::class::Class;
use serde::{Deserialize, Serialize};

use crate::{Address, Counters, Cpu, Mapping, Operand, Pid, Stack, Text, Tid, Time, Visit};

/// The most that all the counts in a file may add up to. It is far beyond any run, and small enough
/// that no sum of them overflows.
pub const MAX_TOTAL: u64 = 1 << 56;

/// One input to the analysis. A profile is made from these alone, and a journal stores them.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    Batch(Box<Batch>),
    /// A second has ended, and no later batch holds samples from before its end.
    SecondEnded,
    /// The timer has this pace in later batches. It changes only between two seconds.
    Paced(Pace),
    /// A watchpoint's trap took this long when it was tried, before any window.
    TrapTried(Duration),
}

/// How many of the run's timer periods pass between two samples. Each sample stands for that many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pace(pub NonZeroU8);

impl Pace {
    pub const FULL: Self = Self(NonZeroU8::MIN);

    pub fn periods(self) -> u32 {
        self.0.get().into()
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self::FULL
    }
}

impl From<Batch> for Observation {
    fn from(batch: Batch) -> Self {
        Self::Batch(Box::new(batch))
    }
}

/// The samples, watchpoint windows and events of a short time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    /// When the batch ends.
    pub time: Time,
    /// They are in time order, and are applied before the rows.
    pub events: Vec<Event>,
    pub rows: Vec<SampleRow>,
    pub visits: Vec<Visit>,
    /// What became of every timer sample, those in `rows` included.
    pub timer_samples: Samples,
    /// What became of every hardware sample, those in `rows` included.
    pub hardware_samples: Samples,
    /// Every hardware sample that was not lost, those in `rows` included.
    pub hardware: Counters,
}

/// A change to a process or a thread, such as a fork or a new mapping.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub kind: EventKind,
}

/// What happened in an [`Event`].
#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    /// A new process, or a new thread if `parent` is the event's own pid.
    Fork {
        parent: Pid,
        parent_thread: Tid,
    },
    Exec {
        name: Text,
    },
    Rename {
        name: Text,
    },
    Map(Arc<Mapping>),
    /// All that the process has mapped, in order. It is needed because no event reports an
    /// unmapping.
    StillMapped(Vec<Range<Address>>),
    /// The end of one thread.
    Exit,
}

/// Samples that agree in everything but their time.
#[derive(Clone, Debug, PartialEq)]
pub struct SampleRow {
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub first: Time,
    pub last: Time,
    /// The accessing instruction.
    pub code: Address,
    pub stack: Option<Stack>,
    /// As much of the stack as could be had without frame pointers.
    pub returns: Option<Stack>,
    pub count: u64,
    /// How many of the timer samples were taken while the same executable ran on another CPU too.
    pub in_parallel: u64,
    pub sampled: Sampled,
}

/// What the samples of a [`SampleRow`] caught their thread doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampled {
    /// Timer samples at a memory access.
    Access(Operand),
    /// Timer samples at a load that overwrote its own address, as a list walk does. The operand
    /// is where the loaded pointer leads.
    Chase(Operand),
    /// Timer samples that came before their instruction's recipe, which says how to find its data
    /// address.
    Early,
    /// Timer samples at an access whose address cannot be worked out.
    Unresolved,
    /// Timer samples at no memory access: they count as CPU time only.
    Elsewhere,
    /// Hardware samples of one address, with the sum of their latencies in cycles.
    Hardware { address: Address, class: Class, cycles: u64, physical: Option<Address> },
    /// Timer samples in code of a kind that we cannot decode.
    Undecodable,
    /// Timer samples at no memory access, but among accesses at which the timer would have stopped,
    /// had they stalled.
    Unstalled,
    /// Timer samples that land some instructions late, and so may be of any of several accesses.
    /// Those that `landed` at one address are dealt out among those accesses by chance.
    Nearby { operand: Operand, landed: Address },
}

/// A way to sample: the timer, watchpoints, or the hardware of Intel, AMD or Arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum SampleSource {
    Timer,
    Watchpoint,
    Pebs,
    Ibs,
    Spe,
}

impl SampleSource {
    pub fn is_hardware(self) -> bool {
        !matches!(self, Self::Timer | Self::Watchpoint)
    }
}

impl fmt::Display for SampleSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Timer => "timer",
            Self::Watchpoint => "watchpoints",
            Self::Pebs => "PEBS",
            Self::Ibs => "IBS",
            Self::Spe => "SPE",
        })
    }
}

/// What became of one source's samples: `total` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Samples {
    pub total: u64,
    pub on_lines: u64,
    /// Samples at no memory access, or on a line that showed no sign of being shared.
    pub not_admitted: u64,
    /// Samples whose data address is unknown.
    pub unresolved: u64,
    pub lost: u64,
}

impl AddAssign for Samples {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.on_lines += other.on_lines;
        self.not_admitted += other.not_admitted;
        self.unresolved += other.unresolved;
        self.lost = self.lost.saturating_add(other.lost);
    }
}
