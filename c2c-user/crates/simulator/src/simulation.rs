//! What every thread is doing, as time goes by.
//!
//! Ten seconds of 512 CPUs are too many accesses to simulate. So at each tick of the timer, the
//! lines in use are simulated for a few dozen accesses. That gives each access its present cost,
//! from which both the samples and the truth are taken.

use c2c_model::Address;
use fastrand::Rng;

use crate::line::{LineRun, Pace, Stage, Touch};
use crate::machine::{Distance, Nanoseconds};
use crate::program::SimProgram;
use crate::scenario::Order;
use crate::timetable::Timetable;

/// Of each user of a line: the accesses that bring the caches into their usual state, and those
/// that are measured after that.
const WARM_UP: usize = 6;
const MEASURED: usize = 24;
/// A line's simulation ends after this long, however few accesses it has had.
const LONGEST_LOOK: Nanoseconds = 50e6;
/// Once a tick has simulated so many accesses, other lines keep their last costs until a later one.
const ACCESSES_A_TICK: usize = 4096;

/// The means for one step of one thread.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub stall: Nanoseconds,
    /// The part of `stall` for transfers that were false sharing.
    pub false_stall: Nanoseconds,
    /// The chances that it needs a transfer from another core, and that this is a HITM.
    pub miss: f64,
    pub local_hitm: f64,
    pub remote_hitm: f64,
    /// When it was measured.
    tick: Option<u64>,
}

impl Cost {
    fn add(&mut self, touch: &Touch, weight: f64) {
        let Some(transfer) = touch.transfer else { return };
        let when = |condition: bool| if condition { weight } else { 0.0 };
        self.stall += weight * touch.stall;
        self.false_stall += when(transfer.is_false) * touch.stall;
        self.miss += when(transfer.distance != Distance::Sibling);
        self.local_hitm += when(transfer.was_modified && transfer.distance == Distance::Local);
        self.remote_hitm += when(transfer.was_modified && transfer.distance == Distance::Remote);
    }
}

pub struct Simulation<'a> {
    pub program: &'a SimProgram,
    pub timetable: Timetable,
    pub paces: Vec<Pace>,
    /// By thread and step.
    pub costs: Vec<Vec<Cost>>,
    ticks: u64,
    rng: Rng,
}

impl<'a> Simulation<'a> {
    pub fn new(program: &'a SimProgram, end: Nanoseconds, mut rng: Rng) -> Self {
        let mut sim = Self {
            program,
            timetable: Timetable::new(program, end, &mut rng),
            paces: vec![Pace::default(); program.threads.len()],
            costs: program
                .threads
                .iter()
                .map(|it| vec![Cost::default(); it.accesses.len()])
                .collect(),
            ticks: 0,
            rng,
        };
        (0..program.threads.len()).for_each(|thread| sim.repace(thread));
        sim
    }

    pub fn stage(&self) -> Stage<'_> {
        Stage { program: self.program, timetable: &self.timetable, paces: &self.paces }
    }

    pub fn running(&self, cpu: usize, time: Nanoseconds) -> Option<usize> {
        let is_awake =
            |thread: &usize| self.program.threads[*thread].turn_at(time).1.contains(&time);
        self.timetable.running(cpu, time).filter(is_awake)
    }

    /// The address that a step of a thread is at.
    pub fn address(&self, thread: usize, step: usize, time: Nanoseconds, rng: &mut Rng) -> Address {
        let (turn, lasts) = self.program.threads[thread].turn_at(time);
        let access = &self.program.threads[thread].accesses[step];
        let element = match access.step.walk.map(|walk| walk.order) {
            None => 0,
            Some(Order::Random) => rng.u64(..access.elements()),
            Some(Order::Sweep) => {
                ((time - lasts.start) / self.paces[thread].round()) as u64 % access.elements()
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
            self.costs[thread][step] = Cost { tick: Some(self.ticks), ..Cost::default() };
            self.repace(thread);
            return 0;
        }
        let mut run = LineRun::new(self.stage(), line, time..time + LONGEST_LOOK, rng);
        let users = run.users();
        let touches = std::iter::from_fn(|| run.touch().inspect(|touch| run.resume(touch, 0.0)));
        let mut touches: Vec<_> = touches.skip(WARM_UP * users).take(MEASURED * users).collect();
        touches.sort_unstable_by_key(|touch| (touch.thread, touch.step));
        for same in touches.chunk_by(|a, b| (a.thread, a.step) == (b.thread, b.step)) {
            let mut cost = Cost { tick: Some(self.ticks), ..Cost::default() };
            same.iter().for_each(|touch| cost.add(touch, 1.0 / same.len() as f64));
            self.costs[same[0].thread][same[0].step] = cost;
            self.repace(same[0].thread);
        }
        (WARM_UP + MEASURED) * users
    }

    fn repace(&mut self, thread: usize) {
        let mut time = 0.0;
        let steps = self.program.threads[thread].accesses.iter().zip(&self.costs[thread]);
        self.paces[thread].accesses.clear();
        self.paces[thread].accesses.extend(steps.map(|(access, cost)| {
            let start = time + f64::from(access.step.work_ns);
            time = start + access.hit + cost.stall;
            start..time
        }));
    }
}
