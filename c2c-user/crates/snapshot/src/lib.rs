//! The snapshot, which is a run's result: its format, its assembly, the gate and `diff`.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod advice;
pub mod assemble;
mod attribution;
pub mod diff;
pub mod file;
mod format;
pub mod gate;
pub mod identity;
pub mod rename;
#[cfg(any(test, feature = "samples"))]
pub mod sample;
#[cfg(test)]
mod schema;
mod scope;
mod spelling;

pub use format::*;
pub use scope::Scope;
