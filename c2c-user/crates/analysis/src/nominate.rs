//! Chooses the next line for watchpoints to look at.

use std::time::Duration;

use c2c_ebpf::layout::LATEST_SAMPLES;
use c2c_model::{Address, Allowance, Latest, Time};
use fastrand::Rng;

use super::Profile;
use super::judge::is_hot;
use super::proof::Record;
use super::suspect::Suspect;
use super::tally::Tally;

/// An older sample's thread has probably moved on.
const FRESH: Duration = Duration::from_millis(40);
/// Bounds the work of choosing on a machine with many CPUs.
const CANDIDATES: usize = 64;
/// How much sooner a line is visited if samples already show two users.
const SUSPICION: u64 = 4;
/// Of a CPU's latest samples, so many on one line make a first look at it urgent.
const URGENT_SAMPLES: usize = 3;

impl Profile {
    /// Lines come from recent samples and not from a list of the hottest, so that the windows on
    /// an instruction's lines are a fair sample of its time.
    pub fn nominate(
        &mut self,
        latest: &[Latest],
        allowance: Allowance,
        now: Time,
        rng: &mut Rng,
    ) -> Option<Suspect> {
        let fresh = latest.chunk_by(|a, b| a.cpu == b.cpu).flat_map(|ring| {
            let running = ring.iter().max_by_key(|sample| sample.time).map(|sample| sample.tid);
            // Until a CPU has a few addresses, there is no telling how busy their lines are.
            let settled = ring.iter().filter(|sample| sample.address.is_some()).count() >= 4
                || ring.len() == LATEST_SAMPLES;
            ring.iter()
                .filter(move |it| settled && Some(it.tid) == running && now.since(it.time) < FRESH)
        });
        let with_address = fresh.filter_map(|sample| Some((sample, sample.address?)));
        let in_user_memory = with_address.filter(|(_, address)| !address.is_kernel());
        let mut candidates: Vec<_> = in_user_memory.collect();
        rng.shuffle(&mut candidates);
        candidates.truncate(CANDIDATES);
        if allowance == Allowance::Urgent {
            candidates.retain(|(sample, address)| self.is_urgent(sample, *address, latest));
        }
        let (_, sample, address) = candidates
            .into_iter()
            .filter_map(|(sample, address)| {
                Some((self.need(sample, address, now)?, sample, address))
            })
            .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.time.cmp(&b.1.time)))?;

        Some(self.suspect(sample, address, latest, now, rng))
    }

    /// The last second, and what has been drained since.
    pub(super) fn fresh_tallies(&self) -> impl Iterator<Item = &Tally> {
        self.closed.back().into_iter().chain([&self.open])
    }

    fn is_urgent(&mut self, sample: &Latest, address: Address, latest: &[Latest]) -> bool {
        let Latest { pid, code, time, .. } = *sample;
        let id = self.processes.line(pid, address, time);
        let site = self.sites.site(&self.processes, pid, code, time);
        let records = [self.proof.lines.get(&id), self.proof.sites.get(&(site, id.owner))];
        let is_alike = |other: &&Latest| {
            (other.cpu, other.pid) == (sample.cpu, pid)
                && other.address.map(Address::line) == Some(address.line())
        };
        !records.into_iter().flatten().any(Record::stands_alone)
            && latest.iter().filter(is_alike).count() >= URGENT_SAMPLES
    }

    /// Samples for each visit so far, or `None` if no visit is due.
    fn need(&mut self, sample: &Latest, address: Address, now: Time) -> Option<f64> {
        let Latest { pid, code, time, .. } = *sample;
        let id = self.processes.line(pid, address, time);
        let site = self.sites.site(&self.processes, pid, code, time);
        let need = |record: Option<&Record>, samples: u64| match record {
            Some(record)
                if record.last_visit().is_some_and(|last| now.since(last) < record.rest()) =>
            {
                None
            }
            _ => Some((samples + 1) as f64 / (record.map_or(0, |record| record.visits) + 1) as f64),
        };
        let (mut samples, mut hot, mut suspected) = (0, false, false);
        for (line, tally) in
            self.fresh_tallies().filter_map(|tally| Some((tally.lines.get(&id)?, tally)))
        {
            samples += line.timer_samples;
            hot |= is_hot(line, tally);
            suspected |= line.overlaps > 0 || line.transfers > 0;
        }
        let own = self.proof.lines.get(&id);
        let for_line = need(own, if suspected { SUSPICION * samples } else { samples });
        if hot || own.is_some_and(Record::stands_alone) {
            return for_line;
        }
        let at_site = self.fresh_tallies().filter_map(|tally| tally.sites.get(&site));
        let at_site = at_site.map(|site| site.resolved).sum();
        let for_site = need(self.proof.sites.get(&(site, id.owner)), at_site);
        // A line that many instructions share would otherwise wait for each of them in turn.
        if samples > at_site { for_line } else { for_site }
    }
}
