//! Judges a journal's observations again.

use std::io::Read;

use anyhow::Result;
use c2c_analysis::{Detail, Profile};
use c2c_journal::{Ending, Reader};
use c2c_model::{NameBatch, NameTable, RunOrigin};
use c2c_names::{self as names, Names, Patience};
use c2c_report::Report;

/// Returns the report on a journal. Names come from the journal, and else from the files here.
pub fn replay(journal: impl Read, options: names::Options) -> Result<Report> {
    let reader = Reader::new(journal)?;
    let mut profile = Profile::new(reader.run());
    let Ending { began, mut run, names, skipped } = reader.replay(|it| profile.observe(it))?;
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
    if skipped > 0 {
        let why = format!(
            "{skipped} of the journal's entries are of kinds that this c2c-live does not know, and \
             were skipped. Upgrade c2c-live."
        );
        run.blind = Some(why.into());
    }
    let (origin, geometry) = (RunOrigin::Journal { began }, run.geometry);
    let files = Names::new(names::Options { origin, geometry, ..options });
    let look_up = |batch: &NameBatch, table: &mut NameTable| {
        files.look_up(Patience::Downloads)(batch, table);
        // A whole journal has the names that matter, so its binaries are not missed.
        names.iter().for_each(|stored| table.notes.clone_from(&stored.notes));
    };
    let table = &mut names.clone().unwrap_or_default();
    Ok(c2c_findings::report(&profile, profile.totals(), &run, Detail::Full, table, &look_up))
}
