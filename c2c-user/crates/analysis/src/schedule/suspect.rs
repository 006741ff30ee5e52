//! What a visit needs to know about its line: which words to watch, and in which threads.

use std::time::Duration;

use c2c_model::{Address, Busyness, Cpu, Pid, RecentSample, Tid, Time, Word};
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidate::Candidate;
use crate::count::SampleTally;
use crate::watch::WordSet;

/// A thread that was not sampled for this long is too idle to contend.
const ACTIVE: Duration = Duration::from_millis(200);
/// An instruction is worth long windows with this share of the time, on more than so many lines.
const SPREAD_SHARE: f64 = 0.02;
const SPREAD_LINES: u64 = 16;
const NEARBY_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub struct Suspect {
    pub sample: RecentSample,
    pub address: Address,
    /// The words that every window watches: the sampled one, and the line's lock.
    pub fixed_words: Vec<Word>,
    /// The rest, likeliest first.
    pub other_words: Vec<Word>,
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

impl Suspect {
    pub fn new(candidate: &Candidate, recent: &[RecentSample], now: Time, rng: &mut Rng) -> Self {
        let Candidate { sample, address, .. } = *candidate;
        let (fixed_words, other_words) = words(candidate, recent, rng);
        let users = users(candidate, recent, now, rng);
        let (busyness, is_spread) = (busyness(candidate, &users, recent), is_spread(candidate));
        Self { sample, address, fixed_words, other_words, users, busyness, is_spread }
    }
}

fn is_spread(candidate: &Candidate) -> bool {
    let all: u64 = candidate.profile.intervals.fresh().map(SampleTally::cpu_samples).sum();
    let at_site = candidate.samples_at_site();
    at_site as f64 >= SPREAD_SHARE * all as f64
        && at_site > SPREAD_LINES * candidate.samples_on_line().max(1)
}

/// From the CPUs' recent samples and from the drained ones, whichever shows more. One sample is
/// left out of each count, since a line is only ever looked at for having one.
fn busyness(candidate: &Candidate, users: &[User], recent: &[RecentSample]) -> Busyness {
    let share = |on_line: u64, all: u64| on_line.saturating_sub(1) as f64 / all.max(1) as f64;
    let lines: FxHashSet<_> = users.iter().map(|user| (user.pid, Some(user.line))).collect();
    let by_cpu = recent.chunk_by(|a, b| a.cpu == b.cpu).map(|ring| {
        let is_on_line = |it: &&RecentSample| lines.contains(&(it.pid, candidate.line_of(it)));
        // Samples from before the first recipe say nothing.
        let since = ring.iter().filter(|it| it.address.is_some()).map(|it| it.time).min();
        let counted = ring.iter().filter(|sample| Some(sample.time) >= since);
        share(ring.iter().filter(is_on_line).count() as u64, counted.count() as u64)
    });

    let mut on_line: FxHashMap<Tid, u64> = FxHashMap::default();
    let rows = candidate.fresh_counts().flat_map(|line| &line.rows);
    for (who, row) in
        rows.filter_map(|(key, row)| Some((key.who.filter(|_| !key.is_hardware())?, row)))
    {
        *on_line.entry(who.tid).or_default() += row.samples;
    }
    let by_thread = on_line.into_iter().map(|(tid, samples)| {
        let own = candidate.profile.intervals.fresh().filter_map(|tally| tally.threads.get(&tid));
        share(samples, own.map(|thread| thread.samples).sum())
    });
    let (cpus, threads) = (two_greatest(by_cpu), two_greatest(by_thread));
    Busyness { first: cpus.first.max(threads.first), second: cpus.second.max(threads.second) }
}

fn words(candidate: &Candidate, recent: &[RecentSample], rng: &mut Rng) -> (Vec<Word>, Vec<Word>) {
    let (address, size) = (candidate.address, candidate.profile.line_size());
    let history = candidate.line_history();
    let (mut used, locks) = history.map(|it| (it.used_words, it.lock_words)).unwrap_or_default();
    // In an array, another thread's offsets in other lines are likely its offsets in this one.
    let mut nearby = WordSet::default();
    for (by, other) in recent.iter().filter_map(|it| Some((it.tid, it.address?))) {
        if size.line_of(other) == size.line_of(address) {
            used.insert(size.word_of(other));
        }
        if by != candidate.sample.tid && other.0.abs_diff(address.0) < NEARBY_BYTES {
            nearby.insert(size.word_of(other));
        }
    }
    let mut fixed = vec![size.word_of(address)];
    let mut others: Vec<_> = size.words().filter(|word| !fixed.contains(word)).collect();
    rng.shuffle(&mut others);
    if let Some(lock) = others.iter().position(|word| locks.contains(*word)) {
        fixed.push(others.remove(lock));
    }
    others.sort_by_key(|word| [used, nearby].map(|words| !words.contains(*word)));
    (fixed, others)
}

fn users(candidate: &Candidate, recent: &[RecentSample], now: Time, rng: &mut Rng) -> Vec<User> {
    let mut active: Vec<_> = recent.iter().filter(|it| now.since(it.time) < ACTIVE).collect();
    // One for each thread and CPU.
    active.sort_by_key(|sample| (sample.pid, sample.tid, sample.cpu));
    let rows = candidate.fresh_counts().flat_map(|line| line.rows.keys());
    let known: FxHashSet<_> = rows.filter_map(|key| Some(key.who?.tid)).collect();
    let processes = candidate.profile.processes();
    let mut users = Vec::new();
    for process in active.chunk_by(|a, b| a.pid == b.pid) {
        let Some(line) = processes.address_of(candidate.line, process[0].pid) else { continue };
        for samples in process.chunk_by(|a, b| (a.tid, a.cpu) == (b.tid, b.cpu)) {
            let RecentSample { pid, tid, cpu, .. } = *samples[0];
            let on_line = |sample: &&RecentSample| candidate.line_of(sample) == Some(line);
            let known = known.contains(&tid) || samples.iter().any(on_line);
            users.push(User { pid, tid, cpu, line, known });
        }
    }
    rng.shuffle(&mut users);
    let sampled = (candidate.sample.tid, candidate.sample.cpu);
    users.sort_by_key(|user| ((user.tid, user.cpu) != sampled, !user.known));
    users
}

fn two_greatest(shares: impl Iterator<Item = f64>) -> Busyness {
    shares.fold(Busyness::default(), |Busyness { first, second }, share| Busyness {
        first: first.max(share),
        second: second.max(first.min(share)),
    })
}
