//! The agent's counters. They grow steadily at the latest spell's rates, so a rate over any window
//! is right, however few spells fall into it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use c2c_model::{Samples, Verdict};
use c2c_sampling::{own_cpu_time, own_memory_bytes};
use c2c_views::metrics::{Family, Kind, Labels};

use crate::capped::CappedCounters;
use crate::duty::Duty;
use crate::spell::{BlindReason, Spell};
use crate::usage::{CpuTimes, FindingKey, WorkloadKey};

/// How many workloads and findings get series of their own. A workload is one executable in one
/// container or unit.
#[derive(Clone, Copy)]
pub struct SeriesCaps {
    pub workloads: usize,
    pub findings: usize,
}

/// All that the agent has counted since it started.
pub struct AgentMetrics {
    duty: Duty,
    latest: Option<Rc<Spell>>,
    /// The counters are up to date until this time.
    counted: Instant,
    workloads: CappedCounters<WorkloadKey, CpuTimes>,
    findings: CappedCounters<FindingKey, f64>,
    unwatched: f64,
    blind: BTreeMap<BlindReason, f64>,
    /// This and the next two fields count only the spells themselves, and are not scaled up.
    spells: u64,
    sampled_seconds: f64,
    samples: Samples,
    pub refused_requests: u64,
}

impl AgentMetrics {
    pub fn new(duty: Duty, caps: SeriesCaps, now: Instant) -> Self {
        // The rest has every series from the start, so that a clean host gives 0 and not nothing.
        let zeros = Verdict::ALL.map(|verdict| (verdict, 0.0)).into_iter();
        let wasted =
            zeros.clone().filter(|(verdict, _)| *verdict != Verdict::Unconfirmed).collect();
        let nothing = CpuTimes { contended: zeros.collect(), wasted, ..CpuTimes::default() };
        Self {
            duty,
            latest: None,
            counted: now,
            workloads: CappedCounters::new(caps.workloads, (WorkloadKey::other(), nothing)),
            findings: CappedCounters::new(caps.findings, (FindingKey::other(), 0.0)),
            unwatched: 0.0,
            blind: BTreeMap::new(),
            spells: 0,
            sampled_seconds: 0.0,
            samples: Samples::default(),
            refused_requests: 0,
        }
    }

    pub fn record(&mut self, spell: Rc<Spell>, now: Instant) {
        self.count_until(now);
        self.workloads.admit(&spell.usage.workloads, now);
        self.findings.admit(&spell.usage.findings, now);
        self.spells += 1;
        self.sampled_seconds += spell.report.duration_s;
        self.samples += spell.report.samples;
        self.latest = Some(spell);
    }

    /// Adds the time since the last count, at the latest spell's rates.
    fn count_until(&mut self, now: Instant) {
        let period = std::mem::replace(&mut self.counted, now)..now;
        let mut unsampled = now.saturating_duration_since(period.start);
        if let Some(spell) = &self.latest {
            let (usage, scale) = (&spell.usage, spell.scale(&period));
            let (covered, until) = (spell.stands_for(&period), now.min(spell.expires));
            self.workloads.add(&usage.workloads, scale, until);
            self.findings.add(&usage.findings, scale, until);
            self.unwatched += usage.unwatched * scale;
            if let Some(why) = spell.blind {
                *self.blind.entry(why).or_default() += covered.as_secs_f64();
            }
            unsampled -= covered;
        }
        *self.blind.entry(BlindReason::Unsampled).or_default() += unsampled.as_secs_f64();
        self.workloads.expire(now);
        self.findings.expire(now);
    }

    pub fn families(&mut self, now: Instant) -> Vec<Family> {
        self.count_until(now);
        self.contention().into_iter().chain(self.coverage()).chain(self.own_costs()).collect()
    }

    fn contention(&self) -> [Family; 5] {
        let workloads = || self.workloads.totals();
        let by_verdict = |part: fn(&CpuTimes) -> &BTreeMap<Verdict, f64>| {
            workloads().flat_map(move |(workload, times)| {
                part(times).iter().map(|(verdict, seconds)| {
                    let verdict = vec![("verdict", verdict.key().into())];
                    ([verdict, workload.labels()].concat(), *seconds)
                })
            })
        };
        let with_waste = workloads().filter(|(_, times)| !times.wasted.is_empty());
        [
            counter(
                "c2c_profiled_cpu_seconds",
                "CPU time of the target, scaled up from the spells.",
                workloads().map(|(workload, times)| (workload.labels(), times.profiled)).collect(),
            ),
            counter(
                "c2c_contended_cpu_seconds",
                "The part of it at accesses to contended cache lines.",
                by_verdict(|times| &times.contended).collect(),
            ),
            counter(
                "c2c_wasted_cpu_seconds",
                "Estimated CPU time spent waiting for cache lines to move.",
                by_verdict(|times| &times.wasted).collect(),
            ),
            counter(
                "c2c_removable_cpu_seconds",
                "The part of the waste that a better layout removes.",
                with_waste.map(|(workload, times)| (workload.labels(), times.removable)).collect(),
            ),
            counter(
                "c2c_finding_wasted_cpu_seconds",
                "The waste of each of the worst findings.",
                self.findings
                    .totals()
                    .map(|(finding, seconds)| (finding.labels(), *seconds))
                    .collect(),
            ),
        ]
    }

    fn coverage(&self) -> [Family; 7] {
        let seconds = |why| self.blind.get(&why).copied().unwrap_or(0.0);
        let blind = BlindReason::ALL
            .map(|(why, name)| (vec![("reason", name.into())], seconds(why)))
            .into();
        let Samples { total, lost, unresolved, .. } = self.samples;
        let [total, lost, unresolved] = [total, lost, unresolved].map(|it| only(it as f64));
        [
            counter("c2c_blind_seconds", "Time in which contention could have gone unseen.", blind),
            counter(
                "c2c_unwatched_cpu_seconds",
                "CPU time at busy accesses that nothing has cleared or convicted.",
                only(self.unwatched),
            ),
            counter("c2c_spells", "Spells of profiling that have ended.", only(self.spells as f64)),
            counter("c2c_sampled_seconds", "Time spent in them.", only(self.sampled_seconds)),
            counter("c2c_samples", "Timer samples in them.", total),
            counter("c2c_lost_samples", "The samples that were lost.", lost),
            counter("c2c_unresolved_samples", "The samples with no data address.", unresolved),
        ]
    }

    fn own_costs(&self) -> [Family; 5] {
        let (cpu_time, bytes) =
            self.latest.as_ref().map(|it| it.names_footprint).unwrap_or_default();
        let duty = only(self.duty.ratio());
        let version = vec![("version", env!("CARGO_PKG_VERSION").into())];
        [
            counter(
                "c2c_agent_cpu_seconds",
                "CPU time of the agent, and of its child that reads names.",
                only((own_cpu_time() + cpu_time).as_secs_f64()),
            ),
            gauge(
                "c2c_agent_resident_memory_bytes",
                "Resident size of both.",
                only((own_memory_bytes() + bytes) as f64),
            ),
            counter(
                "c2c_agent_refused_requests",
                "Requests and connections that were past a limit.",
                only(self.refused_requests as f64),
            ),
            gauge("c2c_agent_duty_ratio", "The share of the time to profile for.", duty),
            gauge("c2c_agent_build_info", "Always 1.", vec![(version, 1.0)]),
        ]
    }
}

fn counter(name: &'static str, help: &'static str, series: Vec<(Labels, f64)>) -> Family {
    Family { name, kind: Kind::Counter, help, series }
}

fn gauge(name: &'static str, help: &'static str, series: Vec<(Labels, f64)>) -> Family {
    Family { name, kind: Kind::Gauge, help, series }
}

/// Returns the only series of a metric that has no labels.
fn only(value: f64) -> Vec<(Labels, f64)> {
    vec![(Labels::new(), value)]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use c2c_report::Report;
    use c2c_report::sample::healthy;

    use super::*;
    use crate::usage::Usage;

    /// Returns a spell of two seconds in which so many CPUs were busy, and wasted a quarter of
    /// their time.
    fn spell(cpus: f64, report: Report) -> Rc<Spell> {
        let wasted = [(Verdict::FalseSharing, cpus / 2.0)].into();
        let times = CpuTimes { profiled: 2.0 * cpus, wasted, ..CpuTimes::default() };
        let workload = WorkloadKey { executable: "/opt/server".into(), ..WorkloadKey::other() };
        let usage = Usage { workloads: [(workload, times)].into(), ..Usage::default() };
        let expires = Instant::now() + Duration::from_secs(160);
        Rc::new(Spell { expires, ..Spell::new(report, usage).unwrap() })
    }

    fn sum(counters: &mut AgentMetrics, now: Instant, name: &str, label: &str) -> f64 {
        let family = counters.families(now).into_iter().find(|it| it.name == name).unwrap();
        let wanted = family.series.iter().filter(|it| it.0.iter().any(|(_, it)| **it == *label));
        wanted.map(|(_, value)| value).sum::<f64>().round()
    }

    fn counters(start: Instant) -> AgentMetrics {
        AgentMetrics::new("2".parse().unwrap(), SeriesCaps { workloads: 4, findings: 4 }, start)
    }

    #[test]
    fn a_spell_stands_until_the_next_and_an_overdue_one_leaves_the_time_blind() {
        let start = Instant::now();
        let (mut counters, at) = (counters(start), |seconds| start + Duration::from_secs(seconds));
        counters.record(spell(4.0, healthy()), at(2));
        let wasted =
            |counters: &mut _, now| sum(counters, now, "c2c_wasted_cpu_seconds", "/opt/server");
        assert_eq!([12, 32].map(|now| wasted(&mut counters, at(now))), [10.0, 30.0]);
        counters.record(spell(8.0, healthy()), at(102));
        assert_eq!(wasted(&mut counters, at(112)), 120.0);
        // The spell expires 160 s after this test's start.
        assert_eq!(wasted(&mut counters, at(400)), 216.0);
        assert_eq!(sum(&mut counters, at(400), "c2c_blind_seconds", "unsampled"), 242.0);
        assert_eq!(wasted(&mut counters, at(800)), 0.0, "the series has expired");
    }

    #[test]
    fn each_way_of_not_seeing_has_its_reason_and_a_clean_spell_has_none() {
        let timer_alone = vec![c2c_model::SampleSource::Timer];
        let lost = Samples { total: 4000, lost: 3000, on_lines: 1000, ..Samples::default() };
        for (report, reason) in [
            (healthy(), None),
            (Report { samples: Samples::default(), ..healthy() }, Some("idle")),
            (Report { samples: lost, ..healthy() }, Some("no-addresses")),
            (Report { sources: timer_alone, ..healthy() }, Some("no-watchpoints")),
        ] {
            let start = Instant::now();
            let (mut counters, end) = (counters(start), start + Duration::from_secs(50));
            counters.record(spell(2.0, report), start);
            for (_, name) in BlindReason::ALL {
                let expected = if reason == Some(name) { 50.0 } else { 0.0 };
                assert_eq!(sum(&mut counters, end, "c2c_blind_seconds", name), expected, "{name}");
            }
        }
    }
}
