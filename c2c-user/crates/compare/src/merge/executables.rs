//! Sums each executable's time over all runs. One run's samples may stand for more time than
//! another's, so samples are converted to seconds first.

use std::collections::BTreeMap;

use c2c_model::{TIMER_HZ, Text};
use c2c_report::{Executable, Report, busiest_first, to_the_microsecond};
use rustc_hash::FxHashMap;

/// The CPU time that each timer sample of one run stands for, in seconds.
pub struct SampleTimes<'a> {
    by_executable: FxHashMap<&'a Text, f64>,
    mean: f64,
}

impl<'a> SampleTimes<'a> {
    pub fn of(run: &'a Report) -> Self {
        let own = |it: &'a Executable| Some((&it.path, it.cpu_seconds? / it.samples.max(1) as f64));
        let by_executable = run.executables.iter().filter_map(own).collect();
        Self { by_executable, mean: run.sample_seconds() }
    }

    pub fn seconds(&self, executable: &Text, samples: f64) -> f64 {
        samples * self.by_executable.get(executable).unwrap_or(&self.mean)
    }
}

/// The totals of each executable, by its path.
#[derive(Default)]
pub struct ExecutableSums(BTreeMap<Text, ExecutableSum>);

#[derive(Default)]
struct ExecutableSum {
    counts: Executable,
    seconds: f64,
    unwatched_seconds: f64,
}

impl ExecutableSums {
    /// Adds a run's executables. All the time of a blind run counts as unwatched.
    pub fn add(&mut self, run: &Report, is_blind: bool) {
        let times = SampleTimes::of(run);
        for own in &run.executables {
            let ExecutableSum { counts, seconds, unwatched_seconds } =
                self.0.entry(own.path.clone()).or_default();
            counts.samples += own.samples;
            counts.parallel_samples += own.parallel_samples;
            counts.unresolved_samples += own.unresolved_samples;
            counts.unstalled_samples += own.unstalled_samples;
            let unwatched = if is_blind { own.samples } else { own.unwatched_samples };
            *unwatched_seconds += times.seconds(&own.path, unwatched as f64);
            *seconds += times.seconds(&own.path, own.samples as f64);
        }
    }

    /// Converts seconds of an executable's time to the same share of its samples.
    pub fn samples(&self, path: &Text, seconds: f64) -> f64 {
        let own = self.0.get(path).filter(|own| own.seconds > 0.0);
        seconds * own.map_or(TIMER_HZ as f64, |own| own.counts.samples as f64 / own.seconds)
    }

    pub fn list(&self) -> Vec<Executable> {
        let list = self.0.iter().map(|(path, sum)| Executable {
            path: path.clone(),
            unwatched_samples: self.samples(path, sum.unwatched_seconds).round() as u64,
            cpu_seconds: Some(to_the_microsecond(sum.seconds)),
            ..sum.counts.clone()
        });
        busiest_first(list)
    }
}
