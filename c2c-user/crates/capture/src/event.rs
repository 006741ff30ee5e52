//! One open perf event.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use c2c_model::Watched;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

pub struct PerfEvent(OwnedFd);

/// A disabled event.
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

    /// aya's own attach cannot ask for precise samples, addresses or watchpoint groups.
    pub fn attach(&self, program: BorrowedFd) -> io::Result<()> {
        self.control(perf::SET_BPF, program.as_raw_fd())
    }

    pub fn enable(&self) -> io::Result<()> {
        self.control(perf::ENABLE, 0)
    }

    pub fn disable(&self) -> io::Result<()> {
        self.control(perf::DISABLE, 0)
    }

    /// Enables it for so many samples, after which the kernel disables it. Good for one use: an
    /// exhausted watchpoint that is enabled again traps without limit.
    pub fn enable_for(&self, samples: u16) -> io::Result<()> {
        self.control(perf::REFRESH, samples.into())
    }

    /// How often it has fired.
    pub fn count(&self) -> io::Result<u64> {
        let mut count = [0; 8];
        nix::unistd::read(&self.0, &mut count)?;
        Ok(u64::from_ne_bytes(count))
    }

    pub fn set_period(&self, period: u64) -> io::Result<()> {
        // SAFETY: the request only reads the number that it is pointed to.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), perf::PERIOD.into(), &raw const period) })
    }

    fn control(&self, request: u32, argument: i32) -> io::Result<()> {
        // SAFETY: its callers' requests take an integer, and touch none of our memory.
        checked(unsafe {
            libc::ioctl(self.0.as_raw_fd(), request.into(), libc::c_long::from(argument))
        })
    }
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
