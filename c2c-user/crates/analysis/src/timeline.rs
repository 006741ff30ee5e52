//! What was wasted when, over a run of any length, in bounded memory.

use std::time::Duration;

use c2c_model::{MemoryLine, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::constants::VISITS_TO_STAND_ALONE;
use crate::count::{LineTally, Manner, SampleTally, Site};
use crate::evict::evict_coldest;
use crate::judge::Group;

/// Past this, each two steps become one.
const MAX_STEPS: usize = 120;
/// Of lines, and of instructions.
const MAX_SERIES: usize = 1024;
/// A run's last second can be too short to give a rate of its own.
const SHORTEST_STEP: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Timeline {
    steps: Vec<Step>,
    seconds: usize,
    seconds_per_step: usize,
    /// Those that are judged by themselves, each with its costliest instruction.
    lines: FxHashMap<MemoryLine, (Site, Series)>,
    /// The other lines, by instruction, as findings pool them.
    sites: FxHashMap<Site, Series>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub end: Time,
    /// The target's CPU time, in timer periods.
    pub periods: u64,
}

/// For each step, the timer periods that were wasted or, in a run without the timer, the HITMs.
#[derive(Clone, Debug, Default)]
struct Series(Vec<f32>);

impl Default for Timeline {
    fn default() -> Self {
        let (steps, lines, sites) = Default::default();
        Self { steps, seconds: 0, seconds_per_step: 1, lines, sites }
    }
}

impl Timeline {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// `second` has been judged, and is not in `totals` yet.
    pub fn add(&mut self, second: &SampleTally, totals: &SampleTally, has_timer: bool) {
        if self.steps.is_empty() || second.duration() >= SHORTEST_STEP {
            self.begin_second();
        }
        let index = self.steps.len() - 1;
        let step = &mut self.steps[index];
        *step = Step { end: second.end, periods: step.periods + second.periods };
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
            let join =
                |[one, other]: &[Step; 2]| Step { periods: one.periods + other.periods, ..*other };
            self.steps = self.steps.as_chunks().0.iter().map(join).collect();
            let all = self.lines.values_mut().map(|(_, it)| it).chain(self.sites.values_mut());
            all.for_each(|it| it.0 = it.0.chunks(2).map(|pair| pair.iter().sum()).collect());
        }
        self.steps.resize(self.seconds / self.seconds_per_step + 1, Step::default());
        self.seconds += 1;
    }

    /// For the first `count` of all the groups, a cost for each step. Groups that use one
    /// instruction share its unlisted lines, by their own time on such lines.
    pub fn of(&self, groups: &[Group], count: usize) -> Vec<Vec<f64>> {
        let listed: FxHashSet<_> = groups.iter().flat_map(|it| &it.lines).map(|it| it.id).collect();
        let mut pools = self.sites.clone();
        for (_, (site, own)) in self.lines.iter().filter(|(id, _)| !listed.contains(id)) {
            pools.entry(site.clone()).or_default().absorb(own, 1.0);
        }
        let claims: Vec<_> = groups.iter().map(|group| self.claim(group)).collect();
        let mut claimed = FxHashMap::<&Site, f64>::default();
        for (group, claim) in groups.iter().zip(&claims) {
            group.sites.iter().for_each(|site| *claimed.entry(site).or_default() += claim);
        }
        let series = |(group, claim): (&Group, &f64)| {
            let mut sum = Series(vec![0.0; self.steps.len()]);
            let own = group.lines.iter().filter_map(|line| self.lines.get(&line.id));
            own.for_each(|(_, own)| sum.absorb(own, 1.0));
            for site in group.sites.iter().filter(|_| *claim > 0.0) {
                pools.get(site).into_iter().for_each(|it| sum.absorb(it, claim / claimed[site]));
            }
            sum.0.into_iter().map(f64::from).collect()
        };
        groups.iter().zip(&claims).take(count).map(series).collect()
    }

    /// How much of a group is on lines that it does not list, or that have no series.
    fn claim(&self, group: &Group) -> f64 {
        let size = |time: f64, transfers: u64| if time > 0.0 { time } else { transfers as f64 };
        let own = group.lines.iter().filter(|line| self.lines.contains_key(&line.id));
        if own.clone().count() >= group.line_count {
            return 0.0;
        }
        let own: f64 = own.map(|line| size(line.time, line.evidence.transfers)).sum();
        (size(group.cost.time(), group.evidence.transfers) - own).max(1.0)
    }
}

fn costs(line: &LineTally, has_timer: bool) -> Vec<(&Site, f64)> {
    let waste = line.charges.iter().map(|(key, charge)| (&key.site, charge.waste.estimate));
    let rows = line.rows.iter().filter(
        |(key, _)| matches!(key.manner, Manner::Hardware { class, .. } if class.proves_sharing()),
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
