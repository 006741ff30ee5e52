//! The snapshot format: what `--json` prints and `-o` saves. Fields may be added, never renamed.

mod code;
mod cure;
mod merged;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Not;
use std::sync::Arc;

use c2c_model::{
    AccessKind, AddResult, Address, Argument, BuildId, ByteSet, Counters, Cpu, Distance, Estimate,
    EvidenceCounts, FieldName, FunctionCode, Language, Latencies, LineSize, Location, Machine,
    Nesting, Packing, Pid, SampleSource, Samples, Text, Tid, Topology, Verdict,
};
pub use code::*;
pub use cure::*;
pub use merged::*;
use serde::{Deserialize, Serialize};
pub use timeline::*;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Snapshot {
    pub version: u32,
    /// What was profiled, in words.
    #[serde(default)]
    pub target: Text,
    /// The name of the machine that it ran on.
    pub host: Option<Text>,
    #[serde(default)]
    pub machine: Machine,
    /// In UTC, such as `2026-03-01T09:30:00Z`.
    pub started_at: Option<Text>,
    /// That of the c2c-live which judged it.
    pub tool_version: Option<Text>,
    /// Whether the samples came from a perf.data file.
    #[serde(default)]
    pub from_recording: bool,
    pub sources: Vec<SampleSource>,
    pub duration_s: f64,
    /// The timer's samples, or the hardware's in a run without the timer.
    pub samples: Samples,
    pub hardware_samples: Option<Samples>,
    pub hardware: Option<Counters>,
    /// The hardware events, in perf's notation.
    #[serde(default)]
    pub events: Vec<Text>,
    /// The mean number of CPUs that the target kept busy.
    pub busy_cpus: Option<f64>,
    /// Why an empty result would mean "cannot see" rather than "nothing is contended".
    pub blind: Option<Text>,
    /// Whether the run was stopped before its command or its `--duration` had ended. The gate passes
    /// no such run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    /// Everything else that limits the result, each with its cure.
    #[serde(default)]
    pub notes: Vec<Text>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Worst first.
    pub lines: Vec<Line>,
    /// Lines with no verdict that perf's tables need: those whose HITMs make no finding,
    /// and the other halves of pairs of lines.
    #[serde(default)]
    pub other_lines: Vec<Line>,
    /// Busiest first. Empty without the timer.
    #[serde(default)]
    pub executables: Vec<Executable>,
    /// The threads that appear in `lines`.
    #[serde(default)]
    pub threads: Vec<Thread>,
    #[serde(default)]
    pub topology: Topology,
    /// The size of a cache line on the profiled machine. Without it, 64.
    #[serde(default)]
    pub line_bytes: LineSize,
    /// The files that its code and its global variables are in.
    #[serde(default)]
    pub binaries: Vec<Binary>,
    /// Unset for a perf.data file.
    pub timeline: Option<Timeline>,
    /// The source around the worst findings' accesses, in order.
    #[serde(default)]
    pub passages: Vec<Passage>,
    /// Given if it is a sum of runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
}

/// The lines that one cause explains.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Finding {
    /// The same for the same cause, across runs, rebuilds and hosts. Unset if it has no name of
    /// its own.
    pub id: Option<FindingId>,
    pub verdict: Verdict,
    /// The share of the target's CPU time that its transfers cost. Unset without the timer, and for
    /// an unconfirmed finding.
    pub waste_percent: Option<Estimate>,
    /// The share of the target's CPU time spent at these accesses. Not a speed-up.
    pub time_percent: Option<f64>,
    /// The same share for the thread that suffers most.
    pub worst_thread_percent: Option<f64>,
    /// The best estimate of the waste that a better layout removes. The gate judges this.
    pub false_percent: Option<f64>,
    /// How many transfers the waste stands for, at this machine's latency.
    pub transfers_per_second: Option<f64>,
    /// How far its lines mostly travel.
    pub distance: Option<Distance>,
    /// The advised cache lines for its worst line, each as a list of fields. A field with no name
    /// is given by its offset. Unset if no layout is known to help.
    pub layout: Option<Vec<Vec<Text>>>,
    pub object: Option<Text>,
    /// `object`, as a list.
    #[serde(default)]
    pub objects: Vec<Text>,
    /// Where its busiest written member or variable is declared.
    pub declared: Option<Location>,
    /// The lines that have a row in the snapshot, worst first. Two processes can each have a line
    /// at one address, so [`Line::finding`] is what ties the two together.
    pub lines: Vec<Address>,
    /// All its lines, of which a large array lists only the hottest.
    #[serde(default)]
    pub line_count: usize,
    /// The text of all its `cures`.
    pub advice: Option<Text>,
    /// The one that saves most comes first.
    #[serde(default)]
    pub cures: Vec<Cure>,
    #[serde(default)]
    pub evidence: EvidenceCounts,
    /// The timer samples behind `time_percent`, by executable.
    #[serde(default)]
    pub executables: Vec<Blame>,
    /// Only the worst findings have this, and `listings`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Costs>,
    /// The functions that make its accesses, busiest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listings: Vec<Listing>,
    /// In a sum of runs, those that had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Runs>,
}

impl Snapshot {
    /// Only the timer measures shares of CPU time.
    pub fn has_timer(&self) -> bool {
        self.sources.contains(&SampleSource::Timer)
    }
}

impl Finding {
    /// Its estimated waste, or else the time at its accesses.
    pub fn cost_percent(&self) -> Option<f64> {
        self.waste_percent.map(|waste| waste.estimate).or(self.time_percent)
    }

    /// That of the executable which has most of it.
    pub fn main_blame(&self) -> Option<&Blame> {
        self.executables.iter().max_by(|a, b| a.samples.total_cmp(&b.samples))
    }

    /// The part of `false_percent` that is in one of its executables, in that one's samples.
    pub fn false_samples(&self, blame: &Blame) -> f64 {
        let time = self.time_percent.filter(|time| *time > 0.0);
        let share = self.false_percent.zip(time).map_or(1.0, |(part, time)| part / time);
        blame.false_samples.unwrap_or(blame.samples * share)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FindingId(Text);

impl From<FindingId> for Text {
    fn from(id: FindingId) -> Self {
        id.0
    }
}

impl FindingId {
    /// By FNV-1a, since every release has to arrive at the same id.
    pub(crate) fn of(name: &str) -> Self {
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(format!("{:016x}", name.bytes().fold(0xcbf2_9ce4_8422_2325, mix)).into())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Blame {
    /// An [`Executable::path`].
    pub path: Text,
    /// Fractional, since samples are weighted by the confirmed share of windows.
    pub samples: f64,
    /// What a better layout saves, in the same unit. Only a sum has it, since only there can the
    /// executables differ in that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub false_samples: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Line {
    pub address: Address,
    /// Unset only in `other_lines`.
    pub verdict: Option<Verdict>,
    /// An index into `findings`.
    pub finding: Option<usize>,
    /// Equal for the two halves of one aligned pair of lines, and for nothing else in the snapshot.
    pub pair: Option<u32>,
    pub time_percent: Option<f64>,
    /// The variable or, on the heap, the type. Neighbouring variables are joined by ", ".
    pub object: Option<Text>,
    /// `object`, as a list.
    #[serde(default)]
    pub objects: Vec<Text>,
    pub object_bytes: Option<u64>,
    #[serde(default)]
    pub storage: Storage,
    /// The mapping and the line's offset in it, such as `[heap]+0x2c0`.
    pub mapping: Option<Text>,
    pub language: Option<Language>,
    /// Why a name is missing, and the cure.
    pub unnamed: Option<Text>,
    /// How its objects lie on the heap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packing: Option<Packing>,
    /// Whether it is a language runtime's own, such as a JVM's metadata.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub in_runtime: bool,
    /// Given if a name is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clues: Option<Clues>,
    /// The fields known to lie in this line, accessed or not.
    #[serde(default)]
    pub fields: Vec<Field>,
    #[serde(default)]
    pub evidence: EvidenceCounts,
    pub hardware: Option<Counters>,
    pub accesses: Vec<Access>,
    /// Kept only until its finding has advice.
    #[serde(skip)]
    pub nesting: Option<Arc<Nesting>>,
}

impl Line {
    /// The source lines of its accesses, each with those, busiest first.
    pub fn locations(&self) -> Vec<(&Location, Vec<&Access>)> {
        Access::ranked_by(&self.accesses, |access| access.location.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Field {
    /// Clipped to the line.
    pub offset: u8,
    pub size: u8,
    pub name: Text,
    /// `name`, as data.
    #[serde(default)]
    pub paths: FieldName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    Global,
    /// The `brk` heap, or private anonymous memory.
    Heap,
    Stack,
    Shared,
    Kernel,
    #[default]
    Unknown,
}

/// One instruction's accesses to one offset, by one thread on one CPU. Hardware samples get rows
/// of their own, so that counts from different sources are never added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Access {
    pub offset: u8,
    /// Unset where the instruction is unknown, or only the 8-byte word is.
    pub size: Option<u8>,
    pub kind: Option<AccessKind>,
    /// Whether it reaches into a neighbouring line. `offset` and `size` are of its part in this
    /// one.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub straddles: bool,
    /// Whether it is a load whose value is never used, such as a check for a null pointer.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub value_unused: bool,
    /// Whether its loop moves it along by a fixed step.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sweeps: bool,
    /// For an add to memory: what the code does with the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sum: Option<AddResult>,
    /// Accesses with different numbers belong in different cache lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advised_line: Option<u8>,
    pub pid: Option<Pid>,
    /// Unset for threads that ended and were totalled to bound memory.
    pub tid: Option<Tid>,
    pub cpu: Option<Cpu>,
    pub field: Option<Text>,
    /// `field`, as data.
    pub field_paths: Option<FieldName>,
    /// An index into its line's `clues.accesses`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clue: Option<u32>,
    /// The first function that is the user's own, from the accessing one outwards. All from here to
    /// `place` is about that function.
    pub symbol: Option<Text>,
    /// `file:line`.
    pub source: Option<Text>,
    /// `source`, with its full path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Arc<Location>>,
    /// Whether `source` is that of nearby code, since the compiler kept none for this.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub source_is_near: bool,
    /// The functions that `symbol` was inlined into, innermost first.
    #[serde(default)]
    pub inlined_into: Vec<Text>,
    pub code_address: Option<Address>,
    pub object_file: Option<Text>,
    /// Where the instruction is in `object_file`. Given only if it has no symbol.
    pub code_offset: Option<Address>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// The functions of locks and libraries that `symbol` made the access through, the accessing one
    /// first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Arc<[Frame]>>,
    /// Whether the accessing function, or another of those, is a lock's.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub in_lock: bool,
    /// Those of `symbol`, innermost first.
    pub callers: Option<Arc<[Frame]>>,
    /// Hardware samples if `hardware` is set, otherwise timer samples.
    pub samples: u64,
    #[serde(default)]
    pub watch_hits: u64,
    /// Those of the hits that were seen to write what was there already, and something else.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unchanged_hits: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub changed_hits: u32,
    pub hardware: Option<Box<HardwareAccess>>,
}

fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

impl Access {
    /// Their samples and their hits. It only ranks them: a side that never stalls has hits alone.
    pub fn weight<'a>(all: impl IntoIterator<Item = &'a Self>) -> (u64, u64) {
        all.into_iter().fold((0, 0), |(samples, hits), it| {
            (it.samples.saturating_add(samples), it.watch_hits.saturating_add(hits))
        })
    }

    /// The accesses with each key, busiest first.
    pub fn ranked_by<'a, Key: Ord>(
        all: impl IntoIterator<Item = &'a Self>,
        key: impl Fn(&'a Self) -> Option<Key>,
    ) -> Vec<(Key, Vec<&'a Self>)> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for access in all {
            key(access).into_iter().for_each(|key| groups.entry(key).or_default().push(access));
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_cached_key(|(_, group)| Reverse(Self::weight(group.iter().copied())));
        groups
    }

    pub fn writes(&self) -> bool {
        self.kind.is_some_and(AccessKind::writes)
    }

    pub fn bytes(&self) -> ByteSet {
        ByteSet::at(self.offset.cast_signed(), self.size.unwrap_or(1))
    }

    /// The function that it is shown at.
    pub fn frame(&self) -> Option<Frame> {
        Some(Frame {
            address: self.code_address?,
            symbol: self.symbol.clone(),
            source: self.source.clone(),
            object_file: self.object_file.clone(),
            code_offset: self.code_offset,
            place: self.place.clone(),
        })
    }

    /// The functions that it was made through, without one that was inlined into `symbol`.
    pub fn called(&self) -> impl Iterator<Item = &Frame> {
        let via = self.via.iter().flat_map(|via| via.iter());
        via.filter(|frame| Some(frame.address) != self.code_address)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HardwareAccess {
    #[serde(flatten)]
    pub counters: Arc<Counters>,
    #[serde(default)]
    pub cycles: Latencies,
    /// The distinct physical lines behind the address.
    #[serde(default)]
    pub physical: Arc<[Address]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Frame {
    pub address: Address,
    pub symbol: Option<Text>,
    pub source: Option<Text>,
    pub object_file: Option<Text>,
    /// Where the call is in `object_file`. Given only if it has no symbol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_offset: Option<Address>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

impl Frame {
    /// Its symbol, or else such as `postgres+0x43f7cb`, which is the same in every run.
    pub fn function(&self) -> Text {
        self.symbol.clone().unwrap_or_else(|| match (&self.object_file, self.code_offset) {
            (Some(file), Some(offset)) => format!("{file}+{offset}").into(),
            _ => self.address.to_string().into(),
        })
    }
}

/// A byte of one of the `binaries`, by its offset in the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Place {
    pub build_id: Arc<BuildId>,
    pub offset: Address,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Binary {
    pub path: Text,
    pub build_id: Option<Arc<BuildId>>,
    /// What to add to an offset in its code to get the linker's address.
    pub code_shift: Option<Address>,
    /// Why its code has no names, and the cure.
    pub unnamed: Option<Text>,
    /// If it has no debug information: the functions that would have named the heap's lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpts: Vec<FunctionCode>,
}

/// What a debug file needs to name a line's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Clues {
    /// For a global: a place in its binary's code, and the address that it was loaded at.
    pub image: Option<(Place, Address)>,
    pub accesses: Vec<Clue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Clue {
    /// Of the whole access, so negative if it starts in the line before.
    pub offset: i8,
    pub size: Option<u8>,
    pub instruction: Option<Place>,
    /// The calls that passed the address on, innermost first.
    pub leads: Vec<(Place, Argument)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Executable {
    pub path: Text,
    /// Timer samples.
    pub samples: u64,
    /// Those taken while this executable ran on another CPU too.
    pub parallel_samples: u64,
    /// Those whose data address is unknown.
    #[serde(default)]
    pub unresolved_samples: u64,
    /// Those at no access, but among accesses at which the timer would have stopped, had they stalled.
    #[serde(default)]
    pub unstalled_samples: u64,
    /// Those at its busiest line or instruction that nothing has cleared or convicted.
    #[serde(default)]
    pub unwatched_samples: u64,
    /// What its samples stand for. Those that were taken at a lower rate stand for more.
    pub cpu_seconds: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
    pub name: Option<Text>,
}
