//! The parts of a report that are about the whole run, and need no names.

use std::fmt::Write;
use std::time::SystemTime;

use c2c_model::{Run, Text};
use c2c_report::{Executable, Report, Timeline, busiest_first, rounded, to_the_microsecond};

use super::blind_hardware;
use crate::count::SampleTally;
use crate::profile::Profile;
use crate::waste::unwatched;

const CUT_SHORT: &str = "The run was cut short, so it covers only a part of what was asked for.";

pub fn of(profile: &Profile, tally: &SampleTally, run: &Run) -> Report {
    let has_hardware = run.sources.iter().any(|source| source.is_hardware());
    let (duration_s, period) = (tally.duration().as_secs_f64(), run.timer_period);
    let busy_periods = tally.timer_samples.total as f64 * tally.mean_pace();
    let seconds = |periods: f64| Some(periods * period?.as_secs_f64());
    let executables = tally.executables.iter().map(|(path, counts)| Executable {
        path: path.clone(),
        samples: counts.samples,
        parallel_samples: counts.in_parallel,
        unresolved_samples: counts.unresolved,
        unstalled_samples: counts.unstalled,
        unwatched_samples: 0,
        cpu_seconds: seconds(counts.periods as f64).map(to_the_microsecond),
    });
    let mut report = Report {
        target: run.target.clone(),
        host: run.host.name.clone(),
        machine: run.host.machine.clone(),
        started_at: run.date.and_then(calendar),
        tool_version: Some(env!("CARGO_PKG_VERSION").into()),
        from_recording: run.from_recording,
        sources: run.sources.clone(),
        duration_s: rounded(duration_s),
        samples: if period.is_some() { tally.timer_samples } else { tally.hardware_samples },
        hardware_samples: has_hardware.then_some(tally.hardware_samples),
        hardware: has_hardware.then(|| tally.hardware.clone()),
        events: run.events.clone(),
        busy_cpus: seconds(busy_periods).map(|busy| rounded(busy / duration_s.max(1e-3))),
        cut_short: run.cut_short,
        notes: run.notes.iter().cloned().chain(profile.intervals.notes().map(Text::from)).collect(),
        executables: busiest_first(executables),
        topology: run.topology.clone(),
        line_bytes: profile.line_size(),
        ..Report::default()
    };
    report.notes.extend(run.cut_short.then(|| CUT_SHORT.into()));
    let steps = &profile.timeline.steps;
    if !steps.is_empty() {
        let ends_s = steps.iter().map(|it| rounded(it.end.since(run.started).as_secs_f64()));
        report.timeline = Some(Timeline { ends_s: ends_s.collect(), busy_cpus: None });
        let busy = rates(steps.iter().map(|step| step.periods as f64).collect(), &report, run);
        let busy = period.map(|_| busy.into_iter().map(rounded).collect());
        report.timeline.get_or_insert_default().busy_cpus = busy;
    }
    blind_hardware::check(&mut report, run);
    // HITMs show a writer that never stalls, with no need of a window.
    if report.hardware.is_none() {
        let periods = unwatched(tally, &profile.watched);
        for Executable { path, unwatched_samples, .. } in &mut report.executables {
            *unwatched_samples =
                periods.get(path).map_or(0.0, |it| tally.samples_of(path, *it)) as u64;
        }
    }
    report
}

/// Turns an amount for each step into a rate: timer periods into CPUs, or HITMs into HITMs a
/// second.
pub fn rates(amounts: Vec<f64>, report: &Report, run: &Run) -> Vec<f64> {
    let ends = report.timeline.iter().flat_map(|timeline| &timeline.ends_s);
    let lengths = ends.clone().zip([&0.0].into_iter().chain(ends)).map(|(end, start)| end - start);
    let unit = run.timer_period.map_or(1.0, |period| period.as_secs_f64());
    amounts.into_iter().zip(lengths).map(|(it, seconds)| it * unit / seconds.max(1e-3)).collect()
}

/// Returns `None` for a date that only a damaged file can have.
fn calendar(date: SystemTime) -> Option<Text> {
    let mut text = String::new();
    date.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    write!(text, "{}", humantime::format_rfc3339_seconds(date)).ok()?;
    Some(text.into())
}
