//! The case against one executable.

use c2c_model::Verdict;

use crate::assemble::MOST_UNRESOLVED;
use crate::identity::Identity;
use crate::{Executable, Finding, Snapshot};

/// Below this share of parallel samples, sharing had little chance to show.
const LEAST_PARALLEL: f64 = 0.1;

/// A finding that can count against an executable.
pub struct Charge<'a> {
    finding: &'a Finding,
    identity: Identity,
    /// What false sharing wastes, or may waste, for each sample at its accesses.
    fraction: f64,
    acceptance: Acceptance,
}

#[derive(Clone, Copy, PartialEq)]
enum Acceptance {
    Accepted,
    Counted,
    Unmatchable,
}

impl<'a> Charge<'a> {
    pub fn all(snapshot: &'a Snapshot, accepted: Option<&Snapshot>) -> Vec<Self> {
        let known: Vec<_> = accepted.into_iter().flat_map(suspects).collect();
        let charge = |(finding, identity): (&'a Finding, Identity)| Self {
            fraction: match (finding.verdict, finding.false_percent, finding.time_percent) {
                (Verdict::Unconfirmed, ..) => 1.0,
                (_, Some(part), Some(time)) if time > 0.0 => part / time,
                _ => 1.0,
            },
            acceptance: if known.iter().any(|(_, known)| known.covers(&identity)) {
                Acceptance::Accepted
            } else if accepted.is_some() && !identity.is_named() {
                Acceptance::Unmatchable
            } else {
                Acceptance::Counted
            },
            finding,
            identity,
        };
        suspects(snapshot).map(charge).collect()
    }

    fn percent_of(&self, executable: &Executable) -> f64 {
        let blames = self.finding.executables.iter().filter(|blame| blame.path == executable.path);
        let samples = blames.fold(0.0, |sum, blame| sum + blame.samples);
        100.0 * samples * self.fraction / executable.samples.max(1) as f64
    }
}

/// True sharing does not count, so having accepted it excuses nothing either.
fn suspects(snapshot: &Snapshot) -> impl Iterator<Item = (&Finding, Identity)> {
    let findings = snapshot.findings.iter().zip(Identity::all(snapshot));
    findings.filter(|(finding, _)| finding.verdict != Verdict::TrueSharing)
}

/// One executable, judged against its own CPU time.
pub struct Case<'a> {
    executable: &'a Executable,
    /// With each one's percentage of that time.
    charges: Vec<(&'a Charge<'a>, f64)>,
    confirmed: f64,
    pub standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Within,
    Over,
    Unconfirmed,
    Unresolved,
    Serial,
    Brief { needed: u64 },
}

impl<'a> Case<'a> {
    pub fn new(executable: &'a Executable, charges: &'a [Charge], limit: f64) -> Self {
        let shares = charges.iter().map(|charge| (charge, charge.percent_of(executable)));
        let charges: Vec<_> = shares.filter(|(_, percent)| *percent > 0.0).collect();
        let (mut confirmed, mut unconfirmed) = (0.0, 0.0);
        for (charge, percent) in &charges {
            match (charge.acceptance, charge.finding.verdict) {
                (Acceptance::Accepted, _) => {}
                (_, Verdict::Unconfirmed) => unconfirmed += percent,
                _ => confirmed += percent,
            }
        }
        // Enough for three samples at the limit, so that a finding there would not go unseen.
        let needed = (300.0 / limit).clamp(200.0, 600.0) as u64;
        let share = |samples| samples as f64 / executable.samples as f64;
        // What was found counts even in a serial program: it can share memory with another.
        let standing = if executable.samples < needed {
            Standing::Brief { needed }
        } else if confirmed > limit {
            Standing::Over
        } else if confirmed + unconfirmed > limit {
            Standing::Unconfirmed
        } else if executable.parallel_samples < needed
            || share(executable.parallel_samples) < LEAST_PARALLEL
        {
            Standing::Serial
        } else if share(executable.unresolved_samples) > MOST_UNRESOLVED {
            Standing::Unresolved
        } else {
            Standing::Within
        };
        Self { executable, charges, confirmed, standing }
    }

    /// Whether it has a say in the decision.
    pub fn is_judged(&self) -> bool {
        !matches!(self.standing, Standing::Serial | Standing::Brief { .. })
    }

    pub fn words(&self) -> Vec<String> {
        let Executable { path, samples, parallel_samples, unresolved_samples } = self.executable;
        let summary = match self.standing {
            Standing::Brief { needed } => {
                format!("not judged, it ran too briefly ({samples} of the {needed} samples needed)")
            }
            Standing::Serial => format!(
                "not judged, it hardly ran in parallel ({parallel_samples} of {samples} samples)"
            ),
            Standing::Unresolved => {
                format!("no data address for {unresolved_samples} of {samples} samples")
            }
            _ if unresolved_samples * 4 > *samples => format!(
                "{:.1}% false sharing in {samples} samples, of which {unresolved_samples} have no \
                 data address",
                self.confirmed
            ),
            _ => format!("{:.1}% false sharing in {samples} samples", self.confirmed),
        };
        let charges = self.charges.iter().filter(|_| self.is_judged()).map(|(charge, percent)| {
            let kind = match charge.finding.verdict {
                Verdict::Mixed => "the false part of mixed sharing".into(),
                verdict => verdict.to_string(),
            };
            let remark = match charge.acceptance {
                Acceptance::Accepted => "; accepted",
                Acceptance::Counted => "",
                Acceptance::Unmatchable => "; --accept needs names, so build with symbols",
            };
            format!("    {percent:.1}% {kind}: {}{remark}", charge.identity.label())
        });
        [format!("  {path}: {summary}")].into_iter().chain(charges).collect()
    }
}
