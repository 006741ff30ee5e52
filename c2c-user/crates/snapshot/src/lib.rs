//! The snapshot, which is a run's result: its format, its assembly, the gate, `diff` and `merge`.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

pub mod abridge;
mod advice;
pub mod assemble;
mod attribution;
pub mod diff;
pub mod file;
mod format;
pub mod gate;
pub mod identity;
pub mod merge;
pub mod redact;
pub mod rename;
#[cfg(any(test, feature = "samples"))]
pub mod sample;
#[cfg(test)]
mod schema;
mod scope;
mod spelling;

pub use assemble::caveats::{Blindness, blindness};
pub use format::*;
pub use scope::Scope;
pub use spelling::split_list;
