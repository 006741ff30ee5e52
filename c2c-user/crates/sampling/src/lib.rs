//! Samples this machine, for a live run or for one of the agent's spells.
//!
//! A [`LiveProfiler`] lets the analysis's scheduler drive a capture, and keeps its own CPU time
//! under a [`Ceiling`]. The crate also has what both kinds of run need around that: their
//! [`Target`], the signals that stop them, and measures of what the profiler itself uses.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod ceiling;
mod footprint;
mod profiler;
mod stop;
mod target;

pub use ceiling::Ceiling;
pub use footprint::{own_cpu_time, own_memory_bytes, thread_cpu_time};
pub use profiler::{LiveProfiler, USUAL_FRAMES, describe_machine, prepare_process};
pub use stop::{StopSignals, when};
pub use target::{REAPING_TIME, Target};
