//! What the BPF programs would make of samples: recipes, admission, rows and each CPU's last few.

use std::collections::VecDeque;
use std::time::Duration;

use c2c_ebpf::class::Class;
use c2c_ebpf::layout::RECENT_SAMPLES;
use c2c_ebpf::parallel::{CpuPair, LastSample};
use c2c_ebpf::recipe::StopCause;
use c2c_model::{
    Address, Batch, Cpu, LineSize, Operand, Pid, RecentSample, SampleRow, Sampled, Tid, Time,
};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub code: Address,
    pub seen: Seen,
}

#[derive(Clone, Copy)]
pub enum Seen {
    Timer {
        access: Option<Operand>,
        /// Set if it came late.
        landed: Option<Address>,
        period: Duration,
    },
    /// Without an address, it is of memory that the scenario does not describe, or of none.
    Hardware { class: Class, address: Option<Address>, cycles: u64 },
}

/// An instruction has no data address until the profiler has been asked for its recipe, and has
/// answered.
#[derive(Default)]
pub struct Recipes {
    asked: FxHashSet<(Address, bool)>,
    known: FxHashSet<(Address, bool)>,
}

impl Recipes {
    /// Asks for it, if there is none.
    pub fn has(&mut self, code: Address, arrival: StopCause) -> bool {
        let key = (code, arrival == StopCause::Trap);
        self.known.contains(&key) || {
            self.asked.insert(key);
            false
        }
    }

    pub fn learn(&mut self) -> usize {
        let new = self.asked.len();
        self.known.extend(self.asked.drain());
        new
    }
}

/// A thread, an instruction, where its sample landed, an address and a class. A thread never
/// leaves its CPU.
type Key = (Tid, Address, Option<Address>, Option<Address>, Option<Class>);

pub struct Counting {
    pub recipes: Recipes,
    line: LineSize,
    capacity: usize,
    rows: IndexMap<Key, SampleRow, FxBuildHasher>,
    totals: Batch,
    recent: Vec<VecDeque<RecentSample>>,
    last_samples: Vec<LastSample>,
    cpu_pair: CpuPair,
    seen_pairs: FxHashSet<(Cpu, u64)>,
    admitted_pairs: FxHashSet<u64>,
}

impl Counting {
    pub fn new(cpus: u16, line: LineSize, has_hardware: bool) -> Self {
        Self {
            recipes: Recipes::default(),
            line,
            capacity: c2c_model::row_capacity(cpus.into(), has_hardware) as usize,
            rows: IndexMap::default(),
            totals: Batch::default(),
            recent: vec![VecDeque::new(); cpus.into()],
            last_samples: vec![LastSample::default(); cpus.into()],
            cpu_pair: CpuPair::default(),
            seen_pairs: FxHashSet::default(),
            admitted_pairs: FxHashSet::default(),
        }
    }

    pub fn count(&mut self, sample: Sample) {
        match sample.seen {
            Seen::Timer { access, landed, period } => {
                self.count_timer(sample, access, landed, period)
            }
            Seen::Hardware { class, address, cycles } => {
                self.count_hardware(sample, class, address, cycles)
            }
        }
    }

    pub fn recent(&self) -> Vec<RecentSample> {
        self.recent.iter().flatten().copied().collect()
    }

    pub fn drain(&mut self, time: Time) -> (Batch, f64) {
        self.recipes.learn();
        let fullness = self.rows.len() as f64 / self.capacity as f64;
        let rows = self.rows.drain(..).map(|(_, row)| row).collect();
        (Batch { time, rows, ..std::mem::take(&mut self.totals) }, fullness)
    }

    fn count_timer(
        &mut self,
        sample: Sample,
        access: Option<Operand>,
        landed: Option<Address>,
        period: Duration,
    ) {
        let Sample { time, pid, tid, cpu, code, .. } = sample;
        let (sampled, address) = match access {
            None => (Sampled::Elsewhere, None),
            Some(_) if !self.recipes.has(landed.unwrap_or(code), StopCause::Interrupt) => {
                (Sampled::Early, None)
            }
            Some(operand) => {
                let nearby = landed.map(|landed| Sampled::Nearby { operand, landed });
                (nearby.unwrap_or(Sampled::Access(operand)), Some(operand.address))
            }
        };
        let ring = &mut self.recent[usize::from(cpu.0)];
        if ring.len() == RECENT_SAMPLES {
            ring.pop_front();
        }
        let size = access.map_or(0, |operand| operand.size);
        ring.push_back(RecentSample { time, pid, tid, cpu, code, address, size, loaded: false });
        let last_sample = LastSample { time: time.0, executable: 1, tid: tid.0, cpu: cpu.0.into() };
        self.last_samples[usize::from(cpu.0)] = last_sample;
        let on = |cpu: u32| self.last_samples.get(cpu as usize).copied();
        let in_parallel = last_sample.is_parallel(&mut self.cpu_pair, period.as_nanos() as u64, on);
        let row = self.row(sample, (tid, code, landed, address, None), sampled);
        let fits = row.map(|row| row.in_parallel += u64::from(in_parallel)).is_some();
        let fates = &mut self.totals.timer_samples;
        fates.total += 1;
        *match sampled {
            _ if !fits => &mut fates.lost,
            Sampled::Elsewhere => &mut fates.not_admitted,
            Sampled::Early => &mut fates.unresolved,
            _ => &mut fates.on_lines,
        } += 1;
    }

    fn count_hardware(
        &mut self,
        sample: Sample,
        class: Class,
        address: Option<Address>,
        cycles: u64,
    ) {
        self.totals.hardware_samples.total += 1;
        if let Some(address) = address.filter(|address| self.admits(sample.cpu, *address, class)) {
            let key = (sample.tid, sample.code, None, Some(address), Some(class));
            match self.row(
                sample,
                key,
                Sampled::Hardware { address, class, cycles: 0, physical: None },
            ) {
                Some(SampleRow { sampled: Sampled::Hardware { cycles: sum, .. }, .. }) => {
                    *sum += cycles
                }
                _ => return self.totals.hardware_samples.lost += 1,
            }
            self.totals.hardware_samples.on_lines += 1;
        } else {
            self.totals.hardware_samples.not_admitted += 1;
        }
        self.totals.hardware.count(class, true, 1);
    }

    /// From a pair of lines' first HITM on, or its second sample on one CPU.
    fn admits(&mut self, cpu: Cpu, address: Address, class: Class) -> bool {
        let pair = address.0 / (2 * self.line.bytes());
        if !self.admitted_pairs.contains(&pair)
            && !class.proves_sharing()
            && self.seen_pairs.insert((cpu, pair))
        {
            return false;
        }
        self.admitted_pairs.insert(pair);
        true
    }

    /// Counts a sample in its row, unless the table is full.
    fn row(&mut self, sample: Sample, key: Key, sampled: Sampled) -> Option<&mut SampleRow> {
        if self.rows.len() == self.capacity && !self.rows.contains_key(&key) {
            return None;
        }
        let Sample { time: first, pid, tid, cpu, code, .. } = sample;
        let (stack, returns) = (None, None);
        let empty = SampleRow {
            pid,
            tid,
            cpu,
            first,
            last: first,
            code,
            stack,
            returns,
            count: 0,
            in_parallel: 0,
            sampled,
        };
        let row = self.rows.entry(key).or_insert(empty);
        (row.last, row.count) = (sample.time, row.count + 1);
        Some(row)
    }
}
