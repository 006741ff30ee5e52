//! The gate, `--fail-above`, which judges whether false sharing takes too much of any executable's
//! CPU time.
//!
//! A run passes only if it could have shown false sharing over the limit, and did not. The property
//! test in `tests/rule.rs` states the whole rule.

mod assessment;
mod contribution;

use std::fmt;

use assessment::{Assessment, Status};
use c2c_report::{Report, caveats};
use contribution::Contributions;

/// A build runs executables by the hundred, so only the busiest of the unjudged are named.
const MAX_LISTED: usize = 8;
/// Of a run's parallel CPU time, no more than this may be in executables that are not judged.
const MAX_UNJUDGED: f64 = 0.1;
const CLOSE_TO_LIMIT: &str =
    "The limit lies inside the interval, so another run may be judged differently.";
const UNNAMED_BASELINE: &str = "The snapshot given to --accept has findings with no name of their \
    own, which accept nothing. Save it again, from a build with symbols.";

/// Whether a run passes the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Pass,
    Tripped,
    /// The run could have missed false sharing over the limit, so it does not pass.
    Blind,
}

/// The gate's decision, with the explanation that it prints.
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

/// Judges a run. `limit` is a percentage of each executable's own CPU time. Findings that
/// `accepted` has too do not count.
pub fn judge(report: &Report, limit: f64, accepted: Option<&Report>) -> Judgement {
    let parts = Contributions::new(report, accepted);
    let results = Assessment::all(&report.executables, &parts.all, limit);
    let is_over = results.iter().any(|it| it.status == Status::Over);
    let (decision, headline) = decide("False sharing", limit, is_over, blindness(report, &results));

    let (judged, unjudged): (Vec<_>, Vec<_>) = results.iter().partition(|it| it.is_judged());
    let mut details: Vec<_> = judged.into_iter().flat_map(Assessment::words).collect();
    details.extend(unjudged.iter().take(MAX_LISTED).flat_map(|it| it.words()));
    if let Some(more @ 1..) = unjudged.len().checked_sub(MAX_LISTED) {
        details.push(format!("  {more} more executables: not judged"));
    }
    let straddles = |it: &Assessment| it.is_judged() && it.limit_is_in_interval();
    let is_clearly_over = |it: &Assessment| it.status == Status::Over && !straddles(it);
    let is_close = results.iter().any(straddles) && !results.iter().any(is_clearly_over);
    details.extend((is_close && decision != Decision::Blind).then(|| CLOSE_TO_LIMIT.into()));
    if parts.baseline_lacks_names && decision == Decision::Tripped {
        details.push(UNNAMED_BASELINE.into());
    }
    Judgement { decision, headline, details }
}

/// Returns the decision and its headline. A run that is over the limit fails even if it is blind.
pub(crate) fn decide(
    what: &str,
    limit: f64,
    is_over: bool,
    blind: Option<String>,
) -> (Decision, String) {
    let share = format!("{limit}% of CPU time");
    match blind {
        _ if is_over => (Decision::Tripped, format!("Gate: FAILED. {what} takes over {share}.")),
        Some(why) => (Decision::Blind, format!("Gate: cannot judge. {why}")),
        None => (Decision::Pass, format!("Gate: passed. {what} is within {share}.")),
    }
}

/// Returns why a run could hide false sharing over the limit, besides what it has found.
pub(crate) fn why_blind(report: &Report, limit: f64) -> Option<String> {
    blindness(report, &Assessment::all(&report.executables, &[], limit))
}

/// Returns why a run cannot pass even if no executable is over the limit.
fn blindness(report: &Report, results: &[Assessment]) -> Option<String> {
    let any = |status| results.iter().any(|it| it.status == status);
    let parallel = |it: &Assessment| it.parallel_samples() as f64;
    let unjudged: f64 = results.iter().filter(|it| !it.is_judged()).map(parallel).sum();
    let unjudged = unjudged / results.iter().map(parallel).sum::<f64>().max(1.0);
    Some(if !report.has_timer() {
        "Only the timer measures a share of CPU time, and this run did not use it.".into()
    } else if report.cut_short {
        "The run was cut short, and what it did not see may be over the limit. Let its command end by \
         itself, or give a --duration that it lasts for."
            .into()
    } else if any(Status::Unconfirmed) {
        "Unconfirmed findings could cross the limit. Run for longer, with watchpoints, and with no \
         debugger attached."
            .into()
    } else if let Some(why) = &report.blind {
        why.to_string()
    } else if let Some(why) = caveats::lack_of_addresses(report, &Default::default()) {
        // A saved snapshot need not call that blind itself.
        why
    } else if any(Status::Unresolved) {
        "Almost no data address of a busy program is known.".into()
    } else if any(Status::Unwatched) {
        "An access that no watchpoint has cleared takes enough time to cross the limit. Run for \
         longer, with watchpoints, and with no debugger attached."
            .into()
    } else if !any(Status::Within) && any(Status::Serial) {
        "The target's threads hardly ran in parallel. Give it two or more idle CPUs, and work for \
         two or more threads."
            .into()
    } else if !any(Status::Within) {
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
