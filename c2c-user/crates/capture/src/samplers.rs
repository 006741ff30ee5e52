//! Keeps a sampling event open on each covered CPU.

use std::collections::BTreeMap;
use std::f64::consts::GOLDEN_RATIO;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Result, anyhow};
use c2c_model::{Cpu, Pid, SampleSource, Time, Watched};
use perf_event_open_sys::bindings::perf_event_attr;

use super::bpf::Bpf;
use super::event::{EventSpec, PerfEvent};
use super::throttling::Throttles;
use crate::machine::privileges::kernel_setting;

/// One kind of sampling event, with its BPF program, and its open instances on the CPUs.
pub struct PerfSampler {
    pub event: EventSpec,
    program: OwnedFd,
    /// Each CPU's group of events, in which the sampling event comes last.
    open: BTreeMap<Cpu, Vec<PerfEvent>>,
    /// Each CPU's record of throttling, which is kept for hardware events only.
    throttles: BTreeMap<Cpu, Throttles>,
    pub most_throttles: u64,
    is_stopped: bool,
}

impl PerfSampler {
    pub fn new(event: EventSpec, bpf: &mut Bpf) -> Result<Self> {
        let program = bpf.program(event.source, event.op)?;
        let (open, throttles) = Default::default();
        Ok(Self { event, program, open, throttles, most_throttles: 0, is_stopped: false })
    }

    pub fn set_period(&mut self, period: Duration) -> Result<()> {
        self.event.attr.sample_period = period.as_nanos() as u64;
        let mut events = self.open.iter().filter_map(|(cpu, group)| Some((*cpu, group.last()?)));
        Ok(events.try_for_each(|(cpu, event)| event.set_period(self.attr_on(cpu).sample_period))?)
    }

    /// Returns for how long throttling has stopped the event in the target since the last call,
    /// summed over its CPUs.
    pub fn take_stops(&mut self, now: Time, is_target: &dyn Fn(Pid) -> bool) -> Duration {
        let mut stops = Duration::ZERO;
        for (cpu, throttles) in &mut self.throttles {
            stops += throttles.take_stops(is_target);
            self.most_throttles = self.most_throttles.max(throttles.count);
            // In Linux 6.10 to 6.15 the tick starts only a group's leader again.
            if let Some([_, member]) = self.open.get(cpu).map(Vec::as_slice)
                && let Some(stop) = throttles.take_overdue(now)
            {
                stops += stop;
                if !self.is_stopped {
                    let _ = member.disable().and_then(|()| member.enable());
                }
            }
        }
        stops
    }

    /// Disables the events. Their rings stay open for the last drain.
    pub fn stop(&mut self) -> Result<()> {
        self.is_stopped = true;
        Ok(self.open.values().filter_map(|group| group.last()).try_for_each(PerfEvent::disable)?)
    }

    /// Closes all the events, until [`Self::cover`] is called again.
    pub fn close(&mut self) {
        self.keep_only(&[]);
        (self.is_stopped, self.most_throttles) = (false, 0);
    }

    pub fn keep_only(&mut self, cpus: &[Cpu]) {
        self.throttles.retain(|cpu, _| cpus.contains(cpu));
        self.open.retain(|cpu, _| cpus.contains(cpu));
    }

    /// Samples on exactly these CPUs from now on.
    pub fn cover(&mut self, cpus: &[Cpu]) -> Result<()> {
        self.keep_only(cpus);
        for &cpu in cpus {
            let has_event = self.event.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu));
            if self.open.contains_key(&cpu) || !has_event {
                continue;
            }
            let is_offline = |error: &io::Error| error.raw_os_error() == Some(libc::ENODEV);
            let events = match self.start(cpu) {
                // The CPU is on its way offline or online, and is tried again next time.
                Err(error) if is_offline(&error) && !self.open.is_empty() => continue,
                events => events.map_err(|error| cannot_open(&self.event.name, cpu, &error))?,
            };
            if self.event.source.is_hardware() {
                self.throttles.extend(Throttles::of(&events).ok().map(|it| (cpu, it)));
            }
            self.open.insert(cpu, events);
        }
        Ok(())
    }

    /// Returns the attributes for one CPU. Each CPU's timer period is up to 1% off, so that the
    /// timers drift. In step, one CPU would always be sampled while its partner is in the
    /// interrupt, and so out of the contention.
    fn attr_on(&self, cpu: Cpu) -> perf_event_attr {
        let mut attr = self.event.attr;
        if self.event.source == SampleSource::Timer {
            let spread = (f64::from(cpu.0) * GOLDEN_RATIO + 0.2).fract() - 0.5;
            attr.sample_period = (attr.sample_period as f64 * (1.0 + 0.02 * spread)) as u64;
        }
        attr
    }

    fn start(&self, cpu: Cpu) -> io::Result<Vec<PerfEvent>> {
        let open = |attr, leader| PerfEvent::open(attr, Watched::Cpu(cpu), leader);
        let leader = self.event.leader.map(|attr| open(attr, None)).transpose()?;
        let event = open(self.attr_on(cpu), leader.as_ref())?;
        event.attach(self.program.as_fd())?;
        event.enable()?;
        Ok(leader.into_iter().chain([event]).collect())
    }
}

pub fn cannot_open(event: &str, cpu: Cpu, error: &io::Error) -> anyhow::Error {
    let fix = match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => format!(
            "kernel.perf_event_paranoid is {}: run as root, or set it to 2 or less and grant \
             CAP_PERFMON and CAP_IPC_LOCK. A container must allow perf_event_open.",
            kernel_setting("perf_event_paranoid")
                .map_or("unknown".into(), |level| level.to_string())
        ),
        Some(libc::EMFILE) => "Raise the limit on open files with `ulimit -n`.".into(),
        _ => "`c2c-live doctor` shows what this machine offers.".into(),
    };
    anyhow!("cannot open the perf event {event} on CPU {cpu}: {error}. {fix}")
}
