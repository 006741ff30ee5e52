//! What this host offers.

pub mod btf;
pub mod caches;
pub mod geometry;
pub mod host;
pub mod isolation;
pub mod pmu;
pub mod privileges;
pub mod processor;
pub mod topology;
