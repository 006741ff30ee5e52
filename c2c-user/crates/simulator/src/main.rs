//! Runs the real analysis and scheduler on simulated machines, and prints what they find beside the
//! truth. `cargo xtask simulate` starts it, and docs/internals/simulator.md describes it.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod coherence;
mod counting;
mod hardware;
mod line;
mod machine;
mod program;
mod scenario;
mod score;
mod simulation;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod timetable;
mod trial;
mod truth;
mod watchpoints;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use machine::Machines;
use scenario::Scenario;
use trial::{SimCase, TrialPlan};

/// Simulate machines that we lack, and set the findings beside the truth
#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
#[command(
    after_help = "With --live, two-CPU results are set beside real runs of the same workloads."
)]
struct Options {
    /// Names from tests/simulation/scenarios, or paths of such files; all by default
    scenarios: Vec<PathBuf>,
    /// Only the machines with so many CPUs
    #[arg(long, value_delimiter = ',')]
    cpus: Vec<u16>,
    /// How long each simulated run lasts
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// The same seed gives the same results
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print a line of JSON for each row, with the snapshots
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let machines = Machines::read(&data().join("machines.toml"))?;
    let mut cases = Vec::new();
    for scenario in scenarios(&options.scenarios)? {
        let wanted = |cpus: &&u16| options.cpus.is_empty() || options.cpus.contains(cpus);
        for &cpus in scenario.cpus.iter().filter(wanted) {
            let case = machines.topology(cpus).and_then(|it| SimCase::new(&scenario, it));
            cases.push(case.with_context(|| format!("cannot simulate {}", scenario.name))?);
        }
    }
    ensure!(!cases.is_empty(), "no chosen scenario runs on so many CPUs; see its `cpus`");
    let plan = TrialPlan { length: Duration::from_secs(options.seconds), seed: options.seed };
    let rows = cases.iter().map(|case| case.run_on_each(&machines.setups, plan));
    let out = &mut std::io::stdout().lock();
    if options.json {
        table::write_json(rows, out)
    } else {
        table::write(rows, &machines.setups, plan, out)
    }
}

fn data() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/simulation")
}

fn scenarios(names: &[PathBuf]) -> Result<Vec<Scenario>> {
    let directory = data().join("scenarios");
    let locate = |name: &PathBuf| match name.extension() {
        Some(_) => name.clone(),
        None => directory.join(name).with_extension("toml"),
    };
    let mut paths: Vec<_> = names.iter().map(locate).collect();
    if paths.is_empty() {
        paths = directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        paths.sort();
    }
    paths.iter().map(|path| Scenario::read(path)).collect()
}
