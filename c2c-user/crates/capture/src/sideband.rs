//! Reads the kernel's records of processes and mappings, which perf calls sideband. Polling /proc
//! would miss short-lived processes.
//!
//! Mappings of data have rings of their own, so that a flood of them costs no fork, exec or exit.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use c2c_model::{Cpu, Event, EventKind, Time, Watched};
use c2c_perf_record::PerfRecord;
use perf_event_open_sys::bindings as perf;

use crate::event::{PerfEvent, attributes};
use crate::rate_limit::RateLimiter;
use crate::ring::Ring;
use crate::samplers::cannot_open;

const RING_BYTES: usize = 128 << 10;

/// Each covered CPU's two rings of sideband records.
#[derive(Default)]
pub struct SidebandRings {
    /// The rings for forks, execs, names, exits and mappings of code.
    tasks: BTreeMap<Cpu, Ring>,
    /// The rings for mappings of data. They are closed while the rate limiter pauses them.
    data: BTreeMap<Cpu, Ring>,
    limiter: RateLimiter,
}

/// The events that the rings held, and which kinds of record they have missed.
pub struct RingContents {
    pub events: Vec<Event>,
    pub lacks_tasks: bool,
    pub lacks_data: bool,
    /// Whether these mappings made the rate limiter start a pause.
    pub flooded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum RingKind {
    Tasks,
    Data,
}

impl SidebandRings {
    /// Closes the rings of all other CPUs. Call [`Self::take`] first, or their records are lost.
    pub fn keep_only(&mut self, cpus: &[Cpu]) {
        for rings in [&mut self.tasks, &mut self.data] {
            rings.retain(|cpu, _| cpus.contains(cpu));
        }
    }

    /// Opens rings on the CPUs that lack them, and returns whether there were any.
    pub fn cover(&mut self, cpus: &[Cpu], now: Time) -> Result<bool> {
        let new: Vec<_> = cpus.iter().filter(|cpu| !self.tasks.contains_key(cpu)).collect();
        for &&cpu in &new {
            let open =
                |kind| open(cpu, kind).map_err(|error| cannot_open("for mappings", cpu, &error));
            self.tasks.insert(cpu, open(RingKind::Tasks)?);
            if self.limiter.is_open(now) {
                self.data.insert(cpu, open(RingKind::Data)?);
            }
        }
        Ok(!new.is_empty())
    }

    /// Empties the rings, and closes or reopens those for data as the rate limiter says.
    pub fn take(&mut self, now: Time) -> RingContents {
        let mut events = Vec::new();
        let (_, lost_tasks) = read(&mut self.tasks, RingKind::Tasks, &mut events);
        let (read, lost) = read(&mut self.data, RingKind::Data, &mut events);
        let lacks_data = lost > 0 || self.data.len() < self.tasks.len();
        self.limiter.count((read + lost) as f64 / self.tasks.len().max(2) as f64, now);
        let flooded = !self.limiter.is_open(now) && !self.data.is_empty();
        if self.limiter.is_open(now) {
            for &cpu in self.tasks.keys() {
                if !self.data.contains_key(&cpu) {
                    self.data.extend(open(cpu, RingKind::Data).ok().map(|ring| (cpu, ring)));
                }
            }
        } else {
            self.data.clear();
        }
        RingContents { events, lacks_tasks: lost_tasks > 0, lacks_data, flooded }
    }
}

/// Empties some rings into `events`. Returns how many records were read, and how many were lost.
fn read(rings: &mut BTreeMap<Cpu, Ring>, kind: RingKind, events: &mut Vec<Event>) -> (u64, u64) {
    let (mut read, mut lost) = (0, 0);
    for ring in rings.values_mut() {
        for record in PerfRecord::all(&ring.take()) {
            read += 1;
            lost += record.lost().unwrap_or(0);
            // A ring for data gets a copy of most other records too.
            let is_data = |it: &Event| matches!(&it.kind, EventKind::Map(map) if !map.executable);
            events.extend(event(record).filter(|it| kind == RingKind::Tasks || is_data(it)));
        }
    }
    (read, lost)
}

fn event(mut record: PerfRecord) -> Option<Event> {
    // We ask for no build ids, but while another tool does, the kernel can leak its flag into our
    // records.
    record.misc &= !(perf::PERF_RECORD_MISC_MMAP_BUILD_ID as u16);
    record.event(Time(u64::from_le_bytes(*record.body.0.last_chunk()?)))
}

/// Opens a ring. Each of its records ends with its time, on the clock that BPF reads.
fn open(cpu: Cpu, kind: RingKind) -> io::Result<Ring> {
    let mut attr = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into());
    attr.sample_type = perf::PERF_SAMPLE_TIME.into();
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_mmap2(1);
    match kind {
        RingKind::Data => attr.set_mmap_data(1),
        RingKind::Tasks => {
            attr.set_task(1);
            attr.set_comm(1);
            attr.set_comm_exec(1);
            attr.set_mmap(1);
        }
    }
    let event = PerfEvent::open(attr, Watched::Cpu(cpu), None)?;
    let ring = Ring::of(&event, RING_BYTES)?;
    event.enable()?;
    Ok(ring)
}

#[cfg(test)]
mod tests {
    use c2c_model::FileId;
    use c2c_perf_record::Fields;

    use super::*;

    #[test]
    fn a_leaked_build_id_flag_hides_no_file() {
        let ids = |low: u64, high: u64| high << 32 | low;
        let name = u64::from_le_bytes(*b"/bin/x\0\0");
        let words = [ids(7, 7), 0x1000, 0x1000, 0, ids(0xfe, 1), 77, 0, ids(5, 2), name, 900];
        let (body, misc) =
            (bytemuck::cast_slice(&words), perf::PERF_RECORD_MISC_MMAP_BUILD_ID as u16);
        let found = event(PerfRecord { kind: perf::PERF_RECORD_MMAP2, misc, body: Fields(body) });
        let Some(Event { kind: EventKind::Map(mapping), time: Time(900), .. }) = found else {
            panic!("{found:?}")
        };
        let file = mapping.file().unwrap();
        assert_eq!((file.id, &file.build_id), (FileId { major: 0xfe, minor: 1, inode: 77 }, &None));
    }
}
