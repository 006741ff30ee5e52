//! The sampling events of each covered CPU.

use std::collections::BTreeMap;
use std::f64::consts::GOLDEN_RATIO;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Result, anyhow};
use c2c_model::{Cpu, Pid, Text, Time, Watched};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use super::event::{PerfEvent, attributes};
use super::hardware::HardwareEvent;
use super::throttling::Throttles;
use crate::machine::privileges::kernel_setting;

/// One kind of event, with its program.
pub struct Sampler {
    name: Text,
    cpus: Option<Vec<Cpu>>,
    attr: perf_event_attr,
    leader: Option<perf_event_attr>,
    program: OwnedFd,
    /// The sampling event last.
    open: BTreeMap<Cpu, Vec<PerfEvent>>,
    /// Kept for hardware events only.
    throttles: BTreeMap<Cpu, Throttles>,
    pub most_throttles: u64,
    is_stopped: bool,
}

impl Sampler {
    pub fn timer(period: Duration, program: OwnedFd) -> Self {
        let mut attr = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK.into());
        attr.sample_period = period.as_nanos() as u64;
        attr.set_exclude_idle(1);
        Self {
            name: "cpu-clock".into(),
            cpus: None,
            attr,
            leader: None,
            program,
            open: BTreeMap::new(),
            throttles: BTreeMap::new(),
            most_throttles: 0,
            is_stopped: false,
        }
    }

    pub fn hardware(event: HardwareEvent, program: OwnedFd) -> Self {
        let HardwareEvent { name, cpus, attr, leader, .. } = event;
        Self { name, cpus, attr, leader, ..Self::timer(Duration::ZERO, program) }
    }

    pub fn set_period(&mut self, period: Duration) -> Result<()> {
        self.attr.sample_period = period.as_nanos() as u64;
        let mut events = self.open.iter().filter_map(|(cpu, group)| Some((*cpu, group.last()?)));
        Ok(events.try_for_each(|(cpu, event)| event.set_period(self.attr_on(cpu).sample_period))?)
    }

    /// For how long throttling has stopped it in the target since the last call, on all its CPUs.
    pub fn take_stops(&mut self, now: Time, is_target: &dyn Fn(Pid) -> bool) -> Duration {
        let mut stops = Duration::ZERO;
        for (cpu, throttles) in &mut self.throttles {
            stops += throttles.take_stops(is_target);
            self.most_throttles = self.most_throttles.max(throttles.log.count);
            // In Linux 6.10 to 6.15 the tick starts only a group's leader again.
            if let Some([_, member]) = self.open.get(cpu).map(Vec::as_slice)
                && let Some(stop) = throttles.log.take_overdue(now)
            {
                stops += stop;
                if !self.is_stopped {
                    let _ = member.disable().and_then(|()| member.enable());
                }
            }
        }
        stops
    }

    /// Its rings stay, for the last drain.
    pub fn stop(&mut self) -> Result<()> {
        self.is_stopped = true;
        Ok(self.open.values().filter_map(|group| group.last()).try_for_each(PerfEvent::disable)?)
    }

    /// Until it is next told to cover some CPUs.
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
            if !self.open.contains_key(&cpu)
                && self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
            {
                let events = match self.start(cpu) {
                    // It is on its way offline or online, and is tried again next time.
                    Err(error)
                        if error.raw_os_error() == Some(libc::ENODEV) && !self.open.is_empty() =>
                    {
                        continue;
                    }
                    events => events.map_err(|error| cannot_open(&self.name, cpu, &error))?,
                };
                if self.attr.type_ != perf::PERF_TYPE_SOFTWARE {
                    self.throttles.extend(Throttles::of(&events).ok().map(|it| (cpu, it)));
                }
                self.open.insert(cpu, events);
            }
        }
        Ok(())
    }

    /// Timers that kept in step would sample one CPU while its partner is in the interrupt, and so
    /// out of the contention, for a whole run. Each CPU's period is up to 1% off, so they drift.
    fn attr_on(&self, cpu: Cpu) -> perf_event_attr {
        let mut attr = self.attr;
        if attr.type_ == perf::PERF_TYPE_SOFTWARE {
            let spread = (f64::from(cpu.0) * GOLDEN_RATIO + 0.2).fract() - 0.5;
            attr.sample_period = (attr.sample_period as f64 * (1.0 + 0.02 * spread)) as u64;
        }
        attr
    }

    fn start(&self, cpu: Cpu) -> io::Result<Vec<PerfEvent>> {
        let leader =
            self.leader.map(|attr| PerfEvent::open(attr, Watched::Cpu(cpu), None)).transpose()?;
        let event = PerfEvent::open(self.attr_on(cpu), Watched::Cpu(cpu), leader.as_ref())?;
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
