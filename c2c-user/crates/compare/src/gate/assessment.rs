//! Judges one executable against the limit.

use std::collections::BTreeMap;

use c2c_model::{Estimate, Text};
use c2c_report::Executable;
use c2c_report::caveats::{MAX_UNRESOLVED, MIN_PARALLEL, MIN_SAMPLES};

use super::contribution::Contribution;

/// A cost of this many samples is unlikely to go unseen, and one of fewer can be chance.
const MIN_VISIBLE_SAMPLES: f64 = 3.0;

/// The gate's result for one executable, which is judged against its own CPU time.
pub struct Assessment<'a> {
    executable: Executable,
    /// Each contribution comes with the samples that it wastes.
    parts: Vec<(&'a Contribution<'a>, Estimate)>,
    /// The confirmed waste that is not accepted, as a percentage.
    confirmed: Estimate,
    limit: f64,
    pub status: Status,
}

/// Where an executable stands against the limit, or why that is unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Within,
    Over,
    /// It is over the limit if its unconfirmed findings are real.
    Unconfirmed,
    /// It is over the limit if an access that no watchpoint has judged is contended.
    Unwatched,
    /// Too few of its samples have a data address.
    Unresolved,
    /// It hardly ran in parallel.
    Serial,
    /// It has fewer samples than this number, which is needed.
    Brief(u64),
}

impl<'a> Assessment<'a> {
    pub fn all(executables: &[Executable], parts: &'a [Contribution], limit: f64) -> Vec<Self> {
        let mut blamed: BTreeMap<&Text, (f64, Vec<_>)> = BTreeMap::new();
        for part in parts {
            let (samples, parts) = blamed.entry(&part.blame.path).or_default();
            *samples += part.blame.samples;
            parts.push((part, part.waste()));
        }
        let listed = executables.iter().map(|executable| {
            let (_, parts) = blamed.remove(&executable.path).unwrap_or_default();
            Self::new(executable.clone(), parts, limit)
        });
        let mut results: Vec<_> = listed.collect();
        // Among thousands, an executable can lose its totals. Its findings still count.
        results.extend(blamed.into_iter().map(|(path, (samples, parts))| {
            let (path, samples) = (path.clone(), samples.ceil() as u64);
            Self::new(Executable { path, samples, ..Executable::default() }, parts, limit)
        }));
        results
    }

    fn new(executable: Executable, parts: Vec<(&'a Contribution, Estimate)>, limit: f64) -> Self {
        let (mut confirmed, mut unconfirmed) = (Estimate::default(), 0.0);
        for (part, waste) in &parts {
            match waste.map(|it| it * part.counted_share()) {
                counted if part.is_confirmed() => confirmed += counted,
                counted => unconfirmed += counted.estimate,
            }
        }
        let Executable { samples, parallel_samples, .. } = executable;
        // With this many samples, a finding at the limit would not go unseen.
        let needed = (100.0 * MIN_VISIBLE_SAMPLES / limit).clamp(MIN_SAMPLES as f64, 600.0) as u64;
        let percent = |part: f64| 100.0 * part / samples.max(1) as f64;
        let is_over = |more: f64| {
            let waste = confirmed.estimate + more;
            percent(waste) > limit && (samples >= needed || waste >= MIN_VISIBLE_SAMPLES)
        };
        // What was found counts even in a brief program, or a serial one: that can share memory
        // with another.
        let status = if is_over(0.0) {
            Status::Over
        } else if is_over(unconfirmed) {
            Status::Unconfirmed
        } else if samples < needed {
            Status::Brief(needed)
        } else if parallel_samples < needed
            || percent(parallel_samples as f64) < 100.0 * MIN_PARALLEL
        {
            Status::Serial
        } else if percent(executable.unresolved_samples as f64) > 100.0 * MAX_UNRESOLVED {
            Status::Unresolved
        } else if is_over(executable.unwatched_samples as f64) {
            Status::Unwatched
        } else {
            Status::Within
        };
        let high = confirmed.high.max(MIN_VISIBLE_SAMPLES) + unconfirmed;
        let confirmed = Estimate { high, ..confirmed }.map(|it| percent(it).min(100.0));
        Self { executable, parts, confirmed, limit, status }
    }

    /// Returns whether it ran for long enough, and in parallel, to count in the decision.
    pub fn is_judged(&self) -> bool {
        !matches!(self.status, Status::Serial | Status::Brief(_))
    }

    pub fn parallel_samples(&self) -> u64 {
        self.executable.parallel_samples
    }

    pub fn limit_is_in_interval(&self) -> bool {
        (self.confirmed.low..self.confirmed.high).contains(&self.limit)
    }

    /// Describes the executable in one line, and each of its findings in another.
    pub fn words(&self) -> Vec<String> {
        let Executable { path, samples, parallel_samples, .. } = &self.executable;
        let Executable { unresolved_samples, unwatched_samples, .. } = self.executable;
        let Estimate { low, estimate, high } = self.confirmed;
        let found =
            format!("{estimate:.1}% false sharing ({low:.1} to {high:.1}%) in {samples} samples");
        let summary = match self.status {
            Status::Brief(needed) => {
                format!("not judged, it ran too briefly ({samples} of the {needed} samples needed)")
            }
            Status::Serial => format!(
                "not judged, it hardly ran in parallel ({parallel_samples} of {samples} samples)"
            ),
            Status::Unresolved => {
                format!("no data address for {unresolved_samples} of {samples} samples")
            }
            Status::Unwatched => format!(
                "{found}, of which {unwatched_samples} are at an access that is not cleared"
            ),
            _ if unresolved_samples * 4 > *samples => {
                format!("{found}, of which {unresolved_samples} have no data address")
            }
            _ => found,
        };
        let parts = self.parts.iter().filter(|(_, waste)| self.is_judged() && waste.estimate > 0.0);
        let parts = parts.map(|(part, waste)| {
            part.words((100.0 * waste.estimate / (*samples).max(1) as f64).min(100.0))
        });
        [format!("  {path}: {summary}")].into_iter().chain(parts).collect()
    }
}
