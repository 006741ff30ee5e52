//! Drains the kernel's counts into batches, and accounts for every sample.

use std::time::Duration;

use anyhow::Result;
use aya::maps::{Array, ArrayOfMaps, MapData};
use c2c_ebpf::layout::{RowKey, RowValue};
use c2c_ebpf::recipe::{Locking, OperandInfo, Resolution};
use c2c_model::{
    AccessKind, Address, Batch, Cpu, Inspector, Operand, Pid, Processes, SampleRow, Sampled,
    Samples, Throttled, Tid, Time,
};
use rustc_hash::FxHashMap;

use super::batched::BatchedMap;
use super::bpf::{Bpf, Capacity};
use super::cpu_states::CpuStates;
use super::recipes::RecipeMaps;
use super::stacks::StackStore;

/// The maps in which the BPF programs count samples, with the recipes and stacks that go with them.
pub struct KernelCounts {
    pub recipes: RecipeMaps,
    pub stacks: StackStore,
    active: ArrayOfMaps<MapData, MapData>,
    /// The map that is being filled, and then the spare.
    rows: [BatchedMap<RowKey, RowValue>; 2],
    pub cpus: CpuStates,
    timer_period: Array<MapData, u64>,
    admitted: BatchedMap<u64, u8>,
    capacity: Capacity,
    /// The losses that earlier batches have accounted for.
    reported: Losses,
    pub throttled: Throttled,
    /// How full the last drain found its map, from 0 to 1.
    pub fullness: f64,
    /// Whether the admission map ever had to be emptied.
    pub readmitted: bool,
}

/// The sums of all CPUs' loss counters.
#[derive(Clone, Copy, Default)]
struct Losses {
    timer: u64,
    hardware: u64,
    pairs: u64,
    ticks: u64,
}

impl KernelCounts {
    pub fn new(bpf: &mut Bpf, capacity: Capacity, inspector: Box<dyn Inspector>) -> Result<Self> {
        let mut counts = Self {
            recipes: RecipeMaps::new(bpf, capacity)?,
            stacks: StackStore::new(bpf, inspector)?,
            active: bpf.map("ROWS")?.try_into()?,
            rows: [BatchedMap::new(bpf, "ROWS_A")?, BatchedMap::new(bpf, "ROWS_B")?],
            cpus: CpuStates::new(bpf)?,
            timer_period: bpf.map("PERIOD")?.try_into()?,
            admitted: BatchedMap::new(bpf, "ADMITTED")?,
            capacity,
            reported: Losses::default(),
            throttled: Throttled::default(),
            fullness: 0.0,
            readmitted: false,
        };
        counts.swap()?;
        Ok(counts)
    }

    /// Swaps the two row maps. It returns once no program can still be writing to the new spare.
    fn swap(&mut self) -> Result<()> {
        self.rows.swap(0, 1);
        Ok(self.active.set(0, &self.rows[0].map, 0)?)
    }

    /// Takes all samples since the last drain out of the kernel.
    pub fn drain(&mut self, known: &Processes) -> Result<Batch> {
        let mut batch = Batch { time: crate::clock::now(), ..Batch::default() };
        self.swap()?;
        self.recipes.learn()?;
        self.stacks.age();
        self.stacks.fetch_walked()?;
        self.stacks.unwind(known);
        let mut entries = 0;
        // A sample with a stack copy has an entry to itself. Once the copies are unwound, such
        // entries are joined if their callers agree.
        let mut joined = FxHashMap::<_, usize>::default();
        self.rows[1].drain(|key, value| {
            entries += 1;
            let Some(mut row) = account(&mut batch, key, value, &self.recipes) else { return };
            (row.stack, row.returns) = (self.stacks.walked(&key), self.stacks.returns(&key));
            let next = batch.rows.len();
            let index = match key.copy {
                0 => next,
                _ => {
                    *joined.entry((RowKey { copy: 0, ..key }, row.returns.clone())).or_insert(next)
                }
            };
            match batch.rows.get_mut(index) {
                Some(earlier) => join(earlier, &row),
                None => batch.rows.push(row),
            }
        })?;
        self.fullness = f64::from(entries) / f64::from(self.capacity.rows);

        let mut losses = Losses::default();
        for state in self.cpus.all() {
            losses.timer += state.lost_timer + state.missed_ticks;
            losses.hardware += state.lost_hardware;
            losses.pairs += state.refused_pairs;
            losses.ticks += state.missed_ticks;
        }
        self.throttled.timer += losses.ticks - self.reported.ticks;
        batch.timer_samples += lost(losses.timer - self.reported.timer);
        batch.hardware_samples += lost(losses.hardware - self.reported.hardware);
        if losses.pairs > self.reported.pairs {
            self.admitted.drain(|_, _| ())?;
            self.readmitted = true;
        }
        self.reported = losses;
        Ok(batch)
    }

    /// Forgets all state that earlier samples left behind.
    pub fn start_afresh(&mut self) -> Result<()> {
        (self.throttled, self.readmitted) = Default::default();
        self.stacks.copies.forget();
        Ok(self.admitted.drain(|_, _| ())?)
    }

    pub fn set_timer_period(&mut self, period: Duration) -> Result<()> {
        Ok(self.timer_period.set(0, period.as_nanos() as u64, 0)?)
    }

    /// Counts as lost the samples that a throttled hardware event did not take.
    pub fn add_throttled(&mut self, batch: &mut Batch, samples: u64) {
        batch.hardware_samples += lost(samples);
        self.throttled.hardware += samples;
    }
}

fn lost(lost: u64) -> Samples {
    Samples { total: lost, lost, ..Samples::default() }
}

/// Adds an entry to the batch's totals, and returns its row if it has one.
fn account(
    batch: &mut Batch,
    mut key: RowKey,
    value: RowValue,
    recipes: &RecipeMaps,
) -> Option<SampleRow> {
    let RowValue { count, weight, .. } = value;
    let resolution = key.operand.resolution;
    let (samples, sampled) = match resolution {
        Resolution::ADMITTED | Resolution::NOT_ADMITTED | Resolution::NO_ADDRESS => {
            batch.hardware.count(key.class, resolution != Resolution::NO_ADDRESS, count);
            let physical = (value.physical != 0).then_some(Address(value.physical));
            let address = Address(key.address);
            let sampled = Sampled::Hardware { address, class: key.class, cycles: weight, physical };
            (&mut batch.hardware_samples, sampled)
        }
        _ => (&mut batch.timer_samples, timer_sample(&mut key, recipes)),
    };
    samples.total += count;
    *match (sampled, resolution) {
        (Sampled::Elsewhere | Sampled::Unstalled, _) | (_, Resolution::NOT_ADMITTED) => {
            &mut samples.not_admitted
        }
        (_, Resolution::ADDRESS | Resolution::ADMITTED) => &mut samples.on_lines,
        _ => &mut samples.unresolved,
    } += count;
    (key.pid != 0).then(|| SampleRow {
        pid: Pid(key.pid),
        tid: Tid(key.tid),
        cpu: Cpu(key.cpu),
        first: Time(value.first),
        last: Time(value.last),
        code: instruction(&key),
        stack: None,
        returns: None,
        count,
        in_parallel: if resolution == Resolution::ADMITTED { 0 } else { weight },
        sampled,
    })
}

fn join(row: &mut SampleRow, like: &SampleRow) {
    (row.first, row.last) = (row.first.min(like.first), row.last.max(like.last));
    row.count += like.count;
    row.in_parallel += like.in_parallel;
    if let (Sampled::Hardware { cycles, .. }, Sampled::Hardware { cycles: more, .. }) =
        (&mut row.sampled, like.sampled)
    {
        *cycles += more;
    }
}

/// Classifies a timer sample. One that came before its recipe gets the recipe's operand now.
fn timer_sample(key: &mut RowKey, recipes: &RecipeMaps) -> Sampled {
    let early = key.operand.resolution == Resolution::EARLY;
    if early && let Some(learned) = recipes.operand(key.address) {
        key.operand = learned;
    }
    match key.operand.resolution {
        Resolution::NO_ACCESS => Sampled::Elsewhere,
        Resolution::UNSTALLED => Sampled::Unstalled,
        Resolution::ADDRESS | Resolution::CHASE if early => Sampled::Early,
        Resolution::ADDRESS if c2c_isa::NATIVE.sampling().skid > 1 => {
            Sampled::Nearby { operand: operand(key.address, key.operand), landed: Address(key.ip) }
        }
        Resolution::ADDRESS => Sampled::Access(operand(key.address, key.operand)),
        Resolution::CHASE => Sampled::Chase(operand(key.address, key.operand)),
        Resolution::UNDECODABLE => Sampled::Undecodable,
        Resolution::EARLY => Sampled::Early,
        _ => Sampled::Unresolved,
    }
}

/// Returns the address of the instruction that made a sample's access.
pub fn instruction(key: &RowKey) -> Address {
    Address(key.ip).plus(key.operand.instruction as u64)
}

pub fn operand(address: u64, info: OperandInfo) -> Operand {
    let kind = match (info.effects.reads(), info.effects.writes()) {
        (true, true) => AccessKind::Rmw,
        (false, true) => AccessKind::Store,
        (_, false) => AccessKind::Load,
    };
    let is_atomic = info.effects.locking() != Locking::Plain;
    Operand { address: Address(address), size: info.size, kind, is_atomic }
}
