//! Tracks what every thread is doing, and what its accesses cost, as time goes by.
//!
//! Ten seconds of 512 CPUs are too many accesses to simulate. So at each tick of the timer, the
//! lines in use are simulated for a few dozen accesses. That gives each access its present cost,
//! from which both the samples and the ground truth are taken.

use c2c_model::{Address, Distance};
use fastrand::Rng;

use crate::line::{AllThreads, LineRun, LoopTiming, SimAccess};
use crate::machine::Nanoseconds;
use crate::program::SimProgram;
use crate::scenario::Order;
use crate::timetable::Timetable;

/// For each thread on a line, this many accesses bring the caches into their usual state. The next
/// `MEASURED` are measured.
const WARM_UP: usize = 6;
const MEASURED: usize = 24;
/// A line's simulation ends after this long, however few accesses it has had.
const MAX_LINE_TIME: Nanoseconds = 50e6;
/// Once a tick has simulated this many accesses, other lines keep their costs until a later tick.
const ACCESSES_A_TICK: usize = 4096;

/// The mean cost of one step of one thread.
#[derive(Clone, Copy, Default)]
pub struct StepCost {
    pub stall: Nanoseconds,
    /// The part of `stall` for transfers that were false sharing.
    pub false_stall: Nanoseconds,
    /// The chances that it needs a transfer from another core, and that this is a HITM.
    pub miss: f64,
    pub local_hitm: f64,
    pub remote_hitm: f64,
    /// The tick at which it was measured.
    tick: Option<u64>,
}

impl StepCost {
    fn add(&mut self, made: &SimAccess, weight: f64) {
        let Some(transfer) = made.transfer else { return };
        let when = |condition: bool| if condition { weight } else { 0.0 };
        self.stall += weight * made.stall;
        self.false_stall += when(transfer.is_false) * made.stall;
        self.miss += when(transfer.distance != Distance::SameCore);
        self.local_hitm += when(transfer.was_modified && transfer.distance == Distance::SameCache);
        self.remote_hitm += when(transfer.was_modified && transfer.distance == Distance::Further);
    }
}

/// A running program: which thread runs when, and how long each of its steps now takes.
pub struct Simulation<'a> {
    pub program: &'a SimProgram,
    pub timetable: Timetable,
    pub timings: Vec<LoopTiming>,
    /// The costs, by thread and step.
    pub costs: Vec<Vec<StepCost>>,
    ticks: u64,
    rng: Rng,
}

impl<'a> Simulation<'a> {
    pub fn new(program: &'a SimProgram, end: Nanoseconds, mut rng: Rng) -> Self {
        let costs = program.threads.iter().map(|it| vec![StepCost::default(); it.accesses.len()]);
        let mut sim = Self {
            program,
            timetable: Timetable::new(program, end, &mut rng),
            timings: vec![LoopTiming::default(); program.threads.len()],
            costs: costs.collect(),
            ticks: 0,
            rng,
        };
        (0..program.threads.len()).for_each(|thread| sim.retime(thread));
        sim
    }

    pub fn all_threads(&self) -> AllThreads<'_> {
        AllThreads { program: self.program, timetable: &self.timetable, timings: &self.timings }
    }

    /// Returns the thread that runs on a CPU at a time, if any.
    pub fn running(&self, cpu: usize, time: Nanoseconds) -> Option<usize> {
        let is_awake =
            |thread: &usize| self.program.threads[*thread].turn_at(time).1.contains(&time);
        self.timetable.running(cpu, time).filter(is_awake)
    }

    /// Returns the address that a thread's step accesses at a time.
    pub fn address(&self, thread: usize, step: usize, time: Nanoseconds, rng: &mut Rng) -> Address {
        let (turn, lasts) = self.program.threads[thread].turn_at(time);
        let access = &self.program.threads[thread].accesses[step];
        let element = match access.step.walk.map(|walk| walk.order) {
            None => 0,
            Some(Order::Random) => rng.u64(..access.elements()),
            Some(Order::Sweep) => {
                ((time - lasts.start) / self.timings[thread].round()) as u64 % access.elements()
            }
        };
        access.address(turn, element)
    }

    /// Measures the running threads' accesses anew.
    pub fn tick(&mut self, time: Nanoseconds) {
        self.ticks += 1;
        let cpus = usize::from(self.program.topology.cpus());
        let (first, mut simulated) = (self.rng.usize(..cpus), 0);
        for cpu in (first..cpus).chain(0..first) {
            let Some(thread) = self.running(cpu, time) else { continue };
            for step in 0..self.costs[thread].len() {
                let measured = self.costs[thread][step].tick;
                if measured.is_none_or(|tick| tick < self.ticks && simulated < ACCESSES_A_TICK) {
                    simulated += self.measure(thread, step, time);
                }
            }
        }
    }

    /// Simulates the line that a step is at, for all its users. Returns the number of accesses.
    fn measure(&mut self, thread: usize, step: usize, time: Nanoseconds) -> usize {
        let mut rng = self.rng.fork();
        let address = self.address(thread, step, time, &mut rng);
        let line = self.program.line(self.program.threads[thread].pid, address);
        self.costs[thread][step].tick = Some(self.ticks);
        if !self.program.users(line).is_some_and(|it| it.any_writes && it.threads.len() > 1) {
            self.costs[thread][step] = StepCost { tick: Some(self.ticks), ..StepCost::default() };
            self.retime(thread);
            return 0;
        }
        let mut run = LineRun::new(self.all_threads(), line, time..time + MAX_LINE_TIME, rng);
        let users = run.users();
        let accesses =
            std::iter::from_fn(|| run.next_access().inspect(|made| run.resume(made, 0.0)));
        let mut accesses: Vec<_> = accesses.skip(WARM_UP * users).take(MEASURED * users).collect();
        accesses.sort_unstable_by_key(|made| (made.thread, made.step));
        for same in accesses.chunk_by(|a, b| (a.thread, a.step) == (b.thread, b.step)) {
            let mut cost = StepCost { tick: Some(self.ticks), ..StepCost::default() };
            same.iter().for_each(|made| cost.add(made, 1.0 / same.len() as f64));
            self.costs[same[0].thread][same[0].step] = cost;
            self.retime(same[0].thread);
        }
        (WARM_UP + MEASURED) * users
    }

    /// Recomputes the timing of a thread's loop from its costs.
    fn retime(&mut self, thread: usize) {
        let mut time = 0.0;
        let steps = self.program.threads[thread].accesses.iter().zip(&self.costs[thread]);
        self.timings[thread].accesses.clear();
        self.timings[thread].accesses.extend(steps.map(|(access, cost)| {
            let start = time + f64::from(access.step.work_ns);
            time = start + access.hit + cost.stall;
            start..time
        }));
    }
}
