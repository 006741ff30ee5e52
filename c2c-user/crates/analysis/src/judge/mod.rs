//! From counts and watchpoint results to verdicts and findings.

mod conflicts;
mod group;

use c2c_model::{MemoryLine, Owner, Span};
pub use group::{Group, JudgedLine};
use rustc_hash::FxHashMap;

use crate::count::{AccessKey, AccessTally, Confirmations, LineTally, SampleTally, Site};
use crate::watch::{WatchHistory, WatchResults, Weights};

/// Below this share of the target's time, a finding is noise.
const LEAST_SHARE: f64 = 0.0005;
/// Quiet visits that clear a line which the timer suspects.
const VISITS_TO_CLEAR: f64 = 2.0;
/// Overlapping timer samples that convict kernel data, on which no watchpoint may be set. Few
/// samples can miss a thread's use of some bytes, but they cannot make one up.
const OVERLAPS_FOR_FALSE: u64 = 8;
const OVERLAPS_FOR_TRUE: u64 = 1;

/// Whether there is any evidence at all against a line.
pub fn may_be_contended(id: MemoryLine, line: &LineTally, watched: &WatchResults) -> bool {
    line.is_suspected()
        || watched.on_line(id)
        || line.rows.keys().any(|key| watched.at_site(&key.site, id.owner))
}

/// How much of some time counts, and as what.
#[derive(Clone, Copy)]
struct Ruling {
    share: f64,
    /// `None` leaves it unconfirmed.
    false_share: Option<f64>,
}

pub struct Judge<'a> {
    pub tally: &'a SampleTally,
    pub watched: &'a WatchResults,
    pub span: Span,
}

impl<'a> Judge<'a> {
    /// Worst first.
    pub fn groups(&self) -> Vec<Group<'a>> {
        let mut groups = Vec::new();
        let mut pools: FxHashMap<_, Group> = FxHashMap::default();
        for (&id, line) in &self.tally.lines {
            match self.line(id, line) {
                Some((group, Some(site))) => {
                    // One lock function serves globals and the heap alike, which are not one object.
                    let memory = (id.owner, line.place.may_be_global());
                    pools.entry((site, memory, group.cost.verdict())).or_default().absorb(group);
                }
                Some((group, None)) => groups.push(group),
                None => {}
            }
        }
        groups.extend(pools.into_values());
        let least = (LEAST_SHARE * self.tally.cpu_samples() as f64).max(1.5);
        groups.retain(|group| {
            !group.lines.is_empty() && (group.cost.time >= least || group.evidence.transfers > 0)
        });
        groups.iter_mut().for_each(|group| group.lines.sort_by(JudgedLine::worst_first));
        groups.sort_by(Group::worst_first);
        groups
    }

    /// A contended line as a group of one, with the instruction to pool it under if it has too
    /// few samples to stand alone.
    fn line(&self, id: MemoryLine, line: &'a LineTally) -> Option<(Group<'a>, Option<Site>)> {
        let history = self.watched.of_line(id);
        let hot = self.tally.is_hot(line);
        let own = history.filter(|history| hot || history.stands_alone());
        let suspected = line.is_suspected();
        let by_samples = suspected.then(|| self.by_samples(id, line));
        let mut group = Group { line_count: 1, ..Group::default() };
        let mut worst: Option<(f64, &Site)> = None;

        for (key, row) in line.rows.iter().filter(|(key, _)| !key.is_hardware()) {
            let of_site = self.watched.of_site(&key.site, id.owner);
            let deciding =
                own.or(of_site.filter(|it| it.visits > 0 && (suspected || !hot))).or(history);
            let Some(ruling) = self.ruling(deciding, of_site, by_samples) else { continue };
            let time = self.samples(key, row) * ruling.share;
            if time > 0.0 {
                group.cost.charge(key, time);
                group.cost.weigh(time, ruling.false_share);
                group.evidence.timer_samples += row.samples;
            }
            if worst.is_none_or(|(most, site)| (time, key.site.place) > (most, site.place)) {
                worst = Some((time, &key.site));
            }
        }
        if group.cost.time == 0.0 {
            // Only the hardware saw it, and watchpoints have not cleared it.
            let ruling = self.ruling(history, None, by_samples).filter(|_| line.transfers > 0)?;
            group.cost.weigh(f64::MIN_POSITIVE.sqrt(), ruling.false_share);
        }

        let weights = history.map(|history| history.weights(self.span)).unwrap_or_default();
        group.evidence.windows = weights.windows;
        group.evidence.confirmed_windows = weights.confirmed_windows;
        group.evidence.transfers = line.transfers;
        group.sites = line.rows.keys().map(|key| key.site.clone()).collect();
        if weights.confirmed_windows > 0 || suspected {
            let (time, evidence) = (group.cost.time, group.evidence);
            group.lines.push(JudgedLine { id, tally: line, time, evidence });
        }
        let pooled = own.is_none() && line.transfers == 0;
        Some((group, worst.filter(|_| pooled).map(|(_, site)| site.clone())))
    }

    /// `None` clears the time. `deciding` is the history that the line is judged by. While that has
    /// few visits, those to the instruction's other lines count too.
    fn ruling(
        &self,
        deciding: Option<&WatchHistory>,
        of_site: Option<&WatchHistory>,
        by_samples: Option<Ruling>,
    ) -> Option<Ruling> {
        let weights = deciding.map(|history| history.weights(self.span)).unwrap_or_default();
        let Weights { windows, confirmed_windows, thoroughness, .. } = weights;
        if confirmed_windows == 0 {
            let quiet = of_site.filter(|site| site.confirmations == 0);
            let elsewhere = quiet.map_or(0.0, |site| site.weights(self.span).thoroughness);
            return by_samples.filter(|_| thoroughness.max(elsewhere) < VISITS_TO_CLEAR);
        }
        let repeated = of_site.is_some_and(|site| site.confirmations > 1);
        // One window among many can be a coincidence, such as two sweeps crossing.
        let convincing = repeated || confirmed_windows > 1 || windows <= 2;
        let false_share = weights.false_share().filter(|_| convincing);
        Some(Ruling { share: weights.confirmed_share(), false_share })
    }

    /// Timer samples alone do not convict user memory: threads that take turns look the same.
    fn by_samples(&self, id: MemoryLine, line: &LineTally) -> Ruling {
        let judged = line.transfers > 0 || id.owner == Owner::Kernel;
        let convicts = |false_share: &f64| {
            let needed = if *false_share > 0.0 { OVERLAPS_FOR_FALSE } else { OVERLAPS_FOR_TRUE };
            line.transfers > 0 || line.overlaps >= needed
        };
        let false_share = judged.then(|| conflicts::false_share(line)).flatten().filter(convicts);
        Ruling { share: 1.0, false_share }
    }

    fn samples(&self, key: &AccessKey, row: &AccessTally) -> f64 {
        let site = self.tally.sites.get(&key.site).copied().unwrap_or_default();
        // A loaded pointer is only a hint, until a watchpoint catches that instruction there.
        let caught = self.watched.walks.loads.contains(&key.site);
        (row.samples + if caught { row.chased } else { 0 }) as f64 * site.correction()
    }
}
