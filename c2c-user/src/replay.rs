//! Judges a journal's observations again.

use std::io::Read;

use anyhow::Result;
use c2c_analysis::Profile;
use c2c_journal::{Ending, Reader};
use c2c_model::RunOrigin;
use c2c_names::{self as names, Names};
use c2c_snapshot::Snapshot;
use c2c_snapshot::assemble::assemble;

pub fn replay(journal: impl Read, options: names::Options) -> Result<Snapshot> {
    let reader = Reader::new(journal)?;
    let mut profile = Profile::new(reader.run());
    let Ending { began, mut run, names } = reader.replay(|it| profile.observe(it))?;
    profile.finish();
    run.date.get_or_insert(began);
    if names.is_none() {
        let seconds = profile.totals().duration().as_secs_f64();
        let note = format!("The journal is cut off, so only its first {seconds:.1} s are counted.");
        log::warn!("warning: {note}");
        run.notes.push(note.into());
        // The gate must not pass a run of which it has seen only a part.
        run.blind = Some("The journal lacks the end of its run.".into());
    }
    let from_files = Names::new(names::Options {
        origin: RunOrigin::Journal { began },
        geometry: run.geometry,
        ..options
    });
    let names = names.unwrap_or_default();
    Ok(from_files.with_downloads(|| assemble(&profile, &run, &names.or(&from_files))))
}
