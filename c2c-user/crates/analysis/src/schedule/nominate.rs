//! Chooses the next line for watchpoints to look at.

use std::cmp::Reverse;

use c2c_ebpf::layout::RECENT_SAMPLES;
use c2c_model::{RecentSample, Time, Watched};
use fastrand::Rng;

use super::budget::{Allowance, WindowBudget};
use super::candidate::Candidate;
use super::recent::RecentSamples;
use crate::profile::Profile;
use crate::watch::WatchHistory;

/// Candidates come from this many CPUs. Those that were sampled last are chosen, since they are the
/// likeliest still to run the same thread.
const CANDIDATE_CPUS: usize = 8;
/// How much sooner a line is visited if samples already show two users.
const SUSPICION: u64 = 4;
/// So many of the latest samples on one line make a first look at it urgent.
const URGENT_SAMPLES: f64 = 3.0;

/// Returns the candidate that most needs a visit. Lines come from recent samples and not from a
/// list of the hottest, so that the windows on an instruction's lines are a fair sample of its
/// time.
pub fn nominate<'a>(
    profile: &'a Profile,
    recent: &RecentSamples,
    budget: &WindowBudget,
    rng: &mut Rng,
) -> Option<Candidate<'a>> {
    let is_in_user_memory = |it: &&RecentSample| it.address.is_some_and(|it| !it.is_kernel());
    let mut candidate = |sample: &RecentSample| {
        let in_next_line = profile.line_size().straddled(sample.address?, sample.size);
        let address = in_next_line.filter(|_| rng.bool()).or(sample.address)?;
        Some(Candidate::new(profile, recent, *sample, address))
    };
    let mut cpus: Vec<_> = recent.running.chunk_by(|a, b| a.cpu == b.cpu).collect();
    cpus.retain(|samples| samples.iter().any(|it| is_in_user_memory(&it)));
    cpus.sort_by_cached_key(|samples| Reverse(samples.iter().map(|it| it.time).max()));
    let (latest, others) = cpus.split_at(CANDIDATE_CPUS.min(cpus.len()));
    let samples = latest.iter().copied().flatten().filter(is_in_user_memory);
    let mut candidates: Vec<_> = samples.filter_map(&mut candidate).collect();
    // Among hundreds of CPUs, a suspect would otherwise wait seconds for its turn.
    let others = others.iter().filter_map(|samples| samples.iter().find(is_in_user_memory));
    candidates.extend(others.filter_map(candidate).filter(awaits_a_verdict).take(CANDIDATE_CPUS));
    let can_be_afforded = |it: &Candidate| {
        let allowance =
            budget.allowance([Watched::Thread(it.sample.tid), Watched::Cpu(it.sample.cpu)]);
        allowance >= Some(if is_urgent(it) { Allowance::Urgent } else { Allowance::Any })
    };
    (candidates.into_iter().filter(can_be_afforded))
        .filter_map(|candidate| Some((need(&candidate, recent.now)?, candidate)))
        .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.sample.time.cmp(&b.1.sample.time)))
        .map(|(_, candidate)| candidate)
}

/// Returns whether it is a hot line on which samples show two users, and windows have shown nothing
/// yet.
fn awaits_a_verdict(candidate: &Candidate) -> bool {
    candidate.is_suspected()
        && !candidate.line_history().is_some_and(WatchHistory::is_conclusive)
        && candidate.is_hot()
}

/// Returns whether a line takes much of a CPU's time, and is not understood in this phase of the
/// program.
pub fn is_urgent(candidate: &Candidate) -> bool {
    let activity = candidate.activity.line;
    let is_known =
        |history: &WatchHistory| history.is_conclusive() && !history.is_new_phase(activity);
    activity * RECENT_SAMPLES as f64 >= URGENT_SAMPLES
        && !candidate.line_history().is_some_and(is_known)
}

/// Returns how much a visit would narrow down the cost, or `None` if none is due. Samples that no
/// visit has explained may all be waste, and each visit halves the doubt at least.
fn need(candidate: &Candidate, now: Time) -> Option<f64> {
    let need = |history: Option<&WatchHistory>, samples: u64, activity: f64| {
        let history = history.filter(|history| !history.is_new_phase(activity));
        let rests =
            |it: &WatchHistory| it.last_visit().is_some_and(|last| now.since(last) < it.rest());
        let visits = history.map_or(0, WatchHistory::attempts) as f64;
        let confirms = history.is_some_and(|history| history.ever_confirmed);
        let doubt = (visits + 1.0).powi(if confirms { -1 } else { -2 });
        (!history.is_some_and(rests)).then_some((samples as f64 + 1.0 + activity) * doubt)
    };
    let (own, samples) = (candidate.line_history(), candidate.samples_on_line());
    let weighted = if candidate.is_suspected() { SUSPICION * samples } else { samples };
    let for_line = need(own, weighted, candidate.activity.line);
    let at_site = candidate.samples_at_site();
    // A line that many instructions share would otherwise wait for each of them in turn.
    if candidate.is_hot() || own.is_some_and(WatchHistory::stands_alone) || samples > at_site {
        return for_line;
    }
    need(candidate.site_history(), at_site, candidate.activity.instruction)
}
