//! Models what the BPF programs make of samples: recipes, admission, rows and each CPU's latest
//! few.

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

use crate::hardware::PmuPick;

/// One simulated sample, before it is counted.
#[derive(Clone, Copy)]
pub struct SimSample {
    pub time: Time,
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    pub code: Address,
    pub kind: SampleKind,
}

/// The source of a sample, with what that source reports.
#[derive(Clone, Copy)]
pub enum SampleKind {
    Timer(TimerSample),
    /// The address is `None` for memory that the scenario does not describe, or for no access.
    Hardware(PmuPick, Option<Address>),
}

/// What a timer sample shows.
#[derive(Clone, Copy)]
pub struct TimerSample {
    pub access: Option<Operand>,
    /// The address at which the sample landed, if it came late.
    pub landed: Option<Address>,
    pub period: Duration,
}

/// The instructions that have a recipe. An instruction has no data address until the profiler has
/// been asked for its recipe, and has answered.
#[derive(Default)]
pub struct KnownRecipes {
    asked: FxHashSet<(Address, bool)>,
    known: FxHashSet<(Address, bool)>,
}

impl KnownRecipes {
    /// Returns whether there is a recipe, and asks for one if not.
    pub fn has(&mut self, code: Address, cause: StopCause) -> bool {
        let key = (code, cause == StopCause::Trap);
        let is_known = self.known.contains(&key);
        self.asked.extend((!is_known).then_some(key));
        is_known
    }

    pub fn learn(&mut self) -> usize {
        let new = self.asked.len();
        self.known.extend(self.asked.drain());
        new
    }
}

/// Identifies a row by its thread, instruction, landing place, address and class. The CPU is
/// implied, since a thread never leaves its own.
type SimRowKey = (Tid, Address, Option<Address>, Option<Address>, Option<Class>);

/// The state of the simulated BPF programs and their maps.
#[derive(Default)]
pub struct SimulatedBpf {
    pub recipes: KnownRecipes,
    line: LineSize,
    capacity: usize,
    rows: IndexMap<SimRowKey, SampleRow, FxBuildHasher>,
    totals: Batch,
    recent: Vec<VecDeque<RecentSample>>,
    last_samples: Vec<LastSample>,
    cpu_pair: CpuPair,
    seen_pairs: FxHashSet<(Cpu, u64)>,
    admitted_pairs: FxHashSet<u64>,
}

impl SimulatedBpf {
    pub fn new(cpus: u16, line: LineSize, has_hardware: bool) -> Self {
        Self {
            line,
            capacity: c2c_model::row_capacity(cpus.into(), has_hardware) as usize,
            recent: vec![VecDeque::new(); cpus.into()],
            last_samples: vec![LastSample::default(); cpus.into()],
            ..Self::default()
        }
    }

    pub fn count(&mut self, sample: SimSample) {
        match sample.kind {
            SampleKind::Timer(timer) => self.count_timer(sample, timer),
            SampleKind::Hardware(pick, address) => self.count_hardware(sample, pick, address),
        }
    }

    pub fn recent(&self) -> Vec<RecentSample> {
        self.recent.iter().flatten().copied().collect()
    }

    /// Returns the rows and totals since the last drain, and how full the table of rows was.
    pub fn drain(&mut self, time: Time) -> (Batch, f64) {
        self.recipes.learn();
        let fullness = self.rows.len() as f64 / self.capacity as f64;
        let rows = self.rows.drain(..).map(|(_, row)| row).collect();
        (Batch { time, rows, ..std::mem::take(&mut self.totals) }, fullness)
    }

    fn count_timer(&mut self, sample: SimSample, timer: TimerSample) {
        let TimerSample { access, landed, period } = timer;
        let SimSample { time, pid, tid, cpu, code, .. } = sample;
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
        let counts = &mut self.totals.timer_samples;
        counts.total += 1;
        *match sampled {
            _ if !fits => &mut counts.lost,
            Sampled::Elsewhere => &mut counts.not_admitted,
            Sampled::Early => &mut counts.unresolved,
            _ => &mut counts.on_lines,
        } += 1;
    }

    fn count_hardware(&mut self, sample: SimSample, pick: PmuPick, address: Option<Address>) {
        let PmuPick { class, cycles, .. } = pick;
        self.totals.hardware_samples.total += 1;
        if let Some(address) = address.filter(|address| self.admits(sample.cpu, *address, class)) {
            let key = (sample.tid, sample.code, None, Some(address), Some(class));
            let empty = Sampled::Hardware { address, class, cycles: 0, physical: None };
            match self.row(sample, key, empty).map(|row| &mut row.sampled) {
                Some(Sampled::Hardware { cycles: sum, .. }) => *sum += cycles,
                _ => return self.totals.hardware_samples.lost += 1,
            }
            self.totals.hardware_samples.on_lines += 1;
        } else {
            self.totals.hardware_samples.not_admitted += 1;
        }
        self.totals.hardware.count(class, true, 1);
    }

    /// Returns whether a hardware sample gets a row. A pair of lines is admitted at its first HITM,
    /// or its second sample on one CPU.
    fn admits(&mut self, cpu: Cpu, address: Address, class: Class) -> bool {
        let pair = address.0 / (2 * self.line.bytes());
        if class.proves_sharing() || !self.seen_pairs.insert((cpu, pair)) {
            self.admitted_pairs.insert(pair);
        }
        self.admitted_pairs.contains(&pair)
    }

    /// Counts a sample in its row, unless the table is full.
    fn row(
        &mut self,
        sample: SimSample,
        key: SimRowKey,
        sampled: Sampled,
    ) -> Option<&mut SampleRow> {
        if self.rows.len() == self.capacity && !self.rows.contains_key(&key) {
            return None;
        }
        let SimSample { time: first, pid, tid, cpu, code, .. } = sample;
        let empty = SampleRow {
            pid,
            tid,
            cpu,
            first,
            last: first,
            code,
            stack: None,
            returns: None,
            count: 0,
            in_parallel: 0,
            sampled,
        };
        let row = self.rows.entry(key).or_insert(empty);
        (row.last, row.count) = (sample.time, row.count + 1);
        Some(row)
    }
}
