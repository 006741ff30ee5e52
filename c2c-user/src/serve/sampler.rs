//! The thread that profiles. Each spell is a short run of its own, so nothing piles up.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use c2c_analysis::Pacing;
use c2c_capture::machine::caches;
use c2c_capture::{self as capture, Capture, NoInspector};
use c2c_launch::Priority;
use c2c_model::{LiveSource, Run, SampleSource, Text};
use c2c_names::{self as names, Patience, Unwinder};
use c2c_report::Report;
use fastrand::Rng;
use tokio::sync::mpsc::Sender;

use super::cgroups::Cgroups;
use super::duty::{Duty, SPELL};
use super::namer::Namer;
use super::spell::{Findings, Spell};
use super::usage::Usage;
use crate::footprint::own_cpu_time;
use crate::live::{Ceiling, Sampling, USUAL_FRAMES, describe_machine};

pub struct Sampler {
    pub capture: Capture,
    plan: Plan,
}

struct Plan {
    /// What all spells have in common.
    run: Run,
    duty: Duty,
    namer: Namer,
    /// The CPU time that it took.
    start_up: Duration,
}

impl Sampler {
    pub fn open(
        options: capture::Options,
        target: Text,
        names: names::Options,
        duty: Duty,
    ) -> Result<Self> {
        let timer_period = options.timer_period();
        let capture = Capture::open(options, Box::new(NoInspector))?;
        let run = describe_machine(&capture, target, timer_period);
        let namer = Namer::new(names::Options { geometry: run.geometry, ..names });
        Ok(Self { capture, plan: Plan { run, duty, namer, start_up: own_cpu_time() } })
    }

    pub fn blank(&self, why: &str) -> Report {
        self.plan.blank(why)
    }

    /// Until nobody takes its spells. One that fails is blind, and the next is tried all the same.
    pub fn run(self, spells: &Sender<Spell>) {
        let Self { mut capture, mut plan } = self;
        let (mut rng, mut last_failure) = (Rng::new(), None);
        capture.suspend();
        loop {
            let (start, found);
            (start, (capture, found)) = (Instant::now(), plan.spell(capture));
            let failure = found.as_ref().err().map(|error| Text::from(format!("{error:#}")));
            if let Some(why) = failure.as_ref().filter(|_| failure != last_failure) {
                log::warn!("a spell failed: {why}");
            }
            last_failure = failure;
            let found = found.unwrap_or_else(|error| {
                Findings::failed(plan.blank(&format!("A spell failed: {error:#}")))
            });
            let rest = (SPELL + plan.duty.rest(&mut rng)).saturating_sub(start.elapsed());
            plan.namer.rest(rest);
            let spell = Spell::new(found, rest, plan.namer.cpu_time(), plan.namer.memory_bytes());
            if spells.blocking_send(spell).is_err() {
                return;
            }
            std::thread::sleep(rest);
        }
    }
}

impl Plan {
    /// The capture is at rest before and after.
    fn spell(&mut self, mut capture: Capture) -> (Capture, Result<Findings>) {
        let (priority, names) = (Priority::follow_load(), self.namer.names());
        let ceiling = Ceiling::of_thread(self.start_up);
        // A host moves a VM's CPUs about, and a transfer's latency changes with that.
        self.run.caches = caches::measure();
        let woken = capture.resume(Box::new(Unwinder::live(names.clone(), USUAL_FRAMES)));
        let run = Run { started: capture.now(), date: Some(SystemTime::now()), ..self.run.clone() };
        let mut sampling = Sampling::new(capture, run, names, priority, ceiling, Pacing::Adaptive);
        let mut cgroups = Cgroups::default();
        let sampled = woken.and_then(|()| sample(&mut sampling, &mut cgroups));
        let run = sampling.describe();
        sampling.capture.suspend();
        let found = sampled.and_then(|()| {
            let (report, _) = sampling.report_on(&run, Patience::Answers);
            let usage = Usage::of(&report, sampling.profile().totals(), &cgroups);
            Findings::new(report, usage)
        });
        sampling.priority.relax();
        (sampling.capture, found)
    }

    fn blank(&self, why: &str) -> Report {
        Report {
            target: self.run.target.clone(),
            host: self.run.host.name.clone(),
            machine: self.run.host.machine.clone(),
            tool_version: Some(env!("CARGO_PKG_VERSION").into()),
            sources: vec![SampleSource::Timer],
            blind: Some(why.into()),
            line_bytes: self.run.geometry.line,
            ..Report::default()
        }
    }
}

fn sample(sampling: &mut Sampling, cgroups: &mut Cgroups) -> Result<()> {
    let (start, mut onlooker) = (Instant::now(), |observation: &_| cgroups.observe(observation));
    loop {
        std::thread::sleep(sampling.pause().min(SPELL.saturating_sub(start.elapsed())));
        if start.elapsed() >= SPELL {
            return sampling.finish(&mut onlooker);
        }
        sampling.step(&mut onlooker)?;
    }
}
