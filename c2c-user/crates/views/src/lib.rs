//! The text report and the live view. Both are functions of a snapshot.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod accesses;
mod columns;
mod display;
mod functions;
mod lines;
mod picture;
pub mod tables;
mod totals;
pub mod tui;
pub mod words;

pub use accesses::{AccessRow, CallStack};
pub use display::{Callers, Display, Key, NodeFormat, Rank};
pub use lines::{LineRow, Report};
