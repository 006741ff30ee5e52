//! Observations to findings, and what to watch next. It does no I/O and reads no clock, so the same
//! observations always give the same findings.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod access_times;
mod coherence;
mod constants;
mod count;
mod evict;
mod judge;
mod profile;
mod schedule;
#[cfg(test)]
mod tests;
mod timeline;
mod watch;

pub use constants::LAYOUT_ERROR;
pub use count::{
    AccessKey, AccessTally, Callers, LineTally, MAX_EXECUTABLES, Manner, SampleTally, Site,
    Unresolved,
};
pub use judge::{Cost, Group, JudgedLine, verdict_for};
pub use profile::Profile;
pub use schedule::{Pacing, Scheduler};
pub use timeline::{Step, Timeline};
