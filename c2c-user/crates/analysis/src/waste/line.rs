//! Adds up one line's charges and samples into its cost.

use std::time::Duration;

use c2c_model::{AccessKind, ByteSet, Estimate, MemoryLine, Site};
use c2c_report::{Cost, ThreadCost, Waste};

use super::pricing::Pricing;
use super::sampled::{SampleReader, Suspicion};
use crate::count::{Charge, ChargeKey, LineTally, SampleTally};
use crate::watch::{StoreThreads, Transfers, VisitResult, WatchResults};

/// Works out the cost of each of a tally's lines.
pub struct LinePricer<'a> {
    pub tally: &'a SampleTally,
    pub watched: &'a WatchResults,
    pub pricing: Pricing<'a>,
    pub samples: SampleReader<'a>,
    /// The timer's period, at its full pace.
    pub period: Duration,
}

/// What one contended line costs.
pub struct LineCost<'a> {
    pub id: MemoryLine,
    pub tally: &'a LineTally,
    pub cost: Cost,
    /// The time at its accesses, in timer periods.
    pub periods: f64,
    /// Whether its own windows or samples show contention, and not just those of other lines.
    pub has_evidence: bool,
    /// The bytes that each line of the best layout takes from this one. It is empty if unknown.
    pub layout: Vec<ByteSet>,
    /// The instruction at which most time was spent.
    pub site: Site,
}

impl<'a> LinePricer<'a> {
    /// Returns `None` if the line is not contended.
    pub fn line(&self, id: MemoryLine, line: &'a LineTally) -> Option<LineCost<'a>> {
        let pricing = &self.pricing;
        let charges = self.charges(id, line);
        let wastes = charges.iter().any(|(_, charge)| charge.has_waste());
        let is_open = charges.iter().any(|(_, charge)| charge.open > 0.0);
        let needs_samples = is_open || line.transfers > 0 && line.confirmed_windows == 0;
        let suspicion = needs_samples.then(|| self.samples.examine(id, line)).flatten();
        // A short-lived line may have windows and no samples, and is its instruction's evidence.
        if !wastes && suspicion.is_none() && line.confirmed_windows == 0 {
            return None;
        }

        let (mut cost, mut periods) = (Cost::default(), 0.0);
        let sampled = suspicion.as_ref().map(|it| self.result(line, it));
        let price = sampled.as_ref().map(|it| pricing.price(&[(1.0, it)], pricing.line_time(line)));
        let mut worst: Option<(f64, &Site)> = None;
        for (key, mut charge) in charges.iter().map(|(key, charge)| (key, *charge)) {
            if let Some(price) = price {
                let mut suspected = pricing.charge(price, key, charge.open - charge.open_alone);
                // Samples do not say how often the line moves.
                suspected.waste.all.low = 0.0;
                charge += &suspected;
            }
            self.add(key, &charge, &mut cost);
            periods += charge.time;
            worst =
                worst.filter(|(most, _)| *most >= charge.time).or(Some((charge.time, &key.site)));
        }
        // However many wait for it, a line makes one journey at a time.
        let waiting = cost.waste.all.estimate / self.percent() * self.period.as_secs_f64();
        cost.transfers_per_second *= (self.tally.duration().as_secs_f64() / waiting).min(1.0);
        // Windows can dismiss a few HITMs, or doubtful ones.
        let is_cleared = line.timer_samples > 0 && !is_open;
        let stands =
            |it: &&Suspicion| !is_cleared || it.layout.is_some() && self.tally.has_many_hitms(line);
        if let Some(suspicion) = suspicion.as_ref().filter(stands) {
            self.add_hitms(id, line, suspicion, &mut cost);
        }

        let has_evidence = line.confirmed_windows > 0 || suspicion.is_some();
        let by_samples = || suspicion.and_then(|it| it.layout).map(|layout| layout.lines);
        let layout = line.layout.clone().or_else(by_samples).unwrap_or_default();
        let rows = line.rows.iter();
        let most_sampled =
            || Some(&rows.max_by_key(|(_, row)| (row.samples, row.watch_hits))?.0.site);
        let site = worst.map(|(_, site)| site).or_else(most_sampled)?.clone();
        Some(LineCost { id, tally: line, cost, periods, has_evidence, layout, site })
    }

    /// Returns the percentage of the target's CPU time that one timer period is.
    fn percent(&self) -> f64 {
        100.0 / self.tally.periods.max(1) as f64
    }

    fn add(&self, key: &ChargeKey, charge: &Charge, cost: &mut Cost) {
        let (tally, percent) = (self.tally, self.percent());
        let (time, waste) = (charge.time * percent, charge.waste.times(percent));
        cost.time += time;
        cost.samples += charge.time / tally.mean_pace();
        cost.waste += waste;
        cost.transfers_per_second += charge.transfers / tally.duration().as_secs_f64().max(1e-3);
        let path = &key.site.executable;
        *cost.executables.entry(path.clone()).or_default() += tally.samples_of(path, charge.time);
        if let Some(tid) = key.tid {
            let own = tally.threads.get(&tid).map(|it| (it.periods as f64 * percent, it.samples));
            let ((own_time, own_samples), waste) = (own.unwrap_or_default(), waste.all.estimate);
            cost.add_to_thread(tid, ThreadCost { time, waste, own_time, own_samples });
        }
    }

    /// Returns a line's charges. Samples that were left open are judged by the windows since.
    fn charges(&self, id: MemoryLine, line: &LineTally) -> Vec<(ChargeKey, Charge)> {
        let open = line.charges.iter().filter(|(_, charge)| charge.open > 0.0);
        let mut charges =
            self.pricing.charges(id, line, open.map(|(key, it)| (key.clone(), it.open)));
        for (key, charge) in &mut charges {
            charge.open_alone =
                line.charges.get(key).map_or(0.0, |it| it.open_alone.min(charge.open));
        }
        let settled = line.charges.iter().filter(|(_, charge)| charge.has_waste());
        let closed = |charge: &Charge| Charge { open: 0.0, open_alone: 0.0, ..*charge };
        charges.extend(settled.map(|(key, charge)| (key.clone(), closed(charge))));
        charges
    }

    /// Returns what a window would show if the line's users were always at it together.
    fn result(&self, line: &LineTally, suspicion: &Suspicion) -> VisitResult {
        let latency = self.watched.access_times.transfer(suspicion.distance);
        let stores = line.rows.keys().filter(|key| key.kind() == AccessKind::Store);
        let mut transfers = Transfers {
            count: usize::MAX,
            waiting_share: latency / (latency + self.watched.access_times.access(true)),
            most_waiting: f64::INFINITY,
            latency,
            store_threads: stores
                .filter_map(|key| key.tid())
                .fold(StoreThreads::None, StoreThreads::and),
            ..Transfers::default()
        };
        suspicion.distance.into_iter().for_each(|far| transfers.distances[far] = 1.0);
        let removable = suspicion.layout.as_ref().map(|layout| layout.removable);
        VisitResult { time: self.tally.end, activity: 0.0, coverage: 1.0, transfers, removable }
    }

    /// Adds the cost of a line's HITMs. They keep a finding and its verdict, however quiet the
    /// windows were. The windows only bound its cost, as far as their number allows.
    fn add_hitms(&self, id: MemoryLine, line: &LineTally, suspicion: &Suspicion, cost: &mut Cost) {
        let hitms = line.transfers as f64;
        let removable = suspicion.layout.as_ref().map(|layout| layout.removable);
        cost.hitms = Waste {
            all: Estimate { estimate: hitms, ..Estimate::default() },
            removable: hitms * removable.unwrap_or(0.0),
            undecided: removable.map_or(hitms, |_| 0.0),
            ..Waste::default()
        };
        suspicion.distance.into_iter().for_each(|far| cost.hitms.distances[far] = hitms);
        if hitms > 0.0 && line.confirmed_windows == 0 {
            let visits = self.watched.of_line(id).map_or(0.0, |history| history.thoroughness());
            let unseen = line.timer_samples as f64 * self.tally.mean_pace() / (visits + 1.0);
            cost.waste.all.high = cost.waste.all.high.max(unseen * self.percent());
        }
    }
}
