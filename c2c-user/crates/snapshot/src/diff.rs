//! What was fixed, what is new and what moved between two snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use c2c_model::{Source, Verdict};

use super::identity::{Identity, Index};
use crate::{Finding, Snapshot};

/// Standard errors within which a change is put down to sampling: 95% confidence.
const NOISE: f64 = 1.96;

pub fn write(before: &Snapshot, after: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let mut say = |text: &str, indent: &str| {
        let options = textwrap::Options::new(100).break_words(false).subsequent_indent(indent);
        writeln!(out, "{}", textwrap::fill(text, options))
    };
    for (name, run) in [("Before:", before), ("After:", after)] {
        let Snapshot { target, duration_s, samples, .. } = run;
        say(
            &format!("{name:8}{target}: {} samples in {duration_s:.1} s", samples.total),
            "        ",
        )?;
        if let Some(why) = &run.blind {
            say(&format!("        This run was blind. {why}"), "        ")?;
        }
    }
    let measure = Measure::common_to(before, after);
    say(measure.meaning(), "")?;

    let identities: Vec<_> = [before, after].into_iter().flat_map(Identity::all).collect();
    let mut changes: Vec<_> = groups([before, after], &identities)
        .iter()
        .map(|group| group.change(before, after, measure))
        .collect();
    changes.sort_by_key(|(kind, _)| *kind);
    for section in changes.chunk_by(|a, b| a.0 == b.0) {
        for (index, (kind, text)) in section.iter().enumerate() {
            if index == 0 {
                say(&format!("\n{}", kind.heading()), "")?;
            }
            say(text, &" ".repeat(20))?;
        }
    }
    if changes.is_empty() { say("\nNeither run has a finding.", "") } else { Ok(()) }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Fixed,
    New,
    Moved,
    Noise,
    Kept,
    Unseen,
    Unnamed,
}

impl Change {
    fn heading(self) -> &'static str {
        match self {
            Self::Fixed => "Fixed",
            Self::New => "New",
            Self::Moved => "Moved",
            Self::Noise => "Within sampling noise",
            Self::Kept => "In both runs",
            Self::Unseen => "In one run only, but the other was blind",
            Self::Unnamed => "Not matched, for want of names: build with symbols",
        }
    }
}

/// What two runs' findings can be compared by.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Time,
    Transfers,
    Nothing,
}

impl Measure {
    fn common_to(before: &Snapshot, after: &Snapshot) -> Self {
        let both = |has: fn(&Snapshot) -> bool| has(before) && has(after);
        if both(|run| run.sources.contains(&Source::Timer)) {
            Self::Time
        } else if both(|run| run.hardware.is_some()) {
            Self::Transfers
        } else {
            Self::Nothing
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Time => "Shares are of CPU time at a finding's accesses, and are not speed-ups.",
            Self::Transfers => {
                "Shares are a finding's HITMs and peer hits, of all hardware samples."
            }
            Self::Nothing => "The runs have no source in common, so costs cannot be compared.",
        }
    }

    fn share(self, run: &Snapshot, findings: &[&Finding]) -> Share {
        let total = match self {
            Self::Transfers => run.hardware_samples.unwrap_or(run.samples).total,
            _ => run.samples.total,
        };
        let total = total.max(1) as f64;
        let mut share = Share { fraction: 0.0, variance: 0.0 };
        for Finding { time_percent, evidence, .. } in findings {
            if self == Self::Transfers {
                share.fraction += evidence.transfers as f64 / total;
                continue;
            }
            let time = time_percent.unwrap_or(0.0) / 100.0;
            share.fraction += time;
            // Time is weighted by the confirmed share of windows, itself an estimate.
            if evidence.confirmed_windows > 0 && evidence.windows > evidence.confirmed_windows {
                let spread =
                    1.0 / evidence.confirmed_windows as f64 - 1.0 / evidence.windows as f64;
                share.variance += time * time * spread;
            }
        }
        // Half a sample either way keeps none, and all, from looking certain.
        let smoothed = (share.fraction.min(1.0) * total + 0.5) / (total + 1.0);
        share.variance += smoothed * (1.0 - smoothed) / total;
        share
    }
}

struct Share {
    fraction: f64,
    variance: f64,
}

/// The findings of both runs that are one problem.
struct Group<'a> {
    /// That of the first.
    identity: &'a Identity,
    /// Before, then after.
    runs: [Vec<&'a Finding>; 2],
}

/// Each finding goes with the first in each run that covers it. `identities` are those of both
/// runs' findings, in order.
fn groups<'a>(runs: [&'a Snapshot; 2], identities: &'a [Identity]) -> Vec<Group<'a>> {
    let (earlier, later) = identities.split_at(runs[0].findings.len());
    let indexes = [(0, Index::new(earlier)), (earlier.len(), Index::new(later))];
    // Each finding points at an earlier one of its group, or at itself.
    let mut links: Vec<_> = (0..identities.len()).collect();
    for (own, identity) in identities.iter().enumerate() {
        for (start, index) in &indexes {
            if let Some((other, _)) = index.covering(identity).next() {
                let [one, other] = [own, start + other].map(|it| first_of_group(&mut links, it));
                links[one.max(other)] = one.min(other);
            }
        }
    }
    let mut groups = BTreeMap::new();
    let findings =
        [0, 1].into_iter().flat_map(|side| runs[side].findings.iter().map(move |it| (side, it)));
    for (own, ((side, finding), identity)) in findings.zip(identities).enumerate() {
        let group = groups.entry(first_of_group(&mut links, own));
        group.or_insert_with(|| Group { identity, runs: Default::default() }).runs[side]
            .push(finding);
    }
    groups.into_values().collect()
}

/// Shortens the links on its way, so that no chain of them stays long.
fn first_of_group(links: &mut [usize], mut finding: usize) -> usize {
    while links[finding] != finding {
        links[finding] = links[links[finding]];
        finding = links[finding];
    }
    finding
}

impl Group<'_> {
    fn change(&self, before: &Snapshot, after: &Snapshot, measure: Measure) -> (Change, String) {
        let [old, new] = &self.runs;
        let (was, is) = (measure.share(before, old), measure.share(after, new));
        let noise = NOISE * (was.variance + is.variance).sqrt();
        let slight = measure != Measure::Nothing && (was.fraction - is.fraction).abs() <= noise;
        let (old_verdict, new_verdict) = (verdicts(old), verdicts(new));
        let change = match (old.is_empty(), new.is_empty()) {
            _ if !self.identity.is_named() => Change::Unnamed,
            (true, _) if before.blind.is_some() => Change::Unseen,
            (_, true) if after.blind.is_some() => Change::Unseen,
            (false, false) if old_verdict != new_verdict => Change::Moved,
            _ if slight => Change::Noise,
            (true, _) => Change::New,
            (_, true) => Change::Fixed,
            _ if measure == Measure::Nothing => Change::Kept,
            _ => Change::Moved,
        };
        let cell = |findings: &[&Finding], share: Share| match (findings, measure) {
            ([], _) => "-".into(),
            (_, Measure::Nothing) => "seen".into(),
            _ => format!("{:.1}%", share.fraction * 100.0),
        };
        let verdict = match (old_verdict, new_verdict) {
            (old, new) if new.is_empty() || old == new => old,
            (old, new) if old.is_empty() => new,
            (old, new) => format!("{old}, now {new}"),
        };
        let label = self.identity.label();
        (change, format!("  {:>6} -> {:>6}  {verdict}: {label}", cell(old, was), cell(new, is)))
    }
}

fn verdicts(findings: &[&Finding]) -> String {
    let distinct: BTreeSet<Verdict> = findings.iter().map(|finding| finding.verdict).collect();
    distinct.iter().map(Verdict::to_string).collect::<Vec<_>>().join(" and ")
}

#[cfg(test)]
mod tests;
