//! Sets the samples of some period against the windows that were opened at about that time.

use std::time::Duration;

use c2c_model::{AccessKind, Distance, Estimate, MemoryLine, Owner, Site, Tid};
use rustc_hash::FxHashMap;

use super::line_time::LineTime;
use crate::constants::{STANDARD_ERRORS, STORES_IN_A_TRANSFER};
use crate::count::{Charge, ChargeKey, LineTally, SampleTally};
use crate::watch::{StoreThreads, VisitResult, WatchHistory, WatchResults};

/// What one timer period is charged.
#[derive(Clone, Copy, Default)]
pub struct Price {
    charge: Charge,
    has_buffered_stores: bool,
}

/// Works out the charges of one tally's timer samples.
pub struct Pricing<'a> {
    tally: &'a SampleTally,
    watched: &'a WatchResults,
    /// The timer's period, at its full pace.
    period: Duration,
    /// The prices of the lines that are judged by their instruction's windows.
    arrays: FxHashMap<(&'a Site, Owner), Price>,
    /// How many samples at any store each of a thread's samples at a contended one stands for.
    store_delays: FxHashMap<Option<Tid>, f64>,
}

impl<'a> Pricing<'a> {
    pub fn new(tally: &'a SampleTally, watched: &'a WatchResults, period: Duration) -> Self {
        let (arrays, store_delays) = Default::default();
        let mut pricing = Self { tally, watched, period, arrays, store_delays };
        pricing.arrays = pricing.price_arrays();
        pricing.store_delays = pricing.share_out_stores();
        pricing
    }

    /// Returns the charge of each instruction and thread on a line. Samples that windows clear are
    /// left out.
    pub fn charges(
        &self,
        id: MemoryLine,
        line: &LineTally,
        samples: impl IntoIterator<Item = (ChargeKey, f64)>,
    ) -> Vec<(ChargeKey, Charge)> {
        let price_at = self.prices(id, line);
        let is_alone = self.tally.is_hot(line) && !line.is_suspected();
        let charge = |(key, open): (ChargeKey, f64)| {
            let open_alone = if is_alone { open } else { 0.0 };
            let charge = match price_at(&key.site) {
                Some(price) => self.charge(price, &key, open),
                None => Charge { open, open_alone, ..Charge::default() },
            };
            (charge.has_waste() || charge.open > 0.0).then_some((key, charge))
        };
        samples.into_iter().filter_map(charge).collect()
    }

    /// Returns the periods that a line's timer samples stand for, with their share of those that
    /// came before their recipe.
    pub fn samples(&self, line: &LineTally) -> impl Iterator<Item = (ChargeKey, f64)> {
        line.rows.iter().filter(|(key, _)| !key.is_hardware()).map(|(key, row)| {
            let site = self.tally.sites.get(&key.site).copied().unwrap_or_default();
            // A loaded pointer is only a hint, until a watchpoint catches that instruction there.
            let caught = self.watched.walks.loads.contains(&key.site);
            let samples = row.samples + if caught { row.chased } else { 0 };
            let (tid, stores) = (key.tid(), key.kind() == AccessKind::Store);
            let periods = samples as f64 * site.correction() * self.tally.mean_pace();
            (ChargeKey { site: key.site.clone(), tid, stores }, periods)
        })
    }

    pub fn charge(&self, price: Price, key: &ChargeKey, samples: f64) -> Charge {
        let Price { charge: each, has_buffered_stores } = price;
        let delay = self.store_delays.get(&key.tid).filter(|_| key.stores && has_buffered_stores);
        let waits = samples * delay.unwrap_or(&1.0);
        let mut waste = each.waste.times(waits);
        // It is only certain that the time at the store itself is this line's.
        waste.all.low = each.waste.all.low * samples;
        Charge { time: each.time * samples, waste, transfers: each.transfers * waits, ..each }
    }

    /// Returns the mean price of some visits' results, whose weights add up to 1.
    pub fn price(&self, results: &[(f64, &VisitResult)], line_time: LineTime) -> Price {
        let mut price = Price::default();
        let Price { charge, has_buffered_stores } = &mut price;
        let (mut mean, mut mean_square, mut decided) = (0.0, 0.0, 0.0);
        let of_cut_short = VisitResult::of_cut_short(results);
        for &(weight, result) in results {
            let joined = of_cut_short.as_ref().filter(|_| result.transfers.are_cut_short());
            let VisitResult { transfers, removable, .. } = joined.unwrap_or(result);
            let share = line_time.waiting_share(transfers);
            let waste = weight * share;
            (mean, mean_square) = (mean + waste, mean_square + waste * share);
            charge.time += if transfers.confirm() { weight } else { waste };
            decided += removable.map_or(0.0, |_| waste);
            charge.waste.removable += removable.unwrap_or(0.0) * waste;
            for far in Distance::ALL {
                charge.waste.distances[far] += waste * transfers.distances[far];
            }
            if waste > 0.0 {
                charge.transfers += waste * self.period.as_secs_f64() / transfers.latency;
            }
            *has_buffered_stores |= transfers.store_threads != StoreThreads::None;
        }
        // Windows with too few transfers for a layout of their own go by the others'.
        match decided > 0.0 {
            true => charge.waste.removable *= mean / decided,
            false => charge.waste.undecided = mean,
        }
        let variance = (mean_square - mean * mean).max(0.0);
        let of_mean = variance * results.iter().map(|(weight, _)| weight * weight).sum::<f64>();
        let margin = STANDARD_ERRORS * of_mean.sqrt();
        charge.waste.all =
            Estimate { low: (mean - margin).max(0.0), estimate: mean, high: mean + margin };
        price
    }

    pub fn line_time(&self, line: &LineTally) -> LineTime {
        LineTime::of_line(&line.samples_by_thread(), self.sample_in_cpus())
    }

    /// Returns the price of each instruction on a line, which is `None` if no window has seen it
    /// yet.
    fn prices(&self, id: MemoryLine, line: &LineTally) -> impl Fn(&Site) -> Option<Price> {
        let history = self.watched.of_line(id);
        let price_by = |history: &WatchHistory| {
            self.price(&history.during(&(self.tally.start..self.tally.end)), self.line_time(line))
        };
        let own = history.filter(|history| history.is_conclusive()).map(price_by);
        let is_hot = self.tally.is_hot(line);
        let stands_alone = is_hot || history.is_some_and(WatchHistory::stands_alone);
        let is_suspected = line.is_suspected();
        move |site| {
            let of_array = self.arrays.get(&(site, id.owner)).copied();
            // Other lines' windows can confirm a hot line that samples suspect, but never clear it.
            let confirms = |price: &Price| {
                is_suspected && price.charge.waste.all.estimate > price.charge.waste.undecided
            };
            let of_array = of_array.filter(|price| !is_hot || confirms(price));
            if stands_alone { own.or(of_array) } else { of_array.or(own) }
        }
    }

    fn price_arrays(&self) -> FxHashMap<(&'a Site, Owner), Price> {
        // For each instruction: its samples, and the other samples on their lines.
        let mut sums: FxHashMap<_, (f64, f64)> = FxHashMap::default();
        for (id, line) in self.tally.lines.iter().filter(|(_, line)| line.timer_samples > 0) {
            for (key, row) in line.rows.iter().filter(|(key, _)| !key.is_hardware()) {
                let (samples, others) = sums.entry((&key.site, id.owner)).or_default();
                let count = (row.samples + row.chased) as f64;
                *samples += count;
                *others += count * line.timer_samples.saturating_sub(1) as f64;
            }
        }
        let price = |((site, owner), (samples, others)): ((&'a Site, Owner), (f64, f64))| {
            let history = self.watched.of_site(site, owner).filter(|it| it.is_conclusive())?;
            let line_time = LineTime::of_array(others / samples.max(1.0), self.sample_in_cpus());
            let results = history.during(&(self.tally.start..self.tally.end));
            Some(((site, owner), self.price(&results, line_time)))
        };
        sums.into_iter().filter_map(price).collect()
    }

    fn share_out_stores(&self) -> FxHashMap<Option<Tid>, f64> {
        // For each thread: the samples that a full store buffer could explain, and those at
        // contended stores.
        let mut sums: FxHashMap<_, (f64, f64)> = FxHashMap::default();
        for (id, line) in self.tally.lines.iter().filter(|(_, line)| line.timer_samples > 0) {
            let price_at = self.prices(*id, line);
            for (key, samples) in self.samples(line) {
                let (all, contended) = sums.entry(key.tid).or_default();
                let Price { charge, has_buffered_stores } = price_at(&key.site).unwrap_or_default();
                if key.stores {
                    *all += samples;
                    *contended += if has_buffered_stores { samples * charge.time } else { 0.0 };
                } else {
                    // The buffer drains while its thread waits for a load.
                    *all -= samples * charge.waste.all.estimate;
                }
            }
        }
        let delay = |(all, contended): (f64, f64)| {
            (all / contended.max(f64::MIN_POSITIVE)).clamp(1.0, STORES_IN_A_TRANSFER)
        };
        sums.into_iter().map(|(tid, sums)| (tid, delay(sums))).collect()
    }

    fn sample_in_cpus(&self) -> f64 {
        let duration = self.tally.duration().max(self.period).max(Duration::from_nanos(1));
        self.tally.mean_pace() * self.period.div_duration_f64(duration)
    }
}

/// Judges a second that has ended. Its charges never change after that.
pub fn charge_second(second: &mut SampleTally, watched: &WatchResults, period: Duration) {
    let pricing = Pricing::new(second, watched, period);
    let sampled = second.lines.iter().filter(|(_, line)| line.timer_samples > 0);
    let charges =
        sampled.map(|(id, line)| (*id, pricing.charges(*id, line, pricing.samples(line))));
    for (id, charges) in Vec::from_iter(charges) {
        second.lines.entry(id).and_modify(|line| line.add_charges(charges));
    }
}
