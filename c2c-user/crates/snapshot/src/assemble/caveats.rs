//! Tells "nothing is contended" apart from "I cannot see", and says what would help.

use c2c_model::{Samples, Source};

use crate::{Executable, Snapshot};

/// With fewer timer samples, even a large finding can be missed.
const LEAST_SAMPLES: u64 = 200;
/// With this many, a finding of 1% has ten.
const AMPLE_SAMPLES: u64 = 1000;
/// Healthy code that chases pointers through cold memory, as xz does, can reach 60%.
pub const MOST_UNRESOLVED: f64 = 0.8;

pub fn add(snapshot: &mut Snapshot) {
    let mut notes = Vec::new();
    if snapshot.sources.contains(&Source::Timer) {
        let (blind, few) = (timer_blindness(snapshot), few_samples(snapshot));
        snapshot.blind = blind.as_deref().map(Into::into);
        notes.extend(
            few.into_iter().chain(little_parallelism(snapshot)).filter(|_| blind.is_none()),
        );
        notes.extend(unresolved(snapshot.samples).filter(|_| blind.is_none()));
        notes.extend(loss("timer", snapshot.samples));
    }
    notes.extend(snapshot.hardware_samples.and_then(|samples| loss("hardware", samples)));
    snapshot.notes.extend(notes.into_iter().map(Into::into));
}

fn timer_blindness(snapshot: &Snapshot) -> Option<String> {
    let Samples { total, unresolved, lost, .. } = snapshot.samples;
    if total == 0 {
        Some("The target hardly ran, so there are no samples. Profile it under load.".into())
    } else if total < LEAST_SAMPLES {
        few_samples(snapshot)
    } else if lost * 2 > total || (unresolved + lost) as f64 > total as f64 * MOST_UNRESOLVED {
        Some(format!(
            "{}% of the samples have no data address. The code may be 32-bit, or may overwrite its \
             address registers; only hardware samples can see into it.",
            (unresolved + lost) * 100 / total
        ))
    } else if parallel_percent(snapshot).is_some()
        && !snapshot.executables.iter().any(ran_in_parallel)
        && snapshot.findings.is_empty()
    {
        Some(
            "The target's threads hardly ran in parallel, so they had no chance to contend. Give \
             it two or more CPUs, and enough load to keep them busy."
                .into(),
        )
    } else {
        None
    }
}

fn ran_in_parallel(executable: &Executable) -> bool {
    executable.parallel_samples >= (LEAST_SAMPLES / 2).max(executable.samples / 10)
}

/// `None` if the CPU time alone shows parallel work, as between different executables.
fn parallel_percent(snapshot: &Snapshot) -> Option<u64> {
    let parallel: u64 = snapshot.executables.iter().map(|it| it.parallel_samples).sum();
    (100 * parallel).checked_div(snapshot.samples.total).filter(|_| snapshot.busy_cpus < Some(1.5))
}

fn little_parallelism(snapshot: &Snapshot) -> Option<String> {
    parallel_percent(snapshot).filter(|share| *share < 60).map(|share| {
        format!(
            "Threads ran in parallel for only {share}% of the samples. With more load, or more \
             idle CPUs, they may contend more."
        )
    })
}

fn few_samples(snapshot: &Snapshot) -> Option<String> {
    let total = snapshot.samples.total;
    let seconds =
        (snapshot.duration_s * AMPLE_SAMPLES as f64 / total.max(1) as f64).ceil().max(1.0);
    (total < AMPLE_SAMPLES).then(|| {
        format!(
            "Too few samples ({total}) to rule out smaller findings. At this load, run for at \
             least {seconds} s."
        )
    })
}

fn unresolved(Samples { total, unresolved, .. }: Samples) -> Option<String> {
    (unresolved * 4 > total).then(|| {
        format!(
            "{}% of the samples have no data address, as where a load overwrites its own address \
             register. Contention at those accesses alone would be missed.",
            unresolved * 100 / total
        )
    })
}

fn loss(source: &str, samples: Samples) -> Option<String> {
    (samples.lost > 0).then(|| {
        format!(
            "{} of {} {source} samples were lost to a full buffer. Lower the rate with -F, or \
             narrow the target.",
            samples.lost, samples.total
        )
    })
}
