//! A finding's verdict and figures, worked out from its cost.

use c2c_analysis::constants::{MIN_THREAD_SAMPLES, SKIDDING_SAMPLES, STALL_ERROR, STANDARD_ERRORS};
use c2c_model::{Distance, Estimate, Verdict};
use c2c_report::{Blame, Cost, CostSeries, Finding, Part, most_blamed_first, rounded};

use crate::verdict::verdict_for;

/// Only a run with the timer has shares of CPU time.
pub fn set(finding: &mut Finding, sum: &Part, has_timer: bool) {
    let cost = &sum.cost;
    let percent = |time: f64| rounded(time.min(100.0));
    let verdict = verdict_for(cost.false_share());
    let is_priced = has_timer && verdict != Verdict::Unconfirmed;
    let false_share = cost.false_share().filter(|_| verdict.padding_helps()).unwrap_or(0.0);
    let worst_thread = cost.worst_share(MIN_THREAD_SAMPLES, |thread| thread.time);
    let distances = Distance::ALL.into_iter().map(|far| (far, cost.deciding().distances[far]));
    let distance = distances.filter(|it| it.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
    let blame = cost.executables.iter().map(|(path, samples)| Blame {
        path: path.clone(),
        samples: rounded(*samples),
        false_samples: None,
    });
    let timeline = Vec::from_iter(sum.timeline.iter().copied().map(rounded));
    let unit = if has_timer { CostSeries::WastedCpus } else { CostSeries::HitmsPerSecond };
    *finding = Finding {
        verdict,
        waste_percent: is_priced.then(|| interval(cost).map(percent)),
        time_percent: has_timer.then(|| percent(cost.time)),
        worst_thread_percent: worst_thread.map(|share| percent(100.0 * share)),
        false_percent: has_timer.then(|| percent(cost.waste.all.estimate * false_share)),
        transfers_per_second: Some(cost.transfers_per_second)
            .filter(|it| is_priced && *it >= 1.0)
            .map(f64::round),
        distance: distance.map(|(far, _)| far),
        line_count: sum.line_count,
        evidence: sum.evidence,
        executables: most_blamed_first(blame),
        timeline: timeline.iter().any(|rate| *rate > 0.0).then(|| unit(timeline)),
        threads: cost.threads.clone(),
        ..std::mem::take(finding)
    };
}

/// Widens the waste's interval by the errors of sampling, and of taking time at an access for time
/// that is lost.
fn interval(cost: &Cost) -> Estimate {
    let Estimate { low, estimate, high } = cost.waste.all;
    let most = cost.threads.values().map(|thread| thread.own_time).sum::<f64>().max(estimate);
    let scale_odds = |factor: f64| {
        most * estimate * factor / (estimate * factor + most - estimate).max(f64::MIN_POSITIVE)
    };
    let sampling = STANDARD_ERRORS * estimate / cost.samples.max(1.0).sqrt();
    // The three errors are independent, so they do not simply add up.
    let margin = |bound: f64, factor| {
        (bound - estimate).hypot(scale_odds(factor) - estimate).hypot(sampling)
    };
    let with_skid = estimate / (1.0 - SKIDDING_SAMPLES);
    Estimate {
        low: (estimate - margin(low, 1.0 / STALL_ERROR)).max(0.0),
        estimate,
        high: (estimate + margin(high, STALL_ERROR)).max(with_skid).min(most.max(high)),
    }
}

/// Keeps only a share of what a better layout removes, in a saved finding that has no costs to work
/// its figures out from again.
pub fn scale_false_part(finding: &mut Finding, share: f64) {
    if share >= 1.0 || !finding.verdict.padding_helps() {
        return;
    }
    let measured = finding.false_percent.zip(finding.cost_percent().filter(|all| *all > 0.0));
    // A recording gives only the verdict.
    let by_verdict = if finding.verdict == Verdict::Mixed { 0.5 } else { 1.0 };
    finding.verdict =
        verdict_for(Some(share * measured.map_or(by_verdict, |(part, all)| part / all)));
    let share = if finding.verdict.padding_helps() { share } else { 0.0 };
    let of_executables = finding.executables.iter_mut().map(|blame| &mut blame.false_samples);
    for part in of_executables.chain([&mut finding.false_percent]).flatten() {
        *part = rounded(*part * share);
    }
}
