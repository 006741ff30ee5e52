//! The thread that profiles. Each spell is a short run of its own, so nothing piles up.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use c2c_analysis::Pacing;
use c2c_capture::Capture;
use c2c_capture::machine::caches;
use c2c_launch::Priority;
use c2c_model::{LiveSource, NameTable, Run, SampleSource, Text};
use c2c_names::{self as names, Patience, Unwinder};
use c2c_report::Report;
use c2c_sampling::{Ceiling, LiveProfiler, USUAL_FRAMES, own_cpu_time};
use fastrand::Rng;
use tokio::sync::mpsc::Sender;

use crate::cgroups::Cgroups;
use crate::duty::{Duty, SPELL};
use crate::names_cache::NamesCache;
use crate::spell::Spell;
use crate::usage::Usage;

/// The next spell may be this late, as when it has a large binary to name.
const GRACE: Duration = Duration::from_secs(60);

/// What the thread that profiles keeps from one spell to the next.
pub struct Sampler {
    /// The part of the description that all spells have in common.
    run: Run,
    duty: Duty,
    names: NamesCache,
    /// The CPU time that the agent took to start.
    start_up: Duration,
}

impl Sampler {
    pub fn new(run: Run, names: names::Options, duty: Duty) -> Self {
        let names = NamesCache::new(names::Options { geometry: run.geometry, ..names });
        Self { run, duty, names, start_up: own_cpu_time() }
    }

    /// Profiles in spells until nobody receives them. A spell that fails counts as blind, and the
    /// next one is tried all the same.
    pub fn run(mut self, mut capture: Capture, spells: &Sender<Spell>) {
        let (mut rng, mut last_failure) = (Rng::new(), None);
        capture.suspend();
        loop {
            let (start, result);
            (start, (capture, result)) = (Instant::now(), self.spell(capture));
            let failure = result.as_ref().err().map(|error| Text::from(format!("{error:#}")));
            if let Some(why) = failure.as_ref().filter(|_| failure != last_failure) {
                log::warn!("a spell failed: {why}");
            }
            last_failure = failure;
            let failed = |error| Spell::failed(self.blank(&format!("A spell failed: {error:#}")));
            let mut spell = result.unwrap_or_else(failed);
            let rest = (SPELL + self.duty.rest(&mut rng)).saturating_sub(start.elapsed());
            self.names.rest(rest);
            spell.names_footprint = self.names.footprint();
            spell.expires = Instant::now() + rest + SPELL + GRACE;
            if spells.blocking_send(spell).is_err() {
                return;
            }
            std::thread::sleep(rest);
        }
    }

    /// Profiles for one spell. The capture is suspended before and after.
    fn spell(&mut self, mut capture: Capture) -> (Capture, Result<Spell>) {
        let (priority, names) = (Priority::follow_load(), self.names.names());
        let ceiling = Ceiling::of_thread(self.start_up);
        // A host moves a VM's CPUs about, and a transfer's latency changes with that.
        self.run.caches = caches::measure();
        let woken = capture.resume(Box::new(Unwinder::live(names.clone(), USUAL_FRAMES)));
        let run = Run { started: capture.now(), date: Some(SystemTime::now()), ..self.run.clone() };
        let mut profiler =
            LiveProfiler::new(capture, run, names, priority, ceiling, Pacing::Adaptive);
        let mut cgroups = Cgroups::default();
        let sampled = woken.and_then(|()| sample(&mut profiler, &mut cgroups));
        let run = profiler.describe();
        profiler.capture.suspend();
        let spell = sampled.and_then(|()| {
            let report = profiler.report(&run, Patience::Answers, &mut NameTable::default());
            let usage = Usage::of(&report, profiler.profile().totals(), &cgroups);
            Spell::new(report, usage)
        });
        profiler.priority.relax();
        (profiler.capture, spell)
    }

    /// Returns an empty report that is blind for the given reason.
    pub fn blank(&self, why: &str) -> Report {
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

fn sample(profiler: &mut LiveProfiler, cgroups: &mut Cgroups) -> Result<()> {
    let (start, mut observer) = (Instant::now(), |observation: &_| cgroups.observe(observation));
    loop {
        std::thread::sleep(profiler.pause().min(SPELL.saturating_sub(start.elapsed())));
        if start.elapsed() >= SPELL {
            return profiler.finish(&mut observer);
        }
        profiler.step(&mut observer)?;
    }
}
