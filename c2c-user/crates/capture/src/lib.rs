//! Perf events, BPF programs and their maps.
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
mod flood;
pub mod hardware;
mod hits;
mod hotplug;
pub mod machine;
mod notes;
mod options;
mod pages;
mod pmu_samplers;
pub mod proc;
mod recipes;
mod rereads;
#[cfg(test)]
mod rig;
mod ring;
mod samplers;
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
mod trial;
mod window;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya_log::EbpfLogger;
use bpf::{Bpf, Capacity, Program};
use c2c_model::{
    Address, Batch, Cpu, Effort, Event, Geometry, Inspector, LiveSource, Pace, Pid, Processes,
    RecentSample, SampleSource, Tid, Time, WatchError, Watchpoints, WindowAttempt, WindowRequest,
};
use counts::Counts;
use coverage::Coverage;
use hotplug::Online;
pub use options::{CallGraph, Options, SourceChoice, TargetScope};
use pages::Pages;
use pmu_samplers::PmuSamplers;
use samplers::Sampler;
pub use stacks::NoInspector;
pub use targets::Targets;
use tasks::Tasks;
use trial::Unusable;
use window::Windows;

use crate::machine::privileges;

/// Everything in it is a descriptor, so the kernel cleans up however the profiler ends.
pub struct Capture {
    options: Options,
    counts: Counts,
    targets: Targets,
    fatal_signal: targets::FatalSignal,
    /// The processes that were attached or launched.
    roots: Vec<Pid>,
    tasks: Tasks,
    pages: Pages,
    online: Online,
    coverage: Coverage,
    /// The file that lists the CPUs of the target's cgroup.
    cpuset: Option<PathBuf>,
    /// Those that have rings, and those of them that are sampled.
    covered: Vec<Cpu>,
    sampled: Vec<Cpu>,
    timer: Option<Sampler>,
    /// At its full pace.
    timer_period: Duration,
    hardware: Option<PmuSamplers>,
    windows: Option<Windows>,
    watchpoints: Result<Watchpoints, Unusable>,
    geometry: Geometry,
    logger: EbpfLogger<&'static dyn log::Log>,
    hardware_failure: Option<String>,
    bpf: Bpf,
}

impl Capture {
    /// Sampling starts here, or for processes once they are given.
    pub fn open(options: Options, inspector: Box<dyn Inspector>) -> Result<Self> {
        let plan = pmu_samplers::plan(&options)?;
        privileges::check_capabilities()?;
        privileges::check_lockdown()?;
        let config = options.config()?;
        let online = Online::read()?;
        privileges::check_descriptor_limit(online.all().len())?;
        let capacity = Capacity::for_machine(
            online.all().len(),
            matches!(plan, Ok(Some(_))),
            options.call_graph,
        );
        let mut bpf = Bpf::load(config, capacity)?;
        if options.scope == TargetScope::Processes {
            bpf.raw_tracepoint("follow_fork")?.attach("sched_process_fork")?;
            bpf.raw_tracepoint("follow_exit")?.attach("sched_process_exit")?;
        }

        let timer_period = options.timer_period();
        let timer = timer_period
            .map(|period| anyhow::Ok(Sampler::timer(period, bpf.program(Program::Timer)?)));
        let timer = timer.transpose()?;
        let samplers = |plan| {
            machine::btf::check_hardware_fields(&config.kernel)?;
            PmuSamplers::new(plan, &mut bpf)
        };
        let hardware = plan.and_then(|it| it.map(samplers).transpose());
        let watches = timer.is_some() && !options.no_watchpoints;
        let windows = watches.then(|| Windows::new(&mut bpf)).transpose()?;
        let watchpoints =
            windows.as_ref().map_or(Err(Unusable::Unwanted), trial::usable_watchpoints);
        let geometry = machine::geometry::read();
        let mut capture = Self {
            windows: windows.filter(|_| watchpoints.is_ok()),
            watchpoints,
            geometry,
            pages: Pages::new(geometry.page_bytes),
            counts: Counts::new(&mut bpf, capacity, inspector)?,
            targets: Targets::new(&mut bpf)?,
            fatal_signal: targets::FatalSignal::new(&mut bpf)?,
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
            hardware: None,
            options,
            bpf,
        };
        hardware.map(|it| capture.hardware = it).or_else(|it| capture.give_up_hardware(it))?;
        let online = capture.online.all();
        ensure!(
            capture
                .options
                .cpus
                .as_ref()
                .is_none_or(|chosen| chosen.iter().any(|it| online.contains(it))),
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

    /// `spawn` starts a process, and returns it with its id. `regains` says whether that may run on
    /// an isolated CPU, which we keep off.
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

    /// Call it at every step: threads change the CPUs on which they may run.
    pub fn follow_affinity(&mut self) -> Result<()> {
        if self.options.scope == TargetScope::Processes {
            self.follow_threads();
        }
        self.cover()
    }

    /// Call it from time to time: CPUs come and go, and cgroups are given others.
    pub fn follow_machine(&mut self) -> Result<()> {
        let earlier = std::mem::replace(&mut self.online, Online::read()?);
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

    /// Returns whether all have been asked.
    fn follow_threads(&mut self) -> bool {
        let processes = || self.targets.running().collect();
        self.coverage.follow_threads(processes, &self.online.all(), clock::now())
    }

    fn follow_set(&mut self) {
        if self.options.scope != TargetScope::Processes {
            let listed = self.cpuset.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
            let allowed = listed.and_then(|list| Cpu::parse_list(&list));
            let chosen = self.options.cpus.as_deref().unwrap_or_default();
            self.coverage.follow_set(&allowed.unwrap_or_else(|| self.online.all()), chosen);
        }
    }

    /// Brings the events into line with the coverage.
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
        let mut samplers = self.hardware.iter_mut().flat_map(|hardware| &mut hardware.samplers);
        let covered = samplers.try_for_each(|sampler| sampler.cover(&self.sampled));
        covered.or_else(|error| self.give_up_hardware(error))
    }

    /// A run that has the timer goes on with that alone, and any other fails.
    fn give_up_hardware(&mut self, error: anyhow::Error) -> Result<()> {
        if self.timer.is_none() {
            return Err(error);
        }
        self.hardware_failure = Some(format!("There are no hardware samples: {error:#}"));
        self.hardware = None;
        Ok(())
    }

    fn samplers(&mut self) -> impl Iterator<Item = &mut Sampler> {
        let hardware = self.hardware.iter_mut().flat_map(|hardware| &mut hardware.samplers);
        self.timer.iter_mut().chain(hardware)
    }

    /// The attached or launched processes and their descendants, as far as they still run.
    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.targets.running()
    }

    /// The same, for another thread to look at.
    pub fn targets(&self) -> Result<Targets> {
        self.targets.duplicate()
    }

    pub fn target_has_ended(&mut self) -> bool {
        self.options.scope == TargetScope::Processes && self.targets.have_ended()
    }

    /// Whether a signal has killed one of the processes that [`Self::attach`] was given.
    pub fn target_was_killed(&self) -> bool {
        self.fatal_signal.has_come()
    }

    pub fn stop_sampling(&mut self) -> Result<()> {
        self.samplers().try_for_each(Sampler::stop)
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn sources(&self) -> Vec<SampleSource> {
        let timer = self.timer.as_ref().map(|_| SampleSource::Timer);
        let watchpoints = self.windows.as_ref().map(|_| SampleSource::Watchpoint);
        [timer, watchpoints, self.hardware.as_ref().map(|it| it.source)]
            .into_iter()
            .flatten()
            .collect()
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
