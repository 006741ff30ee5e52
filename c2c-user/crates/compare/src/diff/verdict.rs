//! `diff --fail-above`: whether false sharing grew by too much of any executable's CPU time.

use std::collections::BTreeMap;

use c2c_model::Text;
use c2c_report::Report;

use super::{Change, Diff, DiffEntry, Measure, PartDiff};
use crate::gate::{self, Judgement};

/// How much false sharing grew in one executable, in percentage points of its CPU time.
#[derive(Default)]
struct Growth<'a> {
    certain: f64,
    /// The total of the findings without names in the later run, less that in the earlier one.
    unnamed: f64,
    /// What may be new, though the runs cannot show it.
    doubtful: f64,
    /// The total of the changes that are within the noise.
    slight: f64,
    causes: Vec<&'a DiffEntry>,
}

/// Judges whether false sharing grew by more than `limit`. `after` is the later of the diff's runs.
/// As with the gate, a run passes only if it could have shown such growth.
pub fn judge(diff: &Diff, after: &Report, limit: f64) -> Judgement {
    let mut executables = BTreeMap::<Option<&Text>, Growth>::new();
    for entry in &diff.changes {
        executables.entry(entry.executable.as_ref()).or_default().add(entry);
    }
    let is_timed = matches!(diff.measure, Measure::Waste | Measure::Time);
    let over: Vec<_> = executables.values().filter(|it| is_timed && it.proven() > limit).collect();
    let is_in_doubt = |it: &Growth| it.certain + it.doubtful + it.slight.max(0.0) > limit;
    let untimed =
        "Only the timer measures a share of CPU time, and one of the runs did not use it.";
    let unmatched = "Findings that could not be compared may be over the limit. Build with symbols, \
                     and run both for longer, with watchpoints.";
    let doubt = match gate::why_blind(after, limit) {
        _ if !is_timed => Some(untimed.into()),
        None if executables.values().any(is_in_doubt) => Some(unmatched.into()),
        blind => blind,
    };
    let (decision, headline) =
        gate::decide("New or worse false sharing", limit, !over.is_empty(), doubt);
    let causes = over.iter().flat_map(|it| &it.causes).filter_map(|entry| {
        let part = entry.false_part.as_ref()?;
        Some(format!("  {:+.1}% false sharing: {}", part.growth(), part.after.as_ref()?.label))
    });
    Judgement { decision, headline, details: causes.collect() }
}

impl<'a> Growth<'a> {
    fn add(&mut self, entry: &'a DiffEntry) {
        let growth_of = |part: &Option<PartDiff>| part.as_ref().map_or(0.0, PartDiff::growth);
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
