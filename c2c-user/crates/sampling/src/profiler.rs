//! Runs the analysis's scheduler on this machine's capture.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use c2c_analysis::{Detail, Observer, Pacing, Profile, Scheduler};
use c2c_capture::Capture;
use c2c_capture::machine::{caches, host, isolation, topology};
use c2c_launch::{Priority, StartupState};
use c2c_model::{Effort, EventKind, LiveSource, NameBatch, NameTable, Observation, Run, Text};
use c2c_names::{Names, Patience};
use c2c_report::Report;

use crate::Ceiling;

/// A stack of this many frames gets out of a lock's functions, and a few calls beyond.
pub const USUAL_FRAMES: usize = 12;
/// Any number would do, since the samples that the scheduler chooses among are random already.
const SEED: u64 = 1;
/// A step this late means that the CPUs have queues.
const LATE: Duration = Duration::from_millis(10);

/// A capture, with the scheduler that drives it and the profile that results. Its owner waits for
/// [`Self::pause`] and calls [`Self::step`], again and again, and then calls [`Self::finish`].
pub struct LiveProfiler {
    pub capture: Capture,
    pub names: Names,
    scheduler: Scheduler,
    pub priority: Priority,
    ceiling: Ceiling,
    /// What the ceiling allowed after the latest step.
    pub effort: Effort,
    /// The part of the description that does not change as the run goes on.
    pub run: Run,
}

impl LiveProfiler {
    pub fn new(
        capture: Capture,
        run: Run,
        names: Names,
        priority: Priority,
        ceiling: Ceiling,
        pacing: Pacing,
    ) -> Self {
        let scheduler = Scheduler::new(&run, pacing, SEED);
        Self { capture, names, scheduler, priority, ceiling, effort: Effort::Full, run }
    }

    pub fn profile(&self) -> &Profile {
        self.scheduler.profile()
    }

    /// Returns the run's description as it now stands, with its sources and notes.
    pub fn describe(&self) -> Run {
        let mut run = self.run.clone();
        self.capture.amend(&mut run);
        self.scheduler.amend(&mut run);
        run.notes.extend(self.ceiling.note().map(Text::from));
        run
    }

    /// Returns how long to wait before the next step.
    pub fn pause(&self) -> Duration {
        self.scheduler.due().since(self.capture.now())
    }

    /// Does the work that is due, and returns whether a second has ended. `observer` sees each
    /// observation as it is made.
    pub fn step(&mut self, observer: Observer) -> Result<bool> {
        if self.capture.now().since(self.scheduler.due()) > LATE {
            self.priority.run_promptly();
        }
        let mut observer = |it: &_| observe(it, &self.names, observer);
        let second_ended = self.scheduler.step(&mut self.capture, &mut observer)?;
        let mut followed = self.capture.follow_affinity();
        if second_ended {
            followed = followed.and(self.capture.follow_machine());

            self.name_java_code();
        }
        if let Err(error) = followed {
            log::debug!("{error}");
        }
        self.effort = self.ceiling.check(self.capture.sampled_cpus());
        self.scheduler.set_effort(self.effort);
        self.capture.set_effort(self.effort);
        Ok(second_ended)
    }

    /// Stops the sampling, and counts the last samples.
    pub fn finish(&mut self, observer: Observer) -> Result<()> {
        self.capture.stop_sampling()?;
        let mut observer = |it: &_| observe(it, &self.names, observer);
        self.scheduler.finish(&mut self.capture, &mut observer)
    }

    /// Returns the report on the whole run so far, and adds the names that it used to `names`.
    pub fn report(&self, run: &Run, patience: Patience, names: &mut NameTable) -> Report {
        let (profile, look_up) = (self.profile(), &self.names.look_up(patience));
        c2c_findings::report(profile, profile.totals(), run, Detail::Full, names, look_up)
    }

    /// Starts the naming of JIT code, since a JVM can name that only while it runs.
    fn name_java_code(&self) {
        if self.profile().processes().any_runs_jvm() {
            let batch = NameBatch { code: self.profile().jit_code(), ..NameBatch::default() };
            self.names.look_up(Patience::Nothing)(&batch, &mut NameTable::default());
        }
    }
}

/// Adjusts our allocator and limits for sampling. Returns what a launched command must get back.
pub fn prepare_process() -> StartupState {
    #[cfg(target_env = "gnu")]
    c2c_launch::return_large_blocks();
    StartupState::save_and_adjust(isolation::isolated())
}

/// Returns the description of a run that starts now on this machine.
pub fn describe_machine(capture: &Capture, target: Text, timer_period: Option<Duration>) -> Run {
    let processors = host::Processors::read();
    Run {
        target,
        geometry: capture.geometry(),
        topology: topology::read(),
        caches: caches::measure(),
        cannot_report_hitm: processors.cannot_report_hitm(),
        timer_period,
        host: processors.host(),
        date: Some(SystemTime::now()),
        started: capture.now(),
        ..Run::default()
    }
}

/// Shows an observation to `observer`, and holds open the files of any newly mapped code.
fn observe(observation: &Observation, names: &Names, observer: Observer) {
    observer(observation);
    let Observation::Batch(batch) = observation else { return };
    // A process or its files may be gone by the time that names are wanted.
    for event in &batch.events {
        match &event.kind {
            EventKind::Map(mapping) if mapping.executable => names.hold(event.pid, mapping),
            _ => {}
        }
    }
}
