//! Describes, opens and controls perf events.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use c2c_ebpf::class::Op;
use c2c_model::{Cpu, SampleSource, Text, Watched};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

/// A sampling event that is to be opened on each CPU, and enabled once it has its BPF program.
#[derive(Clone)]
pub struct EventSpec {
    pub source: SampleSource,
    /// The event's name in perf's notation.
    pub name: Text,
    /// The CPUs that have this event, or `None` if all do.
    pub cpus: Option<Vec<Cpu>>,
    pub attr: perf_event_attr,
    /// An event that must lead this one's group. It starts enabled, and takes no program.
    pub leader: Option<perf_event_attr>,
    pub op: Op,
}

impl EventSpec {
    /// Describes an event that every CPU has, and that needs no leader.
    pub fn new(source: SampleSource, name: Text, attr: perf_event_attr) -> Self {
        Self { source, name, cpus: None, attr, leader: None, op: Op::Other }
    }

    /// Describes the timer. Its period is set before it is opened.
    pub fn timer() -> Self {
        let mut attr = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK.into());
        attr.set_exclude_idle(1);
        Self::new(SampleSource::Timer, "cpu-clock".into(), attr)
    }
}

/// An open perf event. Dropping it closes the event.
pub struct PerfEvent(OwnedFd);

/// Returns the attributes of an event that starts disabled.
pub fn attributes(event_type: u32, config: u64) -> perf_event_attr {
    let size = size_of::<perf_event_attr>() as u32;
    let mut attr = perf_event_attr { type_: event_type, size, config, ..Default::default() };
    attr.set_disabled(1);
    attr
}

impl PerfEvent {
    pub fn open(mut attr: perf_event_attr, on: Watched, leader: Option<&Self>) -> io::Result<Self> {
        let (pid, cpu) = match on {
            Watched::Cpu(cpu) => (-1, cpu.0.into()),
            Watched::Thread(tid) => (tid.0 as i32, -1),
        };
        let group = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is a whole structure of the size that it states.
        let fd = unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, group, flags) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel has just given us this descriptor.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Attaches a BPF program. aya's own call opens the event itself, and cannot ask for precise
    /// samples, addresses or groups of watchpoints.
    pub fn attach(&self, program: BorrowedFd) -> io::Result<()> {
        self.control(perf::SET_BPF, program.as_raw_fd().into())
    }

    pub fn enable(&self) -> io::Result<()> {
        self.control(perf::ENABLE, 0)
    }

    pub fn disable(&self) -> io::Result<()> {
        self.control(perf::DISABLE, 0)
    }

    /// Enables the event until it has taken `samples` samples. Call this only once: an exhausted
    /// watchpoint that is enabled again traps without limit.
    pub fn enable_for(&self, samples: u16) -> io::Result<()> {
        self.control(perf::REFRESH, samples.into())
    }

    /// Returns how often the event has fired.
    pub fn count(&self) -> io::Result<u64> {
        let mut count = [0; 8];
        nix::unistd::read(&self.0, &mut count)?;
        Ok(u64::from_ne_bytes(count))
    }

    pub fn set_period(&self, period: u64) -> io::Result<()> {
        // SAFETY: the request only reads the number that it is pointed to.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), perf::PERIOD.into(), &period) };
        Ok(Errno::result(result).map(drop)?)
    }

    fn control(&self, request: u32, argument: libc::c_long) -> io::Result<()> {
        // SAFETY: its callers' requests take an integer, and touch none of our memory.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request.into(), argument) };
        Ok(Errno::result(result).map(drop)?)
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
