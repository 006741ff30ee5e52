//! The text report, the live view, and the reports for others to read. All are functions of a
//! snapshot.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod accesses;
mod columns;
pub mod diff;
mod display;
mod edits;
mod excerpts;
mod functions;
pub mod html;
mod lines;
mod listing;
pub mod markdown;
pub mod metrics;
mod names;
mod picture;
pub mod pprof;
mod prose;
pub mod sarif;
mod stacks;
pub mod tables;
#[cfg(test)]
mod tests;
mod timeline;
mod totals;
pub mod tui;
pub mod words;

pub use accesses::{AccessRow, CallStack};
pub use display::{Callers, Display, Key, NodeFormat, Rank};
pub use lines::{LineRow, Tables};
