//! Tells "nothing is contended" apart from "I cannot see", and says what would help.

use c2c_model::{SampleSource, Samples, Text, Throttled};

use crate::{Executable, Report};

/// With fewer timer samples, even a large finding can be missed.
pub const MIN_SAMPLES: u64 = 200;
/// Below this share of parallel samples, sharing had little chance to show.
pub const MIN_PARALLEL: f64 = 0.1;
/// With this many timer samples, a finding of 1% has ten of them.
const AMPLE_SAMPLES: u64 = 1000;
/// With a greater share of samples that lack an address, a run is blind. Healthy code that chases
/// pointers through cold memory, as xz does, can reach 60%.
pub const MAX_UNRESOLVED: f64 = 0.8;
/// Under emulation, up to this share of the samples get an address by chance.
const MIN_ADDRESSED: f64 = 0.001;
/// So many samples can get an address while a program starts, however short the run is.
const STRAY_ADDRESSES: u64 = 10;
/// A CPU can hide all accesses that do not stall from the timer. This share of samples in code with
/// such accesses shows that the timer does work.
const MIN_UNSTALLED: f64 = 0.1;

/// What a run knows about why it may have missed something, beyond what its report's figures show.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub unresolved: Unresolved,
    pub throttled: Throttled,
    /// This says why the run cannot rule out contention, whatever it has seen.
    pub blind: Option<Text>,
}

/// The numbers of timer samples that have no data address, for each reason.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unresolved {
    /// These came before their instruction had been decoded.
    pub early: u64,
    /// These are in a kind of code that cannot be decoded.
    pub undecodable: u64,
    /// These are at a load that overwrote its own address register.
    pub overwritten: u64,
}

/// Marks a report as blind if it cannot rule out contention, and adds notes on what limits it.
pub fn add(report: &mut Report, limits: Limits) {
    let mut notes = Vec::new();
    if report.has_timer() {
        report.blind = timer_blindness(report, &limits).map(|(_, why)| why.into());
        if report.blind.is_none() {
            report.notes.extend(Vec::from_iter(on_amount(report)));
            notes.push(many_unresolved(report.samples, limits.unresolved));
        }
        // The loss gets a note of its own, unless it is already the reason for blindness.
        let loss = loss("timer", report.samples, limits.throttled.timer);
        notes.push(loss.filter(|loss| report.blind.as_deref() != Some(loss)));
    }
    let hardware_loss = |samples| loss("hardware", samples, limits.throttled.hardware);
    notes.push(report.hardware_samples.and_then(hardware_loss));
    report.notes.extend(notes.into_iter().flatten().map(Into::into));
    report.blind = report.blind.take().or(limits.blind);
}

/// The kind of reason for which a report is blind, which means that it cannot rule out contention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blindness {
    /// The target hardly ran.
    Idle,
    /// Its threads hardly ran in parallel.
    Serial,
    /// Too few samples have a data address, or too many were lost.
    NoAddresses,
    Other,
}

/// Returns why a report is blind, either by its figures or because it says so itself.
pub fn blindness(report: &Report) -> Option<(Blindness, Text)> {
    match report.has_timer().then(|| timer_blindness(report, &Limits::default())).flatten() {
        Some((kind, why)) => Some((kind, report.blind.clone().unwrap_or_else(|| why.into()))),
        None => Some((Blindness::Other, report.blind.clone()?)),
    }
}

/// Returns the notes on how much a run has seen, which follow from its figures alone.
pub fn on_amount(report: &Report) -> impl Iterator<Item = Text> + use<> {
    let is_timed = report.has_timer();
    let notes = [few_samples(report), little_parallelism(report), unwatched(report)];
    notes.into_iter().flatten().filter(move |_| is_timed).map(Text::from)
}

/// Returns why the timer's samples say too little about data, if they do.
pub fn lack_of_addresses(report: &Report, limits: &Limits) -> Option<String> {
    let samples = report.samples;
    let Samples { total, on_lines, unresolved, lost, .. } = samples;
    let most_lack_one = (unresolved + lost) as f64 > total as f64 * MAX_UNRESOLVED;
    if lost * 2 > total || most_lack_one && lost > unresolved {
        loss("timer", samples, limits.throttled.timer)
    } else if most_lack_one {
        many_unresolved(samples, limits.unresolved)
    } else {
        let unstalled: u64 = report.executables.iter().map(|it| it.unstalled_samples).sum();
        let is_few = |count: u64, least: f64| (count as f64) < total as f64 * least;
        let are_by_chance = on_lines <= STRAY_ADDRESSES || is_few(on_lines, MIN_ADDRESSED);
        let sees_no_access = are_by_chance && is_few(unstalled, MIN_UNSTALLED);
        (total >= MIN_SAMPLES && sees_no_access).then(|| {
            format!(
                "{on_lines} of {total} samples have a data address. Either the target computes in \
                 registers alone, or the timer does not stop it at its accesses, as under QEMU's \
                 emulation; `c2c-live doctor` tells which."
            )
        })
    }
}

fn timer_blindness(report: &Report, limits: &Limits) -> Option<(Blindness, String)> {
    let total = report.samples.total;
    if total == 0 {
        let why = "The target hardly ran, so there are no samples. Profile it under load.";
        Some((Blindness::Idle, why.into()))
    } else if total < MIN_SAMPLES {
        Some((Blindness::Idle, few_samples(report)?))
    } else if let Some(why) = lack_of_addresses(report, limits) {
        Some((Blindness::NoAddresses, why))
    } else if parallel_percent(report).is_some()
        && !report.executables.iter().any(ran_in_parallel)
        && report.findings.is_empty()
    {
        let why = "The target's threads hardly ran in parallel, so they had no chance to contend. \
                   Give it two or more CPUs, and enough load to keep them busy.";
        Some((Blindness::Serial, why.into()))
    } else {
        None
    }
}

fn ran_in_parallel(executable: &Executable) -> bool {
    let least = (executable.samples as f64 * MIN_PARALLEL) as u64;
    executable.parallel_samples >= least.max(MIN_SAMPLES / 2)
}

/// Returns `None` if the CPU time alone shows parallel work, as between different executables.
fn parallel_percent(report: &Report) -> Option<u64> {
    let parallel: u64 = report.executables.iter().map(|it| it.parallel_samples).sum();
    (100 * parallel).checked_div(report.samples.total).filter(|_| report.busy_cpus < Some(1.5))
}

fn little_parallelism(report: &Report) -> Option<String> {
    parallel_percent(report).filter(|share| *share < 60).map(|share| {
        format!(
            "Threads ran in parallel for only {share}% of the samples. With more load, or more \
             idle CPUs, they may contend more."
        )
    })
}

fn few_samples(report: &Report) -> Option<String> {
    let total = report.samples.total;
    let seconds = (report.duration_s * AMPLE_SAMPLES as f64 / total.max(1) as f64).ceil().max(1.0);
    (total < AMPLE_SAMPLES).then(|| {
        format!(
            "Too few samples ({total}) to rule out smaller findings. At this load, run for at \
             least {seconds} s."
        )
    })
}

fn many_unresolved(samples: Samples, causes: Unresolved) -> Option<String> {
    let Samples { total, unresolved, .. } = samples;
    let reasons = [
        (
            causes.early,
            ", mostly because they came before their code was decoded. The profiler was short of \
             CPU time, or the target keeps running new code: run for longer",
        ),
        (
            causes.undecodable,
            ", mostly because their code is 32-bit or uses APX or SVE, which c2c-live cannot decode. \
             Build it without those, or use hardware samples",
        ),
        (
            causes.overwritten,
            ", mostly because a load overwrote its own address register. Only hardware samples can \
             see contention at those accesses alone",
        ),
    ];
    let main = reasons.into_iter().filter(|(samples, _)| *samples > 0).max_by_key(|it| it.0);
    (unresolved * 4 > total).then(|| {
        let why = main.map_or("", |(_, why)| why);
        format!("{}% of the samples have no data address{why}.", unresolved * 100 / total.max(1))
    })
}

fn unwatched(report: &Report) -> Option<String> {
    let samples = report.executables.iter().map(|it| it.unwatched_samples).max()?;
    let percent = (100 * samples).checked_div(report.samples.total)?;
    (percent >= 10 && report.sources.contains(&SampleSource::Watchpoint)).then(|| {
        format!(
            "An access with {percent}% of the samples has had too few watchpoint windows to clear \
             it. Run for longer."
        )
    })
}

fn loss(source: &str, samples: Samples, throttled: u64) -> Option<String> {
    let cause = if throttled * 2 > samples.lost {
        "because the kernel throttled the event or could not keep up with it. Lower the rate with -F"
    } else {
        "to a full buffer. Lower the rate with -F, or narrow the target"
    };
    (samples.lost > 0).then(|| {
        format!("{} of {} {source} samples were lost, mostly {cause}.", samples.lost, samples.total)
    })
}

#[cfg(test)]
mod tests;
