//! The data that passes between the stages of c2c-live.
//!
//! It has two halves. An [`Observation`] is what a live run, a recording or a journal hands to the
//! analysis: a [`Batch`] of samples, watchpoint windows and events. Names are asked for in a
//! [`NameBatch`], and come back in a [`NameTable`] as typed data, such as a [`CodeName`]. Both are
//! built from small types such as [`Address`], [`Pid`] and [`Text`].
//!
//! A type has serde's traits only if it is part of a snapshot, or passes to or from the process
//! that reads names.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod access;
mod batch;
mod bucket;
mod bytes;
mod caches;
mod common_names;
mod copies;
mod counters;
mod excerpt;
mod field;
mod file_kind;
mod geometry;
mod ids;
mod live;
mod mapping;
mod memory;
mod name_batch;
mod name_table;
mod naming;
mod nesting;
mod parallel;
mod processes;
mod processor;
mod program;
mod run;
mod site;
mod source;
mod text;
mod topology;
mod verdict;
mod visit;

pub use access::{AccessKind, Operand, Stack};
pub use batch::{
    Batch, Event, EventKind, MAX_TOTAL, Observation, Pace, SampleRow, SampleSource, Sampled,
    Samples,
};
pub use bucket::TokenBucket;
pub use bytes::ByteSet;
pub use caches::{ByDistance, Caches, CpuCaches, Distance};
pub use common_names::{
    Author, JVM_LIBRARY, OPENMP_LIBRARIES, is_common_code, is_common_type, mentions, mentions_lock,
    releases_lock,
};
pub use copies::{Inspector, MemoryCopy, ObjectCopy, StackCopy};
pub use counters::{Counters, Latencies};
pub use excerpt::{Build, FunctionCode};
pub use field::{FieldName, FieldPath, FieldStep};
pub use file_kind::{JOURNAL_MAGIC, mistaken_file};
pub use geometry::{Geometry, LineSize, WORD_BYTES, Word};
pub use ids::{Address, Cpu, Node, Pid, Tid, Time};
pub use live::{
    Effort, HARDWARE_HZ, LiveSource, RecentSample, TIMER_HZ, ViewPeriod, WatchError, WatchPlace,
    Watchpoints, WindowAttempt, WindowRequest, row_capacity,
};
pub use mapping::{BuildId, FileId, MappedFile, Mapping, Memory};
pub use memory::{CodePlace, Generation, MemoryLine, Owner};
pub use name_batch::{AccessPath, LineQuery, NameBatch};
pub use name_table::{DataNames, NameTable, NamedPath};
pub use naming::{
    Argument, ArgumentOrigin, CodeName, DataName, DataPlace, DataQuery, FieldQuery, Packing,
    PlacedField, Placement, responsible,
};
pub use nesting::{
    Array, Container, ContainerKind, Declaration, Member, MemberKind, Nesting, Record,
};
pub use parallel::{map_in_parallel, map_in_parallel_with};
pub use processes::{CodeLayout, Processes, StableRange};
pub use processor::{UNCHECKED_ON_ARM, cannot_report_hitm};
pub use program::{Code, Language};
pub use run::{Host, KernelAnchor, Machine, Run, RunOrigin, Throttled};
pub use site::{Call, Interned, Site, SiteCode, distinct_code};
pub use source::{AddResult, CONTEXT_LINES, Disassembled, Disassembly, Location, SourceText};
pub use text::{Text, prose_list, sentence};
pub use topology::{NumaNode, Topology};
pub use verdict::{Estimate, EvidenceCounts, Verdict};
pub use visit::{
    Activity, Armed, CodeContext, Hit, MAX_HITS, MAX_PLACES, MAX_WATCHPOINTS, MIN_HITS, Outcome,
    USUAL_WATCHPOINTS, Visit, WINDOW, Watched, Window,
};
