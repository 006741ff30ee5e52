//! The scheduler, at work on this machine.

use std::time::Duration;

use anyhow::Result;
use c2c_analysis::{Detail, Pacing, Profile, Scheduler};
use c2c_capture::Capture;
use c2c_launch::{Output, Priority};
use c2c_model::{
    Effort, EventKind, LiveSource, NameBatch, NameTable, Observation, Run, Text, ViewPeriod,
};
use c2c_names::{Names, Patience};
use c2c_report::Report;

use super::ceiling::Ceiling;
use super::journal::{EndedJournal, Journal};

/// Any number would do, since the samples that the scheduler chooses among are random already.
const SEED: u64 = 1;
/// A step this late means that the CPUs have queues.
const LATE: Duration = Duration::from_millis(10);

type Onlooker<'a> = &'a mut dyn FnMut(&Observation);

pub struct Sampling {
    pub capture: Capture,
    pub names: Names,
    scheduler: Scheduler,
    pub priority: Priority,
    ceiling: Ceiling,
    pub effort: Effort,
    journal: Option<Journal>,
    /// The part of its description that never changes.
    run: Run,
}

impl Sampling {
    pub fn new(
        capture: Capture,
        run: Run,
        names: Names,
        priority: Priority,
        ceiling: Ceiling,
        pacing: Pacing,
    ) -> Self {
        let scheduler = Scheduler::new(&run, pacing, SEED);
        Self {
            capture,
            names,
            scheduler,
            priority,
            ceiling,
            effort: Effort::Full,
            journal: None,
            run,
        }
    }

    /// Before the first step.
    pub fn keep_journal(&mut self, output: Output) {
        self.journal = Some(Journal::begin(output, &self.describe()));
    }

    pub fn profile(&self) -> &Profile {
        self.scheduler.profile()
    }

    pub fn describe(&self) -> Run {
        let mut run = self.run.clone();
        self.capture.amend(&mut run);
        self.scheduler.amend(&mut run);
        run.notes.extend(self.ceiling.note().map(Text::from));
        run
    }

    /// How long to wait before the next step.
    pub fn pause(&self) -> Duration {
        self.scheduler.due().since(self.capture.now())
    }

    /// Returns whether a second has ended. `onlooker` sees each observation as it is made.
    pub fn step(&mut self, onlooker: Onlooker) -> Result<bool> {
        if self.capture.now().since(self.scheduler.due()) > LATE {
            self.priority.run_promptly();
        }
        let mut witness =
            |observation: &_| witness(observation, &self.names, &mut self.journal, onlooker);
        let second_ended = self.scheduler.step(&mut self.capture, &mut witness)?;
        let mut followed = self.capture.follow_affinity();
        if second_ended {
            followed = followed.and(self.capture.follow_machine());
            self.describe_to_journal();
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

    pub fn finish(&mut self, onlooker: Onlooker) -> Result<()> {
        self.capture.stop_sampling()?;
        let mut witness =
            |observation: &_| witness(observation, &self.names, &mut self.journal, onlooker);
        self.scheduler.finish(&mut self.capture, &mut witness)
    }

    /// The snapshot and the journal of a finished run. `amend` adds how it ended to its description.
    pub fn conclude(mut self, amend: impl FnOnce(&mut Run)) -> (Report, Option<EndedJournal>) {
        amend(&mut self.run);
        self.describe_to_journal();
        let run = self.describe();
        // Names can take long, and need no event.
        self.capture.suspend();
        let (report, names) = self.report_on(&run, Patience::Downloads);
        (report, self.journal.map(|journal| journal.end(names)))
    }

    /// Returns the report on the whole run so far, and the names that it was given.
    pub fn report_on(&self, run: &Run, patience: Patience) -> (Report, NameTable) {
        let (profile, mut names) = (self.profile(), NameTable::default());
        let look_up = &self.names.look_up(patience);
        (
            c2c_findings::report(profile, profile.totals(), run, Detail::Full, &mut names, look_up),
            names,
        )
    }

    /// Returns a report for the live view. It waits for nothing, and lacks the names that are not in.
    pub fn view(&self, period: ViewPeriod) -> Report {
        let (profile, mut names) = (self.profile(), NameTable::default());
        let recent = (period == ViewPeriod::Recent).then(|| profile.recent());
        let (tally, look_up) =
            (recent.as_ref().unwrap_or(profile.totals()), &self.names.look_up(Patience::Nothing));
        c2c_findings::report(profile, tally, &self.describe(), Detail::Live, &mut names, look_up)
    }

    fn name_java_code(&self) {
        if self.profile().processes().include_jvm() {
            let batch = NameBatch { code: self.profile().jit_code(), ..NameBatch::default() };
            self.names.look_up(Patience::Nothing)(&batch, &mut NameTable::default());
        }
    }

    fn describe_to_journal(&mut self) {
        let run = self.journal.is_some().then(|| self.describe());
        self.journal.iter_mut().zip(run).for_each(|(journal, run)| journal.describe(&run));
    }
}

fn witness(
    observation: &Observation,
    names: &Names,
    journal: &mut Option<Journal>,
    onlooker: Onlooker,
) {
    onlooker(observation);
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
