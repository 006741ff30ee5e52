//! Writes that achieve little or nothing.

use std::collections::BTreeSet;

use c2c_model::{AccessKind, Verdict};

use super::Case;
use super::cause::{Cause, clashes};
use super::parts::{Part, hits};
use c2c_report::{Access, Cure, Remedy};

/// Fewer could be chance.
const MIN_UNCHANGED: u64 = 10;
/// A mark is made by one instruction, or by two copies of it.
const MAX_SILENT_WRITES: usize = 2;
/// Of a line's writes. The rest would keep it moving.
const NEARLY_ALL: f64 = 0.9;

/// If nearly all of the lines' writes store what is there already.
pub fn silent(case: &Case) -> Option<Cure> {
    let writes = || case.parts().flat_map(Part::writes);
    let sum = |count: fn(&Access) -> u32| writes().map(|it| u64::from(count(it))).sum::<u64>();
    let (unchanged, changed) = (sum(|it| it.unchanged_hits), sum(|it| it.changed_hits));
    // A window's first write to each byte has nothing to be compared with, so an instruction's other
    // writes speak for that one.
    let repeats: Vec<_> =
        writes().filter(|it| it.unchanged_hits > 0).map(|it| it.code_address).collect();
    let theirs = hits(writes().filter(|it| repeats.contains(&it.code_address)));
    let share = unchanged as f64 / (unchanged + changed).max(1) as f64;
    // Sums that stand still do so by the chance of their input, and a layout is the surer cure.
    let is_read_too =
        hits(case.parts().filter(|it| it.is_written()).flat_map(|it| it.of_kind(AccessKind::Load)))
            >= theirs / 2;
    let are_several = BTreeSet::from_iter(&repeats).len() > MAX_SILENT_WRITES;
    let is_chance = (is_read_too || are_several) && case.finding.verdict == Verdict::FalseSharing;
    let is_silent = !is_chance
        && unchanged >= MIN_UNCHANGED.max(theirs / 3)
        && share * theirs as f64 >= NEARLY_ALL * hits(writes()) as f64;
    let (part, access) = (case.parts().flat_map(|part| part.writes().map(move |it| (part, it))))
        .max_by_key(|(_, access)| access.unchanged_hits)
        .filter(|(part, _)| is_silent && !part.is_lock())?;
    let place = access.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
    let text = format!(
        "{:.0}% of the writes to {} that could be compared stored what was there already, and \
         each still takes the line from the other CPUs. Test first: load it{place}, and write \
         only if it differs.",
        (100.0 * share).floor(),
        part.without_indexes()
    );
    Some(Cure::new(Remedy::TestFirst, text))
}

/// If the only written field is one that nobody was seen to read.
pub fn unread(case: &Case) -> Option<Cure> {
    let [part] = Vec::from_iter(case.parts().filter(|part| part.is_written()))[..] else {
        return None;
    };
    let is_field = matches!(clashes(case).first()?.cause, Cause::Fields(_) | Cause::Variables);
    let only_stores = part.accesses.iter().all(|access| access.kind == Some(AccessKind::Store));
    let text = format!(
        "no thread was seen to read {part}. If it need not be fresh, write it less often, or \
         remove the write."
    );
    (is_field && only_stores && hits(part.writes()) > 0)
        .then(|| Cure::new(Remedy::RemoveWrite, text))
}

/// Whether a part has nearly all of its line's writes.
pub fn has_all(part: &Part) -> bool {
    let all = hits(part.line.accesses.iter().filter(|access| access.writes()));
    all > 0 && hits(part.writes()) as f64 >= NEARLY_ALL * all as f64
}
