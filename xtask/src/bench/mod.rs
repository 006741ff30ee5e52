//! Measures the speed and memory figures of the manual, each beside its baseline.

mod agent;
mod footprint;
mod probe;
mod prometheus;
mod report;
mod slowdown;
mod snapshots;
mod support;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::Value;

use crate::shell::{Execute, as_root, cargo, release_binary};

#[derive(Clone, Copy, ValueEnum)]
enum Bench {
    /// The target's slowdown, and a request loop's latency
    Slowdown,
    /// The profiler's own CPU time in the live view
    Cpu,
    /// BPF time, bytes crossing, a window's stall, and 128 simulated CPUs
    Pipeline,
    /// `report` beside `perf c2c report`
    Report,
    /// `diff` of two snapshots with many findings
    Diff,
    /// Memory while threads, processes and addresses keep changing
    Memory,
    /// The agent's own CPU time and memory, under the same churn
    Agent,
    /// The slowdown of the agent's target
    AgentSlowdown,
    /// `merge` of many snapshots
    Merge,
    /// Prometheus's load, with 10,000 simulated agents
    Prometheus,
}

/// The flags of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Options {
    /// All of them by default
    benches: Vec<Bench>,
    /// How long the memory and agent benchmarks run
    #[arg(long, default_value_t = 60)]
    minutes: u32,
    /// Measure this c2c-live instead of a fresh release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    let binary = options.binary.map_or_else(release_binary, Ok)?;
    let benches =
        if options.benches.is_empty() { Bench::value_variants() } else { &options.benches };
    benches.iter().try_for_each(|bench| match bench {
        Bench::Slowdown => slowdown::run(&binary),
        Bench::Cpu => footprint::cpu(&binary),
        Bench::Pipeline => pipeline(),
        Bench::Report => report::run(&binary),
        Bench::Diff => snapshots::diff(&binary),
        Bench::Memory => footprint::memory(&binary, options.minutes),
        Bench::Agent => agent::footprint(&binary, options.minutes),
        Bench::AgentSlowdown => slowdown::of_agent(&binary),
        Bench::Merge => snapshots::merge(&binary),
        Bench::Prometheus => prometheus::run(),
    })
}

/// Runs the benchmarks that need the crates' private parts. They are ignored tests of those crates.
fn pipeline() -> Result<()> {
    let build = "test --locked --release -p c2c-capture -p c2c-live --lib --no-run";
    let messages = cargo(build).args(["--message-format", "json"]).read()?;
    let executable = |line| {
        Some(PathBuf::from(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?))
    };
    let flags = ["benches::", "--ignored", "--nocapture", "--test-threads=1", "-q"];
    messages.lines().filter_map(executable).try_for_each(|tests| as_root(&tests)?.args(flags).run())
}
