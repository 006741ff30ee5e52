//! The two passes over the samples.

use anyhow::Result;
use c2c_ebpf::class::Op;
use indicatif::ProgressBar;
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use rustc_hash::FxHashSet;

use super::attr::Sample;
use super::container::Container;
use super::survey::Survey;
use crate::model::{Address, Batch, Row, Sampled, Time};
use crate::profile::{Processes, Profile, Spot};

const ROWS_PER_BATCH: usize = 1024;

pub struct Samples<'a> {
    pub container: &'a Container,
    pub survey: &'a Survey,
    pub progress: &'a ProgressBar,
}

/// What must be known before counting starts.
pub struct Preview {
    /// The 128-byte pairs of lines with a HITM or a peer hit.
    shared: FxHashSet<Spot>,
    pub start: Time,
    pub unreadable: u64,
}

impl Samples<'_> {
    /// Returns how many could not be read.
    fn for_each(&self, mut visit: impl FnMut(Sample)) -> Result<u64> {
        let mut unreadable = 0;
        self.container.for_each_record(self.progress, |record| {
            if record.kind == PERF_RECORD_SAMPLE {
                match self.survey.attrs.sample(record.body) {
                    Some(sample) => visit(sample),
                    None => unreadable += 1,
                }
            }
        })?;
        Ok(unreadable)
    }

    pub fn preview(&self, processes: &Processes) -> Result<Preview> {
        let (mut shared, mut start) = (FxHashSet::default(), Time(u64::MAX));
        let unreadable = self.for_each(|sample| {
            start = start.min(sample.time);
            if sample.class.proves_sharing() && is_access(&sample) {
                shared.insert(processes.line(sample.pid, sample.address, sample.time).pair());
            }
        })?;
        Ok(Preview { shared, start, unreadable })
    }

    /// Every sample goes into the totals, and those on shared lines get rows too.
    pub fn count(&self, preview: &Preview, profile: &mut Profile) -> Result<()> {
        let mut batch = Batch::default();
        batch.hardware_samples.lost = self.survey.lost() + preview.unreadable;
        batch.hardware_samples.total = batch.hardware_samples.lost;
        self.for_each(|sample| {
            self.count_one(&sample, preview, profile.processes(), &mut batch);
            if batch.rows.len() == ROWS_PER_BATCH {
                profile.add(&std::mem::take(&mut batch));
            }
        })?;
        profile.add(&batch);
        Ok(())
    }

    fn count_one(
        &self,
        sample: &Sample,
        preview: &Preview,
        processes: &Processes,
        batch: &mut Batch,
    ) {
        let Sample { pid, tid, cpu, time, code, address, class, .. } = *sample;
        batch.time = batch.time.max(time);
        batch.hardware.count(class, address.0 != 0, 1);
        let fates = &mut batch.hardware_samples;
        fates.total += 1;
        if !is_access(sample) {
            *if class.op() == Op::Other {
                &mut fates.not_admitted
            } else {
                &mut fates.unresolved
            } += 1;
            return;
        }
        let is_mapped = |address: Address| match address.is_kernel() {
            true => self.survey.kernel_maps(address),
            false => processes.mapping(pid, address, time).is_some(),
        };
        // As in perf, the kernel's accesses to user memory count as unmapped.
        let same_mode = address.is_kernel() == code.is_kernel();
        batch.hardware.nomap += u64::from(!(same_mode && is_mapped(address) && is_mapped(code)));
        if !preview.shared.contains(&processes.line(pid, address, time).pair()) {
            fates.not_admitted += 1;
            return;
        }
        fates.on_lines += 1;
        let physical = Some(sample.physical).filter(|physical| physical.0 != 0);
        batch.rows.push(Row {
            pid,
            tid,
            cpu,
            first: time,
            last: time,
            code,
            stack: sample.stack(),
            returns: None,
            count: 1,
            in_parallel: 0,
            sampled: Sampled::Hardware { address, class, cycles: sample.cycles.into(), physical },
        });
    }
}

fn is_access(sample: &Sample) -> bool {
    sample.class.op() != Op::Other && sample.address.0 != 0
}
