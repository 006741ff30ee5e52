//! What one line's charges and samples come to.

use c2c_model::{AccessKind, Atomicity, Estimate, EvidenceCounts, MemoryLine};

use super::authors::Authors;
use super::pricing::Pricing;
use super::sampled::Suspicion;
use super::{Cost, Group, Judge, JudgedLine};
use crate::count::{Charge, ChargeKey, LineTally, Site};
use crate::watch::{Reading, Storers, Transfers};

impl<'a> Judge<'a, '_> {
    /// A contended line as a group of one, with the instruction or call to pool it under if it has too
    /// few samples to stand alone.
    pub(super) fn line(
        &self,
        id: MemoryLine,
        line: &'a LineTally,
        pricing: &Pricing,
    ) -> Option<(Group<'a>, Site)> {
        let charges = self.charges(id, line, pricing);
        let wastes = charges.iter().any(|(_, charge)| charge.waste.estimate > 0.0);
        let is_open = charges.iter().any(|(_, charge)| charge.open > 0.0);
        let needs_samples = is_open || line.transfers > 0 && line.confirmed_windows == 0;
        let suspicion = needs_samples.then(|| self.samples.examine(id, line)).flatten();
        // A short-lived line may have windows and no samples, and is its instruction's evidence.
        if !wastes && suspicion.is_none() && line.confirmed_windows == 0 {
            return None;
        }

        let mut cost = Cost::default();
        let sampled = suspicion.as_ref().map(|it| self.reading(line, it));
        let price = sampled.as_ref().map(|it| pricing.price(&[(1.0, it)], pricing.load(line)));
        let mut worst: Option<(f64, &Site)> = None;
        for (key, mut charge) in charges.iter().map(|(key, charge)| (key, *charge)) {
            if let Some(price) = price {
                let mut suspected = pricing.charge(price, key, charge.open - charge.open_alone);
                // Samples do not say how often the line moves.
                suspected.waste.low = 0.0;
                charge += &suspected;
            }
            cost.add(key, &charge);
            worst =
                worst.filter(|(most, _)| *most >= charge.time).or(Some((charge.time, &key.site)));
        }
        // However many wait for it, a line makes one journey at a time.
        let waiting = cost.total.waste.estimate * self.period.as_secs_f64();
        cost.total.transfers *= (self.tally.duration().as_secs_f64() / waiting).min(1.0);
        // Windows can dismiss a few HITMs, or doubtful ones.
        let is_cleared = line.timer_samples > 0 && !is_open;
        let stands =
            |it: &&Suspicion| !is_cleared || it.layout.is_some() && self.tally.has_many_hitms(line);
        if let Some(suspicion) = suspicion.as_ref().filter(stands) {
            self.add_hitms(id, line, suspicion, &mut cost);
        }

        let evidence = EvidenceCounts {
            timer_samples: line.timer_samples,
            windows: line.windows,
            confirmed_windows: line.confirmed_windows,
            transfers: line.transfers,
        };
        let mut group = Group { line_count: 1, evidence, ..Group::default() };
        let has_evidence = line.confirmed_windows > 0 || suspicion.is_some();
        let by_samples = || suspicion.and_then(|it| it.layout).map(|layout| layout.lines);
        let layout = line.layout.clone().or_else(by_samples).unwrap_or_default();
        let judged = JudgedLine { id, tally: line, time: cost.time(), evidence, layout };
        match has_evidence {
            true => group.lines.push(judged),
            false => group.stand_in = Some(judged),
        }
        group.cost = cost;
        let authors = Authors::of(line, self.samples.names);
        group.sites = authors.sites();
        let most_sampled = || {
            line.rows
                .iter()
                .max_by_key(|(_, row)| (row.samples, row.watch_hits))
                .map(|it| &it.0.site)
        };
        let site = worst.map(|(_, site)| site).or_else(most_sampled)?;
        Some((group, authors.behind(site).clone()))
    }

    /// Samples that were left open are judged by the windows that have come since.
    fn charges(
        &self,
        id: MemoryLine,
        line: &LineTally,
        pricing: &Pricing,
    ) -> Vec<(ChargeKey, Charge)> {
        let open = line.charges.iter().filter(|(_, charge)| charge.open > 0.0);
        let mut charges = pricing.charges(id, line, open.map(|(key, it)| (key.clone(), it.open)));
        for (key, charge) in &mut charges {
            charge.open_alone =
                line.charges.get(key).map_or(0.0, |it| it.open_alone.min(charge.open));
        }
        let settled = line.charges.iter().filter(|(_, charge)| charge.waste.estimate > 0.0);
        charges.extend(
            settled.map(|(key, it)| (key.clone(), Charge { open: 0.0, open_alone: 0.0, ..*it })),
        );
        charges
    }

    /// What a window would show if the line's users were always at it together.
    fn reading(&self, line: &LineTally, suspicion: &Suspicion) -> Reading {
        let latency = self.watched.access_times.transfer(suspicion.distance);
        let stores = line.rows.keys().filter(|key| key.kind() == AccessKind::Store);
        let mut transfers = Transfers {
            count: usize::MAX,
            waiting_share: latency
                / (latency + self.watched.access_times.access(Atomicity::Counts)),
            most_waiting: f64::INFINITY,
            latency,
            storers: stores
                .filter_map(|key| key.who)
                .fold(Storers::None, |all, who| all.and(who.tid)),
            ..Transfers::default()
        };
        suspicion.distance.into_iter().for_each(|far| transfers.distances[far] = 1.0);
        let removable = suspicion.layout.as_ref().map(|layout| layout.removable);
        Reading { time: self.tally.end, activity: 0.0, coverage: 1.0, transfers, removable }
    }

    /// HITMs keep a finding and its verdict, however quiet the windows were. Those only bound its
    /// cost, as far as their number allows.
    fn add_hitms(&self, id: MemoryLine, line: &LineTally, suspicion: &Suspicion, cost: &mut Cost) {
        let hitms = line.transfers as f64;
        let removable = suspicion.layout.as_ref().map(|layout| layout.removable);
        cost.by_hitms = Charge {
            waste: Estimate { estimate: hitms, ..Estimate::default() },
            removable: hitms * removable.unwrap_or(0.0),
            undecided: removable.map_or(hitms, |_| 0.0),
            ..Charge::default()
        };
        suspicion.distance.into_iter().for_each(|far| cost.by_hitms.distances[far] = hitms);
        if hitms > 0.0 && line.confirmed_windows == 0 {
            let visits = self.watched.of_line(id).map_or(0.0, |history| history.thoroughness());
            let unseen = line.timer_samples as f64 * self.tally.mean_pace() / (visits + 1.0);
            cost.total.waste.high = cost.total.waste.high.max(unseen);
        }
    }
}
