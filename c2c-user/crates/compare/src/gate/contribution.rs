//! The findings that can count against an executable, and how far each is accepted.

use std::rc::Rc;

use c2c_model::{Estimate, Text, Verdict};
use c2c_report::identity::{ExecutablePairs, Identity, IdentityIndex, stable_name};
use c2c_report::{Blame, Finding, Report};

/// All that can count against the executables of one run.
pub struct Contributions<'a> {
    pub all: Vec<Contribution<'a>>,
    /// Whether the baseline has a finding without names, which can accept nothing.
    pub baseline_lacks_names: bool,
}

/// The part of a finding that is in one executable.
pub struct Contribution<'a> {
    finding: &'a Finding,
    pub blame: &'a Blame,
    identity: Rc<Identity>,
    acceptance: Acceptance,
}

/// Whether the baseline excuses a contribution.
#[derive(Clone, Copy)]
enum Acceptance {
    /// It is accepted except for this share, which is at fields or functions that the baseline's
    /// finding lacks.
    Accepted(f64),
    Counted,
    /// The baseline has it only in another executable.
    KnownElsewhere,
    /// It has no names by which the baseline could match it.
    Unmatchable,
}

/// The findings of the snapshot that was given to `--accept`.
struct Baseline<'a> {
    run: &'a Report,
    /// The index in the run of each finding that `identities` has.
    findings: &'a [usize],
    identities: IdentityIndex<'a>,
    pairs: ExecutablePairs<'a>,
}

impl<'a> Contributions<'a> {
    pub fn new(report: &'a Report, accepted: Option<&Report>) -> Self {
        let (findings, identities): (Vec<_>, Vec<_>) =
            accepted.into_iter().flat_map(suspects).unzip();
        let known = accepted.map(|run| Baseline {
            run,
            findings: &findings,
            identities: IdentityIndex::new(&identities),
            pairs: ExecutablePairs::new(run, report),
        });
        let mut all = Vec::new();
        for (index, identity) in suspects(report) {
            let (finding, identity) = (&report.findings[index], Rc::new(identity));
            for blame in finding.executables.iter().filter(|blame| blame.samples > 0.0) {
                let acceptance = known.as_ref().map(|it| it.acceptance(&identity, &blame.path));
                let acceptance = acceptance.unwrap_or(Acceptance::Counted);
                all.push(Contribution {
                    finding,
                    blame,
                    identity: Rc::clone(&identity),
                    acceptance,
                });
            }
        }
        Self { all, baseline_lacks_names: !identities.iter().all(Identity::is_named) }
    }
}

impl Baseline<'_> {
    fn acceptance(&self, identity: &Identity, executable: &Text) -> Acceptance {
        let covering = Vec::from_iter(self.identities.covering(identity));
        let here = covering.iter().filter(|(at, _)| self.was_in(self.findings[*at], executable));
        match here.map(|(_, known)| known.lacks(identity)).min_by(f64::total_cmp) {
            Some(but_for) => Acceptance::Accepted(but_for),
            None if !covering.is_empty() => Acceptance::KnownElsewhere,
            None if !identity.is_named() => Acceptance::Unmatchable,
            None => Acceptance::Counted,
        }
    }

    fn was_in(&self, finding: usize, executable: &Text) -> bool {
        let blamed = &self.run.findings[finding].executables;
        if !blamed.is_empty() {
            return blamed.iter().any(|blame| self.pairs.are_same(&blame.path, executable));
        }
        // A run without the timer lists no executables, and has only the files that code is in.
        let lines = self.run.lines.iter().filter(|line| line.finding == Some(finding));
        let mut files = lines.flat_map(|it| &it.accesses).filter_map(|it| it.object_file.as_ref());
        files.any(|file| stable_name(file) == stable_name(executable))
    }
}

/// Returns the index and the identity of each finding that may be false sharing. True sharing does
/// not count, so having accepted it excuses nothing either.
fn suspects(report: &Report) -> impl Iterator<Item = (usize, Identity)> {
    let findings = Identity::all(report).into_iter().enumerate();
    findings.filter(|(index, _)| report.findings[*index].verdict != Verdict::TrueSharing)
}

impl Contribution<'_> {
    pub fn is_confirmed(&self) -> bool {
        self.finding.verdict != Verdict::Unconfirmed
    }

    /// Returns how many of the executable's samples false sharing wastes, or may waste.
    pub fn waste(&self) -> Estimate {
        let samples = self.blame.samples;
        let estimate =
            if self.is_confirmed() { self.finding.false_samples(self.blame) } else { samples };
        match self.finding.waste_percent.filter(|whole| whole.estimate > 0.0) {
            Some(whole) => whole.map(|it| estimate * (it / whole.estimate)),
            // All that it has is time at the accesses, whose error is that of sampling.
            None => {
                let margin = 2.0 * estimate / samples.max(4.0).sqrt();
                Estimate { low: estimate - margin, estimate, high: estimate + margin }
            }
        }
    }

    /// Returns the share of its waste that is not accepted.
    pub fn counted_share(&self) -> f64 {
        if let Acceptance::Accepted(but_for) = self.acceptance { but_for } else { 1.0 }
    }

    /// Describes it in one line. `percent` is its share of the executable's time.
    pub fn words(&self, percent: f64) -> String {
        let kind = match self.finding.verdict {
            Verdict::Mixed => "the false part of mixed sharing".into(),
            verdict => verdict.to_string(),
        };
        let remark = match self.acceptance {
            Acceptance::Accepted(but_for) if but_for * percent >= 0.05 => {
                format!("; accepted, but for {:.1}% in new fields or functions", but_for * percent)
            }
            Acceptance::Accepted(_) => "; accepted".into(),
            Acceptance::Counted => String::new(),
            Acceptance::KnownElsewhere => "; --accept has it only in another executable".into(),
            Acceptance::Unmatchable => {
                "; --accept needs names of the program's own, so build with symbols".into()
            }
        };
        format!("    {percent:.1}% {kind}: {}{remark}", self.identity.label())
    }
}
