//! Makes a report's findings from evidence and names.
//!
//! Every report goes the same way: the analysis gives evidence, its names are looked up in one
//! batch, and `find` makes findings from the two. [`report`] starts from a profile, and
//! [`name_later`] from a saved report. No other crate sets a verdict.
//!
//! This crate is private to c2c-live, and its interface may change in any release.

mod binaries;
mod causes;
mod figures;
mod find;
mod group;
mod layout;
mod lines;
mod listings;
mod notes;
mod parts;
mod passages;
mod pools;
mod saved;
#[cfg(test)]
mod tests;
mod verdict;

use c2c_analysis::{Detail, Profile, SampleTally, gather};
use c2c_model::{NameBatch, NameTable, Run};
use c2c_report::Report;
use find::find;
use rustc_hash::FxHashMap;
pub use saved::origin;
pub use verdict::verdict_of_runs;

const NOTHING_KEPT: &str = "This snapshot has no build ids, so no debug file can be matched to it. \
    Record it again with this release, from binaries linked with -Wl,--build-id.";

/// Adds the names of a batch to a table, and leaves alone those that the table has already.
pub type LookUp<'a> = &'a dyn Fn(&NameBatch, &mut NameTable);

/// Makes the report on one of a profile's tallies. `names` may start with some names, as a replay's
/// does, and ends with all that were looked up.
pub fn report(
    profile: &Profile,
    tally: &SampleTally,
    run: &Run,
    detail: Detail,
    names: &mut NameTable,
    look_up: LookUp,
) -> Report {
    // A hardware sample does not say how many bytes it accessed, but its instruction does.
    let undecoded = NameBatch { code: profile.hardware_code(tally), ..NameBatch::default() };
    if !undecoded.code.is_empty() {
        look_up(&undecoded, names);
    }
    let decoded = undecoded.code.into_iter().map(|code| (code, names.name(Some(code))));
    let operands =
        FxHashMap::from_iter(decoded.map(|(code, it)| (code, (it.operand_size, it.operand_kind))));
    let operand = |code: &_| operands.get(code).copied().unwrap_or_default();

    let evidence = gather(profile, tally, run, detail, &operand);
    look_up(&evidence.batch(), names);
    find(evidence, names)
}

/// Makes a saved report's findings again, with the names that its own machine had no debug files
/// for. No name that it has is lost.
pub fn name_later(mut report: Report, look_up: LookUp) -> Report {
    if report.binaries.iter().all(|binary| binary.build_id.is_none()) {
        let is_news = !report.lines.is_empty() && !report.notes.contains(&NOTHING_KEPT.into());
        report.notes.extend(is_news.then(|| NOTHING_KEPT.into()));
        return report;
    }
    let (mut evidence, saved) = saved::reopen(report);
    let mut names = saved.final_names();
    look_up(&evidence.batch(), &mut names);
    saved.fill_in(&mut names, &mut evidence.summary);
    find(evidence, &names)
}
