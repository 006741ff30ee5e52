//! Chooses the next line for watchpoints to look at.

use std::time::Duration;

use fastrand::Rng;

use super::Profile;
use super::judge::is_hot;
use super::processes::Spot;
use crate::model::{Address, Cpu, Latest, Pid, Tid, Time};

/// An older sample's thread has probably moved on.
const FRESH: Duration = Duration::from_millis(20);
/// A thread that was not sampled for this long is too idle to contend.
const ACTIVE: Duration = Duration::from_millis(200);
/// Bounds the work of choosing on a machine with many CPUs.
const CANDIDATES: usize = 64;

#[derive(Debug)]
pub struct Suspect {
    pub sample: Latest,
    pub address: Address,
    /// The words that every window watches: the sampled one, and the line's lock.
    pub fixed_words: Vec<u8>,
    /// The rest, likeliest first.
    pub other_words: Vec<u8>,
    /// The running threads that have the line mapped: the sampled one, then the likeliest.
    pub users: Vec<User>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct User {
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    /// The line's address in this process.
    pub line: Address,
    /// Whether it has been seen on the line.
    pub known: bool,
}

impl Profile {
    /// Lines come from recent samples and not from a list of the hottest, so that the windows on
    /// an instruction's lines are a fair sample of its time.
    pub fn nominate(&mut self, latest: &[Latest], now: Time, rng: &mut Rng) -> Option<Suspect> {
        let fresh = latest.iter().filter(|sample| now.since(sample.time) < FRESH);
        let with_address = fresh.filter_map(|sample| Some((sample, sample.address?)));
        let in_user_memory = with_address.filter(|(_, address)| !address.is_kernel());
        let mut candidates: Vec<_> = in_user_memory.collect();
        rng.shuffle(&mut candidates);
        candidates.truncate(CANDIDATES);
        let (_, sample, address) = candidates
            .into_iter()
            .filter_map(|(sample, address)| {
                Some((self.need(sample, address, now)?, sample, address))
            })
            .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.time.cmp(&b.1.time)))?;

        let id = self.processes.line(sample.pid, address, sample.time);
        let (fixed_words, other_words) = self.words(id, address, latest, rng);
        let users = self.users(id, sample, latest, now, rng);
        Some(Suspect { sample: *sample, address, fixed_words, other_words, users })
    }

    /// Samples for each visit so far, or `None` if no visit is due.
    fn need(&mut self, sample: &Latest, address: Address, now: Time) -> Option<f64> {
        let Latest { pid, code, time, .. } = *sample;
        let id = self.processes.line(pid, address, time);
        let own = self.proof.lines.get(&id);
        let tallies = || self.closed.back().into_iter().chain([&self.open]);
        let lines = || tallies().filter_map(|tally| Some((tally.lines.get(&id)?, tally)));
        let hot = lines().any(|(line, tally)| is_hot(line, tally));
        let (record, samples): (_, u64) = if hot || own.is_some_and(|own| own.stands_alone()) {
            (own, lines().map(|(line, _)| line.timer_samples).sum())
        } else {
            let site = self.sites.site(&self.processes, pid, code, time);
            let samples = tallies().filter_map(|tally| tally.sites.get(&site));
            let samples = samples.map(|site| site.resolved).sum();
            (self.proof.sites.get(&(site, id.owner)), samples)
        };
        let Some(record) = record else { return Some(samples as f64 + 1.0) };
        let rested = record.last_visit().is_none_or(|last| now.since(last) >= record.rest());
        rested.then(|| (samples + 1) as f64 / (record.visits + 1) as f64)
    }

    fn words(
        &self,
        id: Spot,
        address: Address,
        latest: &[Latest],
        rng: &mut Rng,
    ) -> (Vec<u8>, Vec<u8>) {
        let word = |address: Address| address.offset_in_line() / 8;
        let record = self.proof.lines.get(&id);
        let (mut used, locks) =
            record.map_or((0, 0), |record| (record.used_words, record.lock_words));
        for other in latest.iter().filter_map(|sample| sample.address) {
            used |= u8::from(other.line() == address.line()) << word(other);
        }
        let mut others: Vec<u8> = (0..8).filter(|other| *other != word(address)).collect();
        rng.shuffle(&mut others);
        let mut fixed = vec![word(address)];
        if let Some(lock) = others.iter().position(|word| locks >> word & 1 == 1) {
            fixed.push(others.remove(lock));
        }
        others.sort_by_key(|word| used >> word & 1 == 0);
        (fixed, others)
    }

    fn users(
        &self,
        id: Spot,
        sampled: &Latest,
        latest: &[Latest],
        now: Time,
        rng: &mut Rng,
    ) -> Vec<User> {
        let mut active: Vec<_> =
            latest.iter().filter(|sample| now.since(sample.time) < ACTIVE).collect();
        // One for each thread and CPU.
        active.sort_by_key(|sample| (sample.pid, sample.tid, sample.cpu));
        let tallies = self.closed.back().into_iter().chain([&self.open]);
        let rows =
            tallies.filter_map(|tally| tally.lines.get(&id)).flat_map(|line| line.rows.keys());
        let known: rustc_hash::FxHashSet<_> = rows.filter_map(|key| Some(key.who?.tid)).collect();
        let mut users = Vec::new();
        for process in active.chunk_by(|a, b| a.pid == b.pid) {
            let Some(line) = self.processes.address_of(id, process[0].pid) else { continue };
            for samples in process.chunk_by(|a, b| (a.tid, a.cpu) == (b.tid, b.cpu)) {
                let Latest { pid, tid, cpu, .. } = *samples[0];
                let on_line = |sample: &&Latest| sample.address.map(Address::line) == Some(line);
                let known = known.contains(&tid) || samples.iter().any(on_line);
                users.push(User { pid, tid, cpu, line, known });
            }
        }
        rng.shuffle(&mut users);
        users.sort_by_key(|user| ((user.tid, user.cpu) != (sampled.tid, sampled.cpu), !user.known));
        users
    }
}
