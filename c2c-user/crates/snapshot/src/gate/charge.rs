//! The findings that can count against an executable, and how far each is accepted.

use c2c_model::{Estimate, Verdict};

use crate::identity::{Identity, Index};
use crate::{Blame, Finding, Snapshot};

pub struct Charges<'a> {
    pub all: Vec<Charge<'a>>,
    /// Whether some finding that was to be accepted can match nothing.
    pub has_nameless_known: bool,
}

pub struct Charge<'a> {
    pub finding: &'a Finding,
    identity: Identity,
    acceptance: Acceptance,
}

#[derive(Clone, Copy)]
enum Acceptance {
    /// But for this share, which is at fields or functions that the known finding lacks.
    Accepted {
        but_for: f64,
    },
    Counted,
    Unmatchable,
}

impl<'a> Charges<'a> {
    pub fn new(snapshot: &'a Snapshot, accepted: Option<&Snapshot>) -> Self {
        let known: Vec<_> = accepted.into_iter().flat_map(suspects).map(|(_, it)| it).collect();
        let index = Index::new(&known);
        let charge = |(finding, identity): (&'a Finding, Identity)| {
            let lacking = index.covering(&identity).map(|(_, known)| known.lacks(&identity));
            let acceptance = match lacking.min_by(f64::total_cmp) {
                Some(but_for) => Acceptance::Accepted { but_for },
                None if accepted.is_some() && !identity.is_named() => Acceptance::Unmatchable,
                None => Acceptance::Counted,
            };
            Charge { finding, identity, acceptance }
        };
        Self {
            all: suspects(snapshot).map(charge).collect(),
            has_nameless_known: !known.iter().all(Identity::is_named),
        }
    }
}

/// True sharing does not count, so having accepted it excuses nothing either.
fn suspects(snapshot: &Snapshot) -> impl Iterator<Item = (&Finding, Identity)> {
    let findings = snapshot.findings.iter().zip(Identity::all(snapshot));
    findings.filter(|(finding, _)| finding.verdict != Verdict::TrueSharing)
}

impl Charge<'_> {
    pub fn is_confirmed(&self) -> bool {
        self.finding.verdict != Verdict::Unconfirmed
    }

    /// What false sharing wastes, or may waste, of one executable's samples.
    pub fn waste(&self, blame: &Blame) -> Estimate {
        let samples = blame.samples;
        let estimate =
            if self.is_confirmed() { self.finding.false_samples(blame) } else { samples };
        match self.finding.waste_percent.filter(|whole| whole.estimate > 0.0) {
            Some(whole) => whole.map(|it| estimate * (it / whole.estimate)),
            // All that it has is time at the accesses, whose error is that of sampling.
            None => {
                let margin = 2.0 * estimate / samples.max(4.0).sqrt();
                Estimate { low: estimate - margin, estimate, high: estimate + margin }
            }
        }
    }

    /// The share of that which is not accepted.
    pub fn counted_share(&self) -> f64 {
        if let Acceptance::Accepted { but_for } = self.acceptance { but_for } else { 1.0 }
    }

    /// `percent` is its share of an executable's time.
    pub fn words(&self, percent: f64) -> String {
        let kind = match self.finding.verdict {
            Verdict::Mixed => "the false part of mixed sharing".into(),
            verdict => verdict.to_string(),
        };
        let remark = match self.acceptance {
            Acceptance::Accepted { but_for } if but_for * percent >= 0.05 => {
                format!("; accepted, but for {:.1}% in new fields or functions", but_for * percent)
            }
            Acceptance::Accepted { .. } => "; accepted".into(),
            Acceptance::Counted => String::new(),
            Acceptance::Unmatchable => {
                "; --accept needs names of the program's own, so build with symbols".into()
            }
        };
        format!("    {percent:.1}% {kind}: {}{remark}", self.identity.label())
    }
}
