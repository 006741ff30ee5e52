//! Opens one watchpoint window, with fresh events, a deadline, and a hit limit that the kernel
//! enforces.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use c2c_ebpf::class::Op;
use c2c_ebpf::layout::WatchHit;
use c2c_model::{Armed, Cpu, Tid, Time, WORD_BYTES, WatchPlace, Watched, WindowRequest, Word};
use perf_event_open_sys::bindings as perf;

use crate::bpf::Bpf;
use crate::clock::now;
use crate::event::{PerfEvent, attributes};

/// A window as the kernel reports it.
pub struct RawWindow {
    pub armed: Vec<Armed>,
    pub closed: Time,
    /// The hits, in time order.
    pub traps: Vec<WatchHit>,
}

/// Opens watchpoint windows, and collects their hits.
pub struct Windows {
    program: OwnedFd,
    hits: RingBuf<MapData>,
    /// The first event on a thread makes the kernel patch its scheduler, which interrupts every
    /// CPU, and so does the end of the last. With this one held open, that happens only once.
    held_open: Option<PerfEvent>,
}

impl Windows {
    pub fn new(bpf: &mut Bpf) -> Result<Self> {
        let program = bpf.program(c2c_model::SampleSource::Watchpoint, Op::Other)?;
        Ok(Self { program, hits: bpf.map("HITS")?.try_into()?, held_open: None })
    }

    pub fn close(&mut self) {
        self.held_open = None;
    }

    /// Opens a window, sleeps until its end, and returns its hits. The first word leads each group,
    /// so all of a group's watchpoints stop when that word's hits are used up.
    pub fn watch(&mut self, request: &WindowRequest) -> io::Result<RawWindow> {
        let is_on_threads =
            request.places.iter().any(|it| matches!(it.watched, Watched::Thread(_)));
        if is_on_threads && self.held_open.is_none() {
            let idle = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into());
            self.held_open =
                Some(PerfEvent::open(idle, Watched::Thread(Tid(std::process::id())), None)?);
        }
        // The thread that we displaced from this CPU cannot run until we sleep, so it is armed
        // first.
        let here = nix::sched::sched_getcpu().ok().map(|cpu| Cpu(cpu as u16));
        let mut places = request.places.to_vec();
        places.sort_by_key(|place| Some(place.cpu) != here);
        let mut groups = Vec::new();
        for place in places {
            match self.group(place, request.words) {
                Err(gone) if matches!(gone.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)) => {}
                group => groups.push((place, group?)),
            }
        }
        std::thread::sleep(request.delay);
        // All are armed at nearly the same moment, or one thread uses up its hits alone.
        let mut armed = Vec::with_capacity(groups.len());
        for (place, leader) in groups.iter().filter_map(|(on, group)| Some((on, group.first()?))) {
            leader.enable_for(place.hit_limit)?;
            armed.push(Armed { watched: place.watched, time: now(), hit_limit: place.hit_limit });
        }
        std::thread::sleep(request.length);
        let closed = now();
        for (_, mut group) in groups {
            // Closing the leader first would set the others loose as groups of their own.
            while group.pop().is_some() {}
        }

        let mut traps: Vec<WatchHit> = Vec::new();
        while let Some(record) = self.hits.next() {
            traps.extend(bytemuck::try_pod_read_unaligned::<WatchHit>(&record));
        }
        traps.sort_by_key(|trap| trap.time);
        Ok(RawWindow { armed, closed, traps })
    }

    /// Opens a watchpoint on each word. None of them fires until the first is enabled.
    pub fn group(&self, place: WatchPlace, words: &[Word]) -> io::Result<Vec<PerfEvent>> {
        let mut group = Vec::new();
        for word in words {
            let mut attr = attributes(perf::PERF_TYPE_BREAKPOINT, 0);
            attr.bp_type = perf::HW_BREAKPOINT_RW;
            attr.bp_addr = word.in_line(place.line).0;
            attr.bp_len = WORD_BYTES.into();
            attr.sample_period = 1;
            attr.set_exclude_kernel(1);
            let event = PerfEvent::open(attr, place.watched, group.first())?;
            event.attach(self.program.as_fd())?;
            if !group.is_empty() {
                event.enable_for(place.hit_limit)?;
            }
            group.push(event);
        }
        Ok(group)
    }
}
