//! What was fixed, what is new and what changed between two snapshots. `diff --format json` prints
//! these types, so their fields may be added to, but never renamed.

mod groups;
mod parts;
mod verdict;

use c2c_model::{Machine, Text, Verdict};
use groups::Occurrence;
use parts::Side;
use serde::Serialize;
pub use verdict::judge;

use c2c_report::identity::Counterparts;
use c2c_report::{FindingId, Report, identity};

/// Standard errors within which a change is put down to sampling: 95% confidence.
const NOISE: f64 = 1.96;
const NO_EXECUTABLE_IN_COMMON: &str = "The runs have no executable in common, and findings are \
    matched only within one. Give both builds the same file name, in any two directories.";

#[derive(Debug, Serialize)]
pub struct Diff {
    pub version: u32,
    pub before: Origin,
    pub after: Origin,
    pub measure: Measure,
    /// Why the two runs may differ for reasons other than the program.
    pub warnings: Vec<Text>,
    /// In the order of [`Change`].
    pub changes: Vec<Entry>,
}

#[derive(Debug, Serialize)]
pub struct Origin {
    pub target: Text,
    pub host: Option<Text>,
    pub machine: Machine,
    pub started_at: Option<Text>,
    pub tool_version: Option<Text>,
    pub duration_s: f64,
    pub samples: u64,
    pub blind: Option<Text>,
}

/// What two runs' findings can be compared by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Waste,
    /// For a snapshot without `waste_percent`.
    Time,
    Transfers,
    Nothing,
}

/// One problem, in both runs.
#[derive(Debug, Serialize)]
pub struct Entry {
    pub change: Change,
    pub id: Option<FindingId>,
    pub object: Option<Text>,
    /// What its shares are of, unless that is the whole target.
    pub executable: Option<Text>,
    pub false_part: Option<Part>,
    pub true_part: Option<Part>,
    pub unconfirmed: Option<Part>,
}

#[derive(Debug, Serialize)]
pub struct Part {
    pub before: Option<Share>,
    pub after: Option<Share>,
    pub is_within_noise: bool,
}

#[derive(Debug, Serialize)]
pub struct Share {
    /// That of the finding which it is a part of.
    pub verdict: Verdict,
    /// Unset if the runs have no measure in common.
    pub percent: Option<f64>,
    pub fields: Vec<Text>,
    pub functions: Vec<Text>,
    /// Its object, fields and functions, in a few words.
    pub label: Text,
    /// Of `percent`, as a fraction.
    #[serde(skip)]
    variance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Fixed,
    New,
    Worse,
    Better,
    Noise,
    /// It is in both runs, which cannot be compared.
    Kept,
    Unconfirmed,
    /// It is in one run, and the other was blind.
    Unseen,
    Unnamed,
}

pub fn compare(before: &Report, after: &Report) -> Diff {
    let (runs, measure) = ([before, after], Measure::common_to([before, after]));
    let identities = runs.map(identity::Identity::all);
    let sides = [0, 1].map(|side| Side::new(runs[side], &identities[side], measure));
    let entry = |group: groups::Group| {
        let [old, new] = [0, 1].map(|side| sides[side].shares(&group[side]));
        let mut parts = old.into_iter().zip(new).map(|(old, new)| Part::new(old, new, &sides));
        let side = usize::from(!group[1].is_empty());
        let (run, Occurrence { finding: index, blame }) = (runs[side], *group[side].first()?);
        let finding = run.findings.get(index)?;
        let mut entry = Entry {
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
    let counterparts = Counterparts::new(before, after);
    let groups = groups::groups(runs, &identities, &counterparts);
    let mut changes: Vec<_> = groups.into_iter().filter_map(entry).collect();
    changes.sort_by_key(|entry| entry.change);
    let [before, after] = runs.map(Origin::of);
    let mut warnings = warnings(&before, &after);
    if counterparts.is_empty() && runs.iter().all(|run| !run.executables.is_empty()) {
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

impl Origin {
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

impl Entry {
    /// By its false part, unless that stayed as it was. A fix there can leave the true part a larger
    /// share of a quicker program.
    fn change(&self, measure: Measure) -> Change {
        let [of_false, of_true] =
            [&self.false_part, &self.true_part].map(|it| it.as_ref().map(|it| it.change(measure)));
        let is_in_doubt = |has: fn(&Part) -> bool| self.unconfirmed.as_ref().is_some_and(has);
        let change = match (of_false, of_true) {
            (Some(Change::Noise), Some(Change::New | Change::Worse)) => Change::Worse,
            (Some(Change::Noise), Some(Change::Fixed | Change::Better)) => Change::Better,
            _ => of_false.or(of_true).unwrap_or(Change::Unconfirmed),
        };
        match change {
            Change::Fixed | Change::Better if is_in_doubt(|it| it.after.is_some()) => {
                Change::Unconfirmed
            }
            Change::New | Change::Worse if is_in_doubt(|it| it.before.is_some()) => {
                Change::Unconfirmed
            }
            other => other,
        }
    }
}

impl Part {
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

    /// In points.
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

fn warnings(before: &Origin, after: &Origin) -> Vec<Text> {
    let differ = |what: &str, of: fn(&Origin) -> Option<String>| {
        let (old, new) = of(before).zip(of(after)).filter(|(old, new)| old != new)?;
        Some(format!("{what} `{old}`, then `{new}`"))
    };
    let machines = [
        differ("host", |it| it.host.as_ref().map(Text::to_string)),
        differ("processor", |it| it.machine.processor.as_ref().map(Text::to_string)),
        differ("CPUs", |it| it.machine.cpus.map(|cpus| cpus.to_string())),
        differ("kernel", |it| it.machine.kernel.as_ref().map(Text::to_string)),
    ];
    let machines = Some(Vec::from_iter(machines.into_iter().flatten())).filter(|it| !it.is_empty());
    let machines = machines.map(|it| {
        format!(
            "The machines differ: {}. What a transfer costs depends on the machine, so make both \
             runs on one.",
            it.join("; ")
        )
    });
    let tools = differ("version", |it| it.tool_version.as_ref().map(Text::to_string)).map(|it| {
        format!("Different releases judged the runs: {it}. Their estimates may differ too.")
    });
    machines.into_iter().chain(tools).map(Text::from).collect()
}
