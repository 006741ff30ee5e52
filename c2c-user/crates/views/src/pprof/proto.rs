//! The parts of pprof's `profile.proto` that a profile with names and no addresses needs.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;

use super::{SampleCost, StackProfile};
use crate::stacks::StackStep;

/// The id of the only mapping, which tells a reader that there is nothing left to symbolize.
const MAPPING: u64 = 1;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    has_inline_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

/// The strings, functions and locations that a profile refers to by number.
#[derive(Default)]
struct Interner<'a> {
    strings: IndexSet<&'a str>,
    /// Each is its name and its file's name.
    functions: IndexSet<(i64, i64)>,
    /// Each is its function and its line.
    locations: IndexSet<(u64, i64)>,
}

impl<'a> Interner<'a> {
    fn string(&mut self, text: &'a str) -> i64 {
        self.strings.insert_full(text).0 as i64
    }

    /// Returns the id of a step's location. Ids start at 1.
    fn location(&mut self, step: &'a StackStep) -> u64 {
        let (file, line) =
            step.source.as_ref().and_then(|it| it.rsplit_once(':')).unwrap_or_default();
        let function = (self.string(&step.name), self.string(file));
        let function = self.functions.insert_full(function).0 as u64 + 1;
        self.locations.insert_full((function, line.parse().unwrap_or(0))).0 as u64 + 1
    }
}

impl StackProfile {
    /// Writes the profile as gzipped protocol buffers.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        type ValueColumn = (&'static str, &'static str, fn(&SampleCost) -> f64);
        // The last is the default. Pyroscope would file a name with "cpu" in it under CPU profiles.
        let columns: &[ValueColumn] = match self.counts_hitms {
            true => &[("hitms", "count", |it| it.contended)],
            false => &[
                ("contended", "nanoseconds", |it| it.contended * 1e9),
                ("wasted", "nanoseconds", |it| it.wasted * 1e9),
            ],
        };
        let mut tables = Interner::default();
        tables.string("");
        let mut value_type =
            |name, unit| ValueType { name: tables.string(name), unit: tables.string(unit) };
        let sample_types =
            Vec::from_iter(columns.iter().map(|(name, unit, _)| value_type(name, unit)));
        let mut samples = Vec::new();
        for (sample, cost) in &self.samples {
            let locations = sample.stack.iter().map(|step| tables.location(step)).collect();
            let values = columns.iter().map(|(.., value)| value(cost).round() as i64).collect();
            let mut label =
                |key, text| Label { key: tables.string(key), text: tables.string(text) };
            let labels = sample.labels.iter().map(|(key, text)| label(key, text)).collect();
            samples.push(Sample { locations, values, labels });
        }
        let nanoseconds = |time: Duration| time.as_nanos().try_into().unwrap_or(i64::MAX);
        let start = self.start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
        let location = |(&(function, line), id)| Location {
            id,
            mapping: MAPPING,
            lines: vec![Line { function, line }],
        };
        let function = |(&(name, filename), id)| Function { id, name, filename };
        let message = Profile {
            period_type: sample_types.first().copied(),
            period: 1,
            sample_types,
            samples,
            mappings: vec![Mapping {
                id: MAPPING,
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            }],
            locations: tables.locations.iter().zip(1..).map(location).collect(),
            functions: tables.functions.iter().zip(1..).map(function).collect(),
            comments: self.comments.iter().map(|comment| tables.string(comment)).collect(),
            strings: tables.strings.into_iter().map(String::from).collect(),
            time_nanos: start.map_or(0, nanoseconds),
            duration_nanos: nanoseconds(self.duration),
        };
        let mut gzip = GzEncoder::new(out, Compression::fast());
        gzip.write_all(&message.encode_to_vec())?;
        gzip.finish().map(drop)
    }
}
