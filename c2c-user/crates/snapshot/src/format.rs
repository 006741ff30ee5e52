//! The snapshot's JSON. Keys may be added, but never renamed or removed.
//!
//! Each type here has the fields of its namesake in a report, which says what they mean. A
//! snapshot also spells each name out as text, and a snapshot of an early release has only that.

use std::ops::Not;
use std::sync::Arc;

use c2c_model::{
    AccessKind, AddResult, Address, Counters, Cpu, Distance, Estimate, EvidenceCounts, FieldName,
    Language, LineSize, Location, Machine, Packing, Pid, PlacedField, SampleSource, Samples, Text,
    Tid, Topology, Verdict,
};
use c2c_report::spelling::{MAX_PARTS, parse_field, parse_objects, spell_objects};
use c2c_report::{
    self as report, Binary, BinaryOffset, Blame, CostSeries, Cure, DeferredQuery, Executable,
    FindingId, Frame, HardwareAccess, Listing, Merged, Part, Passage, Runs, Storage, Thread,
    Timeline, is_zero,
};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

/// Defines a JSON type, with its conversions from and to a report's type. A field in brackets is in
/// the JSON alone, and its function works it out. `as each` converts the items of a list too. The
/// names at the end are those of the report's fields that are not saved.
macro_rules! json_type {
    ($name:ident for $inner:path { $(
        $([$(#[$extra_meta:meta])* $extra:ident: $extra_type:ty = $work_out:expr])?
        $(#[$meta:meta])* $field:ident: $type:ty $(as $each:ident)?,
    )* } $($unsaved:ident)*) => {
        #[derive(Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub struct $name {
            $($($(#[$extra_meta])* pub $extra: $extra_type,)? $(#[$meta])* $field: $type,)*
        }

        impl From<$inner> for $name {
            fn from(inner: $inner) -> Self {
                $($(let work_out: fn(&$inner) -> $extra_type = $work_out;
                let $extra = work_out(&inner);)?)*
                Self { $($($extra,)? $field: $($each)?(inner.$field),)* }
            }
        }

        impl From<$name> for $inner {
            fn from(json: $name) -> Self {
                Self { $($field: $($each)?(json.$field),)* $($unsaved: Default::default(),)* }
            }
        }
    };
}

fn each<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

json_type! { Snapshot for report::Report {
    [version: u32 = |_| VERSION]
    #[serde(default)]
    target: Text,
    host: Option<Text>,
    #[serde(default)]
    machine: Machine,
    started_at: Option<Text>,
    tool_version: Option<Text>,
    #[serde(default)]
    from_recording: bool,
    sources: Vec<SampleSource>,
    duration_s: f64,
    samples: Samples,
    hardware_samples: Option<Samples>,
    hardware: Option<Counters>,
    #[serde(default)]
    events: Vec<Text>,
    busy_cpus: Option<f64>,
    blind: Option<Text>,
    #[serde(default, skip_serializing_if = "Not::not")]
    cut_short: bool,
    #[serde(default)]
    notes: Vec<Text>,
    findings: Vec<Finding> as each,
    lines: Vec<Line> as each,
    #[serde(default)]
    other_lines: Vec<Line> as each,
    #[serde(default)]
    executables: Vec<Executable>,
    #[serde(default)]
    threads: Vec<Thread>,
    #[serde(default)]
    topology: Topology,
    #[serde(default)]
    line_bytes: LineSize,
    #[serde(default)]
    binaries: Vec<Binary>,
    timeline: Option<Timeline>,
    #[serde(default)]
    passages: Vec<Passage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    merged: Option<Merged>,
} }

json_type! { Finding for report::Finding {
    id: Option<FindingId>,
    verdict: Verdict,
    waste_percent: Option<Estimate>,
    time_percent: Option<f64>,
    worst_thread_percent: Option<f64>,
    false_percent: Option<f64>,
    transfers_per_second: Option<f64>,
    distance: Option<Distance>,
    layout: Option<Vec<Vec<Text>>>,
    [
        /// `objects` as one name, in which they are joined by ", ".
        object: Option<Text> = |it| spell_objects(&it.objects)
    ]
    #[serde(default)]
    objects: Vec<Text>,
    declared: Option<Location>,
    lines: Vec<Address>,
    #[serde(default)]
    line_count: usize,
    advice: Option<Text>,
    #[serde(default)]
    cures: Vec<Cure>,
    #[serde(default)]
    evidence: EvidenceCounts,
    #[serde(default)]
    executables: Vec<Blame>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeline: Option<CostSeries>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    listings: Vec<Listing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seen: Option<Runs>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Part>,
} threads }

json_type! { Line for report::Line {
    address: Address,
    verdict: Option<Verdict>,
    finding: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part: Option<usize>,
    pair: Option<u32>,
    time_percent: Option<f64>,
    [
        /// `objects` as one name, in which they are joined by ", ".
        object: Option<Text> = |it| spell_objects(&it.objects)
    ]
    #[serde(default)]
    objects: Vec<Text>,
    object_bytes: Option<u64>,
    #[serde(default)]
    storage: Storage,
    mapping: Option<Text>,
    language: Option<Language>,
    unnamed: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    packing: Option<Packing>,
    #[serde(default, skip_serializing_if = "Not::not")]
    in_runtime: bool,
    /// If a name is missing, this is what to ask of a debug file later.
    #[serde(rename = "clues", default, skip_serializing_if = "Option::is_none")]
    deferred: Option<DeferredQuery>,
    #[serde(default)]
    fields: Vec<Field> as each,
    #[serde(default)]
    evidence: EvidenceCounts,
    hardware: Option<Counters>,
    accesses: Vec<Access> as each,
} nesting }

json_type! { Field for PlacedField {
    offset: u8,
    size: u8,
    [#[serde(rename = "name")] text: Text = |it| it.name.to_string().into()]
    /// `name`, as data.
    #[serde(rename = "paths", default)]
    name: FieldName,
} }

json_type! { Access for report::Access {
    offset: u8,
    size: Option<u8>,
    kind: Option<AccessKind>,
    #[serde(default, skip_serializing_if = "Not::not")]
    straddles: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    value_unused: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    sweeps: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sum: Option<AddResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    advised_line: Option<u8>,
    pid: Option<Pid>,
    tid: Option<Tid>,
    cpu: Option<Cpu>,
    [#[serde(rename = "field")] text: Option<Text> = report::Access::field_text]
    /// `field`, as data.
    #[serde(rename = "field_paths")]
    field: Option<FieldName>,
    /// An index into its line's `clues.accesses`.
    #[serde(rename = "clue", default, skip_serializing_if = "Option::is_none")]
    deferred: Option<u32>,
    symbol: Option<Text>,
    source: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    location: Option<Arc<Location>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    source_is_near: bool,
    #[serde(default)]
    inlined_into: Vec<Text>,
    code_address: Option<Address>,
    object_file: Option<Text>,
    code_offset: Option<Address>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    place: Option<BinaryOffset>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    via: Option<Arc<[Frame]>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    in_lock: bool,
    callers: Option<Arc<[Frame]>>,
    samples: u64,
    #[serde(default)]
    watch_hits: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    unchanged_hits: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    changed_hits: u32,
    hardware: Option<Box<HardwareAccess>>,
} }

impl Snapshot {
    /// Fills in the data of each name from its text, where the data is absent or disagrees with the
    /// text, as it does after an edit.
    pub fn restore_names(&mut self) {
        self.findings.iter_mut().for_each(|it| restore_objects(&it.object, &mut it.objects));
        for line in self.lines.iter_mut().chain(&mut self.other_lines) {
            restore_objects(&line.object, &mut line.objects);
            let restored = |text: &Text, name: FieldName| {
                let agrees = name.paths().len() <= MAX_PARTS && name.to_string() == **text;
                if agrees { name } else { parse_field(text, &line.objects) }
            };
            for field in &mut line.fields {
                field.name = restored(&field.text, std::mem::take(&mut field.name));
            }
            for access in &mut line.accesses {
                let name = access.field.take().unwrap_or_default();
                access.field = access.text.as_ref().map(|text| restored(text, name));
            }
        }
    }
}

fn restore_objects(text: &Option<Text>, objects: &mut Vec<Text>) {
    if spell_objects(objects) != *text {
        *objects = parse_objects(text.as_deref());
    }
}
