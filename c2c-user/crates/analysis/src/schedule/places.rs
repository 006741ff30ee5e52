//! Chooses the threads or CPUs that a visit watches.

use c2c_model::{Address, Cpu, MAX_PLACES, Tid, WatchPlace, Watched};
use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::Addresses;
use super::candidate::Candidate;
use super::recent::RecentSamples;

/// Beside a line's likeliest sharers, so many others are watched for one that samples have missed.
const EXTRA_PLACES: usize = 3;

/// When a thread was seen on the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SeenOnLine {
    /// It was seen there while it was the last thread to be sampled on its CPU.
    Now,
    Before,
    Never,
}

/// A thread that may share the line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sharer {
    tid: Tid,
    cpu: Cpu,
    /// The address at which it uses the line.
    line: Address,
    /// The chance that the address is right, which is under 1 if it is a guess among several.
    certainty: f64,
    seen: SeenOnLine,
}

/// Where a visit sets its watchpoints, and how likely they are to see a second user.
#[derive(Debug, Default)]
pub struct Places {
    /// They come likeliest first, and are allowed no hits yet. There are none unless two threads
    /// and two CPUs are in play.
    pub chosen: Vec<WatchPlace>,
    /// The chance that they take in a thread that shares the line.
    pub coverage: f64,
    /// Whether such a thread is known.
    pub has_partner: bool,
    /// Whether there are more threads than CPUs.
    pub take_turns: bool,
}

/// Returns the threads that have the line mapped, and are active or have used it. The sampled one
/// comes first, and then the likeliest.
pub fn sharers(candidate: &Candidate, recent: &RecentSamples, rng: &mut Rng) -> Vec<Sharer> {
    let processes = candidate.profile.processes();
    let rows = candidate.all_counts().flat_map(|line| line.rows.keys());
    let mut known: FxHashMap<_, _> =
        rows.filter_map(|key| key.who).map(|it| (it.tid, it)).collect();
    let mut seen: FxHashMap<_, _> = known.keys().map(|tid| (*tid, SeenOnLine::Before)).collect();
    let mut addresses = Addresses::new(candidate);
    for (samples, when) in
        [(&recent.samples, SeenOnLine::Before), (&recent.running, SeenOnLine::Now)]
    {
        let on_line = samples.iter().filter_map(|it| Some((it.tid, candidate.address_in(it)?)));
        for (tid, address) in on_line {
            seen.insert(tid, when);
            addresses.note(tid, address);
        }
    }

    let mut active: Vec<_> = recent.samples.iter().map(|it| (it.pid, it.tid, it.cpu)).collect();
    active.sort_unstable();
    active.dedup();
    for (_, tid, _) in &active {
        known.remove(tid);
    }
    // With more threads than CPUs, a partner is often between two of its turns.
    let waiting = known.into_values().filter(|who| processes.is_running(who.tid));
    let all = active.into_iter().chain(waiting.map(|who| (who.pid, who.tid, who.cpu)));
    let sharer = |(pid, tid, cpu)| {
        let (line, certainty) = addresses.choose(pid, tid, rng)?;
        let seen = seen.get(&tid).copied().unwrap_or(SeenOnLine::Never);
        Some(Sharer { tid, cpu, line, certainty, seen })
    };
    let mut sharers: Vec<_> = all.filter_map(sharer).collect();
    rng.shuffle(&mut sharers);
    let sampled = (candidate.sample.tid, candidate.sample.cpu);
    sharers.sort_by_key(|sharer| ((sharer.tid, sharer.cpu) != sampled, sharer.seen));
    sharers
}

pub fn places(sharers: &[Sharer]) -> Places {
    let distinct = |on: fn(&Sharer) -> Watched| {
        let mut seen = FxHashSet::default();
        let places = sharers.iter().map(|sharer| (on(sharer), sharer));
        places.filter(|(place, _)| seen.insert(*place)).collect::<Vec<_>>()
    };
    let threads = distinct(|sharer| Watched::Thread(sharer.tid));
    let cpus = distinct(|sharer| Watched::Cpu(sharer.cpu));
    if threads.len() < 2 || cpus.len() < 2 {
        return Places { coverage: 1.0, ..Places::default() };
    }
    let count = |seen| threads.iter().skip(1).filter(|(_, sharer)| sharer.seen == seen).count();
    // Each place takes time to arm, in which a partner's stint may end.
    let partners =
        Some(count(SeenOnLine::Now)).filter(|now| *now > 0).unwrap_or(count(SeenOnLine::Before));
    // Watchpoints on threads disturb nothing else. With more threads than CPUs there is no telling
    // which will run, so the CPUs are watched instead, unless a line's few threads are easier
    // to cover.
    let one_address = sharers.windows(2).all(|pair| pair[0].line == pair[1].line);
    let take_turns = cpus.len() < threads.len();
    let on_cpus = one_address
        && take_turns
        && (cpus.len() <= MAX_PLACES || count(SeenOnLine::Before) >= MAX_PLACES);
    let mut chosen = if on_cpus { cpus } else { threads };
    let others = chosen.len() - 1;
    let wanted = if on_cpus || partners == 0 { MAX_PLACES } else { 1 + partners + EXTRA_PLACES };
    chosen.truncate(wanted.min(MAX_PLACES));
    let place =
        |(watched, &Sharer { cpu, line, .. })| WatchPlace { watched, cpu, line, hit_limit: 0 };
    let well_placed: f64 = chosen.iter().skip(1).map(|(_, sharer)| sharer.certainty).sum();
    Places {
        coverage: if partners > 0 { 1.0 } else { well_placed / others as f64 },
        chosen: chosen.into_iter().map(place).collect(),
        has_partner: partners > 0,
        take_turns,
    }
}
