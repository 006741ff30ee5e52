//! Turns observations into evidence, and decides what to watch next.
//!
//! A [`Profile`] counts samples by cache line, and replays watchpoint windows to learn how often a
//! line moves and what a better layout would save. [`gather`] prices its lines, and gives the
//! [`Evidence`] that findings are made from. A [`Scheduler`] drives a live run. The crate knows no
//! names, does no I/O and reads no clock, so the same observations always give the same evidence.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod access_times;
mod coherence;
pub mod constants;
mod count;
mod evict;
mod evidence;
mod profile;
mod schedule;
#[cfg(test)]
mod tests;
mod timeline;
mod waste;
mod watch;

pub use count::{RECENT_SECONDS, SampleTally};
pub use evidence::{Detail, Evidence, LineEvidence, PartEvidence, busiest_instructions, gather};
pub use profile::Profile;
pub use schedule::{Observer, Pacing, Scheduler};
pub use waste::importance;
