//! Decides what a live source does next: learn recipes, visit a suspect line, or drain its samples.

mod addresses;
mod ahead;
mod budget;
pub(crate) mod candidate;
pub(crate) mod expected;
mod nominate;
mod pacer;
mod places;
mod plan;
pub(crate) mod recent;
mod scrubber;
mod watcher;

use std::time::Duration;

use anyhow::Result;
use c2c_model::{
    Batch, Effort, Event, EventKind, LiveSource, Observation, Run, SampleSource, Time, Watchpoints,
};
use fastrand::Rng;
use nominate::{is_urgent, nominate};
use pacer::Pacer;
pub use pacer::Pacing;
use plan::VisitPlan;
use recent::{ACTIVE, RecentSamples};
use scrubber::{AddressScrubber, scrub_recent};
use watcher::Watcher;

use crate::profile::Profile;

/// The pause between steps while there is news, and what it grows to while there is none.
const MIN_PAUSE: Duration = Duration::from_millis(8);
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// This many new recipes in one step are news. Fewer are a program's long tail of cold code, for
/// which there is no hurry.
const MANY_RECIPES: usize = 6;
const MIN_DRAIN: Duration = Duration::from_millis(50);
/// A step makes one more visit for each so many busy CPUs.
const CPUS_PER_VISIT: usize = 48;
const SECOND: Duration = Duration::from_secs(1);
/// Drains come as often as it takes to keep the table of rows about this full.
const WANTED_FULLNESS: f64 = 0.25;

/// Drives a [`LiveSource`], and builds a profile from what that sees.
///
/// It changes its profile only through observations, and shows each to an [`Observer`] first. So a
/// journal of what the observer saw makes the same profile again.
pub struct Scheduler {
    profile: Profile,
    watcher: Watcher,
    pacer: Pacer,
    effort: Effort,
    rng: Rng,
    scrubber: AddressScrubber,
    /// Whether any code was mapped since the last step.
    has_new_code: bool,
    /// Whether the profile has been told what a trap costs.
    knows_trap: bool,
    pause: Duration,
    drain_every: Duration,
    next_step: Time,
    next_drain: Time,
    next_second: Time,
}

/// A function that is shown each observation before the profile gets it.
pub type Observer<'a> = &'a mut dyn FnMut(&Observation);

impl Scheduler {
    /// Returns a scheduler with an empty profile. The seed decides every choice that the samples
    /// leave open.
    pub fn new(run: &Run, pacing: Pacing, seed: u64) -> Self {
        Self {
            profile: Profile::new(run),
            watcher: Watcher::new(run.started),
            pacer: Pacer::new(pacing),
            effort: Effort::Full,
            rng: Rng::with_seed(seed),
            scrubber: AddressScrubber::default(),
            has_new_code: false,
            knows_trap: false,
            pause: MIN_PAUSE,
            drain_every: MIN_DRAIN,
            next_step: run.started + MIN_PAUSE,
            next_drain: run.started + MIN_DRAIN,
            next_second: run.started + SECOND,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// Returns when to step next.
    pub fn due(&self) -> Time {
        match self.effort {
            Effort::Full => self.next_step.min(self.next_drain).min(self.next_second),
            Effort::Least => self.next_second,
        }
    }

    /// Sets the effort of the steps from now on.
    pub fn set_effort(&mut self, effort: Effort) {
        self.effort = effort;
    }

    /// Does the work that is due, and returns whether a second has ended.
    pub fn step(&mut self, source: &mut impl LiveSource, observer: Observer) -> Result<bool> {
        if self.effort == Effort::Full {
            self.investigate(source, observer)?;
        }
        let now = source.now();
        // The pace changes only between seconds, and a short program cannot wait for that.
        let is_hurried =
            self.effort == Effort::Full && self.pacer.wants_full_pace(self.profile.pace);
        let second_ended = now >= self.next_second || is_hurried;
        if second_ended || now >= self.next_drain {
            let growth = (WANTED_FULLNESS / self.drain(source, observer)?.max(0.01)).min(3.0);
            self.drain_every = self.drain_every.mul_f64(growth).clamp(MIN_DRAIN, 2 * SECOND);
            self.next_drain = now + self.drain_every;
        }
        if second_ended {
            self.next_second = (self.next_second + SECOND).clamp(now + SECOND / 2, now + SECOND);
            let earlier = self.profile.pace;
            let pace = self.pacer.next(self.profile.intervals.open(), earlier, self.effort);
            self.observe(Observation::SecondEnded, observer);
            if pace != earlier {
                source.set_pace(pace)?;
                self.observe(Observation::Paced(pace), observer);
            }
        }
        self.next_step = source.now() + self.pause;
        Ok(second_ended)
    }

    /// Takes the last samples of a source that has stopped.
    pub fn finish(&mut self, source: &mut impl LiveSource, observer: Observer) -> Result<()> {
        self.drain(source, observer)?;
        self.profile.finish();
        Ok(())
    }

    /// Adds how watchpoints have fared to a run's description.
    pub fn amend(&self, run: &mut Run) {
        run.sources.retain(|it| *it != SampleSource::Watchpoint || self.watcher.ever_worked());
        run.notes.extend(self.watcher.trouble().map(Into::into));
    }

    /// Learns recipes and visits suspects. The more there is to do, the sooner the next step comes.
    fn investigate(&mut self, source: &mut impl LiveSource, observer: Observer) -> Result<()> {
        let learned = source.learn_recipes()?;
        let busy_cpus = self.visit(source, observer)?;
        for _ in 0..busy_cpus.unwrap_or(0) / CPUS_PER_VISIT {
            if self.visit(source, observer)?.is_none() {
                break;
            }
        }

        let has_news = std::mem::take(&mut self.has_new_code) || learned >= MANY_RECIPES;
        let slower = if has_news { self.pause.min(MAX_PAUSE / 4) } else { self.pause * 5 / 4 };
        let pause = if busy_cpus.is_some() { self.pause / 2 } else { slower };
        self.pause = pause.clamp(MIN_PAUSE, MAX_PAUSE);
        Ok(())
    }

    /// Visits the line that most needs it. Returns how many CPUs are busy, if any watchpoint was
    /// set.
    fn visit(&mut self, source: &mut impl LiveSource, observer: Observer) -> Result<Option<usize>> {
        self.watcher.budget.refill(source.now());
        let Watchpoints { count, trap } = source.watchpoints();
        if let Some(cost) = trap.filter(|_| !std::mem::replace(&mut self.knows_trap, true)) {
            self.observe(Observation::TrapTried(cost), observer);
            self.watcher.budget.set_slowdown(self.profile.watched.trap.slowdown());
        }
        let can_watch = count > 0 && self.watcher.budget.allowance([]).is_some();
        let mut samples = if can_watch { source.recent_samples()? } else { Vec::new() };
        let now = source.now();
        samples.retain(|sample| now.since(sample.time) < ACTIVE);
        let events = source.events(self.profile.processes(), samples.iter().map(|it| it.pid));
        self.add_events(events, observer);
        let mut has_page = |pid, tid, address| source.has_page(pid, tid, address);
        samples.iter_mut().for_each(|it| scrub_recent(it, self.profile.processes(), &mut has_page));
        let Self { profile, watcher, pacer, rng, .. } = self;
        let recent = RecentSamples::new(samples, profile.line_size(), now);
        let Some(candidate) = nominate(profile, &recent, &watcher.budget, rng) else {
            return Ok(None);
        };
        if is_urgent(&candidate) {
            pacer.unsettle();
        }
        let plan = VisitPlan::new(&candidate, &recent, count, rng);
        // One thread can be the partner on many others' lines, and takes traps for each.
        if watcher.budget.allowance(plan.places.chosen.iter().map(|it| it.watched)).is_none() {
            return Ok(None);
        }
        let Some(visit) = watcher.visit(&plan, profile, recent.busy_cpus, source)? else {
            return Ok(None);
        };
        let watched = !visit.windows.is_empty();
        self.add_samples(Batch { visits: vec![visit], ..Batch::default() }, source, observer);
        Ok(watched.then_some(recent.busy_cpus))
    }

    /// Adds the source's new samples to the profile. Returns how full the table of rows was.
    fn drain(&mut self, source: &mut impl LiveSource, observer: Observer) -> Result<f64> {
        let (batch, fullness) = source.drain(self.profile.processes())?;
        log::debug!("drained {} rows: {:?}", batch.rows.len(), batch.timer_samples);
        let events = source.events(self.profile.processes(), batch.rows.iter().map(|row| row.pid));
        self.add_events(events, observer);
        self.add_samples(batch, source, observer);
        Ok(fullness)
    }

    fn add_events(&mut self, events: Vec<Event>, observer: Observer) {
        let maps_code = |event: &Event| matches!(&event.kind, EventKind::Map(it) if it.executable);
        self.has_new_code |= events.iter().any(maps_code);
        if events.iter().any(|event| matches!(event.kind, EventKind::Exec { .. })) {
            self.pacer.unsettle();
        }
        if !events.is_empty() {
            self.observe(Batch { events, ..Batch::default() }.into(), observer);
        }
    }

    /// Scrubs a batch and adds it. Every batch with samples or hits comes this way, and so loses
    /// any of the target's data.
    fn add_samples(&mut self, mut batch: Batch, source: &mut impl LiveSource, observer: Observer) {
        let mut has_page = |pid, tid, address| source.has_page(pid, tid, address);
        self.scrubber.scrub(&mut batch, self.profile.processes(), &mut has_page);
        self.observe(batch.into(), observer);
    }

    fn observe(&mut self, observation: Observation, observer: Observer) {
        observer(&observation);
        self.profile.observe(&observation);
    }
}
