//! One profile of a workload, and what it said.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{as_root, target_dir};
use crate::workloads::{Program, Workload};

pub const GATE_PERCENT: &str = "5";
const GATE_TRIPPED: i32 = 3;

/// What one profile said. Shares are percentages of CPU time, summed over findings.
pub struct Seen {
    /// The verdict of the worst finding.
    pub verdict: String,
    pub names_false_sharing: bool,
    pub time: f64,
    pub false_sharing: f64,
    /// The ends of its interval: those of the waste, less the part that padding leaves.
    pub interval: [f64; 2],
    pub unconfirmed: f64,
    pub tripped_the_gate: bool,
    pub snapshot: Value,
}

impl Seen {
    pub fn in_snapshot(snapshot: &Value) -> Result<Self> {
        let findings = snapshot["findings"].as_array().context("a snapshot without findings")?;
        let number = |value: &Value| value.as_f64().unwrap_or(0.0);
        let total =
            |share: &dyn Fn(&Value) -> f64| findings.iter().fold(0.0, |sum, it| sum + share(it));
        let end = |end: &str| {
            total(&|it| {
                let waste = &it["waste_percent"];
                number(&it["false_percent"]) * number(&waste[end])
                    / number(&waste["estimate"]).max(1e-9)
            })
        };
        let is = |finding: &Value, verdict: &str| finding["verdict"] == verdict;
        let nothing = if snapshot["blind"].is_null() { "none" } else { "blind" };
        Ok(Self {
            verdict: snapshot["findings"][0]["verdict"].as_str().unwrap_or(nothing).into(),
            names_false_sharing: findings
                .iter()
                .any(|it| is(it, "false-sharing") || is(it, "mixed")),
            time: total(&|it| number(&it["time_percent"])),
            false_sharing: total(&|it| number(&it["false_percent"])),
            interval: ["low", "high"].map(|it| end(it).min(100.0)),
            unconfirmed: total(&|it| {
                if is(it, "unconfirmed") { number(&it["time_percent"]) } else { 0.0 }
            }),
            tripped_the_gate: false,
            snapshot: snapshot.clone(),
        })
    }
}

pub fn results() -> Result<PathBuf> {
    let directory = target_dir().join("accuracy");
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// Profiles a workload, and leaves its snapshot and its journal among the results.
pub fn profile(
    binary: &Path,
    workload: &Workload,
    program: &Program,
    suffix: &str,
) -> Result<Seen> {
    let path = results()?.join(format!("{}{suffix}", workload.name));
    let mut command = as_root(binary)?;
    command
        .args(["--json", "--fail-above", GATE_PERCENT, "--journal"])
        .arg(path.with_extension("c2c"));
    command.arg("--").args(program.command_line(workload.seconds));
    let output = command.output().with_context(|| format!("cannot start {}", binary.display()))?;
    let snapshot: Value = serde_json::from_slice(&output.stdout).with_context(|| {
        format!("{command:?} printed no snapshot:\n{}", String::from_utf8_lossy(&output.stderr))
    })?;
    fs::write(path.with_extension("json"), &output.stdout)?;
    let tripped_the_gate = output.status.code() == Some(GATE_TRIPPED);
    Ok(Seen { tripped_the_gate, ..Seen::in_snapshot(&snapshot)? })
}
