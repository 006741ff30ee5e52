//! Builds a [`Diff`] from two reports.

use c2c_model::{Text, Verdict};
use c2c_report::Report;
use c2c_report::identity::{ExecutablePairs, Identity};

use super::groups::{self, Occurrence};
use super::parts::Side;
use super::{Change, Diff, DiffEntry, Measure, PartDiff, RunInfo, Share};

/// A change within this many standard errors is put down to sampling, with 95% confidence.
const NOISE: f64 = 1.96;
const NO_EXECUTABLE_IN_COMMON: &str = "The runs have no executable in common, and findings are \
    matched only within one. Give both builds the same file name, in any two directories.";

/// Matches the findings of two runs, and says how each has changed.
pub fn compare(before: &Report, after: &Report) -> Diff {
    let (runs, measure) = ([before, after], Measure::common_to([before, after]));
    let identities = runs.map(Identity::all);
    let sides = [0, 1].map(|side| Side::new(runs[side], &identities[side], measure));
    let entry = |group: groups::MatchGroup| {
        let [old, new] = [0, 1].map(|side| sides[side].shares(&group[side]));
        let mut parts = old.into_iter().zip(new).map(|(old, new)| PartDiff::new(old, new, &sides));
        let side = usize::from(!group[1].is_empty());
        let (run, Occurrence { finding: index, blame }) = (runs[side], *group[side].first()?);
        let finding = run.findings.get(index)?;
        let mut entry = DiffEntry {
            change: Change::Unnamed,
            id: finding.id.clone(),
            object: finding.object(),
            executable: run.scope_in(finding, blame).executable.cloned(),
            false_part: parts.next()?,
            true_part: parts.next()?,
            unconfirmed: parts.next()?,
        };
        if identities[side][index].is_named() {
            let is_unseen = (0..2).any(|side| group[side].is_empty() && runs[side].blind.is_some());
            entry.change = if is_unseen { Change::Unseen } else { entry.change(measure) };
        }
        Some(entry)
    };
    let pairs = ExecutablePairs::new(before, after);
    let groups = groups::groups(runs, &identities, &pairs);
    let mut changes: Vec<_> = groups.into_iter().filter_map(entry).collect();
    changes.sort_by_key(|entry| entry.change);
    let [before, after] = runs.map(RunInfo::of);
    let mut warnings = warnings(&before, &after);
    if pairs.is_empty() && runs.iter().all(|run| !run.executables.is_empty()) {
        warnings.push(NO_EXECUTABLE_IN_COMMON.into());
    }
    Diff { version: 1, warnings, before, after, measure, changes }
}

impl Measure {
    fn common_to(runs: [&Report; 2]) -> Self {
        let both = |has: fn(&Report) -> bool| runs.into_iter().all(has);
        let is_priced = |run: &Report| {
            let mut confirmed = run.findings.iter().filter(|it| it.verdict != Verdict::Unconfirmed);
            confirmed.all(|finding| finding.waste_percent.is_some())
        };
        if both(Report::has_timer) {
            if both(is_priced) { Self::Waste } else { Self::Time }
        } else if both(|run| run.hardware.is_some()) {
            Self::Transfers
        } else {
            Self::Nothing
        }
    }
}

impl RunInfo {
    fn of(run: &Report) -> Self {
        Self {
            target: run.target.clone(),
            host: run.host.clone(),
            machine: run.machine.clone(),
            started_at: run.started_at.clone(),
            tool_version: run.tool_version.clone(),
            duration_s: run.duration_s,
            samples: run.samples.total,
            blind: run.blind.clone(),
        }
    }
}

impl DiffEntry {
    /// Judges the problem by its false part, unless that stayed as it was. A fix there can leave
    /// the true part a larger share of a quicker program.
    fn change(&self, measure: Measure) -> Change {
        let [of_false, of_true] =
            [&self.false_part, &self.true_part].map(|it| it.as_ref().map(|it| it.change(measure)));
        let change = match (of_false, of_true) {
            (Some(Change::Noise), Some(Change::New | Change::Worse)) => Change::Worse,
            (Some(Change::Noise), Some(Change::Fixed | Change::Better)) => Change::Better,
            _ => of_false.or(of_true).unwrap_or(Change::Unconfirmed),
        };
        let is_in_doubt = self.unconfirmed.as_ref().is_some_and(|it| match change {
            Change::Fixed | Change::Better => it.after.is_some(),
            Change::New | Change::Worse => it.before.is_some(),
            _ => false,
        });
        if is_in_doubt { Change::Unconfirmed } else { change }
    }
}

impl PartDiff {
    fn new(before: Option<Share>, after: Option<Share>, sides: &[Side; 2]) -> Option<Self> {
        before.as_ref().or(after.as_ref())?;
        let variance = |share: &Option<Share>, side: &Side| {
            share.as_ref().map_or_else(|| side.variance_of_none(), |it| it.variance)
        };
        let noise =
            100.0 * NOISE * (variance(&before, &sides[0]) + variance(&after, &sides[1])).sqrt();
        let is_measured = before.iter().chain(&after).all(|it| it.percent.is_some());
        let part = Self { before, after, is_within_noise: false };
        Some(Self { is_within_noise: is_measured && part.growth().abs() <= noise, ..part })
    }

    /// Returns how much the part grew, in percentage points.
    pub fn growth(&self) -> f64 {
        let percent =
            |share: &Option<Share>| share.as_ref().and_then(|it| it.percent).unwrap_or(0.0);
        percent(&self.after) - percent(&self.before)
    }

    fn change(&self, measure: Measure) -> Change {
        match (&self.before, &self.after) {
            _ if self.is_within_noise => Change::Noise,
            (None, _) => Change::New,
            (_, None) => Change::Fixed,
            _ if measure == Measure::Nothing => Change::Kept,
            _ if self.growth() > 0.0 => Change::Worse,
            _ => Change::Better,
        }
    }
}

fn warnings(before: &RunInfo, after: &RunInfo) -> Vec<Text> {
    let differ = |what: &str, of: fn(&RunInfo) -> Option<String>| {
        let (old, new) = of(before).zip(of(after)).filter(|(old, new)| old != new)?;
        Some(format!("{what} `{old}`, then `{new}`"))
    };
    let machines = [
        differ("host", |it| it.host.as_ref().map(Text::to_string)),
        differ("processor", |it| it.machine.processor.as_ref().map(Text::to_string)),
        differ("CPUs", |it| it.machine.cpus.map(|cpus| cpus.to_string())),
        differ("kernel", |it| it.machine.kernel.as_ref().map(Text::to_string)),
    ];
    let machines = Vec::from_iter(machines.into_iter().flatten());
    let machines = (!machines.is_empty()).then(|| {
        format!(
            "The machines differ: {}. What a transfer costs depends on the machine, so make both \
             runs on one.",
            machines.join("; ")
        )
    });
    let tools = differ("version", |it| it.tool_version.as_ref().map(Text::to_string)).map(|it| {
        format!("Different releases judged the runs: {it}. Their estimates may differ too.")
    });
    machines.into_iter().chain(tools).map(Text::from).collect()
}
