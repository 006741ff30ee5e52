//! Advises on writes that achieve little or nothing.

use std::collections::BTreeSet;

use c2c_model::{AccessKind, Verdict};
use c2c_report::{Access, Cure, Remedy};

use super::conflict::{Relation, conflicts};
use super::facts::Facts;
use super::parts::{LinePart, hits};

/// Fewer unchanged writes than this could be chance.
const MIN_UNCHANGED: u64 = 10;
/// A flag is set by one instruction, or by two copies of it.
const MAX_SILENT_WRITES: usize = 2;
/// A cure has to remove this share of a line's writes, or the rest would keep the line moving.
const NEARLY_ALL: f64 = 0.9;

/// Advises testing before writing, if nearly all of the lines' writes store what is there already.
pub fn silent(facts: &Facts) -> Option<Cure> {
    let writes = || facts.parts().flat_map(LinePart::writes);
    let sum = |count: fn(&Access) -> u32| writes().map(|it| u64::from(count(it))).sum::<u64>();
    let (unchanged, changed) = (sum(|it| it.unchanged_hits), sum(|it| it.changed_hits));
    // A window's first write to each byte has nothing to be compared with, so an instruction's
    // other writes speak for that one.
    let repeats: Vec<_> =
        writes().filter(|it| it.unchanged_hits > 0).map(|it| it.code_address).collect();
    let theirs = hits(writes().filter(|it| repeats.contains(&it.code_address)));
    let share = unchanged as f64 / (unchanged + changed).max(1) as f64;
    // Sums that stand still do so by the chance of their input, and a layout is the surer cure.
    let loads =
        facts.parts().filter(|it| it.is_written()).flat_map(|it| it.of_kind(AccessKind::Load));
    let is_read_too = hits(loads) >= theirs / 2;
    let are_several = BTreeSet::from_iter(&repeats).len() > MAX_SILENT_WRITES;
    let is_chance = (is_read_too || are_several) && facts.finding.verdict == Verdict::FalseSharing;
    let is_silent = !is_chance
        && unchanged >= MIN_UNCHANGED.max(theirs / 3)
        && share * theirs as f64 >= NEARLY_ALL * hits(writes()) as f64;
    let (part, access) = (facts.parts().flat_map(|part| part.writes().map(move |it| (part, it))))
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

/// Advises removing a write, if the only written field is one that nobody was seen to read.
pub fn unread(facts: &Facts) -> Option<Cure> {
    let [part] = Vec::from_iter(facts.parts().filter(|part| part.is_written()))[..] else {
        return None;
    };
    let is_field =
        matches!(conflicts(facts).first()?.relation, Relation::Fields(_) | Relation::Variables);
    let only_stores = part.accesses.iter().all(|access| access.kind == Some(AccessKind::Store));
    let text = format!(
        "no thread was seen to read {part}. If it need not be fresh, write it less often, or \
         remove the write."
    );
    (is_field && only_stores && hits(part.writes()) > 0)
        .then(|| Cure::new(Remedy::RemoveWrite, text))
}

/// Returns whether a part has nearly all of its line's writes.
pub fn has_all(part: &LinePart) -> bool {
    let all = hits(part.line.accesses.iter().filter(|access| access.writes()));
    all > 0 && hits(part.writes()) as f64 >= NEARLY_ALL * all as f64
}
