//! Chooses the runs that represent a merged finding.
//!
//! Who uses which bytes cannot be added up across runs. So a sum shows a finding as its costliest
//! run saw it, and as other runs did where they add a field or a function.

use std::collections::BTreeMap;

use c2c_model::{Pid, Text, Tid};
use c2c_report::identity::Identity;
use c2c_report::{Finding, Line, Passage, Report, Thread, rounded};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_REPRESENTATIVES: usize = 8;

/// A finding as one run saw it, with all that it refers to.
pub struct Representative {
    finding: Finding,
    lines: Vec<Line>,
    threads: Vec<Thread>,
    passages: Vec<Passage>,
    /// The number of the report that it came from.
    origin: usize,
}

/// The representatives of one merged finding, worst first.
#[derive(Default)]
pub struct Representatives(Vec<(Severity, Identity, Representative)>);

/// What orders representatives. One that padding helps goes first, since its advice is the one to
/// give.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Severity {
    padding_helps: bool,
    seconds: f64,
    transfers: u64,
}

/// The lines, threads and source that the representatives of all findings put into the merged
/// report.
#[derive(Default)]
pub struct MergedDetails {
    lines: Vec<Line>,
    pairs: FxHashMap<(usize, u32), u32>,
    threads: BTreeMap<(Pid, Tid), Thread>,
    passages: BTreeMap<Text, Vec<Passage>>,
}

impl Representative {
    pub fn new(finding: &Finding, lines: &[&Line], run: &Report, origin: usize) -> Self {
        let accesses = || lines.iter().flat_map(|line| &line.accesses);
        let tids: FxHashSet<_> = accesses().filter_map(|access| access.tid).collect();
        let paths: FxHashSet<_> =
            accesses().filter_map(|access| Some(&access.location.as_ref()?.path)).collect();
        Self {
            finding: Finding { timeline: None, parts: Vec::new(), ..finding.clone() },
            lines: lines.iter().copied().cloned().collect(),
            threads: run.threads.iter().filter(|it| tids.contains(&it.tid)).cloned().collect(),
            passages: run.passages.iter().filter(|it| paths.contains(&it.path)).cloned().collect(),
            origin,
        }
    }
}

impl Representatives {
    /// Keeps a finding if it is among the worst, and no worse one covers it. `cpu_seconds` is the
    /// CPU time of its run.
    pub fn offer(
        &mut self,
        finding: &Finding,
        cpu_seconds: f64,
        identity: Identity,
        representative: impl FnOnce() -> Representative,
    ) {
        let severity = Severity {
            padding_helps: finding.verdict.padding_helps(),
            seconds: finding.cost_percent().unwrap_or(0.0) / 100.0 * cpu_seconds,
            transfers: finding.evidence.transfers,
        };
        let makes_needless =
            |one: &Identity, other: &Identity| !other.is_named() || one.covers(other);
        let place = self.0.partition_point(|(other, ..)| *other >= severity);
        let (worse, _) = self.0.split_at(place);
        if place < MAX_REPRESENTATIVES && !worse.iter().any(|it| makes_needless(&it.1, &identity)) {
            let mut lesser = self.0.split_off(place);
            lesser.retain(|(_, other, _)| !makes_needless(&identity, other));
            self.0.push((severity, identity, representative()));
            self.0.extend(lesser.into_iter().take(MAX_REPRESENTATIVES - self.0.len()));
        }
    }

    pub fn worst(&self) -> Option<&Finding> {
        self.0.first().map(|(.., representative)| &representative.finding)
    }
}

impl MergedDetails {
    /// Adds the representatives of the finding at `index`, and divides its time among their lines.
    pub fn add(
        &mut self,
        index: usize,
        finding: &mut Finding,
        Representatives(representatives): Representatives,
    ) {
        let all_seconds: f64 = representatives.iter().map(|(severity, ..)| severity.seconds).sum();
        finding.lines.clear();
        for (severity, _, representative) in representatives {
            let Representative { finding: own, lines, threads, passages, origin } = representative;
            let times = finding.time_percent.zip(own.time_percent.filter(|time| *time > 0.0));
            let scale = times
                .map_or(0.0, |(sum, own)| sum / own * severity.seconds / all_seconds.max(1e-9));
            for line in lines {
                let next = self.pairs.len() as u32;
                finding.lines.push(line.address);
                self.lines.push(Line {
                    finding: Some(index),
                    part: None,
                    verdict: Some(finding.verdict),
                    pair: line.pair.map(|pair| *self.pairs.entry((origin, pair)).or_insert(next)),
                    time_percent: line.time_percent.map(|time| rounded((time * scale).min(100.0))),
                    ..line
                });
            }
            for thread in threads {
                self.threads.entry((thread.pid, thread.tid)).or_insert(thread);
            }
            passages.into_iter().for_each(|passage| self.add_passage(passage));
        }
    }

    pub fn finish(self, report: &mut Report) {
        report.lines = self.lines;
        report.threads = self.threads.into_values().collect();
        report.passages = self.passages.into_values().flatten().collect();
    }

    /// Adds a passage unless it overlaps a known one. Two builds may have different text at one
    /// place, and the worse finding's is kept.
    fn add_passage(&mut self, new: Passage) {
        let known = self.passages.entry(new.path.clone()).or_default();
        let end = |it: &Passage| u64::from(it.first_line) + it.lines.len() as u64;
        let place = known.partition_point(|it| end(it) <= new.first_line.into());
        if known.get(place).is_none_or(|next| end(&new) <= next.first_line.into()) {
            known.insert(place, new);
        }
    }
}
