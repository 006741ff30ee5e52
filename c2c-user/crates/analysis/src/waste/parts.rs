//! Adds up the costs of the lines that belong together whatever their names are.

use std::cmp::Ordering;

use c2c_model::{MemoryLine, Site, map_in_parallel};
use c2c_report::{Cost, Part};
use rustc_hash::{FxHashMap, FxHashSet};

use super::line::{LineCost, LinePricer};
use crate::constants::{CONFIRMING_HITMS, MIN_THREAD_SAMPLES, MIN_WASTE, VISITS_TO_STAND_ALONE};
use crate::count::{AccessKey, CallerSites, LineTally};

/// An instruction, with its callers by frame pointers and without them.
type PathKey<'a> = (&'a Site, &'a Option<CallerSites>, &'a Option<CallerSites>);

/// A [`Part`], with the lines that went into it.
#[derive(Default)]
pub struct PricedPart<'a> {
    pub sum: Part,
    /// Its worst lines, of those that have evidence of their own. Failing any, it is its worst
    /// line.
    pub lines: Vec<LineCost<'a>>,
    /// All its lines.
    pub ids: Vec<MemoryLine>,
    /// Each path that reached its lines, with one of that path's rows and the weight of them all.
    pub paths: FxHashMap<PathKey<'a>, (&'a AccessKey, u64)>,
    /// Unless it stands alone, these are the class and the path that it is pooled by.
    pub pool: Option<(usize, Vec<Site>)>,
    /// Whether no window has confirmed its lines, and nothing says what a layout would save.
    is_open: bool,
}

/// Returns the parts that may end up in a finding, worst first, each with at most `max_lines`.
pub fn parts<'a>(pricer: &LinePricer<'a>, max_lines: usize) -> Vec<PricedPart<'a>> {
    let tally = pricer.tally;
    let lines = Vec::from_iter(&tally.lines);
    let price = |&(&id, line): &_| pricer.line(id, line).map(Box::new);
    let (mut parts, mut classes) = (Vec::new(), FxHashMap::default());
    let mut pools = FxHashMap::<_, PricedPart>::default();
    for line in map_in_parallel(&lines, tally.row_count(), price).into_iter().flatten() {
        let is_decided = line.cost.false_share().is_some();
        let is_hot = line.tally.windows >= VISITS_TO_STAND_ALONE || tally.is_hot(line.tally);
        if is_hot && is_decided && line.has_evidence {
            parts.push_mut(PricedPart::default()).add(*line);
            continue;
        }
        let is_open = line.tally.confirmed_windows == 0 && !is_decided;
        // One lock function serves globals and the heap alike, which are not one object.
        let (class, next) =
            ((line.id.owner, line.tally.place.may_be_global(), is_open), classes.len());
        let pool = (*classes.entry(class).or_insert(next), main_path(line.tally, &line.site));
        let new =
            |pool: &_| PricedPart { pool: Some(Clone::clone(pool)), is_open, ..Default::default() };
        pools.entry(pool).or_insert_with_key(new).add(*line);
    }
    parts.extend(pools.into_values());
    keep_those_that_may_matter(&mut parts);
    for PricedPart { lines, .. } in &mut parts {
        lines.sort_by(|a, b| b.has_evidence.cmp(&a.has_evidence).then(worst_line_first(a, b)));
        let with_evidence = lines.partition_point(|line| line.has_evidence);
        lines.truncate(with_evidence.clamp(1, max_lines));
    }
    let first = |part: &PricedPart| part.lines.first().map(|line| line.id);
    parts.sort_by(|a, b| a.sum.worst_first(&b.sum).then(first(a).cmp(&first(b))));
    parts
}

/// Returns a cost as a multiple of the least that is reported. Two stalled threads are little of a
/// large machine, so each thread counts by itself. An unconfirmed cost has to be ten times as high.
pub fn importance(cost: &Cost, is_confirmed: bool) -> f64 {
    let of_thread = cost.worst_share(MIN_THREAD_SAMPLES, |thread| thread.waste).unwrap_or(0.0);
    let least = if is_confirmed { MIN_WASTE } else { 10.0 * MIN_WASTE };
    of_thread.max(cost.waste.all.estimate / 100.0) / least
}

/// Names can only pool the parts that have an instruction or a call in common. So a part is not
/// worth naming if all those together are too small to report.
fn keep_those_that_may_matter(parts: &mut Vec<PricedPart>) {
    let size = |PricedPart { sum, is_open, .. }: &PricedPart| {
        importance(&sum.cost, !is_open).max(sum.cost.hitms.all.estimate / CONFIRMING_HITMS as f64)
    };
    let mut sums = FxHashMap::<Site, f64>::default();
    for (part, size) in parts.iter().map(|part| (part, size(part))) {
        part.sites().into_iter().for_each(|site| *sums.entry(site).or_default() += size);
    }
    parts.retain(|part| part.sites().into_iter().any(|site| sums[&site] >= 1.0));
}

/// Returns an instruction, and the callers with which it was most often seen on a line.
fn main_path(line: &LineTally, site: &Site) -> Vec<Site> {
    let mut paths = FxHashMap::default();
    add_paths(&mut paths, line, |key| key.site == *site && key.calls().next().is_some());
    let commonest = paths.into_values().max_by_key(|(_, weight)| *weight);
    commonest.map_or_else(|| vec![site.clone()], |(key, _)| key.path().cloned().collect())
}

fn add_paths<'a>(
    paths: &mut FxHashMap<PathKey<'a>, (&'a AccessKey, u64)>,
    line: &'a LineTally,
    is_wanted: impl Fn(&AccessKey) -> bool,
) {
    for (key, row) in line.rows.iter().filter(|(key, _)| is_wanted(key)) {
        let (_, weight) = paths.entry((&key.site, &key.callers, &key.returns)).or_insert((key, 0));
        *weight += row.samples + row.watch_hits;
    }
}

fn worst_line_first(a: &LineCost, b: &LineCost) -> Ordering {
    let by_hitms = b.tally.transfers.cmp(&a.tally.transfers);
    b.periods.total_cmp(&a.periods).then(by_hitms).then(a.id.cmp(&b.id))
}

impl<'a> PricedPart<'a> {
    /// The line that evicted lines are totalled in has no rows, and so only the path of its pool.
    fn sites(&self) -> FxHashSet<Site> {
        let of_rows = self.paths.values().flat_map(|(key, _)| key.path());
        of_rows.chain(self.pool.iter().flat_map(|(_, path)| path)).cloned().collect()
    }

    fn add(&mut self, line: LineCost<'a>) {
        self.sum.line_count += 1;
        self.sum.evidence += line.tally.counts();
        self.sum.cost += &line.cost;
        add_paths(&mut self.paths, line.tally, |_| true);
        self.ids.push(line.id);
        self.lines.push(line);
    }
}
