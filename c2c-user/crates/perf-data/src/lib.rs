//! Reads `perf.data` recordings as batches of observations.
//!
//! Records are not in time order, and a line's early samples come before anything shows that it is
//! shared. So the file is streamed three times, and no sample is kept: once for the processes and
//! their mappings, once to find the shared lines, and once to count.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod attr;
mod classes;
mod count;
mod features;
mod mappings;
mod metadata;
mod perf_file;
mod records;
mod sideband;
mod stacks;

use std::path::Path;

use anyhow::{Result, ensure};
use c2c_model::{Batch, Event, Geometry, Inspector, Processes, Run, RunOrigin, SampleSource, Text};
use count::{Prescan, SamplePasses};
use indicatif::ProgressBar;
use metadata::Metadata;
use perf_file::PerfFile;
pub use perf_file::check_magic;
pub use stacks::MAX_FRAMES;
use stacks::{ARM64, StackReader, X86_64};

const PASSES: u64 = 3;

/// A recording that has been read twice, so that all but its counts are known. [`Self::count`]
/// makes the last pass.
pub struct RecordingReader {
    samples: SamplePasses,
    events: Vec<Event>,
    processes: Processes,
    prescan: Prescan,
    /// The size of the processor's ring of branches, if stacks are to be stitched.
    ring: Option<u64>,
}

impl RecordingReader {
    /// Makes the first two passes. `path` is a file, or the directory that `perf record --threads`
    /// or `--kcore` writes.
    pub fn open(path: &Path, progress: ProgressBar) -> Result<Self> {
        let perf_file = PerfFile::open(path)?;
        progress.set_length(PASSES.saturating_mul(perf_file.data_bytes()));
        let (metadata, events) = Metadata::read(&perf_file, &progress)?;
        let mut processes = Processes::new(metadata.features.line_size);
        events.iter().for_each(|event| processes.apply(event));
        let samples = SamplePasses { perf_file, metadata, progress };
        let prescan = samples.prescan(&processes)?;
        ensure!(prescan.has_accesses, samples.metadata.why_no_memory_samples(prescan.unreadable));
        Ok(Self { samples, events, processes, prescan, ring: None })
    }

    /// Describes the recorded run, with `name` as its target.
    pub fn run(&self, name: Text) -> Run {
        let (metadata, prescan) = (&self.samples.metadata, &self.prescan);
        let features = &metadata.features;
        let has_ibs = metadata.attrs.names().any(|name| name.starts_with("ibs_op"));
        let source = match (features.is_arm, features.is_amd || has_ibs) {
            (true, _) => SampleSource::Spe,
            (false, true) => SampleSource::Ibs,
            (false, false) => SampleSource::Pebs,
        };
        Run {
            target: name,
            started: prescan.start,
            // A recording does not give the size of a page.
            geometry: Geometry { line: features.line_size, ..Geometry::default() },
            from_recording: true,
            sources: vec![source],
            events: metadata.attrs.names().cloned().collect(),
            topology: features.topology(),
            notes: metadata.notes(prescan.unreadable),
            cannot_report_hitm: features.cannot_report_hitm,
            host: features.host.clone(),
            date: features.date_of(prescan.start),
            throttles: metadata.most_throttles(),
            ..Run::default()
        }
    }

    pub fn origin(&self) -> RunOrigin {
        self.samples.metadata.origin()
    }

    /// Returns a sentence for the user if the recording could not be read in full.
    pub fn damage(&self) -> Option<String> {
        self.samples.metadata.damage(self.prescan.unreadable)
    }

    /// Makes later samples continue with the calls that earlier ones saw, as `--stitch-lbr` does.
    pub fn stitch(&mut self) {
        let Metadata { attrs, features, .. } = &self.samples.metadata;
        self.ring = features.most_branches.filter(|_| attrs.can_be_stitched());
        if self.ring.is_none() {
            log::warn!(
                "--stitch-lbr changes nothing here: it needs `perf c2c record --call-graph lbr`, with Linux and perf 5.7 or later"
            );
        }
    }

    /// Makes the third pass, and gives its observations to `observe`.
    pub fn count(
        self,
        unwinder: &mut dyn Inspector,
        mut observe: impl FnMut(&Batch),
    ) -> Result<()> {
        let Self { samples, events, processes, prescan, ring } = self;
        observe(&Batch { events, ..Batch::default() });
        let registers = if samples.metadata.features.is_arm { ARM64 } else { X86_64 };
        let stacks = StackReader::new(&processes, unwinder, registers, ring);
        samples.count(&prescan, &processes, stacks, observe)
    }
}
