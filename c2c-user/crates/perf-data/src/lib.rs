//! Reads `perf.data` recordings into a profile.
//!
//! Records are not in time order, and a line's early samples come before anything shows that it is
//! shared. So the file is streamed three times, and no sample is kept: once for the processes and
//! their mappings, once to find the shared lines, and once to count.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod attr;
mod container;
mod count;
mod features;
mod records;
mod sideband;
mod survey;

use std::path::Path;

use anyhow::{Result, bail};
use c2c_analysis::Profile;
use c2c_model::{Batch, Source, Text};
use c2c_names::Origin;
use c2c_snapshot::assemble::Run;
use container::Container;
pub use container::check_magic;
use count::Samples;
use indicatif::ProgressBar;
use survey::Survey;

const PASSES: u64 = 3;

pub struct Recording {
    pub profile: Profile,
    pub run: Run,
    pub origin: Origin,
    pub damage: Option<String>,
}

/// `path` is a file, or the directory that `perf record --threads` or `--kcore` writes.
pub fn read(path: &Path, name: &Text, progress: &ProgressBar) -> Result<Recording> {
    let container = Container::open(path)?;
    progress.set_length(PASSES.saturating_mul(container.data_bytes()));
    let mut survey = Survey::take(&container, progress)?;

    let mut profile = Profile::default();
    profile.add(&Batch { events: survey.take_events(), ..Batch::default() });
    let samples = Samples { container: &container, survey: &survey, progress };
    let preview = samples.preview(profile.processes())?;
    profile.start_at(preview.start);
    samples.count(&preview, &mut profile)?;
    profile.finish();

    let counters = &profile.totals().hardware;
    if counters.loads + counters.stores == 0 {
        bail!("{}", survey.why_no_memory_samples(preview.unreadable));
    }
    let features = &survey.features;
    let source = match &features.processor {
        _ if features.is_arm => Source::Spe,
        Some(processor) if processor.vendor == "AuthenticAMD" => Source::Ibs,
        _ if survey.attrs.names().any(|name| name.starts_with("ibs_op")) => Source::Ibs,
        _ => Source::Pebs,
    };
    let run = Run {
        target: name.clone(),
        from_recording: true,
        sources: vec![source],
        events: survey.attrs.names().cloned().collect(),
        topology: features.topology(),
        notes: survey.notes(preview.unreadable),
        cannot_report_hitm: features.cannot_report_hitm(),
        throttles: survey.most_throttles(),
        ..Run::default()
    };
    Ok(Recording {
        origin: survey.origin(),
        damage: survey.damage(preview.unreadable),
        profile,
        run,
    })
}
