//! Writes findings as a pprof profile. Each stack has the callers, then the access, and then the
//! field as its leaf. The profile holds no address.

mod proto;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use c2c_model::Text;
use c2c_report::identity::lines_by_finding;
use c2c_report::spelling::without_addresses;
use c2c_report::{Access, Finding, Frame, Line, Report};

use crate::stacks::{self, CountBy, StackStep};
use crate::words;

/// Pyroscope takes 16,000 samples by default. Beyond this many, the cheapest are totalled.
const MAX_SAMPLES: usize = 8_000;
const MAX_COMMENTS: usize = 16;

/// The cost of contention by call stack, over one or more reports.
#[derive(Clone, Debug, Default)]
pub struct StackProfile {
    samples: BTreeMap<StackKey, SampleCost>,
    /// Whether the run had no timer.
    counts_hitms: bool,
    pub start: Option<SystemTime>,
    pub duration: Duration,
    pub comments: Vec<Text>,
}

/// A stack and its labels, by which costs are totalled.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct StackKey {
    /// The leaf comes first.
    stack: Vec<StackStep>,
    labels: Vec<(&'static str, Text)>,
}

/// A stack's cost in seconds of CPU time. Without the timer, `contended` is in HITMs.
#[derive(Clone, Copy, Debug, Default)]
struct SampleCost {
    contended: f64,
    wasted: f64,
}

impl StackProfile {
    pub fn of(report: &Report) -> Self {
        let started_at = report.started_at.as_ref();
        let blindness = report.blind.as_ref().and(words::caveat(report)).map(Text::from);
        let mut profile = Self {
            samples: BTreeMap::new(),
            counts_hitms: !report.has_timer(),
            start: started_at.and_then(|date| humantime::parse_rfc3339(date).ok()),
            duration: Duration::try_from_secs_f64(report.duration_s).unwrap_or_default(),
            comments: blindness.into_iter().chain(report.notes.iter().cloned()).collect(),
        };
        let cpu_seconds = report.cpu_seconds();
        let seconds = |percent: f64| percent / 100.0 * cpu_seconds;
        for (finding, lines) in report.findings.iter().zip(lines_by_finding(report)) {
            let cost = SampleCost {
                contended: finding.time_percent.map_or(finding.evidence.transfers as f64, seconds),
                wasted: finding.waste_percent.map_or(0.0, |waste| seconds(waste.estimate)),
            };
            for (stack, share) in shares(finding, &lines, profile.counts_hitms) {
                profile.count(StackKey { stack, labels: labels(finding) }, cost, share);
            }
        }
        profile.bound();
        profile
    }

    /// Adds another's costs, each times `factor`.
    pub fn add(&mut self, other: &Self, factor: f64) {
        other.samples.iter().for_each(|(sample, cost)| self.count(sample.clone(), *cost, factor));
        for comment in &other.comments {
            if self.comments.len() < MAX_COMMENTS && !self.comments.contains(comment) {
                self.comments.push(comment.clone());
            }
        }
        self.bound();
    }

    fn count(&mut self, sample: StackKey, cost: SampleCost, factor: f64) {
        let sum = self.samples.entry(sample).or_default();
        sum.contended += cost.contended * factor;
        sum.wasted += cost.wasted * factor;
    }

    fn bound(&mut self) {
        if self.samples.len() > MAX_SAMPLES {
            let mut samples = Vec::from_iter(std::mem::take(&mut self.samples));
            samples.sort_by(|(_, a), (_, b)| b.contended.total_cmp(&a.contended));
            let cheapest = samples.split_off(MAX_SAMPLES / 2);
            self.samples.extend(samples);
            let rest = StackKey { stack: leaf("(other)"), labels: Vec::new() };
            cheapest.into_iter().for_each(|(_, cost)| self.count(rest.clone(), cost, 1.0));
        }
    }
}

/// Returns each stack's share of a finding. The timer says how long an access takes, but seldom who
/// called it. So an access's share is split among its callers by the source that knows them best.
fn shares(finding: &Finding, lines: &[&Line], counts_hitms: bool) -> Vec<(Vec<StackStep>, f64)> {
    const HITMS: CountBy = CountBy {
        count: |it| it.hardware.as_ref().map_or(0, |hardware| hardware.counters.transfers()),
        unit: "HITMs",
    };
    let all = Vec::from_iter(lines.iter().flat_map(|line| &line.accesses));
    let sum =
        |rows: &[&Access], by: CountBy| rows.iter().map(|it| (by.count)(it)).sum::<u64>() as f64;
    let measures =
        [if counts_hitms { HITMS } else { stacks::TIMER }, stacks::HITS, stacks::HARDWARE];
    let Some(measure) = measures.into_iter().find(|measure| sum(&all, *measure) > 0.0) else {
        return vec![(leaf(finding.object().as_deref().unwrap_or("unnamed data")), 1.0)];
    };
    let (mut shares, whole) = (Vec::new(), sum(&all, measure));
    let alike = Access::ranked_by(all, |it| {
        Some((it.field_text(), &it.symbol, &it.source, it.code_offset))
    });
    for (_, rows) in alike {
        let share = sum(&rows, measure) / whole;
        let deepest = CountBy::deepest(&rows).filter(|it| it.depth(&rows) > measure.depth(&rows));
        let callers = deepest.unwrap_or(measure);
        let each = share / sum(&rows, callers).max(1.0);
        let counted = rows.into_iter().map(|row| (row, each * (callers.count)(row) as f64));
        shares.extend(counted.filter(|it| it.1 > 0.0).map(|(row, share)| (stack(row), share)));
    }
    shares
}

fn stack(access: &Access) -> Vec<StackStep> {
    let name = |frame: &Frame| match frame.symbol.is_some() || frame.code_offset.is_some() {
        true => frame.function(),
        false => frame.object_file.clone().unwrap_or_else(|| "(unknown)".into()),
    };
    let steps = stacks::steps(access, name);
    steps.map(|step| StackStep { name: without_addresses(&step.name).into(), ..step }).collect()
}

fn leaf(name: &str) -> Vec<StackStep> {
    vec![StackStep { name: without_addresses(name).into(), source: None }]
}

fn labels(finding: &Finding) -> Vec<(&'static str, Text)> {
    let labels = [
        ("verdict", Some(finding.verdict.key().into())),
        ("finding", finding.id.clone().map(Text::from)),
        ("executable", finding.main_blame().map(|blame| blame.path.clone())),
    ];
    labels.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

#[cfg(test)]
mod tests {
    use c2c_model::{Address, Verdict};
    use c2c_report::sample;

    use super::*;

    fn folded(profile: &StackProfile) -> Vec<String> {
        let row = |(sample, cost): (&StackKey, &SampleCost)| {
            let names = Vec::from_iter(sample.stack.iter().rev().map(|step| &*step.name));
            format!("{} {:.2} {:.2}", names.join(";"), cost.contended, cost.wasted)
        };
        profile.samples.iter().map(row).collect()
    }

    #[test]
    fn an_accesses_time_is_split_among_the_callers_of_its_hits() {
        let uses = ["Stats.limit@check", "Stats.hits@count"];
        let mut run = sample::healthy().with(Verdict::FalseSharing, 50.0, "stats", &uses);
        let write = run.lines[0].accesses[1].clone();
        run.lines[0].accesses[1].watch_hits = 0;
        for (caller, watch_hits) in [(Some("get/0x00007f3c01234567"), 30), (None, 10)] {
            let (address, symbol) = (Address(0x7f00_0000_1000), caller.map(Text::from));
            let frame =
                Frame { address, symbol, object_file: Some("[JIT]".into()), ..Frame::default() };
            let callers = Some([frame].into());
            run.lines[0].accesses.push(Access { samples: 0, watch_hits, callers, ..write.clone() });
        }
        let stacks = folded(&StackProfile::of(&run));
        assert_eq!(
            stacks[..2],
            ["[JIT];count;Stats.hits 0.25 0.25", "get/0x0;count;Stats.hits 0.75 0.75"]
        );
        assert_eq!(stacks[2..], ["check;Stats.limit 1.00 1.00"]);
    }

    #[test]
    fn a_recording_counts_hitms_and_an_unconfirmed_finding_wastes_nothing() {
        assert_eq!(
            folded(&StackProfile::of(&sample::recording())),
            ["lookup;Config.mask 150.00 0.00"]
        );
        let run = sample::healthy().with(Verdict::Unconfirmed, 25.0, "a", &["a.x@f"]);
        assert_eq!(folded(&StackProfile::of(&run)), ["f;a.x 1.00 0.00"]);
    }

    #[test]
    fn endless_stacks_take_bounded_room_and_lose_no_time() {
        let mut profile = StackProfile::default();
        for number in 0..20_000 {
            let sample = StackKey { stack: leaf(&number.to_string()), labels: Vec::new() };
            let samples = [(sample, SampleCost { contended: 1.0, wasted: 1.0 })].into();
            profile.add(&StackProfile { samples, ..StackProfile::default() }, 0.5);
        }
        assert!(profile.samples.len() <= MAX_SAMPLES);
        assert_eq!(profile.samples.values().map(|cost| cost.wasted).sum::<f64>(), 10_000.0);
    }
}
