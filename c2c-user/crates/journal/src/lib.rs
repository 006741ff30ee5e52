//! A live run's observations, written as they come, so that the run can be judged again.
//! docs/journal.md describes the format.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod check;
mod earlier;
mod entry;
mod frames;
mod reader;
#[cfg(test)]
mod tests;
mod transcript;
mod version_1;
mod version_2;
mod version_3;
mod version_4;
mod writer;

pub use reader::{Ending, Reader};
pub use transcript::Transcript;
pub use writer::Writer;
