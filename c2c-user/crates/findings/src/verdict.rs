//! The verdict that follows from the share of the waste that a better layout removes.

use c2c_analysis::constants::LAYOUT_ERROR;
use c2c_model::Verdict;

/// `false_share` is `None` if nothing says what a better layout removes.
pub fn verdict_for(false_share: Option<f64>) -> Verdict {
    match false_share {
        None => Verdict::Unconfirmed,
        Some(..LAYOUT_ERROR) => Verdict::TrueSharing,
        Some(share) if share > 1.0 - LAYOUT_ERROR => Verdict::FalseSharing,
        Some(_) => Verdict::Mixed,
    }
}

/// Returns the verdict on a finding of several runs, from the distinct verdicts that they gave and
/// the false share of their sum. Where padding helped in any run, it is never said not to.
pub fn verdict_of_runs(verdicts: &[Verdict], false_share: f64) -> Verdict {
    match verdicts {
        [only] => *only,
        _ => verdict_for(Some(false_share.max(LAYOUT_ERROR))),
    }
}
