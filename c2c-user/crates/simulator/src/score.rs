//! A trial's findings, marked against its truth.

use std::fmt;

use c2c_compare::gate::{self, Decision};
use c2c_model::Estimate;
use c2c_model::Verdict::{self, FalseSharing, Mixed, TrueSharing};

use crate::trial::SimTrial;

/// A program may be blamed for this much more of its time than false sharing takes.
const BLAME_LIMIT_PERCENT: f64 = 2.0;
pub const GATE_PERCENT: f64 = 5.0;

/// A way in which a report differs from the truth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// There is contention, and none was confirmed.
    Missed,
    /// Padding would help, and only true sharing was found.
    Wrong,
    /// There is no false sharing worth finding, and more was found than there is.
    Blamed,
    /// False sharing takes twice the gate's limit, and the gate passed.
    Passed,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Missed, Self::Wrong, Self::Blamed, Self::Passed];
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Missed => "MISSED",
            Self::Wrong => "WRONG",
            Self::Blamed => "BLAMED",
            Self::Passed => "PASSED",
        })
    }
}

pub fn faults(SimTrial { truth, report }: &SimTrial) -> Vec<Fault> {
    let found =
        |verdicts: &[Verdict]| report.findings.iter().any(|it| verdicts.contains(&it.verdict));
    let blame: f64 = report.findings.iter().filter_map(|finding| finding.false_percent).sum();
    let verdict = match truth.verdict {
        Some(FalseSharing | Mixed) if found(&[FalseSharing, Mixed]) => None,
        Some(FalseSharing | Mixed) if found(&[TrueSharing]) => Some(Fault::Wrong),
        Some(FalseSharing | Mixed) => Some(Fault::Missed),
        _ if blame > truth.false_percent + BLAME_LIMIT_PERCENT => Some(Fault::Blamed),
        Some(_) if !found(&[TrueSharing, Mixed]) => Some(Fault::Missed),
        _ => None,
    };
    let passed = gate::judge(report, GATE_PERCENT, None).decision == Decision::Pass;
    let gate = (passed && truth.false_percent > 2.0 * GATE_PERCENT).then_some(Fault::Passed);
    verdict.into_iter().chain(gate).collect()
}

/// How far the estimated waste is from the truth, in points, and whether its interval holds that.
/// It is `None` if there is nothing worth finding.
pub fn error(SimTrial { truth, report }: &SimTrial) -> Option<(f64, bool)> {
    let mut waste = Estimate::default();
    report.findings.iter().filter_map(|it| it.waste_percent).for_each(|it| waste += it);
    let holds = (waste.low..=waste.high).contains(&truth.stalled_percent);
    truth.verdict.map(|_| ((waste.estimate - truth.stalled_percent).abs(), holds))
}
