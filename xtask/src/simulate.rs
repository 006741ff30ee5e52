//! Runs the simulator, by itself or beside real runs of the same patterns.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::accuracy::{Seen, alone, profile};
use crate::shell::{Execute, cargo, release_binary, target_dir};
use crate::workloads::{Layout, Workload};

/// Contention on a VM can vanish for seconds, so the median of this many runs counts.
const LIVE_RUNS: usize = 5;
/// A real program's barrier is true sharing of up to this much of its time. No scenario has one.
const BARRIER_PERCENT: f64 = 1.0;

pub fn run(mut args: Vec<OsString>) -> Result<()> {
    cargo("build --locked --release --package c2c-simulator").run()?;
    let mut simulator = Command::new(target_dir().join("release/c2c-simulator"));
    if args.extract_if(.., |word| word == "--live").count() == 0 {
        ensure!(simulator.args(args).status()?.success(), "the simulator did not finish");
        return Ok(());
    }
    beside_live_runs(&simulator.args(["--json", "--cpus=2", "--seconds=2"]).args(args).read()?)
}

fn beside_live_runs(rows: &str) -> Result<()> {
    let binary = release_binary()?;
    let _alone = alone()?;
    println!(
        "A simulated VM with two CPUs, beside the median of {LIVE_RUNS} real runs on this machine.\n"
    );
    println!(
        "| {:17} | {:17} | {:18} | {:18} | Simulated rate | Real rate |",
        "Scenario", "Workload", "Simulated", "Real"
    );
    println!("|---|---|---|---|--:|--:|");
    let mut disagree = Vec::new();
    for row in rows.lines() {
        let row: Value = serde_json::from_str(row)?;
        let Some(name) = row["workload"].as_str() else { continue };
        let (workload, trial) = (Workload::named(name)?, &row["trials"][0]);
        let program = workload.build(Layout::AsWritten)?;
        let runs = (0..LIVE_RUNS).map(|_| profile(&binary, workload, &program, ""));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| a.time.total_cmp(&b.time));
        let (simulated, real) = (Seen::in_snapshot(&trial["snapshot"])?, &runs[LIVE_RUNS / 2]);
        let scenario = row["scenario"].as_str().context("a row without a scenario")?;
        let cell = |seen: &Seen| format!("{:13} {:3.0}%", seen.verdict, seen.time);
        // An innocent workload counts its work in other units than rounds of its loop.
        let [simulated_rate, real_rate] = match trial["truth"]["rounds_a_second"].as_f64() {
            Some(rate) if !trial["truth"]["verdict"].is_null() => {
                [rate, program.rate(workload.seconds)?].map(|rate| format!("{:.0} M/s", rate / 1e6))
            }
            _ => ["-", "-"].map(String::from),
        };
        let cells = [cell(&simulated), cell(real)].join(" | ");
        println!("| {scenario:17} | {name:17} | {cells} | {simulated_rate:>14} | {real_rate:>9} |");
        let is_barrier = real.verdict == "true-sharing" && real.time < BARRIER_PERCENT;
        let expected = if is_barrier { "none" } else { &real.verdict };
        disagree.extend((simulated.verdict != expected).then(|| scenario.to_owned()));
    }
    ensure!(disagree.is_empty(), "the verdicts differ on {}", disagree.join(", "));
    Ok(())
}
