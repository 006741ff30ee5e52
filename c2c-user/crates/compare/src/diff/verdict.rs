//! `diff --fail-above`: whether false sharing grew by too much of any executable's CPU time.

use std::collections::BTreeMap;

use c2c_model::Text;

use super::{Change, Diff, Entry, Measure, Part};
use crate::gate::{self, Decision, Judgement};
use c2c_report::Report;

/// In points of one executable's CPU time.
#[derive(Default)]
struct Growth<'a> {
    certain: f64,
    /// What the findings without names add up to, after less before.
    unnamed: f64,
    /// What may be new, though the runs cannot show it.
    doubtful: f64,
    /// The same for what is within the noise.
    slight: f64,
    causes: Vec<&'a Entry>,
}

/// `after` is the later of the diff's runs. Like the gate, it passes only what it has cleared.
pub fn judge(diff: &Diff, after: &Report, limit: f64) -> Judgement {
    let mut executables = BTreeMap::<Option<&Text>, Growth>::new();
    diff.changes
        .iter()
        .for_each(|it| executables.entry(it.executable.as_ref()).or_default().add(it));
    let is_timed = matches!(diff.measure, Measure::Waste | Measure::Time);
    let over: Vec<_> = executables.values().filter(|it| is_timed && it.proven() > limit).collect();
    let is_in_doubt = |it: &Growth| it.certain + it.doubtful + it.slight.max(0.0) > limit;
    let doubt = match gate::why_blind(after, limit) {
        _ if !is_timed => Some(
            "Only the timer measures a share of CPU time, and one of the runs did not use it."
                .into(),
        ),
        None if executables.values().any(is_in_doubt) => Some(
            "Findings that could not be compared may be over the limit. Build with symbols, and \
             run both for longer, with watchpoints."
                .into(),
        ),
        blind => blind,
    };
    let (decision, headline) = match doubt {
        _ if !over.is_empty() => (
            Decision::Tripped,
            format!("Gate: FAILED. New or worse false sharing takes over {limit}% of CPU time."),
        ),
        Some(why) => (Decision::Blind, format!("Gate: cannot judge. {why}")),
        None => (
            Decision::Pass,
            format!("Gate: passed. New or worse false sharing is within {limit}% of CPU time."),
        ),
    };
    let causes = over.iter().flat_map(|it| &it.causes).filter_map(|entry| {
        let part = entry.false_part.as_ref()?;
        Some(format!("  {:+.1}% false sharing: {}", part.growth(), part.after.as_ref()?.label))
    });
    Judgement { decision, headline, details: causes.collect() }
}

impl<'a> Growth<'a> {
    fn add(&mut self, entry: &'a Entry) {
        let growth_of = |part: &Option<Part>| part.as_ref().map_or(0.0, Part::growth);
        let (growth, suspected) = (growth_of(&entry.false_part), growth_of(&entry.unconfirmed));
        if matches!(entry.change, Change::Unseen | Change::Unconfirmed) {
            // What is suspected now may be what was confirmed before.
            return self.doubtful += (growth + suspected).max(growth).max(0.0);
        }
        self.doubtful += suspected.max(0.0);
        let Some(part) = &entry.false_part else { return };
        match entry.change {
            Change::Unnamed => {
                self.unnamed += growth;
                self.doubtful += growth.max(0.0);
            }
            _ if part.is_within_noise => return self.slight += growth,
            _ => self.certain += growth.max(0.0),
        }
        self.causes.extend((growth > 0.0).then_some(entry));
    }

    fn proven(&self) -> f64 {
        self.certain + self.unnamed.max(0.0)
    }
}
