//! What this host offers.

pub mod pmu;
pub mod topology;
