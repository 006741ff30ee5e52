//! Who takes a line's lock, or calls the library that uses the line.

use std::cmp::Reverse;

use c2c_model::{Text, prose_list, releases_lock};
use c2c_report::{Access, Line};

use crate::names::bare;

const MAX_CALLERS: usize = 3;
/// Locks need this share of a line's samples or of its hits. With less, the finding is about the
/// line's other accesses.
const MIN_IN_LOCKS: f64 = 0.2;
const MIN_IN_LIBRARIES: f64 = 0.5;

/// Names the functions that use a line through a lock or a library, if that is its main use. An
/// example is "`table.lock`, taken in `table_insert` (table.c:10)".
pub fn callers(line: &Line) -> Option<String> {
    let total = Access::weight(&line.accesses);
    let indirect: Vec<_> = line.accesses.iter().filter(|it| it.via.is_some()).collect();
    let in_lock: Vec<_> = indirect.iter().copied().filter(|it| it.in_lock).collect();
    let share_of = |accesses: &[&Access]| share(Access::weight(accesses.iter().copied()), total);
    let is_lock = share_of(&in_lock) >= MIN_IN_LOCKS;
    let accesses = match is_lock {
        true => without_releases(in_lock),
        false => Some(indirect).filter(|it| share_of(it) >= MIN_IN_LIBRARIES)?,
    };

    let fields = ranked(&accesses, total, |access| access.field_text());
    let mut functions = ranked(&accesses, total, |access| Some(access.frame()?.function()));
    let more = functions.len().saturating_sub(MAX_CALLERS);
    functions.truncate(MAX_CALLERS);
    let named = functions.iter().map(|(function, accesses)| {
        let function = bare(function);
        match ranked(accesses, total, |access| access.source.clone()).first() {
            Some((source, _)) => format!("`{function}` ({source})"),
            None => format!("`{function}`"),
        }
    });
    let named = prose_list(named.chain((more > 0).then(|| format!("{more} more"))))?;
    let fields = fields.iter().take(MAX_CALLERS).map(|(field, _)| format!("`{field}`"));
    let subject = prose_list(fields).or_else(|| is_lock.then(|| "a lock".into()));
    let verb = if is_lock { "taken in" } else { "used from" };
    Some(format!("{}{verb} {named}", subject.map(|it| it + ", ").unwrap_or_default()))
}

fn without_releases(accesses: Vec<&Access>) -> Vec<&Access> {
    let releases = |access: &Access| {
        let via = access.via.as_deref().unwrap_or_default();
        via.iter().any(|it| it.symbol.as_deref().is_some_and(releases_lock))
    };
    let taking: Vec<_> = accesses.iter().copied().filter(|access| !releases(access)).collect();
    if taking.is_empty() { accesses } else { taking }
}

/// Groups accesses by a name, commonest first.
fn ranked<'a>(
    accesses: &[&'a Access],
    total: (u64, u64),
    name: impl Fn(&Access) -> Option<Text>,
) -> Vec<(Text, Vec<&'a Access>)> {
    let mut groups = Access::ranked_by(accesses.iter().copied(), name);
    groups.sort_by_cached_key(|(name, group)| {
        (Reverse((1e6 * share(Access::weight(group.iter().copied()), total)) as u64), name.clone())
    });
    groups
}

/// Returns the share of the samples or that of the hits, whichever is greater.
fn share(part: (u64, u64), total: (u64, u64)) -> f64 {
    let of = |part: u64, all: u64| part as f64 / all.max(1) as f64;
    of(part.0, total.0).max(of(part.1, total.1))
}
