//! The plain data that flows from a live run or a recording into a profile.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod batch;
mod counters;
mod ids;
mod mapping;
mod program;
#[cfg(feature = "schema")]
mod schema;
mod text;
mod topology;
mod verdict;
mod visit;

pub use batch::{
    Atomicity, Batch, Event, EventKind, Kind, Operand, Row, Sampled, Samples, Source, Stack,
};
pub use counters::{Counters, Latencies};
pub use ids::{Address, Cpu, LINE_BYTES, Node, Pid, Span, Tid, Time};
pub use mapping::{BuildId, FileId, MappedFile, Mapping, Memory};
pub use program::{Code, Field, Language};
pub use text::Text;
pub use topology::{NumaNode, Topology};
pub use verdict::{Evidence, Verdict};
pub use visit::{
    Allowance, Busyness, Hit, LONG_WINDOW, Latest, SAMPLED_WORD_HIT_LIMIT, Visit, WINDOW,
    WORD_HIT_LIMIT,
};
