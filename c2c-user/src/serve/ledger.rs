//! The agent's counters. They grow steadily at the latest spell's rates, so a rate over any window
//! is right, however few spells fall into it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use c2c_model::{Samples, Verdict};
use c2c_views::metrics::{Family, Kind, Labels};

use super::capped::Capped;
use super::duty::Duty;
use super::spell::{Blind, Spell};
use super::usage::{Culprit, Times, Workload};
use crate::footprint::{own_cpu_time, own_memory_bytes};

#[derive(Clone, Copy)]
pub struct SeriesCaps {
    pub workloads: usize,
    pub findings: usize,
}

pub struct Ledger {
    duty: Duty,
    latest: Option<Rc<Spell>>,
    /// Up to when the counters have been brought.
    counted: Instant,
    workloads: Capped<Workload, Times>,
    findings: Capped<Culprit, f64>,
    unwatched: f64,
    blind: BTreeMap<Blind, f64>,
    /// These three are not scaled.
    spells: u64,
    sampled_seconds: f64,
    samples: Samples,
    pub refused_requests: u64,
}

impl Ledger {
    pub fn new(duty: Duty, caps: SeriesCaps, now: Instant) -> Self {
        // The rest has every series from the start, so that a clean host gives 0 and not nothing.
        let zeros = Verdict::ALL.map(|verdict| (verdict, 0.0)).into_iter();
        let wasted =
            zeros.clone().filter(|(verdict, _)| *verdict != Verdict::Unconfirmed).collect();
        let nothing = Times { contended: zeros.collect(), wasted, ..Times::default() };
        Self {
            duty,
            latest: None,
            counted: now,
            workloads: Capped::new(caps.workloads, (Workload::other(), nothing)),
            findings: Capped::new(caps.findings, (Culprit::other(), 0.0)),
            unwatched: 0.0,
            blind: BTreeMap::new(),
            spells: 0,
            sampled_seconds: 0.0,
            samples: Samples::default(),
            refused_requests: 0,
        }
    }

    pub fn post(&mut self, spell: Rc<Spell>, now: Instant) {
        self.count_until(now);
        self.workloads.admit(&spell.found.usage.workloads, now);
        self.findings.admit(&spell.found.usage.findings, now);
        self.spells += 1;
        self.sampled_seconds += spell.found.report.duration_s;
        self.samples += spell.found.report.samples;
        self.latest = Some(spell);
    }

    fn count_until(&mut self, now: Instant) {
        let stretch = std::mem::replace(&mut self.counted, now)..now;
        let mut unsampled = now.saturating_duration_since(stretch.start);
        if let Some(spell) = &self.latest {
            let (usage, scale) = (&spell.found.usage, spell.scale(&stretch));
            let (covered, until) = (spell.stands_for(&stretch), now.min(spell.term.end));
            self.workloads.add(&usage.workloads, scale, until);
            self.findings.add(&usage.findings, scale, until);
            self.unwatched += usage.unwatched * scale;
            if let Some(why) = spell.found.blind {
                *self.blind.entry(why).or_default() += covered.as_secs_f64();
            }
            unsampled -= covered;
        }
        *self.blind.entry(Blind::Unsampled).or_default() += unsampled.as_secs_f64();
        self.workloads.expire(now);
        self.findings.expire(now);
    }

    pub fn metrics(&mut self, now: Instant) -> Vec<Family> {
        self.count_until(now);
        self.on_contention().into_iter().chain(self.on_sight()).chain(self.on_agent()).collect()
    }

    fn on_contention(&self) -> [Family; 5] {
        let workloads = || self.workloads.totals();
        let by_verdict = |part: fn(&Times) -> &BTreeMap<Verdict, f64>| {
            workloads().flat_map(move |(workload, times)| {
                part(times).iter().map(|(verdict, seconds)| {
                    (
                        [vec![("verdict", verdict.key().into())], workload.labels()].concat(),
                        *seconds,
                    )
                })
            })
        };
        let with_waste = workloads().filter(|(_, times)| !times.wasted.is_empty());
        [
            counter(
                "c2c_profiled_cpu_seconds",
                "CPU time of the target, scaled up from the spells.",
                workloads().map(|(workload, times)| (workload.labels(), times.profiled)),
            ),
            counter(
                "c2c_contended_cpu_seconds",
                "The part of it at accesses to contended cache lines.",
                by_verdict(|times| &times.contended),
            ),
            counter(
                "c2c_wasted_cpu_seconds",
                "Estimated CPU time spent waiting for cache lines to move.",
                by_verdict(|times| &times.wasted),
            ),
            counter(
                "c2c_removable_cpu_seconds",
                "The part of the waste that a better layout removes.",
                with_waste.map(|(workload, times)| (workload.labels(), times.removable)),
            ),
            counter(
                "c2c_finding_wasted_cpu_seconds",
                "The waste of each of the worst findings.",
                self.findings.totals().map(|(finding, seconds)| (finding.labels(), *seconds)),
            ),
        ]
    }

    fn on_sight(&self) -> [Family; 7] {
        let blind = Blind::ALL.map(|(why, name)| {
            (vec![("reason", name.into())], self.blind.get(&why).copied().unwrap_or(0.0))
        });
        let Samples { total, lost, unresolved, .. } = self.samples;
        [
            counter("c2c_blind_seconds", "Time in which contention could have gone unseen.", blind),
            counter(
                "c2c_unwatched_cpu_seconds",
                "CPU time at busy accesses that nothing has cleared or convicted.",
                only(self.unwatched),
            ),
            counter("c2c_spells", "Spells of profiling that have ended.", only(self.spells as f64)),
            counter("c2c_sampled_seconds", "Time spent in them.", only(self.sampled_seconds)),
            counter("c2c_samples", "Timer samples in them.", only(total as f64)),
            counter("c2c_lost_samples", "The samples that were lost.", only(lost as f64)),
            counter(
                "c2c_unresolved_samples",
                "The samples with no data address.",
                only(unresolved as f64),
            ),
        ]
    }

    fn on_agent(&self) -> [Family; 5] {
        let of_names = self.latest.as_ref().map(|it| (it.names_cpu_time, it.names_memory_bytes));
        let (cpu_time, bytes) = of_names.unwrap_or_default();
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
            gauge(
                "c2c_agent_duty_ratio",
                "The share of the time to profile for.",
                only(self.duty.ratio()),
            ),
            gauge("c2c_agent_build_info", "Always 1.", [(version, 1.0)]),
        ]
    }
}

fn counter(
    name: &'static str,
    help: &'static str,
    series: impl IntoIterator<Item = (Labels, f64)>,
) -> Family {
    Family { name, kind: Kind::Counter, help, series: series.into_iter().collect() }
}

fn gauge(
    name: &'static str,
    help: &'static str,
    series: impl IntoIterator<Item = (Labels, f64)>,
) -> Family {
    Family { kind: Kind::Gauge, ..counter(name, help, series) }
}

fn only(value: f64) -> [(Labels, f64); 1] {
    [(Labels::new(), value)]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use c2c_report::sample::healthy;

    use super::*;
    use crate::serve::spell::Findings;
    use crate::serve::usage::Usage;

    /// Two seconds in which so many CPUs were busy, and a quarter of that was wasted.
    fn spell(cpus: f64, report: c2c_report::Report) -> Rc<Spell> {
        let wasted = [(Verdict::FalseSharing, cpus / 2.0)].into();
        let times = Times { profiled: 2.0 * cpus, wasted, ..Times::default() };
        let workload = Workload { executable: "/opt/server".into(), ..Workload::other() };
        let usage = Usage { workloads: [(workload, times)].into(), ..Usage::default() };
        let found = Findings::new(report, usage).unwrap();
        Rc::new(Spell::new(found, Duration::from_secs(98), Duration::ZERO, 0))
    }

    fn sum(ledger: &mut Ledger, now: Instant, name: &str, label: &str) -> f64 {
        let family = ledger.metrics(now).into_iter().find(|it| it.name == name).unwrap();
        let wanted = family.series.iter().filter(|it| it.0.iter().any(|(_, it)| **it == *label));
        wanted.map(|(_, value)| value).sum::<f64>().round()
    }

    fn ledger(start: Instant) -> Ledger {
        Ledger::new("2".parse().unwrap(), SeriesCaps { workloads: 4, findings: 4 }, start)
    }

    #[test]
    fn a_spell_stands_until_the_next_and_an_overdue_one_leaves_the_time_blind() {
        let start = Instant::now();
        let (mut ledger, at) = (ledger(start), |seconds| start + Duration::from_secs(seconds));
        ledger.post(spell(4.0, healthy()), at(2));
        let wasted =
            |ledger: &mut _, now| sum(ledger, now, "c2c_wasted_cpu_seconds", "/opt/server");
        assert_eq!([12, 32].map(|now| wasted(&mut ledger, at(now))), [10.0, 30.0]);
        ledger.post(spell(8.0, healthy()), at(102));
        assert_eq!(wasted(&mut ledger, at(112)), 120.0);
        // Its term ends 160 s after this test's start.
        assert_eq!(wasted(&mut ledger, at(400)), 216.0);
        assert_eq!(sum(&mut ledger, at(400), "c2c_blind_seconds", "unsampled"), 242.0);
        assert_eq!(wasted(&mut ledger, at(800)), 0.0, "the series has expired");
    }

    #[test]
    fn each_way_of_not_seeing_has_its_reason_and_a_clean_spell_has_none() {
        let timer_alone = vec![c2c_model::SampleSource::Timer];
        let lost = Samples { total: 4000, lost: 3000, on_lines: 1000, ..Samples::default() };
        for (report, reason) in [
            (healthy(), None),
            (c2c_report::Report { samples: Samples::default(), ..healthy() }, Some("idle")),
            (c2c_report::Report { samples: lost, ..healthy() }, Some("no-addresses")),
            (c2c_report::Report { sources: timer_alone, ..healthy() }, Some("no-watchpoints")),
        ] {
            let start = Instant::now();
            let (mut ledger, end) = (ledger(start), start + Duration::from_secs(50));
            ledger.post(spell(2.0, report), start);
            for (_, name) in Blind::ALL {
                let expected = if reason == Some(name) { 50.0 } else { 0.0 };
                assert_eq!(sum(&mut ledger, end, "c2c_blind_seconds", name), expected, "{name}");
            }
        }
    }
}
