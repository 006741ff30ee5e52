//! The kernel's records of processes and mappings. Polling /proc would miss short-lived processes.
//!
//! Mappings of data have rings of their own, so that a flood of them costs no fork, exec or exit.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use c2c_model::{Cpu, Event, EventKind, Time, Watched};
use c2c_perf_record::Record;
use perf_event_open_sys::bindings as perf;

use crate::event::{PerfEvent, attributes};
use crate::flood::FloodGate;
use crate::ring::Ring;
use crate::samplers::cannot_open;

const RING_BYTES: usize = 128 << 10;

pub struct Sideband {
    /// Forks, execs, names, exits and mappings of code.
    tasks: BTreeMap<Cpu, Ring>,
    /// Empty while the gate is closed.
    data: BTreeMap<Cpu, Ring>,
    gate: FloodGate,
}

/// What the rings held.
#[derive(Default)]
pub struct Taken {
    pub events: Vec<Event>,
    pub lacks_tasks: bool,
    pub lacks_data: bool,
    /// Whether these were the mappings that closed the gate.
    pub flooded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Topic {
    Tasks,
    Data,
}

impl Sideband {
    pub fn new() -> Self {
        Self { tasks: BTreeMap::new(), data: BTreeMap::new(), gate: FloodGate::new() }
    }

    /// Take what the others hold first.
    pub fn keep_only(&mut self, cpus: &[Cpu]) {
        for rings in [&mut self.tasks, &mut self.data] {
            rings.retain(|cpu, _| cpus.contains(cpu));
        }
    }

    /// Returns whether any was new.
    pub fn cover(&mut self, cpus: &[Cpu], now: Time) -> Result<bool> {
        let new: Vec<_> = cpus.iter().filter(|cpu| !self.tasks.contains_key(cpu)).collect();
        for &&cpu in &new {
            let open =
                |topic| open(cpu, topic).map_err(|error| cannot_open("for mappings", cpu, &error));
            self.tasks.insert(cpu, open(Topic::Tasks)?);
            if self.gate.is_open(now) {
                self.data.insert(cpu, open(Topic::Data)?);
            }
        }
        Ok(!new.is_empty())
    }

    pub fn take(&mut self, now: Time) -> Taken {
        let mut events = Vec::new();
        let lacks_tasks = read(&mut self.tasks, Topic::Tasks, &mut events).lost > 0;
        let Count { read, lost } = read(&mut self.data, Topic::Data, &mut events);
        let lacks_data = lost > 0 || self.data.len() < self.tasks.len();
        self.gate.count((read + lost) as f64 / self.tasks.len().max(2) as f64, now);
        let flooded = !self.gate.is_open(now) && !self.data.is_empty();
        if self.gate.is_open(now) {
            let closed: Vec<_> =
                self.tasks.keys().filter(|cpu| !self.data.contains_key(cpu)).collect();
            self.data.extend(
                closed.into_iter().filter_map(|cpu| Some((*cpu, open(*cpu, Topic::Data).ok()?))),
            );
        } else {
            self.data.clear();
        }
        Taken { events, lacks_tasks, lacks_data, flooded }
    }
}

#[derive(Default)]
struct Count {
    read: u64,
    lost: u64,
}

fn read(rings: &mut BTreeMap<Cpu, Ring>, topic: Topic, events: &mut Vec<Event>) -> Count {
    let mut count = Count::default();
    for ring in rings.values_mut() {
        for record in Record::all(&ring.take()) {
            count.read += 1;
            count.lost += record.lost().unwrap_or(0);
            // A ring for data gets a copy of most other records too.
            let is_data = |it: &Event| matches!(&it.kind, EventKind::Map(map) if !map.executable);
            events.extend(event(record).filter(|it| topic == Topic::Tasks || is_data(it)));
        }
    }
    count
}

fn event(mut record: Record) -> Option<Event> {
    // We ask for no build ids. While another tool does, the kernel can leak its flag into our records.
    record.misc &= !(perf::PERF_RECORD_MISC_MMAP_BUILD_ID as u16);
    record.event(Time(u64::from_le_bytes(*record.body.0.last_chunk()?)))
}

/// Each record ends with its time, on the clock that BPF reads.
fn open(cpu: Cpu, topic: Topic) -> io::Result<Ring> {
    let mut attr = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into());
    attr.sample_type = perf::PERF_SAMPLE_TIME.into();
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_mmap2(1);
    match topic {
        Topic::Data => attr.set_mmap_data(1),
        Topic::Tasks => {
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
        let found = event(Record { kind: perf::PERF_RECORD_MMAP2, misc, body: Fields(body) });
        let Some(Event { kind: EventKind::Map(mapping), time: Time(900), .. }) = found else {
            panic!("{found:?}")
        };
        let file = mapping.file().unwrap();
        assert_eq!((file.id, &file.build_id), (FileId { major: 0xfe, minor: 1, inode: 77 }, &None));
    }
}
