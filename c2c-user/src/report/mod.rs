//! Snapshots, and everything that is worked out from one.

pub mod diff;
pub mod file;
pub mod gate;
mod identity;
#[cfg(test)]
pub mod sample;
pub mod snapshot;

pub use snapshot::Snapshot;
