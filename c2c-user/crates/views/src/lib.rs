//! Shows a [`c2c_report::Report`] to the user.
//!
//! [`words`] and [`tables`] make up the text report, and [`tui`] is the live view. [`html`],
//! [`markdown`], [`sarif`], [`pprof`] and [`metrics`] write formats for other people and tools, and
//! [`diff`] prints the comparison of two runs.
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
mod listing;
pub mod markdown;
pub mod metrics;
mod names;
mod picture;
pub mod pprof;
mod prose;
mod row_style;
mod rows;
pub mod sarif;
mod stacks;
pub mod tables;
mod tabulate;
#[cfg(test)]
mod tests;
mod timeline;
mod totals;
pub mod tui;
pub mod words;

pub use display::{CallerOptions, Display, Key, NodeFormat, Rank};
pub use rows::Tables;
use rows::{AccessRow, CallStack, LineRow};
