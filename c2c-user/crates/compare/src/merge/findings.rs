//! Each finding's cost over all runs.

use std::collections::BTreeMap;

use c2c_findings::verdict_of_runs;
use c2c_model::{Estimate, EvidenceCounts, Text, Verdict};

use super::executables::{Executables, SampleTimes};
use super::specimen::{Exhibits, Specimen, Specimens};
use c2c_report::identity::{Identity, lines_by_finding};
use c2c_report::most_blamed_first;
use c2c_report::rounded;
use c2c_report::{Blame, Finding, FindingId, Report, Runs};

#[derive(Default)]
pub struct Findings {
    sums: BTreeMap<Key, Sum>,
    cpu_seconds: f64,
    added: usize,
}

/// What may be waste is kept apart from what is, since the gate treats the two differently.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    name: Name,
    is_confirmed: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Id(FindingId),
    /// Nothing tells such findings apart, so those of one executable are totalled.
    Unnamed {
        object: Option<Text>,
        executable: Option<Text>,
    },
}

/// In seconds of CPU time.
#[derive(Default)]
struct Sum {
    time: f64,
    waste: Estimate,
    /// Whether some run had no estimate of it.
    lacks_waste: bool,
    removable: f64,
    /// The time and the removable waste.
    by_executable: BTreeMap<Text, (f64, f64)>,
    transfers: f64,
    worst_thread_percent: Option<f64>,
    evidence: EvidenceCounts,
    verdicts: Vec<Verdict>,
    line_count: usize,
    seen: Runs,
    /// The last snapshot to have it, which may have it twice.
    last_added: usize,
    specimens: Specimens,
}

impl Findings {
    pub fn add(&mut self, run: &Report, runs: &Runs) {
        let (seconds, times) = (run.cpu_seconds(), SampleTimes::of(run));
        self.cpu_seconds += seconds;
        self.added += 1;
        let parts = lines_by_finding(run).into_iter().zip(Identity::all(run));
        for (finding, (lines, identity)) in run.findings.iter().zip(parts) {
            let sum = self.sums.entry(Key::of(finding)).or_default();
            sum.add(finding, run, seconds, &times);
            if std::mem::replace(&mut sum.last_added, self.added) != self.added {
                sum.seen.add(finding.seen.as_ref().unwrap_or(runs));
            }
            let specimen = || Specimen::new(finding, &lines, run, self.added);
            sum.specimens.offer(finding, seconds, identity, specimen);
        }
    }

    /// Gives the sum its findings, with their lines, threads and source.
    pub fn finish(self, report: &mut Report, executables: &Executables) {
        let percent = |seconds: f64| rounded(100.0 * seconds / self.cpu_seconds.max(1e-9));
        let share = |seconds: f64| report.has_timer().then(|| percent(seconds));
        let mut sums = Vec::from_iter(self.sums.into_values());
        sums.sort_by(|a, b| {
            let by_transfers = b.evidence.transfers.cmp(&a.evidence.transfers);
            b.cost().total_cmp(&a.cost()).then(by_transfers)
        });
        let (mut findings, mut exhibits) = (Vec::new(), Exhibits::default());
        for sum in sums {
            let Some(worst) = sum.specimens.worst() else { continue };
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
            exhibits.add(findings.len(), &mut finding, sum.specimens);
            findings.push(finding);
        }
        report.findings = findings;
        exhibits.finish(report);
    }
}

impl Key {
    fn of(finding: &Finding) -> Self {
        let unnamed = || Name::Unnamed {
            object: finding.object(),
            executable: finding.main_blame().map(|blame| blame.path.clone()),
        };
        Self {
            name: finding.id.clone().map_or_else(unnamed, Name::Id),
            is_confirmed: finding.verdict != Verdict::Unconfirmed,
        }
    }
}

impl Sum {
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

    fn blame(&self, executables: &Executables) -> Vec<Blame> {
        most_blamed_first(self.by_executable.iter().map(|(path, (time, removable))| Blame {
            path: path.clone(),
            samples: rounded(executables.samples(path, *time)),
            false_samples: Some(rounded(executables.samples(path, *removable))),
        }))
    }
}

/// A cure is aimed at the removable waste, at the rest, or at all of it.
fn rescale_cures(sum: &mut Finding, specimen: &Finding) {
    let parts = |it: &Finding| Some((it.false_percent?, it.waste_percent?.estimate));
    let both = parts(specimen).zip(parts(sum));
    for cure in &mut sum.cures {
        cure.saves_percent = cure.saves_percent.zip(both).map(|(saves, (own, all))| match own {
            (removable, _) if saves == removable => all.0,
            (_, waste) if saves == waste => all.1,
            _ => rounded((all.1 - all.0).max(0.0)),
        });
    }
}
