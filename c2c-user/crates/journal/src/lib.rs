//! Journals: a live run's observations, written as they come, so that the run can be judged again.
//! docs/internals/journal-format.md describes the format.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

#[macro_use]
mod wire;

mod check;
mod entry;
mod frames;
mod messages;
mod reader;
#[cfg(test)]
mod tests;
mod version_6;
mod writer;

pub use reader::{Ending, Reader};
pub use writer::Writer;
