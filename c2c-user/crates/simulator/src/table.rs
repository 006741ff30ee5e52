//! Prints the results, as Markdown or as JSON.

use std::io::Write;

use anyhow::Result;
use c2c_model::Verdict;
use c2c_report::{Finding, Report};

use crate::machine::SimSetup;
use crate::score::{Fault, GATE_PERCENT, error, faults};
use crate::trial::{CaseResult, TrialPlan};
use crate::truth::GroundTruth;

const COLUMN: usize = 24;

pub fn write(
    rows: impl Iterator<Item = Result<CaseResult>>,
    setups: &[SimSetup],
    plan: TrialPlan,
    out: &mut dyn Write,
) -> Result<()> {
    writeln!(
        out,
        "This is a simulation, of {} s for each cell with seed {}. Nothing ran on real hardware.\n",
        plan.length.as_secs(),
        plan.seed
    )?;
    let names = setups.iter().map(|it| it.name.clone());
    writeln!(out, "{}", table_row("Scenario", "CPUs", "Truth", names))?;
    writeln!(out, "|---|--:|---|{}", "---|".repeat(setups.len()))?;
    let mut marks = vec![Vec::new(); setups.len()];
    for row in rows {
        let CaseResult { scenario, cpus, trials, .. } = row?;
        let truth = trials.first().map(|trial| truth(&trial.truth)).unwrap_or_default();
        let cells = trials.iter().zip(&mut marks).map(|(trial, marks)| {
            let faults = faults(trial);
            let cell = faults.iter().fold(found(&trial.report), |cell, it| format!("{cell} {it}"));
            marks.push((faults, error(trial)));
            cell
        });
        writeln!(out, "{}", table_row(&scenario, &cpus.to_string(), &truth, cells))?;
    }
    writeln!(out)?;
    for (setup, marks) in setups.iter().zip(marks) {
        let (marks, errors): (Vec<_>, Vec<_>) = marks.into_iter().unzip();
        let right = marks.iter().filter(|faults| faults.is_empty()).count();
        let counts = Fault::ALL.map(|fault| {
            format!("{} {fault}", marks.iter().flatten().filter(|it| **it == fault).count())
        });
        writeln!(out, "{}: {right} of {} right; {}.", setup.name, marks.len(), counts.join(", "))?;
        let mut errors: Vec<_> = errors.into_iter().flatten().collect();
        errors.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((median, _)) = errors.get(errors.len() / 2) {
            let held = errors.iter().filter(|(_, holds)| *holds).count();
            let intervals = format!("{held} of {} intervals hold", errors.len());
            writeln!(out, "  Waste: median error {median:.1} points; {intervals}.")?;
        }
    }
    Ok(writeln!(
        out,
        "
Truth is the share of CPU time spent waiting for transfers, with the worst team's in brackets.
A cell has the worst finding's verdict (unsure is unconfirmed), and the waste of all findings.
MISSED: contention was not confirmed. WRONG: padding would help, and only true sharing was found.
BLAMED: over 2% more was called false sharing than is. PASSED: --fail-above {GATE_PERCENT} passed twice that."
    )?)
}

pub fn write_json(
    rows: impl Iterator<Item = Result<CaseResult>>,
    out: &mut dyn Write,
) -> Result<()> {
    for row in rows {
        writeln!(out, "{}", serde_json::to_string(&row?)?)?;
    }
    Ok(())
}

fn table_row(name: &str, cpus: &str, truth: &str, cells: impl Iterator<Item = String>) -> String {
    let cells: String = cells.map(|cell| format!(" {cell:COLUMN$} |")).collect();
    format!("| {name:18} | {cpus:>4} | {truth:17} |{cells}")
}

fn truth(truth: &GroundTruth) -> String {
    let GroundTruth { verdict, stalled_percent, worst_team_percent, .. } = *truth;
    let mut text = format!("{} {}", verdict.map_or("none", word), percent(stalled_percent));
    if worst_team_percent > stalled_percent + 5.0 {
        text += &format!(" ({worst_team_percent:.0}%)");
    }
    text
}

fn found(report: &Report) -> String {
    let time = report.findings.iter().filter_map(Finding::cost_percent).sum();
    match (report.findings.first(), &report.blind) {
        (Some(worst), _) => format!("{} {}", word(worst.verdict), percent(time)),
        (None, Some(_)) => "blind".into(),
        (None, None) => "none".into(),
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::FalseSharing => "false",
        Verdict::Mixed => "mixed",
        Verdict::TrueSharing => "true",
        Verdict::Unconfirmed => "unsure",
    }
}

fn percent(share: f64) -> String {
    format!("{share:.*}%", usize::from(share < 9.95))
}
