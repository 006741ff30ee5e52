//! One drain of the kernel's maps, or one stretch of a recording.

use std::fmt;
use std::num::NonZeroU8;
use std::ops::{AddAssign, Range};
use std::sync::Arc;
use std::time::Duration;

use c2c_ebpf::class::Class;
use serde::{Deserialize, Serialize};

use super::{Address, Counters, Cpu, Mapping, Pid, Text, Tid, Time, Visit};

/// How a journal's file starts.
pub const JOURNAL_MAGIC: &[u8; 8] = b"C2CJOURN";
/// What all the counts in a file may add up to: far beyond any run, and small enough that no sum of
/// them overflows.
pub const MAX_TOTAL: u64 = 1 << 56;

/// All that a profile is made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    Batch(Box<Batch>),
    /// No later batch holds samples from before the second that has ended.
    SecondEnded,
    /// The timer's pace in later batches. It changes only between two seconds.
    Paced(Pace),
    /// What a watchpoint's trap cost when it was tried, before any window.
    TrapTried(Duration),
}

/// How many of the run's timer periods pass between two samples, and so what each stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// When the batch ends.
    pub time: Time,
    /// In time order, and applied before the rows.
    pub events: Vec<Event>,
    pub rows: Vec<SampleRow>,
    pub visits: Vec<Visit>,
    /// What became of every timer sample, those in `rows` included.
    pub timer_samples: Samples,
    /// The same for hardware samples.
    pub hardware_samples: Samples,
    /// Every hardware sample that was not lost, those in `rows` included.
    pub hardware: Counters,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// All that is mapped, in order. No event reports an unmapping.
    StillMapped(Vec<Range<Address>>),
    /// The end of one thread.
    Exit,
}

/// Code addresses, innermost first, starting with the sampled one.
pub type Stack = Arc<[Address]>;

/// Samples that agree in everything but their time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// Timer samples taken while the same executable ran on another CPU too.
    pub in_parallel: u64,
    pub sampled: Sampled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sampled {
    /// Timer samples at a memory access.
    Access(Operand),
    /// Timer samples at a load that overwrote its own address, as a list walk does. The operand
    /// is where the loaded pointer leads.
    Chase(Operand),
    /// Timer samples that came before their instruction's recipe.
    Early,
    /// Timer samples at an access whose address cannot be worked out.
    Unresolved,
    /// Timer samples at no memory access: they count as CPU time only.
    Elsewhere,
    Hardware {
        address: Address,
        #[serde(with = "crate::encoding::class")]
        class: Class,
        cycles: u64,
        physical: Option<Address>,
    },
    /// Timer samples in code of a kind that we cannot decode.
    Undecodable,
    /// As `Elsewhere`, but among accesses at which the timer would have stopped, had they stalled.
    Unstalled,
    /// Timer samples that land some instructions late, and so may be of any of several accesses.
    /// Those that `landed` at one address went to each by chance.
    Nearby { operand: Operand, landed: Address },
}

/// The memory that an instruction accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operand {
    pub address: Address,
    pub size: u8,
    pub kind: AccessKind,
    pub is_atomic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum AccessKind {
    Load,
    Store,
    Rmw,
}

impl AccessKind {
    pub fn writes(self) -> bool {
        self != Self::Load
    }
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Rmw => "rmw",
        })
    }
}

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
    /// Not at a memory access, or on a line that showed no sign of being shared.
    pub not_admitted: u64,
    /// The data address is unknown.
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
