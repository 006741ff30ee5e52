//! Sums each finding's cost over all runs.

use std::collections::BTreeMap;

use c2c_findings::verdict_of_runs;
use c2c_model::{Estimate, EvidenceCounts, Text, Verdict};
use c2c_report::identity::{Identity, lines_by_finding};
use c2c_report::{Blame, Finding, FindingId, Report, Runs, most_blamed_first, rounded};

use super::executables::{ExecutableSums, SampleTimes};
use super::representative::{MergedDetails, Representative, Representatives};

/// The totals of each finding, over the runs that have been added.
#[derive(Default)]
pub struct FindingSums {
    sums: BTreeMap<MergeKey, FindingSum>,
    cpu_seconds: f64,
    added: usize,
}

/// What decides which findings of different runs are summed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MergeKey {
    /// Nothing tells findings without an id apart, so they are summed by object and executable.
    unnamed: Option<(Option<Text>, Option<Text>)>,
    id: Option<FindingId>,
    /// Suspected waste is kept apart from confirmed waste, since the gate treats them differently.
    is_confirmed: bool,
}

/// One finding's totals. Times are in seconds of CPU time.
#[derive(Default)]
struct FindingSum {
    time: f64,
    waste: Estimate,
    /// Whether some run had no estimate of the waste.
    lacks_waste: bool,
    removable: f64,
    /// Each executable has its time and its removable waste.
    by_executable: BTreeMap<Text, (f64, f64)>,
    transfers: f64,
    worst_thread_percent: Option<f64>,
    evidence: EvidenceCounts,
    verdicts: Vec<Verdict>,
    line_count: usize,
    seen: Runs,
    /// The number of the last report that had it. One report may have it twice.
    last_added: usize,
    representatives: Representatives,
}

impl FindingSums {
    pub fn add(&mut self, run: &Report, runs: &Runs) {
        let (seconds, times) = (run.cpu_seconds(), SampleTimes::of(run));
        self.cpu_seconds += seconds;
        self.added += 1;
        let parts = lines_by_finding(run).into_iter().zip(Identity::all(run));
        for (finding, (lines, identity)) in run.findings.iter().zip(parts) {
            let sum = self.sums.entry(MergeKey::of(finding)).or_default();
            sum.add(finding, run, seconds, &times);
            if std::mem::replace(&mut sum.last_added, self.added) != self.added {
                sum.seen.add(finding.seen.as_ref().unwrap_or(runs));
            }
            let representative = || Representative::new(finding, &lines, run, self.added);
            sum.representatives.offer(finding, seconds, identity, representative);
        }
    }

    /// Gives the sum its findings, with their lines, threads and source.
    pub fn finish(self, report: &mut Report, executables: &ExecutableSums) {
        let percent = |seconds: f64| rounded(100.0 * seconds / self.cpu_seconds.max(1e-9));
        let share = |seconds: f64| report.has_timer().then(|| percent(seconds));
        let mut sums = Vec::from_iter(self.sums.into_values());
        sums.sort_by(|a, b| {
            let by_transfers = b.evidence.transfers.cmp(&a.evidence.transfers);
            b.cost().total_cmp(&a.cost()).then(by_transfers)
        });
        let (mut findings, mut details) = (Vec::new(), MergedDetails::default());
        for sum in sums {
            let Some(worst) = sum.representatives.worst() else { continue };
            let waste = (!sum.lacks_waste).then(|| sum.waste.map(percent));
            let transfers = sum.transfers / report.duration_s.max(1e-3);
            let mut finding = Finding {
                verdict: verdict_of_runs(&sum.verdicts, sum.removable / sum.cost()),
                waste_percent: waste,
                time_percent: share(sum.time),
                worst_thread_percent: sum.worst_thread_percent,
                false_percent: share(sum.removable),
                transfers_per_second: (transfers >= 1.0).then(|| transfers.round()),
                line_count: sum.line_count,
                evidence: sum.evidence,
                executables: sum.blame(executables),
                seen: Some(sum.seen),
                ..worst.clone()
            };
            rescale_cures(&mut finding, worst);
            details.add(findings.len(), &mut finding, sum.representatives);
            findings.push(finding);
        }
        report.findings = findings;
        details.finish(report);
    }
}

impl MergeKey {
    fn of(finding: &Finding) -> Self {
        let names = || (finding.object(), finding.main_blame().map(|blame| blame.path.clone()));
        let is_confirmed = finding.verdict != Verdict::Unconfirmed;
        Self { unnamed: finding.id.is_none().then(names), id: finding.id.clone(), is_confirmed }
    }
}

impl FindingSum {
    fn add(&mut self, finding: &Finding, run: &Report, cpu_seconds: f64, times: &SampleTimes) {
        let seconds = |percent: f64| percent / 100.0 * cpu_seconds;
        self.time += finding.time_percent.map_or(0.0, seconds);
        self.removable += finding.false_percent.map_or(0.0, seconds);
        self.waste += finding.waste_percent.unwrap_or_default().map(seconds);
        self.lacks_waste |= finding.waste_percent.is_none();
        for blame in &finding.executables {
            let (time, removable) = self.by_executable.entry(blame.path.clone()).or_default();
            *time += times.seconds(&blame.path, blame.samples);
            *removable += times.seconds(&blame.path, finding.false_samples(blame));
        }
        self.transfers += finding.transfers_per_second.unwrap_or(0.0) * run.duration_s;
        let shares = self.worst_thread_percent.into_iter().chain(finding.worst_thread_percent);
        self.worst_thread_percent = shares.reduce(f64::max);
        self.evidence += finding.evidence;
        self.line_count = self.line_count.max(finding.line_count);
        if !self.verdicts.contains(&finding.verdict) {
            self.verdicts.push(finding.verdict);
        }
    }

    fn cost(&self) -> f64 {
        if self.lacks_waste { self.time } else { self.waste.estimate }
    }

    fn blame(&self, executables: &ExecutableSums) -> Vec<Blame> {
        most_blamed_first(self.by_executable.iter().map(|(path, (time, removable))| Blame {
            path: path.clone(),
            samples: rounded(executables.samples(path, *time)),
            false_samples: Some(rounded(executables.samples(path, *removable))),
        }))
    }
}

/// Restates what each cure saves in the sum's figures. A cure is aimed at the removable waste, at
/// the rest, or at all of it.
fn rescale_cures(sum: &mut Finding, representative: &Finding) {
    let parts = |it: &Finding| Some((it.false_percent?, it.waste_percent?.estimate));
    let both = parts(representative).zip(parts(sum));
    for cure in &mut sum.cures {
        cure.saves_percent = cure.saves_percent.zip(both).map(|(saves, (own, all))| match own {
            (removable, _) if saves == removable => all.0,
            (_, waste) if saves == waste => all.1,
            _ => rounded((all.1 - all.0).max(0.0)),
        });
    }
}
