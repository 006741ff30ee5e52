//! Chooses the next line for watchpoints to look at.

use std::time::Duration;

use c2c_ebpf::layout::RECENT_SAMPLES;
use c2c_model::{RecentSample, Time};
use fastrand::Rng;

use super::budget::Allowance;
use super::candidate::Candidate;
use crate::count::LineTally;
use crate::profile::Profile;
use crate::watch::WatchHistory;

/// An older sample's thread has probably moved on.
const FRESH: Duration = Duration::from_millis(40);
/// Bounds the work of choosing on a machine with many CPUs.
const CANDIDATES: usize = 64;
/// How much sooner a line is visited if samples already show two users.
const SUSPICION: u64 = 4;
/// Of a CPU's latest samples, so many on one line make a first look at it urgent.
const URGENT_SAMPLES: usize = 3;

/// Lines come from recent samples and not from a list of the hottest, so that the windows on an
/// instruction's lines are a fair sample of its time.
pub fn nominate<'a>(
    profile: &'a Profile,
    recent: &[RecentSample],
    allowance: Allowance,
    now: Time,
    rng: &mut Rng,
) -> Option<Candidate<'a>> {
    let fresh = recent.chunk_by(|a, b| a.cpu == b.cpu).flat_map(|ring| {
        let running = ring.iter().max_by_key(|sample| sample.time).map(|sample| sample.tid);
        // Until a CPU has a few addresses, there is no telling how busy their lines are.
        let settled = ring.iter().filter(|sample| sample.address.is_some()).count() >= 4
            || ring.len() == RECENT_SAMPLES;
        ring.iter()
            .filter(move |it| settled && Some(it.tid) == running && now.since(it.time) < FRESH)
    });
    let with_address = fresh.filter_map(|sample| Some((*sample, sample.address?)));
    let in_user_memory = with_address.filter(|(_, address)| !address.is_kernel());
    let mut samples: Vec<_> = in_user_memory.collect();
    rng.shuffle(&mut samples);
    (samples.into_iter().take(CANDIDATES))
        .map(|(sample, address)| Candidate::new(profile, sample, address))
        .filter(|candidate| allowance == Allowance::Any || is_urgent(candidate, recent))
        .filter_map(|candidate| Some((need(&candidate, now)?, candidate)))
        .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.sample.time.cmp(&b.1.sample.time)))
        .map(|(_, candidate)| candidate)
}

fn is_urgent(candidate: &Candidate, recent: &[RecentSample]) -> bool {
    let sample = &candidate.sample;
    let histories = [candidate.line_history(), candidate.site_history()];
    let is_alike = |other: &&RecentSample| {
        (other.cpu, other.pid) == (sample.cpu, sample.pid)
            && candidate.line_of(other) == candidate.line_of(sample)
    };
    !histories.into_iter().flatten().any(WatchHistory::stands_alone)
        && recent.iter().filter(is_alike).count() >= URGENT_SAMPLES
}

/// Samples for each visit so far, or `None` if no visit is due.
fn need(candidate: &Candidate, now: Time) -> Option<f64> {
    let need = |history: Option<&WatchHistory>, samples: u64| {
        let rests =
            |it: &WatchHistory| it.last_visit().is_some_and(|last| now.since(last) < it.rest());
        let visits = history.map_or(0, |history| history.visits);
        (!history.is_some_and(rests)).then(|| (samples + 1) as f64 / (visits + 1) as f64)
    };
    let (own, samples) = (candidate.line_history(), candidate.samples_on_line());
    let suspected = candidate.fresh_counts().any(LineTally::is_suspected);
    let for_line = need(own, if suspected { SUSPICION * samples } else { samples });
    if candidate.is_hot() || own.is_some_and(WatchHistory::stands_alone) {
        return for_line;
    }
    let at_site = candidate.samples_at_site();
    // A line that many instructions share would otherwise wait for each of them in turn.
    if samples > at_site { for_line } else { need(candidate.site_history(), at_site) }
}
