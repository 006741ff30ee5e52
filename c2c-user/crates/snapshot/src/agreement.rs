//! Whether a snapshot's findings and its executables tell one story. The gate judges each
//! executable by the samples that findings blame on it, so it would pass a run that lacks those.

use anyhow::{Result, ensure};
use c2c_report::{Executable, Finding, MAX_EXECUTABLES, Report};
use rustc_hash::FxHashMap;

/// A run keeps the totals of at least this many executables, and may have lost those of others.
const MIN_KEPT: usize = MAX_EXECUTABLES / 2;
/// An access that straddles two lines counts on both, and early samples can double that.
const MAX_BLAME: f64 = 4.0;

pub fn check(report: &Report) -> Result<()> {
    let mut executables = FxHashMap::default();
    for executable in &report.executables {
        let Executable { path, samples, .. } = executable;
        ensure!(executables.insert(&**path, executable).is_none(), "{path:.200} is listed twice");
        let parts = executable.parallel_samples.max(executable.unresolved_samples);
        ensure!(parts <= *samples, "some of the samples of {path:.200} are more than all");
    }
    let listed: u64 = report.executables.iter().map(|it| it.samples).sum();
    let counted = report.samples.total.saturating_sub(report.samples.lost);
    ensure!(listed <= report.samples.total, "its executables have more samples than the run");
    if listed < counted && executables.len() >= MIN_KEPT {
        return Ok(());
    }
    let seconds = report.executables.iter().map(|it| it.cpu_seconds).sum::<Option<f64>>();
    let percent_of_run = |executable: &Executable| match (executable.cpu_seconds, seconds) {
        (Some(own), Some(all)) if all > 0.0 => 100.0 * own / all,
        _ => 100.0 * executable.samples as f64 / counted.max(1) as f64,
    };
    for (finding, number) in report.findings.iter().zip(1..) {
        let mut blamed = 0.0;
        for blame in &finding.executables {
            let (path, executable) = (&blame.path, executables.get(&*blame.path));
            let Some(executable) = executable else {
                anyhow::bail!("finding {number} is in {path:.200}, which is not listed")
            };
            let share = blame.samples / executable.samples.max(1) as f64;
            ensure!(
                share <= MAX_BLAME,
                "finding {number} has more samples in {path:.200} than that has"
            );
            blamed += share * percent_of_run(executable);
        }
        check_time(finding, blamed).map_err(|cause| anyhow::anyhow!("finding {number} {cause}"))?;
    }
    Ok(())
}

/// `blamed` is the percentage of the run's time that its executables account for.
fn check_time(finding: &Finding, blamed: f64) -> Result<()> {
    /// This is more than any rounding, and less than any limit that the gate can judge.
    const SLIGHT: f64 = 0.05;
    let time = finding.time_percent.unwrap_or(0.0);
    ensure!(
        blamed >= 0.95 * time - SLIGHT,
        "takes {time:.1}% of CPU time, and its executables account for {blamed:.1}%"
    );
    let waste = finding.false_percent.unwrap_or(0.0);
    ensure!(time > 0.0 || waste <= SLIGHT, "wastes {waste:.1}% of CPU time, with no share of time");
    Ok(())
}
