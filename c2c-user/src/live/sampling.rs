//! The scheduler, at work on this machine.

use std::time::Duration;

use anyhow::Result;
use c2c_analysis::{Profile, Scheduler};
use c2c_capture::Capture;
use c2c_journal::Transcript;
use c2c_launch::{Output, Priority};
use c2c_model::{EventKind, LiveSource, Observation, Run};
use c2c_names::Names;
use c2c_snapshot::Snapshot;
use c2c_snapshot::assemble::assemble;

use super::journal::Journal;

/// Any number would do, since the samples that the scheduler chooses among are random already.
const SEED: u64 = 1;
/// A step this late means that the CPUs have queues.
const LATE: Duration = Duration::from_millis(10);

pub struct Sampling {
    pub capture: Capture,
    pub names: Names,
    scheduler: Scheduler,
    priority: Priority,
    journal: Option<Journal>,
    /// The part of its description that never changes.
    run: Run,
}

impl Sampling {
    pub fn new(capture: Capture, run: Run, names: Names, priority: Priority) -> Self {
        Self { capture, names, scheduler: Scheduler::new(&run, SEED), priority, journal: None, run }
    }

    /// Before the first step.
    pub fn keep_journal(&mut self, output: Output) {
        self.journal = Some(Journal::begin(output, &self.describe()));
    }

    pub fn profile(&self) -> &Profile {
        self.scheduler.profile()
    }

    pub fn describe(&self) -> Run {
        let mut run = Run {
            sources: self.capture.sources(),
            events: self.capture.event_names(),
            notes: self.capture.notes(),
            throttles: self.capture.throttles(),
            ..self.run.clone()
        };
        self.scheduler.amend(&mut run);
        run
    }

    /// How long to wait before the next step.
    pub fn pause(&self) -> Duration {
        self.scheduler.due().since(self.capture.now())
    }

    /// Returns whether a second has ended.
    pub fn step(&mut self) -> Result<bool> {
        if self.capture.now().since(self.scheduler.due()) > LATE {
            self.priority.run_promptly();
        }
        let mut witness = |observation: &_| witness(observation, &self.names, &mut self.journal);
        let second_ended = self.scheduler.step(&mut self.capture, &mut witness)?;
        if second_ended {
            self.describe_to_journal();
            self.priority.follow_load();
            if let Err(error) = self.capture.cover_online_cpus() {
                log::debug!("{error}");
            }
        }
        Ok(second_ended)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.capture.stop_sampling()?;
        let mut witness = |observation: &_| witness(observation, &self.names, &mut self.journal);
        self.scheduler.finish(&mut self.capture, &mut witness)
    }

    /// The snapshot of a finished run, and whether its journal is whole.
    pub fn conclude(mut self) -> (Snapshot, Result<()>) {
        let run = self.describe_to_journal();
        let (snapshot, names) =
            Transcript::of(&self.names, |names| assemble(self.profile(), &run, names));
        (snapshot, self.journal.map_or(Ok(()), |journal| journal.end(names)))
    }

    fn describe_to_journal(&mut self) -> Run {
        let run = self.describe();
        self.journal.iter_mut().for_each(|journal| journal.describe(&run));
        run
    }
}

fn witness(observation: &Observation, names: &Names, journal: &mut Option<Journal>) {
    journal.iter_mut().for_each(|journal| journal.observe(observation));
    let Observation::Batch(batch) = observation else { return };
    // A process or its files may be gone by the time that names are wanted.
    for event in &batch.events {
        match &event.kind {
            EventKind::Map(mapping) if mapping.executable => names.hold(event.pid, mapping),
            _ => {}
        }
    }
}
