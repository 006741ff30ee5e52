//! Describes this host: its kernel, CPUs, caches, PMUs and NUMA nodes, and our rights on it.

pub mod btf;
pub mod caches;
pub(crate) mod files;
pub mod geometry;
pub mod host;
pub mod isolation;
pub mod pmu;
pub mod privileges;
pub mod processor;
pub mod topology;
