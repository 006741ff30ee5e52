//! `--fail-above`: whether false sharing takes too much of any executable's CPU time.
//!
//! A run passes only what it has cleared. The property test beside this states the whole rule.

mod case;
mod charge;

use std::fmt;

use case::{Case, Standing};
use charge::Charges;

use c2c_report::Report;
use c2c_report::caveats;

/// A build runs executables by the hundred, so only the busiest of the unjudged are named.
const MAX_LISTED: usize = 8;
/// Of a run's parallel CPU time, no more than this may be in executables that are not judged.
const MAX_UNJUDGED: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Pass,
    Tripped,
    /// It cannot be said, which is never a pass.
    Blind,
}

#[derive(Debug)]
pub struct Judgement {
    pub decision: Decision,
    pub(crate) headline: String,
    pub(crate) details: Vec<String>,
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for paragraph in [&self.headline].into_iter().chain(&self.details) {
            let indent = " ".repeat(paragraph.len() - paragraph.trim_start().len() + 2);
            let options = textwrap::Options::new(100).break_words(false).subsequent_indent(&indent);
            writeln!(f, "{}", textwrap::fill(paragraph, options))?;
        }
        Ok(())
    }
}

/// `limit` is a percentage of each executable's own CPU time.
pub fn judge(report: &Report, limit: f64, accepted: Option<&Report>) -> Judgement {
    let charges = Charges::new(report, accepted);
    let cases = Case::all(&report.executables, &charges.all, limit);
    let (decision, headline) = if cases.iter().any(|case| case.standing == Standing::Over) {
        (Decision::Tripped, format!("Gate: FAILED. False sharing takes over {limit}% of CPU time."))
    } else if let Some(why) = blindness(report, &cases) {
        (Decision::Blind, format!("Gate: cannot judge. {why}"))
    } else {
        (Decision::Pass, format!("Gate: passed. False sharing is within {limit}% of CPU time."))
    };

    let (judged, unjudged): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.is_judged());
    let mut details: Vec<_> = judged.into_iter().flat_map(Case::words).collect();
    details.extend(unjudged.iter().take(MAX_LISTED).flat_map(|case| case.words()));
    if let Some(more @ 1..) = unjudged.len().checked_sub(MAX_LISTED) {
        details.push(format!("  {more} more executables: not judged"));
    }
    let straddles = |case: &Case| case.is_judged() && case.limit_is_in_interval();
    let is_clearly_over = |case: &Case| case.standing == Standing::Over && !straddles(case);
    if decision != Decision::Blind
        && cases.iter().any(straddles)
        && !cases.iter().any(is_clearly_over)
    {
        details.push(
            "The limit lies inside the interval, so another run may be judged differently.".into(),
        );
    }
    if charges.has_nameless_known && decision == Decision::Tripped {
        details.push(
            "The snapshot given to --accept has findings with no name of their own, which accept \
             nothing. Save it again, from a build with symbols."
                .into(),
        );
    }
    Judgement { decision, headline, details }
}

/// Why a run could hide false sharing over the limit, besides what it has found.
pub(crate) fn why_blind(report: &Report, limit: f64) -> Option<String> {
    blindness(report, &Case::all(&report.executables, &[], limit))
}

/// Why a run with no executable over the limit is not cleared, if it is not.
fn blindness(report: &Report, cases: &[Case]) -> Option<String> {
    let any = |standing| cases.iter().any(|case| case.standing == standing);
    let parallel = |case: &Case| case.parallel_samples() as f64;
    let unjudged: f64 = cases.iter().filter(|case| !case.is_judged()).map(parallel).sum();
    let unjudged = unjudged / cases.iter().map(parallel).sum::<f64>().max(1.0);
    Some(if !report.has_timer() {
        "Only the timer measures a share of CPU time, and this run did not use it.".into()
    } else if report.cut_short {
        "The run was cut short, and what it did not see may be over the limit. Let its command end by \
         itself, or give a --duration that it lasts for."
            .into()
    } else if any(Standing::Unconfirmed) {
        "Unconfirmed findings could cross the limit. Run for longer, with watchpoints, and with no \
         debugger attached."
            .into()
    } else if let Some(why) = &report.blind {
        why.to_string()
    } else if let Some(why) = caveats::lack_of_addresses(report, &Default::default()) {
        // A saved snapshot need not call that blind itself.
        why
    } else if any(Standing::Unresolved) {
        "Almost no data address of a busy program is known.".into()
    } else if any(Standing::Unwatched) {
        "An access that no watchpoint has cleared takes enough time to cross the limit. Run for \
         longer, with watchpoints, and with no debugger attached."
            .into()
    } else if !any(Standing::Within) && any(Standing::Serial) {
        "The target's threads hardly ran in parallel. Give it two or more idle CPUs, and work for \
         two or more threads."
            .into()
    } else if !any(Standing::Within) {
        "There are too few samples. Keep the target busy for a second or more.".into()
    } else if unjudged > MAX_UNJUDGED {
        format!(
            "{:.0}% of the parallel CPU time is in executables that were not judged. Keep each busy \
             in parallel for a second or more, or choose one with --comm.",
            100.0 * unjudged
        )
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests;
