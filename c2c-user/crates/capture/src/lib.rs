//! Perf events, BPF programs and their maps.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

#![allow(unsafe_code, reason = "this module makes the system calls that no safe crate offers")]

mod batched;
#[cfg(test)]
mod benches;
mod bpf;
mod clock;
mod counts;
mod decode;
mod event;
pub mod existing;
pub mod hardware;
mod hits;
mod hotplug;
pub mod machine;
mod options;
mod pmu_samplers;
mod recipes;
#[cfg(test)]
mod rig;
mod ring;
mod samplers;
mod stacks;
#[cfg(test)]
#[path = "../../../../tests/support/stream.rs"]
mod stream;
mod targets;
mod tasks;
#[cfg(test)]
mod tests;
mod throttling;
mod window;

use anyhow::{Context, Result, ensure};
use aya_log::EbpfLogger;
use bpf::{Bpf, Capacity, Program};
use c2c_model::{
    Batch, Event, Geometry, LiveSource, Pid, Processes, RecentSample, Refusal, Source, Text, Time,
    WindowAttempt, WindowRequest,
};
use counts::Counts;
use hotplug::Online;
pub use options::{Options, Scope, Sources};
use pmu_samplers::PmuSamplers;
use samplers::Sampler;
use targets::Targets;
use tasks::Tasks;
use window::Windows;

use crate::machine::privileges;

/// Everything in it is a descriptor, so the kernel cleans up however the profiler ends.
pub struct Capture {
    options: Options,
    counts: Counts,
    targets: Targets,
    tasks: Tasks,
    online: Online,
    timer: Option<Sampler>,
    hardware: Option<PmuSamplers>,
    windows: Option<Windows>,
    geometry: Geometry,
    logger: EbpfLogger<&'static dyn log::Log>,
    notes: Vec<String>,
    _bpf: Bpf,
}

impl Capture {
    /// Sampling starts here, but counts nothing until there is a target.
    pub fn open(options: Options) -> Result<Self> {
        let plan = pmu_samplers::plan(&options)?;
        privileges::check_capabilities()?;
        privileges::check_lockdown()?;
        let config = options.config()?;
        privileges::check_descriptor_limit(config.cpus)?;
        let capacity = Capacity::for_machine(config.cpus, plan.is_some(), options.hardware.stacks);
        let mut bpf = Bpf::load(config, capacity)?;
        match &options.scope {
            Scope::Processes => {
                bpf.raw_tracepoint("follow_fork")?.attach("sched_process_fork")?;
                bpf.raw_tracepoint("follow_exit")?.attach("sched_process_exit")?;
            }
            Scope::Cgroup(path) => targets::select_cgroup(&mut bpf, path)?,
            Scope::Machine => {}
        }

        let timer = options
            .timer_period()
            .map(|period| anyhow::Ok(Sampler::timer(period, bpf.program(Program::Timer)?)));
        let timer = timer.transpose()?;
        let hardware = plan.map(|plan| PmuSamplers::new(plan, &mut bpf)).transpose()?;
        let watches = timer.is_some() && !options.no_watchpoints;
        let mut capture = Self {
            windows: watches.then(|| Windows::new(&mut bpf)).transpose()?,
            geometry: machine::geometry::read(),
            counts: Counts::new(&mut bpf, capacity)?,
            targets: Targets::new(&mut bpf)?,
            tasks: Tasks::new(&options.scope),
            online: Online::default(),
            logger: EbpfLogger::init(&mut bpf.ebpf)?,
            notes: Vec::new(),
            timer,
            hardware,
            options,
            _bpf: bpf,
        };
        capture.cover_online_cpus()?;
        Ok(capture)
    }

    /// Call it again from time to time: CPUs come and go.
    pub fn cover_online_cpus(&mut self) -> Result<()> {
        let earlier = std::mem::replace(&mut self.online, Online::read()?);
        let steady = self.online.throughout_since(&earlier);
        let hardware = self.hardware.iter_mut().flat_map(|hardware| &mut hardware.samplers);
        self.timer.iter_mut().chain(hardware).for_each(|sampler| sampler.keep_only(&steady));
        self.tasks.keep_only(&steady);

        let mut online = self.online.all();
        self.tasks.cover(&online)?;
        online.retain(|cpu| self.options.cpus.as_ref().is_none_or(|wanted| wanted.contains(cpu)));
        ensure!(
            !online.is_empty(),
            "none of the chosen CPUs is online; `lscpu` lists those that are"
        );
        self.timer.iter_mut().try_for_each(|timer| timer.cover(&online))?;
        let mut samplers = self.hardware.iter_mut().flat_map(|hardware| &mut hardware.samplers);
        match samplers.try_for_each(|sampler| sampler.cover(&online)) {
            Err(error) if self.timer.is_some() => {
                self.notes.push(format!("There are no hardware samples: {error}"));
                self.hardware = None;
                Ok(())
            }
            result => result,
        }
    }

    pub fn attach(&mut self, roots: &[Pid]) -> Result<()> {
        roots.iter().for_each(|pid| self.tasks.adopt(*pid));
        self.targets.add_trees(roots)
    }

    /// `spawn` starts a process, and returns it with its id.
    pub fn launch<T>(&mut self, spawn: impl FnOnce() -> Result<(T, Pid)>) -> Result<T> {
        let (child, pid) = self.targets.adopt(spawn)?;
        self.tasks.follow(pid);
        Ok(child)
    }

    /// The attached or launched processes and their descendants, as far as they still run.
    pub fn running(&self) -> impl Iterator<Item = Pid> {
        self.targets.running()
    }

    pub fn target_has_ended(&mut self) -> bool {
        self.options.scope == Scope::Processes && self.targets.have_ended()
    }

    pub fn stop_sampling(&mut self) -> Result<()> {
        let hardware = self.hardware.iter_mut().flat_map(|hardware| &mut hardware.samplers);
        self.timer.iter_mut().chain(hardware).try_for_each(|sampler| sampler.cover(&[]))
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    pub fn sources(&self) -> Vec<Source> {
        let timer = self.timer.as_ref().map(|_| Source::Timer);
        let watchpoints = self.windows.as_ref().map(|_| Source::Watchpoint);
        [timer, watchpoints, self.hardware.as_ref().map(|it| it.source)]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn event_names(&self) -> Vec<Text> {
        self.hardware.iter().flat_map(|hardware| hardware.names.clone()).collect()
    }

    pub fn throttles(&self) -> u64 {
        let samplers = self.hardware.iter().flat_map(|hardware| &hardware.samplers);
        samplers.map(|sampler| sampler.most_throttles).max().unwrap_or(0)
    }

    pub fn notes(&self) -> Vec<Text> {
        let mut notes = self.notes.clone();
        let mut note = |condition: bool, text: &str| notes.extend(condition.then(|| text.into()));
        note(
            self.timer.is_some() && self.windows.is_none(),
            "Without watchpoints, timer samples cannot confirm a line, and a writer that never \
             stalls goes unseen. Leave out --no-watchpoints for verdicts.",
        );
        note(
            self.tasks.overflowed,
            "Processes or mappings changed faster than could be followed, so short-lived ones may \
             be unnamed, or named after what was mapped before.",
        );
        note(
            self.counts.readmitted,
            "More lines qualified for hardware counts than fit, so lines had to qualify again and \
             may lack a few samples. A shorter run or a narrower target keeps counts exact.",
        );
        let frequency = self.options.hardware_frequency();
        note(
            self.options.frequency.is_some_and(|wanted| wanted > frequency),
            &format!("The rate is {frequency} Hz, the limit in kernel.perf_event_max_sample_rate."),
        );
        notes.into_iter().map(Text::from).collect()
    }
}

impl LiveSource for Capture {
    fn now(&self) -> Time {
        clock::now()
    }

    fn learn_recipes(&mut self) -> Result<usize> {
        self.logger.flush();
        self.counts.recipes.learn()
    }

    fn recent_samples(&mut self) -> Result<Vec<RecentSample>> {
        self.counts.recent_samples()
    }

    fn events(&mut self, known: &Processes, sampled: impl Iterator<Item = Pid>) -> Vec<Event> {
        self.tasks.events(known, sampled)
    }

    fn drain(&mut self, known: &Processes) -> Result<(Batch, f64)> {
        let batch = self.counts.drain()?;
        self.tasks.look_for_ends(known);
        Ok((batch, self.counts.fullness))
    }

    fn has_watchpoints(&self) -> bool {
        self.windows.is_some()
    }

    fn watch(&mut self, request: &WindowRequest) -> Result<WindowAttempt> {
        let windows = self.windows.as_mut().context("this run has no watchpoints")?;
        let before = clock::own_time();
        let raw = windows.watch(request);
        let own_time = clock::own_time().saturating_sub(before);
        let window = match raw {
            Ok(raw) => Ok(hits::decode(raw, request.words, self.geometry.line, &mut self.counts)?),
            Err(error) => Err(match error.raw_os_error() {
                Some(libc::ENOSPC) => Refusal::RegistersTaken,
                Some(libc::EMFILE) => Refusal::TooManyFiles,
                _ => Refusal::Other(error.to_string()),
            }),
        };
        Ok(WindowAttempt { window, own_time })
    }
}
