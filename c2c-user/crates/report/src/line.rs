//! A cache line, and the accesses that were seen on it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use c2c_model::{
    AccessKind, AddResult, Address, Argument, ByteSet, Counters, Cpu, EvidenceCounts, FieldName,
    Language, Latencies, Location, Nesting, Packing, Pid, PlacedField, Text, Tid, Verdict,
};
use serde::{Deserialize, Serialize};

use crate::spelling::spell_objects;
use crate::{BinaryOffset, Frame};

/// One cache line.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Line {
    pub address: Address,
    /// The verdict of its finding. It is unset only in `other_lines`.
    pub verdict: Option<Verdict>,
    /// An index into `findings`.
    pub finding: Option<usize>,
    /// An index into its finding's `parts`, if those are kept.
    pub part: Option<usize>,
    /// A number that only the two halves of one aligned pair of lines have in common.
    pub pair: Option<u32>,
    /// The share of the target's CPU time that was spent at its accesses.
    pub time_percent: Option<f64>,
    /// The variables or, on the heap, the types that it holds.
    pub objects: Vec<Text>,
    pub object_bytes: Option<u64>,
    pub storage: Storage,
    /// The mapping and the line's offset in it, such as `[heap]+0x2c0`.
    pub mapping: Option<Text>,
    pub language: Option<Language>,
    /// Why a name is missing, and how to get it.
    pub unnamed: Option<Text>,
    /// How its objects lie on the heap.
    pub packing: Option<Packing>,
    /// Whether it is a language runtime's own, such as a JVM's metadata.
    pub in_runtime: bool,
    /// If a name is missing, this is what to ask of a debug file later.
    pub deferred: Option<DeferredQuery>,
    /// The fields that are known to lie in this line, accessed or not.
    pub fields: Vec<PlacedField>,
    pub evidence: EvidenceCounts,
    pub hardware: Option<Counters>,
    pub accesses: Vec<Access>,
    /// The declarations of its objects. They are kept only until its finding has advice.
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub nesting: Option<Arc<Nesting>>,
}

impl Line {
    /// Spells its objects as one name, if it has any.
    pub fn object(&self) -> Option<Text> {
        spell_objects(&self.objects)
    }

    /// Returns the thread of each access that has one.
    pub fn thread_ids(&self) -> impl Iterator<Item = (Pid, Tid)> {
        self.accesses.iter().filter_map(|access| access.pid.zip(access.tid))
    }

    /// Groups its accesses by their source line, busiest first.
    pub fn locations(&self) -> Vec<(&Location, Vec<&Access>)> {
        Access::ranked_by(&self.accesses, |access| access.location.as_deref())
    }
}

/// The kind of memory that a line is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Access {
    pub offset: u8,
    /// The size is unknown if the instruction is, or if only the 8-byte word is known.
    pub size: Option<u8>,
    pub kind: Option<AccessKind>,
    /// Whether it reaches into a neighbouring line. `offset` and `size` are then those of its part
    /// in this one.
    pub straddles: bool,
    /// Whether it is a load whose value is never used, such as a check for a null pointer.
    pub value_unused: bool,
    /// Whether its loop moves it along by a fixed step.
    pub sweeps: bool,
    /// If it adds to memory, this is what the code does with the result.
    pub sum: Option<AddResult>,
    /// Accesses with different numbers belong in different cache lines.
    pub advised_line: Option<u8>,
    pub pid: Option<Pid>,
    /// It is unset for threads that ended, and were totalled to bound memory.
    pub tid: Option<Tid>,
    pub cpu: Option<Cpu>,
    pub field: Option<FieldName>,
    /// An index into the accesses of its line's deferred query.
    pub deferred: Option<u32>,
    /// The first function that is the user's own, from the accessing one outwards. Everything from
    /// here to `place` is about that function.
    pub symbol: Option<Text>,
    /// The place in that function, as `file:line`.
    pub source: Option<Text>,
    /// The same place, with its full path.
    pub location: Option<Arc<Location>>,
    /// Whether `source` is that of nearby code, since the compiler kept none for this.
    pub source_is_near: bool,
    /// The functions that `symbol` was inlined into, innermost first.
    pub inlined_into: Vec<Text>,
    pub code_address: Option<Address>,
    pub object_file: Option<Text>,
    /// Where the instruction is in `object_file`. It is given only if there is no symbol.
    pub code_offset: Option<Address>,
    pub place: Option<BinaryOffset>,
    /// The functions of locks and libraries that `symbol` made the access through, the accessing
    /// one first.
    pub via: Option<Arc<[Frame]>>,
    /// Whether the accessing function, or another of those, is a lock's.
    pub in_lock: bool,
    /// The callers of `symbol`, innermost first.
    pub callers: Option<Arc<[Frame]>>,
    /// These are hardware samples if `hardware` is set, and timer samples otherwise.
    pub samples: u64,
    pub watch_hits: u64,
    /// The hits that were seen to write what was there already.
    pub unchanged_hits: u32,
    /// The hits that were seen to write something new.
    pub changed_hits: u32,
    pub hardware: Option<Box<HardwareAccess>>,
}

impl Access {
    /// Totals their samples and their hits, to rank them by. Hits count too, because a writer that
    /// never stalls has no samples.
    pub fn weight<'a>(all: impl IntoIterator<Item = &'a Self>) -> (u64, u64) {
        all.into_iter().fold((0, 0), |(samples, hits), it| {
            (it.samples.saturating_add(samples), it.watch_hits.saturating_add(hits))
        })
    }

    /// Groups accesses by a key, busiest first.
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

    pub fn field_text(&self) -> Option<Text> {
        self.field.as_ref().map(|field| field.to_string().into())
    }

    pub fn writes(&self) -> bool {
        self.kind.is_some_and(AccessKind::writes)
    }

    pub fn bytes(&self) -> ByteSet {
        ByteSet::at(self.offset.cast_signed(), self.size.unwrap_or(1))
    }

    /// Returns the function that it is shown at.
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

    /// Returns the functions that it was made through, but not one that was inlined into `symbol`.
    pub fn called(&self) -> impl Iterator<Item = &Frame> {
        let via = self.via.iter().flat_map(|via| via.iter());
        via.filter(|frame| Some(frame.address) != self.code_address)
    }
}

/// What the hardware reported of an access.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct HardwareAccess {
    #[serde(flatten)]
    pub counters: Arc<Counters>,
    #[serde(default)]
    pub cycles: Latencies,
    /// The distinct physical lines behind the address.
    #[serde(default)]
    pub physical: Arc<[Address]>,
}

/// All that a debug file needs to name a line's data later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DeferredQuery {
    /// For a global variable, this is a place in its binary's code, and the address at which that
    /// place was loaded.
    pub image: Option<(BinaryOffset, Address)>,
    pub accesses: Vec<DeferredAccess>,
}

/// One instruction's access to a line whose data has no name yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DeferredAccess {
    /// The offset is negative if the access starts in the line before.
    pub offset: i8,
    pub size: Option<u8>,
    pub instruction: Option<BinaryOffset>,
    /// The calls that passed the address on, innermost first.
    #[serde(rename = "leads")]
    pub origins: Vec<(BinaryOffset, Argument)>,
}
