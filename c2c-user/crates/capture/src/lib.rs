//! Collects observations from a live Linux machine.
//!
//! [`Capture`] loads the BPF programs, opens perf events and watchpoints for a target, and turns
//! what they count into the model's batches and windows. It judges nothing. [`machine`] describes
//! the host, and [`hardware`] plans the events of its PMU.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

#![allow(unsafe_code, reason = "this module makes the system calls that no safe crate offers")]

mod batched;
#[cfg(test)]
mod benches;
mod bpf;
mod clock;
mod copies;
mod counts;
mod coverage;
mod cpu_states;
mod decode;
mod event;
pub mod hardware;
#[cfg(test)]
mod harness;
mod hits;
mod hotplug;
pub mod machine;
mod notes;
mod options;
mod pages;
pub mod proc;
mod rate_limit;
mod recipes;
mod rescan;
mod ring;
mod samplers;
mod self_test;
mod sideband;
mod silent_stores;
mod stacks;
#[cfg(test)]
#[path = "../../../../tests/support/stream.rs"]
mod stream;
mod suspend;
mod targets;
mod tasks;
#[cfg(test)]
mod tests;
mod throttling;
mod window;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya::maps::{Array, MapData};
use aya_log::EbpfLogger;
use bpf::{Bpf, Capacity};
use c2c_model::{
    Address, Batch, Cpu, Effort, Event, Geometry, Inspector, LiveSource, Pace, Pid, Processes,
    RecentSample, Tid, Time, WatchError, Watchpoints, WindowAttempt, WindowRequest,
};
use counts::KernelCounts;
use coverage::Coverage;
use event::EventSpec;
use hotplug::OnlineCpus;
pub use options::{CallGraph, Options, SourceChoice, TargetScope};
use pages::Pages;
use samplers::PerfSampler;
use self_test::NoWatchpoints;
pub use stacks::NoInspector;
pub use targets::Targets;
use tasks::Tasks;
use window::Windows;

use crate::machine::privileges;

/// A running capture: the BPF programs, and the perf events that feed them for one target.
///
/// All that it sets up is a file descriptor, so the kernel cleans up however the profiler ends.
pub struct Capture {
    options: Options,
    counts: KernelCounts,
    targets: Targets,
    /// Holds the last signal that killed a process which the user attached to, or zero.
    fatal_signal: Array<MapData, u32>,
    /// The processes that were attached or launched.
    roots: Vec<Pid>,
    tasks: Tasks,
    pages: Pages,
    online: OnlineCpus,
    coverage: Coverage,
    /// The file that lists the CPUs of the target's cgroup.
    cpuset: Option<PathBuf>,
    /// The CPUs that have rings for process events. Those in `sampled` have sampling events too.
    covered: Vec<Cpu>,
    sampled: Vec<Cpu>,
    timer: Option<PerfSampler>,
    /// The timer's period at full pace.
    timer_period: Duration,
    hardware: Vec<PerfSampler>,
    windows: Option<Windows>,
    watchpoints: Result<Watchpoints, NoWatchpoints>,
    geometry: Geometry,
    logger: EbpfLogger<&'static dyn log::Log>,
    hardware_failure: Option<String>,
    bpf: Bpf,
}

impl Capture {
    /// Loads the programs and opens their events. A machine or a cgroup is sampled from here on,
    /// and processes once they are attached or launched.
    pub fn open(options: Options, inspector: Box<dyn Inspector>) -> Result<Self> {
        let plan = options.hardware_events()?;
        privileges::check_capabilities()?;
        privileges::check_lockdown()?;
        let config = options.config()?;
        let online = OnlineCpus::read()?;
        privileges::check_descriptor_limit(online.all().len())?;
        let has_hardware = plan.as_ref().is_ok_and(|events| !events.is_empty());
        let capacity = Capacity::for_machine(online.all().len(), has_hardware, options.call_graph);
        let mut bpf = Bpf::load(config, capacity)?;
        if options.scope == TargetScope::Processes {
            bpf.raw_tracepoint("follow_fork")?.attach("sched_process_fork")?;
            bpf.raw_tracepoint("follow_exit")?.attach("sched_process_exit")?;
        }

        let timer_period = options.timer_period();
        let timer =
            timer_period.map(|_| PerfSampler::new(EventSpec::timer(), &mut bpf)).transpose()?;
        let sampler = |event| {
            machine::btf::check_hardware_fields(&config.kernel)?;
            PerfSampler::new(event, &mut bpf)
        };
        let hardware = plan.and_then(|events| events.into_iter().map(sampler).collect());
        let watches = timer.is_some() && !options.no_watchpoints;
        let windows = watches.then(|| Windows::new(&mut bpf)).transpose()?;
        let watchpoints =
            windows.as_ref().map_or(Err(NoWatchpoints::Unwanted), self_test::usable_watchpoints);
        let mut capture = Self {
            windows: windows.filter(|_| watchpoints.is_ok()),
            watchpoints,
            geometry: machine::geometry::read(),
            pages: Pages::default(),
            counts: KernelCounts::new(&mut bpf, capacity, inspector)?,
            targets: Targets::new(&mut bpf)?,
            fatal_signal: bpf.map("FATAL_SIGNAL")?.try_into()?,
            roots: Vec::new(),
            tasks: Tasks::new(&options.scope),
            online,
            coverage: Coverage::new(),
            cpuset: None,
            covered: Vec::new(),
            sampled: Vec::new(),
            logger: EbpfLogger::init(&mut bpf.ebpf)?,
            hardware_failure: None,
            timer,
            timer_period: timer_period.unwrap_or_default(),
            hardware: Vec::new(),
            options,
            bpf,
        };
        hardware.map(|it| capture.hardware = it).or_else(|it| capture.give_up_hardware(it))?;
        let chosen = capture.options.cpus.as_ref();
        ensure!(
            chosen.is_none_or(|cpus| cpus.iter().any(|cpu| capture.online.has(*cpu))),
            "none of the chosen CPUs is online; `lscpu` lists those that are"
        );
        capture.start()?;
        Ok(capture)
    }

    fn start(&mut self) -> Result<()> {
        if let TargetScope::Cgroup(path) = &self.options.scope {
            self.cpuset = coverage::cpuset_file(&targets::select_cgroup(&mut self.bpf, path)?);
        }
        self.set_pace(Pace::FULL)?;
        self.follow_set();
        self.cover()
    }

    /// Adds running processes and their descendants to the target.
    pub fn attach(&mut self, roots: &[Pid]) -> Result<()> {
        self.targets.add_trees(roots)?;
        self.roots = roots.into();
        self.follow_running()
    }

    fn follow_running(&mut self) -> Result<()> {
        while !self.follow_threads() {}
        self.cover()?;
        self.roots.retain(|pid| self.targets.has(*pid));
        self.roots.iter().for_each(|pid| self.tasks.adopt(*pid));
        Ok(())
    }

    /// Makes a target of the process that `spawn` starts. `regains` says whether that process may
    /// run on an isolated CPU, which we ourselves keep off.
    pub fn launch<T>(
        &mut self,
        regains: impl Fn(Cpu) -> bool,
        spawn: impl FnOnce() -> Result<(T, Pid)>,
    ) -> Result<T> {
        self.coverage.inherit(&self.online.all(), regains, clock::now());
        self.cover()?;
        let (child, pid) = self.targets.adopt(spawn)?;
        self.tasks.follow(pid);
        self.roots.push(pid);
        Ok(child)
    }

    /// Moves the events to the CPUs on which the target may run now. Call it at every step.
    pub fn follow_affinity(&mut self) -> Result<()> {
        if self.options.scope == TargetScope::Processes {
            self.follow_threads();
        }
        self.cover()
    }

    /// Adapts to CPUs that have come or gone, and to a changed cpuset. Call it from time to time.
    pub fn follow_machine(&mut self) -> Result<()> {
        let earlier = std::mem::replace(&mut self.online, OnlineCpus::read()?);
        let steady = self.online.throughout_since(&earlier);
        if steady.len() < earlier.all().len() {
            self.samplers().for_each(|sampler| sampler.keep_only(&steady));
            self.tasks.keep_only(&steady);
        }
        self.follow_set();
        // Events that could not be opened are tried again.
        self.sampled.clear();
        self.cover()
    }

    pub fn set_effort(&mut self, effort: Effort) {
        self.tasks.effort = effort;
    }

    pub fn sampled_cpus(&self) -> usize {
        self.sampled.len()
    }

    /// Polls the affinity of some more threads, and returns whether all have been polled.
    fn follow_threads(&mut self) -> bool {
        let processes = || self.targets.running().collect();
        self.coverage.follow_threads(processes, &self.online.all(), clock::now())
    }

    /// Reads which CPUs a cgroup or the machine has.
    fn follow_set(&mut self) {
        if self.options.scope != TargetScope::Processes {
            let allowed = self.cpuset.as_ref().and_then(machine::files::cpu_list);
            let chosen = self.options.cpus.as_deref().unwrap_or_default();
            self.coverage.follow_set(&allowed.unwrap_or_else(|| self.online.all()), chosen);
        }
    }

    /// Opens and closes events, so that they are on the CPUs that the coverage asks for.
    fn cover(&mut self) -> Result<()> {
        let is_online = |cpu: &Cpu| self.online.has(*cpu);
        let covered: Vec<_> = self.coverage.in_need_of_rings().filter(is_online).collect();
        let is_chosen = |cpu: &Cpu| self.options.cpus.as_ref().is_none_or(|it| it.contains(cpu));
        let sampled: Vec<_> =
            self.coverage.to_sample().filter(is_online).filter(is_chosen).collect();
        if (&covered, &sampled) == (&self.covered, &self.sampled) {
            return Ok(());
        }
        let is_late = !self.covered.is_empty();
        (self.covered, self.sampled) = (covered, sampled);
        self.tasks.keep_only(&self.covered);
        self.tasks.cover(&self.covered, is_late)?;
        self.timer.iter_mut().try_for_each(|timer| timer.cover(&self.sampled))?;
        let covered = self.hardware.iter_mut().try_for_each(|sampler| sampler.cover(&self.sampled));
        covered.or_else(|error| self.give_up_hardware(error))
    }

    /// Goes on without hardware samples if the run has the timer, and otherwise returns the error.
    fn give_up_hardware(&mut self, error: anyhow::Error) -> Result<()> {
        if self.timer.is_none() {
            return Err(error);
        }
        self.hardware_failure = Some(format!("There are no hardware samples: {error:#}"));
        self.hardware.clear();
        Ok(())
    }

    fn samplers(&mut self) -> impl Iterator<Item = &mut PerfSampler> {
        self.timer.iter_mut().chain(&mut self.hardware)
    }

    /// Returns the attached or launched processes and their descendants, as far as they still run.
    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.targets.running()
    }

    /// Returns a second handle on the set of target processes, for another thread to use.
    pub fn targets(&self) -> Result<Targets> {
        self.targets.duplicate()
    }

    pub fn target_has_ended(&mut self) -> bool {
        self.options.scope == TargetScope::Processes && self.targets.have_ended()
    }

    /// Returns whether a signal has killed one of the processes that [`Self::attach`] was given.
    pub fn target_was_killed(&self) -> bool {
        self.fatal_signal.get(&0, 0).is_ok_and(|signal| signal != 0)
    }

    pub fn stop_sampling(&mut self) -> Result<()> {
        self.samplers().try_for_each(PerfSampler::stop)
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }
}

impl LiveSource for Capture {
    fn now(&self) -> Time {
        clock::now()
    }

    fn learn_recipes(&mut self) -> Result<usize> {
        self.logger.flush();
        self.counts.stacks.copies.fetch();
        self.counts.recipes.learn()
    }

    fn recent_samples(&mut self) -> Result<Vec<RecentSample>> {
        Ok(self.counts.cpus.recent_samples(&self.sampled))
    }

    fn events(&mut self, known: &Processes, sampled: impl Iterator<Item = Pid>) -> Vec<Event> {
        if self.coverage.left_out_isolated {
            self.tasks.note_gap();
        }
        let events = self.tasks.events(known, sampled);
        events.iter().for_each(|event| self.counts.stacks.copies.follow(event));
        events
    }

    fn has_page(&mut self, pid: Pid, tid: Tid, address: Address) -> bool {
        self.pages.has(pid, tid, address)
    }

    fn drain(&mut self, known: &Processes) -> Result<(Batch, f64)> {
        self.pages.refresh();
        let mut batch = self.counts.drain(known)?;
        let is_target = |pid| known.at(pid, batch.time).is_some();
        let stops: Duration = self.samplers().map(|it| it.take_stops(batch.time, &is_target)).sum();
        if !stops.is_zero() {
            let untaken = stops.as_secs_f64() * self.options.hardware_frequency() as f64;
            self.counts.add_throttled(&mut batch, untaken.round() as u64);
        }
        self.tasks.look_for_ends(known);
        Ok((batch, self.counts.fullness))
    }

    fn set_pace(&mut self, pace: Pace) -> Result<()> {
        let period = self.timer_period * pace.periods();
        self.counts.set_timer_period(period)?;
        self.timer.iter_mut().try_for_each(|timer| timer.set_period(period))
    }

    fn watchpoints(&self) -> Watchpoints {
        self.watchpoints.as_ref().copied().unwrap_or_default()
    }

    fn watch(&mut self, request: &WindowRequest, known: &Processes) -> Result<WindowAttempt> {
        let windows = self.windows.as_mut().context("this run has no watchpoints")?;
        let before = clock::own_time();
        let (copies, line) = (&mut self.counts.stacks.copies, self.geometry.line);
        let window = match copies.during(request, line, || windows.watch(request))? {
            Ok(raw) => Ok(hits::decode(raw, request.words, line, &mut self.counts, known)?),
            Err(error) => Err(match error.raw_os_error() {
                Some(libc::ENOSPC) => WatchError::RegistersTaken,
                Some(libc::EMFILE) => WatchError::TooManyFiles,
                _ => WatchError::Other(error.to_string()),
            }),
        };
        if let Some(place) = request.places.first().filter(|_| request.measures) {
            self.counts.stacks.identify_objects(place.line, line);
        }
        Ok(WindowAttempt { window, own_time: clock::own_time().saturating_sub(before) })
    }
}
