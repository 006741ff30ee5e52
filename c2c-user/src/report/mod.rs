//! Snapshots, and everything that is worked out from one.

pub mod file;
pub mod snapshot;

pub use snapshot::Snapshot;
