//! One simulated run, through the scheduler and the analysis of a real one.

use std::time::Duration;

use anyhow::Result;
use c2c_analysis::{Detail, Pacing, Profile, Scheduler};
use c2c_model::{Geometry, NameTable, Observation, Run, SampleSource, Time};
use c2c_report::Report;
use fastrand::Rng;
use serde::Serialize;

use crate::machine::{CpuTopology, PmuKind, SimSetup};
use crate::program::SimProgram;
use crate::scenario::Scenario;
use crate::simulation::Simulation;
use crate::source::{SimulatedMachine, TIMER_PERIOD};
use crate::truth::GroundTruth;

/// A visit that starts just before the end of a run goes on for less than this.
const OVERRUN: Duration = Duration::from_secs(1);

/// How long each simulated run lasts, and the seed of its chance events.
#[derive(Clone, Copy)]
pub struct TrialPlan {
    pub length: Duration,
    pub seed: u64,
}

/// A scenario on one topology.
pub struct SimCase {
    scenario: Scenario,
    topology: CpuTopology,
}

/// One scenario's trials on machines of one size.
#[derive(Serialize)]
pub struct CaseResult {
    pub scenario: String,
    pub workload: Option<String>,
    pub cpus: u16,
    /// There is a trial for each setup.
    pub trials: Vec<SimTrial>,
}

/// One simulated run: what really happened, and what was reported.
#[derive(Debug, PartialEq, Serialize)]
pub struct SimTrial {
    pub truth: GroundTruth,
    #[serde(rename = "snapshot", serialize_with = "c2c_snapshot::serialize")]
    pub report: Report,
}

impl SimCase {
    /// Finds any fault in the scenario before work begins.
    pub fn new(scenario: &Scenario, topology: CpuTopology) -> Result<Self> {
        SimProgram::new(scenario, topology)?;
        Ok(Self { scenario: scenario.clone(), topology })
    }

    pub fn run_on_each(&self, setups: &[SimSetup], plan: TrialPlan) -> Result<CaseResult> {
        let run = |setup| {
            run(&SimProgram::under(setup, &self.scenario, self.topology)?, setup, plan, &mut |_| {})
        };
        let trials = std::thread::scope(|scope| {
            let start = |setup| scope.spawn(move || run(setup));
            let threads: Vec<_> = setups.iter().map(start).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined
                .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Result<_>>()
        })?;
        let Scenario { name, workload, .. } = self.scenario.clone();
        Ok(CaseResult { scenario: name, workload, cpus: self.topology.cpus(), trials })
    }
}

pub fn run(
    program: &SimProgram,
    setup: &SimSetup,
    plan: TrialPlan,
    witness: &mut dyn FnMut(&Observation),
) -> Result<SimTrial> {
    let mut rng = Rng::with_seed(plan.seed);
    let sim = Simulation::new(program, (plan.length + OVERRUN).as_nanos() as f64, rng.fork());
    let mut machine = SimulatedMachine::new(sim, setup, rng.fork());
    let run = describe(program.topology, setup);
    let mut scheduler = Scheduler::new(&run, Pacing::Adaptive, plan.seed);
    let end = Time::default() + plan.length;
    while scheduler.due() < end {
        machine.run_until(scheduler.due());
        scheduler.step(&mut machine, witness)?;
    }
    machine.run_until(end);
    scheduler.finish(&mut machine, witness)?;
    let report = unnamed_report(scheduler.profile(), &run);
    Ok(SimTrial { truth: machine.stalls.truth(report.duration_s), report })
}

pub fn describe(topology: CpuTopology, setup: &SimSetup) -> Run {
    let hardware = setup.pmu.map(|pmu| match pmu {
        PmuKind::Pebs => SampleSource::Pebs,
        PmuKind::Ibs => SampleSource::Ibs,
    });
    Run {
        target: format!("a simulation of {} CPUs ({})", topology.cpus(), setup.name).into(),
        geometry: Geometry { line: topology.line_bytes, ..Geometry::default() },
        sources: [SampleSource::Timer, SampleSource::Watchpoint]
            .into_iter()
            .chain(hardware)
            .collect(),
        caches: topology.caches(),
        timer_period: Some(TIMER_PERIOD),
        ..Run::default()
    }
}

/// Makes the report on a simulated run, whose code has no names.
pub fn unnamed_report(profile: &Profile, run: &Run) -> Report {
    let names = &mut NameTable::default();
    c2c_findings::report(profile, profile.totals(), run, Detail::Full, names, &|_, _| ())
}
