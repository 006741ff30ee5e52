//! Gathers the [`Evidence`] of a profile.

mod blind_hardware;
mod lines;
mod summary;
mod types;

use std::cmp::Reverse;

use c2c_model::{MemoryLine, Run, SampleSource, Site, map_in_parallel_with};
use c2c_report::caveats::Limits;
use c2c_report::{Part, Thread};
use lines::{LineBuilder, Wanted};
use rustc_hash::{FxHashMap, FxHashSet};
pub use types::{Evidence, LineEvidence, PartEvidence, busiest_instructions};

use crate::count::SampleTally;
use crate::profile::Profile;
use crate::waste::{LinePricer, Operands, PricedPart, Pricing, SampleReader, parts};

/// Data is named for no more parts than this, and the live view lists no more.
const MAX_NAMED_PARTS: usize = 500;
const MAX_SPLIT_LOCKS: usize = 3;

/// How much a report lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Full,
    /// The live view lists less, since an array's hottest lines keep changing, and each is named.
    Live,
}

/// Gathers the evidence of one of a profile's tallies.
pub fn gather(
    profile: &Profile,
    tally: &SampleTally,
    run: &Run,
    detail: Detail,
    operands: Operands,
) -> Evidence {
    let (watched, period) = (&profile.watched, profile.timer_period);
    let samples = SampleReader { operands, are_from_ibs: run.sources.contains(&SampleSource::Ibs) };
    let pricing = Pricing::new(tally, watched, period);
    let max_lines = if detail == Detail::Full { 16 } else { 4 };
    let mut parts = parts(&LinePricer { tally, watched, pricing, samples, period }, max_lines);
    if detail == Detail::Live {
        parts.iter_mut().skip(MAX_NAMED_PARTS).for_each(|part| part.lines.clear());
    }
    let mut summary = summary::of(profile, tally, run);
    let wanted = wanted(&parts, tally, detail, profile);
    let new = || LineBuilder::new(&summary, operands);
    let rows = wanted.iter().map(|it| it.tally.rows.len()).sum();
    let (mut lines, _) = map_in_parallel_with(&wanted, rows, new, LineBuilder::line);
    let mut pairs = FxHashMap::default();
    for LineEvidence { id, line, .. } in &mut lines {
        let next = pairs.len() as u32;
        line.pair = Some(*pairs.entry(id.pair(profile.line_size())).or_insert(next));
    }
    let ids: FxHashSet<_> = lines.iter().flat_map(|it| it.line.thread_ids()).collect();
    let name = |tid| tally.threads.get(&tid)?.name.clone();
    summary.threads =
        ids.into_iter().map(|(pid, tid)| Thread { pid, tid, name: name(tid) }).collect();
    summary.threads.sort_by_key(|thread| (thread.pid, thread.tid));

    let indexes = FxHashMap::from_iter(wanted.iter().zip(0..).map(|(it, index)| (it.id, index)));
    let history = profile.timeline.divide(tally, run.timer_period.is_some());
    let parts = parts.into_iter().map(|part| {
        let timeline = summary::rates(history(&part.ids), &summary, run);
        let (own, others): (Vec<_>, _) = part.lines.iter().partition(|line| line.has_evidence);
        let was_confirmed = |id| watched.of_line(id).is_some_and(|it| it.ever_confirmed);
        let paths =
            part.paths.into_values().map(|(key, seen)| (key.path().cloned().collect(), seen));
        PartEvidence {
            sum: Part { timeline, ..part.sum },
            lines: own.iter().map(|line| indexes[&line.id]).collect(),
            stand_in: others.first().map(|line| (indexes[&line.id], was_confirmed(line.id))),
            paths: paths.collect(),
            pool: part.pool,
            saved_in: None,
        }
    });
    let parts = parts.collect();
    let Run { throttled, blind, .. } = run.clone();
    let limits = Some(Limits { unresolved: tally.unresolved, throttled, blind });
    Evidence { summary, lines, parts, max_lines, split_locks: split_locks(tally), limits }
}

/// Chooses the lines that a report may list: those of the parts, and for perf's tables every line
/// with a HITM and the other half of its pair.
fn wanted<'a>(
    parts: &'a [PricedPart],
    tally: &'a SampleTally,
    detail: Detail,
    profile: &Profile,
) -> Vec<Wanted<'a>> {
    let has_room = detail == Detail::Full || parts.len() < MAX_NAMED_PARTS;
    let shared = tally.lines.iter().filter(|(_, line)| has_room && line.transfers > 0);
    let halves = shared.flat_map(|(id, _)| [*id, id.partner(profile.line_size())]);
    let mut tabled: FxHashSet<MemoryLine> = halves.collect();
    let mut wanted = Vec::new();
    for (rank, part) in parts.iter().enumerate() {
        wanted.extend(part.lines.iter().map(|line| Wanted {
            id: line.id,
            tally: line.tally,
            cost: Some(line),
            with_data: rank < MAX_NAMED_PARTS,
            is_tabled: tabled.remove(&line.id),
        }));
    }
    wanted.extend(tabled.into_iter().filter_map(|id| {
        let tally = tally.lines.get(&id)?;
        Some(Wanted { id, tally, cost: None, with_data: false, is_tabled: true })
    }));
    wanted.sort_by_key(|it| (Reverse(it.tally.transfers), it.id));
    let others = wanted.iter_mut().filter(|it| it.cost.is_none() && it.tally.transfers > 0);
    others.take(MAX_NAMED_PARTS.saturating_sub(parts.len())).for_each(|it| it.with_data = true);
    wanted
}

/// Returns the worst of the locked accesses that straddle two lines. They are slow with one thread.
fn split_locks(tally: &SampleTally) -> Vec<(Site, f64)> {
    let mut sites = Vec::from_iter(tally.sites.iter().filter(|(_, it)| it.split_locks > 0));
    sites.sort_by_key(|(site, it)| (Reverse(it.split_locks), site.place));
    let percent = |periods| 100.0 * periods as f64 / tally.periods.max(1) as f64;
    let worst = sites.into_iter().take(MAX_SPLIT_LOCKS);
    worst.map(|(site, it)| (site.clone(), percent(it.split_locks))).collect()
}
