//! The snapshot, which is a run's result: its format, its assembly, the gate and `diff`.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod advice;
pub mod assemble;
pub mod diff;
pub mod file;
mod format;
pub mod gate;
pub mod identity;
#[cfg(any(test, feature = "samples"))]
pub mod sample;
#[cfg(test)]
mod schema;
mod spelling;

pub use format::*;
