//! The plain data that flows from a live run or a recording into a profile.
//!
//! A journal holds observations, runs and names as serde encodes them, without the names of their
//! fields. So a change to one of those types is a change to the journal's format.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod batch;
mod bucket;
mod bytes;
mod caches;
mod common;
mod copies;
mod counters;
mod encoding;
mod excerpt;
mod field;
mod file_kind;
mod geometry;
mod ids;
mod live;
mod mapping;
mod memory;
mod naming;
mod nesting;
mod processes;
mod processor;
mod program;
mod run;
#[cfg(feature = "schema")]
mod schema;
mod scrubber;
mod source;
mod text;
mod threads;
mod topology;
mod verdict;
mod visit;

pub use batch::*;
pub use bucket::*;
pub use bytes::*;
pub use caches::*;
pub use common::*;
pub use copies::*;
pub use counters::*;
pub use excerpt::*;
pub use field::*;
pub use file_kind::*;
pub use geometry::*;
pub use ids::*;
pub use live::*;
pub use mapping::*;
pub use memory::*;
pub use naming::*;
pub use nesting::*;
pub use processes::*;
pub use processor::*;
pub use program::*;
pub use run::*;
pub use scrubber::*;
pub use source::*;
pub use text::*;
pub use threads::*;
pub use topology::*;
pub use verdict::*;
pub use visit::*;
