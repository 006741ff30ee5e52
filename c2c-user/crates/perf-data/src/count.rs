//! Makes the second and third passes over a recording, which read its samples.

use std::sync::mpsc::{self, SyncSender};
use std::thread;

use anyhow::Result;
use bytemuck::cast;
use c2c_ebpf::class::{Class, Op};
use c2c_model::{
    Batch, MemoryLine, Processes, SampleRow, Sampled, Stack, Time, map_in_parallel_with,
};
use indicatif::ProgressBar;
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use rustc_hash::FxHashSet;

use super::attr::PerfSample;
use super::classes::ClassCache;
use super::mappings::MappingCache;
use super::metadata::Metadata;
use super::perf_file::PerfFile;
use super::records::Segment;
use super::stacks::StackReader;

const USUAL_SAMPLE_BYTES: usize = 88;
const ROWS_PER_BATCH: usize = 128;
const QUEUED_BATCHES: usize = 32;
/// Rows wait for their batch in this many queues.
const QUEUES: usize = 64;

/// Reads the samples of a recording whose metadata is known.
pub struct SamplePasses {
    pub perf_file: PerfFile,
    pub metadata: Metadata,
    pub progress: ProgressBar,
}

/// What the second pass finds out, and the third needs to know before it counts.
#[derive(Default)]
pub struct Prescan {
    /// The pairs of lines with a HITM or a peer hit.
    shared: FxHashSet<MemoryLine>,
    pub start: Time,
    pub unreadable: u64,
    /// Whether any sample is of a load or a store.
    pub has_accesses: bool,
}

impl Prescan {
    fn new() -> Self {
        Self { start: Time(u64::MAX), ..Self::default() }
    }

    fn joined(mut self, other: Self) -> Self {
        self.shared.extend(other.shared);
        self.start = self.start.min(other.start);
        self.unreadable += other.unreadable;
        self.has_accesses |= other.has_accesses;
        self
    }
}

impl SamplePasses {
    /// Visits each sample of a segment, and returns how many could not be read.
    fn for_each(&self, segment: &Segment, mut visit: impl FnMut(PerfSample, Class)) -> Result<u64> {
        let (mut unreadable, mut classes) = (0, ClassCache::new());
        self.perf_file.for_each_record(segment, &self.progress, |record| {
            if record.kind == PERF_RECORD_SAMPLE {
                match self.metadata.attrs.sample(record.body) {
                    Some(sample) => visit(sample, classes.of(&sample)),
                    None => unreadable += 1,
                }
            }
        })?;
        Ok(unreadable)
    }

    /// Makes the second pass, on several threads.
    pub fn prescan(&self, processes: &Processes) -> Result<Prescan> {
        let add = |prescan: &mut Prescan, segment| {
            let mut mappings = MappingCache::new(processes);
            let unreadable = self.for_each(segment, |sample, class| {
                prescan.has_accesses |= class.op() != Op::Other;
                prescan.start = prescan.start.min(sample.time);
                if class.proves_sharing() && is_access(&sample, class) {
                    prescan.shared.insert(mappings.pair(sample.pid, sample.address, sample.time).0);
                }
            })?;
            prescan.unreadable += unreadable;
            anyhow::Ok(())
        };
        let samples = self.perf_file.data_bytes() as usize / USUAL_SAMPLE_BYTES;
        let (read, prescans) =
            map_in_parallel_with(&self.metadata.segments, samples, Prescan::new, add);
        read.into_iter().collect::<Result<()>>()?;
        Ok(prescans.into_iter().fold(Prescan::new(), Prescan::joined))
    }

    /// Makes the third pass. Another thread reads while this one adds up, so that the report can
    /// reuse the memory that is freed here.
    pub fn count(
        &self,
        prescan: &Prescan,
        processes: &Processes,
        stacks: StackReader,
        mut observe: impl FnMut(&Batch),
    ) -> Result<()> {
        let (batches, received) = mpsc::sync_channel(QUEUED_BATCHES);
        thread::scope(|scope| {
            let send = || self.send(prescan, processes, stacks, batches);
            let reader = thread::Builder::new().spawn_scoped(scope, send)?;
            received.into_iter().for_each(|batch| observe(&batch));
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Reads the samples into batches. All go into the totals, and those on shared lines get rows
    /// too.
    fn send(
        &self,
        prescan: &Prescan,
        processes: &Processes,
        mut stacks: StackReader,
        batches: SyncSender<Batch>,
    ) -> Result<()> {
        let send = |batch| drop(batches.send(batch));
        let mut totals = Batch::default();
        totals.hardware_samples.lost = self.metadata.lost() + prescan.unreadable;
        totals.hardware_samples.total = totals.hardware_samples.lost;
        // Rows go by their line's place in its page, so that a batch touches few of the profile's
        // tables. A line's rows stay in order, whatever addresses it is mapped at.
        let mut waiting = [const { Vec::new() }; QUEUES];
        // Samples are first counted by class, since raising perf's counters for each would cost
        // more than reading it.
        let mut classes = vec![[0u64; 2]; 1 << u16::BITS];
        let mut mappings = MappingCache::new(processes);
        let mut count = |sample: PerfSample, class| {
            classes[usize::from(cast::<_, u16>(class))][usize::from(sample.address.0 != 0)] += 1;
            if self.count_one(&sample, class, prescan, &mut mappings, &mut totals) {
                let line = sample.address.0 / processes.line_size().bytes();
                let rows = &mut waiting[line as usize % QUEUES];
                rows.push(row(&sample, class, stacks.of(&sample)));
                if rows.len() == ROWS_PER_BATCH {
                    let rows = std::mem::replace(rows, Vec::with_capacity(ROWS_PER_BATCH));
                    send(Batch { rows, ..Batch::default() });
                }
            } else {
                stacks.pass(&sample);
            }
        };
        for segment in &self.metadata.segments {
            self.for_each(segment, &mut count)?;
        }
        waiting.into_iter().for_each(|rows| send(Batch { rows, ..Batch::default() }));
        for (class, [without_address, with_address]) in (0..=u16::MAX).zip(classes) {
            if without_address + with_address > 0 {
                totals.hardware.count(cast(class), false, without_address);
                totals.hardware.count(cast(class), true, with_address);
            }
        }
        send(totals);
        Ok(())
    }

    /// Adds a sample to the totals, and returns whether it is on a shared line.
    #[inline]
    fn count_one(
        &self,
        sample: &PerfSample,
        class: Class,
        prescan: &Prescan,
        mappings: &mut MappingCache,
        totals: &mut Batch,
    ) -> bool {
        let PerfSample { pid, time, code, address, .. } = *sample;
        totals.time = totals.time.max(time);
        let counts = &mut totals.hardware_samples;
        counts.total += 1;
        if !is_access(sample, class) {
            match class.op() {
                Op::Other => counts.not_admitted += 1,
                _ => counts.unresolved += 1,
            }
            return false;
        }
        let (pair, has_mapping) = mappings.pair(pid, address, time);
        let is_mapped = match (address.is_kernel(), code.is_kernel()) {
            (false, false) => has_mapping && mappings.pair(pid, code, time).1,
            (true, true) => self.metadata.kernel_maps(address) && self.metadata.kernel_maps(code),
            // As in perf, the kernel's accesses to user memory count as unmapped.
            _ => false,
        };
        totals.hardware.nomap += u64::from(!is_mapped);
        let is_shared = prescan.shared.contains(&pair);
        *if is_shared { &mut counts.on_lines } else { &mut counts.not_admitted } += 1;
        is_shared
    }
}

fn row(sample: &PerfSample, class: Class, stack: Option<Stack>) -> SampleRow {
    let PerfSample { pid, tid, cpu, time, code, address, cycles, physical, .. } = *sample;
    let physical = (physical.0 != 0).then_some(physical);
    let sampled = Sampled::Hardware { address, class, cycles: cycles.into(), physical };
    SampleRow {
        pid,
        tid,
        cpu,
        first: time,
        last: time,
        code,
        stack,
        returns: None,
        count: 1,
        in_parallel: 0,
        sampled,
    }
}

fn is_access(sample: &PerfSample, class: Class) -> bool {
    class.op() != Op::Other && sample.address.0 != 0
}
