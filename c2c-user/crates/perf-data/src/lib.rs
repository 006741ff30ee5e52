//! Reads `perf.data` recordings as batches of observations.
//!
//! Records are not in time order, and a line's early samples come before anything shows that it is
//! shared. So the file is streamed three times, and no sample is kept: once for the processes and
//! their mappings, once to find the shared lines, and once to count.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod attr;
mod classes;
mod container;
mod count;
mod features;
mod places;
mod records;
mod sideband;
mod stacks;
mod survey;

use std::path::Path;

use anyhow::{Result, ensure};
use c2c_model::{Batch, Event, Geometry, Inspector, Processes, Run, RunOrigin, SampleSource, Text};
use container::Container;
pub use container::check_magic;
use count::{Preview, Samples};
use indicatif::ProgressBar;
pub use stacks::MAX_FRAMES;
use stacks::{Registers, Stacks};
use survey::Survey;

const PASSES: u64 = 3;

/// A recording that has been read twice, so that all but its counts are known.
pub struct RecordingReader {
    container: Container,
    survey: Survey,
    events: Vec<Event>,
    processes: Processes,
    preview: Preview,
    /// The size of the processor's ring of branches, if stacks are to be stitched.
    ring: Option<u64>,
    progress: ProgressBar,
}

impl RecordingReader {
    /// `path` is a file, or the directory that `perf record --threads` or `--kcore` writes.
    pub fn open(path: &Path, progress: ProgressBar) -> Result<Self> {
        let container = Container::open(path)?;
        progress.set_length(PASSES.saturating_mul(container.data_bytes()));
        let mut survey = Survey::take(&container, &progress)?;
        let events = survey.take_events();
        let mut processes = Processes::new(survey.features.line_size);
        events.iter().for_each(|event| processes.apply(event));
        let samples = Samples { container: &container, survey: &survey, progress: &progress };
        let preview = samples.preview(&processes)?;
        ensure!(preview.has_accesses, "{}", survey.why_no_memory_samples(preview.unreadable));
        Ok(Self { container, survey, events, processes, preview, ring: None, progress })
    }

    pub fn run(&self, name: Text) -> Run {
        let Self { survey, preview, .. } = self;
        let features = &survey.features;
        let source = match &features.processor {
            _ if features.is_arm => SampleSource::Spe,
            Some(processor) if processor.vendor == "AuthenticAMD" => SampleSource::Ibs,
            _ if survey.attrs.names().any(|name| name.starts_with("ibs_op")) => SampleSource::Ibs,
            _ => SampleSource::Pebs,
        };
        Run {
            target: name,
            started: preview.start,
            // A recording does not give the size of a page.
            geometry: Geometry { line: features.line_size, ..Geometry::default() },
            from_recording: true,
            sources: vec![source],
            events: survey.attrs.names().cloned().collect(),
            topology: features.topology(),
            notes: survey.notes(preview.unreadable),
            cannot_report_hitm: features.cannot_report_hitm(),
            host: features.host.clone(),
            date: features.date_of(preview.start),
            throttles: survey.most_throttles(),
            ..Run::default()
        }
    }

    pub fn origin(&self) -> RunOrigin {
        self.survey.origin()
    }

    pub fn damage(&self) -> Option<String> {
        self.survey.damage(self.preview.unreadable)
    }

    /// Has later samples go on with the calls that earlier ones saw, as `--stitch-lbr` does.
    pub fn stitch(&mut self) {
        let Survey { attrs, features, .. } = &self.survey;
        self.ring = features.most_branches.filter(|_| attrs.can_be_stitched());
        if self.ring.is_none() {
            log::warn!(
                "--stitch-lbr changes nothing here: it needs `perf c2c record --call-graph lbr`, with Linux and perf 5.7 or later"
            );
        }
    }

    /// The third pass.
    pub fn count(
        self,
        unwinder: &mut dyn Inspector,
        mut observe: impl FnMut(&Batch),
    ) -> Result<()> {
        let Self { container, survey, events, processes, preview, ring, progress } = self;
        observe(&Batch { events, ..Batch::default() });
        let samples = Samples { container: &container, survey: &survey, progress: &progress };
        let registers = if survey.features.is_arm { Registers::ARM64 } else { Registers::X86_64 };
        let stacks = Stacks::new(&processes, unwinder, registers, ring);
        samples.count(&preview, &processes, stacks, observe)
    }
}
