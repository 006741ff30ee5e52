//! The analysis's steps and costs, as rates.

use c2c_analysis::{Group, Profile};
use c2c_model::Run;

use super::rounded;
use crate::{Costs, Finding, Timeline};

/// Gives the first `count` findings their costs. `groups` are those of all the findings.
pub fn add(
    findings: &mut [Finding],
    groups: &[Group],
    count: usize,
    profile: &Profile,
    run: &Run,
) -> Option<Timeline> {
    let steps = Some(profile.timeline().steps()).filter(|steps| !steps.is_empty())?;
    let ends_s: Vec<_> =
        steps.iter().map(|it| rounded(it.end.since(run.started).as_secs_f64())).collect();
    let starts = [0.0].into_iter().chain(ends_s.iter().copied());
    let lengths: Vec<_> = starts.zip(&ends_s).map(|(start, end)| (end - start).max(1e-3)).collect();
    let unit = run.timer_period.map(|period| period.as_secs_f64());
    let rates = |amounts: Vec<f64>| {
        let rate =
            |(amount, seconds): (&f64, &f64)| rounded(amount * unit.unwrap_or(1.0) / seconds);
        Vec::from_iter(amounts.iter().zip(&lengths).map(rate))
    };
    for (finding, amounts) in findings.iter_mut().zip(profile.timeline().of(groups, count)) {
        let costs = if unit.is_some() { Costs::WastedCpus } else { Costs::HitmsPerSecond };
        finding.timeline =
            Some(rates(amounts)).filter(|it| it.iter().any(|rate| *rate > 0.0)).map(costs);
    }
    let busy_cpus = unit.map(|_| rates(steps.iter().map(|step| step.periods as f64).collect()));
    Some(Timeline { ends_s, busy_cpus })
}
