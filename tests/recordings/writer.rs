//! Writes `perf.data` files that perf itself accepts. The `report` benchmark uses it too.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

/// Each machine has two nodes, with four CPUs and this much memory each.
pub const NODE_BYTES: u64 = 1 << 32;
const BLOCK_BYTES: u64 = 1 << 27;
/// IP, TID, TIME, ADDR, CALLCHAIN, ID, CPU, PERIOD, WEIGHT, DATA_SRC and PHYS_ADDR.
const SAMPLE_TYPE: u64 = 0x8c1ef;
const CALLCHAIN: u64 = 1 << 5;
const BRANCH_STACK: u64 = 1 << 11;
const USER_MODE: u16 = 2;

#[derive(Clone, Copy)]
pub struct Machine {
    pub arch: &'static str,
    pub cpuid: &'static str,
    /// Loads belong to the first, and stores to the last.
    pub events: &'static [&'static str],
    pub stacks: Stacks,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stacks {
    None,
    Walked,
    /// The last calls, as many as the processor's ring holds.
    Branches {
        ring: usize,
    },
}

pub const INTEL: Machine = Machine {
    arch: "x86_64",
    cpuid: "GenuineIntel,6,85,4",
    events: &["cpu/mem-loads,ldlat=30/P", "cpu/mem-stores/P"],
    stacks: Stacks::None,
};

#[derive(Clone, Copy, Default)]
pub struct Sample<'a> {
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub code: u64,
    pub address: u64,
    pub physical: u64,
    pub data_src: u64,
    pub cycles: u64,
    pub callers: &'a [u64],
}

#[derive(Clone, Copy)]
pub struct Mapping<'a> {
    pub start: u64,
    pub bytes: u64,
    pub offset: u64,
    pub name: &'a str,
    pub inode: u64,
    /// As in /proc: `r-xp`, `rw-s`.
    pub mode: &'a str,
}

/// Records, a microsecond apart.
pub struct Records<'a> {
    pub out: &'a mut dyn Write,
    pub machine: Machine,
    pub time: u64,
}

impl Records<'_> {
    pub fn name(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.sideband(3, [words(&[pair(pid, tid)]), padded(name)].concat())
    }

    pub fn map(&mut self, pid: u32, mapping: Mapping) -> io::Result<()> {
        let Mapping { start, bytes, offset, name, inode, mode } = mapping;
        let protection = if mode.contains('x') { 5 } else { 3 };
        let flags = if mode.ends_with('s') { 1 } else { 2 };
        let device = if inode == 0 { 0 } else { pair(8, 1) };
        let fields =
            [pair(pid, pid), start, bytes, offset, device, inode, 0, pair(protection, flags)];
        self.sideband(10, [words(&fields), padded(name)].concat())
    }

    pub fn sample(&mut self, sample: Sample) -> io::Result<()> {
        let Sample { pid, tid, cpu, code, address, physical, data_src, cycles, callers } = sample;
        self.time += 1000;
        let id = if data_src & 4 == 0 { 1 } else { self.machine.events.len() as u64 };
        let mut fields = vec![code, pair(pid, tid), self.time, address, id, cpu.into(), 1];
        const USER_CONTEXT: u64 = -512i64 as u64;
        match self.machine.stacks {
            Stacks::None => {}
            Stacks::Walked => {
                fields.extend([2 + callers.len() as u64, USER_CONTEXT, code].iter().chain(callers));
            }
            Stacks::Branches { ring } => {
                let (count, top) = (callers.len().min(ring), (callers.len() + ring - 1) % ring);
                fields.extend([2, USER_CONTEXT, code, count as u64, top as u64]);
                let calls = callers.iter().zip([&code].into_iter().chain(callers));
                fields.extend(calls.take(ring).flat_map(|(from, to)| [*from, to & !0xff, 0]));
            }
        }
        fields.extend([cycles, data_src, physical]);
        self.raw(9, &words(&fields))?;
        // The end of a round lets perf process what it has queued.
        if self.time.is_multiple_of(10_000_000) { self.raw(68, &[]) } else { Ok(()) }
    }

    fn sideband(&mut self, kind: u32, body: Vec<u8>) -> io::Result<()> {
        self.time += 1000;
        self.raw(kind, &[body, words(&[0, self.time, 1, 0])].concat())
    }

    pub fn raw(&mut self, kind: u32, body: &[u8]) -> io::Result<()> {
        let header = u64::from(kind) | u64::from(USER_MODE) << 32 | (8 + body.len() as u64) << 48;
        self.out.write_all(&header.to_le_bytes())?;
        self.out.write_all(body)
    }
}

impl Machine {
    /// `more_features` are numbers below 64, and their contents.
    pub fn write(
        self,
        path: &Path,
        more_features: &[(u64, Vec<u8>)],
        fill: impl FnOnce(&mut Records) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(File::create(path)?);
        let events = self.events.len() as u64;
        out.write_all(&[0; 104])?;
        out.write_all(&words(&Vec::from_iter(1..=events)))?;
        let attrs = out.stream_position()?;
        for index in 0..events {
            out.write_all(&[self.attr(index), words(&[104 + 8 * index, 8])].concat())?;
        }
        let data = out.stream_position()?;
        fill(&mut Records { out: &mut out, machine: self, time: 0 })?;
        let end = out.stream_position()?;

        let mut features = [&self.features(), more_features].concat();
        features.sort();
        let mut position = end + 16 * features.len() as u64;
        for (_, bytes) in &features {
            out.write_all(&words(&[position, bytes.len() as u64]))?;
            position += bytes.len() as u64;
        }
        features.iter().try_for_each(|(_, bytes)| out.write_all(bytes))?;
        let flags = features.iter().map(|(id, _)| 1 << id).sum();
        out.rewind()?;
        out.write_all(b"PERFILE2")?;
        out.write_all(&words(&[104, 144, attrs, data - attrs, data, end - data, 0, 0, flags]))?;
        out.flush()
    }

    pub fn attr(self, index: u64) -> Vec<u8> {
        const MMAP_COMM_DATA_ID_ALL_MMAP2: u64 = 1 << 8 | 1 << 9 | 1 << 17 | 1 << 18 | 1 << 23;
        const USER_CALL_STACK_WITH_INDEX: u64 = 1 | 1 << 11 | 1 << 17;
        let (sample_type, branches) = match self.stacks {
            Stacks::None => (SAMPLE_TYPE & !CALLCHAIN, 0),
            Stacks::Walked => (SAMPLE_TYPE, 0),
            Stacks::Branches { .. } => (SAMPLE_TYPE | BRANCH_STACK, USER_CALL_STACK_WITH_INDEX),
        };
        let fields = [pair(4, 128), 0x1cd + index, 1, sample_type, 4, MMAP_COMM_DATA_ID_ALL_MMAP2];
        [words(&fields), words(&[0, 0, 0, branches]), vec![0; 48]].concat()
    }

    pub fn features(self) -> Vec<(u64, Vec<u8>)> {
        let mut events = words(&[pair(self.events.len() as u32, 128)]);
        for (index, name) in (0..).zip(self.events) {
            events.extend([self.attr(index), int(1), string(name), words(&[index + 1])].concat());
        }
        let node = |id, cpus| [int(id), words(&[NODE_BYTES >> 10, 0]), string(cpus)].concat();
        let memory = [1, BLOCK_BYTES, 2, 0, 64, 64, 0xffff_ffff, 1, 64, 64, 0xffff_ffff << 32];
        let mut features = vec![
            (6, string(self.arch)),
            (7, words(&[pair(8, 8)])),
            (9, string(self.cpuid)),
            (12, events),
            (14, [int(2), node(0, "0-3"), node(1, "4-7")].concat()),
            (22, words(&memory)),
        ];
        if let Stacks::Branches { ring } = self.stacks {
            features.push((28, [int(1), string("branches"), string(&ring.to_string())].concat()));
        }
        features
    }
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn string(text: &str) -> Vec<u8> {
    [int(padded(text).len() as u32), padded(text)].concat()
}

fn int(value: u32) -> Vec<u8> {
    value.to_le_bytes().into()
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}
