//! Works out whose CPU time a spell saw, and how much of it was wasted.

use std::collections::BTreeMap;

use c2c_analysis::SampleTally;
use c2c_model::{Text, Tid, Verdict};
use c2c_report::identity::Identity;
use c2c_report::spelling::without_addresses;
use c2c_report::{Finding, Report};
use c2c_views::metrics::{Labels, label};

use crate::capped::Amount;
use crate::cgroups::{CgroupLabels, Cgroups};

/// The label of all that has no series of its own.
const OTHER: &str = "(other)";

/// What one spell adds to the counters, in seconds of CPU time.
#[derive(Default)]
pub struct Usage {
    pub workloads: BTreeMap<WorkloadKey, CpuTimes>,
    /// What each finding wasted.
    pub findings: BTreeMap<FindingKey, f64>,
    /// The time at busy accesses that watchpoints have neither cleared nor confirmed.
    pub unwatched: f64,
}

/// One executable in one container or unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadKey {
    pub executable: Text,
    pub cgroup: CgroupLabels,
}

/// The CPU time of one workload, and the parts of it that contention took.
#[derive(Clone, Debug, Default)]
pub struct CpuTimes {
    pub profiled: f64,
    pub contended: BTreeMap<Verdict, f64>,
    /// An unconfirmed finding has no waste, and so adds nothing here.
    pub wasted: BTreeMap<Verdict, f64>,
    /// The waste that a better layout removes.
    pub removable: f64,
}

/// The labels of a confirmed finding. They are names that are the same on every host.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingKey {
    pub id: Text,
    pub object: Text,
    /// The id is made from either this field or the function.
    pub field: Text,
    pub function: Text,
    pub verdict: Option<Verdict>,
    pub executable: Text,
}

impl Usage {
    pub fn of(report: &Report, tally: &SampleTally, cgroups: &Cgroups) -> Self {
        let (mut usage, cpu_seconds) = (Self::default(), report.cpu_seconds());
        let seconds = |percent: f64| percent / 100.0 * cpu_seconds;
        let workload = |tid: &Tid| match tally.threads.get(tid).and_then(|it| it.process.as_ref()) {
            Some((pid, path)) => {
                WorkloadKey { executable: label(path), cgroup: cgroups.cgroup(*pid) }
            }
            None => WorkloadKey::other(),
        };
        let periods = tally.threads.iter().map(|(tid, it)| (workload(tid), it.periods as f64));
        usage.share_out(cpu_seconds, periods, |times, part| times.profiled += part);
        for (finding, identity) in report.findings.iter().zip(Identity::all(report)) {
            let (threads, verdict) = (&finding.threads, finding.verdict);
            let by_time = threads.iter().map(|(tid, it)| (workload(tid), it.time));
            usage.share_out(finding.time_percent.map_or(0.0, seconds), by_time, |times, part| {
                *times.contended.entry(verdict).or_default() += part;
            });
            let Some(waste) = finding.waste_percent.map(|waste| seconds(waste.estimate)) else {
                continue;
            };
            let removable = finding.false_percent.map_or(0.0, seconds);
            let by_waste = threads.iter().map(|(tid, it)| (workload(tid), it.waste));
            usage.share_out(waste, by_waste, |times, part| {
                *times.wasted.entry(verdict).or_default() += part;
                times.removable += part / waste * removable;
            });
            *usage.findings.entry(FindingKey::of(finding, &identity)).or_default() += waste;
        }
        for it in report.executables.iter().filter(|it| it.samples > 0) {
            usage.unwatched +=
                it.cpu_seconds.unwrap_or(0.0) * it.unwatched_samples as f64 / it.samples as f64;
        }
        usage
    }

    /// Shares some seconds among workloads by their weights. If none has any weight, the seconds go
    /// to the workload for all others.
    fn share_out(
        &mut self,
        seconds: f64,
        weights: impl Iterator<Item = (WorkloadKey, f64)>,
        mut add: impl FnMut(&mut CpuTimes, f64),
    ) {
        let mut weights = Vec::from_iter(weights.filter(|(_, weight)| *weight > 0.0));
        weights.extend(weights.is_empty().then(|| (WorkloadKey::other(), 1.0)));
        let all: f64 = weights.iter().map(|(_, weight)| weight).sum();
        for (workload, weight) in weights.into_iter().filter(|_| seconds > 0.0) {
            add(self.workloads.entry(workload).or_default(), seconds * weight / all);
        }
    }
}

impl WorkloadKey {
    pub fn other() -> Self {
        Self { executable: OTHER.into(), cgroup: CgroupLabels::default() }
    }

    pub fn labels(&self) -> Labels {
        let CgroupLabels { container, pod, unit } = self.cgroup.clone();
        let executable = self.executable.clone();
        vec![("executable", executable), ("container", container), ("pod", pod), ("unit", unit)]
    }
}

impl FindingKey {
    fn of(finding: &Finding, identity: &Identity) -> Self {
        let name = |name: Option<&str>| label(&without_addresses(name.unwrap_or_default()));
        Self {
            id: finding.id.clone().map_or("(unnamed)".into(), Text::from),
            object: name(finding.object().as_deref()),
            field: name(identity.id_field()),
            function: name(identity.id_function()),
            verdict: Some(finding.verdict),
            executable: label(finding.main_blame().map_or("", |blame| &blame.path)),
        }
    }

    pub fn other() -> Self {
        Self { id: OTHER.into(), ..Self::default() }
    }

    pub fn labels(&self) -> Labels {
        let Self { id, object, field, function, verdict, executable } = self.clone();
        let verdict = verdict.map_or("", Verdict::key).into();
        let names = ["id", "object", "field", "function", "verdict", "executable"];
        names.into_iter().zip([id, object, field, function, verdict, executable]).collect()
    }
}

impl Amount for CpuTimes {
    /// This is two percent of a core, over one spell.
    const MIN_WEIGHT: f64 = 0.04;

    /// Returns a weight in which a little contention outranks much clean work, since contention is
    /// what the series are for.
    fn weight(&self) -> f64 {
        self.profiled + 1000.0 * self.contended.values().sum::<f64>()
    }

    fn add(&mut self, other: &Self, scale: f64) {
        self.profiled += other.profiled * scale;
        self.removable += other.removable * scale;
        let add = |sums: &mut BTreeMap<Verdict, f64>, parts: &BTreeMap<Verdict, f64>| {
            parts.iter().for_each(|(key, part)| *sums.entry(*key).or_default() += part * scale);
        };
        add(&mut self.contended, &other.contended);
        add(&mut self.wasted, &other.wasted);
    }
}
