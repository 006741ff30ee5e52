//! The loop that feeds a profile: learn recipes, visit suspects, drain.

use std::time::{Duration, Instant};

use anyhow::Result;
use c2c_analysis::Profile;
use c2c_capture::{self as capture, Capture};
use c2c_launch::Priority;
use c2c_model::{Batch, EventKind};
use c2c_names::Names;
use fastrand::Rng;

/// The pause between steps while there is news, and what it grows to while there is none.
const SHORTEST_PAUSE: Duration = Duration::from_millis(8);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Fewer in one step are a program's long tail of cold code, for which there is no hurry.
const MANY_RECIPES: usize = 6;
/// A step this late means that the CPUs have queues.
const LATE: Duration = Duration::from_millis(10);
const SHORTEST_DRAIN: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);
/// Drains come as often as it takes to keep the row map about this full.
const WANTED_FULLNESS: f64 = 0.25;

pub struct Sampling {
    pub capture: Capture,
    pub profile: Profile,
    names: Names,
    priority: Priority,
    rng: Rng,
    /// Whether any was mapped since the last step.
    has_new_code: bool,
    pause: Duration,
    drain_every: Duration,
    next_step: Instant,
    next_drain: Instant,
    next_second: Instant,
}

impl Sampling {
    pub fn new(capture: Capture, names: Names, priority: Priority) -> Self {
        let now = Instant::now();
        Self {
            capture,
            profile: Profile::starting(capture::now()),
            names,
            priority,
            rng: Rng::new(),
            has_new_code: false,
            pause: SHORTEST_PAUSE,
            drain_every: SHORTEST_DRAIN,
            next_step: now + SHORTEST_PAUSE,
            next_drain: now + SHORTEST_DRAIN,
            next_second: now + SECOND,
        }
    }

    /// How long to wait before the next step.
    pub fn pause(&self) -> Duration {
        self.next_step
            .min(self.next_drain)
            .min(self.next_second)
            .saturating_duration_since(Instant::now())
    }

    /// Returns whether a second has ended.
    pub fn step(&mut self) -> Result<bool> {
        if self.next_step.elapsed() > LATE {
            self.priority.run_promptly();
        }
        let learned = self.capture.learn_recipes()?;
        let visited = self.visit()?;
        let has_news = std::mem::take(&mut self.has_new_code) || learned >= MANY_RECIPES;
        let slower = if has_news { self.pause.min(LONGEST_PAUSE / 4) } else { self.pause * 5 / 4 };
        self.pause =
            if visited { self.pause / 2 } else { slower }.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);

        let now = Instant::now();
        let second_ended = now >= self.next_second;
        if second_ended || now >= self.next_drain {
            self.drain()?;
            let growth = (WANTED_FULLNESS / self.capture.fullness().max(0.01)).min(3.0);
            self.drain_every = self.drain_every.mul_f64(growth).clamp(SHORTEST_DRAIN, 2 * SECOND);
            self.next_drain = now + self.drain_every;
        }
        if second_ended {
            self.next_second = (self.next_second + SECOND).max(now + SECOND / 2);
            self.profile.end_second();
            self.priority.follow_load();
            if let Err(error) = self.capture.cover_online_cpus() {
                log::debug!("{error}");
            }
        }
        self.next_step = Instant::now() + self.pause;
        Ok(second_ended)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.capture.stop_sampling()?;
        self.drain()?;
        self.profile.finish();
        Ok(())
    }

    fn visit(&mut self) -> Result<bool> {
        let allowance = self.capture.allowance();
        let latest = if allowance.is_some() { self.capture.latest()? } else { Vec::new() };
        let now = capture::now();
        let recent = latest.iter().filter(|sample| now.since(sample.time) < LONGEST_PAUSE * 2);
        let events = self.capture.events(self.profile.processes(), recent.map(|sample| sample.pid));
        self.add(&Batch { events, ..Batch::default() });
        let suspect =
            allowance.and_then(|it| self.profile.nominate(&latest, it, now, &mut self.rng));
        let Some(suspect) = suspect else { return Ok(false) };
        let visits = Vec::from_iter(self.capture.visit(&suspect)?);
        let watched = visits.iter().any(|visit| !visit.windows.is_empty());
        self.add(&Batch { visits, ..Batch::default() });
        Ok(watched)
    }

    fn drain(&mut self) -> Result<()> {
        let batch = self.capture.drain(self.profile.processes())?;
        log::debug!("drained {} rows: {:?}", batch.rows.len(), batch.timer_samples);
        self.add(&batch);
        Ok(())
    }

    fn add(&mut self, batch: &Batch) {
        for event in &batch.events {
            match &event.kind {
                EventKind::Map(mapping) if mapping.executable => {
                    self.names.hold(event.pid, mapping);
                    self.has_new_code = true;
                }
                _ => {}
            }
        }
        self.profile.add(batch);
    }
}
