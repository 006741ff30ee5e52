//! Splits each finding of one run into its false and its true part.

use std::collections::BTreeSet;

use c2c_model::{EvidenceCounts, Verdict};
use c2c_report::identity::{Identity, lines_by_finding};
use c2c_report::{Access, Finding, Line, Report, Scope, rounded};

use super::groups::Occurrence;
use super::{Measure, Share};

const FALSE: usize = 0;
const TRUE: usize = 1;
const UNCONFIRMED: usize = 2;

/// One of the two runs that are compared.
pub struct Side<'a> {
    run: &'a Report,
    identities: &'a [Identity],
    lines: Vec<Vec<&'a Line>>,
    measure: Measure,
}

impl<'a> Side<'a> {
    pub fn new(run: &'a Report, identities: &'a [Identity], measure: Measure) -> Self {
        Self { run, identities, lines: lines_by_finding(run), measure }
    }

    /// Totals the false, the true and the unconfirmed part of some occurrences. Each part is named
    /// after the worst finding that has it.
    pub fn shares(&self, occurrences: &[Occurrence]) -> [Option<Share>; 3] {
        let mut shares = [None, None, None];
        for (slot, new) in occurrences.iter().flat_map(|it| self.split(*it)) {
            match &mut shares[slot] {
                Some(Share { percent, variance, .. }) => {
                    *percent = percent.zip(new.percent).map(|(sum, more)| sum + more);
                    *variance += new.variance;
                }
                empty => *empty = Some(new),
            }
        }
        shares
    }

    /// Returns the variance of a share that this run measured as zero.
    pub fn variance_of_none(&self) -> f64 {
        sampling_variance(0.0, self.samples(Scope::TARGET))
    }

    fn split(&self, Occurrence { finding: index, blame }: Occurrence) -> Vec<(usize, Share)> {
        let (finding, whole) = (&self.run.findings[index], &self.identities[index]);
        let scope = self.run.scope_in(finding, blame);
        let share = |part, identity: &Identity| self.share(finding, scope, part, identity);
        // In a merged report, the executables of one finding can differ in what a layout saves.
        let of_executable = blame
            .filter(|it| it.samples > 0.0)
            .and_then(|blame| Some(finding.time_percent? * blame.false_samples? / blame.samples));
        let removable = of_executable.or(finding.false_percent);
        let removable = removable.zip(finding.cost_percent().filter(|all| *all > 0.0));
        let removable = removable.map(|(part, all)| (part / all).min(1.0));
        match (finding.verdict, removable) {
            (Verdict::Unconfirmed, _) => vec![(UNCONFIRMED, share(1.0, whole))],
            (Verdict::TrueSharing, _) => vec![(TRUE, share(1.0, whole))],
            (Verdict::Mixed, Some(part)) => {
                let own = |is_shared| {
                    let lines: Vec<_> =
                        self.lines[index].iter().map(|it| only(it, is_shared)).collect();
                    let is_seen = lines.iter().any(|line| !line.accesses.is_empty());
                    is_seen.then(|| Identity::of_part(finding, &lines))
                };
                let share = |part, own: Option<_>| share(part, own.as_ref().unwrap_or(whole));
                vec![(FALSE, share(part, own(false))), (TRUE, share(1.0 - part, own(true)))]
            }
            // A recording does not say how much of mixed sharing is false.
            (_, part) => vec![(FALSE, share(part.unwrap_or(1.0), whole))],
        }
    }

    fn share(&self, finding: &Finding, scope: Scope, part: f64, identity: &Identity) -> Share {
        let EvidenceCounts { windows, confirmed_windows, transfers, .. } = finding.evidence;
        let samples = self.samples(scope);
        let percent = match self.measure {
            Measure::Waste => finding.cost_percent().map(|it| scope.share(it)),
            Measure::Time => finding.time_percent.map(|it| scope.share(it)),
            Measure::Transfers => Some(100.0 * transfers as f64 / samples),
            Measure::Nothing => None,
        };
        let percent = percent.map(|whole| rounded(whole * part));
        let fraction = percent.unwrap_or(0.0) / 100.0;
        // Time is weighted by the confirmed share of windows, itself an estimate.
        let is_weighted =
            self.measure != Measure::Transfers && (1..windows).contains(&confirmed_windows);
        let spread =
            if is_weighted { 1.0 / confirmed_windows as f64 - 1.0 / windows as f64 } else { 0.0 };
        Share {
            verdict: finding.verdict,
            percent,
            fields: identity.main_fields(),
            functions: identity.main_functions(),
            label: identity.label().into(),
            variance: fraction * fraction * spread + sampling_variance(fraction, samples),
        }
    }

    /// Returns the number of samples that a finding's share is of.
    fn samples(&self, scope: Scope) -> f64 {
        let own = self.run.executables.iter().find(|it| Some(&it.path) == scope.executable);
        let samples = match self.measure {
            Measure::Transfers => self.run.hardware_samples.unwrap_or(self.run.samples).total,
            _ => own.map_or(self.run.samples.total, |own| own.samples),
        };
        samples.max(1) as f64
    }
}

/// Returns the variance of a sampled share. It adds half a sample either way, so that shares of
/// none and of all do not look certain.
fn sampling_variance(fraction: f64, samples: f64) -> f64 {
    let smoothed = (fraction.min(1.0) * samples + 0.5) / (samples + 1.0);
    smoothed * (1.0 - smoothed) / samples
}

/// Copies a line with only its accesses to truly shared bytes, or with only the other accesses.
/// Bytes are truly shared if one thread writes them and another uses them.
fn only(line: &Line, is_shared: bool) -> Line {
    let offsets =
        BTreeSet::from_iter(line.accesses.iter().filter(|it| it.writes()).map(|it| it.offset));
    let has_users = |offset: &u8| {
        let mut threads = line.accesses.iter().filter(|it| it.offset == *offset).map(|it| it.tid);
        threads.next().is_some_and(|first| threads.any(|other| other != first))
    };
    let shared = BTreeSet::from_iter(offsets.into_iter().filter(has_users));
    let is_wanted = |access: &&Access| shared.contains(&access.offset) == is_shared;
    let accesses = line.accesses.iter().filter(is_wanted).cloned().collect();
    Line { accesses, storage: line.storage, ..Line::default() }
}
