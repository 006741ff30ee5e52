//! End-to-end tests: the built binary, run as a user would run it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers of tests")]

mod advice;
mod callers;
mod debug_files;
mod fleet;
mod gate;
mod hard_cases;
mod journals;
mod lost_work;
mod names;
mod privacy;
mod recordings;
mod refusals;
mod reports;
mod runtimes;
mod snapshots;
mod support;
mod survival;
mod targets;
mod verdicts;
mod view;
mod vm;
mod workloads;
mod wrong_memory;
