//! What a visit needs to know about its line: which words to watch, and in which threads.

use std::time::Duration;

use c2c_model::{Address, Busyness, Cpu, Latest, Pid, Tid, Time};
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Profile;
use super::spot::Spot;

/// A thread that was not sampled for this long is too idle to contend.
const ACTIVE: Duration = Duration::from_millis(200);
/// An instruction is worth long windows with this share of the time, on more than so many lines.
const SPREAD_SHARE: f64 = 0.02;
const SPREAD_LINES: u64 = 16;
const NEARBY_BYTES: u64 = 4 << 20;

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
    pub busyness: Busyness,
    /// Whether its instruction takes much time, over so many lines that each is seldom touched.
    pub is_spread: bool,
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
    pub(super) fn suspect(
        &mut self,
        sample: &Latest,
        address: Address,
        latest: &[Latest],
        now: Time,
        rng: &mut Rng,
    ) -> Suspect {
        let id = self.processes.line(sample.pid, address, sample.time);
        let (fixed_words, other_words) = self.words(id, sample.tid, address, latest, rng);
        let users = self.users(id, sample, latest, now, rng);
        let busyness = self.busyness(id, &users, latest);
        let is_spread = self.is_spread(id, sample);
        Suspect { sample: *sample, address, fixed_words, other_words, users, busyness, is_spread }
    }

    fn is_spread(&mut self, id: Spot, sample: &Latest) -> bool {
        let site = self.sites.site(&self.processes, sample.pid, sample.code, sample.time);
        let (mut all, mut at_site, mut on_line) = (0, 0, 0);
        for tally in self.fresh_tallies() {
            all += tally.cpu_samples();
            at_site += tally.sites.get(&site).map_or(0, |site| site.resolved);
            on_line += tally.lines.get(&id).map_or(0, |line| line.timer_samples);
        }
        at_site as f64 >= SPREAD_SHARE * all as f64 && at_site > SPREAD_LINES * on_line.max(1)
    }

    /// From the CPUs' latest samples and from the drained ones, whichever shows more. One sample
    /// is left out of each count, since a line is only ever looked at for having one.
    fn busyness(&self, id: Spot, users: &[User], latest: &[Latest]) -> Busyness {
        let share = |on_line: u64, all: u64| on_line.saturating_sub(1) as f64 / all.max(1) as f64;
        let by_cpu = latest.chunk_by(|a, b| a.cpu == b.cpu).map(|ring| {
            let is_on_line = |sample: &&Latest| {
                let line = sample.address.map(Address::line);
                users.iter().any(|user| user.pid == sample.pid && Some(user.line) == line)
            };
            // Samples from before the first recipe say nothing.
            let since = ring.iter().filter(|it| it.address.is_some()).map(|it| it.time).min();
            let counted = ring.iter().filter(|sample| Some(sample.time) >= since);
            share(ring.iter().filter(is_on_line).count() as u64, counted.count() as u64)
        });

        let mut on_line: FxHashMap<Tid, u64> = FxHashMap::default();
        let rows = self
            .fresh_tallies()
            .filter_map(|tally| tally.lines.get(&id))
            .flat_map(|line| &line.rows);
        for (who, row) in
            rows.filter_map(|(key, row)| Some((key.who.filter(|_| !key.is_hardware())?, row)))
        {
            *on_line.entry(who.tid).or_default() += row.samples;
        }
        let by_thread = on_line.into_iter().map(|(tid, samples)| {
            let own = self.fresh_tallies().filter_map(|tally| tally.threads.get(&tid));
            share(samples, own.map(|thread| thread.samples).sum())
        });
        let (cpus, threads) = (two_greatest(by_cpu), two_greatest(by_thread));
        Busyness { first: cpus.first.max(threads.first), second: cpus.second.max(threads.second) }
    }

    fn words(
        &self,
        id: Spot,
        tid: Tid,
        address: Address,
        latest: &[Latest],
        rng: &mut Rng,
    ) -> (Vec<u8>, Vec<u8>) {
        let word = |address: Address| address.offset_in_line() / 8;
        let record = self.proof.lines.get(&id);
        let (mut used, locks) =
            record.map_or((0, 0), |record| (record.used_words, record.lock_words));
        // In an array, another thread's offsets in other lines are likely its offsets in this one.
        let mut nearby = 0;
        for (by, other) in latest.iter().filter_map(|it| Some((it.tid, it.address?))) {
            used |= u8::from(other.line() == address.line()) << word(other);
            nearby |=
                u8::from(by != tid && other.0.abs_diff(address.0) < NEARBY_BYTES) << word(other);
        }
        let mut others: Vec<u8> = (0..8).filter(|other| *other != word(address)).collect();
        rng.shuffle(&mut others);
        let mut fixed = vec![word(address)];
        if let Some(lock) = others.iter().position(|word| locks >> word & 1 == 1) {
            fixed.push(others.remove(lock));
        }
        others.sort_by_key(|word| [used, nearby].map(|words| words >> word & 1 == 0));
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
        let rows = self
            .fresh_tallies()
            .filter_map(|tally| tally.lines.get(&id))
            .flat_map(|line| line.rows.keys());
        let known: FxHashSet<_> = rows.filter_map(|key| Some(key.who?.tid)).collect();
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

fn two_greatest(shares: impl Iterator<Item = f64>) -> Busyness {
    shares.fold(Busyness::default(), |Busyness { first, second }, share| Busyness {
        first: first.max(share),
        second: second.max(first.min(share)),
    })
}
