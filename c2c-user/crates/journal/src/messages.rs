//! The messages of a journal, with the number of each field.
//!
//! These numbers are the format. A new field or variant takes a new number, and needs no new
//! version: an older journal simply lacks it, and an older release skips it. No number may be
//! changed, or used again. A change to a model's type does not compile until its table here says
//! how it is stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use c2c_model as model;

use crate::entry::{self, JournalEntry};
use crate::wire::{Undecodable, Wire};

enums! {
    Entry for JournalEntry<'_>, in entries {
        1 Start { 1 began: uint64, 2 run: required message(Run), },
        2 Observation(1 observation: required message(Observation)),
        3 Run(1 run: required message(Run)),
        4 End(1 names: required message(StoredNames)),
    }
    Observation for model::Observation, in observation {
        1 Batch(1 batch: required message(Batch)),
        2 SecondEnded,
        3 Paced(1 pace: uint32),
        4 TrapTried(1 nanoseconds: uint64),
    }
    EventKind for model::EventKind, in event_kind {
        1 Fork { 1 parent: uint32, 2 parent_thread: uint32, },
        2 Exec { 1 name: string, },
        3 Rename { 1 name: string, },
        4 Map(1 mapping: required message(Mapping)),
        5 StillMapped(1 ranges: repeated message(Addresses)),
        6 Exit,
    }
    Memory for model::Memory, in memory {
        1 File(1 file: required message(MappedFile)),
        2 Heap, 3 Stack, 4 Anonymous,
    }
    Sampled for model::Sampled, in sampled {
        1 Access(1 operand: required message(Operand)),
        2 Chase(1 operand: required message(Operand)),
        3 Early, 4 Unresolved, 5 Elsewhere,
        6 Hardware {
            1 address: uint64, 2 class: uint32, 3 cycles: uint64, 4 physical: optional uint64,
        },
        7 Undecodable, 8 Unstalled,
        9 Nearby { 1 operand: required message(Operand), 2 landed: uint64, },
    }
    Watched for model::Watched, in watched {
        1 Cpu(1 cpu: uint32),
        2 Thread(1 tid: uint32),
    }
    Code for model::Code, in code {
        1 File { 1 file: required message(MappedFile), 2 offset: uint64, },
        2 Jit { 1 pid: uint32, 2 address: uint64, },
        3 Kernel(1 address: uint64),
    }
    DataPlace for model::DataPlace, in data_place {
        1 Private { 1 image: optional message(Mapping), },
        2 Shared, 3 Kernel,
    }
    FieldStep for model::FieldStep, in field_step {
        1 Member(1 name: string),
        2 Index(1 index: optional uint64),
        3 Offset(1 bytes: uint64),
    }
    ContainerKind for model::ContainerKind, in container_kind {
        1 Variable {
            1 declaration: required message(Declaration), 2 bytes: uint64, 3 language: uint32,
        },
        2 Record { 1 record: uint64, 2 member: uint64, },
        3 Array(1 array: required message(Array)),
        4 Library { 1 name: string, 2 bytes: uint64, 3 counts_references: bool, },
    }
}

// The description of a run.
structs! {
    Run for model::Run {
        1 target: string, 2 started: uint64, 3 geometry: required message(Geometry),
        4 sources: repeated uint32, 5 events: repeated string,
        6 topology: required message(Topology), 7 timer_period: optional uint64,
        8 notes: repeated string, 9 from_recording: bool, 10 cannot_report_hitm: bool,
        11 throttles: uint64, 12 caches: required message(Caches),
        13 throttled: required message(Throttled), 14 blind: optional string,
        15 host: required message(Host), 16 date: optional uint64, 17 cut_short: bool,
    }
    Geometry for model::Geometry { 1 line: uint64, 2 page_bytes: uint64, }
    Topology for model::Topology { 1 nodes: repeated message(NumaNode), }
    NumaNode for model::NumaNode {
        1 id: uint32, 2 cpus: repeated uint32, 3 memory: repeated message(Addresses),
    }
    Addresses for Range<model::Address> { 1 start: uint64, 2 end: uint64, }
    Caches for model::Caches {
        1 cpus: repeated message(CpuCaches), 2 transfer: required message(Transfers),
        3 atomic: optional uint64,
    }
    CpuCaches for (model::Cpu, model::CpuCaches) as [(cpu, model::CpuCaches { core, last_level })] {
        1 cpu: uint32, 2 core: uint32, 3 last_level: uint32,
    }
    Transfers for model::ByDistance<Option<std::time::Duration>> as [Self([core, cache, further])] {
        1 core: optional uint64, 2 cache: optional uint64, 3 further: optional uint64,
    }
    Throttled for model::Throttled { 1 timer: uint64, 2 hardware: uint64, }
    Host for model::Host { 1 name: optional string, 2 machine: required message(Machine), }
    Machine for model::Machine {
        1 processor: optional string, 2 cpus: optional uint32, 3 kernel: optional string,
    }
}

// Observations.
structs! {
    Batch for model::Batch {
        1 time: uint64, 2 events: repeated message(Event), 3 rows: repeated message(SampleRow),
        4 visits: repeated message(Visit), 5 timer_samples: required message(Samples),
        6 hardware_samples: required message(Samples), 7 hardware: required message(Counters),
    }
    Event for model::Event {
        1 time: uint64, 2 pid: uint32, 3 tid: uint32, 4 kind: required message(EventKind),
    }
    Mapping for model::Mapping {
        1 start: uint64, 2 end: uint64, 3 offset: uint64, 4 shared: bool, 5 executable: bool,
        6 memory: required message(Memory),
    }
    MappedFile for model::MappedFile {
        1 id: required message(FileId), 2 path: bytes, 3 build_id: optional bytes,
    }
    FileId for model::FileId { 1 major: uint32, 2 minor: uint32, 3 inode: uint64, }
    SampleRow for model::SampleRow {
        1 pid: uint32, 2 tid: uint32, 3 cpu: uint32, 4 first: uint64, 5 last: uint64,
        6 code: uint64, 7 stack: optional message(Stack), 8 returns: optional message(Stack),
        9 count: uint64, 10 in_parallel: uint64, 11 sampled: required message(Sampled),
    }
    Stack for model::Stack as [frames] { 1 frames: repeated uint64, }
    Operand for model::Operand {
        1 address: uint64, 2 size: uint32, 3 kind: uint32, 4 is_atomic: bool,
    }
    Samples for model::Samples {
        1 total: uint64, 2 on_lines: uint64, 3 not_admitted: uint64, 4 unresolved: uint64,
        5 lost: uint64,
    }
    Counters for model::Counters {
        1 records: uint64, 2 loads: uint64, 3 stores: uint64, 4 lcl_hitm: uint64,
        5 rmt_hitm: uint64, 6 lcl_peer: uint64, 7 rmt_peer: uint64, 8 locks: uint64,
        9 blk_data: uint64, 10 blk_addr: uint64, 11 ld_uncache: uint64, 12 ld_io: uint64,
        13 ld_miss: uint64, 14 ld_noadrs: uint64, 15 ld_fbhit: uint64, 16 ld_l1hit: uint64,
        17 ld_l2hit: uint64, 18 ld_llchit: uint64, 19 rmt_hit: uint64, 20 lcl_dram: uint64,
        21 rmt_dram: uint64, 22 ld_shared: uint64, 23 ld_excl: uint64, 24 st_uncache: uint64,
        25 st_noadrs: uint64, 26 st_l1hit: uint64, 27 st_l1miss: uint64, 28 st_na: uint64,
        29 st_lcl_hitm: uint64, 30 st_rmt_hitm: uint64, 31 nomap: uint64, 32 noparse: uint64,
    }
    Visit for model::Visit {
        1 time: uint64, 2 pid: uint32, 3 code: uint64, 4 address: uint64,
        5 windows: repeated message(Window), 6 coverage: double,
        7 activity: required message(Activity),
    }
    Activity for model::Activity { 1 line: double, 2 instruction: double, }
    Window for model::Window {
        1 armed: repeated message(Armed), 2 closed: uint64, 3 traps: repeated message(Traps),
        4 met_new_code: bool, 5 hits: repeated message(Hit),
    }
    Armed for model::Armed {
        1 watched: required message(Watched), 2 time: uint64, 3 hit_limit: uint32,
    }
    Traps for (model::Word, u32) as [(word, count)] { 1 word: uint32, 2 count: uint32, }
    Hit for model::Hit {
        1 time: uint64, 2 pid: uint32, 3 tid: uint32, 4 cpu: uint32, 5 code: uint64,
        6 stack: optional message(Stack), 7 returns: optional message(Stack),
        8 operand: required message(Operand), 9 exact: bool, 10 leads_to: optional uint64,
        11 context: required message(CodeContext),
    }
    CodeContext for model::CodeContext {
        1 straight_bytes: uint32, 2 outcome: uint32, 3 sweeps: bool,
    }
}

// Names.
structs! {
    StoredNames for entry::StoredNames {
        1 code: repeated message(NamedCode), 2 origins: repeated message(Origins),
        3 data: repeated message(NamedData), 4 notes: repeated string,
        5 disassembly: repeated message(ListedCode),
    }
    NamedCode for (model::Code, model::CodeName) as [(code, name)] {
        1 code: required message(Code), 2 name: required message(CodeName),
    }
    Origins for (Vec<model::Code>, Vec<model::ArgumentOrigin>) as [(path, origins)] {
        1 path: repeated message(Code), 2 origins: repeated message(ArgumentOrigin),
    }
    NamedData for (model::DataQuery, model::DataName) as [(query, name)] {
        1 query: required message(DataQuery), 2 name: required message(DataName),
    }
    ListedCode for (model::Code, Option<Arc<model::Disassembly>>) as [(code, around)] {
        1 code: required message(Code), 2 around: optional message(Disassembly),
    }
    CodeName for model::CodeName {
        1 symbol: optional string, 2 source: optional string, 3 inlined_into: repeated string,
        4 operand_size: optional uint32, 5 author: uint32, 6 language: optional uint32,
        7 unnamed: optional string, 8 operand_kind: optional uint32, 9 is_lock: bool,
        10 inlined_lock: optional string, 11 source_is_near: bool,
        12 build: optional message(Build), 13 location: optional message(Location),
        14 built: optional uint64, 15 sum: optional uint32,
    }
    Build for model::Build { 1 id: bytes, 2 shift: uint64, }
    Location for model::Location { 1 path: string, 2 line: uint32, }
    ArgumentOrigin for model::ArgumentOrigin {
        1 call: required message(Code), 2 argument: required message(Argument),
    }
    Argument for model::Argument { 1 register: uint32, 2 offset: sint64, }
    DataQuery for model::DataQuery {
        1 line: uint64, 2 place: required message(DataPlace), 3 pid: optional uint32,
        4 accesses: repeated message(FieldQuery), 5 is_anonymous: bool,
    }
    FieldQuery for model::FieldQuery {
        1 offset: sint64, 2 size: optional uint32, 3 code: optional message(Code),
        4 origins: repeated message(ArgumentOrigin),
    }
    DataName for model::DataName {
        1 global: bool, 2 objects: repeated string, 3 object_bytes: optional uint64,
        4 accessed: repeated message(Accessed), 5 fields: repeated message(PlacedField),
        6 unnamed: optional string, 7 image: optional message(Build),
        8 packing: optional message(Packing), 9 in_runtime: bool,
        10 excerpts: repeated message(Excerpt), 11 nesting: required message(Nesting),
    }
    Accessed for Option<model::FieldName> as [name] { 1 name: optional message(FieldName), }
    PlacedField for model::PlacedField {
        1 offset: uint32, 2 size: uint32, 3 name: required message(FieldName),
    }
    FieldName for model::FieldName as [Self(paths)] { 1 paths: repeated message(FieldPath), }
    FieldPath for model::FieldPath {
        1 object: string, 2 counts_references: bool, 3 steps: repeated message(FieldStep),
        4 declared_type: optional string, 5 bytes: optional uint64,
    }
    Packing for model::Packing { 1 bytes: uint64, 2 placement: optional uint32, }
    Excerpt for (model::BuildId, model::FunctionCode) as [(build_id, function)] {
        1 build_id: bytes, 2 function: required message(FunctionCode),
    }
    FunctionCode for model::FunctionCode {
        1 address: uint64, 2 code: bytes, 3 table: repeated message(TableSlot),
    }
    TableSlot for (model::Address, model::Address) as [(slot, target)] {
        1 slot: uint64, 2 target: uint64,
    }
    Nesting for model::Nesting {
        1 records: repeated message(Record), 2 containers: repeated message(Containers),
    }
    Containers for (u8, Vec<model::Container>) as [(offset, all)] {
        1 offset: uint32, 2 all: repeated message(Container),
    }
    Container for model::Container {
        1 start: optional sint64, 2 shape: required message(ContainerKind),
    }
    Array for model::Array {
        1 element: string, 2 element_bytes: uint64, 3 count: optional uint64,
        4 element_start: optional sint64,
    }
    Record for model::Record {
        1 name: string, 2 is_class: bool, 3 language: uint32,
        4 location: optional message(Location), 5 bytes: uint64, 6 alignment: uint64,
        7 members: repeated message(Member),
    }
    Member for model::Member {
        1 declaration: required message(Declaration), 2 kind: uint32, 3 offset: uint64,
        4 bytes: uint64, 5 alignment: uint64,
    }
    Declaration for model::Declaration {
        1 name: string, 2 ty: string, 3 suffix: string, 4 location: optional message(Location),
    }
    Disassembly for model::Disassembly {
        1 function: optional string, 2 start: uint64, 3 asked: uint64,
        4 instructions: repeated message(Disassembled),
    }
    Disassembled for model::Disassembled {
        1 address: uint64, 2 length: uint32, 3 text: string, 4 source: optional string,
    }
}

numbers! {
    model::SampleSource { 0 Timer, 1 Watchpoint, 2 Pebs, 3 Ibs, 4 Spe }
    model::AccessKind { 0 Load, 1 Store, 2 Rmw }
    model::Outcome { 0 Unknown, 1 Unused, 2 Unchanged, 3 Changed, 4 Failed }
    model::Author { 0 User, 1 Primitive, 2 Library }
    model::Language { 0 C, 1 Cpp, 2 Rust, 3 Go, 4 Java, 5 Fortran }
    model::AddResult { 0 Ignored, 1 Used }
    model::Placement { 0 Elements, 1 Allocations }
    model::MemberKind { 0 Field, 1 BitField, 2 Implicit }
}

values! {
    for BTreeMap<model::Cpu, model::CpuCaches> as Vec<CpuCaches>:
        |it| Vec::from_iter(it.clone()).encode(), Self::from_iter(Vec::decode(it)?);
}
