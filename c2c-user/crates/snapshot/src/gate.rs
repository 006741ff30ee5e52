//! `--fail-above`: whether false sharing takes too much of any executable's CPU time.

mod case;

use std::fmt;

use c2c_model::Source;
use case::{Case, Charge, Standing};

use super::Snapshot;

/// A build runs executables by the hundred, so only the busiest of the unjudged are named.
const MOST_LISTED: usize = 8;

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
    headline: String,
    details: Vec<String>,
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
pub fn judge(snapshot: &Snapshot, limit: f64, accepted: Option<&Snapshot>) -> Judgement {
    let charges = Charge::all(snapshot, accepted);
    let cases: Vec<_> =
        snapshot.executables.iter().map(|e| Case::new(e, &charges, limit)).collect();
    let any = |standing| cases.iter().any(|case| case.standing == standing);
    let samples = snapshot.samples;

    let blind = |why: &str| (Decision::Blind, format!("Gate: cannot judge. {why}"));
    let (decision, headline) = if any(Standing::Over) {
        (Decision::Tripped, format!("Gate: FAILED. False sharing takes over {limit}% of CPU time."))
    } else if !snapshot.sources.contains(&Source::Timer) {
        blind("Only the timer measures a share of CPU time, and this run did not use it.")
    } else if any(Standing::Unconfirmed) {
        blind(
            "Unconfirmed findings could cross the limit. Run for longer, with watchpoints, and \
             with no debugger attached.",
        )
    } else if any(Standing::Unresolved) {
        blind("Almost no data address of a busy program is known, as happens in 32-bit code.")
    } else if samples.lost * 2 > samples.total {
        blind("Most samples were lost. Lower -F, or narrow the target.")
    } else if let Some(why) = &snapshot.blind {
        blind(why)
    } else if any(Standing::Within) {
        (Decision::Pass, format!("Gate: passed. False sharing is within {limit}% of CPU time."))
    } else if any(Standing::Serial) {
        blind(
            "The target's threads hardly ran in parallel. Give it two or more idle CPUs, and work \
             for two or more threads.",
        )
    } else {
        blind("There are too few samples. Keep the target busy for a second or more.")
    };

    let (judged, unjudged): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.is_judged());
    let mut details: Vec<_> = judged.into_iter().flat_map(Case::words).collect();
    details.extend(unjudged.iter().take(MOST_LISTED).flat_map(|case| case.words()));
    if let Some(more @ 1..) = unjudged.len().checked_sub(MOST_LISTED) {
        details.push(format!("  {more} more executables: not judged"));
    }
    Judgement { decision, headline, details }
}

#[cfg(test)]
mod tests;
