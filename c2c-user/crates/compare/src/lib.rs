//! Compares reports with a limit, and with each other.
//!
//! [`gate`] decides whether a run has too much false sharing, [`diff`] says what changed between
//! two runs, and [`merge`] sums many runs into one report.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

pub mod diff;
pub mod gate;
pub mod merge;
