//! Snapshots, and everything that is worked out from one.

mod accesses;
pub mod advice;
pub mod assemble;
pub mod columns;
pub mod diff;
mod display;
pub mod file;
pub mod functions;
pub mod gate;
pub mod identity;
mod lines;
pub mod picture;
#[cfg(test)]
pub mod sample;
#[cfg(test)]
mod schema;
pub mod snapshot;
pub mod tables;
pub mod tally;
pub mod words;

pub use accesses::{AccessRow, CallStack};
pub use display::{Callers, Display, Key, NodeFormat, Rank};
pub use lines::{LineRow, Report};
pub use snapshot::Snapshot;
