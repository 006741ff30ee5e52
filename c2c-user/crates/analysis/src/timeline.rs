//! What was wasted when, over a run of any length, in bounded memory.

use std::time::Duration;

use c2c_model::{MemoryLine, Site, Time};
use rustc_hash::FxHashMap;

use crate::constants::VISITS_TO_STAND_ALONE;
use crate::count::{AccessInfo, LineTally, SampleTally};
use crate::evict::evict_coldest;

/// Past this, each two steps become one.
const MAX_STEPS: usize = 120;
/// So many lines have a series of their own, and so many instructions.
const MAX_SERIES: usize = 1024;
/// A run's last second can be too short to give a rate of its own.
const SHORTEST_STEP: Duration = Duration::from_millis(500);

/// The waste of each step of a run, by line and by instruction.
#[derive(Debug)]
pub struct WasteHistory {
    pub steps: Vec<TimeStep>,
    seconds: usize,
    seconds_per_step: usize,
    /// The lines that are judged by themselves, each with its costliest instruction.
    lines: FxHashMap<MemoryLine, (Site, Series)>,
    /// The other lines, by instruction, as findings pool them.
    sites: FxHashMap<Site, Series>,
}

/// A second of a run or, in a long run, several.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeStep {
    pub end: Time,
    /// The target's CPU time, in timer periods.
    pub periods: u64,
}

/// For each step, the timer periods that were wasted or, in a run without the timer, the HITMs.
#[derive(Clone, Debug, Default)]
struct Series(Vec<f32>);

impl Default for WasteHistory {
    fn default() -> Self {
        let (steps, lines, sites) = Default::default();
        Self { steps, seconds: 0, seconds_per_step: 1, lines, sites }
    }
}

impl WasteHistory {
    /// Adds a second that has been judged, and is not in `totals` yet.
    pub fn add(&mut self, second: &SampleTally, totals: &SampleTally, has_timer: bool) {
        if self.steps.is_empty() || second.duration() >= SHORTEST_STEP {
            self.begin_second();
        }
        let index = self.steps.len() - 1;
        let step = &mut self.steps[index];
        *step = TimeStep { end: second.end, periods: step.periods + second.periods };
        for (id, line) in &second.lines {
            let costs = costs(line, has_timer);
            let Some((main, _)) = costs.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
            let windows = line.windows + totals.lines.get(id).map_or(0, |it| it.windows);
            if windows >= VISITS_TO_STAND_ALONE || second.is_hot(line) {
                self.lines.entry(*id).or_insert_with(|| ((*main).clone(), Series::default()));
            }
            for (site, cost) in costs {
                match self.lines.get_mut(id) {
                    Some((_, own)) => own.add(index, cost),
                    None => self.sites.entry(site.clone()).or_default().add(index, cost),
                }
            }
        }
        for (_, (site, own)) in evict_coldest(&mut self.lines, MAX_SERIES, |_, it| it.1.worth()) {
            self.sites.entry(site).or_default().absorb(&own, 1.0);
        }
        evict_coldest(&mut self.sites, MAX_SERIES, |_, series| series.worth());
    }

    fn begin_second(&mut self) {
        if self.seconds == MAX_STEPS * self.seconds_per_step {
            self.seconds_per_step *= 2;
            let join = |[one, other]: &[TimeStep; 2]| TimeStep {
                periods: one.periods + other.periods,
                ..*other
            };
            self.steps = self.steps.as_chunks().0.iter().map(join).collect();
            let all = self.lines.values_mut().map(|(_, it)| it).chain(self.sites.values_mut());
            all.for_each(|it| it.0 = it.0.chunks(2).map(|pair| pair.iter().sum()).collect());
        }
        self.steps.resize(self.seconds / self.seconds_per_step + 1, TimeStep::default());
        self.seconds += 1;
    }

    /// Returns a function that gives the cost of some of a tally's lines in each step. Lines share
    /// an instruction's series in proportion to what they cost there while they had no series of
    /// their own.
    pub fn divide<'a>(
        &'a self,
        tally: &'a SampleTally,
        has_timer: bool,
    ) -> impl Fn(&[MemoryLine]) -> Vec<f64> + 'a {
        let pooled = move |id: &MemoryLine| {
            let line = tally.lines.get(id).filter(|_| !self.steps.is_empty());
            let costs = line.map(|line| costs(line, has_timer)).unwrap_or_default();
            let own = self.lines.get(id).map_or(0.0, |(_, own)| own.0.iter().sum::<f32>().into());
            let rest = 1.0 - own / costs.iter().map(|(_, cost)| cost).sum::<f64>();
            // Any less is an error of rounding.
            costs
                .into_iter()
                .filter(move |_| rest > 1e-3)
                .map(move |(site, cost)| (site, rest * cost))
        };
        let sum_up = move |ids: &mut dyn Iterator<Item = &MemoryLine>| {
            let mut sums = FxHashMap::<&Site, f64>::default();
            ids.flat_map(pooled).for_each(|(site, cost)| *sums.entry(site).or_default() += cost);
            sums
        };
        let of_all = sum_up(&mut tally.lines.keys());
        move |ids| {
            let mut sum = Series(vec![0.0; self.steps.len()]);
            ids.iter()
                .filter_map(|id| self.lines.get(id))
                .for_each(|(_, own)| sum.absorb(own, 1.0));
            for (site, cost) in sum_up(&mut ids.iter()) {
                self.sites.get(site).into_iter().for_each(|it| sum.absorb(it, cost / of_all[site]));
            }
            sum.0.into_iter().map(f64::from).collect()
        }
    }
}

fn costs(line: &LineTally, has_timer: bool) -> Vec<(&Site, f64)> {
    let waste = line.charges.iter().map(|(key, charge)| (&key.site, charge.waste.all.estimate));
    let rows = line.rows.iter().filter(
        |(key, _)| matches!(key.info, AccessInfo::Hardware { class, .. } if class.proves_sharing()),
    );
    match has_timer {
        true => waste.filter(|(_, waste)| *waste > 0.0).collect(),
        false => rows.map(|(key, row)| (&key.site, row.samples as f64)).collect(),
    }
}

impl Series {
    fn add(&mut self, step: usize, cost: f64) {
        self.0.resize(self.0.len().max(step + 1), 0.0);
        self.0[step] += cost as f32;
    }

    fn absorb(&mut self, other: &Self, share: f64) {
        other.0.iter().enumerate().for_each(|(step, it)| self.add(step, share * f64::from(*it)));
    }

    fn worth(&self) -> u64 {
        self.0.iter().sum::<f32>() as u64
    }
}
