//! Each executable's samples, and those that a finding blames on it.

use c2c_analysis::{Group, SampleTally};
use c2c_model::{Run, Text};
use rustc_hash::FxHashMap;

use super::rounded;
use crate::{Blame, Executable};

pub fn all(tally: &SampleTally, run: &Run) -> Vec<Executable> {
    let seconds =
        |periods: u64| Some(to_the_microsecond(periods as f64 * run.timer_period?.as_secs_f64()));
    let all = tally.executables.iter().map(|(path, counts)| Executable {
        path: path.clone(),
        samples: counts.samples,
        parallel_samples: counts.in_parallel,
        unresolved_samples: counts.unresolved,
        unstalled_samples: counts.unstalled,
        unwatched_samples: 0,
        cpu_seconds: seconds(counts.periods),
    });
    busiest_first(all)
}

pub fn to_the_microsecond(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

pub fn busiest_first(all: impl Iterator<Item = Executable>) -> Vec<Executable> {
    let mut executables: Vec<_> = all.collect();
    executables.sort_by(|a, b| b.samples.cmp(&a.samples).then(a.path.cmp(&b.path)));
    executables
}

pub fn add_unwatched(all: &mut [Executable], periods: &FxHashMap<Text, f64>, tally: &SampleTally) {
    for Executable { path, unwatched_samples, .. } in all {
        *unwatched_samples = periods.get(path).map_or(0.0, |it| samples(*it, path, tally)) as u64;
    }
}

pub fn blame(group: &Group, tally: &SampleTally) -> Vec<Blame> {
    let blame = |(path, periods): (&Text, &f64)| Blame {
        path: path.clone(),
        samples: rounded(samples(*periods, path, tally)),
        false_samples: None,
    };
    most_blamed_first(group.cost.by_executable.iter().map(blame))
}

pub fn most_blamed_first(all: impl Iterator<Item = Blame>) -> Vec<Blame> {
    let mut blame: Vec<_> = all.collect();
    blame.sort_by(|a, b| b.samples.total_cmp(&a.samples).then(a.path.cmp(&b.path)));
    blame
}

/// The same share of an executable's samples as these are of its time.
fn samples(periods: f64, path: &Text, tally: &SampleTally) -> f64 {
    let own = tally.executables.get(path).filter(|own| own.periods > 0);
    own.map_or(periods, |own| periods * (own.samples as f64 / own.periods as f64))
}
