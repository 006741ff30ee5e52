//! Presents a simulated machine to the scheduler. It shows only what a real source would.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use c2c_model::{
    Address, Batch, Event, EventKind, FileId, HARDWARE_HZ, LiveSource, Mapping, Memory, Pace, Pid,
    Processes, RecentSample, TIMER_HZ, Tid, Time, Watchpoints, Window, WindowAttempt,
    WindowRequest,
};
use fastrand::Rng;

use crate::counting::{SampleKind, SimSample, SimulatedBpf, TimerSample};
use crate::machine::{Nanoseconds, SimSetup};
use crate::program::{CODE, DATA};
use crate::simulation::Simulation;
use crate::truth::StallTotals;
use crate::watchpoints::WindowRun;

pub const TIMER_PERIOD: Duration = Duration::from_nanos(1_000_000_000 / TIMER_HZ);
const TICK: Nanoseconds = TIMER_PERIOD.as_nanos() as f64;

/// A [`LiveSource`] whose samples and hits come from a simulation.
pub struct SimulatedMachine<'a> {
    pub stalls: StallTotals,
    sim: Simulation<'a>,
    setup: &'a SimSetup,
    counting: SimulatedBpf,
    now: Nanoseconds,
    next_tick: Nanoseconds,
    pace: Pace,
    /// For each CPU, how far into each tick its timer fires.
    timer_phases: Vec<Nanoseconds>,
    /// This tick's samples that are still to come, the next one last.
    coming: Vec<SimSample>,
    rng: Rng,
}

impl<'a> SimulatedMachine<'a> {
    pub fn new(sim: Simulation<'a>, setup: &'a SimSetup, mut rng: Rng) -> Self {
        let topology = sim.program.topology;
        Self {
            stalls: StallTotals::default(),
            sim,
            setup,
            counting: SimulatedBpf::new(topology.cpus(), topology.line_bytes, setup.pmu.is_some()),
            now: 0.0,
            next_tick: 0.0,
            pace: Pace::FULL,
            timer_phases: (0..topology.cpus()).map(|_| rng.f64() * TICK).collect(),
            coming: Vec::new(),
            rng,
        }
    }

    /// Advances the clock, and counts the samples up to that time.
    pub fn run_until(&mut self, time: Time) {
        self.now = self.now.max(time.0 as f64);
        loop {
            let now = self.now();
            while let Some(sample) = self.coming.pop_if(|sample| sample.time <= now) {
                self.counting.count(sample);
            }
            if self.next_tick > self.now {
                break;
            }
            self.tick();
        }
    }

    fn tick(&mut self) {
        let start = self.next_tick;
        self.next_tick += TICK;
        self.sim.tick(start);
        let running = self.timer_phases.iter().enumerate().filter_map(|(cpu, phase)| {
            Some((self.sim.running(cpu, start + phase)?, start + phase))
        });
        let running: Vec<_> = running.collect();
        let ticks = (start / TICK).round() as u32;
        for (thread, time) in running {
            self.stalls.add(&self.sim, thread, TICK);
            let cpu = self.sim.program.threads[thread].cpu;
            if (ticks + u32::from(cpu.0)).is_multiple_of(self.pace.periods()) {
                self.sample_timer(thread, time);
            }
            self.sample_hardware(thread, time);
        }
        self.coming.sort_by_key(|sample| std::cmp::Reverse(sample.time));
    }

    fn sample_timer(&mut self, thread: usize, time: Nanoseconds) {
        let pace = &self.sim.timings[thread];
        let moment = self.rng.f64() * pace.round();
        let step = pace.accesses.iter().position(|access| access.contains(&moment));
        let step = step.filter(|_| self.rng.f64() >= self.setup.skid);
        let (landed, step) = match step.filter(|_| self.setup.lands_late) {
            Some(step) => Some(self.land_late(thread, step)).unzip(),
            None => (None, step),
        };
        let access = step.map(|step| {
            let address = self.sim.address(thread, step, time, &mut self.rng);
            self.sim.program.threads[thread].accesses[step].operand(address)
        });
        let period = TIMER_PERIOD * self.pace.periods();
        self.queue(thread, step, time, SampleKind::Timer(TimerSample { access, landed, period }));
    }

    /// Returns where a step's late sample lands, and which step it is then taken for. That is any
    /// of the last few that ran with no work between them. Each step stands for two instructions.
    fn land_late(&mut self, thread: usize, step: usize) -> (Address, usize) {
        let accesses = &self.sim.program.threads[thread].accesses;
        let follows_at_once =
            |step: usize| accesses.get(step).is_some_and(|it| it.step.work_ns == 0);
        let instructions = self.rng.usize(2..=4);
        let last = step + usize::from(instructions > 2 && follows_at_once(step + 1));
        let earlier = (1..=last).rev().take(2).take_while(|it| follows_at_once(*it)).count();
        let landed = accesses[last].code.plus(4 * (instructions - 2 * (last - step)) as u64);
        (landed, last - self.rng.usize(..=earlier))
    }

    fn sample_hardware(&mut self, thread: usize, time: Nanoseconds) {
        for event in self.setup.pmu.iter().flat_map(|pmu| pmu.events()) {
            for _ in 0..(HARDWARE_HZ as f64 * TICK / 1e9 + self.rng.f64()) as u64 {
                let pick = event.pick(&self.sim, thread, &mut self.rng);
                let address =
                    pick.step.map(|step| self.sim.address(thread, step, time, &mut self.rng));
                self.queue(thread, pick.step, time, SampleKind::Hardware(pick, address));
            }
        }
    }

    fn queue(&mut self, thread: usize, step: Option<usize>, time: Nanoseconds, kind: SampleKind) {
        let thread = &self.sim.program.threads[thread];
        let code = step.map_or(Address(0), |step| thread.accesses[step].code);
        let (pid, tid, cpu) = (thread.pid, thread.tid_at(time), thread.cpu);
        self.coming.push(SimSample { time: Time(time as u64), pid, tid, cpu, code, kind });
    }
}

impl LiveSource for SimulatedMachine<'_> {
    fn now(&self) -> Time {
        Time(self.now as u64)
    }

    fn learn_recipes(&mut self) -> Result<usize> {
        Ok(self.counting.recipes.learn())
    }

    fn recent_samples(&mut self) -> Result<Vec<RecentSample>> {
        Ok(self.counting.recent())
    }

    fn events(&mut self, known: &Processes, sampled: impl Iterator<Item = Pid>) -> Vec<Event> {
        let mut new: Vec<_> = sampled.filter(|pid| known.at(*pid, self.now()).is_none()).collect();
        new.sort_unstable();
        new.dedup();
        let program =
            Memory::named("/simulated".into(), FileId { inode: 1, ..FileId::default() }, None);
        let map = |Range { start, end }, executable, memory| {
            let mapping = Mapping { start, end, offset: 0, shared: false, executable, memory };
            EventKind::Map(Arc::new(mapping))
        };
        let maps = [map(CODE, true, program), map(DATA, false, Memory::Heap)];
        let events =
            |pid: Pid| maps.clone().map(|kind| Event { time: Time(0), pid, tid: Tid(pid.0), kind });
        new.into_iter().flat_map(events).collect()
    }

    /// Every simulated address is that of an access.
    fn has_page(&mut self, _: Pid, _: Tid, _: Address) -> bool {
        true
    }

    fn drain(&mut self, _: &Processes) -> Result<(Batch, f64)> {
        Ok(self.counting.drain(self.now()))
    }

    fn set_pace(&mut self, pace: Pace) -> Result<()> {
        self.pace = pace;
        Ok(())
    }

    fn watchpoints(&self) -> Watchpoints {
        Watchpoints { count: self.setup.watchpoints, trap: None }
    }

    fn watch(&mut self, request: &WindowRequest, _: &Processes) -> Result<WindowAttempt> {
        let (sim, setup, recipes) = (&self.sim, self.setup, &mut self.counting.recipes);
        let (rng, window) = (&mut self.rng, Window::default());
        let (attempt, end) =
            WindowRun { sim, setup, recipes, request, rng, window }.watch(self.now);
        self.run_until(Time(end as u64));
        Ok(attempt)
    }
}
