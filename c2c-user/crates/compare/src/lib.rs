//! Compares reports: with a limit, as the gate does, and with each other, as `diff` and `merge` do.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

pub mod diff;
pub mod gate;
pub mod merge;
