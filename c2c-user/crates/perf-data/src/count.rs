//! The two passes over the samples.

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

use super::attr::Sample;
use super::classes::Classes;
use super::container::Container;
use super::places::Places;
use super::records::Segment;
use super::stacks::Stacks;
use super::survey::Survey;

const USUAL_SAMPLE_BYTES: usize = 88;
const ROWS_PER_BATCH: usize = 128;
const QUEUED_BATCHES: usize = 32;
/// Rows wait for their batch in so many queues.
const QUEUES: usize = 64;

pub struct Samples<'a> {
    pub container: &'a Container,
    pub survey: &'a Survey,
    pub progress: &'a ProgressBar,
}

/// What must be known before counting starts.
pub struct Preview {
    /// The pairs of lines with a HITM or a peer hit.
    shared: FxHashSet<MemoryLine>,
    pub start: Time,
    pub unreadable: u64,
    /// Whether any sample is of a load or a store.
    pub has_accesses: bool,
}

impl Preview {
    fn new() -> Self {
        Self {
            shared: FxHashSet::default(),
            start: Time(u64::MAX),
            unreadable: 0,
            has_accesses: false,
        }
    }

    fn joined(mut self, other: Self) -> Self {
        self.shared.extend(other.shared);
        self.start = self.start.min(other.start);
        self.unreadable += other.unreadable;
        self.has_accesses |= other.has_accesses;
        self
    }
}

impl Samples<'_> {
    /// Returns how many could not be read.
    fn for_each(&self, segment: &Segment, mut visit: impl FnMut(Sample, Class)) -> Result<u64> {
        let (mut unreadable, mut classes) = (0, Classes::new());
        self.container.for_each_record(segment, self.progress, |record| {
            if record.kind == PERF_RECORD_SAMPLE {
                match self.survey.attrs.sample(record.body) {
                    Some(sample) => visit(sample, classes.of(&sample)),
                    None => unreadable += 1,
                }
            }
        })?;
        Ok(unreadable)
    }

    pub fn preview(&self, processes: &Processes) -> Result<Preview> {
        let add = |preview: &mut Preview, segment| {
            let mut places = Places::new(processes);
            let unreadable = self.for_each(segment, |sample, class| {
                preview.has_accesses |= class.op() != Op::Other;
                preview.start = preview.start.min(sample.time);
                if class.proves_sharing() && is_access(&sample, class) {
                    preview.shared.insert(places.pair(sample.pid, sample.address, sample.time).0);
                }
            })?;
            preview.unreadable += unreadable;
            anyhow::Ok(())
        };
        let samples = self.container.data_bytes() as usize / USUAL_SAMPLE_BYTES;
        let (read, previews) =
            map_in_parallel_with(&self.survey.segments, samples, Preview::new, add);
        read.into_iter().collect::<Result<()>>()?;
        Ok(previews.into_iter().fold(Preview::new(), Preview::joined))
    }

    /// Another thread reads while this one adds up, so that the report can reuse what is freed
    /// here.
    pub fn count(
        &self,
        preview: &Preview,
        processes: &Processes,
        stacks: Stacks,
        mut observe: impl FnMut(&Batch),
    ) -> Result<()> {
        let (batches, received) = mpsc::sync_channel(QUEUED_BATCHES);
        thread::scope(|scope| {
            let send = || self.send(preview, processes, stacks, batches);
            let reader = thread::Builder::new().spawn_scoped(scope, send)?;
            received.into_iter().for_each(|batch| observe(&batch));
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Every sample goes into the totals, and those on shared lines get rows too.
    fn send(
        &self,
        preview: &Preview,
        processes: &Processes,
        mut stacks: Stacks,
        batches: SyncSender<Batch>,
    ) -> Result<()> {
        let send = |batch| drop(batches.send(batch));
        let mut totals = Batch::default();
        totals.hardware_samples.lost = self.survey.lost() + preview.unreadable;
        totals.hardware_samples.total = totals.hardware_samples.lost;
        // Rows go by their line's place in its page, so that a batch touches few of the profile's
        // tables. A line's rows stay in order, whatever addresses it is mapped at.
        let mut waiting = [const { Vec::new() }; QUEUES];
        // By class, since raising perf's counters for each sample would cost more than reading it.
        let mut classes = vec![[0u64; 2]; 1 << u16::BITS];
        let mut places = Places::new(processes);
        let mut count = |sample: Sample, class| {
            classes[usize::from(cast::<_, u16>(class))][usize::from(sample.address.0 != 0)] += 1;
            if self.count_one(&sample, class, preview, &mut places, &mut totals) {
                let rows = &mut waiting
                    [(sample.address.0 / processes.line_size().bytes()) as usize % QUEUES];
                rows.push(row(&sample, class, stacks.of(&sample)));
                if rows.len() == ROWS_PER_BATCH {
                    let rows = std::mem::replace(rows, Vec::with_capacity(ROWS_PER_BATCH));
                    send(Batch { rows, ..Batch::default() });
                }
            } else {
                stacks.pass(&sample);
            }
        };
        for segment in &self.survey.segments {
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

    /// Returns whether the sample is on a shared line.
    #[inline]
    fn count_one(
        &self,
        sample: &Sample,
        class: Class,
        preview: &Preview,
        places: &mut Places,
        totals: &mut Batch,
    ) -> bool {
        let Sample { pid, time, code, address, .. } = *sample;
        totals.time = totals.time.max(time);
        let fates = &mut totals.hardware_samples;
        fates.total += 1;
        if !is_access(sample, class) {
            *if class.op() == Op::Other {
                &mut fates.not_admitted
            } else {
                &mut fates.unresolved
            } += 1;
            return false;
        }
        let (pair, has_mapping) = places.pair(pid, address, time);
        let is_mapped = match (address.is_kernel(), code.is_kernel()) {
            (false, false) => has_mapping && places.pair(pid, code, time).1,
            (true, true) => self.survey.kernel_maps(address) && self.survey.kernel_maps(code),
            // As in perf, the kernel's accesses to user memory count as unmapped.
            _ => false,
        };
        totals.hardware.nomap += u64::from(!is_mapped);
        let is_shared = preview.shared.contains(&pair);
        *if is_shared { &mut fates.on_lines } else { &mut fates.not_admitted } += 1;
        is_shared
    }
}

fn row(sample: &Sample, class: Class, stack: Option<Stack>) -> SampleRow {
    let Sample { pid, tid, cpu, time, code, address, cycles, physical, .. } = *sample;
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

fn is_access(sample: &Sample, class: Class) -> bool {
    class.op() != Op::Other && sample.address.0 != 0
}
